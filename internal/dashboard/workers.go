package dashboard

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// A worker is one catalogued capability of a worker.
type worker struct {
	Name, Capability, Backend string
	Tenants                   []string
	Priority                  int64
	// Slots is the sum of its concurrency on its live Nodes.
	Nodes, Slots int64
	Cooling      bool
}

func (w worker) Serves(tenant string) bool {
	return len(w.Tenants) == 0 || slices.Contains(w.Tenants, tenant)
}

const workersSQL = `
	select w.name, w.capability, w.backend, w.tenants, w.priority, w.live_nodes,
	       (select coalesce(sum(s.concurrency), 0) from sluice.live_serving s where s.capability = w.capability and s.worker = w.name),
	       coalesce(w.cooling_until > now(), false)
	from sluice.workers w where $1::text = '' or w.capability = $1
	order by w.capability, w.priority desc, w.name limit $2`

type node struct {
	Name                 string
	Process              int64
	Live, Draining       bool
	StartedAt, RenewedAt time.Time
	Workers              []string
}

const nodesSQL = `
	select n.name, n.process, n.live, n.draining, n.started_at, n.renewed_at, n.workers
	from sluice.nodes n order by n.name, n.process limit $1`

type capability struct {
	Name                                     string
	Paused                                   bool
	OnDecline, OnFailure, OnExpired, OnError string
	MaxWorkers                               int64
	Limit                                    string
}

const capabilitiesSQL = `
	select c.name, c.paused, c.on_decline, c.on_failure, c.on_expired, c.on_error, c.max_reroute_attempts,
	       concat_ws(', ', c.concurrency || ' at once', c.per_tenant || ' per tenant',
	                 c.rate || ' per ' || trim_scale(extract(epoch from c.rate_period)) || ' s', case when c.fair then 'fair turns' end)
	from sluice.capabilities c order by c.name limit $1`

// An activity counts the attempts that one process is running for one worker.
type activity struct {
	Worker, Capability string
	Process, Jobs      int64
}

// Claimed tickets lead to the running jobs without a scan of the backlog.
const activitySQL = `
	select j.worker, j.capability, c.claimant::bigint, count(*)
	from sluice.claims c, lateral (
		select j.worker, j.capability from sluice.job j
		where j.id = (c.args -> 'job')::bigint and j.ticket = c.id and j.state = 'running' offset 0) j
	group by 1, 2, 3`

type fleet struct {
	Workers      []worker
	Nodes        []node
	Capabilities []capability
	Activity     figure[[]activity]
}

func (f fleet) running(counts func(activity) bool) (jobs int64) {
	for _, a := range f.Activity.Value {
		if counts(a) {
			jobs += a.Jobs
		}
	}
	return jobs
}

func (f fleet) RunningFor(w worker) int64 {
	return f.running(func(a activity) bool { return a.Worker == w.Name && a.Capability == w.Capability })
}

func (f fleet) RunningOn(n node) int64 {
	return f.running(func(a activity) bool { return a.Process == n.Process })
}

func readActivity(ctx context.Context, tx pgx.Tx, _ struct{}) ([]activity, error) {
	return collect[activity](ctx, tx, activitySQL)
}

// maxFleet bounds each of the page's tables.
const maxFleet = 1000

// Cut reports whether a table may lack rows.
func (f fleet) Cut() bool { return max(len(f.Workers), len(f.Nodes), len(f.Capabilities)) == maxFleet }

var workersTemplate = layout("workers.html")

func (d *dashboard) workersPage(r *http.Request) (v view, err error) {
	var f fleet
	activity := d.activity.ask(struct{}{})
	if f.Workers, err = collect[worker](r.Context(), d.Pool, workersSQL, "", maxFleet); err != nil {
		return v, err
	}
	if f.Nodes, err = collect[node](r.Context(), d.Pool, nodesSQL, maxFleet); err != nil {
		return v, err
	}
	f.Capabilities, err = collect[capability](r.Context(), d.Pool, capabilitiesSQL, maxFleet)
	f.Activity = activity()
	return view{template: workersTemplate, Title: "Workers and nodes", Section: "/workers", Data: f}, err
}
