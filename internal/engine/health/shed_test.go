package health

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/outcome"
)

func TestWindowNarrowsToWhatIsAnsweredAndWidensAgain(t *testing.T) {
	gate := &counter{}
	w := &window{gate: gate}
	defer w.reset()
	for running := 99; running >= 10; running-- {
		w.running.Store(int32(running))
		w.missed()
	}
	for range 20 {
		w.missed()
	}
	if gate.size != 10 {
		t.Errorf("with ten attempts unrefused, %d may run", gate.size)
	}
	for range 400 {
		w.ended(time.Now(), true)
	}
	if gate.size != limit.Unbounded {
		t.Errorf("after 400 answers, only %d may run", gate.size)
	}
}

func TestFewMissesAmongAnswersNarrowNothing(t *testing.T) {
	gate := &counter{}
	w := &window{gate: gate}
	w.running.Store(50)
	for i := range 1000 {
		if w.ended(time.Now(), true); i%10 == 0 {
			w.missed()
		}
	}
	if gate.size != 0 {
		t.Errorf("only %d may run", gate.size)
	}
}

func TestMissIsShedOnlyIfAnAttemptBesideItIsAnswered(t *testing.T) {
	refused := Sign{Err: outcome.Unavailable(errors.New("503"))}
	for name, c := range map[string]struct {
		beside Sign
		shed   bool
	}{
		"a success": {Sign{Kind: outcome.KindSuccess}, true},
		"a miss":    {refused, false},
		"an expiry": {Sign{Kind: outcome.KindExpired}, false},
	} {
		w := New(Config{}).Track("a", &counter{})
		w.Enter()
		w.Enter()
		refused.Began, c.beside.Began = time.Now(), time.Now()
		go func() { _ = w.Leave(c.beside, time.Hour) }()
		if _, shed := asShed(w.Leave(refused, time.Hour)); shed != c.shed {
			t.Errorf("beside %s, shed is %t", name, shed)
		}
	}
}

func TestOneTenantsRefusalsNarrowNothingForThoseThatAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := &counter{}
		w := New(Config{}).Track("a", gate)
		w.Enter()
		for i := range 40 {
			answer := Sign{Tenant: "sound", Began: time.Now(), Ended: time.Now(), Kind: outcome.KindSuccess}
			w.Hear(answer)
			w.Enter()
			err := w.Leave(Sign{Tenant: "broken", Began: time.Now(), Err: outcome.Unavailable(errors.New("503"))}, time.Hour)
			if _, shed := asShed(err); shed && i > 0 || gate.size != 0 {
				t.Fatalf("refusal %d: shed is %t, and the window is %d", i, shed, gate.size)
			}
		}
	})
}
