package dispatch

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// startable has, for each capability, the recent tenants whose new jobs are bound to go to a
// puller's worker. It holds while the catalogue and the workers' states are the same.
type startable struct {
	seen    *snapshot
	round   int64
	tenants map[string][]string
}

func (u *puller) startable() map[string][]string {
	d := u.node
	u.mu.Lock()
	defer u.mu.Unlock()
	seen, round := d.catalogue.Load(), d.health.Round()
	if u.known != nil && u.known.seen == seen && u.known.round == round {
		return u.known.tenants
	}
	u.known = &startable{seen, round, map[string][]string{}}
	recent := slices.Collect(maps.Keys(u.tenants))
	if len(recent) == 0 {
		recent = []string{routing.DefaultTenant}
	}
	for _, capability := range u.spec.Capabilities {
		if !seen.byPriorityAlone(capability) {
			continue
		}
		for _, tenant := range recent {
			if t := (&store.Ticket{Capability: capability, Tenant: tenant}); u.accepts(t) && seen.route(t, nil).Worker == u.spec.Name {
				u.known.tenants[capability] = append(u.known.tenants[capability], tenant)
			}
		}
	}
	return u.known.tenants
}

func (u *puller) accepts(t *store.Ticket) bool {
	_, ok := routing.Backends{pullBackend}.For(u.spec, t.Capability, t.Tenant)
	return ok
}

func (u *puller) note(tenant string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.tenants[tenant] {
		if len(u.tenants) == mostTenants {
			clear(u.tenants)
		}
		u.tenants[tenant], u.known = true, nil
	}
}

// slotsOf returns what bounds a claim from a capability's queue.
func (u *puller) slotsOf(capability string) queue.Slots {
	d := u.node
	if !d.state(u.spec.Name).Stopped() && (u.startable()[capability] != nil || bindsLate(d.catalogue.Load().Strategies[capability])) {
		return seats{u}
	}
	return sorting{u}
}

// seats bound a claim by the room in a puller's lobby, and by its worker's limit and breaker.
type seats struct{ *puller }

func (s seats) Reserve(_ []string, limit int) (int, *store.Starter) {
	d, w, state := s.node, s.shared.Load(), s.node.state(s.spec.Name)
	if w == nil || !s.registered() {
		return 0, nil
	}
	if _, ceiling := health.Allowance(state); ceiling != health.Unbounded {
		limit = min(limit, ceiling-w.busy())
	}
	room := s.lobby.reserve(limit)
	if room == 0 {
		return 0, nil
	}
	n := w.slots.reserveRouted(room)
	if s.lobby.unreserve(room - n); n == 0 || state.Stopped() || state.Room != nil {
		return n, nil
	}
	starter := &store.Starter{Runner: s.runner, Tenants: s.startable()}
	starter.Process = d.process()
	return n, starter
}

func (s seats) Return(reserved int, tickets []*store.Ticket) { s.plan(reserved, tickets) }

// sorting bounds a claim of jobs that may well be for other workers. It holds no room, and is made
// only while a poll waits, so that a node which has none leaves the jobs to one that has.
type sorting struct{ *puller }

func (s sorting) Reserve(_ []string, limit int) (int, *store.Starter) {
	switch room, _ := s.lobby.room(); {
	case room == 0, !s.registered():
		return 0, nil
	case !s.node.state(s.spec.Name).Stopped():
		return min(limit, max(room, spare)), nil
	case s.shared.Load().health.WantsProbe():
		return 1, nil
	}
	return 0, nil
}

func (s sorting) Return(_ int, tickets []*store.Ticket) { s.plan(0, tickets) }

// plan decides what becomes of each ticket of a claim, for which reserved seats and slots are held.
func (u *puller) plan(reserved int, tickets []*store.Ticket) {
	d, w, seen := u.node, u.shared.Load(), u.node.catalogue.Load()
	for _, t := range tickets {
		u.note(t.Tenant)
		route := routing.Route{Worker: w.Name}
		if t.Step == store.StepRoute {
			route = seen.route(t, t.Tried)
		}
		var p *poll
		mine := route.Worker == w.Name && u.accepts(t)
		if mine && (reserved > 0 || w.takeSlot(d.state(w.Name))) {
			p = u.lobby.seat(reserved > 0)
			if reserved = max(0, reserved-1); p == nil {
				w.slots.decided(false)
			}
		}
		switch {
		case p != nil:
			w.running.Add(1)
			u.planned.Store(t, queue.Work(func(ctx context.Context) { u.handOut(ctx, w, p, t) }))
		case t.Step == store.StepRoute && d.loads.wanted.Load():
			d.loads.send(route.Worker)
			fallthrough
		default:
			u.planned.Store(t, queue.Work(func(context.Context) { u.passOn(t, seen, route, mine) }))
		}
	}
	if reserved > 0 {
		u.lobby.unreserve(reserved)
		w.slots.giveBack(reserved)
		d.queue.Freed()
	}
}

func (u *puller) admit(t *store.Ticket) queue.Work {
	work, _ := u.planned.LoadAndDelete(t)
	return work.(queue.Work) // Every ticket has been planned for.
}

// passOn deals with a ticket that has no seat.
func (u *puller) passOn(t *store.Ticket, seen *snapshot, route routing.Route, mine bool) {
	switch d := u.node; {
	case t.Started != nil:
		u.pull.undelivered(t.ID)
	case t.Step == store.StepRoute, mine:
		d.move(t, seen, route, 0)
	default:
		// Another registration may serve this worker for other capabilities or tenants.
		d.refuse(u.shared.Load().worker, t)
	}
}

// startWithin bounds how long a job that someone has locked keeps the others of its poll waiting.
const startWithin = 2 * time.Second

// handOut starts the attempt of a ticket that has a seat in p and a slot of w.
func (u *puller) handOut(ctx context.Context, w *pullWorker, p *poll, t *store.Ticket) {
	d := u.node
	var a *attempt
	defer func() {
		w.slots.decided(false)
		if a == nil {
			w.running.Add(-1)
		}
		if !u.lobby.started(p, a) && a != nil {
			u.pull.undelivered(t.ID)
		}
	}()
	started, err := u.start(ctx, t)
	if err != nil {
		d.dropped(ctx, t, err)
		return
	} else if started == nil {
		return
	}
	a = d.newAttempt(t, started, 0)
	_, span := d.startSpan(ctx, a)
	span.End()
	u.pull.recent.add(a)
}

// start returns no attempt for a suspect that has to wait: a worker has one at a time, so
// that a job which kills its instances goes on to its fifth crash alone.
func (u *puller) start(ctx context.Context, t *store.Ticket) (started *store.Attempt, err error) {
	if t.Started != nil {
		return t.Started, nil
	}
	d, runner := u.node, u.runner
	runner.Process = d.process()
	var crowded bool
	alone := d.isolated(t, func() {
		if t.Suspect {
			crowded, err = d.store.HasSuspect(ctx, runner.Worker)
		}
		if err == nil && !crowded {
			started, err = d.store.StartPulled(ctx, runner, t, startWithin)
		}
	})
	if !alone || crowded {
		d.putBack(t, stepAgain+rand.N(stepAgain))
	}
	return started, err
}
