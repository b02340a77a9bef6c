package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/catalogue"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/recovery"
	"github.com/sluice/sluice/routing"
)

// stepAgain is the pause before a step that this node could not take is offered again.
const stepAgain = time.Second

// followUp takes the tickets that need no slot: those of w's assignments, or with no w, those that any node can take.
func (d *Dispatcher) followUp(w *worker) func(*store.Ticket) queue.Work {
	return func(t *store.Ticket) queue.Work {
		return func(ctx context.Context) {
			switch {
			case t.Step == store.StepJoin:
				d.putBack(t, 0)
			case t.Step == store.StepExpire, w != nil && (t.Step == store.StepCheck || t.Step == store.StepRecover):
				if !d.isolated(t, func() { d.resume(ctx, w, t) }) {
					d.putBack(t, stepAgain)
				}
			case t.Step == store.StepAbandon && w != nil:
				d.abandon(ctx, w, t)
			default:
				// A newer node knows this step.
				d.putBack(t, stepAgain)
			}
		}
	}
}

// resume takes up an open assignment that no node is running.
func (d *Dispatcher) resume(ctx context.Context, w *worker, t *store.Ticket) {
	standing, err := d.store.Load(ctx, t)
	if err == nil && t.Suspect {
		err = d.store.MarkInquiry(ctx, t)
	}
	if err != nil {
		d.dropped(ctx, t, err)
		return
	}
	a := d.newAttempt(t, &standing.Attempt, standing.Elapsed)
	ctx, span := d.startSpan(ctx, a)
	defer span.End()

	// The work goes to the backend that the stored record names, and to no other.
	owner, place := d.owner(a)
	switch decision := decideRecovery(standing, place); {
	case standing.Report != nil:
		d.settle(ctx, a, d.reported(ctx, a, standing.Report))
	case t.Step == store.StepExpire:
		d.retired(ctx, owner, a)
	case decision == recovery.Wait:
		d.putBack(t, stepAgain)
	case decision == recovery.Expire:
		d.check(ctx, w, nil, a, true)
	case standing.Interruption != nil:
		d.recover(ctx, w, owner, a, standing)
	default:
		d.check(ctx, w, owner, a, standing.Overdue())
	}
}

// retired expires the assignment of a worker that was retired when the ticket was issued, which for a suspended job may be
// months ago. A pull worker may have no instance until there is work for it, so its job that wakes with nowhere else to go waits for it.
func (d *Dispatcher) retired(ctx context.Context, owner routing.Backend, a *attempt) {
	seen, t := d.catalogue.Load(), a.ticket
	switch {
	case len(seen.Takers(catalogue.Job{Capability: t.Capability, Tenant: t.Tenant, Worker: a.Worker})) > 0:
		d.putBack(t, pulseEvery)
	case a.Backend == store.PullBackend && len(seen.Takers(catalogue.Job{Capability: t.Capability, Tenant: t.Tenant, Tried: t.Tried})) == 0 && d.suspended(a):
		d.holdUnserved(t, seen)
	default:
		// The backend may have outlasted its worker. It is asked once, since the worker's queue is claimed no more.
		if a.mayBeAtWork() {
			if err := executor.Abandon(ctx, owner, a.task); err != nil {
				d.Logger.WarnContext(ctx, "outside work could not be stopped", "job_id", a.Job, "worker", a.Worker, "error", err)
			}
		}
		d.settle(ctx, a, result{verdict: routing.Done{Outcome: outcome.Expired{Reason: "the worker was retired"}}})
	}
}

// owner says where the backend of an attempt is, and returns it if it is on this node.
func (d *Dispatcher) owner(a *attempt) (routing.Backend, recovery.Owner) {
	if a.Backend == store.PullBackend {
		return pull.Backend, recovery.Here
	}
	if backend, here := d.Backends.Owner(a.Backend, a.ticket.Capability, a.ticket.Tenant); here {
		return backend, recovery.Here
	}
	if d.catalogue.Load().ownedElsewhere(a) {
		return nil, recovery.Elsewhere
	}
	return nil, recovery.Nowhere
}

func decideRecovery(s *store.Standing, owner recovery.Owner) recovery.Decision {
	a := recovery.Attempt{Owner: owner, Overdue: s.Overdue()}
	if s.Interruption != nil {
		a.Interrupted, a.InterruptedFor = true, s.Interruption.Age
	}
	return recovery.Decide(a)
}

func (d *Dispatcher) recover(ctx context.Context, w *worker, owner routing.Backend, a *attempt, s *store.Standing) {
	if a.task.Input == nil {
		var err error
		if a.task.Input, err = d.store.Input(ctx, a.Job); err != nil {
			d.dropped(ctx, a.ticket, err)
			return
		}
	}
	e := s.Interruption
	event := routing.Interruption{Task: a.task, Backend: e.Backend, Node: e.Node, Reason: e.Reason, At: e.At}
	verdict, err := w.executor.Recover(ctx, owner, event)
	switch {
	case err == nil:
		d.settle(ctx, a, result{verdict: verdict, recovered: true})
	case errors.Is(err, executor.ErrStopped):
	case decideRecovery(s, recovery.Nowhere) == recovery.Expire:
		if a.mayBeAtWork() {
			if err := d.abandonLater(owner, a.task, a.Assignment, err); err != nil {
				d.dropped(d.recording, a.ticket, err)
				return
			}
		}
		d.check(ctx, w, nil, a, true)
	default:
		d.Logger.WarnContext(ctx, "a backend did not answer an interruption, and will be asked again",
			"job_id", a.Job, "backend", owner.Name(), "error", err)
		d.putBack(a.ticket, max(stepAgain, outcome.RequestedDelay(err)))
	}
}

// check polls awaited work, and expires it if overdue. With no owner there is nobody to poll.
func (d *Dispatcher) check(ctx context.Context, w *worker, owner routing.Backend, a *attempt, overdue bool) {
	logging, flush := d.withLog(ctx, a, time.Time{})
	reply, err := w.executor.Check(logging, owner, a.task, overdue)
	flush()
	r := result{verdict: reply}
	switch {
	case errors.Is(err, executor.ErrStopped):
		return
	case reply == nil:
		r.err = d.Secrets.Error(err)
	case err != nil:
		d.Logger.WarnContext(ctx, "a backend did not answer about awaited work", "job_id", a.Job, "backend", a.Backend, "error", err)
	}
	if err != nil && r.outcomeKind() == outcome.KindExpired {
		if err := d.abandonLater(owner, a.task, a.Assignment, err); err != nil {
			d.dropped(d.recording, a.ticket, err)
			return
		}
	}
	_, pending := reply.(routing.Pending)
	a.logTaken = owner != nil && !pending
	d.settle(ctx, a, r)
}
