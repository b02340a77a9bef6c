-- What a program asks of jobs: enqueue, cancel, replay and report.

-- +goose Up
-- +goose StatementBegin
-- Returns the value, so that a hot path can check it in an assignment, which costs less than a query.
create function sluice.check_name(what text, value text, longest integer default 200) returns text
language plpgsql immutable as $$
begin
    if value is null or btrim(value, E' \t\r\n') = '' then
        raise invalid_parameter_value using message = format('%s is empty: give it 1 to %s characters', what, longest);
    elsif length(value) > longest then
        raise invalid_parameter_value using message = format('%s has %s characters: use at most %s', what, length(value), longest);
    end if;
    return value;
end $$;

-- Says why a document is past the limits of size and nesting, or gives null.
create function sluice.excess(document jsonb, largest integer) returns text
language plpgsql immutable as $$
declare
    size integer := octet_length(document::text);
begin
    return case when size > largest then format('is over the limit of %s bytes, with %s', largest, size)
                when size > 2000 and document @? 'strict $.**{1000} ? (@.type() == "array" || @.type() == "object")'
                    then 'is nested more than 1000 levels deep' end;
end $$;

-- A job with parents or an order key is always held at first, because the caller's
-- snapshot may be old. The release pass decides from committed state.
create function sluice.add_job(
    capability text, input jsonb default null, tenant text default null, key text default null,
    run_at timestamptz default null, priority integer default null, group_key text default null,
    order_key text default null, after bigint[] default null, schedule text default null, traceparent text default null)
returns bigint
language plpgsql
set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
    moment  timestamptz := clock_timestamp();
    largest integer;
    gated   boolean;
    hash    bytea;
    hold    text;
    missing bigint;
    queue   text;
    ticket  bigint;
    job_id  bigint;
begin
    capability := sluice.check_name('capability', capability);
    tenant := sluice.check_name('tenant', coalesce(tenant, 'default'));
    input := coalesce(input, '{}');
    priority := coalesce(priority, 2);
    run_at := coalesce(run_at, moment);

    select s.max_input_bytes, exists (select from sluice.gate g where g.name = capability) into largest, gated
    from sluice.setting s;
    if coalesce(key, group_key, order_key) is not null then
        perform sluice.check_name('key', coalesce(key, '-'), 2000),
                sluice.check_name('group_key', coalesce(group_key, '-')),
                sluice.check_name('order_key', coalesce(order_key, '-'));
    end if;
    if priority not between 1 and 4 then
        raise invalid_parameter_value using message = format('priority is %s: use 1 (first) to 4', priority);
    elsif run_at not between '0001-01-01Z' and '9999-12-31Z' then
        raise invalid_parameter_value using message = format('run_at is %s: use a time in the years 1 to 9999', run_at);
    elsif sluice.excess(input, largest) is not null then
        raise invalid_parameter_value using message = format(
            'input %s: store it elsewhere and pass a reference', sluice.excess(input, largest));
    elsif cardinality(after) > 100000 then
        raise invalid_parameter_value using message = format('after names %s jobs: use at most 100000', cardinality(after));
    end if;

    hold := case when cardinality(after) > 0 then 'parents'
                 when order_key is not null then 'order'
                 when gated and run_at <= moment then 'limit' end;
    if hold is null then
        ticket := sluice.next_ticket();
    end if;
    if key is not null then
        hash := sha256(convert_to(jsonb_build_array(tenant, capability, key)::text, 'UTF8'));
    end if;

    -- The look-up is a statement of its own, to see a rival that has just committed.
    loop
        insert into sluice.job as j (created_at, run_at, due_at, ticket, priority, has_parents, state, step, hold,
                                     capability, tenant, key, key_hash, group_key, order_key, schedule, traceparent, input)
        values (moment, run_at, run_at, ticket, priority, hold is not distinct from 'parents',
                case when hold is null then 'queued' else 'held' end, case when hold is null then 'route' end, hold,
                capability, tenant, key, hash, group_key, order_key, schedule,
                case when traceparent ~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$' then traceparent end, input)
        on conflict (key_hash) where key_hash is not null do nothing
        returning j.id into job_id;
        exit when found;
        select j.id into job_id from sluice.job j where j.key_hash = hash;
        if found then
            return job_id;
        end if;
    end loop;

    if hold is null then
        queue := sluice.queue('route', capability);
        perform sluice.add_tickets(array[(ticket, queue, priority, run_at,
            jsonb_build_object('job', job_id, 'step', 'route', 'capability', capability, 'tenant', tenant))::sluice.ticket]);
    elsif hold = 'order' then
        insert into sluice.stirred_key (tenant, order_key) values (tenant, order_key);
    elsif hold = 'parents' then
        -- The lock keeps retention away from the parents, and blocks nothing else.
        with parent as (select j.id from sluice.job j where j.id = any(after) and j.id < job_id for key share),
             added as (insert into sluice.dependency (child, parent) select job_id, p.id from parent p)
        select a.id into missing from (select unnest(after) except select p.id from parent p) a (id) limit 1;
        if found then
            raise invalid_parameter_value using message = format(
                'after names job %s, which does not exist: enqueue a parent before its children', coalesce(missing::text, 'null'));
        end if;
    end if;
    if run_at <= moment then
        perform sluice.wake(coalesce(queue, 'held'), true);
    end if;
    return job_id;
end $$;

create function sluice.enqueue(
    capability text, input jsonb default '{}', tenant text default 'default', key text default null,
    run_at timestamptz default null, priority integer default 2, group_key text default null,
    order_key text default null, after bigint[] default null)
returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return sluice.add_job(capability, input, tenant, key, run_at, priority, group_key, order_key, after,
                          traceparent => nullif(current_setting('sluice.traceparent', true), ''));
end $$;

-- Tells whatever waits on these jobs that they have ended.
create function sluice.announce_end(ids bigint[]) returns void
language plpgsql as $$
begin
    update sluice.dependency d set status = 'new'
    where d.parent = any(array(select j.id from sluice.job j where j.id = any(ids) and j.watched)) and d.status = 'waiting';
    insert into sluice.stirred_key (tenant, order_key)
    select distinct j.tenant, j.order_key from sluice.job j where j.id = any(ids) and j.order_key is not null;
    perform sluice.wake('held', false);
end $$;

-- Ends locked jobs as faulted or cancelled.
create function sluice.finish(ids bigint[], ending text, why text, by_node text default null) returns void
language plpgsql as $$
declare
    tickets bigint[];
    waited  bigint[];
begin
    select array_agg(j.ticket) filter (where j.ticket is not null),
           array_agg(j.id) filter (where j.watched or j.order_key is not null or j.slot is not null)
    into tickets, waited
    from sluice.job j where j.id = any(ids);

    with ended as (
        update sluice.job j
        set state = ending, ended_as = ending, finished_at = clock_timestamp(), reason = why, ticket = null, step = null,
            hold = null, held_version = null, slot = null, terms = null, interrupted = false, has_turn = false
        where j.id = any(ids)
        returning j.id, j.attempts, j.worker, j.backend, j.finished_at)
    insert into sluice.event (job_id, at, type, attempt, worker, backend, node, reason)
    select e.id, e.finished_at, ending, nullif(e.attempts, 0), e.worker, e.backend, by_node, why from ended e;

    perform sluice.discard_tickets(tickets);
    if waited is not null then
        perform sluice.announce_end(waited);
    end if;
end $$;

-- Locks in one statement and acts in the next, whose snapshot has the latest ticket.
create function sluice.cancel_jobs(ids bigint[]) returns bigint
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    locked bigint[] := array(
        select j.id from sluice.job j
        where j.id = any(ids) and j.state not in ('succeeded', 'faulted', 'cancelled')
        order by j.id for no key update);
    outside sluice.ticket[] := array(
        select (sluice.next_ticket(), sluice.queue('tend', j.worker), j.priority, clock_timestamp(),
                jsonb_build_object('job', j.id, 'step', 'abandon', 'capability', j.capability, 'tenant', j.tenant,
                                   'backend', j.backend, 'handle', j.handle))::sluice.ticket
        from sluice.job j where j.id = any(locked) and j.handle is not null);
begin
    perform sluice.add_tickets(outside);
    perform sluice.finish(locked, 'cancelled', null);
    return cardinality(locked);
end $$;

create function sluice.cancel(job_id bigint) returns boolean
language sql security definer set search_path = pg_catalog, pg_temp
return sluice.cancel_jobs(array[job_id]) > 0;

create function sluice.cancel_group_jobs(group_key text, tenant text) returns bigint
language sql
return sluice.cancel_jobs(array(
    select j.id from sluice.job j
    where j.group_key = cancel_group_jobs.group_key and j.tenant = coalesce(cancel_group_jobs.tenant, 'default')));

create function sluice.cancel_group(group_key text, tenant text default 'default') returns bigint
language sql security definer set search_path = pg_catalog, pg_temp
return sluice.cancel_group_jobs(group_key, tenant);

-- Sends on locked jobs that have no parent left to wait for.
create function sluice.proceed(ids bigint[]) returns void
language plpgsql as $$
begin
    with ordered as (
        update sluice.job j set hold = 'order'
        where j.id = any(ids) and j.order_key is not null
        returning j.tenant, j.order_key)
    insert into sluice.stirred_key (tenant, order_key) select distinct o.tenant, o.order_key from ordered o;
    perform sluice.issue(array(select j.id from sluice.job j where j.id = any(ids) and j.order_key is null));
end $$;

-- Starts a job afresh, and then, a generation at a time, the descendants that were faulted on its account.
create function sluice.replay(job_id bigint) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    generation bigint[] := array(
        select j.id from sluice.job j where j.id = replay.job_id and j.state in ('faulted', 'cancelled') for no key update);
    children bigint[];
    why      text;
begin
    if cardinality(generation) = 0 then
        return false;
    end if;
    while cardinality(generation) > 0 loop
        update sluice.job j
        set state = 'held', hold = 'parents', ended_as = null, finished_at = null, reason = null, tried = null, handle = null,
            errors = 0, crashes = null, reported = false, due_at = greatest(j.run_at, clock_timestamp())
        where j.id = any(generation);
        insert into sluice.event (job_id, type, reason) select id, 'replayed', why from unnest(generation) id;
        update sluice.dependency d set status = 'new' where d.child = any(generation) and d.status = 'broken';
        perform sluice.proceed(array(
            select id from unnest(generation) id
            where not exists (select from sluice.dependency d where d.child = id and d.status <> 'met' offset 0)));

        children := array(
            select j.id from sluice.job j
            where j.id = any(array(select d.child from sluice.dependency d where d.parent = any(generation) and d.status = 'broken'))
            order by j.id for no key update);
        update sluice.dependency d set status = 'new' where d.parent = any(generation) and d.status = 'broken';
        generation := array(
            select j.id from sluice.job j
            where j.id = any(children) and j.state = 'faulted' and j.reason like 'dependency%'
              and not exists (select from sluice.dependency d where d.child = j.id and d.status = 'broken' offset 0));
        why := format('job %s was replayed', job_id);
    end loop;
    perform sluice.wake('held', false);
    return true;
end $$;

-- Stores an outside party's report, and answers taken, over or unknown. A node
-- settles it by the same path as any other result.
create function sluice.take_report(token text, outcome text, output jsonb, reason text) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_variable
declare
    parts   text[] := regexp_match(left(token, 200), '^([0-9]{1,18})\.([0-9]{1,9})\.([0-9a-f]{64})$');
    excess  text := sluice.excess(output, (select s.max_output_bytes from sluice.setting s));
    job     record;
    same    boolean;
begin
    outcome := lower(btrim(outcome));
    if outcome is null or outcome not in ('success', 'declined', 'failed', 'expired') then
        raise invalid_parameter_value using message = format(
            'outcome is %L: use success, declined, failed or expired', left(outcome, 40));
    end if;
    output := nullif(output, 'null');
    reason := nullif(left(reason, 4000), '');
    if excess is not null then
        outcome := 'failed';
        output := null;
        reason := 'the output cannot be stored: it ' || excess;
    end if;

    -- Both sides are hashed again, so that the time taken says nothing of the token.
    select j.id, j.assignment, j.terms, j.state into job from sluice.job j
    where j.id = parts[1]::bigint
      and sha256(decode(parts[3], 'hex')) = sha256(sha256('token'::bytea || uuid_send(j.secret) || int4send(parts[2]::integer)))
    for no key update;
    if not found then
        return 'unknown';
    end if;

    select (r.outcome, r.output, r.reason) is not distinct from (outcome, output, reason) into same
    from sluice.outside_report r where r.job_id = job.id and r.assignment = parts[2]::integer;
    if same then
        return 'taken';
    elsif not same or job.terms is null or job.assignment <> parts[2]::integer then
        insert into sluice.event (job_id, type, reason, detail)
        select job.id, 'stale', 'a report came after its assignment was decided', d.detail
        from jsonb_build_object('assignment', parts[2]::integer, 'outcome', outcome, 'output', output, 'reason', reason) d (detail)
        where (select count(*) < 10 and not coalesce(bool_or(e.detail = d.detail), false)
               from sluice.event e where e.job_id = job.id and e.type = 'stale' and e.detail -> 'assignment' = d.detail -> 'assignment');
        return 'over';
    end if;

    insert into sluice.outside_report values (job.id, job.assignment, outcome, reason, output);
    update sluice.job j set reported = true, due_at = least(j.due_at, clock_timestamp()) where j.id = job.id;
    if job.state <> 'running' then
        perform sluice.issue(array[job.id]);
    end if;
    return 'taken';
end $$;

create function sluice.report(token text, outcome text, output jsonb default null, reason text default null) returns boolean
language sql security definer set search_path = pg_catalog, pg_temp
return sluice.take_report(token, outcome, output, reason) = 'taken';

revoke execute on function sluice.check_name, sluice.excess, sluice.add_job, sluice.enqueue, sluice.announce_end, sluice.finish,
    sluice.cancel_jobs, sluice.cancel, sluice.cancel_group_jobs, sluice.cancel_group, sluice.proceed, sluice.replay,
    sluice.take_report, sluice.report from public;
-- +goose StatementEnd

-- +goose Down
drop function sluice.report, sluice.take_report, sluice.replay, sluice.proceed, sluice.cancel_group, sluice.cancel_group_jobs,
    sluice.cancel, sluice.cancel_jobs, sluice.finish, sluice.announce_end, sluice.enqueue, sluice.add_job, sluice.excess,
    sluice.check_name;
