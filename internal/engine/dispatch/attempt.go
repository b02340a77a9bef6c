package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/routing"
)

// route takes a ticket from a capability's queue. The job runs here if the worker
// that routing picks has a slot on this node, and otherwise moves to that worker's queue.
func (d *Dispatcher) route(t *store.Ticket) queue.Work {
	seen := d.catalogue.Load()
	route := seen.route(t, t.Tried)
	w := d.workers[route.Worker]
	var turn *limit.Turn
	backend, accepted := d.backendFor(w, t.Capability, t.Tenant)
	switch {
	case accepted && !d.state(w.Name).Stopped():
		turn = w.slots.Join(t.Priority)
	case accepted && w.health.TakeProbe():
		turn = w.slots.TakeForProbe()
	}
	if turn == nil && d.loads.wanted.Load() {
		d.loads.send(route.Worker)
	}
	return func(ctx context.Context) {
		if turn.Wait(ctx, d.draining) {
			d.attempt(ctx, w, backend, t)
		} else {
			d.move(t, seen, route, 0)
		}
	}
}

// run takes a ticket for which the claim reserved a slot of w: one from w's queue, or one that the claim has started.
func (d *Dispatcher) run(w *worker) func(*store.Ticket) queue.Work {
	return func(t *store.Ticket) queue.Work {
		return func(ctx context.Context) {
			// Another node may serve this worker for other capabilities or tenants.
			backend, accepted := d.backendFor(w, t.Capability, t.Tenant)
			if t.Started != nil {
				backend, accepted = d.backendNamed(t.Started.Backend), true
			}
			if !accepted || !d.isolated(t, func() { d.attempt(ctx, w, backend, t) }) {
				w.slots.Decided(false)
				d.refuse(w, t)
			}
		}
	}
}

// isolated takes a step, unless the job is a suspect and another is at work on this
// node. So a job that kills nodes goes on to its fifth crash alone.
func (d *Dispatcher) isolated(t *store.Ticket, step func()) bool {
	if t.Suspect {
		if !d.quarantine.TryLock() {
			return false
		}
		defer d.quarantine.Unlock()
	}
	step()
	return true
}

// attempt is the life of a job that has been claimed and routed, and holds a slot of w.
func (d *Dispatcher) attempt(ctx context.Context, w *worker, backend routing.Backend, t *store.Ticket) {
	started, err := d.start(ctx, w, backend, t)
	w.slots.Decided(err == nil)
	if err != nil {
		d.dropped(ctx, t, err)
		return
	}

	a := d.newAttempt(t, started, 0)
	ctx, span := d.startSpan(ctx, a)
	defer span.End()
	w.health.Enter()
	reply, err := d.execute(ctx, w, backend, a)
	r := w.leave(a, reply, d.Secrets.Error(err))
	if a.hung(r) || health.IsMiss(r.err) {
		// The next job would only miss too, if this one is about to open the breaker or hold its tenant.
		a.freeSlot = sync.OnceFunc(w.slots.Release)
		defer a.freeSlot()
	} else {
		w.slots.Release()
	}

	// The worker need not wait for the log, and so has its slot back.
	if log := a.journal.log.Load(); log != nil {
		log.flush()
	}
	r.err = d.stoppedWithNode(ctx, r.err)
	d.conclude(ctx, w, a, r)
}

// start is apart from attempt to keep its large values off the stack, which would otherwise grow for every job.
func (d *Dispatcher) start(ctx context.Context, w *worker, backend routing.Backend, t *store.Ticket) (*store.Attempt, error) {
	runner := w.usual
	if runner.Process = d.process(); backend.Name() != runner.Backend {
		runner.Backend, runner.Terms = backend.Name(), store.TermsOf(w.Worker, backend)
	}
	return d.store.Start(ctx, runner, t)
}

// refuse leaves a ticket of w's queue to another node or a later time. A job that never started on w is routed afresh.
func (d *Dispatcher) refuse(w *worker, t *store.Ticket) {
	seen, pause := d.catalogue.Load(), 100*time.Millisecond+rand.N(time.Second)
	switch {
	case !t.Assigned:
		route := seen.route(t, t.Tried)
		if route.Worker != w.Name {
			pause = 0
		}
		d.move(t, seen, route, pause)
	case seen.serves(w.Name, t):
		d.putBack(t, pause)
	default:
		d.holdUnserved(t, seen)
	}
}

// attempt is a job's latest attempt, with the ticket that this node holds for it.
type attempt struct {
	*store.Attempt
	ticket  *store.Ticket
	task    routing.Task
	began   time.Time
	journal storedJournal
	// freeSlot is set if it has missed, and keeps its slot until that is recorded.
	freeSlot func()
	// logTaken says that a poll has taken the last lines of its outside work.
	logTaken bool
}

func (d *Dispatcher) newAttempt(t *store.Ticket, stored *store.Attempt, elapsed time.Duration) *attempt {
	a := &attempt{Attempt: stored, ticket: t, began: time.Now().Add(-elapsed)}
	token := a.Token()
	a.task = routing.Task{
		JobID: t.Job, Attempt: a.Number, Capability: t.Capability, Tenant: t.Tenant, Worker: a.Worker, Input: a.Input,
		IdempotencyKey: a.IdempotencyKey(), Repeated: a.Repeated, JobKey: a.JobKey(), RunAt: a.RunAt.UTC(), Schedule: a.Schedule,
		CallbackToken: token, CallbackURL: d.CallbackURL, AttemptToken: token, AttemptURL: d.attemptURL,
		Timeout: a.Terms.Timeout, Deadline: a.began.Add(a.Allowed()),
		Handle: a.Handle, MaxOutput: d.catalogue.Load().MaxOutput, Parents: noParents,
	}
	if a.HasParents {
		a.task.Parents = func(ctx context.Context) ([]routing.Parent, error) { return d.store.Parents(ctx, t.Job) }
	}
	return a
}

// advancedAt tells the executor of an attempt's progress, which may have been kept through any node or by SQL.
func (d *Dispatcher) advancedAt(ctx context.Context, task routing.Task) (time.Time, error) {
	at, err := d.store.AdvancedAt(ctx, d.process(), task.JobID, task.Attempt)
	if run := journal.From(ctx); err != nil && run != nil {
		if own, ok := run.Journal.(*storedJournal); ok && own.advanced.Load() != nil {
			at = *own.advanced.Load()
		}
	}
	return at, err
}

func noParents(context.Context) ([]routing.Parent, error) { return []routing.Parent{}, nil }

// dropped logs why a step ended unsettled. If its ticket is still claimed, the sweep for lost claims takes it back.
func (d *Dispatcher) dropped(ctx context.Context, t *store.Ticket, err error) {
	if ctx.Err() == nil && !errors.Is(err, store.ErrGone) {
		d.store.Drops.Note(t.Job, err)
		d.Logger.ErrorContext(ctx, "a step could not be recorded, and will be taken again", "job_id", t.Job, "step", t.Step, "error", err)
	}
}
