create view sluice.broken_jobs as
select j.id from sluice.job j
where j.state in ('queued', 'running', 'awaiting')
  and (not coalesce((select t.usable and t.created_at <= sluice.horizon() from sluice.tickets t where t.id = j.ticket), false)
       and (j.ticket is null or j.ticket not in (select unnest(c.tickets) from sluice.claim c))
       and not exists (select from sluice.pulled_attempt a where a.ticket = j.ticket and a.job_id = j.id offset 0)
       or j.terms is not null and j.state <> 'running' and j.step <> 'expire'
          and sluice.has_lost_its_worker(j.id));
comment on view sluice.broken_jobs is
    'Private: unfinished jobs that have no sound ticket, or have lost their worker.';

-- Looks through the next page of open jobs for those whose ticket is missing or finalised,
-- whose worker was retired, or whose dates are ahead of the clock. It returns where it stopped, or nulls at the end.
create function sluice.repair(inout after_capability text, inout after_id bigint, out repaired integer)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    ids   bigint[];
    names text[];
    ahead bigint[];
begin
    select array_agg(p.id), array_agg(p.capability), array_agg(p.id) filter (where p.written > sluice.horizon()) into ids, names, ahead from (
        select j.id, j.capability, greatest(j.created_at, j.started_at) as written from sluice.job j
        where j.finished_at is null and (j.capability, j.id) > (coalesce(after_capability, ''), coalesce(after_id, 0))
        order by j.capability, j.id limit 1000) p;
    after_capability := names[1000];
    after_id := ids[1000];

    ids := array(select j.id from sluice.job j
                 where j.id = any(ahead || array(select b.id from sluice.broken_jobs b where b.id = any(ids)))
                 order by j.capability, j.id limit sluice.page_size() for no key update skip locked);
    if cardinality(ids) = sluice.page_size() then
        select j.capability, j.id into after_capability, after_id from sluice.job j where j.id = ids[sluice.page_size()];
    end if;
    repaired := case when ids = '{}' then 0 else sluice.redate_jobs(ids) end;
    ids := array(select b.id from sluice.broken_jobs b where b.id = any(ids));
    perform sluice.interrupt(ids, 'its ticket was lost', null);
    repaired := repaired + cardinality(ids);
end $$;

-- Empties a page of the queues of workers that no live node serves. A job that never
-- started there is routed afresh; one that did waits for its worker.
-- It searches the gaps between the names of the queues that are served, and so passes none of their spent tickets.
create function sluice.unstrand() returns integer
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    version bigint := (select c.version from sluice.catalogue c);
    served  text[] := array(select distinct sluice.queue('run', s.worker) from sluice.serving s order by 1);
    fresh   bigint[];
    begun   bigint[];
begin
    select coalesce(array_agg(s.id) filter (where s.afresh), '{}'), coalesce(array_agg(s.id) filter (where not s.afresh), '{}')
    into fresh, begun from (
        select j.id, j.afresh from unnest('run'::text || served, served || 'ruo'::text) gap (after, before)
        cross join lateral (select t.id, t.args from sluice.due_tickets t where t.queue > gap.after and t.queue < gap.before offset 0) t
        cross join lateral (
            select j.id, j.terms is null or sluice.has_lost_its_worker(j.id) as afresh
            from sluice.job j
            where j.id = (t.args -> 'job')::bigint and j.ticket = t.id and j.state = 'queued' for no key update skip locked) j
        limit sluice.page_size()) s;
    perform sluice.issue(fresh);
    perform sluice.hold_unserved(begun, version);
    return cardinality(fresh) + cardinality(begun);
end $$;
