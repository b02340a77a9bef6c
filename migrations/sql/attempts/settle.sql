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
    frees_slots boolean;
    moved  bigint[];
    held   jsonb[];
begin
    -- A job whose end no other job waits to hear of goes straight to the history.
    select coalesce(array_agg(j.ctid), '{}'), array_agg(j.holding) filter (where j.slot = 'taken') into locked, held
    from (select j.* from unnest(ids, tickets) u (id, ticket)
          cross join lateral (select j.ctid, j.slot, j.holding from sluice.job j
                              where j.id = u.id and j.ticket = u.ticket and j.terms is not null and (saw_report or not j.reported)
                                and j.state = 'running' and not j.watched and j.order_key is null and j.start_by is null
                              for update skip locked) j
          order by u.id) j;
    moved := sluice.archive(locked, outputs);
    if held is not null then
        perform sluice.give_back(held), sluice.wake('held', false);
    end if;
    if cardinality(moved) = cardinality(ids) then
        return moved;
    end if;

    -- The claim of a running job has deleted its ticket.
    select array_agg(j.ctid), array_agg(u.id), array_agg(u.ticket) filter (where j.state <> 'running'), array_agg(u.id) filter (where j.waited),
           bool_or(j.slot is not null)
    into locked, ended, spent, waited, frees_slots
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.watched or j.order_key is not null as waited, j.slot, j.state from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.terms is not null and (saw_report or not j.reported)
                        for no key update skip locked) j;

    with done as (
        update sluice.job j
        set state = 'succeeded', ended_as = 'succeeded', finished_at = clock_timestamp(), output = coalesce(outputs -> j.id::text, 'null'),
            succeeded_event = nextval('sluice.event_id'), ticket = null, step = null, slot = null, terms = null, handle = null,
            interrupted = false, has_turn = false
        where j.ctid = any(locked) returning j.capability, j.worker, j.finished_at - j.started_at as took)
    insert into sluice.tally_change (capability, worker, what, count, classes)
    select d.capability, d.worker, 'succeeded', count(*), array_agg(sluice.duration_class(d.took)) from done d group by 1, 2;
    if spent is not null then
        perform sluice.discard_tickets(spent);
    end if;
    if waited is not null then
        perform sluice.announce_end(waited);
    elsif frees_slots then
        perform sluice.wake('held', false);
    end if;
    return coalesce(moved || ended, '{}');
end $$;

-- Ends the open assignments of locked jobs, which go on to another.
create function sluice.end_assignments(ids bigint[], tried boolean) returns void
language plpgsql as $$
begin
    update sluice.job j
    set state = 'queued', tried = case when end_assignments.tried then j.tried || j.worker else j.tried end,
        terms = null, errors = 0, crashes = null, handle = null, slot = null, reported = false, interrupted = false,
        missed_at = null, in_progress_since = null, due_at = least(j.due_at, clock_timestamp())
    where j.id = any(ids);
end $$;

-- Readies for their next step the locked jobs that keep their assignment, or their lack of one.
create function sluice.continue_jobs(decisions sluice.decision[]) returns void
language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    ids    bigint[] := array(select d.job from unnest(decisions) d);
    spent  bigint[] := array(select d.job from unnest(decisions) d where d.saw_report and d.action in ('retry', 'wait'));
begin
    -- A report of an error is spent, and leaves the assignment open for an outcome.
    if spent <> '{}' then
        with deleted as (
            delete from sluice.outside_report r
            where r.job_id = any(spent) and r.outcome in ('error', 'unavailable')
              and r.assignment = (select j.assignment from sluice.job j where j.id = r.job_id)
            returning r.job_id)
        select coalesce(array_agg(d.job_id), '{}') into spent from deleted d;
    end if;

    update sluice.job j
    set state = case when d.erred then 'queued' when d.action = 'await' then 'awaiting' else j.state end,
        due_at = case when d.erred then coalesce(d.later, moment)
                      when d.action = 'await' then least(d.later, j.started_at + d.timeout * interval '1 microsecond')
                      else coalesce(d.later, j.due_at) end,
        slot = case when d.erred then null when d.action = 'await' then j.slot
                    when d.action = 'rerun' then case when j.slot is not null then 'offered' end
                    else nullif(j.slot, 'offered') end,
        handle = case when d.action = 'await' then coalesce(d.handle, j.handle) else j.handle end,
        crashes = case when d.erred or d.action = 'await' then null else j.crashes end,
        reported = j.reported and j.id <> all(spent),
        interrupted = j.interrupted and j.id <> all(spent) and d.action not in ('await', 'rerun'),
        errors = case when j.errors = 0 or not (d.erred or d.action = 'rerun') then j.errors
                      when sluice.has_advanced(j.id, j.attempts) then 0 else j.errors end + (d.action = 'retry')::integer,
        misses = j.misses + (d.missed_at is not null)::integer, missed_at = coalesce(j.missed_at, d.missed_at),
        in_progress_since = case when d.action = 'wait' and d.missed_at is null then coalesce(j.in_progress_since, moment)
                                 when d.action not in ('wait', 'rerun') then j.in_progress_since end
    from (select d.*, d.action in ('retry', 'wait') as erred, moment + d.delay * interval '1 microsecond' as later from unnest(decisions) d) d
    where j.id = any(ids) and j.id = d.job;
    perform sluice.watch_deadlines(array_agg(d.job)) from unnest(decisions) d where d.missed_at is not null having count(*) > 0;
end $$;

-- Carries out decisions for jobs that are locked and fenced, each kind as a set. A reroute or a move
-- that names no worker holds the job as unserved.
create function sluice.apply_decisions(by_node text, decisions sluice.decision[]) returns void
language plpgsql as $$
declare
    actions    text[];
    rerouted   bigint[];
    continuing sluice.decision[];
begin
    select array_agg(distinct d.action), array_agg(d.job) filter (where d.action = 'reroute'),
           array_agg(d) filter (where d.action in ('retry', 'wait', 'await', 'rerun') or d.action in ('move', 'put_back') and d.delay is not null)
    into actions, rerouted, continuing from unnest(decisions) d;
    if 'succeed' = any(actions) then
        perform sluice.succeed(array_agg(d.job), array_agg(d.ticket), jsonb_object_agg(d.job, d.output), true)
        from unnest(decisions) d where d.action = 'succeed';
    end if;
    if 'fault' = any(actions) then
        perform sluice.finish(array_agg(d.job), 'faulted', d.reason, by_node) from unnest(decisions) d where d.action = 'fault' group by d.reason;
    end if;
    if rerouted is not null then
        perform sluice.end_assignments(rerouted, tried => true);
    end if;
    if 'restart' = any(actions) then
        perform sluice.end_assignments(array_agg(d.job), tried => false) from unnest(decisions) d where d.action = 'restart';
    end if;
    if continuing is not null then
        perform sluice.continue_jobs(continuing);
    end if;
    perform case when g.unserved then sluice.hold_unserved(g.ids, g.version) else sluice.issue(g.ids, g.worker) end
    from (select d.action in ('reroute', 'move') and d.worker is null as unserved, d.worker, min(d.version) as version, array_agg(d.job) as ids
          from unnest(decisions) d where d.action not in ('succeed', 'fault') group by 1, 2) g;
end $$;

-- Settles steps, each with its events and its next ticket. For each decision it answers:
--   done
--   busy       someone else has the job locked
--   stale      the ticket is no longer the job's
--   cancelled  the same, because the job was cancelled or erased
--   reported   an outside report came first, and is to be settled instead
--   advanced   the decision counted earlier errors, and the attempt has made progress since
--   outdated   the decision was made from an older catalogue
create function sluice.settle(by_node text, decisions jsonb) returns setof text
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    judged sluice.decision[];
    done   sluice.decision[];
begin
    with given as materialized (
        select d.*, j.reported, j.attempts, j.last_worker, j.backend, j.state,
               row_number() over (partition by d.job, d.ticket order by d.ordinality) > 1 as repeats
        from jsonb_populate_recordset(null::sluice.decision, decisions) with ordinality d
        left join lateral (select j.reported, j.attempts, j.worker as last_worker, j.backend, j.state from sluice.job j
                           where j.id = d.job and j.ticket = d.ticket for no key update skip locked) j on true),
    answered as materialized (
        select g.*, case
            when g.state is null then coalesce((
                select case when j.ticket = g.ticket then 'busy' when j.state = 'cancelled' then j.state else 'stale' end
                from sluice.any_job j where j.id = g.job), 'cancelled')
            when g.repeats then 'busy'
            when g.state = 'running' and g.action in ('move', 'put_back') then 'stale'
            when g.reported and g.saw_report is null and g.action <> 'put_back' then 'reported'
            when g.version < (select c.version from sluice.catalogue c) then 'outdated'
            when case when g.errors > 0 then sluice.has_advanced(g.job, g.attempts) end then 'advanced'
            else 'done' end as answer
        from given g order by g.ordinality),
    recorded as (
        insert into sluice.event (job_id, type, attempt, worker, backend, node, reason, detail)
        select a.job, e ->> 'type', a.attempts, a.last_worker, a.backend, by_node, e ->> 'reason', e -> 'detail'
        from answered a, jsonb_array_elements(a.events) e where a.answer = 'done')
    select array_agg((a.job, a.ticket, a.action, null, a.output, a.reason, a.worker, a.handle, a.delay, a.timeout, a.version,
                      a.saw_report, a.missed_at, a.answer, a.errors)::sluice.decision)
    into judged from answered a;

    done := array(select d from unnest(judged) d where d.status = 'done');
    if done <> '{}' then
        perform sluice.apply_decisions(by_node, done);
    end if;
    return query select d.status from unnest(judged) d;
end $$;
