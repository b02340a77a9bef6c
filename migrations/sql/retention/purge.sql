-- Retention walks the history in order of end, with a cursor for each ending and each period that is in force for it.
-- So a job with a long period is passed once for each shorter one. A job that is past its period and cannot go is spared:
-- it is listed under its keeper, the job that needs it, and only keepers are looked at again.
-- A parent stays until each of its children has succeeded or is gone, since a child that runs or is replayed reads it.

-- How long the jobs of an ending are kept, by capability. The empty name has the cluster's period.
create function sluice.retention_periods(ending text) returns jsonb
language plpgsql stable as $$
begin
    return (
        select jsonb_object_agg(p.name, p.microseconds) from (
            select x.name, max(x.value::bigint) from sluice.declaration x
            where x.kind = 'capability' and x.setting like 'retention.%' and x.setting = 'retention.' || ending group by x.name
            union all
            select '', sluice.microseconds(
                case ending when 'succeeded' then s.keep_succeeded when 'faulted' then s.keep_faulted when 'cancelled' then s.keep_cancelled end)
            from sluice.setting s) p (name, microseconds));
end $$;

create function sluice.period_of(capability text, periods jsonb) returns interval
language sql immutable
return coalesce(periods -> capability, periods -> '')::bigint * interval '1 microsecond';

-- Those of some jobs that are past their periods.
create function sluice.expired(ids bigint[]) returns bigint[]
language plpgsql stable as $$
begin
    return array(
        select j.id from (select e.state, sluice.retention_periods(e.state) as periods, e.ids, e.capabilities, e.times
                          from (select a.state, array_agg(a.id) as ids, array_agg(a.capability) as capabilities, array_agg(a.finished_at) as times
                                from sluice.any_job a where a.id = any(ids) group by a.state) e
                          where e.times[1] is not null offset 0) e,
                         unnest(e.ids, e.capabilities, e.times) j (id, capability, finished_at)
        where j.finished_at < now() - sluice.period_of(j.capability, e.periods));
end $$;

-- A job that needs the given one: that which spawned it, or one of its first children. Without one,
-- how many children it has, counted no further than one beyond reach.
create function sluice.find_keeper(job_id bigint, reach integer, out keeper bigint, out children integer)
language plpgsql stable as $$
declare
    link record;
begin
    keeper := sluice.needy_spawner(job_id);
    if keeper is not null then
        return;
    end if;
    children := 0;
    for link in
        select d.child, (select c.state from sluice.any_job c where c.id = d.child) from sluice.dependency d where d.parent = job_id limit reach + 1
    loop
        if link.state <> 'succeeded' then
            select link.child, null into keeper, children;
            return;
        end if;
        children := children + 1;
    end loop;
end $$;

-- The same for some jobs. Most have no children and were not spawned, which one look at them all shows.
create function sluice.find_keepers(ids bigint[], reach integer) returns table (id bigint, keeper bigint, children integer)
language plpgsql stable as $$
declare
    low  bigint;
    high bigint;
begin
    select min(i), max(i) into low, high from unnest(ids) i;
    if exists (select from sluice.dependency d where d.parent between low and high)
       or exists (select from sluice.child c where c.child between low and high) then
        return query select i, k.keeper, k.children from unnest(ids) i, sluice.find_keeper(i, reach) k;
    else
        return query select i, null::bigint, 0 from unnest(ids) i;
    end if;
end $$;

-- Deletes or spares those of some jobs that are past their periods, and returns how many it deleted.
create function sluice.purge_jobs(ids bigint[]) returns integer
language plpgsql as $$
declare
    -- A job with more children than this is looked at by itself.
    few    constant integer := 2;
    locked bigint[];
begin
    if ids = '{}' then
        return 0;
    end if;
    with judged as materialized (select * from sluice.find_keepers(sluice.expired(ids), few)),
         needed as (insert into sluice.spared select k.keeper, k.id from judged k where k.keeper is not null on conflict do nothing)
    select array(select k.id from judged k where k.keeper is null) into ids;

    -- The lock conflicts with that of an enqueue that names the job as a parent, and
    -- the next statement sees any such enqueue that has committed.
    locked := sluice.lock_unkept(ids);
    with judged as materialized (select * from sluice.find_keepers(sluice.expired(locked), few)),
         needed as (insert into sluice.spared
                    select k.keeper, k.id from judged k where k.keeper is not null
                    union all select 0, b.id from (select unnest(ids) except select unnest(locked)) b (id) on conflict do nothing),
         wide as (insert into sluice.purge_backlog select false, k.id from judged k where k.children > few on conflict do nothing)
    select array(select k.id from judged k where k.children <= few) into ids;
    perform sluice.delete_jobs(ids, 8 * sluice.page_size()) where ids <> '{}';
    return cardinality(ids);
end $$;

-- Looks at a page of the backlog's jobs, and returns whether there was any. A parent of more children than a page
-- holds lets go of them a page at a time, for as long as all of a page have succeeded.
create function sluice.purge_backlog_page() returns boolean
language plpgsql as $$
declare
    page   constant integer := 4 * sluice.page_size();
    room   integer := page;
    next   bigint;
    weight integer;
    need   record;
begin
    while room > 0 loop
        delete from sluice.purge_backlog b
        where b.ctid = (select k.ctid from sluice.purge_backlog k where not k.deleted order by k.job_id limit 1)
        returning b.job_id into next;
        exit when not found;
        room := room - sluice.generation_cost();
        select sluice.weight(h.input, h.output) into weight from sluice.history h where h.id = next and sluice.lock_unkept(array[next]) <> '{}';
        continue when sluice.expired(array[next]) = '{}';
        need := sluice.find_keeper(next, page);
        if need.keeper is not null or weight is null then
            insert into sluice.spared values (coalesce(need.keeper, 0), next) on conflict do nothing;
            room := room - page / 10;
        elsif need.children <= page then
            room := room - weight - sluice.delete_jobs(array[next], page);
        else
            perform sluice.delete_links(array(
                select d.ctid from (select k.ctid, k.child from sluice.dependency k where k.parent = next limit page) d
                where coalesce((select c.state from sluice.any_job c where c.id = d.child), 'succeeded') = 'succeeded'));
            insert into sluice.purge_backlog values (false, next);
            room := 0;
        end if;
    end loop;
    return room < page;
end $$;

-- Judges anew as many of the jobs that were spared for a keeper as fit in so much room, and returns how many.
create function sluice.purge_spared(keeper_id bigint, room integer) returns integer
language plpgsql as $$
declare
    ids constant bigint[] := sluice.first_that_fit(array(select s.job_id from sluice.spared s where s.keeper = keeper_id order by s.job_id limit room), room);
begin
    if ids <> '{}' then
        delete from sluice.spared s where s.keeper = keeper_id and s.job_id = any(ids);
        perform sluice.purge_jobs(ids);
    end if;
    return cardinality(ids);
end $$;

-- Looks at the next few keepers, and returns whether any has let go of its jobs. It goes on for a page while they do.
create function sluice.review_keepers() returns boolean
language plpgsql as $$
declare
    page      constant integer := 4 * sluice.page_size();
    room      integer := page;
    patience  integer := 20;
    began     constant bigint := coalesce(pg_sequence_last_value('sluice.keeper_cursor'), 0);
    passed    bigint := began;
    keeper_id bigint;
begin
    while room > 0 and patience > 0 loop
        keeper_id := (select min(s.keeper) from sluice.spared s where s.keeper > passed);
        if keeper_id is null then
            passed := 0;
            exit;
        elsif (select j.state <> 'succeeded' from sluice.any_job j where j.id = keeper_id) then
            passed := keeper_id;
            patience := patience - 1;
        else
            room := room - greatest(sluice.purge_spared(keeper_id, room), sluice.generation_cost());
        end if;
    end loop;
    perform setval('sluice.keeper_cursor', passed) where passed <> began;
    return room < page;
end $$;

-- Takes a cursor over the jobs that fit in so much room, and returns how much is left.
--
-- It begins again when the periods change. It also does, for any job that has come in behind it, once it has rested
-- a second for every 20 jobs that it would have to pass anew.
create function sluice.advance_purge(of_ending text, of_period interval, all_periods jsonb, room integer) returns integer
language plpgsql as $$
declare
    cutoff constant timestamptz := now() - of_period;
    k      sluice.purge_cursor;
    seen   bigint[];
    ids    bigint[];
begin
    select * into k from sluice.purge_cursor c where (c.ending, c.period) = (of_ending, of_period);
    if not found or k.periods <> all_periods or k.finished_at > cutoff or k.caught_up and k.begun_at + k.passed / 20 * interval '1 second' <= now() then
        k := (of_ending, of_period, all_periods, now(), '-infinity', 0, now(), 0, false);
    end if;
    seen := array(select h.id from sluice.history h
                  where h.state = of_ending and h.finished_at < cutoff and h.finished_at >= k.finished_at and (h.finished_at, h.id) > (k.finished_at, k.job_id)
                  order by h.finished_at, h.id limit room);
    if seen = '{}' then
        update sluice.purge_cursor c set caught_up = true where (c.ending, c.period) = (of_ending, of_period) and not c.caught_up;
        return room;
    end if;
    ids := sluice.first_that_fit(seen, room);
    k.job_id := ids[cardinality(ids)];
    k.finished_at := coalesce((select h.finished_at from sluice.history h where h.id = k.job_id), k.finished_at);
    k.caught_up := ids = seen and cardinality(seen) < room;
    k.passed := k.passed + cardinality(ids) - sluice.purge_jobs(ids);
    -- With no rest, it would put a parent that must stay in the backlog again as soon as that had been judged.
    if exists (select from sluice.purge_backlog b where not b.deleted) then
        k.passed := greatest(k.passed, 20);
    end if;
    k.moved_at := clock_timestamp();
    delete from sluice.purge_cursor c where (c.ending, c.period) = (of_ending, of_period);
    insert into sluice.purge_cursor select k.*;
    return case when k.caught_up then room - cardinality(ids) else 0 end;
end $$;

-- Deletes a page of the jobs that ended a given way longer ago than they are kept, and says whether to call again at once.
create function sluice.purge(ending text) returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
    room    integer := 4 * sluice.page_size();
    periods constant jsonb := sluice.retention_periods(ending);
    spans   constant interval[] := array(select distinct p.value::bigint * interval '1 microsecond' from jsonb_each(periods) p order by 1);
    span    interval;
begin
    if not sluice.may_delete() then
        return false;
    elsif sluice.delete_leftovers() or sluice.purge_backlog_page() or sluice.review_keepers() then
        return true;
    end if;

    -- A job that moved to the history later would lie behind the cursors.
    if exists (select from sluice.job j where j.ended_as = ending and j.finished_at < now() - spans[1]) then
        if sluice.archive_page() then
            return true;
        end if;
        insert into sluice.spared
        select 0, j.id from sluice.job j where j.ended_as = ending and j.finished_at < now() - spans[1] limit room on conflict do nothing;
    end if;

    delete from sluice.purge_cursor c where c.ending = ending and c.period <> all(spans);
    for span in
        select s from unnest(spans) s order by (select c.moved_at from sluice.purge_cursor c where (c.ending, c.period) = (ending, s)) nulls first
    loop
        room := sluice.advance_purge(ending, span, periods, room);
        if room = 0 then
            return true;
        end if;
    end loop;
    -- Those that were locked may still be, so they are no reason to call again.
    perform sluice.purge_spared(0, room);
    return exists (select from sluice.purge_backlog b where b.job_id > 0);
end $$;
