-- Records that the schedule which the caller has just put is from its configuration.
create function sluice.mark_declared(name text, tenant text, lineage text[]) returns bigint
language sql as $$
    update sluice.timetable t set lineage = mark_declared.lineage, declared_at = clock_timestamp()
    where t.tenant = mark_declared.tenant and t.name = mark_declared.name
    returning t.id;
$$;

-- The processes that fire schedules now. A pull worker never announces any conditions.
create view sluice.firing_process as
select p.id, p.conditions, p.schedules from sluice.process p
where p.conditions is not null and not p.draining and p.renewed_at + p.lease > now();
comment on view sluice.firing_process is
    'Private: the conditions that each live node knows, and the schedules that it declares.';

-- Records a process's conditions and schedules with its lease, and retires the schedules that have left
-- its configuration: those that an earlier node of its lineage declared and no live node does.
-- Absence alone retires nothing. A retired schedule keeps its slot, its count and its
-- pause, and goes on as soon as a node declares it again.
create function sluice.announce_schedules(
    process_id integer, started_at timestamptz, conditions text[], declared bigint[], lineage text[],
    out since timestamptz, out retired_names text[])
language plpgsql set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
begin
    since := coalesce(started_at, now());
    conditions := coalesce(conditions, '{}');
    declared := coalesce(declared, '{}');

    update sluice.timetable set version = version + 1, retired = false
    where id in (select t.id from sluice.timetable t where t.id = any (declared) and t.retired
                 limit 4 * sluice.page_size() for no key update skip locked);

    with gone as (
        update sluice.timetable set version = version + 1, retired = true
        where id in (
            select t.id from sluice.timetable t
            where t.declared_at < since and not t.retired
              and case when t.id in (select unnest(p.schedules) from sluice.firing_process p union all select unnest(declared)) then false
                       else t.lineage && lineage end
            limit 4 * sluice.page_size() for no key update skip locked)
        returning name)
    select array_agg(name) into retired_names from gone;

    -- Last, and only for a change, since a renewal of the lease waits for this row.
    update sluice.process p set conditions = conditions, schedules = declared
    where p.id = process_id and (p.conditions, p.schedules) is distinct from (conditions, declared);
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
