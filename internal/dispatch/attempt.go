package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/queue"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/routing"
)

// route takes a ticket from a capability's queue. The job runs here if the worker
// that routing picks has a slot on this node, and otherwise moves to that worker's queue.
func (d *Dispatcher) route(t *store.Ticket) queue.Work {
	seen := d.catalogue.Load()
	route := seen.route(t, t.Tried)
	w := d.workers[route.Worker]
	var turn *turn
	backend, accepted := d.accepts(w, t)
	if accepted {
		turn = w.slots.join(t.Priority)
	}
	return func(ctx context.Context) {
		if turn.wait(ctx, d.draining) {
			d.attempt(ctx, w, backend, t)
		} else {
			d.move(t, seen, route, 0)
		}
	}
}

// run takes a ticket from w's queue, for which the claim reserved a slot.
func (d *Dispatcher) run(w *worker) func(*store.Ticket) queue.Work {
	return func(t *store.Ticket) queue.Work {
		return func(ctx context.Context) {
			// Another node may serve this worker for other capabilities or tenants.
			backend, accepted := d.accepts(w, t)
			if !accepted || !d.isolated(t, func() { d.attempt(ctx, w, backend, t) }) {
				w.slots.release()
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
	runner := store.Runner{Process: d.process(), Worker: w.Name, Backend: backend.Name(), Terms: store.TermsOf(w.WithDefaults(backend))}
	started, err := d.store.Start(ctx, runner, t)
	if err != nil {
		w.slots.release()
		d.dropped(ctx, t, err)
		return
	}

	a := d.newAttempt(t, started, 0)
	ctx, span := d.startSpan(ctx, a)
	defer span.End()
	reply, err := w.executor.Execute(ctx, backend, a.task)
	w.slots.release()

	d.settle(ctx, a, result{verdict: reply, err: err})
}

func (d *Dispatcher) accepts(w *worker, t *store.Ticket) (routing.Backend, bool) {
	if w == nil {
		return nil, false
	}
	return d.Backends.For(w.Worker, t.Capability, t.Tenant)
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
	ticket *store.Ticket
	task   routing.Task
	began  time.Time
}

func (d *Dispatcher) newAttempt(t *store.Ticket, stored *store.Attempt, elapsed time.Duration) *attempt {
	a := &attempt{Attempt: stored, ticket: t, began: time.Now().Add(-elapsed)}
	a.task = routing.Task{
		JobID: t.Job, Attempt: a.Number, Capability: t.Capability, Tenant: t.Tenant, Worker: a.Worker, Input: a.Input,
		IdempotencyKey: a.IdempotencyKey(), CallbackToken: a.Token(), CallbackURL: d.CallbackURL,
		Deadline: a.began.Add(a.Terms.Timeout), Handle: a.Handle, MaxOutput: d.catalogue.Load().maxOutput,
	}
	if a.HasParents {
		a.task.Parents = func(ctx context.Context) ([]routing.Parent, error) { return d.store.Parents(ctx, t.Job) }
	}
	return a
}

// dropped logs why a step ended unsettled. If its ticket is still claimed, the sweep for lost claims takes it back.
func (d *Dispatcher) dropped(ctx context.Context, t *store.Ticket, err error) {
	if ctx.Err() == nil && !errors.Is(err, store.ErrGone) {
		d.Logger.ErrorContext(ctx, "a step could not be recorded, and will be taken again", "job_id", t.Job, "step", t.Step, "error", err)
	}
}
