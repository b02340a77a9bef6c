create view sluice.blocker as
select j.id, case j.hold
    when 'parents' then (select d.parent from sluice.dependency d where d.child = j.id and d.status <> 'met' limit 1)
    when 'order' then (select nullif(h.id, j.id) from sluice.job h
                       where h.tenant = j.tenant and h.order_key = j.order_key and h.ended_as is null
                       order by h.has_turn desc, h.id limit 1)
    else (select k.child from sluice.joining k
          where k.parent = j.id and k.step = j.awaits and j.state <> 'running' and j.yielded = j.attempts and j.yielded_as = 'children'
            and j.terms is not null and j.due_at > now())
    end as blocked_by
from sluice.job j
where j.finished_at is null;
comment on view sluice.blocker is
    'Private: the job, if any, for which each unfinished job waits.';

-- Why each unfinished job waits. "Offset 0" keeps a look-up from being planned as a scan, or made twice.
create view sluice.wait as
select j.id, c.cause,
       case c.cause
       when 'after' then 'waiting for ' || coalesce((select 'job ' || b.blocked_by from sluice.blocker b where b.id = j.id), 'its parents')
       when 'order_key' then coalesce((select 'behind job ' || b.blocked_by from sluice.blocker b where b.id = j.id), 'next in line')
       when 'paused' then 'the capability is paused'
       when 'unserved' then case
           when j.terms is not null then format('waiting for worker %s, which no live node serves', to_json(j.worker))
           when j.tried is not null then 'waiting for a worker that has not tried it: ' || coalesce(
               (select string_agg(to_json(worker)::text, ', ') from sluice.takers t, unnest(t.catalogued) worker where t.id = j.id),
               'none') || '; start it, or retire it with `scheduler workers retire`'
           else 'no live node accepts this capability for this tenant' end
       when 'limit' then coalesce(
           (select case
                when l.name is null then format('%s is unknown: declare it, or call sluice.set_limit', to_json(q.name))
                when q.cost > least(l.concurrency, l.rate) then format('its cost of %s is more than %s can grant: %s', q.cost, t.key, t.bounds)
                when p.until = 'infinity' then t.key || ' is paused'
                when p.until > now() then format('%s is paused until %s', t.key, to_char(p.until at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'))
                else concat_ws(': ', 'waiting under ' || t.key, nullif(t.bounds, '')) end
            from sluice.limit_line q
            left join lateral (select * from sluice.limit_rule r where r.name = q.name and r.key in (q.key, '') and (r.source <> 'key' or r.key = q.key)
                               order by r.source <> 'key', r.source desc limit 1) l on true
            left join sluice.limit_pause p on (p.name, p.key) = (q.name, q.key),
            lateral (select format('%s, key %s', to_json(q.name), to_json(q.key)) as key,
                            concat_ws(', ', 'concurrency ' || l.concurrency, 'rate ' || l.rate || '/' || trim_scale(extract(epoch from l.rate_period)) || 's') as bounds) t
            where q.job_id = j.id and q.name <> 'sluice:capability'),
           (select 'waiting under ' || concat_ws(', ', 'concurrency ' || k.concurrency, 'per_tenant ' || k.per_tenant,
                'rate ' || k.rate || '/' || trim_scale(extract(epoch from k.rate_period)) || 's', case when k.fair then 'fair turns' end)
            from sluice.capability k where k.name = j.capability and k.limited), 'about to be released')
       when 'worker_paused' then format('worker %s is out of service', to_json(w.worker))
       when 'unavailable' then coalesce(
           (select format('worker %s has not answered tenant %s since %s, and is next tried at %s: %s', to_json(k.worker), to_json(k.tenant),
                          to_char(k.held_since at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
                          to_char(greatest(k.next_probe_at, now()) at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), k.last_error)
            from sluice.limit_line q join sluice.held_tenants k on (k.worker, k.tenant) = (substr(q.name, length('sluice:worker:') + 1), q.key)
            where q.job_id = j.id),
           (select format('worker %s is down since %s, and is next tried at %s: %s', to_json(k.worker),
                          to_char(k.down_since at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
                          to_char(greatest(k.next_probe_at, now()) at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), k.last_error)
            from sluice.health k where k.worker = w.worker and k.waits_until > now()),
           format('worker %s could not take it, and it is tried again at no cost', to_json(j.worker)))
       when 'worker_limit' then (
           select format('waiting under worker %s''s ', to_json(l.worker)) || concat_ws(', ', 'concurrency ' || l.concurrency,
                         'rate ' || l.rate || '/' || trim_scale(extract(epoch from l.rate_period)) || 's')
           from sluice.declared_limit l where l.worker = w.worker)
       when 'interrupted' then 'waiting for its backend to say what to do'
       when 'sleep' then format('in step %s', to_json(j.awaits))
       when 'snooze' then 'its worker asked to run it again later'
       when 'signal' then (select 'waiting for the signal ' || string_agg(distinct to_json(n.name)::text, ' or ')
                           from sluice.step s, unnest(coalesce(s.signals, array[s.signal])) n (name)
                           where (s.job_id, s.journal) = (j.id, coalesce(j.journal, j.assignment)) and s.name = any(j.awaits || j.awaits_too))
       when 'children' then format('waiting for the group %s', to_json(j.awaits))
       when 'retry' then 'waiting after an error'
       end as detail
from sluice.job j
-- What keeps the workers that could take a queued job from doing so, if something keeps them all.
left join lateral (
    select k.worker, k.cause
    from (select w.worker, coalesce(
                     (select max(s.cause) from sluice.stopped_worker s where s.name = w.worker),
                     (select 'worker_limit' from sluice.declared_limit l where l.worker = w.worker and j.due_at <= now() limit 1)) as cause
          from sluice.takers t, unnest(t.live) w (worker)
          where t.id = j.id and j.state in ('queued', 'held') and not j.interrupted and (j.due_at <= now() or j.terms is not null)
            and (exists (select from sluice.stopped_worker) or exists (select from sluice.declared_limit)) offset 0) k
    order by k.cause is null desc, k.cause = 'worker_limit' desc, k.worker limit 1) w on true
-- The limit in whose line it waits.
cross join lateral (select case j.hold
    when 'room' then (select q.name from sluice.limit_line q where q.job_id = j.id) when 'limit' then 'sluice:capability' end as name offset 0) line
cross join lateral (select case
    when j.state = 'running' then null
    when j.hold = 'parents' then 'after'
    when j.yielded = j.attempts and j.yielded_as <> 'result' and j.terms is not null and j.due_at > now() then j.yielded_as
    when j.hold = 'order' then 'order_key'
    when line.name = 'sluice:capability' and exists (select from sluice.paused_capability p where p.name = j.capability offset 0) then 'paused'
    when exists (select from sluice.unserved_jobs u where u.id = j.id offset 0) then 'unserved'
    when line.name like 'sluice:worker:%' then 'unavailable'
    when line.name <> 'sluice:capability' then 'limit'
    when j.step in ('route', 'run', 'join') and exists (select from sluice.paused_capability p where p.name = j.capability offset 0) then 'paused'
    when w.cause in ('unavailable', 'worker_paused') then w.cause
    when line.name is not null then 'limit'
    when j.interrupted then 'interrupted'
    when j.state = 'queued' and j.due_at > now() then case
        when j.errors > 0 or j.in_progress_since is not null then 'retry' when j.missed_at is not null then 'unavailable' end
    else w.cause
    end as cause offset 0) c
where j.finished_at is null;
comment on view sluice.wait is
    'Private: why each unfinished job waits.';
