create view sluice.workers as
select o.worker as name, o.capability, o.backend,
       (select count(*) from sluice.live_serving s where s.worker = o.worker and s.capability = o.capability)::integer as live_nodes,
       o.tenants, o.priority,
       case when d.waits_until > now() then d.next_probe_at else greatest(h.avoid_until, h.waits_until) end as cooling_until,
       exists (select from sluice.paused_worker p where p.name = o.worker) as paused,
       d.down_since, d.last_error, d.next_probe_at, d.waits_until,
       coalesce((select max(s.weight) from sluice.serving s where s.capability = o.capability and s.worker = o.worker), 1) as weight,
       l.concurrency, l.rate, l.rate_period
from sluice.offer o
left join sluice.health h on h.worker = o.worker
left join sluice.worker_outage d on d.worker = o.worker
left join sluice.declared_limit l on l.worker = o.worker;
comment on view sluice.workers is
    'Each catalogued capability of a worker, and how that worker stands.

- `tenants`: those that it works for, or empty for all.
- `cooling_until`: routing passes it over until then, the end of a cool-down or its next probe.
- `concurrency`, `rate`, `rate_period`: its limit across all nodes.
- `down_since`, `last_error`, `next_probe_at`, `waits_until`: set while it is down. Errors count again from `waits_until`.';

create view sluice.capabilities as
select n.name, p.name is not null as paused,
       coalesce(c.policy ->> 'on_decline', 'reroute') as on_decline,
       coalesce(c.policy ->> 'on_failure', 'reroute') as on_failure,
       coalesce(c.policy ->> 'on_expired', 'reroute') as on_expired,
       coalesce(c.policy ->> 'on_error', 'fault') as on_error,
       coalesce((c.policy -> 'max_reroute_attempts')::integer, 3) as max_reroute_attempts,
       c.concurrency, c.per_tenant, c.rate, c.rate_period, coalesce(c.fair, false) as fair,
       coalesce(c.strategy, 'priority') as strategy, coalesce(c.overflow, false) as overflow, c.on_fault
from (select name from sluice.capability union select capability from sluice.offer union select name from sluice.paused_capability) n
left join sluice.capability c on c.name = n.name
left join sluice.paused_capability p on p.name = n.name;
comment on view sluice.capabilities is
    'Each capability that is declared, served or paused, with its policy and limit.';
