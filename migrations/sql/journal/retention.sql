-- A job that spawned the given one and may yet read it, as one that did not succeed does when it is replayed.
create function sluice.needy_spawner(job_id bigint) returns bigint
language plpgsql stable as $$
begin
    return (select c.parent from sluice.child c where c.child = job_id and exists (
        select from sluice.any_job p where p.id = c.parent and p.state <> 'succeeded' and coalesce(p.journal, p.assignment) = c.journal offset 0) limit 1);
end $$;

-- Deletes what the attempts of jobs that are gone have kept, up to room rows of each table. Returns the most of any.
create function sluice.delete_journals(ids bigint[], room integer) returns integer
language plpgsql as $$
declare
    steps    tid[] := array(select s.ctid from sluice.step s where s.job_id = any(ids) limit room);
    signals  tid[] := array(select s.ctid from sluice.sent_signal s where s.job_id = any(ids) limit room);
    children tid[] := array(select c.ctid from sluice.child c where c.parent = any(ids) limit room);
    entries  tid[] := array(select e.ctid from sluice.log_entry e where e.job_id = any(ids) limit room);
begin
    delete from sluice.progress p where p.job_id = any(ids);
    delete from sluice.undo u where u.job_id = any(ids);
    delete from sluice.quartz_firing f where f.job_id = any(ids);
    delete from sluice.checkpoint c where c.job_id = any(ids);
    delete from sluice.joining w where w.parent = any(ids);
    delete from sluice.step s where s.ctid = any(steps);
    delete from sluice.sent_signal s where s.ctid = any(signals);
    delete from sluice.child c where c.ctid = any(children);
    delete from sluice.log_entry e where e.ctid = any(entries);
    return greatest(cardinality(steps), cardinality(signals), cardinality(children), cardinality(entries));
end $$;
