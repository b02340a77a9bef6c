package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// pullWorker is a catalogued pull worker. Every node keeps one, since any may get its results or follow-ups.
// Its slots only mete out starts under its limit and breaker, and are free again as soon as an attempt has started.
type pullWorker struct {
	*worker
	// running is how many attempts it has, and roomElsewhere how many it asks other nodes for. They are
	// kept up only while something looks at them.
	running, roomElsewhere atomic.Int64
	stopClaiming           func()
}

func (w *pullWorker) busy() int { return max(0, int(w.running.Load())) }

// takeSlot takes one for a job that has been routed here, as a probe if the worker is stopped.
func (w *pullWorker) takeSlot(state store.WorkerState) bool {
	if state.Stopped() {
		return w.health.TakeProbe() && w.slots.takeForProbe() != nil
	}
	return w.slots.reserveRouted(1) == 1
}

func (p *Pull) all() map[string]*pullWorker { return *p.workers.Load() }

func (p *Pull) worker(name string) *pullWorker { return p.all()[name] }

// worker returns a worker of this node's or a pull worker, or nil.
func (d *Dispatcher) worker(name string) *worker {
	if w := d.workers[name]; w != nil {
		return w
	} else if w := d.Pull.worker(name); w != nil {
		return w.worker
	}
	return nil
}

// follow keeps the pull workers in step with a catalogue that is about to be the node's. Calls take turns.
func (p *Pull) follow(seen *snapshot) {
	d, before, now := p.node, p.all(), map[string]*pullWorker{}
	for name, stored := range seen.PullWorkers {
		if d.workers[name] != nil {
			continue
		}
		if now[name] = before[name]; now[name] == nil {
			w := &worker{Worker: routing.Worker{Name: name}, executor: d.bare}
			d.track(w, newSlots(health.Unbounded, d.queue.Freed))
			now[name] = &pullWorker{worker: w, stopClaiming: d.queue.Add(map[string]queue.Source{stored.FollowUp: {Size: spare, Admit: d.followUp(w)}})}
		}
	}
	p.workers.Store(&now)
	for name, w := range before {
		if now[name] == nil {
			w.stopClaiming()
			d.health.Forget(name)
		}
	}
}

// roomHere returns how many attempts each pull worker asks this node for, or is about to.
func (p *Pull) roomHere(worker string) (now, soon int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, u := range p.pullers {
		if u.spec.Name == worker {
			n, s := u.lobby.room()
			now, soon = now+n, soon+s
		}
	}
	return now, soon
}

// addLoad fills in the load of a pull worker, which is full when its claims would not take the jobs in its queue.
func (p *Pull) addLoad(c *routing.Candidate, w *pullWorker, queued int) {
	now, soon := p.roomHere(c.Worker)
	room := now + soon + int(w.roomElsewhere.Load())
	c.Load, c.Slots = w.busy()+queued, max(1, w.busy()+room)
	c.Full = room <= queued || w.slots.usage().held
	if limited := p.node.state(c.Worker).Room; limited != nil && *limited <= queued {
		c.Full = true
	}
}

// capabilities are those that claims have lately come here for.
func (p *Pull) capabilities() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, u := range p.pullers {
		names = append(names, u.spec.Capabilities...)
	}
	return names
}

const (
	pullEvery = 250 * time.Millisecond
	// keepPuller is how long a puller outlasts its last claim, so that the next finds its cursors.
	keepPuller = time.Minute
	// A sweep looks only at what has fallen due within sweepWindow, since an old snapshot leaves spent rows to walk over. Once in that time it looks at all.
	sweepWindow = 5 * time.Second
	// deafPatience is what a node that no worker can reach adds to a heartbeat. The others may only be restarting.
	deafPatience = time.Minute
)

// loops do nothing while the catalogue has no pull worker.
func (p *Pull) loops() []loop.Loop {
	return []loop.Loop{
		{Name: "renewing pull workers", Every: pullEvery, Do: p.renew()},
		{Name: "looking for silent pull workers", Every: pullEvery, Do: p.sweep()},
	}
}

func (p *Pull) sweep() func(context.Context) (bool, error) {
	var sweptAll time.Time
	return func(ctx context.Context) (bool, error) {
		patience, within := deafPatience, sweepWindow
		if p.listening.Load() {
			patience = 0
		}
		// Attempts outlast a worker that has been retired, or whose name a node has taken.
		if time.Since(sweptAll) > sweepWindow {
			within = 0
		} else if len(p.all()) == 0 {
			return false, nil
		}
		more, err := p.node.store.SweepPulled(ctx, p.node.process(), patience, within)
		if within == 0 && !more && err == nil {
			sweptAll = time.Now()
		}
		return more, err
	}
}

// renew passes on which workers this node has heard from and the room that they have, and learns the same of other nodes.
func (p *Pull) renew() func(context.Context) (bool, error) {
	var (
		d       = p.node
		told    map[string]int
		toldAs  int32
		renewed time.Time
	)
	return func(ctx context.Context) (bool, error) {
		began, process := time.Now(), d.process()
		digests, rooms := p.review(renewed)
		if process != toldAs {
			told = nil
		}
		changed := maps.Clone(rooms)
		for name, room := range told {
			if changed[name] = rooms[name]; rooms[name] == room {
				delete(changed, name)
			}
		}
		present := slices.ContainsFunc(slices.Collect(maps.Values(d.catalogue.Load().PullWorkers)), func(w store.PullWorker) bool { return len(w.Digests) > 0 })
		if !present && len(changed) == 0 {
			return false, nil
		}
		loads, err := d.store.RenewPullWorkers(ctx, process, digests, changed, p.watched())
		if err != nil {
			return false, err
		}
		told, toldAs, renewed = rooms, process, began
		for name, w := range p.all() {
			w.running.Store(int64(loads[name].Running))
			w.roomElsewhere.Store(int64(loads[name].Room))
		}
		d.queue.Freed()
		return false, nil
	}
}

// review returns the registrations that claims have come for since a given time, and each worker's room here.
// It forgets the pullers that are idle, and tells those whose registration is gone.
func (p *Pull) review(since time.Time) (digests []string, rooms map[string]int) {
	p.recent.age()
	p.mu.Lock()
	defer p.mu.Unlock()
	rooms = map[string]int{}
	for digest, u := range p.pullers {
		switch {
		case u.claims > 0 && !u.registered():
			u.lose()
		case u.claims > 0, u.claimedAt.After(since):
			digests = append(digests, digest)
			now, soon := u.lobby.room()
			rooms[u.spec.Name] += now + soon
		case time.Since(u.claimedAt) > keepPuller:
			u.stopClaiming()
			delete(p.pullers, digest)
		}
	}
	return digests, rooms
}

// watched are the pull workers whose load matters here: a strategy compares it, or it comes back in steps.
func (p *Pull) watched() (names []string) {
	compared := p.node.comparedWorkers()
	for name := range p.all() {
		if slices.Contains(compared, name) || p.node.state(name).ClosedFor != nil {
			names = append(names, name)
		}
	}
	return names
}
