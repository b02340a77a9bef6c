create function sluice.claim_quartz_name(scheduler_name text, prefix text) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.check_name('the scheduler''s name', sluice.quartz_capability(scheduler_name));
    insert into sluice.quartz_scheduler values (scheduler_name, prefix) on conflict do nothing;
    return (select s.table_prefix from sluice.quartz_scheduler s where s.scheduler = scheduler_name);
end $$;
comment on function sluice.claim_quartz_name is
    'Private: returns the tablePrefix that a Quartz scheduler''s name belongs to, which is the given one if the name is new.';

-- Registers a scheduler's JVMs as a pull worker, or renews that, and returns the registration.
create function sluice.register_quartz(scheduler_name text, heartbeat_millis bigint) returns integer
language plpgsql as $$
declare
    own_name constant text := sluice.check_name('the scheduler''s name', sluice.quartz_capability(scheduler_name));
    second   constant bigint := 1e9;
    -- Quartz has no timeout and no retry.
    wanted   constant jsonb := jsonb_build_object(
        'timeout', 3650 * 86400 * second, 'max_attempts', 1, 'delay', second, 'backoff', 'fixed', 'max_delay', second,
        'pull', jsonb_build_object('digest', md5(own_name || ' ' || heartbeat_millis), 'heartbeat', heartbeat_millis * 1000000,
                                   'outage_wait', 6 * 3600 * second, 'caller', 'quartz'));
    answer   text;
    renewed  integer;
begin
    loop
        update sluice.process p set renewed_at = now() where p.pull_terms = (select t.id from sluice.terms t where t.spec = wanted) returning p.id into renewed;
        exit when found;
        answer := sluice.register_pull_worker(
            jsonb_build_array(jsonb_build_object(
                'worker', own_name, 'capability', own_name, 'backend', sluice.pull_backend(), 'priority', 0, 'concurrency', 0, 'terms', wanted)),
            (heartbeat_millis + 1000) * interval '1 millisecond', null, null, false);
        if answer <> 'registered' then
            raise invalid_parameter_value using message = format(case answer
                when 'configured' then 'a node''s config has a worker named %s: give it or the scheduler another name'
                else '%s cannot register, since there are too many pull workers: stop some' end, own_name);
        end if;
    end loop;
    return renewed;
end $$;

-- Deals with a page of the firings that no JVM will end. As in Quartz, a run that was cut off
-- is repeated only if its job requests recovery and still exists.
create function sluice.reap_firings(scheduler_name text) returns void
language plpgsql as $$
declare
    lost record;
begin
    for lost in
        select f.job_id, f.stage, f.attempt, j.state, j.reason, j.ticket, j.worker, (f.detail).requests_recovery and exists (
                   select from sluice.quartz_job_detail d where (d.scheduler, d.job_group, d.job_name) = (f.scheduler, f.job_group, f.job_name)) as recovers
        from sluice.quartz_firing f
        cross join lateral (select k.state, k.reason, k.ticket, k.worker from sluice.any_job k where k.id = f.job_id offset 0) j
        where f.stage in ('running', 'waiting') and f.scheduler = scheduler_name
          and case f.stage when 'running' then f.alive_until < now() else j.state in ('succeeded', 'faulted', 'cancelled') end
        limit sluice.page_size() for update of f skip locked
    loop
        continue when sluice.lock_jobs(array[lost.job_id], wait => false) = '{}';
        select j.state, j.reason into lost.state, lost.reason from sluice.any_job j where j.id = lost.job_id;
        if lost.state = 'running' then
            perform sluice.interrupt(array[lost.job_id], 'its worker was silent for longer than its heartbeat', array['ticket ' || lost.ticket]);
            select j.state, j.reason into lost.state, lost.reason from sluice.job j where j.id = lost.job_id;
        end if;
        -- A job that was adopted during its run is ended by the worker that began it, whose fault stands.
        if (lost.recovers or lost.stage = 'waiting') and lost.state not in ('succeeded', 'cancelled') and coalesce(lost.reason, '') not like 'crash_loop%'
           and (lost.state = 'faulted' and lost.worker <> sluice.quartz_capability(scheduler_name)) is not true then
            -- A node faults the job once the application has been away for so long that its worker is retired.
            perform sluice.restart(array[lost.job_id], lost.job_id) where lost.state = 'faulted';
            update sluice.quartz_firing f set stage = 'waiting', cause = 'recovery' where f.job_id = lost.job_id and lost.stage = 'running';
        else
            perform sluice.end_firings(scheduler_name, array[lost.job_id], array[lost.attempt],
                array['its JVM stopped during the run, and the job does not request recovery: replay it if it is safe to repeat'],
                '{}', '{delete_if_spent}', '{null}');
        end if;
    end loop;
end $$;

-- A trigger that has no time left shows as COMPLETE for a minute, and then goes.
create function sluice.delete_spent_triggers(scheduler_name text) returns void
language plpgsql as $$
begin
    perform sluice.delete_triggers(scheduler_name, array(
        select t.ctid from (select k.ctid, k.job_group, k.job_name from sluice.quartz_trigger k
                            where k.spent_at < now() - interval '1 minute' and k.scheduler || '' = scheduler_name
                            limit 4 * sluice.page_size() for update skip locked) t
        cross join lateral (select from sluice.quartz_job_detail d
                            where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, t.job_group, t.job_name) for update skip locked) d));
end $$;

-- A JVM's heartbeat for all of its runs. Over has those that it should stop. With reaps, it also clears up after others,
-- unless the database has only just started, and so could not have heard them.
create function sluice.check_in_quartz(
    scheduler_name text, heartbeat_millis bigint, ids bigint[], attempts integer[], reaps boolean, out process integer, out over bigint[])
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    heartbeat constant interval := heartbeat_millis * interval '1 millisecond';
    own       bigint[];
begin
    process := sluice.register_quartz(scheduler_name, heartbeat_millis);
    own := array(select u.id from unnest(ids, attempts) u (id, attempt)
                 where (select f.attempt = u.attempt and f.stage = 'running' and f.scheduler = scheduler_name from sluice.quartz_firing f where f.job_id = u.id));
    update sluice.quartz_firing f set alive_until = clock_timestamp() + heartbeat
    where f.job_id = any(array(select k.job_id from sluice.quartz_firing k where k.job_id = any(own) for update skip locked));
    update sluice.pulled_attempt a set heard_at = clock_timestamp()
    where a.ticket = any(array(select k.ticket from sluice.pulled_attempt k
                               where k.ticket = any(array(select j.ticket from sluice.job j where j.id = any(own))) for update skip locked));
    over := array(select unnest(ids) except select j.id from sluice.any_job j where j.id = any(own) and j.state <> 'cancelled');
    if reaps and pg_postmaster_start_time() < now() - heartbeat then
        perform sluice.reap_firings(scheduler_name), sluice.delete_spent_triggers(scheduler_name);
    end if;
end $$;
comment on function sluice.check_in_quartz is
    'Private: the heartbeat of a JVM that runs a Quartz scheduler.';
