package schedule

import (
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/sluice/sluice/internal/plumbing/timing"
)

// State is where a schedule stands.
type State string

// The states of a schedule.
const (
	StateActive  State = "active"
	StatePaused  State = "paused"
	StateDone    State = "done"    // it has no slot left, or has left its nodes' configuration
	StateInvalid State = "invalid" // its timing is bad, or no live node knows its condition
)

// Status is a stored schedule. Its Input is a [json.RawMessage].
type Status struct {
	Schedule
	State State
	// Reason says why the schedule is invalid or done, why its last slot made
	// no job, or what error holds up its current slot.
	Reason string
	// NextFireAt is the next slot, and LastFireAt the last that became a job. Each is zero if there is none.
	NextFireAt, LastFireAt time.Time
	// Fired counts the slots that became jobs since the timing last changed.
	Fired int64
	// Missed counts the slots that made no job and have not been dealt with; see [Client.Missed].
	Missed int64
	// LateSlot is the oldest slot that is past SucceedWithin and has not succeeded, or zero.
	LateSlot time.Time
	// Troubled is set if it is invalid or overdue, or has a late slot, a faulted job or a slot that no node was there to fire.
	Troubled bool
	// Declared is set for a schedule that came from a node's configuration.
	Declared  bool
	CreatedAt time.Time

	timedFrom time.Time
	// planned is the next slot as it is stored, from which an interval may take its phase.
	planned time.Time
}

// Upcoming returns the next n slots, or fewer if the schedule ends before
// that. Only an active schedule has any.
func (s Status) Upcoming(n int) []time.Time {
	if s.MaxFires > 0 {
		n = int(min(int64(n), s.MaxFires-s.Fired))
	}
	t, err := timing.New(s.spec(), s.timedFrom, s.planned)
	if err != nil || s.State != StateActive || s.NextFireAt.IsZero() || n <= 0 {
		return nil
	}
	return append([]time.Time{s.NextFireAt}, t.Between(s.NextFireAt, timing.EndOfTime, n-1)...)
}

const selectStatus = `
	select name, tenant, capability, input, priority, group_key, limits, tags,
	       cron, (extract(epoch from every) * 1e9)::bigint, at, zone, start_at, end_at, max_fires, to_jsonb(except_on),
	       misfire, overlap, order_key, condition,
	       state, reason, next_fire_at, last_fire_at, fired, declared, created_at, timed_from, now(),
	       jsonb_build_object('period', period, 'hours', hours, 'weekdays', weekdays, 'calendars', calendars,
	                          'compat', compat, 'missing_hour', missing_hour),
	       (extract(epoch from succeed_within) * 1e9)::bigint, on_miss, (extract(epoch from timeout) * 1e9)::bigint, missed, late_slot, troubled
	from sluice.schedules `

func scanStatus(row pgx.CollectableRow) (Status, error) {
	var (
		s             Status
		input, stored []byte
		now           time.Time
	)
	err := row.Scan(&s.Name, &s.Tenant, &s.Capability, &input, &s.Priority, text(&s.GroupKey), &s.Limits, &s.Tags,
		text(&s.Cron), (*zeronull.Int8)(&s.Every), moment(&s.At), &s.Zone, moment(&s.StartAt), moment(&s.EndAt),
		(*zeronull.Int8)(&s.MaxFires), &s.ExceptOn,
		&s.Misfire, &s.Overlap, text(&s.OrderKey), text(&s.Condition),
		&s.State, text(&s.Reason), moment(&s.NextFireAt), moment(&s.LastFireAt), &s.Fired, &s.Declared,
		&s.CreatedAt, &s.timedFrom, &now, &stored,
		(*zeronull.Int8)(&s.SucceedWithin), text(&s.OnMiss), (*zeronull.Int8)(&s.Timeout), &s.Missed, moment(&s.LateSlot), &s.Troubled)
	if err != nil {
		return Status{}, err
	}
	s.Input, s.planned = json.RawMessage(input), s.NextFireAt
	if s.readRules(stored) == nil && s.State == StateActive && s.NextFireAt.IsZero() {
		// No node has seen the schedule yet. This is the slot that one will find.
		if !s.At.IsZero() {
			now = s.At.Add(-timing.Instant)
		}
		if t, err := timing.New(s.spec(), s.timedFrom, time.Time{}); err == nil {
			s.NextFireAt, _ = t.Next(now)
		}
	}
	return s, nil
}

// text and moment scan NULL as the zero value.
func text(s *string) *zeronull.Text             { return (*zeronull.Text)(s) }
func moment(t *time.Time) *zeronull.Timestamptz { return (*zeronull.Timestamptz)(t) }
