-- Logical replication carries no sequence, and the usual cure sets each from its own table's rows. That is too low
-- for a table that is emptied as it fills, and whose ids are kept elsewhere.

-- Moves a sequence past an id that is in use, unless it is past it. The margin is for what others draw meanwhile.
create function sluice.advance_sequence(name regclass, used bigint, margin bigint) returns void
language plpgsql as $$
declare
    behind constant text := format('select last_value - (not is_called)::integer < $1 from %s', name);
    must   boolean;
begin
    execute behind into must using used;
    if must then
        -- A second caller must not set it back to where the first put it.
        perform pg_advisory_xact_lock(1397511491, 20);
        execute behind into must using used;
        perform setval(name, used + margin) where must;
    end if;
end $$;

-- It runs as the owner, since a node may not set a sequence.
create function sluice.catch_up_sequences() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    claimed record;
begin
    -- A node is about to draw from this one, so it comes first, by a search that meets no dead row.
    perform sluice.advance_sequence('sluice.process_id_seq', greatest(
        (select max(c.process) from sluice.claim c where c.process > (select s.last_value - (not s.is_called)::integer from sluice.process_id_seq s)),
        (select max(g.id) from sluice.gone_process g)), 1000);
    perform sluice.advance_sequence('sluice.changed_order_key_id_seq', (select b.next_change - 1 from sluice.change_bookmark b order by b.id desc limit 1), 1000000);

    -- The rest is slow under an old snapshot. A call that times out in it keeps what it has done to sequences.
    perform sluice.advance_sequence('sluice.job_id_seq', greatest(
        (select max(h.id) from sluice.history h),
        (select max(b.job_id) from sluice.purge_backlog b where b.deleted), (select max(d.parent) from sluice.dependency d), (select max(c.child) from sluice.child c)), 1000000);
    select max(u.ticket) as ticket, (array_agg(u.job order by u.ticket desc))[1] as job into claimed
    from sluice.claim c, unnest(c.jobs, c.tickets) u (job, ticket) where c.process >= 0;
    perform sluice.advance_sequence('sluice.river_job_id_seq', greatest(claimed.ticket, (select max(a.ticket) from sluice.pulled_attempt a)), 1000000);
    -- No index has the latest event, so the jobs that were last added, claimed and ended stand for it, with a wide margin.
    perform sluice.advance_sequence('sluice.event_id', (
        select max(greatest(j.enqueued_event, j.started_event, j.succeeded_event)) from sluice.any_job j
        where j.id = any(array[
            (select max(k.id) from sluice.job k), (select max(h.id) from sluice.history h), claimed.job,
            (select a.job_id from sluice.pulled_attempt a order by a.ticket desc limit 1),
            (select k.id from sluice.job k where k.ended_as = 'succeeded' order by k.ended_as desc, k.finished_at desc limit 1),
            (select h.id from sluice.history h where h.state = 'succeeded' order by h.state desc, h.finished_at desc limit 1)])), 1000000000);

    -- Producers may have drawn ids before any node came. A ticket with the id of a pull worker's attempt
    -- could never be handed over, so sluice.repair gives its job another.
    perform sluice.discard_tickets(array(
        select a.ticket from sluice.pulled_attempt a where a.ticket > 0 and exists (select from sluice.tickets t where t.id = a.ticket offset 0)));
    perform sluice.drop_passed_bookmark();
end $$;
comment on function sluice.catch_up_sequences is
    'Private: moves each sequence past the ids that are kept outside its own table.';
