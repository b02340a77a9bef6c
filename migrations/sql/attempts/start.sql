-- Each call here and in settle.sql takes many jobs and is one transaction. A job that someone else
-- has locked is skipped and called busy, to be tried again. Repeating a call whose reply was lost does no harm.

-- Of the locked jobs whose assignment began on another backend than the claimant's, this puts back
-- those that another process owns, and returns them.
-- If the claimant has the first backend itself, that one has refused the job's tenant.
create function sluice.keep_on_backend(claimant integer, ids bigint[]) returns bigint[]
language plpgsql as $$
declare
    kept bigint[] := array(
        select t.id from sluice.takers t where t.id = any(ids) and t.owners <> '{}' and claimant <> all(t.owners));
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
-- A caller that is not patient gets nothing back where it would have to wait for the limiter.
create function sluice.start_attempts(
    by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[],
    patient boolean default true)
returns table (job_id bigint, attempt integer, assignment integer, errors integer, secret uuid,
               input jsonb, has_parents boolean, traceparent text, handle text, terms jsonb,
               repeated boolean, run_at timestamptz, schedule text, tracestate text, in_progress_for bigint,
               ticket bigint, priority smallint, due_at timestamptz, capability text, tenant text, tried text[])
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
declare
    on_node  text;
    metered  text[];
    guarded  boolean;
    -- The worker if it has a limit or is paused, and the limit that holds tenants on it if any is held.
    bounded  text;
    hold     text := sluice.tenants_of(on_worker);
    limited  boolean;
    granted  jsonb;
    locked   tid[];
    late     bigint[];
    strays   bigint[];
    repeats  bigint[];
    left_ids bigint[];
    earlier  boolean;
    moment   timestamptz;
    -- The terms of the capabilities that have their own.
    own      jsonb;
begin
    -- Shared with other starts, and taken alone by whoever declares a limit.
    perform pg_advisory_xact_lock_shared(1397511491, 0);
    select coalesce((select s.node from sluice.serving s where (s.capability, s.worker, s.process) = (capabilities[1], on_worker, by_process)),
                    (select p.node from sluice.process p where p.id = by_process)),
           array(select distinct m.name from sluice.metered_capability m where m.name = any(capabilities)), sluice.is_guarded(on_worker),
           coalesce((select l.worker from sluice.declared_limit l where l.worker = on_worker), (select p.name from sluice.paused_worker p where p.name = on_worker)),
           (select r.name from sluice.limit_rule r where r.name = hold limit 1)
    into on_node, metered, guarded, bounded, hold;
    if on_node is null then
        return;
    end if;
    if guarded then
        perform pg_advisory_xact_lock(1397511494, hashtext(on_worker));
        perform from sluice.health h where h.worker = on_worker and h.down_since is not null for no key update;
    end if;

    moment := clock_timestamp();
    select coalesce(array_agg(j.ctid), '{}'), bool_or(j.attempts > 0), coalesce(array_agg(u.id) filter (where j.terms is not null), '{}'),
           array_agg(u.id) filter (where j.late), array_agg(u.id) filter (where j.terms is not null and j.backend <> on_backend and j.late is not true),
           bool_or(j.has_limits or j.capability = any(metered)) or bounded is not null
           or bool_or(case when hold is not null then exists (select from sluice.limit_rule r where (r.name, r.key) = (hold, j.tenant)) end)
    into locked, earlier, repeats, late, strays, limited
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.attempts, j.terms, j.backend, j.capability, j.tenant, j.limits is not null as has_limits,
                               sluice.is_late(j.start_by, j.attempts, j.misses, moment) as late
                        from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' for no key update skip locked) j;

    if limited then
        if not sluice.lock_limits(patient) then
            return;
        end if;
        -- A job may have turned late during that wait.
        moment := clock_timestamp();
        late := (select array_agg(j.id) from (select j.id, j.start_by, j.attempts, j.misses from sluice.job j where j.ctid = any(locked) offset 0) j
                 where sluice.is_late(j.start_by, j.attempts, j.misses, moment));
        strays := (select array_agg(s) from unnest(strays) s where s = any(late) is not true);
    end if;

    -- The rows that are turned away get new addresses, so those in locked no longer find them.
    if late is not null then
        perform sluice.fault_as_late(late);
    end if;
    if strays is not null then
        perform sluice.keep_on_backend(by_process, strays);
    end if;
    if guarded then
        left_ids := array(select j.id from sluice.job j where j.ctid = any(locked));
        perform sluice.issue(array(select unnest(left_ids) except select unnest(sluice.admit_to_worker(by_process, on_worker, left_ids))));
    end if;
    if cardinality(metered) > 0 then
        perform sluice.hold_unoffered(locked, metered);
    end if;
    if limited then
        granted := sluice.grant_room(locked, metered, bounded, hold, moment);
    end if;
    if guarded then
        perform sluice.note_probe(by_process, on_worker, array(select j.id from sluice.job j where j.ctid = any(locked)), moment);
    end if;
    if earlier then
        insert into sluice.event (job_id, id, at, type, attempt, worker, backend, node)
        select j.id, j.started_event, j.started_at, 'started', j.attempts, j.worker, j.backend, j.node
        from sluice.job j where j.ctid = any(locked) and j.attempts > 0;
    end if;

    if on_backend = sluice.pull_backend() then
        perform sluice.hand_over(locked, on_terms, moment);
        own := (select jsonb_object_agg(o.capability, o.own_terms) from sluice.pull_override o where o.terms = on_terms);
    end if;

    return query
    update sluice.job j
    set state = 'running', attempts = j.attempts + 1, started_event = nextval('sluice.event_id'), started_at = moment,
        node = on_node, worker = on_worker, backend = on_backend,
        assignment = j.assignment + (j.terms is null)::integer, terms = coalesce(j.terms, (own -> j.capability)::integer, on_terms),
        journal = coalesce(j.journal, case when j.terms is null then nullif(j.assignment, 0) end),
        slot = case when granted ? j.id::text then 'taken' end, holding = granted -> j.id::text, stops = null
    where j.ctid = any(locked)
    returning j.id, j.attempts, j.assignment, j.errors, j.secret,
              case when pg_column_size(j.input) < 2000 and pg_column_compression(j.input) is null then j.input end,
              j.has_parents, coalesce(j.traceparent, ''), coalesce(j.handle, ''),
              case when j.terms <> on_terms or j.timeout is not null then sluice.terms_with(j.terms, j.timeout) end,
              j.attempts > 1 and j.id = any(repeats), j.run_at, coalesce(j.schedule, ''), coalesce(j.tracestate, ''),
              coalesce((extract(epoch from moment - j.in_progress_since) * 1e9)::bigint, 0),
              j.ticket, j.priority, j.due_at, j.capability, j.tenant, j.tried;

    if cardinality(locked) < cardinality(ids) then
        return query
        select j.id, 0, 0, 0, gen_random_uuid(), null::jsonb, false, '', '', null::jsonb, false, moment, '', '', 0::bigint,
               j.ticket, j.priority, j.due_at, j.capability, j.tenant, j.tried
        from sluice.job j
        where j.id = any(ids) and j.ticket = any(tickets) and j.state = 'queued';
    end if;
end $$;
