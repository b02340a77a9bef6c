package inspect

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/routing"
)

// WorkerStatus is how a worker stands, in one word.
type WorkerStatus string

// A worker has the first of these that fits.
const (
	// WorkerAbsent is served by no live node.
	WorkerAbsent WorkerStatus = "absent"
	// WorkerPaused was taken out of service by an operator.
	WorkerPaused WorkerStatus = "paused"
	// WorkerDown has answered nobody since its breaker opened.
	WorkerDown WorkerStatus = "down"
	// WorkerCooling is passed over for a while, after its errors.
	WorkerCooling WorkerStatus = "cooling"
	WorkerLive    WorkerStatus = "live"
)

// Worker is one catalogued capability of a worker.
type Worker struct {
	Name         string       `json:"name" doc:"The worker's. It has an entry for each capability."`
	Capability   string       `json:"capability" doc:"A kind of work that it takes."`
	Backend      string       `json:"backend" doc:"Where its work happens: local, sluice:pull, or an external backend's own name."`
	LiveNodes    int64        `json:"live_nodes" doc:"How many live nodes serve it."`
	Tenants      []string     `json:"tenants" nullable:"false" doc:"Those that it works for. Empty stands for all."`
	Priority     int64        `json:"priority" doc:"Routing prefers the highest."`
	Status       WorkerStatus `json:"status" enum:"absent,paused,down,cooling,live" doc:"The first that fits. An absent worker has no live node, and one that is down an open breaker."`
	CoolingUntil *time.Time   `json:"cooling_until,omitempty" doc:"Routing passes it over until then."`
	Paused       bool         `json:"paused" doc:"An operator has taken it out of service."`
	Weight       int64        `json:"weight" doc:"Its share among workers of one priority."`

	// These are set while it is down.
	DownSince   *time.Time `json:"down_since,omitempty" doc:"When its breaker opened."`
	LastError   string     `json:"last_error,omitempty" doc:"While it is down, the latest error."`
	NextProbeAt *time.Time `json:"next_probe_at,omitempty" doc:"Once this has passed, the next job tries it."`
	WaitsUntil  *time.Time `json:"waits_until,omitempty" doc:"When outage.wait runs out, and errors count again."`
	ProbeIsDue  bool       `json:"-"`
	WaitIsOver  bool       `json:"-"`

	Concurrency       int     `json:"concurrency,omitempty" doc:"The most attempts at once, over all nodes."`
	Rate              int     `json:"rate,omitempty" doc:"Starts in each rate period, over all nodes."`
	RatePeriodSeconds float64 `json:"rate_period_seconds,omitempty" doc:"The period of rate."`
}

const workerColumns = `
	w.name, w.capability, w.backend, w.live_nodes, w.tenants, w.priority, w.paused, w.weight,
	case when w.live_nodes = 0 then 'absent' when w.paused then 'paused' when w.down_since is not null then 'down'
	     when w.cooling_until > now() then 'cooling' else 'live' end as status,
	case when w.cooling_until > now() then w.cooling_until at time zone 'UTC' end as cooling_until,
	w.down_since at time zone 'UTC' as down_since, coalesce(w.last_error, '') as last_error,
	w.next_probe_at at time zone 'UTC' as next_probe_at, w.waits_until at time zone 'UTC' as waits_until,
	w.next_probe_at <= now() is true as probe_is_due, w.waits_until <= now() is true as wait_is_over,
	coalesce(w.concurrency, 0) as concurrency, coalesce(w.rate, 0) as rate,
	coalesce(extract(epoch from w.rate_period)::float8, 0) as rate_period_seconds`

// Limit returns the strictest limit that a running node has for it.
func (w Worker) Limit() routing.Limit {
	return routing.Limit{Concurrency: w.Concurrency, Rate: routing.Rate(rate(w.Rate, w.RatePeriodSeconds))}
}

// Describe puts how it stands into one line, which starts with its status.
func (w Worker) Describe() string {
	switch {
	case w.Status == WorkerCooling:
		return "cooling down until " + render.Time(*w.CoolingUntil)
	case w.Status == WorkerAbsent && w.Paused:
		return "absent, and paused"
	case w.Status == WorkerAbsent, w.DownSince == nil:
		return string(w.Status)
	}
	down := "down since " + render.Time(*w.DownSince)
	switch {
	case w.Paused:
		down = "paused, and " + down
	case w.WaitIsOver:
		down += ", past its outage.wait, so errors count again"
	case w.ProbeIsDue:
		down += ", next tried with the next job"
	default:
		down += ", next tried at " + render.Time(*w.NextProbeAt)
	}
	return down + ": " + w.LastError
}

// Workers lists each capability's workers, highest priority first.
func Workers(ctx context.Context, db DB) ([]Worker, error) {
	return collect[Worker](ctx, db, `select `+workerColumns+` from sluice.workers w order by w.capability, w.priority desc, w.name`)
}

// Candidate is a worker of a job's capability.
type Candidate struct {
	Worker
	// Eligible says that the job may go to it: it works for the tenant, and either has the job or has yet to try it.
	Eligible bool `json:"eligible"`
}

// Candidates lists the workers of an unfinished job's capability, highest priority first.
func Candidates(ctx context.Context, db DB, job int64) ([]Candidate, error) {
	return collect[Candidate](ctx, db, `
		select `+workerColumns+`, w.name = any(t.catalogued) as eligible
		from sluice.takers t join sluice.workers w on w.capability = t.capability
		where t.id = $1 and t.finished_at is null order by w.priority desc, w.name`, job)
}

// Usage is how busy one live process is for one capability of a worker.
type Usage struct {
	Worker, Capability string
	Process            int64
	// Slots is the worker's concurrency there, which its capabilities share. One of a pull worker's registrations has the slots of all.
	Running, Slots int64
}

// Usages needs the node's profile. Claimed tickets lead it to the running jobs, without a scan of the backlog.
func Usages(ctx context.Context, db DB) ([]Usage, error) {
	return collect[Usage](ctx, db, `
		select worker, capability, process, sum(running)::bigint as running, sum(slots)::bigint as slots
		from (select s.worker, s.capability, s.process, 0 as running,
		             case when s.backend <> sluice.pull_backend() then s.concurrency
		                  when row_number() over (partition by s.worker, s.capability) = 1 then sluice.pull_capacity(s.worker) else 0 end as slots
		      from sluice.live_serving s
		      union all
		      select j.worker, j.capability, c.process, 1, 0
		      from sluice.claims c, lateral (
		          select j.worker, j.capability from sluice.job j
		          where j.id = c.job_id and j.ticket = c.ticket and j.state = 'running' offset 0) j) u
		group by worker, capability, process`)
}

// Instance is a process of a pull worker. Those that give no name count as one.
type Instance struct {
	Worker, Name string
	Running      int64
	SeenAt       time.Time
	Live         bool
}

// Instances lists by worker those that have been seen in the last hour, the live ones first. It needs the node's profile.
func Instances(ctx context.Context, db DB) ([]Instance, error) {
	return collect[Instance](ctx, db, `
		select i.worker, i.name, i.running, i.seen_at at time zone 'UTC' as seen_at, i.live from sluice.pull_instances i
		where i.live or i.seen_at > now() - interval '1 hour' order by not i.live, i.worker, i.name`)
}

// Pulls reports whether it is a pull worker.
func (w Worker) Pulls() bool { return w.Backend == "sluice:pull" }
