-- A suspended job is an ordinary queued one that is not yet due, and keeps its assignment. Waking it makes it due.

-- When a wait without a timeout is due.
create function sluice.never() returns timestamptz
language sql immutable
return '9999-12-31 00:00:00Z'::timestamptz;

-- The time that is a given while from now, or null for none.
create function sluice.time_after(what text, span interval) returns timestamptz
language plpgsql as $$
begin
    if span not between '0' and '1000 years' then
        raise invalid_parameter_value using message = format('%s is %s: use a duration from zero to 1000 years', what, span);
    end if;
    return clock_timestamp() + span;
end $$;

-- Ends an attempt that is held alone, at no cost to its job, which is next due at the given time.
create function sluice.suspend(a sluice.bearer, why text, step_name text, due timestamptz) returns void
language plpgsql as $$
begin
    perform sluice.wake('held', false) where (select j.slot from sluice.job j where j.id = a.job) is not null;
    with suspended as (
        update sluice.job j
        set state = 'queued', due_at = greatest(least(due, sluice.never()), clock_timestamp()), yielded = j.attempts, yielded_as = why, awaits = step_name,
            slot = null, handle = null, crashes = null, interrupted = false, missed_at = null, in_progress_since = null
        where j.id = a.job
        returning j.worker, j.backend, j.node)
    insert into sluice.event (job_id, type, attempt, worker, backend, node, reason)
    select a.job, 'suspended', a.attempt, s.worker, s.backend, s.node, concat_ws(': ', why, step_name) from suspended s;
    perform sluice.add_notices(array[a.job], 'suspended', concat_ws(': ', why, step_name));
    perform sluice.issue(array[a.job]);
end $$;

-- The step that a locked job is suspended at, if it is and has not yet been woken.
create function sluice.awaited_step(job bigint) returns sluice.step
language plpgsql as $$
begin
    return (select s from sluice.job j join sluice.step s on (s.job_id, s.journal, s.name) = (job, coalesce(j.journal, j.assignment), j.awaits)
            where j.id = job and j.yielded = j.attempts and j.terms is not null and not j.reported and s.finished_at is null);
end $$;

create function sluice.wake_job(job bigint) returns void
language plpgsql as $$
declare
    queued boolean;
begin
    update sluice.job j set due_at = clock_timestamp() where j.id = job and j.due_at > clock_timestamp() returning j.state = 'queued' into queued;
    if queued then
        perform sluice.issue(array[job]);
    end if;
end $$;

create function sluice.sleep(token text, name text, until timestamptz) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a sluice.bearer := sluice.hold_attempt(token, alone => true);
    s sluice.step;
begin
    if until is null or until not between '0001-01-01Z' and sluice.never() then
        raise invalid_parameter_value using message = format('until is %L: use a time in the years 1 to 9999', until);
    end if;
    s := sluice.open_step(a, name, 'sleep', due => until);
    if s.finished_at is null and s.due_at > clock_timestamp() then
        perform sluice.suspend(a, 'sleep', name, s.due_at);
        return 'suspended';
    elsif s.finished_at is null then
        perform sluice.finish_step(s, late => false);
    end if;
    return 'done';
end $$;
comment on function sluice.sleep is
    'Answers done once the time of a named sleep has come. Before that it ends the attempt, and answers suspended.';
