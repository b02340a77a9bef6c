-- The public views call no function of Sluice's, so that reading one needs only SELECT on it.

create view sluice.unserved_jobs as
select t.id, t.capability, t.tenant, t.due_at
from sluice.takers t
where t.finished_at is null and t.state <> 'running' and t.due_at <= now()
  and (t.hold = 'unserved' or (t.hold is null or t.hold in ('limit', 'room')) and t.live = '{}');
comment on view sluice.unserved_jobs is
    'Private: due jobs that no live node accepts.';

create view sluice.unserved as
select u.capability, u.tenant, count(*) as jobs, min(u.due_at) as oldest
from sluice.unserved_jobs u
group by u.capability, u.tenant;
comment on view sluice.unserved is
    'Due work that no live node accepts, by capability and tenant.';

-- The reason starts with the cause, but for that of a lone worker's timeout. Both are worked out only for a query that reads them.
create view sluice.jobs as
select j.id, j.capability, j.tenant, j.state,
       case when j.finished_at is not null then j.reason else (select w.cause || ': ' || w.detail from sluice.wait w where w.id = j.id) end as reason,
       j.input, j.output, j.worker, j.attempts, j.key, j.group_key, j.schedule, j.run_at, j.created_at, j.finished_at,
       j.priority::integer as priority, j.order_key,
       case when j.has_parents then array(select d.parent from sluice.dependency d where d.child = j.id order by d.parent) end as after,
       case when j.state in ('queued', 'awaiting') then nullif(j.due_at, '9999-12-31 00:00:00Z') end as next_at,
       j.ended_as as final_state,
       case when j.finished_at is null then (select w.cause from sluice.wait w where w.id = j.id)
            when j.state = 'faulted' and j.reason like 'timeout:%' then 'reroutes_exhausted' else split_part(j.reason, ':', 1) end as cause,
       case when j.hold in ('parents', 'order') or j.yielded_as = 'children' and j.finished_at is null
                then (select b.blocked_by from sluice.blocker b where b.id = j.id)
            when j.has_parents and j.state = 'faulted'
                then (select d.parent from sluice.dependency d where d.child = j.id and d.status = 'broken' limit 1) end as blocked_by,
       case when j.has_parents then case when j.after_ended then 'ended' else 'succeeded' end end as after_mode, j.debounce_key, j.fault_of,
       j.start_by,
       (select p.progress from sluice.progress p
        where p.job_id = j.id and p.assignment = j.assignment and (j.terms is not null or j.finished_at is not null)) as progress,
       extract(epoch from j.timeout)::float8 as timeout_seconds,
       (select o.parent from sluice.own_child o where o.child = j.id limit 1) as parent_id,
       j.limits, j.tags
from sluice.any_job j;
comment on view sluice.jobs is
    'Every retained job, with why it waits or why it faulted. Columns that are not listed here are as enqueued.

- `state`: `queued`, `held`, `running`, `awaiting`, or the final `succeeded`, `faulted`, `cancelled`.
- `final_state`: the state once it is final, and null until then. Filter by this one to use an index.
- `cause` of a wait: `after`, `order_key`, `paused`, `limit`, `unserved`, `interrupted`, `retry`, `unavailable` (its worker is down), `worker_paused` or `worker_limit`. By the job''s own call: `sleep`, `snooze`, `signal` or `children`.
- `cause` of a fault: `policy`, `reroutes_exhausted`, `retries_exhausted`, `crash_loop`, `dependency` or `start_by`. A job that was cancelled with an ancestor has `parent`.
- `reason`: the cause, and then the details for people to read. That of a lone worker''s timeout starts with `timeout`.
- `blocked_by`: the job that it waits for, or on whose account it faulted.
- `output`: what a succeeded job gave.
- `progress`: what it last reported, as `{"done", "total", "message"}`.
- `worker`, `attempts`: the worker of the latest attempt, and how many have started on all workers.
- `tags`: its own and those that it inherited, or null. An index serves `tags @> ''{"customer": "c-17"}''`.
- `parent_id`: the job that spawned it, while that is kept. `sluice.children` finds a job''s children quickly.
- `fault_of`: the job for whose fault `on_fault` added it.
- `schedule`, `run_at`: the schedule that fired it, and its slot or earliest start.
- `next_at`: when a queued job is due, or an awaiting one is next looked at.
- `created_at`, `finished_at`: when it was enqueued, and when it became final.

`cause` and `reason` take milliseconds to plan, so prepare a query that names them and runs often. Before you read them for thousands of jobs, `set jit = off`.';

create view sluice.events as
select e.id, e.job_id, e.type, e.attempt, e.worker, e.backend, e.node, e.reason, e.detail, e.at, e.actor
from sluice.event e
union all
select j.enqueued_event, j.id, 'enqueued', null, null, null, null, null, null, j.created_at,
       case when j.schedule is not null then (select a.actor from sluice.act a where a.job_id = j.id and a.action = 'fire_schedule' limit 1) end
from sluice.any_job j
union all
select j.started_event, j.id, 'started', j.attempts, j.worker, j.backend, j.node, null, null, j.started_at, null
from sluice.any_job j where j.started_event is not null
union all
select j.succeeded_event, j.id, 'succeeded', j.attempts, j.worker, j.backend, j.node, null, null, j.finished_at, null
from sluice.any_job j where j.succeeded_event is not null;
comment on view sluice.events is
    'Each job''s history, in order of id. Filter by job_id, since any other search reads every job.

- `type`: `enqueued`, `started`, `awaiting`, `succeeded`, `declined`, `failed`, `expired`, `errored`, `interrupted`, `recovered`, `suspended`, `signalled`, `stale`, `faulted`, `cancelled` or `replayed`.
- `attempt`, `worker`, `backend`, `node`: which attempt it was about, and where that ran. `backend` is `local`, `sluice:pull`, or an external worker''s own name.
- `reason`, `detail`: the worker''s or Sluice''s explanation, and JSON such as a partial or late output.
- `actor`: who cancelled, replayed or signalled the job, or fired its schedule by hand.';

create view sluice.groups as
select j.tenant, j.group_key, count(*) as jobs,
       count(*) filter (where j.state = 'queued') as queued,
       count(*) filter (where j.state = 'held') as held,
       count(*) filter (where j.state = 'running') as running,
       count(*) filter (where j.state = 'awaiting') as awaiting,
       count(*) filter (where j.state = 'succeeded') as succeeded,
       count(*) filter (where j.state = 'faulted') as faulted,
       count(*) filter (where j.state = 'cancelled') as cancelled
from sluice.any_job j
where j.group_key is not null
group by j.tenant, j.group_key;
comment on view sluice.groups is
    'Each group''s jobs, counted by state.';
