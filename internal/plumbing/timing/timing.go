// Package timing works out the slots of a schedule. It is pure, and serves both the clients that check schedules and the nodes that fire them.
package timing

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/schedule/cron"
)

// Instant is the resolution of PostgreSQL's times, and so of slots.
const Instant = time.Microsecond

// EndOfTime is the last moment that can be written as JSON in every zone.
var EndOfTime = time.Date(9999, time.December, 30, 0, 0, 0, 0, time.UTC)

// How many excluded slots in a row a search passes over before it gives up. A period's are dearer to work out.
const (
	maxExcluded        = 200_000
	maxExcludedPeriods = 4000
)

// Slots is the set of a schedule's slots.
type Slots struct {
	// beat is Next without the bounds and the exclusions.
	beat       func(after time.Time) (time.Time, bool)
	start, end time.Time
	exclusions []exclusion
	// stepwise is set if a slot depends on the one before, so that a search must not leap.
	stepwise bool
	// every is the interval, if the beat is nothing more.
	every  time.Duration
	gaveUp bool
}

// New reads the timing of a schedule that has had it since timedFrom. Current is its next slot, if that is known.
func New(s Spec, timedFrom, current time.Time) (*Slots, error) {
	t := &Slots{start: s.StartAt, end: orElse(s.EndAt, EndOfTime)}
	c, err := newClock(s.Zone, s.Compat)
	if err := cmp.Or(s.checkRules(), checkDates("except_on", s.ExceptOn, time.DateOnly, "2027-12-25"), err); err != nil {
		return nil, err
	}
	if len(s.ExceptOn) > 0 {
		t.exclusions = []exclusion{{clock: c, dates: slices.Sorted(slices.Values(s.ExceptOn))}}
	}
	for i, calendar := range s.Calendars {
		x, err := newExclusion(calendar, s)
		if err != nil {
			return nil, fmt.Errorf("calendars[%d]: %w", i, err)
		}
		t.exclusions = append(t.exclusions, x)
	}
	origin := orElse(s.StartAt, timedFrom)
	if s.Restarts() && !current.IsZero() {
		origin = current
	}
	return t, t.setBeat(s, c, origin)
}

// Restarts reports whether a misfire moves the phase of the schedule's interval, as that of a simple trigger of Quartz.
func (s Spec) Restarts() bool {
	return s.Compat == Quartz && s.Every != 0 && !s.HasWindow() && s.Misfire == "once"
}

func (t *Slots) setBeat(s Spec, c clock, origin time.Time) error {
	switch {
	case s.HasWindow():
		w, err := newWindow(s, c)
		t.beat = w.next
		if end := t.end; c.quartz {
			t.beat, t.end = func(after time.Time) (time.Time, bool) { return w.nextAsQuartz(after, end) }, EndOfTime
		}
		return err
	case s.Period != "":
		p, err := newPeriod(s, c, origin)
		t.beat, t.stepwise = p.next, p.elapsed == 0
		return err
	case s.Every != 0:
		t.Restart(origin, s.Every)
		return nil
	case !s.At.IsZero():
		t.beat = func(after time.Time) (time.Time, bool) { return s.At, s.At.After(after) }
		return nil
	}
	expr, err := cron.Parse(s.Cron)
	t.beat = func(after time.Time) (time.Time, bool) { return c.nextMatch(expr, after) }
	return err
}

// Restart has an interval count from origin.
func (t *Slots) Restart(origin time.Time, every time.Duration) {
	t.every = every
	t.beat = func(after time.Time) (time.Time, bool) { return nextTick(origin, every, after), true }
}

// End returns the latest time for a slot.
func (t *Slots) End() time.Time { return t.end }

// GaveUp reports whether a search has found nothing but excluded slots.
func (t *Slots) GaveUp() bool { return t.gaveUp }

// nextTick returns the first time later than after that is a whole number of intervals from origin.
func nextTick(origin time.Time, every time.Duration, after time.Time) time.Time {
	// In microseconds, since a Duration holds only 292 years.
	step := every.Microseconds()
	past := ((after.UnixMicro()-origin.UnixMicro())%step + step) % step
	return time.UnixMicro(after.UnixMicro() - past + step)
}

// Next returns the first slot later than after.
func (t *Slots) Next(after time.Time) (time.Time, bool) {
	if after.Before(t.start) {
		after = t.start.Add(-Instant)
	}
	patience := maxExcluded
	if t.stepwise {
		patience = maxExcludedPeriods
	}
	for range patience {
		slot, ok := t.beat(after)
		if !ok || slot.After(t.end) {
			return time.Time{}, false
		}
		until, excluded := t.excludes(slot)
		if !excluded {
			return slot.UTC(), true
		}
		if after = slot; !t.stepwise {
			after = until
		}
	}
	t.gaveUp = true
	return time.Time{}, false
}

// excludes reports whether a slot is left out, and if so, an instant up to which all later ones are too.
func (t *Slots) excludes(slot time.Time) (until time.Time, excluded bool) {
	until = slot
	for _, x := range t.exclusions {
		if end, covered := x.covers(slot); covered {
			until, excluded = later(until, end), true
		}
	}
	return until, excluded
}

func orElse(t, otherwise time.Time) time.Time {
	if t.IsZero() {
		return otherwise
	}
	return t
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Between returns the first n slots later than after and no later than until.
func (t *Slots) Between(after, until time.Time, n int) []time.Time {
	var slots []time.Time
	for len(slots) < n {
		slot, ok := t.Next(after)
		if !ok || slot.After(until) {
			break
		}
		slots, after = append(slots, slot), slot
	}
	return slots
}

// Latest returns the last n slots later than after and no later than until.
// It bisects, so that an outage of years costs hardly more than one of hours.
func (t *Slots) Latest(after, until time.Time, n int) []time.Time {
	slots := t.Between(after, until, n+1)
	if len(slots) <= n {
		return slots
	}
	tooEarly, lateEnough := after.UnixMicro(), until.UnixMicro()
	for lateEnough-tooEarly > 1 {
		middle := tooEarly + (lateEnough-tooEarly)/2
		switch slots = t.Between(time.UnixMicro(middle), until, n+1); {
		case len(slots) > n:
			tooEarly = middle
		case len(slots) < n:
			lateEnough = middle
		default:
			return slots
		}
	}
	// Under Quartz's rules, where a search starts can decide what it finds, and the count may skip n.
	return t.Between(time.UnixMicro(tooEarly), until, n)
}
