package dispatch

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// polls are the capacity of a taker that is a pull worker's registration.
type polls struct {
	*taker
	lobby   *limit.Lobby[pull.Handout]
	sorting intake
	// seated has the work of the tickets that have been claimed, until each is admitted.
	seated sync.Map
}

// sources are the worker's own queue and those of its capabilities. Jobs from all of them fill one poll, in order.
func (u *polls) sources(queues map[string]store.Queues) map[string]queue.Source {
	const size = 2000
	sources := map[string]queue.Source{u.queue: {Size: size, Admit: u.admit, Slots: func() queue.Slots { return u.straight }}}
	for _, capability := range u.spec.Capabilities {
		name := queues[capability].Route
		p := u.serve(capability, name)
		sources[name] = queue.Source{Size: size, Admit: u.admit, Slots: func() queue.Slots { return u.slots(p) }}
	}
	return sources
}

// slots holds room for a capability's jobs, unless they may well be for other workers.
func (u *polls) slots(p *planner) queue.Slots {
	plan := p.plan()
	bound := slices.ContainsFunc(plan.bound[u.spec.Name], func(tenant string) bool { return u.accepts(p.capability, tenant) })
	if !u.node.state(u.spec.Name).Stopped() && (bound || bindsLate(plan.seen.Strategies[p.capability])) {
		return u.straight
	}
	return &u.sorting
}

func (u *polls) accepts(capability, tenant string) bool {
	_, ok := u.backends.For(u.spec, capability, tenant)
	return ok
}

// ready reports whether the registration stands, and a pulse has read the room under its worker's limit, if it has one.
func (u *polls) ready() bool {
	name, seen := u.spec.Name, u.node.catalogue.Load()
	return seen.HasRegistration(name, u.runner.Terms.Pull.Digest) && (!seen.PullWorkers[name].Limited || u.node.state(name).Room != nil)
}

func (u *polls) room() int {
	if now, _ := u.lobby.Room(); now > 0 && u.ready() {
		return now
	}
	return 0
}

// reserve keeps a worker that comes back from an outage under its ceiling, since its attempts hold no slots.
func (u *polls) reserve(most int) int {
	if !u.ready() {
		return 0
	}
	if _, ceiling := health.Allowance(u.node.state(u.spec.Name)); ceiling != limit.Unbounded {
		most = min(most, ceiling-u.node.Pull.Load(u.spec.Name).Running)
	}
	return u.lobby.Reserve(most)
}

// seat decides what becomes of each ticket of a claim, for which reserved seats are held.
func (u *polls) seat(reserved int, tickets []*store.Ticket) {
	d, name, seen := u.node, u.spec.Name, u.node.catalogue.Load()
	for _, t := range tickets {
		if i := slices.IndexFunc(u.planners, func(p *planner) bool { return p.capability == t.Capability }); i >= 0 && t.Started == nil {
			u.planners[i].note(t.Tenant)
		}
		route := routing.Route{Worker: name}
		if t.Step == store.StepRoute {
			route = seen.route(t, t.Tried)
		}
		var p *limit.Poll[pull.Handout]
		var polls int
		mine := route.Worker == name && u.accepts(t.Capability, t.Tenant)
		if mine && (reserved > 0 || u.takeSlot()) {
			if t.Suspect {
				p, polls = u.lobby.SeatSuspect(reserved > 0)
			} else {
				p = u.lobby.Seat(reserved > 0)
			}
			reserved = max(0, reserved-1)
		}
		switch {
		case p != nil:
			d.Pull.Count(name, 1)
			u.seated.Store(t, queue.Work(func(ctx context.Context) { u.handOut(ctx, p, t, polls) }))
		case t.Step == store.StepRoute && d.loads.wanted.Load():
			d.loads.send(route.Worker)
			fallthrough
		default:
			u.seated.Store(t, queue.Work(func(context.Context) { u.passOn(t, seen, route, mine) }))
		}
	}
	u.lobby.GiveBack(reserved)
}

// takeSlot takes one for a job that has been routed here, as a probe if the worker is stopped.
func (u *polls) takeSlot() bool {
	w := u.worker
	if u.node.state(w.Name).Stopped() {
		return w.health.TakeProbe() && w.slots.TakeForProbe() != nil
	}
	return w.slots.ReserveRouted(1) == 1
}

func (u *polls) admit(t *store.Ticket) queue.Work {
	work, _ := u.seated.LoadAndDelete(t)
	return work.(queue.Work) // Every ticket has been through seat.
}

// passOn deals with a ticket that has no seat.
func (u *polls) passOn(t *store.Ticket, seen *snapshot, route routing.Route, mine bool) {
	switch d := u.node; {
	case t.Started != nil:
		d.Pull.Unseated(t.ID)
	case t.Suspect && mine:
		d.putBack(t, suspectAgain())
	case t.Step == store.StepRoute, mine:
		d.move(t, seen, route, 0)
	default:
		// Another registration may serve this worker for other capabilities or tenants.
		d.refuse(u.worker, t)
	}
}

// handOut starts the attempt of a ticket that has a seat in p. For a suspect, polls is how many were waiting.
func (u *polls) handOut(ctx context.Context, p *limit.Poll[pull.Handout], t *store.Ticket, polls int) {
	d := u.node
	var a *attempt
	defer func() {
		if a == nil {
			d.Pull.Count(u.spec.Name, -1)
			p.Vacate()
		} else if !p.Fill(handout{d, a}) {
			d.Pull.Unseated(t.ID)
		}
	}()
	started, err := u.start(ctx, t, p.Instance, polls)
	if err != nil {
		d.dropped(ctx, t, err)
	} else if started != nil {
		a = d.newAttempt(t, started, 0)
		_, span := d.startSpan(ctx, a)
		span.End()
	}
}

// startWithin bounds how long a job that someone has locked keeps the others of its poll waiting.
const startWithin = 2 * time.Second

// suspectAgain is the pause before a suspect that found no instance to itself is offered again.
func suspectAgain() time.Duration { return stepAgain/2 + rand.N(stepAgain) }

// start returns no attempt for a suspect that has to wait: an instance has one at a time, so
// that a job which kills instances goes on to its fifth crash alone.
func (u *polls) start(ctx context.Context, t *store.Ticket, instance string, polls int) (*store.Attempt, error) {
	if t.Started != nil {
		return t.Started, nil
	}
	d, runner := u.node, u.runner
	runner.Process = d.process()
	if t.Suspect {
		if admitted, err := d.store.AdmitSuspect(ctx, t, runner.Worker, instance, polls); err != nil {
			return nil, err
		} else if !admitted {
			d.putBack(t, suspectAgain())
			return nil, nil
		}
	}
	return d.store.StartPulled(ctx, runner, t, startWithin)
}
