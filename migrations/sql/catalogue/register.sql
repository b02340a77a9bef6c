-- What processes publish of their workers.

create function sluice.change_catalogue() returns void
language sql
begin atomic
    update sluice.catalogue set version = version + 1, served_version = version + 1;
    select sluice.wake('catalogue', false);
end;

create function sluice.terms_id(wanted jsonb) returns integer
language plpgsql as $$
begin
    insert into sluice.terms (spec) select wanted where not exists (select from sluice.terms t where t.spec = wanted)
    on conflict do nothing;
    return (select t.id from sluice.terms t where t.spec = wanted);
end $$;

-- The union of two sets of tenants, in order. An empty one stands for all, and null for none.
create function sluice.unite(these text[], those text[]) returns text[]
language sql immutable
return case when these = '{}' or those = '{}' then '{}' else (select array_agg(distinct t order by t) from unnest(these || those) t) end;

-- The tenants for which processes serve a worker's capability, or null if none does.
create function sluice.served_tenants(worker_name text, capability_name text) returns text[]
language plpgsql stable as $$
declare
    served text[];
    more   text[];
begin
    for more in select s.tenants from sluice.serving s where s.capability = capability_name and s.worker = worker_name loop
        served := sluice.unite(served, more);
    end loop;
    return served;
end $$;

-- Puts what processes serve in the catalogue, which the caller has locked, and returns how many
-- offers that was. One that someone else has locked, as a retirement does, is left to the release pass.
create function sluice.publish_offers(served sluice.serving[]) returns integer
language plpgsql as $$
declare
    published integer;
begin
    with wanted as materialized (
        select s.worker, s.capability, s.backend, s.priority,
               exists (select from sluice.offer o where (o.worker, o.capability) = (s.worker, s.capability) for no key update skip locked)
                   or not exists (select from sluice.offer o where (o.worker, o.capability) = (s.worker, s.capability) offset 0) as free
        from unnest(served) s),
    put_off as (insert into sluice.changed_offer (worker, capability) select w.worker, w.capability from wanted w where not w.free)
    insert into sluice.offer as o (worker, capability, backend, tenants, priority)
    select w.worker, w.capability, w.backend, sluice.served_tenants(w.worker, w.capability), w.priority from wanted w where w.free
    on conflict (worker, capability) do update
    set backend = excluded.backend, tenants = sluice.unite(o.tenants, excluded.tenants), priority = excluded.priority, absent_for = '0';
    get diagnostics published = row_count;
    return published;
end $$;

-- Adds a process, and publishes what it serves and declares. One that registers anew, having been declared dead, is not fresh.
-- Only the last argument has a default, since a node of schema 12 or 13 calls it with the first five, and must fail.
create function sluice.register(
    node_name text, lease interval, offers jsonb, capabilities jsonb, fresh boolean, declarer_id bigint, retention jsonb, schedules jsonb,
    limits jsonb default '{}')
returns integer
language plpgsql as $$
#variable_conflict use_variable
declare
    process_id integer;
begin
    if capabilities <> '[]' or limits <> '{}' or offers @? '$[*].limit' then
        -- Waits out the starts that have not seen the new limits.
        perform pg_advisory_xact_lock(1397511491, 0);
    end if;
    perform sluice.change_catalogue();
    perform sluice.evict_pull_workers(array(select o ->> 'worker' from jsonb_array_elements(offers) o where o ->> 'backend' <> sluice.pull_backend()));
    declarer_id := sluice.declare(declarer_id, node_name, offers, capabilities, retention, schedules, limits);
    insert into sluice.process as p (node, lease, declarer, steady_since)
    values (node_name, lease, declarer_id, case when fresh then '-infinity' else now() end) returning p.id into process_id;
    insert into sluice.serving (process, worker, capability, backend, diverted, tenants, priority, concurrency, terms, weight, node)
    select process_id, o.worker, o.capability, o.backend, coalesce(o.diverted, '{}'), coalesce(o.tenants, '{}'), o.priority, o.concurrency,
           sluice.terms_id(o.terms), coalesce(o.weight, 1), node_name
    from jsonb_to_recordset(offers)
        o (worker text, capability text, backend text, diverted jsonb, tenants text[], priority bigint, concurrency integer, terms jsonb,
           weight integer);
    -- A new outage.wait holds for an outage that has begun.
    update sluice.health h set waits_until = h.down_since + o.outage_wait * interval '1 microsecond'
    from (select distinct * from jsonb_to_recordset(offers) o (worker text, outage_wait bigint)) o
    where h.worker = o.worker and h.down_since is not null and o.outage_wait is not null;
    perform sluice.publish_offers(array(select s from sluice.serving s where s.process = process_id));
    return process_id;
end $$;

-- A draining process keeps its lease, but is no longer routed to.
create function sluice.withdraw(process_id integer) returns void
language plpgsql as $$
begin
    perform sluice.change_catalogue();
    update sluice.process p set draining = true where p.id = process_id;
    perform sluice.remember_processes(array[process_id], died => false);
    delete from sluice.serving s where s.process = process_id;
end $$;
