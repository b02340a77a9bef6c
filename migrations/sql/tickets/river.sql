-- A ticket is the River row that carries a job to a node for one step. This file
-- holds all of Sluice's SQL on River's table.

create view sluice.tickets as
select r.id, r.queue, r.args, r.scheduled_at as due_at,
       r.state in ('available', 'scheduled') as usable, r.state = 'available' and r.scheduled_at <= now() as due, r.created_at
from sluice.river_job r;
comment on view sluice.tickets is
    'Private: every unclaimed ticket, for a search by id.';

create view sluice.usable_tickets as
select r.queue, r.args from sluice.river_job r where r.state = 'available'
union all
select r.queue, r.args from sluice.river_job r where r.state = 'scheduled';
comment on view sluice.usable_tickets is
    'Private: the unclaimed tickets, for a search by queue.';

create view sluice.due_tickets as
select r.id, r.queue, r.args, r.priority, r.scheduled_at as due_at
from sluice.river_job r
where r.state = 'available' and r.scheduled_at <= now();
comment on view sluice.due_tickets is
    'Private: the unclaimed tickets that are due.';

create function sluice.next_ticket() returns bigint
language sql
return nextval('sluice.river_job_id_seq');

create function sluice.last_ticket() returns bigint
language sql
return coalesce(pg_sequence_last_value('sluice.river_job_id_seq'), 0);

-- They are asked for in a way that only the primary key can answer.
create function sluice.due_tickets_after(ticket bigint) returns setof sluice.due_tickets
language sql stable as $$
    select r.id, r.queue, r.args, r.priority, r.scheduled_at from (select * from sluice.river_job r where r.id > ticket offset 0) r
    where r.state = 'available' and r.scheduled_at <= now()
$$;

-- A ticket for the far future is kept out of the way of claims until promote_tickets.
create function sluice.first_ticket_state(due_at timestamptz) returns sluice.river_job_state
language sql
return case when due_at > clock_timestamp() + interval '1 minute' then 'scheduled'::sluice.river_job_state else 'available' end;

create function sluice.add_tickets(tickets sluice.ticket[]) returns void
language plpgsql as $$
begin
    insert into sluice.river_job (id, kind, queue, priority, scheduled_at, args, max_attempts, state)
    select t.id, 'ticket', t.queue, t.priority, t.due_at, t.args, 1, sluice.first_ticket_state(t.due_at) from unnest(tickets) t;
end $$;

-- The same for one ticket, without the cost of starting a statement over a set.
create function sluice.add_ticket(id bigint, queue text, priority integer, due_at timestamptz, args jsonb) returns void
language plpgsql as $$
begin
    insert into sluice.river_job (id, kind, queue, priority, scheduled_at, args, max_attempts, state)
    values (id, 'ticket', queue, priority, due_at, args, 1, sluice.first_ticket_state(due_at));
end $$;

create function sluice.discard_tickets(ids bigint[]) returns void
language plpgsql as $$
begin
    delete from sluice.river_job r where r.id = any(ids);
end $$;

-- Deletes up to most due tickets from the given lanes, and returns them.
create function sluice.take_tickets(queues text[], priorities smallint[], times timestamptz[], ids bigint[], most integer)
returns sluice.ticket[]
language plpgsql as $$
declare
    spent   tid[];
    tickets sluice.ticket[];
begin
    select array_agg(r.ctid),
           array_agg((r.id, r.queue, r.priority, r.scheduled_at, r.args)::sluice.ticket)
               filter (where r.kind = 'ticket' and jsonb_typeof(r.args -> 'job') = 'number')
    into spent, tickets
    from (select r.* from unnest(queues, priorities, times, ids) l (queue, priority, due_at, id)
          cross join lateral (
              select r.ctid, r.id, r.kind, r.queue, r.priority, r.scheduled_at, r.args from sluice.river_job r
              where r.state = 'available' and r.queue = l.queue and r.priority = l.priority
                and (r.scheduled_at, r.id) >= (l.due_at, l.id) and r.scheduled_at <= now()
              order by r.scheduled_at, r.id for update skip locked) r
          limit most) r;
    if spent is not null then
        delete from sluice.river_job r where r.ctid = any(spent);
    end if;
    return tickets;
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
    perform sluice.wake(sluice.lane_topic(t.queue, t.priority, min(t.due_at)), false)
    from (select r.queue, r.priority, r.scheduled_at as due_at from sluice.river_job r where r.id = any(ids) offset 0) t
    where t.due_at <= clock_timestamp() group by t.queue, t.priority;
    return cardinality(ids);
end $$;

-- The first ticket of each lane that has one due. It reads one live index entry for each priority
-- of each queue that is not empty, however many queues and tickets there are.
create view sluice.due_heads as
with recursive head (queue, priority, due_at, id) as (
    select '', 0::smallint, 'infinity'::timestamptz, 0::bigint
    union all
    select r.* from head h cross join lateral (
        select r.queue, r.priority, r.scheduled_at, r.id from sluice.river_job r
        where r.state = 'available' and (r.queue, r.priority) > (h.queue, h.priority)
        order by r.queue, r.priority, r.scheduled_at, r.id limit 1) r)
select h.queue, h.priority, h.due_at, h.id from head h where h.due_at <= now();
comment on view sluice.due_heads is
    'Private: the first ticket of each queue and priority that has one due.';

create function sluice.due_queues() returns text[]
language plpgsql stable as $$
begin
    return array(select distinct h.queue from sluice.due_heads h);
end $$;
