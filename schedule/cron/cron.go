// Package cron computes the fire times of Unix and Quartz cron expressions.
//
// The number of fields picks the dialect. Five are Unix: minute, hour, day of
// the month, month and weekday, where 0 and 7 are Sunday. Six or seven are
// Quartz: a second comes first, a year may come last, and 1 is Sunday.
//
// When the clocks change, a fixed time that does not exist fires once at the
// end of the gap, and one that occurs twice fires the first time. An
// expression whose hours start with * or cover the day fires whenever the clock
// shows a matching time: never in a gap, and in both passes of a repeated hour.
package cron

import (
	"math/bits"
	"slices"
	"time"
)

const (
	day = 24 * time.Hour
	// patience is the longest wait, in years, for any day rule that can be met:
	// a fifth Monday of February, across a century year that is no leap year.
	patience = 40
	// finalYear is the last that RFC 3339 can write.
	finalYear = 9999
)

// Expr is a parsed expression. It is safe for concurrent use.
type Expr struct {
	seconds, minutes, hours, months set
	days                            dayRule
	years                           []int // sorted; nil means every year
	realTime                        bool  // the hour field starts with * or covers the day
	wholeMinutes                    bool  // there is no field for seconds
	warning                         string
}

// Next returns the first fire time later than after, reading the expression in
// zone. The result is in zone too. It reports false if there is none.
func (e *Expr) Next(after time.Time, zone *time.Location) (time.Time, bool) {
	// Each round searches one span of constant UTC offset.
	for t := after.Truncate(time.Second).Add(time.Second).In(zone); t.Year() <= finalYear; {
		start, end := span(t)
		offset := offsetAt(t)

		from := t.UTC().Add(offset)
		if !e.realTime && !start.IsZero() {
			// The old clock stopped at this reading. Fixed times go on from there,
			// which takes in a gap and leaves out a second pass.
			stopped := start.UTC().Add(offsetAt(start.Add(-time.Second)))
			if t.Equal(start) || stopped.After(from) {
				from = stopped
			}
		}

		reading, found := e.nextReading(from)
		if !found {
			if end.IsZero() || end.Sub(t) > day {
				break
			}
			t = end // the clocks may be about to go back over the last match
			continue
		}
		fire := later(t, reading.Add(-offset).In(zone))
		if end.IsZero() || fire.Before(end) {
			return fire, true
		}
		t = later(end, fire.Add(-2*day)) // no change of offset moves a match further
	}
	return time.Time{}, false
}

// Never reports whether the expression names no date that exists, as with the 30th of February.
func (e *Expr) Never() bool {
	_, found := e.nextReading(time.Unix(0, 0).UTC())
	return !found
}

// Covers reports whether the expression matches the second of t, or its minute if it has no field for seconds.
// If so, it matches all through the time from t to end as well, unless the clocks change in between.
func (e *Expr) Covers(t time.Time) (end time.Time, ok bool) {
	year, month, date := t.Date()
	hour, minute, second := t.Clock()
	_, listed := slices.BinarySearch(e.years, year)
	if !e.wholeMinutes && !e.seconds.has(second) || !e.minutes.has(minute) || !e.hours.has(hour) ||
		!e.months.has(int(month)) || !listed && e.years != nil || !e.days.in(year, month).has(date) {
		return time.Time{}, false
	}
	unit := day
	switch {
	case !e.wholeMinutes && !e.seconds.hasAllBelow(60):
		unit = time.Second
	case !e.minutes.hasAllBelow(60):
		unit = time.Minute
	case !e.hours.hasAllBelow(24):
		unit = time.Hour
	}
	reading := t.UTC().Add(offsetAt(t))
	return t.Add(reading.Truncate(unit).Add(unit).Sub(reading)), true
}

// nextReading returns the first matching clock reading at or after from.
// Readings belong to no zone, and are held as UTC.
func (e *Expr) nextReading(from time.Time) (time.Time, bool) {
	lastYear := min(from.Year()+patience, finalYear)
	if e.years != nil {
		lastYear = e.years[len(e.years)-1]
	}
	for t := from; t.Year() <= lastYear; {
		year, month, date := t.Date()
		hour, minute, second := t.Clock()
		if _, listed := slices.BinarySearch(e.years, year); e.years != nil && !listed {
			year, month, date, hour, minute, second = year+1, time.January, 1, 0, 0, 0
		} else if m := time.Month(e.months.from(int(month), 13)); m != month {
			month, date, hour, minute, second = m, 1, 0, 0, 0
		} else if d := e.days.in(year, month).from(date, 0); d == 0 {
			month, date, hour, minute, second = month+1, 1, 0, 0, 0
		} else if d != date {
			date, hour, minute, second = d, 0, 0, 0
		} else if h := e.hours.from(hour, 24); h != hour {
			hour, minute, second = h, 0, 0
		} else if m := e.minutes.from(minute, 60); m != minute {
			minute, second = m, 0
		} else if s := e.seconds.from(second, 60); s != second {
			second = s
		} else {
			return t, true
		}
		t = time.Date(year, month, date, hour, minute, second, 0, time.UTC)
	}
	return time.Time{}, false
}

// span returns bounds around t between which the UTC offset is constant. Either may be zero, for no bound.
func span(t time.Time) (start, end time.Time) {
	start, end = t.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// Past a zone's table of transitions, ZoneBounds takes every year for 365 days long.
		end = end.Add(day)
	}
	return start, end
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// set holds numbers from 0 to 63.
type set uint64

func (s set) with(n int) set { return s | 1<<n }
func (s set) has(n int) bool { return s&(1<<n) != 0 }

func (s set) hasAllBelow(n int) bool { return s == 1<<n-1 }

// from returns the least member that is at least n, or else otherwise.
func (s set) from(n, otherwise int) int {
	if s>>n == 0 {
		return otherwise
	}
	return n + bits.TrailingZeros64(uint64(s>>n))
}
