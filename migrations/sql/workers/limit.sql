-- A worker's limit holds over the whole cluster, because each start is counted under the worker's lock.

create view sluice.used_slot as
select s.worker, s.job_id from sluice.worker_slot s
where exists (select from sluice.job j
              where j.id = s.job_id and j.worker = s.worker and (j.state in ('running', 'awaiting') or j.interrupted) offset 0);
comment on view sluice.used_slot is
    'Private: the jobs that are under way on a worker whose concurrency is limited.';

-- How many more attempts the worker's limit lets start at a moment. Null without a limit.
create function sluice.worker_room(worker_name text, moment timestamptz) returns bigint
language plpgsql stable as $$
begin
    return (select greatest(0, least(
                l.concurrency - (select count(*) from sluice.used_slot s where s.worker = l.worker),
                l.rate - (select coalesce(sum(r.jobs), 0) from sluice.worker_start r
                          where r.worker = l.worker and r.at > moment - l.rate_period and r.at < moment + l.rate_period)))
            from sluice.declared_limit l where l.worker = worker_name);
end $$;

-- Whether a start on the worker needs the worker's lock.
create function sluice.is_guarded(worker_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.stopped_worker w where w.name = worker_name)
        or exists (select from sluice.declared_limit l where l.worker = worker_name);
end $$;

-- Those of the given jobs that the worker may start now, with it and the jobs locked.
create function sluice.admit_to_worker(by_process integer, worker_name text, ids bigint[], moment timestamptz) returns bigint[]
language plpgsql as $$
declare
    h sluice.health;
begin
    select * into h from sluice.health k where k.worker = worker_name and k.waits_until > now();
    return array(
        select j.id from sluice.job j
        where j.id = any(ids) and not exists (select from sluice.paused_worker p where p.name = worker_name)
          and (h.worker is null or h.prober = by_process and j.id = coalesce(h.probe_job, j.id))
        order by j.priority, j.due_at
        limit least(sluice.worker_room(worker_name, moment), case when h.worker is not null then 1 end));
end $$;

-- Counts attempts that are about to start against the worker's limit, and as its probe if one is awaited.
-- Should that probe outlast 25 seconds, the next may go.
create function sluice.count_starts(by_process integer, worker_name text, ids bigint[], moment timestamptz) returns void
language plpgsql as $$
declare
    l sluice.declared_limit;
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    update sluice.health h
    set prober = null, probe_job = ids[1], probing_until = moment + interval '25 seconds', next_probe_at = moment + interval '25 seconds'
    where h.worker = worker_name and h.prober = by_process;

    select * into l from sluice.declared_limit k where k.worker = worker_name;
    if l.concurrency is not null then
        delete from sluice.worker_slot s
        where s.worker = worker_name and not exists (select from sluice.used_slot u where u.worker = s.worker and u.job_id = s.job_id offset 0);
        insert into sluice.worker_slot select worker_name, unnest(ids) on conflict do nothing;
    end if;
    if l.rate is not null then
        delete from sluice.worker_start r where r.worker = worker_name and r.at <= moment - l.rate_period;
        delete from sluice.worker_start r where r.worker = worker_name and r.at >= moment + l.rate_period;
        insert into sluice.worker_start as r values (worker_name, moment, cardinality(ids))
        on conflict (worker, at) do update set jobs = r.jobs + excluded.jobs;
    end if;
end $$;

-- Gives slots to a worker's jobs that are under way, when its concurrency comes to be limited.
create function sluice.count_under_way(worker_name text) returns void
language plpgsql as $$
begin
    insert into sluice.worker_slot
    select worker_name, j.id
    from (select c.job_id from sluice.claims c
          union all
          (select (t.args -> 'job')::bigint from sluice.usable_tickets t where t.queue = sluice.queue('tend', worker_name) limit 100000)) t
    cross join lateral (select j.id from sluice.job j where j.id = t.job_id and j.worker = worker_name offset 0) j
    on conflict do nothing;
end $$;
