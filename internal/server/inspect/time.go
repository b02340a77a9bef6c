package inspect

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	// A query string turns the plus of an offset into a space.
	typedTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(?: ?(?:Z|UTC)| ?([ +-])(\d\d):?(\d\d)?)?)?$`)
	typedDays = regexp.MustCompile(`^(\d{1,5})d$`)
)

// ParseTime reads a bound of a search as people type it: a date, a time, or how long before now.
// A time without an offset is in UTC. The empty text is the zero time.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if m := typedTime.FindStringSubmatch(strings.ToUpper(text)); m != nil {
		sign := "+"
		if m[4] == "-" {
			sign = "-"
		}
		whole := m[1] + "T" + cmp.Or(m[2], "00:00") + cmp.Or(m[3], ":00") + sign + cmp.Or(m[5], "00") + ":" + cmp.Or(m[6], "00")
		if t, err := time.Parse(time.RFC3339, whole); err == nil {
			return t.UTC(), nil
		}
	}
	ago := strings.ReplaceAll(strings.TrimSuffix(strings.ToLower(text), "ago"), " ", "")
	if m := typedDays.FindStringSubmatch(ago); m != nil {
		days, _ := strconv.Atoi(m[1]) // It is five digits at most.
		return now.UTC().AddDate(0, 0, -days), nil
	}
	if d, err := time.ParseDuration(ago); err == nil && d > 0 {
		return now.Add(-d), nil
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time: write it like 2027-01-31T09:00:00Z, 2027-01-31 09:00 or 2027-01-31, or how long ago, like 90m or 7d", text)
}

// IsDate reports whether text names a day, and no time of it.
func IsDate(text string) bool {
	_, err := time.Parse(time.DateOnly, strings.TrimSpace(text))
	return err == nil
}

// ParseSpan reads both bounds as [ParseTime] does. The same date in both is that whole day.
func ParseSpan(sinceText, untilText string, now time.Time) (since, until time.Time, err error) {
	if since, err = ParseTime(sinceText, now); err != nil {
		return since, until, fmt.Errorf("since: %w", err)
	}
	if until, err = ParseTime(untilText, now); err != nil {
		return since, until, fmt.Errorf("until: %w", err)
	}
	if IsDate(untilText) && until.Equal(since) {
		until = until.AddDate(0, 0, 1)
	}
	return since, until, nil
}
