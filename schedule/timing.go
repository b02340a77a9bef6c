package schedule

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/sluice/sluice/schedule/cron"
)

// instant is the resolution of PostgreSQL's times, and so of slots.
const instant = time.Microsecond

// endOfTime is the last moment that can be written as JSON in every zone.
var endOfTime = time.Date(9999, time.December, 30, 0, 0, 0, 0, time.UTC)

// timing is the set of a schedule's slots.
type timing struct {
	cron       *cron.Expr
	every      time.Duration
	origin     time.Time // every's slots are a whole number of intervals from it
	at         time.Time
	zone       *time.Location
	start, end time.Time
	except     []string // sorted
}

// newTiming reads the timing of a schedule that has had it since timedFrom.
func newTiming(s Schedule, timedFrom time.Time) (*timing, error) {
	t := &timing{
		every: s.Every, origin: s.StartAt, at: s.At, start: s.StartAt, end: s.EndAt,
		except: slices.Sorted(slices.Values(s.ExceptOn)),
	}
	if t.origin.IsZero() {
		t.origin = timedFrom
	}
	if t.end.IsZero() {
		t.end = endOfTime
	}
	for _, date := range t.except {
		if _, err := time.Parse(time.DateOnly, date); err != nil {
			return nil, fmt.Errorf("except_on has %q: write dates like 2027-12-25", date)
		}
	}
	var err error
	if t.zone, err = cron.LoadZone(s.Zone); err != nil {
		return nil, err
	}
	if s.Every == 0 && s.At.IsZero() {
		t.cron, err = cron.Parse(s.Cron)
	}
	return t, err
}

// next returns the first slot later than after.
func (t *timing) next(after time.Time) (time.Time, bool) {
	if after.Before(t.start) {
		after = t.start.Add(-instant)
	}
	for {
		slot, ok := t.beat(after)
		if !ok || slot.After(t.end) {
			return time.Time{}, false
		}
		if len(t.except) == 0 {
			return slot.UTC(), true
		}
		local := slot.In(t.zone)
		if _, excluded := slices.BinarySearch(t.except, local.Format(time.DateOnly)); !excluded {
			return slot.UTC(), true
		}
		after = endOfDay(local)
	}
}

// beat is next without the bounds and the excluded dates.
func (t *timing) beat(after time.Time) (time.Time, bool) {
	switch {
	case t.cron != nil:
		return t.cron.Next(after, t.zone)
	case t.every == 0:
		return t.at, t.at.After(after)
	}
	// In microseconds, since a Duration holds only 292 years.
	step := t.every.Microseconds()
	past := ((after.UnixMicro()-t.origin.UnixMicro())%step + step) % step
	return time.UnixMicro(after.UnixMicro() - past + step), true
}

// endOfDay returns the last instant of t's date. It searches, because midnight may be missing or repeated.
func endOfDay(t time.Time) time.Time {
	t = t.Truncate(time.Second)
	left := sort.Search(48*60*60, func(seconds int) bool {
		return t.Add(time.Duration(seconds)*time.Second).Day() != t.Day()
	})
	return t.Add(time.Duration(left)*time.Second - instant)
}

// between returns the first n slots later than after and no later than until.
func (t *timing) between(after, until time.Time, n int) []time.Time {
	var slots []time.Time
	for len(slots) < n {
		slot, ok := t.next(after)
		if !ok || slot.After(until) {
			break
		}
		slots, after = append(slots, slot), slot
	}
	return slots
}

// latest returns the last n slots later than after and no later than until.
// It bisects, so that an outage of years costs hardly more than one of hours.
func (t *timing) latest(after, until time.Time, n int) []time.Time {
	slots := t.between(after, until, n+1)
	if len(slots) <= n {
		return slots
	}
	tooEarly, lateEnough := after.UnixMicro(), until.UnixMicro()
	for {
		middle := tooEarly + (lateEnough-tooEarly)/2
		switch slots = t.between(time.UnixMicro(middle), until, n+1); {
		case len(slots) > n:
			tooEarly = middle
		case len(slots) < n:
			lateEnough = middle
		default:
			return slots
		}
	}
}
