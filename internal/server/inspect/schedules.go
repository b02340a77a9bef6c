package inspect

import (
	"context"
	"time"

	"github.com/sluice/sluice/jobs"
)

// TroubledSchedule is invalid, has a slot that is overdue, or else is failing.
type TroubledSchedule struct {
	Name, Tenant string
	// Reason is cut at 300 characters.
	Reason  string
	Invalid bool
	Late    time.Duration
}

// TroubledSchedules lists those that are invalid, and then those that are later than late, latest first.
// One that waits for its own line to empty is not late.
// Only a node works out a schedule's first slot, so while there is none it counts as due from the start.
func TroubledSchedules(ctx context.Context, db DB, late time.Duration, limit int) ([]TroubledSchedule, error) {
	return collect[TroubledSchedule](ctx, db, `
		select s.name, s.tenant, coalesce(left(s.reason, 300), '') as reason, s.state = 'invalid' as invalid,
		       case when s.state = 'active' then now() - due else '0' end as late
		from sluice.schedules s,
		     coalesce(s.next_fire_at, case when not exists (select from sluice.nodes where live) then s.timed_from end) due
		where s.state = 'invalid' or s.state = 'active' and due < now() - $1::interval
		      and (s.compat is null or not starts_with(coalesce(s.reason, ''), 'waiting for an earlier job'))
		order by invalid desc, late desc, s.tenant, s.name limit $2`, late, limit)
}

// FailingSchedules lists those with a late slot, a faulted job or a slot that no node fired. Each reason says which. It needs the node's profile.
func FailingSchedules(ctx context.Context, db DB, limit int) ([]TroubledSchedule, error) {
	return collect[TroubledSchedule](ctx, db, `
		select s.name, s.tenant, r.reason, false as invalid, interval '0' as late
		from sluice.schedules s, concat_ws(', ',
			case when s.late_slot is not null then 'a slot has not succeeded in time' end,
			(select 'a job has faulted' from sluice.fault f where f.schedule = s.name and f.tenant = s.tenant limit 1),
			(select 'no node fired some slots' from sluice.missed_slots m where m.schedule = s.name and m.tenant = s.tenant and m.cause = 'down' limit 1)) r (reason)
		where s.troubled and r.reason <> '' order by s.late_slot, s.tenant, s.name limit $1`, limit)
}

// LapsedSchedule has slots that someone should deal with.
type LapsedSchedule struct {
	Name, Tenant string
	// LateSlot is the oldest that is past succeed_within and has not succeeded.
	LateSlot *time.Time
	// Down counts those that no node was there to fire.
	Down int64
}

// LapsedSchedules lists those with a late slot, and then those with slots that no node fired.
func LapsedSchedules(ctx context.Context, db DB, limit int) ([]LapsedSchedule, error) {
	return collect[LapsedSchedule](ctx, db, `
		select s.name, s.tenant, s.late_slot, coalesce(m.down, 0) as down
		from sluice.schedules s left join (
			select tenant, schedule as name, sum(coalesce(slots, 1))::bigint as down from sluice.missed_slots where cause = 'down' group by 1, 2) m using (tenant, name)
		where s.late_slot is not null or m.down > 0
		order by s.late_slot, s.tenant, s.name limit $1`, limit)
}

// SlotSpan is a stretch of a schedule's slots that made no job.
type SlotSpan struct {
	ScheduleName
	Since, Until time.Time
	Slots        int64
	Cause        string
}

// MissedSpans returns the latest five spans of each schedule, with those that no node fired first.
func MissedSpans(ctx context.Context, db DB, named []ScheduleName) ([]SlotSpan, error) {
	tenants, names := splitNames(named)
	return collect[SlotSpan](ctx, db, withNames+`
		select n.tenant, n.name, m.since, m.until, coalesce(m.slots, 0) as slots, m.cause
		from named n, lateral (
			select * from sluice.missed_slots m where m.tenant = n.tenant and m.schedule = n.name order by m.cause <> 'down', m.since desc limit 5) m`, tenants, names)
}

// ScheduleName tells a schedule from all others.
type ScheduleName struct{ Tenant, Name string }

// withNames makes the table named of the two arguments that splitNames returns.
const withNames = `with named (tenant, name) as (select * from unnest($1::text[], $2::text[])) `

func splitNames(all []ScheduleName) (tenants, names []string) {
	for _, n := range all {
		tenants, names = append(tenants, n.Tenant), append(names, n.Name)
	}
	return tenants, names
}

// PausedSchedules returns those of the named that are paused, which the state of an invalid one does not tell. It needs the node's profile.
func PausedSchedules(ctx context.Context, db DB, named []ScheduleName) ([]ScheduleName, error) {
	tenants, names := splitNames(named)
	return collect[ScheduleName](ctx, db, withNames+`
		select t.tenant, t.name from named n join sluice.timetable t using (tenant, name) where t.paused`, tenants, names)
}

// Runs sums up the jobs of one schedule that are still kept, however they were fired.
type Runs struct {
	ScheduleName
	// These are counted no further than one beyond [MostRuns].
	Jobs, Faulted int64
	// Last is the newest job.
	Last   int64
	LastAt time.Time
	State  jobs.State
	// Ended is the newest job that is final, if there is one. Reason is on one line.
	Ended   int64
	EndedAs jobs.State
	Reason  string
}

// MostRuns is how many of a schedule's jobs are counted.
const MostRuns = 100

// Of the ended jobs that have yet to move to the history, which are many only after an upgrade, it looks at the latest.
const runsSQL = withNames + `,
	unmoved as materialized (
		select j.* from unnest('{succeeded,faulted,cancelled}'::text[]) e (state), lateral (
			select j.id, j.tenant, j.schedule from sluice.job j where j.ended_as = e.state order by j.finished_at desc limit 1000) j
		where j.schedule is not null)
	select n.tenant, n.name, r.jobs, r.last, l.created_at at time zone 'UTC' as last_at, l.state,
	       (select count(*) from (select from sluice.fault f where f.schedule = n.name and f.tenant = n.tenant limit $3::int) f) as faulted,
	       coalesce(r.ended, 0) as ended, coalesce(e.state, '') as ended_as, coalesce(sluice.error_line(e.reason), '') as reason
	from named n
	cross join lateral (
		select least(count(*), $3) as jobs, max(j.id) as last, max(j.id) filter (where j.ended) as ended
		from (select j.id, false from sluice.job j where j.tenant = n.tenant and j.schedule = n.name and j.finished_at is null
		      union all
		      select u.id, true from unmoved u where u.tenant = n.tenant and u.schedule = n.name
		      union all
		      (select h.id, true from sluice.history h where h.tenant = n.tenant and h.schedule = n.name order by h.id desc limit $3)) j (id, ended)) r
	cross join lateral (select j.created_at, j.state from sluice.any_job j where j.id = r.last limit 1) l
	left join lateral (select j.state, j.reason from sluice.any_job j where j.id = r.ended limit 1) e on true`

// ScheduleRuns leaves out the schedules that have no job. It needs the node's profile.
func ScheduleRuns(ctx context.Context, db DB, named []ScheduleName) ([]Runs, error) {
	tenants, names := splitNames(named)
	return collect[Runs](ctx, db, runsSQL, tenants, names, MostRuns+1)
}
