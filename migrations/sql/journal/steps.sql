-- Rule 16. A job's steps, children, checkpoint and taken signals are its journal, which every attempt shares. A journal has
-- the number of the assignment that began it. What a replay has set aside to be redone is kept under a negative number.
create function sluice.journal_of(job bigint) returns integer
language plpgsql stable as $$
begin
    return (select coalesce(j.journal, j.assignment) from sluice.any_job j where j.id = job);
end $$;

-- Returns the step of a held attempt that has a name, and adds it if there is none. One of the kind "step" is finished from the first.
create function sluice.open_step(a sluice.bearer, step_name text, step_kind text, step_result jsonb default null,
                                 due timestamptz default null, awaited text[] default null) returns sluice.step
language plpgsql as $$
declare
    s      sluice.step;
    number integer := sluice.journal_of(a.job);
    last   record;
    moment timestamptz := clock_timestamp();
begin
    step_name := sluice.check_name('name', step_name);
    select * into s from sluice.step k where (k.job_id, k.journal, k.name) = (a.job, number, step_name);
    if not found then
        select k.place, k.bytes into last from sluice.step k where k.job_id = a.job and k.journal = number order by k.place desc limit 1;
        s.bytes := coalesce(last.bytes, 0) + coalesce(octet_length(step_result::text), 0);
        if last.place >= 10000 then
            raise invalid_parameter_value using message = format(
                'step %s is over the limit of 10000 steps: use a checkpoint for a long loop, or go on in a new job', to_json(step_name));
        elsif s.bytes > 32 << 20 then
            raise invalid_parameter_value using message = format(
                'step %s brings the results of the job''s steps over the limit of 32 MiB: store them elsewhere and keep references', to_json(step_name));
        end if;
        insert into sluice.step (job_id, journal, attempt, name, kind, place, bytes, created_at, due_at, finished_at, result, signal, signals)
        values (a.job, number, a.attempt, step_name, step_kind, coalesce(last.place, 0) + 1, s.bytes, moment, due,
                case when step_kind = 'step' then moment end, step_result,
                case when cardinality(awaited) = 1 then awaited[1] end, case when cardinality(awaited) > 1 then awaited end)
        on conflict do nothing returning * into s;
        if not found then
            select * into strict s from sluice.step k where (k.job_id, k.journal, k.name) = (a.job, number, step_name);
        end if;
    end if;
    if s.kind <> step_kind or s.kind = 'signal' and sluice.signals_of(s) <> awaited then
        raise invalid_parameter_value using message = format('the name %s is already that of %s: give each step a name of its own', to_json(step_name),
            case s.kind when 'signal' then 'a wait for the signal ' || (select string_agg(to_json(n)::text, ' or ') from unnest(sluice.signals_of(s)) n)
                        when 'children' then 'a group of children' else 'a ' || s.kind end);
    end if;
    return s;
end $$;

create function sluice.finish_step(s sluice.step, late boolean, step_result jsonb default null) returns sluice.step
language plpgsql as $$
begin
    update sluice.step k set finished_at = clock_timestamp(), timed_out = late, result = step_result
    where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name) returning * into s;
    return s;
end $$;

create function sluice.keep_step(a sluice.bearer, name text, result jsonb) returns jsonb
language plpgsql as $$
declare
    s sluice.step;
begin
    result := sluice.check_size(format('the result of step %s', to_json(left(name, 200))), coalesce(result, 'null'));
    s := sluice.open_step(a, name, 'step', result);
    if s.attempt = a.attempt and s.result <> result then
        raise invalid_parameter_value using message = format(
            'step %s has another result already: give each step a name of its own, such as one with the item''s id', to_json(name));
    end if;
    return s.result;
end $$;

create function sluice.record_step(token text, name text, result jsonb default null) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return sluice.keep_step(sluice.hold_attempt(token, alone => false), name, result);
end $$;
comment on function sluice.record_step is
    'Keeps the result of a named step, unless an earlier attempt has. Returns the result that is kept.';

-- What record_step does, for many attempts of a node. Each gets done, over or busy, and a result if it is not the one given.
create function sluice.record_steps(ids bigint[], attempts integer[], names text[], results text[]) returns table (status text, kept jsonb)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    a sluice.bearer;
begin
    for i in 1..cardinality(ids) loop
        select j.id, j.attempts, j.assignment, j.ticket,
               case when j.attempts = record_steps.attempts[i] and sluice.is_under_way(j.state, j.interrupted, j.reported) then 'done' else 'over' end
        into a from sluice.job j where j.id = ids[i] for share skip locked;
        status := a.status;
        kept := null;
        if status = 'done' then
            kept := nullif(sluice.keep_step(a, names[i], results[i]::jsonb), results[i]::jsonb);
        elsif status is null then
            status := case when exists (select from sluice.job j where j.id = ids[i]) then 'busy' else 'over' end;
        end if;
        return next;
    end loop;
end $$;

-- About how large sluice.kept is, without a look at any step's result. The last step and the last signal have running sums.
create function sluice.kept_bytes(job bigint) returns bigint
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    number integer := sluice.journal_of(job);
begin
    return coalesce((select s.bytes + 100 * s.place from sluice.step s where s.job_id = job and s.journal = number order by s.place desc limit 1), 0)::bigint
         + coalesce((select s.bytes from sluice.sent_signal s where s.job_id = job order by s.place desc limit 1), 0)
         + coalesce((select octet_length(c.checkpoint::text) from sluice.checkpoint c where c.job_id = job and c.journal = number), 0);
end $$;

-- A step may keep its attempt's token, as in an address to report to. Whoever read that could decide the job, so both views blank it.
create view sluice.steps as
select s.job_id, s.place, s.name, s.kind, s.attempt,
       regexp_replace(s.result::text, 'attempt(\.[0-9]+){2,3}\.[0-9a-f]{64}', '[redacted]', 'g')::jsonb as result,
       s.timed_out, s.signal, s.children, s.created_at, s.due_at, s.finished_at, s.signals
from sluice.step s
where exists (select from sluice.any_job j where j.id = s.job_id and coalesce(j.journal, j.assignment) = s.journal);
comment on view sluice.steps is
    'Each job''s steps, sleeps, waits and groups of children, in order of place. Filter by job_id. `children` counts a group''s jobs. A wait for any has the names in `signals`, and the one that came in `signal`.';

create view sluice.earlier_steps as
select s.job_id, s.place, s.name, s.kind, s.attempt,
       regexp_replace(s.result::text, 'attempt(\.[0-9]+){2,3}\.[0-9a-f]{64}', '[redacted]', 'g')::jsonb as result,
       s.timed_out, s.signal, s.children, s.created_at, s.due_at, s.finished_at, s.signals
from sluice.step s
where exists (select from sluice.any_job j where j.id = s.job_id and coalesce(j.journal, j.assignment) <> s.journal);
comment on view sluice.earlier_steps is
    'The steps that a replay has had redone, as they were before, in order of created_at. Filter by job_id.';
