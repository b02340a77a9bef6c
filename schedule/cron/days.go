package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// dayRule is the two day fields together.
type dayRule struct {
	dates          set // 15
	fromEnd        set // L-2 is 2
	nearest        set // 15W
	nearestFromEnd set // L-2W is 2

	weekdays set  // 0 is Sunday
	nth      int  // MON#2 is 2
	last     bool // MONL

	either bool // one field's match is enough
}

// in returns the dates of a month that match.
func (r *dayRule) in(year int, month time.Month) set {
	end := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC)
	length, lastWeekday := end.Day(), int(end.Weekday())

	var byDate, byWeekday set
	for date := 1; date <= length; date++ {
		left := length - date
		weekday := (lastWeekday + 35 - left) % 7
		if r.dates.has(date) || r.fromEnd.has(left) {
			byDate = byDate.with(date)
		}
		if r.nearest.has(date) || r.nearestFromEnd.has(left) {
			byDate = byDate.with(nearestWorkday(date, length, time.Weekday(weekday)))
		}
		if r.weekdays.has(weekday) && (r.nth == 0 || r.nth == (date+6)/7) && (!r.last || left < 7) {
			byWeekday = byWeekday.with(date)
		}
	}
	if r.either {
		return byDate | byWeekday
	}
	return byDate & byWeekday
}

// nearestWorkday moves a date off the weekend without leaving its month.
func nearestWorkday(date, length int, weekday time.Weekday) int {
	switch {
	case weekday == time.Saturday && date == 1:
		return date + 2
	case weekday == time.Saturday:
		return date - 1
	case weekday == time.Sunday && date == length:
		return date - 2
	case weekday == time.Sunday:
		return date + 1
	}
	return date
}

// addDate reads one item of the day-of-month field.
func (r *dayRule) addDate(d dialect, item string) error {
	item, workday := strings.CutSuffix(item, "W")
	if strings.HasPrefix(item, "L") {
		offset := 0
		if item != "L" {
			var ok bool
			if offset, ok = numberIn(strings.TrimPrefix(item, "L-"), 0, 30); !ok {
				return errors.New("write L, LW, L-n or L-nW, with n up to 30")
			}
		}
		if workday {
			r.nearestFromEnd = r.nearestFromEnd.with(offset)
		} else {
			r.fromEnd = r.fromEnd.with(offset)
		}
		return nil
	}
	if !workday {
		return dateField.expand(d, item, func(n int) { r.dates = r.dates.with(n) })
	}
	date, ok := numberIn(item, 1, 31)
	if !ok {
		return errors.New("only a single day from 1 to 31 takes a W, as in 15W")
	}
	r.nearest = r.nearest.with(date)
	return nil
}

// addWeekday reads one item of the weekday field, which may be its only one.
func (r *dayRule) addWeekday(d dialect, item string, only bool) error {
	f := quartzWeekdayField
	if d == unix {
		f = unixWeekdayField
	}
	add := func(n int) { r.weekdays = r.weekdays.with((n - f.min) % 7) }

	name, nth, counted := strings.Cut(item, "#")
	if !counted {
		name, r.last = strings.CutSuffix(item, "L")
	}
	switch {
	case !counted && !r.last:
		return f.expand(d, item, add)
	case !only:
		return errors.New("a weekday with L or # cannot be part of a list; make one schedule for each")
	case item == "L" && d == quartz:
		name, r.last = "SAT", false // the last day of the week
	case counted:
		var ok bool
		if r.nth, ok = numberIn(nth, 1, 5); !ok {
			return fmt.Errorf("# takes a number from 1 to 5, not %q", nth)
		}
	}
	n, err := f.value(name)
	if err != nil {
		return err
	}
	add(n)
	return nil
}
