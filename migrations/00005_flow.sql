-- Held jobs, and the one pass that releases them. A job waits first for its
-- parents, then for its order key, and last for a slot under its capability's limit.

-- +goose Up
-- +goose StatementBegin
create function sluice.pause(capability text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.check_name('capability', capability);
    insert into sluice.paused_capability (name) values (capability) on conflict do nothing;
    return found;
end $$;

create function sluice.resume(capability text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.wake('held', false);
    delete from sluice.paused_capability p where p.name = capability;
    return found;
end $$;

-- Holds locked jobs until the catalogue is newer than the version that had no worker for them.
create function sluice.hold_unserved(ids bigint[], version bigint) returns void
language plpgsql as $$
begin
    perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(ids)));
    update sluice.job j
    set state = 'held', hold = 'unserved', held_version = version, ticket = null, step = null, slot = null
    where j.id = any(ids);
end $$;

create function sluice.release_unserved() returns integer
language plpgsql as $$
declare
    ids bigint[] := array(
        select j.id from sluice.job j
        where j.hold = 'unserved' and j.held_version < (select c.served_version from sluice.catalogue c)
        order by j.held_version limit 1000 for no key update skip locked);
begin
    perform sluice.issue(ids);
    return cardinality(ids);
end $$;

-- Looks at each new dependency with both of its jobs locked. A parent that is still
-- going is marked as watched, so its end, which needs the same lock, cannot be missed.
create function sluice.release_children() returns integer
language plpgsql as $$
declare
    link     record;
    touched  bigint[] := '{}';
    children bigint[] := '{}';
    doomed   bigint[] := '{}';
    reasons  text[] := '{}';
    seen     integer := 0;
begin
    for link in
        select d.ctid as address, d.child, d.parent, p.ended_as
        from sluice.dependency d
        cross join lateral (select j.ended_as from sluice.job j where j.id = d.parent for no key update skip locked) p
        cross join lateral (select from sluice.job j where j.id = d.child for no key update skip locked) c
        where d.status = 'new' limit 1000
    loop
        seen := seen + 1;
        update sluice.dependency d
        set status = case when link.ended_as is null then 'waiting' when link.ended_as = 'succeeded' then 'met' else 'broken' end
        where d.ctid = link.address;
        if link.ended_as = 'succeeded' then
            children := children || link.child;
            continue;
        end if;
        touched := touched || link.parent;
        if link.ended_as is not null then
            doomed := doomed || link.child;
            reasons := reasons || format('dependency: job %s was %s', link.parent, link.ended_as);
        end if;
    end loop;
    if seen = 0 then
        return 0;
    end if;

    -- Written even if set, so that a cancel or replay from an older snapshot fails to serialize.
    update sluice.job j set watched = true where j.id = any(touched);
    -- Only now, since a doomed child may be a parent that this very pass has begun to watch.
    for i in 1..cardinality(doomed) loop
        if (select j.hold from sluice.job j where j.id = doomed[i]) = 'parents' then
            perform sluice.finish(array[doomed[i]], 'faulted', reasons[i]);
        end if;
    end loop;
    perform sluice.proceed(array(
        select j.id from sluice.job j
        where j.id = any(children) and j.hold = 'parents'
          and not exists (select from sluice.dependency d where d.child = j.id and d.status <> 'met' offset 0)));
    return seen;
end $$;

-- Gives each stirred key that nobody holds to the first job in its line.
create function sluice.release_keys() returns integer
language plpgsql as $$
declare
    line record;
    head record;
    ids  bigint[] := '{}';
    seen integer := 0;
begin
    for line in
        with taken as (
            delete from sluice.stirred_key k
            where k.id = any(array(select s.id from sluice.stirred_key s order by s.id limit 1000))
            returning k.tenant, k.order_key)
        select distinct t.tenant, t.order_key from taken t
    loop
        select j.id, j.hold into head from sluice.job j
        where j.tenant = line.tenant and j.order_key = line.order_key and j.ended_as is null
        order by j.has_turn desc, j.id limit 1;
        if head.hold = 'order' then
            perform from sluice.job j where j.id = head.id and j.hold = 'order' for no key update skip locked;
            if not found then
                insert into sluice.stirred_key (tenant, order_key) values (line.tenant, line.order_key);
                continue;
            end if;
            ids := ids || head.id;
        end if;
        seen := seen + 1;
    end loop;
    update sluice.job j set has_turn = true where j.id = any(ids);
    perform sluice.issue(ids);
    return seen;
end $$;

-- How many more starts the rate allows at a moment, in a sliding window. Null without a rate.
create function sluice.starts_left(c sluice.capability, moment timestamptz) returns bigint
language plpgsql stable as $$
begin
    if c.rate is null then
        return null;
    end if;
    return c.rate - (select coalesce(sum(r.jobs), 0) from sluice.recent_start r
                     where r.capability = c.name and r.at > moment - c.rate_period);
end $$;

-- Those of the given jobs that may start now, with the capability and the jobs locked.
-- Slots were offered within the limit, but it may have changed since.
create function sluice.admit(capability_name text, ids bigint[], moment timestamptz) returns bigint[]
language plpgsql as $$
declare
    c        sluice.capability;
    admitted bigint[];
begin
    select * into c from sluice.capability k where k.name = capability_name;
    if c.gathered_to = 0 or exists (select from sluice.paused_capability p where p.name = capability_name) then
        return '{}';
    end if;
    admitted := array(
        with slotted as (
            select j.id, j.slot, j.priority, j.due_at,
                   count(*) filter (where j.slot = 'taken') over () as taken,
                   row_number() over (partition by j.tenant order by j.slot desc, j.priority, j.due_at) as place
            from sluice.job j
            where j.capability = capability_name and j.slot is not null and (j.slot = 'taken' or array_position(ids, j.id) > 0))
        select s.id from slotted s
        where s.slot = 'offered' and s.place <= coalesce(c.per_tenant, s.place)
        order by s.priority, s.due_at
        limit greatest(0, least(cardinality(ids), c.concurrency - (select max(s.taken) from slotted s), sluice.starts_left(c, moment))));
    if c.rate is not null and cardinality(admitted) > 0 then
        delete from sluice.recent_start r where r.capability = c.name and r.at <= moment - c.rate_period;
        insert into sluice.recent_start values (c.name, moment, cardinality(admitted));
    end if;
    return admitted;
end $$;

-- Brings a page of the jobs from before a limit under it. The first page counts the work
-- under way, and takes the head of every tenant's backlog, so that none waits for the rest.
create function sluice.gather(c sluice.capability) returns integer
language plpgsql as $$
declare
    ids     bigint[];
    reached bigint;
begin
    if c.gathered_to = 0 then
        ids := array(select j.id from sluice.job j
                     where j.capability = c.name and j.finished_at is null and j.slot is null
                       and (j.state in ('running', 'awaiting') or j.interrupted));
        if cardinality(ids) > (select count(*) from (select from sluice.job j where j.id = any(ids) for no key update skip locked) l) then
            return 0;
        end if;
        update sluice.job j set slot = 'taken' where j.id = any(ids) and (j.state in ('running', 'awaiting') or j.interrupted);
        ids := array(select j.id from sluice.job j
                     where j.capability = c.name and j.finished_at is null and j.state = 'queued' and j.due_at <= now()
                     order by row_number() over (partition by j.tenant order by j.priority, j.due_at) limit 1000);
        reached := 1;
    else
        ids := array(select j.id from sluice.job j
                     where j.capability = c.name and j.finished_at is null and j.id >= c.gathered_to order by j.id limit 1000);
        reached := ids[1000] + 1;
    end if;
    perform sluice.issue(array(
        select j.id from sluice.job j
        where j.id = any(ids) and j.state = 'queued' and j.step in ('route', 'run') and j.slot is null and j.due_at <= now()
        for no key update skip locked));
    update sluice.capability k set gathered_to = reached where k.name = c.name;
    return 1;
end $$;

-- How many of a capability's jobs the live nodes run at once, counting for each set
-- of tenants only the worker that routing prefers.
create function sluice.capacity(capability_name text) returns bigint
language plpgsql stable as $$
begin
    return (select coalesce(sum(w.slots), 0) from (
        select distinct on (s.tenants) sum(s.concurrency) as slots
        from sluice.serving s where s.capability = capability_name
        group by s.tenants, s.worker order by s.tenants, max(s.priority) desc, s.worker) w);
end $$;

-- Locks up to room held jobs from the heads of tenants' lines, beginning where the last
-- turn ended. Under fair, each tenant gives one in turn, and has no more under way than its
-- share of the capacity, so that a newcomer never finds a queue in front of it. Otherwise
-- the heads of at least 100 lines compete by priority.
create function sluice.take_turns(c sluice.capability, room bigint, capacity bigint) returns bigint[]
language plpgsql as $$
declare
    usage   jsonb;
    wanted  bigint;
    share   bigint;
    tenants text[] := '{}';
    cursor  text := c.last_tenant;
    wrapped boolean := false;
    ids     bigint[];
begin
    select jsonb_object_agg(u.tenant, array[u.used, u.busy]), greatest(room, case when not c.fair then 100 end) + count(*) into usage, wanted
    from (select j.tenant, count(*) as used, count(*) filter (where j.state <> 'awaiting') as busy
          from sluice.job j where j.capability = c.name and j.slot is not null group by j.tenant) u;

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
                ceil(room::numeric / case when c.fair or room = 1000 then cardinality(tenants) else 1 end),
                c.per_tenant - coalesce((usage -> t.tenant -> 0)::bigint, 0),
                share - coalesce((usage -> t.tenant -> 1)::bigint, 0)))
            for no key update skip locked) h
        order by case when not c.fair then h.priority end, case when not c.fair then h.due_at end, round, t.place limit room) p;
    update sluice.capability k set last_tenant = cursor where k.name = c.name and k.last_tenant <> cursor;
    return coalesce(ids, '{}');
end $$;

-- Offers a capability's free slots to its held jobs. Usage is counted from the jobs, so nothing can leak.
create function sluice.release_capability(capability_name text) returns integer
language plpgsql as $$
declare
    c        sluice.capability;
    gathered integer := 0;
    capacity bigint;
    room     bigint := 1000;
    ids      bigint[];
begin
    select * into c from sluice.capability k where k.name = capability_name for no key update;
    if c.gathered_to is not null then
        gathered := sluice.gather(c);
    end if;
    if c.gathered_to = 0 and gathered = 0 or exists (select from sluice.paused_capability p where p.name = capability_name) then
        return gathered;
    end if;

    if c.limited then
        capacity := case when c.fair then sluice.capacity(c.name) end;
        select least(room, c.concurrency - count(*),
                     sluice.starts_left(c, clock_timestamp()) - count(*) filter (where j.slot = 'offered'),
                     2 * capacity - count(*) filter (where j.state <> 'awaiting'))
        into room from sluice.job j where j.capability = c.name and j.slot is not null;
    end if;
    if room <= 0 then
        return gathered;
    elsif c.fair or c.per_tenant is not null then
        ids := sluice.take_turns(c, room, capacity);
    else
        ids := array(select j.id from sluice.job j where j.hold = 'limit' and j.capability = capability_name
                     order by j.priority, j.due_at, j.id limit room for no key update skip locked);
    end if;
    perform sluice.issue(ids, offer => coalesce(c.limited, false));
    return gathered + cardinality(ids);
end $$;

-- Does a page of each kind of release, and says whether anything moved. One node does it at a time.
create function sluice.release() returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
    moved  integer;
    cursor text := '';
begin
    if not pg_try_advisory_xact_lock(1397511491, 1) then
        return false;
    end if;
    moved := sluice.release_unserved() + sluice.release_children() + sluice.release_keys();
    -- In order of name, as starts lock capabilities.
    loop
        cursor := least(
            (select j.capability from sluice.job j where j.hold = 'limit' and j.capability > cursor order by j.capability limit 1),
            (select min(c.name) from sluice.capability c where c.gathered_to is not null and c.name > cursor));
        exit when cursor is null;
        moved := moved + sluice.release_capability(cursor);
    end loop;
    return moved > 0;
end $$;

create function sluice.release_is_due() returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.job j where j.hold = 'limit')
        or exists (select from sluice.job j where j.hold = 'unserved' and j.held_version < (select c.served_version from sluice.catalogue c))
        or exists (select from sluice.dependency d where d.status = 'new')
        or exists (select from sluice.stirred_key k where k.id > 0)
        or exists (select from sluice.capability c where c.gathered_to is not null);
end $$;

revoke execute on function sluice.pause, sluice.resume, sluice.hold_unserved, sluice.release_unserved, sluice.release_children,
    sluice.release_keys, sluice.starts_left, sluice.admit, sluice.gather, sluice.capacity, sluice.take_turns,
    sluice.release_capability, sluice.release, sluice.release_is_due from public;
-- +goose StatementEnd

-- +goose Down
drop function sluice.release_is_due, sluice.release, sluice.release_capability, sluice.take_turns, sluice.capacity,
    sluice.gather, sluice.admit, sluice.starts_left, sluice.release_keys, sluice.release_children, sluice.release_unserved,
    sluice.hold_unserved, sluice.resume, sluice.pause;
