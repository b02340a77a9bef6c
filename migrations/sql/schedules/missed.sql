-- Slots that made no job. A node works them out, and they are kept as evenly spaced runs, so that SQL alone can tell each one.
-- Whoever changes them holds their schedule's lock. A slot leaves as it gets its job, so it never gets two.

create view sluice.missed_slots as
select t.tenant, t.name as schedule, g.since, g.until, g.slots, g.cause
from sluice.gap g join sluice.timetable t on t.id = g.schedule_id;
comment on view sluice.missed_slots is
    'The spans of slots that made no job, until they are backfilled or dismissed.';

-- Sums up a schedule's oldest spans as one, if it has more than 1,000.
create function sluice.fold_gaps(of_schedule bigint) returns void
language plpgsql as $$
declare
    oldest constant bigint[] := array(select g.id from sluice.gap g where g.schedule_id = of_schedule order by g.since desc offset 999);
begin
    if cardinality(oldest) > 1 then
        with folded as (delete from sluice.gap g where g.id = any(oldest) returning g.*)
        insert into sluice.gap (schedule_id, since, until, slots, cause, recorded_at)
        select of_schedule, min(f.since), max(f.until), case when every(f.slots is not null) then sum(f.slots) end,
               case when min(f.cause) = max(f.cause) then min(f.cause) else 'various' end, max(f.recorded_at)
        from folded f having count(*) > 0;
    end if;
end $$;

-- Records a run. It joins the one before if it carries that on, and no slot has fired in between.
create function sluice.record_gap(run sluice.gap, last_fired timestamptz) returns void
language plpgsql set timezone = 'UTC' as $$
begin
    update sluice.gap g set until = run.until, step = run.since - g.until, slots = g.slots + run.slots, recorded_at = now()
    where g.id = (select l.id from sluice.gap l where l.schedule_id = run.schedule_id order by l.since desc limit 1)
      and g.cause = run.cause and g.until < run.since and g.until > coalesce(last_fired, '-infinity') and num_nulls(g.step, run.step) = 0
      and (g.slots = 1 or g.step = run.since - g.until) and (run.slots = 1 or run.step = run.since - g.until);
    if not found then
        insert into sluice.gap (schedule_id, since, until, step, slots, cause)
        values (run.schedule_id, run.since, run.until, run.step, run.slots, run.cause);
    end if;
end $$;

-- Records the runs that a node has sent, oldest first, with their steps in microseconds. The latest 1,000 slots are watched.
create function sluice.record_gaps(of_schedule bigint, runs jsonb, last_fired timestamptz, within interval) returns void
language plpgsql set timezone = 'UTC' as $$
declare
    gaps constant sluice.gap[] := array(
        select (null, of_schedule, r.since, r.until, r.step * interval '1 microsecond', r.slots, r.cause, null)::sluice.gap
        from jsonb_to_recordset(runs) r (since timestamptz, until timestamptz, step bigint, slots bigint, cause text));
    run  sluice.gap;
    room bigint := 1000;
begin
    foreach run in array gaps loop
        perform sluice.record_gap(run, last_fired);
    end loop;
    perform sluice.fold_gaps(of_schedule);
    for run in select * from unnest(gaps) g where within is not null and g.step is not null order by g.since desc loop
        insert into sluice.watched_slot (schedule_id, slot, due_at, cause)
        select of_schedule, slot, slot + within, run.cause
        from generate_series(run.until - (least(run.slots, room) - 1) * run.step, run.until, run.step) slot
        on conflict do nothing;
        room := room - run.slots;
        exit when room <= 0;
    end loop;
end $$;

-- The part of each of a schedule's runs that lies in a span. One that is only summed up has none. The caller's zone is UTC.
create function sluice.gaps_within(of_schedule bigint, span_since timestamptz, span_until timestamptz)
returns table (id bigint, since timestamptz, until timestamptz, step interval, slots bigint)
language plpgsql stable as $$
begin
    return query
        select g.id, g.since + n.first * g.step, g.since + n.last * g.step, g.step, n.last - n.first + 1
        from sluice.gap g, lateral (
            select ceil(extract(epoch from least(greatest(span_since, g.since), g.until) - g.since) / extract(epoch from g.step))::bigint as first,
                   floor(extract(epoch from greatest(least(span_until, g.until), g.since) - g.since) / extract(epoch from g.step))::bigint as last) n
        where g.schedule_id = of_schedule and g.since <= span_until and g.until >= span_since and n.first <= n.last;
end $$;

-- Takes a span's slots out of the record, and returns how many.
create function sluice.close_gaps(of_schedule bigint, span_since timestamptz, span_until timestamptz) returns bigint
language plpgsql set timezone = 'UTC' as $$
declare
    closed bigint;
begin
    with cut as (
        delete from sluice.gap g using sluice.gaps_within(of_schedule, span_since, span_until) w where g.id = w.id
        returning g.*, w.since as cut_since, w.until as cut_until, w.slots as cut_slots),
    kept as (
        insert into sluice.gap (schedule_id, since, until, step, slots, cause, recorded_at)
        select of_schedule, side.since, side.until, c.step, extract(epoch from side.until - side.since) / extract(epoch from c.step) + 1, c.cause, c.recorded_at
        from cut c, lateral (values (c.since, c.cut_since - c.step), (c.cut_until + c.step, c.until)) side (since, until)
        where side.since <= side.until)
    select coalesce(sum(c.cut_slots), 0) into closed from cut c;
    return closed;
end $$;

-- Checks the arguments of a call about a span of slots, and returns the schedule.
create function sluice.schedule_of_span(schedule_name text, tenant_name text, since timestamptz, until timestamptz, locked boolean)
returns sluice.timetable
language plpgsql as $$
declare
    s sluice.timetable;
begin
    tenant_name := coalesce(tenant_name, 'default');
    if since <= until is not true then
        raise invalid_parameter_value using message = 'give both since and until, with since no later than until';
    elsif locked then
        -- A write rather than a lock, so that a racing call notices it at any isolation level.
        update sluice.timetable t set version = t.version where t.tenant = tenant_name and t.name = schedule_name returning t.* into s;
    else
        select * into s from sluice.timetable t where t.tenant = tenant_name and t.name = schedule_name;
    end if;
    if not found then
        raise no_data_found using message = format(
            'tenant %s has no schedule %s: sluice.schedules lists them', to_json(left(tenant_name, 200)), to_json(left(schedule_name, 200)));
    end if;
    return s;
end $$;

-- Makes the jobs of missed slots, in order. Unless the schedule's jobs may overlap, they take turns, behind any that is unfinished.
create function sluice.fire_missed(s sluice.timetable, slots timestamptz[]) returns void
language plpgsql as $$
declare
    r   sluice.job_request;
    ids bigint[] := '{}';
begin
    if s.overlap = 'skip' then
        r.after := array(select j.id from sluice.job j
                         where j.tenant = s.tenant and j.schedule = s.name and j.finished_at is null and j.order_key is null limit 100);
    end if;
    if r.after <> '{}' then
        select s.capability, s.input, s.tenant, slots[1], s.priority, s.group_key, 'schedule:' || md5(s.name), true, s.timeout, s.limits, s.tags
        into r.capability, r.input, r.tenant, r.run_at, r.priority, r.group_key, r.order_key, r.after_ended, r.timeout, r.limits, r.tags;
        ids := array[(sluice.add_request(r)).job_id];
        update sluice.job j set schedule = s.name where j.id = ids[1];
        slots := slots[2:];
    end if;
    if slots <> '{}' then
        ids := ids || sluice.fire_slots(array_fill(s.id, array[cardinality(slots)]), slots, in_line => true);
    end if;
    update sluice.watched_slot w set job_id = j.id, cause = null from sluice.job j where j.id = any(ids) and (w.schedule_id, w.slot) = (s.id, j.run_at);
end $$;

create function sluice.backfill(name text, since timestamptz, until timestamptz, tenant text = 'default', dry_run boolean = false) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off set timezone = 'UTC' as $$
declare
    s     constant sluice.timetable := sluice.schedule_of_span(name, tenant, since, until, dry_run is not true);
    total constant bigint := (select coalesce(sum(w.slots), 0) from sluice.gaps_within(s.id, backfill.since, backfill.until) w);
    most  constant integer := least(10000, greatest(1, (64 << 20) / pg_column_size(s.input)));
begin
    if dry_run or total = 0 then
        return total;
    elsif total > most then
        raise invalid_parameter_value using message = format('the span has %s missed slots, and one backfill runs at most %s: give a shorter span', total, most);
    end if;
    perform sluice.fire_missed(s, array(
        select slot from sluice.gaps_within(s.id, backfill.since, backfill.until) w, generate_series(w.since, w.until, w.step) slot order by slot));
    perform sluice.close_gaps(s.id, since, until);
    perform sluice.record_act('backfill', 'schedule', s.name, s.tenant, jsonb_build_object('since', since, 'until', until, 'slots', total));
    return total;
end $$;
comment on function sluice.backfill is
    'Makes a job for each missed slot of a schedule from since to until, both included. Returns how many.';

create function sluice.dismiss_slots(name text, since timestamptz, until timestamptz, tenant text = 'default') returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off set timezone = 'UTC' as $$
declare
    s     constant sluice.timetable := sluice.schedule_of_span(name, tenant, since, until, true);
    total bigint;
begin
    with summed as (
        delete from sluice.gap g
        where g.schedule_id = s.id and g.step is null and g.since >= dismiss_slots.since and g.until <= dismiss_slots.until returning g.slots),
    -- A slot that has yet to fire stays, or it would be raised again.
    unwatched as (
        delete from sluice.watched_slot w
        where w.schedule_id = s.id and w.slot between dismiss_slots.since and dismiss_slots.until and w.slot is distinct from s.next_fire_at
          and (w.job_id is null or w.raised_at is not null)
        returning w.job_id)
    select (select coalesce(sum(coalesce(g.slots, 1)), 0) from summed g) + (select count(w.job_id) from unwatched w) into total;
    total := total + sluice.close_gaps(s.id, since, until);
    perform sluice.record_act('dismiss_slots', 'schedule', s.name, s.tenant, jsonb_build_object('since', since, 'until', until, 'slots', total))
    where total > 0;
    return total;
end $$;
comment on function sluice.dismiss_slots is
    'Forgets a schedule''s missed and late slots from since to until, both included. Returns how many.';
