package schedule

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/plumbing/timing"
)

// Compat names another scheduler, whose way with times a schedule follows where the two differ.
type Compat string

// CompatQuartz gives the times that Quartz gives: at clock changes, at the ends of short months and
// after a misfire. With [OverlapQueue], a slot waits to become a job until its line is empty.
const CompatQuartz Compat = "quartz"

// MissingHour keeps a period under [CompatQuartz] at its hour, and says what it does on a day that lacks that hour.
type MissingHour string

// The choices. With neither, a slot that a clock change has moved takes those after it along.
const (
	MissingHourLater MissingHour = "later"
	MissingHourSkip  MissingHour = "skip"
)

// spec returns the fields that decide when the slots are.
func (s Schedule) spec() timing.Spec {
	spec := timing.Spec{
		Cron: s.Cron, Every: s.Every, At: s.At, Zone: s.Zone, StartAt: s.StartAt, EndAt: s.EndAt, ExceptOn: s.ExceptOn, Misfire: string(s.Misfire),
		Rules: timing.Rules{Period: s.Period, Hours: s.Hours, Weekdays: s.Weekdays, Compat: string(s.Compat), MissingHour: string(s.MissingHour)},
	}
	for _, c := range s.Calendars {
		spec.Calendars = append(spec.Calendars, timing.Calendar(c))
	}
	return spec
}

// readRules fills in as much of the stored rules as can be read.
func (s *Schedule) readRules(stored []byte) error {
	r, err := timing.ReadRules(stored)
	s.Period, s.Hours, s.Weekdays, s.Compat, s.MissingHour = r.Period, r.Hours, r.Weekdays, Compat(r.Compat), MissingHour(r.MissingHour)
	for _, c := range r.Calendars {
		s.Calendars = append(s.Calendars, Calendar(c))
	}
	return err
}

// When says in a few words when the slots are, as in "every 1h30m0s, 08:30-17:30, MON-FRI (Europe/Berlin)".
// It leaves out the bounds, and what [Schedule.ExceptOn] and [Schedule.Calendars] exclude.
func (s Schedule) When() string {
	zone := " (" + cmp.Or(s.Zone, "UTC") + ")"
	switch {
	case s.Period != "":
		return "every " + s.Period + zone
	case s.spec().HasWindow():
		parts := []string{"every " + s.Every.String()}
		if s.Hours != "" {
			parts = append(parts, s.Hours)
		}
		return strings.Join(append(parts, s.Weekdays...), ", ") + zone
	case s.Every != 0:
		return "every " + s.Every.String()
	case !s.At.IsZero():
		return "at " + s.At.UTC().Format("2006-01-02 15:04:05Z")
	}
	return s.Cron + zone
}

// Calendar lists times at which a schedule has no slots. A slot is left out if any field has it.
type Calendar struct {
	// Dates are written like 2027-12-25.
	Dates []string `json:"dates,omitempty" maxItems:"10000"`
	// Annual dates are written like 12-25.
	Annual []string `json:"annual,omitempty" maxItems:"10000"`
	// MonthDays run from 1 to 31.
	MonthDays []int `json:"month_days,omitempty" maxItems:"10000"`
	// Weekdays are written like SUN or FRI-MON.
	Weekdays []string `json:"weekdays,omitempty" maxItems:"10000"`
	// During is a range of times of day, like 22:00-06:00, which has both its ends.
	During string `json:"during,omitempty"`
	// Outside is such a range too, and stands for all other times of day.
	Outside string `json:"outside,omitempty"`
	// Cron stands for each second that the expression matches, as in "* * 0-5 ? * MON".
	// One without a field for seconds stands for whole minutes.
	Cron string `json:"cron,omitempty"`
	// Zone defaults to the schedule's.
	Zone string `json:"zone,omitempty"`
}

// String says in a few words which times the calendar has, as in "SAT, SUN; 12-25 each year".
func (c Calendar) String() string {
	var parts []string
	add := func(format string, items ...string) {
		const most = 5
		if len(items) > most {
			items = append(items[:most-1:most-1], fmt.Sprintf("and %d more", len(items)-most+1))
		}
		if list := strings.Join(items, ", "); list != "" {
			parts = append(parts, fmt.Sprintf(format, list))
		}
	}
	add("%s", c.Dates...)
	add("%s each year", c.Annual...)
	add("day %s of each month", strings.Fields(strings.Trim(fmt.Sprint(c.MonthDays), "[]"))...)
	add("%s", c.Weekdays...)
	add("during %s", c.During)
	add("outside %s", c.Outside)
	add("at %s", c.Cron)
	text := cmp.Or(strings.Join(parts, "; "), "nothing")
	if c.Zone != "" {
		text += " (" + c.Zone + ")"
	}
	return text
}
