-- The release pass wakes as many of a key's line as it has room for. Waking grants nothing: the start does.

create function sluice.limits_are_due(since timestamptz) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.limit_change c where c.at >= since)
        or exists (select from sluice.limit_state s where s.look_at between since and clock_timestamp());
end $$;

-- The earliest change or look that is left, from a time on, in microseconds. It stays behind the clock, for those that are about to commit.
create function sluice.first_unseen(since timestamptz) returns bigint
language plpgsql as $$
begin
    return floor(1e6 * extract(epoch from least(
        (select min(c.at) from sluice.limit_change c where c.at >= since), (select min(s.look_at) from sluice.limit_state s where s.look_at >= since),
        now() - interval '100 milliseconds'))) - 1;
end $$;

-- Only a search from the beginning finds a change that committed behind the cursor. It gets a twentieth of the time, and no lock.
create function sluice.rewind_limits() returns void
language plpgsql as $$
declare
    began timestamptz := clock_timestamp();
    micro bigint := 1e6 * extract(epoch from began);
begin
    if coalesce(pg_sequence_last_value('sluice.limit_rewind'), 0) - micro between 0 and 10000000 then
        return;
    end if;
    perform setval('sluice.limit_cursor', sluice.first_unseen('-infinity'));
    perform setval('sluice.limit_rewind', micro + least(20 * sluice.microseconds(clock_timestamp() - began), 10000000));
    delete from sluice.limit_pause p
    where p.ctid = any(array(select k.ctid from sluice.limit_pause k where k.until < began limit sluice.page_size() for update skip locked));
end $$;

-- Those of a line that its key has room for, beyond what is kept for the jobs that were woken before, and a share at most.
-- A job that no longer fits its limit, or fits it again, is among them at no cost: its start gives it its new place.
create function sluice.front_of_line(limit_name text, limit_key text, head numeric, room bigint, most integer, share integer)
returns table (job_id bigint, cost integer)
language sql stable as $$
    select w.job_id, w.cost
    from (select w.job_id, w.cost, sum(w.cost) over (order by w.place rows unbounded preceding) as total
          from (select w.job_id, w.place, case when w.cost > most then 0 else w.cost end as cost from sluice.limit_line w
                where (w.name, w.key) = (limit_name, limit_key) and w.place >= head and w.place < sluice.place_aside(0)
                order by w.place limit least(share, room + 1)) w) w
    where w.total > room is not true
    union all
    (select w.job_id, 0 from sluice.limit_line w
     where head is not null and (w.name, w.key) = (limit_name, limit_key) and w.place between sluice.place_aside(0) and sluice.place_aside(coalesce(most, 2147483647))
     order by w.place limit share)
$$;

-- A page of the keys that are due for a look. The line of a capability that is limited, and not paused, is woken in turns.
create function sluice.due_keys(since timestamptz, moment timestamptz, page integer) returns table (name text, key text, head numeric, in_turns boolean)
language sql stable as $$
    select s.name, s.key, s.head,
           case when s.name = 'sluice:capability' and s.head is not null
                then (select c.limited from sluice.capability c where c.name = s.key) is true
                     and not exists (select from sluice.paused_capability p where p.name = s.key offset 0) else false end
    from sluice.limit_state s where s.look_at between since and moment order by s.look_at limit page
$$;

-- The capabilities that have many jobs on the move. The pass offers them turns before it locks the limiter, so that starts go on meanwhile.
-- Next_turns then has to allow for their unposted changes, which it cannot for tenants' keys, or beyond a page.
create function sluice.busy_capabilities(since timestamptz, moment timestamptz, most integer) returns text[]
language plpgsql stable as $$
declare
    many constant integer := 50;
begin
    return array(
        with unposted as materialized (select u.name, u.key from sluice.latest_changes(since, sluice.page_of_changes()) u)
        select k.key
        from (select d.name, d.key from sluice.due_keys(since, moment, sluice.page_size()) d where d.in_turns
              union select u.name, u.key from unposted u where u.name = 'sluice:capability') k,
             sluice.last_turn(k.key) t
        where cardinality(t.jobs) >= many and (select c.limited and c.per_tenant is null from sluice.capability c where c.name = k.key)
          and (select count(*) from unposted) < sluice.page_of_changes()
        limit most);
end $$;

-- Locks the fronts of some keys' lines. It has an entry for each key, and again for each whose line it could not finish.
create function sluice.next_in_lines(
    names text[], keys text[], moment timestamptz, share integer, out ids bigint[], out looks sluice.limit_entry[], out again sluice.limit_entry[])
language plpgsql as $$
begin
    with line as materialized (
        select k.name, k.key, s.head, w.ids, w.cost, w.more
        from unnest(names, keys) k (name, key)
        cross join lateral (select s.head, s.most, case when s.free is not null then greatest(0, s.free - s.woken - s.kept) end as room
                            from sluice.standing(k.name, k.key, moment) s offset 0) s
        cross join lateral (
            select array_agg(j.id) as ids, sum(w.cost) filter (where j.id is not null) as cost, count(*) >= share or count(j.id) < count(*) as more
            from sluice.front_of_line(k.name, k.key, s.head, s.room, s.most, share) w
            left join lateral (select j.id from sluice.job j where j.id = w.job_id and j.hold = 'room' for no key update skip locked) j on true
            where s.head is not null) w)
    select array(select i from line l, unnest(l.ids) i where i is not null),
           array_agg((l.name, l.key, 0, 0, null, l.cost, l.head, true)::sluice.limit_entry),
           array_agg((l.name, l.key, 0, 0, null, 0, null, false)::sluice.limit_entry) filter (where l.more or l.cost = 0)
    into ids, looks, again from line l;
end $$;

-- Finds where lines begin now that their fronts have been woken. The next pass comes back to those in again.
create function sluice.record_looks(looks sluice.limit_entry[], again sluice.limit_entry[], moment timestamptz) returns void
language plpgsql as $$
begin
    perform sluice.post_entries(array(
        select (e.name, e.key, 0, 0, null, e.woken,
                (select min(w.place) from sluice.limit_line w where (w.name, w.key) = (e.name, e.key) and w.place >= e.head), true)::sluice.limit_entry
        from unnest(looks) e), moment);
    update sluice.limit_state s set look_at = moment
    where s.ctid = any(array(select (select k.ctid from sluice.limit_state k where (k.name, k.key) = (e.name, e.key) order by k.id desc limit 1)
                             from unnest(again) e)) and s.head is not null;
end $$;

-- Wakes the lines of a page of keys, and returns how many jobs. Given a capability it wakes that one's line alone, and given '' no capability's.
create function sluice.wake_lines(only_capability text default null) returns integer
language plpgsql as $$
declare
    most_in_turns constant integer := 25;
    moment   timestamptz := clock_timestamp();
    since    timestamptz;
    changes  integer;
    -- How many keys and jobs it may move, beside those changes.
    page     integer;
    due      integer;
    share    integer;
    names    text[];
    keys     text[];
    woken    bigint[] := '{}';
    -- The capabilities that wake their lines in turns, and where each of those begins.
    in_turns text[];
    heads    numeric[];
    -- The offers from before it had the lock, the capabilities that those left waiting, and the offers to them.
    early    record;
    waiting  text[];
    late     record;
    looks    sluice.limit_entry[];
    again    sluice.limit_entry[];
begin
    perform sluice.settle_debts(), sluice.rewind_limits();
    since := sluice.limits_from();
    if not sluice.limits_are_due(since) then
        return 0;
    end if;
    early := sluice.offer_turns(case when only_capability is null then sluice.busy_capabilities(since, moment, most_in_turns) else '{}' end,
                                moment, 2 * sluice.page_size());

    perform sluice.lock_limits(true);
    moment := clock_timestamp();
    changes := sluice.take_changes(moment, sluice.page_of_changes());
    page := greatest(sluice.page_size() / 5, 2 * sluice.page_size() - changes);
    select array_agg(k.name) filter (where not k.in_turns), array_agg(k.key) filter (where not k.in_turns),
           array_agg(k.key) filter (where k.in_turns), array_agg(k.head) filter (where k.in_turns),
           count(*), page / greatest(1, count(k.head))
    into names, keys, in_turns, heads, due, share
    from sluice.due_keys(since, moment, page) k
    where only_capability is null or only_capability = case when k.name = 'sluice:capability' and k.head is not null then k.key else '' end;

    if names is not null then
        select * into woken, looks, again from sluice.next_in_lines(names, keys, moment, share);
        perform sluice.step_out_of_lines(woken, moment), sluice.issue(woken);
    end if;
    waiting := array(select k from unnest(in_turns) k where k <> all(early.served) limit most_in_turns);
    late := sluice.offer_turns(waiting, moment, sluice.page_size());
    -- Room may have come since an early offer, so only a look under the lock can be a capability's last.
    select looks || array_agg(k.look), again || array_agg(k.look) filter (where k.key = any(early.served || late.unfinished)) into looks, again
    from (select k.key, ('sluice:capability', k.key, 0, 0, null, 0, k.head, true)::sluice.limit_entry as look from unnest(in_turns, heads) k (key, head)) k
    where k.key = any(early.served || waiting);
    if looks is not null then
        perform sluice.record_looks(looks, again, moment);
    end if;
    perform setval('sluice.limit_cursor', sluice.first_unseen(since));
    return cardinality(woken) + early.jobs + late.jobs
        + ((due = page or cardinality(in_turns) > most_in_turns or changes >= sluice.page_size()) is true)::integer;
end $$;
