-- A worker's record in sluice.health has two levels. One that keeps erring or expiring is avoided: routing
-- passes it over where it can. One that keeps missing is stopped, by its breaker. A stop that outlasts
-- its wait drops to the lower level.

create view sluice.stopped_worker as
select p.name, 'worker_paused' as cause from sluice.paused_worker p
union all
select h.worker, 'unavailable' from sluice.health h where h.waits_until > now();
comment on view sluice.stopped_worker is
    'Private: the workers that take no jobs, because they are paused or their breaker is open.';

-- Has routing pass a worker over for a period. Null says that it is sound again.
create function sluice.avoid(worker_name text, period interval) returns void
language plpgsql as $$
begin
    insert into sluice.health (worker, avoid_until)
    select worker_name, now() + period where exists (select from sluice.offer o where o.worker = worker_name)
    on conflict (worker) do update set avoid_until = excluded.avoid_until;
    perform sluice.wake('catalogue', false);
end $$;

-- What a process must know of each worker that is paused, limited, avoided, missing or just back, or null if none is.
-- A limit that only a pull worker has declared is read if that is among the given ones.
create function sluice.worker_states(by_process integer, pull_workers text[]) returns jsonb
language plpgsql stable as $$
begin
    return (
        select jsonb_object_agg(n.name, jsonb_build_object(
            'paused', p.name is not null, 'open', h.waits_until > now(), 'missing', h.misses > 0 or t.missing,
            'held', case when t.missing then sluice.diverted_tenants(n.name) end,
            'tenantProbeAsked', case when t.missing and p.name is null then sluice.tenant_probe_is_asked(h) end,
            'probe', case when p.name is null then sluice.probe_state(h, by_process) end,
            'avoidFor', case when h.waits_until > now() then null
                             when h.avoid_until > now() + interval '1 minute' then 0 -- The clock has stepped back.
                             else (extract(epoch from greatest(h.avoid_until, h.waits_until) - now()) * 1e9)::bigint end,
            'closedFor', case when h.closed_at <= now() then (extract(epoch from now() - h.closed_at) * 1e9)::bigint end,
            'room', sluice.worker_room(n.name)))
        from (select k.worker from sluice.health k where k.misses > 0 or k.avoid_until is not null or k.closed_at > now() - interval '15 seconds'
                 or exists (select from sluice.tenant_health t where t.worker = k.worker offset 0)
              union select w.name from sluice.paused_worker w
              union select x.name from sluice.process k, lateral (select * from sluice.declaration x where (x.declarer, x.kind) = (k.declarer, 'worker') offset 0) x
                    where k.pull_terms is null
              union select l.worker from unnest(pull_workers) w, lateral (select * from sluice.declared_limit l where l.worker = w offset 0) l) n (name)
        cross join lateral (select exists (select from sluice.tenant_health t where t.worker = n.name) as missing offset 0) t
        left join sluice.health h on h.worker = n.name
        left join sluice.paused_worker p on p.name = n.name);
end $$;
