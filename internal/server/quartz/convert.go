package quartz

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/schedule"
)

const (
	repeatForEver   = -1
	defaultPriority = 5
	// endOfTime is the start of the year 9999. An end that is later stands for none.
	endOfTime = 253370764800000
)

// Quartz's misfire instructions. From 1 on, their meaning depends on the trigger's type.
const (
	misfireIgnore       = -1
	misfireSmart        = 0
	doNothing           = 2
	simpleNowExisting   = 2
	simpleNextRemaining = 4
	simpleNextExisting  = 5
)

var dailyUnits = map[string]time.Duration{"SECOND": time.Second, "MINUTE": time.Minute, "HOUR": time.Hour}

// timing returns a schedule that has the slots of t, and nothing else yet.
func (store Store) timing(t Trigger, o Options) (schedule.Schedule, error) {
	s := schedule.Schedule{Compat: schedule.CompatQuartz, Misfire: misfire(t)}
	if max(t.Start, t.Next) >= endOfTime {
		return s, errors.New("it starts after the year 9998: delete it, or bring it forward")
	}
	var err error
	switch t.Type {
	case kindCron:
		s.Cron, s.Zone, s.StartAt, s.EndAt = t.Cron, cmp.Or(zone(t.Zone), o.Zone), moment(t.Start), moment(t.End)
	case kindSimple:
		err = setSimple(&s, t)
	case kindCalendar:
		setPeriod(&s, t, o.Zone)
	case kindDaily:
		err = setDaily(&s, t, o.Zone)
	default:
		err = t.errType()
	}
	if err != nil || t.Calendar == "" {
		return s, err
	}
	if err := store.setCalendars(&s, t, o); err != nil {
		return s, fmt.Errorf("its calendar %q %w", t.Calendar, err)
	}
	return s, nil
}

func (t Trigger) errType() error {
	return fmt.Errorf("its type is %s, which is none of Quartz's own four: schedule it anew as one of those", t.Type)
}

func setSimple(s *schedule.Schedule, t Trigger) error {
	if t.Repeat == 0 {
		s.At = moment(t.Next)
		return nil
	}
	if t.Interval <= 0 || t.Interval > math.MaxInt64/int64(time.Millisecond) {
		return errors.New("it repeats, but has no usable interval: write this schedule by hand")
	}
	end := t.End - 1 // it never fires at its end time
	if t.Repeat != repeatForEver {
		s.MaxFires = t.Repeat + 1
		// Unless a misfire gives it all of its repeats anew, it spends those that it misses, or that a calendar excludes.
		spends := t.Calendar != "" || s.Misfire != schedule.MisfireCatchUp && !t.keepsRepeats()
		if spends && t.Repeat < endOfTime/t.Interval {
			if last := t.Start + (t.Repeat+1)*t.Interval - 1; end <= 0 || last < end {
				end = last
			}
		}
	}
	s.Every, s.StartAt, s.EndAt = time.Duration(t.Interval)*time.Millisecond, moment(t.Start), moment(end)
	return nil
}

// keepsRepeats reports whether a simple trigger has a count, and goes on after a misfire with all that is left of it.
func (t Trigger) keepsRepeats() bool {
	return t.Type == kindSimple && t.Repeat > 0 && (t.Misfire == misfireSmart || t.Misfire == simpleNowExisting)
}

func setPeriod(s *schedule.Schedule, t Trigger, jvmZone string) {
	s.Period = fmt.Sprintf("%d %s", t.Count, strings.ToLower(t.Unit))
	if t.Count != 1 {
		s.Period += "s"
	}
	s.Zone, s.StartAt, s.EndAt = cmp.Or(zone(t.zoneID()), jvmZone), moment(t.Start), moment(t.End-1)
	if t.KeepsHour {
		s.MissingHour = schedule.MissingHourLater
		if t.SkipsDay {
			s.MissingHour = schedule.MissingHourSkip
		}
	}
}

func setDaily(s *schedule.Schedule, t Trigger, jvmZone string) error {
	s.Every, s.Zone = time.Duration(t.Count)*dailyUnits[t.Unit], jvmZone
	s.StartAt, s.EndAt = moment(t.Start).Truncate(time.Second), moment(t.End)
	if t.DailyRepeat != repeatForEver {
		s.MaxFires = t.DailyRepeat + 1
	}
	days, times, err := t.window()
	if err != nil {
		return err
	}
	s.Hours = formatTimeOfDay(times[0], times[1], times[2], 0) + "-" + formatTimeOfDay(times[3], times[4], times[5], 0)
	for _, n := range days {
		s.Weekdays = append(s.Weekdays, dayNames[n-1])
	}
	return nil
}

// window returns the days of a daily trigger, and the hour, minute and second of its first time and of its last.
func (t Trigger) window() (days, times []int64, err error) {
	days, daysErr := numbers(t.ZoneOrDays)
	times, timesErr := numbers(cmp.Or(t.TimesOfDay, "0,0,0"))
	if len(times) == 3 {
		times = append(times, 23, 59, 59)
	}
	noDay := func(n int64) bool { return n < 1 || n > 7 }
	if daysErr != nil || timesErr != nil || len(times) != 6 || slices.ContainsFunc(days, noDay) || t.Count <= 0 || dailyUnits[t.Unit] == 0 {
		return nil, nil, errors.New("its days, times of day or interval are not as Quartz stores them: write this schedule by hand")
	}
	return days, times, nil
}

func numbers(list string) (all []int64, err error) {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		n, err := strconv.ParseInt(item, 10, 32)
		if err != nil {
			return nil, err
		}
		all = append(all, n)
	}
	return all, nil
}

// setCalendars returns an error that follows the name of the trigger's calendar.
func (store Store) setCalendars(s *schedule.Schedule, t Trigger, o Options) error {
	if dates, listed := o.Mapping.Calendars[t.Calendar]; listed {
		s.ExceptOn = dates
		return nil
	}
	const wayOut = "list its dates under calendars in the --map file, or write this schedule by hand"
	stored, found := store.calendars[key{t.Scheduler, t.Calendar}]
	if !found {
		return errors.New("is not in the store: " + wayOut)
	} else if stored.err != nil {
		return fmt.Errorf("%w: %s", stored.err, wayOut)
	}
	for _, part := range stored.parts {
		calendar, err := part.in(o.Zone)
		if errors.Is(err, errNotMidnight) {
			return fmt.Errorf("%w in %s: %s", err, o.Zone, passZone)
		} else if err != nil {
			return err
		}
		s.Calendars = append(s.Calendars, calendar)
	}
	return nil
}

func misfire(t Trigger) schedule.Misfire {
	skips := t.Misfire == doNothing
	if t.Type == kindSimple {
		skips = t.Misfire == simpleNextRemaining || t.Misfire == simpleNextExisting ||
			t.Misfire == misfireSmart && t.Repeat == repeatForEver
	}
	switch {
	case t.Misfire == misfireIgnore:
		return schedule.MisfireCatchUp
	case skips:
		return schedule.MisfireSkip
	}
	return schedule.MisfireOnce
}

// priority maps Quartz's scale, where higher goes first, so that default becomes default.
// Spring's factories give 0 to a trigger whose priority nobody has set.
func priority(quartz int) int {
	switch {
	case quartz > defaultPriority:
		return 1
	case quartz == defaultPriority || quartz == 0:
		return 2
	case quartz >= 3:
		return 3
	}
	return 4
}

func moment(milliseconds int64) time.Time {
	if milliseconds <= 0 || milliseconds >= endOfTime {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds).UTC()
}
