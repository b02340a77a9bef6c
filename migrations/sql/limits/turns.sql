-- A limited capability wakes its line in turns. A job that has been woken is "offered" until it starts, and so stays
-- counted however long its worker takes. An offer grants nothing, so one too many does no harm: its start sends it back.

-- The capabilities whose jobs start only when the release pass offers them a slot.
create view sluice.metered_capability as
select c.name from sluice.capability c where c.limited
union all
select p.name from sluice.paused_capability p;
comment on view sluice.metered_capability is
    'Private: the capabilities that are limited or paused.';

-- Sends back to their capability's line those of some locked jobs that have not had their turn, or whose capability
-- has yet to count the work under way.
create function sluice.hold_unoffered(jobs tid[], metered text[]) returns void
language plpgsql as $$
declare
    counting text[] := array(select c.name from sluice.capability c where c.name = any(metered) and c.adopted_to = 0);
    ids      bigint[] := array(select j.id from (select j.id, j.capability, j.slot from sluice.job j where j.ctid = any(jobs) offset 0) j
                               where j.capability = any(metered) and (j.slot is distinct from 'offered' or j.capability = any(counting)));
begin
    if ids <> '{}' then
        update sluice.job j set slot = null where j.id = any(ids);
        perform sluice.issue(ids);
    end if;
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

create function sluice.last_turn(capability_name text) returns table (address tid, jobs bigint[], last_tenant text)
language sql stable as $$
    select t.ctid, t.jobs, t.last_tenant from sluice.limit_turn t where t.capability = capability_name order by t.id desc limit 1
$$;

-- The next few tenants that have jobs in a capability's line, going round from one.
create function sluice.tenants_in_line(capability_name text, after text, most integer) returns text[]
language plpgsql stable as $$
declare
    tenants text[] := '{}';
    cursor  text := after;
    wrapped boolean := false;
begin
    while cardinality(tenants) < most loop
        select w.tenant into cursor from sluice.limit_line w where w.key = capability_name and w.tenant > cursor order by w.tenant limit 1;
        exit when wrapped and (cursor is null or cursor > after);
        if cursor is null then
            wrapped := true;
            cursor := '';
        else
            tenants := tenants || cursor;
        end if;
    end loop;
    return tenants;
end $$;

-- Locks up to room jobs from the heads of some tenants. Under fair, each gives one in turn, and has no more under way than its
-- share of the capacity, so that a newcomer never finds a queue in front of it. Otherwise the heads compete by priority,
-- unless there is plenty of room for all. Turns has how many of each tenant's jobs are [uncounted, busy].
create function sluice.choose_by_tenant(
    c sluice.capability, head numeric, tenants text[], turns jsonb, capacity bigint, room bigint, plenty boolean, out ids bigint[], out last_tenant text)
language plpgsql as $$
declare
    share bigint;
begin
    if c.fair then
        -- What the tenants with nothing held have under way is not there to share.
        select greatest(1, ceil((capacity - coalesce(sum((u.value -> 1)::bigint), 0)) / cardinality(tenants))) into share from jsonb_each(turns - tenants) u;
    end if;
    -- The tenant is matched as a range, which only the index by tenant can give in order.
    select coalesce(array_agg(p.job_id), '{}'), (array_agg(p.tenant order by p.round desc, p.turn desc))[1] into ids, last_tenant
    from (
        select h.job_id, t.tenant, t.turn, row_number() over (partition by t.turn order by h.place) as round
        from unnest(tenants) with ordinality t (tenant, turn)
        cross join lateral (
            select w.job_id, w.place
            from (select w.job_id, w.place from sluice.limit_line w
                  where w.key = c.name and w.tenant between t.tenant and t.tenant and w.place >= head order by w.tenant, w.place offset 0) w,
                 lateral (select from sluice.job j where j.id = w.job_id and j.hold = 'room' for no key update skip locked) j
            limit greatest(0, least(
                ceil(room::numeric / case when c.fair or plenty then cardinality(tenants) else 1 end),
                share - coalesce((turns -> t.tenant -> 1)::bigint, 0),
                case when c.per_tenant is not null then (select s.free from sluice.standing('sluice:tenant:' || c.name, t.tenant, now()) s)
                     - coalesce((turns -> t.tenant -> 0)::bigint, 0) end))) h
        order by case when not c.fair then h.place end, round, t.turn limit room) p;
end $$;

-- Locks the jobs that are to have a limited capability's next turns: a page at most, and no more than it has room for.
-- More says that another look may find others at once. The caller is the release pass, with or without the limiter's lock.
create function sluice.next_turns(capability_name text, moment timestamptz, page integer, out ids bigint[], out more boolean)
language plpgsql as $$
declare
    -- Each look counts the offers, so they are kept to this many. It leaves the nodes plenty to claim.
    most_offers constant integer := 5000;
    since    timestamptz := sluice.limits_from();
    c        sluice.capability;
    last     record;
    -- The jobs that still have their turn: the offered, and under fair those that keep a worker's slot busy.
    kept     bigint[];
    turns    jsonb;
    offers   bigint;
    busy     bigint;
    free     bigint;
    head     numeric;
    capacity bigint;
    room     bigint;
    wanted   integer;
    tenants  text[];
    turn_to  text;
begin
    ids := '{}';
    select * into c from sluice.capability k where k.name = capability_name;
    perform sluice.count_unmarked(c);
    more := c.unmarked <> '{}';
    if c.adopted_to = 0 then
        return;
    end if;
    select * into last from sluice.last_turn(c.name);
    with turn as materialized (
        select j.id, j.tenant, j.slot = 'offered' as uncounted, j.state <> 'awaiting' as busy
        from (select j.id, j.tenant, j.slot, j.state from sluice.job j where j.id = any(last.jobs) offset 0) j
        where j.slot = 'offered' or c.fair and j.slot = 'taken' and j.state <> 'awaiting'
        union all
        select j.id, j.tenant, true, false from sluice.job j where j.id = any(c.unmarked) and (j.state in ('running', 'awaiting') or j.interrupted))
    select array(select t.id from turn t where t.busy), coalesce(jsonb_object_agg(u.tenant, array[u.uncounted, u.busy]), '{}'),
           coalesce(sum(u.uncounted), 0), coalesce(sum(u.busy), 0)
    into kept, turns, offers, busy
    from (select t.tenant, count(*) filter (where t.uncounted) as uncounted, count(*) filter (where t.busy) as busy from turn t group by 1) u;
    -- This comes second, so that a job which starts in between is counted twice, and not missed.
    select s.free, least(s.head, u.head) into free, head
    from (select coalesce(sum(u.used), 0)::bigint as used, min(u.head) as head from sluice.latest_changes(since, sluice.page_of_changes()) u
          where (u.name, u.key) = ('sluice:capability', c.name)) u,
         sluice.standing('sluice:capability', c.name, moment, u.used) s;
    capacity := case when c.fair then sluice.capacity(c.name) end;
    room := least(least(most_offers, free) - offers, 2 * capacity - busy);
    if room <= 0 then
        return;
    end if;

    if c.fair or c.per_tenant is not null then
        -- Without fair turns, the heads of at least 100 tenants compete.
        wanted := least(greatest(least(room, page), case when not c.fair then 100 end)
                        + (select count(*) from jsonb_object_keys(turns)) + coalesce(c.concurrency - free, 0), 4 * sluice.page_size());
        tenants := sluice.tenants_in_line(c.name, coalesce(last.last_tenant, ''), wanted);
        if tenants = '{}' then
            return;
        end if;
        select * into ids, turn_to from sluice.choose_by_tenant(c, head, tenants, turns, capacity, least(room, page), room >= 1000);
        -- If none of a whole page of tenants has room, the next turn begins after them.
        turn_to := coalesce(turn_to, tenants[wanted]);
    else
        ids := array(
            select w.job_id
            from (select w.job_id from sluice.limit_line w
                  where (w.name, w.key) = ('sluice:capability', c.name) and w.place >= head order by w.place offset 0) w,
                 lateral (select from sluice.job j where j.id = w.job_id and j.hold = 'room' for no key update skip locked) j
            limit least(room, page));
    end if;
    if ids <> '{}' or turn_to is not null then
        delete from sluice.limit_turn t where t.ctid = last.address;
        insert into sluice.limit_turn (capability, jobs, last_tenant) values (c.name, kept || ids, coalesce(turn_to, ''));
        more := more or cardinality(ids) < room;
    end if;
end $$;

-- Shares a page of turns among some capabilities, and gives those jobs their tickets.
-- Served are the capabilities that had any, and unfinished those for which another look may find more at once.
create function sluice.offer_turns(capabilities text[], moment timestamptz, page integer, out jobs integer, out served text[], out unfinished text[])
language plpgsql as $$
declare
    capability text;
    turns      record;
    offered    bigint[] := '{}';
begin
    served := '{}';
    foreach capability in array capabilities loop
        turns := sluice.next_turns(capability, moment, page / cardinality(capabilities));
        offered := offered || turns.ids;
        if turns.ids <> '{}' then
            served := served || capability;
        end if;
        if turns.more then
            unfinished := unfinished || capability;
        end if;
    end loop;
    jobs := cardinality(offered);
    if jobs > 0 then
        perform sluice.step_out_of_lines(offered, moment), sluice.issue(offered, offer => true);
    end if;
end $$;
