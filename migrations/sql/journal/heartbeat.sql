-- Returns the progress without its nulls.
create function sluice.check_progress(progress jsonb) returns jsonb
language plpgsql immutable as $$
declare
    field text;
    value jsonb;
begin
    if jsonb_typeof(progress) <> 'object' then
        raise invalid_parameter_value using message = format('progress is %s: use an object, like {"done": 40, "total": 100}', sluice.describe(progress));
    end if;
    for field, value in select * from jsonb_each(progress) loop
        if field not in ('done', 'total', 'message') then
            raise invalid_parameter_value using message = format('progress has the unknown field %s: use done, total or message', sluice.describe(to_jsonb(field)));
        elsif value = 'null' then
            continue;
        elsif field = 'message' and (case when jsonb_typeof(value) = 'string' then length(value #>> '{}') > 1000 else true end) then
            raise invalid_parameter_value using message = format('progress.message is %s: use a string of at most 1000 characters', sluice.describe(value));
        elsif field <> 'message' and (case when jsonb_typeof(value) = 'number' then value::numeric not between 0 and 1e19 or scale(value::numeric) > 100 else true end) then
            raise invalid_parameter_value using message = format('progress.%s is %s: use a number from 0 to 1e19', field, sluice.describe(value));
        end if;
    end loop;
    return jsonb_strip_nulls(progress);
end $$;

-- Stores what a heartbeat brings, and returns whether the attempt is current.
create function sluice.keep_beat(a sluice.bearer, token text, progress jsonb, checkpoint jsonb) returns boolean
language plpgsql as $$
#variable_conflict use_variable
begin
    progress := nullif(progress, 'null');
    checkpoint := nullif(checkpoint, 'null');
    if coalesce(progress, checkpoint) is not null then
        a := sluice.lock_attempt(a, alone => false);
    end if;
    if a.status <> 'current' then
        return false;
    end if;
    if progress is not null then
        insert into sluice.progress as p values (a.job, a.assignment, sluice.redact(sluice.check_progress(progress), token), a.attempt)
        on conflict on constraint progress_pkey do update set assignment = excluded.assignment, progress = excluded.progress, attempt = excluded.attempt
        where (p.attempt, p.progress) is distinct from (excluded.attempt, excluded.progress);
    end if;
    if checkpoint is not null then
        insert into sluice.checkpoint as c (job_id, journal, attempt, checkpoint, kept_at)
        values (a.job, sluice.journal_of(a.job), a.attempt, sluice.check_size('the checkpoint', checkpoint), clock_timestamp())
        on conflict on constraint checkpoint_pkey do update
        set journal = excluded.journal, attempt = excluded.attempt, checkpoint = excluded.checkpoint, kept_at = excluded.kept_at
        where (c.journal, c.checkpoint) <> (excluded.journal, excluded.checkpoint);
    end if;
    return true;
end $$;

create function sluice.heartbeat(token text, progress jsonb default null, checkpoint jsonb default null) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a sluice.bearer := sluice.find_attempt(token);
begin
    if not sluice.keep_beat(a, token, progress, checkpoint) then
        return false;
    end if;
    perform sluice.send_heartbeat(a.ticket);
    return true;
end $$;
comment on function sluice.heartbeat is
    'Stores an attempt''s progress and checkpoint, if given. Returns false, and stores nothing, once the attempt is over.';

-- A heartbeat that has come to a node. Without progress or a checkpoint it waits for no application's transaction.
create function sluice.take_heartbeat(token text, progress jsonb, checkpoint jsonb) returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a sluice.bearer := sluice.find_attempt(token);
begin
    if not sluice.keep_beat(a, token, progress, checkpoint) then
        return false;
    end if;
    perform sluice.hear(a.ticket);
    return true;
end $$;

-- Stores the progress of a node's own attempts, and returns the jobs that someone had locked. The last word
-- of an attempt that has ended itself still counts, until another starts.
create function sluice.record_progress(ids bigint[], attempts integer[], reports jsonb) returns bigint[]
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    locked bigint[] := sluice.lock_jobs(ids, wait => false);
begin
    insert into sluice.progress
    select distinct on (u.id) u.id, j.assignment, reports -> (u.place::integer - 1), u.attempt
    from unnest(ids, attempts) with ordinality u (id, attempt, place)
    cross join lateral (select j.assignment from sluice.any_job j
                        where j.id = u.id and j.attempts = u.attempt
                          and (sluice.is_under_way(j.state, j.interrupted, j.reported) or j.yielded = u.attempt) offset 0) j
    where u.id = any(locked) order by u.id, u.place desc
    on conflict (job_id) do update set assignment = excluded.assignment, progress = excluded.progress, attempt = excluded.attempt;
    return array(select j.id from sluice.any_job j where j.id = any(ids) and j.id <> all(locked));
end $$;
