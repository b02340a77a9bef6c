-- One row for each broken promise, once a run has come to rest: the rule, and the job that shows it.
with history as materialized (
    select e.*, j.capability, j.tenant,
           lag(e.type, 1, '') over job as previous,
           lag(e.worker) over job as previous_worker,
           count(*) filter (where e.type = 'started') over job as starts,
           count(*) filter (where e.type = 'replayed') over job as replays
    from sluice.events e join sluice.jobs j on j.id = e.job_id
    where e.type not in ('stale', 'signalled')
    window job as (partition by e.job_id order by e.id)
),
life as materialized (
    select j.id, j.capability, j.state, j.reason, j.tenant, j.order_key, j.input, j.output, j.worker, j.attempts, j.schedule,
           j.cause, j.start_by, j.finished_at, j.parent_id, j.group_key,
           j.capability in ('resumed', 'order', 'rush order') as keeps_steps, h.*
    from sluice.jobs j join (
        select job_id, count(*) filter (where type = 'started') as starts, min(id) filter (where type = 'started') as began,
               array_agg(type order by id) filter (where type in ('succeeded', 'faulted', 'cancelled')) as endings, max(replays) as replays,
               max(id) filter (where type in ('succeeded', 'faulted', 'cancelled')) as ended,
               count(*) filter (where type = 'interrupted') as interruptions,
               count(*) filter (where type = 'errored') as errors, count(*) filter (where reason = 'outage') as misses
        from history group by job_id) h on h.job_id = j.id
),
-- A report may also end an assignment that is between attempts.
legal (previous, next, if_reported) as (values
    ('',            '{enqueued}'::text[], false),
    ('enqueued',    '{started,faulted,cancelled}', false),
    ('started',     '{succeeded,declined,failed,expired,errored,awaiting,interrupted,suspended,cancelled}', false),
    ('suspended',   '{started,cancelled}', false),
    ('awaiting',    '{succeeded,declined,failed,expired,cancelled}', false),
    ('awaiting',    '{errored}', true),
    ('declined',    '{started,faulted,cancelled}', false),
    ('failed',      '{started,faulted,cancelled}', false),
    ('expired',     '{started,faulted,cancelled}', false),
    ('errored',     '{started,faulted,cancelled}', false),
    ('errored',     '{succeeded,declined,failed,expired}', true),
    ('interrupted', '{recovered,faulted,cancelled}', false),
    ('interrupted', '{succeeded,declined,failed,expired,errored}', true),
    ('recovered',   '{started,awaiting,succeeded,declined,failed,expired,cancelled}', false),
    ('faulted',     '{replayed}', false),
    ('cancelled',   '{replayed}', false),
    ('replayed',    '{started,faulted,cancelled}', false)
),
-- Children and grandchildren, which is as deep as orders go.
descent as (
    select c.id, a.id as ancestor from life c join life p on p.id = c.parent_id
    cross join lateral (values (p.id), (p.parent_id)) a (id) where a.id is not null
),
usage as (
    select c.job_id, c.capability, c.worker,
           sum(c.change) over (partition by c.worker order by c.id) as of_worker,
           sum(c.change) over (partition by c.capability order by c.id) as in_all,
           sum(c.change) over (partition by c.capability, c.tenant order by c.id) as of_tenant
    from (select u.*, j.capability, j.tenant from under_way u join sluice.jobs j on j.id = u.job_id) c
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
from sluice.jobs j where j.schedule is null and j.id not in (select c.child from sluice.child c) and not exists (select from promise p where p.job_id = j.id and p.what = 'enqueued')
union all
select 'a job is not final exactly once', id from life where endings[replays + 1:] is distinct from array[state]
union all
select 'a job stayed held or kept its place', id
from sluice.any_job where state = 'held' or hold is not null or finished_at is not null and (slot is not null or has_turn)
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
                          and l.id not in (select d.id from descent d join promise p on p.job_id = d.ancestor where p.what = 'cancelling')
    when 'faulted' then case split_part(l.reason, ':', 1)
        when 'dependency' then l.id not in (select f.id from family f where f.parent_state <> 'succeeded')
        -- This has rules of its own.
        when 'start_by' then false
        -- A death while the job is claimed for recovery counts, and leaves no event. Two may come before it is a suspect.
        when 'crash_loop' then l.interruptions < 3
        else l.input ->> 'trouble' is distinct from 'doom' end
    end
union all
select 'a cancel or report was taken and then lost', l.id
from promise p join life l on l.id = p.job_id
where 'cancelled' <> all(coalesce(l.endings, '{}')) and (p.what = 'cancelled' or p.what = 'reported' and l.output is distinct from p.output)
union all
select 'a replay was taken and then lost', l.id
from promise p join life l on l.id = p.job_id
where p.what = 'replayed' and (l.replays = 0 or l.state = 'cancelled')
union all
select 'a pulled result was taken and then lost', l.id
from call c join life l on l.id = c.job_id
where c.method = 'success' and l.state <> 'cancelled' and (l.state, l.attempts) <> ('succeeded', c.attempt)

union all
select 'an event may not follow the one before', h.job_id
from history h
-- An interrupted attempt may end itself until its owner has answered.
where not (h.capability in ('resumed', 'order', 'rush order') and h.previous = 'interrupted' and h.type in ('suspended', 'succeeded'))
  -- A retirement ends an assignment between attempts.
  and (h.type, h.reason, h.previous in ('interrupted', 'errored', 'suspended')) is distinct from ('expired', 'the worker was retired', true)
  -- An awaited probe that expires is an error, which costs its job nothing.
  and (h.previous, h.type, h.reason like '%as a probe of a worker that was down') is distinct from ('awaiting', 'errored', true)
  and not exists (select from legal l where l.previous = h.previous and h.type = any(l.next)
                  and (not l.if_reported or exists (select from sluice.outside_report r where r.job_id = h.job_id)
                       -- The report of an error is not kept.
                       or h.type = 'errored' and h.reason in ('outage', 'mishap') and h.backend in ('remote', 'sluice:pull')))
union all
select 'an event is not of the latest attempt', job_id
from history
where type <> 'replayed' and (coalesce(attempt, 0) <> starts or type <> 'started' and starts > 0 and worker <> previous_worker)
union all
select 'attempts does not count the starts', id from life where attempts <> starts
union all
select 'an outcome was retried', s.job_id
from history s join history o on o.job_id = s.job_id and o.worker = s.worker and o.replays = s.replays and o.id < s.id
where s.type = 'started' and o.type in ('declined', 'failed', 'expired')
union all
select 'an interrupted job changed worker', job_id
from history where type = 'started' and previous = 'recovered' and worker <> previous_worker
  and (job_id, attempt - 1) not in (select d.job_id, d.attempt from diversion d)
union all
select 'a started job left its worker against its policy', d.job_id
from diversion d join sluice.any_job j on j.id = d.job_id left join sluice.capability c on c.name = j.capability
where c.policy ->> 'on_error' is distinct from 'reroute'
union all
select 'a row was committed that is no legal combination', job_id from illegal_row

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
where h.type = 'recovered' and h.backend not in ('local', 'sluice:pull') and not exists (
    select from call c where (c.method, c.job_id, c.attempt, c.backend) = ('recover', h.job_id, h.attempt, h.backend))
union all
select 'one attempt was executed twice', job_id from call where method = 'execute' group by job_id, attempt having count(*) > 1
union all
-- A job that was diverted or replayed may come back to the same worker, in a new assignment.
select 'an idempotency key changed', c.job_id
from (select c.job_id, c.worker, c.key, max(d.attempt) as since
      from call c
      left join (select job_id, attempt from diversion union all select job_id, starts from history where type = 'replayed') d
          on d.job_id = c.job_id and d.attempt < c.attempt
      where c.key <> '' group by c.job_id, c.worker, c.key, c.attempt) c
group by c.job_id, c.worker, c.since having count(distinct c.key) > 1
union all
select 'a job key changed, is missing or is shared', job_id
from (select job_id, job_key, count(*) over (partition by job_id) as keys, count(*) over (partition by job_key) as jobs
      from call group by job_id, job_key) k
where keys > 1 or jobs > 1 or job_key = ''

union all
select 'a job faulted for an outage', id from life where state = 'faulted' and reason like '%outage' and input ->> 'trouble' is distinct from 'doom'
union all
-- A fault counts though a replay made it good. A bug fails an order on every worker, but no error lasts.
select 'a job faulted for a passing error', h.job_id
from history h join life l on l.id = h.job_id
where l.keeps_steps and h.type = 'faulted' and split_part(h.reason, ':', 1) not in ('crash_loop', 'start_by')
  and (l.input ->> 'trouble', h.previous, h.replays) is distinct from ('bug', 'failed', 0)
  and (l.input ->> 'trouble', h.previous, h.replays) is distinct from ('bug', 'expired', 0)
union all
select 'a job paid for its first miss', l.id from life l join sluice.any_job j on j.id = l.id where l.misses > 0 and j.errors >= l.errors
  and not exists (select from history h where h.job_id = l.id and h.worker <> l.worker)
union all
select 'a paused worker started a job', job_id from paused_start
union all
-- A first attempt that met an outage was no start.
select 'a job started after its start_by', s.job_id
from history s join life l on l.id = s.job_id
where s.type = 'started' and s.at > l.start_by
  and (s.attempt = 1 or s.attempt = 2 and s.job_id in (select h.job_id from history h where h.attempt = 1 and h.reason = 'outage'))
union all
select 'a job faulted as late, and was not', id
from life where cause = 'start_by' and state = 'faulted' and (finished_at > start_by is not true or starts > misses)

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
select 'the concurrency of a worker was exceeded', u.job_id from usage u join worker_bound b using (worker) where u.of_worker > nullif(b.concurrency, 0)
union all
select 'the rate of a worker was exceeded', s.job_id
from (select h.job_id, b.period, h.at - lag(h.at, b.rate) over (partition by h.worker order by h.at) as took
      from history h join worker_bound b using (worker) where h.type = 'started' and b.rate > 0) s
where s.took < s.period
union all
select 'the concurrency of a key was exceeded', job_id from key_start where in_use > nullif(concurrency, 0)
union all
select 'the rate of a key was exceeded', job_id from key_start where spent > nullif(rate, 0)
union all
select 'a paused key started a job', job_id from key_grant where concurrency is null
union all
select 'an order key overlapped or went out of order', k.id
from (select id, began, max(coalesce(ended, 9e18)) over (
          partition by tenant, order_key order by id rows between unbounded preceding and 1 preceding) as free
      from life where order_key is not null) k
where k.began < k.free
union all
select 'a child started early', id from family where began is not null and (parent_state <> 'succeeded' or began < parent_ended)

union all
select 'a finished step ran again', r.job_id
from call k join call r on r.job_id = k.job_id and r.method = 'run ' || substr(k.method, 6) and r.attempt > k.attempt
where k.method like 'kept %'
union all
select 'a signal was lost', l.id
from promise p join life l on l.id = p.job_id
where p.what = 'signalled' and l.state not in ('cancelled', 'faulted')
  and not exists (select from sluice.steps s where s.job_id = l.id and s.result = to_jsonb(l.id) and s.kind = 'signal')
union all
-- A job has an entry for each step of its checkpoint, and one for its completion.
select 'a transactional write is missing, or there twice', l.id
from life l left join sluice.checkpoint c on c.job_id = l.id
left join (select job_id, array_agg(entry order by entry) as entries from ledger group by job_id) w on w.job_id = l.id
where l.capability = 'resumed'
  and coalesce(w.entries, '{}') <> array(select generate_series(0, case when l.state = 'succeeded' then 3 else coalesce(c.checkpoint::integer, 0) - 1 end))
union all
select 'a completion left a stale event', l.id
from life l join sluice.event e on (e.job_id, e.attempt, e.type) = (l.id, l.attempts, 'stale')
where l.capability = 'resumed' and l.state = 'succeeded'
union all
select 'a parent did not spawn once, or went on early', l.id
from life l left join (select group_key, count(*) as jobs, max(ended) as ended from life group by 1) c on c.group_key = 'of ' || l.id
where l.keeps_steps and l.state = 'succeeded' and (c.jobs = 2 and c.ended < l.ended) is not true
union all
select 'a child was doubled', max(id) from life where group_key like 'of %' group by group_key having count(*) > 2
union all
select 'a cancel did not reach a child', c.id
from descent d join life c on c.id = d.id join life a on a.id = d.ancestor where a.state = 'cancelled' and c.finished_at is null
union all
select 'a replay did not bring a child back', c.id
from life c join life p on p.id = c.parent_id where p.state = 'succeeded' and c.state = 'cancelled'
