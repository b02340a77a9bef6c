package inspect

import (
	"context"
	"time"

	"github.com/sluice/sluice/jobs"
)

// TroubledSchedule is invalid, or else has a slot that is overdue.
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

// ScheduleRuns leaves out the schedules that have no job. It reads every job, and needs the node's profile.
func ScheduleRuns(ctx context.Context, db DB, named []ScheduleName) ([]Runs, error) {
	tenants, names := splitNames(named)
	return collect[Runs](ctx, db, withNames+`
		select r.tenant, r.name, r.jobs, r.faulted, r.last, l.created_at at time zone 'UTC' as last_at, l.state,
		       coalesce(r.ended, 0) as ended, coalesce(e.state, '') as ended_as, coalesce(sluice.error_line(e.reason), '') as reason
		from (select n.tenant, n.name, count(*) as jobs, count(*) filter (where j.ended_as = 'faulted') as faulted,
		             max(j.id) as last, max(j.id) filter (where j.ended_as is not null) as ended
		      from named n join sluice.any_job j on j.tenant = n.tenant and j.schedule = n.name group by 1, 2) r
		join sluice.any_job l on l.id = r.last left join sluice.any_job e on e.id = r.ended`, tenants, names)
}
