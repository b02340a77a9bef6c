package dispatch

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/engine/catalogue"
	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// pullWorker is a catalogued pull worker. Every node keeps one, since any may get its results or follow-ups.
type pullWorker struct {
	*worker
	followUps *queue.Added
	// takers is guarded by the lock for reading the catalogue. While it has any, it outlasts its retirement.
	takers int
}

// pullWorker returns the one of that name, or nil.
func (d *Dispatcher) pullWorker(name string) *pullWorker { return (*d.pullWorkers.Load())[name] }

// worker returns a worker of this node's or a pull worker, or nil.
func (d *Dispatcher) worker(name string) *worker {
	if w := d.workers[name]; w != nil {
		return w
	} else if w := d.pullWorker(name); w != nil {
		return w.worker
	}
	return nil
}

// followPullWorkers keeps them in step with a catalogue that is about to be the node's. Calls take turns.
func (d *Dispatcher) followPullWorkers(seen *snapshot) {
	before, now := *d.pullWorkers.Load(), make(map[string]*pullWorker, len(seen.PullWorkers))
	for name, w := range before {
		if _, catalogued := seen.PullWorkers[name]; catalogued || w.takers > 0 {
			now[name] = w
		} else {
			w.followUps.Remove()
			d.health.Forget(name)
		}
	}
	for name, stored := range seen.PullWorkers {
		if now[name] == nil && d.workers[name] == nil {
			w := &worker{Worker: routing.Worker{Name: name}, executor: d.bare}
			d.track(w, limit.NewSlots(limit.Unbounded, d.queue.Freed))
			now[name] = &pullWorker{worker: w, followUps: d.queue.Add(map[string]queue.Source{stored.FollowUp: {Size: spare, Admit: d.followUp(w), Quiet: true}})}
		}
	}
	d.pullWorkers.Store(&now)
}

// addPullLoad fills in the load of a pull worker, which is full when its claims would not take the jobs in its queue.
func (d *Dispatcher) addPullLoad(c *routing.Candidate, w *pullWorker, queued int) {
	load := d.Pull.Load(c.Worker)
	c.Load, c.Slots = load.Running+queued, max(1, load.Running+load.Room)
	c.Full = load.Room <= queued || w.slots.Usage().Held
	if limited := d.state(c.Worker).Room; limited != nil && *limited <= queued {
		c.Full = true
	}
}

// limitedPullWorkers are those whose room under their limit a pulse is to read: they are claiming here, or a strategy compares them.
func (d *Dispatcher) limitedPullWorkers() []string {
	catalogued := d.catalogue.Load().PullWorkers
	if len(catalogued) == 0 {
		return nil
	}
	return slices.DeleteFunc(append(d.comparedWorkers(), d.Pull.Claiming()...), func(name string) bool { return !catalogued[name].Limited })
}

// pullNode is a dispatcher as a [pull.Node].
type pullNode struct{ d *Dispatcher }

func (n pullNode) Catalogue() *catalogue.Catalogue { return n.d.catalogue.Load().Catalogue }

func (n pullNode) Reread(ctx context.Context) error { return n.d.refresh(ctx, n.d.catalogue.Load()) }

func (n pullNode) Handout(p *store.Pulled) pull.Handout {
	return handout{n.d, n.d.newAttempt(&p.Ticket, &p.Attempt, p.Elapsed)}
}

func (n pullNode) Supply(ctx context.Context, spec routing.Worker, runner store.Runner) (*pull.Supply, error) {
	d := n.d
	queues, err := d.store.Queues(ctx, append([]string{spec.Name}, spec.Capabilities...))
	if err != nil {
		return nil, err
	}
	w := d.countTakers(spec.Name, 1)
	if d.workers[spec.Name] != nil {
		return nil, pull.ErrConfigured
	} else if w == nil {
		return nil, pull.ErrNotWorking // It was retired just now, and the next claim registers it again.
	}
	k := d.newTaker(w.worker, spec, routing.Backends{pull.Backend}, runner, queues[spec.Name].Run)
	k.polls = &polls{taker: k, lobby: limit.NewLobby[pull.Handout](w.slots), sorting: intake{way: sorting, takers: []*taker{k}}}
	sources := d.queue.Add(k.polls.sources(queues))
	return &pull.Supply{Lobby: k.polls.lobby, Sources: sources, Close: func() {
		sources.Remove()
		for _, p := range k.planners {
			d.planners.leave(p)
		}
		d.countTakers(spec.Name, -1)
	}}, nil
}

func (d *Dispatcher) countTakers(name string, more int) *pullWorker {
	d.reading.Lock()
	defer d.reading.Unlock()
	w := d.pullWorker(name)
	if w != nil {
		w.takers += more
	}
	return w
}

// Watched are the pull workers that a strategy compares, or that come back in steps.
func (n pullNode) Watched() []string {
	names := n.d.comparedWorkers()
	for name, state := range n.d.health.States() {
		if state.ClosedFor != nil {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return n.d.pullWorker(name) == nil })
}
