create function sluice.pause_schedule(name text, tenant text = 'default') returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    s record;
begin
    select t.id, t.tenant, t.paused into s from sluice.timetable t
    where t.tenant = coalesce(pause_schedule.tenant, 'default') and t.name = pause_schedule.name
    for no key update;
    if not found then
        return false;
    end if;
    update sluice.timetable t set version = t.version + 1, paused = true where t.id = s.id;
    perform sluice.record_act('pause_schedule', 'schedule', name, s.tenant) where not s.paused;
    return true;
end $$;
comment on function sluice.pause_schedule is
    'Stops a schedule from firing. Returns whether there is one.';

create function sluice.resume_schedule(name text, tenant text = 'default') returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    s      sluice.timetable;
    moment timestamptz;
begin
    select * into s from sluice.timetable t
    where t.tenant = coalesce(resume_schedule.tenant, 'default') and t.name = resume_schedule.name
    for no key update;
    if not found then
        return false;
    end if;
    moment := clock_timestamp();
    perform sluice.record_act('resume_schedule', 'schedule', s.name, s.tenant)
    where s.paused or s.at is null and greatest(s.last_fire_at, s.timed_from, s.plan_after) > moment;

    if s.at is not null then
        null; -- A one-shot keeps its only slot.
    elsif greatest(s.last_fire_at, s.timed_from, s.plan_after) > moment or not s.paused and s.next_fire_at > moment then
        -- The next slot is looked for anew, in case a clock that was ahead has stranded the schedule.
        -- Slots that it fired early will come again, so their jobs go, if they have yet to start.
        s.fired := greatest(0, s.fired - sluice.cancel_jobs(array(
            select j.id from sluice.job j
            where j.tenant = s.tenant and j.schedule = s.name and j.finished_at is null and j.run_at > moment and j.attempts = 0 limit 1001)));
        s.state := case when s.state = 'done' and s.fired >= s.max_fires is not true then 'active' else s.state end;
        perform sluice.close_gaps(s.id, moment, 'infinity');
        delete from sluice.watched_slot w where w.schedule_id = s.id and w.slot > moment;
        s.last_fire_at := case when s.last_fire_at <= moment then s.last_fire_at end;
        s.timed_from := least(s.timed_from, moment);
        s.plan_after := moment;
        s.next_fire_at := null;
    elsif s.paused and s.state = 'active' and coalesce(s.next_fire_at, s.plan_after) <= moment then
        -- Slots that passed during the pause make no jobs. A node records those that none has seen pass.
        s.paused_after := coalesce(s.paused_after, s.next_fire_at - interval '1 microsecond', s.plan_after);
        s.plan_after := moment;
        s.next_fire_at := null;
    end if;
    update sluice.timetable t
    set version = t.version + 1, paused = false, retry_at = null, plan_after = s.plan_after, next_fire_at = s.next_fire_at,
        state = s.state, fired = s.fired, last_fire_at = s.last_fire_at, timed_from = s.timed_from, paused_after = s.paused_after
    where t.id = s.id;
    return true;
end $$;
comment on function sluice.resume_schedule is
    'Lets a schedule that is paused, or that a wrong clock has stranded, fire from its next slot. Returns whether there is one.';

create function sluice.has_unfinished_job(tenant_name text, schedule_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.job j where j.tenant = tenant_name and j.schedule = schedule_name and j.finished_at is null);
end $$;

-- Makes a job for each pair of a schedule, which the caller has locked, and a slot. This is
-- sluice.add_request for many jobs at once, without the checks that their schedules have passed.
-- With in_line, the jobs of a schedule with overlap skip take turns too.
create function sluice.fire_slots(schedules bigint[], slots timestamptz[], in_line boolean = false) returns bigint[]
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    ids     bigint[];
    ordered boolean;
begin
    with added as (
        insert into sluice.job (created_at, run_at, due_at, has_parents, state,
                                capability, tenant, input, priority, group_key, schedule, order_key, limits, tags, timeout, firing)
        select clock_timestamp(), f.slot, f.slot, false, 'held', s.capability, s.tenant,
               case when s.quartz_job is null then s.input else sluice.quartz_input(s) end, s.priority, s.group_key, s.name,
               case when s.overlap = 'queue' or in_line and s.overlap = 'skip' then coalesce(s.order_key, 'schedule:' || md5(s.name)) end,
               s.limits, s.tags, s.timeout,
               -- A schedule's slots are neighbours in the arrays.
               case when s.quartz_job is not null then jsonb_build_object(
                   'job', s.quartz_job, 'trigger', s.quartz_trigger,
                   'previous', case when schedules[f.n - 1] = f.id then slots[f.n - 1]
                                    when f.slot <= s.last_fire_at then s.earlier_fire_at else s.last_fire_at end,
                   'next', case when schedules[f.n + 1] = f.id then slots[f.n + 1] else s.next_fire_at end) end
        from unnest(schedules, slots) with ordinality f (id, slot, n),
             lateral (select * from sluice.timetable t where t.id = f.id offset 0) s
        order by f.slot
        returning id, order_key)
    select array_agg(id), bool_or(order_key is not null) into ids, ordered from added;
    perform sluice.proceed(ids);
    if ordered then
        perform sluice.wake('held', true);
    end if;
    return ids;
end $$;

create function sluice.fire_schedule(name text, tenant text = 'default') returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    s   sluice.timetable;
    job bigint;
begin
    -- A write rather than a lock, so that a racing cancel_group notices it at any isolation level.
    update sluice.timetable t set version = t.version
    where t.tenant = coalesce(fire_schedule.tenant, 'default') and t.name = fire_schedule.name
    returning t.* into s;
    if not found then
        return null;
    end if;
    if s.overlap = 'skip' and sluice.has_unfinished_job(s.tenant, s.name) then
        raise object_in_use using
            message = 'schedule "' || s.name || '" has overlap skip and an unfinished job: wait for that job or cancel it';
    end if;
    job := (sluice.fire_slots(array[s.id], array[now()]))[1];
    perform sluice.record_act('fire_schedule', 'schedule', s.name, s.tenant, null, job);
    return job;
end $$;
comment on function sluice.fire_schedule is
    'Enqueues a schedule''s job now. Returns its id, or null if there is no such schedule.';
