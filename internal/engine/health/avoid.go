package health

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
)

const (
	// avoidAfter is how many setbacks in a row, on one node, have a worker avoided.
	avoidAfter = 5
	avoidFor   = 30 * time.Second
	// tryEvery is how often each node gives a job to an avoided worker whose time is up, until one ends well.
	tryEvery = 5 * time.Second
)

// setbacks counts a worker's errors and expiries on this node.
type setbacks struct {
	inARow atomic.Int32
	// These say which endings there have been since the last review.
	good, bad atomic.Bool
}

func (s *setbacks) add(setback bool) {
	if setback {
		s.inARow.Add(1)
		s.bad.Store(true)
	} else {
		s.inARow.Store(0)
		s.good.Store(true)
	}
}

// review says whether the worker's record should change, and for how long it is then avoided.
func (s *setbacks) review(state store.WorkerState) (period time.Duration, change bool) {
	good, bad := s.good.Swap(false), s.bad.Swap(false)
	switch failing := s.inARow.Load() >= avoidAfter; {
	case state.Open:
		return 0, false
	case state.AvoidFor == nil:
		return avoidFor, bad && failing
	case good && !failing:
		return 0, true
	default:
		return avoidFor, bad && *state.AvoidFor <= 0
	}
}

// Avoids reports whether routing should pass a worker over just now.
func (b *Board) Avoids(worker string) bool {
	left := b.State(worker).AvoidFor
	return left != nil && (*left > 0 || b.trials.recent(worker))
}

// Routed notes that a worker was given a job.
func (b *Board) Routed(worker string) {
	if b.State(worker).AvoidFor != nil && !b.Avoids(worker) {
		b.trials.begin(worker)
	}
}

// trials has when this node last tried each avoided worker.
type trials struct {
	mu sync.Mutex
	at map[string]time.Time
}

func (t *trials) recent(worker string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.at[worker]) < tryEvery
}

func (t *trials) begin(worker string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.at == nil {
		t.at = map[string]time.Time{}
	}
	t.at[worker] = time.Now()
}

// keep forgets the workers that are sound again.
func (t *trials) keep(states map[string]store.WorkerState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.at, func(worker string, _ time.Time) bool { return states[worker].AvoidFor == nil })
}
