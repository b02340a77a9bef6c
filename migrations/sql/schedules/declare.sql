-- Records that the schedule which the caller has just put is from its configuration.
create function sluice.mark_declared(name text, tenant text) returns void
language sql as $$
    update sluice.timetable t set declared_at = now() where t.tenant = mark_declared.tenant and t.name = mark_declared.name;
$$;

-- The processes that fire schedules now. A pull worker never announces any conditions.
create view sluice.firing_process as
select p.id, p.conditions from sluice.process p
where p.conditions is not null and not p.draining and p.renewed_at + p.lease > now();
comment on view sluice.firing_process is
    'Private: the conditions that each live node knows.';

-- Records a process's conditions with its lease, and puts pull workers' schedules. It also retires the schedules whose declarations have all ended,
-- and returns their names. A retired schedule keeps its slot, its count and its pause, and goes on as soon as a node declares it again.
-- This is no part of sluice.enforce, since an application's transaction may have a schedule locked.
create function sluice.announce_schedules(process_id integer, conditions text[]) returns text[]
language plpgsql set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
    retired_names text[];
begin
    perform sluice.put_pulled_schedules();

    update sluice.timetable set version = version + 1, retired = false
    where id in (select t.id from sluice.declaration x, lateral (
                     select t.id from sluice.timetable t where (t.tenant, t.name) = (x.setting, x.name) and t.retired for no key update skip locked) t
                 where x.kind = 'schedule' limit 4 * sluice.page_size());

    with gone as (
        update sluice.timetable set version = version + 1, retired = true
        where id in (
            select t.id from sluice.timetable t
            where t.declared_at is not null and not t.retired
              and not exists (select from sluice.declaration x where (x.kind, x.name, x.setting) = ('schedule', t.name, t.tenant) offset 0)
            limit 4 * sluice.page_size() for no key update skip locked)
        returning name)
    select array_agg(name) into retired_names from gone;

    -- Last, and only for a change, since a renewal of the lease waits for this row.
    conditions := coalesce(conditions, '{}');
    update sluice.process p set conditions = conditions where p.id = process_id and p.conditions is distinct from conditions;
    return retired_names;
end $$;

-- Gives a schedule that the caller has just put the progress that it made in another scheduler.
-- It never moves one back, so an import can be repeated.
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
