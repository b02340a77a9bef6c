-- Only a node can work out a timing's slots. So a timing that ends with slots overdue is kept until a node has recorded them as missed.
-- That of a deleted schedule waits until its name is defined again.

-- Keeps the timing of a schedule that the caller has locked, and is about to change or has deleted, if any slot may be overdue.
create function sluice.keep_former_timing(s sluice.timetable) returns void
language plpgsql as $$
begin
    if s.state = 'active' and not s.retired and coalesce(s.next_fire_at, s.paused_after, s.plan_after) <= now() then
        s.end_at := least(s.end_at, now());
        insert into sluice.former_timing (tenant, name, timing) values (s.tenant, s.name, to_jsonb(s) - '{input,tags,limits,quartz_trigger}'::text[]);
    end if;
end $$;

-- Returns former timings as the schedules that they were, each with its own id.
create function sluice.read_former_timings(most int) returns setof sluice.timetable
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    return query
        select was.*
        from sluice.former_timing f,
             lateral (select from sluice.timetable t where (t.tenant, t.name) = (f.tenant, f.name) for no key update skip locked) t,
             jsonb_populate_record(null::sluice.timetable, f.timing || jsonb_build_object('id', f.id)) was
        order by f.id limit most;
end $$;

-- Records the runs of a former timing, and forgets it. It passes over one whose schedule is locked.
create function sluice.record_former_timing(timing_id bigint, runs jsonb) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    s record;
begin
    select t.id, t.tenant, t.name, t.at, t.last_fire_at, t.succeed_within into s from sluice.timetable t
    where (t.tenant, t.name) = (select f.tenant, f.name from sluice.former_timing f where f.id = timing_id)
    for no key update skip locked;
    delete from sluice.former_timing f where f.id = timing_id and f.name = s.name;
    if found and jsonb_typeof(runs) = 'array' then
        perform sluice.record_gaps(s.id, runs, s.last_fire_at, s.succeed_within);
        -- A one-shot fires its slot however late, so that one is not missed.
        perform sluice.close_gaps(s.id, s.at, s.at) where s.at is not null;
        delete from sluice.watched_slot w where (w.schedule_id, w.slot) = (s.id, s.at) and w.job_id is null and w.raised_at is null;
    end if;
end $$;
