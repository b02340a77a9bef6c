-- Schedules: their table, and the public functions and view.
-- Lock order: a schedule, then its jobs.

-- +goose Up
create table sluice.timetable (
    id          bigint generated always as identity primary key,
    -- Every change adds one. A node's decision applies only to the version that it read.
    version     bigint not null default 0,
    tenant      text not null,
    name        text not null,

    capability  text not null,
    input       jsonb not null,
    priority    int not null,
    group_key   text,
    misfire     text not null,
    overlap     text not null,
    order_key   text,
    condition   text,

    cron        text,
    every       interval,
    at          timestamptz,
    zone        text not null,
    start_at    timestamptz,
    end_at      timestamptz,
    max_fires   bigint,
    except_on   date[],
    timed_from  timestamptz not null default now(),

    state       text not null default 'active' check (state in ('active', 'done', 'invalid')),
    paused      boolean not null default false,
    reason      text,
    -- While an active schedule's next_fire_at is null, a node has yet to find its first slot later than plan_after.
    next_fire_at timestamptz,
    plan_after  timestamptz not null,
    last_fire_at timestamptz,
    fired       bigint not null default 0,
    -- The current slot: how often its condition was asked, how often it was put off, and until when.
    asks        int not null default 0,
    failures    int not null default 0,
    retry_at    timestamptz,

    -- Set for a schedule from a node's configuration. See sluice.announce_runner.
    lineage     text[],
    declared_at timestamptz,
    retired     boolean not null default false,

    created_at  timestamptz not null default now(),
    due_at      timestamptz generated always as (
        case when state = 'active' and not paused and not retired and next_fire_at is not null
             then greatest(next_fire_at, retry_at) end) stored,

    unique (tenant, name)
);

create index timetable_due on sluice.timetable (due_at) where due_at is not null and condition is null;
create index timetable_due_if on sluice.timetable (condition, due_at) where due_at is not null and condition is not null;
create index timetable_unplanned on sluice.timetable (plan_after) where state = 'active' and next_fire_at is null;
create index timetable_group on sluice.timetable (tenant, group_key) where group_key is not null;
create index timetable_declared on sluice.timetable (declared_at) where declared_at is not null and not retired;
create index job_unfinished_of_schedule on sluice.job (tenant, schedule) where schedule is not null and finished_at is null;

-- What each node's firing loop knows and declares.
create table sluice.schedule_runner (
    id         text primary key,
    live_until timestamptz not null,
    conditions text[] not null,
    declared   bigint[] not null
);

create view sluice.schedules as
select t.name, t.tenant, t.capability,
       case when t.retired then 'done'
            when t.state <> 'active' then t.state
            when c.unknown then 'invalid'
            when t.paused then 'paused'
            else 'active' end as state,
       case when t.retired then 'it has left the configuration'
            when t.state = 'active' and c.unknown then 'no live node knows condition "' || t.condition || '": declare it, or correct the name'
            else t.reason end as reason,
       case when not t.retired then t.next_fire_at end as next_fire_at,
       t.last_fire_at, t.fired,
       t.input, t.priority, t.group_key, t.cron, t.every, t.at, t.zone, t.start_at, t.end_at, t.max_fires, t.except_on,
       t.misfire, t.overlap, t.order_key, t.condition,
       t.declared_at is not null as declared, t.created_at, t.timed_from
from sluice.timetable t,
     -- Derived, not stored, so that it ends by itself when a node brings the condition.
     lateral (select t.condition is not null
                 and exists (select from sluice.schedule_runner where live_until > now())
                 and t.condition not in (select unnest(conditions) from sluice.schedule_runner where live_until > now())
              as unknown) c;

-- +goose StatementBegin
create function sluice.check_schedule(s sluice.timetable) returns void
language plpgsql as $$
declare
    largest integer := (select max_input_bytes from sluice.setting);
    problem text;
begin
    perform sluice.check_name('name', s.name), sluice.check_name('capability', s.capability),
            sluice.check_name('tenant', s.tenant);
    perform sluice.check_name(what, value)
    from (values ('group_key', s.group_key), ('order_key', s.order_key), ('condition', s.condition)) optional (what, value)
    where value is not null;

    problem := case
        when num_nonnulls(s.cron, s.every, s.at) <> 1 then 'give exactly one of cron, every and at'
        when octet_length(s.cron) > 1000 then 'cron is longer than 1000 bytes: use ranges and steps'
        when date_trunc('month', s.every) <> interval '0' then 'every cannot count months or years, whose lengths vary: use cron'
        when s.every not between interval '10 milliseconds' and interval '36500 days' then 'every must be between 10 ms and 100 years'
        when length(s.zone) > 200 then 'zone must be a name such as Europe/Berlin'
        when s.misfire not in ('once', 'skip', 'catch_up') then 'misfire must be once, skip or catch_up'
        when s.overlap not in ('allow', 'skip', 'queue') then 'overlap must be allow, skip or queue'
        when s.order_key is not null and s.overlap <> 'queue' then 'order_key needs overlap queue'
        when s.priority not between 1 and 4 then 'priority runs from 1 (first) to 4'
        when s.max_fires < 1 then 'max_fires must be at least 1, or null for no limit'
        when least(s.at, s.start_at, s.end_at) < '1970-01-01Z' or greatest(s.at, s.start_at, s.end_at) >= '10000-01-01Z'
            then 'at, start_at and end_at must lie in the years 1970 to 9999'
        when s.end_at < s.start_at then 'end_at is before start_at'
        when cardinality(s.except_on) > 10000 then 'except_on holds more than 10000 dates'
        when exists (select from unnest(s.except_on) d where d is null or d not between '1970-01-01' and '9999-12-31')
            then 'except_on must hold only dates in the years 1970 to 9999'
        when octet_length(s.input::text) > largest then 'input is over the limit of ' || largest || ' bytes: store it elsewhere and pass a reference'
    end;
    if problem is not null then
        raise invalid_parameter_value using message = problem, detail = 'The schedule is "' || s.name || '".';
    end if;
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
create function sluice.schedule(
    name text, capability text, input jsonb = '{}', tenant text = 'default',
    cron text = null, every interval = null, at timestamptz = null,
    zone text = 'UTC', misfire text = 'once', overlap text = 'allow',
    condition text = null, group_key text = null,
    priority int = 2, start_at timestamptz = null, end_at timestamptz = null,
    max_fires bigint = null, except_on date[] = null, order_key text = null
) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    s   sluice.timetable;
    was sluice.timetable;
begin
    select name, capability, coalesce(input, '{}'), coalesce(tenant, 'default'), cron, every, at,
           coalesce(zone, 'UTC'), coalesce(misfire, 'once'), coalesce(overlap, 'allow'),
           condition, group_key, coalesce(priority, 2), start_at, end_at, max_fires, except_on, order_key
    into s.name, s.capability, s.input, s.tenant, s.cron, s.every, s.at, s.zone, s.misfire, s.overlap,
         s.condition, s.group_key, s.priority, s.start_at, s.end_at, s.max_fires, s.except_on, s.order_key;
    perform sluice.check_schedule(s);
    -- A day is 24 hours here, whatever the session's zone.
    s.every := make_interval(secs => extract(epoch from s.every));
    s.except_on := (select array_agg(distinct d order by d) from unnest(s.except_on) d);
    s.plan_after := coalesce(s.at - interval '1 microsecond', now());
    -- Any less plain first slot is for a node to find.
    if s.zone = 'UTC' and num_nonnulls(s.start_at, s.end_at, s.except_on) = 0 then
        s.next_fire_at := coalesce(s.at, now() + s.every);
    end if;

    -- Replacing leaves the timing alone here, to compare it below.
    insert into sluice.timetable as t (
        tenant, name, capability, input, priority, group_key, misfire, overlap, order_key, condition,
        cron, every, at, zone, start_at, end_at, max_fires, except_on, plan_after, next_fire_at)
    values (
        s.tenant, s.name, s.capability, s.input, s.priority, s.group_key, s.misfire, s.overlap, s.order_key, s.condition,
        s.cron, s.every, s.at, s.zone, s.start_at, s.end_at, s.max_fires, s.except_on, s.plan_after, s.next_fire_at)
    on conflict on constraint timetable_tenant_name_key do update
    set version = t.version + 1, capability = s.capability, input = s.input, priority = s.priority, group_key = s.group_key,
        misfire = s.misfire, overlap = s.overlap, order_key = s.order_key, condition = s.condition,
        retry_at = null, lineage = null, declared_at = null, retired = false
    returning t.* into was;

    if (was.cron, was.every, was.at, was.zone, was.start_at) is distinct from (s.cron, s.every, s.at, s.zone, s.start_at) then
        -- A new timing starts afresh, though never before a slot that has fired.
        s.timed_from := now();
        s.fired := 0;
        if s.at is null and was.last_fire_at > now() or s.at = was.last_fire_at then
            s.plan_after := was.last_fire_at;
            s.next_fire_at := null;
        end if;
    elsif (was.end_at, was.max_fires, was.except_on) is distinct from (s.end_at, s.max_fires, s.except_on) then
        -- New bounds keep the rhythm, the count and any slot that is due.
        s.timed_from := was.timed_from;
        s.fired := was.fired;
        s.plan_after := greatest(was.last_fire_at, least(s.plan_after,
            case when was.state = 'active' then coalesce(was.next_fire_at - interval '1 microsecond', was.plan_after) end));
        s.next_fire_at := null;
    else
        return;
    end if;
    update sluice.timetable t
    set cron = s.cron, every = s.every, at = s.at, zone = s.zone, start_at = s.start_at, end_at = s.end_at,
        max_fires = s.max_fires, except_on = s.except_on, timed_from = s.timed_from, fired = s.fired,
        plan_after = s.plan_after, next_fire_at = s.next_fire_at, reason = null, asks = 0, failures = 0,
        state = case when s.fired >= s.max_fires then 'done' else 'active' end
    where t.id = was.id;
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
create function sluice.unschedule(name text, tenant text = 'default') returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
begin
    delete from sluice.timetable t where t.tenant = coalesce(unschedule.tenant, 'default') and t.name = unschedule.name;
    return found;
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
create function sluice.schedule_exists(name text, tenant text = 'default') returns boolean
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select exists (select from sluice.timetable t where t.tenant = coalesce(schedule_exists.tenant, 'default') and t.name = schedule_exists.name);
$$;
-- +goose StatementEnd

-- +goose StatementBegin
create function sluice.pause_schedule(name text, tenant text = 'default') returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
begin
    update sluice.timetable t set version = t.version + 1, paused = true
    where t.tenant = coalesce(pause_schedule.tenant, 'default') and t.name = pause_schedule.name;
    return found;
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
create function sluice.resume_schedule(name text, tenant text = 'default') returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    s sluice.timetable;
begin
    select * into s from sluice.timetable t
    where t.tenant = coalesce(resume_schedule.tenant, 'default') and t.name = resume_schedule.name
    for no key update;
    if s.paused then
        -- Slots that passed during the pause were not missed but unwanted. A one-shot keeps its only one.
        if s.at is null and s.state = 'active' and coalesce(s.next_fire_at, s.plan_after) <= clock_timestamp() then
            s.plan_after := clock_timestamp();
            s.next_fire_at := null;
        end if;
        update sluice.timetable t
        set version = t.version + 1, paused = false, retry_at = null, plan_after = s.plan_after, next_fire_at = s.next_fire_at
        where t.id = s.id;
    end if;
    return s.id is not null;
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
create function sluice.has_unfinished_job(tenant_name text, schedule_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.job j where j.tenant = tenant_name and j.schedule = schedule_name and j.finished_at is null);
end $$;
-- +goose StatementEnd

-- Makes a job for each pair of a schedule, which the caller has locked, and a slot. This is
-- sluice.add_job for many jobs at once, without the checks that their schedules have passed.
-- +goose StatementBegin
create function sluice.fire_slots(schedules bigint[], slots timestamptz[]) returns bigint[]
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    ids     bigint[];
    ordered boolean;
begin
    with added as (
        insert into sluice.job (created_at, run_at, due_at, has_parents, state,
                                capability, tenant, input, priority, group_key, schedule, order_key)
        select clock_timestamp(), f.slot, f.slot, false, 'held', s.capability, s.tenant, s.input, s.priority, s.group_key, s.name,
               case when s.overlap = 'queue' then coalesce(s.order_key, 'schedule:' || md5(s.name)) end
        from unnest(schedules, slots) f (id, slot),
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
-- +goose StatementEnd

-- +goose StatementBegin
create function sluice.fire_schedule(name text, tenant text = 'default') returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    s sluice.timetable;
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
    return (sluice.fire_slots(array[s.id], array[now()]))[1];
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
create or replace function sluice.cancel_group(group_key text, tenant text = 'default') returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    removed bigint;
begin
    -- The delete waits for any firing under way, and the next statement's snapshot has its job.
    delete from sluice.timetable t where t.tenant = coalesce(cancel_group.tenant, 'default') and t.group_key = cancel_group.group_key;
    get diagnostics removed = row_count;
    return removed + sluice.cancel_group_jobs(group_key, tenant);
end $$;
-- +goose StatementEnd

revoke execute on function
    sluice.check_schedule, sluice.schedule, sluice.unschedule, sluice.schedule_exists,
    sluice.pause_schedule, sluice.resume_schedule, sluice.has_unfinished_job, sluice.fire_slots, sluice.fire_schedule
from public;

-- +goose Down
-- +goose StatementBegin
create or replace function sluice.cancel_group(group_key text, tenant text = 'default') returns bigint
language sql security definer set search_path = pg_catalog, pg_temp
return sluice.cancel_group_jobs(group_key, tenant);
-- +goose StatementEnd
drop function
    sluice.check_schedule, sluice.schedule, sluice.unschedule, sluice.schedule_exists,
    sluice.pause_schedule, sluice.resume_schedule, sluice.has_unfinished_job, sluice.fire_slots, sluice.fire_schedule;
drop view sluice.schedules;
drop index sluice.job_unfinished_of_schedule;
drop table sluice.schedule_runner, sluice.timetable;
