-- Rule 9. A node observes the endings that it decides. Any other leaves a notice in its own transaction, for a node to take.

-- Tells of locked jobs that have just faulted, or whose latest attempts have succeeded or been suspended.
create function sluice.add_notices(ids bigint[], event text, reason text default null) returns void
language plpgsql as $$
#variable_conflict use_variable
begin
    insert into sluice.notice (job_id, at, started_at, attempt, event, capability, tenant, worker, backend, reason)
    select j.id, clock_timestamp(), case when event <> 'faulted' then j.started_at end, j.attempts, event,
           j.capability, j.tenant, j.worker, j.backend, coalesce(reason, '')
    from sluice.any_job j where j.id = any(ids) order by j.id;
end $$;

-- Takes a page of the notices after a given one. That of an attempt is left for a node that has its worker,
-- and so keeps the worker's record, unless none has come for it in five seconds.
create function sluice.take_notices(after bigint, workers text[]) returns setof sluice.notice
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
begin
    return query
    delete from sluice.notice n
    where n.ctid = any(array(
        select k.ctid from sluice.notice k
        where k.id > after
          and (k.event = 'faulted' or k.backend = sluice.pull_backend() or k.worker = any(workers)
               or k.at not between now() - interval '5 seconds' and now() + interval '5 seconds')
        order by k.id limit sluice.page_size() for update skip locked))
    returning n.*;
end $$;
