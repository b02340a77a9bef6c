package inspect

import (
	"context"
	"time"
)

// MaxDependants is as far as a job's dependants are counted.
const MaxDependants = 1000

// maxDescendants is how many of a job's descendants are looked at.
const maxDescendants = 200_000

// Standing is what bears on a job that is unfinished, or has faulted with steps to undo, beyond its [Story].
type Standing struct {
	// Paused says that its capability is.
	Paused bool
	// Deadline is when the attempt that is under way expires.
	Deadline *time.Time
	// Dependants counts the unfinished jobs that would fault if it were cancelled: those that run after it, after its children, or after one another.
	Dependants int64
	// Children counts the unfinished descendants that its cancel would stop. MoreChildren says that the tree was too large to count whole.
	Children     int64
	MoreChildren bool
	// Undos counts the steps that its cancel would undo.
	Undos int64
}

// ReadStanding returns the zero value for any other job. It needs the node's profile.
func ReadStanding(ctx context.Context, db DB, job int64) (Standing, error) {
	return collectOne[Standing](ctx, db, `
		with recursive root as (
		    select id, state, capability from sluice.any_job where id = $1 and (finished_at is null or state = 'faulted' and sluice.has_undos(id))),
		tree (id) as (
		    select id from root
		    union
		    select c.child from tree t cross join lateral (select o.child from sluice.own_child o where o.parent = t.id and not o.detached offset 0) c),
		below as (
		    select t.id, exists (select from sluice.job k where k.id = t.id and k.finished_at is null offset 0) as open
		    from (select id from tree where id <> $1 limit $3) t),
		ending (id) as (
		    select id from root where state <> 'faulted' union select id from below where open
		    union
		    select d.child from ending e cross join lateral (
		        select d.child from sluice.dependency d
		        where d.parent = e.id and (select c.finished_at is null and c.after_ended is null from sluice.job c where c.id = d.child) offset 0) d)
		select exists (select from sluice.paused_capability p where p.name = j.capability and j.state <> 'faulted') as paused,
		       case when j.state in ('running', 'awaiting') then sluice.deadline_of(j.id) end at time zone 'UTC' as deadline,
		       (select count(*) from (select from ending e where e.id <> $1 and e.id not in (select id from below) limit $2) waiting) as dependants,
		       b.open as children, b.seen = $3 as more_children,
		       (select count(*) from sluice.undo u where u.job_id = j.id and u.undone_by is null) as undos
		from (select count(*) filter (where open) as open, count(*) as seen from below) b left join root j on true`, job, MaxDependants, maxDescendants)
}

// Bound is one limit that a job is under, with how much of it is in use.
type Bound struct {
	// Limit and Key are those of a named limit, and Worker is set for a worker's. With none of them it is the capability's.
	Limit, Key, Worker string
	// Setting is concurrency, per_tenant or rate. Period is a rate's.
	Setting          string
	Period           time.Duration
	Used, Most, Cost int64
}

// Full reports whether it has no room for the job.
func (b Bound) Full() bool { return b.Used+b.Cost > b.Most }

const boundsSQL = `
	select case when n.name like 'sluice:%' then '' else n.name end as limit, n.key, n.worker, b.setting, b.period, coalesce(b.used, 0) as used, b.most, n.cost
	from sluice.job j cross join lateral (
		select turn, name, key, cost, '' as worker from sluice.needs(j.limits, j.tenant, j.capability, (select c.per_tenant from sluice.capability c where c.name = j.capability), null, null)
		union all
		select 200, 'sluice:worker', w, 1, w from sluice.takers t, unnest(t.live) w where t.id = j.id) n
	cross join lateral sluice.limit_of(n.name, n.key) l
	left join lateral (select u.in_use, u.spent from sluice.limits u where (u.name, u.key) = (n.name, n.key) offset 0) u on true
	cross join lateral (values
		(case when n.name like 'sluice:tenant:%' then 'per_tenant' else 'concurrency' end, interval '0', u.in_use, l.concurrency),
		('rate', l.rate_period, u.spent, l.rate)) b (setting, period, used, most)
	where j.id = $1 and b.most is not null
	order by n.worker, n.turn, b.setting`

// Bounds lists a waiting job's limits, its capability's, and those of the workers that could take it. It needs the node's profile.
func Bounds(ctx context.Context, db DB, job int64) ([]Bound, error) {
	return collect[Bound](ctx, db, boundsSQL, job)
}
