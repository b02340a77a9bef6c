-- A debounce key belongs to its latest job until that starts or ends. Producers take turns at the key's row, and
-- then lock the job as a start does, so an edit either reaches the job's first attempt or gets a job of its own.
-- That job then runs after the one under way, however that ends.

-- Reads the debounce field of an object for sluice.submit into its request.
create function sluice.read_debounce(r sluice.job_request, value jsonb) returns sluice.job_request
language plpgsql stable as $$
declare
    unknown jsonb := jsonb_path_query_first(value - '{key,wait,max_wait}'::text[], 'strict $.keyvalue().key');
begin
    if unknown is not null then
        raise invalid_parameter_value using message = format('debounce has the unknown field %s: use key, wait or max_wait', sluice.describe(unknown));
    elsif jsonb_typeof(value -> 'key') is distinct from 'string' then
        raise invalid_parameter_value using message = format('debounce.key is %s: use a string, like "doc 7"', sluice.describe(value -> 'key'));
    end if;
    r.debounce_key := sluice.check_name('debounce.key', value ->> 'key', 2000);
    r.wait := sluice.read_wait('debounce.wait', value -> 'wait');
    if value -> 'max_wait' <> 'null' then
        r.max_wait := nullif(sluice.read_wait('debounce.max_wait', value -> 'max_wait'), '0');
    end if;
    return r;
end $$;

-- Reads a duration as Go or PostgreSQL writes it. A day is 24 hours in any time zone.
create function sluice.read_wait(what text, value jsonb) returns interval
language plpgsql stable as $$
declare
    part    constant text := '([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)';
    written text := case when jsonb_typeof(value) = 'string' then value #>> '{}' end;
    seconds numeric;
begin
    if length(written) > 60 then
        seconds := null;
    elsif written ~ ('^(' || part || ')+$') then
        select sum(p[1]::numeric * case p[2] when 'ms' then 0.001 when 's' then 1 when 'm' then 60 else 3600 end) into seconds
        from regexp_matches(written, part, 'g') p;
    elsif written ~ '[A-Za-z:]' then
        begin
            seconds := extract(epoch from written::interval);
        exception when data_exception then
            seconds := null;
        end;
    end if;
    if seconds between 0 and 8760 * 3600 then
        return make_interval(secs => seconds);
    end if;
    raise invalid_parameter_value using message = format('%s is %s: use a duration of at most 8760h, like "2s" or "1m30s"', what, sluice.describe(value));
end $$;

-- If a job holds a request's debounce key, which the caller has locked, that job takes the request's input, tags, limits and times, and is returned.
create function sluice.postpone(r sluice.job_request, key_hash bytea) returns bigint
language plpgsql as $$
declare
    held sluice.debounce;
    job  record;
    due  timestamptz;
begin
    select * into held from sluice.debounce d where d.hash = postpone.key_hash;

    -- An overdue job that a node has claimed is left to start, or a stream of edits could keep it locked for ever.
    select j.id, j.created_at, j.run_at, j.start_by, j.limits, j.state = 'queued' or j.hold in ('limit', 'room') as in_line into job from sluice.job j
    where j.id = held.job_id and j.attempts = 0 and j.ended_as is null
      and case when held.latest < clock_timestamp() and j.step in ('route', 'run')
               then exists (select from sluice.tickets t where t.id = j.ticket offset 0) else true end
    for no key update;
    if not found or sluice.is_being_erased(job.id) then
        return null;
    end if;

    update sluice.debounce d set latest = job.created_at + r.max_wait
    where d.hash = held.hash and job.created_at + r.max_wait < coalesce(d.latest, 'infinity');
    due := greatest(r.run_at, least(clock_timestamp() + r.wait, held.latest, job.created_at + r.max_wait));
    if due = job.run_at and r.limits is not distinct from job.limits then
        update sluice.job j set input = r.input, tags = r.tags, start_by = r.start_by where j.id = job.id;
    else
        update sluice.job j set input = r.input, tags = r.tags, start_by = r.start_by, limits = r.limits, run_at = due, due_at = due, slot = null where j.id = job.id;
        perform sluice.issue(array[job.id]) where job.in_line;
    end if;
    if r.start_by is distinct from job.start_by then
        delete from sluice.start_deadline d where (d.start_by, d.job_id) = (job.start_by, job.id);
        perform sluice.watch_deadlines(array[job.id]);
    end if;
    return job.id;
end $$;

-- The job of a locked debounce key that a new one must run after, if any.
create function sluice.job_ahead(key_hash bytea) returns bigint
language plpgsql as $$
begin
    return (select (sluice.keep_jobs(array[max(o.id)]))[1] from sluice.debounce d
            cross join lateral (select j.id, j.ended_as from sluice.job j where j.id = any(array[d.job_id, d.ahead]) offset 0) o
            where d.hash = job_ahead.key_hash and o.ended_as is null having count(*) > 0);
end $$;

-- The job that has an idempotency key, or that took the input of a request with it.
create function sluice.job_with_key(key_hash bytea) returns bigint
language plpgsql stable as $$
begin
    return coalesce((select j.id from sluice.any_job j where j.key_hash = job_with_key.key_hash),
                    (select (select j.id from sluice.any_job j where j.id = m.job_id) from sluice.merged_key m where m.hash = job_with_key.key_hash));
end $$;

-- What insert_jobs does, where some requests are debounced. Nothing is drawn for one that goes to another's job.
create function sluice.insert_debounced(requests sluice.job_request[], has_refs boolean, out ids bigint[], out drawn bigint[])
language plpgsql as $$
declare
    -- For each request, the place of the one whose job it gets.
    leaders integer[];
    edits   record;
    r       sluice.job_request;
    last    sluice.job_request;
    place   integer;
    waiting bigint;
    -- The places of the requests that take a free debounce key, and of all that need a job.
    takers  integer[] := '{}';
    fresh   integer[];
    added   record;
    hashes  bytea[];
    -- The places of the edits that go to another request's job.
    merged  integer[] := '{}';
begin
    drawn := array_fill(0::bigint, array[cardinality(requests)]);
    -- Keys are locked in the order of their hashes, so no two calls wait for each other.
    hashes := array(select distinct sluice.key_hash(q.tenant, q.capability, q.debounce_key) from unnest(requests) q where q.debounce_key is not null);
    insert into sluice.debounce as d (hash) select h from unnest(hashes) h order by h on conflict (hash) do update set job_id = d.job_id;

    -- A duplicate is no edit. The look-up comes after the locks, to see a rival that has just committed.
    select array_agg(case when q.debounce_key is not null and q.key is not null then sluice.job_with_key(sluice.key_hash(q.tenant, q.capability, q.key)) end
                     order by q.ordinality),
           array_agg((case when q.key is null then q.ordinality else q.first_use end)::integer order by q.ordinality)
    into ids, leaders
    from (select u.tenant, u.capability, u.key, u.debounce_key, u.ordinality, min(u.ordinality) over (partition by u.tenant, u.capability, u.key) as first_use
          from unnest(requests) with ordinality u) q;
    for edits in
        select sluice.key_hash(q.tenant, q.capability, q.debounce_key) as hash, array_agg(q.ordinality::integer order by q.ordinality) as places,
               min(q.max_wait) as max_wait
        from unnest(requests) with ordinality q
        where q.debounce_key is not null and leaders[q.ordinality] = q.ordinality and ids[q.ordinality] is null
        group by 1 order by 1
    loop
        last := requests[edits.places[cardinality(edits.places)]];
        last.max_wait := edits.max_wait;
        waiting := sluice.postpone(last, edits.hash);
        foreach place in array edits.places loop
            leaders[place] := edits.places[1];
            ids[place] := waiting;
        end loop;
        merged := merged || edits.places[1 + (waiting is null)::integer:];
        if waiting is null then
            r := requests[edits.places[1]];
            r.input := last.input;
            r.tags := last.tags;
            r.limits := last.limits;
            r.start_by := last.start_by;
            r.max_wait := last.max_wait;
            r.run_at := greatest(last.run_at, clock_timestamp() + least(last.wait, last.max_wait));
            r.after := nullif(array[sluice.job_ahead(edits.hash)], '{null}');
            r.after_ended := r.after is not null or null;
            requests[edits.places[1]] := r;
            takers := takers || edits.places[1];
        end if;
    end loop;

    fresh := array(select p from generate_subscripts(leaders, 1) p where leaders[p] = p and ids[p] is null order by p);
    if fresh <> '{}' then
        added := sluice.insert_jobs(array(select requests[p] from unnest(fresh) p), has_refs);
        for i in 1..cardinality(fresh) loop
            ids[fresh[i]] := (added.ids)[i];
            drawn[fresh[i]] := (added.drawn)[i];
        end loop;
    end if;
    foreach place in array takers loop
        r := requests[place];
        with keyed as (update sluice.job j set debounce_key = r.debounce_key where j.id = drawn[place] returning j.id, j.created_at),
        in_turn as (insert into sluice.dependency (child, parent) select k.id, unnest(r.after) from keyed k)
        update sluice.debounce d set job_id = k.id, latest = k.created_at + r.max_wait, ahead = r.after[1] from keyed k
        where d.hash = sluice.key_hash(r.tenant, r.capability, r.debounce_key);
    end loop;
    -- These were locked for duplicates alone.
    delete from sluice.debounce d where d.hash = any(hashes) and d.job_id is null;

    -- A duplicate follows the first request with its key, which may itself follow an earlier edit.
    ids := array(select ids[leaders[l]] from unnest(leaders) l);
    insert into sluice.merged_key (hash, job_id)
    select sluice.key_hash(q.tenant, q.capability, q.key), ids[q.ordinality] from unnest(requests) with ordinality q
    where q.key is not null and q.ordinality = any(merged) order by 1
    on conflict (hash) do update set job_id = excluded.job_id;
end $$;
