-- A JVM with free threads locks due triggers, has Quartz's own classes move them on, and in the same
-- transaction makes a job for each, whose first attempt is its own.

-- The capability of a scheduler's jobs, and the pull worker that its JVMs are.
create function sluice.quartz_capability(scheduler_name text) returns text
language sql immutable
return 'quartz:' || scheduler_name;

create function sluice.is_quartz_job_blocked(scheduler_name text, of_group text, of_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.quartz_firing f
                   where (f.job_name, f.job_group, f.scheduler) = (of_name, of_group, scheduler_name) and f.exclusive and f.stage <> 'ended');
end $$;

-- Locks the first parked trigger of each job that is free again. It takes one step for each job, however many triggers that has.
create function sluice.lock_parked_triggers(scheduler_name text)
returns table (trigger sluice.quartz_trigger, detail sluice.quartz_job_detail)
language plpgsql as $$
declare
    of_group text := '';
    of_name  text := '';
begin
    loop
        select t.job_group, t.job_name into of_group, of_name from sluice.quartz_trigger t
        where t.scheduler = scheduler_name and (t.job_group, t.job_name) > (of_group, of_name) and t.state = 'waiting' and t.parked_for = t.next_fire_time
        order by t.job_group, t.job_name limit 1;
        exit when not found;
        continue when sluice.is_quartz_job_blocked(scheduler_name, of_group, of_name);
        return query
            select first.t, job.d
            from (select d from sluice.quartz_job_detail d
                  where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, of_group, of_name) for key share skip locked) job,
                 (select t from sluice.quartz_trigger t
                  where (t.scheduler, t.job_group, t.job_name) = (scheduler_name, of_group, of_name) and t.state = 'waiting' and t.parked_for = t.next_fire_time
                  order by t.next_fire_time, t.priority desc limit 1 for no key update skip locked) first;
    end loop;
end $$;

-- Nothing is due while the scheduler's jobs could not start, so that a pause or a limit leads to misfires and not to a backlog.
-- A trigger's job is locked with it, since a second update of the trigger checks its foreign key and must not wait then.
create function sluice.lock_due_triggers(scheduler_name text, due_from bigint, due_by bigint, most integer)
returns table (trigger sluice.quartz_trigger, detail sluice.quartz_job_detail, blocked boolean)
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    own_name constant text := sluice.quartz_capability(scheduler_name);
begin
    if exists (select from sluice.paused_capability p where p.name = own_name)
       or exists (select from sluice.stopped_worker w where w.name = own_name)
       or exists (select from sluice.quartz_firing f where f.stage = 'waiting' and f.scheduler = scheduler_name offset sluice.page_size()) then
        return;
    end if;
    return query
        select due.t, due.d, exists (select from sluice.quartz_firing f
                                     where (f.job_name, f.job_group, f.scheduler) = ((due.t).job_name, (due.t).job_group, scheduler_name)
                                       and f.exclusive and f.stage <> 'ended' offset 0)
        from (select * from sluice.lock_parked_triggers(scheduler_name)
              union all
              select * from (select t, job.d from sluice.quartz_trigger t
                             cross join lateral (select d from sluice.quartz_job_detail d
                                                 where (d.scheduler, d.job_group, d.job_name) = (t.scheduler, t.job_group, t.job_name)
                                                 offset 0 for key share skip locked) job
                             where t.scheduler = scheduler_name and t.next_fire_time between due_from and due_by
                               and t.state = 'waiting' and t.parked_for is distinct from t.next_fire_time
                             order by t.next_fire_time, t.priority desc limit most for no key update of t skip locked) page) due (t, d)
        order by (due.t).next_fire_time, (due.t).priority desc limit most;
end $$;
comment on function sluice.lock_due_triggers is
    'Private: locks the first of a Quartz scheduler''s due triggers, and returns each with its job and whether that is blocked.';

-- Starts locked jobs whose tickets are in no queue, and returns those that it started. The rest get real tickets.
create function sluice.start_firings(scheduler_name text, by_process integer, ids bigint[], tickets bigint[]) returns bigint[]
language plpgsql as $$
declare
    own_name constant text := sluice.quartz_capability(scheduler_name);
    on_terms constant integer := (select s.terms from sluice.serving s where (s.capability, s.worker, s.process) = (own_name, own_name, by_process));
    started  bigint[] := '{}';
    refused  bigint[];
begin
    if on_terms is not null then
        started := array(
            select s.job_id from sluice.start_attempts(by_process, own_name, sluice.pull_backend(), on_terms, array[own_name], ids, tickets) s
            where s.attempt > 0);
    end if;
    if cardinality(started) < cardinality(ids) then
        refused := array(select unnest(ids) except select unnest(started));
        update sluice.quartz_firing f set stage = 'waiting', attempt = f.attempt - 1 where f.job_id = any(refused);
        perform sluice.issue(array(select j.id from sluice.job j where j.id = any(refused) and j.state = 'queued'));
    end if;
    return started;
end $$;

-- Fires triggers that the caller has locked, and returns those whose jobs it may run, by their place in the arrays.
-- One whose job has an exclusive firing stays as it is. The data of an exclusive job is read anew, as its last run left it.
create function sluice.fire_triggers(
    scheduler_name text, tenant_name text, by_process integer, heartbeat_millis bigint, moment bigint,
    groups text[], names text[], next_times bigint[], counts integer[], exclusives boolean[], plain_data text[])
returns table (place integer, job_id bigint, job_data bytea)
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
declare
    drawn   constant bigint[] := array(select nextval('sluice.job_id_seq') from generate_series(1, cardinality(names)));
    made_at constant timestamptz := clock_timestamp();
    ids     bigint[];
    tickets bigint[];
begin
    perform sluice.check_name('tenant', tenant_name);
    -- Every call takes exclusive jobs in one order, so no two wait for each other.
    with fired as (
        insert into sluice.quartz_firing as f (job_id, scheduler, job_group, job_name, exclusive, stage, attempt, fired_at, alive_until, detail, trigger)
        select u.id, scheduler_name, (t.t).job_group, (t.t).job_name, u.exclusive, 'running', 1, moment,
               made_at + heartbeat_millis * interval '1 millisecond', d.d, t.t
        from unnest(drawn, groups, names, exclusives) u (id, trigger_group, trigger_name, exclusive),
             lateral (select t from sluice.quartz_trigger t
                      where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, u.trigger_group, u.trigger_name) offset 0) t,
             lateral (select d from sluice.quartz_job_detail d
                      where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, (t.t).job_group, (t.t).job_name) offset 0) d
        order by 3, 4, 1
        on conflict do nothing
        returning f.job_id, array_position(drawn, f.job_id) as place, f.job_group || '.' || f.job_name as job, (f.detail).job_class,
                  (f.trigger).trigger_group, (f.trigger).trigger_name, to_timestamp((f.trigger).next_fire_time / 1000.0) as slot),
    moved as (
        update sluice.quartz_trigger t
        set previous_fire_time = t.next_fire_time, next_fire_time = next_times[f.place], times_triggered = counts[f.place],
            state = case when next_times[f.place] is null then 'complete' else t.state end
        from fired f
        where t.ctid = (select k.ctid from sluice.quartz_trigger k
                        where (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, f.trigger_group, f.trigger_name))),
    added as (
        insert into sluice.job as j (id, created_at, run_at, due_at, ticket, priority, has_parents, state, step, capability, tenant, schedule, input)
        overriding system value
        select f.job_id, made_at, least(f.slot, made_at), made_at, sluice.next_ticket(), 2, false, 'queued', 'route',
               sluice.quartz_capability(scheduler_name), tenant_name, left(f.trigger_group || '.' || f.trigger_name, 200),
               jsonb_build_object('job', f.job, 'class', f.job_class, 'data', plain_data[f.place]::jsonb)
        from fired f
        returning j.id, j.ticket)
    select array_agg(a.id), array_agg(a.ticket) into ids, tickets from added a;
    if ids is null then
        return;
    end if;

    ids := sluice.start_firings(scheduler_name, by_process, ids, tickets);
    return query
        select u.place::integer, u.id, case when exclusives[u.place] then (
                   select (select d.job_data from sluice.quartz_job_detail d
                           where (d.scheduler, d.job_group, d.job_name) = (f.scheduler, f.job_group, f.job_name))
                   from sluice.quartz_firing f where f.job_id = u.id) end
        from unnest(drawn) with ordinality u (id, place) where u.id = any(ids) order by u.place;
end $$;
comment on function sluice.fire_triggers is
    'Private: makes a job for each of some locked triggers, and starts it in the caller''s JVM.';

-- Starts the scheduler's jobs that wait: those that were handed back, limited, cut off or replayed.
create function sluice.resume_firings(scheduler_name text, by_process integer, heartbeat_millis bigint, most integer)
returns table (job_id bigint, attempt integer, cause text, fired_at bigint, trigger sluice.quartz_trigger, detail sluice.quartz_job_detail)
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
declare
    w       record;
    ids     bigint[];
    tickets bigint[];
begin
    for w in
        select j.id, j.ticket, j.attempts, f.stage, f.cause, f.trigger_group, f.trigger_name from sluice.job j
        left join lateral (select f.stage, f.cause, f.exclusive, f.job_group, f.job_name, (f.trigger).trigger_group, (f.trigger).trigger_name
                           from sluice.quartz_firing f where f.job_id = j.id offset 0) f on true
        where j.capability = sluice.quartz_capability(scheduler_name) and j.finished_at is null
          and j.state = 'queued' and j.step in ('route', 'run', 'recover') and j.due_at <= now()
          and case f.stage when 'running' then false
                           when 'ended' then not (f.exclusive and sluice.is_quartz_job_blocked(scheduler_name, f.job_group, f.job_name))
                           else true end
        order by j.id limit most for no key update of j skip locked
    loop
        if w.stage is null then
            perform sluice.finish(array[w.id], 'faulted', 'no trigger made this job: call Scheduler.triggerJob to run a job of Quartz''s');
            continue;
        elsif w.stage = 'waiting' and w.cause is null and not exists (
            select from sluice.quartz_trigger t
            where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, w.trigger_group, w.trigger_name)) then
            perform sluice.stop(array[w.id], 'its trigger was unscheduled before it began');
            continue;
        end if;
        begin
            update sluice.quartz_firing f
            set stage = 'running', attempt = w.attempts + 1, cause = case when f.stage = 'ended' then 'replay' else f.cause end,
                alive_until = clock_timestamp() + heartbeat_millis * interval '1 millisecond'
            where f.ctid = (select k.ctid from sluice.quartz_firing k where k.job_id = w.id and k.stage || '' = w.stage for update skip locked);
            continue when not found;
        exception when unique_violation then
            continue;
        end;
        -- A node may have claimed the old ticket, and must find it stale.
        perform sluice.discard_tickets(array[w.ticket]);
        update sluice.job j
        set ticket = sluice.next_ticket(), step = case when j.terms is null then 'route' else 'run' end, interrupted = false
        where j.id = w.id returning ids || j.id, tickets || j.ticket into ids, tickets;
    end loop;
    if ids is null then
        return;
    end if;

    ids := sluice.start_firings(scheduler_name, by_process, ids, tickets);
    return query
        select f.job_id, f.attempt, f.cause, f.fired_at, f.trigger,
               coalesce((select d from sluice.quartz_job_detail d
                         where (d.scheduler, d.job_group, d.job_name) = (f.scheduler, f.job_group, f.job_name)), f.detail)
        from sluice.quartz_firing f where f.job_id = any(ids) order by f.job_id;
end $$;
comment on function sluice.resume_firings is
    'Private: starts the waiting jobs of a Quartz scheduler in the caller''s JVM.';
