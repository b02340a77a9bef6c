package firing

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/timing"
	"github.com/sluice/sluice/schedule"
)

const (
	// A slot is missed once it is lateAlone late, or lateBehind late with its successor due too. Quartz knows only the first.
	lateAlone  = time.Minute
	lateBehind = 2 * time.Second

	maxCatchUp = 1000
)

// decideBatch decides about as many schedules as fit one transaction. The rest stay due.
func decideBatch(due []store.DueSchedule) []store.Firing {
	firings, jobs := make([]store.Firing, 0, len(due)), 0
	for _, e := range due {
		s := decide(e)
		firings = append(firings, s)
		if jobs += len(s.Slots); jobs >= batchJobs {
			break
		}
	}
	return firings
}

// decide works out which of a schedule's due slots become jobs, and which slot comes next.
func decide(e store.DueSchedule) store.Firing {
	s := store.Firing{ID: e.ID, Version: e.Version, Verdict: store.Advance}
	t, err := timing.New(e.Spec, e.TimedFrom, e.NextFireAt)
	if err := cmp.Or(e.Unreadable, err); err != nil {
		return s.Refused(store.Invalid, err)
	}
	if s = withSlots(s, t, e); t.GaveUp() && s.Next.IsZero() {
		s.Reason = "its calendars leave it no slot as far ahead as a node looks: check them against its timing"
	}
	return s
}

// withSlots is [decide] for a schedule whose timing is sound.
func withSlots(s store.Firing, t *timing.Slots, e store.DueSchedule) store.Firing {
	if e.NextFireAt.IsZero() {
		var ok bool
		if s.Next, ok = t.Next(e.PlanAfter); !ok {
			s.Reason = "it has no slot left"
		}
		return s
	}

	first := e.NextFireAt.UTC()
	second, ok := t.Next(first)
	if behind := ok && !second.After(e.Now); !behind {
		s.Slots, s.Next = []time.Time{first}, second
		if e.Now.Sub(first) <= lateAlone {
			return s
		}
	} else {
		s.Next, _ = t.Next(e.Now)
		if e.Now.Sub(first) <= lateBehind || e.Compat == timing.Quartz && e.Now.Sub(first) <= lateAlone {
			s.Slots = append([]time.Time{first}, t.Between(first, e.Now, maxCatchUp)...)
			s.Next, _ = t.Next(s.Slots[len(s.Slots)-1])
			return s
		}
	}

	keep := 1
	switch misfire := schedule.Misfire(e.Misfire); {
	case e.Restarts() && !e.Now.After(t.End()):
		now := e.Now.Truncate(time.Millisecond).UTC()
		t.Restart(now, e.Every)
		s.Slots = []time.Time{now}
		s.Next, _ = t.Next(now)
		return s
	case misfire == schedule.MisfireCatchUp:
		keep = maxCatchUp
	case misfire == schedule.MisfireSkip && e.Asks <= 1:
		// A slot that is late because its condition gave no answer stays: to
		// drop it would be to take the error for false.
		return skipped(s, "missed the slots from "+first.Format(time.RFC3339))
	}
	s.Slots = append([]time.Time{first}, t.Latest(first, e.Now, keep)...)
	s.Slots = s.Slots[max(0, len(s.Slots)-keep):]
	return s
}

func skipped(s store.Firing, reason string) store.Firing {
	s.Slots, s.Reason = nil, reason
	return s
}
