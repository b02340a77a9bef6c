package timing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/schedule/cron"
)

const (
	maxCalendars = 50
	maxDates     = 10_000
	annualLayout = "01-02"
)

// Calendar is the stored form of the Calendar of package schedule, which describes its fields.
type Calendar struct {
	Dates     []string `json:"dates,omitempty"`
	Annual    []string `json:"annual,omitempty"`
	MonthDays []int    `json:"month_days,omitempty"`
	Weekdays  []string `json:"weekdays,omitempty"`
	During    string   `json:"during,omitempty"`
	Outside   string   `json:"outside,omitempty"`
	Cron      string   `json:"cron,omitempty"`
	Zone      string   `json:"zone,omitempty"`
}

// exclusion is a parsed [Calendar].
type exclusion struct {
	clock
	dates, annual   []string // sorted
	monthDays       []int
	weekdays        weekdays
	during, outside *hours
	cron            *cron.Expr
}

func newExclusion(c Calendar, s Spec) (exclusion, error) {
	x := exclusion{dates: slices.Sorted(slices.Values(c.Dates)), annual: slices.Sorted(slices.Values(c.Annual)), monthDays: c.MonthDays}
	var errs [8]error
	x.clock, errs[0] = newClock(cmp.Or(c.Zone, s.Zone), s.Compat)
	errs[1] = checkDates("dates", c.Dates, time.DateOnly, "2027-12-25")
	errs[2] = checkDates("annual", c.Annual, annualLayout, "12-25")
	x.weekdays, errs[3] = parseWeekdays(c.Weekdays)
	x.during, errs[4] = optionalHours("during", c.During)
	x.outside, errs[5] = optionalHours("outside", c.Outside)
	if c.Cron != "" {
		x.cron, errs[6] = cron.Parse(c.Cron)
	}
	if slices.ContainsFunc(c.MonthDays, func(n int) bool { return n < 1 || n > 31 }) {
		errs[7] = errors.New("month_days run from 1 to 31")
	}
	return x, cmp.Or(errs[:]...)
}

func checkDates(field string, dates []string, layout, example string) error {
	if len(dates) > maxDates {
		return fmt.Errorf("%s holds more than %d dates", field, maxDates)
	}
	for _, date := range dates {
		if _, err := time.Parse(layout, date); err != nil {
			return fmt.Errorf("%s has %.40q: write dates like %s", field, date, example)
		}
	}
	return nil
}

func optionalHours(field, text string) (*hours, error) {
	if text == "" {
		return nil, nil //nolint:nilnil // there is no range
	}
	h, err := parseHours(field, text)
	return &h, err
}

// covers reports whether t is excluded, and if so, an instant up to which all later times are too.
func (x exclusion) covers(t time.Time) (until time.Time, excluded bool) {
	date := x.date(t)
	if x.coversDate(date) {
		return x.until(t, date.Add(day)), true
	}
	if x.during != nil {
		if until, inside := x.within(*x.during, t); inside {
			return until, true
		}
	}
	if x.outside != nil {
		if until, inside := x.within(*x.outside, t); !inside {
			return until, true
		}
	}
	if x.cron == nil {
		return time.Time{}, false
	}
	// Quartz matches only the second of two readings that are alike.
	reading := x.reading(t)
	if end, ok := x.cron.Covers(reading); ok && (!x.quartz || x.moment(reading).Equal(t)) {
		return x.until(t, end), true
	}
	return time.Time{}, false
}

func (x exclusion) coversDate(date time.Time) bool {
	listed := func(dates []string, layout string) bool {
		if len(dates) == 0 {
			return false
		}
		_, found := slices.BinarySearch(dates, date.Format(layout))
		return found
	}
	return x.weekdays[date.Weekday()] || slices.Contains(x.monthDays, date.Day()) ||
		listed(x.dates, time.DateOnly) || listed(x.annual, annualLayout)
}

// within reports whether t is in the hours of its day, and an instant up to which that stays so.
func (x exclusion) within(h hours, t time.Time) (until time.Time, inside bool) {
	date := x.date(t)
	opens, closes := x.moment(date.Add(h.from)), x.moment(date.Add(h.to)).Add(Instant)
	until = x.until(t, date.Add(day))
	for _, edge := range []time.Time{opens, closes} {
		if edge.After(t) && !edge.After(until) {
			until = edge.Add(-Instant)
		}
	}
	if h.from > h.to { // over midnight
		return until, !t.Before(opens) || t.Before(closes)
	}
	return until, !t.Before(opens) && t.Before(closes)
}
