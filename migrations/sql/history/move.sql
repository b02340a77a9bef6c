-- A job is in sluice.job or in sluice.history, and one statement moves it, so any one statement sees it just once.
-- A plain success moves as it ends, and any other end in the next sweep. What changes an ended job's state moves it back first.

create view sluice.any_job as
select id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
       has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
       order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
       journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags,
       ended_as, due_at, ticket, step, hold, slot, terms, held_version, asked, has_turn, interrupted, reported,
       misses, in_progress_since, met_to, stops
from sluice.job
union all
select id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
       has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
       order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
       journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags,
       state, run_at, null, null, null, null, null, null, null, false, false, false,
       0, null, null, null
from sluice.history;
comment on view sluice.any_job is
    'Private: every kept job, live or in the history.';

-- Moves jobs that are locked for update to the history, and returns them. One that has yet to end succeeds on the way,
-- with the output that has its id. They go in the order given: the indexes fill their pages best by id.
create function sluice.archive(addresses tid[], outputs jsonb default null) returns bigint[]
language plpgsql as $$
declare
    -- An index stores equal times once.
    moment timestamptz := clock_timestamp();
    ids    bigint[];
begin
    with moved as (delete from sluice.job j using unnest(addresses) a (address) where j.ctid = a.address returning j.*),
    counted as (
        insert into sluice.tally_change (capability, worker, what, count, classes)
        select capability, worker, 'succeeded', count(*), array_agg(sluice.duration_class(clock_timestamp() - started_at))
        from moved where ended_as is null group by capability, worker),
    added as (
        insert into sluice.history (
            id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
            has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
            order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
            journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags)
        select id, created_at, run_at, started_at, coalesce(finished_at, moment), enqueued_event, started_event,
               case when ended_as is null then nextval('sluice.event_id') else succeeded_event end, secret, attempts, assignment, errors, priority,
               has_parents, watched, coalesce(ended_as, 'succeeded'), capability, tenant, worker, backend, node, input,
               case when ended_as is null then coalesce(outputs -> id::text, 'null') else output end, reason,
               case when ended_as is not null then handle end, tried, crashes, key, key_hash, group_key,
               order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
               journal, yielded, yielded_as, awaits, awaits_too, firing, limits, case when limits is not null then holding end, tags
        from moved returning id)
    select array_agg(a.id) into ids from added a;
    return ids;
end $$;

-- Moves a page of ended jobs to the history, and says whether there may be more. It passes over
-- those that someone has locked, such as the parents that a producer's open transaction names.
create function sluice.archive_page() returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    page       constant integer := 4 * sluice.page_size();
    most_bytes constant integer := 8 << 20;
    addresses  tid[] := '{}';
    bytes      bigint := 0;
    job        record;
begin
    for job in
        select j.ctid, j.id, j.start_by, pg_column_size(j.input) + coalesce(pg_column_size(j.output), 0) as size from sluice.job j
        where j.ended_as is not null order by j.ended_as, j.finished_at limit page for update skip locked
    loop
        if job.start_by is not null then
            delete from sluice.start_deadline d where (d.start_by, d.job_id) = (job.start_by, job.id);
        end if;
        addresses := addresses || job.ctid;
        bytes := bytes + job.size;
        exit when bytes >= most_bytes;
    end loop;
    perform sluice.archive(addresses) where addresses <> '{}';
    return cardinality(addresses) = page or bytes >= most_bytes;
end $$;

-- Moves back those of some locked jobs that are in the history. They are still ended.
create function sluice.retrieve(ids bigint[]) returns void
language plpgsql set enable_seqscan = off as $$
begin
    with moved as (delete from sluice.history h where h.id = any(ids) returning h.*)
    insert into sluice.job (
        due_at, ended_as,
        id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
        has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
        order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
        journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags)
    overriding system value
    select run_at, state,
           id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
           has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
           order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
           journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags
    from moved;
end $$;
