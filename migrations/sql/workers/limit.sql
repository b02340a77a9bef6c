-- What stands between a worker and a start: its limit, which is a key of the limiter, and its breaker.

-- How many more attempts the worker's limit lets start. Null without a limit.
create function sluice.worker_room(worker_name text) returns bigint
language plpgsql stable as $$
begin
    return (select greatest(0, sluice.free_room('sluice:worker', l.worker)) from sluice.declared_limit l where l.worker = worker_name);
end $$;

-- Whether a start on the worker needs the worker's lock, because its breaker is open.
create function sluice.is_guarded(worker_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.health h where h.worker = worker_name and h.waits_until > now());
end $$;

-- Those of the given jobs that the worker's breaker lets through, with it and the jobs locked.
create function sluice.admit_to_worker(by_process integer, worker_name text, ids bigint[]) returns bigint[]
language plpgsql as $$
declare
    h sluice.health;
begin
    select * into h from sluice.health k where k.worker = worker_name and k.waits_until > now();
    if not found then
        return ids;
    end if;
    return array(select j.id from sluice.job j where j.id = any(ids) and h.prober = by_process and j.id = coalesce(h.probe_job, j.id)
                 order by j.priority, j.due_at limit 1);
end $$;

-- Takes an attempt that is about to start as the worker's probe, if one is awaited. Should it outlast 25 seconds, the next may go.
create function sluice.note_probe(by_process integer, worker_name text, ids bigint[], moment timestamptz) returns void
language plpgsql as $$
begin
    update sluice.health h
    set prober = null, probe_job = ids[1], probing_until = moment + interval '25 seconds', next_probe_at = moment + interval '25 seconds'
    where h.worker = worker_name and h.prober = by_process and cardinality(ids) > 0;
end $$;

-- Counts the jobs that are under way on a worker against its new limit. One that someone has locked counts as a debt meanwhile.
create function sluice.count_on_worker(worker_name text) returns void
language plpgsql as $$
declare
    locked bigint[] := sluice.count_under_way(by_worker => true, ids => array(
        select j.id
        from (select c.job_id from sluice.claims c
              union all
              (select (t.args -> 'job')::bigint from sluice.usable_tickets t where t.queue = sluice.queue('tend', worker_name) limit 100000)) t
        cross join lateral (select j.id from sluice.job j where j.id = t.job_id and j.worker = worker_name offset 0) j));
begin
    with owed as (insert into sluice.limit_debt select unnest(locked), worker_name on conflict do nothing returning worker)
    insert into sluice.limit_change (at, name, key, used) select 'infinity', 'sluice:worker', o.worker, count(*) from owed o group by o.worker;
end $$;

-- Moves a page of debts to the rows of their jobs, or drops them if those are no longer under way.
create function sluice.settle_debts() returns void
language plpgsql as $$
declare
    ids    bigint[] := array(select d.job_id from sluice.limit_debt d where d.job_id > 0 order by d.job_id limit sluice.page_size());
    locked bigint[];
begin
    if ids <> '{}' then
        locked := sluice.count_under_way(ids, by_worker => true);
        with paid as (delete from sluice.limit_debt d where d.job_id = any(ids) and d.job_id <> all(locked) returning d.worker)
        insert into sluice.limit_change (name, key, used) select 'sluice:worker', p.worker, -count(*) from paid p group by p.worker;
    end if;
end $$;
