-- A start puts the jobs that it refuses in line. A burst for one key would so be claimed ticket by ticket, ahead of
-- other keys' jobs, and therefore goes there directly. That is only ever a detour, so an old snapshot may decide it.

-- A job's place in a line: by priority, then time, then id.
create function sluice.place(priority smallint, due_at timestamptz, job_id bigint) returns numeric
language sql stable
return priority * 1e38 + (extract(epoch from due_at) * 1e6)::bigint * 1e19 + job_id;

-- A cost that its key could never grant stands behind all those places, the least first, and so blocks nobody.
create function sluice.place_aside(cost bigint) returns numeric
language sql immutable
return 1e40 + cost;

-- Whether so many jobs of one key, of this cost in all, are likely to be the beginning of more than it has room for.
create function sluice.is_burst(jobs bigint, cost bigint, free bigint) returns boolean
language sql immutable
return jobs > 16 and 20 * cost > free;

-- Of some locked jobs that are due and have no ticket stored, holds and returns those whose key has a line or a burst.
-- Earlier are jobs that only count towards a burst. It takes no lock: the key hears of its new head as of any change.
create function sluice.join_lines(ids bigint[], earlier bigint[] default '{}') returns bigint[]
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    joined bigint[];
begin
    -- Two such transactions that each read a line and added to it could not both commit.
    if current_setting('transaction_isolation') = 'serializable' then
        return '{}';
    end if;
    with need as materialized (
        select j.id, j.may_join, j.priority, sluice.place(j.priority, j.due_at, j.id) as place, l.name, l.key, l.cost
        from (select j.id, j.priority, j.due_at, j.limits, true as may_join from sluice.job j where j.id = any(ids)
              union all
              select j.id, j.priority, j.due_at, j.limits, false from sluice.job j where j.id = any(earlier) and j.attempts = 0) j,
             jsonb_to_recordset(j.limits) l (name text, key text, cost integer)),
    keys as (
        select n.name, n.key, count(*) as jobs, sum(n.cost) as cost, min(n.priority) filter (where n.may_join) as priority,
               min(n.place) filter (where n.may_join) as place,
               array_agg(n.id) filter (where n.may_join) as ids, array_agg(n.cost) filter (where n.may_join) as costs,
               array_agg(n.place) filter (where n.may_join) as places
        from need n group by 1, 2 having bool_or(n.may_join)),
    -- A key's state may not have heard of a job that joined since this transaction began. If that is its own, one change does for both.
    joining as materialized (
        select distinct on (n.id) n.id, k.name, k.key, n.cost, n.place, ahead.own is true as told
        from keys k
        cross join lateral (select s.free, s.head from sluice.standing(k.name, k.key, now()) s offset 0) s
        left join lateral (
            select w.xmin = pg_current_xact_id()::xid as own from sluice.limit_line w
            where (w.name, w.key) = (k.name, k.key) and w.place between sluice.place(k.priority, now(), 0) and k.place
            order by w.place desc limit 1) ahead on true
        cross join unnest(k.ids, k.costs, k.places) n (id, cost, place)
        where s.head < sluice.place_aside(0) or ahead.own is not null or sluice.is_burst(k.jobs, k.cost, s.free)
        order by n.id, k.name collate "C"),
    lined as (insert into sluice.limit_line select n.id, n.name, n.key, n.cost, n.place from joining n),
    changed as (insert into sluice.limit_change (name, key, head) select n.name, n.key, min(n.place) from joining n where not n.told group by 1, 2)
    select array(select n.id from joining n) into joined;

    if joined <> '{}' then
        update sluice.job j set state = 'held', hold = 'room', held_version = null, ticket = null, step = null where j.id = any(joined);
    end if;
    return joined;
end $$;

-- The same for a job that is added by itself. Now and then it looks back at those before it, and a burst among them begins a line.
create function sluice.joins_line(job_id bigint) returns boolean
language plpgsql as $$
declare
    -- A prime, so that keys which take turns are all looked at.
    every constant integer := 251;
begin
    return sluice.join_lines(array[job_id], case when job_id % every = 0 then array(select generate_series(job_id - every, job_id - 1)) end) <> '{}';
end $$;
