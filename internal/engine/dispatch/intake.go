package dispatch

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// A taker is what jobs are claimed for: a worker of this node's, whose capacity is its slots,
// or one registration of a pull worker, whose capacity is its waiting polls.
type taker struct {
	node   *Dispatcher
	worker *worker
	// spec and backends say which jobs it accepts, and runner where they usually start.
	spec     routing.Worker
	backends routing.Backends
	runner   store.Runner
	// polls is nil for a worker of this node's.
	polls *polls

	// queue is its worker's own. Planners are its capabilities', and routed has the same by the name of their queue.
	queue    string
	planners []*planner
	routed   map[string]*planner
	// straight holds its capacity for jobs that are yet to be routed.
	straight *intake
}

func (d *Dispatcher) newTaker(w *worker, spec routing.Worker, backends routing.Backends, runner store.Runner, queue string) *taker {
	k := &taker{node: d, worker: w, spec: spec, backends: backends, runner: runner, queue: queue, routed: map[string]*planner{}}
	k.straight = &intake{way: straight, takers: []*taker{k}}
	return k
}

// serve adds a capability, whose jobs wait in a queue.
func (k *taker) serve(capability, queue string) *planner {
	p := k.node.planners.use(k.node, capability)
	k.planners, k.routed[queue] = append(k.planners, p), p
	return p
}

// startable returns those of the tenants whose jobs may start on the taker in the transaction that claims them.
func (k *taker) startable(capability string, tenants []string) []string {
	if state := k.node.state(k.spec.Name); state.Stopped() || state.Room != nil {
		return nil
	}
	refused := func(tenant string) bool {
		backend, accepted := k.backends.For(k.spec, capability, tenant)
		return !accepted || backend.Name() != k.runner.Backend
	}
	if !slices.ContainsFunc(tenants, refused) {
		return tenants
	}
	return slices.DeleteFunc(slices.Clone(tenants), refused)
}

// mostCapabilities bounds those whose jobs start in a claim from a worker's queue. The claim must list them.
const mostCapabilities = 16

// starter says which jobs of the queues are to start in their claim: any from the worker's own, and the bound ones of the others.
func (k *taker) starter(queues []string) *store.Starter {
	s := &store.Starter{Runner: k.runner, Tenants: map[string][]string{}}
	s.Process = k.node.process()
	add := func(capability string, tenants []string) {
		if len(tenants) > 0 {
			s.Tenants[capability] = tenants
		}
	}
	if len(queues) == 1 && queues[0] == k.queue {
		for _, p := range k.planners[:min(len(k.planners), mostCapabilities)] {
			add(p.capability, k.startable(p.capability, p.plan().tenants))
		}
	}
	for _, name := range queues {
		if p := k.routed[name]; p == nil {
			continue
		} else if plan := p.plan(); plan.only == k {
			add(p.capability, plan.tenants)
		} else {
			add(p.capability, k.startable(p.capability, plan.bound[k.spec.Name]))
		}
	}
	if len(s.Tenants) == 0 {
		return nil
	}
	return s
}

// wants returns how many jobs to claim for routing on the taker's account. Late says that none should be bound to a full worker.
// A node without a waiting poll leaves a pull worker's jobs to one that has.
func (k *taker) wants(late bool) int {
	free := limit.Unbounded
	if k.polls != nil {
		if free = k.polls.room(); free > 0 {
			free = max(free, spare)
		}
	} else if late {
		free = k.worker.slots.Usage().Free
	}
	switch {
	case !k.node.state(k.spec.Name).Stopped():
		return free
	case k.worker.health.WantsProbe() && (k.polls == nil || free > 0):
		return 1
	}
	return 0
}

// A way is how the jobs of a claim come by their capacity.
type way int

const (
	// ownQueue holds it for the jobs in a worker's own queue, which go first.
	ownQueue way = iota
	// straight holds it for jobs that are bound to go to one taker, or are to go to one that is free.
	straight
	// sorting holds none: each job takes its own once it is routed. The jobs stay in their queue, with no write for any, while no taker wants them.
	sorting
)

// An intake bounds claims, as [queue.Slots]. Queues that have the same one are claimed from together.
type intake struct {
	way way
	// Only sorting has more than one taker. If those are this node's workers, it has their capability too.
	takers     []*taker
	capability string
}

func (in *intake) Reserve(queues []string, most int) (n int, _ *store.Starter) {
	switch k := in.takers[0]; {
	case in.way == sorting:
		late := bindsLate(k.node.catalogue.Load().Strategies[in.capability])
		for _, k := range in.takers {
			n = min(most, n+k.wants(late))
		}
		return n, nil
	case k.polls != nil:
		n = k.polls.reserve(most)
	case in.way == ownQueue:
		n = k.worker.slots.Reserve(most)
	default:
		n = k.worker.slots.ReserveRouted(most)
	}
	if n == 0 {
		return 0, nil
	}
	return n, in.takers[0].starter(queues)
}

func (in *intake) Return(reserved int, tickets []*store.Ticket) {
	if in.way == sorting {
		reserved = 0
	}
	switch k := in.takers[0]; {
	case k.polls != nil:
		k.polls.seat(reserved, tickets)
	case in.way == ownQueue:
		k.worker.slots.Emptied(reserved - len(tickets))
	case in.way == straight:
		// A job that has started keeps its slot. Any other is routed, and takes its own.
		for _, t := range tickets {
			if t.Started != nil {
				reserved--
			}
		}
		k.worker.slots.GiveBack(reserved)
	}
}
