-- A new limit adopts the jobs from before it, in two rounds over the capability's open jobs. Nothing starts during
-- the first, which counts the work under way, and holds the head of each tenant's backlog so that none waits for the rest.

create function sluice.hold_for_slot(ids bigint[]) returns void
language plpgsql as $$
begin
    perform sluice.issue(array(
        select j.id from sluice.job j
        where j.id = any(ids) and j.state = 'queued' and j.step in ('route', 'run') and j.slot is null and j.due_at <= now()
        for no key update skip locked));
end $$;

-- The open jobs of a capability, from an id on, asked for in a way that only the index of open jobs can answer.
create function sluice.open_jobs_from(capability_name text, job_id bigint)
returns table (id bigint, tenant text, priority smallint, due_at timestamptz, queued boolean, uncounted boolean)
language sql stable as $$
    select j.id, j.tenant, j.priority, j.due_at, j.state = 'queued',
           (j.state in ('running', 'awaiting') or j.interrupted) and not sluice.has_room_in(j.slot, j.holding, 'sluice:capability')
    from sluice.job j
    where j.finished_at is null and (j.capability, j.id) >= (capability_name, job_id) and j.capability <= capability_name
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
        ids := array(select j.id from sluice.open_jobs_from(c.name, c.adopted_to) j limit room);
        perform sluice.hold_for_slot(ids);
        update sluice.capability k set adopted_to = ids[room] + 1 where k.name = c.name;
        return true;
    elsif cardinality(c.unmarked) > 4 * sluice.page_size() then
        return false;
    end if;

    with page as materialized (select * from sluice.open_jobs_from(c.name, c.counted_to) limit 16 * room)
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
    return true;
end $$;
