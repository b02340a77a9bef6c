package schedule_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/schedule"
)

const (
	berlin = "Europe/Berlin" // its clocks go forward on 2027-03-28 at 02:00, and back on 2027-10-31 at 03:00
	quartz = schedule.CompatQuartz
)

// slotCases are schedules by name. The first of each one's times is its start, and the rest are its first slots.
type slotCases map[string]struct {
	schedule schedule.Schedule
	times    string
}

func (cases slotCases) check(t *testing.T) {
	for name, c := range cases {
		var times []time.Time
		for text := range strings.FieldsSeq(c.times) {
			moment, err := time.Parse("2006-01-02T15:04Z07", "2027-"+text)
			must(t, err)
			times = append(times, moment.UTC())
		}
		s, want := c.schedule, times[1:]
		s.Name, s.Capability, s.StartAt = name, "work", times[0]
		if got, err := s.Slots(longAgo, len(want)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v, want %v", name, got, err, want)
		}
	}
}

func TestPeriodKeepsItsDayAndItsTimeOfDay(t *testing.T) {
	daily := schedule.Schedule{Period: "1 day", Zone: berlin}
	slotCases{
		"short month":     {schedule.Schedule{Period: "1 month"}, "01-31T09:00Z 01-31T09:00Z 02-28T09:00Z 03-31T09:00Z 04-30T09:00Z"},
		"weeks":           {schedule.Schedule{Period: " 2  Weeks", Zone: berlin}, "03-20T09:00+01 03-20T09:00+01 04-03T09:00+02"},
		"missing time":    {daily, "03-27T02:30+01 03-27T02:30+01 03-28T03:00+02 03-29T02:30+02"},
		"repeated time":   {daily, "10-30T02:30+02 10-30T02:30+02 10-31T02:30+02 11-01T02:30+01"},
		"hours just pass": {schedule.Schedule{Period: "24 hours", Zone: berlin}, "03-27T09:00+01 03-27T09:00+01 03-28T10:00+02"},
	}.check(t)

	leap := schedule.Schedule{Name: "leap", Capability: "work", Period: "1 year", StartAt: time.Date(1972, 2, 29, 9, 0, 0, 0, time.UTC)}
	got, err := leap.Slots(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), 2)
	if want := []time.Time{time.Date(2027, 2, 28, 9, 0, 0, 0, time.UTC), time.Date(2028, 2, 29, 9, 0, 0, 0, time.UTC)}; !slices.Equal(got, want) {
		t.Errorf("long after its start: got %v, %v, want %v", got, err, want)
	}
}

func TestIntervalStartsAnewInEachDaysHours(t *testing.T) {
	slotCases{
		"both ends, and a weekend": {
			schedule.Schedule{Every: 90 * time.Minute, Hours: "08:30-11:30", Weekdays: []string{"mon-fri"}, Zone: berlin},
			"06-04T09:00+02 06-04T10:00+02 06-04T11:30+02 06-07T08:30+02",
		},
		"whole days, in a range that wraps": {
			schedule.Schedule{Every: 14 * time.Hour, Weekdays: []string{"Saturday-SUN"}},
			"06-01T00:00Z 06-05T00:00Z 06-05T14:00Z 06-06T00:00Z 06-06T14:00Z 06-12T00:00Z",
		},
		"a repeated hour": {
			schedule.Schedule{Every: time.Hour, Hours: "02:00-03:00", Zone: berlin},
			"10-31T00:00+02 10-31T02:00+02 10-31T02:00+01 10-31T03:00+01 11-01T02:00+01",
		},
		"hours that do not exist": {
			schedule.Schedule{Every: 20 * time.Minute, Hours: "02:10-02:40", Zone: berlin},
			"03-28T00:00+01 03-28T03:00+02 03-29T02:10+02",
		},
	}.check(t)
}

func TestCalendarsLeaveSlotsOut(t *testing.T) {
	except := func(cron string, calendars ...schedule.Calendar) schedule.Schedule {
		return schedule.Schedule{Cron: cron, Calendars: calendars}
	}
	slotCases{
		"dates":      {except("@daily", schedule.Calendar{Dates: []string{"2027-06-03", "2027-06-01"}}), "06-01T00:00Z 06-02T00:00Z 06-04T00:00Z"},
		"annual":     {except("@daily", schedule.Calendar{Annual: []string{"06-02", "02-29"}}), "06-01T00:00Z 06-01T00:00Z 06-03T00:00Z"},
		"month days": {except("@daily", schedule.Calendar{MonthDays: []int{31, 1}}), "05-30T00:00Z 05-30T00:00Z 06-02T00:00Z"},
		"weekdays":   {except("@daily", schedule.Calendar{Weekdays: []string{"FRI-MON"}}), "06-03T00:00Z 06-03T00:00Z 06-08T00:00Z"},
		"a night":    {except("@hourly", schedule.Calendar{During: "22:00-06:00"}), "06-01T21:00Z 06-01T21:00Z 06-02T07:00Z"},
		"outside":    {except("@hourly", schedule.Calendar{Outside: "09:00-10:00"}), "06-01T00:00Z 06-01T09:00Z 06-01T10:00Z 06-02T09:00Z"},
		"cron":       {except("@hourly", schedule.Calendar{Cron: "* * 1-5 ? * TUE"}), "06-01T00:00Z 06-01T00:00Z 06-01T06:00Z"},
		"minutes":    {except("* * * * * ?", schedule.Calendar{Cron: "0-9 * * * *"}), "06-01T00:00Z 06-01T00:10Z"},
		"two, one in a zone of its own": {
			except("@hourly", schedule.Calendar{Weekdays: []string{"TUE"}, Zone: "Asia/Tokyo"}, schedule.Calendar{During: "15:00-16:30"}),
			"06-01T00:00Z 06-01T17:00Z",
		},
		"a year of short ticks": {
			schedule.Schedule{Every: 10 * time.Millisecond, Calendars: []schedule.Calendar{{Cron: "* * * 1-31 1-11 ?"}}},
			"01-01T00:00Z 12-01T00:00Z",
		},
	}.check(t)
}

func TestCompatGivesQuartzsTimesWhereTheyDiffer(t *testing.T) {
	nightly := schedule.Schedule{Cron: "0 30 2 * * ?", Zone: berlin, Compat: quartz}
	daily := func(m schedule.MissingHour) schedule.Schedule {
		return schedule.Schedule{Period: "1 day", Zone: berlin, Compat: quartz, MissingHour: m}
	}
	slotCases{
		"missing time":  {nightly, "03-28T00:00+01 03-29T02:30+02"},
		"repeated time": {nightly, "10-31T00:00+02 10-31T02:30+01 11-01T02:30+01"},
		"short month":   {schedule.Schedule{Period: "1 month", Compat: quartz}, "01-31T09:00Z 01-31T09:00Z 02-28T09:00Z 03-28T09:00Z"},
		"moved along":   {daily(""), "03-27T02:30+01 03-27T02:30+01 03-28T01:30+01 03-29T01:30+02"},
		"later":         {daily(schedule.MissingHourLater), "03-27T02:30+01 03-27T02:30+01 03-28T03:30+02 03-29T02:30+02"},
		"skip":          {daily(schedule.MissingHourSkip), "03-27T02:30+01 03-27T02:30+01 03-29T02:30+02"},
	}.check(t)
}

func TestBadTimingIsRefusedByName(t *testing.T) {
	except := func(c schedule.Calendar) schedule.Schedule {
		return schedule.Schedule{Every: time.Hour, Calendars: []schedule.Calendar{{}, c}}
	}
	for want, s := range map[string]schedule.Schedule{
		"exactly one":                  {Period: "1 day", Every: time.Hour},
		"a count and a unit":           {Period: "monthly"},
		`"0 days": it must be between`: {Period: "0 days"},
		"a second and 100 years":       {Period: "999999999 years"},
		"hours and weekdays need":      {Cron: "@daily", Hours: "09:00-17:00"},
		"of 24 hours at most":          {Every: 25 * time.Hour, Weekdays: []string{"MON"}},
		"for a night":                  {Every: time.Hour, Hours: "22:00-06:00"},
		`hours is "9-5"`:               {Every: time.Hour, Hours: "9-5"},
		`weekdays has "1"`:             {Every: time.Hour, Weekdays: []string{"1"}},
		"use quartz":                   {Every: time.Hour, Compat: "spring"},
		"missing_hour needs":           {Period: "1 day", MissingHour: schedule.MissingHourSkip},
		"more than 50 calendars":       {Every: time.Hour, Calendars: make([]schedule.Calendar, 51)},
		"calendars[1]: dates has":      except(schedule.Calendar{Dates: []string{"2027-02-29"}}),
		"like 12-25":                   except(schedule.Calendar{Annual: []string{"25-12"}}),
		"from 1 to 31":                 except(schedule.Calendar{MonthDays: []int{0}}),
		`during is "22:00"`:            except(schedule.Calendar{During: "22:00"}),
		"cron expression":              except(schedule.Calendar{Cron: "* *"}),
		"unknown time zone":            except(schedule.Calendar{Zone: "Mars"}),
	} {
		s.Name, s.Capability = "bad", "work"
		if err := s.Validate(); !errors.Is(err, schedule.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNewCalendarKeepsThePhaseAndNewHoursStartAfresh(t *testing.T) {
	f := setUp(t)
	s := schedule.Schedule{Name: "s", Every: time.Hour}
	f.put(s)
	f.exec(`update sluice.timetable set fired = 5`)
	next := f.get("s").NextFireAt
	s.Calendars = []schedule.Calendar{{Dates: []string{"2020-01-01"}}}
	f.put(s)
	if got := f.get("s"); got.Fired != 5 || !got.NextFireAt.Equal(next) {
		t.Errorf("with a calendar it has fired %d times, and is next at %v, not %v", got.Fired, got.NextFireAt, next)
	}
	s.Hours = "09:00-09:30"
	f.put(s)
	if got := f.get("s"); got.Fired != 0 || got.NextFireAt.UTC().Format(time.TimeOnly) != "09:00:00" {
		t.Errorf("with hours it has fired %d times, and is next at %v", got.Fired, got.NextFireAt)
	}
}
