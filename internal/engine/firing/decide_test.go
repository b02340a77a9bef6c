package firing

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/timing"
)

var noon = time.Date(2027, time.June, 1, 12, 0, 0, 0, time.UTC)

func TestMisfirePolicies(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	for name, c := range map[string]struct {
		spec        timing.Spec
		asks        int
		late        time.Duration
		jobs        int
		first, next time.Duration // after noon, the oldest due slot
	}{
		"on time":                          {timing.Spec{Every: h, Misfire: "skip"}, 0, 0, 1, 0, h},
		"a short stall loses nothing":      {timing.Spec{Every: s, Misfire: "skip"}, 0, 2 * s, 3, 0, 3 * s},
		"a rare slot outlasts a deploy":    {timing.Spec{Every: h, Misfire: "skip"}, 0, m, 1, 0, h},
		"skip drops a late slot":           {timing.Spec{Every: h, Misfire: "skip"}, 0, m + s, 0, 0, h},
		"skip drops an outage":             {timing.Spec{Every: s, Misfire: "skip"}, 0, 3 * s, 0, 0, 4 * s},
		"skip keeps an unanswered slot":    {timing.Spec{Every: h, Misfire: "skip"}, 2, 5 * m, 1, 0, h},
		"once fires the latest":            {timing.Spec{Every: 5 * s}, 0, h + s, 1, h, h + 5*s},
		"once after years":                 {timing.Spec{Cron: "* * * * * ?"}, 0, 90000 * h, 1, 90000 * h, 90000*h + s},
		"catch-up fires all":               {timing.Spec{Cron: "@hourly", Misfire: "catch_up"}, 0, 3*h + m, 4, 0, 4 * h},
		"catch-up keeps the latest 1,000":  {timing.Spec{Every: 5 * s, Misfire: "catch_up"}, 0, 24 * h, 1000, 24*h - 999*5*s, 24*h + 5*s},
		"catch-up passes an excluded date": {timing.Spec{Every: 24 * h, Misfire: "catch_up", ExceptOn: []string{"2027-06-02"}}, 0, 49 * h, 2, 0, 72 * h},
	} {
		t.Run(name, func(t *testing.T) {
			got := decide(store.DueSchedule{Spec: c.spec, Asks: c.asks, TimedFrom: noon, NextFireAt: noon, Now: noon.Add(c.late)})
			if len(got.Slots) != c.jobs || got.Next.Sub(noon) != c.next {
				t.Fatalf("%d jobs and then +%v, want %d and +%v", len(got.Slots), got.Next.Sub(noon), c.jobs, c.next)
			}
			if c.jobs > 0 && got.Slots[0].Sub(noon) != c.first {
				t.Errorf("the first job is for +%v, want +%v", got.Slots[0].Sub(noon), c.first)
			}
		})
	}
}
