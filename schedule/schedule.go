// Package schedule turns cron expressions, intervals and single times into jobs.
//
// Schedules live in PostgreSQL. Each time at which one is due is a slot, and a
// slot becomes at most one job however many nodes run or crash: the job and
// the move to the next slot commit together. Only the database's clock decides
// what is due.
//
// A [Client] creates and manages schedules. Every node fires them.
package schedule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/internal/plumbing/timing"
	"github.com/sluice/sluice/jobs"
)

// ErrInvalid is wrapped by every error that refuses a schedule's definition.
var ErrInvalid = errors.New("invalid schedule")

// Misfire says what becomes of slots that passed while nothing could fire them.
// A schedule has misfired when its oldest due slot is over a minute late, or
// over two seconds late with the next one due as well.
type Misfire string

// The misfire policies.
const (
	MisfireOnce    Misfire = "once"     // one job, for the latest due slot
	MisfireSkip    Misfire = "skip"     // no job
	MisfireCatchUp Misfire = "catch_up" // a job for each of the latest 1,000 slots
)

// Overlap says what a slot does while an earlier job of its schedule is unfinished.
type Overlap string

// The overlap policies.
const (
	OverlapAllow Overlap = "allow" // its job runs beside the earlier one
	OverlapSkip  Overlap = "skip"  // it makes no job
	OverlapQueue Overlap = "queue" // its job waits for the earlier one
)

const minInterval = 10 * time.Millisecond

// Schedule defines when to enqueue a job. Set exactly one of Cron, Every, Period and At.
type Schedule struct {
	// Name identifies the schedule within its tenant.
	Name string
	// Tenant defaults to "default".
	Tenant string

	// Capability is the kind of job to enqueue.
	Capability string
	// Input is each job's input, encoded as JSON. It defaults to {}.
	Input any
	// Priority runs from 1 (first) to 4. It defaults to 2.
	Priority int
	// GroupKey is given to each job. Cancelling the group deletes the schedule too.
	GroupKey string
	// Limits are named by each job.
	Limits []jobs.Limit
	// Tags are given to each job.
	Tags jobs.Tags
	// Timeout, if set, limits each attempt of each job, as [jobs.WithTimeout] does.
	Timeout time.Duration

	// Cron is a Unix or Quartz expression; see [github.com/sluice/sluice/schedule/cron].
	Cron string
	// Every is the time between slots, 10 ms at least. They count from StartAt,
	// or else from the schedule's creation, so a late job shifts no later one.
	Every time.Duration
	// At is the only slot of a one-shot schedule. It may be in the past.
	At time.Time
	// Zone is the time zone of all that names a date or a time of day. It defaults to UTC.
	Zone string

	// StartAt and EndAt, if set, are the earliest and the latest time for a slot.
	StartAt, EndAt time.Time
	// MaxFires, if set, ends the schedule once that many slots have become jobs.
	MaxFires int64
	// ExceptOn lists dates, written like 2027-12-25, that have no slots.
	ExceptOn []string

	// Misfire defaults to [MisfireOnce].
	Misfire Misfire
	// Overlap defaults to [OverlapAllow].
	Overlap Overlap
	// OrderKey, with [OverlapQueue], makes the jobs take turns with all others
	// that have this order key. By default they wait only for each other.
	OrderKey string
	// Condition names a [Condition] to ask before each firing.
	Condition string

	// SucceedWithin, if set, is how soon after each slot its job must have succeeded. A slot that has not is late, whatever the reason.
	SucceedWithin time.Duration
	// OnMiss is a capability that gets one job for each late slot, with a [Miss] as its input.
	OnMiss string

	// Period is the time between slots in a calendar's units, like "1 month" or "2 weeks". They count as
	// those of Every do, and keep their time of day. A month that is too short has its slot on its last day.
	Period string
	// Hours, like "08:30-17:30", and Weekdays, like MON-FRI, make Every start
	// anew on each of those days at the first time, and go on up to the second.
	Hours    string
	Weekdays []string
	// Calendars list more times that have no slots.
	Calendars []Calendar
	// Compat and MissingHour are for a schedule that must fire just as it did in Quartz.
	Compat      Compat
	MissingHour MissingHour
}

// Slots returns the first n slots later than after, or fewer if the schedule ends before that. It
// does not count them against MaxFires. Without a StartAt, an interval counts from after.
func (s Schedule) Slots(after time.Time, n int) ([]time.Time, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	t, err := timing.New(s.spec(), after, time.Time{})
	if err != nil {
		return nil, err
	}
	return t.Between(after, timing.EndOfTime, n), nil
}

// Validate reports what is wrong with the schedule, as far as that shows
// without a database. Its error wraps [ErrInvalid].
func (s Schedule) Validate() error {
	if err := s.check(); err != nil {
		return fmt.Errorf("%w %q: %w", ErrInvalid, s.Name, err)
	}
	return nil
}

func (s Schedule) check() error {
	kinds := 0
	for _, set := range []bool{s.Cron != "", s.Every != 0, s.Period != "", !s.At.IsZero()} {
		if set {
			kinds++
		}
	}
	switch {
	case s.Name == "":
		return errors.New("it needs a name")
	case s.Capability == "":
		return errors.New("it needs a capability")
	case kinds != 1:
		return errors.New("give exactly one of cron, every and at, or else period")
	case s.Every != 0 && (s.Every < minInterval || s.Every > timing.MaxInterval):
		return fmt.Errorf("every is %v: it must be between 10 ms and 100 years", s.Every)
	case s.Priority < 0 || s.Priority > 4:
		return fmt.Errorf("priority is %d: it runs from 1 (first) to 4", s.Priority)
	case s.SucceedWithin != 0 && (s.SucceedWithin < time.Millisecond || s.SucceedWithin > timing.MaxInterval):
		return fmt.Errorf("succeed_within is %v: it must be between 1 ms and 100 years", s.SucceedWithin)
	case s.Timeout != 0 && (s.Timeout < time.Millisecond || s.Timeout > timing.MaxInterval):
		return fmt.Errorf("timeout is %v: it must be between 1 ms and 100 years", s.Timeout)
	case s.OnMiss != "" && s.SucceedWithin == 0:
		return errors.New("on_miss needs succeed_within, which says when a slot is late")
	case s.MaxFires < 0:
		return fmt.Errorf("max_fires is %d: give at least 1, or leave it out for no limit", s.MaxFires)
	case !s.EndAt.IsZero() && s.EndAt.Before(s.StartAt):
		return errors.New("end_at is before start_at")
	case s.OrderKey != "" && s.Overlap != OverlapQueue:
		return errors.New("order_key needs overlap queue")
	}
	switch s.Misfire {
	case "", MisfireOnce, MisfireSkip, MisfireCatchUp:
	default:
		return fmt.Errorf("misfire is %q: use once, skip or catch_up", s.Misfire)
	}
	switch s.Overlap {
	case "", OverlapAllow, OverlapSkip, OverlapQueue:
	default:
		return fmt.Errorf("overlap is %q: use allow, skip or queue", s.Overlap)
	}
	if err := cmp.Or(jobs.ValidateLimits(s.Limits), s.Tags.Validate()); err != nil {
		return err
	}
	if _, err := s.encodeInput(); err != nil {
		return err
	}
	_, err := timing.New(s.spec(), time.Time{}, time.Time{})
	return err
}

func (s Schedule) encodeInput() (string, error) {
	if raw, ok := s.Input.(json.RawMessage); s.Input == nil || ok && len(raw) == 0 {
		return "{}", nil
	}
	encoded, err := storable.Marshal(s.Input)
	if err != nil {
		return "", fmt.Errorf("its input %w", err)
	}
	return string(encoded), nil
}
