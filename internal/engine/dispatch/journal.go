package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/jobs"
)

// storedJournal is the [journal.Journal] of an attempt on this node. It calls the
// SQL functions that an outside worker does, but for steps, progress and logs, which go by group commit, and for children, which no reach bounds.
type storedJournal struct {
	d        *Dispatcher
	a        *attempt
	progress atomic.Pointer[progressWriter]
	log      atomic.Pointer[logWriter]
	// advanced is when it last kept a step or a checkpoint.
	advanced atomic.Pointer[time.Time]
	// suspended says that the attempt is known to have ended, and completing that it has if a transaction committed.
	suspended, completing atomic.Bool
}

// roomDelay is how long a job snoozes when its steps find no room in memory.
const roomDelay = time.Second

// Load snoozes the job if others keep the room for its steps. To wait on would cost it its timeout.
func (j *storedJournal) Load(ctx context.Context) (journal.Kept, error) {
	loading, loaded := context.WithCancel(ctx)
	defer loaded()
	run, patience := journal.From(ctx), j.a.task.Timeout/4
	kept, err := j.d.kept(loading, j.a, func(size int64) error {
		if err := memory.Kept.Reserve(run, size, patience); err != nil {
			return err
		}
		return memory.Loading.Reserve(loading, size, patience)
	})
	if errors.Is(err, memory.ErrNoRoom) {
		err = run.Note(j.Snooze(ctx, roomDelay))
	}
	return kept, err
}

// kept returns what the attempts before a have left. See [store.Store.Kept] for reserve.
func (d *Dispatcher) kept(ctx context.Context, a *attempt, reserve func(size int64) error) (kept journal.Kept, err error) {
	if a.Number == 1 {
		return kept, nil
	}
	encoded, err := d.store.Kept(ctx, a.Attempt, reserve)
	if err == nil {
		err = json.Unmarshal(encoded, &kept)
	}
	if string(kept.Checkpoint) == "null" {
		kept.Checkpoint = nil
	}
	return kept, err
}

func (j *storedJournal) Progress(p jobs.Progress) {
	if j.progress.Load() == nil {
		j.progress.CompareAndSwap(nil, &progressWriter{d: j.d, attempt: j.a.Attempt})
	}
	j.progress.Load().set(p)
}

func (j *storedJournal) Checkpoint(ctx context.Context, tx journal.Tx, checkpoint json.RawMessage) error {
	current, err := j.call(ctx, tx, `sluice.heartbeat($1, null, $2::text::jsonb)`, string(checkpoint))
	if err != nil {
		return err
	} else if current != "true" {
		return journal.ErrAttemptOver
	}
	j.advanced.Store(new(time.Now()))
	return nil
}

func (j *storedJournal) Complete(ctx context.Context, tx journal.Tx, output json.RawMessage) error {
	_, err := j.call(ctx, tx, `sluice.complete($1, $2::text::jsonb)`, string(output))
	if err == nil {
		j.completing.Store(true)
	}
	return err
}

// RecordStep goes on for a moment after ctx has ended: the work is done, and the attempt may still be current.
func (j *storedJournal) RecordStep(ctx context.Context, name string, result json.RawMessage) (json.RawMessage, error) {
	kept, err := j.d.store.RecordStep(ctx, j.a.Attempt, name, result)
	if err != nil && ctx.Err() != nil {
		last, cancel := context.WithTimeout(j.d.recording, lastWords)
		defer cancel()
		kept, err = j.d.store.RecordStep(last, j.a.Attempt, name, result)
	}
	if err == nil {
		j.advanced.Store(new(time.Now()))
	}
	return kept, refusal(err)
}

func (j *storedJournal) Undo(ctx context.Context, step string, request jobs.Request) (bool, error) {
	encoded, err := jobs.Encode(request)
	if err != nil {
		return false, journal.Invalid(err)
	}
	stored, err := j.call(ctx, nil, `sluice.set_undo($1, $2, $3::text::jsonb -> 0)`, step, string(encoded))
	return stored == "true", err
}

func (j *storedJournal) Sleep(ctx context.Context, name string, d time.Duration, until time.Time) error {
	if until.IsZero() {
		return j.waited(j.call(ctx, nil, `sluice.sleep($1, $2, clock_timestamp() + $3::text::interval, suspend => false)`, name, journal.Interval(d)))
	}
	return j.waited(j.call(ctx, nil, `sluice.sleep($1, $2, $3::timestamptz, suspend => false)`, name, until))
}

func (j *storedJournal) Suspend(ctx context.Context, names []string) error {
	_, err := j.call(ctx, nil, `sluice.suspend_at($1, $2::text[])`, names)
	return j.waited("suspended", err)
}

func (j *storedJournal) Snooze(ctx context.Context, d time.Duration) error {
	_, err := j.call(ctx, nil, `sluice.take_result($1, 'snooze', delay => $2::text::interval)`, journal.Interval(d))
	return j.waited("suspended", err)
}

func (j *storedJournal) WaitFor(ctx context.Context, name string, signals []string, timeout time.Duration) (string, json.RawMessage, error) {
	var answer struct {
		State   string          `json:"state"`
		Signal  string          `json:"signal"`
		Payload json.RawMessage `json:"payload"`
	}
	encoded, err := j.call(ctx, nil, `to_jsonb(sluice.wait_for_any($1, $2::text[], $3::text::interval, $4, suspend => false))`, signals, journal.Interval(timeout), name)
	if err == nil {
		err = json.Unmarshal([]byte(encoded), &answer)
	}
	return answer.Signal, answer.Payload, j.waited(answer.State, err)
}

func (j *storedJournal) Join(ctx context.Context, name string, timeout time.Duration) error {
	return j.waited(j.call(ctx, nil, `sluice.join($1, $2, $3::text::interval, suspend => false)`, name, journal.Interval(timeout)))
}

func (j *storedJournal) Spawn(ctx context.Context, name string, first int, children []jobs.Request) error {
	encoded, err := jobs.Encode(children...)
	if err != nil {
		return journal.Invalid(err)
	}
	var traceparent, tracestate string
	if trace.SpanContextFromContext(ctx).IsValid() {
		traceparent, tracestate = j.a.task.TraceParent, j.a.task.TraceState
	}
	_, err = j.call(ctx, nil, `sluice.add_children($1, true, $2, (select $3::text::jsonb
		where set_config('sluice.traceparent', $5::text, true) || set_config('sluice.tracestate', $6::text, true) is not null), $4)`,
		name, string(encoded), first, traceparent, tracestate)
	return err
}

func (j *storedJournal) Children(ctx context.Context, name string, first int) (page []journal.Child, err error) {
	encoded, err := j.call(ctx, nil, `select coalesce(json_agg(c), '[]') from sluice.children_of($1, true, $2, $3, $4) c`, name, first, journal.Page)
	if err == nil {
		err = json.Unmarshal([]byte(encoded), &page)
	}
	return page, err
}

// call evaluates a call whose $1 is the token, in tx or else by itself.
func (j *storedJournal) call(ctx context.Context, tx journal.Tx, call string, args ...any) (answer string, err error) {
	args = append([]any{j.a.task.AttemptToken}, args...)
	if tx == nil {
		answer, err = j.d.store.Call(ctx, call, args...)
	} else {
		err = tx(ctx, &answer, `select (`+call+`)::text`, args...)
	}
	return answer, refusal(err)
}

// waited turns the state of a sleep, wait or join into an error.
func (j *storedJournal) waited(state string, err error) error {
	switch {
	case err != nil:
		return err
	case state == "suspended":
		j.suspended.Store(true)
		return journal.ErrSuspended
	case state == "waiting":
		return journal.ErrWaiting
	case state == "timed_out":
		return journal.ErrTimedOut
	}
	return nil
}

// refusal puts the database's refusals in the journal's terms.
func refusal(err error) error {
	switch {
	case errors.Is(err, store.ErrGone), sqlstate.Is(err, journal.StateOver, journal.StateUnknown):
		return journal.ErrAttemptOver
	case !sqlstate.BadData(err):
		return err
	}
	if raised, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = errors.New(raised.Message)
	}
	return journal.Invalid(err)
}
