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

-- Has nodes stop the outside work of locked jobs that have open assignments. A backend that can find its work is told
-- though no handle was stored, unless the attempt has ended itself. If it may be starting that work just now, it is given
-- a moment to finish. The key is the assignment's idempotency key, as the nodes derive it.
create function sluice.abandon(ids bigint[]) returns void
language plpgsql as $$
begin
    perform sluice.add_tickets(array(
        select (sluice.next_ticket(), sluice.queue('tend', j.worker), j.priority,
                clock_timestamp() + case when j.state = 'running' and t.findable then interval '5 seconds' else '0' end,
                jsonb_build_object('job', j.id, 'step', 'abandon', 'capability', j.capability, 'tenant', j.tenant,
                                   'backend', j.backend, 'handle', j.handle, 'attempt', j.attempts, 'assignment', j.assignment,
                                   'key', left(encode(sha256('key'::bytea || uuid_send(j.secret) || int4send(j.assignment)), 'hex'), 32),
                                   'deadline', sluice.deadline_of(j.id)))::sluice.ticket
        from sluice.job j cross join lateral (select t.spec ? 'findable' as findable from sluice.terms t where t.id = j.terms offset 0) t
        where j.id = any(ids)
          and (j.handle is not null or j.state = 'awaiting'
               or t.findable and (j.yielded = j.attempts and j.yielded_as <> 'result') is not true)));
end $$;

-- Ends locked jobs as faulted or cancelled. By_node or by_actor is who decided so, if anyone did. Only a node has seen the work end.
create function sluice.finish(ids bigint[], ending text, why text, by_node text default null, by_actor text default null) returns void
language plpgsql as $$
declare
    tickets bigint[];
    waited  bigint[];
    outside bigint[];
begin
    select array_agg(j.ticket) filter (where j.ticket is not null),
           array_agg(j.id) filter (where j.watched or j.order_key is not null or j.slot is not null),
           array_agg(j.id) filter (where j.terms is not null and by_node is null)
    into tickets, waited, outside
    from sluice.job j where j.id = any(ids);
    if outside is not null then
        perform sluice.abandon(outside);
    end if;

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
