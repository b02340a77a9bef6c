package dispatch

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// catalogue is this node's copy of the catalogue. Only the times of its probes change.
type catalogue struct {
	stored    store.Catalogue
	readAt    time.Time
	maxOutput int
	offers    map[string][]store.Offer
	cooling   map[string]*cooling
	node      *Dispatcher
}

// cooling is a worker's cool-down. Its times count from the catalogue's readAt.
type cooling struct {
	ends      time.Duration
	nextProbe atomic.Int64
}

// refresh reads the catalogue, unless another goroutine has replaced the one seen meanwhile.
func (d *Dispatcher) refresh(ctx context.Context, seen *catalogue) error {
	d.reading.Lock()
	defer d.reading.Unlock()
	if d.catalogue.Load() != seen {
		return nil
	}
	stored, err := d.store.Catalogue(ctx)
	if err != nil {
		return err
	}
	c := &catalogue{
		stored: stored, readAt: time.Now(), maxOutput: stored.MaxOutput, node: d,
		offers: map[string][]store.Offer{}, cooling: map[string]*cooling{},
	}
	for _, offer := range stored.Offers {
		c.offers[offer.Capability] = append(c.offers[offer.Capability], offer)
		if offer.CoolingFor != nil {
			c.cooling[offer.Worker] = &cooling{ends: *offer.CoolingFor}
		}
	}
	d.catalogue.Store(c)
	return nil
}

func (c *catalogue) version() int64 { return c.stored.Version }

func (c *catalogue) policy(capability string) outcome.Policy {
	return outcome.Policy(c.stored.Policies[capability])
}

func (c *catalogue) route(t *store.Ticket, tried []string) routing.Route {
	var candidates []routing.Candidate
	for _, offer := range c.offers[t.Capability] {
		if live := c.live(offer, t); live || covers(offer.Tenants, t.Tenant) {
			candidates = append(candidates, routing.Candidate{
				Worker: offer.Worker, Priority: offer.Priority, Live: live, Cooling: c.passedOver(offer.Worker),
			})
		}
	}
	route := c.node.Strategy.Route(routing.Job{ID: t.Job, Capability: t.Capability, Tenant: t.Tenant, Tried: tried}, candidates)
	if cool := c.cooling[route.Worker]; cool != nil && !c.passedOver(route.Worker) {
		cool.nextProbe.Store(int64(time.Since(c.readAt) + probeEvery))
	}
	return route
}

func (c *catalogue) passedOver(worker string) bool {
	cool := c.cooling[worker]
	return cool != nil && time.Since(c.readAt) < max(cool.ends, time.Duration(cool.nextProbe.Load()))
}

// coolingLeft returns what is left of a worker's cool-down, or nil if it has none.
func (c *catalogue) coolingLeft(worker string) *time.Duration {
	if cool := c.cooling[worker]; cool != nil {
		return new(cool.ends - time.Since(c.readAt))
	}
	return nil
}

// serves reports whether some process would run the job on a worker.
func (c *catalogue) serves(worker string, t *store.Ticket) bool {
	return slices.ContainsFunc(c.offers[t.Capability], func(o store.Offer) bool { return o.Worker == worker && c.live(o, t) })
}

// ownedElsewhere reports whether another process has the backend of an attempt.
func (c *catalogue) ownedElsewhere(a *attempt) bool {
	return slices.ContainsFunc(c.offers[a.ticket.Capability], func(o store.Offer) bool {
		return o.Worker == a.Worker && slices.ContainsFunc(o.Servers, func(s store.Server) bool {
			tenant := a.ticket.Tenant
			return s.Process != c.node.process() && cmp.Or(s.Diverted[tenant], s.Backend) == a.Backend && covers(s.Tenants, tenant)
		})
	})
}

// live reports whether some process would take the job. Of this one, the backends are asked.
func (c *catalogue) live(offer store.Offer, t *store.Ticket) bool {
	return slices.ContainsFunc(offer.Servers, func(s store.Server) bool {
		if s.Process != c.node.process() {
			return covers(s.Tenants, t.Tenant)
		}
		_, accepted := c.node.accepts(c.node.workers[offer.Worker], t)
		return accepted
	})
}

func covers(tenants []string, tenant string) bool {
	return len(tenants) == 0 || slices.Contains(tenants, tenant)
}
