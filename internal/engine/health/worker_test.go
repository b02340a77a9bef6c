package health

import (
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
)

// counter is a gate that only counts.
type counter struct{ started, allowed int }

func (c *counter) Mark() int               { return c.started }
func (c *counter) Allow(mark, room, _ int) { c.allowed = mark + room }

func TestWhatEachSignSaysOfItsWorker(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		sign                       Sign
		answered, measured, failed bool
	}{
		"a success":           {Sign{Kind: outcome.KindSuccess}, true, true, false},
		"a decline":           {Sign{Kind: outcome.KindDeclined}, true, true, false},
		"a failure":           {Sign{Kind: outcome.KindFailed}, true, true, true},
		"an error":            {Sign{Err: broken}, true, true, true},
		"an expiry":           {Sign{Kind: outcome.KindExpired}, false, true, true},
		"a miss":              {Sign{Err: outcome.Unavailable(broken)}, false, true, true},
		"refused credentials": {Sign{Err: outcome.Unauthorized(broken)}, false, true, true},
		"an acceptance":       {Sign{Accepted: true}, true, false, false},
		"a sleep":             {Sign{Suspended: true}, true, false, false},
		"a poll with no news": {Sign{}, false, false, false},
	} {
		w := New(Config{}).Track("a", &counter{})
		c.sign.Began = time.Now()
		w.Hear(c.sign)
		m := w.Measure()
		answered, measured, failed := w.record.takeAnswer() != nil, !m.At.IsZero(), m.FailureRate > 0
		if answered != c.answered || measured != c.measured || failed != c.failed {
			t.Errorf("%s: answered %t, measured %t, failed %t", name, answered, measured, failed)
		}
	}
}

func TestStartsDuringAPulseCountAgainstTheRoomThatItRead(t *testing.T) {
	b, gate := New(Config{}), &counter{}
	b.Track("a", gate)
	limited := map[string]store.WorkerState{"a": {Room: new(3)}}
	b.Expect()(limited)

	gate.started = 10
	heed := b.Expect()
	gate.started = 12
	heed(limited)
	if left := gate.allowed - gate.started; left != 1 {
		t.Errorf("%d more may start, want 1", left)
	}
}
