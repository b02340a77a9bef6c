package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/jobs"
)

const (
	maxEvents   = 200
	maxBlockers = 10
	maxParents  = 20
)

var jobTemplate = layout("job.html")

type jobDetail struct {
	jobs.Job
	Cause cause
	// Blockers leads from the job that this one waits for to the root of the matter.
	Blockers []hit
	Workers  []worker
	Backlog  figure[backlog]
	Timeline timeline
	// Events has the latest maxEvents, and Earlier counts the rest.
	Events  []jobs.Event
	Earlier int64
}

func (d *dashboard) jobPage(r *http.Request) (view, error) {
	ctx := r.Context()
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return view{}, err
	}
	var j jobDetail
	if j.Job, err = d.jobs.Get(ctx, id); err != nil {
		return view{}, err
	}
	if j.Events, err = d.jobs.Events(ctx, id); err != nil {
		return view{}, err
	}
	var now time.Time
	if err := d.Pool.QueryRow(ctx, `select now()`).Scan(&now); err != nil {
		return view{}, err
	}
	j.Earlier = int64(max(0, len(j.Events)-maxEvents))
	j.Events = j.Events[j.Earlier:]
	j.Timeline = newTimeline(j.Events, j.State.Final(), now)
	j.Cause = causeOf(j.State, j.Reason, !j.NextAt.After(now))

	if j.Blockers, err = d.blockers(ctx, j.Reason); err != nil {
		return view{}, err
	}
	if !j.State.Final() {
		j.Workers, err = collect[worker](ctx, d.Pool, workersSQL, j.Capability, maxRows)
	}
	if j.Cause == ready {
		j.Backlog = d.backlog.ask(struct{}{})()
	}
	return view{template: jobTemplate, Title: fmt.Sprint("Job ", id), Section: "/jobs", Data: j}, err
}

// Parents returns the first maxParents.
func (j jobDetail) Parents() []int64 { return j.After[:min(len(j.After), maxParents)] }

const hitSQL = `
	select v.id, v.capability, v.tenant, v.state, coalesce(left(v.reason, 300), ''), coalesce(v.worker, ''), v.attempts,
	       '', coalesce(v.next_at <= now(), true), v.created_at, coalesce(v.finished_at, v.created_at)
	from sluice.jobs v where v.id = $1`

func (d *dashboard) blockers(ctx context.Context, reason string) ([]hit, error) {
	var chain []hit
	for id := blocker(reason); id != 0 && len(chain) < maxBlockers; {
		found, err := collect[hit](ctx, d.Pool, hitSQL, id)
		if len(found) == 0 {
			return chain, err
		}
		chain, id = append(chain, found[0]), blocker(found[0].Reason)
	}
	return chain, nil
}
