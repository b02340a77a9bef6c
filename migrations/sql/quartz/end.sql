-- Nothing here waits for a row that an application's transaction may hold.

-- Locks what the end of a firing changes, and says whether it has it all. It is for all but the commonest endings.
create function sluice.lock_quartz_job(scheduler_name text, of_group text, of_name text, with_triggers boolean) returns boolean
language plpgsql as $$
begin
    return (select count(*) from (select from sluice.quartz_job_detail d
                                  where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, of_group, of_name) for no key update skip locked) l)
         = (select count(*) from sluice.quartz_job_detail d where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, of_group, of_name))
       and (not with_triggers
            or (select count(*) from (select from sluice.quartz_trigger t
                                      where (t.job_name, t.job_group, t.scheduler) = (of_name, of_group, scheduler_name) for no key update skip locked) l)
             = (select count(*) from sluice.quartz_trigger t where (t.job_name, t.job_group, t.scheduler) = (of_name, of_group, scheduler_name)));
end $$;

-- Deletes locked triggers, and the jobs that are not durable and have no other. The caller has locked those too.
create function sluice.delete_triggers(scheduler_name text, addresses tid[]) returns void
language plpgsql as $$
declare
    groups text[];
    names  text[];
begin
    with deleted as (delete from sluice.quartz_trigger t where t.ctid = any(addresses) returning t.job_group, t.job_name)
    select array_agg(d.job_group), array_agg(d.job_name) into groups, names from (select distinct * from deleted) d;
    delete from sluice.quartz_job_detail d
    where d.ctid = any(array(
        select (select k.ctid from sluice.quartz_job_detail k
                where (k.scheduler, k.job_group, k.job_name) = (scheduler_name, u.job_group, u.job_name) and not k.durable
                  and not exists (select from sluice.quartz_trigger t
                                  where (t.job_name, t.job_group, t.scheduler) = (k.job_name, k.job_group, k.scheduler) offset 0))
        from unnest(groups, names) u (job_group, job_name)));
end $$;

-- Records how runs ended, and returns the jobs that someone has locked, to be tried again. Repeating it does no harm.
-- An error of null is a success, and data of null leaves the job's as it is. An instruction is null or one of:
--   delete, delete_if_spent      for the trigger
--   complete, error              its new state
--   all_complete, all_error      that of all the job's triggers
--   hand_back                    the run never began
create function sluice.end_firings(scheduler_name text, ids bigint[], attempts integer[], errors text[], outputs jsonb, instructions text[], data bytea[])
returns bigint[]
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    busy      bigint[];
    ended     bigint[];
    returned  bigint[];
    current   bigint[];
    successes bigint[];
    tickets   bigint[];
    doomed    tid[];
    unusual   integer[];
    place     integer;
    firing    sluice.quartz_firing;
begin
    with given as materialized (
        select u.id, u.place::integer, u.instruction, u.error, j.ticket, t.ctid as address, t.spent, j.current,
               (j.found or not exists (select from sluice.job k where k.id = u.id offset 0))
               and (u.instruction is null or u.instruction = 'hand_back' or t.ctid is not null
                    or not exists (select from sluice.quartz_trigger k
                                   where (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, f.trigger_group, f.trigger_name) offset 0))
               and (t.ctid is null or u.instruction not like 'delete%' or d.found
                    or (select k.durable from sluice.quartz_job_detail k where (k.scheduler, k.job_group, k.job_name) = (scheduler_name, t.job_group, t.job_name)))
               and case when data[u.place] is not null or u.instruction like 'all%'
                        then sluice.lock_quartz_job(scheduler_name, f.job_group, f.job_name, u.instruction like 'all%' is true) else true end as locked
        from unnest(ids, attempts, errors, instructions) with ordinality u (id, attempt, error, instruction, place)
        cross join lateral (select k.stage, k.scheduler, k.job_group, k.job_name, (k.trigger).trigger_group, (k.trigger).trigger_name
                            from sluice.quartz_firing k where k.job_id = u.id and k.attempt = u.attempt offset 0 for update) f
        -- A replay counts every attempt before it as a miss.
        left join lateral (select true as found, k.ticket, k.ended_as is null and k.attempts = u.attempt and k.misses < k.attempts as current
                           from sluice.job k where k.id = u.id for no key update skip locked) j on true
        left join lateral (select k.ctid, k.job_group, k.job_name, k.next_fire_time is null as spent from sluice.quartz_trigger k
                           where u.instruction <> 'hand_back'
                             and (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, f.trigger_group, f.trigger_name)
                           for update skip locked) t on true
        left join lateral (select true as found from sluice.quartz_job_detail k
                           where u.instruction like 'delete%' and (k.scheduler, k.job_group, k.job_name) = (scheduler_name, t.job_group, t.job_name)
                             and not k.durable for update skip locked) d on true
        where f.stage <> 'ended' and f.scheduler = scheduler_name),
    judged as (select g.*, g.locked and g.instruction is distinct from 'hand_back' as ends from given g)
    select coalesce(array_agg(g.id) filter (where g.locked is not true), '{}'), array_agg(g.id) filter (where g.ends),
           array_agg(g.id) filter (where g.locked and not g.ends), array_agg(g.id) filter (where g.ends and g.current),
           array_agg(g.id) filter (where g.ends and g.current and g.error is null),
           array_agg(g.ticket) filter (where g.ends and g.current and g.error is null),
           array_agg(g.address) filter (where g.ends and (g.instruction = 'delete' or g.instruction = 'delete_if_spent' and g.spent)),
           array_agg(g.place order by g.place) filter (where g.ends and (data[g.place] is not null or g.instruction not like 'delete%'))
    into busy, ended, returned, current, successes, tickets, doomed, unusual from judged g;

    if doomed is not null then
        perform sluice.delete_triggers(scheduler_name, doomed);
    end if;
    foreach place in array coalesce(unusual, '{}') loop
        select * into firing from sluice.quartz_firing k where k.job_id = ids[place];
        if data[place] is not null then
            update sluice.quartz_job_detail d set job_data = data[place]
            where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, firing.job_group, firing.job_name);
        end if;
        if instructions[place] in ('complete', 'error') then
            update sluice.quartz_trigger t
            set state = instructions[place], spent_at = case when instructions[place] = 'complete' and t.next_fire_time is null then now() end
            where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, (firing.trigger).trigger_group, (firing.trigger).trigger_name);
        elsif instructions[place] like 'all%' then
            update sluice.quartz_trigger t
            set state = substr(instructions[place], 5), spent_at = case when instructions[place] = 'all_complete' and t.next_fire_time is null then now() end
            where (t.job_name, t.job_group, t.scheduler) = (firing.job_name, firing.job_group, scheduler_name);
        end if;
    end loop;

    if returned is not null then
        update sluice.quartz_firing f set stage = 'waiting' where f.job_id = any(returned);
        perform sluice.interrupt(array(select j.id from sluice.job j where j.id = any(returned) and j.state = 'running'),
                                 'its JVM handed it back before it began', null);
    end if;
    successes := case when successes is null then '{}' else sluice.succeed(successes, tickets, outputs) end;
    delete from sluice.quartz_firing f where f.job_id = any(successes);
    if cardinality(successes) < cardinality(ended) then
        perform sluice.finish(array_agg(u.id), 'faulted', coalesce(u.error, 'it ran to its end, but its JVM had been given up for dead by then'))
        from unnest(ids, errors) u (id, error) where u.id = any(current) and u.id <> all(successes) group by u.error;
        update sluice.quartz_firing f set stage = 'ended' where f.job_id = any(ended);
    end if;
    return busy;
end $$;
comment on function sluice.end_firings is
    'Private: records how the runs of a Quartz scheduler ended.';
