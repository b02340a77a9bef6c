-- Gives a suspect to an instance of a pull worker, unless that has one. Instances that give no name cannot
-- be told apart, but each has one claim open at a time: they get as many suspects as claims have waited at once.
create function sluice.admit_suspect(worker_name text, by_instance text, waiting integer, job bigint, job_ticket bigint) returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    perform pg_advisory_xact_lock(1397511494, hashtext(worker_name));
    delete from sluice.pulled_suspect s
    where s.worker = worker_name
      and (s.ticket = job_ticket or not exists (select from sluice.job j where j.id = s.job_id and j.ticket = s.ticket offset 0));
    insert into sluice.pulled_suspect (worker, ticket, job_id, instance, polls)
    select worker_name, job_ticket, job, by_instance, greatest(waiting, max(s.polls))
    from sluice.pulled_suspect s where s.worker = worker_name and s.instance = by_instance
    having count(*) < case when by_instance = '' then greatest(waiting, max(s.polls)) else 1 end;
    return found;
end $$;
