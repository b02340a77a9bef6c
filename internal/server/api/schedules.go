package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

func (s *Server) scheduleOperations() {
	handle(s, operation{"list-schedules", "GET /v1/schedules", auth.Read, "List schedules, by tenant and name"}, s.listSchedules)
	handle(s, operation{"get-schedule", "GET /v1/schedules/{name}", auth.Read, "Get a schedule"}, s.getSchedule)
	handle(s, operation{"put-schedule", "PUT /v1/schedules/{name}", auth.Admin, "Create or replace a schedule"}, s.putSchedule)
	handle(s, operation{"delete-schedule", "DELETE /v1/schedules/{name}", auth.Admin, "Delete a schedule"}, s.deleteSchedule)
	handle(s, operation{"pause-schedule", "POST /v1/schedules/{name}/pause", auth.Admin, "Pause a schedule"}, s.changeSchedule(`select sluice.pause_schedule($1, $2)`))
	handle(s, operation{"resume-schedule", "POST /v1/schedules/{name}/resume", auth.Admin, "Resume a schedule"}, s.changeSchedule(`select sluice.resume_schedule($1, $2)`))
	handle(s, operation{"fire-schedule", "POST /v1/schedules/{name}/fire", auth.Admin, "Enqueue a schedule's job now"}, s.fireSchedule)
	handle(s, operation{"list-missed-slots", "GET /v1/schedules/{name}/missed", auth.Read, "List the slots that made no job"}, s.listMissed)
	handle(s, operation{"backfill-schedule", "POST /v1/schedules/{name}/backfill", auth.Admin, "Make a job for each missed slot of a span"}, s.backfill)
	handle(s, operation{"dismiss-slots", "POST /v1/schedules/{name}/dismiss", auth.Admin, "Forget the missed and late slots of a span"}, s.dismissSlots)
}

// Timetable has the arguments of sluice.define_schedule. It is exported so that huma sees its fields where it is embedded.
type Timetable struct {
	Capability string          `json:"capability" doc:"The kind of work of its jobs."`
	Input      json.RawMessage `json:"input,omitempty" doc:"Each job's input. Default: {}."`
	Priority   *int            `json:"priority,omitempty" minimum:"1" maximum:"4" doc:"Each job's. 1 goes first. Default: 2."`
	GroupKey   label           `json:"group_key,omitempty" doc:"Given to each job. Cancelling the group deletes the schedule."`
	Limits     []namedLimit    `json:"limits,omitempty" maxItems:"8" doc:"Named by each job."`
	Tags       jobs.Tags       `json:"tags,omitempty" maxProperties:"16" doc:"Given to each job."`
	Cron       string          `json:"cron,omitempty" doc:"A Unix or Quartz expression. Give exactly one of cron, every, period and at."`
	Every      string          `json:"every,omitempty" doc:"The time between slots, like 90s or 1h30m, from 10ms. They count from start_at, or else from the schedule's creation."`
	At         string          `json:"at,omitempty" format:"date-time" doc:"The only slot, which may be past."`
	Zone       string          `json:"zone,omitempty" doc:"Of all that names a date or a time of day. Default: UTC."`
	StartAt    string          `json:"start_at,omitempty" format:"date-time" doc:"The earliest time for a slot."`
	EndAt      string          `json:"end_at,omitempty" format:"date-time" doc:"The latest time for a slot."`
	MaxFires   int64           `json:"max_fires,omitempty" doc:"The schedule is done once so many slots have become jobs. Default: no end."`
	ExceptOn   []string        `json:"except_on,omitempty" maxItems:"10000" doc:"Dates, like 2027-12-25, that have no slots."`
	Misfire    string          `json:"misfire,omitempty" enum:"once,skip,catch_up" doc:"What missed slots get: a job for the latest, none, or one each for up to 1,000. Default: once."`
	Overlap    string          `json:"overlap,omitempty" enum:"allow,skip,queue" doc:"What a slot does while an earlier job is unfinished. Default: allow."`
	OrderKey   label           `json:"order_key,omitempty" doc:"With overlap queue, its jobs also take turns with all others that have this key."`
	Condition  label           `json:"condition,omitempty" doc:"The name of a condition in the nodes' configuration."`

	SucceedWithin *span `json:"succeed_within,omitempty" doc:"How soon after each slot its job must have succeeded."`
	OnMiss        label `json:"on_miss,omitempty" doc:"A capability that gets a job for each slot that is past succeed_within."`
	Timeout       *span `json:"timeout,omitempty" doc:"Of each attempt of each job."`

	Period      string              `json:"period,omitempty" doc:"Like 1 month, 2 weeks or 3 days. Slots keep their time of day."`
	Hours       string              `json:"hours,omitempty" doc:"Like 08:30-17:30. With it, every starts anew each day."`
	Weekdays    []string            `json:"weekdays,omitempty" maxItems:"10000" doc:"The days on which every runs, each like SAT or MON-FRI."`
	Calendars   []schedule.Calendar `json:"calendars,omitempty" maxItems:"50" doc:"Times that have no slots."`
	Compat      string              `json:"compat,omitempty" enum:"quartz" doc:"Work out times as Quartz does."`
	MissingHour string              `json:"missing_hour,omitempty" enum:"later,skip" doc:"With period and compat: what to do on a day that lacks the hour."`
}

func (t Timetable) schedule(tenant, name string) (schedule.Schedule, error) {
	priority, priorityErr := parsePriority(t.Priority)
	limits, limitsErr := parseLimits(t.Limits)
	at, atErr := parseTime("at", t.At)
	startAt, startErr := parseTime("start_at", t.StartAt)
	endAt, endErr := parseTime("end_at", t.EndAt)
	every, everyErr := time.ParseDuration(cmp.Or(t.Every, "0"))
	if everyErr != nil {
		everyErr = fmt.Errorf("every is %.40q: write it like 90s or 1h30m", t.Every)
	}
	return schedule.Schedule{
		Name: name, Tenant: tenant, Capability: t.Capability, Input: t.Input, Priority: priority, GroupKey: string(t.GroupKey),
		Cron: t.Cron, Every: every, At: at, Zone: t.Zone, StartAt: startAt, EndAt: endAt, MaxFires: t.MaxFires, ExceptOn: t.ExceptOn,
		Misfire: schedule.Misfire(t.Misfire), Overlap: schedule.Overlap(t.Overlap), OrderKey: string(t.OrderKey), Condition: string(t.Condition),
		Period: t.Period, Hours: t.Hours, Weekdays: t.Weekdays, Calendars: t.Calendars, Limits: limits, Tags: t.Tags,
		SucceedWithin: t.SucceedWithin.orDefault(), OnMiss: string(t.OnMiss), Timeout: t.Timeout.orDefault(),
		Compat: schedule.Compat(t.Compat), MissingHour: schedule.MissingHour(t.MissingHour),
	}, cmp.Or(priorityErr, atErr, startErr, endErr, everyErr, limitsErr)
}

type scheduleStatus struct {
	Name   string `json:"name" doc:"Unique within the tenant."`
	Tenant string `json:"tenant" doc:"Whom its jobs are for."`
	Timetable
	State      schedule.State `json:"state" enum:"active,paused,done,invalid" doc:"Only an active schedule fires."`
	Reason     string         `json:"reason,omitempty" doc:"Why it is invalid or done, why its last slot made no job, or what holds up its current one."`
	NextFireAt time.Time      `json:"next_fire_at,omitzero" doc:"The next slot, if there is one."`
	LastFireAt time.Time      `json:"last_fire_at,omitzero" doc:"The last slot that became a job."`
	Upcoming   []time.Time    `json:"upcoming,omitempty" doc:"The next five slots. Not in a listing."`
	Fired      int64          `json:"fired" doc:"How many slots became jobs since its timing last changed."`
	Missed     int64          `json:"missed" doc:"How many slots made no job and have not been dealt with."`
	LateSlot   time.Time      `json:"late_slot,omitzero" doc:"The oldest slot that is past succeed_within and has not succeeded."`
	Troubled   bool           `json:"troubled" doc:"It is invalid or overdue, or has a late slot, a faulted job or a slot that no node was there to fire."`
	Declared   bool           `json:"declared" doc:"It comes from a node's configuration."`
	CreatedAt  time.Time      `json:"created_at" doc:"When it was first defined."`
}

func newScheduleStatus(s schedule.Status) scheduleStatus {
	t := Timetable{
		Capability: s.Capability, Priority: &s.Priority, GroupKey: label(s.GroupKey), Cron: s.Cron, At: formatTime(s.At), Zone: s.Zone,
		StartAt: formatTime(s.StartAt), EndAt: formatTime(s.EndAt), MaxFires: s.MaxFires, ExceptOn: s.ExceptOn,
		Misfire: string(s.Misfire), Overlap: string(s.Overlap), OrderKey: label(s.OrderKey), Condition: label(s.Condition), Limits: showLimits(s.Limits), Tags: s.Tags,
		Period: s.Period, Hours: s.Hours, Weekdays: s.Weekdays, Calendars: s.Calendars, Compat: string(s.Compat), MissingHour: string(s.MissingHour),
	}
	t.SucceedWithin, t.OnMiss, t.Timeout = showSpan(s.SucceedWithin), label(s.OnMiss), showSpan(s.Timeout)
	if s.Every != 0 {
		t.Every = s.Every.String()
	}
	return scheduleStatus{
		Name: s.Name, Tenant: s.Tenant, Timetable: t, State: s.State, Reason: s.Reason,
		NextFireAt: s.NextFireAt.UTC(), LastFireAt: s.LastFireAt.UTC(), Fired: s.Fired, Declared: s.Declared, CreatedAt: s.CreatedAt.UTC(),
		Missed: s.Missed, LateSlot: s.LateSlot.UTC(), Troubled: s.Troubled,
	}
}

func showSpan(d time.Duration) *span {
	if d == 0 {
		return nil
	}
	return new(span(d))
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

type scheduleQuery struct {
	Tenant     string `query:"tenant" doc:"Only this tenant's. Default: all that the token allows."`
	Capability string `query:"capability" doc:"Only those that enqueue this kind of work."`
	GroupKey   string `query:"group_key" doc:"Only those of this group."`
	State      string `query:"state" enum:"active,paused,done,invalid" doc:"Only those in this state."`
	Limit      int    `query:"limit" minimum:"1" maximum:"1000" default:"100" doc:"The size of a page."`
	Cursor     string `query:"cursor" doc:"The next of the page before."`

	tenants tenants
}

type schedulePage struct {
	Schedules []scheduleStatus `json:"schedules" nullable:"false" doc:"Without their input."`
	Next      string           `json:"next,omitempty" doc:"The cursor of the following page. Absent on the last."`
}

func (s *Server) listSchedules(ctx context.Context, in *scheduleQuery) (schedulePage, error) {
	found, err := s.read.schedules.List(ctx, schedule.Filter{
		Tenant: in.Tenant, Tenants: in.tenants, Capability: in.Capability, GroupKey: in.GroupKey,
		State: schedule.State(in.State), Limit: in.Limit, Cursor: in.Cursor,
	})
	page := schedulePage{Schedules: make([]scheduleStatus, len(found.Schedules)), Next: found.Next}
	for i, status := range found.Schedules {
		page.Schedules[i] = newScheduleStatus(status)
	}
	return page, err
}

type schedulePath struct {
	Name   string    `path:"name" doc:"The schedule's."`
	Tenant oneTenant `query:"tenant"`
}

func (s *Server) getSchedule(ctx context.Context, in *schedulePath) (scheduleStatus, error) {
	found, err := s.read.schedules.Get(ctx, string(in.Tenant), in.Name)
	if err != nil {
		return scheduleStatus{}, err
	}
	status := newScheduleStatus(found)
	status.Input, _ = found.Input.(json.RawMessage)
	for _, slot := range found.Upcoming(5) {
		status.Upcoming = append(status.Upcoming, slot.UTC())
	}
	return status, nil
}

type schedulePut struct {
	Name   string    `path:"name" doc:"The schedule's, which is unique within its tenant."`
	Tenant oneTenant `query:"tenant"`
	Body   Timetable
}

func (s *Server) putSchedule(ctx context.Context, in *schedulePut) (scheduleStatus, error) {
	definition, err := in.Body.schedule(string(in.Tenant), in.Name)
	if err != nil {
		return scheduleStatus{}, invalid(err)
	}
	if err := s.writes.Run(ctx, locks.Patience, func(tx pgx.Tx) error { return s.schedules.PutTx(ctx, tx, definition) }); err != nil {
		return scheduleStatus{}, err
	}
	return s.getSchedule(ctx, &schedulePath{in.Name, in.Tenant})
}

func (s *Server) changeSchedule(sql string) func(context.Context, *schedulePath) (scheduleStatus, error) {
	return func(ctx context.Context, in *schedulePath) (scheduleStatus, error) {
		if _, err := call[bool](ctx, s, sql, in.Name, string(in.Tenant)); err != nil {
			return scheduleStatus{}, err
		}
		return s.getSchedule(ctx, in)
	}
}

func (s *Server) deleteSchedule(ctx context.Context, in *schedulePath) (change, error) {
	return change{true}, s.writes.Run(ctx, locks.Patience, func(tx pgx.Tx) error { return s.schedules.DeleteTx(ctx, tx, string(in.Tenant), in.Name) })
}

func (s *Server) fireSchedule(ctx context.Context, in *schedulePath) (jobID, error) {
	id, err := call[int64](ctx, s, `select coalesce(sluice.fire_schedule($1, $2), 0)`, in.Name, string(in.Tenant))
	switch {
	case sqlstate.Is(err, pgerrcode.ObjectInUse):
		err = fmt.Errorf("schedule %q: %w", in.Name, schedule.ErrOverlap)
	case err == nil && id == 0:
		err = fmt.Errorf("%w: %q in tenant %q", schedule.ErrNotFound, in.Name, in.Tenant)
	}
	return jobID{id}, err
}
