package inspect

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

// Wait is the unfinished jobs of one capability that are where they are for the same cause.
type Wait struct {
	Capability string
	// InProgress says that they are running or awaiting. Otherwise Due says that their time has come.
	InProgress, Due bool
	// State is that of the job Example.
	State   jobs.State
	Cause   string
	Example int64
	// Reasons has the first three.
	Reasons []string
	Jobs    int64
	// Erring is how many of them keep erring, and FirstErring the oldest of those.
	Erring, FirstErring int64
	// Oldest is the earliest time at which one is due.
	Oldest time.Time
	// Tenants has the first four.
	Tenants []string
}

// Why says why the jobs are where they are.
func (w Wait) Why() Why { return why(w.State, w.Cause, w.Due) }

// Overdue reports whether the jobs' time has come and no worker has them.
func (w Wait) Overdue() bool { return w.Due && !w.InProgress }

// Endless reports whether the jobs wait with no timeout, for which they are due at sluice.never().
func (w Wait) Endless() bool { return w.Oldest.Year() == 9999 }

// BackingOff reports whether the jobs wait out the delay after an error.
func (w Wait) BackingOff() bool { return !w.Due && (w.Cause == "retry" || w.Cause == "unavailable") }

// Search returns the one that lists exactly these jobs.
func (w Wait) Search() Search {
	s := Search{Capability: w.Capability, Cause: string(w.Why()), State: "not_due"}
	if w.InProgress {
		s.State = "in_progress"
	} else if w.Due {
		s.State = "overdue"
	}
	return s
}

// Unfinished jobs are grouped by all that their cause depends on, and the view is
// asked about one of each group. So the causes are the view's own, at the price of one scan.
const waitsSQL = `
	with alike as (
		select j.capability, j.tenant, j.state, j.due_at <= now() or j.state in ('running', 'awaiting') as due,
		       count(*) as jobs, min(j.due_at) as oldest, min(j.id) as example,
		       count(*) filter (where k.erring) as erring, min(j.id) filter (where k.erring) as first_erring
		from sluice.job j, lateral (select sluice.keeps_erring(j.errors, j.attempts, j.misses, j.yielded) as erring) k
		where j.finished_at is null
		group by 1, 2, 3, 4, j.hold, j.limits is null, j.step, j.errors > 0 or j.in_progress_since is not null, j.missed_at is null,
		         j.terms is null, case when j.yielded = j.attempts then j.yielded_as end, j.interrupted, j.worker, j.backend, j.tried)
	select a.capability, a.state in ('running', 'awaiting') as in_progress, a.due, (array_agg(a.state order by a.example))[1] as state,
	       coalesce(v.cause, '') as cause, min(a.example) as example, (array_remove(array_agg(distinct v.reason), null))[:3] as reasons,
	       sum(a.jobs)::bigint as jobs, min(a.oldest) at time zone 'UTC' as oldest, (array_agg(distinct a.tenant))[:4] as tenants,
	       sum(a.erring)::bigint as erring, coalesce(min(a.first_erring), 0) as first_erring
	from alike a, lateral (select j.cause, j.reason from sluice.jobs j where j.id = a.example offset 0) v
	group by a.capability, in_progress, a.state = 'running', a.due, v.cause`

// Waits sums up every unfinished job, in no order. It needs the node's profile.
func Waits(ctx context.Context, tx pgx.Tx) ([]Wait, error) {
	// With so many keys the planner expects a group for each job, and would sort them all on disk.
	// The table may be as large as the history that it held before an upgrade.
	if _, err := tx.Exec(ctx, `set local enable_sort = off; set local enable_incremental_sort = off; set local enable_seqscan = off`); err != nil {
		return nil, err
	}
	return collect[Wait](ctx, tx, waitsSQL)
}

// Unserved is the due jobs of one capability and tenant that no live node accepts.
type Unserved struct {
	Capability string    `json:"capability" doc:"The kind of work that waits."`
	Tenant     string    `json:"tenant" doc:"Whose it is."`
	Jobs       int64     `json:"jobs" doc:"How many are due."`
	Oldest     time.Time `json:"oldest" doc:"When the first of them became due."`
	WaitingFor []string  `json:"waiting_for" nullable:"false" doc:"The catalogued workers that could take some of them."`
}

// UnservedWork lists the 1,000 that have waited longest.
func UnservedWork(ctx context.Context, db DB) ([]Unserved, error) {
	return collect[Unserved](ctx, db, `
		select u.capability, u.tenant, count(distinct u.id) as jobs, min(u.due_at) at time zone 'UTC' as oldest,
		       array_remove(array_agg(distinct worker), null) as waiting_for
		from sluice.unserved_jobs u
		left join lateral (select unnest(t.catalogued) as worker from sluice.takers t where t.id = u.id) w on true
		group by u.capability, u.tenant order by oldest, u.capability, u.tenant limit 1000`)
}
