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
	// cooling says that there are tenants in until.
	cooling atomic.Bool

	mu sync.Mutex
	// tenant had the latest setback, and the streak before it.
	tenant string
	streak int32
	// until has the tenants for whom alone this node passes the worker over.
	until map[string]time.Time
}

// add takes in a setback. Where the worker is shared, a run that is all one tenant's is that tenant's alone,
// and a confined caller's setbacks say nothing of it.
func (s *setbacks) add(tenant string, shared, confined bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if shared && confined || time.Now().Before(s.until[tenant]) {
		return
	}
	if tenant != s.tenant || s.inARow.Load() == 0 {
		s.tenant, s.streak = tenant, 0
	}
	s.inARow.Add(1)
	if s.streak++; !shared || s.streak < avoidAfter {
		s.bad.Store(true)
		return
	}
	s.inARow.Store(0)
	maps.DeleteFunc(s.until, func(_ string, until time.Time) bool { return time.Now().After(until) })
	if s.until == nil {
		s.until = map[string]time.Time{}
	}
	s.until[tenant] = time.Now().Add(avoidFor)
	s.cooling.Store(true)
}

// end takes in an ending that is no setback.
func (s *setbacks) end(tenant string) {
	s.inARow.Store(0)
	if s.good.Store(true); s.cooling.Load() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.until, tenant)
		s.cooling.Store(len(s.until) > 0)
	}
}

func (s *setbacks) avoidsFor(tenant string) bool {
	if !s.cooling.Load() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.until[tenant])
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

// Avoids reports whether routing should pass a worker over just now, for a tenant's job.
func (b *Board) Avoids(worker, tenant string) bool {
	w := b.Worker(worker)
	return b.avoidsForAll(worker) || w != nil && w.setbacks.avoidsFor(tenant)
}

func (b *Board) avoidsForAll(worker string) bool {
	left := b.State(worker).AvoidFor
	return left != nil && (*left > 0 || b.trials.recent(worker))
}

// Routed notes that a worker was given a job.
func (b *Board) Routed(worker string) {
	if b.State(worker).AvoidFor != nil && !b.avoidsForAll(worker) {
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
