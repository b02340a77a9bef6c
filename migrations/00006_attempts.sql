-- What a node does with a ticket that it has claimed: start an attempt, and settle
-- the step. Each call takes many jobs and is one transaction. A job that someone else
-- has locked is skipped and called busy, to be tried again. Repeating a call
-- whose reply was lost does no harm.

-- +goose Up
-- +goose StatementBegin
-- Only the backend on which an assignment began knows its idempotency key, so a worker of the
-- same name on another backend takes it over only when no node has the first. Of the locked
-- jobs that such a worker has claimed, this puts back those that it may not take, and returns them.
-- If the claimant has the first backend itself, that one has refused the job's tenant.
create function sluice.keep_on_backend(claimant integer, ids bigint[]) returns bigint[]
language plpgsql as $$
declare
    kept bigint[] := array(
        select j.id from sluice.job j
        where j.id = any(ids) and (
            select bool_and(s.process <> claimant) from sluice.serving s
            where s.capability = j.capability and s.worker = j.worker and coalesce(s.diverted ->> j.tenant, s.backend) = j.backend
              and (s.tenants = '{}' or j.tenant = any(s.tenants))));
begin
    update sluice.job j
    set due_at = clock_timestamp() + (0.1 + random()) * interval '1 second', slot = nullif(j.slot, 'offered')
    where j.id = any(kept);
    perform sluice.issue(kept);
    return kept;
end $$;

-- Starts attempts on one worker. A job that comes back with no attempt is busy, and one
-- that does not come back is no longer the caller's to start. A large input is left for
-- the caller to fetch. Terms are given only if they are not the caller's own.
create function sluice.start(
    by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[])
returns table (job_id bigint, attempt integer, assignment integer, errors integer, secret uuid,
               input jsonb, has_parents boolean, traceparent text, handle text, terms jsonb)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
declare
    on_node  text;
    gated    text[];
    locked   tid[];
    refused  bigint[];
    strays   bigint[];
    repeats  boolean;
    moment   timestamptz;
begin
    -- Shared with other starts, and taken alone by whoever declares a limit.
    perform pg_advisory_xact_lock_shared(1397511491, 0);
    select p.node, array(select distinct g.name from sluice.gate g where g.name = any(capabilities))
    into on_node, gated from sluice.process p where p.id = by_process;
    if not found then
        return;
    elsif cardinality(gated) > 0 then
        perform from sluice.capability c where c.name = any(gated) order by c.name for no key update;
    end if;

    select coalesce(array_agg(j.ctid), '{}'), bool_or(j.attempts > 0), array_agg(u.id) filter (where j.capability = any(gated)),
           array_agg(u.id) filter (where j.terms is not null and j.backend <> on_backend)
    into locked, repeats, refused, strays
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.attempts, j.capability, j.terms, j.backend from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' for no key update skip locked) j;
    moment := clock_timestamp();

    -- The rows that are turned away get new addresses, so those in locked no longer find them.
    if strays is not null then
        strays := sluice.keep_on_backend(by_process, strays);
    end if;
    if refused is not null then
        refused := array(select unnest(refused) except select unnest(strays)
                         except select unnest(sluice.admit(name, refused, moment)) from unnest(gated) name);
        update sluice.job j set slot = nullif(j.slot, 'offered') where j.id = any(refused);
        perform sluice.issue(refused);
    end if;
    if repeats then
        insert into sluice.event (job_id, id, at, type, attempt, worker, backend, node)
        select j.id, j.started_event, j.started_at, 'started', j.attempts, j.worker, j.backend, j.node
        from sluice.job j where j.ctid = any(locked) and j.attempts > 0;
    end if;

    return query
    update sluice.job j
    set state = 'running', attempts = j.attempts + 1, started_event = nextval('sluice.event_id'), started_at = moment,
        node = on_node, worker = on_worker, backend = on_backend,
        assignment = j.assignment + (j.terms is null)::integer, terms = coalesce(j.terms, on_terms),
        slot = case when j.capability = any(gated) then 'taken' end
    where j.ctid = any(locked)
    returning j.id, j.attempts, j.assignment, j.errors, j.secret,
              case when pg_column_size(j.input) < 2000 and pg_column_compression(j.input) is null then j.input end,
              j.has_parents, coalesce(j.traceparent, ''), coalesce(j.handle, ''),
              case when j.terms <> on_terms then (select t.spec from sluice.terms t where t.id = j.terms) end;

    if cardinality(locked) < cardinality(ids) then
        return query
        select j.id, 0, 0, 0, gen_random_uuid(), null::jsonb, false, '', '', null::jsonb from sluice.job j
        where j.id = any(ids) and j.ticket = any(tickets) and j.state = 'queued';
    end if;
end $$;

-- Records successes, whose outputs are keyed by job id, and returns the jobs that it
-- ended. For any other, settle says why not.
create function sluice.succeed(ids bigint[], tickets bigint[], outputs jsonb, saw_report boolean default false) returns bigint[]
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    locked tid[];
    ended  bigint[];
    spent  bigint[];
    waited bigint[];
begin
    select array_agg(j.ctid), array_agg(u.id), array_agg(u.ticket), array_agg(u.id) filter (where j.waited)
    into locked, ended, spent, waited
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.watched or j.order_key is not null or j.slot is not null as waited from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.terms is not null and (saw_report or not j.reported)
                        for no key update skip locked) j;

    update sluice.job j
    set state = 'succeeded', ended_as = 'succeeded', finished_at = clock_timestamp(), output = coalesce(outputs -> j.id::text, 'null'),
        succeeded_event = nextval('sluice.event_id'), ticket = null, step = null, slot = null, terms = null, handle = null,
        interrupted = false, has_turn = false
    where j.ctid = any(locked);
    perform sluice.discard_tickets(spent);
    if waited is not null then
        perform sluice.announce_end(waited);
    end if;
    return coalesce(ended, '{}');
end $$;

-- Carries out one decision for a job that is locked and fenced. A reroute or a move
-- that names no worker holds the job as unserved.
create function sluice.apply(by_node text, job_id bigint, ticket bigint, decision jsonb) returns void
language plpgsql as $$
declare
    ids    bigint[] := array[job_id];
    action text := decision ->> 'action';
    chosen text := decision ->> 'worker';
    later  timestamptz := clock_timestamp() + (decision -> 'delay')::bigint * interval '1 microsecond';
begin
    case action
    when 'succeed' then
        perform sluice.succeed(ids, array[ticket], jsonb_build_object(job_id::text, decision -> 'output'), true);
        return;
    when 'fault' then
        perform sluice.finish(ids, 'faulted', decision ->> 'reason', by_node);
        return;
    when 'retry' then
        update sluice.job j
        set state = 'queued', errors = j.errors + 1, crashes = null, slot = null, due_at = coalesce(later, clock_timestamp())
        where j.id = job_id;
    when 'reroute' then
        update sluice.job j
        set state = 'queued', tried = j.tried || j.worker, terms = null, errors = 0, crashes = null, handle = null, slot = null,
            reported = false, interrupted = false, due_at = least(j.due_at, clock_timestamp())
        where j.id = job_id;
    when 'await' then
        update sluice.job j
        set state = 'awaiting', handle = coalesce(decision ->> 'handle', j.handle), crashes = null, interrupted = false,
            due_at = least(later, j.started_at + (decision -> 'timeout')::bigint * interval '1 microsecond')
        where j.id = job_id;
    when 'rerun' then
        update sluice.job j
        set interrupted = false, slot = case when j.slot is not null then 'offered' end
        where j.id = job_id;
    when 'move', 'put_back' then
        update sluice.job j set due_at = later, slot = nullif(j.slot, 'offered') where j.id = job_id and later is not null;
    end case;

    if action in ('reroute', 'move') and chosen is null then
        perform sluice.hold_unserved(ids, (decision -> 'version')::bigint);
    else
        perform sluice.issue(ids, chosen);
    end if;
end $$;

-- Settles steps, each with its events and its next ticket. For each decision it answers:
--   done
--   busy       someone else has the job locked
--   stale      the ticket is no longer the job's
--   cancelled  the same, because the job was cancelled
--   reported   an outside report came first, and is to be settled instead
--   outdated   the decision was made from an older catalogue
create function sluice.settle(by_node text, decisions jsonb) returns setof text
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    version  bigint := (select c.version from sluice.catalogue c);
    decision jsonb;
    job_id   bigint;
    ticket   bigint;
    job      record;
begin
    for decision in select jsonb_array_elements(decisions) loop
        job_id := decision -> 'job';
        ticket := decision -> 'ticket';
        select j.reported, j.attempts, j.worker, j.backend, j.state into job from sluice.job j
        where j.id = job_id and j.ticket = (decision -> 'ticket')::bigint for no key update skip locked;
        if not found then
            return next coalesce((
                select case when j.ticket = (decision -> 'ticket')::bigint then 'busy' when j.state = 'cancelled' then j.state end
                from sluice.job j where j.id = job_id), 'stale');
        elsif job.state = 'running' and decision ->> 'action' in ('move', 'put_back') then
            return next 'stale';
        elsif job.reported and not decision ? 'saw_report' and decision ->> 'action' <> 'put_back' then
            return next 'reported';
        elsif (decision -> 'version')::bigint < version then
            return next 'outdated';
        else
            if decision ? 'events' then
                insert into sluice.event (job_id, type, attempt, worker, backend, node, reason, detail)
                select job_id, e ->> 'type', job.attempts, job.worker, job.backend, by_node, e ->> 'reason', e -> 'detail'
                from jsonb_array_elements(decision -> 'events') e;
            end if;
            perform sluice.apply(by_node, job_id, ticket, decision);
            return next 'done';
        end if;
    end loop;
end $$;

revoke execute on function sluice.keep_on_backend, sluice.start, sluice.succeed, sluice.apply, sluice.settle from public;
-- +goose StatementEnd

-- +goose Down
drop function sluice.settle, sluice.apply, sluice.succeed, sluice.start, sluice.keep_on_backend;
