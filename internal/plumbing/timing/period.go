package timing

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	periodPattern = regexp.MustCompile(`^(\d{1,9}) ?(second|minute|hour|day|week|month|year)s?$`)
	periodUnits   = map[string]period{
		"second": {elapsed: time.Second}, "minute": {elapsed: time.Minute}, "hour": {elapsed: time.Hour},
		"day": {days: 1}, "week": {days: 7}, "month": {months: 1}, "year": {months: 12},
	}
)

// period is an interval in the units of a calendar. Just one of its three lengths is set.
type period struct {
	clock
	elapsed      time.Duration
	days, months int
	origin       time.Time
	missingHour  string
}

func newPeriod(s Spec, c clock, origin time.Time) (period, error) {
	match := periodPattern.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(s.Period), " ")))
	if match == nil {
		return period{}, fmt.Errorf("period is %.40q: write a count and a unit, like 1 month, 2 weeks or 3 days", s.Period)
	}
	count, _ := strconv.Atoi(match[1]) // the pattern allows only digits
	unit := periodUnits[match[2]]
	if count < 1 || count > int(MaxInterval/unit.roughly()) {
		return period{}, fmt.Errorf("period is %q: it must be between a second and 100 years", s.Period)
	}
	return period{
		clock: c, origin: origin, missingHour: s.MissingHour,
		elapsed: time.Duration(count) * unit.elapsed, days: count * unit.days, months: count * unit.months,
	}, nil
}

// roughly returns a length that the period has at least, on average.
func (p period) roughly() time.Duration {
	return p.elapsed + time.Duration(p.days)*day + time.Duration(p.months)*30*day
}

func (p period) next(after time.Time) (time.Time, bool) {
	switch {
	case after.Before(p.origin):
		return p.origin, true
	case p.elapsed > 0:
		return nextTick(p.origin, p.elapsed, after), true
	case p.quartz:
		return p.nextAsQuartz(after), true
	}
	first := p.reading(p.origin)
	// No month has more than 31 days, so this many periods have surely passed.
	passed := int((after.Unix()-p.origin.Unix())/(24*60*60)) / (p.days + 31*p.months)
	for n := max(passed-1, 1); ; n++ {
		if slot := p.moment(addMonths(first, n*p.months).AddDate(0, 0, n*p.days)); slot.After(after) {
			return slot, true
		}
	}
}

// addMonths keeps the day of the month, or takes the last of a month that is too short.
func addMonths(reading time.Time, months int) time.Time {
	moved := reading.AddDate(0, months, 0)
	if moved.Day() != reading.Day() {
		return moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// nextAsQuartz adds one period to the last, so that what a short month or a missing hour does to
// one slot stays in those that follow. Quartz first leaps most of the way, which undoes that in the end.
func (p period) nextAsQuartz(after time.Time) time.Time {
	slot := p.origin
	if p.days > 0 {
		slot = p.add(slot, leap(int((1+(after.UnixMilli()-p.origin.UnixMilli())/1000)/int64(p.days*24*60*60))))
	}
	for !slot.After(after) {
		slot = p.add(slot, 1)
	}
	hour := p.reading(p.origin).Hour()
	for p.missingHour != "" && p.reading(slot).Hour() != hour {
		reading := p.reading(slot)
		slot = p.moment(reading.Add(time.Duration(hour-reading.Hour()) * time.Hour))
		missing := p.reading(slot).Hour() != hour
		if slot.After(after) && (!missing || p.missingHour == missingHourLater) {
			break
		}
		slot = p.add(slot, 1)
	}
	return slot
}

// leap returns how many of the periods that have passed Quartz takes in one step.
func leap(passed int) int {
	switch {
	case passed <= 20:
		return 0
	case passed < 50:
		return int(float64(passed) * 0.80)
	case passed < 500:
		return int(float64(passed) * 0.90)
	}
	return int(float64(passed) * 0.95)
}

// add moves t on by n periods, as java.util.Calendar does. Days are added as
// elapsed time, which is then corrected for a change of offset unless that would change the date.
func (p period) add(t time.Time, n int) time.Time {
	if p.months > 0 {
		return p.moment(addMonths(p.reading(t), n*p.months))
	}
	moved := t.UTC().AddDate(0, 0, n*p.days)
	corrected := moved.Add(p.offset(t) - p.offset(moved))
	if corrected.Equal(moved) || !p.date(corrected).Equal(p.date(t).AddDate(0, 0, n*p.days)) {
		return moved
	}
	return corrected
}
