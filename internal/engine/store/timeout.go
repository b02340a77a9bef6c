package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// progressQuery asks about an attempt of a process's own.
type progressQuery struct {
	process int32
	job     int64
	attempt int
}

// AdvancedAt returns when, by this node's clock, an attempt last kept a new step or checkpoint, or
// the zero time if it has not. Calls at one time share a query. It outlasts outages.
func (s *Store) AdvancedAt(ctx context.Context, process int32, job int64, attempt int) (time.Time, error) {
	return persist(ctx, s, "reading attempts", func(ctx context.Context) (time.Time, error) {
		return s.advances.do(ctx, progressQuery{process, job, attempt})
	})
}

func (s *Store) readAdvances(ctx context.Context, batch []progressQuery) ([]time.Time, error) {
	var (
		processes, attempts []int32
		jobs                []int64
	)
	for _, q := range batch {
		processes, jobs, attempts = append(processes, q.process), append(jobs, q.job), append(attempts, int32(q.attempt))
	}
	rows, err := s.Pool.Query(ctx, `
		select (extract(epoch from sluice.time_since_progress(u.process, u.job, u.attempt)) * 1e9)::bigint
		from unnest($1::integer[], $2::bigint[], $3::integer[]) with ordinality u (process, job, attempt, place) order by u.place`,
		processes, jobs, attempts)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (time.Time, error) {
		var since *int64
		if err := row.Scan(&since); err != nil || since == nil {
			return time.Time{}, err
		}
		return time.Now().Add(-time.Duration(*since)), nil
	})
}

// PulledOverdue reports whether a pull worker's attempt that is past its first deadline is to expire. It outlasts outages.
func (s *Store) PulledOverdue(ctx context.Context, process int32, t *Ticket) (bool, error) {
	return persist(ctx, s, "reading attempts", func(ctx context.Context) (bool, error) {
		return value[bool](ctx, s, CallTimeout, `
			select exists (select from sluice.pulled_attempt a, sluice.listening_since($1) since
			               where a.ticket = $2 and since is not null and sluice.lenient_deadline(a.job_id, a.heartbeat, since) <= now())`, process, t.ID)
	})
}
