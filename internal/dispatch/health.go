package dispatch

import (
	"sync/atomic"
	"time"
)

const (
	// coolAfter is how many errors and expiries in a row, on one node, start a cool-down.
	coolAfter = 5
	coolDown  = 30 * time.Second
	// probeEvery is how often each node gives a job to a worker whose cool-down is over, until one is answered.
	probeEvery = 5 * time.Second
)

// health is a worker's recent record on this node.
type health struct {
	misses atomic.Int32
	// answered is set by any outcome but Expired, and missed by anything else. The next review clears both.
	answered, missed atomic.Bool
}

func (h *health) record(answered bool) {
	if answered {
		h.misses.Store(0)
		h.answered.Store(true)
	} else {
		h.misses.Add(1)
		h.missed.Store(true)
	}
}

// review says whether the catalogue should change, and to what period. Cooling is nil
// for a worker that is taken to be sound, and otherwise what is left of its cool-down.
func (h *health) review(cooling *time.Duration) (period time.Duration, change bool) {
	answered, missed := h.answered.Swap(false), h.missed.Swap(false)
	switch {
	case cooling == nil:
		return coolDown, missed && h.misses.Load() >= coolAfter
	case answered && h.misses.Load() < coolAfter:
		return 0, true
	default:
		return coolDown, missed && *cooling <= 0
	}
}
