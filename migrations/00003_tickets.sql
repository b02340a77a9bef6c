-- A ticket is the River row that carries a job to a node for one step. This file
-- holds all of Sluice's SQL on River's table.
--
-- A function that a node or a program calls pins its plans to index scans: plans
-- are cached, and one made from an empty table's statistics would read whole
-- tables once they fill. JIT is off because those settings inflate costs.
--
-- Advisory locks have two keys. The first is 1397511491 for Sluice's singletons,
-- 1397511492 for the gates on notifications, and 1397511493 for processes.

-- +goose Up
-- +goose StatementBegin
-- Tickets are found only by id or by queue, and every index slows each claim.
drop index sluice.river_job_args_index, sluice.river_job_metadata_index, sluice.river_job_kind,
    sluice.river_job_state_and_finalized_at_index;
create index ticket_far on sluice.river_job (scheduled_at) where state = 'scheduled';

create type sluice.ticket as (id bigint, queue text, priority smallint, due_at timestamptz, args jsonb);

create view sluice.tickets as
select r.id, r.queue, r.args, r.scheduled_at as due_at,
       r.state in ('available', 'scheduled', 'running') as usable
from sluice.river_job r;

create view sluice.claims as
select r.id, r.queue, r.args, r.attempted_by[cardinality(r.attempted_by)] as claimant
from sluice.river_job r
where r.state = 'running';

create view sluice.due_tickets as
select r.id, r.queue, r.args
from sluice.river_job r
where r.state = 'available' and r.scheduled_at <= now();

-- A capability has a queue of kind "route". A worker has one of kind "run", and one of
-- kind "tend" for steps that need no slot. Any node takes from the queue "common".
create function sluice.queue(kind text, name text) returns text
language sql stable parallel safe
return kind || '_' || left(encode(sha256(convert_to(name, 'UTF8')), 'hex'), 32);

-- Tells nodes, at commit, to look at a queue, at "held" jobs or at the "catalogue". Commits
-- that notify take turns, so gated callers let only one of themselves do it at a
-- time. A node's pulse finds what the others leave unsaid.
create function sluice.wake(topic text, gated boolean) returns void
language plpgsql as $$
begin
    if lower(current_setting('sluice.notify', true)) in ('off', 'false', 'no', '0') then
        return;
    end if;
    if not gated or pg_try_advisory_xact_lock(1397511492, hashtext(topic) & 63) then
        perform pg_notify('sluice_wake', topic);
    end if;
end $$;

-- A node works on one suspect at a time, so a job that kills nodes goes on to its fifth crash alone.
create function sluice.is_suspect(crashes text[]) returns boolean
language sql immutable
return coalesce(cardinality(crashes), 0) >= 3;

create function sluice.next_ticket() returns bigint
language sql
return nextval('sluice.river_job_id_seq');

-- A ticket for the far future is kept out of the way of claims until promote_tickets.
create function sluice.add_tickets(tickets sluice.ticket[]) returns void
language plpgsql as $$
begin
    insert into sluice.river_job (id, kind, queue, priority, scheduled_at, args, max_attempts, state)
    select t.id, 'ticket', t.queue, t.priority, t.due_at, t.args, 1,
           case when t.due_at > clock_timestamp() + interval '1 minute'
                then 'scheduled'::sluice.river_job_state else 'available' end
    from unnest(tickets) t;
end $$;

create function sluice.discard_tickets(ids bigint[]) returns void
language plpgsql as $$
begin
    delete from sluice.river_job r where r.id = any(ids);
end $$;

create function sluice.promote_tickets() returns integer
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    ids bigint[] := array(
        select r.id from sluice.river_job r
        where r.state = 'scheduled' and r.scheduled_at <= now() + interval '1 minute'
        order by r.scheduled_at limit 1000 for no key update skip locked);
begin
    update sluice.river_job r set state = 'available' where r.id = any(ids);
    return cardinality(ids);
end $$;

-- The queues that have a ticket due. It reads one index entry for each priority
-- of each queue that is not empty, however many queues and tickets there are.
create function sluice.due_queues() returns text[]
language plpgsql stable as $$
begin
    return array(
        with recursive head (queue, priority, due_at) as (
            select '', 0::smallint, 'infinity'::timestamptz
            union all
            select r.* from head h cross join lateral (
                select r.queue, r.priority, r.scheduled_at from sluice.river_job r
                where r.state = 'available' and (r.queue, r.priority) > (h.queue, h.priority)
                order by r.queue, r.priority, r.scheduled_at limit 1) r)
        select distinct h.queue from head h where h.due_at <= now());
end $$;

-- The capabilities whose jobs start only when the release pass offers them a slot.
create view sluice.gate as
select c.name from sluice.capability c where c.limited
union all
select p.name from sluice.paused_capability p;

create function sluice.is_catalogued(worker_name text, capability_name text, tenant text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.offer o
                   where o.worker = worker_name and o.capability = capability_name and (o.tenants = '{}' or tenant = any(o.tenants)));
end $$;

-- Gives each job a ticket for whatever its row says comes next, in place of any that
-- it has, or holds it at its capability's gate. The caller has locked the jobs.
-- Chosen is the worker that routing picked; offer gives the jobs slots.
create function sluice.issue(ids bigint[], chosen text default null, offer boolean default false) returns void
language plpgsql as $$
declare
    moment  timestamptz := clock_timestamp();
    tickets sluice.ticket[];
    topics  text[];
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(ids) and j.ticket is not null));

    with moved as (
        update sluice.job j
        set held_version = null,
            slot = case when offer then 'offered' else j.slot end,
            (step, ticket, hold, state) = (
                select n.step,
                       case when n.step is not null then sluice.next_ticket() end,
                       case when n.step is null then 'limit' end,
                       case when n.step is null then 'held' when j.state = 'awaiting' then j.state else 'queued' end
                from (select case
                    when j.terms is not null and not sluice.is_catalogued(j.worker, j.capability, j.tenant) then 'expire'
                    when j.state = 'awaiting' or j.reported then 'check'
                    when j.interrupted then 'recover'
                    when not offer and j.slot is null and exists (select from sluice.gate g where g.name = j.capability offset 0)
                        then case when j.due_at > moment then 'join' end
                    when j.terms is not null or chosen is not null then 'run'
                    else 'route' end as step offset 0) n)
        where j.id = any(ids)
        returning j.id, j.ticket, j.step, j.capability, j.tenant, j.tried, j.priority, j.due_at, j.crashes,
                  j.terms is not null as assigned,
                  j.slot = 'offered' and j.due_at <= moment as offered,
                  case when j.step = 'route' then sluice.queue('route', j.capability)
                       when j.step = 'run' then sluice.queue('run', case when j.terms is null then chosen else j.worker end)
                       when j.step in ('check', 'recover') then sluice.queue('tend', j.worker)
                       when j.step is not null then 'common' end as queue)
    -- A job with a slot goes ahead of those that have yet to reach the gate, by
    -- being due a century early. Fair turns go in the order of their release.
    select array_agg((m.ticket, m.queue,
               case when f.fair then 1 else m.priority end,
               case when f.fair then moment - interval '876000 hours' + m.priority * interval '1 microsecond'
                    when m.offered then m.due_at - interval '876000 hours' else m.due_at end,
               jsonb_strip_nulls(jsonb_build_object(
                   'job', m.id, 'step', m.step, 'capability', m.capability, 'tenant', m.tenant, 'tried', m.tried,
                   'assigned', nullif(m.assigned, false), 'suspect', nullif(sluice.is_suspect(m.crashes), false))))::sluice.ticket)
               filter (where m.ticket is not null),
           array_agg(distinct coalesce(m.queue, 'held')) filter (where m.due_at <= moment)
    into tickets, topics
    from moved m
    left join lateral (select c.fair from sluice.capability c where m.offered and c.name = m.capability offset 0) f on true;

    perform sluice.add_tickets(tickets);
    perform sluice.wake(topic, false) from unnest(topics) topic;
end $$;

revoke execute on function sluice.queue, sluice.wake, sluice.next_ticket, sluice.is_suspect, sluice.add_tickets, sluice.discard_tickets,
    sluice.promote_tickets, sluice.due_queues, sluice.is_catalogued, sluice.issue from public;
-- +goose StatementEnd

-- +goose Down
drop function sluice.issue, sluice.is_catalogued, sluice.due_queues, sluice.promote_tickets, sluice.discard_tickets,
    sluice.add_tickets, sluice.next_ticket, sluice.is_suspect, sluice.wake, sluice.queue;
drop view sluice.gate, sluice.due_tickets, sluice.claims, sluice.tickets;
drop type sluice.ticket;
drop index sluice.ticket_far;
create index river_job_args_index on sluice.river_job using gin (args);
create index river_job_metadata_index on sluice.river_job using gin (metadata);
create index river_job_kind on sluice.river_job (kind);
create index river_job_state_and_finalized_at_index on sluice.river_job (state, finalized_at) where finalized_at is not null;
