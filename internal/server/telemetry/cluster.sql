-- The gauges of jobs and schedules. $1 is how many unfinished jobs to look at, and $2 the label for
-- capabilities that only jobs name. A job with $3 errors keeps erring. The cost does not grow with the number of jobs.
with recursive
known as (
    select name from sluice.capability union select capability from sluice.offer),
labels as (
    select name as label from known union select $2::text),

-- The capabilities that have unfinished jobs, found by hopping along the index.
hop (name, n) as (
    select min(capability), 1 from sluice.job where finished_at is null
    union all
    select (select min(j.capability) from sluice.job j where j.finished_at is null and j.capability > h.name), h.n + 1
    from hop h where h.name is not null and h.n <= 500),
busy as (
    select name from hop where name is not null
    union
    select k.name from known k
    where (select min(j.id) from sluice.job j where j.finished_at is null and j.capability = k.name) is not null),
share as (
    select greatest($1::bigint / greatest(count(*), 1), 1) as jobs from busy),

-- Each has an equal share of the budget, spent on its oldest jobs, so that one backlog hides no other.
-- A range in place of an equality leaves only one index that gives the order.
backlog as materialized (
    select coalesce(k.name, $2) as label, c.*
    from busy b
    left join known k using (name)
    cross join share
    cross join lateral (
        select count(*) filter (where j.state = 'queued') as queued,
               count(*) filter (where j.state = 'held') as held,
               count(*) filter (where j.state = 'running') as running,
               count(*) filter (where j.state = 'awaiting') as awaiting,
               count(*) filter (where j.due) as due,
               count(*) filter (where j.errors >= $3::integer) as erring,
               min(j.due_at) filter (where j.due) as oldest,
               count(*) = share.jobs as truncated,
               max(j.id) as last
        from (select j.id, j.state, j.errors, j.due_at, j.due_at <= now() and (j.state = 'queued' or j.hold in ('limit', 'room', 'unserved')) as due
              from sluice.job j
              where j.finished_at is null and j.capability between b.name and b.name
              order by j.capability, j.id limit share.jobs) j) s
    cross join lateral (
        select s.*, count(*) as unserved from sluice.unserved_jobs u where u.capability = b.name and u.id <= s.last) c),
faulted as (
    select coalesce(k.name, $2) as label, count(*) as jobs
    from (select capability as name from sluice.job
          where ended_as = 'faulted' and finished_at > now() - interval '15 minutes'
          order by finished_at desc limit $1 / 10) f
    left join known k using (name)
    group by 1)

select g.key, g.labels, coalesce(g.value, 0) as value
from labels l
cross join lateral (
    select sum(queued) as queued, sum(held) as held, sum(running) as running, sum(awaiting) as awaiting, sum(due) as due,
           min(oldest) as oldest, sum(unserved) as unserved, sum(erring) as erring, bool_or(truncated) as truncated
    from backlog b where b.label = l.label) b
cross join lateral (values
    ('jobs', array[l.label, 'queued'], b.queued::float8),
    ('jobs', array[l.label, 'held'], b.held),
    ('jobs', array[l.label, 'running'], b.running),
    ('jobs', array[l.label, 'awaiting'], b.awaiting),
    ('due', array[l.label], b.due),
    ('oldest', array[l.label], extract(epoch from now() - b.oldest)),
    ('unserved', array[l.label], b.unserved),
    ('erring', array[l.label], b.erring),
    ('truncated', array[l.label], (b.truncated or l.label = $2 and exists (select from hop where n > 500 and name is not null))::integer),
    ('faulted', array[l.label], (select f.jobs from faulted f where f.label = l.label)),
    ('paused', array[l.label], (select 1 from sluice.paused_capability p where p.name = l.label))) g (key, labels, value)
union all
select 'held', array[w.worker], (select count(*) from sluice.held_tenants h where h.worker = w.worker)
from (select distinct worker from sluice.offer) w
union all
select 'invalid', '{}', count(*) from (select state from sluice.schedules limit $1) s where state = 'invalid'
union all
select 'lag', '{}', greatest(extract(epoch from now() - min(due_at)), 0)
from sluice.timetable where due_at is not null and condition is null
