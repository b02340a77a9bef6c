-- A probe is a real job, started while its worker's breaker is open. One process at a time has the turn
-- to start one. A time over a minute ahead was set by a clock that was wrong, and binds nobody.

-- How probing stands for a process:
--   queued  it has the turn, and the job is at the head of the worker's queue
--   fresh   it has the turn, for the next job that it routes there
--   due     the turn may be taken
--   early   it may be taken for a novel job, since the fault may lie with those that have missed
create function sluice.probe_state(h sluice.health, by_process integer) returns text
language plpgsql stable as $$
begin
    return case
        when h.waits_until > now() is not true then null
        -- The probe is over and has told nothing: it was cancelled or interrupted, or its answer was lost with its node.
        when h.prober is null and exists (
            select from sluice.job j
            where j.id = h.probe_job and (j.state in ('cancelled', 'succeeded') or j.state = 'queued' and j.terms is not null)) then 'due'
        when h.probing_until between now() and now() + interval '1 minute' then case
            when h.prober = by_process then case when h.probe_job is null then 'fresh' else 'queued' end
            -- The probe under way may hang for its tenant's sake.
            when h.prober is null and exists (
                select from sluice.tenant_health t
                where (t.worker, t.tenant) = (h.worker, (select j.tenant from sluice.job j where j.id = h.probe_job))) then 'early' end
        when h.next_probe_at not between now() and now() + interval '1 minute'
             or exists (select from sluice.probe_request r where r.worker = h.worker) then 'due'
        else 'early' end;
end $$;

-- A node probes a pull worker for its latest registration.
create function sluice.prober_for(worker_name text, by_process integer) returns integer
language plpgsql stable as $$
begin
    return coalesce((select max(s.process) from sluice.serving s where s.worker = worker_name and s.backend = sluice.pull_backend()), by_process);
end $$;

-- The queues whose jobs wait for a stopped worker.
create function sluice.waiting_queues(worker_name text, by_process integer) returns text[]
language plpgsql stable as $$
begin
    return array(
        select sluice.queue('route', s.capability) from sluice.serving s
        where s.worker = worker_name and s.process = by_process and not sluice.has_other_worker(s.capability)
        intersect select unnest(sluice.due_queues())) || sluice.queue('run', worker_name);
end $$;

create function sluice.could_probe(job_id bigint, worker_name text, by_process integer) returns boolean
language plpgsql stable as $$
begin
    return exists (
        select from sluice.takers t
        where t.id = job_id and worker_name = any(t.live) and by_process = any(t.processes) and not sluice.holds_tenant(worker_name, t.tenant)
          and not exists (select from sluice.paused_capability p where p.name = t.capability offset 0));
end $$;

-- A job of a tenant that has not missed, from those that are held under the limits of a worker's capabilities and so have no ticket.
-- It takes one step of the index for each tenant.
create function sluice.seek_held_probe(worker_name text, by_process integer) returns bigint
language plpgsql stable as $$
begin
    return (
        with recursive head (capability, tenant, id) as (
            select s.capability, '', null::bigint from sluice.serving s where s.worker = worker_name and s.process = by_process
            union all
            select head.capability, j.tenant, j.id from head cross join lateral (
                select w.tenant, w.job_id as id from sluice.limit_line w where w.key = head.capability and w.tenant > head.tenant
                order by w.tenant, w.place limit 1) j)
        select f.id from (select * from head where head.id is not null limit 1000) f
        where case when not exists (select from sluice.tenant_health k where (k.worker, k.tenant) = (worker_name, f.tenant))
              then sluice.could_probe(f.id, worker_name, by_process) and not sluice.has_other_worker(f.capability) end limit 1);
end $$;

-- Looks through the next page of the jobs that wait for a stopped worker, for one whose tenant has not missed.
-- It returns where to go on, which is the same page if it has found one, and null at the end.
create function sluice.seek_probe(by_process integer, worker_name text, inout after jsonb, out job_id bigint)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    page_size constant integer := 5000;
    prober    integer := sluice.prober_for(worker_name, by_process);
    queues    text[] := array(select q from unnest(sluice.waiting_queues(worker_name, prober)) q where q >= coalesce(after ->> 0, '') order by q limit 2);
    place     jsonb := case when after ->> 0 = queues[1] then after end;
    page_end  jsonb;
begin
    with page as materialized (
        select t.id, t.priority, t.due_at, t.args from sluice.due_tickets t
        where t.queue = queues[1] and (t.priority, t.due_at, t.id) > (
            coalesce((place -> 1)::smallint, 0::smallint), coalesce((place ->> 2)::timestamptz, now()), coalesce((place -> 3)::bigint, 0))
        order by t.priority, t.due_at, t.id limit page_size)
    select (select f.id
            from (select min((p.args -> 'job')::bigint) as id, p.args ->> 'tenant' as tenant from page p group by p.args ->> 'tenant', p.args ->> 'capability') f
            where case when not exists (select from sluice.tenant_health k where (k.worker, k.tenant) = (worker_name, f.tenant))
                  then sluice.could_probe(f.id, worker_name, prober) end limit 1),
           (select jsonb_build_array(queues[1], p.priority, p.due_at, p.id) from page p offset page_size - 1)
    into job_id, page_end;
    if job_id is null then
        after := coalesce(page_end, case when queues[2] is not null then jsonb_build_array(queues[2]) end);
        job_id := case when after is null then sluice.seek_held_probe(worker_name, prober) end;
    end if;
end $$;

-- Locks and returns the best job to probe with, from the one that was sought and both ends of a few of the queues that
-- wait for the worker. The best is the least like those that missed, so that no job,
-- tenant or capability keeps the breaker open for all, and then the one with the most time to answer.
-- It is novel if it would tell something that is not yet known. A tenant that has not missed always does. With no probe
-- under way, so does another job while few have missed, and another capability while a single one has.
create function sluice.choose_probe(h sluice.health, by_process integer, sought bigint, under_way boolean, out job_id bigint, out novel boolean)
language plpgsql as $$
declare
    waiting text[] := sluice.waiting_queues(h.worker, by_process);
    missed_capabilities text[] := array(select distinct j.capability from sluice.any_job j where j.id = any(h.missed_jobs));
begin
    select j.id, case when c.tenant_missed_at is null then true
                      when under_way then false
                      else c.new_job and cardinality(h.missed_jobs) < 5 or c.new_capability and cardinality(missed_capabilities) = 1 end
    into job_id, novel
    from (select t.id, (t.args -> 'job')::bigint as job,
                 (select k.missed_at from sluice.tenant_health k where (k.worker, k.tenant) = (h.worker, t.args ->> 'tenant')) as tenant_missed_at,
                 (t.args -> 'job')::bigint <> all(h.missed_jobs) as new_job, t.args ->> 'capability' <> all(missed_capabilities) as new_capability
          from (select t.id, t.args, t.priority, t.due_at from unnest(waiting[cardinality(waiting) - 5:]) q (name)
                cross join lateral (
                    (select * from sluice.due_tickets t where t.queue = q.name order by t.priority, t.due_at limit 500)
                    union all
                    (select * from sluice.due_tickets t where t.queue = q.name order by t.priority desc, t.due_at desc limit 500)) t
                union all
                select j.ticket, jsonb_build_object('job', j.id, 'tenant', j.tenant, 'capability', j.capability), j.priority, j.due_at
                from sluice.job j where j.id = sought and j.due_at <= now()) t
          order by tenant_missed_at nulls first, new_job desc, new_capability desc, t.args ? 'assigned',
                   (select j.timeout from sluice.job j where j.id = (t.args -> 'job')::bigint) desc nulls first, t.priority, t.due_at offset 0) c
    cross join lateral (
        select j.id from sluice.job j
        where j.id = c.job and (j.ticket = c.id and j.state = 'queued' or j.id = sought and j.hold = 'room')
          and sluice.could_probe(j.id, h.worker, by_process)
        for no key update skip locked) j
    limit 1;
end $$;

-- Gives a process the turn, if there is reason to probe, for two seconds. Sought is what sluice.seek_probe has found, if anything.
create function sluice.take_probe_turn(by_process integer, worker_name text, sought bigint) returns boolean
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
    best := sluice.choose_probe(h, sluice.prober_for(worker_name, by_process), sought,
                                under_way => (state = 'early' and h.probing_until > now()) is true);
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
    if not exists (select from sluice.health h where h.worker = probe.worker and h.waits_until > now())
       and not exists (select from sluice.tenant_health t where t.worker = probe.worker and t.waits_until > now()) then
        return false;
    end if;
    insert into sluice.probe_request values (probe.worker) on conflict do nothing;
    perform sluice.record_act('probe', 'worker', worker) where found;
    perform sluice.wake('catalogue', false);
    return true;
end $$;
comment on function sluice.probe is
    'Has the next waiting job try a worker whose breaker is open, or one job of each tenant that is held for it, at once. Returns false if there is neither.';
