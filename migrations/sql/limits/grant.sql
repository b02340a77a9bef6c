-- The one piece of code that grants room. The start of every attempt under any limit goes through it.

-- What a job needs, in the order in which it waits. The capability, the worker and the tenant's hold are null where they bind nothing.
-- A job that is refused waits in the key's line, unless its capability or its worker has a queue for it.
create function sluice.needs(limits jsonb, tenant text, capability text, worker text, hold text)
returns table (turn bigint, name text, key text, cost integer, lined boolean)
language sql immutable as $$
    select l.turn, l.need ->> 'name', l.need ->> 'key', (l.need -> 'cost')::integer, true from jsonb_array_elements(limits) with ordinality l (need, turn)
    union all select 101, hold, tenant, 1, true where hold is not null
    union all select 102, 'sluice:capability', capability, 1, false where capability is not null
    union all select 103, 'sluice:tenant:' || capability, tenant, 1, false where capability is not null
    union all select 104, 'sluice:worker', worker, 1, false where worker is not null
$$;

-- Gives each of some locked jobs all the room that it needs or none, with the limiter locked. No job passes one that waits
-- for the same key, so a large cost gets its turn. Returns what each that may start holds, by id. The others are put to wait.
create function sluice.grant_room(jobs tid[], metered text[], limited_worker text, hold_name text, moment timestamptz) returns jsonb
language plpgsql as $$
declare
    -- These have an element for each key.
    names   text[];
    keys    text[];
    free    bigint[];
    most    integer[];
    heads   numeric[];
    rated   boolean[];
    -- These have one for each need, and a job's are together.
    ids     bigint[];
    places  numeric[];
    of_key  integer[];
    costs   integer[];
    lined   boolean[];
    -- Where each need's job was refused: the number of a need, or zero.
    stops   integer[] := '{}';
    first   integer := 1;
    last    integer;
    stop    integer;
    k       integer;
    led     numeric[];
    entries sluice.limit_entry[];
    granted jsonb;
    parked  bigint[];
    refused bigint[];
    unoffer bigint[];
begin
    perform sluice.take_changes(moment);
    with need as materialized (
        select j.id, sluice.place(j.priority, j.due_at, j.id) as place, n.*, dense_rank() over (order by n.name collate "C", n.key collate "C") as k
        from (select j.id, j.priority, j.due_at, j.limits, j.tenant, case when j.capability = any(metered) then j.capability end as capability,
                     (select r.name from sluice.limit_rule r where hold_name is not null and (r.name, r.key) = (hold_name, j.tenant)) as hold
              from sluice.job j where j.ctid = any(jobs) offset 0) j,
             sluice.needs(j.limits, j.tenant, j.capability, limited_worker, j.hold) n)
    select a.*, b.* into ids, places, of_key, costs, lined, names, keys, free, most, heads, rated
    from (select array_agg(n.id), array_agg(n.place), array_agg(n.k), array_agg(n.cost), array_agg(n.lined)
          from (select * from need n order by n.place, n.turn) n) a,
         (select array_agg(n.name), array_agg(n.key), array_agg(s.free), array_agg(s.most), array_agg(s.head), array_agg(s.rate_period is not null)
          from (select distinct on (n.k) n.name, n.key from need n order by n.k) n
          cross join lateral (select * from sluice.standing(n.name, n.key, moment) offset 0) s) b;
    if ids is null then
        return '{}';
    end if;

    led := heads;
    while first <= cardinality(ids) loop
        last := first;
        while ids[last + 1] = ids[first] loop
            last := last + 1;
        end loop;
        stop := 0;
        for i in first..last loop
            k := of_key[i];
            if costs[i] > most[k] then
                stop := i;
                places[i] := sluice.place_aside(costs[i]);
                exit;
            elsif stop = 0 and (costs[i] > free[k] or places[i] > heads[k]) then
                stop := i;
            end if;
        end loop;
        for i in first..last loop
            stops[i] := stop;
            k := of_key[i];
            if stop = 0 then
                free[k] := free[k] - costs[i];
            elsif stop = i and lined[i] then
                heads[k] := least(heads[k], places[i]);
            end if;
        end loop;
        first := last + 1;
    end loop;

    with need as materialized (
        select n.*, names[n.k] as name, keys[n.k] as key, rated[n.k] as rated, led[n.k] as led, n.stop = n.i as stopped
        from unnest(ids, places, of_key, costs, lined, stops) with ordinality n (id, place, k, cost, lined, stop, i)),
    joined as (insert into sluice.limit_line select n.id, n.name, n.key, n.cost, n.place from need n where n.stopped and n.lined)
    -- A job that is ahead of the line has been woken from it, and no more room is kept for it.
    select array_agg((n.name, n.key, case when n.stop = 0 then n.cost end, case when n.stop = 0 and n.rated then n.cost end, moment,
                      case when n.place > n.led then 0 else -n.cost end, case when n.stopped and n.lined then n.place end, false)::sluice.limit_entry)
               filter (where n.stop = 0 or n.lined and (n.stopped or n.place < n.led)),
           array_agg(n.id) filter (where n.stopped and n.lined), array_agg(n.id) filter (where n.stopped and not n.lined),
           array_agg(n.id) filter (where n.stopped and not n.lined and n.name <> 'sluice:worker'),
           (select jsonb_object_agg(g.id, g.room)
            from (select n.id, jsonb_agg(jsonb_build_object('name', n.name, 'key', n.key, 'cost', n.cost, 'spent', case when n.rated then n.cost end)) as room
                  from need n where n.stop = 0 group by n.id) g)
    into entries, parked, refused, unoffer, granted from need n;
    perform sluice.post_entries(entries, moment);

    if parked is not null then
        perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(parked)));
        update sluice.job j set state = 'held', hold = 'room', ticket = null, step = null, slot = null where j.id = any(parked);
        perform sluice.wake('held', false);
    end if;
    if refused is not null then
        update sluice.job j set slot = null where j.id = any(unoffer);
        perform sluice.issue(refused);
    end if;
    return coalesce(granted, '{}');
end $$;

-- Counts the jobs that were under way before their capability or worker had a limit. Returns those that someone else has locked.
create function sluice.count_under_way(ids bigint[], by_worker boolean) returns bigint[]
language plpgsql as $$
declare
    uncounted bigint[] := array(
        select j.id from sluice.job j
        where j.id = any(ids) and (j.state in ('running', 'awaiting') or j.interrupted)
          and not sluice.has_room_in(j.slot, j.holding, case when by_worker then 'sluice:worker' else 'sluice:capability' end));
    counted   bigint[] := array(
        select j.id from sluice.job j where j.id = any(uncounted) and (j.state in ('running', 'awaiting') or j.interrupted) for no key update skip locked);
begin
    -- No cursor passes infinity, so the next start hears of these however late they commit.
    with need as materialized (
        select j.id, n.name, n.key, n.cost
        from sluice.job j, sluice.needs(null, j.tenant, case when not by_worker then j.capability end, case when by_worker then j.worker end, null) n
        where j.id = any(counted)),
    changed as (insert into sluice.limit_change (at, name, key, used) select 'infinity', n.name, n.key, sum(n.cost) from need n group by 2, 3)
    update sluice.job j set slot = 'taken', holding = coalesce(case when j.slot = 'taken' then j.holding end, '[]') || (r.rooms -> j.id::text)
    from (select jsonb_object_agg(g.id, g.room) as rooms from (select n.id, jsonb_agg(to_jsonb(n) - 'id') as room from need n group by 1) g) r
    where j.id = any(counted);
    return array(select unnest(uncounted) except select unnest(counted));
end $$;

create function sluice.has_room_in(slot text, holding jsonb, limit_name text) returns boolean
language sql stable
return coalesce(slot = 'taken' and holding @> jsonb_build_array(jsonb_build_object('name', limit_name)), false);
