-- A job is added by add_request, or among many by add_requests. The two must store the same rows. They are
-- apart because a statement over a set takes longer to start than adding one job takes.

-- A job with parents or an order key is always held at first, because the caller's
-- snapshot may be old. The release pass decides from committed state.
create function sluice.hold_at_first(has_parents boolean, order_key text, needs_turn boolean) returns text
language sql immutable
return case when has_parents then 'parents' when order_key is not null then 'order' when needs_turn then 'room' end;

create function sluice.key_hash(tenant text, capability text, key text) returns bytea
language sql stable
return case when key is not null then sha256(convert_to(jsonb_build_array(tenant, capability, key)::text, 'UTF8')) end;

-- The trace that the session's new jobs continue. Both parts end up in headers, so a malformed one is ignored.
create function sluice.session_traceparent() returns text
language sql stable
return case when current_setting('sluice.traceparent', true) ~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$'
            then current_setting('sluice.traceparent', true) end;

create function sluice.session_tracestate() returns text
language sql stable
return case when sluice.session_traceparent() is not null and length(current_setting('sluice.tracestate', true)) <= 512
                 and current_setting('sluice.tracestate', true) ~ '^[ -~]+$'
            then current_setting('sluice.tracestate', true) end;

create function sluice.missing_parent(id bigint) returns text
language sql stable
return format('after names job %s, which does not exist: enqueue a parent before its children', coalesce(id::text, 'null'));

-- Checks a request, and adds its job or finds the one that has its key.
create function sluice.add_request(r sluice.job_request, out job_id bigint, out created boolean)
language plpgsql
set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
    moment  timestamptz := clock_timestamp();
    run_at  timestamptz := coalesce(r.run_at, moment);
    largest integer;
    metered boolean;
    hash    bytea;
    hold    text;
    lined   boolean;
    missing bigint;
    queue   text;
    ticket  bigint;
    traceparent text;
    tracestate  text;
    -- Takes the result of a call, since an assignment costs less than PERFORM.
    ignored text;
begin
    select s.max_input_bytes, exists (select from sluice.metered_capability g where g.name = r.capability) into largest, metered
    from sluice.setting s;
    if sluice.is_plainly_valid(r, largest) is not true then
        r := sluice.check_request(r, largest);
    end if;
    hold := sluice.hold_at_first(cardinality(r.after) > 0, r.order_key, metered and run_at <= moment);
    if hold is null then
        ticket := sluice.next_ticket();
    end if;
    if current_setting('sluice.traceparent', true) <> '' then
        traceparent := sluice.session_traceparent();
        tracestate := sluice.session_tracestate();
    end if;
    if r.key is not null then
        hash := sluice.key_hash(r.tenant, r.capability, r.key);
    end if;

    -- The look-up is a statement of its own, to see a rival that has just committed.
    loop
        created := false;
        if hash is not null then
            job_id := sluice.archived_with_key(hash);
            if job_id is not null then
                return;
            end if;
        end if;
        insert into sluice.job as j (created_at, run_at, due_at, start_by, ticket, priority, has_parents, state, step, hold,
                                     capability, tenant, key, key_hash, group_key, order_key, traceparent, tracestate, input, after_ended, timeout, limits, tags)
        values (moment, run_at, run_at, r.start_by, ticket, r.priority, hold is not distinct from 'parents',
                case when hold is null then 'queued' else 'held' end, case when hold is null then 'route' end, hold,
                r.capability, r.tenant, r.key, hash, r.group_key, r.order_key, traceparent, tracestate, r.input, r.after_ended,
                r.timeout, r.limits, r.tags)
        on conflict (key_hash) where key_hash is not null do nothing
        returning j.id into job_id;
        created := found;
        if created then
            exit when hash is null;
            exit when sluice.archived_with_key(hash) is null;
            delete from sluice.job j where j.id = job_id;
        else
            select j.id into job_id from sluice.any_job j where j.key_hash = hash;
            if found then
                return;
            end if;
        end if;
    end loop;

    if r.limits is not null and run_at <= moment and coalesce(hold, 'room') = 'room' then
        lined := sluice.joins_line(job_id);
    end if;
    if lined then
        null;
    elsif hold = 'room' then
        ignored := sluice.join_capability_lines(array[job_id]);
    elsif hold is null then
        queue := sluice.queue('route', r.capability);
        ignored := sluice.add_ticket(ticket, queue, r.priority, run_at,
            jsonb_build_object('job', job_id, 'step', 'route', 'capability', r.capability, 'tenant', r.tenant));
    elsif hold = 'order' then
        insert into sluice.changed_order_key (tenant, order_key, job_id) values (r.tenant, r.order_key, job_id);
    elsif hold = 'parents' then
        with parent as (select k.id from unnest(sluice.keep_jobs(r.after)) k (id) where k.id < job_id),
             added as (insert into sluice.dependency (child, parent) select job_id, p.id from parent p)
        select a.id into missing from (select unnest(r.after) except select p.id from parent p) a (id) limit 1;
        if found then
            raise invalid_parameter_value using message = sluice.missing_parent(missing);
        end if;
    end if;
    if r.start_by is not null then
        insert into sluice.start_deadline (start_by, job_id) values (r.start_by, job_id);
    end if;
    if run_at <= moment then
        ignored := sluice.wake(coalesce(queue, 'held'), true);
    end if;
end $$;

create function sluice.enqueue(
    capability text, input jsonb default '{}', tenant text default 'default', key text default null,
    run_at timestamptz default null, priority integer default 2, group_key text default null,
    order_key text default null, after bigint[] default null, limits jsonb default null, tags jsonb default null)
returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return (sluice.add_request((capability, input, tenant, key, run_at, priority, group_key, order_key, after,
                                null, null, null, null, null, null, null, null,
                                case when limits is not null then sluice.read_limits(limits) end,
                                case when tags is not null then sluice.read_tags(tags) end)::sluice.job_request)).job_id;
end $$;
comment on function sluice.enqueue is
    'Adds a job, or finds the one that has its key, and returns its id. A null argument stands for its default.

- `capability`: the kind of work. Like `tenant`, `group_key` and `order_key`, it has 1 to 200 characters of any script.
- `input`: what the worker is given. By default at most 1 MiB as text, and 1,000 levels deep. Cast it to jsonb.
- `tenant`: whom the work is for. It routes and shares work. A database role reaches every tenant.
- `key`: while a job of this tenant and capability with this key is kept, its id is returned and nothing is added. Up to 2,000 characters.
- `run_at`: the earliest time to start, by default now.
- `priority`: from 1, which goes first, to 4. The default is 2.
- `group_key`: ties jobs and schedules to one case, to be watched or cancelled together.
- `order_key`: the tenant''s jobs with this key run one at a time, in order.
- `after`: up to 100,000 jobs that must succeed first. They must exist.
- `limits`: up to 8, like `[{"name": "llm-tokens", "key": "acme", "cost": 1200}]`. Each attempt needs room in all of them. `key` (up to 255 characters) defaults to "" and `cost` to 1. A cost above its key''s concurrency or rate is refused. Children do not inherit them.
- `tags`: up to 16, like `{"customer": "c-17"}`, to find the job by. A name has up to 100 characters and no colon, and a value up to 255. The job''s children, follow-ups, undo jobs and `on_fault` job inherit them, and their own value of a name holds.';
