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
create function sluice.suspend(a sluice.bearer, why text, step_name text, due timestamptz, others text[] default null) returns void
language plpgsql as $$
begin
    perform sluice.wake('held', false) where (select j.slot from sluice.job j where j.id = a.job) is not null;
    with suspended as (
        update sluice.job j
        set state = 'queued', due_at = greatest(least(due, sluice.never()), clock_timestamp()), yielded = j.attempts, yielded_as = why,
            awaits = step_name, awaits_too = others,
            slot = null, handle = null, crashes = null, interrupted = false, missed_at = null, in_progress_since = null,
            errors = case when j.errors > 0 and sluice.has_advanced(j.id, j.attempts) then 0 else j.errors end
        where j.id = a.job
        returning j.worker, j.backend, j.node)
    insert into sluice.event (job_id, type, attempt, worker, backend, node, reason)
    select a.job, 'suspended', a.attempt, s.worker, s.backend, s.node, concat_ws(': ', why, step_name) from suspended s;
    perform sluice.add_notices(array[a.job], 'suspended', concat_ws(': ', why, step_name));
    perform sluice.issue(array[a.job]);
end $$;

-- Ends an attempt that is held alone, until the first of some sleeps, waits and joins has ended. The job shows the one that is due first.
create function sluice.suspend_until_any(a sluice.bearer, steps sluice.step[]) returns void
language plpgsql as $$
declare
    s     sluice.step;
    names text[] := '{}';
    first sluice.step;
    ready boolean := false;
begin
    for s in select * from unnest(steps) u order by u.due_at, u.place loop
        first := case when names = '{}' then s else first end;
        names := names || s.name;
        if s.finished_at is not null then
            ready := true;
        elsif s.kind = 'signal' then
            ready := ready or sluice.next_signal(s) is not null;
        elsif s.kind = 'children' then
            insert into sluice.joining (parent, step, since, place) values (a.job, s.name, clock_timestamp(), 0)
            on conflict (parent, step) do update set child = null, since = excluded.since, place = excluded.place;
            perform sluice.wake('held', false);
        end if;
    end loop;
    perform sluice.suspend(a, first.kind, first.name, case when ready then clock_timestamp() else first.due_at end, nullif(names[2:], '{}'));
end $$;

-- What a sleep, wait or join answers. One that is not finished ends the attempt, unless its caller has other branches to see to.
create function sluice.await_step(a sluice.bearer, s sluice.step, suspend boolean) returns text
language plpgsql as $$
begin
    if s.finished_at is not null then
        return case when s.timed_out then 'timed_out' else 'done' end;
    elsif not suspend then
        return 'waiting';
    end if;
    perform sluice.suspend_until_any(a, array[s]);
    return 'suspended';
end $$;

create function sluice.suspend_at(token text, names text[]) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a       sluice.bearer := sluice.hold_attempt(token, alone => true);
    number  integer := sluice.journal_of(a.job);
    steps   sluice.step[] := array(select s from sluice.step s where s.job_id = a.job and s.journal = number and s.name = any(names) and s.kind <> 'step');
    unknown text[] := array(select unnest(names) except select s.name from unnest(steps) s);
begin
    if unknown <> '{}' then
        raise invalid_parameter_value using message = format(
            'the job has no sleep, wait or join named %s: begin it first, with suspend set to false', sluice.describe(to_jsonb(unknown[1])));
    elsif cardinality(steps) = 0 then
        raise invalid_parameter_value using message = 'names is empty: give those of the sleeps, waits and joins that answered waiting';
    end if;
    perform sluice.suspend_until_any(a, steps);
end $$;
comment on function sluice.suspend_at is
    'Ends the attempt, until the first has ended of some sleeps, waits and joins that answered waiting.';

-- The unfinished steps that a locked job is suspended at, in all of its branches.
create function sluice.awaited_steps(job bigint) returns setof sluice.step
language plpgsql as $$
begin
    return query
    select s.* from sluice.job j
    cross join unnest(j.awaits || j.awaits_too) u (name)
    cross join lateral (select * from sluice.step k where (k.job_id, k.journal, k.name) = (job, coalesce(j.journal, j.assignment), u.name) offset 0) s
    where j.id = job and j.awaits is not null and j.yielded = j.attempts and j.terms is not null and not j.reported and s.finished_at is null;
end $$;

-- The one of them that is due first.
create function sluice.awaited_step(job bigint) returns sluice.step
language plpgsql as $$
begin
    return (select s from sluice.awaited_steps(job) s order by s.due_at, s.place limit 1);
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

create function sluice.sleep(token text, name text, until timestamptz, suspend boolean default true) returns text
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
    if s.finished_at is null and s.due_at <= clock_timestamp() then
        s := sluice.finish_step(s, late => false);
    end if;
    return sluice.await_step(a, s, suspend);
end $$;
comment on function sluice.sleep is
    'Answers done once the time of a named sleep has come. Before that it ends the attempt, and answers suspended.';
