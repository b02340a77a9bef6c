package health

import (
	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/store"
)

// A Gate metes out a worker's starts on this node.
type Gate interface {
	// Mark returns how many starts are known to the database.
	Mark() int
	// Allow lets room more attempts start than had at mark, and at most ceiling run at once.
	Allow(mark, room, ceiling int)
	// Narrow lets at most size run at once, whatever Allow says.
	Narrow(size int)
}

// Allowance returns how many more attempts a node may start on a worker, and how many it may run at once.
// After an outage that is two, and doubles each second.
func Allowance(s store.WorkerState) (room, ceiling int) {
	room, ceiling = limit.Unbounded, limit.Unbounded
	if s.Room != nil {
		room = *s.Room
	}
	switch {
	case s.Probe == store.ProbeQueued, s.Probe == store.ProbeFresh:
		room = min(room, 1)
	case s.Stopped():
		room = 0
	case s.ClosedFor != nil:
		ceiling = 2 << min(int(s.ClosedFor.Seconds()), 15)
	}
	return room, ceiling
}

// bound keeps the worker's starts to a state that was read after mark.
func (w *Worker) bound(state store.WorkerState, mark int) {
	room, ceiling := Allowance(state)
	w.probing.Store(state.Probe == store.ProbeFresh && room > 0)
	if state.Probe == store.ProbeFresh {
		ceiling = 0 // The probe is not to come from the worker's queue.
	}
	w.gate.Allow(mark, room, ceiling)
	if state.Open {
		w.window.reset()
	}
}

// shut lets nothing start until the next pulse.
func (w *Worker) shut() {
	w.board.tracking.Lock()
	defer w.board.tracking.Unlock()
	w.gate.Allow(w.gate.Mark(), 0, 0)
	w.board.shut = append(w.board.shut, w)
}
