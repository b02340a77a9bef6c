-- Whatever ends a job or an attempt appends a change, in the same transaction. So the counts commit with what
-- they count, and no transition waits for another's row. Nodes fold the changes into the tallies.

-- Each class of durations is 5% wider than the one before. Package inspect has the inverse.
create function sluice.duration_class(took interval) returns smallint
language sql immutable
return floor(20 * ln(greatest(date_part('epoch', took) * 1e6, 1)))::smallint;

-- Success is not among them, since it leaves no row in sluice.event.
create function sluice.is_counted(event_type text) returns boolean
language sql immutable
return event_type in ('faulted', 'cancelled', 'declined', 'failed', 'expired', 'errored', 'interrupted');

create function sluice.count_events() returns trigger
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    insert into sluice.tally_change (at, capability, worker, what, count)
    select min(e.at), j.capability, e.worker, e.type, count(*)
    from added e cross join lateral (select j.capability from sluice.job j where j.id = e.job_id offset 0) j
    where sluice.is_counted(e.type) group by j.capability, e.worker, e.type, date_bin('15 s', e.at, 'epoch');
    return null;
end $$;

-- Files locked jobs that have faulted under the kinds of their errors.
create function sluice.note_faults(ids bigint[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    with faulted as materialized (
        select j.id, j.finished_at, j.capability, j.tenant, j.schedule, coalesce(j.reason, '') as reason from sluice.any_job j where j.id = any(ids)),
    noted as (
        insert into sluice.fault (job_id, at, capability, tenant, kind, schedule)
        select f.id, f.finished_at, f.capability, f.tenant, k.kind, f.schedule
        from (select sluice.error_kind(f.reason) as kind, array_agg(f) as jobs from faulted f group by f.reason offset 0) k,
             unnest(k.jobs) f (id bigint, finished_at timestamptz, capability text, tenant text, schedule text, reason text)
        on conflict do nothing returning tenant, capability, kind)
    insert into sluice.fault_change (tenant, capability, kind, jobs)
    select n.tenant, n.capability, n.kind, count(*) from noted n group by 1, 2, 3;
end $$;

-- Takes locked jobs that are replayed, cancelled or deleted out of the faults, if they are there.
create function sluice.forget_faults(ids bigint[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    with forgotten as (delete from sluice.fault f where f.job_id = any(ids) returning f.tenant, f.capability, f.kind)
    insert into sluice.fault_change (tenant, capability, kind, jobs)
    select f.tenant, f.capability, f.kind, -count(*) from forgotten f group by 1, 2, 3;
end $$;

-- Counts a page of the jobs from before there were tallies, newest first, and returns whether to go on at once.
create function sluice.count_old_jobs() returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    page    constant integer := 4 * sluice.page_size();
    old     sluice.uncounted;
    first   bigint;
    faulted bigint[];
begin
    select * into old from sluice.uncounted for update skip locked;
    if not found then
        return false;
    end if;
    select min(j.id), array_agg(j.id) filter (where j.state = 'faulted') into first, faulted
    from (select j.id, j.state from sluice.any_job j where j.id <= old.last_job order by j.id desc limit page) j;
    -- The page waits for a transaction that is replaying or deleting one of its faults.
    if cardinality(faulted) > (select count(*) from (select from sluice.job j where j.id = any(faulted) and j.state = 'faulted' for share skip locked) j)
                            + (select count(*) from (select from sluice.history h where h.id = any(faulted) and h.state = 'faulted' for share skip locked) h) then
        return false;
    end if;
    perform sluice.note_faults(faulted);

    insert into sluice.tally_change (at, capability, worker, what, count, classes)
    select min(h.at), h.capability, h.worker, h.what, count(*), array_agg(h.class) filter (where h.class is not null)
    from (select j.finished_at, j.capability, j.worker, j.state, sluice.duration_class(j.finished_at - j.started_at) from sluice.any_job j
          where j.id between first and old.last_job and j.state = 'succeeded' and coalesce(j.succeeded_event, 0) <= old.last_event
          union all
          select e.at, (select j.capability from sluice.any_job j where j.id = e.job_id limit 1), e.worker, e.type, null from sluice.event e
          where e.job_id between first and old.last_job and e.id <= old.last_event and sluice.is_counted(e.type)) h (at, capability, worker, what, class)
    where h.capability is not null group by h.capability, h.worker, h.what, date_bin('15 s', h.at, 'epoch');

    if exists (select from sluice.any_job j where j.id < first) then
        update sluice.uncounted set last_job = first - 1;
    else
        delete from sluice.uncounted;
    end if;
    return true;
end $$;
