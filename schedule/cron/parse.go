package cron

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxLength = 1000

type dialect int

const (
	unix   dialect = iota // five fields
	quartz                // six or seven, with a ?
	plain                 // six or seven without: only what all crons with seconds read alike
)

var shorthands = map[string]string{
	"@YEARLY":   "0 0 1 1 *",
	"@ANNUALLY": "0 0 1 1 *",
	"@MONTHLY":  "0 0 1 * *",
	"@WEEKLY":   "0 0 * * 0",
	"@DAILY":    "0 0 * * *",
	"@MIDNIGHT": "0 0 * * *",
	"@HOURLY":   "0 * * * *",
}

// Parse reads an expression of up to 1,000 bytes, in any letter case. One that
// can never fire, such as the 30th of February, is valid.
func Parse(text string) (*Expr, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("cron expression is %d bytes long, and the limit is %d: use ranges and steps", len(text), maxLength)
	}
	bare := strings.TrimPrefix(text, "\ufeff")
	e, err := parse(strings.Fields(strings.ToUpper(bare)))
	if err != nil {
		return nil, fmt.Errorf("cron expression %q: %w", text, cmp.Or(foreign(bare), err))
	}
	return e, nil
}

func parse(fields []string) (*Expr, error) {
	if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
		long, ok := shorthands[strings.Join(fields, " ")]
		if !ok {
			return nil, errors.New("the shorthands are @yearly, @annually, @monthly, @weekly, @daily, @midnight and @hourly")
		}
		fields = strings.Fields(long)
	}
	d := quartz
	switch len(fields) {
	case 5:
		d, fields = unix, slices.Concat([]string{"0"}, fields, []string{"*"})
	case 6:
		fields = append(fields, "*")
	case 7:
	default:
		return nil, fmt.Errorf("want 5 fields (Unix) or 6 or 7 (Quartz), not %d", len(fields))
	}
	dates, weekdays := fields[3], fields[5]
	if d == quartz && dates != "?" && weekdays != "?" {
		d = plain
	}

	e := &Expr{wholeMinutes: d == unix}
	if d == quartz {
		e.warning = weekdayWarning(weekdays)
	}
	var errs [6]error
	e.seconds, errs[0] = secondField.parse(d, fields[0])
	e.minutes, errs[1] = minuteField.parse(d, fields[1])
	e.hours, errs[2] = hourField.parse(d, fields[2])
	// 0/2 and 0-23/2 are other ways to write */2.
	from, _, stepped := strings.Cut(fields[2], "/")
	e.realTime = strings.HasPrefix(from, "*") || stepped && (from == "0" || from == "0-23") || e.hours.hasAllBelow(24)
	e.days, errs[3] = parseDays(d, dates, weekdays)
	e.months, errs[4] = monthField.parse(d, fields[4])
	e.years, errs[5] = parseYears(d, fields[6])
	return e, cmp.Or(errs[:]...)
}

func parseDays(d dialect, dates, weekdays string) (dayRule, error) {
	var r dayRule
	if err := checkDays(d, dates, weekdays); err != nil {
		return r, err
	}
	if dates == "?" {
		dates = "*"
	}
	if weekdays == "?" {
		weekdays = "*"
	}
	// As in Vixie cron, a field that starts with * does not count as restricted.
	r.either = d == unix && dates[0] != '*' && weekdays[0] != '*'
	if err := dateField.each(dates, func(item string) error { return r.addDate(d, item) }); err != nil {
		return r, err
	}
	err := quartzWeekdayField.each(weekdays, func(item string) error { return r.addWeekday(d, item, item == weekdays) })
	return r, err
}

// checkDays refuses pairs of day fields that mean nothing, or more than one thing.
func checkDays(d dialect, dates, weekdays string) error {
	named, _, _ := strings.Cut(weekdays, "#")
	switch {
	case d == quartz && dates == "?" && weekdays == "?":
		return errors.New("only one of the day of month and the weekday can be ?; write * for every day")
	case d == plain && dates != "*" && weekdays != "*":
		return errors.New("both the day of month and the weekday are given, which some crons read as both and others as either; write ? for one of them")
	case d == plain && (named == "L" || strings.ContainsAny(named, "0123456789")):
		return fmt.Errorf("weekday %q is ambiguous without a ?: 1 is Sunday in Quartz and Monday in other crons with seconds; "+
			"write names such as MON, or ? for the day of month to count as Quartz does", weekdays)
	}
	return nil
}

func parseYears(d dialect, list string) ([]int, error) {
	if list == "*" {
		return nil, nil
	}
	var years []int
	err := yearField.each(list, func(item string) error {
		return yearField.expand(d, item, func(n int) { years = append(years, n) })
	})
	slices.Sort(years)
	return slices.Compact(years), err
}
