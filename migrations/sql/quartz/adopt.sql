-- Schema 13's import made a schedule of each trigger, with its class as the capability. Any worker may serve that, so
-- such schedules go on until a job store of their scheduler's name starts. Then they become its triggers.

create function sluice.quartz_time(moment timestamptz) returns bigint
language sql immutable
return floor(1000 * extract(epoch from moment - timestamptz '1970-01-01Z'));

-- Job data with its Java types, in the form that JobData.java reads.
create function sluice.quartz_data(typed jsonb) returns bytea
language sql stable as $$
    select string_agg('\x00'::bytea || convert_to(part, 'UTF8'), '' order by f.key, place)
    from jsonb_each(typed) f, unnest(array[f.key, f.value ->> 'type', f.value ->> 'value']) with ordinality p (part, place)
$$;

-- A trigger's data, with whatever has been changed in its input. The data of a job that persists it may be newer, and wins.
create function sluice.adopted_data(own jsonb, q sluice.quartz_job, input jsonb) returns bytea
language sql stable as $$
    select sluice.quartz_data(coalesce(own, '{}') || coalesce(jsonb_object_agg(f.key, jsonb_build_object(
               'value', coalesce(f.value #>> '{}', ''),
               'type', case when f.value = 'null' then 'null'
                            when jsonb_typeof(f.value) = 'boolean' then 'java.lang.Boolean'
                            when jsonb_typeof(f.value) <> 'number' then case when was.type ~ 'Date|Time|Instant' then was.type else 'java.lang.String' end
                            when was.type ~ 'String|Float|Double|BigDecimal' then was.type
                            when f.value::text ~ '^-?\d{1,9}$' and was.type is distinct from 'java.lang.Long' then 'java.lang.Integer'
                            when f.value::text ~ '^-?\d{1,18}$' then 'java.lang.Long' else 'java.lang.Double' end)), '{}'))
    from jsonb_each(case when jsonb_typeof(input) = 'object' then input end) f
    left join jsonb_to_record(coalesce(own -> f.key, q.data -> f.key)) was (type text, value text) on true
    where was.value is distinct from coalesce(f.value #>> '{}', '') and (q.persists and q.data ? f.key and not own ? f.key) is not true
$$;

create function sluice.adopted_job(q sluice.quartz_job) returns sluice.quartz_job_detail
language plpgsql stable as $$
declare
    d sluice.quartz_job_detail;
begin
    select q.scheduler, q.job_group, q.job_name, q.detail ->> 'class', nullif(q.detail ->> 'description', ''),
           (q.detail -> 'durable')::boolean, (q.detail -> 'requests_recovery')::boolean, sluice.quartz_data(q.data)
    into d.scheduler, d.job_group, d.job_name, d.job_class, d.job_description, d.durable, d.requests_recovery, d.job_data;
    return d;
end $$;

-- A trigger that fires once at a moment, with the names and the data of an imported one.
create function sluice.adopted_one_shot(q sluice.quartz_job, imported jsonb, input jsonb, moment timestamptz) returns sluice.quartz_trigger
language plpgsql stable as $$
declare
    t sluice.quartz_trigger;
begin
    select q.scheduler, imported ->> 'group', imported ->> 'name', q.job_group, q.job_name, nullif(imported ->> 'description', ''),
           coalesce((imported -> 'priority')::integer, 5), sluice.adopted_data(imported -> 'data', q, input),
           'waiting', 'SIMPLE', sluice.quartz_time(moment), sluice.quartz_time(moment), 0, 0, 0, 0
    into t.scheduler, t.trigger_group, t.trigger_name, t.job_group, t.job_name, t.trigger_description, t.priority, t.trigger_data,
         t.state, t.kind, t.start_time, t.next_fire_time, t.repeat_count, t.repeat_interval, t.times_triggered, t.misfire_instruction;
    return t;
end $$;

-- The trigger that has a schedule's timing as it stands, which may not be the imported one. It has no calendar yet.
create function sluice.adopted_trigger(q sluice.quartz_job, s sluice.timetable) returns sluice.quartz_trigger
language plpgsql stable as $$
declare
    days   constant text[] := '{SUN,MON,TUE,WED,THU,FRI,SAT}';
    millis constant bigint := 1000 * extract(epoch from s.every);
    hours  constant text := coalesce(s.rules ->> 'hours', '00:00-23:59:59');
    t      sluice.quartz_trigger := sluice.adopted_one_shot(q, s.quartz_trigger, s.input, coalesce(s.at, s.start_at, s.timed_from));
begin
    t.state := case when s.state = 'done' then 'complete'
                    when s.paused or exists (select from sluice.paused_capability p where p.name = s.capability) then 'paused' else 'waiting' end;
    t.next_fire_time := sluice.quartz_time(s.next_fire_at);
    t.previous_fire_time := sluice.quartz_time(s.last_fire_at);
    t.end_time := sluice.quartz_time(s.end_at);
    t.times_triggered := least(s.fired, 2147483647);
    t.repeat_count := case when s.at is null then coalesce(s.max_fires - 1, -1) else 0 end;
    t.misfire_instruction := case s.misfire when 'catch_up' then -1 when 'skip' then 2 else 0 end;
    if s.cron is not null or s.rules ? 'period' then
        t.zone := case when s.zone ~ '^[+-]' then 'GMT' || s.zone else s.zone end;
    end if;

    if s.cron is not null then
        select 'CRON', s.cron, null, null into t.kind, t.cron, t.repeat_count, t.repeat_interval;
    elsif s.rules ? 'period' then
        select 'CAL_INT', p[1], upper(p[2]), null, t.end_time + 1, s.rules ? 'missing_hour', s.rules @> '{"missing_hour": "skip"}'
        into t.kind, t.repeat_interval, t.repeat_unit, t.repeat_count, t.end_time, t.preserves_hour, t.skips_day
        from regexp_match(s.rules ->> 'period', '(\d+)\s*(second|minute|hour|day|week|month|year)', 'i') p;
    elsif s.rules ?| '{hours,weekdays}' then
        select 'DAILY_I', u.name, millis / u.size, floor(extract(epoch from split_part(hours, '-', 1)::time)), floor(extract(epoch from split_part(hours, '-', 2)::time))
        into t.kind, t.repeat_unit, t.repeat_interval, t.start_of_day, t.end_of_day
        from (values ('HOUR', 3600000), ('MINUTE', 60000), ('SECOND', 1000)) u (name, size)
        where millis % u.size = 0 or u.size = 1000 order by u.name <> s.quartz_trigger ->> 'unit', u.size desc limit 1;
        select string_agg(distinct n::text, ',') into t.days_of_week
        from jsonb_array_elements_text(coalesce(s.rules -> 'weekdays', '["SUN-SAT"]')) w, generate_series(1, 7) n,
             array_position(days, upper(left(w, 3))) first, array_position(days, upper(right(w, 3))) last
        where (n - first + 7) % 7 <= (last - first + 7) % 7;
    else
        t.repeat_interval := coalesce(millis, 0);
        t.end_time := t.end_time + 1; -- It never fires at its end.
        t.misfire_instruction := case when s.misfire = 'catch_up' then -1 when s.misfire = 'skip' then 4 when t.repeat_count = -1 then 3 else 0 end;
        -- Quartz counts both the phase and the repeats from the start.
        if s.max_fires is not null or (t.next_fire_time - t.start_time) % millis <> 0 then
            t.start_time := coalesce(t.next_fire_time - t.times_triggered * millis, t.start_time);
        end if;
    end if;
    return t;
end $$;

-- Stores a schedule's calendars as one, in the JSON that ListedCalendar.java reads, and returns its name.
-- That is the imported name, unless another schedule's differ.
create function sluice.adopt_calendar(scheduler_name text, s sluice.timetable) returns text
language plpgsql as $$
declare
    content constant bytea := (
        select convert_to(jsonb_agg(jsonb_build_object('zone', s.zone) || part)::text, 'UTF8')
        from (select jsonb_array_elements(s.rules -> 'calendars')
              union all select jsonb_build_object('dates', s.except_on) where s.except_on is not null) p (part));
    chosen  text := coalesce(nullif(s.quartz_trigger ->> 'calendar', ''), s.name);
begin
    if content is null then
        return null;
    elsif exists (select from sluice.quartz_calendar c
                  where (c.scheduler, c.name) = (scheduler_name, chosen) and c.calendar <> content and substr(c.calendar, 1, 1) = '[') then
        chosen := chosen || ' of ' || s.name;
    end if;
    insert into sluice.quartz_calendar values (scheduler_name, chosen, content) on conflict do nothing;
    return chosen;
end $$;

-- Gives the scheduler the unfinished jobs of a class. They keep their ids, and their places in any line.
-- Those that wait under a pause of the class stay there, since the scheduler's capability would run them.
create function sluice.adopt_jobs(scheduler_name text, class text) returns void
language plpgsql as $$
declare
    j       sluice.job;
    q       sluice.quartz_job;
    t       sluice.quartz_trigger;
    kin     sluice.quartz_trigger;
    alone   boolean;
    waiting bigint[] := '{}';
    paused  constant boolean := exists (select from sluice.paused_capability p where p.name = class);
begin
    for j in
        select * from sluice.job k where k.capability = class and k.finished_at is null and (k.state = 'running' or not paused)
        order by k.has_turn desc, k.id for no key update
    loop
        select * into q from sluice.quartz_job k where k.id = (j.firing -> 'job')::bigint;
        continue when q.scheduler <> scheduler_name;
        if not found then -- It was enqueued by hand.
            select scheduler_name, 'ENQUEUED', j.id, '{}', jsonb_build_object('class', class, 'durable', false, 'requests_recovery', false)
            into q.scheduler, q.job_group, q.job_name, q.data, q.detail;
        end if;
        t := sluice.adopted_one_shot(q, coalesce(j.firing -> 'trigger', jsonb_build_object('group', q.job_group, 'name', q.job_name)), j.input, j.run_at);
        select * into kin from sluice.quartz_trigger k where (k.scheduler, k.trigger_group, k.trigger_name) = (t.scheduler, t.trigger_group, t.trigger_name);
        if found then -- Its class may ask what kind of trigger it has.
            select t.trigger_data, t.next_fire_time, greatest(kin.times_triggered - 1, 0) into kin.trigger_data, kin.next_fire_time, kin.times_triggered;
            t := kin;
        end if;
        t.previous_fire_time := sluice.quartz_time((j.firing ->> 'previous')::timestamptz);
        alone := q.detail @> '{"non_concurrent": true}';
        -- Only one exclusive firing of a job can be open. The others start as replays do, each once it is free.
        insert into sluice.quartz_firing (job_id, scheduler, job_group, job_name, exclusive, stage, cause, attempt, fired_at, alive_until, detail, trigger)
        values (j.id, scheduler_name, q.job_group, q.job_name, alone,
                case when alone and sluice.is_quartz_job_blocked(scheduler_name, q.job_group, q.job_name) then 'ended' else 'waiting' end,
                case when j.attempts > j.misses then 'recovery' else 'adoption' end, j.attempts, t.next_fire_time, now(), sluice.adopted_job(q), t);
        update sluice.job k
        set capability = sluice.quartz_capability(scheduler_name), slot = null,
            terms = case when k.state = 'running' then k.terms end, interrupted = false
        where k.id = j.id;
        if j.state = 'queued' or j.hold in ('unserved', 'limit', 'room') then
            waiting := waiting || j.id;
        end if;
    end loop;
    perform sluice.issue(waiting);
end $$;

-- Returns the names of the schedules that it must leave, since no trigger can do what they were changed to.
create function sluice.adopt_schedules(scheduler_name text) returns text[]
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    q        sluice.quartz_job;
    s        sluice.timetable;
    t        sluice.quartz_trigger;
    d        sluice.quartz_job_detail;
    left_out text[] := '{}';
begin
    for q in select * from sluice.quartz_job k where k.scheduler = scheduler_name order by k.id loop
        for s in select * from sluice.timetable k where k.quartz_job = q.id and k.capability = q.detail ->> 'class' order by k.id for update loop
            if s.condition is not null or s.state = 'invalid' or s.cron !~ '\?' or exists (
                select from sluice.quartz_trigger k
                where (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, s.quartz_trigger ->> 'group', s.quartz_trigger ->> 'name')) then
                left_out := left_out || s.name;
                continue;
            elsif s.state = 'active' and s.next_fire_at is null then
                raise object_not_in_prerequisite_state using
                    message = format('schedule "%s" has no next time yet: start a node, which works it out, and then the application', s.name);
            end if;
            -- It is read again under its lock, since a run may be saving its data.
            select * into q from sluice.quartz_job k where k.id = s.quartz_job for no key update;
            d := sluice.adopted_job(q);
            perform sluice.note_import(scheduler_name, 'job', q.job_group, q.job_name, '', null, null);
            -- Quartz deletes a trigger that has run out, and keeps one that a job has ended.
            if s.state = 'active' or s.reason like '%asked Quartz to unschedule it' then
                t := sluice.adopted_trigger(q, s);
                t.calendar := sluice.adopt_calendar(scheduler_name, s);
            else
                t := null;
            end if;
            insert into sluice.quartz_job_detail as k select (d).* where d.durable or t.kind is not null
            on conflict (scheduler, job_group, job_name) do update set job_data = excluded.job_data where q.saved_by is not null;
            insert into sluice.quartz_trigger select (t).* where t.kind is not null;
            delete from sluice.timetable k where k.id = s.id;
        end loop;
    end loop;
    perform sluice.adopt_jobs(scheduler_name, c.class)
    from (select distinct k.detail ->> 'class' from sluice.quartz_job k where k.scheduler = scheduler_name) c (class);
    return left_out;
end $$;
comment on function sluice.adopt_schedules is
    'Private: gives a Quartz scheduler the schedules and the jobs that an import of schema 13 made for its classes.';
