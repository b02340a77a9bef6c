-- A retirement may be part of an application's transaction, so it locks only the worker's own offers, which no
-- node waits for. It leaves a row in changed_offer, from which the release pass does the rest.

-- Removes from the catalogue what no live node serves of a worker: of the capability named, or of all.
create function sluice.forget(worker_name text, capability_name text) returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    names   text[] := case when capability_name is null then array(select o.capability from sluice.offer o where o.worker = worker_name)
                           else array[capability_name] end;
    changed text[];
begin
    with narrowed as (
        update sluice.offer o set tenants = sluice.served_tenants(o.worker, o.capability), absent_for = '0'
        where o.worker = worker_name and o.capability = any(names) and o.tenants <> sluice.served_tenants(o.worker, o.capability)
        returning o.capability)
    select array(select n.capability from narrowed n) into changed;
    with removed as (
        delete from sluice.offer o
        where o.worker = worker_name and o.capability = any(names)
          and not exists (select from sluice.live_serving s where s.worker = o.worker and s.capability = o.capability)
        returning o.capability)
    insert into sluice.changed_offer (worker, capability)
    select worker_name, c.name from (select r.capability from removed r union select unnest(changed)) c (name);
    if not found then
        return false;
    end if;
    delete from sluice.limit_pause p
    where p.ctid = (select k.ctid from sluice.limit_pause k where (k.name, k.key) = ('sluice:worker', worker_name) for update skip locked)
      and not exists (select from sluice.offer o where o.worker = worker_name);
    perform sluice.wake('held', false);
    return true;
end $$;

create function sluice.retire(worker text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    -- This waits for a node that is just registering the worker, and the next statement sees that node.
    perform from sluice.offer o where o.worker = retire.worker order by o.capability for no key update;
    if not found then
        return false;
    elsif not sluice.forget(worker, null) then
        raise object_in_use using message = format(
            'worker %L is served by a live node: take it out of that node''s configuration, or stop the node', worker);
    end if;
    perform sluice.record_act('retire', 'worker', worker);
    return true;
end $$;
comment on function sluice.retire is
    'Removes a worker that no live node serves, so that jobs stop waiting for it. Returns whether there was one.';

-- Discards up to room of the orders to stop a retired offer's outside work, and returns how many.
create function sluice.discard_abandons(worker_name text, capability_name text, room integer) returns integer
language plpgsql as $$
declare
    ids bigint[] := array(
        select t.id from sluice.due_tickets t
        where t.queue = sluice.queue('tend', worker_name) and t.args ->> 'step' = 'abandon' and t.args ->> 'capability' = capability_name
        limit room);
begin
    perform sluice.discard_tickets(ids);
    return cardinality(ids);
end $$;

-- Completes a page of the changes to offers: it tells the nodes, clears up after a
-- retired offer, and publishes one that a node has begun to serve meanwhile.
create function sluice.complete_offers() returns integer
language plpgsql as $$
declare
    room   integer := sluice.page_size();
    moved  integer := 0;
    change sluice.changed_offer;
    used   integer;
begin
    perform from sluice.catalogue where exists (select from sluice.changed_offer o where o.id > 0) for no key update skip locked;
    if not found then
        return 0;
    end if;
    for change in select * from sluice.changed_offer o order by o.id limit room / 10 loop
        exit when room <= 0;
        delete from sluice.changed_offer o where o.id = change.id;
        if exists (select from sluice.live_serving s where s.capability = change.capability and s.worker = change.worker) then
            moved := moved + sluice.publish_offers(array(
                select s from sluice.serving s
                where s.capability = change.capability and s.worker = change.worker order by s.process desc limit 1));
            continue;
        end if;
        moved := moved + 1;
        continue when exists (select from sluice.offer o where (o.worker, o.capability) = (change.worker, change.capability));
        used := sluice.discard_abandons(change.worker, change.capability, room);
        if not exists (select from sluice.offer o where o.worker = change.worker) then
            delete from sluice.health h where h.worker = change.worker;
            select used + count(sluice.forget_tenant(s.t)) into used
            from (select t from sluice.tenant_health t where t.worker = change.worker limit room for update skip locked) s;
        end if;
        room := room - used;
        insert into sluice.changed_offer (worker, capability) select change.worker, change.capability where room <= 0;
    end loop;
    perform sluice.change_catalogue() where moved > 0;
    return moved;
end $$;

create view sluice.absent_offer as
select o.ctid as address, o.worker, o.capability, o.absent_for, o.noticed_at from sluice.offer o
where case when exists (select from sluice.serving s where (s.capability, s.worker, s.tenants) = (o.capability, o.worker, o.tenants) offset 0)
           then false else o.tenants is distinct from sluice.served_tenants(o.worker, o.capability) end;
comment on view sluice.absent_offer is
    'Private: the offers that no process serves, for some or all of their tenants.';

-- Counts the time in which nodes ran without serving a worker, or some of its tenants, and forgets that after an hour.
create function sluice.retire_absent() returns void
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    perform sluice.forget(p.worker, p.capability)
    from (select a.worker, a.capability from sluice.absent_offer a where a.absent_for >= interval '1 hour'
          limit sluice.page_size() / 2 for no key update skip locked) p;

    update sluice.offer o
    set absent_for = o.absent_for + least(greatest(now() - o.noticed_at, '0'), interval '30 seconds'), noticed_at = now()
    where o.ctid = any(array(
        select a.address from sluice.absent_offer a where a.noticed_at not between now() - interval '10 seconds' and sluice.horizon()
        order by a.noticed_at limit 4 * sluice.page_size() for no key update skip locked));
end $$;
