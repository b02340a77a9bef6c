-- Undoing is the work of other jobs, which are enqueued with the cancel of the job that asked for them. So it needs
-- no attempt of that job, which may be asleep, and has retries and a history of its own.
-- A fault undoes nothing: its cause may be a bad deploy or a mail server, and a replay then goes on.

-- Whether a cancel of the job would undo anything.
create function sluice.has_undos(job bigint) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.undo u where u.job_id = job and u.undone_by is null);
end $$;

-- Stores the job that undoes a step. Returns false while the last that did so is still at work.
create function sluice.set_undo(token text, step_name text, request jsonb) returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a       sluice.bearer := sluice.hold_attempt(token, alone => false);
    u       sluice.undo;
    undoing text;
    r       sluice.job_request;
begin
    step_name := sluice.check_name('name', step_name);
    r := sluice.check_request(sluice.read_request(request), (select s.max_input_bytes from sluice.setting s));
    select * into u from sluice.undo k where (k.job_id, k.step) = (a.job, step_name);
    if not found then
        u.place := (select count(*) + 1 from sluice.undo k where k.job_id = a.job);
        if u.place > 10000 then
            raise invalid_parameter_value using message = format(
                'the undo of step %s is over the limit of 10000: have one job undo many steps', to_json(step_name));
        end if;
    elsif u.undone_by is not null then
        undoing := coalesce((select j.state from sluice.any_job j where j.id = u.undone_by), 'succeeded');
        -- To go on would build on what is no longer there, unless someone has called the undoing off.
        if undoing <> 'cancelled' and exists (
            select from sluice.steps s where s.job_id = a.job and s.name = step_name and s.finished_at <= u.undone_at)
        then
            raise invalid_parameter_value using message = format(
                'step %s was given to job %s to undo, so its result no longer holds: replay from that step, or afresh', to_json(step_name), u.undone_by);
        elsif undoing = 'faulted' then
            raise invalid_parameter_value using message = format(
                'job %s was to undo step %s, and has faulted: replay that job first', u.undone_by, to_json(step_name));
        elsif undoing not in ('succeeded', 'cancelled') then
            return false;
        end if;
    end if;
    request := request || (select jsonb_strip_nulls(jsonb_build_object('tenant', coalesce(request ->> 'tenant', j.tenant), 'tags', sluice.inherit_tags(j.tags, r.tags)))
                           from sluice.job j where j.id = a.job);
    insert into sluice.undo as k (job_id, step, place, request) values (a.job, step_name, u.place, request)
    on conflict (job_id, step) do update set request = excluded.request, undone_by = null, undone_at = null
    where k.request <> excluded.request or k.undone_by is not null;
    return true;
end $$;

create function sluice.record_undo(token text, name text, request jsonb) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a sluice.bearer := sluice.hold_attempt(token, alone => false);
    r sluice.job_request := sluice.read_request(request);
begin
    if jsonb_strip_nulls(request - 'input') ?| '{key,after,debounce}' then
        raise invalid_parameter_value using message = format(
            'the undo of step %s has a key, after or debounce, but it runs each time that the step is undone, and in its turn: leave them out',
            sluice.describe(to_jsonb(name)));
    end if;
    r.tenant := coalesce(request ->> 'tenant', (select j.tenant from sluice.job j where j.id = a.job));
    perform sluice.check_reach(a, array[sluice.check_request(r, (select s.max_input_bytes from sluice.setting s))]);
    return sluice.set_undo(token, name, request);
end $$;
comment on function sluice.record_undo is
    'Names the job that undoes a step if this job is cancelled. Returns false while an earlier undoing of that step is under way.';

-- Enqueues what undoes the steps of jobs that have just been cancelled: the last step first, and each after the one before.
-- The size of the input and the costs are not checked again, since a refusal would keep the job from ending.
create function sluice.add_undo_jobs(ids bigint[]) returns void
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    u        sluice.undo;
    r        sluice.job_request;
    previous sluice.undo;
    added    record;
begin
    for u in select * from sluice.undo k where k.job_id = any(ids) and k.undone_by is null order by k.job_id, k.place desc loop
        continue when sluice.is_being_erased(u.job_id);
        r := sluice.check_request(sluice.read_request(u.request - 'limits'), 1 << 28);
        r.limits := sluice.read_limits(u.request -> 'limits');
        if previous.job_id = u.job_id then
            r.after := array[previous.undone_by];
            r.after_ended := true;
        end if;
        -- A step without a result may have sent a request that is still on its way, and which its undoing must not overtake.
        if not exists (select from sluice.steps s where s.job_id = u.job_id and s.name = u.step and s.finished_at is not null) then
            r.run_at := greatest(r.run_at, clock_timestamp() + interval '1 minute');
        end if;
        select * into added from sluice.add_checked(array[r], null, false);
        update sluice.job j
        set (fault_of, follows_fault, traceparent, tracestate)
          = (select f.fault_of, f.follows_fault, f.traceparent, f.tracestate from sluice.job f where f.id = u.job_id)
        where j.id = added.id and added.created;
        update sluice.undo k set undone_by = added.id, undone_at = clock_timestamp()
        where (k.job_id, k.step) = (u.job_id, u.step) returning * into previous;
    end loop;
end $$;
