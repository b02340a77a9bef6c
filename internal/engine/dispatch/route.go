package dispatch

import (
	"runtime/debug"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/catalogue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// route chooses the next worker of a job that the tried ones have had.
func (c *snapshot) route(t *store.Ticket, tried []string) routing.Route {
	d := c.node
	strategy, compares := c.strategy(t.Capability)
	var candidates []routing.Candidate
	for _, taker := range c.Takers(catalogue.Job{Capability: t.Capability, Tenant: t.Tenant, Tried: tried}) {
		candidate := routing.Candidate{
			Worker: taker.Worker, Priority: taker.Priority, Live: len(taker.Servers) > 0, Weight: 1,
			Cooling: d.health.Avoids(taker.Worker, t.Tenant), Down: d.health.Refuses(taker.Worker, t.Tenant),
		}
		for _, s := range taker.Servers {
			candidate.Weight, candidate.Slots = max(candidate.Weight, s.Weight), candidate.Slots+s.Concurrency
		}
		if compares {
			d.addLoad(&candidate)
		}
		candidates = append(candidates, candidate)
	}
	job := routing.Job{ID: t.Job, Capability: t.Capability, Tenant: t.Tenant, Tried: tried, Overflow: c.Strategies[t.Capability].Overflow}
	route := strategy.Route(job, candidates)
	d.health.Routed(route.Worker)
	return route
}

// strategy returns a capability's strategy, and whether it compares the workers' load.
func (c *snapshot) strategy(capability string) (strategy routing.Strategy, compares bool) {
	switch declared := c.Strategies[capability]; {
	case declared.Name != "" && declared.Name != routing.Priority:
		return declared.Name.Pick, bindsLate(declared)
	case c.node.Strategy != nil:
		return c.node.custom, true
	default:
		return routing.ByPriority, declared.Overflow
	}
}

// byPriorityAlone reports whether a capability's jobs go where the catalogue and the workers' states say, whatever the moment.
func (c *snapshot) byPriorityAlone(capability string) bool {
	_, compares := c.strategy(capability)
	return !compares && c.Strategies[capability].Name != routing.Weighted &&
		!slices.ContainsFunc(c.Offers(capability), func(o store.Offer) bool {
			return c.node.state(o.Worker).AvoidFor != nil || c.node.health.Worker(o.Worker).WantsProbe()
		})
}

// bindsLate reports whether a job should not be given to a worker before one is free.
func bindsLate(s store.Strategy) bool {
	return s.Overflow || s.Name == routing.LeastBusy || s.Name == routing.Fastest
}

// custom is the application's own strategy. Routing gets past its faults, and this logs one a minute.
func (d *Dispatcher) custom(job routing.Job, candidates []routing.Candidate) (chosen routing.Candidate) {
	first := candidates[0]
	offered := slices.Clone(candidates)
	defer func() {
		p := recover()
		if p == nil && slices.ContainsFunc(offered, func(c routing.Candidate) bool { return c.Worker == chosen.Worker }) {
			return
		}
		log := d.Logger.With("job_id", job.ID, "capability", job.Capability)
		switch now, last := time.Now(), d.strategyLogged.Load(); {
		case last != nil && now.Sub(*last) < time.Minute, !d.strategyLogged.CompareAndSwap(last, &now):
		case p != nil:
			log.Error("the strategy panicked, so the first candidate gets the job", "panic", p, "stack", string(debug.Stack()))
		default:
			log.Error("the strategy chose no candidate, so the first gets the job", "chosen", chosen.Worker)
		}
		chosen = first
	}()
	return d.Strategy(job, candidates)
}
