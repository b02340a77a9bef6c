-- One row for each broken promise, once a run has come to rest: the rule, and the job that shows it.
with history as materialized (
    select e.*, j.capability, j.tenant,
           lag(e.type, 1, '') over job as previous,
           lag(e.worker) over job as previous_worker,
           count(*) filter (where e.type = 'started') over job as starts
    from sluice.events e join sluice.jobs j on j.id = e.job_id
    where e.type <> 'stale'
    window job as (partition by e.job_id order by e.id)
),
life as materialized (
    select j.id, j.state, j.reason, j.tenant, j.order_key, j.input, j.output, j.worker, j.attempts, j.schedule, h.*
    from sluice.jobs j join (
        select job_id, count(*) filter (where type = 'started') as starts, min(id) filter (where type = 'started') as began,
               array_agg(type) filter (where type in ('succeeded', 'faulted', 'cancelled')) as endings,
               max(id) filter (where type in ('succeeded', 'faulted', 'cancelled')) as ended,
               count(*) filter (where type = 'interrupted') as interruptions
        from history group by job_id) h on h.job_id = j.id
),
-- A report may also end an assignment that is between attempts.
legal (previous, next, if_reported) as (values
    ('',            '{enqueued}'::text[], false),
    ('enqueued',    '{started,faulted,cancelled}', false),
    ('started',     '{succeeded,declined,failed,expired,errored,awaiting,interrupted,cancelled}', false),
    ('awaiting',    '{succeeded,declined,failed,expired,cancelled}', false),
    ('declined',    '{started,faulted,cancelled}', false),
    ('failed',      '{started,faulted,cancelled}', false),
    ('expired',     '{started,faulted,cancelled}', false),
    ('errored',     '{started,faulted,cancelled}', false),
    ('errored',     '{succeeded,declined,failed,expired}', true),
    ('interrupted', '{recovered,faulted,cancelled}', false),
    ('interrupted', '{succeeded,declined,failed,expired}', true),
    ('recovered',   '{started,awaiting,succeeded,declined,failed,expired,cancelled}', false)
),
-- An interrupted attempt may still be going on outside, so it counts until its owner has answered.
under_way as (
    select h.id, h.job_id, h.capability, h.tenant,
           (h.type in ('started', 'awaiting', 'interrupted') or h.type = 'recovered' and h.reason <> 'run again')::integer as now
    from history h join bound b using (capability)
),
usage as (
    select c.job_id, c.capability,
           sum(c.change) over (partition by c.capability order by c.id) as in_all,
           sum(c.change) over (partition by c.capability, c.tenant order by c.id) as of_tenant
    from (select u.*, u.now - lag(u.now, 1, 0) over (partition by u.job_id order by u.id) as change from under_way u) c
),
family as (
    select c.id, c.began, p.state as parent_state, p.ended as parent_ended
    from sluice.dependency d join life c on c.id = d.child join life p on p.id = d.parent
),
-- Cron schedules here fire each second.
slot as (
    select j.id, j.run_at, s.last_fire_at, s.fired, s.timed_from, coalesce(s.every, '1 second') as step,
           lag(j.run_at) over line as before, lead(j.run_at) over line as after, row_number() over line as number
    from sluice.jobs j join sluice.schedules s on s.name = j.schedule
    window line as (partition by s.name order by j.run_at)
)

select 'a committed job is missing', p.job_id
from promise p where p.what = 'enqueued' and not exists (select from sluice.jobs j where j.id = p.job_id)
union all
select 'a job exists that was never committed', j.id
from sluice.jobs j where j.schedule is null and not exists (select from promise p where p.job_id = j.id and p.what = 'enqueued')
union all
select 'a job is not final exactly once', id from life where endings is distinct from array[state]
union all
select 'a job stayed held or kept its place', id
from sluice.job where state = 'held' or hold is not null or finished_at is not null and (slot is not null or has_turn)
union all
select 'a ticket is left', coalesce((args -> 'job')::bigint, 0) from sluice.river_job
union all
select 'a job ended otherwise than its input asks', l.id
from life l
where case l.state
    when 'succeeded' then l.input ->> 'trouble' = 'doom'
                          or (l.output -> 'job', l.output ->> 'worker') is distinct from (to_jsonb(l.id), l.worker)
                          or (l.output -> 'attempt')::integer <> l.attempts
    when 'cancelled' then l.id not in (select p.job_id from promise p where p.what = 'cancelling')
    when 'faulted' then case split_part(l.reason, ':', 1)
        when 'dependency' then l.id not in (select f.id from family f where f.parent_state <> 'succeeded')
        -- A death while the job is claimed for recovery counts, and leaves no event. Two may come before it is a suspect.
        when 'crash_loop' then l.interruptions < 3
        else l.input ->> 'trouble' is distinct from 'doom' end
    end
union all
select 'a cancel or report was taken and then lost', l.id
from promise p join life l on l.id = p.job_id
where l.state <> 'cancelled' and (p.what = 'cancelled' or p.what = 'reported' and l.output is distinct from p.output)

union all
select 'an event may not follow the one before', h.job_id
from history h
where not exists (select from legal l where l.previous = h.previous and h.type = any(l.next)
                  and (not l.if_reported or exists (select from sluice.outside_report r where r.job_id = h.job_id)))
union all
select 'an event is not of the latest attempt', job_id
from history where coalesce(attempt, 0) <> starts or type <> 'started' and starts > 0 and worker <> previous_worker
union all
select 'attempts does not count the starts', id from life where attempts <> starts
union all
select 'an outcome was retried', s.job_id
from history s join history o on o.job_id = s.job_id and o.worker = s.worker and o.id < s.id
where s.type = 'started' and o.type in ('declined', 'failed', 'expired')
union all
select 'an interrupted job changed worker', job_id
from history where type = 'started' and previous = 'recovered' and worker <> previous_worker

union all
select 'a backend saw what was not its own', c.job_id
from call c
where c.method <> 'abandon' and not exists (
    select from history h
    where (h.job_id, h.attempt, h.backend, h.worker) = (c.job_id, c.attempt, c.backend, c.worker)
      and h.type = case c.method when 'recover' then 'interrupted' else 'started' end)
union all
select 'a backend saw what was not its own', c.job_id
from call c
where c.method = 'abandon' and not exists (select from history h where (h.job_id, h.backend) = (c.job_id, c.backend))
union all
select 'an interruption was answered without its owner', h.job_id
from history h
where h.type = 'recovered' and h.backend <> 'local' and not exists (
    select from call c where (c.method, c.job_id, c.attempt, c.backend) = ('recover', h.job_id, h.attempt, h.backend))
union all
select 'one attempt was executed twice', job_id from call where method = 'execute' group by job_id, attempt having count(*) > 1
union all
select 'an idempotency key changed', job_id from call where key <> '' group by job_id, worker having min(key) <> max(key)

union all
select 'a slot has no job, or two', id
from slot
where run_at - before <> step
   or before is null and run_at > timed_from + step
   or after is null and (run_at, number) <> (last_fire_at, fired)
union all
select 'a slot has no job, or two', 0 from sluice.schedules s where not exists (select from sluice.jobs j where j.schedule = s.name)

union all
select 'concurrency was exceeded', u.job_id from usage u join bound b using (capability) where u.in_all > nullif(b.concurrency, 0)
union all
select 'per_tenant was exceeded', u.job_id from usage u join bound b using (capability) where u.of_tenant > nullif(b.per_tenant, 0)
union all
select 'the rate was exceeded', s.job_id
from (select h.job_id, b.period, h.at - lag(h.at, b.rate) over (partition by h.capability order by h.at) as took
      from history h join bound b using (capability) where h.type = 'started' and b.rate > 0) s
where s.took < s.period
union all
select 'an order key overlapped or went out of order', k.id
from (select id, began, max(coalesce(ended, 9e18)) over (
          partition by tenant, order_key order by id rows between unbounded preceding and 1 preceding) as free
      from life where order_key is not null) k
where k.began < k.free
union all
select 'a child started early', id from family where began is not null and (parent_state <> 'succeeded' or began < parent_ended)
