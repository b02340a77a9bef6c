-- Only a node can run a worker's map_output. So with one the completion is a report, which nothing can displace or cancel.
create function sluice.complete(token text, output jsonb default null, used jsonb default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a      sluice.bearer := sluice.hold_attempt(token, alone => true);
    mapped boolean;
begin
    if used is not null then
        perform sluice.record_cost(token, used);
    end if;
    output := sluice.redact(sluice.check_size('the output', output), token);
    update sluice.job j set yielded = j.attempts, yielded_as = 'complete', awaits = null where j.id = a.job
    returning exists (
        -- The worker may have got its mapping since the assignment began, or have no live node just now.
        select from sluice.terms t
        where t.id = any(j.terms || array(select s.terms from sluice.serving s where (s.capability, s.worker) = (j.capability, j.worker)))
          and t.spec ? 'maps_output')
    into mapped;
    if mapped then
        perform sluice.keep_report((a.job, a.assignment, 'completed', null, output), at_once => true);
    else
        perform sluice.succeed(array[a.job], array[a.ticket], jsonb_build_object(a.job::text, output));
        perform sluice.add_notices(array[a.job], 'succeeded');
    end if;
end $$;
comment on function sluice.complete is
    'Has the job succeed when the caller''s transaction commits. Raises unless the attempt is current.';

-- Any outcome but snooze becomes the assignment's report, which a node settles like any other result.
create function sluice.take_result(token text, outcome text, output jsonb default null, reason text default null,
                                   delay interval default null, enqueue jsonb default null,
                                   used jsonb default null, "limit" text default null) returns bigint[]
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_variable
declare
    a   sluice.bearer := sluice.hold_attempt(token, alone => true);
    ids bigint[] := '{}';
begin
    outcome := lower(btrim(outcome));
    if outcome is null or outcome not in ('success', 'declined', 'failed', 'expired', 'error', 'unavailable', 'snooze') then
        raise invalid_parameter_value using message = format(
            'outcome is %L: use success, declined, failed or expired, or else error, unavailable or snooze', left(outcome, 40));
    elsif delay is not null and outcome not in ('error', 'unavailable', 'snooze') then
        raise invalid_parameter_value using message = format('delay is given with the outcome %s: leave it out, or use snooze, error or unavailable', outcome);
    elsif "limit" is not null and (delay is null or outcome <> 'unavailable') then
        raise invalid_parameter_value using message = 'limit goes only with the outcome unavailable and a delay: give those, or leave it out';
    elsif delay is not null then
        perform sluice.time_after('delay', delay);
        output := jsonb_strip_nulls(jsonb_build_object('delay', extract(epoch from delay), 'limit', "limit"));
    end if;
    if used is not null then
        perform sluice.record_cost(token, used);
    end if;
    -- An output that cannot be stored makes the attempt Failed, and what was to follow it must not.
    if enqueue <> 'null' and sluice.excess(output, (select s.max_output_bytes from sluice.setting s)) is null then
        ids := (sluice.submit_from(a, false, 'enqueue', enqueue)).ids;
    end if;
    if outcome = 'snooze' then
        perform sluice.suspend(a, 'snooze', null, sluice.time_after('delay', coalesce(delay, '5 seconds')));
    else
        update sluice.job j set yielded = j.attempts, yielded_as = 'result', awaits = null where j.id = a.job;
        perform sluice.keep_report(sluice.as_report(a, token, outcome, output, reason), at_once => false);
    end if;
    return ids;
end $$;
comment on function sluice.take_result is
    'Ends the attempt with an outcome, an error or a snooze, and enqueues jobs with it. Returns their ids.';
