-- Processes and their leases, the catalogue that they publish, and the sweeps
-- that put right what a death or a lost reply leaves behind.

-- +goose Up
-- +goose StatementBegin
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

-- The last explicit declaration wins, and what a declaration leaves out stays as it is.
create function sluice.declare(capability_name text, policy jsonb, limits jsonb) returns void
language plpgsql as $$
#variable_conflict use_variable
begin
    insert into sluice.capability (name) values (capability_name) on conflict do nothing;
    update sluice.capability c set policy = policy where c.name = capability_name and policy is not null;
    update sluice.capability c
    set concurrency = (limits -> 'concurrency')::integer, per_tenant = (limits -> 'per_tenant')::integer,
        rate = (limits -> 'rate')::integer, rate_period = (limits -> 'rate_period')::bigint * interval '1 microsecond',
        fair = limits ? 'fair', gathered_to = case when limits = '{}' then null when c.limited then c.gathered_to else 0 end
    where c.name = capability_name and limits is not null;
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

-- Adds a process and publishes what it serves. One that registers anew, having been
-- declared dead, is not a fresh declaration of its capabilities.
create function sluice.register(node_name text, lease interval, offers jsonb, declared jsonb, fresh boolean) returns integer
language plpgsql as $$
#variable_conflict use_variable
declare
    process_id integer;
begin
    if fresh and declared <> '[]' then
        -- Waits out the starts that have not seen the new limits.
        perform pg_advisory_xact_lock(1397511491, 0);
        perform sluice.declare(d ->> 'name', d -> 'policy', d -> 'limit')
        from (select d from jsonb_array_elements(declared) d order by d ->> 'name') sorted;
    end if;
    perform sluice.change_catalogue();
    insert into sluice.process as p (node, lease, declared, steady_since)
    values (node_name, lease, declared, case when fresh then '-infinity' else now() end) returning p.id into process_id;
    insert into sluice.serving (process, worker, capability, backend, diverted, tenants, priority, concurrency, terms)
    select process_id, o.worker, o.capability, o.backend, coalesce(o.diverted, '{}'), coalesce(o.tenants, '{}'), o.priority, o.concurrency,
           sluice.terms_id(o.terms)
    from jsonb_to_recordset(offers)
        o (worker text, capability text, backend text, diverted jsonb, tenants text[], priority bigint, concurrency integer, terms jsonb);
    insert into sluice.offer as o (worker, capability, backend, tenants, priority)
    select s.worker, s.capability, s.backend, sluice.unite(null, s.tenants), s.priority from sluice.serving s where s.process = process_id
    on conflict (worker, capability) do update
    set backend = excluded.backend, tenants = sluice.unite(o.tenants, excluded.tenants), priority = excluded.priority, absent_for = '0';
    return process_id;
end $$;

-- Renews a lease, and removes the processes that this one can tell are dead. Alive is
-- false if the caller has itself been removed. Doubtful says that a predecessor of the
-- same name has gone quiet but cannot yet be called dead.
create function sluice.renew(process_id integer, take_lock boolean, out alive boolean, out buried text[], out doubtful boolean)
language plpgsql as $$
declare
    me       sluice.process;
    up_since timestamptz;
    dead     integer[];
begin
    update sluice.process p
    set renewed_at = now(), locked = take_lock and pg_try_advisory_lock(1397511493, p.id), unlocked_at = null,
        steady_since = case when p.renewed_at < now() - least(p.lease / 2, interval '2 seconds')
                            then now() else p.steady_since end
    where p.id = process_id returning p.* into me;
    alive := found;
    doubtful := false;
    if not alive then
        return;
    end if;

    insert into sluice.uptime (since) select now() where not exists (select from sluice.uptime) on conflict do nothing;
    up_since := greatest(pg_postmaster_start_time(), (select u.since from sluice.uptime u));

    -- Notes the first sight of a predecessor's free lock. The case keeps it from trying anyone else's.
    update sluice.process p set unlocked_at = now()
    where case when p.id = any(array(select q.id from sluice.process q
                                     where q.id <> me.id and q.node = me.node and q.locked and q.unlocked_at is null
                                       and q.renewed_at between up_since and me.started_at for no key update skip locked))
               then pg_try_advisory_xact_lock(1397511493, p.id) end;

    -- After an outage, of the database or of the judge's own connection, everyone gets a whole
    -- lease to come back. A predecessor whose lock is free gets a second, in case it is reconnecting.
    dead := array(
        select p.id from sluice.process p
        where p.id <> me.id and case
            when greatest(p.renewed_at, up_since, me.steady_since) + p.lease < now() then true
            when p.node = me.node and p.renewed_at between up_since and me.started_at
                 and p.unlocked_at < now() - interval '1 second' then pg_try_advisory_xact_lock(1397511493, p.id)
            else false end);
    if cardinality(dead) > 0 then
        perform from sluice.catalogue for no key update skip locked;
        if found then
            with removed as (
                delete from sluice.process p
                where p.id = any(array(select d.id from sluice.process d
                                       where d.id = any(dead) and d.renewed_at < now() - least(d.lease, interval '1 second')
                                       for update skip locked))
                returning p.node)
            select array_agg(r.node) into buried from removed r;
            perform sluice.change_catalogue();
        end if;
    end if;
    doubtful := exists (select from sluice.process p where p.node = me.node and p.id <> me.id and p.renewed_at < me.started_at);
end $$;

-- A draining process keeps its lease, but is no longer routed to.
create function sluice.withdraw(process_id integer) returns void
language sql
begin atomic
    select sluice.change_catalogue();
    delete from sluice.serving s where s.process = process_id;
    update sluice.process p set draining = true where p.id = process_id;
end;

-- A null period ends the cool-down.
create function sluice.cool(worker_name text, period interval) returns void
language sql
begin atomic
    update sluice.catalogue set version = version + 1;
    select sluice.wake('catalogue', false);
    update sluice.offer o set cooling_until = now() + period where o.worker = worker_name;
end;

-- What a node asks ten times a second. Gone are those of its tickets that were cancelled or taken back.
create function sluice.pulse(working bigint[], out due text[], out version bigint, out release boolean, out gone bigint[])
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off
set plan_cache_mode = force_generic_plan as $$
begin
    due := sluice.due_queues();
    version := (select c.version from sluice.catalogue c);
    release := sluice.release_is_due();
    if cardinality(working) > 0 then
        gone := array(select unnest(working) except select t.id from sluice.tickets t where t.id = any(working));
    end if;
end $$;

-- Gives locked jobs new tickets. If one was running, that attempt is recorded as
-- interrupted, and the ticket takes the event to the attempt's owner. Dead, if given, has the
-- process that died under each job. That also counts while a backend may have been asked
-- about the job, which can kill a node as well. A suspect may only have been waiting its turn,
-- so against one it counts only if the node had said that it was asking.
create function sluice.interrupt(ids bigint[], why text, dead text[]) returns void
language plpgsql as $$
declare
    looping bigint[];
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    insert into sluice.event (job_id, type, attempt, worker, backend, node, reason)
    select j.id, 'interrupted', j.attempts, j.worker, j.backend, j.node, why
    from sluice.job j where j.id = any(ids) and j.state = 'running';

    with cut as (
        update sluice.job j
        set state = case when j.state = 'running' then 'queued' else j.state end, interrupted = j.interrupted or j.state = 'running',
            crashes = case when dead is null then j.crashes
                           else array_remove(j.crashes, dead[array_position(ids, j.id)]) || dead[array_position(ids, j.id)] end
        where j.id = any(ids)
          and (j.state = 'running' or j.step in ('recover', 'check') and (j.asked = j.ticket or not sluice.is_suspect(j.crashes)))
        returning j.id, j.crashes, j.reported)
    select array_agg(c.id) into looping from cut c where cardinality(c.crashes) >= 5 and not c.reported;
    if looping is not null then
        perform sluice.finish(looping, 'faulted', 'crash_loop: five nodes in a row died while running it');
    end if;
    perform sluice.issue(array(select unnest(ids) except select unnest(looping)));
end $$;

-- Takes back a page of claimed tickets, and returns how many, or -1 if someone else has
-- locked all that remain. Without a process, they are those of the dead. With one, they
-- are the given tickets of its own, or all of them.
create function sluice.take_back(process_id integer, only_these bigint[], why text) returns integer
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    claim   record;
    current bigint;
    ids     bigint[] := '{}';
    holders text[];
    taken   integer := 0;
    busy    boolean := false;
begin
    for claim in
        select c.id, c.queue, c.args, coalesce(c.claimant, '') as claimant, (c.args -> 'job')::bigint as job_id from sluice.claims c
        where case when process_id is null then coalesce(c.claimant, '') <> all(array(select p.id::text from sluice.process p))
                   else c.claimant = process_id::text and (only_these is null or array_position(only_these, c.id) > 0) end
    loop
        select j.ticket into current from sluice.job j where j.id = claim.job_id for no key update skip locked;
        if not found and exists (select from sluice.job j where j.id = claim.job_id) then
            busy := true;
            continue;
        end if;
        if current = claim.id then
            ids := ids || claim.job_id;
            holders := holders || claim.claimant;
        elsif exists (select from sluice.tickets t where t.id = claim.id) then
            perform sluice.discard_tickets(array[claim.id]);
            if claim.args ->> 'step' = 'abandon' then
                perform sluice.add_tickets(array[(sluice.next_ticket(), claim.queue, 1, now(), claim.args)::sluice.ticket]);
            end if;
        end if;
        taken := taken + 1;
        exit when taken = 200;
    end loop;
    perform sluice.interrupt(ids, why, case when process_id is null then holders end);
    return case when busy and taken = 0 then -1 else taken end;
end $$;

create view sluice.broken_jobs as
select j.id from sluice.job j
where j.state in ('queued', 'running', 'awaiting')
  and (not coalesce((select t.usable from sluice.tickets t where t.id = j.ticket), false)
       or j.terms is not null and j.state <> 'running' and j.step <> 'expire'
          and not sluice.is_catalogued(j.worker, j.capability, j.tenant));

-- Looks through the next page of open jobs for those whose ticket is missing or finalised,
-- or whose worker was retired. It returns where it stopped, or nulls at the end.
create function sluice.repair(inout after_capability text, inout after_id bigint, out repaired integer)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    ids   bigint[];
    names text[];
begin
    select array_agg(p.id), array_agg(p.capability) into ids, names from (
        select j.id, j.capability from sluice.job j
        where j.finished_at is null and (j.capability, j.id) > (coalesce(after_capability, ''), coalesce(after_id, 0))
        order by j.capability, j.id limit 1000) p;
    after_capability := names[1000];
    after_id := ids[1000];

    ids := array(select j.id from sluice.job j
                 where j.id = any(array(select b.id from sluice.broken_jobs b where b.id = any(ids))) for no key update skip locked);
    ids := array(select b.id from sluice.broken_jobs b where b.id = any(ids));
    perform sluice.interrupt(ids, 'its ticket was lost', null);
    repaired := cardinality(ids);
end $$;

-- Empties a page of the queues of workers that no live node serves. A job that never
-- started there is routed afresh; one that did waits for its worker.
create function sluice.unstrand() returns integer
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    version bigint := (select c.version from sluice.catalogue c);
    absent  text[] := array(
        select q from unnest(sluice.due_queues()) q where q like 'run\_%'
        except select sluice.queue('run', s.worker) from sluice.serving s);
    fresh   bigint[];
    begun   bigint[];
begin
    select coalesce(array_agg(s.id) filter (where s.afresh), '{}'), coalesce(array_agg(s.id) filter (where not s.afresh), '{}')
    into fresh, begun from (
        select j.id, j.afresh from sluice.due_tickets t
        cross join lateral (
            select j.id, j.terms is null or not sluice.is_catalogued(j.worker, j.capability, j.tenant) as afresh
            from sluice.job j
            where j.id = (t.args -> 'job')::bigint and j.ticket = t.id and j.state = 'queued' for no key update skip locked) j
        where t.queue = any(absent) limit 1000) s;
    perform sluice.issue(fresh);
    perform sluice.hold_unserved(begun, version);
    return cardinality(fresh) + cardinality(begun);
end $$;

create view sluice.live_serving as
select s.* from sluice.serving s join sluice.process p on p.id = s.process where p.renewed_at + p.lease > now();

-- Removes from the catalogue what no live node serves of a worker: of the capability named, or of all.
create function sluice.forget(worker_name text, capability_name text) returns boolean
language plpgsql as $$
declare
    narrowed boolean;
begin
    perform sluice.change_catalogue();
    update sluice.offer o set tenants = sluice.served_tenants(o.worker, o.capability), absent_for = '0'
    where o.worker = worker_name and o.capability = coalesce(capability_name, o.capability)
      and o.tenants <> sluice.served_tenants(o.worker, o.capability);
    narrowed := found;
    delete from sluice.offer o
    where o.worker = worker_name and o.capability = coalesce(capability_name, o.capability)
      and not exists (select from sluice.live_serving s where s.worker = o.worker and s.capability = o.capability);
    if not found then
        return narrowed;
    end if;
    perform sluice.discard_tickets(array(
        select t.id from sluice.due_tickets t
        where t.queue = sluice.queue('tend', worker_name) and t.args ->> 'step' = 'abandon'
          and t.args ->> 'capability' = coalesce(capability_name, t.args ->> 'capability')));
    return true;
end $$;

-- It locks the catalogue, and so belongs in a transaction of its own.
create function sluice.retire(worker text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if not exists (select from sluice.offer o where o.worker = retire.worker) then
        return false;
    elsif not sluice.forget(worker, null) then
        raise object_in_use using message = format(
            'worker %L is served by a live node: take it out of that node''s configuration, or stop the node', worker);
    end if;
    return true;
end $$;

-- Counts the time in which nodes ran without serving a worker, or some of its tenants, and forgets that after an hour.
create function sluice.retire_absent() returns void
language plpgsql as $$
begin
    perform sluice.forget(o.worker, o.capability) from sluice.offer o
    where o.absent_for >= interval '1 hour' and o.tenants is distinct from sluice.served_tenants(o.worker, o.capability);

    update sluice.offer o
    set absent_for = o.absent_for + least(now() - o.noticed_at, interval '30 seconds'), noticed_at = now()
    where (o.worker, o.capability) in (
        select a.worker, a.capability from sluice.offer a
        where a.noticed_at < now() - interval '10 seconds' and a.tenants is distinct from sluice.served_tenants(a.worker, a.capability)
        for no key update skip locked);
end $$;

revoke execute on function sluice.change_catalogue, sluice.terms_id, sluice.declare, sluice.register, sluice.renew,
    sluice.withdraw, sluice.cool, sluice.pulse, sluice.interrupt, sluice.take_back, sluice.repair, sluice.unstrand,
    sluice.unite, sluice.served_tenants, sluice.forget, sluice.retire, sluice.retire_absent from public;
-- +goose StatementEnd

-- +goose Down
drop function sluice.retire_absent, sluice.retire, sluice.forget, sluice.unstrand, sluice.repair, sluice.take_back,
    sluice.interrupt, sluice.pulse, sluice.cool, sluice.withdraw, sluice.renew, sluice.register, sluice.declare,
    sluice.served_tenants, sluice.unite, sluice.terms_id, sluice.change_catalogue;
drop view sluice.live_serving, sluice.broken_jobs;
