-- The schema that the migrations make, for reading. To write it anew:
-- go test ./migrations -run TestCommittedDump -update

CREATE SCHEMA sluice;

CREATE TYPE sluice.river_job_state AS ENUM (
    'available',
    'cancelled',
    'completed',
    'discarded',
    'pending',
    'retryable',
    'running',
    'scheduled'
);

CREATE TYPE sluice.ticket AS (
	id bigint,
	queue text,
	priority smallint,
	due_at timestamp with time zone,
	args jsonb
);

CREATE FUNCTION sluice.add_job(capability text, input jsonb DEFAULT NULL::jsonb, tenant text DEFAULT NULL::text, key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT NULL::integer, group_key text DEFAULT NULL::text, order_key text DEFAULT NULL::text, after bigint[] DEFAULT NULL::bigint[], schedule text DEFAULT NULL::text, traceparent text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_variable
declare
    moment  timestamptz := clock_timestamp();
    largest integer;
    gated   boolean;
    hash    bytea;
    hold    text;
    missing bigint;
    queue   text;
    ticket  bigint;
    job_id  bigint;
begin
    capability := sluice.check_name('capability', capability);
    tenant := sluice.check_name('tenant', coalesce(tenant, 'default'));
    input := coalesce(input, '{}');
    priority := coalesce(priority, 2);
    run_at := coalesce(run_at, moment);

    select s.max_input_bytes, exists (select from sluice.gate g where g.name = capability) into largest, gated
    from sluice.setting s;
    if coalesce(key, group_key, order_key) is not null then
        perform sluice.check_name('key', coalesce(key, '-'), 2000),
                sluice.check_name('group_key', coalesce(group_key, '-')),
                sluice.check_name('order_key', coalesce(order_key, '-'));
    end if;
    if priority not between 1 and 4 then
        raise invalid_parameter_value using message = format('priority is %s: use 1 (first) to 4', priority);
    elsif run_at not between '0001-01-01Z' and '9999-12-31Z' then
        raise invalid_parameter_value using message = format('run_at is %s: use a time in the years 1 to 9999', run_at);
    elsif sluice.excess(input, largest) is not null then
        raise invalid_parameter_value using message = format(
            'input %s: store it elsewhere and pass a reference', sluice.excess(input, largest));
    elsif cardinality(after) > 100000 then
        raise invalid_parameter_value using message = format('after names %s jobs: use at most 100000', cardinality(after));
    end if;

    hold := case when cardinality(after) > 0 then 'parents'
                 when order_key is not null then 'order'
                 when gated and run_at <= moment then 'limit' end;
    if hold is null then
        ticket := sluice.next_ticket();
    end if;
    if key is not null then
        hash := sha256(convert_to(jsonb_build_array(tenant, capability, key)::text, 'UTF8'));
    end if;

    -- The look-up is a statement of its own, to see a rival that has just committed.
    loop
        insert into sluice.job as j (created_at, run_at, due_at, ticket, priority, has_parents, state, step, hold,
                                     capability, tenant, key, key_hash, group_key, order_key, schedule, traceparent, input)
        values (moment, run_at, run_at, ticket, priority, hold is not distinct from 'parents',
                case when hold is null then 'queued' else 'held' end, case when hold is null then 'route' end, hold,
                capability, tenant, key, hash, group_key, order_key, schedule,
                case when traceparent ~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$' then traceparent end, input)
        on conflict (key_hash) where key_hash is not null do nothing
        returning j.id into job_id;
        exit when found;
        select j.id into job_id from sluice.job j where j.key_hash = hash;
        if found then
            return job_id;
        end if;
    end loop;

    if hold is null then
        queue := sluice.queue('route', capability);
        perform sluice.add_tickets(array[(ticket, queue, priority, run_at,
            jsonb_build_object('job', job_id, 'step', 'route', 'capability', capability, 'tenant', tenant))::sluice.ticket]);
    elsif hold = 'order' then
        insert into sluice.stirred_key (tenant, order_key) values (tenant, order_key);
    elsif hold = 'parents' then
        -- The lock keeps retention away from the parents, and blocks nothing else.
        with parent as (select j.id from sluice.job j where j.id = any(after) and j.id < job_id for key share),
             added as (insert into sluice.dependency (child, parent) select job_id, p.id from parent p)
        select a.id into missing from (select unnest(after) except select p.id from parent p) a (id) limit 1;
        if found then
            raise invalid_parameter_value using message = format(
                'after names job %s, which does not exist: enqueue a parent before its children', coalesce(missing::text, 'null'));
        end if;
    end if;
    if run_at <= moment then
        perform sluice.wake(coalesce(queue, 'held'), true);
    end if;
    return job_id;
end $_$;

CREATE FUNCTION sluice.add_tickets(tickets sluice.ticket[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.river_job (id, kind, queue, priority, scheduled_at, args, max_attempts, state)
    select t.id, 'ticket', t.queue, t.priority, t.due_at, t.args, 1,
           case when t.due_at > clock_timestamp() + interval '1 minute'
                then 'scheduled'::sluice.river_job_state else 'available' end
    from unnest(tickets) t;
end $$;

CREATE FUNCTION sluice.admit(capability_name text, ids bigint[], moment timestamp with time zone) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    c        sluice.capability;
    admitted bigint[];
begin
    select * into c from sluice.capability k where k.name = capability_name;
    if c.gathered_to = 0 or exists (select from sluice.paused_capability p where p.name = capability_name) then
        return '{}';
    end if;
    admitted := array(
        with slotted as (
            select j.id, j.slot, j.priority, j.due_at,
                   count(*) filter (where j.slot = 'taken') over () as taken,
                   row_number() over (partition by j.tenant order by j.slot desc, j.priority, j.due_at) as place
            from sluice.job j
            where j.capability = capability_name and j.slot is not null and (j.slot = 'taken' or array_position(ids, j.id) > 0))
        select s.id from slotted s
        where s.slot = 'offered' and s.place <= coalesce(c.per_tenant, s.place)
        order by s.priority, s.due_at
        limit greatest(0, least(cardinality(ids), c.concurrency - (select max(s.taken) from slotted s), sluice.starts_left(c, moment))));
    if c.rate is not null and cardinality(admitted) > 0 then
        delete from sluice.recent_start r where r.capability = c.name and r.at <= moment - c.rate_period;
        insert into sluice.recent_start values (c.name, moment, cardinality(admitted));
    end if;
    return admitted;
end $$;

CREATE FUNCTION sluice.adopt_progress(name text, tenant text, next_fire_at timestamp with time zone, last_fire_at timestamp with time zone, fired bigint) RETURNS void
    LANGUAGE sql
    AS $$
    update sluice.timetable t
    set version = t.version + 1, next_fire_at = adopt_progress.next_fire_at,
        last_fire_at = greatest(t.last_fire_at, adopt_progress.last_fire_at), fired = greatest(t.fired, adopt_progress.fired)
    where t.tenant = adopt_progress.tenant and t.name = adopt_progress.name and t.state = 'active'
      and (t.timed_from = now() and t.next_fire_at is null or t.next_fire_at < adopt_progress.next_fire_at)
      and (t.last_fire_at is null or t.last_fire_at < adopt_progress.next_fire_at);
$$;

CREATE FUNCTION sluice.advance_schedules(steps jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    -- Bytes of input that it may still copy. Without a bound, a batch could outlast every caller.
    room   bigint := 8 << 20;
    s      record;
    slot   timestamptz;
    owners bigint[];
    slots  timestamptz[];
begin
    for s in
        select step.verdict, step.slots, step.next, step.reason, t.*
        from jsonb_to_recordset(steps) step (id bigint, version bigint, verdict text, slots timestamptz[], next timestamptz, reason text),
             lateral (select id, tenant, name, overlap, fired, max_fires, last_fire_at, pg_column_size(input) as size
                      from sluice.timetable where id = step.id and version = step.version
                      for no key update skip locked) t
    loop
        if s.verdict = 'retry' then
            update sluice.timetable t
            set version = t.version + 1, reason = s.reason, failures = t.failures + 1,
                retry_at = now() + least(interval '500 milliseconds' * 2 ^ least(t.failures, 6), interval '30 seconds')
            where t.id = s.id;
            continue;
        end if;

        foreach slot in array coalesce(s.slots, '{}') loop
            if s.overlap = 'skip' and (slot > s.slots[1] or sluice.has_unfinished_job(s.tenant, s.name)) then
                s.reason := 'skipped a slot: an earlier job was unfinished';
                exit;
            elsif room <= 0 then
                s.next := slot;
                exit;
            end if;
            owners := array_append(owners, s.id);
            slots := array_append(slots, slot);
            room := room - s.size;
            s.last_fire_at := slot;
            s.fired := s.fired + 1;
            if s.fired >= s.max_fires then
                s.next := null;
                exit;
            end if;
        end loop;

        update sluice.timetable t
        set version = t.version + 1, next_fire_at = s.next, last_fire_at = s.last_fire_at, fired = s.fired,
            state = case when s.verdict = 'invalid' then 'invalid' when s.next is null then 'done' else 'active' end,
            reason = s.reason, asks = 0, failures = 0, retry_at = null
        where t.id = s.id;
        exit when room <= 0;
    end loop;
    if owners is not null then
        perform sluice.fire_slots(owners, slots);
    end if;
end $$;

CREATE FUNCTION sluice.announce_end(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.dependency d set status = 'new'
    where d.parent = any(array(select j.id from sluice.job j where j.id = any(ids) and j.watched)) and d.status = 'waiting';
    insert into sluice.stirred_key (tenant, order_key)
    select distinct j.tenant, j.order_key from sluice.job j where j.id = any(ids) and j.order_key is not null;
    perform sluice.wake('held', false);
end $$;

CREATE FUNCTION sluice.announce_runner(runner text, started_at timestamp with time zone, live_for interval, conditions text[], declared bigint[], lineage text[], OUT since timestamp with time zone, OUT retired_names text[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
begin
    since := coalesce(started_at, now());
    insert into sluice.schedule_runner (id, live_until, conditions, declared)
    values (runner, now() + live_for, coalesce(conditions, '{}'), coalesce(declared, '{}'))
    on conflict (id) do update set live_until = excluded.live_until, declared = excluded.declared;
    delete from sluice.schedule_runner
    where id in (select id from sluice.schedule_runner where live_until < now() for update skip locked);

    update sluice.timetable set version = version + 1, retired = false
    where id in (select t.id from sluice.timetable t where t.id = any (declared) and t.retired for no key update skip locked);

    with gone as (
        update sluice.timetable set version = version + 1, retired = true
        where id in (
            select t.id from sluice.timetable t
            where t.declared_at < since and not t.retired
              and case when t.id in (select unnest(r.declared) from sluice.schedule_runner r) then false
                       else t.lineage && lineage end
            for no key update skip locked)
        returning name)
    select array_agg(name) into retired_names from gone;
end $$;

CREATE FUNCTION sluice.apply(by_node text, job_id bigint, ticket bigint, decision jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    ids    bigint[] := array[job_id];
    action text := decision ->> 'action';
    chosen text := decision ->> 'worker';
    later  timestamptz := clock_timestamp() + (decision -> 'delay')::bigint * interval '1 microsecond';
begin
    case action
    when 'succeed' then
        perform sluice.succeed(ids, array[ticket], jsonb_build_object(job_id::text, decision -> 'output'), true);
        return;
    when 'fault' then
        perform sluice.finish(ids, 'faulted', decision ->> 'reason', by_node);
        return;
    when 'retry' then
        update sluice.job j
        set state = 'queued', errors = j.errors + 1, crashes = null, slot = null, due_at = coalesce(later, clock_timestamp())
        where j.id = job_id;
    when 'reroute' then
        update sluice.job j
        set state = 'queued', tried = j.tried || j.worker, terms = null, errors = 0, crashes = null, handle = null, slot = null,
            reported = false, interrupted = false, due_at = least(j.due_at, clock_timestamp())
        where j.id = job_id;
    when 'await' then
        update sluice.job j
        set state = 'awaiting', handle = coalesce(decision ->> 'handle', j.handle), crashes = null, interrupted = false,
            due_at = least(later, j.started_at + (decision -> 'timeout')::bigint * interval '1 microsecond')
        where j.id = job_id;
    when 'rerun' then
        update sluice.job j
        set interrupted = false, slot = case when j.slot is not null then 'offered' end
        where j.id = job_id;
    when 'move', 'put_back' then
        update sluice.job j set due_at = later, slot = nullif(j.slot, 'offered') where j.id = job_id and later is not null;
    end case;

    if action in ('reroute', 'move') and chosen is null then
        perform sluice.hold_unserved(ids, (decision -> 'version')::bigint);
    else
        perform sluice.issue(ids, chosen);
    end if;
end $$;

CREATE FUNCTION sluice.cancel_jobs(ids bigint[]) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    locked bigint[] := array(
        select j.id from sluice.job j
        where j.id = any(ids) and j.state not in ('succeeded', 'faulted', 'cancelled')
        order by j.id for no key update);
    outside sluice.ticket[] := array(
        select (sluice.next_ticket(), sluice.queue('tend', j.worker), j.priority, clock_timestamp(),
                jsonb_build_object('job', j.id, 'step', 'abandon', 'capability', j.capability, 'tenant', j.tenant,
                                   'backend', j.backend, 'handle', j.handle))::sluice.ticket
        from sluice.job j where j.id = any(locked) and j.handle is not null);
begin
    perform sluice.add_tickets(outside);
    perform sluice.finish(locked, 'cancelled', null);
    return cardinality(locked);
end $$;

CREATE FUNCTION sluice.cancel(job_id bigint) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    RETURN (sluice.cancel_jobs(ARRAY[job_id]) > 0);

CREATE FUNCTION sluice.cancel_group(group_key text, tenant text DEFAULT 'default'::text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    removed bigint;
begin
    -- The delete waits for any firing under way, and the next statement's snapshot has its job.
    delete from sluice.timetable t where t.tenant = coalesce(cancel_group.tenant, 'default') and t.group_key = cancel_group.group_key;
    get diagnostics removed = row_count;
    return removed + sluice.cancel_group_jobs(group_key, tenant);
end $$;

CREATE SEQUENCE sluice.event_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE sluice.job (
    id bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    run_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone,
    ticket bigint,
    held_version bigint,
    asked bigint,
    enqueued_event bigint DEFAULT nextval('sluice.event_id'::regclass) NOT NULL,
    started_event bigint,
    succeeded_event bigint,
    started_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    assignment integer DEFAULT 0 NOT NULL,
    terms integer,
    errors integer DEFAULT 0 NOT NULL,
    priority smallint NOT NULL,
    secret uuid DEFAULT gen_random_uuid() NOT NULL,
    reported boolean DEFAULT false NOT NULL,
    interrupted boolean DEFAULT false NOT NULL,
    has_parents boolean NOT NULL,
    watched boolean DEFAULT false NOT NULL,
    has_turn boolean DEFAULT false NOT NULL,
    state text NOT NULL,
    ended_as text,
    step text,
    hold text,
    slot text,
    capability text NOT NULL,
    tenant text NOT NULL,
    worker text,
    backend text,
    node text,
    tried text[],
    crashes text[],
    handle text,
    reason text,
    key text,
    key_hash bytea,
    group_key text,
    order_key text,
    schedule text,
    traceparent text,
    input jsonb NOT NULL,
    output jsonb
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='1', vacuum_index_cleanup='on', vacuum_truncate=off);

CREATE FUNCTION sluice.cancel_group_jobs(group_key text, tenant text) RETURNS bigint
    LANGUAGE sql
    RETURN sluice.cancel_jobs(ARRAY(SELECT j.id FROM sluice.job j WHERE ((j.group_key = cancel_group_jobs.group_key) AND (j.tenant = COALESCE(cancel_group_jobs.tenant, 'default'::text)))));

CREATE FUNCTION sluice.capacity(capability_name text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select coalesce(sum(w.slots), 0) from (
        select distinct on (s.tenants) sum(s.concurrency) as slots
        from sluice.serving s where s.capability = capability_name
        group by s.tenants, s.worker order by s.tenants, max(s.priority) desc, s.worker) w);
end $$;

CREATE FUNCTION sluice.wake(topic text, gated boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if lower(current_setting('sluice.notify', true)) in ('off', 'false', 'no', '0') then
        return;
    end if;
    if not gated or pg_try_advisory_xact_lock(1397511492, hashtext(topic) & 63) then
        perform pg_notify('sluice_wake', topic);
    end if;
end $$;

CREATE TABLE sluice.catalogue (
    one boolean DEFAULT true NOT NULL,
    version bigint NOT NULL,
    served_version bigint NOT NULL,
    CONSTRAINT catalogue_one_check CHECK (one)
);

CREATE FUNCTION sluice.change_catalogue() RETURNS void
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE sluice.catalogue SET version = (catalogue.version + 1), served_version = (catalogue.version + 1);
 SELECT sluice.wake('catalogue'::text, false) AS wake;
END;

CREATE FUNCTION sluice.check_grantee(role_name text) RETURNS regrole
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    owner   regrole := (select c.relowner from pg_class c where c.oid = 'sluice.job'::regclass);
    grantee oid := (select r.oid from pg_roles r where r.rolname = role_name);
begin
    if not pg_has_role(owner, 'usage') then
        raise insufficient_privilege using message = format('only the owner of Sluice''s tables changes profiles: connect as %s', owner);
    elsif grantee is null then
        raise undefined_object using message = format('role %L does not exist: create it first, and mind its letter case', role_name);
    elsif grantee = owner then
        raise invalid_parameter_value using message = format('role %s owns Sluice''s tables and needs no profile: name another role', owner);
    end if;
    return owner;
end $$;

CREATE FUNCTION sluice.check_name(what text, value text, longest integer DEFAULT 200) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    if value is null or btrim(value, E' \t\r\n') = '' then
        raise invalid_parameter_value using message = format('%s is empty: give it 1 to %s characters', what, longest);
    elsif length(value) > longest then
        raise invalid_parameter_value using message = format('%s has %s characters: use at most %s', what, length(value), longest);
    end if;
    return value;
end $$;

CREATE TABLE sluice.timetable (
    id bigint NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    tenant text NOT NULL,
    name text NOT NULL,
    capability text NOT NULL,
    input jsonb NOT NULL,
    priority integer NOT NULL,
    group_key text,
    misfire text NOT NULL,
    overlap text NOT NULL,
    order_key text,
    condition text,
    cron text,
    every interval,
    at timestamp with time zone,
    zone text NOT NULL,
    start_at timestamp with time zone,
    end_at timestamp with time zone,
    max_fires bigint,
    except_on date[],
    timed_from timestamp with time zone DEFAULT now() NOT NULL,
    state text DEFAULT 'active'::text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    reason text,
    next_fire_at timestamp with time zone,
    plan_after timestamp with time zone NOT NULL,
    last_fire_at timestamp with time zone,
    fired bigint DEFAULT 0 NOT NULL,
    asks integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    retry_at timestamp with time zone,
    lineage text[],
    declared_at timestamp with time zone,
    retired boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    due_at timestamp with time zone GENERATED ALWAYS AS (
CASE
    WHEN ((state = 'active'::text) AND (NOT paused) AND (NOT retired) AND (next_fire_at IS NOT NULL)) THEN GREATEST(next_fire_at, retry_at)
    ELSE NULL::timestamp with time zone
END) STORED,
    CONSTRAINT timetable_state_check CHECK ((state = ANY (ARRAY['active'::text, 'done'::text, 'invalid'::text])))
);

CREATE FUNCTION sluice.check_schedule(s sluice.timetable) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    largest integer := (select max_input_bytes from sluice.setting);
    problem text;
begin
    perform sluice.check_name('name', s.name), sluice.check_name('capability', s.capability),
            sluice.check_name('tenant', s.tenant);
    perform sluice.check_name(what, value)
    from (values ('group_key', s.group_key), ('order_key', s.order_key), ('condition', s.condition)) optional (what, value)
    where value is not null;

    problem := case
        when num_nonnulls(s.cron, s.every, s.at) <> 1 then 'give exactly one of cron, every and at'
        when octet_length(s.cron) > 1000 then 'cron is longer than 1000 bytes: use ranges and steps'
        when date_trunc('month', s.every) <> interval '0' then 'every cannot count months or years, whose lengths vary: use cron'
        when s.every not between interval '10 milliseconds' and interval '36500 days' then 'every must be between 10 ms and 100 years'
        when length(s.zone) > 200 then 'zone must be a name such as Europe/Berlin'
        when s.misfire not in ('once', 'skip', 'catch_up') then 'misfire must be once, skip or catch_up'
        when s.overlap not in ('allow', 'skip', 'queue') then 'overlap must be allow, skip or queue'
        when s.order_key is not null and s.overlap <> 'queue' then 'order_key needs overlap queue'
        when s.priority not between 1 and 4 then 'priority runs from 1 (first) to 4'
        when s.max_fires < 1 then 'max_fires must be at least 1, or null for no limit'
        when least(s.at, s.start_at, s.end_at) < '1970-01-01Z' or greatest(s.at, s.start_at, s.end_at) >= '10000-01-01Z'
            then 'at, start_at and end_at must lie in the years 1970 to 9999'
        when s.end_at < s.start_at then 'end_at is before start_at'
        when cardinality(s.except_on) > 10000 then 'except_on holds more than 10000 dates'
        when exists (select from unnest(s.except_on) d where d is null or d not between '1970-01-01' and '9999-12-31')
            then 'except_on must hold only dates in the years 1970 to 9999'
        when octet_length(s.input::text) > largest then 'input is over the limit of ' || largest || ' bytes: store it elsewhere and pass a reference'
    end;
    if problem is not null then
        raise invalid_parameter_value using message = problem, detail = 'The schedule is "' || s.name || '".';
    end if;
end $$;

CREATE FUNCTION sluice.claim_schedule(condition_name text, hold interval) RETURNS SETOF sluice.timetable
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return query
        update sluice.timetable t set version = t.version + 1, asks = t.asks + 1, retry_at = now() + hold
        where t.id = (select id from sluice.timetable where condition = condition_name and due_at <= now()
                      order by due_at limit 1 for no key update skip locked)
        returning t.*;
end $$;

CREATE TABLE sluice.offer (
    worker text NOT NULL,
    capability text NOT NULL,
    backend text NOT NULL,
    tenants text[] NOT NULL,
    priority bigint NOT NULL,
    cooling_until timestamp with time zone,
    absent_for interval DEFAULT '00:00:00'::interval NOT NULL,
    noticed_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE FUNCTION sluice.cool(worker_name text, period interval) RETURNS void
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE sluice.catalogue SET version = (catalogue.version + 1);
 SELECT sluice.wake('catalogue'::text, false) AS wake;
 UPDATE sluice.offer o SET cooling_until = (now() + cool.period)
   WHERE (o.worker = cool.worker_name);
END;

CREATE FUNCTION sluice.declare(capability_name text, policy jsonb, limits jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
begin
    insert into sluice.capability (name) values (capability_name) on conflict do nothing;
    update sluice.capability c set policy = policy where c.name = capability_name and policy is not null;
    update sluice.capability c
    set concurrency = (limits -> 'concurrency')::integer, per_tenant = (limits -> 'per_tenant')::integer,
        rate = (limits -> 'rate')::integer, rate_period = (limits -> 'rate_period')::bigint * interval '1 microsecond',
        fair = limits ? 'fair', gathered_to = case when limits = '{}' then null when c.limited then c.gathered_to else 0 end
    where c.name = capability_name and limits is not null;
end $$;

CREATE FUNCTION sluice.discard_tickets(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.river_job r where r.id = any(ids);
end $$;

CREATE FUNCTION sluice.due_queues() RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        with recursive head (queue, priority, due_at) as (
            select '', 0::smallint, 'infinity'::timestamptz
            union all
            select r.* from head h cross join lateral (
                select r.queue, r.priority, r.scheduled_at from sluice.river_job r
                where r.state = 'available' and (r.queue, r.priority) > (h.queue, h.priority)
                order by r.queue, r.priority, r.scheduled_at limit 1) r)
        select distinct h.queue from head h where h.due_at <= now());
end $$;

CREATE FUNCTION sluice.due_schedules(most integer) RETURNS SETOF sluice.timetable
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return query
        select * from sluice.timetable where due_at <= now() and condition is null
        order by due_at limit most for no key update skip locked;
    return query
        select * from sluice.timetable where state = 'active' and next_fire_at is null
        order by plan_after limit most for no key update skip locked;
end $$;

CREATE FUNCTION sluice.enqueue(capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT 2, group_key text DEFAULT NULL::text, order_key text DEFAULT NULL::text, after bigint[] DEFAULT NULL::bigint[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return sluice.add_job(capability, input, tenant, key, run_at, priority, group_key, order_key, after,
                          traceparent => nullif(current_setting('sluice.traceparent', true), ''));
end $$;

CREATE FUNCTION sluice.excess(document jsonb, largest integer) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
declare
    size integer := octet_length(document::text);
begin
    return case when size > largest then format('is over the limit of %s bytes, with %s', largest, size)
                when size > 2000 and document @? 'strict $.**{1000} ? (@.type() == "array" || @.type() == "object")'
                    then 'is nested more than 1000 levels deep' end;
end $_$;

CREATE FUNCTION sluice.finish(ids bigint[], ending text, why text, by_node text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    tickets bigint[];
    waited  bigint[];
begin
    select array_agg(j.ticket) filter (where j.ticket is not null),
           array_agg(j.id) filter (where j.watched or j.order_key is not null or j.slot is not null)
    into tickets, waited
    from sluice.job j where j.id = any(ids);

    with ended as (
        update sluice.job j
        set state = ending, ended_as = ending, finished_at = clock_timestamp(), reason = why, ticket = null, step = null,
            hold = null, held_version = null, slot = null, terms = null, interrupted = false, has_turn = false
        where j.id = any(ids)
        returning j.id, j.attempts, j.worker, j.backend, j.finished_at)
    insert into sluice.event (job_id, at, type, attempt, worker, backend, node, reason)
    select e.id, e.finished_at, ending, nullif(e.attempts, 0), e.worker, e.backend, by_node, why from ended e;

    perform sluice.discard_tickets(tickets);
    if waited is not null then
        perform sluice.announce_end(waited);
    end if;
end $$;

CREATE FUNCTION sluice.fire_schedule(name text, tenant text DEFAULT 'default'::text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s sluice.timetable;
begin
    -- A write rather than a lock, so that a racing cancel_group notices it at any isolation level.
    update sluice.timetable t set version = t.version
    where t.tenant = coalesce(fire_schedule.tenant, 'default') and t.name = fire_schedule.name
    returning t.* into s;
    if not found then
        return null;
    end if;
    if s.overlap = 'skip' and sluice.has_unfinished_job(s.tenant, s.name) then
        raise object_in_use using
            message = 'schedule "' || s.name || '" has overlap skip and an unfinished job: wait for that job or cancel it';
    end if;
    return (sluice.fire_slots(array[s.id], array[now()]))[1];
end $$;

CREATE FUNCTION sluice.fire_slots(schedules bigint[], slots timestamp with time zone[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    ids     bigint[];
    ordered boolean;
begin
    with added as (
        insert into sluice.job (created_at, run_at, due_at, has_parents, state,
                                capability, tenant, input, priority, group_key, schedule, order_key)
        select clock_timestamp(), f.slot, f.slot, false, 'held', s.capability, s.tenant, s.input, s.priority, s.group_key, s.name,
               case when s.overlap = 'queue' then coalesce(s.order_key, 'schedule:' || md5(s.name)) end
        from unnest(schedules, slots) f (id, slot),
             lateral (select * from sluice.timetable t where t.id = f.id offset 0) s
        order by f.slot
        returning id, order_key)
    select array_agg(id), bool_or(order_key is not null) into ids, ordered from added;
    perform sluice.proceed(ids);
    if ordered then
        perform sluice.wake('held', true);
    end if;
    return ids;
end $$;

CREATE FUNCTION sluice.forget(worker_name text, capability_name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    narrowed boolean;
begin
    perform sluice.change_catalogue();
    update sluice.offer o set tenants = sluice.served_tenants(o.worker, o.capability), absent_for = '0'
    where o.worker = worker_name and o.capability = coalesce(capability_name, o.capability)
      and o.tenants <> sluice.served_tenants(o.worker, o.capability);
    narrowed := found;
    delete from sluice.offer o
    where o.worker = worker_name and o.capability = coalesce(capability_name, o.capability)
      and not exists (select from sluice.live_serving s where s.worker = o.worker and s.capability = o.capability);
    if not found then
        return narrowed;
    end if;
    perform sluice.discard_tickets(array(
        select t.id from sluice.due_tickets t
        where t.queue = sluice.queue('tend', worker_name) and t.args ->> 'step' = 'abandon'
          and t.args ->> 'capability' = coalesce(capability_name, t.args ->> 'capability')));
    return true;
end $$;

CREATE TABLE sluice.capability (
    name text NOT NULL,
    policy jsonb,
    concurrency integer,
    per_tenant integer,
    rate integer,
    rate_period interval,
    fair boolean DEFAULT false NOT NULL,
    limited boolean GENERATED ALWAYS AS ((fair OR (COALESCE(concurrency, per_tenant, rate) IS NOT NULL))) STORED NOT NULL,
    gathered_to bigint,
    last_tenant text DEFAULT ''::text NOT NULL
);

CREATE FUNCTION sluice.gather(c sluice.capability) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    ids     bigint[];
    reached bigint;
begin
    if c.gathered_to = 0 then
        ids := array(select j.id from sluice.job j
                     where j.capability = c.name and j.finished_at is null and j.slot is null
                       and (j.state in ('running', 'awaiting') or j.interrupted));
        if cardinality(ids) > (select count(*) from (select from sluice.job j where j.id = any(ids) for no key update skip locked) l) then
            return 0;
        end if;
        update sluice.job j set slot = 'taken' where j.id = any(ids) and (j.state in ('running', 'awaiting') or j.interrupted);
        ids := array(select j.id from sluice.job j
                     where j.capability = c.name and j.finished_at is null and j.state = 'queued' and j.due_at <= now()
                     order by row_number() over (partition by j.tenant order by j.priority, j.due_at) limit 1000);
        reached := 1;
    else
        ids := array(select j.id from sluice.job j
                     where j.capability = c.name and j.finished_at is null and j.id >= c.gathered_to order by j.id limit 1000);
        reached := ids[1000] + 1;
    end if;
    perform sluice.issue(array(
        select j.id from sluice.job j
        where j.id = any(ids) and j.state = 'queued' and j.step in ('route', 'run') and j.slot is null and j.due_at <= now()
        for no key update skip locked));
    update sluice.capability k set gathered_to = reached where k.name = c.name;
    return 1;
end $$;

CREATE PROCEDURE sluice.grant_profile(IN profile text, IN role_name text)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    owner      regrole := sluice.check_grantee(role_name);
    reporting  text := 'execute on function sluice.report, sluice.take_report';
    following  text := 'select on sluice.jobs, sluice.events, sluice.groups, sluice.schedules';
    overseeing text := 'select on sluice.workers, sluice.nodes, sluice.capabilities, sluice.unserved';
    looking    text := 'execute on function sluice.schedule_exists';
    steering   text := 'execute on function sluice.cancel, sluice.cancel_group, sluice.replay, '
                       'sluice.pause_schedule, sluice.resume_schedule, sluice.fire_schedule, sluice.unschedule';
    rights     text[];
    one        text;
begin
    rights := case profile
        when 'reporter' then array[reporting]
        when 'reader' then array[following, overseeing, looking]
        when 'producer' then array[following, looking, steering, reporting, 'execute on function sluice.enqueue, sluice.schedule']
        when 'operator' then array[following, overseeing, looking, steering,
            'execute on function sluice.pause, sluice.resume, sluice.retire',
            -- For the doctor. None of these holds a job's data or a secret.
            'select on sluice.setting, sluice.capability, sluice.paused_capability, sluice.process, sluice.serving, sluice.terms']
        when 'node' then array[
            'select, insert, update, delete on all tables in schema sluice',
            'usage on all sequences in schema sluice',
            'execute on all functions in schema sluice']
    end;
    if rights is null then
        raise invalid_parameter_value using message = format(
            'profile is %L: use producer, reporter, reader, operator or node', left(profile, 40));
    end if;
    -- A restore without privileges leaves every function open to whoever may use the schema.
    revoke execute on all routines in schema sluice from public;
    foreach one in array rights || array['usage on schema sluice', 'execute on function sluice.schema_version'] loop
        execute format('grant %s to %I', one, role_name);
    end loop;

    if profile = 'node' then
        execute format('revoke insert, update, delete on sluice.goose_db_version, sluice.river_migration, sluice.setting from %I', role_name);
        execute format('grant update (keep_succeeded, keep_faulted, keep_cancelled) on sluice.setting to %I', role_name);
        foreach one in array array['select, insert, update, delete on tables', 'usage on sequences', 'execute on functions'] loop
            execute format('alter default privileges for role %s in schema sluice grant %s to %I', owner, one, role_name);
        end loop;
    end if;
end $$;

CREATE FUNCTION sluice.has_unfinished_job(tenant_name text, schedule_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.job j where j.tenant = tenant_name and j.schedule = schedule_name and j.finished_at is null);
end $$;

CREATE FUNCTION sluice.hold_unserved(ids bigint[], version bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(ids)));
    update sluice.job j
    set state = 'held', hold = 'unserved', held_version = version, ticket = null, step = null, slot = null
    where j.id = any(ids);
end $$;

CREATE FUNCTION sluice.interrupt(ids bigint[], why text, dead text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    looping bigint[];
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    insert into sluice.event (job_id, type, attempt, worker, backend, node, reason)
    select j.id, 'interrupted', j.attempts, j.worker, j.backend, j.node, why
    from sluice.job j where j.id = any(ids) and j.state = 'running';

    with cut as (
        update sluice.job j
        set state = case when j.state = 'running' then 'queued' else j.state end, interrupted = j.interrupted or j.state = 'running',
            crashes = case when dead is null then j.crashes
                           else array_remove(j.crashes, dead[array_position(ids, j.id)]) || dead[array_position(ids, j.id)] end
        where j.id = any(ids)
          and (j.state = 'running' or j.step in ('recover', 'check') and (j.asked = j.ticket or not sluice.is_suspect(j.crashes)))
        returning j.id, j.crashes, j.reported)
    select array_agg(c.id) into looping from cut c where cardinality(c.crashes) >= 5 and not c.reported;
    if looping is not null then
        perform sluice.finish(looping, 'faulted', 'crash_loop: five nodes in a row died while running it');
    end if;
    perform sluice.issue(array(select unnest(ids) except select unnest(looping)));
end $$;

CREATE FUNCTION sluice.is_catalogued(worker_name text, capability_name text, tenant text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.offer o
                   where o.worker = worker_name and o.capability = capability_name and (o.tenants = '{}' or tenant = any(o.tenants)));
end $$;

CREATE FUNCTION sluice.is_needed(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.dependency d
                   where d.parent = job_id and (select c.state from sluice.job c where c.id = d.child) <> 'succeeded');
end $$;

CREATE FUNCTION sluice.is_suspect(crashes text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (COALESCE(cardinality(crashes), 0) >= 3);

CREATE FUNCTION sluice.issue(ids bigint[], chosen text DEFAULT NULL::text, offer boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    tickets sluice.ticket[];
    topics  text[];
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(ids) and j.ticket is not null));

    with moved as (
        update sluice.job j
        set held_version = null,
            slot = case when offer then 'offered' else j.slot end,
            (step, ticket, hold, state) = (
                select n.step,
                       case when n.step is not null then sluice.next_ticket() end,
                       case when n.step is null then 'limit' end,
                       case when n.step is null then 'held' when j.state = 'awaiting' then j.state else 'queued' end
                from (select case
                    when j.terms is not null and not sluice.is_catalogued(j.worker, j.capability, j.tenant) then 'expire'
                    when j.state = 'awaiting' or j.reported then 'check'
                    when j.interrupted then 'recover'
                    when not offer and j.slot is null and exists (select from sluice.gate g where g.name = j.capability offset 0)
                        then case when j.due_at > moment then 'join' end
                    when j.terms is not null or chosen is not null then 'run'
                    else 'route' end as step offset 0) n)
        where j.id = any(ids)
        returning j.id, j.ticket, j.step, j.capability, j.tenant, j.tried, j.priority, j.due_at, j.crashes,
                  j.terms is not null as assigned,
                  j.slot = 'offered' and j.due_at <= moment as offered,
                  case when j.step = 'route' then sluice.queue('route', j.capability)
                       when j.step = 'run' then sluice.queue('run', case when j.terms is null then chosen else j.worker end)
                       when j.step in ('check', 'recover') then sluice.queue('tend', j.worker)
                       when j.step is not null then 'common' end as queue)
    -- A job with a slot goes ahead of those that have yet to reach the gate, by
    -- being due a century early. Fair turns go in the order of their release.
    select array_agg((m.ticket, m.queue,
               case when f.fair then 1 else m.priority end,
               case when f.fair then moment - interval '876000 hours' + m.priority * interval '1 microsecond'
                    when m.offered then m.due_at - interval '876000 hours' else m.due_at end,
               jsonb_strip_nulls(jsonb_build_object(
                   'job', m.id, 'step', m.step, 'capability', m.capability, 'tenant', m.tenant, 'tried', m.tried,
                   'assigned', nullif(m.assigned, false), 'suspect', nullif(sluice.is_suspect(m.crashes), false))))::sluice.ticket)
               filter (where m.ticket is not null),
           array_agg(distinct coalesce(m.queue, 'held')) filter (where m.due_at <= moment)
    into tickets, topics
    from moved m
    left join lateral (select c.fair from sluice.capability c where m.offered and c.name = m.capability offset 0) f on true;

    perform sluice.add_tickets(tickets);
    perform sluice.wake(topic, false) from unnest(topics) topic;
end $$;

CREATE FUNCTION sluice.keep_on_backend(claimant integer, ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    kept bigint[] := array(
        select j.id from sluice.job j
        where j.id = any(ids) and (
            select bool_and(s.process <> claimant) from sluice.serving s
            where s.capability = j.capability and s.worker = j.worker and coalesce(s.diverted ->> j.tenant, s.backend) = j.backend
              and (s.tenants = '{}' or j.tenant = any(s.tenants))));
begin
    update sluice.job j
    set due_at = clock_timestamp() + (0.1 + random()) * interval '1 second', slot = nullif(j.slot, 'offered')
    where j.id = any(kept);
    perform sluice.issue(kept);
    return kept;
end $$;

CREATE FUNCTION sluice.look_at_schedules(conditions text[], OUT seconds double precision, OUT due text[]) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    seconds := extract(epoch from least(
        now() + interval '1 minute',
        (select now() from sluice.timetable where state = 'active' and next_fire_at is null order by plan_after limit 1),
        (select due_at from sluice.timetable where due_at is not null and condition is null order by due_at limit 1)) - now());
    due := array(
        select c from unnest(conditions) c
        where (select due_at from sluice.timetable where due_at is not null and condition = c order by due_at limit 1) <= now());
end $$;

CREATE FUNCTION sluice.mark_declared(name text, tenant text, lineage text[]) RETURNS bigint
    LANGUAGE sql
    AS $$
    update sluice.timetable t set lineage = mark_declared.lineage, declared_at = clock_timestamp()
    where t.tenant = mark_declared.tenant and t.name = mark_declared.name
    returning t.id;
$$;

CREATE TABLE sluice.river_job (
    id bigint NOT NULL,
    state sluice.river_job_state DEFAULT 'available'::sluice.river_job_state NOT NULL,
    attempt smallint DEFAULT 0 NOT NULL,
    max_attempts smallint DEFAULT 25 NOT NULL,
    attempted_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finalized_at timestamp with time zone,
    scheduled_at timestamp with time zone DEFAULT now() NOT NULL,
    priority smallint DEFAULT 1 NOT NULL,
    args jsonb NOT NULL,
    attempted_by text[],
    errors jsonb[],
    kind text NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    queue text DEFAULT 'default'::text NOT NULL,
    tags character varying(255)[] DEFAULT '{}'::character varying[] NOT NULL,
    unique_key bytea,
    unique_states bit(8),
    CONSTRAINT finalized_or_finalized_at_null CHECK ((((finalized_at IS NULL) AND (state <> ALL (ARRAY['cancelled'::sluice.river_job_state, 'completed'::sluice.river_job_state, 'discarded'::sluice.river_job_state]))) OR ((finalized_at IS NOT NULL) AND (state = ANY (ARRAY['cancelled'::sluice.river_job_state, 'completed'::sluice.river_job_state, 'discarded'::sluice.river_job_state]))))),
    CONSTRAINT kind_length CHECK (((char_length(kind) > 0) AND (char_length(kind) < 128))),
    CONSTRAINT max_attempts_is_positive CHECK ((max_attempts > 0)),
    CONSTRAINT priority_in_range CHECK (((priority >= 1) AND (priority <= 4))),
    CONSTRAINT queue_length CHECK (((char_length(queue) > 0) AND (char_length(queue) < 128)))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on', vacuum_truncate=off);

CREATE SEQUENCE sluice.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE sluice.river_job_id_seq OWNED BY sluice.river_job.id;

CREATE FUNCTION sluice.next_ticket() RETURNS bigint
    LANGUAGE sql
    RETURN nextval('sluice.river_job_id_seq'::regclass);

CREATE FUNCTION sluice.pause(capability text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_name('capability', capability);
    insert into sluice.paused_capability (name) values (capability) on conflict do nothing;
    return found;
end $$;

CREATE FUNCTION sluice.pause_schedule(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    update sluice.timetable t set version = t.version + 1, paused = true
    where t.tenant = coalesce(pause_schedule.tenant, 'default') and t.name = pause_schedule.name;
    return found;
end $$;

CREATE FUNCTION sluice.proceed(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with ordered as (
        update sluice.job j set hold = 'order'
        where j.id = any(ids) and j.order_key is not null
        returning j.tenant, j.order_key)
    insert into sluice.stirred_key (tenant, order_key) select distinct o.tenant, o.order_key from ordered o;
    perform sluice.issue(array(select j.id from sluice.job j where j.id = any(ids) and j.order_key is null));
end $$;

CREATE FUNCTION sluice.promote_tickets() RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
declare
    ids bigint[] := array(
        select r.id from sluice.river_job r
        where r.state = 'scheduled' and r.scheduled_at <= now() + interval '1 minute'
        order by r.scheduled_at limit 1000 for no key update skip locked);
begin
    update sluice.river_job r set state = 'available' where r.id = any(ids);
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.pulse(working bigint[], OUT due text[], OUT version bigint, OUT release boolean, OUT gone bigint[]) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    due := sluice.due_queues();
    version := (select c.version from sluice.catalogue c);
    release := sluice.release_is_due();
    if cardinality(working) > 0 then
        gone := array(select unnest(working) except select t.id from sluice.tickets t where t.id = any(working));
    end if;
end $$;

CREATE FUNCTION sluice.purge(ending text, INOUT after_time timestamp with time zone, INOUT after_id bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
declare
    cutoff timestamptz := now() - (
        select case ending when 'succeeded' then s.keep_succeeded when 'faulted' then s.keep_faulted else s.keep_cancelled end
        from sluice.setting s);
    ids    bigint[];
    times  timestamptz[];
begin
    if pg_try_advisory_xact_lock(1397511491, 2) then
        select array_agg(p.id), array_agg(p.finished_at) into ids, times from (
            select j.id, j.finished_at from sluice.job j
            where j.ended_as = ending and j.finished_at < cutoff and j.finished_at >= coalesce(after_time, '-infinity')
              and (j.finished_at, j.id) > (coalesce(after_time, '-infinity'), coalesce(after_id, 0))
            order by j.finished_at, j.id limit 1000) p;
    end if;
    after_time := times[1000];
    after_id := ids[1000];
    if ids is null then
        return;
    end if;

    -- The lock conflicts with that of an enqueue that names the job as a parent, and
    -- the next statement sees any such enqueue that has committed.
    ids := array(select j.id from sluice.job j where j.id = any(ids) and not sluice.is_needed(j.id) and j.finished_at < cutoff
                 for update skip locked);
    with deleted as (delete from sluice.job j where j.id = any(ids) and not sluice.is_needed(j.id) returning j.id)
    select array_agg(d.id) into ids from deleted d;
    delete from sluice.event e where e.job_id = any(ids);
    delete from sluice.outside_report r where r.job_id = any(ids);
    delete from sluice.dependency d where d.child = any(ids);
    delete from sluice.dependency d where d.parent = any(ids);
end $$;

CREATE FUNCTION sluice.queue(kind text, name text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ((kind || '_'::text) || "left"(encode(sha256(convert_to(name, 'UTF8'::name)), 'hex'::text), 32));

CREATE FUNCTION sluice.register(node_name text, lease interval, offers jsonb, declared jsonb, fresh boolean) RETURNS integer
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
declare
    process_id integer;
begin
    if fresh and declared <> '[]' then
        -- Waits out the starts that have not seen the new limits.
        perform pg_advisory_xact_lock(1397511491, 0);
        perform sluice.declare(d ->> 'name', d -> 'policy', d -> 'limit')
        from (select d from jsonb_array_elements(declared) d order by d ->> 'name') sorted;
    end if;
    perform sluice.change_catalogue();
    insert into sluice.process as p (node, lease, declared, steady_since)
    values (node_name, lease, declared, case when fresh then '-infinity' else now() end) returning p.id into process_id;
    insert into sluice.serving (process, worker, capability, backend, diverted, tenants, priority, concurrency, terms)
    select process_id, o.worker, o.capability, o.backend, coalesce(o.diverted, '{}'), coalesce(o.tenants, '{}'), o.priority, o.concurrency,
           sluice.terms_id(o.terms)
    from jsonb_to_recordset(offers)
        o (worker text, capability text, backend text, diverted jsonb, tenants text[], priority bigint, concurrency integer, terms jsonb);
    insert into sluice.offer as o (worker, capability, backend, tenants, priority)
    select s.worker, s.capability, s.backend, sluice.unite(null, s.tenants), s.priority from sluice.serving s where s.process = process_id
    on conflict (worker, capability) do update
    set backend = excluded.backend, tenants = sluice.unite(o.tenants, excluded.tenants), priority = excluded.priority, absent_for = '0';
    return process_id;
end $$;

CREATE FUNCTION sluice.release() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    moved  integer;
    cursor text := '';
begin
    if not pg_try_advisory_xact_lock(1397511491, 1) then
        return false;
    end if;
    moved := sluice.release_unserved() + sluice.release_children() + sluice.release_keys();
    -- In order of name, as starts lock capabilities.
    loop
        cursor := least(
            (select j.capability from sluice.job j where j.hold = 'limit' and j.capability > cursor order by j.capability limit 1),
            (select min(c.name) from sluice.capability c where c.gathered_to is not null and c.name > cursor));
        exit when cursor is null;
        moved := moved + sluice.release_capability(cursor);
    end loop;
    return moved > 0;
end $$;

CREATE FUNCTION sluice.release_capability(capability_name text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    c        sluice.capability;
    gathered integer := 0;
    capacity bigint;
    room     bigint := 1000;
    ids      bigint[];
begin
    select * into c from sluice.capability k where k.name = capability_name for no key update;
    if c.gathered_to is not null then
        gathered := sluice.gather(c);
    end if;
    if c.gathered_to = 0 and gathered = 0 or exists (select from sluice.paused_capability p where p.name = capability_name) then
        return gathered;
    end if;

    if c.limited then
        capacity := case when c.fair then sluice.capacity(c.name) end;
        select least(room, c.concurrency - count(*),
                     sluice.starts_left(c, clock_timestamp()) - count(*) filter (where j.slot = 'offered'),
                     2 * capacity - count(*) filter (where j.state <> 'awaiting'))
        into room from sluice.job j where j.capability = c.name and j.slot is not null;
    end if;
    if room <= 0 then
        return gathered;
    elsif c.fair or c.per_tenant is not null then
        ids := sluice.take_turns(c, room, capacity);
    else
        ids := array(select j.id from sluice.job j where j.hold = 'limit' and j.capability = capability_name
                     order by j.priority, j.due_at, j.id limit room for no key update skip locked);
    end if;
    perform sluice.issue(ids, offer => coalesce(c.limited, false));
    return gathered + cardinality(ids);
end $$;

CREATE FUNCTION sluice.release_children() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    link     record;
    touched  bigint[] := '{}';
    children bigint[] := '{}';
    doomed   bigint[] := '{}';
    reasons  text[] := '{}';
    seen     integer := 0;
begin
    for link in
        select d.ctid as address, d.child, d.parent, p.ended_as
        from sluice.dependency d
        cross join lateral (select j.ended_as from sluice.job j where j.id = d.parent for no key update skip locked) p
        cross join lateral (select from sluice.job j where j.id = d.child for no key update skip locked) c
        where d.status = 'new' limit 1000
    loop
        seen := seen + 1;
        update sluice.dependency d
        set status = case when link.ended_as is null then 'waiting' when link.ended_as = 'succeeded' then 'met' else 'broken' end
        where d.ctid = link.address;
        if link.ended_as = 'succeeded' then
            children := children || link.child;
            continue;
        end if;
        touched := touched || link.parent;
        if link.ended_as is not null then
            doomed := doomed || link.child;
            reasons := reasons || format('dependency: job %s was %s', link.parent, link.ended_as);
        end if;
    end loop;
    if seen = 0 then
        return 0;
    end if;

    -- Written even if set, so that a cancel or replay from an older snapshot fails to serialize.
    update sluice.job j set watched = true where j.id = any(touched);
    -- Only now, since a doomed child may be a parent that this very pass has begun to watch.
    for i in 1..cardinality(doomed) loop
        if (select j.hold from sluice.job j where j.id = doomed[i]) = 'parents' then
            perform sluice.finish(array[doomed[i]], 'faulted', reasons[i]);
        end if;
    end loop;
    perform sluice.proceed(array(
        select j.id from sluice.job j
        where j.id = any(children) and j.hold = 'parents'
          and not exists (select from sluice.dependency d where d.child = j.id and d.status <> 'met' offset 0)));
    return seen;
end $$;

CREATE FUNCTION sluice.release_is_due() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.job j where j.hold = 'limit')
        or exists (select from sluice.job j where j.hold = 'unserved' and j.held_version < (select c.served_version from sluice.catalogue c))
        or exists (select from sluice.dependency d where d.status = 'new')
        or exists (select from sluice.stirred_key k where k.id > 0)
        or exists (select from sluice.capability c where c.gathered_to is not null);
end $$;

CREATE FUNCTION sluice.release_keys() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    line record;
    head record;
    ids  bigint[] := '{}';
    seen integer := 0;
begin
    for line in
        with taken as (
            delete from sluice.stirred_key k
            where k.id = any(array(select s.id from sluice.stirred_key s order by s.id limit 1000))
            returning k.tenant, k.order_key)
        select distinct t.tenant, t.order_key from taken t
    loop
        select j.id, j.hold into head from sluice.job j
        where j.tenant = line.tenant and j.order_key = line.order_key and j.ended_as is null
        order by j.has_turn desc, j.id limit 1;
        if head.hold = 'order' then
            perform from sluice.job j where j.id = head.id and j.hold = 'order' for no key update skip locked;
            if not found then
                insert into sluice.stirred_key (tenant, order_key) values (line.tenant, line.order_key);
                continue;
            end if;
            ids := ids || head.id;
        end if;
        seen := seen + 1;
    end loop;
    update sluice.job j set has_turn = true where j.id = any(ids);
    perform sluice.issue(ids);
    return seen;
end $$;

CREATE FUNCTION sluice.release_unserved() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    ids bigint[] := array(
        select j.id from sluice.job j
        where j.hold = 'unserved' and j.held_version < (select c.served_version from sluice.catalogue c)
        order by j.held_version limit 1000 for no key update skip locked);
begin
    perform sluice.issue(ids);
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.renew(process_id integer, take_lock boolean, OUT alive boolean, OUT buried text[], OUT doubtful boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    me       sluice.process;
    up_since timestamptz;
    dead     integer[];
begin
    update sluice.process p
    set renewed_at = now(), locked = take_lock and pg_try_advisory_lock(1397511493, p.id), unlocked_at = null,
        steady_since = case when p.renewed_at < now() - least(p.lease / 2, interval '2 seconds')
                            then now() else p.steady_since end
    where p.id = process_id returning p.* into me;
    alive := found;
    doubtful := false;
    if not alive then
        return;
    end if;

    insert into sluice.uptime (since) select now() where not exists (select from sluice.uptime) on conflict do nothing;
    up_since := greatest(pg_postmaster_start_time(), (select u.since from sluice.uptime u));

    -- Notes the first sight of a predecessor's free lock. The case keeps it from trying anyone else's.
    update sluice.process p set unlocked_at = now()
    where case when p.id = any(array(select q.id from sluice.process q
                                     where q.id <> me.id and q.node = me.node and q.locked and q.unlocked_at is null
                                       and q.renewed_at between up_since and me.started_at for no key update skip locked))
               then pg_try_advisory_xact_lock(1397511493, p.id) end;

    -- After an outage, of the database or of the judge's own connection, everyone gets a whole
    -- lease to come back. A predecessor whose lock is free gets a second, in case it is reconnecting.
    dead := array(
        select p.id from sluice.process p
        where p.id <> me.id and case
            when greatest(p.renewed_at, up_since, me.steady_since) + p.lease < now() then true
            when p.node = me.node and p.renewed_at between up_since and me.started_at
                 and p.unlocked_at < now() - interval '1 second' then pg_try_advisory_xact_lock(1397511493, p.id)
            else false end);
    if cardinality(dead) > 0 then
        perform from sluice.catalogue for no key update skip locked;
        if found then
            with removed as (
                delete from sluice.process p
                where p.id = any(array(select d.id from sluice.process d
                                       where d.id = any(dead) and d.renewed_at < now() - least(d.lease, interval '1 second')
                                       for update skip locked))
                returning p.node)
            select array_agg(r.node) into buried from removed r;
            perform sluice.change_catalogue();
        end if;
    end if;
    doubtful := exists (select from sluice.process p where p.node = me.node and p.id <> me.id and p.renewed_at < me.started_at);
end $$;

CREATE FUNCTION sluice.repair(INOUT after_capability text, INOUT after_id bigint, OUT repaired integer) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
declare
    ids   bigint[];
    names text[];
begin
    select array_agg(p.id), array_agg(p.capability) into ids, names from (
        select j.id, j.capability from sluice.job j
        where j.finished_at is null and (j.capability, j.id) > (coalesce(after_capability, ''), coalesce(after_id, 0))
        order by j.capability, j.id limit 1000) p;
    after_capability := names[1000];
    after_id := ids[1000];

    ids := array(select j.id from sluice.job j
                 where j.id = any(array(select b.id from sluice.broken_jobs b where b.id = any(ids))) for no key update skip locked);
    ids := array(select b.id from sluice.broken_jobs b where b.id = any(ids));
    perform sluice.interrupt(ids, 'its ticket was lost', null);
    repaired := cardinality(ids);
end $$;

CREATE FUNCTION sluice.replay(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    generation bigint[] := array(
        select j.id from sluice.job j where j.id = replay.job_id and j.state in ('faulted', 'cancelled') for no key update);
    children bigint[];
    why      text;
begin
    if cardinality(generation) = 0 then
        return false;
    end if;
    while cardinality(generation) > 0 loop
        update sluice.job j
        set state = 'held', hold = 'parents', ended_as = null, finished_at = null, reason = null, tried = null, handle = null,
            errors = 0, crashes = null, reported = false, due_at = greatest(j.run_at, clock_timestamp())
        where j.id = any(generation);
        insert into sluice.event (job_id, type, reason) select id, 'replayed', why from unnest(generation) id;
        update sluice.dependency d set status = 'new' where d.child = any(generation) and d.status = 'broken';
        perform sluice.proceed(array(
            select id from unnest(generation) id
            where not exists (select from sluice.dependency d where d.child = id and d.status <> 'met' offset 0)));

        children := array(
            select j.id from sluice.job j
            where j.id = any(array(select d.child from sluice.dependency d where d.parent = any(generation) and d.status = 'broken'))
            order by j.id for no key update);
        update sluice.dependency d set status = 'new' where d.parent = any(generation) and d.status = 'broken';
        generation := array(
            select j.id from sluice.job j
            where j.id = any(children) and j.state = 'faulted' and j.reason like 'dependency%'
              and not exists (select from sluice.dependency d where d.child = j.id and d.status = 'broken' offset 0));
        why := format('job %s was replayed', job_id);
    end loop;
    perform sluice.wake('held', false);
    return true;
end $$;

CREATE FUNCTION sluice.take_report(token text, outcome text, output jsonb, reason text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $_$
#variable_conflict use_variable
declare
    parts   text[] := regexp_match(left(token, 200), '^([0-9]{1,18})\.([0-9]{1,9})\.([0-9a-f]{64})$');
    excess  text := sluice.excess(output, (select s.max_output_bytes from sluice.setting s));
    job     record;
    same    boolean;
begin
    outcome := lower(btrim(outcome));
    if outcome is null or outcome not in ('success', 'declined', 'failed', 'expired') then
        raise invalid_parameter_value using message = format(
            'outcome is %L: use success, declined, failed or expired', left(outcome, 40));
    end if;
    output := nullif(output, 'null');
    reason := nullif(left(reason, 4000), '');
    if excess is not null then
        outcome := 'failed';
        output := null;
        reason := 'the output cannot be stored: it ' || excess;
    end if;

    -- Both sides are hashed again, so that the time taken says nothing of the token.
    select j.id, j.assignment, j.terms, j.state into job from sluice.job j
    where j.id = parts[1]::bigint
      and sha256(decode(parts[3], 'hex')) = sha256(sha256('token'::bytea || uuid_send(j.secret) || int4send(parts[2]::integer)))
    for no key update;
    if not found then
        return 'unknown';
    end if;

    select (r.outcome, r.output, r.reason) is not distinct from (outcome, output, reason) into same
    from sluice.outside_report r where r.job_id = job.id and r.assignment = parts[2]::integer;
    if same then
        return 'taken';
    elsif not same or job.terms is null or job.assignment <> parts[2]::integer then
        insert into sluice.event (job_id, type, reason, detail)
        select job.id, 'stale', 'a report came after its assignment was decided', d.detail
        from jsonb_build_object('assignment', parts[2]::integer, 'outcome', outcome, 'output', output, 'reason', reason) d (detail)
        where (select count(*) < 10 and not coalesce(bool_or(e.detail = d.detail), false)
               from sluice.event e where e.job_id = job.id and e.type = 'stale' and e.detail -> 'assignment' = d.detail -> 'assignment');
        return 'over';
    end if;

    insert into sluice.outside_report values (job.id, job.assignment, outcome, reason, output);
    update sluice.job j set reported = true, due_at = least(j.due_at, clock_timestamp()) where j.id = job.id;
    if job.state <> 'running' then
        perform sluice.issue(array[job.id]);
    end if;
    return 'taken';
end $_$;

CREATE FUNCTION sluice.report(token text, outcome text, output jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    RETURN (sluice.take_report(token, outcome, output, reason) = 'taken'::text);

CREATE FUNCTION sluice.resume(capability text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.wake('held', false);
    delete from sluice.paused_capability p where p.name = capability;
    return found;
end $$;

CREATE FUNCTION sluice.resume_schedule(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s sluice.timetable;
begin
    select * into s from sluice.timetable t
    where t.tenant = coalesce(resume_schedule.tenant, 'default') and t.name = resume_schedule.name
    for no key update;
    if s.paused then
        -- Slots that passed during the pause were not missed but unwanted. A one-shot keeps its only one.
        if s.at is null and s.state = 'active' and coalesce(s.next_fire_at, s.plan_after) <= clock_timestamp() then
            s.plan_after := clock_timestamp();
            s.next_fire_at := null;
        end if;
        update sluice.timetable t
        set version = t.version + 1, paused = false, retry_at = null, plan_after = s.plan_after, next_fire_at = s.next_fire_at
        where t.id = s.id;
    end if;
    return s.id is not null;
end $$;

CREATE FUNCTION sluice.retire(worker text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    if not exists (select from sluice.offer o where o.worker = retire.worker) then
        return false;
    elsif not sluice.forget(worker, null) then
        raise object_in_use using message = format(
            'worker %L is served by a live node: take it out of that node''s configuration, or stop the node', worker);
    end if;
    return true;
end $$;

CREATE FUNCTION sluice.retire_absent() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.forget(o.worker, o.capability) from sluice.offer o
    where o.absent_for >= interval '1 hour' and o.tenants is distinct from sluice.served_tenants(o.worker, o.capability);

    update sluice.offer o
    set absent_for = o.absent_for + least(now() - o.noticed_at, interval '30 seconds'), noticed_at = now()
    where (o.worker, o.capability) in (
        select a.worker, a.capability from sluice.offer a
        where a.noticed_at < now() - interval '10 seconds' and a.tenants is distinct from sluice.served_tenants(a.worker, a.capability)
        for no key update skip locked);
end $$;

CREATE PROCEDURE sluice.revoke_profiles(IN role_name text)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    owner regrole := sluice.check_grantee(role_name);
    kind  text;
begin
    foreach kind in array array['tables', 'sequences', 'routines'] loop
        execute format('revoke all on all %s in schema sluice from %I', kind, role_name);
        execute format('alter default privileges for role %s in schema sluice revoke all on %s from %I', owner, kind, role_name);
    end loop;
    execute format('revoke all on schema sluice from %I', role_name);
end $$;

CREATE FUNCTION sluice.river_job_state_in_bitmask(bitmask bit, state sluice.river_job_state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE state
        WHEN 'available' THEN get_bit(bitmask, 7)
        WHEN 'cancelled' THEN get_bit(bitmask, 6)
        WHEN 'completed' THEN get_bit(bitmask, 5)
        WHEN 'discarded' THEN get_bit(bitmask, 4)
        WHEN 'pending'   THEN get_bit(bitmask, 3)
        WHEN 'retryable' THEN get_bit(bitmask, 2)
        WHEN 'running'   THEN get_bit(bitmask, 1)
        WHEN 'scheduled' THEN get_bit(bitmask, 0)
        ELSE 0
    END = 1;
$$;

CREATE FUNCTION sluice.schedule(name text, capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, cron text DEFAULT NULL::text, every interval DEFAULT NULL::interval, at timestamp with time zone DEFAULT NULL::timestamp with time zone, zone text DEFAULT 'UTC'::text, misfire text DEFAULT 'once'::text, overlap text DEFAULT 'allow'::text, condition text DEFAULT NULL::text, group_key text DEFAULT NULL::text, priority integer DEFAULT 2, start_at timestamp with time zone DEFAULT NULL::timestamp with time zone, end_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_fires bigint DEFAULT NULL::bigint, except_on date[] DEFAULT NULL::date[], order_key text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s   sluice.timetable;
    was sluice.timetable;
begin
    select name, capability, coalesce(input, '{}'), coalesce(tenant, 'default'), cron, every, at,
           coalesce(zone, 'UTC'), coalesce(misfire, 'once'), coalesce(overlap, 'allow'),
           condition, group_key, coalesce(priority, 2), start_at, end_at, max_fires, except_on, order_key
    into s.name, s.capability, s.input, s.tenant, s.cron, s.every, s.at, s.zone, s.misfire, s.overlap,
         s.condition, s.group_key, s.priority, s.start_at, s.end_at, s.max_fires, s.except_on, s.order_key;
    perform sluice.check_schedule(s);
    -- A day is 24 hours here, whatever the session's zone.
    s.every := make_interval(secs => extract(epoch from s.every));
    s.except_on := (select array_agg(distinct d order by d) from unnest(s.except_on) d);
    s.plan_after := coalesce(s.at - interval '1 microsecond', now());
    -- Any less plain first slot is for a node to find.
    if s.zone = 'UTC' and num_nonnulls(s.start_at, s.end_at, s.except_on) = 0 then
        s.next_fire_at := coalesce(s.at, now() + s.every);
    end if;

    -- Replacing leaves the timing alone here, to compare it below.
    insert into sluice.timetable as t (
        tenant, name, capability, input, priority, group_key, misfire, overlap, order_key, condition,
        cron, every, at, zone, start_at, end_at, max_fires, except_on, plan_after, next_fire_at)
    values (
        s.tenant, s.name, s.capability, s.input, s.priority, s.group_key, s.misfire, s.overlap, s.order_key, s.condition,
        s.cron, s.every, s.at, s.zone, s.start_at, s.end_at, s.max_fires, s.except_on, s.plan_after, s.next_fire_at)
    on conflict on constraint timetable_tenant_name_key do update
    set version = t.version + 1, capability = s.capability, input = s.input, priority = s.priority, group_key = s.group_key,
        misfire = s.misfire, overlap = s.overlap, order_key = s.order_key, condition = s.condition,
        retry_at = null, lineage = null, declared_at = null, retired = false
    returning t.* into was;

    if (was.cron, was.every, was.at, was.zone, was.start_at) is distinct from (s.cron, s.every, s.at, s.zone, s.start_at) then
        -- A new timing starts afresh, though never before a slot that has fired.
        s.timed_from := now();
        s.fired := 0;
        if s.at is null and was.last_fire_at > now() or s.at = was.last_fire_at then
            s.plan_after := was.last_fire_at;
            s.next_fire_at := null;
        end if;
    elsif (was.end_at, was.max_fires, was.except_on) is distinct from (s.end_at, s.max_fires, s.except_on) then
        -- New bounds keep the rhythm, the count and any slot that is due.
        s.timed_from := was.timed_from;
        s.fired := was.fired;
        s.plan_after := greatest(was.last_fire_at, least(s.plan_after,
            case when was.state = 'active' then coalesce(was.next_fire_at - interval '1 microsecond', was.plan_after) end));
        s.next_fire_at := null;
    else
        return;
    end if;
    update sluice.timetable t
    set cron = s.cron, every = s.every, at = s.at, zone = s.zone, start_at = s.start_at, end_at = s.end_at,
        max_fires = s.max_fires, except_on = s.except_on, timed_from = s.timed_from, fired = s.fired,
        plan_after = s.plan_after, next_fire_at = s.next_fire_at, reason = null, asks = 0, failures = 0,
        state = case when s.fired >= s.max_fires then 'done' else 'active' end
    where t.id = was.id;
end $$;

CREATE FUNCTION sluice.schedule_exists(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    select exists (select from sluice.timetable t where t.tenant = coalesce(schedule_exists.tenant, 'default') and t.name = schedule_exists.name);
$$;

CREATE FUNCTION sluice.schema_version() RETURNS TABLE(version bigint, oldest_build bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    select (select max(v.version_id) from sluice.goose_db_version v), s.oldest_build from sluice.setting s
$$;

CREATE FUNCTION sluice.served_tenants(worker_name text, capability_name text) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    served text[];
    more   text[];
begin
    for more in select s.tenants from sluice.serving s where s.capability = capability_name and s.worker = worker_name loop
        served := sluice.unite(served, more);
    end loop;
    return served;
end $$;

CREATE FUNCTION sluice.settle(by_node text, decisions jsonb) RETURNS SETOF text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    version  bigint := (select c.version from sluice.catalogue c);
    decision jsonb;
    job_id   bigint;
    ticket   bigint;
    job      record;
begin
    for decision in select jsonb_array_elements(decisions) loop
        job_id := decision -> 'job';
        ticket := decision -> 'ticket';
        select j.reported, j.attempts, j.worker, j.backend, j.state into job from sluice.job j
        where j.id = job_id and j.ticket = (decision -> 'ticket')::bigint for no key update skip locked;
        if not found then
            return next coalesce((
                select case when j.ticket = (decision -> 'ticket')::bigint then 'busy' when j.state = 'cancelled' then j.state end
                from sluice.job j where j.id = job_id), 'stale');
        elsif job.state = 'running' and decision ->> 'action' in ('move', 'put_back') then
            return next 'stale';
        elsif job.reported and not decision ? 'saw_report' and decision ->> 'action' <> 'put_back' then
            return next 'reported';
        elsif (decision -> 'version')::bigint < version then
            return next 'outdated';
        else
            if decision ? 'events' then
                insert into sluice.event (job_id, type, attempt, worker, backend, node, reason, detail)
                select job_id, e ->> 'type', job.attempts, job.worker, job.backend, by_node, e ->> 'reason', e -> 'detail'
                from jsonb_array_elements(decision -> 'events') e;
            end if;
            perform sluice.apply(by_node, job_id, ticket, decision);
            return next 'done';
        end if;
    end loop;
end $$;

CREATE FUNCTION sluice.start(by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[]) RETURNS TABLE(job_id bigint, attempt integer, assignment integer, errors integer, secret uuid, input jsonb, has_parents boolean, traceparent text, handle text, terms jsonb)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
declare
    on_node  text;
    gated    text[];
    locked   tid[];
    refused  bigint[];
    strays   bigint[];
    repeats  boolean;
    moment   timestamptz;
begin
    -- Shared with other starts, and taken alone by whoever declares a limit.
    perform pg_advisory_xact_lock_shared(1397511491, 0);
    select p.node, array(select distinct g.name from sluice.gate g where g.name = any(capabilities))
    into on_node, gated from sluice.process p where p.id = by_process;
    if not found then
        return;
    elsif cardinality(gated) > 0 then
        perform from sluice.capability c where c.name = any(gated) order by c.name for no key update;
    end if;

    select coalesce(array_agg(j.ctid), '{}'), bool_or(j.attempts > 0), array_agg(u.id) filter (where j.capability = any(gated)),
           array_agg(u.id) filter (where j.terms is not null and j.backend <> on_backend)
    into locked, repeats, refused, strays
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.attempts, j.capability, j.terms, j.backend from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' for no key update skip locked) j;
    moment := clock_timestamp();

    -- The rows that are turned away get new addresses, so those in locked no longer find them.
    if strays is not null then
        strays := sluice.keep_on_backend(by_process, strays);
    end if;
    if refused is not null then
        refused := array(select unnest(refused) except select unnest(strays)
                         except select unnest(sluice.admit(name, refused, moment)) from unnest(gated) name);
        update sluice.job j set slot = nullif(j.slot, 'offered') where j.id = any(refused);
        perform sluice.issue(refused);
    end if;
    if repeats then
        insert into sluice.event (job_id, id, at, type, attempt, worker, backend, node)
        select j.id, j.started_event, j.started_at, 'started', j.attempts, j.worker, j.backend, j.node
        from sluice.job j where j.ctid = any(locked) and j.attempts > 0;
    end if;

    return query
    update sluice.job j
    set state = 'running', attempts = j.attempts + 1, started_event = nextval('sluice.event_id'), started_at = moment,
        node = on_node, worker = on_worker, backend = on_backend,
        assignment = j.assignment + (j.terms is null)::integer, terms = coalesce(j.terms, on_terms),
        slot = case when j.capability = any(gated) then 'taken' end
    where j.ctid = any(locked)
    returning j.id, j.attempts, j.assignment, j.errors, j.secret,
              case when pg_column_size(j.input) < 2000 and pg_column_compression(j.input) is null then j.input end,
              j.has_parents, coalesce(j.traceparent, ''), coalesce(j.handle, ''),
              case when j.terms <> on_terms then (select t.spec from sluice.terms t where t.id = j.terms) end;

    if cardinality(locked) < cardinality(ids) then
        return query
        select j.id, 0, 0, 0, gen_random_uuid(), null::jsonb, false, '', '', null::jsonb from sluice.job j
        where j.id = any(ids) and j.ticket = any(tickets) and j.state = 'queued';
    end if;
end $$;

CREATE FUNCTION sluice.starts_left(c sluice.capability, moment timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    if c.rate is null then
        return null;
    end if;
    return c.rate - (select coalesce(sum(r.jobs), 0) from sluice.recent_start r
                     where r.capability = c.name and r.at > moment - c.rate_period);
end $$;

CREATE FUNCTION sluice.succeed(ids bigint[], tickets bigint[], outputs jsonb, saw_report boolean DEFAULT false) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    locked tid[];
    ended  bigint[];
    spent  bigint[];
    waited bigint[];
begin
    select array_agg(j.ctid), array_agg(u.id), array_agg(u.ticket), array_agg(u.id) filter (where j.waited)
    into locked, ended, spent, waited
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.watched or j.order_key is not null or j.slot is not null as waited from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.terms is not null and (saw_report or not j.reported)
                        for no key update skip locked) j;

    update sluice.job j
    set state = 'succeeded', ended_as = 'succeeded', finished_at = clock_timestamp(), output = coalesce(outputs -> j.id::text, 'null'),
        succeeded_event = nextval('sluice.event_id'), ticket = null, step = null, slot = null, terms = null, handle = null,
        interrupted = false, has_turn = false
    where j.ctid = any(locked);
    perform sluice.discard_tickets(spent);
    if waited is not null then
        perform sluice.announce_end(waited);
    end if;
    return coalesce(ended, '{}');
end $$;

CREATE FUNCTION sluice.take_back(process_id integer, only_these bigint[], why text) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    claim   record;
    current bigint;
    ids     bigint[] := '{}';
    holders text[];
    taken   integer := 0;
    busy    boolean := false;
begin
    for claim in
        select c.id, c.queue, c.args, coalesce(c.claimant, '') as claimant, (c.args -> 'job')::bigint as job_id from sluice.claims c
        where case when process_id is null then coalesce(c.claimant, '') <> all(array(select p.id::text from sluice.process p))
                   else c.claimant = process_id::text and (only_these is null or array_position(only_these, c.id) > 0) end
    loop
        select j.ticket into current from sluice.job j where j.id = claim.job_id for no key update skip locked;
        if not found and exists (select from sluice.job j where j.id = claim.job_id) then
            busy := true;
            continue;
        end if;
        if current = claim.id then
            ids := ids || claim.job_id;
            holders := holders || claim.claimant;
        elsif exists (select from sluice.tickets t where t.id = claim.id) then
            perform sluice.discard_tickets(array[claim.id]);
            if claim.args ->> 'step' = 'abandon' then
                perform sluice.add_tickets(array[(sluice.next_ticket(), claim.queue, 1, now(), claim.args)::sluice.ticket]);
            end if;
        end if;
        taken := taken + 1;
        exit when taken = 200;
    end loop;
    perform sluice.interrupt(ids, why, case when process_id is null then holders end);
    return case when busy and taken = 0 then -1 else taken end;
end $$;

CREATE FUNCTION sluice.take_turns(c sluice.capability, room bigint, capacity bigint) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    usage   jsonb;
    wanted  bigint;
    share   bigint;
    tenants text[] := '{}';
    cursor  text := c.last_tenant;
    wrapped boolean := false;
    ids     bigint[];
begin
    select jsonb_object_agg(u.tenant, array[u.used, u.busy]), greatest(room, case when not c.fair then 100 end) + count(*) into usage, wanted
    from (select j.tenant, count(*) as used, count(*) filter (where j.state <> 'awaiting') as busy
          from sluice.job j where j.capability = c.name and j.slot is not null group by j.tenant) u;

    while cardinality(tenants) < wanted loop
        select j.tenant into cursor from sluice.job j
        where j.hold = 'limit' and j.capability = c.name and j.tenant > cursor order by j.tenant limit 1;
        exit when wrapped and (cursor is null or cursor > c.last_tenant);
        if cursor is null then
            wrapped := true;
            cursor := '';
        else
            tenants := tenants || cursor;
        end if;
    end loop;

    if c.fair and cardinality(tenants) > 0 then
        -- What the tenants with nothing held have under way is not there to share.
        select greatest(1, ceil((capacity - coalesce(sum((u.value -> 1)::bigint), 0)) / cardinality(tenants)))
        into share from jsonb_each(usage - tenants) u;
    end if;

    -- The tenant is matched as a range, which only the index by tenant can give in order.
    select array_agg(p.id), (array_agg(p.tenant order by p.round desc, p.place desc))[1] into ids, cursor
    from (
        select h.id, t.tenant, t.place, row_number() over (partition by t.place order by h.priority, h.due_at) as round
        from unnest(tenants) with ordinality t (tenant, place)
        cross join lateral (
            select j.id, j.priority, j.due_at from sluice.job j
            where j.hold = 'limit' and j.capability = c.name and j.tenant between t.tenant and t.tenant
            order by j.tenant, j.priority, j.due_at, j.id
            limit greatest(0, least(
                ceil(room::numeric / case when c.fair or room = 1000 then cardinality(tenants) else 1 end),
                c.per_tenant - coalesce((usage -> t.tenant -> 0)::bigint, 0),
                share - coalesce((usage -> t.tenant -> 1)::bigint, 0)))
            for no key update skip locked) h
        order by case when not c.fair then h.priority end, case when not c.fair then h.due_at end, round, t.place limit room) p;
    update sluice.capability k set last_tenant = cursor where k.name = c.name and k.last_tenant <> cursor;
    return coalesce(ids, '{}');
end $$;

CREATE FUNCTION sluice.terms_id(wanted jsonb) RETURNS integer
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.terms (spec) select wanted where not exists (select from sluice.terms t where t.spec = wanted)
    on conflict do nothing;
    return (select t.id from sluice.terms t where t.spec = wanted);
end $$;

CREATE FUNCTION sluice.unite(these text[], those text[]) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((these = '{}'::text[]) OR (those = '{}'::text[])) THEN '{}'::text[] ELSE (SELECT array_agg(DISTINCT t.t ORDER BY t.t) AS array_agg FROM unnest((unite.these || unite.those)) t(t)) END;

CREATE FUNCTION sluice.unschedule(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    delete from sluice.timetable t where t.tenant = coalesce(unschedule.tenant, 'default') and t.name = unschedule.name;
    return found;
end $$;

CREATE FUNCTION sluice.unstrand() RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    version bigint := (select c.version from sluice.catalogue c);
    absent  text[] := array(
        select q from unnest(sluice.due_queues()) q where q like 'run\_%'
        except select sluice.queue('run', s.worker) from sluice.serving s);
    fresh   bigint[];
    begun   bigint[];
begin
    select coalesce(array_agg(s.id) filter (where s.afresh), '{}'), coalesce(array_agg(s.id) filter (where not s.afresh), '{}')
    into fresh, begun from (
        select j.id, j.afresh from sluice.due_tickets t
        cross join lateral (
            select j.id, j.terms is null or not sluice.is_catalogued(j.worker, j.capability, j.tenant) as afresh
            from sluice.job j
            where j.id = (t.args -> 'job')::bigint and j.ticket = t.id and j.state = 'queued' for no key update skip locked) j
        where t.queue = any(absent) limit 1000) s;
    perform sluice.issue(fresh);
    perform sluice.hold_unserved(begun, version);
    return cardinality(fresh) + cardinality(begun);
end $$;

CREATE TABLE sluice.process (
    id integer NOT NULL,
    node text NOT NULL,
    lease interval NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    renewed_at timestamp with time zone DEFAULT now() NOT NULL,
    steady_since timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    locked boolean DEFAULT false NOT NULL,
    unlocked_at timestamp with time zone,
    draining boolean DEFAULT false NOT NULL,
    declared jsonb NOT NULL
)
WITH (fillfactor='20');

CREATE TABLE sluice.serving (
    process integer NOT NULL,
    worker text NOT NULL,
    capability text NOT NULL,
    backend text NOT NULL,
    diverted jsonb NOT NULL,
    tenants text[] NOT NULL,
    priority bigint NOT NULL,
    concurrency integer NOT NULL,
    terms integer NOT NULL
);

CREATE FUNCTION sluice.withdraw(process_id integer) RETURNS void
    LANGUAGE sql
    BEGIN ATOMIC
 SELECT sluice.change_catalogue() AS change_catalogue;
 DELETE FROM sluice.serving s
   WHERE (s.process = withdraw.process_id);
 UPDATE sluice.process p SET draining = true
   WHERE (p.id = withdraw.process_id);
END;

CREATE VIEW sluice.tickets AS
 SELECT id,
    queue,
    args,
    scheduled_at AS due_at,
    (state = ANY (ARRAY['available'::sluice.river_job_state, 'scheduled'::sluice.river_job_state, 'running'::sluice.river_job_state])) AS usable
   FROM sluice.river_job r;

CREATE VIEW sluice.broken_jobs AS
 SELECT id
   FROM sluice.job j
  WHERE ((state = ANY (ARRAY['queued'::text, 'running'::text, 'awaiting'::text])) AND ((NOT COALESCE(( SELECT t.usable
           FROM sluice.tickets t
          WHERE (t.id = j.ticket)), false)) OR ((terms IS NOT NULL) AND (state <> 'running'::text) AND (step <> 'expire'::text) AND (NOT sluice.is_catalogued(worker, capability, tenant)))));

CREATE TABLE sluice.paused_capability (
    name text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);

CREATE VIEW sluice.capabilities AS
 SELECT n.name,
    (p.name IS NOT NULL) AS paused,
    COALESCE((c.policy ->> 'on_decline'::text), 'reroute'::text) AS on_decline,
    COALESCE((c.policy ->> 'on_failure'::text), 'reroute'::text) AS on_failure,
    COALESCE((c.policy ->> 'on_expired'::text), 'reroute'::text) AS on_expired,
    COALESCE((c.policy ->> 'on_error'::text), 'fault'::text) AS on_error,
    COALESCE(((c.policy -> 'max_reroute_attempts'::text))::integer, 3) AS max_reroute_attempts,
    c.concurrency,
    c.per_tenant,
    c.rate,
    c.rate_period,
    COALESCE(c.fair, false) AS fair
   FROM ((( SELECT capability.name
           FROM sluice.capability
        UNION
         SELECT offer.capability
           FROM sluice.offer
        UNION
         SELECT paused_capability.name
           FROM sluice.paused_capability) n
     LEFT JOIN sluice.capability c ON ((c.name = n.name)))
     LEFT JOIN sluice.paused_capability p ON ((p.name = n.name)));

CREATE VIEW sluice.claims AS
 SELECT id,
    queue,
    args,
    attempted_by[cardinality(attempted_by)] AS claimant
   FROM sluice.river_job r
  WHERE (state = 'running'::sluice.river_job_state);

CREATE TABLE sluice.dependency (
    child bigint NOT NULL,
    parent bigint NOT NULL,
    status text DEFAULT 'new'::text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');

CREATE VIEW sluice.due_tickets AS
 SELECT id,
    queue,
    args
   FROM sluice.river_job r
  WHERE ((state = 'available'::sluice.river_job_state) AND (scheduled_at <= now()));

CREATE TABLE sluice.event (
    job_id bigint NOT NULL,
    id bigint DEFAULT nextval('sluice.event_id'::regclass) NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    attempt integer,
    type text NOT NULL,
    worker text,
    backend text,
    node text,
    reason text,
    detail jsonb
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='5000');

CREATE VIEW sluice.events AS
 SELECT e.id,
    e.job_id,
    e.type,
    e.attempt,
    e.worker,
    e.backend,
    e.node,
    e.reason,
    e.detail,
    e.at
   FROM sluice.event e
UNION ALL
 SELECT j.enqueued_event AS id,
    j.id AS job_id,
    'enqueued'::text AS type,
    NULL::integer AS attempt,
    NULL::text AS worker,
    NULL::text AS backend,
    NULL::text AS node,
    NULL::text AS reason,
    NULL::jsonb AS detail,
    j.created_at AS at
   FROM sluice.job j
UNION ALL
 SELECT j.started_event AS id,
    j.id AS job_id,
    'started'::text AS type,
    j.attempts AS attempt,
    j.worker,
    j.backend,
    j.node,
    NULL::text AS reason,
    NULL::jsonb AS detail,
    j.started_at AS at
   FROM sluice.job j
  WHERE (j.started_event IS NOT NULL)
UNION ALL
 SELECT j.succeeded_event AS id,
    j.id AS job_id,
    'succeeded'::text AS type,
    j.attempts AS attempt,
    j.worker,
    j.backend,
    j.node,
    NULL::text AS reason,
    NULL::jsonb AS detail,
    j.finished_at AS at
   FROM sluice.job j
  WHERE (j.succeeded_event IS NOT NULL);

CREATE VIEW sluice.gate AS
 SELECT c.name
   FROM sluice.capability c
  WHERE c.limited
UNION ALL
 SELECT p.name
   FROM sluice.paused_capability p;

CREATE TABLE sluice.goose_db_version (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);

ALTER TABLE sluice.goose_db_version ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME sluice.goose_db_version_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW sluice.groups AS
 SELECT tenant,
    group_key,
    count(*) AS jobs,
    count(*) FILTER (WHERE (state = 'queued'::text)) AS queued,
    count(*) FILTER (WHERE (state = 'held'::text)) AS held,
    count(*) FILTER (WHERE (state = 'running'::text)) AS running,
    count(*) FILTER (WHERE (state = 'awaiting'::text)) AS awaiting,
    count(*) FILTER (WHERE (state = 'succeeded'::text)) AS succeeded,
    count(*) FILTER (WHERE (state = 'faulted'::text)) AS faulted,
    count(*) FILTER (WHERE (state = 'cancelled'::text)) AS cancelled
   FROM sluice.job j
  WHERE (group_key IS NOT NULL)
  GROUP BY tenant, group_key;

ALTER TABLE sluice.job ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW sluice.live_serving AS
 SELECT s.process,
    s.worker,
    s.capability,
    s.backend,
    s.diverted,
    s.tenants,
    s.priority,
    s.concurrency,
    s.terms
   FROM (sluice.serving s
     JOIN sluice.process p ON ((p.id = s.process)))
  WHERE ((p.renewed_at + p.lease) > now());

CREATE VIEW sluice.unserved_jobs AS
 SELECT id,
    capability,
    tenant,
    due_at
   FROM sluice.job j
  WHERE ((finished_at IS NULL) AND (state <> 'running'::text) AND (due_at <= now()) AND ((hold = 'unserved'::text) OR (NOT (EXISTS ( SELECT
           FROM sluice.live_serving s
          WHERE ((s.capability = j.capability) AND ((s.tenants = '{}'::text[]) OR (j.tenant = ANY (s.tenants))) AND
                CASE
                    WHEN (j.terms IS NULL) THEN (s.worker <> ALL (COALESCE(j.tried, '{}'::text[])))
                    ELSE ((s.worker = j.worker) AND ((COALESCE((s.diverted ->> j.tenant), s.backend) = j.backend) OR ((NOT j.interrupted) AND (j.state <> 'awaiting'::text))))
                END))))) AND ((hold IS NULL) OR (hold = ANY (ARRAY['unserved'::text, 'limit'::text]))));

CREATE VIEW sluice.jobs AS
 SELECT id,
    capability,
    tenant,
    state,
        CASE
            WHEN ((finished_at IS NOT NULL) OR (state = 'running'::text)) THEN reason
            WHEN (hold = 'parents'::text) THEN ('after: waiting for '::text || COALESCE(( SELECT ('job '::text || d.parent)
               FROM sluice.dependency d
              WHERE ((d.child = j.id) AND (d.status <> 'met'::text))
             LIMIT 1), 'its parents'::text))
            WHEN (hold = 'order'::text) THEN ('order_key: '::text || COALESCE(( SELECT ('behind job '::text || NULLIF(h.id, j.id))
               FROM sluice.job h
              WHERE ((h.tenant = j.tenant) AND (h.order_key = j.order_key) AND (h.ended_as IS NULL))
              ORDER BY h.has_turn DESC, h.id
             LIMIT 1), 'next in line'::text))
            WHEN ((hold = 'limit'::text) AND (EXISTS ( SELECT
               FROM sluice.paused_capability p
              WHERE (p.name = j.capability)
             OFFSET 0))) THEN 'paused: the capability is paused'::text
            WHEN (EXISTS ( SELECT
               FROM sluice.unserved_jobs u
              WHERE (u.id = j.id)
             OFFSET 0)) THEN ('unserved: '::text ||
            CASE
                WHEN (terms IS NOT NULL) THEN format('waiting for worker %s, which no live node serves'::text, to_json(worker))
                WHEN (tried IS NOT NULL) THEN (('waiting for a worker that has not tried it: '::text || COALESCE(( SELECT string_agg((to_json(o.worker))::text, ', '::text ORDER BY o.worker) AS string_agg
                   FROM sluice.offer o
                  WHERE ((o.capability = j.capability) AND (o.worker <> ALL (j.tried)) AND ((o.tenants = '{}'::text[]) OR (j.tenant = ANY (o.tenants))))), 'none'::text)) || '; start it, or retire it with `scheduler workers retire`'::text)
                ELSE 'no live node accepts this capability for this tenant'::text
            END)
            WHEN (hold = 'limit'::text) THEN ('limit: '::text || COALESCE(( SELECT ('waiting under '::text || concat_ws(', '::text, ('concurrency '::text || c.concurrency), ('per_tenant '::text || c.per_tenant), (((('rate '::text || c.rate) || '/'::text) || trim_scale(EXTRACT(epoch FROM c.rate_period))) || 's'::text),
                    CASE
                        WHEN c.fair THEN 'fair turns'::text
                        ELSE NULL::text
                    END))
               FROM sluice.capability c
              WHERE ((c.name = j.capability) AND c.limited)), 'about to be released'::text))
            WHEN interrupted THEN 'interrupted: waiting for its backend to say what to do'::text
            WHEN ((state = 'queued'::text) AND (errors > 0) AND (due_at > now())) THEN 'retry: waiting after an error'::text
            ELSE NULL::text
        END AS reason,
    input,
    output,
    worker,
    attempts,
    key,
    group_key,
    schedule,
    run_at,
    created_at,
    finished_at,
    (priority)::integer AS priority,
    order_key,
        CASE
            WHEN has_parents THEN ARRAY( SELECT d.parent
               FROM sluice.dependency d
              WHERE (d.child = j.id)
              ORDER BY d.parent)
            ELSE NULL::bigint[]
        END AS after,
        CASE
            WHEN (state = ANY (ARRAY['queued'::text, 'awaiting'::text])) THEN due_at
            ELSE NULL::timestamp with time zone
        END AS next_at,
    ended_as AS final_state
   FROM sluice.job j;

CREATE VIEW sluice.nodes AS
 SELECT node AS name,
    id AS process,
    ((renewed_at + lease) > now()) AS live,
    draining,
    started_at,
    renewed_at,
    lease,
    ARRAY( SELECT DISTINCT s.worker
           FROM sluice.serving s
          WHERE (s.process = p.id)
          ORDER BY s.worker) AS workers
   FROM sluice.process p;

CREATE TABLE sluice.outside_report (
    job_id bigint NOT NULL,
    assignment integer NOT NULL,
    outcome text NOT NULL,
    reason text,
    output jsonb
);

ALTER TABLE sluice.process ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.process_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
    CYCLE
);

CREATE TABLE sluice.recent_start (
    capability text NOT NULL,
    at timestamp with time zone NOT NULL,
    jobs integer NOT NULL
);

CREATE UNLOGGED TABLE sluice.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);

CREATE TABLE sluice.river_migration (
    line text NOT NULL,
    version bigint CONSTRAINT river_migration_version_not_null1 NOT NULL,
    created_at timestamp with time zone DEFAULT now() CONSTRAINT river_migration_created_at_not_null1 NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);

CREATE TABLE sluice.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);

CREATE SEQUENCE sluice.river_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE sluice.river_notification_id_seq OWNED BY sluice.river_notification.id;

CREATE TABLE sluice.river_queue (
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    paused_at timestamp with time zone,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);

CREATE TABLE sluice.schedule_runner (
    id text NOT NULL,
    live_until timestamp with time zone NOT NULL,
    conditions text[] NOT NULL,
    declared bigint[] NOT NULL
);

CREATE VIEW sluice.schedules AS
 SELECT t.name,
    t.tenant,
    t.capability,
        CASE
            WHEN t.retired THEN 'done'::text
            WHEN (t.state <> 'active'::text) THEN t.state
            WHEN c.unknown THEN 'invalid'::text
            WHEN t.paused THEN 'paused'::text
            ELSE 'active'::text
        END AS state,
        CASE
            WHEN t.retired THEN 'it has left the configuration'::text
            WHEN ((t.state = 'active'::text) AND c.unknown) THEN (('no live node knows condition "'::text || t.condition) || '": declare it, or correct the name'::text)
            ELSE t.reason
        END AS reason,
        CASE
            WHEN (NOT t.retired) THEN t.next_fire_at
            ELSE NULL::timestamp with time zone
        END AS next_fire_at,
    t.last_fire_at,
    t.fired,
    t.input,
    t.priority,
    t.group_key,
    t.cron,
    t.every,
    t.at,
    t.zone,
    t.start_at,
    t.end_at,
    t.max_fires,
    t.except_on,
    t.misfire,
    t.overlap,
    t.order_key,
    t.condition,
    (t.declared_at IS NOT NULL) AS declared,
    t.created_at,
    t.timed_from
   FROM sluice.timetable t,
    LATERAL ( SELECT ((t.condition IS NOT NULL) AND (EXISTS ( SELECT
                   FROM sluice.schedule_runner
                  WHERE (schedule_runner.live_until > now()))) AND (NOT (t.condition IN ( SELECT unnest(schedule_runner.conditions) AS unnest
                   FROM sluice.schedule_runner
                  WHERE (schedule_runner.live_until > now()))))) AS unknown) c;

CREATE TABLE sluice.setting (
    one boolean DEFAULT true NOT NULL,
    oldest_build bigint NOT NULL,
    max_input_bytes integer DEFAULT 1048576 NOT NULL,
    max_output_bytes integer DEFAULT 1048576 NOT NULL,
    keep_succeeded interval DEFAULT '168:00:00'::interval NOT NULL,
    keep_faulted interval DEFAULT '720:00:00'::interval NOT NULL,
    keep_cancelled interval DEFAULT '168:00:00'::interval NOT NULL,
    CONSTRAINT setting_max_input_bytes_check CHECK (((max_input_bytes >= 1) AND (max_input_bytes <= 67108864))),
    CONSTRAINT setting_max_output_bytes_check CHECK (((max_output_bytes >= 1) AND (max_output_bytes <= 67108864))),
    CONSTRAINT setting_one_check CHECK (one)
);

CREATE TABLE sluice.stirred_key (
    id bigint NOT NULL,
    tenant text NOT NULL,
    order_key text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

ALTER TABLE sluice.stirred_key ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.stirred_key_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.terms (
    id integer NOT NULL,
    spec jsonb NOT NULL
);

ALTER TABLE sluice.terms ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.terms_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

ALTER TABLE sluice.timetable ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.timetable_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW sluice.unserved AS
 SELECT capability,
    tenant,
    count(*) AS jobs,
    min(due_at) AS oldest
   FROM sluice.unserved_jobs u
  GROUP BY capability, tenant;

CREATE UNLOGGED TABLE sluice.uptime (
    one boolean DEFAULT true NOT NULL,
    since timestamp with time zone NOT NULL,
    CONSTRAINT uptime_one_check CHECK (one)
);

CREATE VIEW sluice.workers AS
 SELECT worker AS name,
    capability,
    backend,
    (( SELECT count(*) AS count
           FROM sluice.live_serving s
          WHERE ((s.worker = o.worker) AND (s.capability = o.capability))))::integer AS live_nodes,
    tenants,
    priority,
    cooling_until
   FROM sluice.offer o;

ALTER TABLE ONLY sluice.river_job ALTER COLUMN id SET DEFAULT nextval('sluice.river_job_id_seq'::regclass);

ALTER TABLE ONLY sluice.river_notification ALTER COLUMN id SET DEFAULT nextval('sluice.river_notification_id_seq'::regclass);

ALTER TABLE ONLY sluice.capability
    ADD CONSTRAINT capability_pkey PRIMARY KEY (name);

ALTER TABLE ONLY sluice.catalogue
    ADD CONSTRAINT catalogue_pkey PRIMARY KEY (one);

ALTER TABLE ONLY sluice.dependency
    ADD CONSTRAINT dependency_pkey PRIMARY KEY (child, parent);

ALTER TABLE ONLY sluice.event
    ADD CONSTRAINT event_pkey PRIMARY KEY (job_id, id);

ALTER TABLE ONLY sluice.goose_db_version
    ADD CONSTRAINT goose_db_version_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.offer
    ADD CONSTRAINT offer_pkey PRIMARY KEY (worker, capability);

ALTER TABLE ONLY sluice.outside_report
    ADD CONSTRAINT outside_report_pkey PRIMARY KEY (job_id, assignment);

ALTER TABLE ONLY sluice.paused_capability
    ADD CONSTRAINT paused_capability_pkey PRIMARY KEY (name);

ALTER TABLE ONLY sluice.process
    ADD CONSTRAINT process_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.river_job
    ADD CONSTRAINT river_job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.river_leader
    ADD CONSTRAINT river_leader_pkey PRIMARY KEY (name);

ALTER TABLE ONLY sluice.river_migration
    ADD CONSTRAINT river_migration_pkey1 PRIMARY KEY (line, version);

ALTER TABLE ONLY sluice.river_notification
    ADD CONSTRAINT river_notification_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.river_queue
    ADD CONSTRAINT river_queue_pkey PRIMARY KEY (name);

ALTER TABLE ONLY sluice.schedule_runner
    ADD CONSTRAINT schedule_runner_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.serving
    ADD CONSTRAINT serving_pkey PRIMARY KEY (capability, worker, process);

ALTER TABLE ONLY sluice.setting
    ADD CONSTRAINT setting_pkey PRIMARY KEY (one);

ALTER TABLE ONLY sluice.stirred_key
    ADD CONSTRAINT stirred_key_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.terms
    ADD CONSTRAINT terms_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.terms
    ADD CONSTRAINT terms_spec_key UNIQUE (spec);

ALTER TABLE ONLY sluice.timetable
    ADD CONSTRAINT timetable_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.timetable
    ADD CONSTRAINT timetable_tenant_name_key UNIQUE (tenant, name);

ALTER TABLE ONLY sluice.uptime
    ADD CONSTRAINT uptime_pkey PRIMARY KEY (one);

CREATE INDEX dependency_new ON sluice.dependency USING btree (parent) WHERE (status = 'new'::text);

CREATE INDEX dependency_parent ON sluice.dependency USING btree (parent);

CREATE INDEX dependency_unmet ON sluice.dependency USING btree (child) WHERE (status <> 'met'::text);

CREATE INDEX job_by_key ON sluice.job USING hash (key) WHERE (key IS NOT NULL);

CREATE INDEX job_ended ON sluice.job USING btree (ended_as, finished_at) WHERE (ended_as IS NOT NULL);

CREATE INDEX job_group ON sluice.job USING btree (group_key, tenant) WHERE (group_key IS NOT NULL);

CREATE UNIQUE INDEX job_key ON sluice.job USING btree (key_hash) WHERE (key_hash IS NOT NULL);

CREATE INDEX job_limited ON sluice.job USING btree (capability, priority, due_at, id) WHERE (hold = 'limit'::text);

CREATE INDEX job_limited_tenant ON sluice.job USING btree (capability, tenant, priority, due_at, id) WHERE (hold = 'limit'::text);

CREATE INDEX job_line ON sluice.job USING btree (tenant, order_key, has_turn DESC, id) WHERE ((order_key IS NOT NULL) AND (ended_as IS NULL));

CREATE INDEX job_open ON sluice.job USING btree (capability, id) WHERE (finished_at IS NULL);

CREATE INDEX job_slot ON sluice.job USING btree (capability) WHERE (slot IS NOT NULL);

CREATE INDEX job_unfinished_of_schedule ON sluice.job USING btree (tenant, schedule) WHERE ((schedule IS NOT NULL) AND (finished_at IS NULL));

CREATE INDEX job_unserved ON sluice.job USING btree (held_version) WHERE (hold = 'unserved'::text);

CREATE INDEX recent_start_at ON sluice.recent_start USING btree (capability, at);

CREATE INDEX river_job_prioritized_fetching_index ON sluice.river_job USING btree (state, queue, priority, scheduled_at, id);

CREATE UNIQUE INDEX river_job_unique_idx ON sluice.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND sluice.river_job_state_in_bitmask(unique_states, state));

CREATE INDEX river_notification_created_at_idx ON sluice.river_notification USING btree (created_at);

CREATE INDEX river_notification_topic_id_idx ON sluice.river_notification USING btree (topic, id);

CREATE INDEX ticket_far ON sluice.river_job USING btree (scheduled_at) WHERE (state = 'scheduled'::sluice.river_job_state);

CREATE INDEX timetable_declared ON sluice.timetable USING btree (declared_at) WHERE ((declared_at IS NOT NULL) AND (NOT retired));

CREATE INDEX timetable_due ON sluice.timetable USING btree (due_at) WHERE ((due_at IS NOT NULL) AND (condition IS NULL));

CREATE INDEX timetable_due_if ON sluice.timetable USING btree (condition, due_at) WHERE ((due_at IS NOT NULL) AND (condition IS NOT NULL));

CREATE INDEX timetable_group ON sluice.timetable USING btree (tenant, group_key) WHERE (group_key IS NOT NULL);

CREATE INDEX timetable_unplanned ON sluice.timetable USING btree (plan_after) WHERE ((state = 'active'::text) AND (next_fire_at IS NULL));

ALTER TABLE ONLY sluice.serving
    ADD CONSTRAINT serving_process_fkey FOREIGN KEY (process) REFERENCES sluice.process(id) ON DELETE CASCADE;

REVOKE ALL ON FUNCTION sluice.add_job(capability text, input jsonb, tenant text, key text, run_at timestamp with time zone, priority integer, group_key text, order_key text, after bigint[], schedule text, traceparent text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_tickets(tickets sluice.ticket[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.admit(capability_name text, ids bigint[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_progress(name text, tenant text, next_fire_at timestamp with time zone, last_fire_at timestamp with time zone, fired bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_schedules(steps jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.announce_end(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.announce_runner(runner text, started_at timestamp with time zone, live_for interval, conditions text[], declared bigint[], lineage text[], OUT since timestamp with time zone, OUT retired_names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.apply(by_node text, job_id bigint, ticket bigint, decision jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_group(group_key text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_group_jobs(group_key text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.capacity(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wake(topic text, gated boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.change_catalogue() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_grantee(role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_name(what text, value text, longest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_schedule(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claim_schedule(condition_name text, hold interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cool(worker_name text, period interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.declare(capability_name text, policy jsonb, limits jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.discard_tickets(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.due_queues() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.due_schedules(most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enqueue(capability text, input jsonb, tenant text, key text, run_at timestamp with time zone, priority integer, group_key text, order_key text, after bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.excess(document jsonb, largest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.finish(ids bigint[], ending text, why text, by_node text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_slots(schedules bigint[], slots timestamp with time zone[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.forget(worker_name text, capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.gather(c sluice.capability) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.grant_profile(IN profile text, IN role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_unfinished_job(tenant_name text, schedule_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_unserved(ids bigint[], version bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.interrupt(ids bigint[], why text, dead text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_catalogued(worker_name text, capability_name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_needed(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_suspect(crashes text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.issue(ids bigint[], chosen text, offer boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_on_backend(claimant integer, ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.look_at_schedules(conditions text[], OUT seconds double precision, OUT due text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.mark_declared(name text, tenant text, lineage text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_ticket() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause(capability text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.proceed(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.promote_tickets() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pulse(working bigint[], OUT due text[], OUT version bigint, OUT release boolean, OUT gone bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge(ending text, INOUT after_time timestamp with time zone, INOUT after_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.queue(kind text, name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.register(node_name text, lease interval, offers jsonb, declared jsonb, fresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_capability(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_children() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_is_due() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_keys() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_unserved() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew(process_id integer, take_lock boolean, OUT alive boolean, OUT buried text[], OUT doubtful boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.repair(INOUT after_capability text, INOUT after_id bigint, OUT repaired integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.replay(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_report(token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.report(token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume(capability text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire_absent() FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.revoke_profiles(IN role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.river_job_state_in_bitmask(bitmask bit, state sluice.river_job_state) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schedule_exists(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schema_version() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.served_tenants(worker_name text, capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.settle(by_node text, decisions jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.start(by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.starts_left(c sluice.capability, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.succeed(ids bigint[], tickets bigint[], outputs jsonb, saw_report boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_back(process_id integer, only_these bigint[], why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_turns(c sluice.capability, room bigint, capacity bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.terms_id(wanted jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unite(these text[], those text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unschedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unstrand() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.withdraw(process_id integer) FROM PUBLIC;
