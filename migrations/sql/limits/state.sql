-- How keys stand. Only the holder of the limiter's lock writes that. Anyone else, such as an application's transaction
-- that ends a job, appends to sluice.limit_change and waits for nobody.

-- There is one lock for all limits, so no two jobs can take theirs in opposite orders.
create function sluice.lock_limits(wait boolean) returns boolean
language plpgsql as $$
begin
    if not wait then
        return pg_try_advisory_xact_lock(1397511491, 25);
    end if;
    perform pg_advisory_xact_lock(1397511491, 25);
    return true;
end $$;

-- A key at a moment. Most is the largest cost that it could ever grant, and free what it can now. Both are null without a bound.
-- An unknown limit has nothing free. Unposted is the use that its state has yet to hear of.
-- Kept is the room that the head of its line has to leave to earlier jobs, which wait for other keys.
create function sluice.standing(limit_name text, limit_key text, moment timestamptz, unposted bigint default 0)
returns table (free bigint, most integer, rate_period interval, paused_until timestamptz, woken bigint, head numeric, kept bigint)
language sql stable as $$
    select case when p.until is not null or l.source is null and not starts_with(limit_name, 'sluice:') then 0
                else least(l.concurrency - coalesce(s.in_use, 0) - unposted,
                           l.rate - greatest(0, s.spent - (select coalesce(sum(r.cost), 0) from sluice.limit_spend r
                                                           where (r.name, r.key) = (limit_name, limit_key) and s.spent_from <= moment - l.rate_period
                                                             and r.at between s.spent_from and moment - l.rate_period)))::bigint end,
           least(l.concurrency, l.rate), l.rate_period, p.until, case when s.woken_until > moment then s.woken else 0 end, s.head,
           (select coalesce(sum(k.cost), 0) from sluice.limit_kept k where (k.name, k.key) = (limit_name, limit_key) and k.until > moment and k.place < s.head)
    from (select) one
    left join lateral (select * from sluice.limit_state s where (s.name, s.key) = (limit_name, limit_key) order by s.id desc limit 1) s on true
    left join sluice.limit_of(limit_name, limit_key) l on true
    left join lateral (select p.until from sluice.limit_pause p where (p.name, p.key) = (limit_name, limit_key) offset 0) p on p.until > moment
$$;

-- For so long, room is kept for the jobs that were woken. One whose worker is busy or down must not keep it from others.
create function sluice.patience() returns interval
language sql immutable
return interval '1 second';

-- When time alone may next give room to a line that has just been looked at.
create function sluice.next_chance(limit_name text, limit_key text, rate_period interval, woken_until timestamptz, moment timestamptz)
returns table (at timestamptz)
language sql stable as $$
    select least(
        woken_until,
        (select min(k.until) from sluice.limit_kept k where (k.name, k.key) = (limit_name, limit_key) and k.until > moment),
        (select min(r.at) + rate_period from sluice.limit_spend r where (r.name, r.key) = (limit_name, limit_key) and r.at > coalesce(moment - rate_period, 'infinity')),
        coalesce((select p.until from sluice.limit_pause p where (p.name, p.key) = (limit_name, limit_key) and p.until > moment),
                 -- Nothing tells a capability that its workers have more slots.
                 case when limit_name = 'sluice:capability' then moment + sluice.patience() end),
        moment + interval '10 minutes')
$$;

-- Adds entries to their keys' states, and says when the release pass is to look at each key next.
-- An entry's head has joined the line, or if the pass has looked, is the first that it left there.
create function sluice.post_entries(entries sluice.limit_entry[], moment timestamptz) returns void
language plpgsql as $$
begin
    with summed as (
        select e.name, e.key, bool_or(e.looked) as looked, min(e.head) as head,
               coalesce(sum(e.used), 0)::bigint as used, coalesce(sum(e.woken), 0)::bigint as woken,
               sum(e.spent)::bigint as spent, min(e.spent_at) filter (where e.spent <> 0) as earliest,
               array_agg(e.spent) filter (where e.spent <> 0) as costs, array_agg(e.spent_at) filter (where e.spent <> 0) as times
        from unnest(entries) e group by 1, 2),
    keys as materialized (
        select e.name, e.key, e.looked, e.costs, e.times, was.address, was.look_at, l.rate_period, w.since, expired.addresses,
               greatest(was.at, moment) as at,
               greatest(0, coalesce(was.in_use, 0) + e.used) as in_use,
               coalesce(was.spent, 0) - coalesce(expired.cost, 0) + case
                   when e.earliest is null then 0
                   when e.earliest > w.since then e.spent
                   else (select coalesce(sum(u.cost), 0)::bigint from unnest(e.costs, e.times) u (cost, at) where u.at > w.since) end as spent,
               greatest(0, case when was.woken_until > moment then was.woken else 0 end + e.woken) as woken,
               -- Later wakes do not put this off, or a busy key would keep room for ever for a job that never came.
               case when e.woken > 0 and (was.woken > 0 and was.woken_until > moment) is not true
                    then moment + sluice.patience() else was.woken_until end as woken_until,
               case when e.looked then e.head else least(was.head, e.head) end as head
        from summed e
        left join lateral (
            select s.ctid as address, s.* from sluice.limit_state s where (s.name, s.key) = (e.name, e.key) order by s.id desc limit 1) was on true
        -- Only a key that has spent something needs its rate.
        left join lateral (select l.rate_period from sluice.limit_of(e.name, e.key) l where e.earliest is not null or was.spent_from is not null offset 0) l on true
        cross join lateral (select coalesce(moment - l.rate_period, 'infinity') as since) w
        -- What has left the window. That is all of it if there is no rate, or if refunds have cancelled every start.
        cross join lateral (
            select sum(o.cost)::bigint as cost, array_agg(o.ctid) as addresses from sluice.limit_spend o
            where was.spent_from is not null and (o.name, o.key) = (e.name, e.key)
              and o.at between was.spent_from and case when e.looked and was.spent = 0 then 'infinity' else w.since end) expired),
    old_states as (delete from sluice.limit_state s where s.ctid = any(array(select k.address from keys k))),
    old_spends as (delete from sluice.limit_spend r where r.ctid = any(array(select unnest(k.addresses) from keys k))),
    new_spends as (
        insert into sluice.limit_spend (name, key, at, cost)
        select k.name, k.key, u.at, sum(u.cost) from keys k, unnest(k.costs, k.times) u (cost, at)
        where k.costs is not null and u.at > k.since group by 1, 2, 3)
    insert into sluice.limit_state (name, key, at, in_use, spent, spent_from, woken, woken_until, head, look_at)
    select k.name, k.key, k.at, k.in_use, k.spent, moment - k.rate_period, k.woken, k.woken_until, k.head, case
        when k.head is not null and k.looked
            then (select n.at from sluice.next_chance(k.name, k.key, k.rate_period, case when k.woken > 0 then k.woken_until end, moment) n)
        when k.head is not null then least(moment, k.look_at)
        -- An idle key keeps its row until this look, so that one in steady use is never searched for in vain.
        when k.in_use = 0 then moment + greatest('10 seconds', case when k.spent <> 0 then k.rate_period end) end
    from keys k
    where (k.looked and k.head is null and k.in_use = 0 and k.spent = 0 and k.woken = 0) is not true;
end $$;

-- Where searches for changes and for due keys begin, so that they walk over nothing that an old snapshot keeps.
create function sluice.limits_from() returns timestamptz
language sql
return least(to_timestamp(coalesce(pg_sequence_last_value('sluice.limit_cursor'), 0) / 1e6), now() - interval '100 milliseconds');

create function sluice.page_of_changes() returns integer
language sql immutable
return 4 * sluice.page_size();

create function sluice.latest_changes(since timestamptz, page integer) returns table (address tid, name text, key text, used bigint, head numeric)
language sql stable as $$
    select c.ctid, c.name, c.key, c.used, c.head from sluice.limit_change c where c.at >= since order by c.at desc limit page
$$;

-- What a key has free now, for whoever does not have the limiter locked.
create function sluice.free_room(limit_name text, limit_key text) returns bigint
language plpgsql as $$
declare
    since timestamptz := sluice.limits_from();
begin
    return (select s.free
            from (select coalesce(sum(c.used), 0)::bigint as used from sluice.limit_change c where c.at >= since and (c.name, c.key) = (limit_name, limit_key)) c,
                 sluice.standing(limit_name, limit_key, now(), c.used) s);
end $$;

-- Takes a page of changes into the states, the latest first, and returns how many.
create function sluice.take_changes(moment timestamptz, page integer default 2000) returns integer
language plpgsql as $$
declare
    since   timestamptz := sluice.limits_from();
    entries sluice.limit_entry[];
    changes integer;
begin
    with taken as (
        delete from sluice.limit_change c
        where c.ctid = any(array(select k.address from sluice.latest_changes(since, page) k))
        returning c.*),
    wide as materialized (
        select t.name, array(select s.key from sluice.limit_state s where s.name = t.name and s.key >= t.key order by s.key limit sluice.page_size() + 1) as keys
        from (select t.name, min(t.key) as key from taken t where t.onward group by 1) t),
    rest as (
        insert into sluice.limit_change (name, key, onward)
        select w.name, w.keys[sluice.page_size() + 1], true from wide w where cardinality(w.keys) > sluice.page_size())
    select array_agg(e::sluice.limit_entry), (select count(*) from taken) into entries, changes
    from (select t.name, t.key, t.used, t.spent, t.spent_at, 0::bigint,
                 -- Those that joined earlier may be on a later page.
                 case when t.head is not null and (select count(*) from taken) = page
                      then (select min(w.place) from sluice.limit_line w where (w.name, w.key) = (t.name, t.key)) else t.head end, false
          from (select t.name, t.key, sum(t.used)::bigint as used, sum(t.spent)::bigint as spent, t.spent_at, min(t.head) as head
                from taken t group by t.name, t.key, t.spent_at) t
          where t.used <> 0 or t.spent <> 0 or t.head is not null
             or (select true from sluice.limit_state s where (s.name, s.key) = (t.name, t.key) order by s.id desc limit 1)
          union all
          select w.name, unnest(w.keys), 0, 0, null, 0, null, false from wide w) e;
    if entries is not null then
        perform sluice.post_entries(entries, moment);
    end if;
    return greatest(changes, cardinality(entries));
end $$;

-- Gives back the room that some jobs held.
create function sluice.give_back(holdings jsonb[]) returns void
language plpgsql as $$
begin
    insert into sluice.limit_change (name, key, used)
    select h.name, h.key, -sum(h.cost) from unnest(holdings) holding, jsonb_to_recordset(holding) h (name text, key text, cost integer) group by 1, 2;
end $$;

-- Runs when a job's row says that it no longer has its room or its turn, or no longer waits for any. So only a success,
-- which takes the row away, has to give anything back itself.
create function sluice.leave_limits() returns trigger
language plpgsql set enable_seqscan = off as $$
begin
    if old.stops > 1 and (new.stops is null or new.ended_as is not null) then
        perform sluice.drop_kept(array[old.id]);
    end if;
    if old.hold = 'room' then
        perform sluice.leave_lines(array[old.id]);
    elsif old.slot = 'taken' and (new.slot is distinct from 'taken' or new.attempts > old.attempts) then
        perform sluice.give_back(array[old.holding]);
    elsif old.slot = 'offered' or sluice.has_room_in(old.slot, old.holding, 'sluice:capability') then
        -- It gives up its turn, or leaves its worker's slot to the next.
        insert into sluice.limit_change (name, key) values ('sluice:capability', old.capability);
    end if;
    return null;
end $$;

-- After the clock has gone back, a key's latest start moves to the present, and the others keep their distance from it.
create function sluice.redate_limits() returns void
language plpgsql as $$
declare
    horizon timestamptz := sluice.horizon();
    s       record;
begin
    for s in select k.name, k.key from sluice.limit_state k where k.at > horizon limit sluice.page_size() loop
        exit when not sluice.lock_limits(false);
        with ahead as (select r.ctid, r.at from sluice.limit_spend r where (r.name, r.key) = (s.name, s.key) and r.at > clock_timestamp())
        update sluice.limit_spend r set at = r.at - ((select max(a.at) from ahead a) - now()) where r.ctid = any(array(select a.ctid from ahead a));
        update sluice.limit_state k set at = now(), spent_from = '-infinity', woken = 0, look_at = now() where (k.name, k.key) = (s.name, s.key);
    end loop;
end $$;
