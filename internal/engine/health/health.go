// Package health is a node's view of how workers stand.
//
// The database has one record of each worker's health, with two levels. A worker that keeps erring or
// expiring is avoided: routing passes it over, but jobs with nowhere else to go still reach it. A worker
// that keeps missing or hanging is stopped: its breaker is open, and it gets nothing but probes.
// A worker that sheds load is neither: each node finds how many attempts it takes at once.
// What only one of a worker's tenants meets does all that to that tenant alone.
//
// A [Board] reads the records at each pulse, and a [Worker] tells them what this node's attempts show.
package health

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

// Config configures a [Board].
type Config struct {
	Store  *store.Store
	Logger *slog.Logger
	// Pulse asks for the next pulse at once.
	Pulse loop.Signal
	// Draining closes when the node stops claiming.
	Draining <-chan struct{}
}

// A Board has how every worker stood at the last pulse, and keeps this node's starts to that.
type Board struct {
	config   Config
	view     atomic.Pointer[view]
	probeNow loop.Signal

	// tracking is held to add or remove a worker, to bound them, and for shut.
	tracking sync.Mutex
	workers  sync.Map // of *Worker, by name
	// A pulse looks only at the workers that are not simply up, those that have been shut
	// since the last, and those that have had an ending counted. Any number of others cost it nothing.
	shut    []*Worker
	counted sync.Map // with *Worker as the key

	trials trials
}

// view is replaced, never changed.
type view struct {
	round int64
	// states has the workers that are not simply up.
	states map[string]store.WorkerState
}

// New returns a board on which every worker is up.
func New(config Config) *Board {
	b := &Board{config: config, probeNow: loop.NewSignal()}
	b.view.Store(&view{})
	return b
}

// State returns how any worker stands.
func (b *Board) State(worker string) store.WorkerState { return b.view.Load().states[worker] }

// States yields the workers that are not simply up.
func (b *Board) States() iter.Seq2[string, store.WorkerState] { return maps.All(b.view.Load().states) }

// Round counts the pulses. What was worked out from the workers' states holds while it is the same.
func (b *Board) Round() int64 { return b.view.Load().round }

// Track begins to follow a worker whose attempts this node starts or ends, and to bound its gate.
func (b *Board) Track(name string, gate Gate) *Worker {
	b.tracking.Lock()
	defer b.tracking.Unlock()
	w := &Worker{board: b, name: name, gate: gate, window: window{gate: gate}}
	w.bound(b.State(name), gate.Mark())
	b.workers.Store(name, w)
	return w
}

// Forget undoes Track.
func (b *Board) Forget(name string) {
	b.tracking.Lock()
	defer b.tracking.Unlock()
	b.workers.Delete(name)
}

// Worker returns a tracked worker, or nil.
func (b *Board) Worker(name string) *Worker {
	stored, _ := b.workers.Load(name)
	w, _ := stored.(*Worker)
	return w
}

// Tell writes to the workers' records what this node has seen since the last pulse. Misses do not wait for it.
func (b *Board) Tell(ctx context.Context) (errs error) {
	for name, state := range b.States() {
		if w := b.Worker(name); w != nil && state.Missing {
			if a := w.record.takeAnswer(); a != nil {
				errs = errors.Join(errs, b.config.Store.RecordAnswer(ctx, name, *a))
			}
		}
	}
	for key := range b.counted.Range {
		w := key.(*Worker) // The map holds nothing else.
		b.counted.Delete(w)
		w.counted.Store(false)
		if period, change := w.setbacks.review(w.state()); change {
			b.logAvoidance(ctx, w.name, period)
			errs = errors.Join(errs, b.config.Store.Avoid(ctx, w.name, period))
		}
	}
	return errs
}

func (b *Board) logAvoidance(ctx context.Context, worker string, period time.Duration) {
	if period > 0 {
		b.config.Logger.InfoContext(ctx, "a worker keeps erring or expiring: routing passes it over", "worker", worker, "for", period)
	} else {
		b.config.Logger.InfoContext(ctx, "a worker that was passed over is sound again", "worker", worker)
	}
}

// Expect is called before a pulse, and the function that it returns with the states which that pulse read.
// The starts that come between the two then count against the room that the states give.
func (b *Board) Expect() func(map[string]store.WorkerState) {
	marks := map[*Worker]int{}
	for name := range b.States() {
		if w := b.Worker(name); w != nil {
			marks[w] = w.gate.Mark()
		}
	}
	return func(states map[string]store.WorkerState) { b.heed(states, marks) }
}

func (b *Board) heed(states map[string]store.WorkerState, marks map[*Worker]int) {
	b.tracking.Lock()
	defer b.tracking.Unlock()
	before := b.view.Load()
	b.view.Store(&view{round: before.round + 1, states: states})
	b.trials.keep(states)
	for w := range b.unsettled(before.states, states) {
		was, state := before.states[w.name], states[w.name]
		mark, marked := marks[w]
		if !marked {
			mark = w.gate.Mark()
		}
		w.bound(state, mark)
		if was.Open && state.ClosedFor != nil && !state.Open && state.AvoidFor == nil {
			b.config.Logger.Info("a worker is back", "worker", w.name)
		}
		if state.TenantProbeAsked || state.Probe == store.ProbeDue || state.Probe == store.ProbeEarly && was.Probe != state.Probe {
			b.probeNow.Send()
		}
	}
}

// unsettled returns the workers whose bounds may have to change between two pulses.
func (b *Board) unsettled(before, now map[string]store.WorkerState) map[*Worker]bool {
	workers := map[*Worker]bool{}
	for _, states := range [...]map[string]store.WorkerState{before, now} {
		for name := range states {
			if w := b.Worker(name); w != nil {
				workers[w] = true
			}
		}
	}
	for _, w := range b.shut {
		workers[w] = true
	}
	b.shut = nil
	return workers
}
