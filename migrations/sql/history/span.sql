-- Locks and keys that hold in whichever table a job is, and while it moves.

-- Locks jobs as an update does, and returns them in order. Unless it is to wait, it leaves out those that someone else has locked.
create function sluice.lock_jobs(ids bigint[], wait boolean) returns bigint[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    locked bigint[] := '{}';
begin
    loop
        if wait then
            locked := locked || array(select j.id from sluice.job j where j.id = any(ids) order by j.id for no key update);
            locked := locked || array(select h.id from sluice.history h where h.id = any(ids) order by h.id for no key update);
        else
            locked := locked || array(select j.id from sluice.job j where j.id = any(ids) for no key update skip locked);
            locked := locked || array(select h.id from sluice.history h where h.id = any(ids) for no key update skip locked);
        end if;
        exit when not wait or locked = ids;
        -- These have moved back meanwhile.
        ids := array(select j.id from sluice.any_job j where j.id = any(ids) except select unnest(locked));
        exit when ids = '{}';
    end loop;
    return array(select unnest(locked) order by 1);
end $$;

-- Whether the history has an id or a key now, which an old snapshot cannot see, but a unique index can. It leaves no row.
create function sluice.history_has(job_id bigint, hash bytea) returns boolean
language plpgsql as $$
begin
    insert into sluice.history (id, key_hash, created_at, run_at, finished_at, enqueued_event, secret, attempts, assignment, errors,
                                priority, has_parents, watched, state, capability, tenant, input)
    values (coalesce(job_id, -pg_backend_pid()), hash, now(), now(), now(), 0, gen_random_uuid(), 0, 0, 0, 0, false, false, 'succeeded', '', '', 'null');
    raise no_data_found;
exception
    when unique_violation then return true;
    when no_data_found then return false;
end $$;

-- The job in the history that has a key. The unique index of sluice.job lets go of a key when its job moves, so an enqueue asks
-- before its insert, and again after it: by then any move has committed, and no other job can have the key.
create function sluice.archived_with_key(hash bytea) returns bigint
language plpgsql set enable_seqscan = off as $$
declare
    job_id bigint;
begin
    if sluice.sees_latest() then
        return (select h.id from sluice.history h where h.key_hash = hash);
    elsif not sluice.history_has(null, hash) then
        return null;
    end if;
    select j.id into job_id from sluice.any_job j where j.key_hash = hash order by j.id + 0 limit 1;
    if not found then
        raise serialization_failure using message = 'a job with this key was added after this transaction began: try the transaction again';
    end if;
    return job_id;
end $$;

-- Takes the weakest lock on those of some jobs that are live or have succeeded. On any other it would hold up a replay, which moves the row.
create function sluice.share_jobs(ids bigint[]) returns bigint[]
language plpgsql as $$
declare
    shared bigint[] := array(select j.id from sluice.job j where j.id = any(ids) for key share);
begin
    if cardinality(shared) < cardinality(ids) then
        shared := shared || array(select h.id from sluice.history h where h.id = any(ids) and h.state || '' = 'succeeded' for key share);
    end if;
    return shared;
end $$;

-- The advisory lock that stands for a job's row. Jobs share a few, since a transaction can hold only so many.
create function sluice.keep_lock(job_id bigint) returns integer
language sql immutable
return job_id % 128;

-- Keeps retention away from jobs until the transaction ends, and blocks nothing else. Returns those that exist.
create function sluice.keep_jobs(ids bigint[]) returns bigint[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    kept   bigint[] := '{}';
    job_id bigint;
begin
    if sluice.sees_latest() then
        kept := sluice.share_jobs(ids);
    else
        begin
            kept := sluice.share_jobs(ids);
        exception when serialization_failure then
            null; -- One of them has moved since the snapshot.
        end;
    end if;
    ids := array(select unnest(ids) except select unnest(kept));
    if ids = '{}' then
        return kept;
    end if;

    perform pg_advisory_xact_lock_shared(1397511498, l.key) from (select distinct sluice.keep_lock(i) from unnest(ids) i) l (key);
    ids := array(select j.id from sluice.any_job j where j.id = any(ids));
    if not sluice.sees_latest() then
        foreach job_id in array ids loop
            continue when sluice.history_has(job_id, null);
            perform from sluice.job j where j.id = job_id for key share;
            if not found then
                raise serialization_failure using message = format(
                    'job %s was replayed or removed after this transaction began: try the transaction again', job_id);
            end if;
        end loop;
    end if;
    return kept || ids;
end $$;

-- Locks for deletion those of some jobs in the history that nobody keeps or has locked, and returns them.
create function sluice.lock_unkept(ids bigint[]) returns bigint[]
language plpgsql as $$
begin
    ids := array(select i from unnest(ids) i where pg_try_advisory_xact_lock(1397511498, sluice.keep_lock(i)));
    return array(select h.id from sluice.history h where h.id = any(ids) for update skip locked);
end $$;
