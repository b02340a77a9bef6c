-- A report is what an outside party says of an assignment. A node settles it by the same path as any other result.

-- Whether a token was given out for a job that is still kept. It takes no lock, so that a server can ask before it reads a report.
create function sluice.knows_token(token text) returns boolean
language plpgsql stable as $$
begin
    return (sluice.find_reporter(token)).status <> 'unknown';
end $$;

-- What was said with a token, in the form in which it is kept.
create function sluice.as_report(a sluice.bearer, token text, outcome text, output jsonb, reason text) returns sluice.outside_report
language plpgsql stable as $$
declare
    excess text := sluice.excess(output, (select s.max_output_bytes from sluice.setting s));
begin
    if excess is not null then
        return (a.job, a.assignment, 'failed'::text, 'the output cannot be stored: it ' || excess, null::jsonb);
    end if;
    return (a.job, a.assignment, outcome, nullif(left(replace(reason, token, '[redacted]'), 4000), ''), sluice.redact(nullif(output, 'null'), token));
end $$;

-- Stores the report of a locked job's open assignment, and has a node settle it. The node that is running
-- the attempt does so when its call returns, unless the report is to be settled at once.
create function sluice.keep_report(report sluice.outside_report, at_once boolean) returns void
language plpgsql as $$
declare
    job record;
begin
    -- The report keeps the name of a limit only if its key was paused.
    if report.outcome = 'unavailable' and jsonb_typeof(report.output) = 'object' and report.output ? 'limit' then
        if jsonb_typeof(report.output -> 'delay') = 'number' and sluice.names_limit(report.job_id, report.output ->> 'limit') then
            perform sluice.record_use(report.job_id, (select j.attempts from sluice.job j where j.id = report.job_id), null, report.output ->> 'limit',
                                      make_interval(secs => least(greatest((report.output -> 'delay')::numeric, 0), 8760 * 3600)));
        else
            report.output := report.output - 'limit';
        end if;
    end if;
    insert into sluice.outside_report select report.*;
    update sluice.job j set reported = true, due_at = least(j.due_at, clock_timestamp()) where j.id = report.job_id returning j.state, j.backend into job;
    if job.state <> 'running' then
        perform sluice.issue(array[report.job_id]);
    elsif at_once or job.backend = sluice.pull_backend() then
        perform sluice.send_to_check(array[report.job_id]);
    end if;
end $$;

-- Adds to a job's history a report that came too late, once, and up to ten for an assignment.
create function sluice.note_late_report(report sluice.outside_report) returns void
language plpgsql as $$
begin
    insert into sluice.event (job_id, type, reason, detail)
    select report.job_id, 'stale', 'a report came after its assignment was decided', d.detail
    from jsonb_build_object('assignment', report.assignment, 'outcome', report.outcome, 'output', report.output, 'reason', report.reason) d (detail)
    where (select count(*) < 10 and not coalesce(bool_or(e.detail = d.detail), false)
           from sluice.event e where e.job_id = report.job_id and e.type = 'stale' and e.detail -> 'assignment' = d.detail -> 'assignment');
end $$;

-- The first outcome counts for the assignment, whichever of its attempts' tokens it comes with. An error counts
-- only while its own attempt is under way, so however often it is delivered it is one error.
create function sluice.take_report(token text, outcome text, output jsonb, reason text) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_variable
declare
    errors constant text[] := '{error,unavailable}';
    a       sluice.bearer;
    job     record;
    given   sluice.outside_report;
    earlier sluice.outside_report;
begin
    outcome := lower(btrim(outcome));
    if outcome is null or outcome not in ('success', 'declined', 'failed', 'expired', 'error', 'unavailable') then
        raise invalid_parameter_value using message = format(
            'outcome is %L: use success, declined, failed or expired, or else error or unavailable', left(outcome, 40));
    end if;

    a := sluice.find_reporter(token);
    if a.status = 'unknown' or sluice.lock_jobs(array[a.job], wait => true) = '{}' then
        return 'unknown';
    end if;
    select j.assignment = a.assignment and j.terms is not null as is_open, j.attempts, j.worker, j.backend, j.node into job from sluice.job j
    where j.id = a.job;
    given := sluice.as_report(a, token, outcome, output, reason);
    select * into earlier from sluice.outside_report r where r.job_id = a.job and r.assignment = a.assignment;

    if earlier is not distinct from given then
        return 'taken';
    elsif job.is_open is not true or earlier.outcome <> all(errors) then
        perform sluice.note_late_report(given);
        return 'over';
    elsif outcome = any(errors) and (sluice.lock_attempt(a, alone => true)).status <> 'current' then
        return 'taken';
    elsif earlier.outcome is not null then
        -- An error that no node has settled yet concludes nothing, and must not be in an outcome's way.
        delete from sluice.outside_report r where r.job_id = a.job and r.assignment = a.assignment;
        insert into sluice.event (job_id, type, attempt, worker, backend, node, reason)
        values (a.job, 'errored', job.attempts, job.worker, job.backend, job.node, earlier.reason);
    end if;
    -- A node may be settling that error. With a new ticket its decision is stale.
    perform sluice.keep_report(given, at_once => earlier.outcome is not null);
    return 'taken';
end $$;
comment on function sluice.take_report is
    'Does what `sluice.report` does, and answers `taken`, `over` for a late report, or `unknown` for a wrong token.';

create function sluice.report(token text, outcome text, output jsonb default null, reason text default null) returns boolean
language sql security definer set search_path = pg_catalog, pg_temp
return sluice.take_report(token, outcome, output, reason) = 'taken';
comment on function sluice.report is
    'Gives the outcome of awaited work: `success`, `declined`, `failed` or `expired`. Returns true for the first outcome and an identical repeat.

With `error`, or `unavailable` if the trouble is the worker''s, the work is tried again if the token''s own attempt is under way, and an `output` of `{"delay": 30}` puts that off for so many seconds. Those return true while the assignment is open. A `reason` is cut to 4,000 bytes, and an output past the size limit makes the outcome Failed.';
