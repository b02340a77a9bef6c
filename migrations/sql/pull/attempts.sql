-- A pull worker's attempt belongs to its heartbeat from the transaction that starts it. Its ticket is
-- then no longer among its node's claims, so nothing that happens to the node touches it.

create view sluice.pulled_attempts as
select a.ticket, a.job_id, a.terms from sluice.pulled_attempt a
where exists (select from sluice.job j where j.id = a.job_id and j.ticket = a.ticket offset 0);
comment on view sluice.pulled_attempts is
    'Private: the attempts that pull workers have now.';

-- Hands over locked jobs that are about to start. The first look at each comes soon, to clear away the rows of quick ones.
create function sluice.hand_over(locked tid[], on_terms integer, moment timestamptz) returns void
language plpgsql as $$
declare
    heartbeat interval := (select (t.spec -> 'pull' -> 'heartbeat')::bigint / 1000 * interval '1 microsecond' from sluice.terms t where t.id = on_terms);
begin
    insert into sluice.pulled_attempt (ticket, job_id, terms, heartbeat, heard_at, check_at)
    select j.ticket, j.id, on_terms, heartbeat, moment, moment + interval '250 milliseconds' from sluice.job j where j.ctid = any(locked);
end $$;

-- Notes the attempts that their worker has claimed before it has a slot for them.
create function sluice.note_ahead(tickets bigint[]) returns void
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    update sluice.pulled_attempt a set ahead = true where a.ticket = any(tickets);
end $$;

-- Notes a sign of life from the attempt that has a ticket, if it is a pull worker's. Only a node may call it.
create function sluice.hear(current_ticket bigint) returns void
language plpgsql as $$
begin
    update sluice.pulled_attempt a set heard_at = clock_timestamp() where a.ticket = current_ticket;
end $$;

-- The same for an application's transaction.
create function sluice.send_heartbeat(current_ticket bigint) returns void
language plpgsql as $$
begin
    insert into sluice.sent_heartbeat (ticket, at)
    select a.ticket, clock_timestamp() from sluice.pulled_attempt a where a.ticket = current_ticket;
end $$;

-- Hears a page of the heartbeats that were sent by SQL, and says whether more may follow.
create function sluice.hear_sent() returns boolean
language plpgsql as $$
declare
    page bigint[] := array(select h.id from sluice.sent_heartbeat h order by h.id limit sluice.page_size());
begin
    with sent as (delete from sluice.sent_heartbeat h where h.id = any(page) returning h.ticket, h.at)
    update sluice.pulled_attempt a set heard_at = greatest(a.heard_at, (select max(s.at) from sent s where s.ticket = a.ticket))
    where a.ticket = any(array(select s.ticket from sent s));
    -- Another sweep may have heard this page first, so the rows deleted say nothing of what follows.
    return cardinality(page) = sluice.page_size();
end $$;

-- Interrupts attempts that will not be finished, with no crash counted, and returns the tickets of those that someone has locked.
create function sluice.hand_back(tickets bigint[], why text) returns bigint[]
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    perform sluice.interrupt(array(
        select j.id from sluice.pulled_attempt a
        cross join lateral (select j.id from sluice.job j where j.id = a.job_id and j.ticket = a.ticket for no key update skip locked) j
        where a.ticket = any(tickets)), why, null);
    return array(select a.ticket from sluice.pulled_attempts a where a.ticket = any(tickets));
end $$;

-- Has a node settle the attempts of locked jobs, which have a report or are past their deadline, as it does awaited work.
create function sluice.send_to_check(ids bigint[]) returns void
language plpgsql as $$
begin
    update sluice.job j set state = 'awaiting', due_at = least(j.due_at, now()) where j.id = any(ids);
    perform sluice.issue(ids);
end $$;

-- Looks at a page of the attempts that have fallen due within a period, or ever, and says whether more are due.
-- One that has been silent for its heartbeat and the given patience is interrupted. One that is past its deadline
-- is sent to a node, to expire. A worker is not silent while nobody could hear it. One that was claimed ahead may never have
-- begun, so it counts no crash, unless the attempt before it went silent too: a job that kills workers must still fault.
create function sluice.sweep_pulled(by_process integer, patience interval, within interval) returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    since   timestamptz := sluice.listening_since(by_process);
    page    tid[];
    why     constant text := 'its worker was silent for longer than its heartbeat';
    spared  bigint[];
    silent  bigint[];
    labels  text[];
    checked bigint[];
begin
    if sluice.hear_sent() then
        return true;
    end if;
    page := array(select a.ctid from sluice.pulled_attempt a
                  where a.check_at between coalesce(now() - within, '-infinity') and now() and since is not null
                  order by a.check_at limit sluice.page_size() for update skip locked);
    if page = '{}' then
        return false;
    end if;
    with looked as materialized (
        select a.ctid as address, a.ticket, a.job_id, a.ahead, j.deadline,
               a.heard_at + a.heartbeat as due_by, greatest(a.heard_at, since) + a.heartbeat + patience as silent_at
        from sluice.pulled_attempt a
        left join lateral (
            select case when j.first_deadline <= now() then sluice.lenient_deadline(a.job_id, a.heartbeat, since) else j.first_deadline end as deadline
            from (select j.started_at + sluice.timeout_under(j.terms, j.timeout) as first_deadline
                  from sluice.job j where j.id = a.job_id and j.ticket = a.ticket offset 0) j offset 0) j on true
        where a.ctid = any(page)),
    spent as (delete from sluice.pulled_attempt a where a.ctid = any(array(select l.address from looked l where l.deadline is null))),
    -- Another node may be the one to judge, so the next look does not depend on this one's patience.
    put_off as (
        update sluice.pulled_attempt a set check_at = greatest(least(l.due_by, l.deadline), now() + interval '100 milliseconds')
        from looked l where a.ticket = l.ticket and l.deadline is not null),
    ended as (
        select l.job_id, l.ticket, l.deadline <= l.silent_at as checked,
               l.ahead and not exists (
                   select from sluice.event v
                   where v.job_id = l.job_id and v.attempt = j.attempts - 1 and v.type = 'interrupted' and v.reason = why offset 0) as spared
        from looked l
        cross join lateral (select j.attempts from sluice.job j where j.id = l.job_id and j.ticket = l.ticket for no key update skip locked) j
        where l.deadline is not null and least(l.deadline, l.silent_at) <= now())
    select array_agg(e.job_id) filter (where not e.checked and not e.spared),
           array_agg('ticket ' || e.ticket) filter (where not e.checked and not e.spared),
           array_agg(e.job_id) filter (where not e.checked and e.spared), array_agg(e.job_id) filter (where e.checked)
    into silent, labels, spared, checked from ended e;

    if spared is not null then
        perform sluice.interrupt(spared, why, null);
    end if;
    if silent is not null then
        perform sluice.interrupt(silent, why, labels);
    end if;
    if checked is not null then
        perform sluice.send_to_check(checked);
    end if;
    return cardinality(page) = sluice.page_size();
end $$;
