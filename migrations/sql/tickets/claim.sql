-- A claim takes tickets from lanes: the tickets of one queue and priority, in order of time and id. It begins each at
-- a cursor, so it never walks over the tickets that are spent, which no vacuum removes while an old snapshot lasts.

create view sluice.node_ticket as
select j.id as job, j.ticket from sluice.job j where j.state <> 'running' or j.backend <> sluice.pull_backend();
comment on view sluice.node_ticket is
    'Private: each job''s ticket, unless a pull worker has its attempt. A node''s claim counts only for these.';

create view sluice.claims as
select c.process, u.job as job_id, u.ticket
from sluice.claim c, unnest(c.jobs, c.tickets) u (job, ticket)
where c.args is not null or exists (select from sluice.node_ticket n where n.job = u.job and n.ticket = u.ticket offset 0)
union all
select p.id, a.job_id, a.ticket
from sluice.process p, lateral (select * from sluice.pulled_attempts a where a.terms = p.pull_terms offset 0) a
where p.pull_terms is not null;
comment on view sluice.claims is
    'Private: the tickets that a process has claimed, or whose attempts a pull worker''s registration has.';

-- Takes the locks that a start would wait for, or says that it cannot. A claim holds
-- tickets that the holders of those locks may need, so it must not wait for them.
create function sluice.may_start_at_once(on_worker text) returns boolean
language plpgsql as $$
begin
    return pg_try_advisory_xact_lock_shared(1397511491, 0) and not sluice.is_guarded(on_worker);
end $$;

-- Claims up to most due tickets, from the lanes in the order given. Startable has, for each capability, the tenants whose
-- jobs the caller would give to on_worker. Those start in the same transaction, and come back as from start_attempts.
-- Any other ticket comes back with its arguments.
create function sluice.claim_tickets(
    by_process integer, queues text[], priorities smallint[], times timestamptz[], ids bigint[], most integer,
    on_worker text, on_backend text, on_terms integer, startable jsonb)
returns table (job_id bigint, attempt integer, assignment integer, errors integer, secret uuid,
               input jsonb, has_parents boolean, traceparent text, handle text, terms jsonb,
               repeated boolean, run_at timestamptz, schedule text, tracestate text, in_progress_for bigint,
               ticket bigint, priority smallint, due_at timestamptz, capability text, tenant text, tried text[], queue text, args jsonb)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
declare
    claimed       sluice.ticket[] := sluice.take_tickets(queues, priorities, times, ids, most);
    capabilities  text[];
    start_jobs    bigint[];
    start_tickets bigint[];
    with_jobs     integer;
    started       integer := 0;
begin
    if claimed is null then
        return;
    end if;
    with t as materialized (
        select t.id, (t.args -> 'job')::bigint as job,
               startable -> (t.args ->> 'capability') ? (t.args ->> 'tenant') and not t.args ? 'suspect'
               and (t.args ->> 'step' = 'run' or t.args ->> 'step' = 'route' and not t.args ? 'tried') as starts
        from unnest(claimed) t where t.args ->> 'step' is distinct from 'abandon'),
    noted as (insert into sluice.claim (process, jobs, tickets) select by_process, array_agg(t.job), array_agg(t.id) from t having count(*) > 0)
    select array_agg(t.job) filter (where t.starts), array_agg(t.id) filter (where t.starts), count(*)
    into start_jobs, start_tickets, with_jobs from t;
    -- No job points to a ticket that stops a cancelled job's work, so a claim of its own keeps what it says.
    if with_jobs < cardinality(claimed) then
        insert into sluice.claim (process, jobs, tickets, queue, args)
        select by_process, array[(t.args -> 'job')::bigint], array[t.id], t.queue, t.args from unnest(claimed) t where t.args ->> 'step' = 'abandon';
    end if;

    if start_jobs is not null then
        capabilities := array(select jsonb_object_keys(startable));
        if sluice.may_start_at_once(on_worker) then
            return query
            select s.*, null::text, null::jsonb
            from sluice.start_attempts(by_process, on_worker, on_backend, on_terms, capabilities, start_jobs, start_tickets, patient => false) s
            where s.attempt > 0;
            get diagnostics started = row_count;
        end if;
    end if;
    if started = 0 then
        -- A crash of the database may lose this claim and do no harm: the step that follows is fenced, and flushes it.
        perform set_config('synchronous_commit', 'off', true);
    end if;
    if started < cardinality(claimed) then
        return query
        select 0::bigint, 0, 0, 0, '00000000-0000-0000-0000-000000000000'::uuid, null::jsonb, false, '', '', null::jsonb, false, now(), '', '', 0::bigint,
               t.id, t.priority, t.due_at, '', '', null::text[], t.queue, t.args
        from unnest(claimed) t
        where started = 0 or not exists (
            select from sluice.job j where j.id = (t.args -> 'job')::bigint and j.ticket = t.id and j.state = 'running' offset 0);
    end if;
end $$;

-- Where the next claim is to begin each lane, and whether a ticket is due there. A cursor passes no ticket
-- that someone has locked, and stays a tenth of a second behind the clock for those that are about to commit.
-- The pulse finds any that comes later still.
create function sluice.next_cursors(queues text[], priorities smallint[], times timestamptz[], ids bigint[])
returns table (due_at timestamptz, id bigint, due boolean)
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    latest timestamptz := now() - interval '100 milliseconds';
begin
    return query
    select least(h.due_at, latest), case when h.due_at <= latest then h.id else 0 end, h.id is not null
    from unnest(queues, priorities, times, ids) l (queue, priority, due_at, id)
    left join lateral (
        select t.due_at, t.id from sluice.due_tickets t
        where t.queue = l.queue and t.priority = l.priority and (t.due_at, t.id) >= (l.due_at, l.id)
        order by t.due_at, t.id limit 1) h on true;
end $$;

-- Drops the spent entries from a page of a process's claims, and returns where it stopped, or null at the end.
create function sluice.prune_claims(by_process integer, after_id bigint) returns bigint
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    last_id bigint;
begin
    with page as (
        select c.* from (select c.ctid as address, c.id, c.jobs, c.tickets, sum(cardinality(c.jobs)) over (order by c.id) as entries
                         from sluice.claim c where c.process = by_process and c.id > after_id and c.args is null order by c.id limit 1000) c
        where c.entries <= 10000),
    looked as materialized (
        select p.address, p.id, p.entries, cardinality(p.jobs) as size, l.jobs, l.tickets
        from page p, lateral (select array_agg(u.job) as jobs, array_agg(u.ticket) as tickets from unnest(p.jobs, p.tickets) u (job, ticket)
                              where exists (select from sluice.node_ticket n where n.job = u.job and n.ticket = u.ticket offset 0)) l),
    deleted as (delete from sluice.claim c where c.ctid = any(array(select l.address from looked l where l.jobs is null))),
    shortened as (
        update sluice.claim c set (jobs, tickets) = (select l.jobs, l.tickets from looked l where l.id = c.id)
        where c.ctid = any(array(select l.address from looked l where cardinality(l.jobs) < l.size)))
    select max(l.id) into last_id from looked l having count(*) = 1000 or max(l.entries) > 9000;
    return last_id;
end $$;

-- Ends the claim on a ticket that no job points to. With a pause, a new ticket is due after it, with any changes to its arguments.
create function sluice.end_lone_claim(ticket bigint, pause interval, changes jsonb default '{}') returns void
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    c sluice.claim;
begin
    delete from sluice.claim k where k.tickets[1] = ticket and k.args is not null returning k.* into c;
    if found and pause is not null then
        perform sluice.add_ticket(sluice.next_ticket(), c.queue, 1, now() + pause, c.args || changes);
    end if;
end $$;
