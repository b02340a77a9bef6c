package dispatch

import (
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// A plan says where the new jobs of a capability's recent tenants are bound to go, so that they can
// start in their claim. It holds while the catalogue and the workers' states are the same.
type plan struct {
	seen    *snapshot
	round   int64
	tenants []string
	// bound has those tenants by their worker. It is empty if the choice depends on the moment.
	bound map[string][]string
	// only is the worker of this node's on which they can all start, if there is one.
	only *taker
}

// A planner keeps a capability's plan, for all of its takers.
type planner struct {
	node       *Dispatcher
	capability string
	// users is guarded by the lock of planners.
	users int

	mu sync.Mutex
	// tenants are those whose jobs have lately been claimed and not started at once.
	tenants map[string]bool
	known   *plan
}

// mostTenants bounds the tenants that a planner remembers.
const mostTenants = 256

// note has the next plan cover a tenant.
func (p *planner) note(tenant string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.tenants[tenant] {
		if len(p.tenants) == mostTenants {
			clear(p.tenants)
		}
		p.tenants[tenant], p.known = true, nil
	}
}

func (p *planner) plan() *plan {
	p.mu.Lock()
	defer p.mu.Unlock()
	if seen, round := p.node.catalogue.Load(), p.node.health.Round(); p.known == nil || p.known.seen != seen || p.known.round != round {
		p.known = p.make(seen, round)
	}
	return p.known
}

func (p *planner) make(seen *snapshot, round int64) *plan {
	made := &plan{seen: seen, round: round, tenants: slices.Collect(maps.Keys(p.tenants)), bound: map[string][]string{}}
	if len(made.tenants) == 0 {
		made.tenants = []string{routing.DefaultTenant}
	}
	if !seen.byPriorityAlone(p.capability) {
		return made
	}
	var name string
	for _, tenant := range made.tenants {
		name = seen.route(&store.Ticket{Capability: p.capability, Tenant: tenant}, nil).Worker
		made.bound[name] = append(made.bound[name], tenant)
	}
	if w := p.node.workers[name]; w != nil && len(made.bound) == 1 && len(w.taker.startable(p.capability, made.tenants)) == len(made.tenants) {
		made.only = w.taker
	}
	return made
}

// planners has one for each capability that this node claims for.
type planners struct {
	mu  sync.Mutex
	all map[string]*planner
}

// use returns a capability's planner, which lasts until it has been left as often.
func (ps *planners) use(d *Dispatcher, capability string) *planner {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.all == nil {
		ps.all = map[string]*planner{}
	}
	p := ps.all[capability]
	if p == nil {
		p = &planner{node: d, capability: capability, tenants: map[string]bool{}}
		ps.all[capability] = p
	}
	p.users++
	return p
}

func (ps *planners) leave(p *planner) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p.users--; p.users == 0 {
		delete(ps.all, p.capability)
	}
}
