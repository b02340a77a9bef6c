-- A pull worker's registration is a process without a node. The nodes that hear from the worker renew its lease.

create function sluice.pull_backend() returns text
language sql immutable
return 'sluice:pull';

-- Registers a pull worker, unless that is done, and answers:
--   registered
--   configured  a node has the name, or had it and the worker is not retired
--   full        the caller has too many registrations, or all callers together have. No one of them can fill the room
-- Its attempts reach what it claims for and what its token lists, or with enqueues what that token could enqueue itself.
-- Overrides has the terms of the capabilities that have their own.
create function sluice.register_pull_worker(
    offers jsonb, lease interval, only_capabilities text[], only_tenants text[], enqueues boolean, overrides jsonb = '{}', schedules jsonb = '[]')
returns text
language plpgsql as $$
declare
    worker_name text := offers -> 0 ->> 'worker';
    wanted      jsonb := offers -> 0 -> 'terms';
    share       integer := case when coalesce(only_capabilities, only_tenants) is null then 2000 else 200 end;
    terms       integer;
    process_id  integer;
begin
    if exists (select from sluice.offer o where o.worker = worker_name and o.backend <> sluice.pull_backend()) then
        return 'configured';
    end if;
    -- In the order of sluice.register, so that this and a node that takes the name see each other.
    perform pg_advisory_xact_lock(1397511491, 0) where offers @? '$[*].limit';
    perform from sluice.catalogue for no key update;
    if exists (select from sluice.serving s where s.worker = worker_name and s.backend <> sluice.pull_backend()) then
        return 'configured';
    end if;

    update sluice.process p set renewed_at = now() where p.pull_terms = (select t.id from sluice.terms t where t.spec = wanted);
    if found then
        return 'registered';
    elsif (select count(*) >= 4000 or count(*) filter (where t.spec #> '{pull,caller}' = wanted #> '{pull,caller}') >= share
           from sluice.process p cross join lateral (select t.spec from sluice.terms t where t.id = p.pull_terms offset 0) t) then
        return 'full';
    end if;
    perform sluice.check_pulled_schedule('pull worker ' || worker_name, only_capabilities, s) from jsonb_array_elements(schedules) s;
    terms := sluice.terms_id(wanted);
    insert into sluice.pull_override select terms, o.key, sluice.terms_id(o.value) from jsonb_each(overrides) o on conflict do nothing;
    insert into sluice.pull_reach
    select terms, case when not enqueues then coalesce(only_capabilities, array(select o ->> 'capability' from jsonb_array_elements(offers) o)) end,
           coalesce(only_tenants, case when not enqueues then '{}'::text[] end)
    on conflict do nothing;
    process_id := sluice.register('pull worker ' || worker_name, lease, offers, '[]', false, null, '{}', schedules);
    update sluice.process p set pull_terms = terms where p.id = process_id;
    return 'registered';
end $$;

-- Ends the registrations of pull workers whose names a node is taking. Their attempts go on.
create function sluice.evict_pull_workers(names text[]) returns void
language plpgsql as $$
begin
    delete from sluice.process p
    where p.id in (select s.process from sluice.serving s where s.worker = any(names) and s.backend = sluice.pull_backend());
end $$;

-- The terms on which pull workers have attempts, with one step of the index for each.
create function sluice.terms_at_work() returns integer[]
language plpgsql stable as $$
begin
    return array(
        with recursive at_work (terms) as (
            select min(a.terms) from sluice.pulled_attempt a
            union all
            select (select min(a.terms) from sluice.pulled_attempt a where a.terms > w.terms) from at_work w where w.terms is not null)
        select w.terms from at_work w where w.terms is not null);
end $$;

-- Renews the registrations on the given terms, for which claims have come to a node, and those whose
-- attempts have been heard of. It stores the room that claims have at that node, and returns for each pull worker
-- of the wanted ones how many attempts it has, and its room at other nodes. It reads no other registration.
create function sluice.renew_pull_workers(by_process integer, claimed integer[], rooms jsonb, wanted text[]) returns jsonb
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    heard integer[] := claimed || sluice.terms_at_work();
begin
    update sluice.process p set renewed_at = h.heard_at
    from (select r.id, h.heard_at from sluice.process r
          cross join lateral (select case when r.pull_terms = any(claimed) then now()
              else (select max(a.heard_at) from sluice.pulled_attempt a where a.terms = r.pull_terms) end as heard_at offset 0) h
          where r.pull_terms = any(heard) and r.renewed_at < now() - interval '500 milliseconds' and h.heard_at > r.renewed_at
          for no key update of r skip locked) h
    where p.id = h.id;

    insert into sluice.worker_load (worker, process, running, room)
    select r.key, p.id, 0, r.value::integer from jsonb_each(rooms) r, (select id from sluice.process where id = by_process for key share) p
    order by r.key
    on conflict (worker, process) do update set room = excluded.room;

    return (select jsonb_object_agg(name, jsonb_build_object(
                'running', sluice.count_pulled(name),
                'room', (select sum(l.room) from sluice.worker_load l where l.worker = name and l.process <> by_process)))
            from unnest(wanted) name);
end $$;

create function sluice.count_pulled(worker_name text) returns bigint
language plpgsql stable as $$
begin
    return (select count(*) from sluice.pulled_attempts a
            where a.terms = any(array(select s.terms from sluice.offer o join sluice.serving s using (capability, worker) where o.worker = worker_name)));
end $$;

-- How many attempts a pull worker's instances would run at once: those that they have, and those that they ask for.
create function sluice.pull_capacity(worker_name text) returns bigint
language plpgsql stable as $$
begin
    return greatest(1, sluice.count_pulled(worker_name) + (select coalesce(sum(l.room), 0) from sluice.worker_load l where l.worker = worker_name));
end $$;
