-- The private functions that nodes fire schedules with.
--
-- A node reads due schedules, works out their slots, and hands its decisions to
-- sluice.advance_schedules. It holds no lock in between, so a node that dies
-- blocks nothing; the schedule's version lets only the first decision count.
--
-- The planner settings keep each look-up on its index when the statistics date from an empty table.

-- +goose Up
-- The seconds until a schedule needs planning or an unconditional one is due, and the conditions that are due.
-- +goose StatementBegin
create function sluice.look_at_schedules(conditions text[], out seconds float8, out due text[])
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    seconds := extract(epoch from least(
        now() + interval '1 minute',
        (select now() from sluice.timetable where state = 'active' and next_fire_at is null order by plan_after limit 1),
        (select due_at from sluice.timetable where due_at is not null and condition is null order by due_at limit 1)) - now());
    due := array(
        select c from unnest(conditions) c
        where (select due_at from sluice.timetable where due_at is not null and condition = c order by due_at limit 1) <= now());
end $$;
-- +goose StatementEnd

-- The locks last only for the call. They serve to pass over rows that another transaction holds.
-- +goose StatementBegin
create function sluice.due_schedules(most int) returns setof sluice.timetable
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return query
        select * from sluice.timetable where due_at <= now() and condition is null
        order by due_at limit most for no key update skip locked;
    return query
        select * from sluice.timetable where state = 'active' and next_fire_at is null
        order by plan_after limit most for no key update skip locked;
end $$;
-- +goose StatementEnd

-- Keeps other nodes from a due schedule while the caller asks its condition.
-- +goose StatementBegin
create function sluice.claim_schedule(condition_name text, hold interval) returns setof sluice.timetable
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return query
        update sluice.timetable t set version = t.version + 1, asks = t.asks + 1, retry_at = now() + hold
        where t.id = (select id from sluice.timetable where condition = condition_name and due_at <= now()
                      order by due_at limit 1 for no key update skip locked)
        returning t.*;
end $$;
-- +goose StatementEnd

-- Makes the jobs and moves the schedules on. It passes over one that has changed or is locked.
-- +goose StatementBegin
create function sluice.advance_schedules(steps jsonb) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    -- Bytes of input that it may still copy. Without a bound, a batch could outlast every caller.
    room   bigint := 8 << 20;
    s      record;
    slot   timestamptz;
    owners bigint[];
    slots  timestamptz[];
begin
    for s in
        select step.verdict, step.slots, step.next, step.reason, t.*
        from jsonb_to_recordset(steps) step (id bigint, version bigint, verdict text, slots timestamptz[], next timestamptz, reason text),
             lateral (select id, tenant, name, overlap, fired, max_fires, last_fire_at, pg_column_size(input) as size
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

        foreach slot in array coalesce(s.slots, '{}') loop
            if s.overlap = 'skip' and (slot > s.slots[1] or sluice.has_unfinished_job(s.tenant, s.name)) then
                s.reason := 'skipped a slot: an earlier job was unfinished';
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
            state = case when s.verdict = 'invalid' then 'invalid' when s.next is null then 'done' else 'active' end,
            reason = s.reason, asks = 0, failures = 0, retry_at = null
        where t.id = s.id;
        exit when room <= 0;
    end loop;
    if owners is not null then
        perform sluice.fire_slots(owners, slots);
    end if;
end $$;
-- +goose StatementEnd

-- Records that the schedule which the caller has just put is from its configuration.
-- +goose StatementBegin
create function sluice.mark_declared(name text, tenant text, lineage text[]) returns bigint
language sql as $$
    update sluice.timetable t set lineage = mark_declared.lineage, declared_at = clock_timestamp()
    where t.tenant = mark_declared.tenant and t.name = mark_declared.name
    returning t.id;
$$;
-- +goose StatementEnd

-- Renews a runner's record, and retires the schedules that have left its configuration:
-- those that an earlier runner of its lineage declared and no live runner does.
-- Absence alone retires nothing. A retired schedule keeps its slot, its count and its
-- pause, and goes on as soon as a runner declares it again.
-- +goose StatementBegin
create function sluice.announce_runner(
    runner text, started_at timestamptz, live_for interval, conditions text[], declared bigint[], lineage text[],
    out since timestamptz, out retired_names text[])
language plpgsql set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
begin
    since := coalesce(started_at, now());
    insert into sluice.schedule_runner (id, live_until, conditions, declared)
    values (runner, now() + live_for, coalesce(conditions, '{}'), coalesce(declared, '{}'))
    on conflict (id) do update set live_until = excluded.live_until, declared = excluded.declared;
    delete from sluice.schedule_runner
    where id in (select id from sluice.schedule_runner where live_until < now() for update skip locked);

    update sluice.timetable set version = version + 1, retired = false
    where id in (select t.id from sluice.timetable t where t.id = any (declared) and t.retired for no key update skip locked);

    with gone as (
        update sluice.timetable set version = version + 1, retired = true
        where id in (
            select t.id from sluice.timetable t
            where t.declared_at < since and not t.retired
              and case when t.id in (select unnest(r.declared) from sluice.schedule_runner r) then false
                       else t.lineage && lineage end
            for no key update skip locked)
        returning name)
    select array_agg(name) into retired_names from gone;
end $$;
-- +goose StatementEnd

-- Gives a schedule that the caller has just put the progress that it made in another scheduler.
-- It never moves one back, so an import can be repeated.
-- +goose StatementBegin
create function sluice.adopt_progress(name text, tenant text, next_fire_at timestamptz, last_fire_at timestamptz, fired bigint)
returns void
language sql as $$
    update sluice.timetable t
    set version = t.version + 1, next_fire_at = adopt_progress.next_fire_at,
        last_fire_at = greatest(t.last_fire_at, adopt_progress.last_fire_at), fired = greatest(t.fired, adopt_progress.fired)
    where t.tenant = adopt_progress.tenant and t.name = adopt_progress.name and t.state = 'active'
      and (t.timed_from = now() and t.next_fire_at is null or t.next_fire_at < adopt_progress.next_fire_at)
      and (t.last_fire_at is null or t.last_fire_at < adopt_progress.next_fire_at);
$$;
-- +goose StatementEnd

revoke execute on function
    sluice.look_at_schedules, sluice.due_schedules, sluice.claim_schedule, sluice.advance_schedules,
    sluice.mark_declared, sluice.announce_runner, sluice.adopt_progress
from public;

-- +goose Down
drop function
    sluice.look_at_schedules, sluice.due_schedules, sluice.claim_schedule, sluice.advance_schedules,
    sluice.mark_declared, sluice.announce_runner, sluice.adopt_progress;
