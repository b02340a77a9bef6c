-- Held jobs, and the one pass that releases them. A job waits first for its
-- parents, then for its order key, and last for room under its limits.

-- How many jobs, dependencies or keys one kind of work moves in one transaction.
create function sluice.page_size() returns integer
language sql immutable
return 250;

-- The least that one generation of a graph takes of a page, for the statements that it needs.
create function sluice.generation_cost() returns integer
language sql immutable
return 10;

-- The parts of the pass, in the order in which a job needs them.
create function sluice.release_parts() returns text[]
language sql immutable
return '{cascades,deadlines,unserved,parents,children,joins,keys,limits,offers,room}'::text[];

create function sluice.release_page(part text) returns integer
language plpgsql as $$
begin
    case part
    when 'cascades' then return (sluice.run_cascades(2 * sluice.page_size(), null, 0)).moved;
    when 'deadlines' then return sluice.fault_late_jobs();
    when 'unserved' then return sluice.release_unserved();
    when 'parents' then return sluice.watch_parents();
    when 'children' then return sluice.release_children();
    when 'joins' then return sluice.release_joins();
    when 'keys' then return sluice.release_keys();
    when 'offers' then return sluice.complete_offers();
    when 'room' then return sluice.wake_lines();
    when 'limits' then return sluice.adopt_held_jobs() + sluice.adopt_backlogs();
    end case;
end $$;

-- Does a page of each part, and says whether to call again at once. One node does it at a time.
create function sluice.release() returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off
set plan_cache_mode = force_generic_plan set lock_timeout = '1s' as $$
declare
    moved integer := 0;
    part  text;
begin
    if not pg_try_advisory_xact_lock(1397511491, 1) then
        return false;
    end if;
    foreach part in array sluice.release_parts() loop
        moved := moved + sluice.release_page(part);
    end loop;
    return moved > 0;
end $$;

-- When the pass fails, a node does each part in a transaction of its own, so that the others go on. For the
-- part "room" this leaves out the capabilities' lines and returns those that are due, and the node calls again with each.
create function sluice.release_alone(part text, capability_name text, out more boolean, out capabilities text[])
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off
set plan_cache_mode = force_generic_plan set lock_timeout = '250ms' as $$
begin
    if not pg_try_advisory_xact_lock(1397511491, 1) then
        more := false;
    elsif capability_name is not null then
        more := sluice.wake_lines(capability_name) > 0;
    elsif part = 'room' then
        more := sluice.wake_lines('') > 0;
        capabilities := array(select k.key from sluice.due_keys(sluice.limits_from(), clock_timestamp(), sluice.page_size()) k where k.name = 'sluice:capability');
    else
        more := sluice.release_page(part) > 0;
    end if;
end $$;

create function sluice.release_is_due() returns boolean
language plpgsql stable as $$
begin
    return sluice.limits_are_due('-infinity') or exists (select from sluice.limit_debt d where d.job_id > 0)
        or exists (select from sluice.job j where j.hold = 'limit')
        or exists (select from sluice.job j where j.hold = 'unserved' and j.held_version < (select c.served_version from sluice.catalogue c))
        or exists (select from sluice.start_deadline d where d.start_by < now())
        or exists (select from sluice.dependency d where d.status = 'new')
        or exists (select from sluice.changed_parent p where p.id > 0)
        or exists (select from sluice.cascade k where k.id > 0)
        or exists (select from sluice.joining w where w.child is null)
        or exists (select from sluice.changed_order_key k where k.id >= (select sluice.first_change()))
        or exists (select from sluice.changed_offer o where o.id > 0)
        or exists (select from sluice.capability c where c.adopted_to is not null);
end $$;
