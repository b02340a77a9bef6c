-- An ending is in exactly one row: a change at first, and then ever wider tallies. Readers add up both, so they are never behind.
-- A search for changes begins at the transactions that the last fold could not see, and so never walks over those
-- that an old snapshot keeps. A tally is rewritten a few times at most.

-- The dashboard's spans, and the widths of their bars.
create view sluice.tally_width as
select w.width, date_bin(coalesce(lead(w.width) over (order by w.width), w.width), now() - w.span - w.width, 'epoch') as since
from (values (interval '15 s', interval '15 min'), ('1 min', '1 hour'), ('30 min', '24 hours'), ('3 hours', '168 hours')) w (width, span);
comment on view sluice.tally_width is
    'Private: how far back the tallies of each width reach.';

create view sluice.unfolded as
select coalesce(f.next_xid, '0') as next_xid, f.open_xids
from (select) one left join sluice.fold f on f.server = pg_postmaster_start_time();
comment on view sluice.unfolded is
    'Private: the transactions that may have changes: these open ones, and all from the next on.';

create view sluice.new_tally_changes as
select c.ctid as address, c.at, c.capability, coalesce(c.worker, '') as worker, c.what, c.count::bigint,
       (select jsonb_object_agg(k.class, k.count) from (select class, count(*) from unnest(c.classes) class group by 1) k) as durations
from sluice.tally_change c
where c.xid >= (select u.next_xid from sluice.unfolded u) or c.xid = any((select u.open_xids from sluice.unfolded u)::xid8[]);
comment on view sluice.new_tally_changes is
    'Private: all of sluice.tally_change, in the shape of tallies.';

create view sluice.new_fault_changes as
select c.ctid as address, c.tenant, c.capability, c.kind, c.jobs
from sluice.fault_change c
where c.xid >= (select u.next_xid from sluice.unfolded u) or c.xid = any((select u.open_xids from sluice.unfolded u)::xid8[]);
comment on view sluice.new_fault_changes is
    'Private: all of sluice.fault_change.';

create function sluice.sum_durations(parts jsonb[]) returns jsonb
language sql immutable
return (select jsonb_object_agg(k.class, k.count)
        from (select d.key as class, sum(d.value::bigint) as count from unnest(parts) p, jsonb_each(p) d group by 1) k);

-- What has ended since a time at which a bar begins. Several rows may be of one bar.
create function sluice.tallies(since timestamptz)
returns table (at timestamptz, capability text, worker text, what text, count bigint, durations jsonb)
language sql stable set enable_seqscan = off set enable_bitmapscan = on set jit = off as $$
    select t.at, t.capability, t.worker, t.what, t.count, t.durations
    from sluice.tally t where t.width = any(array(select w.width from sluice.tally_width w)) and t.at >= since
    union all
    select min(c.at), c.capability, c.worker, c.what, sum(c.count)::bigint, sluice.sum_durations(array_agg(c.durations))
    from sluice.new_tally_changes c where c.at >= since group by c.capability, c.worker, c.what, date_bin('15 s', c.at, 'epoch')
$$;

-- The faulted jobs of a tenant, or of all if that is empty. A kind whose changes cancel out has a row of 0 until they are folded.
create function sluice.fault_counts(of_tenant text) returns table (capability text, kind text, jobs bigint)
language sql stable set enable_seqscan = off set enable_bitmapscan = on set jit = off as $$
    select f.capability, f.kind, sum(f.jobs)::bigint
    from (select k.capability, k.kind, k.jobs from sluice.fault_count k where k.tenant = of_tenant
          union all
          select c.capability, c.kind, c.jobs from sluice.new_fault_changes c where of_tenant in ('', c.tenant)) f
    group by 1, 2
$$;

-- Adds each to the tally that is right for its age, if it is of the last week.
create function sluice.add_tallies(more sluice.tally[]) returns void
language plpgsql as $$
begin
    with widths as materialized (select * from sluice.tally_width)
    insert into sluice.tally as t
    select w.width, date_bin(w.width, m.at, 'epoch'), m.capability, m.worker, m.what, sum(m.count), sluice.sum_durations(array_agg(m.durations))
    from unnest(more) m, lateral (select min(w.width) as width from widths w where w.since <= m.at) w
    where w.width is not null group by 1, 2, 3, 4, 5
    on conflict (width, at, capability, worker, what)
    do update set count = t.count + excluded.count, durations = sluice.sum_durations(array[t.durations, excluded.durations]);
end $$;

create function sluice.fold_tally_changes(addresses tid[]) returns void
language plpgsql as $$
begin
    perform sluice.add_tallies(array(
        select (null, c.at, c.capability, c.worker, c.what, c.count, c.durations)::sluice.tally
        from sluice.new_tally_changes c where c.address = any(addresses)));
    delete from sluice.tally_change c where c.ctid = any(addresses);
end $$;

create function sluice.fold_fault_changes(addresses tid[]) returns void
language plpgsql as $$
declare
    emptied tid[];
begin
    with folded as (delete from sluice.fault_change c where c.ctid = any(addresses) returning c.*),
    counted as (
        insert into sluice.fault_count as k
        select coalesce(f.tenant, ''), f.capability, f.kind, sum(f.jobs) from folded f
        group by f.capability, f.kind, rollup (f.tenant) having sum(f.jobs) <> 0
        on conflict (tenant, capability, kind) do update set jobs = k.jobs + excluded.jobs
        returning k.ctid, k.jobs)
    select array_agg(c.ctid) into emptied from counted c where c.jobs = 0;
    delete from sluice.fault_count k where k.ctid = any(emptied);
end $$;

-- The tallies that no span shows at their width any more, a whole wider bar at a time.
create function sluice.aged_tallies(most integer) returns tid[]
language plpgsql stable as $$
begin
    return array(
        select t.ctid from sluice.tally_width w cross join lateral (
            select t.ctid from sluice.tally t
            where t.width = w.width and t.at < w.since limit most) t
        limit most);
end $$;

create function sluice.widen_tallies(addresses tid[]) returns void
language plpgsql as $$
declare
    wider sluice.tally[];
begin
    with aged as (delete from sluice.tally t where t.ctid = any(addresses) returning t)
    select array_agg(a.t) into wider from aged a;
    perform sluice.add_tallies(wider);
end $$;

-- Does a page of each kind of upkeep, on one node at a time, and returns whether to go on at once. With nothing to do, it writes nothing.
create function sluice.fold_tallies() returns boolean
language plpgsql set enable_seqscan = off set enable_bitmapscan = on set jit = off as $$
declare
    page    constant integer := 4 * sluice.page_size();
    seen    pg_snapshot;
    endings tid[];
    faults  tid[];
    aged    tid[];
begin
    if not pg_try_advisory_xact_lock(1397511491, 26) then
        return false;
    end if;
    seen := pg_current_snapshot();
    endings := array(select c.address from sluice.new_tally_changes c limit page);
    faults := array(select c.address from sluice.new_fault_changes c limit page);
    if endings <> '{}' or faults <> '{}' then
        perform sluice.fold_tally_changes(endings), sluice.fold_fault_changes(faults);
        -- A snapshot does not list its own transaction, which may yet add changes.
        update sluice.fold
        set server = pg_postmaster_start_time(), next_xid = pg_snapshot_xmax(seen), open_xids = array(select pg_snapshot_xip(seen)) || pg_current_xact_id()
        where page not in (cardinality(endings), cardinality(faults));
    end if;
    aged := sluice.aged_tallies(page);
    perform sluice.widen_tallies(aged) where aged <> '{}';
    return page in (cardinality(endings), cardinality(faults), cardinality(aged));
end $$;
