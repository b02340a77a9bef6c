-- Has the release pass tell whatever waits on these jobs that they have ended.
create function sluice.announce_end(ids bigint[]) returns void
language plpgsql as $$
begin
    insert into sluice.changed_parent (parent) select j.id from sluice.job j where j.id = any(ids) and j.watched;
    update sluice.joining w set child = null, since = clock_timestamp() where w.child = any(ids);
    insert into sluice.changed_order_key (tenant, order_key, job_id)
    select j.tenant, j.order_key, min(j.id) from sluice.job j where j.id = any(ids) and j.order_key is not null group by 1, 2;
    perform sluice.wake('held', false);
end $$;

-- Ends locked jobs as faulted or cancelled. By_node or by_actor is who decided so, if anyone did.
create function sluice.finish(ids bigint[], ending text, why text, by_node text default null, by_actor text default null) returns void
language plpgsql as $$
declare
    tickets bigint[];
    waited  bigint[];
begin
    select array_agg(j.ticket) filter (where j.ticket is not null),
           array_agg(j.id) filter (where j.watched or j.order_key is not null or j.slot is not null)
    into tickets, waited
    from sluice.job j where j.id = any(ids);

    with ended as (
        update sluice.job j
        set state = ending, ended_as = ending, finished_at = clock_timestamp(), reason = why, ticket = null, step = null,
            hold = null, held_version = null, slot = null, terms = null, interrupted = false, has_turn = false
        where j.id = any(ids)
        returning j.id, j.attempts, j.worker, j.backend, j.finished_at)
    insert into sluice.event (job_id, at, type, attempt, worker, backend, node, reason, actor)
    select e.id, e.finished_at, ending, nullif(e.attempts, 0), e.worker, e.backend, by_node, why, by_actor from ended e;

    perform sluice.discard_tickets(tickets);
    if waited is not null then
        perform sluice.announce_end(waited);
    end if;
    if ending = 'cancelled' then
        perform sluice.forget_faults(ids), sluice.add_undo_jobs(ids);
    else
        perform sluice.note_faults(ids), sluice.add_fault_jobs(ids);
        perform sluice.add_notices(ids, 'faulted', why) where by_node is null;
    end if;
end $$;
