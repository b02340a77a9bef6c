package timing

import (
	"cmp"
	"errors"
	"time"
)

// window is an interval that starts anew on each of some days, and runs for some of its hours.
type window struct {
	clock
	hours
	days  weekdays
	every time.Duration
}

func newWindow(s Spec, c clock) (window, error) {
	w := window{clock: c, every: s.Every}
	days := s.Weekdays
	if len(days) == 0 {
		days = []string{"MON-SUN"}
	}
	var hoursErr, daysErr error
	w.hours, hoursErr = parseHours("hours", cmp.Or(s.Hours, "00:00-23:59:59.999999"))
	w.days, daysErr = parseWeekdays(days)
	switch err := cmp.Or(hoursErr, daysErr); {
	case err != nil:
		return w, err
	case s.Every <= 0 || s.Every > day:
		return w, errors.New("hours and weekdays need every, of 24 hours at most; with cron or period, use a calendar")
	case w.from > w.to:
		return w, errors.New("hours must end on the day that they start: for a night, use a calendar with outside")
	}
	return w, nil
}

// open returns the first hours that are not over at t.
func (w window) open(t time.Time) (opens, closes time.Time) {
	for date := w.date(t); ; date = date.Add(day) {
		if !w.days[date.Weekday()] {
			continue
		}
		opens = w.moment(date.Add(w.from))
		if closes = later(opens, w.moment(date.Add(w.to))); !closes.Before(t) {
			return opens, closes
		}
	}
}

func (w window) next(after time.Time) (time.Time, bool) {
	opens, closes := w.open(after.Add(Instant))
	if opens.After(after) {
		return opens, true
	}
	if slot := nextTick(opens, w.every, after); !slot.After(closes) {
		return slot, true
	}
	opens, _ = w.open(closes.Add(Instant))
	return opens, true
}

// nextAsQuartz is next for a schedule with an end. Quartz holds against the end the
// time from which it searches, and not the slot that it finds, so the last may be past it.
func (w window) nextAsQuartz(after, end time.Time) (time.Time, bool) {
	from := after.Truncate(time.Second).Add(time.Second)
	opens, _ := w.open(from)
	if !w.date(opens).Equal(w.date(from)) {
		from = opens
	}
	slot, _ := w.next(after)
	// A step that goes past the day's hours is held against the end as well.
	overshoots := slot.After(end) && slot.After(opens) && !w.date(slot).Equal(w.date(opens))
	return slot, !from.After(end) && !overshoots
}
