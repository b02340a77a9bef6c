-- It is too late for a job that has been completed, though its output is yet to be mapped.
-- A faulted job is cancelled only to have its steps undone.
create function sluice.can_cancel(job bigint, state text, reported boolean, yielded_now boolean, yielded_as text) returns boolean
language sql stable
return case when state = 'faulted' then sluice.has_undos(job)
            else state not in ('succeeded', 'cancelled') and (reported and yielded_now and yielded_as = 'complete') is not true end;

-- Ends locked jobs as cancelled.
create function sluice.stop(locked bigint[], why text, by_actor text default null) returns void
language plpgsql as $$
begin
    perform sluice.retrieve(locked);
    perform sluice.finish(locked, 'cancelled', why, null, by_actor);
end $$;

-- Those of some jobs that a cancel would end.
create function sluice.cancellable(ids bigint[]) returns bigint[]
language plpgsql stable as $$
begin
    return array(select j.id from sluice.any_job j
                 where j.id = any(ids) and sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as));
end $$;

-- Locks in one statement and acts in the next, whose snapshot has the latest ticket and the latest children.
-- With final_too, the children of those that had ended already are cancelled as well.
create function sluice.cancel_jobs(ids bigint[], final_too boolean default false) returns bigint
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    locked  bigint[] := sluice.lock_jobs(sluice.cancellable(ids), wait => true);
    parents bigint[];
begin
    locked := sluice.cancellable(locked);
    parents := case when final_too then ids else locked end;
    perform sluice.stop(locked, null, sluice.actor());
    if sluice.cascade_cancel(parents) then
        perform sluice.cascade_now(parents);
    end if;
    return cardinality(locked);
end $$;

create function sluice.cancel(job_id bigint) returns boolean
language sql security definer set search_path = pg_catalog, pg_temp as $$
    with recorded as (select sluice.record_job_act('cancel', job_id) where sluice.cancel_jobs(array[job_id]) > 0)
    select count(*) > 0 from recorded
$$;
comment on function sluice.cancel is
    'Ends a job that is not final or has faulted with steps to undo, stops its attempt, and cancels its children at any depth. Returns whether it did.';

create function sluice.cancel_group(group_key text, tenant text = 'default') returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    removed bigint;
    ids     bigint[];
    stopped bigint;
begin
    tenant := coalesce(tenant, 'default');
    -- The delete waits for any firing under way, and the next statement's snapshot has its job.
    delete from sluice.timetable t where t.tenant = cancel_group.tenant and t.group_key = cancel_group.group_key;
    get diagnostics removed = row_count;
    ids := array(select j.id from sluice.any_job j where j.group_key = cancel_group.group_key and j.tenant = cancel_group.tenant);
    stopped := sluice.cancel_jobs(ids, final_too => true);
    -- The children of jobs that had ended are in neither count, and their cancel may be all that this does.
    perform sluice.record_act('cancel_group', 'group', group_key, tenant, jsonb_build_object('jobs', stopped, 'schedules', removed))
    where removed + stopped > 0 or exists (select from sluice.child c where c.parent = any(ids));
    return removed + stopped;
end $$;
comment on function sluice.cancel_group is
    'Cancels a group''s jobs and their children, and deletes its schedules. Returns how many of its own.';
