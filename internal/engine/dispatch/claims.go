package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// spare is how many tickets of a queue may be at work that need no slot.
const spare = 100

// sources are the queues of the accepted workers and of their capabilities, and no others.
func (d *Dispatcher) sources(ctx context.Context) (sources map[string]queue.Source, size int, err error) {
	var names []string
	for _, s := range d.serving {
		names = append(names, s.Worker, s.Capability)
	}
	var queues map[string]store.Queues
	err = store.Patiently(ctx, func(ctx context.Context) (err error) {
		queues, err = d.store.Queues(ctx, names)
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	sources = map[string]queue.Source{store.CommonQueue: {Size: spare, Admit: d.followUp(nil)}}
	// A ticket is at work until it is settled, which is about as long again as it holds a slot.
	for _, s := range d.serving {
		name, w := queues[s.Capability].Route, d.workers[s.Worker]
		if d.routes[name] == nil {
			d.routes[name] = &routeQueue{node: d, capability: s.Capability, tenants: map[string]bool{}}
		}
		q := d.routes[name]
		q.workers, w.routes = append(q.workers, w), append(w.routes, q)
		sources[name] = queue.Source{Size: max(sources[name].Size, spare) + 2*s.Concurrency, Admit: q.admit, Slots: q.slots}
	}
	for _, w := range d.workers {
		w.queues = queues[w.Name]
		d.track(w, newSlots(w.Concurrency, func() { d.queue.Freed() }))
		sources[w.queues.Run] = queue.Source{Size: spare + 2*w.Concurrency, Admit: d.run(w), Slots: func() queue.Slots { return ownQueue{d, w} }}
		sources[w.queues.FollowUp] = queue.Source{Size: spare, Admit: d.followUp(w)}
		size += 4*spare + 4*w.Concurrency
	}
	return sources, size, nil
}

// routeQueue is a capability's queue. Its jobs stay there, with no write for any, while all of its
// workers on this node are stopped, or are full and the job should go to the first that is free.
type routeQueue struct {
	node       *Dispatcher
	capability string
	workers    []*worker

	mu sync.Mutex
	// tenants are those whose jobs have lately been routed.
	tenants map[string]bool
	known   *foregone
}

// mostTenants bounds the tenants that a queue remembers.
const mostTenants = 256

// foregone says that the new jobs of all of a queue's recent tenants go to one worker on this node, or
// with no worker that they do not. It holds while the catalogue and the workers' states are the same.
type foregone struct {
	seen    *snapshot
	round   int64
	worker  *worker
	tenants []string
}

func (q *routeQueue) admit(t *store.Ticket) queue.Work {
	if t.Started != nil {
		return q.node.run(q.node.workers[t.Started.Worker])(t)
	}
	q.mu.Lock()
	if !q.tenants[t.Tenant] {
		if len(q.tenants) == mostTenants {
			clear(q.tenants)
		}
		q.tenants[t.Tenant], q.known = true, nil
	}
	q.mu.Unlock()
	return q.node.route(t)
}

// slots returns a worker's, if the jobs are bound to go to it and need not wait long. Then they start in their claim.
func (q *routeQueue) slots() queue.Slots {
	if w := q.foregone().worker; w != nil && w.slots.flowing(w.health.Measure().Latency) {
		return straightTo{q.node, w}
	}
	return q
}

func (q *routeQueue) foregone() *foregone {
	d := q.node
	q.mu.Lock()
	defer q.mu.Unlock()
	seen, round := d.catalogue.Load(), d.health.Round()
	if q.known != nil && q.known.seen == seen && q.known.round == round {
		return q.known
	}
	f := &foregone{seen: seen, round: round, tenants: slices.Collect(maps.Keys(q.tenants))}
	if q.known = f; len(f.tenants) == 0 {
		f.tenants = []string{routing.DefaultTenant}
	}
	if !seen.byPriorityAlone(q.capability) {
		return f
	}
	var only *worker
	for _, tenant := range f.tenants {
		w := d.workers[seen.route(&store.Ticket{Capability: q.capability, Tenant: tenant}, nil).Worker]
		if !d.startsInClaim(w, q.capability, tenant) || only != nil && w != only {
			return f
		}
		only = w
	}
	f.worker = only
	return f
}

// startsInClaim reports whether a job may start on w in the transaction that claims it.
func (d *Dispatcher) startsInClaim(w *worker, capability, tenant string) bool {
	backend, accepted := d.backendFor(w, capability, tenant)
	return accepted && backend.Name() == w.usual.Backend && !d.state(w.Name).Stopped() && d.state(w.Name).Room == nil
}

// Reserve holds nothing: a routed job takes its slot once its worker is known.
func (q *routeQueue) Reserve(_ []string, limit int) (int, *store.Starter) {
	late := bindsLate(q.node.catalogue.Load().Strategies[q.capability])
	free := 0
	for _, w := range q.workers {
		switch stopped := q.node.state(w.Name).Stopped(); {
		case stopped && w.health.WantsProbe():
			free++
		case stopped:
		case late:
			free += w.slots.usage().free
		default:
			return limit, nil
		}
	}
	return min(limit, free), nil
}

func (*routeQueue) Return(int, []*store.Ticket) {}

// straightTo are the slots of a worker, for the capabilities' queues whose jobs are bound to go to it.
type straightTo struct {
	node *Dispatcher
	*worker
}

func (s straightTo) Reserve(queues []string, limit int) (int, *store.Starter) {
	n := s.slots.reserveRouted(limit)
	if n == 0 {
		return 0, nil
	}
	starter := s.starter(s.node.process())
	for _, name := range queues {
		q := s.node.routes[name]
		if f := q.foregone(); f.worker == s.worker {
			starter.Tenants[q.capability] = f.tenants
		}
	}
	return n, starter
}

// Return keeps a slot for each job that has started. Any other is routed, and takes its own.
func (s straightTo) Return(reserved int, tickets []*store.Ticket) {
	for _, t := range tickets {
		if t.Started != nil {
			reserved--
		}
	}
	s.slots.giveBack(reserved)
}

func (w *worker) starter(process int32) *store.Starter {
	s := &store.Starter{Runner: w.usual, Tenants: map[string][]string{}}
	s.Process = process
	return s
}

// ownQueue are the slots of a worker, for its own queue.
type ownQueue struct {
	node *Dispatcher
	*worker
}

// mostCapabilities bounds those whose jobs start in a claim from a worker's queue. The claim must list them.
const mostCapabilities = 16

func (o ownQueue) Reserve(_ []string, limit int) (int, *store.Starter) {
	n := o.slots.reserve(limit)
	if n == 0 {
		return 0, nil
	}
	starter := o.starter(o.node.process())
	for _, q := range o.routes[:min(len(o.routes), mostCapabilities)] {
		starter.Tenants[q.capability] = slices.DeleteFunc(slices.Clone(q.foregone().tenants), func(tenant string) bool {
			return !o.node.startsInClaim(o.worker, q.capability, tenant)
		})
	}
	return n, starter
}

func (o ownQueue) Return(reserved int, tickets []*store.Ticket) {
	o.slots.emptied(reserved - len(tickets))
}
