-- A probe is a real job, started while its worker's breaker is open. One process at a time has the turn
-- to start one. A time over a minute ahead was set by a clock that was wrong, and binds nobody.

-- How probing stands for a process:
--   queued  it has the turn, and the job is at the head of the worker's queue
--   fresh   it has the turn, for the next job that it routes there
--   due     the turn may be taken
--   early   it may be taken for a job or a tenant that has not missed, since so few have that the fault may be theirs
create function sluice.probe_state(h sluice.health, by_process integer) returns text
language plpgsql stable as $$
begin
    return case
        when h.waits_until > now() is not true then null
        -- The probe is over and has told nothing: it was cancelled or interrupted, or its answer was lost with its node.
        when h.prober is null and exists (
            select from sluice.job j
            where j.id = h.probe_job and (j.state in ('cancelled', 'succeeded') or j.state = 'queued' and j.terms is not null)) then 'due'
        when h.probing_until between now() and now() + interval '1 minute'
            then case when h.prober = by_process then case when h.probe_job is null then 'fresh' else 'queued' end end
        when h.next_probe_at not between now() and now() + interval '1 minute'
             or exists (select from sluice.probe_request r where r.worker = h.worker) then 'due'
        when cardinality(h.missed_jobs) < 5 or cardinality(h.missed_tenants) < 5 then 'early' end;
end $$;

-- Locks and returns the best job to probe with, from the head of the worker's queue and both ends of the
-- capabilities' queues that wait for it. The best is the least like those that missed, so that no job,
-- tenant or capability keeps the breaker open for all, and then the one with the most time to answer.
-- It is novel if it would tell something that is not yet known. Another capability does while a single one has missed.
create function sluice.choose_probe(h sluice.health, by_process integer, out job_id bigint, out novel boolean)
language plpgsql as $$
declare
    waiting text[] := array(
        select sluice.queue('route', s.capability) from sluice.serving s
        where s.worker = h.worker and s.process = by_process and not sluice.has_other_worker(s.capability)
        intersect select unnest(sluice.due_queues()) limit 5);
    missed_capabilities text[] := array(select distinct j.capability from sluice.job j where j.id = any(h.missed_jobs));
begin
    select j.id, cardinality(h.missed_jobs) < 5 and c.new_job or cardinality(h.missed_tenants) < 5 and c.new_tenant
                 or cardinality(missed_capabilities) = 1 and c.new_capability
    into job_id, novel
    from (select t.id, (t.args -> 'job')::bigint as job, t.args ->> 'tenant' <> all(h.missed_tenants) as new_tenant,
                 (t.args -> 'job')::bigint <> all(h.missed_jobs) as new_job, t.args ->> 'capability' <> all(missed_capabilities) as new_capability
          from unnest(waiting || sluice.queue('run', h.worker)) q (name)
          cross join lateral (
              (select * from sluice.due_tickets t where t.queue = q.name order by t.priority, t.due_at limit 500)
              union all
              (select * from sluice.due_tickets t where t.queue = q.name order by t.priority desc, t.due_at desc limit 500)) t
          order by new_tenant desc, new_job desc, new_capability desc, t.args ? 'assigned',
                   (select j.timeout from sluice.job j where j.id = (t.args -> 'job')::bigint) desc nulls first, t.priority, t.due_at offset 0) c
    cross join lateral (
        select j.id from sluice.job j
        where j.id = c.job and j.ticket = c.id and j.state = 'queued'
          and not exists (select from sluice.paused_capability p where p.name = j.capability offset 0)
          and (select h.worker = any(t.live) and by_process = any(t.processes) from sluice.takers t where t.id = j.id)
        for no key update skip locked) j
    limit 1;
end $$;

-- Gives a process the turn, if there is reason to probe, for two seconds.
create function sluice.take_probe_turn(by_process integer, worker_name text) returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    h         sluice.health;
    state     text;
    best      record;
    requested boolean;
begin
    select * into h from sluice.health k where k.worker = worker_name for no key update skip locked;
    state := sluice.probe_state(h, by_process);
    if state in ('due', 'early') is not true then
        return false;
    end if;
    -- A node probes a pull worker for its latest registration.
    best := sluice.choose_probe(h, coalesce(
        (select max(s.process) from sluice.serving s where s.worker = worker_name and s.backend = sluice.pull_backend()), by_process));
    if state = 'early' and best.novel is not true then
        return false;
    end if;
    delete from sluice.probe_request r
    where r.worker in (select q.worker from sluice.probe_request q where q.worker = worker_name for update skip locked);
    requested := found;

    -- New jobs are going to another worker, and the few that wait have all missed. If no new one comes, the next turn is theirs.
    if not best.novel and cardinality(h.missed_jobs) < 5 and h.prober is null and not requested
       and sluice.has_other_worker((select j.capability from sluice.job j where j.id = best.job_id)) then
        best.job_id := null;
    end if;
    update sluice.health k
    set prober = by_process, probe_job = best.job_id, probing_until = now() + interval '2 seconds',
        next_probe_at = case when state = 'due' then now() else k.next_probe_at end
    where k.worker = worker_name;
    -- A probe does not wait for its capability's turn. Its start still needs room.
    perform sluice.issue(array[j.id], worker_name, exists (select from sluice.capability c where c.name = j.capability and c.limited))
    from sluice.job j where j.id = best.job_id;
    return true;
end $$;

create function sluice.probe(worker text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.check_worker(worker);
    if not exists (select from sluice.health h where h.worker = probe.worker and h.waits_until > now()) then
        return false;
    end if;
    insert into sluice.probe_request values (probe.worker) on conflict do nothing;
    perform sluice.record_act('probe', 'worker', worker) where found;
    perform sluice.wake('catalogue', false);
    return true;
end $$;
comment on function sluice.probe is
    'Has the next waiting job try a worker whose breaker is open, at once. Returns false if it is not open.';
