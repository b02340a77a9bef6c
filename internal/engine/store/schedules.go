package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/timing"
	"github.com/sluice/sluice/schedule"
)

// DueSchedule is a stored schedule that needs a node's attention. Its version fences what is decided from it.
type DueSchedule struct {
	ID, Version  int64
	Name, Tenant string
	timing.Spec
	// Unreadable is what is wrong with its stored rules.
	Unreadable error
	// Input is read only for a condition.
	Input                 json.RawMessage
	TimedFrom, NextFireAt time.Time
	// PlanAfter is where to look for the next slot, if that is not known.
	PlanAfter time.Time
	Paused    bool
	// PausedAfter, if set, says that the slots after it and up to PlanAfter passed in a pause, and are yet to be recorded.
	PausedAfter time.Time
	// Asks is how often the condition was asked about this slot, this time included.
	Asks int
	// Now is by the database's clock.
	Now time.Time
}

// Firing is what to do with a [DueSchedule], in the form that sluice.advance_schedules takes.
type Firing struct {
	ID      int64           `json:"id"`
	Version int64           `json:"version"`
	Verdict ScheduleVerdict `json:"verdict"`
	Slots   []time.Time     `json:"slots,omitempty"`
	Next    time.Time       `json:"next,omitzero"` // zero: the schedule is done
	Reason  string          `json:"reason,omitempty"`
	Missed  []Gap           `json:"missed,omitempty"`
}

// Gap is a run of slots that make no job.
type Gap struct {
	timing.Run
	Cause string `json:"cause"`
}

// ScheduleVerdict is the kind of a [Firing].
type ScheduleVerdict string

// The verdicts on a schedule.
const (
	Advance ScheduleVerdict = "advance" // make jobs of Slots and move to Next
	PutOff  ScheduleVerdict = "retry"   // keep the slot, and come back to it
	Invalid ScheduleVerdict = "invalid"
)

// Refused returns a firing of the same schedule that makes no job.
func (f Firing) Refused(verdict ScheduleVerdict, cause error) Firing {
	return Firing{ID: f.ID, Version: f.Version, Verdict: verdict, Reason: text(cause.Error())}
}

// LookAtSchedules returns the time until an unconditional schedule needs attention, and those of the conditions that have one due.
func (s *Store) LookAtSchedules(ctx context.Context, conditions []string) (wait time.Duration, due []string, err error) {
	var seconds float64
	err = s.row(ctx, CallTimeout, `select seconds, due from sluice.look_at_timetable($1::text[])`, []any{conditions}, &seconds, &due)
	return time.Duration(max(seconds, 0) * float64(time.Second)), due, err
}

// DueSchedules returns unconditional schedules that are due, and any whose next slot is unknown: at most so many of each.
func (s *Store) DueSchedules(ctx context.Context, most int) ([]DueSchedule, error) {
	return s.readSchedules(ctx, `sluice.read_timetable($1)`, most)
}

// ClaimSchedule returns a due schedule of a condition, or nil, and keeps other nodes from it for a
// time. The claim lapses by itself, so a node that dies leaves nothing blocked.
func (s *Store) ClaimSchedule(ctx context.Context, condition string, hold time.Duration) (*DueSchedule, error) {
	due, err := s.readSchedules(ctx, `sluice.claim_from_timetable($1, make_interval(secs => $2))`, condition, hold.Seconds())
	if err != nil || len(due) == 0 {
		return nil, err
	}
	return &due[0], nil
}

func (s *Store) readSchedules(ctx context.Context, from string, args ...any) ([]DueSchedule, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	rows, _ := s.Pool.Query(ctx, `
		select id, version, name, tenant, case when asks > 0 then input end,
		       cron, (extract(epoch from every) * 1e9)::bigint, at, zone, start_at, end_at, to_jsonb(except_on),
		       misfire, timed_from, plan_after, next_fire_at, asks, now(), rules, paused, paused_after
		from `+from, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (d DueSchedule, err error) {
		var rules []byte
		err = row.Scan(&d.ID, &d.Version, &d.Name, &d.Tenant, (*[]byte)(&d.Input),
			(*zeronull.Text)(&d.Cron), (*zeronull.Int8)(&d.Every), (*zeronull.Timestamptz)(&d.At), &d.Zone,
			(*zeronull.Timestamptz)(&d.StartAt), (*zeronull.Timestamptz)(&d.EndAt), &d.ExceptOn,
			&d.Misfire, &d.TimedFrom, &d.PlanAfter, (*zeronull.Timestamptz)(&d.NextFireAt), &d.Asks, &d.Now, &rules,
			&d.Paused, (*zeronull.Timestamptz)(&d.PausedAfter))
		d.Rules, d.Unreadable = timing.ReadRules(rules)
		return d, err
	})
}

// Fire commits firings. If the database refuses them or takes too long, it halves
// them until the schedule at fault is alone, and puts that one off with the reason.
func (s *Store) Fire(ctx context.Context, firings []Firing) error {
	refusal, err := s.advanceSchedules(ctx, firings)
	if refusal == "" {
		return err
	}
	if half := len(firings) / 2; half > 0 {
		if err := s.Fire(ctx, firings[:half]); err != nil {
			return err
		}
		return s.Fire(ctx, firings[half:])
	}
	f := firings[0].Refused(PutOff, fmt.Errorf("its job was refused: %s", refusal))
	s.logger.WarnContext(ctx, "a schedule could not fire; trying again", "error", f.Reason)
	_, err = s.advanceSchedules(ctx, []Firing{f})
	return err
}

// advanceSchedules is one statement, so that no lock outlives a lost connection. An error that one of the schedules may have caused comes with a refusal.
func (s *Store) advanceSchedules(ctx context.Context, firings []Firing) (refusal string, err error) {
	encoded, err := json.Marshal(firings)
	if err != nil {
		return "", err
	}
	calling, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	conn, err := s.Pool.Acquire(calling)
	if err != nil {
		return "", err
	}
	defer conn.Release()
	_, err = connect.On(conn).Exec(calling, `select sluice.advance_schedules($1::text::jsonb)`, string(encoded))
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && (!Transient(err) || timedOut(err)) {
		refusal = refused.Message
	} else if timedOut(err) && ctx.Err() == nil {
		refusal = fmt.Sprint("the database gave no answer within ", CallTimeout)
	}
	return refusal, err
}

// FormerTimings returns at most so many timings that ended with slots overdue, as the schedules that they were.
func (s *Store) FormerTimings(ctx context.Context, most int) ([]DueSchedule, error) {
	return s.readSchedules(ctx, `sluice.read_former_timings($1)`, most)
}

// RecordFormerTiming records the slots that one of [Store.FormerTimings] missed, and forgets it.
func (s *Store) RecordFormerTiming(ctx context.Context, id int64, missed []Gap) error {
	encoded, err := json.Marshal(missed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	_, err = s.Pool.Exec(ctx, `select sluice.record_former_timing($1, $2::text::jsonb)`, id, string(encoded))
	return err
}

// JudgeSlots raises a page of the slots that have not succeeded in time, and reports whether there may be more.
func (s *Store) JudgeSlots(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, sweepTimeout, `select sluice.judge_slots()`)
}

// PurgeSlots deletes a page of the missed and late slots that are past their retention, and reports whether there may be more.
func (s *Store) PurgeSlots(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, sweepTimeout, `select sluice.purge_slots()`)
}

// DeclareSchedule puts a schedule as one from a node's configuration.
// It gives up with [locks.ErrBusy] rather than wait for an application's transaction.
func (s *Store) DeclareSchedule(ctx context.Context, declared schedule.Schedule) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return locks.NewLine(s.Pool).Run(ctx, 100*time.Millisecond, func(tx pgx.Tx) error {
		// This keeps it out of the record of operators' acts.
		if _, err := tx.Exec(ctx, `set local sluice.declaring = on`); err != nil {
			return err
		}
		if err := schedule.NewClient(s.Pool.Pool).PutTx(ctx, tx, declared); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `select sluice.mark_declared($1, $2)`, declared.Name, declared.Tenant)
		return err
	})
}

// AnnounceSchedules records the conditions that a process knows with its lease. It
// retires the schedules whose declarations have ended, and returns their names.
func (s *Store) AnnounceSchedules(ctx context.Context, process int32, conditions []string) (retired []string, err error) {
	return value[[]string](ctx, s, CallTimeout, `select sluice.announce_schedules($1, $2::text[])`, process, conditions)
}
