-- Instances are kept for operators to see. Nothing is decided by them.

-- An instance with no free slot makes no claim, so it is heard of through its attempts.
create view sluice.pull_instances as
select i.worker, i.name, a.running, greatest(i.seen_at, a.heard_at) as seen_at, a.running > 0 or i.seen_at > now() - interval '10 seconds' as live
from sluice.pull_instance i
cross join lateral (select count(*) as running, max(p.heard_at) as heard_at from sluice.pulled_attempt p where p.ticket = any(i.tickets)) a;
comment on view sluice.pull_instances is 'Private: how each instance of a pull worker stands.';

-- Notes the instances that claim at a node, with the attempts that they were given since its last call.
-- It forgets those that have been gone for an hour, and a worker's oldest beyond a thousand.
create function sluice.note_instances(seen jsonb) returns void
language plpgsql
set enable_seqscan = off set jit = off as $$
begin
    insert into sluice.pull_instance as i (worker, name, seen_at, tickets)
    select s.worker, s.name, now(), coalesce(s.tickets, '{}') from jsonb_to_recordset(seen) s (worker text, name text, tickets bigint[])
    order by s.worker, s.name
    on conflict (worker, name) do update
    set seen_at = excluded.seen_at, tickets = array(select a.ticket from sluice.pulled_attempt a where a.ticket = any(i.tickets || excluded.tickets));

    delete from sluice.pull_instance i where i.ctid = any(array(
        select o.ctid from sluice.pull_instance o
        join (select r.worker, r.name, row_number() over (partition by r.worker order by r.seen_at desc) as place from sluice.pull_instance r) r using (worker, name)
        where (r.place > 1000 or o.seen_at < now() - interval '1 hour') and not exists (select from sluice.pulled_attempt a where a.ticket = any(o.tickets))
        limit 1000 for update of o skip locked));
end $$;
