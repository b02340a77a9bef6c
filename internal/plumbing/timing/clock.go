package timing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/schedule/cron"
)

const day = 24 * time.Hour

// clock turns moments into what a zone's clocks show, and back. Such readings belong to no zone, and are held as UTC.
type clock struct {
	zone   *time.Location
	quartz bool // see [Quartz]
}

func newClock(zone string, compat string) (clock, error) {
	location, err := cron.LoadZone(zone)
	return clock{location, compat == Quartz}, err
}

func (c clock) offset(t time.Time) time.Duration {
	_, seconds := t.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (c clock) reading(t time.Time) time.Time { return t.UTC().Add(c.offset(t)) }

// date returns the reading at the start of t's day.
func (c clock) date(t time.Time) time.Time { return c.reading(t).Truncate(day) }

// moment returns when the clocks show a reading. Of one that they show twice it takes the first, and for one
// that they skip, the end of the gap. Java takes the second, and moves a skipped one on by the length of the gap.
func (c clock) moment(reading time.Time) time.Time {
	byOld, byNew := reading.Add(-c.offset(reading.Add(-day))), reading.Add(-c.offset(reading.Add(day)))
	if byOld.Equal(byNew) {
		return byOld
	}
	switch oldHolds, newHolds := c.reading(byOld).Equal(reading), c.reading(byNew).Equal(reading); {
	case newHolds && (c.quartz || !oldHolds):
		return byNew
	case oldHolds || c.quartz:
		return byOld
	}
	change, _ := byOld.In(c.zone).ZoneBounds()
	return change.UTC()
}

// nextMatch returns the first time of a cron expression that is later than after.
// Quartz passes over a reading that does not exist, and over the first of two alike.
func (c clock) nextMatch(e *cron.Expr, after time.Time) (time.Time, bool) {
	if !c.quartz {
		return e.Next(after, c.zone)
	}
	reading, ok := c.reading(after.Truncate(time.Second).Add(time.Second)).Add(-time.Second), true
	for ok {
		if reading, ok = e.Next(reading, time.UTC); ok && c.reading(c.moment(reading)).Equal(reading) {
			return c.moment(reading), true
		}
	}
	return time.Time{}, false
}

// until returns the last instant before the clocks come to a reading that is ahead of t's, or before they are changed.
func (c clock) until(t, reading time.Time) time.Time {
	end := t.Add(reading.Sub(c.reading(t)))
	if _, change := t.In(c.zone).ZoneBounds(); change.After(t) && change.Before(end) {
		end = change
	}
	return end.Add(-Instant)
}

// hours is a range of times of day, with both its ends.
type hours struct{ from, to time.Duration }

func parseHours(field, text string) (hours, error) {
	first, last, _ := strings.Cut(text, "-")
	from, fromOK := parseTimeOfDay(first)
	to, toOK := parseTimeOfDay(last)
	if !fromOK || !toOK {
		return hours{}, fmt.Errorf("%s is %.40q: write two times of day, like 09:00-17:30 or 00:00-23:59:59", field, text)
	}
	return hours{from, to}, nil
}

func parseTimeOfDay(text string) (time.Duration, bool) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return t.Sub(t.Truncate(day)).Truncate(Instant), true
		}
	}
	return 0, false
}

// weekdays is a set of days, by [time.Weekday].
type weekdays [7]bool

func parseWeekdays(items []string) (weekdays, error) {
	var set weekdays
	for _, item := range items {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, last := weekdayNamed(from), weekdayNamed(to)
		if first < 0 || last < 0 {
			return set, fmt.Errorf("weekdays has %.40q: write each like MON or MON-FRI", item)
		}
		for n := range (last-first+7)%7 + 1 {
			set[(first+n)%7] = true
		}
	}
	return set, nil
}

func weekdayNamed(text string) int {
	text = strings.TrimSpace(text)
	return slices.IndexFunc([]time.Weekday{0, 1, 2, 3, 4, 5, 6}, func(d time.Weekday) bool {
		return strings.EqualFold(text, d.String()) || strings.EqualFold(text, d.String()[:3])
	})
}
