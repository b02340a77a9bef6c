-- Lock order: a schedule, then its jobs.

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
       t.declared_at is not null as declared, t.created_at, t.timed_from,
       t.rules ->> 'period' as period, t.rules ->> 'hours' as hours,
       case when t.rules ? 'weekdays' then array(select jsonb_array_elements_text(t.rules -> 'weekdays')) end as weekdays,
       t.rules -> 'calendars' as calendars, t.rules ->> 'compat' as compat, t.rules ->> 'missing_hour' as missing_hour, t.limits, t.tags,
       t.succeed_within, t.on_miss, t.timeout,
       (select coalesce(sum(coalesce(g.slots, 1)), 0)::bigint from sluice.gap g where g.schedule_id = t.id) as missed,
       late.slot as late_slot,
       not t.retired and (
           t.state = 'invalid' or t.state = 'active' and c.unknown or late.slot is not null
           or coalesce(t.due_at is not null and t.next_fire_at < now() - interval '1 minute', false)
           or exists (select from sluice.gap g where g.schedule_id = t.id and g.cause in ('down', 'various'))
           or exists (select from sluice.fault f where f.schedule = t.name and f.tenant = t.tenant)) as troubled
from sluice.timetable t,
     -- Derived, not stored, so that it ends by itself when a node brings the condition.
     lateral (select t.condition is not null
                 and exists (select from sluice.firing_process)
                 and t.condition not in (select unnest(conditions) from sluice.firing_process) as unknown) c,
     -- Derived too, so that it shows while no node runs, and ends when the slot's job succeeds.
     lateral (select case when t.succeed_within is not null and not t.retired then coalesce(
         (select w.slot from sluice.watched_slot w
          where w.schedule_id = t.id and w.due_at <= now()
            and not exists (select from sluice.any_job j where j.id = w.job_id and j.state = 'succeeded' offset 0)
          order by w.slot limit 1),
         case when t.state = 'active' and t.next_fire_at + t.succeed_within <= now() then t.next_fire_at end) end as slot) late;
comment on view sluice.schedules is
    'Every schedule, with the arguments of `sluice.define_schedule` and its next slot.

- `declared`: it is from a node''s configuration.
- `timed_from`: its intervals count from then.';

create function sluice.check_schedule(s sluice.timetable) returns void
language plpgsql as $$
declare
    excess  text := sluice.excess(s.input, (select max_input_bytes from sluice.setting));
    problem text;
begin
    perform sluice.check_name('name', s.name), sluice.check_name('capability', s.capability),
            sluice.check_name('tenant', s.tenant);
    perform sluice.check_name(what, value)
    from (values ('group_key', s.group_key), ('order_key', s.order_key), ('condition', s.condition), ('on_miss', s.on_miss)) optional (what, value)
    where value is not null;

    problem := case
        when num_nonnulls(s.cron, s.every, s.at, s.rules -> 'period') <> 1 then 'give exactly one of cron, every and at, or else period'
        when s.rules ?| '{hours,weekdays}' and s.every <= interval '24 hours' is not true
            then 'hours and weekdays need every, of 24 hours at most; with cron or period, use a calendar'
        when jsonb_typeof(s.rules -> 'calendars') <> 'array' then 'calendars must be an array, like [{"weekdays": ["SAT", "SUN"]}]'
        when s.rules ->> 'compat' <> 'quartz' then 'compat must be quartz, or null'
        when s.rules ->> 'missing_hour' not in ('later', 'skip') then 'missing_hour must be later or skip'
        when sluice.excess(s.rules, 1 << 20) is not null then 'its calendars take more than 1 MiB: use fewer dates'
        when octet_length(s.cron) > 1000 then 'cron is longer than 1000 bytes: use ranges and steps'
        when date_trunc('month', s.every) <> interval '0' then 'every cannot count months or years, whose lengths vary: use cron, or the period of sluice.define_schedule'
        when s.every not between interval '10 milliseconds' and interval '36500 days' then 'every must be between 10 ms and 100 years'
        when length(s.zone) > 200 then 'zone must be a name such as Europe/Berlin'
        when s.misfire not in ('once', 'skip', 'catch_up') then 'misfire must be once, skip or catch_up'
        when s.overlap not in ('allow', 'skip', 'queue') then 'overlap must be allow, skip or queue'
        when s.order_key is not null and s.overlap <> 'queue' then 'order_key needs overlap queue'
        when s.priority not between 1 and 4 then 'priority runs from 1 (first) to 4'
        when s.succeed_within not between interval '1 millisecond' and interval '36500 days' then 'succeed_within must be between 1 ms and 100 years'
        when s.timeout not between interval '1 millisecond' and interval '36500 days' then 'timeout must be between 1 ms and 100 years'
        when s.on_miss is not null and s.succeed_within is null then 'on_miss needs succeed_within, which says when a slot is late'
        when s.max_fires < 1 then 'max_fires must be at least 1, or null for no limit'
        when least(s.at, s.start_at, s.end_at) < '1970-01-01Z' or greatest(s.at, s.start_at, s.end_at) >= '10000-01-01Z'
            then 'at, start_at and end_at must lie in the years 1970 to 9999'
        when s.end_at < s.start_at then 'end_at is before start_at'
        when cardinality(s.except_on) > 10000 then 'except_on holds more than 10000 dates'
        when exists (select from unnest(s.except_on) d where d is null or d not between '1970-01-01' and '9999-12-31')
            then 'except_on must hold only dates in the years 1970 to 9999'
        when excess is not null then 'input ' || excess || ': store it elsewhere and pass a reference'
    end;
    if problem is not null then
        raise invalid_parameter_value using message = problem, detail = 'The schedule is "' || s.name || '".';
    end if;
end $$;

-- Records a definition that is about to be stored, with the names of the fields that it changes.
-- One from a node's configuration is the node's own work. One from a pull worker stays declared.
create function sluice.record_definition(s sluice.timetable) returns void
language plpgsql as $$
declare
    was     sluice.timetable;
    changed text[];
    source  constant text := case when sluice.called_by_node() then current_setting('sluice.declaring', true) end;
begin
    if source = 'on' then
        return;
    end if;
    select * into was from sluice.timetable t where t.tenant = s.tenant and t.name = s.name for no key update;
    if found then
        changed := array(
            select f.key from jsonb_each(to_jsonb(s)) f join jsonb_each(to_jsonb(was)) w using (key)
            where f.value <> w.value and f.key in (
                'capability', 'input', 'priority', 'group_key', 'misfire', 'overlap', 'order_key', 'condition',
                'cron', 'every', 'at', 'zone', 'start_at', 'end_at', 'max_fires', 'except_on', 'rules', 'limits', 'tags',
                'succeed_within', 'on_miss', 'timeout')
            union select 'declared' where was.declared_at is not null and source is distinct from 'pulled' order by 1);
    end if;
    perform sluice.record_act('define_schedule', 'schedule', s.name, s.tenant, jsonb_build_object('capability', s.capability, 'changed', changed))
    where changed is distinct from '{}';
end $$;

create function sluice.define_schedule(
    name text, capability text, input jsonb = '{}', tenant text = 'default',
    cron text = null, every interval = null, at timestamptz = null,
    zone text = 'UTC', misfire text = 'once', overlap text = 'allow',
    condition text = null, group_key text = null,
    priority int = 2, start_at timestamptz = null, end_at timestamptz = null,
    max_fires bigint = null, except_on date[] = null, order_key text = null,
    period text = null, hours text = null, weekdays text[] = null, calendars jsonb = null, compat text = null, missing_hour text = null,
    limits jsonb = null, tags jsonb = null, succeed_within interval = null, on_miss text = null, timeout interval = null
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
    s.rules := nullif(jsonb_strip_nulls(jsonb_build_object(
        'period', period, 'hours', hours, 'weekdays', nullif(weekdays, '{}'), 'calendars', nullif(calendars, '[]'),
        'compat', compat, 'missing_hour', missing_hour)), '{}');
    s.limits := sluice.read_limits(limits);
    s.tags := sluice.read_tags(tags);
    select succeed_within, on_miss, timeout into s.succeed_within, s.on_miss, s.timeout;
    perform sluice.check_schedule(s), sluice.check_costs(s.limits);
    -- A day is 24 hours here, whatever the session's zone.
    s.every := make_interval(secs => extract(epoch from s.every));
    s.succeed_within := make_interval(secs => extract(epoch from s.succeed_within));
    s.timeout := make_interval(secs => extract(epoch from s.timeout));
    s.except_on := (select array_agg(distinct d order by d) from unnest(s.except_on) d);
    s.plan_after := coalesce(s.at - interval '1 microsecond', now());
    -- Any less plain first slot is for a node to find.
    if s.zone = 'UTC' and num_nonnulls(s.start_at, s.end_at, s.except_on, s.rules) = 0 then
        s.next_fire_at := coalesce(s.at, now() + s.every);
    end if;

    perform sluice.record_definition(s);
    -- Replacing leaves the timing alone here, to compare it below.
    insert into sluice.timetable as t (
        tenant, name, capability, input, priority, group_key, misfire, overlap, order_key, condition,
        cron, every, at, zone, start_at, end_at, max_fires, except_on, rules, plan_after, next_fire_at, limits, tags, succeed_within, on_miss, timeout)
    values (
        s.tenant, s.name, s.capability, s.input, s.priority, s.group_key, s.misfire, s.overlap, s.order_key, s.condition,
        s.cron, s.every, s.at, s.zone, s.start_at, s.end_at, s.max_fires, s.except_on, s.rules, s.plan_after, s.next_fire_at, s.limits, s.tags,
        s.succeed_within, s.on_miss, s.timeout)
    on conflict on constraint timetable_tenant_name_key do update
    set version = t.version + 1, capability = s.capability, input = s.input, priority = s.priority, group_key = s.group_key,
        misfire = s.misfire, overlap = s.overlap, order_key = s.order_key, condition = s.condition, limits = s.limits, tags = s.tags,
        succeed_within = s.succeed_within, on_miss = s.on_miss, timeout = s.timeout,
        retry_at = null, declared_at = null, retired = false,
        quartz_job = case when t.capability = s.capability then t.quartz_job end
    returning t.* into was;
    if s.succeed_within is null then
        delete from sluice.watched_slot w where w.schedule_id = was.id;
    else
        update sluice.watched_slot w set due_at = w.slot + s.succeed_within
        where w.schedule_id = was.id and w.raised_at is null and w.due_at <> w.slot + s.succeed_within;
    end if;

    if (was.cron, was.every, was.at, was.zone, was.start_at, nullif(was.rules - '{calendars,compat}'::text[], '{}'))
        is distinct from (s.cron, s.every, s.at, s.zone, s.start_at, nullif(s.rules - '{calendars,compat}'::text[], '{}')) then
        -- A new timing starts afresh, though never before a slot that has fired.
        perform sluice.keep_former_timing(was);
        s.timed_from := now();
        s.fired := 0;
        if s.at is null and was.last_fire_at > now() or s.at = was.last_fire_at then
            s.plan_after := was.last_fire_at;
            s.next_fire_at := null;
        end if;
    elsif (was.end_at, was.max_fires, was.except_on, was.rules) is distinct from (s.end_at, s.max_fires, s.except_on, s.rules) then
        -- New bounds keep the rhythm, the count and any slot that is due.
        s.timed_from := was.timed_from;
        s.fired := was.fired;
        s.paused_after := was.paused_after;
        s.plan_after := greatest(was.last_fire_at, least(s.plan_after,
            case when was.state = 'active' then coalesce(was.next_fire_at - interval '1 microsecond', was.plan_after) end));
        s.next_fire_at := null;
    else
        return;
    end if;
    update sluice.timetable t
    set cron = s.cron, every = s.every, at = s.at, zone = s.zone, start_at = s.start_at, end_at = s.end_at,
        max_fires = s.max_fires, except_on = s.except_on, rules = s.rules, timed_from = s.timed_from, fired = s.fired,
        plan_after = s.plan_after, next_fire_at = s.next_fire_at, paused_after = s.paused_after, reason = null, asks = 0, failures = 0,
        state = case when s.fired >= s.max_fires then 'done' else 'active' end
    where t.id = was.id;
end $$;
comment on function sluice.define_schedule is
    'Creates or replaces a schedule, with any kind of timing.';

create function sluice.schedule(
    name text, capability text, input jsonb = '{}', tenant text = 'default',
    cron text = null, every interval = null, at timestamptz = null,
    zone text = 'UTC', misfire text = 'once', overlap text = 'allow',
    condition text = null, group_key text = null,
    priority int = 2, start_at timestamptz = null, end_at timestamptz = null,
    max_fires bigint = null, except_on date[] = null, order_key text = null
) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.define_schedule(name, capability, input, tenant, cron, every, at, zone, misfire, overlap, condition, group_key,
                                   priority, start_at, end_at, max_fires, except_on, order_key);
end $$;
comment on function sluice.schedule is
    'Creates or replaces a schedule. `sluice.define_schedule` has every option.';

create function sluice.unschedule(name text, tenant text = 'default') returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    was sluice.timetable;
begin
    delete from sluice.timetable t where t.tenant = coalesce(unschedule.tenant, 'default') and t.name = unschedule.name returning t.* into was;
    if not found then
        return false;
    end if;
    perform sluice.keep_former_timing(was);
    perform sluice.record_act('unschedule', 'schedule', name, coalesce(tenant, 'default'));
    return true;
end $$;
comment on function sluice.unschedule is
    'Deletes a schedule. Returns whether there was one.';

create function sluice.schedule_exists(name text, tenant text = 'default') returns boolean
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select exists (select from sluice.timetable t where t.tenant = coalesce(schedule_exists.tenant, 'default') and t.name = schedule_exists.name);
$$;
comment on function sluice.schedule_exists is
    'Returns whether there is such a schedule.';
