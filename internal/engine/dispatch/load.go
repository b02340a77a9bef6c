package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

const (
	// shareEvery is how often a node exchanges load with the others, while strategies compare workers and jobs flow.
	shareEvery = 200 * time.Millisecond
	// recent is how long a measure of latency counts.
	recent = 5 * time.Second
)

// loads is what this node knows of the load that it cannot see.
type loads struct {
	// wanted says that a job has been routed by load since the last exchange.
	wanted atomic.Bool

	mu     sync.Mutex
	readAt time.Time
	shared map[string]store.Load
	// sent counts the jobs that this node has sent to each worker's queue since.
	sent map[string]int
	// ended has the capabilities of the pulled attempts that have ended here since, whose workers may not be claiming here.
	ended map[string]bool
}

func (l *loads) of(worker string) store.Load {
	l.wanted.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	var load store.Load
	if time.Since(l.readAt) < recent {
		load = l.shared[worker]
	}
	load.Queued += l.sent[worker]
	return load
}

func (l *loads) send(worker string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sent == nil {
		l.sent = map[string]int{}
	}
	l.sent[worker]++
}

func (l *loads) measured(capability string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended == nil {
		l.ended = map[string]bool{}
	}
	l.ended[capability] = true
}

func (l *loads) takeEnded() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer clear(l.ended)
	return slices.Collect(maps.Keys(l.ended))
}

// addLoad fills in a candidate's load and speed. What this node has measured itself goes before what others tell.
func (d *Dispatcher) addLoad(c *routing.Candidate) {
	load := d.loads.of(c.Worker)
	busy := load.Running + load.Queued
	c.Latency, c.FailureRate = load.Latency, load.FailureRate
	if w := d.worker(c.Worker); w != nil {
		if m := w.health.Measure(); time.Since(m.At) < recent {
			c.Latency, c.FailureRate = m.Latency, m.FailureRate
		}
	}
	if w := d.pullWorker(c.Worker); w != nil {
		d.addPullLoad(c, w, load.Queued)
		return
	}
	if w := d.workers[c.Worker]; w != nil {
		usage := w.slots.Usage()
		if !usage.Backlog {
			busy = load.Running // Its queue has been emptied since.
		}
		busy, c.Full = busy+usage.Busy, usage.Held
	} else if room := d.state(c.Worker).Room; room != nil {
		c.Full = *room <= load.Queued
	}
	c.Load, c.Full = busy+load.Awaited, c.Full || busy >= c.Slots
}

// shareLoad exchanges measures of the workers that strategies compare. An idle node says nothing.
func (d *Dispatcher) shareLoad() func(context.Context) (bool, error) {
	told := map[string]store.Measure{}
	return func(ctx context.Context) (bool, error) {
		compared := d.comparedWorkers(d.loads.takeEnded()...)
		var changed []store.Measure
		for _, name := range compared {
			if w := d.worker(name); w != nil {
				m := w.health.Measure()
				if m.Worker, m.Running = name, w.slots.Usage().Busy; m != told[name] {
					changed = append(changed, m)
				}
			}
		}
		if !d.loads.wanted.Swap(false) && len(changed) == 0 {
			return false, nil
		}
		shared, err := d.store.ShareLoad(ctx, d.process(), changed, compared)
		if err != nil {
			return false, err
		}
		for _, m := range changed {
			told[m.Worker] = m
		}
		d.loads.mu.Lock()
		defer d.loads.mu.Unlock()
		d.loads.shared, d.loads.readAt = shared, time.Now()
		clear(d.loads.sent)
		// A load is looked at until it is gone, so that the next job does not find an old one.
		if slices.ContainsFunc(slices.Collect(maps.Values(shared)), func(l store.Load) bool { return l.Running+l.Queued > 0 }) {
			d.loads.wanted.Store(true)
		}
		return false, nil
	}
}

// comparedWorkers are all workers of the capabilities, this node's and any others given, whose strategy looks at load.
func (d *Dispatcher) comparedWorkers(others ...string) []string {
	seen := d.catalogue.Load()
	capabilities := slices.AppendSeq(append(d.Pull.Capabilities(), others...), maps.Keys(d.routes))
	var names []string
	for _, capability := range capabilities {
		if _, compares := seen.strategy(capability); compares {
			for _, offer := range seen.Offers(capability) {
				names = append(names, offer.Worker)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
