-- The one piece of code that grants room. The start of every attempt under any limit goes through it.

-- What a job needs, in the order in which it waits. All but its own limits and its tenant are null where they bind nothing.
-- A job that is refused stands in the key's line, unless it has to wait for its capability's turn again, or in its worker's queue.
create function sluice.needs(limits jsonb, tenant text, capability text, per_tenant integer, worker text, hold text)
returns table (turn bigint, name text, key text, cost integer, lined boolean)
language sql immutable as $$
    select l.turn, l.need ->> 'name', l.need ->> 'key', (l.need -> 'cost')::integer, true from jsonb_array_elements(limits) with ordinality l (need, turn)
    union all select 101, hold, tenant, 1, true where hold is not null
    union all select 102, 'sluice:capability', capability, 1, false where capability is not null
    union all select 103, 'sluice:tenant:' || capability, tenant, 1, false where capability is not null and per_tenant is not null
    union all select 104, 'sluice:worker', worker, 1, false where worker is not null
$$;

-- Decides for jobs in order of place. No job passes one that waits for the same key, so a large cost gets its turn.
-- The first five arrays have an element for each need, with a job's together, and the others one for each key.
-- Returns for each need the number of the one at which its job is refused, or zero. A cost that could never be granted comes first.
create function sluice.refusals(
    ids bigint[], places numeric[], of_key integer[], costs integer[], lined boolean[], free bigint[], most integer[], heads numeric[])
returns integer[]
language plpgsql immutable as $$
declare
    stops integer[] := '{}';
    -- One job's needs.
    first integer := 1;
    last  integer;
    stop  integer;
    k     integer;
begin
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
                exit;
            elsif stop = 0 and (costs[i] > free[k] or lined[i] and places[i] > heads[k]) then
                stop := i;
            end if;
        end loop;

        for i in first..last loop
            stops[i] := stop;
            k := of_key[i];
            if stop = 0 then
                free[k] := free[k] - costs[i];
            elsif stop = i and lined[i] and costs[i] > most[k] is not true then
                heads[k] := least(heads[k], places[i]);
            end if;
        end loop;
        first := last + 1;
    end loop;
    return stops;
end $$;

-- Gives each of some locked jobs all the room that it needs or none, with the limiter locked.
-- Returns what each that may start holds, by id. The others are put to wait.
create function sluice.grant_room(jobs tid[], metered text[], limited_worker text, hold_name text, moment timestamptz) returns jsonb
language plpgsql as $$
declare
    -- Room is kept for 68 minutes at most.
    most_stops constant integer := 6;
    -- These have an element for each key.
    names   text[];
    keys    text[];
    free    bigint[];
    most    integer[];
    heads   numeric[];
    rated   boolean[];
    -- Whether it is only full, and neither paused nor unknown.
    is_open boolean[];
    -- These have one for each need, and a job's are together.
    ids     bigint[];
    places  numeric[];
    of_key  integer[];
    costs   integer[];
    lined   boolean[];
    stops   integer[];
    entries sluice.limit_entry[];
    granted jsonb;
    parked  bigint[];
    -- Those of the parked that need several keys, and are next at an open one.
    firsts  bigint[];
    refused bigint[];
    unoffer bigint[];
begin
    perform sluice.take_changes(moment);
    with need as materialized (
        select j.id, sluice.place(j.priority, j.due_at, j.id) as place, n.*, dense_rank() over (order by n.name collate "C", n.key collate "C") as k
        from (select j.id, j.priority, j.due_at, j.limits, j.tenant, case when j.capability = any(metered) then j.capability end as capability,
                     (select c.per_tenant from sluice.capability c where j.capability = any(metered) and c.name = j.capability) as per_tenant,
                     (select r.name from sluice.limit_rule r where hold_name is not null and (r.name, r.key) = (hold_name, j.tenant)) as hold
              from sluice.job j where j.ctid = any(jobs) offset 0) j,
             sluice.needs(j.limits, j.tenant, j.capability, j.per_tenant, limited_worker, j.hold) n)
    select a.*, b.* into ids, places, of_key, costs, lined, names, keys, free, most, heads, rated, is_open
    from (select array_agg(n.id), array_agg(n.place), array_agg(n.k), array_agg(n.cost), array_agg(n.lined)
          from (select * from need n order by n.place, n.turn) n) a,
         (select array_agg(n.name), array_agg(n.key), array_agg(s.free), array_agg(s.most), array_agg(s.head), array_agg(s.rate_period is not null),
                 array_agg(s.paused_until is null and s.most is not null)
          from (select distinct on (n.k) n.name, n.key from need n order by n.k) n
          cross join lateral (select * from sluice.standing(n.name, n.key, moment) offset 0) s) b;
    if ids is null then
        return '{}';
    end if;
    stops := sluice.refusals(ids, places, of_key, costs, lined, free, most, heads);

    with need as materialized (
        select n.id, names[n.k] as name, keys[n.k] as key, n.cost, case when rated[n.k] then n.cost end as spent,
               case when n.cost > most[n.k] then sluice.place_aside(n.cost) else n.place end as place,
               n.stop = 0 as granted, n.stop = n.i and n.lined as parked, n.stop = n.i and not n.lined as refused,
               -- A job that is ahead of the line has been woken from it, and no more room is kept for it. Null: there is no line.
               n.lined and n.place < heads[n.k] and n.cost > most[n.k] is not true as woken,
               is_open[n.k] and n.cost <= most[n.k] and n.place > heads[n.k] is not true and n.id in (ids[n.i - 1], ids[n.i + 1]) as at_head
        from unnest(ids, places, of_key, costs, lined, stops) with ordinality n (id, place, k, cost, lined, stop, i)),
    joined as (
        insert into sluice.limit_line (job_id, name, key, cost, place, patience)
        select n.id, n.name, n.key, n.cost, n.place, case when n.at_head then (select sluice.patience_after(j.stops + 1) from sluice.job j where j.id = n.id) end
        from need n where n.parked),
    holdings as (
        select n.id, jsonb_agg(jsonb_build_object('name', n.name, 'key', n.key, 'cost', n.cost, 'spent', n.spent)) as holding
        from need n where n.granted group by n.id)
    select array_agg((n.name, n.key, case when n.granted then n.cost end, case when n.granted then n.spent end, moment,
                      case when n.woken is false then 0 else -n.cost end, case when n.parked then n.place end, false)::sluice.limit_entry)
               filter (where n.granted or n.parked or n.woken),
           array_agg(n.id) filter (where n.parked), array_agg(n.id) filter (where n.parked and n.at_head), array_agg(n.id) filter (where n.refused),
           array_agg(n.id) filter (where n.refused and n.name <> 'sluice:worker'),
           (select jsonb_object_agg(h.id, h.holding) from holdings h)
    into entries, parked, firsts, refused, unoffer, granted from need n;
    perform sluice.post_entries(entries, moment);

    if parked is not null then
        perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(parked)));
        update sluice.job j
        set state = 'held', hold = 'room', ticket = null, step = null, slot = null,
            stops = case when j.id = any(firsts) then least(coalesce(j.stops, 0) + 1, most_stops) else j.stops end
        where j.id = any(parked);
        perform sluice.drop_kept(array(select unnest(parked) except select unnest(firsts)));
        perform sluice.wake('held', false);
    end if;
    if refused is not null then
        update sluice.job j set slot = null where j.id = any(unoffer);
        perform sluice.issue(refused);
    end if;
    return coalesce(granted, '{}');
end $$;

create function sluice.has_room_in(slot text, holding jsonb, limit_name text) returns boolean
language sql stable
return coalesce(slot = 'taken' and holding @> jsonb_build_array(jsonb_build_object('name', limit_name)), false);
