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

create function sluice.wake_lines() returns integer
language plpgsql as $$
declare
    moment  timestamptz;
    since   timestamptz;
    changes integer;
    names   text[];
    keys    text[];
    share   integer;
    ids     bigint[];
    entries sluice.limit_entry[];
    stuck   sluice.limit_entry[];
begin
    perform sluice.settle_debts(), sluice.rewind_limits();
    since := sluice.limits_from();
    if not sluice.limits_are_due(since) then
        return 0;
    end if;
    perform sluice.lock_limits(true);
    moment := clock_timestamp();
    changes := sluice.take_changes(moment);
    select array_agg(s.name), array_agg(s.key), greatest(2, 2 * sluice.page_size() / greatest(1, count(s.head))) into names, keys, share
    from (select s.name, s.key, s.head from sluice.limit_state s where s.look_at between since and moment order by s.look_at limit 2 * sluice.page_size()) s;

    -- A job that no longer fits its limit, or fits it again, is woken as well: its start gives it its new place.
    with line as materialized (
        select k.name, k.key, s.head, w.ids, w.cost, w.more
        from unnest(names, keys) k (name, key)
        cross join lateral (select * from sluice.standing(k.name, k.key, moment) offset 0) s
        cross join lateral (
            select array_agg(j.id) as ids, sum(w.cost) filter (where j.id is not null) as cost, count(*) >= share or count(j.id) < count(*) as more
            from ((select w.job_id, w.cost from (
                       select w.job_id, w.cost, sum(w.cost) over (order by w.place rows unbounded preceding) as total
                       from (select w.job_id, w.place, case when w.cost > s.most then 0 else w.cost end as cost from sluice.limit_line w
                             where (w.name, w.key) = (k.name, k.key) and w.place >= s.head and w.place < sluice.place_aside(0)
                             order by w.place limit least(share, greatest(s.free - s.woken + 1, 1, case when s.free is null then share end))) w) w
                   where w.total > greatest(s.free - s.woken, case when s.free is not null then 0 end) is not true)
                  union all
                  (select w.job_id, 0 from sluice.limit_line w
                   where (w.name, w.key) = (k.name, k.key) and w.place between sluice.place_aside(0) and sluice.place_aside(coalesce(s.most, 2147483647))
                   order by w.place limit share)) w
            left join lateral (select j.id from sluice.job j where j.id = w.job_id and j.hold = 'room' for no key update skip locked) j on true
            where s.head is not null) w)
    select array(select i from line l, unnest(l.ids) i where i is not null),
           array_agg((l.name, l.key, 0, 0, null, l.cost, l.head, true)::sluice.limit_entry),
           array_agg((l.name, l.key, 0, 0, null, 0, null, false)::sluice.limit_entry) filter (where l.more or l.cost = 0)
    into ids, entries, stuck from line l;

    if entries is not null then
        delete from sluice.limit_line w where w.job_id = any(ids);
        perform sluice.issue(ids);
        perform sluice.post_entries(array(
            select (e.name, e.key, 0, 0, null, e.woken,
                    (select min(w.place) from sluice.limit_line w where (w.name, w.key) = (e.name, e.key) and w.place >= e.head), true)::sluice.limit_entry
            from unnest(entries) e), moment);
        -- The next pass comes back to a line that this one could not finish.
        insert into sluice.limit_change (name, key) select e.name, e.key from unnest(stuck) e;
    end if;
    perform setval('sluice.limit_cursor', sluice.first_unseen(since));
    return cardinality(ids) + ((cardinality(names) = 2 * sluice.page_size() or changes >= sluice.page_size()) is true)::integer;
end $$;
