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
	// Dependants counts the unfinished jobs that would fault if it were cancelled.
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
		    select id, state, capability from sluice.job where id = $1 and (finished_at is null or state = 'faulted' and sluice.has_undos(id))),
		tree (id) as (
		    select id from root
		    union
		    select c.child from tree t cross join lateral (select o.child from sluice.own_child o where o.parent = t.id and not o.detached offset 0) c),
		below as (
		    select count(*) filter (where (select k.finished_at is null from sluice.job k where k.id = t.id)) as open, count(*) as seen
		    from (select id from tree where id <> $1 limit $3) t)
		select exists (select from sluice.paused_capability p where p.name = j.capability and j.state <> 'faulted') as paused,
		       case when j.state in ('running', 'awaiting') then sluice.deadline_of(j.id) end at time zone 'UTC' as deadline,
		       (select count(*) from (
		            select from sluice.dependency d
		            where d.parent = j.id and (select c.finished_at is null and c.after_ended is null from sluice.job c where c.id = d.child) limit $2) waiting) as dependants,
		       b.open as children, b.seen = $3 as more_children,
		       (select count(*) from sluice.undo u where u.job_id = j.id and u.undone_by is null) as undos
		from below b left join root j on true`, job, MaxDependants, maxDescendants)
}

// Bound is one limit that a job is under, with how much of it is in use.
type Bound struct {
	// Worker is empty for a limit of the capability.
	Worker string
	// Setting is concurrency, per_tenant or rate. Period is a rate's.
	Setting    string
	Period     time.Duration
	Used, Most int64
}

// Full reports whether it lets no more start.
func (b Bound) Full() bool { return b.Used >= b.Most }

const boundsSQL = `
	select '' as worker, b.setting, b.period, b.used, b.most
	from sluice.job j join sluice.capability c on c.name = j.capability and c.limited,
	     lateral (select count(*) as slots, count(*) filter (where s.tenant = j.tenant) as own, count(*) filter (where s.slot = 'offered') as offered
	              from sluice.slotted_jobs(c.name, c.unmarked) s where s.id <> j.id) u,
	     lateral (values ('concurrency', interval '0', u.slots, c.concurrency), ('per_tenant', '0', u.own, c.per_tenant),
	                     ('rate', c.rate_period, c.rate - sluice.starts_left(c, now()) + u.offered, c.rate)) b (setting, period, used, most)
	where j.id = $1 and b.most is not null
	union all
	select l.worker, b.setting, b.period, b.used, b.most
	from sluice.takers t join sluice.declared_limit l on l.worker = any(t.live),
	     lateral (values ('concurrency', interval '0', (select count(*) from sluice.used_slot s where s.worker = l.worker), l.concurrency),
	                     ('rate', l.rate_period, (select coalesce(sum(r.jobs), 0) from sluice.worker_start r
	                                              where r.worker = l.worker and r.at > now() - l.rate_period), l.rate)) b (setting, period, used, most)
	where t.id = $1 and b.most is not null
	order by 1, 2`

// Bounds lists the limits of a waiting job's capability, and of the workers that could take it. It needs the node's profile.
func Bounds(ctx context.Context, db DB, job int64) ([]Bound, error) {
	return collect[Bound](ctx, db, boundsSQL, job)
}
