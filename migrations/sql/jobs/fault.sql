-- What follows a fault, in the transaction that records it.

-- Adds the jobs that on_fault asks for. A job that was itself added for a fault gets none, nor do its descendants, so there is no loop.
-- The limit on input is not applied, since a refusal would undo the fault.
create function sluice.add_fault_jobs(ids bigint[]) returns void
language plpgsql as $$
declare
    fault    record;
    r        sluice.job_request;
    requests sluice.job_request[] := '{}';
    added    bigint[];
begin
    for fault in
        select j.id, j.capability, j.tenant, j.key, j.reason, j.tags, c.on_fault from sluice.job j
        cross join lateral (select c.on_fault from sluice.capability c where c.name = j.capability offset 0) c
        where j.id = any(ids) and j.fault_of is null and j.follows_fault is null and c.on_fault is not null order by j.id
    loop
        r.capability := fault.on_fault;
        r.tenant := fault.tenant;
        r.tags := fault.tags;
        r.priority := 2;
        r.input := jsonb_build_object('id', fault.id, 'capability', fault.capability, 'tenant', fault.tenant, 'key', fault.key,
                                      'cause', (select v.cause from sluice.jobs v where v.id = fault.id), 'reason', fault.reason);
        requests := requests || r;
    end loop;
    if cardinality(requests) > 0 then
        added := array(select a.id from sluice.add_checked(requests, null, false) a);
        update sluice.job j
        set (fault_of, traceparent, tracestate) = (select f.id, f.traceparent, f.tracestate from sluice.job f where f.id = (j.input -> 'id')::bigint)
        where j.id = any(added);
    end if;
end $$;
