package dispatch

import (
	"context"

	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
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
	for _, w := range d.workers {
		w.queues = queues[w.Name]
		d.track(w, limit.NewSlots(w.Concurrency, func() { d.queue.Freed() }))
		w.taker = d.newTaker(w, w.Worker, d.Backends, w.usual, w.queues.Run)
		own := &intake{way: ownQueue, takers: []*taker{w.taker}}
		sources[w.queues.Run] = queue.Source{Size: spare + 2*w.Concurrency, Admit: d.run(w), Slots: func() queue.Slots { return own }}
		sources[w.queues.FollowUp] = queue.Source{Size: spare, Admit: d.followUp(w)}
		size += 4*spare + 4*w.Concurrency
	}
	for _, s := range d.serving {
		name, k := queues[s.Capability].Route, d.workers[s.Worker].taker
		p := k.serve(s.Capability, name)
		if d.routes[s.Capability] == nil {
			d.routes[s.Capability] = &routeQueue{p, intake{way: sorting, capability: s.Capability}}
		}
		q := d.routes[s.Capability]
		q.sorting.takers = append(q.sorting.takers, k)
		sources[name] = queue.Source{Size: max(sources[name].Size, spare) + 2*s.Concurrency, Admit: q.admit, Slots: q.slots}
	}
	return sources, size, nil
}

// routeQueue is a capability's queue, as this node claims from it for its own workers.
type routeQueue struct {
	*planner
	sorting intake
}

// slots returns a worker's, if the jobs are bound to go to it and need not wait long. Then they start in their claim.
func (q *routeQueue) slots() queue.Slots {
	if k := q.plan().only; k != nil && k.worker.slots.Flowing(k.worker.health.Measure().Latency) {
		return k.straight
	}
	return &q.sorting
}

func (q *routeQueue) admit(t *store.Ticket) queue.Work {
	if t.Started != nil {
		return q.node.run(q.node.workers[t.Started.Worker])(t)
	}
	q.note(t.Tenant)
	return q.node.route(t)
}
