-- A start puts the jobs that it refuses in line. A burst for one key would so be claimed ticket by ticket, ahead of other
-- keys' jobs, and therefore goes there directly, as do the jobs of a capability that is limited or paused.
-- That is at worst a detour, so an old snapshot may decide it. It takes no lock: the key hears of its new head as of any change.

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

-- The job just ahead of a place, if it fell due since this transaction began, so that its key may not have heard of it.
-- If this transaction put it there, the change that tells of it does for those behind it too.
create function sluice.just_ahead(limit_name text, limit_key text, priority smallint, of_place numeric) returns table (own boolean)
language sql stable as $$
    select w.xmin = pg_current_xact_id_if_assigned()::xid from sluice.limit_line w
    where (w.name, w.key) = (limit_name, limit_key) and w.place between sluice.place(priority, now(), 0) and of_place
    order by w.place desc limit 1
$$;

-- Two such transactions that each read a line and added to it could not both commit.
create function sluice.is_serializable() returns boolean
language sql stable
return current_setting('transaction_isolation') = 'serializable';

-- Puts jobs that have just been held in the lines of their capabilities.
create function sluice.join_capability_lines(ids bigint[]) returns void
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    with lined as (
        insert into sluice.limit_line as w
        select j.id, 'sluice:capability', j.capability, 1, sluice.place(j.priority, j.due_at, j.id), j.tenant from sluice.job j where j.id = any(ids)
        returning w.name, w.key, w.place)
    insert into sluice.limit_change (name, key, head)
    select k.* from (select l.name, l.key, min(l.place) as head from lined l group by 1, 2) k
    where sluice.is_serializable() or (select a.own from sluice.just_ahead(k.name, k.key, div(k.head, 1e38)::smallint, k.head) a) is not true;
end $$;

create function sluice.leave_lines(ids bigint[]) returns void
language plpgsql as $$
begin
    with gone as (delete from sluice.limit_line w where w.job_id = any(ids) returning w.name, w.key)
    insert into sluice.limit_change (name, key) select distinct g.name, g.key from gone g;
end $$;

-- Two busy keys may never have room at the same moment. So a job that has been stopped at the head of a line twice has its room
-- kept while it waits for the other key, and four times as long with each stop. That soon outlasts the quicker key's jobs,
-- and a key that stays full wakes nobody, so it adds no stops.
create function sluice.patience_after(stops integer) returns interval
language sql immutable
return case when stops > 1 then 4 ^ (stops - 1) * interval '1 second' end;

-- Takes jobs that the pass has woken out of their lines.
create function sluice.step_out_of_lines(ids bigint[], moment timestamptz) returns void
language plpgsql as $$
begin
    with gone as (delete from sluice.limit_line w where w.job_id = any(ids) returning w.*)
    insert into sluice.limit_kept select g.job_id, g.name, g.key, g.cost, g.place, moment + g.patience from gone g where g.patience is not null
    on conflict (job_id, name, key) do update set cost = excluded.cost, place = excluded.place, until = excluded.until;
end $$;

create function sluice.drop_kept(ids bigint[]) returns void
language plpgsql as $$
begin
    with gone as (delete from sluice.limit_kept k where k.job_id = any(ids) returning k.name, k.key)
    insert into sluice.limit_change (name, key) select distinct g.name, g.key from gone g;
end $$;

-- Of some locked jobs that are due and have no ticket stored, holds and returns those whose key has a line or a burst.
-- Earlier are jobs that only count towards a burst.
create function sluice.join_lines(ids bigint[], earlier bigint[] default '{}') returns bigint[]
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    joined bigint[];
begin
    if sluice.is_serializable() then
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
    joining as materialized (
        select distinct on (n.id) n.id, k.name, k.key, n.cost, n.place, ahead.own is true as told
        from keys k
        cross join lateral (select s.free, s.head from sluice.standing(k.name, k.key, now()) s offset 0) s
        left join lateral sluice.just_ahead(k.name, k.key, k.priority, k.place) ahead on true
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
