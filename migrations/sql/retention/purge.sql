-- A parent stays until each of its children has succeeded or is gone, since a child that runs or is replayed reads it.
-- What does not fit in a page is left in purge_backlog, which the next page works on first.

create function sluice.retention_cutoff(ending text) returns timestamptz
language plpgsql stable as $$
begin
    return now() - (
        select case ending when 'succeeded' then s.keep_succeeded when 'faulted' then s.keep_faulted when 'cancelled' then s.keep_cancelled end
        from sluice.setting s);
end $$;

-- How many children a job has, counted no further than one beyond reach. Null if one of those needs it, or the job that spawned it.
create function sluice.spent_children(job_id bigint, reach integer) returns integer
language plpgsql stable as $$
declare
    state text;
    seen  integer := 0;
begin
    if sluice.is_needed_child(job_id) then
        return null;
    end if;
    for state in select (select c.state from sluice.job c where c.id = d.child) from sluice.dependency d where d.parent = job_id limit reach + 1 loop
        if state <> 'succeeded' then
            return null;
        end if;
        seen := seen + 1;
    end loop;
    return seen;
end $$;

-- The same for some jobs. Most have no children and were not spawned, which one look at them all shows.
create function sluice.count_spent_children(ids bigint[], reach integer) returns table (id bigint, children integer)
language plpgsql stable as $$
declare
    low   bigint;
    high  bigint;
    alone boolean;
begin
    select min(i), max(i) into low, high from unnest(ids) i;
    alone := not exists (select from sluice.dependency d where d.parent between low and high)
         and not exists (select from sluice.child c where c.child between low and high);
    return query select i, case when alone then 0 else sluice.spent_children(i, reach) end from unnest(ids) i;
end $$;

-- Deletes dependencies, and returns their parents.
create function sluice.delete_links(addresses tid[]) returns bigint[]
language plpgsql as $$
declare
    parents  bigint[];
    children bigint[];
begin
    with deleted as (delete from sluice.dependency d where d.ctid = any(addresses) returning d.parent, d.child)
    select array_agg(d.parent), array_agg(d.child) into parents, children from deleted d;
    delete from sluice.unmet_child u
    where u.ctid = any(array(select (select k.ctid from sluice.unmet_child k where (k.parent, k.child) = (l.parent, l.child))
                             from unnest(parents, children) l (parent, child)));
    return coalesce(parents, '{}');
end $$;

-- Deletes up to room events, reports, keys and steps of jobs that are gone, and half as many dependencies, and returns how many in all.
-- A parent that only these jobs kept is looked at next, so that a chain goes in one sweep.
create function sluice.delete_remains(ids bigint[], room integer) returns integer
language plpgsql as $$
declare
    events  tid[] := array(select e.ctid from sluice.event e where e.job_id = any(ids) limit room);
    reports tid[] := array(select r.ctid from sluice.outside_report r where r.job_id = any(ids) limit room);
    keys    tid[] := array(select m.ctid from sluice.merged_key m where m.job_id = any(ids) limit room);
    links   tid[] := array(select d.ctid from sluice.dependency d where d.child = any(ids) limit room / 2 for update);
    kept    integer := sluice.delete_journals(ids, room);
    parents bigint[];
begin
    delete from sluice.event e where e.ctid = any(events);
    delete from sluice.outside_report r where r.ctid = any(reports);
    delete from sluice.merged_key m where m.ctid = any(keys);
    if links <> '{}' then
        parents := sluice.delete_links(links);
        insert into sluice.purge_backlog
        select false, j.id from sluice.job j where j.id = any(parents) and j.finished_at < sluice.retention_cutoff(j.ended_as)
        on conflict do nothing;
    end if;
    if room in (cardinality(events), cardinality(reports), cardinality(keys), kept, 2 * cardinality(links)) then
        insert into sluice.purge_backlog select true, unnest(ids) on conflict do nothing;
    else
        delete from sluice.purge_backlog b where b.deleted and b.job_id = any(ids);
    end if;
    return cardinality(events) + cardinality(reports) + cardinality(keys) + kept + cardinality(links);
end $$;

-- Deletes locked jobs that no child needs, and returns how many other rows went with them.
create function sluice.delete_jobs(ids bigint[], room integer) returns integer
language plpgsql as $$
begin
    delete from sluice.start_deadline d
    where d.ctid = any(array(select (select s.ctid from sluice.start_deadline s where (s.start_by, s.job_id) = (j.start_by, j.id))
                             from sluice.job j where j.id = any(ids) and j.start_by is not null));
    perform sluice.forget_debounce_keys(ids);
    delete from sluice.job j where j.id = any(ids);
    return cardinality(sluice.delete_links(array(select d.ctid from sluice.dependency d where d.parent = any(ids))))
         + sluice.delete_remains(ids, room);
end $$;

-- How much of a page a job takes for the size of its input and output.
create function sluice.weight(input jsonb, output jsonb) returns integer
language sql stable
return (pg_column_size(input) + coalesce(pg_column_size(output), 0)) / 8192;

-- Does a page of the backlog, and returns whether there was any. A parent of more children than a page
-- holds lets go of them a page at a time, for as long as all of a page have succeeded.
create function sluice.purge_backlog_page() returns boolean
language plpgsql as $$
declare
    page     constant integer := 4 * sluice.page_size();
    room     integer := page;
    ids      bigint[] := array(select b.job_id from sluice.purge_backlog b where b.deleted order by b.job_id limit page);
    next     bigint;
    weight   integer;
    children integer;
begin
    if ids <> '{}' then
        perform sluice.delete_remains(ids, page);
        return true;
    end if;
    while room > 0 loop
        delete from sluice.purge_backlog b
        where b.ctid = (select k.ctid from sluice.purge_backlog k where not k.deleted order by k.job_id limit 1)
        returning b.job_id into next;
        exit when not found;
        room := room - sluice.generation_cost();
        select sluice.weight(j.input, j.output) into weight from sluice.job j
        where j.id = next and j.finished_at < sluice.retention_cutoff(j.ended_as) for update skip locked;
        continue when not found;
        children := sluice.spent_children(next, page);
        if children <= page then
            room := room - weight - sluice.delete_jobs(array[next], page);
        elsif children > page then
            perform sluice.delete_links(array(
                select d.ctid from (select k.ctid, k.child from sluice.dependency k where k.parent = next limit page) d
                where coalesce((select c.state from sluice.job c where c.id = d.child), 'succeeded') = 'succeeded'));
            insert into sluice.purge_backlog values (false, next);
            room := 0;
        else
            room := room - page / 10;
        end if;
    end loop;
    return room < page;
end $$;

-- Deletes a page of the jobs that ended a given way longer ago than they are kept, and
-- returns where to go on from, or nulls at the end. When the sweep must wait for its turn, only after_id is
-- made null.
create function sluice.purge(ending text, inout after_time timestamptz, inout after_id bigint)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    page   constant integer := 4 * sluice.page_size();
    -- A job with more children than this is looked at by itself.
    few    constant integer := 2;
    cutoff timestamptz := sluice.retention_cutoff(ending);
    ids    bigint[];
    times  timestamptz[];
    more   boolean;
begin
    -- A job that has ended may be one that a replay has yet to reach, or that a cancel has yet to go through.
    if not pg_try_advisory_xact_lock(1397511491, 2)
       or exists (select from (select k.locked from sluice.cascade k order by k.id limit page) k where k.locked is null)
       or exists (select from (select p.replayed from sluice.changed_parent p where not p.locked order by p.id limit page) p where p.replayed > 0) then
        after_id := null;
        return;
    elsif sluice.purge_backlog_page() then
        select coalesce(after_time, 'epoch'), coalesce(after_id, 0) into after_time, after_id;
        return;
    end if;

    select array_agg(p.id) filter (where p.before < page), array_agg(p.finished_at) filter (where p.before < page),
           count(*) = page or max(p.before) >= page
    into ids, times, more
    from (select p.*, sum(p.weight) over (rows unbounded preceding) - p.weight as before from (
              select j.id, j.finished_at, sluice.weight(j.input, j.output) as weight from sluice.job j
              where j.ended_as = ending and j.finished_at < cutoff and j.finished_at >= coalesce(after_time, '-infinity')
                and (j.finished_at, j.id) > (coalesce(after_time, '-infinity'), coalesce(after_id, 0))
              order by j.finished_at, j.id limit page) p) p;
    after_time := times[cardinality(ids)];
    after_id := ids[cardinality(ids)];
    if ids is null then
        return;
    end if;

    -- The lock conflicts with that of an enqueue that names the job as a parent, and
    -- the next statement sees any such enqueue that has committed.
    ids := array(select c.id from sluice.count_spent_children(ids, few) c where c.children is not null);
    ids := array(select j.id from sluice.job j where j.id = any(ids) and j.finished_at < cutoff for update skip locked);
    with counted as materialized (select * from sluice.count_spent_children(ids, few)),
         wide as (insert into sluice.purge_backlog select false, c.id from counted c where c.children > few on conflict do nothing)
    select array(select c.id from counted c where c.children <= few) into ids;
    perform sluice.delete_jobs(ids, 2 * page);
    if not more and not exists (select from sluice.purge_backlog b where b.job_id > 0) then
        select null, null into after_time, after_id;
    end if;
end $$;
