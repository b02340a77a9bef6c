-- Whether some process serves a capability on a worker that is not stopped.
create function sluice.has_other_worker(capability_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.serving s
                   where s.capability = capability_name and not exists (select from sluice.stopped_worker w where w.name = s.worker offset 0));
end $$;

-- Looks through the next page of a stopped worker's queue, and returns where it stopped, or null at the end.
-- A job that another worker can take is routed afresh, unless it has started here and its policy does not
-- reroute errors. The worker does not count as tried. A job that stays gives up its capability's slot.
create function sluice.divert(worker_name text, inout after jsonb, out moved integer)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    tickets bigint[];
    ids     bigint[];
    leaving bigint[];
begin
    moved := 0;
    select array_agg(p.id), array_agg((p.args -> 'job')::bigint), jsonb_agg(jsonb_build_array(p.priority, p.due_at, p.id)) -> 999
    into tickets, ids, after
    from (select * from sluice.due_tickets t
          where t.queue = sluice.queue('run', worker_name) and exists (select from sluice.stopped_worker w where w.name = worker_name)
            and (t.priority, t.due_at, t.id) > (coalesce((after -> 0)::smallint, 0::smallint), coalesce((after ->> 1)::timestamptz, now()), coalesce((after -> 2)::bigint, 0))
          order by t.priority, t.due_at, t.id limit 1000) p;

    select coalesce(array_agg(j.id), '{}'), coalesce(array_agg(j.id) filter (where j.leaves), '{}') into ids, leaving
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (
        select j.id, m.leaves from sluice.job j
        cross join lateral (select (
            j.terms is null or j.in_progress_since is null and exists (
                select from sluice.capability c
                where c.name = j.capability and c.policy ->> 'on_error' = 'reroute'
                  and coalesce(cardinality(j.tried), 0) + 1 < (c.policy -> 'max_reroute_attempts')::integer))
            and exists (select from sluice.takers t, unnest(t.untried) other
                        where t.id = j.id and not exists (select from sluice.stopped_worker w where w.name = other)) as leaves) m
        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' and (m.leaves or j.slot is not null)
          and not exists (select from sluice.health h where h.worker = worker_name and h.probe_job = j.id)
        for no key update of j skip locked) j;
    perform sluice.end_assignments(array(select j.id from sluice.job j where j.id = any(leaving) and j.terms is not null), tried => false);
    perform sluice.issue(leaving), sluice.issue(array(select unnest(ids) except select unnest(leaving)), worker_name);
    moved := cardinality(ids);
end $$;
