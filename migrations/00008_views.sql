-- The public views. They call no function of Sluice's, so that reading one needs only SELECT on it.

-- +goose Up
-- +goose StatementBegin
-- Private: due jobs that no live node accepts.
create view sluice.unserved_jobs as
select j.id, j.capability, j.tenant, j.due_at
from sluice.job j
where j.finished_at is null and j.state <> 'running' and j.due_at <= now()
  and (j.hold = 'unserved' or not exists (
      select from sluice.live_serving s
      where s.capability = j.capability and (s.tenants = '{}' or j.tenant = any(s.tenants))
        and case when j.terms is null then s.worker <> all(coalesce(j.tried, '{}'))
                 else s.worker = j.worker and (coalesce(s.diverted ->> j.tenant, s.backend) = j.backend
                                               or not j.interrupted and j.state <> 'awaiting') end))
  and (j.hold is null or j.hold in ('unserved', 'limit'));

create view sluice.unserved as
select u.capability, u.tenant, count(*) as jobs, min(u.due_at) as oldest
from sluice.unserved_jobs u
group by u.capability, u.tenant;

create view sluice.jobs as
select j.id, j.capability, j.tenant, j.state,
       case
       when j.finished_at is not null or j.state = 'running' then j.reason
       when j.hold = 'parents' then 'after: waiting for ' || coalesce(
           (select 'job ' || d.parent from sluice.dependency d where d.child = j.id and d.status <> 'met' limit 1), 'its parents')
       when j.hold = 'order' then 'order_key: ' || coalesce(
           (select 'behind job ' || nullif(h.id, j.id) from sluice.job h
            where h.tenant = j.tenant and h.order_key = j.order_key and h.ended_as is null
            order by h.has_turn desc, h.id limit 1), 'next in line')
       when j.hold = 'limit' and exists (select from sluice.paused_capability p where p.name = j.capability offset 0)
           then 'paused: the capability is paused'
       when exists (select from sluice.unserved_jobs u where u.id = j.id offset 0) then 'unserved: ' || case
           when j.terms is not null then format('waiting for worker %s, which no live node serves', to_json(j.worker))
           when j.tried is not null then 'waiting for a worker that has not tried it: ' || coalesce(
               (select string_agg(to_json(o.worker)::text, ', ' order by o.worker) from sluice.offer o
                where o.capability = j.capability and o.worker <> all(j.tried) and (o.tenants = '{}' or j.tenant = any(o.tenants))),
               'none') || '; start it, or retire it with `scheduler workers retire`'
           else 'no live node accepts this capability for this tenant' end
       when j.hold = 'limit' then 'limit: ' || coalesce(
           (select 'waiting under ' || concat_ws(', ', 'concurrency ' || c.concurrency, 'per_tenant ' || c.per_tenant,
                'rate ' || c.rate || '/' || trim_scale(extract(epoch from c.rate_period)) || 's', case when c.fair then 'fair turns' end)
            from sluice.capability c where c.name = j.capability and c.limited), 'about to be released')
       when j.interrupted then 'interrupted: waiting for its backend to say what to do'
       when j.state = 'queued' and j.errors > 0 and j.due_at > now() then 'retry: waiting after an error'
       end as reason,
       j.input, j.output, j.worker, j.attempts, j.key, j.group_key, j.schedule, j.run_at, j.created_at, j.finished_at,
       j.priority::integer as priority, j.order_key,
       case when j.has_parents then array(select d.parent from sluice.dependency d where d.child = j.id order by d.parent) end as after,
       case when j.state in ('queued', 'awaiting') then j.due_at end as next_at,
       j.ended_as as final_state
from sluice.job j;

create view sluice.events as
select e.id, e.job_id, e.type, e.attempt, e.worker, e.backend, e.node, e.reason, e.detail, e.at
from sluice.event e
union all
select j.enqueued_event, j.id, 'enqueued', null, null, null, null, null, null, j.created_at
from sluice.job j
union all
select j.started_event, j.id, 'started', j.attempts, j.worker, j.backend, j.node, null, null, j.started_at
from sluice.job j where j.started_event is not null
union all
select j.succeeded_event, j.id, 'succeeded', j.attempts, j.worker, j.backend, j.node, null, null, j.finished_at
from sluice.job j where j.succeeded_event is not null;

create view sluice.groups as
select j.tenant, j.group_key, count(*) as jobs,
       count(*) filter (where j.state = 'queued') as queued,
       count(*) filter (where j.state = 'held') as held,
       count(*) filter (where j.state = 'running') as running,
       count(*) filter (where j.state = 'awaiting') as awaiting,
       count(*) filter (where j.state = 'succeeded') as succeeded,
       count(*) filter (where j.state = 'faulted') as faulted,
       count(*) filter (where j.state = 'cancelled') as cancelled
from sluice.job j
where j.group_key is not null
group by j.tenant, j.group_key;

create view sluice.workers as
select o.worker as name, o.capability, o.backend,
       (select count(*) from sluice.live_serving s where s.worker = o.worker and s.capability = o.capability)::integer as live_nodes,
       o.tenants, o.priority, o.cooling_until
from sluice.offer o;

create view sluice.nodes as
select p.node as name, p.id as process, p.renewed_at + p.lease > now() as live, p.draining, p.started_at, p.renewed_at, p.lease,
       array(select distinct s.worker from sluice.serving s where s.process = p.id order by s.worker) as workers
from sluice.process p;

create view sluice.capabilities as
select n.name, p.name is not null as paused,
       coalesce(c.policy ->> 'on_decline', 'reroute') as on_decline,
       coalesce(c.policy ->> 'on_failure', 'reroute') as on_failure,
       coalesce(c.policy ->> 'on_expired', 'reroute') as on_expired,
       coalesce(c.policy ->> 'on_error', 'fault') as on_error,
       coalesce((c.policy -> 'max_reroute_attempts')::integer, 3) as max_reroute_attempts,
       c.concurrency, c.per_tenant, c.rate, c.rate_period, coalesce(c.fair, false) as fair
from (select name from sluice.capability union select capability from sluice.offer union select name from sluice.paused_capability) n
left join sluice.capability c on c.name = n.name
left join sluice.paused_capability p on p.name = n.name;
-- +goose StatementEnd

-- +goose Down
drop view sluice.capabilities, sluice.nodes, sluice.workers, sluice.groups, sluice.events, sluice.jobs, sluice.unserved,
    sluice.unserved_jobs;
