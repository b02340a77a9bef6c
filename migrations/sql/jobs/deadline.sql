-- A job is late if its start_by has passed and it has not started. An attempt that found its worker
-- unavailable, at no cost to the job, was no start.
create function sluice.is_late(start_by timestamptz, attempts integer, misses integer, moment timestamptz) returns boolean
language sql immutable
return start_by < moment and attempts = misses;

-- It spares a job that has kept a step or a checkpoint, since that one has begun its work.
create function sluice.fault_as_late(ids bigint[]) returns void
language plpgsql as $$
begin
    perform sluice.finish(array_agg(j.id), 'faulted', 'start_by: it had not started by then') from sluice.job j
    where j.id = any(ids) and not (j.attempts > 0 and (
        exists (select from sluice.step s where s.job_id = j.id and s.journal = sluice.journal_of(j.id) offset 0)
        or exists (select from sluice.checkpoint c where c.job_id = j.id and c.journal = sluice.journal_of(j.id) offset 0)))
    having count(*) > 0;
end $$;

-- Faults a page of the late jobs, whatever they wait for.
create function sluice.fault_late_jobs() returns integer
language plpgsql as $$
declare
    seen integer;
    late bigint[];
begin
    with passed as (
        select d.start_by, d.job_id, sluice.is_late(j.start_by, j.attempts, j.misses, now()) and j.finished_at is null and not j.reported as is_late
        from sluice.start_deadline d
        cross join lateral (select j.start_by, j.attempts, j.misses, j.finished_at, j.reported from sluice.job j
                            where j.id = d.job_id for no key update skip locked) j
        where d.start_by < now() order by d.start_by limit 1000),
    deleted as (delete from sluice.start_deadline d using passed p where (d.start_by, d.job_id) = (p.start_by, p.job_id))
    select count(*), array_agg(p.job_id) filter (where p.is_late) into seen, late from passed p;
    if late is not null then
        perform sluice.fault_as_late(late);
    end if;
    return seen;
end $$;

-- Has the start_by of locked jobs looked at again, when they go back to not having started.
create function sluice.watch_deadlines(ids bigint[]) returns void
language plpgsql as $$
begin
    insert into sluice.start_deadline select j.start_by, j.id from sluice.job j where j.id = any(ids) and j.start_by is not null
    on conflict do nothing;
end $$;

create function sluice.run_now(job_id bigint) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off as $$
declare
    queued boolean;
begin
    update sluice.job j
    set due_at = clock_timestamp(), run_at = case when j.schedule is null then least(j.run_at, clock_timestamp()) else j.run_at end
    where j.id = job_id and j.state in ('queued', 'held') and j.due_at > clock_timestamp()
      and coalesce((sluice.awaited_step(j.id)).kind, 'sleep') = 'sleep'
    returning j.state = 'queued' into queued;
    if found then
        perform sluice.finish_step(s, late => false) from sluice.awaited_step(job_id) s where s.kind = 'sleep';
        perform sluice.record_job_act('run_now', job_id);
    end if;
    if queued then
        perform sluice.issue(array[job_id]);
    end if;
    return queued is not null;
end $$;
comment on function sluice.run_now is
    'Ends a job''s back-off, delay or sleep. It still waits for the jobs of its `after`, its turn and a worker. Returns whether there was one to end.';
