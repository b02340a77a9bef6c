package health

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/store"
)

func TestLoadComesBackInStepsAfterAnOutage(t *testing.T) {
	for _, c := range []struct {
		state         store.WorkerState
		room, ceiling int
	}{
		{store.WorkerState{}, limit.Unbounded, limit.Unbounded},
		{store.WorkerState{Open: true, Room: new(5)}, 0, limit.Unbounded},
		{store.WorkerState{Open: true, Probe: store.ProbeQueued}, 1, limit.Unbounded},
		{store.WorkerState{Open: true, Probe: store.ProbeQueued, Room: new(0)}, 0, limit.Unbounded},
		{store.WorkerState{ClosedFor: new(time.Millisecond)}, limit.Unbounded, 2},
		{store.WorkerState{ClosedFor: new(3 * time.Second), Room: new(5)}, 5, 16},
		{store.WorkerState{ClosedFor: new(12 * time.Second)}, limit.Unbounded, 8192},
	} {
		if room, ceiling := Allowance(c.state); room != c.room || ceiling != c.ceiling {
			t.Errorf("%+v: %d more may start, and %d run at once", c.state, room, ceiling)
		}
	}
}
