-- Whether some process serves a capability on a worker that is not stopped.
create function sluice.has_other_worker(capability_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.serving s
                   where s.capability = capability_name and not exists (select from sluice.stopped_worker w where w.name = s.worker offset 0));
end $$;

-- Whether a job that waits for a worker should be routed afresh: another can take it, and it
-- has not started here or its policy reroutes errors.
create function sluice.may_leave(j sluice.job, worker_name text) returns boolean
language plpgsql stable as $$
begin
    return (j.terms is null or j.in_progress_since is null and exists (
                select from sluice.capability c
                where c.name = j.capability and c.policy ->> 'on_error' = 'reroute'
                  and coalesce(cardinality(j.tried), 0) + 1 < (c.policy -> 'max_reroute_attempts')::integer))
        and exists (select from sluice.takers t, unnest(t.untried) other
                    where t.id = j.id and other <> worker_name and not exists (select from sluice.stopped_worker w where w.name = other)
                      and not sluice.holds_tenant(other, j.tenant));
end $$;

-- Routes locked jobs afresh. Their worker does not count as tried.
create function sluice.leave_worker(ids bigint[]) returns void
language plpgsql as $$
begin
    perform sluice.end_assignments(array(select j.id from sluice.job j where j.id = any(ids) and j.terms is not null), tried => false);
    perform sluice.issue(ids);
end $$;

-- Looks through the next page of a stopped worker's queue, and returns where it stopped, or null at the end.
-- A job that stays gives up its capability's slot.
create function sluice.divert_queue(worker_name text, inout after jsonb, out moved integer)
language plpgsql as $$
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
        cross join lateral (select sluice.may_leave(j, worker_name) as leaves offset 0) m
        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' and (m.leaves or j.slot is not null)
          and not exists (select from sluice.health h where h.worker = worker_name and h.probe_job = j.id)
        for no key update of j skip locked) j;
    perform sluice.leave_worker(leaving), sluice.issue(array(select unnest(ids) except select unnest(leaving)), worker_name);
    moved := cardinality(ids);
end $$;

-- Does the same for the lines of the tenants that are held for a worker.
create function sluice.divert_lines(worker_name text, inout after jsonb, out moved integer)
language plpgsql as $$
declare
    tenants text[] := sluice.diverted_tenants(worker_name);
    ids     bigint[];
begin
    select array_agg(p.job_id) filter (where p.key = any(tenants)), jsonb_agg(jsonb_build_object('tenant', p.key, 'place', p.place::text)) -> 999
    into ids, after
    from (select * from sluice.limit_line l
          where l.name = sluice.tenants_of(worker_name) and (l.key, l.place) > (coalesce(after ->> 'tenant', ''), coalesce((after ->> 'place')::numeric, 0))
          order by l.key, l.place limit 1000) p;
    ids := array(select j.id from sluice.job j where j.id = any(ids) and j.hold = 'room' and sluice.may_leave(j, worker_name) for no key update skip locked);
    perform sluice.leave_worker(ids);
    moved := cardinality(ids);
end $$;

-- Takes the next page of a worker's queue, and after its last those of the lines.
create function sluice.divert(worker_name text, inout after jsonb, out moved integer)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
begin
    moved := 0;
    if jsonb_typeof(after) is distinct from 'object' then
        select q.after, q.moved into after, moved from sluice.divert_queue(worker_name, after) q;
    end if;
    if jsonb_typeof(after) is distinct from 'array' then
        select l.after, divert.moved + l.moved into after, moved from sluice.divert_lines(worker_name, after) l;
    end if;
end $$;
