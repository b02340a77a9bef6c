package store

import (
	"context"
	"time"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Standing is an open assignment as it is stored.
type Standing struct {
	Attempt
	// Elapsed is how long ago the attempt started, by the database's clock.
	Elapsed time.Duration
	// Report is an outside party's, if one has come.
	Report *outcome.Record
	// Interruption is the stored event that its owner has yet to answer, if any.
	// Only then is the attempt's input loaded.
	Interruption *Interruption
}

// Interruption is an interrupted event.
type Interruption struct {
	Backend, Node, Reason string
	At                    time.Time
	// Age is by the database's clock.
	Age time.Duration
}

// Overdue reports whether the attempt's deadline has passed.
func (s *Standing) Overdue() bool { return s.Elapsed >= s.Terms.Timeout }

// Load returns the assignment that a ticket is about, or [ErrGone]. It outlasts outages.
func (s *Store) Load(ctx context.Context, t *Ticket) (*Standing, error) {
	return persist(ctx, func() (*Standing, error) {
		var (
			o       Standing
			input   []byte
			elapsed int64
		)
		err := s.row(ctx, CallTimeout, `
			select j.id, j.attempts, j.assignment, j.worker, j.backend, j.errors, j.secret, j.has_parents,
			       coalesce(j.traceparent, ''), coalesce(j.handle, ''), case when j.interrupted then j.input end,
			       (extract(epoch from clock_timestamp() - j.started_at) * 1e6)::bigint,
			       (select t.spec from sluice.terms t where t.id = j.terms),
			       (select jsonb_build_object('outcome', r.outcome, 'reason', r.reason, 'output', r.output)
			        from sluice.outside_report r where j.reported and r.job_id = j.id and r.assignment = j.assignment),
			       (select jsonb_build_object('backend', e.backend, 'node', e.node, 'reason', e.reason, 'at', e.at,
			                                  'age', (extract(epoch from now() - e.at) * 1e9)::bigint)
			        from sluice.event e where j.interrupted and e.job_id = j.id and e.type = 'interrupted' order by e.id desc limit 1)
			from sluice.job j
			where j.id = $1 and j.ticket = $2 and j.terms is not null`, []any{t.Job, t.ID},
			&o.Job, &o.Number, &o.Assignment, &o.Worker, &o.Backend, &o.Errors, &o.secret, &o.HasParents,
			&o.TraceParent, &o.Handle, &input, &elapsed, &o.Terms, &o.Report, &o.Interruption)
		o.Input, o.Elapsed = input, time.Duration(elapsed)*time.Microsecond
		return &o, goneIfMissing(err)
	})
}

// Ask records that a backend is about to be asked about a suspect, so that a death now counts
// against the job. It returns [ErrGone] if the ticket is no longer the job's, and outlasts outages.
func (s *Store) Ask(ctx context.Context, t *Ticket) error {
	_, err := persist(ctx, func() (int64, error) {
		id, err := value[int64](ctx, s, CallTimeout, `update sluice.job set asked = ticket where id = $1 and ticket = $2 returning id`, t.Job, t.ID)
		return id, goneIfMissing(err)
	})
	return err
}

// Parents returns the jobs that a job ran after, in order of id. It outlasts outages.
func (s *Store) Parents(ctx context.Context, job int64) ([]routing.Parent, error) {
	return large[[]routing.Parent](ctx, s, `
		select coalesce(json_agg(json_build_object('id', p.id, 'capability', p.capability, 'output', p.output) order by p.id), '[]')
		from sluice.job p
		where p.id = any(array(select d.parent from sluice.dependency d where d.child = $1))`, job)
}

// Unwanted waits until an attempt is no longer running, and reports whether it expired or was cancelled.
func (s *Store) Unwanted(ctx context.Context, job int64, attempt int) (bool, error) {
	return persist(ctx, func() (bool, error) {
		var running, unwanted bool
		err := s.row(ctx, CallTimeout, `
			select exists (select from sluice.job where id = $1 and attempts = $2 and state = 'running'),
			       exists (select from sluice.event where job_id = $1 and attempt = $2 and type in ('expired', 'cancelled'))`,
			[]any{job, attempt}, &running, &unwanted)
		if running {
			return false, errBusy
		}
		return unwanted, err
	})
}
