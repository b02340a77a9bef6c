package health

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
)

// counter is a gate that only counts.
type counter struct{ started, allowed, size int }

func (c *counter) Mark() int               { return c.started }
func (c *counter) Allow(mark, room, _ int) { c.allowed = mark + room }
func (c *counter) Narrow(size int)         { c.size = size }

func TestWhatEachSignSaysOfItsWorker(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		sign Sign
		want string
	}{
		"a success":           {Sign{Kind: outcome.KindSuccess}, "answer measure"},
		"a decline":           {Sign{Kind: outcome.KindDeclined}, "answer measure"},
		"a failure":           {Sign{Kind: outcome.KindFailed}, "answer measure failure"},
		"an error":            {Sign{Err: broken}, "answer measure failure setback"},
		"an expiry":           {Sign{Kind: outcome.KindExpired}, "measure failure setback"},
		"a miss":              {Sign{Err: outcome.Unavailable(broken), Excused: true}, "measure failure"},
		"a miss that counts":  {Sign{Err: outcome.Unavailable(broken)}, "measure failure setback"},
		"refused credentials": {Sign{Kind: outcome.KindFailed, Err: outcome.Unauthorized(broken)}, "measure failure"},
		"an acceptance":       {Sign{Accepted: true}, "answer"},
		"a poll with no news": {Sign{}, ""},
	} {
		w := New(Config{}).Track("a", &counter{})
		w.Hear(c.sign)
		var got []string
		note := func(what string, is bool) {
			if is {
				got = append(got, what)
			}
		}
		note("answer", w.record.takeAnswer() != nil)
		note("measure", !w.Measure().At.IsZero())
		note("failure", w.Measure().FailureRate > 0)
		note("setback", w.setbacks.inARow.Load() > 0)
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s counts as %v, want %s", name, got, c.want)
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
