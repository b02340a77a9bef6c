-- Inserts the jobs of checked requests. Ids has each request's job. Drawn has the id that was
-- drawn for it, so the two differ for a duplicate.
create function sluice.insert_jobs(requests sluice.job_request[], has_refs boolean, out ids bigint[], out drawn bigint[])
language plpgsql as $$
declare
    moment   timestamptz := clock_timestamp();
    metered  text[] := array(
        select c.name from (select distinct r.capability from unnest(requests) r) c (name)
        where exists (select from sluice.metered_capability g where g.name = c.name offset 0));
    keyed    boolean := exists (select from unnest(requests) r where r.key is not null);
    inserted integer;
    lined    bigint[] := '{}';
begin
    loop
        drawn := array(select nextval('sluice.job_id_seq') from generate_series(1, cardinality(requests)));
        ids := drawn;
        -- Every call takes its keys in the order of their hashes, so no two wait for each other.
        insert into sluice.job (id, created_at, run_at, due_at, start_by, ticket, priority, has_parents, state, step, hold,
                                capability, tenant, key, key_hash, group_key, order_key, traceparent, tracestate, input, after_ended, timeout, limits, tags)
        overriding system value
        select r.id, moment, r.due_at, r.due_at, r.start_by, r.ticket, r.priority, r.hold is not distinct from 'parents',
               case when r.hold is null then 'queued' else 'held' end, case when r.hold is null then 'route' end, r.hold,
               r.capability, r.tenant, r.key, r.hash, r.group_key, r.order_key,
               (select sluice.session_traceparent()), (select sluice.session_tracestate()), r.input, r.after_ended, r.timeout, r.limits, r.tags
        from (select r.*, case when r.hold is null then sluice.next_ticket() end as ticket
              from (select r.*, drawn[r.ordinality] as id, coalesce(r.run_at, moment) as due_at,
                           sluice.key_hash(r.tenant, r.capability, r.key) as hash,
                           sluice.hold_at_first(cardinality(r.after) > 0 or r.after_refs is not null, r.order_key,
                                                r.capability = any(metered) and coalesce(r.run_at, moment) <= moment) as hold
                    from unnest(requests) with ordinality r offset 0) r offset 0) r
        where r.hash is null or sluice.archived_with_key(r.hash) is null
        order by r.hash, r.id
        on conflict (key_hash) where key_hash is not null do nothing;
        get diagnostics inserted = row_count;
        exit when not keyed;
        delete from sluice.job j where j.id = any(drawn) and case when j.key is not null then sluice.archived_with_key(j.key_hash) is not null end;
        exit when not found and inserted = cardinality(requests);

        -- The look-up is a statement of its own, to see a rival that has just committed.
        ids := array(
            select case when r.key is null then drawn[r.ordinality]
                        else (select j.id from sluice.any_job j where j.key_hash = sluice.key_hash(r.tenant, r.capability, r.key)) end
            from unnest(requests) with ordinality r order by r.ordinality);
        -- Start again if retention has taken a duplicate's job meanwhile, or if a rival has made it under
        -- a later id: a parent must be older than its children, or it could queue behind them for an order key.
        exit when not exists (select from unnest(ids, drawn) i (id, own) where i.id is null or has_refs and i.id > i.own);
        delete from sluice.job j where j.id = any(drawn);
    end loop;

    if exists (select from unnest(requests) r where r.limits is not null) then
        lined := sluice.join_lines(array(
            select j.id from sluice.job j where j.id = any(drawn) and j.limits is not null and j.run_at <= moment and coalesce(j.hold, 'room') = 'room'));
    end if;
    if metered <> '{}' then
        perform sluice.join_capability_lines(array(select j.id from sluice.job j where j.id = any(drawn) and j.hold = 'room' except select unnest(lined)));
    end if;
end $$;

-- Ties the new jobs to their parents.
create function sluice.link_jobs(requests sluice.job_request[], places jsonb, ids bigint[], drawn bigint[]) returns void
language plpgsql as $$
declare
    missing record;
begin
    perform sluice.keep_jobs(array(
        select distinct p.parent
        from unnest(requests) with ordinality r,
             lateral (select unnest(r.after) union all select ids[(places -> unnest(r.after_refs))::integer]) p (parent)
        where ids[r.ordinality] = drawn[r.ordinality]));
    with link as (
        select l.*, (select true from sluice.any_job j where j.id = l.parent and j.id < l.child) as found
        from (select distinct r.ordinality as place, ids[r.ordinality] as child, p.parent
              from unnest(requests) with ordinality r,
                   lateral (select unnest(r.after) union all select ids[(places -> unnest(r.after_refs))::integer]) p (parent)
              where ids[r.ordinality] = drawn[r.ordinality]) l),
    added as (insert into sluice.dependency (child, parent) select l.child, l.parent from link l where l.found)
    select l.place, l.parent into missing from link l where l.found is null order by l.place limit 1;
    if found then
        raise invalid_parameter_value using message = format('jobs[%s]: %s', missing.place - 1, sluice.missing_parent(missing.parent));
    end if;
end $$;

-- Adds the jobs of checked requests. Debounced says that some may be.
create function sluice.add_checked(requests sluice.job_request[], places jsonb, debounced boolean) returns table (id bigint, created boolean)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    ids         bigint[];
    drawn       bigint[];
    tickets     sluice.ticket[];
    topics      text[];
    has_parents boolean;
    -- A queue's name is a hash, which is too dear to work out for each job.
    queues      jsonb := (select jsonb_object_agg(c.name, sluice.queue('route', c.name)) from (select distinct r.capability from unnest(requests) r) c (name));
begin
    if debounced then
        select i.ids, i.drawn into ids, drawn from sluice.insert_debounced(requests, places is not null) i;
    else
        select i.ids, i.drawn into ids, drawn from sluice.insert_jobs(requests, places is not null) i;
    end if;

    with added as (
        select j.id, j.ticket, j.capability, j.tenant, j.priority, j.run_at, j.start_by, j.order_key, j.hold,
               j.run_at <= j.created_at as due, case when j.hold is null then queues ->> j.capability end as queue
        from sluice.job j where j.id = any(drawn)),
    lines as (
        insert into sluice.changed_order_key (tenant, order_key, job_id)
        select a.tenant, a.order_key, min(a.id) from added a where a.hold = 'order' group by 1, 2),
    deadlines as (
        insert into sluice.start_deadline (start_by, job_id) select a.start_by, a.id from added a where a.start_by is not null)
    select array_agg((a.ticket, a.queue, a.priority, a.run_at,
                      jsonb_build_object('job', a.id, 'step', 'route', 'capability', a.capability, 'tenant', a.tenant))::sluice.ticket)
               filter (where a.hold is null),
           array_agg(distinct coalesce(a.queue, 'held') collate "C") filter (where a.due),
           bool_or(a.hold = 'parents')
    into tickets, topics, has_parents
    from added a;

    if has_parents then
        perform sluice.link_jobs(requests, places, ids, drawn);
    end if;
    perform sluice.add_tickets(tickets);
    perform sluice.wake(topic, true) from unnest(topics) topic;
    return query select i.id, i.id = i.own from unnest(ids, drawn) i (id, own);
end $$;

-- What add_request does, for an array of objects.
create function sluice.add_requests(jobs jsonb) returns table (id bigint, created boolean)
language plpgsql
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    return query select a.id, a.created from sluice.read_requests(jobs) r, sluice.add_checked(r.requests, r.places, r.debounced) a;
end $$;

create function sluice.submit(jobs jsonb) returns table (id bigint, created boolean)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    r     sluice.job_request;
    added record;
begin
    if jsonb_typeof(jobs) = 'array' then
        return query select a.id, a.created from sluice.add_requests(jobs) a;
        return;
    end if;
    r := sluice.read_request(jobs);
    if r.after_refs is not null then
        raise invalid_parameter_value using message = sluice.unknown_ref(r.after_refs[1]);
    elsif r.debounce_key is not null then
        r := sluice.check_request(r, (select s.max_input_bytes from sluice.setting s));
        select a.id, a.created into id, created from sluice.add_checked(array[r], null, true) a;
    else
        added := sluice.add_request(r);
        id := added.job_id;
        created := added.created;
    end if;
    return next;
end $$;
comment on function sluice.submit is
    'Adds one job, given as a JSON object, or an array of them, all or none. Returns a row for each, in order, and new ids rise in that order. `created` is false if a job had the key already, or a debounced one took the input.

An object has the arguments of `sluice.enqueue` as its fields, and these:

- `ref`: a name by which later objects of the call list this one in `after`, beside ids. It is not stored.
- `start_by`: a job that has not started by then is faulted with the cause `start_by`, whatever it waited for.
- `timeout`: like "10m", from 1ms to 8760h. How long an attempt may go without a result, a new step or a new checkpoint, in place of any worker''s `timeout`. Children do not inherit it.
- `after_mode`: `succeeded`, the default, or `ended` to run once the jobs of `after` are final, however they ended.
- `detached`: true for a spawned child that outlives its parent''s cancel.
- `debounce`: like `{"key": "doc 7", "wait": "2s", "max_wait": "1m"}`. A job with this key that has not started takes the new input, limits and tags, and waits anew. Either wait is at most 8760h.

A time is a string with its offset, like "2027-01-31T09:00:00Z". A null stands for a field that is left out, except as the `input`. Unknown fields are refused. A key that comes twice is a duplicate the second time, and a duplicate''s `ref` stands for the existing job.';
