package firing

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/timing"
	"github.com/sluice/sluice/schedule"
	"github.com/sluice/sluice/schedule/cron"
)

const (
	// A slot is missed once it is lateAlone late, or lateBehind late with its successor due too. Quartz knows only the first.
	lateAlone  = time.Minute
	lateBehind = 2 * time.Second

	maxCatchUp = 1000
	// missedPerJob is how many missed slots take as much of a batch as a job does.
	missedPerJob = 100
)

// Why a slot made no job. The database adds overlap.
const (
	causeDown      = "down"
	causePaused    = "paused"
	causeCondition = "condition"
)

// decideBatch decides about as many schedules as fit one transaction. The rest stay due.
func decideBatch(due []store.DueSchedule) []store.Firing {
	firings, jobs := make([]store.Firing, 0, len(due)), 0
	for _, e := range due {
		s := decide(e)
		firings = append(firings, s)
		for _, gap := range s.Missed {
			jobs += 1 + int(min(gap.Slots/missedPerJob, batchJobs))
		}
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
	if e.NextFireAt.IsZero() && neverFires(e.Cron) {
		return s.Refused(store.Invalid, fmt.Errorf("cron expression %q names no date that exists: correct its day or month", e.Cron))
	}
	before := *t // a misfire may move the phase
	s = withSlots(s, t, e)
	if s.Missed = missed(s, &before, e); t.GaveUp() && s.Next.IsZero() {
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

	if e.Paused {
		s.Next, _ = t.Next(e.Now)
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

func neverFires(expression string) bool {
	parsed, err := cron.Parse(expression)
	return err == nil && parsed.Never()
}

// missed returns the slots that a firing passes by.
func missed(s store.Firing, t *timing.Slots, e store.DueSchedule) []store.Gap {
	if e.NextFireAt.IsZero() {
		if e.PausedAfter.IsZero() {
			return nil
		}
		first, ok := t.Next(e.PausedAfter)
		if !ok {
			return nil
		}
		return gaps(t.Runs(first, e.PlanAfter.UTC()), causePaused)
	}
	until, cause := e.Now, causeDown
	if len(s.Slots) > 0 {
		until = s.Slots[0].Add(-timing.Instant)
	}
	if e.Paused {
		cause = causePaused
	} else if e.Asks > 1 {
		cause = causeCondition
	}
	return gaps(t.Runs(e.NextFireAt.UTC(), until.UTC()), cause)
}

// overdue returns the slots of a former timing that no node saw pass.
func overdue(e store.DueSchedule) (all []store.Gap) {
	t, err := timing.New(e.Spec, e.TimedFrom, e.NextFireAt)
	if e.Unreadable != nil || err != nil {
		return nil // it would never have fired
	}
	if e.NextFireAt.IsZero() {
		all = missed(store.Firing{}, t, e)
		var ok bool
		if e.NextFireAt, ok = t.Next(e.PlanAfter); !ok {
			return all
		}
	}
	return append(all, missed(store.Firing{}, t, e)...)
}

func gaps(runs []timing.Run, cause string) (all []store.Gap) {
	for _, run := range runs {
		all = append(all, store.Gap{Run: run, Cause: cause})
	}
	return all
}

func skipped(s store.Firing, reason string) store.Firing {
	s.Slots, s.Reason = nil, reason
	return s
}
