-- The capabilities whose jobs start only when the release pass offers them a slot.
create view sluice.metered_capability as
select c.name from sluice.capability c where c.limited
union all
select p.name from sluice.paused_capability p;
comment on view sluice.metered_capability is
    'Private: the capabilities that are limited or paused.';

-- The jobs that have a capability's turn or its room. Those of a bookmark are asked for in a way that only the primary key can answer.
create function sluice.slotted_jobs(capability_name text, unmarked bigint[])
returns table (id bigint, tenant text, state text, slot text, priority smallint, due_at timestamptz)
language sql stable as $$
    select j.id, j.tenant, j.state, j.slot, j.priority, j.due_at from sluice.job j
    where j.capability = capability_name and j.slot is not null and not exists (select from sluice.limit_bookmark_of(capability_name) offset 0)
    union all
    select * from (select j.id, j.tenant, j.state, j.slot, j.priority, j.due_at from sluice.job j
                   where j.id = any((select b.slotted from sluice.limit_bookmark_of(capability_name) b)::bigint[]) offset 0) j
    where j.slot is not null
    union all
    select j.id, j.tenant, j.state, 'taken', j.priority, j.due_at from sluice.job j
    where j.id = any(unmarked) and j.slot is null and (j.state in ('running', 'awaiting') or j.interrupted)
$$;

-- Sends back to their capability's line those of some locked jobs that have not had their turn, or whose capability
-- has yet to count the work under way.
create function sluice.hold_unoffered(jobs tid[], metered text[]) returns void
language plpgsql as $$
declare
    counting text[] := array(select c.name from sluice.capability c where c.name = any(metered) and c.adopted_to = 0);
    ids      bigint[] := array(select j.id from (select j.id, j.capability, j.slot from sluice.job j where j.ctid = any(jobs) offset 0) j
                               where j.capability = any(metered) and (j.slot is distinct from 'offered' or j.capability = any(counting)));
begin
    update sluice.job j set slot = null where j.id = any(ids);
    perform sluice.issue(ids);
end $$;

-- How many of a capability's jobs the live nodes run at once, counting for each set
-- of tenants only the worker that routing prefers.
create function sluice.capacity(capability_name text) returns bigint
language plpgsql stable as $$
begin
    return (select coalesce(sum(w.slots), 0) from (
        select distinct on (s.tenants)
               case when min(s.backend) = sluice.pull_backend() then sluice.pull_capacity(s.worker) else sum(s.concurrency) end as slots
        from sluice.serving s where s.capability = capability_name
        group by s.tenants, s.worker order by s.tenants, max(s.priority) desc, s.worker) w);
end $$;

-- Locks up to room held jobs from the heads of tenants' lines, beginning where the last
-- turn ended. Under fair, each tenant gives one in turn, and has no more under way than its
-- share of the capacity, so that a newcomer never finds a queue in front of it. Otherwise
-- the heads of at least 100 lines compete by priority, unless there is plenty of room for all.
create function sluice.choose_by_tenant(c sluice.capability, room bigint, plenty boolean, capacity bigint, out ids bigint[], out last_tenant text)
language plpgsql as $$
declare
    usage   jsonb;
    wanted  bigint;
    share   bigint;
    tenants text[] := '{}';
    cursor  text := c.last_tenant;
    wrapped boolean := false;
begin
    select jsonb_object_agg(u.tenant, array[u.used, u.busy]),
           least(greatest(room, case when not c.fair then 100 end) + count(*), 4 * sluice.page_size())
    into usage, wanted
    from (select j.tenant, count(*) as used, count(*) filter (where j.state <> 'awaiting') as busy
          from sluice.slotted_jobs(c.name, c.unmarked) j group by j.tenant) u;

    while cardinality(tenants) < wanted loop
        select j.tenant into cursor from sluice.job j
        where j.hold = 'limit' and j.capability = c.name and j.tenant > cursor order by j.tenant limit 1;
        exit when wrapped and (cursor is null or cursor > c.last_tenant);
        if cursor is null then
            wrapped := true;
            cursor := '';
        else
            tenants := tenants || cursor;
        end if;
    end loop;

    if c.fair and cardinality(tenants) > 0 then
        -- What the tenants with nothing held have under way is not there to share.
        select greatest(1, ceil((capacity - coalesce(sum((u.value -> 1)::bigint), 0)) / cardinality(tenants)))
        into share from jsonb_each(usage - tenants) u;
    end if;

    -- The tenant is matched as a range, which only the index by tenant can give in order.
    select array_agg(p.id), (array_agg(p.tenant order by p.round desc, p.place desc))[1] into ids, cursor
    from (
        select h.id, t.tenant, t.place, row_number() over (partition by t.place order by h.priority, h.due_at) as round
        from unnest(tenants) with ordinality t (tenant, place)
        cross join lateral (
            select j.id, j.priority, j.due_at from sluice.job j
            where j.hold = 'limit' and j.capability = c.name and j.tenant between t.tenant and t.tenant
            order by j.tenant, j.priority, j.due_at, j.id
            limit greatest(0, least(
                ceil(room::numeric / case when c.fair or plenty then cardinality(tenants) else 1 end),
                c.per_tenant - coalesce((usage -> t.tenant -> 0)::bigint, 0),
                share - coalesce((usage -> t.tenant -> 1)::bigint, 0)))
            for no key update skip locked) h
        order by case when not c.fair then h.priority end, case when not c.fair then h.due_at end, round, t.place limit room) p;
    -- If none of a whole page of tenants has room, the next turn begins after them.
    last_tenant := coalesce(cursor, tenants[wanted]);
    ids := coalesce(ids, '{}');
end $$;

-- Gives their turn to at most a page of a capability's held jobs, and to no more than it has room for.
-- An offer grants nothing, so one too many does no harm: its start sends it back.
create function sluice.offer_slots(capability_name text, page integer) returns integer
language plpgsql as $$
declare
    -- Each pass counts the offers, so they are kept to this many. It leaves the nodes plenty to claim.
    most_offers constant integer := 5000;
    c        sluice.capability;
    adopted  integer := 0;
    capacity bigint;
    free     bigint;
    room     bigint := most_offers;
    slotted  bigint;
    brief    boolean;
    ids      bigint[];
    turn_to  text;
    bookmark sluice.limit_bookmark;
begin
    select * into c from sluice.capability k where k.name = capability_name;
    if c.unmarked <> '{}' or c.adopted_to is not null or not c.limited then
        select * into c from sluice.capability k where k.name = capability_name for no key update;
        delete from sluice.limit_bookmark b where b.capability = c.name;
    end if;
    if c.unmarked <> '{}' then
        c.unmarked := sluice.count_under_way(c.unmarked, by_worker => false);
        update sluice.capability k set unmarked = c.unmarked where k.name = c.name and k.unmarked <> c.unmarked;
    end if;
    if c.adopted_to is not null then
        adopted := sluice.adopt_backlog(c, page)::integer;
        select * into c from sluice.capability k where k.name = capability_name;
    end if;
    if c.adopted_to = 0 or exists (select from sluice.paused_capability p where p.name = capability_name) then
        return adopted;
    end if;

    if c.limited then
        capacity := case when c.fair then sluice.capacity(c.name) end;
        free := sluice.free_room('sluice:capability', c.name);
        select least(c.concurrency - count(*),
                     least(most_offers, free) - count(*) filter (where j.slot = 'offered'),
                     2 * capacity - count(*) filter (where j.state <> 'awaiting')), count(*)
        into room, slotted from sluice.slotted_jobs(c.name, c.unmarked) j;
    end if;
    if room <= 0 then
        return adopted;
    elsif c.limited and c.unmarked = '{}' and c.adopted_to is null then
        -- Unless tenants take turns, the limiter has counted the jobs under way, and many of them are not counted again.
        brief := not c.fair and c.per_tenant is null and coalesce(sluice.page_size() < (
            select s.in_use from sluice.limit_state s where (s.name, s.key) = ('sluice:capability', c.name) order by s.id desc limit 1), false);
        bookmark := sluice.renew_limit_bookmark(c, slotted, brief);
    end if;
    if c.fair or c.per_tenant is not null then
        select * into ids, turn_to from sluice.choose_by_tenant(c, least(room, page), room >= 1000, capacity);
    else
        ids := array(
            select h.id from generate_series(1, 4) p cross join lateral (
                select j.id from sluice.job j
                where j.hold = 'limit' and j.capability = capability_name and j.priority = p::smallint
                  and j.due_at >= coalesce(bookmark.held_from, '-infinity')
                order by j.capability, j.priority, j.due_at, j.id for no key update skip locked) h
            limit least(room, page));
    end if;
    if bookmark.capability is not null then
        perform sluice.store_limit_bookmark(bookmark, ids, brief);
    end if;
    perform sluice.issue(ids, offer => coalesce(c.limited, false));
    if turn_to <> c.last_tenant then
        update sluice.capability k set last_tenant = turn_to where k.name = c.name;
    end if;
    return adopted + cardinality(ids);
end $$;
