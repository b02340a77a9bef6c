package health

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
)

func TestRunOfSetbacksHasAWorkerAvoidedUntilAJobEndsWell(t *testing.T) {
	var (
		sound   = store.WorkerState{}
		avoided = store.WorkerState{AvoidFor: new(time.Second)}
		onTrial = store.WorkerState{AvoidFor: new(-time.Second)}
	)
	for name, c := range map[string]struct {
		state store.WorkerState
		// endings has a dot for each that is no setback. An x is one of the only tenant, a c one of a confined caller,
		// and any other letter one of that tenant, among others.
		endings, want string
	}{
		"four setbacks":                 {sound, "xxxx", "stays"},
		"five":                          {sound, "xxxxx", "avoided"},
		"all of one tenant's":           {sound, "aaaaaaaaaaaab", "stays for all but a"},
		"of several tenants":            {sound, "aabab", "avoided"},
		"of a confined caller":          {sound, "cccccb", "stays"},
		"five, but not in a row":        {sound, "xxx.xx", "stays"},
		"five under an open breaker":    {store.WorkerState{Open: true}, "xxxxx", "stays"},
		"more while it is avoided":      {avoided, "xxxxx", "stays"},
		"a good end while avoided":      {avoided, "x.", "sound"},
		"a good end before another run": {avoided, ".xxxxx", "stays"},
		"no trial yet":                  {onTrial, "", "stays"},
		"a bad trial":                   {onTrial, "x", "avoided"},
		"a good trial":                  {onTrial, ".", "sound"},
	} {
		var s setbacks
		for _, ending := range c.endings {
			switch ending {
			case '.':
				s.end("x")
			case 'c':
				s.add("c", true, true)
			default:
				s.add(string(ending), ending != 'x', false)
			}
		}
		got := "stays"
		if period, change := s.review(c.state); change && period > 0 {
			got = "avoided"
		} else if change {
			got = "sound"
		}
		if s.avoidsFor("a") {
			got += " for all but a"
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestWorkerOnTrialGetsOneJobAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Logger: slog.Default()})
		pulse := func(left *time.Duration) { b.Expect()(map[string]store.WorkerState{"a": {AvoidFor: left}}) }
		gets := func(when string, want int) {
			t.Helper()
			got := 0
			for range 3 {
				if !b.Avoids("a", "default") {
					got++
				}
				b.Routed("a")
			}
			if got != want {
				t.Errorf("%s it gets %d jobs of 3, want %d", when, got, want)
			}
		}
		pulse(new(time.Second))
		gets("while avoided", 0)
		pulse(new(-time.Second))
		gets("on trial", 1)
		pulse(new(-time.Second))
		gets("at the next pulse", 0)
		<-time.After(tryEvery)
		gets("later", 1)
		pulse(nil)
		gets("once sound", 3)
	})
}
