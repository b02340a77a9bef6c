-- Enqueues jobs for an attempt, with its job's tags and by default for its tenant, and returns their ids and whether each is new.
-- Only a function in a node's own process is trusted: all others keep within their reach.
create function sluice.submit_from(a sluice.bearer, trusted boolean, field text, jobs jsonb, out ids bigint[], out created boolean[])
language plpgsql as $$
declare
    tenant   jsonb;
    tags     jsonb;
    given    record;
    requests sluice.job_request[];
    r        sluice.job_request;
begin
    select jsonb_build_object('tenant', j.tenant), j.tags into tenant, tags from sluice.job j where j.id = a.job;
    if jsonb_typeof(jobs) = 'object' then
        jobs := jsonb_build_array(jobs);
    end if;
    if jsonb_typeof(jobs) is distinct from 'array' then
        raise invalid_parameter_value using message = format('%s is %s: use an array of jobs', field, sluice.describe(jobs));
    elsif jsonb_array_length(jobs) > 1000 then
        raise invalid_parameter_value using message = format('%s has %s jobs: give at most 1000 in a call', field, jsonb_array_length(jobs));
    elsif jobs = '[]' then
        select '{}', '{}' into ids, created;
        return;
    end if;
    perform sluice.require_unerased(a);
    given := sluice.read_requests((
        select jsonb_agg(case when jsonb_typeof(e.job) = 'object' and coalesce(e.job -> 'tenant', 'null') = 'null' then e.job || tenant else e.job end order by e.place)
        from jsonb_array_elements(jobs) with ordinality e (job, place)));
    if not trusted then
        perform sluice.check_reach(a, given.requests);
    end if;
    if tags is not null then
        foreach r in array given.requests loop
            r.tags := sluice.inherit_tags(tags, r.tags);
            requests := requests || r;
        end loop;
    end if;
    select array_agg(n.id order by n.ordinality), array_agg(n.created order by n.ordinality) into ids, created
    from sluice.add_checked(coalesce(requests, given.requests), given.places, given.debounced) with ordinality n;
    if exists (select from sluice.job j where j.id = a.job and (j.fault_of is not null or j.follows_fault)) then
        update sluice.job j set follows_fault = true where j.id = any(array(select n.id from unnest(ids, created) n (id, is_new) where n.is_new));
    end if;
end $$;

-- Whether a page of jobs is the one that a group has from an index on. The input of a duplicate or of a debounced job may be another's.
create function sluice.has_page(s sluice.step, first integer, jobs jsonb) returns boolean
language plpgsql stable as $$
begin
    return not exists (
        select from jsonb_array_elements(case when jsonb_typeof(jobs) = 'array' then jobs else jsonb_build_array(jobs) end) with ordinality e (job, place)
        where not exists (
            select from sluice.child c
            left join lateral (select * from sluice.any_job j where j.id = c.child offset 0) j on true
            where (c.parent, c.journal, c.step, c.place) = (s.job_id, s.journal, s.name, (first + e.place - 1)::integer)
              and (j.id is null or to_jsonb(j.capability) = e.job -> 'capability')
              and (j.id is null or j.debounce_key is not null or coalesce(to_jsonb(j.key), 'null') = coalesce(e.job -> 'key', 'null')
                                                                 and (j.key is not null or j.input = coalesce(e.job -> 'input', '{}')))
            offset 0));
end $$;

create function sluice.add_children(token text, trusted boolean, name text, jobs jsonb, first integer) returns bigint[]
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a    sluice.bearer := sluice.hold_attempt(token, alone => false);
    s    sluice.step := sluice.open_step(a, name, 'children');
    size integer := case when jsonb_typeof(jobs) = 'array' then jsonb_array_length(jobs) else 1 end;
    ids  bigint[];
    made boolean[];
begin
    select * into s from sluice.step k where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name) for no key update;
    s.children := coalesce(s.children, 0);
    first := coalesce(first, 0);
    -- The first attempt's list stands, whatever a later one would make of it.
    if first >= 0 and first < s.children and s.attempt = a.attempt and not sluice.has_page(s, first, jobs) then
        raise invalid_parameter_value using message = format(
            'the group %s has other children at offset %s: give each group a name of its own, and each further page its offset', to_json(s.name), first);
    elsif first >= 0 and (first < s.children or s.finished_at is not null and s.attempt < a.attempt) then
        return array(select c.child from sluice.child c
                     where (c.parent, c.journal, c.step) = (s.job_id, s.journal, s.name) and c.place >= first and c.place < first + least(size, 1000)
                     order by c.place);
    elsif s.finished_at is not null then
        raise invalid_parameter_value using message = format('the group %s has been joined: give further children another name', to_json(s.name));
    elsif first <> s.children then
        raise invalid_parameter_value using message = format(
            'the offset is %s, and the group %s has %s children: send its pages in order', first, to_json(s.name), s.children);
    elsif first + size > 1000000 then
        raise invalid_parameter_value using message = format('the group %s would pass the limit of 1000000 children: give each more to do', to_json(s.name));
    end if;

    select n.ids, n.created into ids, made from sluice.submit_from(a, trusted, 'jobs', jobs) n;
    -- A child with a key may be an old job.
    if jobs @? 'lax $[*].key' and not (sluice.keep_jobs(ids) @> ids) then
        raise lock_not_available using message = 'retention has just removed the job that had a child''s key: try again';
    end if;
    perform sluice.check_children(a.job, ids, first);
    insert into sluice.child (parent, journal, step, place, child, shared, detached)
    select s.job_id, s.journal, s.name, first + c.place - 1, c.id, not c.is_new, coalesce(c.job -> 'detached' = 'true', false)
    from rows from (unnest(ids), unnest(made), jsonb_path_query(jobs, 'lax $[*]')) with ordinality c (id, is_new, job, place);
    if false = any(made) then
        perform sluice.cascade_respawn(s, ids);
    end if;
    update sluice.step k set children = first + size where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name);
    return ids;
end $$;

create function sluice.spawn(token text, name text, jobs jsonb, first integer default 0) returns bigint[]
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return sluice.add_children(token, false, name, jobs, first);
end $$;
comment on function sluice.spawn is
    'Enqueues a page of a named group of children, from the index first, unless the group has it. Returns their ids.';

create function sluice.find_group(a sluice.bearer, step_name text) returns sluice.step
language plpgsql stable as $$
declare
    s sluice.step;
begin
    select * into s from sluice.step k where (k.job_id, k.journal, k.name, k.kind) = (a.job, sluice.journal_of(a.job), step_name, 'children');
    if not found then
        raise invalid_parameter_value using message = format('the job has no group of children named %s: spawn it first', sluice.describe(to_jsonb(step_name)));
    end if;
    return s;
end $$;

-- The first child of a group, from an index on, that is not final or is the last within reach. Nulls: all are final.
create function sluice.next_open_child(s sluice.step, first integer, reach integer, out place integer, out child bigint)
language plpgsql stable as $$
begin
    select c.place, c.child into place, child from sluice.child c
    where (c.parent, c.journal, c.step) = (s.job_id, s.journal, s.name) and c.place >= first
      and (c.place >= first + reach or exists (select from sluice.job j where j.id = c.child and j.ended_as is null offset 0))
    order by c.place limit 1;
end $$;

create function sluice.join(token text, name text, timeout interval default null, suspend boolean default true) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set enable_sort = off as $$
declare
    a    sluice.bearer := sluice.hold_attempt(token, alone => true);
    s    sluice.step := sluice.find_group(a, name);
    open integer;
begin
    if s.finished_at is null then
        open := case when sluice.is_reviving(a.job) then 0 else (sluice.next_open_child(s, 0, 4 * sluice.page_size())).place end;
        s.due_at := coalesce(s.due_at, sluice.time_after('timeout', nullif(timeout, '0')));
        if open is null or s.due_at <= clock_timestamp() then
            s := sluice.finish_step(s, late => open is not null);
        else
            update sluice.step k set due_at = s.due_at where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name);
        end if;
    end if;
    return sluice.await_step(a, s, suspend);
end $$;
comment on function sluice.join is
    'Answers done once all of a group of children are final, or timed_out. While neither is so it ends the attempt, and answers suspended.';

-- Has a page of parents each watch its next child, or wakes it. A child's end needs the lock that watching it takes, and so cannot be missed.
create function sluice.release_joins() returns integer
language plpgsql as $$
declare
    w     sluice.joining;
    s     sluice.step;
    next  record;
    room  integer := 4 * sluice.page_size();
    moved integer := 0;
begin
    for w in select * from sluice.joining k where k.child is null order by k.since limit 50 for update skip locked loop
        exit when room <= 0;
        room := room - sluice.generation_cost();
        if sluice.is_reviving(w.parent) or sluice.lock_jobs(array[w.parent], wait => false) = '{}' then
            update sluice.joining k set since = clock_timestamp() where (k.parent, k.step) = (w.parent, w.step);
            continue;
        end if;
        select * into s from sluice.awaited_steps(w.parent) k where k.name = w.step;
        next := sluice.next_open_child(s, w.place, greatest(room, 1));
        room := room - (coalesce(next.place, s.children, w.place) - w.place);
        if next.child is null then
            delete from sluice.joining k where (k.parent, k.step) = (w.parent, w.step);
            if s.kind = 'children' then
                perform sluice.finish_step(s, late => false), sluice.wake_job(w.parent);
            end if;
            moved := moved + 1;
            continue;
        end if;
        -- A write, so that an end from an older snapshot fails to serialize.
        update sluice.job j set watched = true
        where j.id = (select c.id from sluice.job c where c.id = next.child and c.ended_as is null for no key update skip locked);
        w.child := case when found then next.child end;
        moved := moved + (w.child is not null or next.place > w.place)::integer;
        update sluice.joining k set child = w.child, place = next.place, since = clock_timestamp() where (k.parent, k.step) = (w.parent, w.step);
    end loop;
    return moved;
end $$;

-- Has the parents that have passed over replayed children wait for them again.
create function sluice.rejoin(ids bigint[]) returns void
language plpgsql as $$
begin
    -- The end of a watched child needs its parent's row here. With the child locked, a node passes over it and does not wait.
    perform from sluice.job j
    where j.id = any(array(select (select w.child from sluice.joining w where (w.parent, w.step) = (c.parent, c.step))
                           from sluice.child c where c.child = any(ids)))
    for share skip locked;
    update sluice.joining w set child = null, place = least(w.place, r.place)
    from (select c.parent, c.step, min(c.place) as place from sluice.child c where c.child = any(ids) group by c.parent, c.step) r
    where (w.parent, w.step) = (r.parent, r.step);
end $$;

-- A group may be the work of another worker, or of a wider reach. What it added to the job's own tenant is the job's, as its steps are.
create function sluice.children_of(token text, trusted boolean, name text, first integer, most integer)
returns table (index integer, id bigint, capability text, state text, output jsonb, reason text)
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off set enable_sort = off as $$
declare
    a       sluice.bearer := sluice.require_current(sluice.find_attempt(token));
    s       sluice.step := sluice.find_group(a, name);
    reach   record := sluice.reach_of(a);
    home    text := (select j.tenant from sluice.job j where j.id = a.job);
    allowed boolean;
    bytes   bigint := 0;
begin
    if most is null or most not between 1 and 1000 or first is null or first < 0 then
        raise invalid_parameter_value using message = format('a page of %L children from %L is out of range: read 1 to 1000, from 0 on', most, first);
    end if;
    for index, id, capability, state, output, reason, allowed in
        select c.place, c.child, coalesce(j.capability, ''), coalesce(j.state, 'cancelled'), j.output,
               case when j.id is null then 'erased: its tenant was erased' else j.reason end,
               trusted or j.id is null or sluice.is_within(j.capability, j.tenant, reach.capabilities, reach.tenants)
                   or j.tenant = home and exists (select from sluice.own_child o where o.child = c.child and o.parent = c.parent offset 0)
        from sluice.child c
        left join lateral (select * from sluice.any_job j where j.id = c.child offset 0) j on true
        where (c.parent, c.journal, c.step) = (s.job_id, s.journal, s.name) and c.place >= first order by c.place limit most
    loop
        if not allowed then
            perform sluice.refuse_reach(a, format('the child at index %s', index));
        end if;
        return next;
        bytes := bytes + coalesce(octet_length(output::text), 0);
        exit when bytes > 4 << 20;
    end loop;
end $$;

create function sluice.read_children(token text, name text, first integer default 0, most integer default 100)
returns table (index integer, id bigint, capability text, state text, output jsonb, reason text)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return query select * from sluice.children_of(token, false, name, first, most);
end $$;
comment on function sluice.read_children is
    'Returns a page of a group of children, from the index first. Large outputs make it shorter, and only the end makes it empty.';

create view sluice.children as
select c.parent as parent_id, c.step as name, c.place as index, c.child as job_id
from sluice.child c
where exists (select from sluice.any_job j where j.id = c.parent and coalesce(j.journal, j.assignment) = c.journal);
comment on view sluice.children is
    'The jobs that each job has spawned, by group. Filter by parent_id or job_id.';
