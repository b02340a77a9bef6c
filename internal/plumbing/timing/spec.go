package timing

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// MaxInterval is the longest time between two slots of an interval or a period.
const MaxInterval = 36500 * day

// Quartz is the value of [Rules.Compat] that asks for the times that Quartz gives.
const Quartz = "quartz"

const (
	missingHourLater = "later"
	missingHourSkip  = "skip"
)

// Spec is the part of a schedule that decides when its slots are. Package schedule describes the fields.
type Spec struct {
	Cron           string
	Every          time.Duration
	At             time.Time
	Zone           string
	StartAt, EndAt time.Time
	ExceptOn       []string
	Misfire        string
	Rules
}

// Rules are the fields that are stored together, as JSON.
type Rules struct {
	Period      string     `json:"period"`
	Hours       string     `json:"hours"`
	Weekdays    []string   `json:"weekdays"`
	Calendars   []Calendar `json:"calendars"`
	Compat      string     `json:"compat"`
	MissingHour string     `json:"missing_hour"`
}

// ReadRules decodes what is stored. SQL checks only its outline, so there may be anything in a calendar.
func ReadRules(stored []byte) (r Rules, err error) {
	if stored == nil {
		return r, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&r)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return r, fmt.Errorf(`%s cannot be a %s: write a calendar like {"dates": ["2027-12-25"], "month_days": [1], "during": "22:00-06:00"}`,
			wrong.Field, wrong.Value)
	}
	if err != nil {
		return r, fmt.Errorf("a calendar has an %s: use dates, annual, month_days, weekdays, during, outside, cron and zone",
			strings.TrimPrefix(err.Error(), "json: "))
	}
	return r, nil
}

func (s Spec) checkRules() error {
	switch {
	case s.Compat != "" && s.Compat != Quartz:
		return fmt.Errorf("compat is %.40q: use quartz, or leave it out", s.Compat)
	case s.MissingHour != "" && s.MissingHour != missingHourLater && s.MissingHour != missingHourSkip:
		return fmt.Errorf("missing_hour is %.40q: use later or skip", s.MissingHour)
	case s.MissingHour != "" && (s.Period == "" || s.Compat == ""):
		return errors.New("missing_hour needs period, and compat quartz")
	case len(s.Calendars) > maxCalendars:
		return fmt.Errorf("it has more than %d calendars: join some", maxCalendars)
	}
	return nil
}

// HasWindow reports whether the interval starts anew on each day.
func (s Spec) HasWindow() bool { return s.Hours != "" || len(s.Weekdays) > 0 }
