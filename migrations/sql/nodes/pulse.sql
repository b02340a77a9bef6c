-- The first due ticket of each of the given lanes from its cursor on, and of any lane among the tickets after a given
-- one. Unlike due_heads, this walks over no ticket that was spent long ago.
create function sluice.recent_heads(after_ticket bigint, queues text[], priorities smallint[], times timestamptz[], ids bigint[])
returns setof sluice.due_heads
language sql stable as $$
    select h.* from unnest(queues, priorities, times, ids) l (queue, priority, due_at, id)
    cross join lateral (
        select t.queue, t.priority, t.due_at, t.id from sluice.due_tickets t
        where t.queue = l.queue and t.priority = l.priority and (t.due_at, t.id) >= (l.due_at, l.id)
        order by t.due_at, t.id limit 1) h
    union all
    select t.queue, t.priority, min(t.due_at), 0 from sluice.due_tickets_after(after_ticket) t group by t.queue, t.priority
$$;

-- The ids of the transactions that have written, and whose work this statement cannot see.
-- A snapshot lists none that is younger than the last to end.
create function sluice.open_transactions() returns bigint[]
language sql stable
return array(select pg_snapshot_xip(pg_current_snapshot())::text::bigint
             union all
             select x::text::bigint + generate_series(0, age(x::xid) - 1) from pg_snapshot_xmax(pg_current_snapshot()) x);

-- What a node asks ten times a second. Gone are those of the given tickets that are no longer their jobs'.
-- An attempt that has ended itself is left to return in peace.
-- The search is for "all" heads, for "recent" ones, or for none. With that for held jobs, it took the given microseconds.
create function sluice.read_pulse(
    by_process integer, jobs bigint[], tickets bigint[],
    search text, after_ticket bigint, queues text[], priorities smallint[], times timestamptz[], ids bigint[], pull_workers text[],
    out heads jsonb, out search_took bigint, out last_ticket bigint, out open_transactions bigint[],
    out version bigint, out release boolean, out gone bigint[], out workers jsonb)
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
    began timestamptz := clock_timestamp();
begin
    if search <> 'none' then
        select jsonb_agg(jsonb_build_object('queue', h.queue, 'priority', h.priority, 'id', h.id, 'dueAt', (extract(epoch from h.due_at) * 1e6)::bigint))
        into heads
        from (select * from sluice.due_heads where search = 'all'
              union all
              select * from sluice.recent_heads(after_ticket, queues, priorities, times, ids) where search = 'recent') h;
        release := sluice.release_is_due();
    else
        release := sluice.limits_are_due(sluice.limits_from());
    end if;
    search_took := extract(epoch from clock_timestamp() - began) * 1e6;
    last_ticket := sluice.last_ticket();
    open_transactions := sluice.open_transactions();
    version := (select c.version from sluice.catalogue c);
    workers := sluice.worker_states(by_process, pull_workers);
    if cardinality(tickets) > 0 then
        gone := array(select u.ticket from unnest(jobs, tickets) u (job, ticket)
                      where not exists (select from sluice.any_job j where j.id = u.job
                                        and (j.ticket = u.ticket or j.yielded = j.attempts and j.state <> 'cancelled') offset 0));
    end if;
end $$;
