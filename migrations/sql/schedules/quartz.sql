-- Triggers of Quartz's that were imported as schedules, for workers of any kind, and the data that their jobs keep from run to run.

-- Ties a schedule that the caller has just put to its job in Quartz. Data that a run has saved here is kept.
create function sluice.adopt_quartz_job(schedule_name text, tenant_name text, scheduler_name text, job jsonb, plain_data jsonb, trigger jsonb)
returns void
language sql as $$
    with adopted as (
        insert into sluice.quartz_job as q (tenant, scheduler, job_group, job_name, detail, persists, data, plain)
        values (tenant_name, scheduler_name, job ->> 'group', job ->> 'name', job - 'data', (job -> 'persists_data')::boolean, job -> 'data', plain_data)
        on conflict (tenant, scheduler, job_group, job_name) do update
        set detail = excluded.detail, persists = excluded.persists,
            data = case when q.saved_by is null then excluded.data else q.data end,
            plain = case when q.saved_by is null then excluded.plain else q.plain end
        returning q.id)
    update sluice.timetable t set quartz_job = a.id, quartz_trigger = trigger
    from adopted a where t.tenant = tenant_name and t.name = schedule_name;
$$;

-- The input of an imported schedule's next job. What came from the data of a job that persists it is brought up to date.
create function sluice.quartz_input(s sluice.timetable) returns jsonb
language plpgsql stable as $$
begin
    return coalesce((
        select q.plain || (s.input - array(select jsonb_array_elements_text(s.quartz_trigger -> 'inherited')))
        from sluice.quartz_job q where q.id = s.quartz_job and q.persists and jsonb_typeof(s.input) = 'object'), s.input);
end $$;

-- What the current attempt's job class is given, or null if no imported schedule made its job.
create function sluice.quartz_run(token text) returns jsonb
language plpgsql stable
set enable_seqscan = off set jit = off set timezone = 'UTC' as $$
declare
    a sluice.bearer := sluice.require_current(sluice.find_attempt(token));
begin
    return (
        select jsonb_build_object(
            'scheduler', q.scheduler, 'trigger', j.firing -> 'trigger', 'input', case when jsonb_typeof(j.input) = 'object' then j.input end,
            'job', q.detail || jsonb_build_object('data', case when q.saved_by = j.id then q.given else q.data end),
            'scheduled_fire_time', j.run_at, 'previous_fire_time', j.firing -> 'previous', 'next_fire_time', j.firing -> 'next',
            'recovering', j.attempts > 1)
        from sluice.any_job j join sluice.quartz_job q on q.id = (j.firing -> 'job')::bigint where j.id = a.job);
end $$;

-- Keeps the data that a run leaves, if its job persists data, and ends its trigger or all of its job's if it asks for that.
-- Returns false if no imported schedule made the job.
create function sluice.end_quartz_run(token text, typed_data jsonb, plain_data jsonb, unschedule text) returns boolean
language plpgsql
set enable_seqscan = off set jit = off as $$
declare
    a   sluice.bearer := sluice.require_current(sluice.find_attempt(token));
    run record;
begin
    select j.tenant, j.schedule, j.capability, (j.firing -> 'job')::bigint as quartz_job into run from sluice.any_job j where j.id = a.job;
    if run.quartz_job is null then
        return false;
    end if;
    if unschedule is not null then
        update sluice.timetable t
        set version = t.version + 1, state = 'done', next_fire_at = null, reason = format('job %s asked Quartz to unschedule it', a.job)
        where t.quartz_job = run.quartz_job and t.state = 'active' and (unschedule = 'all' or t.name = run.schedule);
    end if;
    perform sluice.require_current(sluice.lock_attempt(a, false));
    if typed_data is not null then
        update sluice.quartz_job q
        set given = case when q.saved_by = a.job then q.given else q.data end, saved_by = a.job, data = typed_data,
            plain = sluice.check_size('data', plain_data)
        where q.id = run.quartz_job and q.persists;
        -- A job store may have adopted the job during this run.
        update sluice.quartz_job_detail d set job_data = sluice.quartz_data(typed_data)
        from sluice.quartz_job q
        where q.id = run.quartz_job and q.persists and run.capability = sluice.quartz_capability(q.scheduler)
          and (d.scheduler, d.job_group, d.job_name) = (q.scheduler, q.job_group, q.job_name);
    end if;
    return true;
end $$;
