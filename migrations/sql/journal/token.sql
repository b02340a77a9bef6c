-- Rule 15. An attempt has one token, attempt.JOB.ATTEMPT.ASSIGNMENT.HASH. It is derived from its job's secret, so nothing stores one.
-- Outside workers may still hold the two that schema 13 gave out: attempt.JOB.ATTEMPT.HASH, and for reports alone JOB.ASSIGNMENT.HASH.

-- An interrupted attempt is current until its owner has answered, since an outside party may still be at work on it.
create function sluice.is_under_way(state text, interrupted boolean, reported boolean) returns boolean
language sql immutable
return (state in ('running', 'awaiting') or interrupted) and not reported;

-- Says whose each token is, in order, and whether that attempt is current, over or unknown. It takes no lock.
-- Both sides are hashed again, so that the time taken says nothing of the token.
create function sluice.find_attempts(tokens text[]) returns setof sluice.bearer
language sql stable as $$
    select t.job, t.attempt, j.assignment, j.ticket, coalesce(j.status, 'unknown')
    from (select p[2]::bigint as job, p[3]::integer as attempt, nullif(p[4], p[cardinality(p)])::integer as named, decode(p[cardinality(p)], 'hex') as hash
          from (select case when length(token) < 200 and token ~ '^attempt\.[0-9]{1,18}\.[0-9]{1,9}\.([0-9]{1,9}\.)?[0-9a-f]+$'
                                 and length(split_part(token, '.', -1)) = 64 then string_to_array(token, '.') end
                from unnest(tokens) token offset 0) parts (p) offset 0) t
    left join lateral (
        select coalesce(t.named, case when j.attempts = t.attempt then j.assignment end) as assignment, j.ticket,
               case when j.attempts = t.attempt and sluice.is_under_way(j.state, j.interrupted, j.reported) then 'current' else 'over' end as status
        from sluice.any_job j
        where j.id = t.job
          and sha256(t.hash) = sha256(sha256('attempt'::bytea || uuid_send(j.secret) || int4send(t.attempt) || coalesce(int4send(t.named), '')))
        limit 1) j on true
$$;

create function sluice.find_attempt(token text) returns sluice.bearer
language plpgsql stable
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    return (select a from sluice.find_attempts(array[token]) a);
end $$;

-- The same for a report. A token that names only an assignment is taken to be that of the last attempt to have been given it.
create function sluice.find_reporter(token text) returns sluice.bearer
language plpgsql stable
set enable_seqscan = off set jit = off as $$
declare
    a sluice.bearer;
begin
    if length(token) < 200 and token ~ '^[0-9]{1,18}\.[0-9]{1,9}\.[0-9a-f]+$' and length(split_part(token, '.', 3)) = 64 then
        a.job := split_part(token, '.', 1);
        a.assignment := split_part(token, '.', 2);
        select j.attempts, j.ticket,
               case when j.assignment = a.assignment and sluice.is_under_way(j.state, j.interrupted, j.reported)
                         and j.started_at < (select max(t.given_until) from sluice.assignment_tokens t) then 'current' else 'over' end
        into a.attempt, a.ticket, a.status from sluice.any_job j
        where j.id = a.job
          and sha256(decode(split_part(token, '.', 3), 'hex')) = sha256(sha256('token'::bytea || uuid_send(j.secret) || int4send(a.assignment)));
    end if;
    return case when a.status is null then sluice.find_attempt(token) else a end;
end $$;

-- A document without the token, which a worker may have echoed.
create function sluice.redact(document jsonb, token text) returns jsonb
language sql immutable
return case when strpos(document::text, token) > 0 then replace(document::text, token, '[redacted]')::jsonb else document end;

-- Keeps a current attempt so until the transaction ends. Writes share the lock, so that a step does not wait for
-- its own function's open checkpoint. A call that ends the attempt takes it alone.
create function sluice.lock_attempt(a sluice.bearer, alone boolean) returns sluice.bearer
language plpgsql as $$
begin
    if a.status <> 'current' then
        return a;
    elsif alone then
        select j.ticket into a.ticket from sluice.job j
        where j.id = a.job and j.attempts = a.attempt and sluice.is_under_way(j.state, j.interrupted, j.reported) for no key update;
    else
        select j.ticket into a.ticket from sluice.job j
        where j.id = a.job and j.attempts = a.attempt and sluice.is_under_way(j.state, j.interrupted, j.reported) for share;
    end if;
    a.status := case when found then 'current' else 'over' end;
    return a;
end $$;

create function sluice.require_current(a sluice.bearer) returns sluice.bearer
language plpgsql immutable as $$
begin
    if a.status = 'unknown' then
        raise sqlstate 'SL401' using message = 'the token is unknown: give the one that the attempt was sent';
    elsif a.status <> 'current' then
        raise sqlstate 'SL409' using message = format('attempt %s of job %s is over, and may write nothing more: stop working on it', a.attempt, a.job);
    end if;
    return a;
end $$;

create function sluice.hold_attempt(token text, alone boolean) returns sluice.bearer
language plpgsql as $$
begin
    return sluice.require_current(sluice.lock_attempt(sluice.find_attempt(token), alone));
end $$;

-- Returns the document, unless it is past the limit of an output.
create function sluice.check_size(what text, document jsonb) returns jsonb
language plpgsql stable as $$
declare
    excess text := sluice.excess(document, (select s.max_output_bytes from sluice.setting s));
begin
    if excess is not null then
        raise invalid_parameter_value using message = format('%s %s: store it elsewhere and keep a reference', what, excess);
    end if;
    return document;
end $$;

-- What a job has kept, for its next attempt. Redone counts how often a replay has asked for each step to be done again.
create function sluice.kept(job bigint) returns jsonb
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    number integer := sluice.journal_of(job);
begin
    return jsonb_build_object(
        'checkpoint', (select c.checkpoint from sluice.checkpoint c where c.job_id = job and c.journal = number),
        'steps', (select coalesce(jsonb_object_agg(s.name, jsonb_build_object('kind', s.kind, 'result', s.result)
                                                           || case when s.timed_out then '{"timed_out": true}'
                                                                   when s.signal <> s.name then jsonb_build_object('signal', s.signal)
                                                                   else '{}'::jsonb end), '{}')
                  from sluice.step s where s.job_id = job and s.journal = number and s.finished_at is not null))
        || jsonb_strip_nulls(jsonb_build_object('redone', (
            select jsonb_object_agg(r.name, r.times)
            from (select s.name, count(*) as times from sluice.step s where s.job_id = job and s.journal < 0 and s.kind = 'step' group by s.name) r)));
end $$;

create function sluice.attempt(token text) returns jsonb
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set timezone = 'UTC' as $$
declare
    a sluice.bearer := sluice.require_current(sluice.find_attempt(token));
begin
    return sluice.kept(a.job) || (
        select jsonb_build_object(
            'job_id', j.id, 'attempt', j.attempts, 'capability', j.capability, 'tenant', j.tenant, 'worker', j.worker,
            'deadline', sluice.deadline_of(j.id),
            'progress', (select p.progress from sluice.progress p where p.job_id = j.id and p.assignment = j.assignment))
        from sluice.job j where j.id = a.job);
end $$;
comment on function sluice.attempt is
    'Describes the current attempt, with its checkpoint and its finished steps.';

-- Whether the latest attempt of a job has got further than those before it.
create function sluice.has_advanced(job bigint, latest integer) returns boolean
language plpgsql stable as $$
begin
    return sluice.advanced_at(job, latest) is not null;
end $$;

-- How an attempt ended itself, if it did. Only a suspended one can have had others after it.
create function sluice.yielded_as(job bigint, of_attempt integer) returns text
language plpgsql stable
set enable_seqscan = off set jit = off as $$
begin
    return (select case when j.yielded = of_attempt then j.yielded_as
                        when j.yielded > of_attempt and exists (
                            select from sluice.event e where e.job_id = job and e.attempt = of_attempt and e.type = 'suspended') then 'snooze' end
            from sluice.any_job j where j.id = job);
end $$;
