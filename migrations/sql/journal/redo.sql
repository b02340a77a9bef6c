-- What a replay does to a job's journal. Each choice is a function that changes nothing, so that plan_replay says what replay does.

-- The journal that a replay goes on with. Schema 13 began one with each assignment, of which the last may have kept nothing.
create function sluice.journal_to_resume(job bigint) returns integer
language plpgsql stable as $$
declare
    replayed_at timestamptz;
begin
    if not exists (select from sluice.any_job j where j.id = job and j.journal is null and j.assignment > 1) then
        return sluice.journal_of(job);
    end if;
    replayed_at := (select max(e.at) from sluice.event e where e.job_id = job and e.type = 'replayed');
    return coalesce(greatest(
        (select max(s.journal) from sluice.step s where s.job_id = job and s.journal > 0 and s.created_at > coalesce(replayed_at, '-infinity')),
        (select c.journal from sluice.checkpoint c where c.job_id = job and (replayed_at is null or c.journal = sluice.journal_of(job)))),
        sluice.journal_of(job));
end $$;

-- The place of the first step that a replay redoes: 0 for the whole job, and null for none.
create function sluice.place_to_redo(job bigint, number integer, from_step text, afresh boolean) returns integer
language plpgsql stable as $$
declare
    found_at integer;
    names    text[];
begin
    if afresh and from_step is not null then
        raise invalid_parameter_value using message = 'from_step and afresh are both given: give one, or neither to go on where the job stopped';
    elsif from_step is null then
        return case when afresh then 0 end;
    end if;
    found_at := (select s.place from sluice.step s where (s.job_id, s.journal, s.name) = (job, number, from_step));
    if found_at is not null then
        return found_at;
    end if;
    names := array(select to_json(s.name)::text from sluice.step s where s.job_id = job and s.journal = number order by s.place);
    raise invalid_parameter_value using message = format('job %s has no step %s: %s', job, to_json(left(from_step, 200)), case
        when names = '{}' then 'it has kept none, so replay it without from_step'
        else format('give one of %s%s, or none to go on where it stopped', array_to_string(names[:100], ', '),
                    case when cardinality(names) > 100 then format(' and %s more in sluice.steps', cardinality(names) - 100) end) end);
end $$;

-- Whether the checkpoint goes with the steps from a place on: it does if it was stored after the first of them.
create function sluice.redoes_checkpoint(job bigint, number integer, first integer) returns boolean
language plpgsql stable as $$
begin
    return exists (
        select from sluice.checkpoint c
        where c.job_id = job and c.journal = number and (first = 0 or exists (
            select from sluice.step s
            where (s.job_id, s.journal, s.place) = (job, number, first) and coalesce(c.kept_at > s.created_at, c.attempt > s.attempt))));
end $$;

-- The groups and the waits, among the steps before a place, that the job stopped at, and that a replay therefore opens again.
-- A group is one unless a step has finished since its join; joining another that was spawned by then does not count.
-- A wait is one if its time ran out and the job has done nothing since, for it would only stop the job again.
create function sluice.steps_to_reopen(job bigint, number integer, before integer) returns setof sluice.step
language plpgsql stable as $$
begin
    return query
    with kept as materialized (
        select s.name, s.kind, s.place, s.timed_out, s.created_at, s.due_at, s.finished_at
        from sluice.step s where s.job_id = job and s.journal = number and s.place < coalesce(before, 2147483647)),
    latest as materialized (
        select max(case when k.kind = 'children' then k.created_at else k.finished_at end) filter (where k.finished_at is not null) as work,
               max(k.place) filter (where k.kind <> 'signal' or k.finished_at is not null) as place
        from kept k where not k.timed_out or k.kind = 'children')
    select s.* from kept k cross join latest l
    cross join lateral (select * from sluice.step s where (s.job_id, s.journal, s.name) = (job, number, k.name) offset 0) s
    where case k.kind
          when 'children' then (k.finished_at < l.work) is not true
          when 'signal' then (k.timed_out or k.finished_at is null and k.due_at <= clock_timestamp()) and (k.place < l.place) is not true end;
end $$;

-- Moves steps of a locked job out of its journal, with the lists of their children.
create function sluice.set_aside(job bigint, names text[]) returns void
language plpgsql as $$
declare
    number integer := sluice.journal_of(job);
    aside  integer := (select least(min(s.journal), 0) - 1 from sluice.step s where s.job_id = job);
begin
    update sluice.step s set journal = aside where s.job_id = job and s.journal = number and s.name = any(names);
    update sluice.child c set journal = aside where c.parent = job and c.journal = number and c.step = any(names);
end $$;

-- Takes from a locked job what its replay is asked to redo. Returns what its history is to say of that, or null.
create function sluice.redo(job bigint, from_step text, afresh boolean) returns jsonb
language plpgsql as $$
declare
    number  integer := sluice.journal_to_resume(job);
    first   integer := sluice.place_to_redo(job, number, from_step, afresh);
    account jsonb := case when afresh then '{"afresh": true}' else jsonb_build_object('from_step', from_step) end;
    names   text[];
begin
    if first is null then
        return null;
    end if;
    update sluice.job j set journal = nullif(number, 0) where j.id = job;
    if sluice.redoes_checkpoint(job, number, first) then
        delete from sluice.checkpoint c where c.job_id = job returning account || jsonb_build_object('checkpoint', c.checkpoint) into account;
    end if;
    names := array(select s.name from sluice.step s where s.job_id = job and s.journal = number and s.place >= first);
    perform sluice.cascade_redo(job, number, names);
    perform sluice.set_aside(job, names);
    return account;
end $$;

-- Readies the journal of a locked job for its replay. Afterwards its unfinished groups are those whose children are to be revived.
create function sluice.reopen_journal(job bigint) returns void
language plpgsql as $$
declare
    number integer := sluice.journal_to_resume(job);
    groups text[];
    waits  text[];
begin
    update sluice.job j set journal = number where j.id = job and coalesce(j.journal, j.assignment) <> number;
    if not exists (select from sluice.step s where s.job_id = job) then
        return;
    end if;
    select array_agg(s.name) filter (where s.kind = 'children'), array_agg(s.name) filter (where s.kind = 'signal')
    into groups, waits from sluice.steps_to_reopen(job, number, null) s;
    update sluice.step s set finished_at = null, due_at = null, timed_out = false where s.job_id = job and s.journal = number and s.name = any(groups);
    perform sluice.set_aside(job, waits) where waits is not null;
end $$;

create function sluice.plan_replay(job_id bigint, from_step text default null, afresh boolean default false) returns jsonb
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_variable
declare
    number   integer;
    first    integer;
    reopened text[];
begin
    if not exists (select from sluice.any_job j where j.id = job_id and j.state in ('faulted', 'cancelled')) then
        return null;
    elsif from_step is null and not exists (select from sluice.step s where s.job_id = job_id)
                            and not exists (select from sluice.checkpoint c where c.job_id = job_id) then
        return '{"kept": [], "resumed": [], "redone": [], "checkpoint": null, "cancelled_children": 0}';
    end if;
    number := sluice.journal_to_resume(job_id);
    first := sluice.place_to_redo(job_id, number, from_step, afresh);
    reopened := array(select s.name from sluice.steps_to_reopen(job_id, number, first) s);
    return (
        select jsonb_build_object(
            'kept', coalesce(jsonb_agg(p.name order by p.place) filter (where p.fate = 'kept'), '[]'),
            'resumed', coalesce(jsonb_agg(p.name order by p.place) filter (where p.fate = 'resumed'), '[]'),
            'redone', coalesce(jsonb_agg(p.name order by p.place) filter (where p.fate = 'redone'), '[]'),
            'checkpoint', (select case when sluice.redoes_checkpoint(job_id, number, first) then 'dropped' else 'kept' end
                           from sluice.checkpoint c where c.job_id = job_id and c.journal = number),
            'cancelled_children', case when first is null then 0
                                       else sluice.count_redo_cancels(job_id, number, array_agg(p.name) filter (where p.fate = 'redone')) end)
        from (select s.name, s.place, case when s.place >= first then 'redone'
                                           when s.finished_at is null or s.name = any(reopened) then 'resumed' else 'kept' end as fate
              from sluice.step s where s.job_id = job_id and s.journal = number) p);
end $$;
comment on function sluice.plan_replay is
    'Changes nothing, and names the steps that a replay would have `kept`, `resumed` and `redone`. Its `checkpoint` is `kept`, `dropped` or null, and `cancelled_children` counts the jobs that a redo would cancel. Null if the job is neither faulted nor cancelled.';
