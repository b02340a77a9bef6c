-- A new limit adopts the jobs from before it, in two rounds over the capability's open jobs. Nothing starts during
-- the first, which counts the work under way, and holds the head of each tenant's backlog so that none waits for the rest.

-- What a job that is under way has yet to be counted in, of its worker's limit or else of its capability's.
create function sluice.uncounted_needs(j sluice.job, by_worker boolean) returns table (name text, key text, cost integer)
language sql stable as $$
    select n.name, n.key, n.cost
    from sluice.needs(null, j.tenant, case when not by_worker then j.capability end, (select c.per_tenant from sluice.capability c where c.name = j.capability),
                      case when by_worker then j.worker end, null) n
    where (j.state in ('running', 'awaiting') or j.interrupted) and not sluice.has_room_in(j.slot, j.holding, n.name)
$$;

-- Counts the jobs that were under way before their capability or worker had a limit. Returns those that someone else has locked.
create function sluice.count_under_way(ids bigint[], by_worker boolean) returns bigint[]
language plpgsql as $$
declare
    uncounted bigint[] := array(select distinct j.id from (select j.id, j as job from sluice.job j where j.id = any(ids) offset 0) j, sluice.uncounted_needs(j.job, by_worker));
    locked    bigint[] := array(select j.id from sluice.job j where j.id = any(uncounted) for no key update skip locked);
begin
    -- No cursor passes infinity, so the next start hears of these however late they commit.
    with need as materialized (
        select j.id, n.* from (select j.id, j as job from sluice.job j where j.id = any(locked) offset 0) j, sluice.uncounted_needs(j.job, by_worker) n),
    changed as (insert into sluice.limit_change (at, name, key, used) select 'infinity', n.name, n.key, sum(n.cost) from need n group by 2, 3)
    update sluice.job j set slot = 'taken', holding = coalesce(case when j.slot = 'taken' then j.holding end, '[]') || (r.rooms -> j.id::text)
    from (select jsonb_object_agg(g.id, g.room) as rooms from (select n.id, jsonb_agg(to_jsonb(n) - 'id') as room from need n group by 1) g) r
    where j.id = any(array(select n.id from need n));
    return array(select unnest(uncounted) except select unnest(locked));
end $$;

create function sluice.hold_for_slot(ids bigint[]) returns void
language plpgsql as $$
begin
    perform sluice.issue(array(
        select j.id from sluice.job j
        where j.id = any(ids) and j.state = 'queued' and j.step in ('route', 'run') and j.slot is null and j.due_at <= now()
        for no key update skip locked));
end $$;

-- The open jobs of a capability, from an id on, asked for in a way that only the index of open jobs can answer.
create function sluice.open_jobs_from(c sluice.capability, job_id bigint)
returns table (id bigint, tenant text, priority smallint, due_at timestamptz, queued boolean, uncounted boolean)
language sql stable as $$
    select j.id, j.tenant, j.priority, j.due_at, j.state = 'queued',
           (j.state in ('running', 'awaiting') or j.interrupted)
           and not sluice.has_room_in(j.slot, j.holding, case when c.per_tenant is null then 'sluice:capability' else 'sluice:tenant:' || c.name end)
    from sluice.job j
    where j.finished_at is null and (j.capability, j.id) >= (c.name, job_id) and j.capability <= c.name
    order by j.capability, j.id
$$;

-- Does a page of either round, in which it moves about room jobs. Returns whether it got on.
create function sluice.adopt_backlog(c sluice.capability, room integer) returns boolean
language plpgsql as $$
declare
    ids       bigint[];
    under_way bigint[];
    reached   bigint;
begin
    if c.adopted_to > 0 then
        ids := array(select j.id from sluice.open_jobs_from(c, c.adopted_to) j limit room);
        perform sluice.hold_for_slot(ids);
        update sluice.capability k set adopted_to = ids[room] + 1 where k.name = c.name;
        return true;
    elsif cardinality(c.unmarked) > 4 * sluice.page_size() then
        return false;
    end if;

    with page as materialized (select * from sluice.open_jobs_from(c, c.counted_to) limit 16 * room)
    select array(select p.id from page p where p.uncounted order by p.id limit room),
           array(select p.id from page p where p.queued and p.due_at <= now()
                 order by row_number() over (partition by p.tenant order by p.priority, p.due_at), p.priority, p.due_at limit room),
           (select max(p.id) from page p having count(*) = 16 * room)
    into under_way, ids, reached;
    reached := coalesce(under_way[room], reached);
    c.unmarked := c.unmarked || sluice.count_under_way(under_way, by_worker => false);
    perform sluice.hold_for_slot(ids);
    update sluice.capability k
    set unmarked = c.unmarked, counted_to = coalesce(reached + 1, 0), adopted_to = case when reached is null then 1 else 0 end
    where k.name = c.name;
    perform sluice.note_change('sluice:capability', c.name) where reached is null;
    return true;
end $$;

-- Does a page of adoption, shared among a few capabilities.
create function sluice.adopt_backlogs() returns integer
language plpgsql as $$
declare
    names text[] := array(select k.name from sluice.capability k where k.adopted_to is not null order by k.adopted_to > 0, k.name limit 25);
    c     sluice.capability;
    moved integer := 0;
begin
    for c in select * from sluice.capability k where k.name = any(names) and k.adopted_to is not null for no key update skip locked loop
        c.unmarked := sluice.count_unmarked(c);
        moved := moved + sluice.adopt_backlog(c, sluice.page_size() / cardinality(names))::integer;
    end loop;
    return moved;
end $$;

-- Tries again to count the jobs that were locked when their capability's limit came, and returns those that still are.
create function sluice.count_unmarked(c sluice.capability) returns bigint[]
language plpgsql as $$
declare
    locked bigint[];
begin
    if c.unmarked = '{}' then
        return c.unmarked;
    end if;
    select k.unmarked into locked from sluice.capability k where k.name = c.name for no key update skip locked;
    if not found then
        return c.unmarked;
    end if;
    locked := sluice.count_under_way(locked, by_worker => false);
    update sluice.capability k set unmarked = locked where k.name = c.name and k.unmarked <> locked;
    return locked;
end $$;

-- Until schema 13 a job waited for its capability with the hold "limit", and in no line. The migration would take too long to move them all.
create function sluice.adopt_held_jobs() returns integer
language plpgsql as $$
declare
    ids bigint[] := array(select j.id from sluice.job j where j.hold = 'limit' order by j.capability, j.priority, j.due_at, j.id
                          limit sluice.page_size() for no key update skip locked);
begin
    perform sluice.issue(ids);
    return cardinality(ids);
end $$;
