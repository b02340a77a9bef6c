-- +goose Up
-- +goose StatementBegin
-- Deletes a page of the jobs that ended a given way longer ago than they are kept, and
-- returns where to go on from, or nulls at the end. A parent stays until each of its
-- children has succeeded or is gone, since a child that runs or is replayed reads it.
create function sluice.purge(ending text, inout after_time timestamptz, inout after_id bigint)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    cutoff timestamptz := now() - (
        select case ending when 'succeeded' then s.keep_succeeded when 'faulted' then s.keep_faulted else s.keep_cancelled end
        from sluice.setting s);
    ids    bigint[];
    times  timestamptz[];
begin
    if pg_try_advisory_xact_lock(1397511491, 2) then
        select array_agg(p.id), array_agg(p.finished_at) into ids, times from (
            select j.id, j.finished_at from sluice.job j
            where j.ended_as = ending and j.finished_at < cutoff and j.finished_at >= coalesce(after_time, '-infinity')
              and (j.finished_at, j.id) > (coalesce(after_time, '-infinity'), coalesce(after_id, 0))
            order by j.finished_at, j.id limit 1000) p;
    end if;
    after_time := times[1000];
    after_id := ids[1000];
    if ids is null then
        return;
    end if;

    -- The lock conflicts with that of an enqueue that names the job as a parent, and
    -- the next statement sees any such enqueue that has committed.
    ids := array(select j.id from sluice.job j where j.id = any(ids) and not sluice.is_needed(j.id) and j.finished_at < cutoff
                 for update skip locked);
    with deleted as (delete from sluice.job j where j.id = any(ids) and not sluice.is_needed(j.id) returning j.id)
    select array_agg(d.id) into ids from deleted d;
    delete from sluice.event e where e.job_id = any(ids);
    delete from sluice.outside_report r where r.job_id = any(ids);
    delete from sluice.dependency d where d.child = any(ids);
    delete from sluice.dependency d where d.parent = any(ids);
end $$;

create function sluice.is_needed(job_id bigint) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.dependency d
                   where d.parent = job_id and (select c.state from sluice.job c where c.id = d.child) <> 'succeeded');
end $$;

revoke execute on function sluice.purge, sluice.is_needed from public;
-- +goose StatementEnd

-- +goose Down
drop function sluice.is_needed, sluice.purge;
