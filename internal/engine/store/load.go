package store

import (
	"context"
	"time"

	"github.com/sluice/sluice/outcome"
)

// Standing is an open assignment as it is stored.
type Standing struct {
	Attempt
	// Elapsed is how long ago the attempt started, by the database's clock.
	Elapsed time.Duration
	// Report is an outside party's, if one has come.
	Report *outcome.Record
	// Interruption is the stored event that its owner has yet to answer, if any.
	// Only then is the attempt's input loaded, if it is small: [Store.Input] reads any other.
	Interruption *Interruption
}

// What an outside party may report in place of an outcome.
const (
	ReportedError       outcome.Kind = "error"
	ReportedUnavailable outcome.Kind = "unavailable"
	// ReportedCompletion is a success that has committed with the worker's own writes, and whose output is yet to be mapped.
	ReportedCompletion outcome.Kind = "completed"
)

// Interruption is an interrupted event.
type Interruption struct {
	Backend, Node, Reason string
	At                    time.Time
	// Age is by the database's clock.
	Age time.Duration
}

// Overdue reports whether the attempt's deadline has passed.
func (s *Standing) Overdue() bool { return s.Elapsed >= s.Allowed() }

// Load returns the assignment that a ticket is about, or [ErrGone]. It outlasts outages.
func (s *Store) Load(ctx context.Context, t *Ticket) (*Standing, error) {
	return persist(ctx, s, "reading attempts", func(ctx context.Context) (*Standing, error) {
		var (
			o       Standing
			input   []byte
			elapsed int64
		)
		err := s.row(ctx, CallTimeout, `
			select j.id, j.attempts, j.assignment, j.worker, j.backend, j.errors, j.secret, j.has_parents,
			       coalesce(j.traceparent, ''), coalesce(j.handle, ''),
			       case when j.interrupted and pg_column_size(j.input) < 2000 and pg_column_compression(j.input) is null then j.input end,
			       coalesce(j.tracestate, ''), j.run_at, coalesce(j.schedule, ''),
			       (extract(epoch from clock_timestamp() - j.started_at) * 1e6)::bigint,
			       (extract(epoch from case when j.state = 'awaiting' and j.backend <> sluice.pull_backend() and not j.reported and j.started_at + t.timeout <= clock_timestamp()
			                                then sluice.awaited_deadline(j.id, t.timeout) - t.timeout
			                                else greatest(sluice.advanced_at(j.id, j.attempts), j.started_at) end - j.started_at) * 1e9)::bigint,
			       sluice.terms_with(j.terms, j.timeout),
			       (select jsonb_build_object('outcome', r.outcome, 'reason', r.reason, 'output', r.output)
			        from sluice.outside_report r where j.reported and r.job_id = j.id and r.assignment = j.assignment),
			       (select jsonb_build_object('backend', e.backend, 'node', e.node, 'reason', e.reason, 'at', e.at,
			                                  'age', (extract(epoch from now() - e.at) * 1e9)::bigint)
			        from sluice.event e where j.interrupted and e.job_id = j.id and e.type = 'interrupted' order by e.id desc limit 1)
			from sluice.job j, sluice.timeout_under(j.terms, j.timeout) t (timeout)
			where j.id = $1 and j.ticket = $2 and j.terms is not null`, []any{t.Job, t.ID},
			&o.Job, &o.Number, &o.Assignment, &o.Worker, &o.Backend, &o.Errors, &o.secret, &o.HasParents,
			&o.TraceParent, &o.Handle, &input, &o.TraceState, &o.RunAt, &o.Schedule, &elapsed, (*int64)(&o.Extension), &o.Terms, &o.Report, &o.Interruption)
		o.Input, o.Elapsed = input, time.Duration(elapsed)*time.Microsecond
		return &o, goneIfMissing(err)
	})
}

// LoadCancelled returns the attempt whose work a ticket is to stop. The job may have been replayed
// since, or deleted, so most of it is from the ticket. It outlasts outages.
func (s *Store) LoadCancelled(ctx context.Context, t *Ticket, worker string) (*Standing, error) {
	return persist(ctx, s, "reading attempts", func(ctx context.Context) (*Standing, error) {
		o := &Standing{Attempt: Attempt{Job: t.Job, Number: t.Attempt, Assignment: t.Assignment, Worker: worker, Backend: t.Backend, Handle: t.Handle}}
		return o, s.row(ctx, CallTimeout, `
			select coalesce(j.secret, gen_random_uuid()), coalesce(j.has_parents, false), coalesce(j.traceparent, ''), coalesce(j.tracestate, ''),
			       coalesce(j.run_at, now()), coalesce(j.schedule, ''), (extract(epoch from greatest($2::timestamptz, now()) - now()) * 1e9)::bigint
			from (select) one left join sluice.any_job j on j.id = $1`, []any{t.Job, t.Deadline},
			&o.secret, &o.HasParents, &o.TraceParent, &o.TraceState, &o.RunAt, &o.Schedule, (*int64)(&o.Terms.Timeout))
	})
}

// MarkInquiry records that a backend is about to be asked about a suspect, so that a death now counts
// against the job. It returns [ErrGone] if the ticket is no longer the job's, and outlasts outages.
func (s *Store) MarkInquiry(ctx context.Context, t *Ticket) error {
	_, err := persist(ctx, s, "recovering attempts", func(ctx context.Context) (int64, error) {
		id, err := value[int64](ctx, s, CallTimeout, `update sluice.job set asked = ticket where id = $1 and ticket = $2 returning id`, t.Job, t.ID)
		return id, goneIfMissing(err)
	})
	return err
}

// Unwanted waits until an attempt is no longer running, and reports whether it expired, or its job was cancelled or erased.
func (s *Store) Unwanted(ctx context.Context, job int64, attempt int) (bool, error) {
	return persist(ctx, s, "stopping outside work", func(ctx context.Context) (bool, error) {
		var running, unwanted bool
		err := s.row(ctx, CallTimeout, `
			select exists (select from sluice.job where id = $1 and attempts = $2 and state = 'running'),
			       exists (select from sluice.event where job_id = $1 and attempt = $2 and type in ('expired', 'cancelled'))
			       or not exists (select from sluice.any_job where id = $1)`,
			[]any{job, attempt}, &running, &unwanted)
		if running {
			return false, errBusy
		}
		return unwanted, err
	})
}
