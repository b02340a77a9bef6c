package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Notice tells of an ending that no node decided: an attempt that has succeeded or been suspended, or a job that has faulted.
type Notice struct {
	ID, Job int64
	// Attempt, Worker and Backend are those of the job's latest attempt, if it had one.
	Attempt                                            int
	Event, Capability, Tenant, Worker, Backend, Reason string
	// Took is how long the attempt lasted, and zero for a fault. Age is how long ago it ended.
	Took, Age time.Duration
}

// TakeNotices returns a page of the notices after a given one that are for a node with the given workers,
// and whether more may follow. Each is given to one caller.
func (s *Store) TakeNotices(ctx context.Context, after int64, workers []string) (notices []Notice, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	rows, _ := s.Pool.Query(ctx, `
		select id, job_id, attempt, event, capability, tenant, coalesce(worker, ''), coalesce(backend, ''), reason,
		       greatest(at - started_at, '0'), greatest(clock_timestamp() - at, '0'), count(*) over () = sluice.page_size()
		from sluice.take_notices($1, $2) order by id`, after, workers)
	notices, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (n Notice, err error) {
		err = row.Scan(&n.ID, &n.Job, &n.Attempt, &n.Event, &n.Capability, &n.Tenant, &n.Worker, &n.Backend, &n.Reason, &n.Took, &n.Age, &more)
		return n, err
	})
	return notices, more && err == nil, err
}

// LoadEnded fills in what the keys of an attempt that has ended derive from. It returns the time of its last line in the log, or [ErrGone].
func (s *Store) LoadEnded(ctx context.Context, a *Attempt) (logged time.Time, err error) {
	err = s.row(ctx, CallTimeout, `
		select j.assignment, j.secret, (select coalesce(max(l.at), 'epoch') from sluice.logs l where l.job_id = $1 and l.attempt = $2)
		from sluice.any_job j where j.id = $1`, []any{a.Job, a.Number}, &a.Assignment, &a.secret, &logged)
	return logged, goneIfMissing(err)
}
