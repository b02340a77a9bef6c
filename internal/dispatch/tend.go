package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/queue"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// askAgain is the pause before a step that this node could not take is offered again.
const askAgain = time.Second

// tend takes the tickets that need no slot: those of w's assignments, or with no w, those that any node can take.
func (d *Dispatcher) tend(w *worker) func(*store.Ticket) queue.Work {
	return func(t *store.Ticket) queue.Work {
		return func(ctx context.Context) {
			switch {
			case t.Step == store.StepJoin:
				d.putBack(t, 0)
			case t.Step == store.StepExpire, w != nil && (t.Step == store.StepCheck || t.Step == store.StepRecover):
				if !d.isolated(t, func() { d.resume(ctx, w, t) }) {
					d.putBack(t, askAgain)
				}
			case t.Step == store.StepAbandon && w != nil:
				d.abandon(ctx, w, t)
			default:
				// A newer node knows this step.
				d.putBack(t, askAgain)
			}
		}
	}
}

// resume takes up an open assignment that no node is running.
func (d *Dispatcher) resume(ctx context.Context, w *worker, t *store.Ticket) {
	standing, err := d.store.Load(ctx, t)
	if err == nil && t.Suspect {
		err = d.store.Ask(ctx, t)
	}
	if err != nil {
		d.dropped(ctx, t, err)
		return
	}
	a := d.newAttempt(t, &standing.Attempt, standing.Elapsed)
	ctx, span := d.startSpan(ctx, a)
	defer span.End()

	// The work goes to the backend that the stored record names, and to no other.
	owner, present := d.Backends.Owner(a.Backend, t.Capability, t.Tenant)
	switch {
	case standing.Report != nil:
		d.settle(ctx, a, d.reported(ctx, a, standing.Report))
	case t.Step == store.StepExpire:
		d.settle(ctx, a, result{verdict: routing.Done{Outcome: outcome.Expired{Reason: "the worker was retired"}}})
	case !present && (!givenUp(standing) || d.catalogue.Load().ownedElsewhere(a)):
		d.putBack(t, askAgain)
	case !present:
		d.check(ctx, w, nil, a, true)
	case standing.Interruption != nil:
		d.recover(ctx, w, owner, a, standing)
	default:
		d.check(ctx, w, owner, a, standing.Overdue())
	}
}

// givenUp reports whether an attempt has waited long enough for an owner that is gone or cannot
// answer. Awaited work waits until its deadline, and an interruption as long as for an absent worker.
func givenUp(s *store.Standing) bool {
	return s.Overdue() && (s.Interruption == nil || s.Interruption.Age > time.Hour)
}

func (d *Dispatcher) recover(ctx context.Context, w *worker, owner routing.Backend, a *attempt, s *store.Standing) {
	e := s.Interruption
	event := routing.Interruption{Task: a.task, Backend: e.Backend, Node: e.Node, Reason: e.Reason, At: e.At}
	verdict, err := w.executor.Recover(ctx, owner, event)
	switch {
	case err == nil:
		d.settle(ctx, a, result{verdict: verdict, recovered: true})
	case errors.Is(err, executor.ErrStopped):
	case givenUp(s):
		d.check(ctx, w, nil, a, true)
	default:
		d.Logger.WarnContext(ctx, "a backend did not answer an interruption, and will be asked again",
			"job_id", a.Job, "backend", owner.Name(), "error", err)
		d.putBack(a.ticket, max(askAgain, min(outcome.RequestedDelay(err), a.Terms.MaxDelay)))
	}
}

// check polls awaited work, and expires it if overdue. With no owner there is nobody to poll.
func (d *Dispatcher) check(ctx context.Context, w *worker, owner routing.Backend, a *attempt, overdue bool) {
	reply, err := w.executor.Check(ctx, owner, a.task, overdue)
	if errors.Is(err, executor.ErrStopped) {
		return
	} else if err != nil {
		d.Logger.WarnContext(ctx, "a backend did not answer about awaited work", "job_id", a.Job, "backend", a.Backend, "error", err)
	}
	d.settle(ctx, a, result{verdict: reply})
}

// abandon stops the outside work of a cancelled job. It gives up after five tries.
func (d *Dispatcher) abandon(ctx context.Context, w *worker, t *store.Ticket) {
	task := routing.Task{JobID: t.Job, Capability: t.Capability, Tenant: t.Tenant, Worker: w.Name, Handle: t.Handle}
	retry := outcome.Retry{MaxAttempts: 5}
	owner, again := d.Backends.Owner(t.Backend, t.Capability, t.Tenant)
	for tries := 1; again; tries++ {
		err := executor.Abandon(ctx, owner, task)
		if err == nil {
			break
		}
		var pause time.Duration
		if pause, again = retry.Next(tries, err); !again {
			d.Logger.WarnContext(ctx, "outside work could not be stopped", "job_id", t.Job, "worker", w.Name, "error", err)
		}
		select {
		case <-time.After(pause):
		case <-d.draining:
			return
		case <-ctx.Done():
			return
		}
	}
	if err := d.store.Discard(d.recording, t); err != nil {
		d.dropped(d.recording, t, err)
	}
}
