-- A node reads due schedules, works out their slots, and hands its decisions to
-- sluice.advance_schedules. It holds no lock in between, so a node that dies
-- blocks nothing; the schedule's version lets only the first decision count.

-- The seconds until a schedule needs planning or an unconditional one is due, and the conditions that are due.
create function sluice.look_at_timetable(conditions text[], out seconds float8, out due text[])
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    seconds := extract(epoch from least(
        now() + interval '1 minute',
        (select now() from sluice.timetable where state = 'active' and next_fire_at is null
         order by plan_after limit 1),
        (select next_fire_at from sluice.timetable where paused and state = 'active' and not retired and at is null
         order by next_fire_at limit 1),
        (select due_at from sluice.timetable where due_at is not null and condition is null
         order by due_at limit 1)) - now());
    due := array(
        select c from unnest(conditions) c
        where (select due_at from sluice.timetable where due_at is not null and condition = c
               order by due_at limit 1) <= now());
end $$;

-- The locks last only for the call. They serve to pass over rows that another transaction holds.
create function sluice.read_timetable(most int) returns setof sluice.timetable
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return query
        select * from sluice.timetable where due_at <= now() and condition is null
        order by due_at limit most for no key update skip locked;
    return query
        select * from sluice.timetable where state = 'active' and next_fire_at is null
        order by plan_after limit most for no key update skip locked;
    -- A paused schedule's slots pass too, to be recorded. A one-shot keeps its own.
    return query
        select * from sluice.timetable where paused and state = 'active' and not retired and at is null and next_fire_at <= now()
        order by next_fire_at limit most for no key update skip locked;
end $$;

-- Keeps other nodes from a due schedule while the caller asks its condition.
create function sluice.claim_from_timetable(condition_name text, hold interval) returns setof sluice.timetable
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return query
        update sluice.timetable t set version = t.version + 1, asks = t.asks + 1, retry_at = now() + hold
        where t.id = (select id from sluice.timetable where condition = condition_name and due_at <= now()
                      order by due_at limit 1 for no key update skip locked)
        returning t.*;
end $$;

-- Whether a job in a line is unfinished. The lock makes the triggers of one job of Quartz's ask one at a time.
create function sluice.line_is_busy(tenant_name text, line text, quartz_job_id bigint) returns boolean
language plpgsql as $$
begin
    perform from sluice.quartz_job q where q.id = quartz_job_id for no key update skip locked;
    return quartz_job_id is not null and not found
        or exists (select from sluice.job j where j.tenant = tenant_name and j.order_key = line and j.ended_as is null);
end $$;

-- Makes the jobs and moves the schedules on. It passes over one that has changed or is locked.
create function sluice.advance_schedules(steps jsonb) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    -- Bytes of input that it may still copy. Without a bound, a batch could outlast every caller.
    room   bigint := 8 << 20;
    s      record;
    slot   timestamptz;
    owners bigint[];
    slots  timestamptz[];
    -- The tenants and lines that get a job here, of schedules that wait for an empty line.
    filled text[] := '{}';
    ids    bigint[];
    watched boolean := false;
begin
    for s in
        select step.verdict, step.slots, step.next, step.reason, step.missed, t.*
        from jsonb_to_recordset(steps) step (id bigint, version bigint, verdict text, slots timestamptz[], next timestamptz, reason text, missed jsonb),
             lateral (select id, tenant, name, overlap, fired, max_fires, last_fire_at, quartz_job, succeed_within,
                             starts_with(reason, 'waiting for an earlier job') as waited,
                             pg_column_size(input) + coalesce(pg_column_size(quartz_trigger), 0) as size,
                             case when overlap = 'queue' and rules ->> 'compat' = 'quartz' and next_fire_at is not null
                                  then coalesce(order_key, 'schedule:' || md5(name)) end as line
                      from sluice.timetable where id = step.id and version = step.version
                      for no key update skip locked) t
    loop
        if s.verdict = 'retry' then
            update sluice.timetable t
            set version = t.version + 1, reason = s.reason, failures = t.failures + 1,
                retry_at = now() + least(interval '500 milliseconds' * 2 ^ least(t.failures, 6), interval '30 seconds')
            where t.id = s.id;
            continue;
        end if;

        if s.line is not null and s.verdict = 'advance' then
            -- The slot stays due, and is judged afresh, as missed or not, once the line is empty.
            if (s.tenant, s.line)::text = any(filled) or sluice.line_is_busy(s.tenant, s.line, s.quartz_job) then
                update sluice.timetable t
                set version = t.version + 1, asks = 0, reason = 'waiting for an earlier job with its order key to end',
                    retry_at = now() + least(greatest((now() - t.next_fire_at) / 20, '200 milliseconds'), '2 seconds')
                where t.id = s.id;
                continue;
            elsif s.slots is not null then
                filled := filled || (s.tenant, s.line)::text;
                s.next := coalesce(s.slots[2], s.next);
                s.slots := s.slots[1:1];
            end if;
        end if;

        if s.missed is not null then
            if s.waited then
                s.missed := (select jsonb_agg(case when r ->> 'cause' = 'down' then r || '{"cause": "overlap"}' else r end) from jsonb_array_elements(s.missed) r);
            end if;
            perform sluice.record_gaps(s.id, s.missed, s.last_fire_at, s.succeed_within);
        end if;
        watched := watched or s.succeed_within is not null;
        foreach slot in array coalesce(s.slots, '{}') loop
            if s.overlap = 'skip' and (slot > s.slots[1] or sluice.has_unfinished_job(s.tenant, s.name)) then
                s.reason := 'skipped a slot: an earlier job was unfinished';
                perform sluice.record_gaps(
                    s.id, jsonb_agg(jsonb_build_object('since', k, 'until', k, 'step', 1, 'slots', 1, 'cause', 'overlap') order by k),
                    s.last_fire_at, s.succeed_within)
                from unnest(s.slots) k where k >= slot;
                exit;
            elsif room <= 0 then
                s.next := slot;
                exit;
            end if;
            owners := array_append(owners, s.id);
            slots := array_append(slots, slot);
            room := room - s.size;
            s.last_fire_at := slot;
            s.fired := s.fired + 1;
            if s.fired >= s.max_fires then
                s.next := null;
                exit;
            end if;
        end loop;

        update sluice.timetable t
        set version = t.version + 1, next_fire_at = s.next, last_fire_at = s.last_fire_at, fired = s.fired,
            earlier_fire_at = t.last_fire_at,
            state = case when s.verdict = 'invalid' then 'invalid' when s.next is null then 'done' else 'active' end,
            reason = s.reason, asks = 0, failures = 0, retry_at = null, paused_after = null
        where t.id = s.id;
        exit when room <= 0;
    end loop;
    if owners is not null then
        ids := sluice.fire_slots(owners, slots);
    end if;
    if watched then
        insert into sluice.watched_slot (schedule_id, slot, due_at, job_id)
        select t.id, j.run_at, j.run_at + t.succeed_within, j.id
        from sluice.job j, lateral (select * from sluice.timetable t where (t.tenant, t.name) = (j.tenant, j.schedule) offset 0) t
        where j.id = any(ids) and t.succeed_within is not null
        on conflict on constraint watched_slot_pkey do update set job_id = excluded.job_id, cause = null;
    end if;
end $$;
