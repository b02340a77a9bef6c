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
                           when j.state = 'running' and sluice.has_advanced(j.id, j.attempts) then array[dead[array_position(ids, j.id)]]
                           else array_remove(j.crashes, dead[array_position(ids, j.id)]) || dead[array_position(ids, j.id)] end
        where j.id = any(ids)
          and (j.state = 'running' or j.step in ('recover', 'check') and (j.asked = j.ticket or not sluice.is_suspect(j.crashes)))
        returning j.id, j.crashes, j.reported)
    select array_agg(c.id) into looping from cut c where cardinality(c.crashes) >= 5 and not c.reported;
    if looping is not null then
        perform sluice.finish(array_agg(j.id), 'faulted', case when j.backend = sluice.pull_backend()
            then 'crash_loop: its worker went silent five times in a row while running it'
            else 'crash_loop: five nodes in a row died while running it' end)
        from sluice.job j where j.id = any(looping) group by j.backend;
    end if;
    perform sluice.issue(array(select unnest(ids) except select unnest(looping)));
end $$;

-- Without a process, the claims of the dead. With one, those of its own that have any of the given tickets, or all.
create function sluice.claims_to_take_back(process_id integer, only_these bigint[]) returns setof sluice.claim
language sql stable as $$
    select * from sluice.claim c
    where c.process between coalesce(process_id, 0) and coalesce(process_id, 2147483647) and case
        when process_id is null then c.process <> all(array(select p.id from sluice.process p))
        else only_these is null or c.tickets && only_these end
$$;

-- Takes back a page of those tickets, and returns how many entries it cleared, or -1 if someone else
-- has locked all that remain. A claim keeps the entries whose jobs are locked, or were not asked for.
create function sluice.take_back(process_id integer, only_these bigint[], why text) returns integer
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    c       sluice.claim;
    entries record;
    ids     bigint[] := '{}';
    holders text[];
    cleared integer := 0;
begin
    for c in select * from sluice.claims_to_take_back(process_id, only_these) loop
        select * into c from sluice.claim k where (k.process, k.id) = (c.process, c.id) for update skip locked;
        continue when not found;
        if c.args is not null then
            perform sluice.end_lone_claim(c.tickets[1], pause => '0');
            cleared := cleared + 1;
        else
            select coalesce(array_agg(u.job) filter (where l.locked), '{}') as taken, count(*) filter (where l.locked is null) as kept,
                   array_agg(u.job) filter (where l.locked is null) as jobs, array_agg(u.ticket) filter (where l.locked is null) as tickets
            into entries
            from unnest(c.jobs, c.tickets) u (job, ticket)
            left join lateral (select true as locked from sluice.node_ticket n
                               where n.job = u.job and n.ticket = u.ticket and (only_these is null or u.ticket = any(only_these))
                               for no key update skip locked) l on true
            where exists (select from sluice.node_ticket n where n.job = u.job and n.ticket = u.ticket offset 0);
            if entries.kept = 0 then
                delete from sluice.claim k where (k.process, k.id) = (c.process, c.id);
            elsif entries.kept < cardinality(c.jobs) then
                update sluice.claim k set jobs = entries.jobs, tickets = entries.tickets where (k.process, k.id) = (c.process, c.id);
            end if;
            ids := ids || entries.taken;
            holders := holders || array_fill(c.process::text, array[cardinality(entries.taken)]);
            cleared := cleared + cardinality(c.jobs) - entries.kept;
        end if;
        exit when cleared >= 200;
    end loop;
    perform sluice.interrupt(ids, why, case when process_id is null then holders end);
    return case when cleared > 0 then cleared when exists (select from sluice.claims_to_take_back(process_id, only_these)) then -1 else 0 end;
end $$;
