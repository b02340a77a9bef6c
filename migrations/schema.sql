-- The schema that the migrations make, for reading. To write it anew:
-- go test ./migrations -run TestCommittedDump -update

CREATE SCHEMA sluice;

CREATE TYPE sluice.bearer AS (
	job bigint,
	attempt integer,
	assignment integer,
	ticket bigint,
	status text
);

CREATE TYPE sluice.decision AS (
	job bigint,
	ticket bigint,
	action text,
	events jsonb,
	output jsonb,
	reason text,
	worker text,
	handle text,
	delay bigint,
	timeout bigint,
	version bigint,
	saw_report boolean,
	missed_at timestamp with time zone,
	status text,
	errors integer
);

CREATE TYPE sluice.request AS (
	capability text,
	input jsonb,
	tenant text,
	key text,
	run_at timestamp with time zone,
	priority integer,
	group_key text,
	order_key text,
	after bigint[],
	start_by timestamp with time zone,
	ref text,
	after_refs text[],
	after_ended boolean,
	debounce_key text,
	wait interval,
	max_wait interval
);

COMMENT ON TYPE sluice.request IS 'Private: what sluice.enqueue or sluice.submit was asked for one job.';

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

CREATE FUNCTION sluice.act_for(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform set_config('sluice.actor', extract(epoch from now()) || ' ' || sluice.check_name('name', name), true);
end $$;

COMMENT ON FUNCTION sluice.act_for(name text) IS 'Names the person for whom the rest of this transaction acts. The record keeps the role beside the name.';

CREATE FUNCTION sluice.actor() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
declare
    stamp constant text := extract(epoch from now()) || ' ';
    given constant text := current_setting('sluice.actor', true);
    name  constant text := case when starts_with(given, stamp) then nullif(substr(given, length(stamp) + 1, 200), '') end;
begin
    return case when name is null then sluice.calling_role()::text
                when sluice.called_by_node() then name
                else format('%s for %s', sluice.calling_role(), name) end;
end $$;

CREATE FUNCTION sluice.add_checked(requests sluice.request[], places jsonb, debounced boolean) RETURNS TABLE(id bigint, created boolean)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    ids         bigint[];
    drawn       bigint[];
    tickets     sluice.ticket[];
    topics      text[];
    has_parents boolean;
begin
    if debounced then
        select i.ids, i.drawn into ids, drawn from sluice.insert_debounced(requests, places is not null) i;
    else
        select i.ids, i.drawn into ids, drawn from sluice.insert_jobs(requests, places is not null) i;
    end if;

    with added as (
        select j.id, j.ticket, j.capability, j.tenant, j.priority, j.run_at, j.start_by, j.order_key, j.hold,
               j.run_at <= j.created_at as due, case when j.hold is null then sluice.queue('route', j.capability) end as queue
        from sluice.job j where j.id = any(drawn)),
    lines as (
        insert into sluice.changed_order_key (tenant, order_key, job_id)
        select a.tenant, a.order_key, min(a.id) from added a where a.hold = 'order' group by 1, 2),
    deadlines as (
        insert into sluice.start_deadline (start_by, job_id) select a.start_by, a.id from added a where a.start_by is not null)
    select array_agg((a.ticket, a.queue, a.priority, a.run_at,
                      jsonb_build_object('job', a.id, 'step', 'route', 'capability', a.capability, 'tenant', a.tenant))::sluice.ticket)
               filter (where a.hold is null),
           array_agg(distinct coalesce(a.queue, 'held') collate "C") filter (where a.due),
           bool_or(a.hold = 'parents')
    into tickets, topics, has_parents
    from added a;

    if has_parents then
        perform sluice.link_jobs(requests, places, ids, drawn);
    end if;
    perform sluice.add_tickets(tickets);
    perform sluice.wake(topic, true) from unnest(topics) topic;
    return query select i.id, i.id = i.own from unnest(ids, drawn) i (id, own);
end $$;

CREATE FUNCTION sluice.add_children(token text, trusted boolean, name text, jobs jsonb, first integer) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $_$
declare
    a    sluice.bearer := sluice.hold_attempt(token, alone => false);
    s    sluice.step := sluice.open_step(a, name, 'children');
    size integer := case when jsonb_typeof(jobs) = 'array' then jsonb_array_length(jobs) else 1 end;
    ids  bigint[];
    made boolean[];
begin
    select * into s from sluice.step k where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name) for no key update;
    s.children := coalesce(s.children, 0);
    first := coalesce(first, 0);
    -- The first attempt's list stands, whatever a later one would make of it.
    if first >= 0 and first < s.children and s.attempt = a.attempt and not sluice.has_page(s, first, jobs) then
        raise invalid_parameter_value using message = format(
            'the group %s has other children at offset %s: give each group a name of its own, and each further page its offset', to_json(s.name), first);
    elsif first >= 0 and (first < s.children or s.finished_at is not null and s.attempt < a.attempt) then
        return array(select c.child from sluice.child c
                     where (c.parent, c.journal, c.step) = (s.job_id, s.journal, s.name) and c.place >= first and c.place < first + least(size, 1000)
                     order by c.place);
    elsif s.finished_at is not null then
        raise invalid_parameter_value using message = format('the group %s has been joined: give further children another name', to_json(s.name));
    elsif first <> s.children then
        raise invalid_parameter_value using message = format(
            'the offset is %s, and the group %s has %s children: send its pages in order', first, to_json(s.name), s.children);
    elsif first + size > 1000000 then
        raise invalid_parameter_value using message = format('the group %s would pass the limit of 1000000 children: give each more to do', to_json(s.name));
    end if;

    select n.ids, n.created into ids, made from sluice.submit_from(a, trusted, 'jobs', jobs) n;
    -- A child with a key may be an old job. The lock keeps retention away from it, and blocks nothing else.
    if jobs @? 'lax $[*].key' and exists (
        select from unnest(ids) i where (select true from sluice.job j where j.id = i for key share) is null)
    then
        raise lock_not_available using message = 'retention has just removed the job that had a child''s key: try again';
    end if;
    perform sluice.check_children(a.job, ids, first);
    insert into sluice.child (parent, journal, step, place, child, shared, detached)
    select s.job_id, s.journal, s.name, first + c.place - 1, c.id, not c.is_new, coalesce(c.job -> 'detached' = 'true', false)
    from rows from (unnest(ids), unnest(made), jsonb_path_query(jobs, 'lax $[*]')) with ordinality c (id, is_new, job, place);
    if false = any(made) then
        perform sluice.cascade_respawn(s, ids);
    end if;
    update sluice.step k set children = first + size where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name);
    return ids;
end $_$;

CREATE FUNCTION sluice.add_fault_jobs(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    fault    record;
    r        sluice.request;
    requests sluice.request[] := '{}';
    added    bigint[];
begin
    for fault in
        select j.id, j.capability, j.tenant, j.key, j.reason, c.on_fault from sluice.job j
        cross join lateral (select c.on_fault from sluice.capability c where c.name = j.capability offset 0) c
        where j.id = any(ids) and j.fault_of is null and j.follows_fault is null and c.on_fault is not null order by j.id
    loop
        r.capability := fault.on_fault;
        r.tenant := fault.tenant;
        r.priority := 2;
        r.input := jsonb_build_object('id', fault.id, 'capability', fault.capability, 'tenant', fault.tenant, 'key', fault.key,
                                      'cause', (select v.cause from sluice.jobs v where v.id = fault.id), 'reason', fault.reason);
        requests := requests || r;
    end loop;
    if cardinality(requests) > 0 then
        added := array(select a.id from sluice.add_checked(requests, null, false) a);
        update sluice.job j
        set (fault_of, traceparent, tracestate) = (select f.id, f.traceparent, f.tracestate from sluice.job f where f.id = (j.input -> 'id')::bigint)
        where j.id = any(added);
    end if;
end $$;

CREATE FUNCTION sluice.add_notices(ids bigint[], event text, reason text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
begin
    insert into sluice.notice (job_id, at, started_at, attempt, event, capability, tenant, worker, backend, reason)
    select j.id, clock_timestamp(), case when event <> 'faulted' then j.started_at end, j.attempts, event,
           j.capability, j.tenant, j.worker, j.backend, coalesce(reason, '')
    from sluice.job j where j.id = any(ids) order by j.id;
end $$;

CREATE FUNCTION sluice.add_request(r sluice.request, OUT job_id bigint, OUT created boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
    moment  timestamptz := clock_timestamp();
    run_at  timestamptz := coalesce(r.run_at, moment);
    largest integer;
    metered boolean;
    hash    bytea;
    hold    text;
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
    hold := sluice.first_hold(cardinality(r.after) > 0, r.order_key, metered and run_at <= moment);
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
        insert into sluice.job as j (created_at, run_at, due_at, start_by, ticket, priority, has_parents, state, step, hold,
                                     capability, tenant, key, key_hash, group_key, order_key, traceparent, tracestate, input, after_ended)
        values (moment, run_at, run_at, r.start_by, ticket, r.priority, hold is not distinct from 'parents',
                case when hold is null then 'queued' else 'held' end, case when hold is null then 'route' end, hold,
                r.capability, r.tenant, r.key, hash, r.group_key, r.order_key, traceparent, tracestate, r.input, r.after_ended)
        on conflict (key_hash) where key_hash is not null do nothing
        returning j.id into job_id;
        created := found;
        exit when created;
        select j.id into job_id from sluice.job j where j.key_hash = hash;
        if found then
            return;
        end if;
    end loop;

    if hold is null then
        queue := sluice.queue('route', r.capability);
        ignored := sluice.add_ticket(ticket, queue, r.priority, run_at,
            jsonb_build_object('job', job_id, 'step', 'route', 'capability', r.capability, 'tenant', r.tenant));
    elsif hold = 'order' then
        insert into sluice.changed_order_key (tenant, order_key, job_id) values (r.tenant, r.order_key, job_id);
    elsif hold = 'parents' then
        -- The lock keeps retention away from the parents, and blocks nothing else.
        with parent as (select j.id from sluice.job j where j.id = any(r.after) and j.id < job_id for key share),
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

CREATE FUNCTION sluice.add_requests(jobs jsonb) RETURNS TABLE(id bigint, created boolean)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
declare
    timed boolean := jobs @? 'lax $[*].timeout';
    place integer := 0;
begin
    for id, created in select a.id, a.created from sluice.read_requests(jobs) r, sluice.add_checked(r.requests, r.places, r.debounced) a loop
        if timed and created then
            perform sluice.give_timeout(id, jobs -> place);
        end if;
        place := place + 1;
        return next;
    end loop;
end $_$;

CREATE FUNCTION sluice.add_ticket(id bigint, queue text, priority integer, due_at timestamp with time zone, args jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.river_job (id, kind, queue, priority, scheduled_at, args, max_attempts, state)
    values (id, 'ticket', queue, priority, due_at, args, 1, sluice.first_ticket_state(due_at));
end $$;

CREATE FUNCTION sluice.add_tickets(tickets sluice.ticket[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.river_job (id, kind, queue, priority, scheduled_at, args, max_attempts, state)
    select t.id, 'ticket', t.queue, t.priority, t.due_at, t.args, 1, sluice.first_ticket_state(t.due_at) from unnest(tickets) t;
end $$;

CREATE FUNCTION sluice.add_undo_jobs(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    u        sluice.undo;
    r        sluice.request;
    previous sluice.undo;
    added    record;
begin
    for u in select * from sluice.undo k where k.job_id = any(ids) and k.undone_by is null order by k.job_id, k.place desc loop
        r := sluice.check_request(sluice.read_request(u.request), 1 << 28);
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
        perform sluice.give_timeout(added.id, u.request) where added.created;
        update sluice.undo k set undone_by = added.id, undone_at = clock_timestamp()
        where (k.job_id, k.step) = (u.job_id, u.step) returning * into previous;
    end loop;
end $$;

CREATE FUNCTION sluice.admit(capability_name text, ids bigint[], moment timestamp with time zone) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    c        sluice.capability;
    free     bigint;
    admitted bigint[];
begin
    select * into c from sluice.capability k where k.name = capability_name;
    if c.adopted_to = 0 or exists (select from sluice.paused_capability p where p.name = capability_name) then
        return '{}';
    end if;
    if c.per_tenant is null then
        ids := array(select j.id from (select * from sluice.job j where j.id = any(ids) offset 0) j
                     where j.capability = capability_name and j.slot = 'offered' order by j.priority, j.due_at);
    else
        ids := array(
            select s.id from (select j.*, row_number() over (partition by j.tenant order by j.slot desc, j.priority, j.due_at) as place
                              from sluice.slotted_jobs(capability_name, c.unmarked) j
                              where j.slot = 'taken' or array_position(ids, j.id) > 0) s
            where s.slot = 'offered' and s.place <= c.per_tenant order by s.priority, s.due_at);
    end if;
    if c.concurrency is not null then
        select c.concurrency - count(*) into free from sluice.slotted_jobs(capability_name, c.unmarked) j where j.slot = 'taken';
    end if;
    admitted := ids[:least(cardinality(ids), free, sluice.starts_left(c, moment))];
    if c.rate is not null and cardinality(admitted) > 0 then
        delete from sluice.recent_start r where r.capability = c.name and r.at <= moment - c.rate_period;
        delete from sluice.recent_start r where r.capability = c.name and r.at >= moment + c.rate_period;
        insert into sluice.recent_start values (c.name, moment, cardinality(admitted));
    end if;
    return admitted;
end $$;

CREATE FUNCTION sluice.admit_suspect(worker_name text, by_instance text, waiting integer, job bigint, job_ticket bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform pg_advisory_xact_lock(1397511494, hashtext(worker_name));
    delete from sluice.pulled_suspect s
    where s.worker = worker_name
      and (s.ticket = job_ticket or not exists (select from sluice.job j where j.id = s.job_id and j.ticket = s.ticket offset 0));
    insert into sluice.pulled_suspect (worker, ticket, job_id, instance, polls)
    select worker_name, job_ticket, job, by_instance, greatest(waiting, max(s.polls))
    from sluice.pulled_suspect s where s.worker = worker_name and s.instance = by_instance
    having count(*) < case when by_instance = '' then greatest(waiting, max(s.polls)) else 1 end;
    return found;
end $$;

CREATE FUNCTION sluice.admit_to_worker(by_process integer, worker_name text, ids bigint[], moment timestamp with time zone) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    h sluice.health;
begin
    select * into h from sluice.health k where k.worker = worker_name and k.waits_until > now();
    return array(
        select j.id from sluice.job j
        where j.id = any(ids) and not exists (select from sluice.paused_worker p where p.name = worker_name)
          and (h.worker is null or h.prober = by_process and j.id = coalesce(h.probe_job, j.id))
        order by j.priority, j.due_at
        limit least(sluice.worker_room(worker_name, moment), case when h.worker is not null then 1 end));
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
    adopted_to bigint,
    last_tenant text DEFAULT ''::text NOT NULL,
    on_fault text,
    counted_to bigint DEFAULT 0 NOT NULL,
    unmarked bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    strategy text,
    overflow boolean DEFAULT false NOT NULL
);

COMMENT ON TABLE sluice.capability IS 'Private: declared policies and limits. Read sluice.capabilities.';

CREATE FUNCTION sluice.adopt_backlog(c sluice.capability, room integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    ids       bigint[];
    under_way bigint[];
    reached   bigint;
begin
    if c.adopted_to > 0 then
        ids := array(select j.id from sluice.open_jobs_from(c.name, c.adopted_to) j limit room);
        perform sluice.hold_for_slot(ids);
        update sluice.capability k set adopted_to = ids[room] + 1 where k.name = c.name;
        return true;
    elsif cardinality(c.unmarked) > 4 * sluice.page_size() then
        return false;
    end if;

    with page as materialized (select * from sluice.open_jobs_from(c.name, c.counted_to) limit 16 * room)
    select array(select p.id from page p where p.uncounted order by p.id limit room),
           array(select p.id from page p where p.queued and p.due_at <= now()
                 order by row_number() over (partition by p.tenant order by p.priority, p.due_at), p.priority, p.due_at limit room),
           (select max(p.id) from page p having count(*) = 16 * room)
    into under_way, ids, reached;
    reached := coalesce(under_way[room], reached);
    c.unmarked := c.unmarked || sluice.mark_under_way(under_way);
    perform sluice.hold_for_slot(ids);
    update sluice.capability k
    set unmarked = c.unmarked, counted_to = coalesce(reached + 1, 0), adopted_to = case when reached is null then 1 else 0 end
    where k.name = c.name;
    return true;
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

CREATE FUNCTION sluice.adopt_quartz_job(schedule_name text, tenant_name text, scheduler_name text, job jsonb, plain_data jsonb, trigger jsonb) RETURNS void
    LANGUAGE sql
    AS $$
    with adopted as (
        insert into sluice.quartz_job as q (tenant, scheduler, job_group, job_name, detail, persists, data, plain)
        values (tenant_name, scheduler_name, job ->> 'group', job ->> 'name', job - 'data', (job -> 'persists_data')::boolean, job -> 'data', plain_data)
        on conflict (tenant, scheduler, job_group, job_name) do update
        set detail = excluded.detail, persists = excluded.persists,
            data = case when q.saved_by is null then excluded.data else q.data end,
            plain = case when q.saved_by is null then excluded.plain else q.plain end
        returning q.id)
    update sluice.timetable t set quartz_job = a.id, quartz_trigger = trigger
    from adopted a where t.tenant = tenant_name and t.name = schedule_name;
$$;

CREATE TABLE sluice.cascade (
    id bigint NOT NULL,
    parent bigint NOT NULL,
    root bigint NOT NULL,
    after_child bigint DEFAULT 0 NOT NULL,
    last_child bigint NOT NULL,
    groups text[],
    locked bigint[],
    redone boolean DEFAULT false NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);

COMMENT ON TABLE sluice.cascade IS 'Private: the children that a cancel or a replay has yet to reach.';

CREATE FUNCTION sluice.advance_cascade(k sluice.cascade, reach integer, OUT seen integer, OUT moved boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    state text;
    page  bigint[];
    held  bigint[];
begin
    seen := 0;
    moved := true;
    if k.groups is not null then
        -- The lock keeps a new cancel from passing this page.
        select j.state into state from sluice.job j where j.id = k.parent for share skip locked;
        if state = 'cancelled' or not exists (select from sluice.job j where j.id = k.parent) then
            return;
        elsif state is null or exists (select from sluice.cascade c where c.parent = k.parent and c.groups is null) then
            insert into sluice.cascade (parent, root, after_child, last_child, groups, locked)
            values (k.parent, k.root, k.after_child, k.last_child, k.groups, k.locked);
            moved := false;
            return;
        end if;
    end if;

    page := coalesce(k.locked, array(
        select c.child from sluice.child c where c.parent = k.parent and c.child > k.after_child and c.child <= k.last_child order by c.child limit reach));
    seen := cardinality(page);
    if k.locked is null and page[reach] < k.last_child then
        insert into sluice.cascade (parent, root, after_child, last_child, groups, redone)
        values (k.parent, k.root, page[reach], k.last_child, k.groups, k.redone);
    end if;
    held := case when k.groups is null then sluice.cancel_page(k, page) else sluice.revive_page(k, page) end;
    if held <> '{}' then
        insert into sluice.cascade (parent, root, last_child, groups, locked, redone) values (k.parent, k.root, k.last_child, k.groups, held, k.redone);
        moved := k.locked is null or cardinality(held) < seen;
    end if;
end $$;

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
    -- The tenants and lines that get a job here, of schedules that wait for an empty line.
    filled text[] := '{}';
begin
    for s in
        select step.verdict, step.slots, step.next, step.reason, t.*
        from jsonb_to_recordset(steps) step (id bigint, version bigint, verdict text, slots timestamptz[], next timestamptz, reason text),
             lateral (select id, tenant, name, overlap, fired, max_fires, last_fire_at, quartz_job,
                             pg_column_size(input) + coalesce(pg_column_size(quartz_trigger), 0) as size,
                             case when overlap = 'queue' and rules ->> 'compat' = 'quartz' and next_fire_at is not null
                                  then coalesce(order_key, 'schedule:' || md5(name)) end as line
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

        if s.line is not null and s.verdict = 'advance' then
            -- The slot stays due, and is judged afresh, as missed or not, once the line is empty.
            if (s.tenant, s.line)::text = any(filled) or sluice.line_is_busy(s.tenant, s.line, s.quartz_job) then
                update sluice.timetable t
                set version = t.version + 1, asks = 0, reason = 'waiting for an earlier job with its order key to end',
                    retry_at = now() + least(greatest((now() - t.next_fire_at) / 20, '200 milliseconds'), '2 seconds')
                where t.id = s.id;
                continue;
            elsif s.slots is not null then
                filled := filled || (s.tenant, s.line)::text;
                s.next := coalesce(s.slots[2], s.next);
                s.slots := s.slots[1:1];
            end if;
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
            earlier_fire_at = t.last_fire_at,
            state = case when s.verdict = 'invalid' then 'invalid' when s.next is null then 'done' else 'active' end,
            reason = s.reason, asks = 0, failures = 0, retry_at = null
        where t.id = s.id;
        exit when room <= 0;
    end loop;
    if owners is not null then
        perform sluice.fire_slots(owners, slots);
    end if;
end $$;

CREATE FUNCTION sluice.advance_sequence(name regclass, used bigint, margin bigint) RETURNS void
    LANGUAGE plpgsql
    AS $_$
declare
    behind constant text := format('select last_value - (not is_called)::integer < $1 from %s', name);
    must   boolean;
begin
    execute behind into must using used;
    if must then
        -- A second caller must not set it back to where the first put it.
        perform pg_advisory_xact_lock(1397511491, 20);
        execute behind into must using used;
        perform setval(name, used + margin) where must;
    end if;
end $_$;

CREATE FUNCTION sluice.advanced_at(job bigint, of_attempt integer) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
declare
    number integer := sluice.journal_of(job);
begin
    return greatest(
        (select coalesce(c.kept_at, '-infinity') from sluice.checkpoint c where c.job_id = job and c.attempt = of_attempt),
        (select case when s.attempt = of_attempt then s.created_at end
         from sluice.step s where s.job_id = job and s.journal = number order by s.place desc limit 1));
end $$;

CREATE TABLE sluice.health (
    worker text NOT NULL,
    misses integer DEFAULT 0 NOT NULL,
    missed_jobs bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    missed_tenants text[] DEFAULT '{}'::text[] NOT NULL,
    missed_at timestamp with time zone,
    last_error text,
    missed_late boolean DEFAULT false NOT NULL,
    answered_at timestamp with time zone,
    answered_tenant text,
    steady_at timestamp with time zone,
    down_since timestamp with time zone,
    waits_until timestamp with time zone,
    probes integer DEFAULT 0 NOT NULL,
    next_probe_at timestamp with time zone,
    prober integer,
    probe_job bigint,
    probing_until timestamp with time zone,
    closed_at timestamp with time zone,
    avoid_until timestamp with time zone
)
WITH (fillfactor='20');

COMMENT ON TABLE sluice.health IS 'Private: each worker''s health: its misses, its breaker and its cool-down. Read sluice.workers.';

CREATE FUNCTION sluice.after_answer(h sluice.health, answer jsonb) RETURNS sluice.health
    LANGUAGE plpgsql STABLE
    AS $$
declare
    began timestamptz := sluice.ago((answer -> 'began')::bigint);
    ended timestamptz := sluice.ago((answer -> 'ended')::bigint);
begin
    if answer is null or h.missed_late and answer ? 'accepted' then
        return h;
    end if;
    if ended > h.answered_at is not false or h.answered_at > clock_timestamp() then
        h.answered_at := ended;
        h.answered_tenant := answer ->> 'tenant';
        h.steady_at := coalesce(sluice.ago((answer -> 'steady')::bigint), h.steady_at);
    end if;
    if h.missed_at > clock_timestamp() or coalesce(began > h.down_since, ended > h.missed_at) then
        if h.down_since is not null then
            h.closed_at := statement_timestamp();
            h.avoid_until := null;
        end if;
        select 0, '{}', '{}', 0, null, null, null, null, null, null
        into h.misses, h.missed_jobs, h.missed_tenants, h.probes, h.down_since, h.waits_until, h.next_probe_at, h.prober, h.probe_job, h.probing_until;
    end if;
    return h;
end $$;

CREATE FUNCTION sluice.ago(microseconds bigint) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    RETURN (statement_timestamp() - ((microseconds)::double precision * '00:00:00.000001'::interval));

CREATE FUNCTION sluice.ancestry(job bigint) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    line bigint[] := '{}';
begin
    while job is not null and cardinality(line) <= sluice.max_depth() loop
        line := line || job;
        job := (select min(c.parent) from (select o.parent from sluice.own_child o where o.child = job offset 0) c);
    end loop;
    return line;
end $$;

CREATE FUNCTION sluice.announce_end(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.changed_parent (parent) select j.id from sluice.job j where j.id = any(ids) and j.watched;
    update sluice.joining w set child = null, since = clock_timestamp() where w.child = any(ids);
    insert into sluice.changed_order_key (tenant, order_key, job_id)
    select j.tenant, j.order_key, min(j.id) from sluice.job j where j.id = any(ids) and j.order_key is not null group by 1, 2;
    perform sluice.wake('held', false);
end $$;

CREATE FUNCTION sluice.announce_schedules(process_id integer, conditions text[]) RETURNS text[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
    retired_names text[];
begin
    update sluice.timetable set version = version + 1, retired = false
    where id in (select t.id from sluice.declaration x, lateral (
                     select t.id from sluice.timetable t where (t.tenant, t.name) = (x.setting, x.name) and t.retired for no key update skip locked) t
                 where x.kind = 'schedule' limit 4 * sluice.page_size());

    with gone as (
        update sluice.timetable set version = version + 1, retired = true
        where id in (
            select t.id from sluice.timetable t
            where t.declared_at is not null and not t.retired
              and not exists (select from sluice.declaration x where (x.kind, x.name, x.setting) = ('schedule', t.name, t.tenant) offset 0)
            limit 4 * sluice.page_size() for no key update skip locked)
        returning name)
    select array_agg(name) into retired_names from gone;

    -- Last, and only for a change, since a renewal of the lease waits for this row.
    conditions := coalesce(conditions, '{}');
    update sluice.process p set conditions = conditions where p.id = process_id and p.conditions is distinct from conditions;
    return retired_names;
end $$;

CREATE FUNCTION sluice.apply_decisions(by_node text, decisions sluice.decision[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    actions    text[];
    rerouted   bigint[];
    continuing sluice.decision[];
begin
    select array_agg(distinct d.action), array_agg(d.job) filter (where d.action = 'reroute'),
           array_agg(d) filter (where d.action in ('retry', 'wait', 'await', 'rerun') or d.action in ('move', 'put_back') and d.delay is not null)
    into actions, rerouted, continuing from unnest(decisions) d;
    if 'succeed' = any(actions) then
        perform sluice.succeed(array_agg(d.job), array_agg(d.ticket), jsonb_object_agg(d.job, d.output), true)
        from unnest(decisions) d where d.action = 'succeed';
    end if;
    if 'fault' = any(actions) then
        perform sluice.finish(array_agg(d.job), 'faulted', d.reason, by_node) from unnest(decisions) d where d.action = 'fault' group by d.reason;
    end if;
    if rerouted is not null then
        perform sluice.end_assignments(rerouted, tried => true);
    end if;
    if 'restart' = any(actions) then
        perform sluice.end_assignments(array_agg(d.job), tried => false) from unnest(decisions) d where d.action = 'restart';
    end if;
    if continuing is not null then
        perform sluice.continue_jobs(continuing);
    end if;
    perform case when g.unserved then sluice.hold_unserved(g.ids, g.version) else sluice.issue(g.ids, g.worker) end
    from (select d.action in ('reroute', 'move') and d.worker is null as unserved, d.worker, min(d.version) as version, array_agg(d.job) as ids
          from unnest(decisions) d where d.action not in ('succeed', 'fault') group by 1, 2) g;
end $$;

CREATE TABLE sluice.outside_report (
    job_id bigint NOT NULL,
    assignment integer NOT NULL,
    outcome text NOT NULL,
    reason text,
    output jsonb
);

COMMENT ON TABLE sluice.outside_report IS 'Private: the first report of each assignment.';

CREATE FUNCTION sluice.as_report(a sluice.bearer, token text, outcome text, output jsonb, reason text) RETURNS sluice.outside_report
    LANGUAGE plpgsql STABLE
    AS $$
declare
    excess text := sluice.excess(output, (select s.max_output_bytes from sluice.setting s));
begin
    if excess is not null then
        return (a.job, a.assignment, 'failed'::text, 'the output cannot be stored: it ' || excess, null::jsonb);
    end if;
    return (a.job, a.assignment, outcome, nullif(left(replace(reason, token, '[redacted]'), 4000), ''), sluice.redact(nullif(output, 'null'), token));
end $$;

CREATE FUNCTION sluice.attempt(token text) RETURNS jsonb
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET "TimeZone" TO 'UTC'
    AS $$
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

COMMENT ON FUNCTION sluice.attempt(token text) IS 'Describes the current attempt, with its checkpoint and its finished steps.';

CREATE FUNCTION sluice.avoid(worker_name text, period interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.health (worker, avoid_until)
    select worker_name, now() + period where exists (select from sluice.offer o where o.worker = worker_name)
    on conflict (worker) do update set avoid_until = excluded.avoid_until;
    perform sluice.wake('catalogue', false);
end $$;

CREATE TABLE sluice.step (
    job_id bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    finished_at timestamp with time zone,
    journal integer NOT NULL,
    attempt integer NOT NULL,
    place integer NOT NULL,
    bytes integer NOT NULL,
    children integer,
    timed_out boolean DEFAULT false NOT NULL,
    name text NOT NULL,
    kind text NOT NULL,
    signal text,
    result jsonb,
    signals text[]
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='5000');

COMMENT ON TABLE sluice.step IS 'Private: the steps, sleeps, waits and groups of children of each assignment.';

CREATE FUNCTION sluice.await_step(a sluice.bearer, s sluice.step, suspend boolean) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
    if s.finished_at is not null then
        return case when s.timed_out then 'timed_out' else 'done' end;
    elsif not suspend then
        return 'waiting';
    end if;
    perform sluice.suspend_until_any(a, array[s]);
    return 'suspended';
end $$;

CREATE FUNCTION sluice.awaited_deadline(job bigint, timeout interval) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return sluice.lenient_deadline(job, greatest(timeout, interval '5 seconds'),
                                   coalesce((select min(sluice.listening_since(p.id)) from sluice.process p where p.id > 0 and p.pull_terms is null), now()));
end $$;

CREATE FUNCTION sluice.awaited_step(job bigint) RETURNS sluice.step
    LANGUAGE plpgsql
    AS $$
begin
    return (select s from sluice.awaited_steps(job) s order by s.due_at, s.place limit 1);
end $$;

CREATE FUNCTION sluice.awaited_steps(job bigint) RETURNS SETOF sluice.step
    LANGUAGE plpgsql
    AS $$
begin
    return query
    select s.* from sluice.job j
    cross join unnest(j.awaits || j.awaits_too) u (name)
    cross join lateral (select * from sluice.step k where (k.job_id, k.journal, k.name) = (job, coalesce(j.journal, j.assignment), u.name) offset 0) s
    where j.id = job and j.awaits is not null and j.yielded = j.attempts and j.terms is not null and not j.reported and s.finished_at is null;
end $$;

CREATE FUNCTION sluice.awaits_cancel(job bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (
        select from sluice.own_child c
        where c.child = job and not c.detached and exists (
            select from sluice.cascade k
            where k.parent = c.parent and k.groups is null and coalesce(job = any(k.locked), job > k.after_child and job <= k.last_child) offset 0));
end $$;

CREATE FUNCTION sluice.bookmarked_capabilities() RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    name  text := sluice.last_bookmarked();
    names text[] := '{}';
begin
    while name is not null and cardinality(names) < sluice.page_size() loop
        names := name || names;
        name := (select b.capability from sluice.limit_bookmark b where b.capability < name order by b.capability desc, b.id desc limit 1);
    end loop;
    return names;
end $$;

CREATE FUNCTION sluice.bury(dead integer[]) RETURNS text[]
    LANGUAGE plpgsql
    SET lock_timeout TO '50ms'
    AS $$
declare
    buried text[];
begin
    dead := array(select d.id from sluice.process d
                  where d.id = any(dead) and d.renewed_at < now() - least(d.lease, interval '1 second') for update skip locked);
    perform sluice.remember_processes(dead, died => true);
    with removed as (delete from sluice.process p where p.id = any(dead) returning p.node, p.pull_terms)
    select coalesce(array_agg(r.node) filter (where r.pull_terms is null), '{}') into buried from removed r having count(*) > 0;
    return buried;
exception when lock_not_available then
    return null;
end $$;

CREATE FUNCTION sluice.calling_role() RETURNS name
    LANGUAGE sql STABLE
    RETURN COALESCE(NULLIF(current_setting('role'::text), 'none'::text), (SESSION_USER)::text);

CREATE FUNCTION sluice.called_by_node() RETURNS boolean
    LANGUAGE sql STABLE
    RETURN has_table_privilege(sluice.calling_role(), 'sluice.event'::text, 'insert'::text);

CREATE FUNCTION sluice.has_undos(job bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.undo u where u.job_id = job and u.undone_by is null);
end $$;

CREATE FUNCTION sluice.can_cancel(job bigint, state text, reported boolean, yielded_now boolean, yielded_as text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE WHEN (state = 'faulted'::text) THEN sluice.has_undos(job) ELSE ((state <> ALL (ARRAY['succeeded'::text, 'cancelled'::text])) AND ((reported AND yielded_now AND (yielded_as = 'complete'::text)) IS NOT TRUE)) END;

CREATE FUNCTION sluice.cancel(job_id bigint) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    with recorded as (select sluice.record_job_act('cancel', job_id) where sluice.cancel_jobs(array[job_id]) > 0)
    select count(*) > 0 from recorded
$$;

COMMENT ON FUNCTION sluice.cancel(job_id bigint) IS 'Ends a job that is not final or has faulted with steps to undo, stops its attempt, and cancels its children at any depth. Returns whether it did.';

CREATE FUNCTION sluice.cancel_group(group_key text, tenant text DEFAULT 'default'::text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    removed bigint;
    ids     bigint[];
    stopped bigint;
begin
    tenant := coalesce(tenant, 'default');
    -- The delete waits for any firing under way, and the next statement's snapshot has its job.
    delete from sluice.timetable t where t.tenant = cancel_group.tenant and t.group_key = cancel_group.group_key;
    get diagnostics removed = row_count;
    ids := array(select j.id from sluice.job j where j.group_key = cancel_group.group_key and j.tenant = cancel_group.tenant);
    stopped := sluice.cancel_jobs(ids, final_too => true);
    -- The children of jobs that had ended are in neither count, and their cancel may be all that this does.
    perform sluice.record_act('cancel_group', 'group', group_key, tenant, jsonb_build_object('jobs', stopped, 'schedules', removed))
    where removed + stopped > 0 or exists (select from sluice.child c where c.parent = any(ids));
    return removed + stopped;
end $$;

COMMENT ON FUNCTION sluice.cancel_group(group_key text, tenant text) IS 'Cancels a group''s jobs and their children, and deletes its schedules. Returns how many of its own.';

CREATE FUNCTION sluice.cancel_jobs(ids bigint[], final_too boolean DEFAULT false) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    locked  bigint[] := array(
        select j.id from sluice.job j where j.id = any(ids) and sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as)
        order by j.id for no key update);
    parents bigint[] := case when final_too then ids else locked end;
begin
    perform sluice.stop(locked, null, sluice.actor());
    if sluice.cascade_cancel(parents) then
        perform sluice.cascade_now(parents);
    end if;
    return cardinality(locked);
end $$;

CREATE FUNCTION sluice.cancel_page(k sluice.cascade, page bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    bound  bigint[] := array(select i from unnest(page) i
                             where exists (select from sluice.own_child c where c.child = i and c.parent = k.parent and not c.detached offset 0));
    open   bigint[] := array(select j.id from sluice.job j where j.id = any(bound) and sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as));
    free   bigint[] := array(select j.id from sluice.job j where j.id = any(open) and sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as)
                             for no key update skip locked);
    locked bigint[] := array(select unnest(open) except select unnest(free));
begin
    perform sluice.stop(free, format('parent: stopped by the %s of job %s', case when k.redone then 'replay' else 'cancel' end, k.root))
    where free <> '{}';
    perform sluice.cascade_cancel(array(select unnest(bound) except select unnest(locked)), k.root, k.redone);
    return locked;
end $$;

CREATE FUNCTION sluice.capacity(capability_name text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select coalesce(sum(w.slots), 0) from (
        select distinct on (s.tenants)
               case when min(s.backend) = sluice.pull_backend() then sluice.pull_capacity(s.worker) else sum(s.concurrency) end as slots
        from sluice.serving s where s.capability = capability_name
        group by s.tenants, s.worker order by s.tenants, max(s.priority) desc, s.worker) w);
end $$;

CREATE FUNCTION sluice.cascade_cancel(ids bigint[], root bigint DEFAULT NULL::bigint, redone boolean DEFAULT false) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    parents bigint[];
begin
    -- A spawn only shares its parent's lock, so an old snapshot can lack children and yet not fail to serialize.
    with added as (
        insert into sluice.cascade (parent, root, last_child, redone)
        select p.id, coalesce(cascade_cancel.root, p.id), p.last_child, cascade_cancel.redone
        from (select i as id, case when sluice.sees_latest() then (select max(c.child) from sluice.child c where c.parent = i)
                                   when (select j.attempts > 0 from sluice.job j where j.id = i) then pg_sequence_last_value('sluice.job_id_seq') end as last_child
              from unnest(ids) i offset 0) p
        where p.last_child is not null order by p.id
        returning parent)
    select array_agg(a.parent) into parents from added a;
    if parents is not null then
        delete from sluice.cascade k where k.parent = any(parents) and k.groups is not null;
        perform sluice.wake('held', false);
    end if;
    return parents is not null;
end $$;

CREATE FUNCTION sluice.cascade_now(roots bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    most  constant integer := 4 * sluice.page_size();
    first bigint := (select min(k.id) from (select c.id from sluice.cascade c where c.parent = any(roots) offset 0) k);
    room  integer := least(most, coalesce(nullif(current_setting('sluice.cascade_room', true), '')::integer, most));
begin
    if first is not null and sluice.sees_latest() then
        perform set_config('sluice.cascade_room', r.room::text, true) from sluice.run_cascades(room, roots, first) r;
    end if;
end $$;

CREATE FUNCTION sluice.cascade_redo(job bigint, number integer, names text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.cascade (parent, root, last_child, locked, redone)
    select job, job, max(p.child), array_agg(p.child), true
    from (select d.child, (row_number() over (order by d.child) - 1) / sluice.page_size() as page
          from sluice.doubled_children(job, number, names) d (child)) p
    group by p.page order by p.page;
end $$;

CREATE FUNCTION sluice.cascade_replay(ids bigint[], root bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.cascade (parent, root, last_child, groups)
    select i, cascade_replay.root, c.last_child, g.names from unnest(ids) i
    cross join lateral (select max(c.child) as last_child from sluice.child c where c.parent = i) c
    cross join lateral (select array_agg(s.name) as names from sluice.step s
                        where c.last_child is not null and s.job_id = i and s.journal = sluice.journal_of(i)
                          and s.kind = 'children' and s.finished_at is null) g
    where g.names is not null order by i;
end $$;

CREATE FUNCTION sluice.cascade_respawn(s sluice.step, ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.cascade (parent, root, last_child, groups, locked)
    select s.job_id, s.job_id, max(i), array[s.name], array_agg(i) from unnest(ids) i
    where exists (select from sluice.child c where c.child = i and c.parent = s.job_id and c.journal <> s.journal offset 0)
    having count(*) > 0;
    if found then
        perform sluice.wake('held', false);
    end if;
end $$;

CREATE FUNCTION sluice.catch_up_sequences() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    claimed record;
begin
    -- A node is about to draw from this one, so it comes first, by a search that meets no dead row.
    perform sluice.advance_sequence('sluice.process_id_seq', greatest(
        (select max(c.process) from sluice.claim c where c.process > (select s.last_value - (not s.is_called)::integer from sluice.process_id_seq s)),
        (select max(g.id) from sluice.gone_process g)), 1000);
    perform sluice.advance_sequence('sluice.changed_order_key_id_seq', (select b.next_change - 1 from sluice.change_bookmark b order by b.id desc limit 1), 1000000);

    -- The rest is slow under an old snapshot. A call that times out in it keeps what it has done to sequences.
    perform sluice.advance_sequence('sluice.job_id_seq', greatest(
        (select max(b.job_id) from sluice.purge_backlog b where b.deleted), (select max(d.parent) from sluice.dependency d), (select max(c.child) from sluice.child c)), 1000000);
    select max(u.ticket) as ticket, (array_agg(u.job order by u.ticket desc))[1] as job into claimed
    from sluice.claim c, unnest(c.jobs, c.tickets) u (job, ticket) where c.process >= 0;
    perform sluice.advance_sequence('sluice.river_job_id_seq', greatest(claimed.ticket, (select max(a.ticket) from sluice.pulled_attempt a)), 1000000);
    -- No index has the latest event, so the jobs that were last added, claimed and ended stand for it, with a wide margin.
    perform sluice.advance_sequence('sluice.event_id', (
        select max(greatest(j.enqueued_event, j.started_event, j.succeeded_event)) from sluice.job j
        where j.id = any(array[
            (select max(k.id) from sluice.job k), claimed.job, (select a.job_id from sluice.pulled_attempt a order by a.ticket desc limit 1),
            (select k.id from sluice.job k where k.ended_as = 'succeeded' order by k.ended_as desc, k.finished_at desc limit 1)])), 1000000000);

    -- Producers may have drawn ids before any node came. A ticket with the id of a pull worker's attempt
    -- could never be handed over, so sluice.repair gives its job another.
    perform sluice.discard_tickets(array(
        select a.ticket from sluice.pulled_attempt a where a.ticket > 0 and exists (select from sluice.tickets t where t.id = a.ticket offset 0)));
    perform sluice.drop_passed_bookmark();
end $$;

COMMENT ON FUNCTION sluice.catch_up_sequences() IS 'Private: moves each sequence past the ids that are kept outside its own table.';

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

COMMENT ON TABLE sluice.catalogue IS 'Private: the version of what routing knows.';

CREATE FUNCTION sluice.change_catalogue() RETURNS void
    LANGUAGE sql
    BEGIN ATOMIC
 UPDATE sluice.catalogue SET version = (catalogue.version + 1), served_version = (catalogue.version + 1);
 SELECT sluice.wake('catalogue'::text, false) AS wake;
END;

CREATE FUNCTION sluice.check_children(job bigint, ids bigint[], first integer) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
declare
    line     bigint[] := sluice.ancestry(job);
    ancestor record;
    whom     text;
    place    integer;
begin
    if cardinality(line) > sluice.max_depth() then
        raise invalid_parameter_value using message = format(
            'the children would be more than %s generations deep: enqueue them as follow-ups and not as children', sluice.max_depth());
    end if;
    for ancestor in
        select j.id, j.tenant, j.order_key from sluice.job j
        where j.id = any(line) and (j.id = any(ids) or j.order_key is not null or exists (select from sluice.dependency d where d.parent = j.id offset 0))
    loop
        whom := case when ancestor.id = job then 'its parent' else format('its ancestor, job %s', ancestor.id) end;
        place := (select min(c.place) - 1 from unnest(ids) with ordinality c (id, place)
                  where c.id = ancestor.id or ancestor.order_key is not null
                    and (select (j.tenant, j.order_key) = (ancestor.tenant, ancestor.order_key) from sluice.job j where j.id = c.id));
        if place is not null then
            raise invalid_parameter_value using message = format(
                'the child at index %s has the key or order_key of %s, so each would wait for the other: give it another', first + place, whom);
        end if;
        place := sluice.first_to_wait_for(ancestor.id, ids);
        if place is not null then
            raise invalid_parameter_value using message = format(
                'the child at index %s is to run after %s, or after a job that is, so each would wait for the other: '
                'change its after, or enqueue it as a follow-up and not as a child', first + place, whom);
        end if;
    end loop;
end $$;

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

CREATE FUNCTION sluice.check_progress(progress jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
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

CREATE FUNCTION sluice.check_reach(a sluice.bearer, requests sluice.request[]) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
declare
    reach record := sluice.reach_of(a);
    own   record;
    stray text;
begin
    if reach.capabilities is null and reach.tenants is null then
        return;
    end if;
    select j.tenant, j.order_key, j.group_key into own from sluice.job j where j.id = a.job;
    stray := coalesce(
        (select format('jobs[%s], with the capability %s and the tenant %s,', r.ordinality - 1, to_json(r.capability), to_json(r.tenant))
         from unnest(requests) with ordinality r where not sluice.is_within(r.capability, r.tenant, reach.capabilities, reach.tenants) limit 1),
        (select format('job %s, which jobs[%s] is to run after, does not exist or', p.id, r.ordinality - 1)
         from unnest(requests) with ordinality r, unnest(r.after) p (id)
         where (select sluice.is_within(j.capability, j.tenant, reach.capabilities, reach.tenants) from sluice.job j where j.id = p.id) is not true limit 1),
        -- Lines and groups span a tenant's capabilities. The job's own are its to join, and of any other a page is looked at.
        (select format('a job that has the order_key %s', to_json(k.order_key))
         from (select distinct r.tenant, r.order_key from unnest(requests) r
               where r.order_key is not null and (r.tenant, r.order_key) is distinct from (own.tenant, own.order_key)) k
         where reach.capabilities is not null and exists (
             select from (select j.capability from sluice.job j
                          where j.tenant = k.tenant and j.order_key = k.order_key and j.ended_as is null limit sluice.page_size()) j
             where j.capability <> all(reach.capabilities)) limit 1),
        (select format('a job that has the group_key %s', to_json(k.group_key))
         from (select distinct r.tenant, r.group_key from unnest(requests) r
               where r.group_key is not null and (r.tenant, r.group_key) is distinct from (own.tenant, own.group_key)) k
         where reach.capabilities is not null and exists (
             select from (select j.capability from sluice.job j where j.tenant = k.tenant and j.group_key = k.group_key limit sluice.page_size()) j
             where j.capability <> all(reach.capabilities)) limit 1));
    if stray is not null then
        perform sluice.refuse_reach(a, stray);
    end if;
end $$;

CREATE FUNCTION sluice.check_request(r sluice.request, largest integer) RETURNS sluice.request
    LANGUAGE plpgsql STABLE
    AS $$
begin
    r.tenant := coalesce(r.tenant, 'default');
    r.input := coalesce(r.input, '{}');
    r.priority := coalesce(r.priority, 2);
    if sluice.is_plainly_valid(r, largest) then
        return r;
    end if;

    r.capability := sluice.check_name('capability', r.capability);
    r.tenant := sluice.check_name('tenant', r.tenant);
    if coalesce(r.key, r.group_key, r.order_key) is not null then
        r.key := case when r.key is not null then sluice.check_name('key', r.key, 2000) end;
        r.group_key := case when r.group_key is not null then sluice.check_name('group_key', r.group_key) end;
        r.order_key := case when r.order_key is not null then sluice.check_name('order_key', r.order_key) end;
    end if;

    if r.priority not between 1 and 4 then
        raise invalid_parameter_value using message = format('priority is %s: use 1 (first) to 4', r.priority);
    elsif r.run_at not between '0001-01-01Z' and '9999-12-31Z' then
        raise invalid_parameter_value using message = format('run_at is %s: use a time in the years 1 to 9999', r.run_at);
    elsif r.start_by not between '0001-01-01Z' and '9999-12-31Z' then
        raise invalid_parameter_value using message = format('start_by is %s: use a time in the years 1 to 9999', r.start_by);
    elsif sluice.excess(r.input, largest) is not null then
        raise invalid_parameter_value using message = format(
            'input %s: store it elsewhere and pass a reference', sluice.excess(r.input, largest));
    elsif cardinality(r.after) + coalesce(cardinality(r.after_refs), 0) > 100000 then
        raise invalid_parameter_value using message = format(
            'after names %s jobs: use at most 100000', cardinality(r.after) + coalesce(cardinality(r.after_refs), 0));
    end if;
    return r;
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
    declared_at timestamp with time zone,
    retired boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    due_at timestamp with time zone GENERATED ALWAYS AS (
CASE
    WHEN ((state = 'active'::text) AND (NOT paused) AND (NOT retired) AND (next_fire_at IS NOT NULL)) THEN GREATEST(next_fire_at, retry_at)
    ELSE NULL::timestamp with time zone
END) STORED,
    rules jsonb,
    earlier_fire_at timestamp with time zone,
    quartz_job bigint,
    quartz_trigger jsonb,
    CONSTRAINT timetable_state_check CHECK ((state = ANY (ARRAY['active'::text, 'done'::text, 'invalid'::text])))
);

COMMENT ON TABLE sluice.timetable IS 'Private: every schedule. Read sluice.schedules.';

CREATE FUNCTION sluice.check_schedule(s sluice.timetable) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    excess  text := sluice.excess(s.input, (select max_input_bytes from sluice.setting));
    problem text;
begin
    perform sluice.check_name('name', s.name), sluice.check_name('capability', s.capability),
            sluice.check_name('tenant', s.tenant);
    perform sluice.check_name(what, value)
    from (values ('group_key', s.group_key), ('order_key', s.order_key), ('condition', s.condition)) optional (what, value)
    where value is not null;

    problem := case
        when num_nonnulls(s.cron, s.every, s.at, s.rules -> 'period') <> 1 then 'give exactly one of cron, every and at, or else period'
        when s.rules ?| '{hours,weekdays}' and s.every <= interval '24 hours' is not true
            then 'hours and weekdays need every, of 24 hours at most; with cron or period, use a calendar'
        when jsonb_typeof(s.rules -> 'calendars') <> 'array' then 'calendars must be an array, like [{"weekdays": ["SAT", "SUN"]}]'
        when s.rules ->> 'compat' <> 'quartz' then 'compat must be quartz, or null'
        when s.rules ->> 'missing_hour' not in ('later', 'skip') then 'missing_hour must be later or skip'
        when sluice.excess(s.rules, 1 << 20) is not null then 'its calendars take more than 1 MiB: use fewer dates'
        when octet_length(s.cron) > 1000 then 'cron is longer than 1000 bytes: use ranges and steps'
        when date_trunc('month', s.every) <> interval '0' then 'every cannot count months or years, whose lengths vary: use cron, or the period of sluice.define_schedule'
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
        when excess is not null then 'input ' || excess || ': store it elsewhere and pass a reference'
    end;
    if problem is not null then
        raise invalid_parameter_value using message = problem, detail = 'The schedule is "' || s.name || '".';
    end if;
end $$;

CREATE FUNCTION sluice.check_size(what text, document jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
declare
    excess text := sluice.excess(document, (select s.max_output_bytes from sluice.setting s));
begin
    if excess is not null then
        raise invalid_parameter_value using message = format('%s %s: store it elsewhere and keep a reference', what, excess);
    end if;
    return document;
end $$;

CREATE FUNCTION sluice.check_worker(worker_name text) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
begin
    perform sluice.check_name('worker', worker_name);
    if not exists (select from sluice.offer o where o.worker = worker_name) then
        raise invalid_parameter_value using message = format('there is no worker %s: sluice.workers lists them all', to_json(worker_name));
    end if;
end $$;

CREATE FUNCTION sluice.children_of(token text, trusted boolean, name text, first integer, most integer) RETURNS TABLE(index integer, id bigint, capability text, state text, output jsonb, reason text)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET enable_sort TO 'off'
    AS $$
declare
    a       sluice.bearer := sluice.require_current(sluice.find_attempt(token));
    s       sluice.step := sluice.find_group(a, name);
    reach   record := sluice.reach_of(a);
    home    text := (select j.tenant from sluice.job j where j.id = a.job);
    allowed boolean;
    bytes   bigint := 0;
begin
    if most is null or most not between 1 and 1000 or first is null or first < 0 then
        raise invalid_parameter_value using message = format('a page of %L children from %L is out of range: read 1 to 1000, from 0 on', most, first);
    end if;
    for index, id, capability, state, output, reason, allowed in
        select c.place, c.child, j.capability, j.state, j.output, j.reason,
               trusted or sluice.is_within(j.capability, j.tenant, reach.capabilities, reach.tenants)
                   or j.tenant = home and exists (select from sluice.own_child o where o.child = c.child and o.parent = c.parent offset 0)
        from sluice.child c
        cross join lateral (select * from sluice.job j where j.id = c.child offset 0) j
        where (c.parent, c.journal, c.step) = (s.job_id, s.journal, s.name) and c.place >= first order by c.place limit most
    loop
        if not allowed then
            perform sluice.refuse_reach(a, format('the child at index %s', index));
        end if;
        return next;
        bytes := bytes + coalesce(octet_length(output::text), 0);
        exit when bytes > 4 << 20;
    end loop;
end $$;

CREATE FUNCTION sluice.choose_by_tenant(c sluice.capability, room bigint, plenty boolean, capacity bigint, OUT ids bigint[], OUT last_tenant text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    usage   jsonb;
    wanted  bigint;
    share   bigint;
    tenants text[] := '{}';
    cursor  text := c.last_tenant;
    wrapped boolean := false;
begin
    select jsonb_object_agg(u.tenant, array[u.used, u.busy]),
           least(greatest(room, case when not c.fair then 100 end) + count(*), 4 * sluice.page_size())
    into usage, wanted
    from (select j.tenant, count(*) as used, count(*) filter (where j.state <> 'awaiting') as busy
          from sluice.slotted_jobs(c.name, c.unmarked) j group by j.tenant) u;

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
                ceil(room::numeric / case when c.fair or plenty then cardinality(tenants) else 1 end),
                c.per_tenant - coalesce((usage -> t.tenant -> 0)::bigint, 0),
                share - coalesce((usage -> t.tenant -> 1)::bigint, 0)))
            for no key update skip locked) h
        order by case when not c.fair then h.priority end, case when not c.fair then h.due_at end, round, t.place limit room) p;
    -- If none of a whole page of tenants has room, the next turn begins after them.
    last_tenant := coalesce(cursor, tenants[wanted]);
    ids := coalesce(ids, '{}');
end $$;

CREATE FUNCTION sluice.choose_probe(h sluice.health, by_process integer, OUT job_id bigint, OUT novel boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    waiting text[] := array(
        select sluice.queue('route', s.capability) from sluice.serving s
        where s.worker = h.worker and s.process = by_process and not sluice.has_other_worker(s.capability)
        intersect select unnest(sluice.due_queues()) limit 5);
begin
    select j.id, cardinality(h.missed_jobs) < 5 and c.new_job or cardinality(h.missed_tenants) < 5 and c.new_tenant
    into job_id, novel
    from (select t.id, (t.args -> 'job')::bigint as job, t.args ->> 'tenant' <> all(h.missed_tenants) as new_tenant,
                 (t.args -> 'job')::bigint <> all(h.missed_jobs) as new_job
          from unnest(waiting || sluice.queue('run', h.worker)) q (name)
          cross join lateral (
              (select * from sluice.due_tickets t where t.queue = q.name order by t.priority, t.due_at limit 500)
              union all
              (select * from sluice.due_tickets t where t.queue = q.name order by t.priority desc, t.due_at desc limit 500)) t
          order by new_tenant desc, new_job desc, t.args ? 'assigned',
                   (select j.timeout from sluice.job j where j.id = (t.args -> 'job')::bigint) desc nulls first, t.priority, t.due_at offset 0) c
    cross join lateral (
        select j.id from sluice.job j
        where j.id = c.job and j.ticket = c.id and j.state = 'queued'
          and not exists (select from sluice.paused_capability p where p.name = j.capability offset 0)
          and (select h.worker = any(t.live) and by_process = any(t.processes) from sluice.takers t where t.id = j.id)
        for no key update skip locked) j
    limit 1;
end $$;

CREATE FUNCTION sluice.claim_from_timetable(condition_name text, hold interval) RETURNS SETOF sluice.timetable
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

CREATE FUNCTION sluice.claim_tickets(by_process integer, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], most integer, on_worker text, on_backend text, on_terms integer, startable jsonb) RETURNS TABLE(job_id bigint, attempt integer, assignment integer, errors integer, secret uuid, input jsonb, has_parents boolean, traceparent text, handle text, terms jsonb, repeated boolean, run_at timestamp with time zone, schedule text, tracestate text, in_progress_for bigint, ticket bigint, priority smallint, due_at timestamp with time zone, capability text, tenant text, tried text[], queue text, args jsonb)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
declare
    claimed       sluice.ticket[] := sluice.take_tickets(queues, priorities, times, ids, most);
    capabilities  text[];
    start_jobs    bigint[];
    start_tickets bigint[];
    with_jobs     integer;
    started       integer := 0;
begin
    if claimed is null then
        return;
    end if;
    with t as materialized (
        select t.id, (t.args -> 'job')::bigint as job,
               startable -> (t.args ->> 'capability') ? (t.args ->> 'tenant') and not t.args ? 'suspect'
               and (t.args ->> 'step' = 'run' or t.args ->> 'step' = 'route' and not t.args ? 'tried') as starts
        from unnest(claimed) t where t.args ->> 'step' is distinct from 'abandon'),
    noted as (insert into sluice.claim (process, jobs, tickets) select by_process, array_agg(t.job), array_agg(t.id) from t having count(*) > 0)
    select array_agg(t.job) filter (where t.starts), array_agg(t.id) filter (where t.starts), count(*)
    into start_jobs, start_tickets, with_jobs from t;
    -- No job points to a ticket that stops a cancelled job's work, so a claim of its own keeps what it says.
    if with_jobs < cardinality(claimed) then
        insert into sluice.claim (process, jobs, tickets, queue, args)
        select by_process, array[(t.args -> 'job')::bigint], array[t.id], t.queue, t.args from unnest(claimed) t where t.args ->> 'step' = 'abandon';
    end if;

    if start_jobs is not null then
        capabilities := array(select jsonb_object_keys(startable));
        if sluice.may_start_at_once(on_worker, capabilities) then
            return query
            select s.*, null::text, null::jsonb
            from sluice.start_attempts(by_process, on_worker, on_backend, on_terms, capabilities, start_jobs, start_tickets) s where s.attempt > 0;
            get diagnostics started = row_count;
        end if;
    end if;
    if started = 0 then
        -- A crash of the database may lose this claim and do no harm: the step that follows is fenced, and flushes it.
        perform set_config('synchronous_commit', 'off', true);
    end if;
    if started < cardinality(claimed) then
        return query
        select 0::bigint, 0, 0, 0, '00000000-0000-0000-0000-000000000000'::uuid, null::jsonb, false, '', '', null::jsonb, false, now(), '', '', 0::bigint,
               t.id, t.priority, t.due_at, '', '', null::text[], t.queue, t.args
        from unnest(claimed) t
        where started = 0 or not exists (
            select from sluice.job j where j.id = (t.args -> 'job')::bigint and j.ticket = t.id and j.state = 'running' offset 0);
    end if;
end $$;

CREATE TABLE sluice.claim (
    process integer NOT NULL,
    id bigint NOT NULL,
    jobs bigint[] NOT NULL,
    tickets bigint[] NOT NULL,
    queue text,
    args jsonb
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sluice.claim ALTER COLUMN jobs SET STORAGE EXTERNAL;
ALTER TABLE ONLY sluice.claim ALTER COLUMN tickets SET STORAGE EXTERNAL;

COMMENT ON TABLE sluice.claim IS 'Private: the tickets that each process has claimed, a row for each claim.';

CREATE FUNCTION sluice.claims_to_take_back(process_id integer, only_these bigint[]) RETURNS SETOF sluice.claim
    LANGUAGE sql STABLE
    AS $$
    select * from sluice.claim c
    where c.process between coalesce(process_id, 0) and coalesce(process_id, 2147483647) and case
        when process_id is null then c.process <> all(array(select p.id from sluice.process p))
        else only_these is null or c.tickets && only_these end
$$;

CREATE FUNCTION sluice.complete(token text, output jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a      sluice.bearer := sluice.hold_attempt(token, alone => true);
    mapped boolean;
begin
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

COMMENT ON FUNCTION sluice.complete(token text, output jsonb) IS 'Has the job succeed when the caller''s transaction commits. Raises unless the attempt is current.';

CREATE FUNCTION sluice.complete_offers() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    room   integer := sluice.page_size();
    moved  integer := 0;
    change sluice.changed_offer;
    used   integer;
begin
    perform from sluice.catalogue where exists (select from sluice.changed_offer o where o.id > 0) for no key update skip locked;
    if not found then
        return 0;
    end if;
    for change in select * from sluice.changed_offer o order by o.id limit room / 10 loop
        exit when room <= 0;
        delete from sluice.changed_offer o where o.id = change.id;
        if exists (select from sluice.live_serving s where s.capability = change.capability and s.worker = change.worker) then
            moved := moved + sluice.publish_offers(array(
                select s from sluice.serving s
                where s.capability = change.capability and s.worker = change.worker order by s.process desc limit 1));
            continue;
        end if;
        moved := moved + 1;
        continue when exists (select from sluice.offer o where (o.worker, o.capability) = (change.worker, change.capability));
        used := sluice.discard_abandons(change.worker, change.capability, room);
        if not exists (select from sluice.offer o where o.worker = change.worker) then
            delete from sluice.health h where h.worker = change.worker;
            with starts as (
                delete from sluice.worker_start s
                where s.ctid = any(array(select k.ctid from sluice.worker_start k where k.worker = change.worker limit room)) returning 1),
            slots as (
                delete from sluice.worker_slot s
                where s.ctid = any(array(select k.ctid from sluice.worker_slot k where k.worker = change.worker limit room)) returning 1)
            select used + (select count(*) from starts) + (select count(*) from slots) into used;
        end if;
        room := room - used;
        insert into sluice.changed_offer (worker, capability) select change.worker, change.capability where room <= 0;
    end loop;
    perform sluice.change_catalogue() where moved > 0;
    return moved;
end $$;

CREATE FUNCTION sluice.confirm_heads(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    untaken sluice.changed_order_key[] := array(
        select k from sluice.changed_order_key k where k.id >= (select sluice.first_change()) order by k.id limit sluice.page_size());
begin
    if cardinality(untaken) < sluice.page_size() then
        return array(select j.id from sluice.job j where j.id = any(ids)
                     except
                     select j.id from sluice.job j join unnest(untaken) k using (tenant, order_key)
                     where j.id = any(ids) and coalesce(k.job_id, 0) < j.id);
    end if;
    -- There are too many changes to read, so the lines are searched from their beginning.
    return array(select j.id from sluice.job j where j.id = any(ids) and j.id = (
        select e.id from sluice.job e where e.tenant = j.tenant and e.order_key = j.order_key and e.ended_as is null and not e.has_turn
        order by e.tenant, e.order_key, e.has_turn desc, e.id limit 1));
end $$;

CREATE FUNCTION sluice.continue_jobs(decisions sluice.decision[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment timestamptz := clock_timestamp();
    ids    bigint[] := array(select d.job from unnest(decisions) d);
    spent  bigint[] := array(select d.job from unnest(decisions) d where d.saw_report and d.action in ('retry', 'wait'));
begin
    -- A report of an error is spent, and leaves the assignment open for an outcome.
    if spent <> '{}' then
        with deleted as (
            delete from sluice.outside_report r
            where r.job_id = any(spent) and r.outcome in ('error', 'unavailable')
              and r.assignment = (select j.assignment from sluice.job j where j.id = r.job_id)
            returning r.job_id)
        select coalesce(array_agg(d.job_id), '{}') into spent from deleted d;
    end if;

    update sluice.job j
    set state = case when d.erred then 'queued' when d.action = 'await' then 'awaiting' else j.state end,
        due_at = case when d.erred then coalesce(d.later, moment)
                      when d.action = 'await' then least(d.later, j.started_at + d.timeout * interval '1 microsecond')
                      else coalesce(d.later, j.due_at) end,
        slot = case when d.erred then null when d.action = 'await' then j.slot
                    when d.action = 'rerun' then case when j.slot is not null then 'offered' end
                    else nullif(j.slot, 'offered') end,
        handle = case when d.action = 'await' then coalesce(d.handle, j.handle) else j.handle end,
        crashes = case when d.erred or d.action = 'await' then null else j.crashes end,
        reported = j.reported and j.id <> all(spent),
        interrupted = j.interrupted and j.id <> all(spent) and d.action not in ('await', 'rerun'),
        errors = case when j.errors = 0 or not (d.erred or d.action = 'rerun') then j.errors
                      when sluice.has_advanced(j.id, j.attempts) then 0 else j.errors end + (d.action = 'retry')::integer,
        misses = j.misses + (d.missed_at is not null)::integer, missed_at = coalesce(j.missed_at, d.missed_at),
        in_progress_since = case when d.action = 'wait' and d.missed_at is null then coalesce(j.in_progress_since, moment)
                                 when d.action not in ('wait', 'rerun') then j.in_progress_since end
    from (select d.*, d.action in ('retry', 'wait') as erred, moment + d.delay * interval '1 microsecond' as later from unnest(decisions) d) d
    where j.id = any(ids) and j.id = d.job;
    perform sluice.watch_deadlines(array_agg(d.job)) from unnest(decisions) d where d.missed_at is not null having count(*) > 0;
end $$;

CREATE FUNCTION sluice.count_pulled(worker_name text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select count(*) from sluice.pulled_attempts a
            where a.terms = any(array(select s.terms from sluice.offer o join sluice.serving s using (capability, worker) where o.worker = worker_name)));
end $$;

CREATE FUNCTION sluice.count_redo_cancels(job bigint, number integer, names text[]) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (
        with recursive tree (id) as (
            select d.id from sluice.doubled_children(job, number, names) d (id)
            where exists (select from sluice.own_child c where c.child = d.id and c.parent = job and not c.detached offset 0)
            union
            select c.child from tree t cross join lateral (select o.child from sluice.own_child o where o.parent = t.id and not o.detached offset 0) c)
        select count(*) from tree t
        where (select sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as) from sluice.job j where j.id = t.id));
end $$;

CREATE FUNCTION sluice.count_rights(role_name text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    select count(*) + (select count(*) from sluice.granted_profile g where g.role_name = count_rights.role_name)
    from (select c.relacl from pg_class c where c.relnamespace = 'sluice'::regnamespace
          union all select p.proacl from pg_proc p where p.pronamespace = 'sluice'::regnamespace
          union all select n.nspacl from pg_namespace n where n.nspname = 'sluice') o (acl), aclexplode(o.acl) a
    where a.grantee = (select r.oid from pg_roles r where r.rolname = role_name)
$$;

CREATE FUNCTION sluice.count_spent_children(ids bigint[], reach integer) RETURNS TABLE(id bigint, children integer)
    LANGUAGE plpgsql STABLE
    AS $$
declare
    low   bigint;
    high  bigint;
    alone boolean;
begin
    select min(i), max(i) into low, high from unnest(ids) i;
    alone := not exists (select from sluice.dependency d where d.parent between low and high)
         and not exists (select from sluice.child c where c.child between low and high);
    return query select i, case when alone then 0 else sluice.spent_children(i, reach) end from unnest(ids) i;
end $$;

CREATE FUNCTION sluice.count_starts(by_process integer, worker_name text, ids bigint[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    l sluice.declared_limit;
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    update sluice.health h
    set prober = null, probe_job = ids[1], probing_until = moment + interval '25 seconds', next_probe_at = moment + interval '25 seconds'
    where h.worker = worker_name and h.prober = by_process;

    select * into l from sluice.declared_limit k where k.worker = worker_name;
    if l.concurrency is not null then
        delete from sluice.worker_slot s
        where s.worker = worker_name and not exists (select from sluice.used_slot u where u.worker = s.worker and u.job_id = s.job_id offset 0);
        insert into sluice.worker_slot select worker_name, unnest(ids) on conflict do nothing;
    end if;
    if l.rate is not null then
        delete from sluice.worker_start r where r.worker = worker_name and r.at <= moment - l.rate_period;
        delete from sluice.worker_start r where r.worker = worker_name and r.at >= moment + l.rate_period;
        insert into sluice.worker_start as r values (worker_name, moment, cardinality(ids))
        on conflict (worker, at) do update set jobs = r.jobs + excluded.jobs;
    end if;
end $$;

CREATE FUNCTION sluice.count_under_way(worker_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.worker_slot
    select worker_name, j.id
    from (select c.job_id from sluice.claims c
          union all
          (select (t.args -> 'job')::bigint from sluice.usable_tickets t where t.queue = sluice.queue('tend', worker_name) limit 100000)) t
    cross join lateral (select j.id from sluice.job j where j.id = t.job_id and j.worker = worker_name offset 0) j
    on conflict do nothing;
end $$;

CREATE FUNCTION sluice.deadline_of(job bigint) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return (select greatest(j.started_at, sluice.advanced_at(j.id, j.attempts)) + sluice.timeout_under(j.terms, j.timeout)
            from sluice.job j where j.id = job and j.terms is not null);
end $$;

CREATE FUNCTION sluice.declare(declarer_id bigint, node_name text, offers jsonb, capabilities jsonb, retention jsonb, schedules jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_variable
declare
    is_node boolean := offers -> 0 ->> 'backend' is distinct from sluice.pull_backend();
    added   sluice.declaration[];
begin
    if not is_node and not offers @? '$[*].limit' then
        return null;
    end if;
    declarer_id := coalesce(declarer_id, nextval('sluice.declarer_id_seq'));
    insert into sluice.declarer (id, node, lineage)
    values (declarer_id, node_name, case when is_node then sluice.lineage(node_name, offers, capabilities, schedules) end)
    on conflict (id) do update set left_at = null, retired = false;
    with inserted as (
        insert into sluice.declaration as x
        select declarer_id, d.* from (
            select 'capability', c ->> 'name', part.key, part.value from jsonb_array_elements(capabilities) c, jsonb_each(c) part
            union select 'worker', o ->> 'worker', 'limit', o -> 'limit' from jsonb_array_elements(offers) o where o ? 'limit'
            union select 'retention', r.state, 'period', retention -> r.state from sluice.retention r where is_node
            union select 'schedule', s ->> 'name', s ->> 'tenant', null from jsonb_array_elements(schedules) s) d
        on conflict do nothing returning x)
    select array_agg(i.x) into added from inserted i;
    perform sluice.enforce(added);
    return declarer_id;
end $_$;

CREATE FUNCTION sluice.define_schedule(name text, capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, cron text DEFAULT NULL::text, every interval DEFAULT NULL::interval, at timestamp with time zone DEFAULT NULL::timestamp with time zone, zone text DEFAULT 'UTC'::text, misfire text DEFAULT 'once'::text, overlap text DEFAULT 'allow'::text, condition text DEFAULT NULL::text, group_key text DEFAULT NULL::text, priority integer DEFAULT 2, start_at timestamp with time zone DEFAULT NULL::timestamp with time zone, end_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_fires bigint DEFAULT NULL::bigint, except_on date[] DEFAULT NULL::date[], order_key text DEFAULT NULL::text, period text DEFAULT NULL::text, hours text DEFAULT NULL::text, weekdays text[] DEFAULT NULL::text[], calendars jsonb DEFAULT NULL::jsonb, compat text DEFAULT NULL::text, missing_hour text DEFAULT NULL::text) RETURNS void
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
    s.rules := nullif(jsonb_strip_nulls(jsonb_build_object(
        'period', period, 'hours', hours, 'weekdays', nullif(weekdays, '{}'), 'calendars', nullif(calendars, '[]'),
        'compat', compat, 'missing_hour', missing_hour)), '{}');
    perform sluice.check_schedule(s);
    -- A day is 24 hours here, whatever the session's zone.
    s.every := make_interval(secs => extract(epoch from s.every));
    s.except_on := (select array_agg(distinct d order by d) from unnest(s.except_on) d);
    s.plan_after := coalesce(s.at - interval '1 microsecond', now());
    -- Any less plain first slot is for a node to find.
    if s.zone = 'UTC' and num_nonnulls(s.start_at, s.end_at, s.except_on, s.rules) = 0 then
        s.next_fire_at := coalesce(s.at, now() + s.every);
    end if;

    perform sluice.record_definition(s);
    -- Replacing leaves the timing alone here, to compare it below.
    insert into sluice.timetable as t (
        tenant, name, capability, input, priority, group_key, misfire, overlap, order_key, condition,
        cron, every, at, zone, start_at, end_at, max_fires, except_on, rules, plan_after, next_fire_at)
    values (
        s.tenant, s.name, s.capability, s.input, s.priority, s.group_key, s.misfire, s.overlap, s.order_key, s.condition,
        s.cron, s.every, s.at, s.zone, s.start_at, s.end_at, s.max_fires, s.except_on, s.rules, s.plan_after, s.next_fire_at)
    on conflict on constraint timetable_tenant_name_key do update
    set version = t.version + 1, capability = s.capability, input = s.input, priority = s.priority, group_key = s.group_key,
        misfire = s.misfire, overlap = s.overlap, order_key = s.order_key, condition = s.condition,
        retry_at = null, declared_at = null, retired = false,
        quartz_job = case when t.capability = s.capability then t.quartz_job end
    returning t.* into was;

    if (was.cron, was.every, was.at, was.zone, was.start_at, nullif(was.rules - '{calendars,compat}'::text[], '{}'))
        is distinct from (s.cron, s.every, s.at, s.zone, s.start_at, nullif(s.rules - '{calendars,compat}'::text[], '{}')) then
        -- A new timing starts afresh, though never before a slot that has fired.
        s.timed_from := now();
        s.fired := 0;
        if s.at is null and was.last_fire_at > now() or s.at = was.last_fire_at then
            s.plan_after := was.last_fire_at;
            s.next_fire_at := null;
        end if;
    elsif (was.end_at, was.max_fires, was.except_on, was.rules) is distinct from (s.end_at, s.max_fires, s.except_on, s.rules) then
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
        max_fires = s.max_fires, except_on = s.except_on, rules = s.rules, timed_from = s.timed_from, fired = s.fired,
        plan_after = s.plan_after, next_fire_at = s.next_fire_at, reason = null, asks = 0, failures = 0,
        state = case when s.fired >= s.max_fires then 'done' else 'active' end
    where t.id = was.id;
end $$;

COMMENT ON FUNCTION sluice.define_schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text, period text, hours text, weekdays text[], calendars jsonb, compat text, missing_hour text) IS 'Creates or replaces a schedule, with any kind of timing.';

CREATE FUNCTION sluice.delete_jobs(ids bigint[], room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.start_deadline d
    where d.ctid = any(array(select (select s.ctid from sluice.start_deadline s where (s.start_by, s.job_id) = (j.start_by, j.id))
                             from sluice.job j where j.id = any(ids) and j.start_by is not null));
    perform sluice.forget_debounce_keys(ids);
    delete from sluice.job j where j.id = any(ids);
    return cardinality(sluice.delete_links(array(select d.ctid from sluice.dependency d where d.parent = any(ids))))
         + sluice.delete_remains(ids, room);
end $$;

CREATE FUNCTION sluice.delete_journals(ids bigint[], room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    steps    tid[] := array(select s.ctid from sluice.step s where s.job_id = any(ids) limit room);
    signals  tid[] := array(select s.ctid from sluice.sent_signal s where s.job_id = any(ids) limit room);
    children tid[] := array(select c.ctid from sluice.child c where c.parent = any(ids) limit room);
begin
    delete from sluice.progress p where p.job_id = any(ids);
    delete from sluice.undo u where u.job_id = any(ids);
    delete from sluice.checkpoint c where c.job_id = any(ids);
    delete from sluice.joining w where w.parent = any(ids);
    delete from sluice.step s where s.ctid = any(steps);
    delete from sluice.sent_signal s where s.ctid = any(signals);
    delete from sluice.child c where c.ctid = any(children);
    return greatest(cardinality(steps), cardinality(signals), cardinality(children));
end $$;

CREATE FUNCTION sluice.delete_links(addresses tid[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    parents  bigint[];
    children bigint[];
begin
    with deleted as (delete from sluice.dependency d where d.ctid = any(addresses) returning d.parent, d.child)
    select array_agg(d.parent), array_agg(d.child) into parents, children from deleted d;
    delete from sluice.unmet_child u
    where u.ctid = any(array(select (select k.ctid from sluice.unmet_child k where (k.parent, k.child) = (l.parent, l.child))
                             from unnest(parents, children) l (parent, child)));
    return coalesce(parents, '{}');
end $$;

CREATE FUNCTION sluice.delete_remains(ids bigint[], room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    events  tid[] := array(select e.ctid from sluice.event e where e.job_id = any(ids) limit room);
    reports tid[] := array(select r.ctid from sluice.outside_report r where r.job_id = any(ids) limit room);
    keys    tid[] := array(select m.ctid from sluice.merged_key m where m.job_id = any(ids) limit room);
    links   tid[] := array(select d.ctid from sluice.dependency d where d.child = any(ids) limit room / 2 for update);
    kept    integer := sluice.delete_journals(ids, room);
    parents bigint[];
begin
    delete from sluice.event e where e.ctid = any(events);
    delete from sluice.outside_report r where r.ctid = any(reports);
    delete from sluice.merged_key m where m.ctid = any(keys);
    if links <> '{}' then
        parents := sluice.delete_links(links);
        insert into sluice.purge_backlog
        select false, j.id from sluice.job j where j.id = any(parents) and j.finished_at < sluice.retention_cutoff(j.ended_as)
        on conflict do nothing;
    end if;
    if room in (cardinality(events), cardinality(reports), cardinality(keys), kept, 2 * cardinality(links)) then
        insert into sluice.purge_backlog select true, unnest(ids) on conflict do nothing;
    else
        delete from sluice.purge_backlog b where b.deleted and b.job_id = any(ids);
    end if;
    return cardinality(events) + cardinality(reports) + cardinality(keys) + kept + cardinality(links);
end $$;

CREATE FUNCTION sluice.deregister(process_id integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.change_catalogue();
    perform from sluice.process p where p.id = process_id for update;
    perform sluice.remember_processes(array[process_id], died => false);
    delete from sluice.process p where p.id = process_id;
end $$;

CREATE FUNCTION sluice.describe(value jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (value IS NULL) THEN 'null'::text WHEN (jsonb_typeof(value) = ANY (ARRAY['array'::text, 'object'::text])) THEN ('an '::text || jsonb_typeof(value)) WHEN (length((value)::text) > 60) THEN ("left"((value)::text, 60) || '...'::text) ELSE (value)::text END;

CREATE FUNCTION sluice.discard_abandons(worker_name text, capability_name text, room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    ids bigint[] := array(
        select t.id from sluice.due_tickets t
        where t.queue = sluice.queue('tend', worker_name) and t.args ->> 'step' = 'abandon' and t.args ->> 'capability' = capability_name
        limit room);
begin
    perform sluice.discard_tickets(ids);
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.discard_tickets(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.river_job r where r.id = any(ids);
end $$;

CREATE FUNCTION sluice.divert(worker_name text, INOUT after jsonb, OUT moved integer) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
declare
    tickets bigint[];
    ids     bigint[];
    leaving bigint[];
begin
    moved := 0;
    select array_agg(p.id), array_agg((p.args -> 'job')::bigint), jsonb_agg(jsonb_build_array(p.priority, p.due_at, p.id)) -> 999
    into tickets, ids, after
    from (select * from sluice.due_tickets t
          where t.queue = sluice.queue('run', worker_name) and exists (select from sluice.stopped_worker w where w.name = worker_name)
            and (t.priority, t.due_at, t.id) > (coalesce((after -> 0)::smallint, 0::smallint), coalesce((after ->> 1)::timestamptz, now()), coalesce((after -> 2)::bigint, 0))
          order by t.priority, t.due_at, t.id limit 1000) p;

    select coalesce(array_agg(j.id), '{}'), coalesce(array_agg(j.id) filter (where j.leaves), '{}') into ids, leaving
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (
        select j.id, m.leaves from sluice.job j
        cross join lateral (select (
            j.terms is null or j.in_progress_since is null and exists (
                select from sluice.capability c
                where c.name = j.capability and c.policy ->> 'on_error' = 'reroute'
                  and coalesce(cardinality(j.tried), 0) + 1 < (c.policy -> 'max_reroute_attempts')::integer))
            and exists (select from sluice.takers t, unnest(t.untried) other
                        where t.id = j.id and not exists (select from sluice.stopped_worker w where w.name = other)) as leaves) m
        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' and (m.leaves or j.slot is not null)
          and not exists (select from sluice.health h where h.worker = worker_name and h.probe_job = j.id)
        for no key update of j skip locked) j;
    perform sluice.end_assignments(array(select j.id from sluice.job j where j.id = any(leaving) and j.terms is not null), tried => false);
    perform sluice.issue(leaving), sluice.issue(array(select unnest(ids) except select unnest(leaving)), worker_name);
    moved := cardinality(ids);
end $$;

CREATE FUNCTION sluice.doubled_children(job bigint, number integer, names text[]) RETURNS SETOF bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return query
    select c.child from sluice.child c
    where c.parent = job and c.journal = number and c.step = any(names)
      and exists (select from sluice.job j where j.id = c.child and j.key is null offset 0);
end $$;

CREATE FUNCTION sluice.drop_old_bookmarks() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.line_bookmark b where b.ctid = any(array(
        select o.ctid from sluice.line_bookmark o where o.tenant > '' and o.at < now() - interval '1 minute'
        limit 20 * sluice.page_size() for update skip locked));
end $$;

CREATE FUNCTION sluice.drop_passed_bookmark() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if exists (select from sluice.changed_order_key k where k.id < (select sluice.first_change())) then
        perform pg_advisory_xact_lock(1397511491, 1);
        delete from sluice.change_bookmark b where b.id > 0;
        perform sluice.wake('held', false);
    end if;
end $$;

CREATE FUNCTION sluice.due_queues() RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(select distinct h.queue from sluice.due_heads h);
end $$;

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
    unique_states bit(8)
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on', vacuum_truncate=off);

COMMENT ON TABLE sluice.river_job IS 'Private: River''s jobs, which are Sluice''s tickets.';

CREATE VIEW sluice.due_tickets AS
 SELECT r.id,
    r.queue,
    r.args,
    r.priority,
    r.scheduled_at AS due_at
   FROM sluice.river_job r
  WHERE ((r.state = 'available'::sluice.river_job_state) AND (r.scheduled_at <= now()));

COMMENT ON VIEW sluice.due_tickets IS 'Private: the unclaimed tickets that are due.';

CREATE FUNCTION sluice.due_tickets_after(ticket bigint) RETURNS SETOF sluice.due_tickets
    LANGUAGE sql STABLE
    AS $$
    select r.id, r.queue, r.args, r.priority, r.scheduled_at from (select * from sluice.river_job r where r.id > ticket offset 0) r
    where r.state = 'available' and r.scheduled_at <= now()
$$;

CREATE FUNCTION sluice.end_assignments(ids bigint[], tried boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.job j
    set state = 'queued', tried = case when end_assignments.tried then j.tried || j.worker else j.tried end,
        terms = null, errors = 0, crashes = null, handle = null, slot = null, reported = false, interrupted = false,
        missed_at = null, in_progress_since = null, due_at = least(j.due_at, clock_timestamp())
    where j.id = any(ids);
end $$;

CREATE FUNCTION sluice.end_declarations() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '1s'
    AS $$
declare
    page  constant integer := 4 * sluice.page_size();
    ended sluice.declaration[];
begin
    if exists (select from sluice.declarer d where d.left_at is null and not exists (select from sluice.process p where p.declarer = d.id))
       or exists (select from sluice.spent_declaration) then
        perform from sluice.catalogue for no key update;
        update sluice.declarer d set left_at = now() where d.left_at is null and not exists (select from sluice.process p where p.declarer = d.id);
        with deleted as (
            delete from sluice.declaration x using (select * from sluice.spent_declaration limit page) s
            where (x.kind, x.name, x.setting, x.declarer) = (s.kind, s.name, s.setting, s.declarer) returning x)
        select array_agg(d.x) into ended from deleted d;
        perform sluice.enforce(ended);
        delete from sluice.declarer d where d.left_at is not null and not exists (select from sluice.declaration x where x.declarer = d.id);
    end if;
    return coalesce(cardinality(ended) = page, false);
exception when lock_not_available then
    return false;
end $$;

CREATE FUNCTION sluice.end_lone_claim(ticket bigint, pause interval, changes jsonb DEFAULT '{}'::jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    c sluice.claim;
begin
    delete from sluice.claim k where k.tickets[1] = ticket and k.args is not null returning k.* into c;
    if found and pause is not null then
        perform sluice.add_ticket(sluice.next_ticket(), c.queue, 1, now() + pause, c.args || changes);
    end if;
end $$;

CREATE FUNCTION sluice.end_quartz_run(token text, typed_data jsonb, plain_data jsonb, unschedule text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a   sluice.bearer := sluice.require_current(sluice.find_attempt(token));
    run record;
begin
    select j.tenant, j.schedule, (j.firing -> 'job')::bigint as quartz_job into run from sluice.job j where j.id = a.job;
    if run.quartz_job is null then
        return false;
    end if;
    if unschedule is not null then
        update sluice.timetable t
        set version = t.version + 1, state = 'done', next_fire_at = null, reason = format('job %s asked Quartz to unschedule it', a.job)
        where t.quartz_job = run.quartz_job and t.state = 'active' and (unschedule = 'all' or t.name = run.schedule);
    end if;
    perform sluice.require_current(sluice.lock_attempt(a, false));
    if typed_data is not null then
        update sluice.quartz_job q
        set given = case when q.saved_by = a.job then q.given else q.data end, saved_by = a.job, data = typed_data,
            plain = sluice.check_size('data', plain_data)
        where q.id = run.quartz_job and q.persists;
    end if;
    return true;
end $$;

CREATE TABLE sluice.declaration (
    declarer bigint NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    setting text NOT NULL,
    value jsonb,
    CONSTRAINT declaration_kind_check CHECK ((kind = ANY (ARRAY['capability'::text, 'worker'::text, 'retention'::text, 'schedule'::text])))
);

COMMENT ON TABLE sluice.declaration IS 'Private: what each declarer asks of the whole cluster.';

CREATE FUNCTION sluice.enforce(changed sluice.declaration[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    subject record;
begin
    for subject in select distinct c.kind, c.name from unnest(changed) c order by c.kind, c.name loop
        perform sluice.enforce_capability(subject.name) where subject.kind = 'capability';
        perform sluice.enforce_worker(subject.name) where subject.kind = 'worker';
    end loop;
    perform sluice.enforce_retention() where exists (select from unnest(changed) c where c.kind = 'retention');
    perform sluice.change_catalogue(), sluice.wake('held', false) where exists (select from unnest(changed) c where c.kind in ('capability', 'worker'));
end $$;

CREATE FUNCTION sluice.enforce_capability(capability_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    l     record;
    bound boolean;
begin
    if not exists (select from sluice.declaration x where (x.kind, x.name) = ('capability', capability_name)) then
        delete from sluice.capability c where c.name = capability_name;
        return;
    end if;
    select * into l from sluice.strictest('capability', capability_name);
    bound := l.fair or coalesce(l.concurrency, l.per_tenant, l.rate) is not null;
    insert into sluice.capability (name) values (capability_name) on conflict do nothing;
    update sluice.capability c
    set policy = sluice.latest(c.name, 'policy'), on_fault = sluice.latest(c.name, 'on_fault') #>> '{}',
        strategy = sluice.latest(c.name, 'strategy') #>> '{}', overflow = coalesce(sluice.latest(c.name, 'overflow')::boolean, false),
        concurrency = l.concurrency, per_tenant = l.per_tenant, rate = l.rate, rate_period = l.rate_period, fair = l.fair,
        adopted_to = case when not bound then null when c.limited then c.adopted_to else 0 end,
        counted_to = case when c.limited then c.counted_to else 0 end, unmarked = case when c.limited then c.unmarked else '{}' end
    where c.name = capability_name;
end $$;

CREATE FUNCTION sluice.enforce_retention() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    by_owner constant boolean := has_column_privilege(sluice.calling_role(), 'sluice.setting', 'keep_audit', 'update');
begin
    update sluice.retention r set usual = k.period
    from sluice.setting s, lateral (values
        ('succeeded', s.keep_succeeded), ('faulted', s.keep_faulted), ('cancelled', s.keep_cancelled), ('audit', s.keep_audit)) k (state, period)
    where k.state = r.state and k.period <> r.written;
    update sluice.retention r
    set written = coalesce((select s.keep_audit from sluice.setting s where r.state = 'audit' and not by_owner),
                           (select max(coalesce(x.value::bigint * interval '1 microsecond', r.usual))
                            from sluice.declaration x where (x.kind, x.name) = ('retention', r.state)), r.usual);
    update sluice.setting s set keep_succeeded = a.written, keep_faulted = b.written, keep_cancelled = c.written
    from sluice.retention a, sluice.retention b, sluice.retention c
    where (a.state, b.state, c.state) = ('succeeded', 'faulted', 'cancelled')
      and (s.keep_succeeded, s.keep_faulted, s.keep_cancelled) <> (a.written, b.written, c.written);
    if by_owner then
        update sluice.setting s set keep_audit = r.written from sluice.retention r where r.state = 'audit' and s.keep_audit <> r.written;
    end if;
end $$;

CREATE FUNCTION sluice.enforce_worker(worker_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    l record;
begin
    select * into l from sluice.strictest('worker', worker_name);
    if l.concurrency is not null and not exists (select from sluice.declared_limit k where k.worker = worker_name and k.concurrency is not null) then
        perform sluice.count_under_way(worker_name);
    end if;
    delete from sluice.declared_limit k where k.worker = worker_name;
    insert into sluice.declared_limit (worker, concurrency, rate, rate_period)
    select worker_name, l.concurrency, l.rate, l.rate_period where coalesce(l.concurrency, l.rate) is not null;
end $$;

CREATE FUNCTION sluice.enqueue(capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT 2, group_key text DEFAULT NULL::text, order_key text DEFAULT NULL::text, after bigint[] DEFAULT NULL::bigint[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return (sluice.add_request((capability, input, tenant, key, run_at, priority, group_key, order_key, after,
                                null, null, null, null, null, null, null)::sluice.request)).job_id;
end $$;

COMMENT ON FUNCTION sluice.enqueue(capability text, input jsonb, tenant text, key text, run_at timestamp with time zone, priority integer, group_key text, order_key text, after bigint[]) IS 'Adds a job, or finds the one that has its key, and returns its id.';

CREATE FUNCTION sluice.error_kind(reason text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT COST 1000
    AS $$
declare
    kept constant text := 'worker "[^"]*"|\m(?:status|code|errno|sqlstate)\W{1,3}\d\w{0,4}\M'
        '|\m(?:http|error|errored|failed|said|answered|returned|responded|response|got|with|upstream|server|provider|api)\W{1,3}[45]\d\d\M';
begin
    return left(md5(regexp_replace(sluice.error_line(reason), '(' || kept || ')|[\w.+-]+@[\w.-]+|[\w-]*\d[\w.-]*', '\1', 'gi')), 16);
end $$;

CREATE FUNCTION sluice.error_line(reason text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT COST 1000
    AS $_$
declare
    line text;
begin
    if strpos(reason, E'\n') > 0 then
        select l.line into line from string_to_table(reason, E'\n') with ordinality l (line, n)
        where l.n > 1 and l.line ~ '^(Caused by: )?[[:alpha:]][\w.$]*(: \S|(Error|Exception)\s*$)' order by l.n desc limit 1;
        reason := coalesce(rtrim(split_part(split_part(split_part(reason, E'\n', 1), chr(8230), 1), 'Traceback (', 1), E' \r') || ' ... ' || rtrim(line, E'\r'),
                           regexp_replace(reason, '\s+', ' ', 'g'));
    end if;
    return case when length(reason) > 400 then left(reason, 200) || ' ... ' || right(reason, 195) else reason end;
end $_$;

CREATE FUNCTION sluice.evict_pull_workers(names text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.process p
    where p.id in (select s.process from sluice.serving s where s.worker = any(names) and s.backend = sluice.pull_backend());
end $$;

CREATE FUNCTION sluice.excess(document jsonb, largest integer) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
declare
    -- The empty path unpacks a document that comes compressed from a table.
    stored integer := pg_column_size(document #> '{}');
    size   integer;
begin
    if stored > 1000 then
        -- No document takes eight times the room of its text.
        if stored / 8 > largest then
            return format('is over the limit of %s bytes', largest);
        elsif document @? 'strict $.**{1000} ? (@.type() == "array" || @.type() == "object")' then
            return 'is nested more than 1000 levels deep';
        elsif exists (
            select from (
                select sum(octet_length(number::text)) over (rows unbounded preceding) as so_far
                from jsonb_array_elements(jsonb_path_query_array(document, 'strict $.** ? (@.type() == "number")')) number) n
            where n.so_far > largest)
        then
            return format('is over the limit of %s bytes once its numbers are written without exponents', largest);
        end if;
    end if;
    size := octet_length(document::text);
    return case when size > largest then format('is over the limit of %s bytes, with %s', largest, size) end;
end $_$;

CREATE PROCEDURE sluice.extend_profiles()
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    g sluice.granted_profile;
begin
    for g in delete from sluice.granted_profile returning * loop
        if exists (select from pg_proc p, aclexplode(p.proacl) a, pg_roles r
                   where p.pronamespace = 'sluice'::regnamespace and p.proname = any(g.objects)
                     and r.rolname = g.role_name and a.grantee = r.oid and r.oid <> p.proowner) then
            call sluice.grant_objects(g.profile, g.role_name, g.objects);
        end if;
    end loop;
end $$;

CREATE FUNCTION sluice.fault_as_late(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.finish(array_agg(j.id), 'faulted', 'start_by: it had not started by then') from sluice.job j
    where j.id = any(ids) and not (j.attempts > 0 and (
        exists (select from sluice.step s where s.job_id = j.id and s.journal = sluice.journal_of(j.id) offset 0)
        or exists (select from sluice.checkpoint c where c.job_id = j.id and c.journal = sluice.journal_of(j.id) offset 0)))
    having count(*) > 0;
end $$;

CREATE FUNCTION sluice.fault_late_jobs() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    seen integer;
    late bigint[];
begin
    with passed as (
        select d.start_by, d.job_id, sluice.is_late(j.start_by, j.attempts, j.misses, now()) and j.finished_at is null and not j.reported as is_late
        from sluice.start_deadline d
        cross join lateral (select j.start_by, j.attempts, j.misses, j.finished_at, j.reported from sluice.job j
                            where j.id = d.job_id for no key update skip locked) j
        where d.start_by < now() order by d.start_by limit 1000),
    deleted as (delete from sluice.start_deadline d using passed p where (d.start_by, d.job_id) = (p.start_by, p.job_id))
    select count(*), array_agg(p.job_id) filter (where p.is_late) into seen, late from passed p;
    if late is not null then
        perform sluice.fault_as_late(late);
    end if;
    return seen;
end $$;

CREATE FUNCTION sluice.find_attempt(token text) RETURNS sluice.bearer
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $_$
declare
    a     sluice.bearer;
    hash  text := split_part(token, '.', -1);
    named integer;
begin
    if length(token) < 200 and token ~ '^attempt\.[0-9]{1,18}\.[0-9]{1,9}\.([0-9]{1,9}\.)?[0-9a-f]+$' and length(hash) = 64 then
        a.job := split_part(token, '.', 2);
        a.attempt := split_part(token, '.', 3);
        named := nullif(split_part(token, '.', 4), hash);
        select coalesce(named, case when j.attempts = a.attempt then j.assignment end), j.ticket,
               case when j.attempts = a.attempt and sluice.is_under_way(j.state, j.interrupted, j.reported) then 'current' else 'over' end
        into a.assignment, a.ticket, a.status from sluice.job j
        where j.id = a.job
          and sha256(decode(hash, 'hex')) = sha256(sha256('attempt'::bytea || uuid_send(j.secret) || int4send(a.attempt) || coalesce(int4send(named), '')));
    end if;
    a.status := coalesce(a.status, 'unknown');
    return a;
end $_$;

CREATE FUNCTION sluice.find_group(a sluice.bearer, step_name text) RETURNS sluice.step
    LANGUAGE plpgsql STABLE
    AS $$
declare
    s sluice.step;
begin
    select * into s from sluice.step k where (k.job_id, k.journal, k.name, k.kind) = (a.job, sluice.journal_of(a.job), step_name, 'children');
    if not found then
        raise invalid_parameter_value using message = format('the job has no group of children named %s: spawn it first', sluice.describe(to_jsonb(step_name)));
    end if;
    return s;
end $$;

CREATE FUNCTION sluice.find_reporter(token text) RETURNS sluice.bearer
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $_$
declare
    a sluice.bearer;
begin
    if length(token) < 200 and token ~ '^[0-9]{1,18}\.[0-9]{1,9}\.[0-9a-f]+$' and length(split_part(token, '.', 3)) = 64 then
        a.job := split_part(token, '.', 1);
        a.assignment := split_part(token, '.', 2);
        select j.attempts, j.ticket,
               case when j.assignment = a.assignment and sluice.is_under_way(j.state, j.interrupted, j.reported)
                         and j.started_at < (select max(t.given_until) from sluice.assignment_tokens t) then 'current' else 'over' end
        into a.attempt, a.ticket, a.status from sluice.job j
        where j.id = a.job
          and sha256(decode(split_part(token, '.', 3), 'hex')) = sha256(sha256('token'::bytea || uuid_send(j.secret) || int4send(a.assignment)));
    end if;
    return case when a.status is null then sluice.find_attempt(token) else a end;
end $_$;

CREATE FUNCTION sluice.finish(ids bigint[], ending text, why text, by_node text DEFAULT NULL::text, by_actor text DEFAULT NULL::text) RETURNS void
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
    insert into sluice.event (job_id, at, type, attempt, worker, backend, node, reason, actor)
    select e.id, e.finished_at, ending, nullif(e.attempts, 0), e.worker, e.backend, by_node, why, by_actor from ended e;

    perform sluice.discard_tickets(tickets);
    if waited is not null then
        perform sluice.announce_end(waited);
    end if;
    if ending = 'cancelled' then
        perform sluice.add_undo_jobs(ids);
    else
        perform sluice.add_fault_jobs(ids);
        perform sluice.add_notices(ids, 'faulted', why) where by_node is null;
    end if;
end $$;

CREATE FUNCTION sluice.finish_step(s sluice.step, late boolean, step_result jsonb DEFAULT NULL::jsonb) RETURNS sluice.step
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.step k set finished_at = clock_timestamp(), timed_out = late, result = step_result
    where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name) returning * into s;
    return s;
end $$;

CREATE FUNCTION sluice.fire_schedule(name text, tenant text DEFAULT 'default'::text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s   sluice.timetable;
    job bigint;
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
    job := (sluice.fire_slots(array[s.id], array[now()]))[1];
    perform sluice.record_act('fire_schedule', 'schedule', s.name, s.tenant, null, job);
    return job;
end $$;

COMMENT ON FUNCTION sluice.fire_schedule(name text, tenant text) IS 'Enqueues a schedule''s job now. Returns its id, or null if there is no such schedule.';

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
                                capability, tenant, input, priority, group_key, schedule, order_key, firing)
        select clock_timestamp(), f.slot, f.slot, false, 'held', s.capability, s.tenant,
               case when s.quartz_job is null then s.input else sluice.quartz_input(s) end, s.priority, s.group_key, s.name,
               case when s.overlap = 'queue' then coalesce(s.order_key, 'schedule:' || md5(s.name)) end,
               -- A schedule's slots are neighbours in the arrays.
               case when s.quartz_job is not null then jsonb_build_object(
                   'job', s.quartz_job, 'trigger', s.quartz_trigger,
                   'previous', case when schedules[f.n - 1] = f.id then slots[f.n - 1]
                                    when f.slot <= s.last_fire_at then s.earlier_fire_at else s.last_fire_at end,
                   'next', case when schedules[f.n + 1] = f.id then slots[f.n + 1] else s.next_fire_at end) end
        from unnest(schedules, slots) with ordinality f (id, slot, n),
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

CREATE FUNCTION sluice.first_change() RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((select b.from_change from sluice.change_bookmark b order by b.id desc limit 1), 0);
end $$;

CREATE FUNCTION sluice.first_held_at(capability_name text, from_time timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
begin
    return (select least(min(h.due_at), now() - interval '100 milliseconds') from generate_series(1, 4) p
            cross join lateral (select j.due_at from sluice.job j
                                where j.hold = 'limit' and j.capability = capability_name and j.priority = p::smallint and j.due_at >= from_time
                                order by j.capability, j.priority, j.due_at limit 1) h);
end $$;

CREATE FUNCTION sluice.first_hold(has_parents boolean, order_key text, needs_slot boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN has_parents THEN 'parents'::text WHEN (order_key IS NOT NULL) THEN 'order'::text WHEN needs_slot THEN 'limit'::text ELSE NULL::text END;

CREATE FUNCTION sluice.first_ticket_state(due_at timestamp with time zone) RETURNS sluice.river_job_state
    LANGUAGE sql
    RETURN CASE WHEN (due_at > (clock_timestamp() + '00:01:00'::interval)) THEN 'scheduled'::sluice.river_job_state ELSE 'available'::sluice.river_job_state END;

CREATE FUNCTION sluice.first_to_wait_for(job bigint, ids bigint[]) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
begin
    if not exists (select from sluice.dependency d where d.parent = job) then
        return null;
    end if;
    return (
        with recursive waiting (id) as (
            select job
            union
            select d.child from waiting w
            cross join lateral (select k.child, k.status from sluice.dependency k where k.parent = w.id offset 0) d
            where d.status <> 'met' and exists (select from sluice.job j where j.id = d.child and j.ended_as is null offset 0))
        select min(c.place) - 1 from unnest(ids) with ordinality c (id, place)
        where c.id in (select w.id from waiting w limit 10000)
           or (select l.parent = job and l.status <> 'met' and (select j.ended_as is null from sluice.job j where j.id = c.id)
               from sluice.links_from(c.id, job) l limit 1));
end $$;

CREATE FUNCTION sluice.follow_clock() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    horizon timestamptz := sluice.horizon(); -- An index needs a bound that stands still.
    unheard bigint[];
begin
    update sluice.uptime u set since = now() where u.one and u.since > sluice.horizon();
    update sluice.process p
    set started_at = least(p.started_at, now()), renewed_at = least(p.renewed_at, now()), steady_since = least(p.steady_since, now()), unlocked_at = null
    where p.id = any(array(select q.id from sluice.process q
                           where q.id > 0 and greatest(q.started_at, q.renewed_at, q.steady_since, q.unlocked_at) > sluice.horizon()
                           for no key update skip locked));
    update sluice.health h
    set down_since = now(), waits_until = h.waits_until - (h.down_since - now()), next_probe_at = now(), missed_at = least(h.missed_at, now())
    where h.worker = any(array(select k.worker from sluice.health k where k.worker > '' and k.down_since > sluice.horizon() for no key update skip locked));

    -- The latest start moves to the present, and the others keep their distance from it.
    update sluice.recent_start r set at = r.at - (a.latest - now())
    from (select c.name, (select max(k.at) from sluice.recent_start k where k.capability = c.name) as latest
          from sluice.capability c where c.name > '' and c.rate is not null offset 0) a
    where a.latest > sluice.horizon() and r.ctid = any(array(
        select k.ctid from sluice.recent_start k where k.capability = a.name and k.at > horizon order by k.at limit sluice.page_size() for update skip locked));
    update sluice.worker_start r set at = r.at - (a.latest - now())
    from (select l.worker, (select max(k.at) from sluice.worker_start k where k.worker = l.worker) as latest
          from sluice.declared_limit l where l.rate is not null offset 0) a
    where a.latest > sluice.horizon() and r.ctid = any(array(
        select k.ctid from sluice.worker_start k where k.worker = a.worker and k.at > horizon order by k.at limit sluice.page_size() for update skip locked));

    unheard := array(select a.ticket from sluice.pulled_attempt a
                     where a.check_at > horizon and greatest(a.heard_at, a.check_at - a.heartbeat) > sluice.horizon()
                     limit sluice.page_size() for update skip locked);
    update sluice.pulled_attempt a set heard_at = least(a.heard_at, now()), check_at = now() where a.ticket = any(unheard);
    return cardinality(unheard) = sluice.page_size();
end $$;

CREATE FUNCTION sluice.forget(worker_name text, capability_name text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    names   text[] := case when capability_name is null then array(select o.capability from sluice.offer o where o.worker = worker_name)
                           else array[capability_name] end;
    changed text[];
begin
    with narrowed as (
        update sluice.offer o set tenants = sluice.served_tenants(o.worker, o.capability), absent_for = '0'
        where o.worker = worker_name and o.capability = any(names) and o.tenants <> sluice.served_tenants(o.worker, o.capability)
        returning o.capability)
    select array(select n.capability from narrowed n) into changed;
    with removed as (
        delete from sluice.offer o
        where o.worker = worker_name and o.capability = any(names)
          and not exists (select from sluice.live_serving s where s.worker = o.worker and s.capability = o.capability)
        returning o.capability)
    insert into sluice.changed_offer (worker, capability)
    select worker_name, c.name from (select r.capability from removed r union select unnest(changed)) c (name);
    if not found then
        return false;
    end if;
    delete from sluice.paused_worker p
    where p.name = (select k.name from sluice.paused_worker k where k.name = worker_name for update skip locked)
      and not exists (select from sluice.offer o where o.worker = worker_name);
    perform sluice.wake('held', false);
    return true;
end $$;

CREATE FUNCTION sluice.forget_debounce_keys(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.debounce d
    where d.ctid = any(array(
        select (select k.ctid from sluice.debounce k
                where k.hash = sluice.key_hash(j.tenant, j.capability, j.debounce_key) and k.job_id = j.id for update skip locked)
        from sluice.job j where j.id = any(ids) and j.debounce_key is not null));
end $$;

CREATE FUNCTION sluice.generation_cost() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 10;

CREATE FUNCTION sluice.give_timeout(job_id bigint, object jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
begin
    if object -> 'timeout' <> 'null' then
        update sluice.job j set timeout = sluice.read_timeout(object) where j.id = job_id;
    end if;
end $$;

CREATE PROCEDURE sluice.grant_objects(IN profile_name text, IN grantee text, IN granted text[])
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    owner   regrole := sluice.check_grantee(grantee);
    objects text[] := array(
        select o.name from sluice.profile_object o
        where o.profile = profile_name and coalesce(to_regclass('sluice.' || o.name)::oid, to_regproc('sluice.' || o.name)::oid) is not null);
    one     text;
begin
    for one in select unnest(objects) except select unnest(granted) loop
        execute format('grant %s sluice.%I to %I',
                       case when to_regclass('sluice.' || one) is null then 'execute on function' else 'select on' end, one, grantee);
    end loop;
    if profile_name = 'node' then
        foreach one in array array['select, insert, update, delete on %s tables', 'usage on %s sequences', 'execute on %s functions'] loop
            execute format('grant %s in schema sluice to %I', format(one, 'all'), grantee);
            execute format('alter default privileges for role %s in schema sluice grant %s to %I', owner, format(one, ''), grantee);
        end loop;
        execute format('revoke insert, update, delete on sluice.goose_db_version, sluice.river_migration, sluice.setting, '
                       'sluice.granted_profile, sluice.act, sluice.audit from %I', grantee);
        execute format('grant update (keep_succeeded, keep_faulted, keep_cancelled) on sluice.setting to %I', grantee);
    end if;
    insert into sluice.granted_profile values (grantee, profile_name, objects)
    on conflict (role_name, profile) do update set objects = excluded.objects;
end $$;

CREATE PROCEDURE sluice.grant_profile(IN profile text, IN role_name text)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    had bigint;
begin
    perform sluice.check_grantee(role_name);
    if profile is null or profile not in ('producer', 'reporter', 'reader', 'operator', 'node') then
        raise invalid_parameter_value using message = format(
            'profile is %L: use producer, reporter, reader, operator or node', left(profile, 40));
    end if;
    had := sluice.count_rights(role_name);
    -- A restore without privileges leaves every function open to whoever may use the schema.
    revoke execute on all routines in schema sluice from public;
    execute format('grant usage on schema sluice to %I', role_name);
    call sluice.grant_objects(profile, role_name, '{}');
    perform sluice.record_act('grant_profile', 'role', role_name, null, jsonb_build_object('profile', profile))
    where sluice.count_rights(role_name) <> had;
end $$;

COMMENT ON PROCEDURE sluice.grant_profile(IN profile text, IN role_name text) IS 'Adds a profile to those that a role has: producer, reporter, reader, operator or node. It can be repeated.';

CREATE FUNCTION sluice.hand_back(tickets bigint[], why text) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform sluice.interrupt(array(
        select j.id from sluice.pulled_attempt a
        cross join lateral (select j.id from sluice.job j where j.id = a.job_id and j.ticket = a.ticket for no key update skip locked) j
        where a.ticket = any(tickets)), why, null);
    return array(select a.ticket from sluice.pulled_attempts a where a.ticket = any(tickets));
end $$;

CREATE FUNCTION sluice.hand_over(locked tid[], on_terms integer, moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    heartbeat interval := (select (t.spec -> 'pull' -> 'heartbeat')::bigint / 1000 * interval '1 microsecond' from sluice.terms t where t.id = on_terms);
begin
    insert into sluice.pulled_attempt (ticket, job_id, terms, heartbeat, heard_at, check_at)
    select j.ticket, j.id, on_terms, heartbeat, moment, moment + interval '250 milliseconds' from sluice.job j where j.ctid = any(locked);
end $$;

CREATE FUNCTION sluice.has_advanced(job bigint, latest integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return sluice.advanced_at(job, latest) is not null;
end $$;

CREATE FUNCTION sluice.has_broken_link(child_id bigint, beyond bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.links_from(child_id, beyond) l where l.status = 'broken')
        or exists (select from sluice.links_from(child_id, 0) l where l.status = 'broken');
end $$;

CREATE FUNCTION sluice.has_lost_its_worker(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select t.catalogued = '{}' from sluice.takers t where t.id = job_id);
end $$;

CREATE FUNCTION sluice.has_other_worker(capability_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.serving s
                   where s.capability = capability_name and not exists (select from sluice.stopped_worker w where w.name = s.worker offset 0));
end $$;

CREATE FUNCTION sluice.has_page(s sluice.step, first integer, jobs jsonb) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return not exists (
        select from jsonb_array_elements(case when jsonb_typeof(jobs) = 'array' then jobs else jsonb_build_array(jobs) end) with ordinality e (job, place)
        where not exists (
            select from sluice.child c
            cross join lateral (select * from sluice.job j where j.id = c.child offset 0) j
            where (c.parent, c.journal, c.step, c.place) = (s.job_id, s.journal, s.name, (first + e.place - 1)::integer)
              and to_jsonb(j.capability) = e.job -> 'capability'
              and (j.debounce_key is not null or coalesce(to_jsonb(j.key), 'null') = coalesce(e.job -> 'key', 'null')
                                                 and (j.key is not null or j.input = coalesce(e.job -> 'input', '{}')))
            offset 0));
end $$;

CREATE TABLE sluice.serving (
    process integer NOT NULL,
    worker text NOT NULL,
    capability text NOT NULL,
    backend text NOT NULL,
    diverted jsonb NOT NULL,
    tenants text[] NOT NULL,
    priority bigint NOT NULL,
    concurrency integer NOT NULL,
    terms integer NOT NULL,
    node text,
    weight integer DEFAULT 1 NOT NULL
);

COMMENT ON TABLE sluice.serving IS 'Private: what each process serves.';

CREATE FUNCTION sluice.has_room(s sluice.serving) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return not exists (select from sluice.stopped_worker w where w.name = s.worker)
       and not exists (select from sluice.health h where h.worker = s.worker and h.closed_at > now() - interval '15 seconds')
       and coalesce(sluice.worker_room(s.worker, now()) > 0, true)
       and s.concurrency > (
           select count(*) from sluice.claims c
           where c.process = s.process and exists (
               select from sluice.job j
               where j.id = c.job_id and j.ticket = c.ticket and j.state = 'running' and j.worker = s.worker offset 0));
end $$;

CREATE FUNCTION sluice.has_unfinished_job(tenant_name text, schedule_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.job j where j.tenant = tenant_name and j.schedule = schedule_name and j.finished_at is null);
end $$;

CREATE FUNCTION sluice.head_of_line(line_tenant text, line_key text, changed bigint, OUT job_id bigint, OUT hold text, OUT from_job bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    began    timestamptz := clock_timestamp();
    bookmark record;
    holder   record;
    first    record;
    slow     boolean;
begin
    select b.ctid, b.from_job into bookmark from sluice.line_bookmark b
    where b.tenant = line_tenant and b.order_key = line_key order by b.id desc limit 1;
    from_job := least(coalesce(bookmark.from_job, 0), changed);
    select j.id, j.hold into holder from sluice.job j
    where j.tenant = line_tenant and j.order_key = line_key and j.ended_as is null and j.has_turn and j.id >= from_job
    order by j.tenant, j.order_key, j.has_turn desc, j.id limit 1;
    select j.id, j.hold into first from sluice.job j
    where j.tenant = line_tenant and j.order_key = line_key and j.ended_as is null and not j.has_turn and j.id >= from_job
    order by j.tenant, j.order_key, j.has_turn desc, j.id limit 1;
    job_id := coalesce(holder.id, first.id);
    hold := case when holder.id is null then first.hold end;

    slow := clock_timestamp() - began > sluice.slow_search() / 4;
    if slow or from_job < bookmark.from_job then
        delete from sluice.line_bookmark b where b.ctid = bookmark.ctid;
        insert into sluice.line_bookmark (tenant, order_key, from_job)
        values (line_tenant, line_key, coalesce(least(holder.id, first.id), changed));
    end if;
end $$;

CREATE FUNCTION sluice.hear(current_ticket bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.pulled_attempt a set heard_at = clock_timestamp() where a.ticket = current_ticket;
end $$;

CREATE FUNCTION sluice.hear_sent() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    page bigint[] := array(select h.id from sluice.sent_heartbeat h order by h.id limit sluice.page_size());
begin
    with sent as (delete from sluice.sent_heartbeat h where h.id = any(page) returning h.ticket, h.at)
    update sluice.pulled_attempt a set heard_at = greatest(a.heard_at, (select max(s.at) from sent s where s.ticket = a.ticket))
    where a.ticket = any(array(select s.ticket from sent s));
    -- Another sweep may have heard this page first, so the rows deleted say nothing of what follows.
    return cardinality(page) = sluice.page_size();
end $$;

CREATE FUNCTION sluice.heartbeat(token text, progress jsonb DEFAULT NULL::jsonb, checkpoint jsonb DEFAULT NULL::jsonb) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a sluice.bearer := sluice.find_attempt(token);
begin
    if not sluice.keep_beat(a, token, progress, checkpoint) then
        return false;
    end if;
    perform sluice.send_heartbeat(a.ticket);
    return true;
end $$;

COMMENT ON FUNCTION sluice.heartbeat(token text, progress jsonb, checkpoint jsonb) IS 'Stores an attempt''s progress and checkpoint, if given. Returns false, and stores nothing, once the attempt is over.';

CREATE FUNCTION sluice.hold_attempt(token text, alone boolean) RETURNS sluice.bearer
    LANGUAGE plpgsql
    AS $$
begin
    return sluice.require_current(sluice.lock_attempt(sluice.find_attempt(token), alone));
end $$;

CREATE FUNCTION sluice.hold_for_slot(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.issue(array(
        select j.id from sluice.job j
        where j.id = any(ids) and j.state = 'queued' and j.step in ('route', 'run') and j.slot is null and j.due_at <= now()
        for no key update skip locked));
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

CREATE FUNCTION sluice.horizon() RETURNS timestamp with time zone
    LANGUAGE sql
    RETURN (clock_timestamp() + '00:00:05'::interval);

CREATE FUNCTION sluice.insert_debounced(requests sluice.request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    -- For each request, the place of the one whose job it gets.
    leaders integer[];
    edits   record;
    r       sluice.request;
    last    sluice.request;
    place   integer;
    waiting bigint;
    -- The places of the requests that take a free debounce key, and of all that need a job.
    takers  integer[] := '{}';
    fresh   integer[];
    added   record;
    hashes  bytea[];
    -- The places of the edits that go to another request's job.
    merged  integer[] := '{}';
begin
    drawn := array_fill(0::bigint, array[cardinality(requests)]);
    -- Keys are locked in the order of their hashes, so no two calls wait for each other.
    hashes := array(select distinct sluice.key_hash(q.tenant, q.capability, q.debounce_key) from unnest(requests) q where q.debounce_key is not null);
    insert into sluice.debounce as d (hash) select h from unnest(hashes) h order by h on conflict (hash) do update set job_id = d.job_id;

    -- A duplicate is no edit. The look-up comes after the locks, to see a rival that has just committed.
    select array_agg(case when q.debounce_key is not null and q.key is not null then sluice.job_with_key(sluice.key_hash(q.tenant, q.capability, q.key)) end
                     order by q.ordinality),
           array_agg((case when q.key is null then q.ordinality else q.first_use end)::integer order by q.ordinality)
    into ids, leaders
    from (select u.tenant, u.capability, u.key, u.debounce_key, u.ordinality, min(u.ordinality) over (partition by u.tenant, u.capability, u.key) as first_use
          from unnest(requests) with ordinality u) q;
    for edits in
        select sluice.key_hash(q.tenant, q.capability, q.debounce_key) as hash, array_agg(q.ordinality::integer order by q.ordinality) as places,
               min(q.max_wait) as max_wait
        from unnest(requests) with ordinality q
        where q.debounce_key is not null and leaders[q.ordinality] = q.ordinality and ids[q.ordinality] is null
        group by 1 order by 1
    loop
        last := requests[edits.places[cardinality(edits.places)]];
        last.max_wait := edits.max_wait;
        waiting := sluice.postpone(last, edits.hash);
        foreach place in array edits.places loop
            leaders[place] := edits.places[1];
            ids[place] := waiting;
        end loop;
        merged := merged || edits.places[1 + (waiting is null)::integer:];
        if waiting is null then
            r := requests[edits.places[1]];
            r.input := last.input;
            r.start_by := last.start_by;
            r.max_wait := last.max_wait;
            r.run_at := greatest(last.run_at, clock_timestamp() + least(last.wait, last.max_wait));
            r.after := nullif(array[sluice.job_ahead(edits.hash)], '{null}');
            r.after_ended := r.after is not null or null;
            requests[edits.places[1]] := r;
            takers := takers || edits.places[1];
        end if;
    end loop;

    fresh := array(select p from generate_subscripts(leaders, 1) p where leaders[p] = p and ids[p] is null order by p);
    if fresh <> '{}' then
        added := sluice.insert_jobs(array(select requests[p] from unnest(fresh) p), has_refs);
        for i in 1..cardinality(fresh) loop
            ids[fresh[i]] := (added.ids)[i];
            drawn[fresh[i]] := (added.drawn)[i];
        end loop;
    end if;
    foreach place in array takers loop
        r := requests[place];
        with keyed as (update sluice.job j set debounce_key = r.debounce_key where j.id = drawn[place] returning j.id, j.created_at),
        in_turn as (insert into sluice.dependency (child, parent) select k.id, unnest(r.after) from keyed k)
        update sluice.debounce d set job_id = k.id, latest = k.created_at + r.max_wait, ahead = r.after[1] from keyed k
        where d.hash = sluice.key_hash(r.tenant, r.capability, r.debounce_key);
    end loop;
    -- These were locked for duplicates alone.
    delete from sluice.debounce d where d.hash = any(hashes) and d.job_id is null;

    -- A duplicate follows the first request with its key, which may itself follow an earlier edit.
    ids := array(select ids[leaders[l]] from unnest(leaders) l);
    insert into sluice.merged_key (hash, job_id)
    select sluice.key_hash(q.tenant, q.capability, q.key), ids[q.ordinality] from unnest(requests) with ordinality q
    where q.key is not null and q.ordinality = any(merged) order by 1
    on conflict (hash) do update set job_id = excluded.job_id;
end $$;

CREATE FUNCTION sluice.insert_jobs(requests sluice.request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment   timestamptz := clock_timestamp();
    metered  text[] := array(
        select c.name from (select distinct r.capability from unnest(requests) r) c (name)
        where exists (select from sluice.metered_capability g where g.name = c.name offset 0));
    inserted integer;
begin
    loop
        drawn := array(select nextval('sluice.job_id_seq') from generate_series(1, cardinality(requests)));
        ids := drawn;
        -- Every call takes its keys in the order of their hashes, so no two wait for each other.
        insert into sluice.job (id, created_at, run_at, due_at, start_by, ticket, priority, has_parents, state, step, hold,
                                capability, tenant, key, key_hash, group_key, order_key, traceparent, tracestate, input, after_ended)
        overriding system value
        select r.id, moment, r.due_at, r.due_at, r.start_by, r.ticket, r.priority, r.hold is not distinct from 'parents',
               case when r.hold is null then 'queued' else 'held' end, case when r.hold is null then 'route' end, r.hold,
               r.capability, r.tenant, r.key, r.hash, r.group_key, r.order_key,
               (select sluice.session_traceparent()), (select sluice.session_tracestate()), r.input, r.after_ended
        from (select r.*, case when r.hold is null then sluice.next_ticket() end as ticket
              from (select r.*, drawn[r.ordinality] as id, coalesce(r.run_at, moment) as due_at,
                           sluice.key_hash(r.tenant, r.capability, r.key) as hash,
                           sluice.first_hold(cardinality(r.after) > 0 or r.after_refs is not null, r.order_key,
                                             r.capability = any(metered) and coalesce(r.run_at, moment) <= moment) as hold
                    from unnest(requests) with ordinality r offset 0) r offset 0) r
        order by r.hash, r.id
        on conflict (key_hash) where key_hash is not null do nothing;
        get diagnostics inserted = row_count;
        exit when inserted = cardinality(requests);

        -- The look-up is a statement of its own, to see a rival that has just committed.
        ids := array(
            select case when r.key is null then drawn[r.ordinality]
                        else (select j.id from sluice.job j where j.key_hash = sluice.key_hash(r.tenant, r.capability, r.key)) end
            from unnest(requests) with ordinality r order by r.ordinality);
        -- Start again if retention has taken a duplicate's job meanwhile, or if a rival has made it under
        -- a later id: a parent must be older than its children, or it could queue behind them for an order key.
        exit when not exists (select from unnest(ids, drawn) i (id, own) where i.id is null or has_refs and i.id > i.own);
        delete from sluice.job j where j.id = any(drawn);
    end loop;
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
                           when j.state = 'running' and sluice.has_advanced(j.id, j.attempts) then array[dead[array_position(ids, j.id)]]
                           else array_remove(j.crashes, dead[array_position(ids, j.id)]) || dead[array_position(ids, j.id)] end
        where j.id = any(ids)
          and (j.state = 'running' or j.step in ('recover', 'check') and (j.asked = j.ticket or not sluice.is_suspect(j.crashes)))
        returning j.id, j.crashes, j.reported)
    select array_agg(c.id) into looping from cut c where cardinality(c.crashes) >= 5 and not c.reported;
    if looping is not null then
        perform sluice.finish(array_agg(j.id), 'faulted', case when j.backend = sluice.pull_backend()
            then 'crash_loop: its worker went silent five times in a row while running it'
            else 'crash_loop: five nodes in a row died while running it' end)
        from sluice.job j where j.id = any(looping) group by j.backend;
    end if;
    perform sluice.issue(array(select unnest(ids) except select unnest(looping)));
end $$;

CREATE FUNCTION sluice.is_guarded(worker_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.stopped_worker w where w.name = worker_name)
        or exists (select from sluice.declared_limit l where l.worker = worker_name);
end $$;

CREATE FUNCTION sluice.is_hasty(timeout interval, terms integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return timeout < (select (t.spec -> 'timeout')::bigint / 1000 * interval '1 microsecond' from sluice.terms t where t.id = is_hasty.terms);
end $$;

CREATE FUNCTION sluice.is_late(start_by timestamp with time zone, attempts integer, misses integer, moment timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((start_by < moment) AND (attempts = misses));

CREATE FUNCTION sluice.is_needed_child(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.child c where c.child = job_id and exists (
        select from sluice.job p where p.id = c.parent and p.state <> 'succeeded' and coalesce(p.journal, p.assignment) = c.journal offset 0));
end $$;

CREATE FUNCTION sluice.is_plainly_valid(r sluice.request, largest integer) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((num_nonnulls((r).run_at, (r).start_by, (r).after, (r).after_refs, (r).group_key, (r).order_key) = 0) AND (((r).priority >= 1) AND ((r).priority <= 4)) AND (((length((r).capability) + length((r).tenant)) + COALESCE(length((r).key), 0)) <= 200) AND (LEAST(((r).capability COLLATE "C"), (r).tenant, (r).key) >= '!'::text) AND CASE WHEN (pg_column_size(((r).input #> '{}'::text[])) <= 1000) THEN (octet_length(((r).input)::text) <= largest) ELSE NULL::boolean END);

CREATE FUNCTION sluice.is_reviving(job bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.cascade k where k.parent = job and k.groups is not null);
end $$;

CREATE FUNCTION sluice.is_suspect(crashes text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (COALESCE(cardinality(crashes), 0) >= 3);

CREATE FUNCTION sluice.is_under_way(state text, interrupted boolean, reported boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((state = ANY (ARRAY['running'::text, 'awaiting'::text])) OR interrupted) AND (NOT reported));

CREATE FUNCTION sluice.is_within(capability text, tenant text, capabilities text[], tenants text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((capabilities IS NULL) OR (capability = ANY (capabilities))) AND ((tenants IS NULL) OR (tenant = ANY (tenants))));

CREATE FUNCTION sluice.issue(ids bigint[], chosen text DEFAULT NULL::text, offer boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    tickets sluice.ticket[];
    topics  text[];
    stopped text[];
    probes  bigint[] := '{}';
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(ids) and j.ticket is not null));
    stopped := array(select w.name from sluice.stopped_worker w);
    if stopped <> '{}' then
        probes := array(select h.probe_job from sluice.health h where h.worker = any(stopped) and h.prober is not null and h.probe_job is not null);
    end if;

    with moved as (
        update sluice.job j
        set held_version = null,
            (slot, step, ticket, hold, state) = (
                select case when n.step = 'run' and w.stopped then null when offer then 'offered' else j.slot end, n.step,
                       case when n.step is not null then sluice.next_ticket() end,
                       case when n.step is null then 'limit' end,
                       case when n.step is null then 'held' when j.state = 'awaiting' then j.state else 'queued' end
                from (select (j.terms is not null or chosen is not null) and j.id <> all(probes)
                             and case when j.terms is null then chosen else j.worker end = any(stopped) as stopped) w,
                lateral (select case
                    when j.terms is not null and sluice.has_lost_its_worker(j.id) then 'expire'
                    when j.state = 'awaiting' or j.reported then 'check'
                    when j.interrupted then 'recover'
                    when w.stopped then 'run'
                    when not offer and j.slot is null and exists (select from sluice.metered_capability g where g.name = j.capability offset 0)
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
    -- A job with a slot goes ahead of those that have yet to join the line, by
    -- being due a century early, and a probe goes ahead of all. Fair turns go in the order of their release.
    select array_agg((m.ticket, m.queue,
               case when f.fair or m.id = any(probes) then 1 else m.priority end,
               case when m.id = any(probes) then moment - interval '1752000 hours'
                    when f.fair then moment - interval '876000 hours' + m.priority * interval '1 microsecond'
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
    perform sluice.wake(topic, false) from (
        select sluice.lane_topic(t.queue, t.priority, min(t.due_at))
        from unnest(tickets) t where t.due_at <= moment group by t.queue, t.priority
        union all select unnest(topics)) w (topic);
end $$;

CREATE FUNCTION sluice.job_ahead(key_hash bytea) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
begin
    return (select max(o.id) from sluice.debounce d
            cross join lateral (select j.id, j.state from sluice.job j where j.id = any(array[d.job_id, d.ahead]) for key share) o
            where d.hash = job_ahead.key_hash and o.state not in ('succeeded', 'faulted', 'cancelled'));
end $$;

CREATE FUNCTION sluice.job_with_key(key_hash bytea) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((select j.id from sluice.job j where j.key_hash = job_with_key.key_hash),
                    (select (select j.id from sluice.job j where j.id = m.job_id) from sluice.merged_key m where m.hash = job_with_key.key_hash));
end $$;

CREATE FUNCTION sluice."join"(token text, name text, timeout interval DEFAULT NULL::interval, suspend boolean DEFAULT true) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET enable_sort TO 'off'
    AS $$
declare
    a    sluice.bearer := sluice.hold_attempt(token, alone => true);
    s    sluice.step := sluice.find_group(a, name);
    open integer;
begin
    if s.finished_at is null then
        open := case when sluice.is_reviving(a.job) then 0 else (sluice.next_open_child(s, 0, 4 * sluice.page_size())).place end;
        s.due_at := coalesce(s.due_at, sluice.time_after('timeout', nullif(timeout, '0')));
        if open is null or s.due_at <= clock_timestamp() then
            s := sluice.finish_step(s, late => open is not null);
        else
            update sluice.step k set due_at = s.due_at where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name);
        end if;
    end if;
    return sluice.await_step(a, s, suspend);
end $$;

COMMENT ON FUNCTION sluice."join"(token text, name text, timeout interval, suspend boolean) IS 'Answers done once all of a group of children are final, or timed_out. While neither is so it ends the attempt, and answers suspended.';

CREATE FUNCTION sluice.journal_of(job bigint) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select coalesce(j.journal, j.assignment) from sluice.job j where j.id = job);
end $$;

CREATE FUNCTION sluice.journal_to_resume(job bigint) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
declare
    replayed_at timestamptz;
begin
    if not exists (select from sluice.job j where j.id = job and j.journal is null and j.assignment > 1) then
        return sluice.journal_of(job);
    end if;
    replayed_at := (select max(e.at) from sluice.event e where e.job_id = job and e.type = 'replayed');
    return coalesce(greatest(
        (select max(s.journal) from sluice.step s where s.job_id = job and s.journal > 0 and s.created_at > coalesce(replayed_at, '-infinity')),
        (select c.journal from sluice.checkpoint c where c.job_id = job and (replayed_at is null or c.journal = sluice.journal_of(job)))),
        sluice.journal_of(job));
end $$;

CREATE FUNCTION sluice.keep_beat(a sluice.bearer, token text, progress jsonb, checkpoint jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
        insert into sluice.progress as p values (a.job, a.assignment, sluice.redact(sluice.check_progress(progress), token))
        on conflict on constraint progress_pkey do update set assignment = excluded.assignment, progress = excluded.progress
        where (p.assignment, p.progress) <> (excluded.assignment, excluded.progress);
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

CREATE FUNCTION sluice.keep_on_backend(claimant integer, ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    kept bigint[] := array(
        select t.id from sluice.takers t where t.id = any(ids) and t.owners <> '{}' and claimant <> all(t.owners));
begin
    update sluice.job j
    set due_at = clock_timestamp() + (0.1 + random()) * interval '1 second', slot = nullif(j.slot, 'offered')
    where j.id = any(kept);
    perform sluice.issue(kept);
    return kept;
end $$;

CREATE FUNCTION sluice.keep_report(report sluice.outside_report, at_once boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    job record;
begin
    insert into sluice.outside_report select report.*;
    update sluice.job j set reported = true, due_at = least(j.due_at, clock_timestamp()) where j.id = report.job_id returning j.state, j.backend into job;
    if job.state <> 'running' then
        perform sluice.issue(array[report.job_id]);
    elsif at_once or job.backend = sluice.pull_backend() then
        perform sluice.send_to_check(array[report.job_id]);
    end if;
end $$;

CREATE FUNCTION sluice.keep_step(a sluice.bearer, name text, result jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION sluice.kept(job bigint) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION sluice.kept_bytes(job bigint) RETURNS bigint
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    number integer := sluice.journal_of(job);
begin
    return coalesce((select s.bytes + 100 * s.place from sluice.step s where s.job_id = job and s.journal = number order by s.place desc limit 1), 0)::bigint
         + coalesce((select s.bytes from sluice.sent_signal s where s.job_id = job order by s.place desc limit 1), 0)
         + coalesce((select octet_length(c.checkpoint::text) from sluice.checkpoint c where c.job_id = job and c.journal = number), 0);
end $$;

CREATE FUNCTION sluice.key_hash(tenant text, capability text, key text) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN CASE WHEN (key IS NOT NULL) THEN sha256(convert_to((jsonb_build_array(tenant, capability, key))::text, 'UTF8'::name)) ELSE NULL::bytea END;

CREATE FUNCTION sluice.knows_token(token text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (sluice.find_reporter(token)).status <> 'unknown';
end $$;

CREATE FUNCTION sluice.lane_topic(queue text, priority integer, due_at timestamp with time zone) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat_ws(' '::text, queue, priority, ((EXTRACT(epoch FROM due_at) * '1000000'::numeric))::bigint);

CREATE FUNCTION sluice.last_bookmarked() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select b.capability from sluice.limit_bookmark b order by b.capability desc, b.id desc limit 1);
end $$;

CREATE FUNCTION sluice.last_five(items anyarray, item anyelement) RETURNS anyarray
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return (array_prepend(item, array_remove(items, item)))[:5];
end $$;

CREATE SEQUENCE sluice.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE sluice.river_job_id_seq OWNED BY sluice.river_job.id;

CREATE FUNCTION sluice.last_ticket() RETURNS bigint
    LANGUAGE sql
    RETURN COALESCE(pg_sequence_last_value('sluice.river_job_id_seq'::regclass), (0)::bigint);

CREATE FUNCTION sluice.latest(capability_name text, of_setting text) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select x.value from sluice.declaration x
    where (x.kind, x.name, x.setting) = ('capability', capability_name, of_setting) and x.value <> '""' order by x.declarer desc limit 1
$$;

CREATE FUNCTION sluice.lenient_deadline(job bigint, grace interval, since timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return (select greatest(sluice.deadline_of(j.id), case when j.started_at < since then since + least(grace, interval '30 seconds') end)
            from sluice.job j where j.id = job);
end $$;

CREATE TABLE sluice.limit_bookmark (
    capability text NOT NULL,
    id bigint NOT NULL,
    slotted bigint[] NOT NULL,
    held_from timestamp with time zone NOT NULL,
    searched_at timestamp with time zone NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);

COMMENT ON TABLE sluice.limit_bookmark IS 'Private: a limited capability''s held and slotted jobs, while they are slow to find.';

CREATE FUNCTION sluice.limit_bookmark_of(capability_name text) RETURNS SETOF sluice.limit_bookmark
    LANGUAGE sql STABLE
    AS $$
    select * from sluice.limit_bookmark b where b.capability = capability_name order by b.id desc limit 1
$$;

CREATE FUNCTION sluice.line_is_busy(tenant_name text, line text, quartz_job_id bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    perform from sluice.quartz_job q where q.id = quartz_job_id for no key update skip locked;
    return quartz_job_id is not null and not found
        or exists (select from sluice.job j where j.tenant = tenant_name and j.order_key = line and j.ended_as is null);
end $$;

CREATE FUNCTION sluice.lineage(node_name text, offers jsonb, capabilities jsonb, schedules jsonb) RETURNS text[]
    LANGUAGE sql STABLE
    AS $$
    select array(
        select 'worker ' || (o ->> 'worker') from jsonb_array_elements(offers) o
        union select concat_ws(' ', 'schedule', s -> 'tenant', s -> 'name') from jsonb_array_elements(schedules) s
        union select 'capability ' || (c ->> 'name') from jsonb_array_elements(capabilities) c where offers = '[]'
        union select sluice.node_mark(node_name) where offers = '[]')
$$;

CREATE FUNCTION sluice.link_jobs(requests sluice.request[], places jsonb, ids bigint[], drawn bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    missing record;
begin
    -- The lock keeps retention away from the parents, and blocks nothing else.
    with link as (
        select l.*, (select true from sluice.job j where j.id = l.parent and j.id < l.child for key share) as found
        from (select distinct r.ordinality as place, ids[r.ordinality] as child, p.parent
              from unnest(requests) with ordinality r,
                   lateral (select unnest(r.after) union all select ids[(places -> unnest(r.after_refs))::integer]) p (parent)
              where ids[r.ordinality] = drawn[r.ordinality]) l),
    added as (insert into sluice.dependency (child, parent) select l.child, l.parent from link l where l.found)
    select l.place, l.parent into missing from link l where l.found is null order by l.place limit 1;
    if found then
        raise invalid_parameter_value using message = format('jobs[%s]: %s', missing.place - 1, sluice.missing_parent(missing.parent));
    end if;
end $$;

CREATE FUNCTION sluice.links_from(child_id bigint, parent_id bigint) RETURNS TABLE(address tid, parent bigint, status text)
    LANGUAGE sql STABLE
    AS $$
    select d.ctid, d.parent, d.status from sluice.dependency d
    where (d.child, d.parent) >= (child_id, parent_id) and d.child <= child_id order by d.child, d.parent offset 0
$$;

CREATE FUNCTION sluice.listening_since(by_process integer) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select greatest(p.started_at, p.steady_since, sluice.up_since())
            from sluice.process p where p.id = by_process and p.renewed_at >= now() - least(p.lease / 2, interval '2 seconds'));
end $$;

CREATE FUNCTION sluice.lock_attempt(a sluice.bearer, alone boolean) RETURNS sluice.bearer
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION sluice.lock_waiting(a sluice.bearer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    perform from sluice.job j
    where j.id = a.job and j.attempts = a.attempt and j.yielded = a.attempt and j.yielded_as = 'signal'
      and j.state in ('queued', 'held') and j.terms is not null and not j.reported for no key update;
    return found;
end $$;

CREATE FUNCTION sluice.look_at_timetable(conditions text[], OUT seconds double precision, OUT due text[]) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    seconds := extract(epoch from least(
        now() + interval '1 minute',
        (select now() from sluice.timetable where state = 'active' and next_fire_at is null
         order by plan_after limit 1),
        (select due_at from sluice.timetable where due_at is not null and condition is null
         order by due_at limit 1)) - now());
    due := array(
        select c from unnest(conditions) c
        where (select due_at from sluice.timetable where due_at is not null and condition = c
               order by due_at limit 1) <= now());
end $$;

CREATE FUNCTION sluice.mark_declared(name text, tenant text) RETURNS void
    LANGUAGE sql
    AS $$
    update sluice.timetable t set declared_at = now() where t.tenant = mark_declared.tenant and t.name = mark_declared.name;
$$;

CREATE FUNCTION sluice.mark_under_way(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.job j set slot = 'taken'
    where j.id = any(array(select k.id from sluice.job k
                           where k.id = any(ids) and k.slot is null and (k.state in ('running', 'awaiting') or k.interrupted)
                           for no key update skip locked));
    return array(select j.id from sluice.job j where j.id = any(ids) and j.slot is null and (j.state in ('running', 'awaiting') or j.interrupted));
end $$;

CREATE FUNCTION sluice.max_depth() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 1000;

CREATE FUNCTION sluice.may_start_at_once(on_worker text, capabilities text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if not pg_try_advisory_xact_lock_shared(1397511491, 0) then
        return false;
    end if;
    return not sluice.is_guarded(on_worker) and not exists (
        select from sluice.capability c
        where c.name = any(capabilities) and exists (select from sluice.metered_capability m where m.name = c.name offset 0)
          and not exists (select from sluice.capability k where k.name = c.name for no key update skip locked));
end $$;

CREATE FUNCTION sluice.microseconds(period interval) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN ((EXTRACT(epoch FROM period) * '1000000'::numeric))::bigint;

CREATE FUNCTION sluice.missing_parent(id bigint) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('after names job %s, which does not exist: enqueue a parent before its children'::text, COALESCE((id)::text, 'null'::text));

CREATE FUNCTION sluice.movable_jobs() RETURNS TABLE(kind text, job_id bigint, capability text, attempts integer, node text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_column
begin
    return query
    with live as materialized (
        select n.process, n.name from sluice.nodes n where n.live and not n.draining),
    served as materialized (
        select s.process, s.capability, s.worker, sluice.has_room(s) as room,
               exists (select from sluice.stopped_worker w where w.name = s.worker) as stopped
        from sluice.serving s where s.process in (select process from live)),
    ticketed as materialized (
        select j.id, j.state, j.step, j.started_at, j.terms, t.queue, t.claimant
        from (select h.id, (h.args -> 'job')::bigint as job_id, h.queue, null::integer as claimant
              from unnest(sluice.due_queues()) q (name), lateral (
                  select d.id, d.args, d.queue from sluice.due_tickets d where d.queue = q.name order by d.priority, d.due_at, d.id limit 1) h
              union all
              select c.ticket, c.job_id, null, c.process from sluice.claims c) t
        cross join lateral (select j.id, j.state, j.step, j.started_at, j.terms from sluice.job j
                            where j.id = t.job_id and j.ticket = t.id offset 0) j),
    -- The first and the last unfinished jobs of each capability that is served.
    names as (select distinct s.capability as name from served s),
    sample as materialized (
        select distinct j.id, j.state, j.hold, j.due_at, j.ticket
        from names n, (select greatest(2000 / greatest(count(*), 1), 10) as jobs from names) share, lateral (
            (select j.id, j.state, j.hold, j.due_at, j.ticket from sluice.job j
             where j.finished_at is null and j.capability between n.name and n.name order by j.capability, j.id limit share.jobs)
            union all
            (select j.id, j.state, j.hold, j.due_at, j.ticket from sluice.job j
             where j.finished_at is null and j.capability between n.name and n.name order by j.capability desc, j.id desc limit share.jobs)) j),
    movable (kind, id, process) as (
        select case when t.claimant is null then 'unclaimed' else 'unstarted' end, t.id, t.claimant
        from ticketed t
        where t.state <> 'running' and case
            when t.step in ('expire', 'join') then t.claimant is null or t.claimant in (select process from live)
            when t.claimant is not null and t.step in ('check', 'recover') then false -- It may be asking the backend.
            else exists (
                select from sluice.takers k join served s on s.capability = k.capability and s.process = any(k.processes) and s.worker = any(k.live)
                where k.id = t.id and s.process = coalesce(t.claimant, s.process) and case t.step
                    when 'route' then s.room
                    when 'run' then s.room and (t.claimant is not null or t.queue = sluice.queue('run', s.worker))
                    else not s.stopped end) end
        union all
        select 'unsettled', t.id, t.claimant
        from ticketed t left join sluice.process p on p.id = t.claimant
        where t.claimant is not null and (p.id is null or p.renewed_at + 2 * p.lease < now() or t.state in ('running', 'awaiting')
              and sluice.deadline_of(t.id) < now())
        union all
        select 'unreleased', h.id, null
        from names n, lateral (
            select j.id from sluice.job j where j.hold = 'limit' and j.capability = n.name order by j.priority, j.due_at, j.id limit 1) h
        where sluice.owes_slot(n.name)
        union all
        select 'unreleased', s.id, null from sample s
        where case s.hold
            when 'unserved' then (select k.live <> '{}' from sluice.takers k where k.id = s.id)
            when 'limit' then false
            else s.state = 'held' and not exists (
                select from sluice.job b where b.id = (select k.blocked_by from sluice.blocker k where k.id = s.id) and b.ended_as is null) end
        union all
        select 'unqueued', s.id, null from sample s
        where s.state in ('queued', 'awaiting') and s.due_at < now()
          and (select t.due from sluice.tickets t where t.id = s.ticket) is not true
          and (s.ticket is null or s.ticket not in (select c.ticket from sluice.claims c)))
    select m.kind, m.id, j.capability, j.attempts, coalesce((select p.node from sluice.process p where p.id = m.process), '')
    from movable m, lateral (select j.capability, j.attempts from sluice.job j where j.id = m.id offset 0) j
    where exists (select from live);
end $$;

COMMENT ON FUNCTION sluice.movable_jobs() IS 'Private: for the doctor, a sample of the jobs that nothing should be holding back.';

CREATE FUNCTION sluice.never() RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    RETURN '9999-12-31 00:00:00+00'::timestamp with time zone;

CREATE FUNCTION sluice.next_capabilities(OUT names text[], OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    few     constant integer := 8;
    most    constant integer := 25;
    c       sluice.release_cursor;
    held    text[];
    reached text;
    began   timestamptz := clock_timestamp();
    pause   interval;
begin
    select * into c from sluice.release_cursor;
    if began not between c.search_at - interval '600 milliseconds' and c.search_at then
        held := sluice.search_capabilities(c.searched_to);
        pause := case when cardinality(held) > few or c.searched_to <> '' then '100 milliseconds' else sluice.search_pause(began) end;
        reached := held[sluice.page_size()];
        names := array(select n from unnest(held) n
                       where not exists (select from sluice.paused_capability p where p.name = n offset 0)
                          or exists (select from sluice.capability k where k.name = n and k.adopted_to is not null offset 0));
        delete from sluice.waiting_capability w where w.ctid = any(array(
            select k.ctid from sluice.waiting_capability k
            where k.name > c.searched_to and k.name <= coalesce(reached, k.name) and k.name <> all(names) limit sluice.page_size()));
        if pause < '20 milliseconds' then
            more := false;
            return;
        end if;
        insert into sluice.waiting_capability (name)
        select n from unnest(names) n where not exists (select from sluice.waiting_capability w where w.name = n offset 0);
        update sluice.release_cursor set searched_to = coalesce(reached, ''), search_at = clock_timestamp() + pause;
    end if;

    names := array(select distinct w.name from sluice.waiting_capability w where w.name > c.capability order by w.name limit most + 1);
    more := cardinality(names) > most;
    names := names[:most];
    if more or c.capability <> '' then
        update sluice.release_cursor set capability = case when more then names[most] else '' end;
    end if;
end $$;

CREATE FUNCTION sluice.next_cursors(queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[]) RETURNS TABLE(due_at timestamp with time zone, id bigint, due boolean)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    latest timestamptz := now() - interval '100 milliseconds';
begin
    return query
    select least(h.due_at, latest), case when h.due_at <= latest then h.id else 0 end, h.id is not null
    from unnest(queues, priorities, times, ids) l (queue, priority, due_at, id)
    left join lateral (
        select t.due_at, t.id from sluice.due_tickets t
        where t.queue = l.queue and t.priority = l.priority and (t.due_at, t.id) >= (l.due_at, l.id)
        order by t.due_at, t.id limit 1) h on true;
end $$;

CREATE FUNCTION sluice.next_open_child(s sluice.step, first integer, reach integer, OUT place integer, OUT child bigint) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
begin
    select c.place, c.child into place, child from sluice.child c
    where (c.parent, c.journal, c.step) = (s.job_id, s.journal, s.name) and c.place >= first
      and (c.place >= first + reach or exists (select from sluice.job j where j.id = c.child and j.ended_as is null offset 0))
    order by c.place limit 1;
end $$;

CREATE FUNCTION sluice.next_signal(s sluice.step) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
declare
    names text[] := sluice.signals_of(s);
begin
    return (select k.place from sluice.sent_signal k
            where k.job_id = s.job_id and k.name = any(names) and k.sent_at <= coalesce(s.due_at, 'infinity')
              and (k.taken_at is null or k.journal <> s.journal and k.taken_at > (
                  select coalesce(max(e.at), '-infinity') from sluice.event e where e.job_id = s.job_id and e.type = 'replayed'))
            order by k.place limit 1);
end $$;

CREATE FUNCTION sluice.next_ticket() RETURNS bigint
    LANGUAGE sql
    RETURN nextval('sluice.river_job_id_seq'::regclass);

CREATE FUNCTION sluice.node_mark(node_name text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN ('node '::text || regexp_replace(node_name, '(-[b-df-hj-np-tv-xz24-9]{6,10})?-[b-df-hj-np-tv-xz24-9]{5}$'::text, ''::text));

CREATE FUNCTION sluice.note_late_report(report sluice.outside_report) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.event (job_id, type, reason, detail)
    select report.job_id, 'stale', 'a report came after its assignment was decided', d.detail
    from jsonb_build_object('assignment', report.assignment, 'outcome', report.outcome, 'output', report.output, 'reason', report.reason) d (detail)
    where (select count(*) < 10 and not coalesce(bool_or(e.detail = d.detail), false)
           from sluice.event e where e.job_id = report.job_id and e.type = 'stale' and e.detail -> 'assignment' = d.detail -> 'assignment');
end $$;

CREATE FUNCTION sluice.offer_slots(capability_name text, page integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    -- Each pass counts the offers, so they are kept to this many. It leaves the nodes plenty to claim.
    most_offers constant integer := 5000;
    c        sluice.capability;
    adopted  integer := 0;
    capacity bigint;
    room     bigint := most_offers;
    slotted  bigint;
    ids      bigint[];
    turn_to  text;
    bookmark sluice.limit_bookmark;
begin
    select * into c from sluice.capability k where k.name = capability_name;
    if c.unmarked <> '{}' or c.adopted_to is not null or not c.limited then
        select * into c from sluice.capability k where k.name = capability_name for no key update;
        delete from sluice.limit_bookmark b where b.capability = c.name;
    end if;
    if c.unmarked <> '{}' then
        c.unmarked := sluice.mark_under_way(c.unmarked);
        update sluice.capability k set unmarked = c.unmarked where k.name = c.name and k.unmarked <> c.unmarked;
    end if;
    if c.adopted_to is not null then
        adopted := sluice.adopt_backlog(c, page)::integer;
        select * into c from sluice.capability k where k.name = capability_name;
    end if;
    if c.adopted_to = 0 or exists (select from sluice.paused_capability p where p.name = capability_name) then
        return adopted;
    end if;

    if c.limited then
        capacity := case when c.fair then sluice.capacity(c.name) end;
        select least(c.concurrency - count(*),
                     least(most_offers, sluice.starts_left(c, clock_timestamp())) - count(*) filter (where j.slot = 'offered'),
                     2 * capacity - count(*) filter (where j.state <> 'awaiting')), count(*)
        into room, slotted from sluice.slotted_jobs(c.name, c.unmarked) j;
    end if;
    if room <= 0 then
        return adopted;
    elsif c.limited and c.unmarked = '{}' and c.adopted_to is null then
        bookmark := sluice.renew_limit_bookmark(c, slotted);
    end if;
    if c.fair or c.per_tenant is not null then
        select * into ids, turn_to from sluice.choose_by_tenant(c, least(room, page), room >= 1000, capacity);
    else
        ids := array(
            select h.id from generate_series(1, 4) p cross join lateral (
                select j.id from sluice.job j
                where j.hold = 'limit' and j.capability = capability_name and j.priority = p::smallint
                  and j.due_at >= coalesce(bookmark.held_from, '-infinity')
                order by j.capability, j.priority, j.due_at, j.id for no key update skip locked) h
            limit least(room, page));
    end if;
    if bookmark.capability is not null then
        perform sluice.store_limit_bookmark(bookmark, ids);
    end if;
    perform sluice.issue(ids, offer => coalesce(c.limited, false));
    if turn_to <> c.last_tenant then
        update sluice.capability k set last_tenant = turn_to where k.name = c.name;
    end if;
    return adopted + cardinality(ids);
end $$;

CREATE FUNCTION sluice.open_jobs_from(capability_name text, job_id bigint) RETURNS TABLE(id bigint, tenant text, priority smallint, due_at timestamp with time zone, queued boolean, uncounted boolean)
    LANGUAGE sql STABLE
    AS $$
    select j.id, j.tenant, j.priority, j.due_at, j.state = 'queued', j.slot is null and (j.state in ('running', 'awaiting') or j.interrupted)
    from sluice.job j
    where j.finished_at is null and (j.capability, j.id) >= (capability_name, job_id) and j.capability <= capability_name
    order by j.capability, j.id
$$;

CREATE FUNCTION sluice.open_step(a sluice.bearer, step_name text, step_kind text, step_result jsonb DEFAULT NULL::jsonb, due timestamp with time zone DEFAULT NULL::timestamp with time zone, awaited text[] DEFAULT NULL::text[]) RETURNS sluice.step
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION sluice.open_transactions() RETURNS bigint[]
    LANGUAGE sql STABLE
    RETURN ARRAY(SELECT ((pg_snapshot_xip(pg_current_snapshot()))::text)::bigint AS pg_snapshot_xip UNION ALL SELECT (((x.x)::text)::bigint + generate_series(0, (age((x.x)::xid) - 1))) FROM pg_snapshot_xmax(pg_current_snapshot()) x(x));

CREATE FUNCTION sluice.owes_slot(capability_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
declare
    c sluice.capability;
begin
    select * into c from sluice.capability k where k.name = capability_name;
    return not exists (select from sluice.paused_capability p where p.name = capability_name) and (
        select least(1, c.concurrency - count(*), sluice.starts_left(c, now()) - count(*) filter (where j.slot = 'offered'),
                     case when c.fair or c.per_tenant is not null then 1 - count(*) end) > 0
        from sluice.job j where j.capability = capability_name and j.slot is not null);
end $$;

CREATE FUNCTION sluice.page_size() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 250;

CREATE FUNCTION sluice.pause(capability text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_name('capability', capability);
    insert into sluice.paused_capability (name) values (capability) on conflict do nothing;
    if not found then
        return false;
    end if;
    perform sluice.record_act('pause', 'capability', capability);
    return true;
end $$;

COMMENT ON FUNCTION sluice.pause(capability text) IS 'Starts no more of a capability''s attempts. Returns whether anything changed.';

CREATE FUNCTION sluice.pause_schedule(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s record;
begin
    select t.id, t.tenant, t.paused into s from sluice.timetable t
    where t.tenant = coalesce(pause_schedule.tenant, 'default') and t.name = pause_schedule.name
    for no key update;
    if not found then
        return false;
    end if;
    update sluice.timetable t set version = t.version + 1, paused = true where t.id = s.id;
    perform sluice.record_act('pause_schedule', 'schedule', name, s.tenant) where not s.paused;
    return true;
end $$;

COMMENT ON FUNCTION sluice.pause_schedule(name text, tenant text) IS 'Stops a schedule from firing. Returns whether there is one.';

CREATE FUNCTION sluice.pause_worker(worker text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_worker(worker), sluice.wake('catalogue', false);
    insert into sluice.paused_worker (name) values (worker) on conflict do nothing;
    if not found then
        return false;
    end if;
    perform sluice.record_act('pause_worker', 'worker', worker);
    return true;
end $$;

COMMENT ON FUNCTION sluice.pause_worker(worker text) IS 'Takes a worker out of service: its jobs wait or go to another. Returns whether anything changed.';

CREATE FUNCTION sluice.place_to_redo(job bigint, number integer, from_step text, afresh boolean) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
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

CREATE FUNCTION sluice.plan_replay(job_id bigint, from_step text DEFAULT NULL::text, afresh boolean DEFAULT false) RETURNS jsonb
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
    number   integer;
    first    integer;
    reopened text[];
begin
    if not exists (select from sluice.job j where j.id = job_id and j.state in ('faulted', 'cancelled')) then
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

COMMENT ON FUNCTION sluice.plan_replay(job_id bigint, from_step text, afresh boolean) IS 'Says which steps a replay would keep, resume and redo, what becomes of the checkpoint, and how many children it would cancel. Null if the job is neither faulted nor cancelled.';

CREATE FUNCTION sluice.postpone(r sluice.request, key_hash bytea) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
declare
    held sluice.debounce;
    job  record;
    due  timestamptz;
begin
    select * into held from sluice.debounce d where d.hash = postpone.key_hash;

    -- An overdue job that a node has claimed is left to start, or a stream of edits could keep it locked for ever.
    select j.id, j.created_at, j.run_at, j.start_by, j.state = 'queued' or j.hold = 'limit' as in_line into job from sluice.job j
    where j.id = held.job_id and j.attempts = 0 and j.ended_as is null
      and case when held.latest < clock_timestamp() and j.step in ('route', 'run')
               then exists (select from sluice.tickets t where t.id = j.ticket offset 0) else true end
    for no key update;
    if not found then
        return null;
    end if;

    update sluice.debounce d set latest = job.created_at + r.max_wait
    where d.hash = held.hash and job.created_at + r.max_wait < coalesce(d.latest, 'infinity');
    due := greatest(r.run_at, least(clock_timestamp() + r.wait, held.latest, job.created_at + r.max_wait));
    if due = job.run_at then
        update sluice.job j set input = r.input, start_by = r.start_by where j.id = job.id;
    else
        update sluice.job j set input = r.input, start_by = r.start_by, run_at = due, due_at = due, slot = null where j.id = job.id;
        perform sluice.issue(array[job.id]) where job.in_line;
    end if;
    if r.start_by is distinct from job.start_by then
        delete from sluice.start_deadline d where (d.start_by, d.job_id) = (job.start_by, job.id);
        perform sluice.watch_deadlines(array[job.id]);
    end if;
    return job.id;
end $$;

CREATE FUNCTION sluice.probe(worker text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_worker(worker);
    if not exists (select from sluice.health h where h.worker = probe.worker and h.waits_until > now()) then
        return false;
    end if;
    insert into sluice.probe_request values (probe.worker) on conflict do nothing;
    perform sluice.record_act('probe', 'worker', worker) where found;
    perform sluice.wake('catalogue', false);
    return true;
end $$;

COMMENT ON FUNCTION sluice.probe(worker text) IS 'Has the next waiting job try a worker whose breaker is open, at once. Returns false if it is not open.';

CREATE FUNCTION sluice.probe_state(h sluice.health, by_process integer) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return case
        when h.waits_until > now() is not true then null
        -- The probe is over and has told nothing: it was cancelled or interrupted, or its answer was lost with its node.
        when h.prober is null and exists (
            select from sluice.job j
            where j.id = h.probe_job and (j.state in ('cancelled', 'succeeded') or j.state = 'queued' and j.terms is not null)) then 'due'
        when h.probing_until between now() and now() + interval '1 minute'
            then case when h.prober = by_process then case when h.probe_job is null then 'fresh' else 'queued' end end
        when h.next_probe_at not between now() and now() + interval '1 minute'
             or exists (select from sluice.probe_request r where r.worker = h.worker) then 'due'
        when cardinality(h.missed_jobs) < 5 or cardinality(h.missed_tenants) < 5 then 'early' end;
end $$;

CREATE FUNCTION sluice.proceed(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with ordered as (
        update sluice.job j set hold = 'order'
        where j.id = any(ids) and j.order_key is not null
        returning j.id, j.tenant, j.order_key)
    insert into sluice.changed_order_key (tenant, order_key, job_id) select o.tenant, o.order_key, min(o.id) from ordered o group by 1, 2;
    perform sluice.issue(array(select j.id from sluice.job j where j.id = any(ids) and j.order_key is null));
end $$;

CREATE FUNCTION sluice.proceed_if_met(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    few   constant integer := 16;
    reach integer := greatest(few, 8 * sluice.page_size() / greatest(1, cardinality(ids)));
    ready bigint[] := '{}';
    job   record;
begin
    for job in
        select j.id, l.address, l.parent, l.status, l.place from sluice.job j
        left join lateral (
            select * from (select k.*, row_number() over () as place from sluice.links_from(j.id, coalesce(j.met_to, 0)) k) l
            where l.status <> 'met' or l.place > reach limit 1) l on true
        where j.id = any(ids) and j.hold = 'parents'
    loop
        if job.parent is null then
            ready := ready || job.id;
        elsif job.place > few then
            update sluice.job j set met_to = job.parent where j.id = job.id;
            update sluice.dependency d set status = 'new' where d.ctid = job.address and job.status = 'met';
        end if;
    end loop;
    if ready <> '{}' then
        perform sluice.proceed(ready);
    end if;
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
    perform sluice.wake(sluice.lane_topic(t.queue, t.priority, min(t.due_at)), false)
    from (select r.queue, r.priority, r.scheduled_at as due_at from sluice.river_job r where r.id = any(ids) offset 0) t
    where t.due_at <= clock_timestamp() group by t.queue, t.priority;
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.prune_claims(by_process integer, after_id bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    last_id bigint;
begin
    with page as (
        select c.* from (select c.ctid as address, c.id, c.jobs, c.tickets, sum(cardinality(c.jobs)) over (order by c.id) as entries
                         from sluice.claim c where c.process = by_process and c.id > after_id and c.args is null order by c.id limit 1000) c
        where c.entries <= 10000),
    looked as materialized (
        select p.address, p.id, p.entries, cardinality(p.jobs) as size, l.jobs, l.tickets
        from page p, lateral (select array_agg(u.job) as jobs, array_agg(u.ticket) as tickets from unnest(p.jobs, p.tickets) u (job, ticket)
                              where exists (select from sluice.node_ticket n where n.job = u.job and n.ticket = u.ticket offset 0)) l),
    deleted as (delete from sluice.claim c where c.ctid = any(array(select l.address from looked l where l.jobs is null))),
    shortened as (
        update sluice.claim c set (jobs, tickets) = (select l.jobs, l.tickets from looked l where l.id = c.id)
        where c.ctid = any(array(select l.address from looked l where cardinality(l.jobs) < l.size)))
    select max(l.id) into last_id from looked l having count(*) = 1000 or max(l.entries) > 9000;
    return last_id;
end $$;

CREATE FUNCTION sluice.publish_offers(served sluice.serving[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    published integer;
begin
    with wanted as materialized (
        select s.worker, s.capability, s.backend, s.priority,
               exists (select from sluice.offer o where (o.worker, o.capability) = (s.worker, s.capability) for no key update skip locked)
                   or not exists (select from sluice.offer o where (o.worker, o.capability) = (s.worker, s.capability) offset 0) as free
        from unnest(served) s),
    put_off as (insert into sluice.changed_offer (worker, capability) select w.worker, w.capability from wanted w where not w.free)
    insert into sluice.offer as o (worker, capability, backend, tenants, priority)
    select w.worker, w.capability, w.backend, sluice.served_tenants(w.worker, w.capability), w.priority from wanted w where w.free
    on conflict (worker, capability) do update
    set backend = excluded.backend, tenants = sluice.unite(o.tenants, excluded.tenants), priority = excluded.priority, absent_for = '0';
    get diagnostics published = row_count;
    return published;
end $$;

CREATE FUNCTION sluice.pull_backend() RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN 'sluice:pull'::text;

CREATE FUNCTION sluice.pull_capacity(worker_name text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return greatest(1, sluice.count_pulled(worker_name) + (select coalesce(sum(l.room), 0) from sluice.worker_load l where l.worker = worker_name));
end $$;

CREATE FUNCTION sluice.purge(ending text, INOUT after_time timestamp with time zone, INOUT after_id bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    page   constant integer := 4 * sluice.page_size();
    -- A job with more children than this is looked at by itself.
    few    constant integer := 2;
    cutoff timestamptz := sluice.retention_cutoff(ending);
    ids    bigint[];
    times  timestamptz[];
    more   boolean;
begin
    -- A job that has ended may be one that a replay has yet to reach, or that a cancel has yet to go through.
    if not pg_try_advisory_xact_lock(1397511491, 2)
       or exists (select from (select k.locked from sluice.cascade k order by k.id limit page) k where k.locked is null)
       or exists (select from (select p.replayed from sluice.changed_parent p where not p.locked order by p.id limit page) p where p.replayed > 0) then
        after_id := null;
        return;
    elsif sluice.purge_backlog_page() then
        select coalesce(after_time, 'epoch'), coalesce(after_id, 0) into after_time, after_id;
        return;
    end if;

    select array_agg(p.id) filter (where p.before < page), array_agg(p.finished_at) filter (where p.before < page),
           count(*) = page or max(p.before) >= page
    into ids, times, more
    from (select p.*, sum(p.weight) over (rows unbounded preceding) - p.weight as before from (
              select j.id, j.finished_at, sluice.weight(j.input, j.output) as weight from sluice.job j
              where j.ended_as = ending and j.finished_at < cutoff and j.finished_at >= coalesce(after_time, '-infinity')
                and (j.finished_at, j.id) > (coalesce(after_time, '-infinity'), coalesce(after_id, 0))
              order by j.finished_at, j.id limit page) p) p;
    after_time := times[cardinality(ids)];
    after_id := ids[cardinality(ids)];
    if ids is null then
        return;
    end if;

    -- The lock conflicts with that of an enqueue that names the job as a parent, and
    -- the next statement sees any such enqueue that has committed.
    ids := array(select c.id from sluice.count_spent_children(ids, few) c where c.children is not null);
    ids := array(select j.id from sluice.job j where j.id = any(ids) and j.finished_at < cutoff for update skip locked);
    with counted as materialized (select * from sluice.count_spent_children(ids, few)),
         wide as (insert into sluice.purge_backlog select false, c.id from counted c where c.children > few on conflict do nothing)
    select array(select c.id from counted c where c.children <= few) into ids;
    perform sluice.delete_jobs(ids, 2 * page);
    if not more and not exists (select from sluice.purge_backlog b where b.job_id > 0) then
        select null, null into after_time, after_id;
    end if;
end $$;

CREATE FUNCTION sluice.purge_audit() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
declare
    page    constant integer := 4 * sluice.page_size();
    cutoff  constant timestamptz := now() - greatest(
        (select s.keep_audit from sluice.setting s),
        (select max(x.value::bigint) * interval '1 microsecond' from sluice.declaration x where (x.kind, x.name) = ('retention', 'audit')));
    deleted integer;
begin
    delete from sluice.act a
    where a.id = any(array(select o.id from sluice.act o where o.at < cutoff order by o.at limit page for update skip locked));
    get diagnostics deleted = row_count;
    return deleted = page;
end $$;

COMMENT ON FUNCTION sluice.purge_audit() IS 'Private: deletes a page of the acts that are past their retention, and says whether there may be more.';

CREATE FUNCTION sluice.purge_backlog_page() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    page     constant integer := 4 * sluice.page_size();
    room     integer := page;
    ids      bigint[] := array(select b.job_id from sluice.purge_backlog b where b.deleted order by b.job_id limit page);
    next     bigint;
    weight   integer;
    children integer;
begin
    if ids <> '{}' then
        perform sluice.delete_remains(ids, page);
        return true;
    end if;
    while room > 0 loop
        delete from sluice.purge_backlog b
        where b.ctid = (select k.ctid from sluice.purge_backlog k where not k.deleted order by k.job_id limit 1)
        returning b.job_id into next;
        exit when not found;
        room := room - sluice.generation_cost();
        select sluice.weight(j.input, j.output) into weight from sluice.job j
        where j.id = next and j.finished_at < sluice.retention_cutoff(j.ended_as) for update skip locked;
        continue when not found;
        children := sluice.spent_children(next, page);
        if children <= page then
            room := room - weight - sluice.delete_jobs(array[next], page);
        elsif children > page then
            perform sluice.delete_links(array(
                select d.ctid from (select k.ctid, k.child from sluice.dependency k where k.parent = next limit page) d
                where coalesce((select c.state from sluice.job c where c.id = d.child), 'succeeded') = 'succeeded'));
            insert into sluice.purge_backlog values (false, next);
            room := 0;
        else
            room := room - page / 10;
        end if;
    end loop;
    return room < page;
end $$;

CREATE FUNCTION sluice.quartz_input(s sluice.timetable) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((
        select q.plain || (s.input - array(select jsonb_array_elements_text(s.quartz_trigger -> 'inherited')))
        from sluice.quartz_job q where q.id = s.quartz_job and q.persists and jsonb_typeof(s.input) = 'object'), s.input);
end $$;

CREATE FUNCTION sluice.quartz_run(token text) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "TimeZone" TO 'UTC'
    AS $$
declare
    a sluice.bearer := sluice.require_current(sluice.find_attempt(token));
begin
    return (
        select jsonb_build_object(
            'scheduler', q.scheduler, 'trigger', j.firing -> 'trigger', 'input', case when jsonb_typeof(j.input) = 'object' then j.input end,
            'job', q.detail || jsonb_build_object('data', case when q.saved_by = j.id then q.given else q.data end),
            'scheduled_fire_time', j.run_at, 'previous_fire_time', j.firing -> 'previous', 'next_fire_time', j.firing -> 'next',
            'recovering', j.attempts > 1)
        from sluice.job j join sluice.quartz_job q on q.id = (j.firing -> 'job')::bigint where j.id = a.job);
end $$;

CREATE FUNCTION sluice.queue(kind text, name text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN ((kind || '_'::text) || "left"(encode(sha256(convert_to(name, 'UTF8'::name)), 'hex'::text), 32));

CREATE FUNCTION sluice.reach_of(a sluice.bearer, OUT capabilities text[], OUT tenants text[]) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    job  record;
    more jsonb;
begin
    select j.capability, j.tenant, j.worker, j.backend, j.terms into job from sluice.job j where j.id = a.job;
    capabilities := array[job.capability];
    tenants := array[job.tenant];
    if job.backend = sluice.pull_backend() then
        select case when r.capabilities is not null then r.capabilities || job.capability end,
               case when r.tenants is not null then r.tenants || job.tenant end
        into capabilities, tenants
        from sluice.pull_reach r where r.terms = (select p.terms from sluice.pulled_attempt p where p.ticket = a.ticket);
        if not found then
            select array[job.capability], array[job.tenant] into capabilities, tenants;
        end if;
        return;
    end if;
    more := (select jsonb_path_query_array(jsonb_agg(t.spec), '$[*].may_enqueue[*]') from sluice.terms t where t.id = any(coalesce(
        (select array_agg(s.terms) from sluice.serving s where (s.capability, s.worker) = (job.capability, job.worker)), array[job.terms])));
    if more ? '*' then
        select null, null into capabilities, tenants;
    else
        capabilities := capabilities || array(select jsonb_array_elements_text(more))
            -- The catalogue keeps a capability for a while after it has been taken from the worker.
            || (select coalesce(array_agg(o.capability) filter (where exists (
                                    select from sluice.serving s where (s.capability, s.worker) = (o.capability, o.worker))), array_agg(o.capability))
                from sluice.offer o where o.worker = job.worker);
    end if;
end $_$;

CREATE FUNCTION sluice.read_catalogue(OUT version bigint, OUT max_output integer, OUT policies jsonb, OUT strategies jsonb, OUT offers jsonb, OUT pull_workers jsonb) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    version := (select c.version from sluice.catalogue c);
    max_output := (select s.max_output_bytes from sluice.setting s);
    select jsonb_object_agg(c.name, c.policy) filter (where c.policy is not null),
           jsonb_object_agg(c.name, jsonb_build_object('name', c.strategy, 'overflow', c.overflow)) filter (where c.strategy is not null)
    into policies, strategies from sluice.capability c;
    offers := (
        select jsonb_agg(jsonb_build_object(
            'worker', o.worker, 'capability', o.capability, 'priority', o.priority, 'tenants', o.tenants,
            'servers', (select jsonb_agg(jsonb_build_object(
                            'process', s.process, 'backend', s.backend, 'tenants', s.tenants, 'diverted', s.diverted,
                            'concurrency', s.concurrency, 'weight', s.weight))
                        from sluice.serving s where s.capability = o.capability and s.worker = o.worker)))
        from sluice.offer o);
    pull_workers := (
        select jsonb_object_agg(w.name, jsonb_build_object(
            'capabilities', w.capabilities, 'followUp', sluice.queue('tend', w.name),
            'limited', exists (select from sluice.declared_limit l where l.worker = w.name offset 0),
            'digests', array(select distinct (select t.spec -> 'pull' ->> 'digest' from sluice.terms t where t.id = s.terms)
                             from sluice.serving s where s.capability = any(w.capabilities) and s.worker = w.name)))
        from (select o.worker as name, array_agg(o.capability) as capabilities from sluice.offer o
              group by o.worker having bool_and(o.backend = sluice.pull_backend())) w);
end $$;

CREATE FUNCTION sluice.read_children(token text, name text, first integer DEFAULT 0, most integer DEFAULT 100) RETURNS TABLE(index integer, id bigint, capability text, state text, output jsonb, reason text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return query select * from sluice.children_of(token, false, name, first, most);
end $$;

COMMENT ON FUNCTION sluice.read_children(token text, name text, first integer, most integer) IS 'Returns a page of a group of children, from the index first. Large outputs make it shorter, and only the end makes it empty.';

CREATE FUNCTION sluice.read_debounce(r sluice.request, value jsonb) RETURNS sluice.request
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    unknown jsonb := jsonb_path_query_first(value - '{key,wait,max_wait}'::text[], 'strict $.keyvalue().key');
begin
    if unknown is not null then
        raise invalid_parameter_value using message = format('debounce has the unknown field %s: use key, wait or max_wait', sluice.describe(unknown));
    elsif jsonb_typeof(value -> 'key') is distinct from 'string' then
        raise invalid_parameter_value using message = format('debounce.key is %s: use a string, like "doc 7"', sluice.describe(value -> 'key'));
    end if;
    r.debounce_key := sluice.check_name('debounce.key', value ->> 'key', 2000);
    r.wait := sluice.read_wait('debounce.wait', value -> 'wait');
    if value -> 'max_wait' <> 'null' then
        r.max_wait := nullif(sluice.read_wait('debounce.max_wait', value -> 'max_wait'), '0');
    end if;
    return r;
end $_$;

CREATE FUNCTION sluice.read_integer(value jsonb) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (jsonb_typeof(value) <> 'number'::text) THEN NULL::bigint WHEN ((abs((value)::numeric) <= ('9223372036854775807'::bigint)::numeric) AND ((value)::numeric = trunc((value)::numeric))) THEN (value)::bigint ELSE NULL::bigint END;

CREATE FUNCTION sluice.read_pulse(by_process integer, jobs bigint[], tickets bigint[], search text, after_ticket bigint, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], pull_workers text[], OUT heads jsonb, OUT search_took bigint, OUT last_ticket bigint, OUT open_transactions bigint[], OUT version bigint, OUT release boolean, OUT gone bigint[], OUT workers jsonb) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    began timestamptz := clock_timestamp();
begin
    if search <> 'none' then
        select jsonb_agg(jsonb_build_object('queue', h.queue, 'priority', h.priority, 'id', h.id, 'dueAt', (extract(epoch from h.due_at) * 1e6)::bigint))
        into heads
        from (select * from sluice.due_heads where search = 'all'
              union all
              select * from sluice.recent_heads(after_ticket, queues, priorities, times, ids) where search = 'recent') h;
        release := sluice.release_is_due();
    else
        release := exists (select from sluice.waiting_capability w where w.name > '');
    end if;
    search_took := extract(epoch from clock_timestamp() - began) * 1e6;
    last_ticket := sluice.last_ticket();
    open_transactions := sluice.open_transactions();
    version := (select c.version from sluice.catalogue c);
    workers := sluice.worker_states(by_process, pull_workers);
    if cardinality(tickets) > 0 then
        gone := array(select u.ticket from unnest(jobs, tickets) u (job, ticket)
                      where not exists (select from sluice.job j where j.id = u.job
                                        and (j.ticket = u.ticket or j.yielded = j.attempts and j.state <> 'cancelled') offset 0));
    end if;
end $$;

CREATE FUNCTION sluice.read_request(object jsonb) RETURNS sluice.request
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    r      sluice.request;
    fields jsonb;
    field  text;
    value  jsonb;
    string text;
    parent jsonb;
    wanted text;
begin
    if jsonb_typeof(object) is distinct from 'object' then
        raise invalid_parameter_value using message = format(
            'a job is %s: use an object, like {"capability": "read-invoice"}', sluice.describe(object));
    end if;
    r.input := object -> 'input';
    fields := jsonb_path_query_array(object - 'input', 'strict $.keyvalue().key');
    for i in 0..jsonb_array_length(fields) - 1 loop
        field := fields ->> i;
        value := object -> field;
        string := case when jsonb_typeof(value) = 'string' then object ->> field end;
        wanted := case when string is null then 'a string' end;
        case field
        when 'capability' then r.capability := string;
        when 'tenant' then r.tenant := string;
        when 'key' then r.key := string;
        when 'group_key' then r.group_key := string;
        when 'order_key' then r.order_key := string;
        when 'ref' then r.ref := case when string is not null then sluice.check_name('ref', string) end;
        when 'priority' then
            r.priority := case when abs(sluice.read_integer(value)) < 1 << 30 then sluice.read_integer(value) end;
            wanted := case when r.priority is null then 'a number from 1 (first) to 4' end;
        when 'run_at' then
            r.run_at := sluice.read_time(value);
            wanted := case when r.run_at is null then 'a time with its offset, like "2027-01-31T09:00:00Z"' end;
        when 'start_by' then
            r.start_by := sluice.read_time(value);
            wanted := case when r.start_by is null then 'a time with its offset, like "2027-01-31T09:00:00Z"' end;
        when 'timeout' then
            wanted := case when sluice.read_timeout(object) < '1 millisecond' then 'a duration of at least 1ms, or leave it out for the worker''s' end;
        when 'after' then
            wanted := 'an array of ids and refs';
            if jsonb_typeof(value) = 'array' then
                select coalesce(array_agg(p.id) filter (where p.id is not null), '{}'),
                       array_agg(p.element #>> '{}') filter (where jsonb_typeof(p.element) = 'string'),
                       jsonb_agg(p.element) filter (where p.id is null and jsonb_typeof(p.element) <> 'string') -> 0
                into r.after, r.after_refs, parent
                from (select element, sluice.read_integer(element) as id from jsonb_array_elements(value) element) p;
                if parent is not null then
                    raise invalid_parameter_value using message = format(
                        'after holds %s: use the id of a job, or the ref of an earlier object', sluice.describe(parent));
                end if;
                wanted := null;
            end if;
        when 'after_mode' then
            r.after_ended := nullif(lower(string) = 'ended', false);
            wanted := case when coalesce(lower(string), '') not in ('succeeded', 'ended') then 'succeeded or ended' end;
        when 'detached' then -- Only spawn has a use for it.
            wanted := case when jsonb_typeof(value) <> 'boolean' then 'true or false' end;
        when 'debounce' then
            wanted := 'an object, like {"key": "doc 7", "wait": "2s"}';
            if jsonb_typeof(value) = 'object' then
                if object -> 'after' not in ('null', '[]') then
                    raise invalid_parameter_value using message =
                        'debounce and after are both given, but a job cannot take on new parents: leave one out';
                end if;
                r := sluice.read_debounce(r, value);
                wanted := null;
            end if;
        else
            raise invalid_parameter_value using message = format(
                'unknown field %s: use capability, input, tenant, key, run_at, start_by, timeout, priority, group_key, order_key, after, after_mode, debounce, detached or ref',
                sluice.describe(to_jsonb(field)));
        end case;
        if wanted is not null and value <> 'null' then
            raise invalid_parameter_value using message = format('%s is %s: use %s', field, sluice.describe(value), wanted);
        end if;
    end loop;
    return r;
end $_$;

CREATE FUNCTION sluice.read_requests(jobs jsonb, OUT requests sluice.request[], OUT places jsonb, OUT debounced boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    largest integer := (select s.max_input_bytes from sluice.setting s);
    n       integer := 0;
    object  jsonb;
    r       sluice.request;
    ref     text;
begin
    requests := '{}';
    debounced := jobs @? 'lax $[*].debounce.key';
    if jobs @? 'lax $[*].ref' then
        -- Of a ref that is repeated, this keeps the first place.
        select jsonb_object_agg(e.object ->> 'ref', e.place order by e.place desc) into places
        from jsonb_array_elements(jobs) with ordinality e (object, place) where jsonb_typeof(e.object -> 'ref') = 'string';
    end if;
    for object in select jsonb_array_elements(jobs) loop
        n := n + 1;
        r := sluice.check_request(sluice.read_request(object), largest);
        if (places -> r.ref)::integer < n then
            raise invalid_parameter_value using message = format(
                'ref %s is that of an earlier job: give each its own', sluice.describe(to_jsonb(r.ref)));
        end if;
        foreach ref in array coalesce(r.after_refs, '{}') loop
            if coalesce((places -> ref)::integer, n) >= n then
                raise invalid_parameter_value using message = sluice.unknown_ref(ref);
            end if;
        end loop;
        requests[n] := r;
    end loop;
exception when invalid_parameter_value then
    raise invalid_parameter_value using message = format('jobs[%s]: %s', n - 1, sqlerrm);
end $_$;

CREATE FUNCTION sluice.read_time(value jsonb) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $_$
begin
    if jsonb_typeof(value) <> 'string' then
        return null;
    elsif value #>> '{}' ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9:.]+ ?([Zz]|[+-][0-9:]+)$' then
        return (value #>> '{}')::timestamptz;
    end if;
    return null;
exception when data_exception then
    return null;
end $_$;

CREATE FUNCTION sluice.read_timeout(object jsonb) RETURNS interval
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return case when object -> 'timeout' <> 'null' then sluice.read_wait('timeout', object -> 'timeout') end;
end $$;

CREATE FUNCTION sluice.read_timetable(most integer) RETURNS SETOF sluice.timetable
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

CREATE FUNCTION sluice.read_wait(what text, value jsonb) RETURNS interval
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    part    constant text := '([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)';
    written text := case when jsonb_typeof(value) = 'string' then value #>> '{}' end;
    seconds numeric;
begin
    if length(written) > 60 then
        seconds := null;
    elsif written ~ ('^(' || part || ')+$') then
        select sum(p[1]::numeric * case p[2] when 'ms' then 0.001 when 's' then 1 when 'm' then 60 else 3600 end) into seconds
        from regexp_matches(written, part, 'g') p;
    elsif written ~ '[A-Za-z:]' then
        begin
            seconds := extract(epoch from written::interval);
        exception when data_exception then
            seconds := null;
        end;
    end if;
    if seconds between 0 and 8760 * 3600 then
        return make_interval(secs => seconds);
    end if;
    raise invalid_parameter_value using message = format('%s is %s: use a duration of at most 8760h, like "2s" or "1m30s"', what, sluice.describe(value));
end $_$;

CREATE VIEW sluice.due_heads AS
 WITH RECURSIVE head(queue, priority, due_at, id) AS (
         SELECT ''::text AS "?column?",
            (0)::smallint AS int2,
            'infinity'::timestamp with time zone AS timestamptz,
            (0)::bigint AS int8
        UNION ALL
         SELECT r.queue,
            r.priority,
            r.scheduled_at,
            r.id
           FROM (head h_1
             CROSS JOIN LATERAL ( SELECT r_1.queue,
                    r_1.priority,
                    r_1.scheduled_at,
                    r_1.id
                   FROM sluice.river_job r_1
                  WHERE ((r_1.state = 'available'::sluice.river_job_state) AND (ROW(r_1.queue, r_1.priority) > ROW(h_1.queue, h_1.priority)))
                  ORDER BY r_1.queue, r_1.priority, r_1.scheduled_at, r_1.id
                 LIMIT 1) r)
        )
 SELECT h.queue,
    h.priority,
    h.due_at,
    h.id
   FROM head h
  WHERE (h.due_at <= now());

COMMENT ON VIEW sluice.due_heads IS 'Private: the first ticket of each queue and priority that has one due.';

CREATE FUNCTION sluice.recent_heads(after_ticket bigint, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[]) RETURNS SETOF sluice.due_heads
    LANGUAGE sql STABLE
    AS $$
    select h.* from unnest(queues, priorities, times, ids) l (queue, priority, due_at, id)
    cross join lateral (
        select t.queue, t.priority, t.due_at, t.id from sluice.due_tickets t
        where t.queue = l.queue and t.priority = l.priority and (t.due_at, t.id) >= (l.due_at, l.id)
        order by t.due_at, t.id limit 1) h
    union all
    select t.queue, t.priority, min(t.due_at), 0 from sluice.due_tickets_after(after_ticket) t group by t.queue, t.priority
$$;

CREATE FUNCTION sluice.record_act(action text, kind text, subject text, tenant text DEFAULT NULL::text, detail jsonb DEFAULT NULL::jsonb, job_id bigint DEFAULT NULL::bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.act (actor, role, action, kind, subject, tenant, detail, job_id)
    values (sluice.actor(), session_user, action, kind, subject, tenant, nullif(jsonb_strip_nulls(detail), '{}'), job_id);
end $$;

CREATE FUNCTION sluice.record_answer(worker_name text, answer jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    h sluice.health;
begin
    select * into h from sluice.health k where k.worker = worker_name for no key update;
    perform sluice.save_health(sluice.after_answer(h, answer), h) where found;
end $$;

CREATE FUNCTION sluice.record_definition(s sluice.timetable) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    was     sluice.timetable;
    changed text[];
begin
    if current_setting('sluice.declaring', true) = 'on' and sluice.called_by_node() then
        return;
    end if;
    select * into was from sluice.timetable t where t.tenant = s.tenant and t.name = s.name for no key update;
    if found then
        changed := array(
            select f.key from jsonb_each(to_jsonb(s)) f join jsonb_each(to_jsonb(was)) w using (key)
            where f.value <> w.value and f.key in (
                'capability', 'input', 'priority', 'group_key', 'misfire', 'overlap', 'order_key', 'condition',
                'cron', 'every', 'at', 'zone', 'start_at', 'end_at', 'max_fires', 'except_on', 'rules')
            union select 'declared' where was.declared_at is not null order by 1);
    end if;
    perform sluice.record_act('define_schedule', 'schedule', s.name, s.tenant, jsonb_build_object('capability', s.capability, 'changed', changed))
    where changed is distinct from '{}';
end $$;

CREATE FUNCTION sluice.record_job_act(action text, job_id bigint, detail jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform sluice.record_act(action, 'job', j.id::text, j.tenant, detail, j.id) from sluice.job j where j.id = job_id;
end $$;

CREATE FUNCTION sluice.record_miss(miss jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
    job_id bigint := miss -> 'job';
    tenant text := miss ->> 'tenant';
    at     timestamptz := sluice.ago((miss -> 'ago')::bigint);
    first  timestamptz := (select j.missed_at from sluice.job j where j.id = job_id);
    was    sluice.health;
    h      sluice.health;
    probe  boolean;
    counts boolean := not miss ? 'shed';
    began  timestamptz;
    hasty  boolean;
begin
    insert into sluice.health (worker) values (miss ->> 'worker') on conflict do nothing;
    select * into was from sluice.health k where k.worker = miss ->> 'worker' for no key update;
    h := sluice.after_answer(was, miss -> 'answer');
    probe := h.probe_job is not distinct from job_id;

    if miss ? 'hung' then
        select j.started_at, sluice.is_hasty(j.timeout, j.terms) into began, hasty from sluice.job j where j.id = job_id;
        counts := (hasty or began < h.closed_at and h.closed_at <= clock_timestamp()) is not true;
    end if;

    -- One tenant's rate limit must not stop the tenants that the worker is answering.
    if counts and (miss ? 'throttled' and h.down_since is null and h.answered_tenant <> tenant and h.answered_at > at - interval '1 minute') is not true then
        h.misses := least(h.misses + 1, 1000000);
        h.missed_jobs := sluice.last_five(h.missed_jobs, job_id);
        h.missed_tenants := sluice.last_five(h.missed_tenants, tenant);
        h.missed_at := at;
        h.missed_late := miss ? 'late';
        h.last_error := miss ->> 'error';
    end if;
    if h.down_since is null and h.misses >= 5 then
        h.down_since := clock_timestamp();
        h.waits_until := h.down_since + (miss -> 'wait')::bigint * interval '1 microsecond';
        h.next_probe_at := h.down_since + interval '1 second';
    elsif probe then
        h.probes := case when hasty then 0 else least(h.probes + 1, 4) end;
        h.next_probe_at := statement_timestamp() + least(2 ^ h.probes, 15) * interval '1 second';
        select null, null, null into h.prober, h.probe_job, h.probing_until;
    end if;
    perform sluice.save_health(h, was);

    return jsonb_build_object(
        'at', at, 'open', h.waits_until > now(), 'opened', h.down_since is not null and was.down_since is null,
        'lapsed', h.waits_until <= now(), 'waited', (extract(epoch from at - first) * 1e9)::bigint,
        'probed', began > was.down_since and h.down_since is not null or began is not null and exists (
            select from sluice.outage o where o.ended_at > began and o.worker = h.worker and o.began_at < began),
        'own', not probe and first is not null and h.answered_at <= clock_timestamp() and (
            h.answered_at > (select e.at from sluice.event e where e.job_id = job_id and e.type = 'errored' order by e.id desc limit 1)
            or h.steady_at > first
               and not exists (select from sluice.job j where j.id = any(h.missed_jobs) and h.steady_at > j.missed_at is not true)));
end $$;

CREATE FUNCTION sluice.record_progress(ids bigint[], attempts integer[], reports jsonb) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    locked bigint[] := array(select j.id from sluice.job j where j.id = any(ids) for no key update skip locked);
begin
    insert into sluice.progress
    select distinct on (u.id) u.id, j.assignment, reports -> (u.place::integer - 1)
    from unnest(ids, attempts) with ordinality u (id, attempt, place)
    cross join lateral (select j.assignment from sluice.job j
                        where j.id = u.id and j.attempts = u.attempt
                          and (sluice.is_under_way(j.state, j.interrupted, j.reported) or j.yielded = u.attempt) offset 0) j
    where u.id = any(locked) order by u.id, u.place desc
    on conflict (job_id) do update set assignment = excluded.assignment, progress = excluded.progress;
    return array(select j.id from sluice.job j where j.id = any(ids) and j.id <> all(locked));
end $$;

CREATE FUNCTION sluice.record_step(token text, name text, result jsonb DEFAULT NULL::jsonb) RETURNS jsonb
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return sluice.keep_step(sluice.hold_attempt(token, alone => false), name, result);
end $$;

COMMENT ON FUNCTION sluice.record_step(token text, name text, result jsonb) IS 'Keeps the result of a named step, unless an earlier attempt has. Returns the result that is kept.';

CREATE FUNCTION sluice.record_steps(ids bigint[], attempts integer[], names text[], results text[]) RETURNS TABLE(status text, kept jsonb)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION sluice.redact(document jsonb, token text) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (strpos((document)::text, token) > 0) THEN (replace((document)::text, token, '[redacted]'::text))::jsonb ELSE document END;

CREATE FUNCTION sluice.redate_jobs(ids bigint[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    moment  timestamptz := clock_timestamp();
    waiting bigint[];
    redated integer;
begin
    with moved as (
        update sluice.job j
        set created_at = least(j.created_at, moment),
            started_at = case when j.started_at > moment then moment else j.started_at end,
            missed_at = case when j.missed_at > moment then moment else j.missed_at end,
            in_progress_since = case when j.in_progress_since > moment then moment else j.in_progress_since end,
            run_at = case when j.run_at <= j.created_at and j.schedule is null then least(j.run_at, moment) else j.run_at end,
            due_at = case when j.due_at = j.run_at and j.run_at > j.created_at and j.attempts = 0 and j.debounce_key is null then j.due_at
                          when j.due_at <= w.written then least(j.due_at, moment)
                          when j.yielded = j.attempts and j.yielded_as <> 'result' then j.due_at
                          else moment + (j.due_at - w.written) end
        from (select k.id, greatest(k.created_at, k.started_at, (select t.created_at from sluice.tickets t where t.id = k.ticket)) as written
              from sluice.job k where k.id = any(ids) offset 0) w
        where j.id = any(ids) and j.id = w.id and w.written > sluice.horizon()
        returning j.id, j.state)
    select coalesce(array_agg(m.id) filter (where m.state in ('queued', 'awaiting')), '{}'), count(*) into waiting, redated from moved m;
    perform sluice.issue(waiting);
    return redated;
end $$;

CREATE FUNCTION sluice.redo(job bigint, from_step text, afresh boolean) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION sluice.redoes_checkpoint(job bigint, number integer, first integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (
        select from sluice.checkpoint c
        where c.job_id = job and c.journal = number and (first = 0 or exists (
            select from sluice.step s
            where (s.job_id, s.journal, s.place) = (job, number, first) and coalesce(c.kept_at > s.created_at, c.attempt > s.attempt))));
end $$;

CREATE FUNCTION sluice.refuse_reach(a sluice.bearer, what text) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
declare
    job record;
begin
    select j.worker, j.backend = sluice.pull_backend() as pulled into job from sluice.job j where j.id = a.job;
    -- The next attempt may have the reach, so the worker must not fail the job for this.
    if job.pulled and not exists (select from sluice.pulled_attempt p where p.ticket = a.ticket) then
        a.status := 'over';
        perform sluice.require_current(a);
    end if;
    raise insufficient_privilege using constraint = 'may_enqueue', message = format(
        '%s is beyond the reach of worker %s: %s', what, to_json(job.worker), case when job.pulled
            then 'a pull worker has no may_enqueue, so in http.tokens list the capability or tenant for its token, or add the scope enqueue'
            else 'add the capability to its may_enqueue, or "*" for every capability and tenant' end);
end $$;

CREATE FUNCTION sluice.register(node_name text, lease interval, offers jsonb, capabilities jsonb, fresh boolean, declarer_id bigint, retention jsonb, schedules jsonb) RETURNS integer
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_variable
declare
    process_id integer;
begin
    if capabilities <> '[]' or offers @? '$[*].limit' then
        -- Waits out the starts that have not seen the new limits.
        perform pg_advisory_xact_lock(1397511491, 0);
    end if;
    perform sluice.change_catalogue();
    perform sluice.evict_pull_workers(array(select o ->> 'worker' from jsonb_array_elements(offers) o where o ->> 'backend' <> sluice.pull_backend()));
    declarer_id := sluice.declare(declarer_id, node_name, offers, capabilities, retention, schedules);
    insert into sluice.process as p (node, lease, declarer, steady_since)
    values (node_name, lease, declarer_id, case when fresh then '-infinity' else now() end) returning p.id into process_id;
    insert into sluice.serving (process, worker, capability, backend, diverted, tenants, priority, concurrency, terms, weight, node)
    select process_id, o.worker, o.capability, o.backend, coalesce(o.diverted, '{}'), coalesce(o.tenants, '{}'), o.priority, o.concurrency,
           sluice.terms_id(o.terms), coalesce(o.weight, 1), node_name
    from jsonb_to_recordset(offers)
        o (worker text, capability text, backend text, diverted jsonb, tenants text[], priority bigint, concurrency integer, terms jsonb,
           weight integer);
    -- A new outage.wait holds for an outage that has begun.
    update sluice.health h set waits_until = h.down_since + o.outage_wait * interval '1 microsecond'
    from (select distinct * from jsonb_to_recordset(offers) o (worker text, outage_wait bigint)) o
    where h.worker = o.worker and h.down_since is not null and o.outage_wait is not null;
    perform sluice.publish_offers(array(select s from sluice.serving s where s.process = process_id));
    return process_id;
end $_$;

CREATE FUNCTION sluice.register_pull_worker(offers jsonb, lease interval, only_capabilities text[], only_tenants text[], enqueues boolean) RETURNS text
    LANGUAGE plpgsql
    AS $_$
declare
    worker_name text := offers -> 0 ->> 'worker';
    wanted      jsonb := offers -> 0 -> 'terms';
    share       integer := case when coalesce(only_capabilities, only_tenants) is null then 2000 else 200 end;
    terms       integer;
    process_id  integer;
begin
    if exists (select from sluice.offer o where o.worker = worker_name and o.backend <> sluice.pull_backend()) then
        return 'configured';
    end if;
    -- In the order of sluice.register, so that this and a node that takes the name see each other.
    perform pg_advisory_xact_lock(1397511491, 0) where offers @? '$[*].limit';
    perform from sluice.catalogue for no key update;
    if exists (select from sluice.serving s where s.worker = worker_name and s.backend <> sluice.pull_backend()) then
        return 'configured';
    end if;

    update sluice.process p set renewed_at = now() where p.pull_terms = (select t.id from sluice.terms t where t.spec = wanted);
    if found then
        return 'registered';
    elsif (select count(*) >= 4000 or count(*) filter (where t.spec #> '{pull,caller}' = wanted #> '{pull,caller}') >= share
           from sluice.process p cross join lateral (select t.spec from sluice.terms t where t.id = p.pull_terms offset 0) t) then
        return 'full';
    end if;
    terms := sluice.terms_id(wanted);
    insert into sluice.pull_reach
    select terms, case when not enqueues then coalesce(only_capabilities, array(select o ->> 'capability' from jsonb_array_elements(offers) o)) end,
           coalesce(only_tenants, case when not enqueues then '{}'::text[] end)
    on conflict do nothing;
    process_id := sluice.register('pull worker ' || worker_name, lease, offers, '[]', false, null, '{}', '[]');
    update sluice.process p set pull_terms = terms where p.id = process_id;
    return 'registered';
end $_$;

CREATE FUNCTION sluice.rejoin(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    -- The end of a watched child needs its parent's row here. With the child locked, a node passes over it and does not wait.
    perform from sluice.job j
    where j.id = any(array(select (select w.child from sluice.joining w where (w.parent, w.step) = (c.parent, c.step))
                           from sluice.child c where c.child = any(ids)))
    for share skip locked;
    update sluice.joining w set child = null, place = least(w.place, r.place)
    from (select c.parent, c.step, min(c.place) as place from sluice.child c where c.child = any(ids) group by c.parent, c.step) r
    where (w.parent, w.step) = (r.parent, r.step);
end $$;

CREATE FUNCTION sluice.release() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '1s'
    AS $$
declare
    moved integer := 0;
    part  text;
begin
    if not pg_try_advisory_xact_lock(1397511491, 1) then
        return false;
    end if;
    foreach part in array sluice.release_parts() loop
        moved := moved + sluice.release_page(part);
    end loop;
    return moved > 0;
end $$;

CREATE FUNCTION sluice.release_alone(part text, capability_name text, OUT more boolean, OUT capabilities text[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '250ms'
    AS $$
begin
    if not pg_try_advisory_xact_lock(1397511491, 1) then
        more := false;
    elsif capability_name is not null then
        more := sluice.offer_slots(capability_name, sluice.page_size()) > 0;
    elsif part = 'limits' then
        select n.more, n.names into more, capabilities from sluice.next_capabilities() n;
    else
        more := sluice.release_page(part) > 0;
    end if;
end $$;

CREATE FUNCTION sluice.release_children() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    room     integer := sluice.page_size();
    moved    integer := 0;
    taken    tid[];
    fresh    integer;
    reach    integer;
    parents  bigint[];
    children bigint[];
    replays  bigint[];
    free     bigint[];
    changed  integer;
begin
    while room > 1 loop
        select array_agg(p.ctid), count(*) filter (where not p.locked) into taken, fresh
        from (select c.ctid, c.locked from sluice.changed_parent c order by c.locked, c.id limit room / 2) p;
        exit when taken is null;
        reach := room / cardinality(taken);
        with change as (delete from sluice.changed_parent c where c.ctid = any(taken) returning c.*),
        page as (
            select c.*, u.child, u.place > reach as beyond from change c
            cross join lateral (select k.child, row_number() over (order by k.child) as place from sluice.unmet_child k
                                where k.parent = c.parent and k.child between c.first_child and c.last_child
                                order by k.child limit reach + 1) u),
        rest as (
            insert into sluice.changed_parent (locked, parent, first_child, last_child, replayed)
            select p.locked, p.parent, p.child, p.last_child, p.replayed from page p where p.beyond)
        select array_agg(p.parent), array_agg(p.child), array_agg(p.replayed) into parents, children, replays from page p where not p.beyond;
        room := room - greatest(cardinality(taken), cardinality(children), sluice.generation_cost());

        free := array(select j.id from sluice.job j where j.id = any(children) for no key update skip locked);
        with link as (select u.*, u.child = any(free) as is_free from unnest(parents, children, replays) u (parent, child, replayed)),
        put_off as (
            insert into sluice.changed_parent (locked, parent, first_child, last_child, replayed)
            select true, l.parent, min(l.child), max(l.child), max(l.replayed) from link l
            where not l.is_free and exists (select from sluice.job j where j.id = l.child offset 0) group by l.parent)
        select array_agg(l.parent), array_agg(l.child), array_agg(l.replayed) into parents, children, replays from link l where l.is_free;

        changed := (sluice.tell_children(parents, children, replays)).changed;
        exit when fresh + changed = 0;
        moved := moved + fresh + changed;
    end loop;
    return moved;
end $$;

CREATE FUNCTION sluice.release_is_due() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return sluice.last_bookmarked() is not null
        or exists (select from sluice.job j where j.hold = 'limit')
        or exists (select from sluice.job j where j.hold = 'unserved' and j.held_version < (select c.served_version from sluice.catalogue c))
        or exists (select from sluice.start_deadline d where d.start_by < now())
        or exists (select from sluice.dependency d where d.status = 'new')
        or exists (select from sluice.changed_parent p where p.id > 0)
        or exists (select from sluice.cascade k where k.id > 0)
        or exists (select from sluice.joining w where w.child is null)
        or exists (select from sluice.changed_order_key k where k.id >= (select sluice.first_change()))
        or exists (select from sluice.changed_offer o where o.id > 0)
        or exists (select from sluice.capability c where c.adopted_to is not null);
end $$;

CREATE FUNCTION sluice.release_joins() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    w     sluice.joining;
    s     sluice.step;
    next  record;
    room  integer := 4 * sluice.page_size();
    moved integer := 0;
begin
    for w in select * from sluice.joining k where k.child is null order by k.since limit 50 for update skip locked loop
        exit when room <= 0;
        room := room - sluice.generation_cost();
        perform from sluice.job j where j.id = w.parent and not sluice.is_reviving(w.parent) for no key update skip locked;
        if not found then
            update sluice.joining k set since = clock_timestamp() where (k.parent, k.step) = (w.parent, w.step);
            continue;
        end if;
        select * into s from sluice.awaited_steps(w.parent) k where k.name = w.step;
        next := sluice.next_open_child(s, w.place, greatest(room, 1));
        room := room - (coalesce(next.place, s.children, w.place) - w.place);
        if next.child is null then
            delete from sluice.joining k where (k.parent, k.step) = (w.parent, w.step);
            if s.kind = 'children' then
                perform sluice.finish_step(s, late => false), sluice.wake_job(w.parent);
            end if;
            moved := moved + 1;
            continue;
        end if;
        -- A write, so that an end from an older snapshot fails to serialize.
        update sluice.job j set watched = true
        where j.id = (select c.id from sluice.job c where c.id = next.child and c.ended_as is null for no key update skip locked);
        w.child := case when found then next.child end;
        moved := moved + (w.child is not null or next.place > w.place)::integer;
        update sluice.joining k set child = w.child, place = next.place, since = clock_timestamp() where (k.parent, k.step) = (w.parent, w.step);
    end loop;
    return moved;
end $$;

CREATE FUNCTION sluice.release_keys() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    line       record;
    head       record;
    ids        bigint[] := '{}';
    bookmarked bigint[] := '{}';
    seen       integer := 0;
begin
    for line in
        select t.tenant, t.order_key, min(coalesce(t.job_id, 0)) as changed from sluice.take_changed_keys() t group by 1, 2
    loop
        head := sluice.head_of_line(line.tenant, line.order_key, line.changed);
        if head.hold = 'order' then
            perform from sluice.job j where j.id = head.job_id and j.hold = 'order' for no key update skip locked;
            if not found then
                insert into sluice.changed_order_key (tenant, order_key, job_id) values (line.tenant, line.order_key, head.job_id);
                continue;
            elsif head.from_job > 0 then
                bookmarked := bookmarked || head.job_id;
            else
                ids := ids || head.job_id;
            end if;
        end if;
        seen := seen + 1;
    end loop;
    if bookmarked <> '{}' then
        ids := ids || sluice.confirm_heads(bookmarked);
    end if;
    update sluice.job j set has_turn = true where j.id = any(ids);
    perform sluice.issue(ids);
    return seen;
end $$;

CREATE FUNCTION sluice.release_page(part text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    moved integer := 0;
    turn  record;
    name  text;
begin
    case part
    when 'cascades' then return (sluice.run_cascades(2 * sluice.page_size(), null, 0)).moved;
    when 'deadlines' then return sluice.fault_late_jobs();
    when 'unserved' then return sluice.release_unserved();
    when 'parents' then return sluice.watch_parents();
    when 'children' then return sluice.release_children();
    when 'joins' then return sluice.release_joins();
    when 'keys' then return sluice.release_keys();
    when 'offers' then return sluice.complete_offers();
    when 'limits' then
        turn := sluice.next_capabilities();
        foreach name in array turn.names loop
            moved := moved + sluice.offer_slots(name, sluice.page_size() / cardinality(turn.names));
        end loop;
        return moved + turn.more::integer;
    end case;
end $$;

CREATE FUNCTION sluice.release_parts() RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN '{cascades,deadlines,unserved,parents,children,joins,keys,limits,offers}'::text[];

CREATE FUNCTION sluice.release_unserved() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    ids bigint[] := array(
        select j.id from sluice.job j
        where j.hold = 'unserved' and j.held_version < (select c.served_version from sluice.catalogue c)
        order by j.held_version limit sluice.page_size() for no key update skip locked);
begin
    perform sluice.issue(ids);
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.remember_outage(h sluice.health) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.outage (ended_at, worker, began_at, last_error) values (clock_timestamp(), h.worker, h.down_since, h.last_error)
    on conflict do nothing;
    delete from sluice.outage o
    where o.ctid = any(array(select k.ctid from sluice.outage k where k.ended_at < now() - interval '7 days' limit 100 for update skip locked));
end $$;

CREATE FUNCTION sluice.remember_processes(ids integer[], died boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.gone_process (id, node, workers, started_at, last_seen_at, died)
    select n.process, n.name, n.workers, n.started_at, case when remember_processes.died then n.renewed_at else now() end, remember_processes.died
    from sluice.nodes n where n.process = any(ids)
    on conflict (id) do update set last_seen_at = excluded.last_seen_at, died = excluded.died;
    delete from sluice.gone_process g
    where g.id = any(array(select o.id from sluice.gone_process o where o.last_seen_at < now() - interval '7 days' limit 100 for update skip locked));
end $$;

CREATE FUNCTION sluice.renew_broken_links(job_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    addresses tid[];
    parents   bigint[];
begin
    select array_agg(b.address), array_agg(b.parent) into addresses, parents
    from (select * from sluice.links_from(job_id, (select coalesce(j.met_to, 0) from sluice.job j where j.id = job_id)) l
          where l.status = 'broken' limit sluice.page_size() + 1) b;
    if cardinality(addresses) > sluice.page_size() then
        perform sluice.finish(array[job_id], 'faulted', format('dependency: job %s was %s', j.id, coalesce(j.ended_as, 'faulted')))
        from sluice.job j where j.id = parents[1];
    else
        update sluice.dependency d set status = 'new' where d.ctid = any(addresses);
    end if;
end $$;

CREATE FUNCTION sluice.renew_lease(process_id integer, take_lock boolean, failing text[], OUT alive boolean, OUT buried text[], OUT quiet_predecessor boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    me       sluice.process;
    up_since timestamptz;
    dead     integer[];
begin
    update sluice.process p
    set renewed_at = now(), locked = take_lock and pg_try_advisory_lock(1397511493, p.id), unlocked_at = null, stalled = failing,
        steady_since = case when p.renewed_at < now() - least(p.lease / 2, interval '2 seconds')
                            then now() else p.steady_since end
    where p.id = process_id returning p.* into me;
    alive := found;
    quiet_predecessor := false;
    if not alive then
        return;
    end if;

    insert into sluice.uptime (since) select now() where not exists (select from sluice.uptime) on conflict do nothing;
    up_since := sluice.up_since();

    -- Notes the first sight of a predecessor's free lock. The case keeps it from trying anyone else's.
    update sluice.process p set unlocked_at = now()
    where case when p.id = any(array(select q.id from sluice.process q
                                     where q.id <> me.id and q.node = me.node and q.locked and q.unlocked_at is null
                                       and q.renewed_at between up_since and me.started_at for no key update skip locked))
               then pg_try_advisory_xact_lock(1397511493, p.id) end;

    -- After an outage, of the database or of the judge's own connection, everyone gets a whole
    -- lease to come back. A predecessor whose lock is free gets a second, in case it is reconnecting.
    -- A pull worker may have had no node to talk to before the judge started.
    dead := array(
        select p.id from sluice.process p
        where p.id <> me.id and case
            when greatest(p.renewed_at, up_since, me.steady_since, case when p.pull_terms is not null then me.started_at end) + p.lease < now() then true
            when p.node = me.node and p.renewed_at between up_since and me.started_at
                 and p.unlocked_at < now() - interval '1 second' then pg_try_advisory_xact_lock(1397511493, p.id)
            else false end);
    if cardinality(dead) > 0 then
        buried := sluice.bury(dead);
    end if;
    -- Recovery needs only the burial. Routing hears of it once nobody has the catalogue locked.
    if buried is not null or me.owes_version then
        perform from sluice.catalogue for no key update skip locked;
        me.owes_version := not found;
        if not me.owes_version then
            perform sluice.change_catalogue();
        end if;
        update sluice.process p set owes_version = me.owes_version where p.id = me.id;
    end if;
    quiet_predecessor := exists (select from sluice.process p where p.node = me.node and p.id <> me.id and p.renewed_at < me.started_at);
end $$;

CREATE FUNCTION sluice.renew_limit_bookmark(c sluice.capability, slotted bigint) RETURNS sluice.limit_bookmark
    LANGUAGE plpgsql
    AS $$
declare
    b     sluice.limit_bookmark;
    began timestamptz := clock_timestamp();
begin
    select * into b from sluice.limit_bookmark_of(c.name);
    if began between b.searched_at and b.searched_at + interval '600 milliseconds' then
        b.held_from := sluice.first_held_at(c.name, b.held_from);
    else
        b.held_from := sluice.first_held_at(c.name, '-infinity');
        b.searched_at := began;
        b.capability := case when clock_timestamp() - began > sluice.slow_search() * (1 + slotted / 100) then c.name end;
    end if;
    if b.capability is null and b.id is not null then
        delete from sluice.limit_bookmark k where (k.capability, k.id) = (c.name, b.id);
    end if;
    return b;
end $$;

CREATE FUNCTION sluice.renew_pull_workers(by_process integer, claimed integer[], rooms jsonb, wanted text[]) RETURNS jsonb
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    heard integer[] := claimed || sluice.terms_at_work();
begin
    update sluice.process p set renewed_at = h.heard_at
    from (select r.id, h.heard_at from sluice.process r
          cross join lateral (select case when r.pull_terms = any(claimed) then now()
              else (select max(a.heard_at) from sluice.pulled_attempt a where a.terms = r.pull_terms) end as heard_at offset 0) h
          where r.pull_terms = any(heard) and r.renewed_at < now() - interval '500 milliseconds' and h.heard_at > r.renewed_at
          for no key update of r skip locked) h
    where p.id = h.id;

    insert into sluice.worker_load (worker, process, running, room)
    select r.key, p.id, 0, r.value::integer from jsonb_each(rooms) r, (select id from sluice.process where id = by_process for key share) p
    order by r.key
    on conflict (worker, process) do update set room = excluded.room;

    return (select jsonb_object_agg(name, jsonb_build_object(
                'running', sluice.count_pulled(name),
                'room', (select sum(l.room) from sluice.worker_load l where l.worker = name and l.process <> by_process)))
            from unnest(wanted) name);
end $$;

CREATE FUNCTION sluice.reopen_journal(job bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
    ahead bigint[];
begin
    select array_agg(p.id), array_agg(p.capability), array_agg(p.id) filter (where p.written > sluice.horizon()) into ids, names, ahead from (
        select j.id, j.capability, greatest(j.created_at, j.started_at) as written from sluice.job j
        where j.finished_at is null and (j.capability, j.id) > (coalesce(after_capability, ''), coalesce(after_id, 0))
        order by j.capability, j.id limit 1000) p;
    after_capability := names[1000];
    after_id := ids[1000];

    ids := array(select j.id from sluice.job j
                 where j.id = any(ahead || array(select b.id from sluice.broken_jobs b where b.id = any(ids)))
                 order by j.capability, j.id limit sluice.page_size() for no key update skip locked);
    if cardinality(ids) = sluice.page_size() then
        select j.capability, j.id into after_capability, after_id from sluice.job j where j.id = ids[sluice.page_size()];
    end if;
    repaired := case when ids = '{}' then 0 else sluice.redate_jobs(ids) end;
    ids := array(select b.id from sluice.broken_jobs b where b.id = any(ids));
    perform sluice.interrupt(ids, 'its ticket was lost', null);
    repaired := repaired + cardinality(ids);
end $$;

CREATE FUNCTION sluice.replay(job_id bigint, from_step text DEFAULT NULL::text, afresh boolean DEFAULT false) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    generation bigint[] := array(
        select j.id from sluice.job j where j.id = replay.job_id and j.state in ('faulted', 'cancelled') for no key update);
    room     integer := 2 * sluice.page_size();
    seen     integer;
    parents  bigint[];
    children bigint[];
begin
    if cardinality(generation) = 0 then
        return false;
    end if;
    perform sluice.restart(generation, job_id, sluice.redo(job_id, from_step, afresh));
    perform sluice.record_job_act('replay', job_id, jsonb_build_object('from_step', from_step, 'afresh', nullif(afresh, false)));
    perform sluice.renew_broken_links(job_id);
    while cardinality(generation) > 0 and room > 0 loop
        select count(*), array_agg(p.parent) filter (where p.broken), array_agg(p.child) filter (where p.broken)
        into seen, parents, children
        from (select d.parent, d.child, d.status = 'broken' and exists (select from sluice.job j where j.id = d.child offset 0) as broken
              from unnest(generation) g (id)
              cross join lateral (select * from sluice.dependency d where d.parent = g.id offset 0) d limit room) p;
        exit when children is null;
        room := room - greatest(seen, sluice.generation_cost());
        perform from sluice.job j where j.id = any(children) order by j.id for no key update;
        generation := (sluice.tell_children(parents, children, array_fill(job_id, array[cardinality(children)]))).revived;
    end loop;
    perform sluice.cascade_now(array[job_id]), sluice.wake('held', false);
    return true;
end $$;

COMMENT ON FUNCTION sluice.replay(job_id bigint, from_step text, afresh boolean) IS 'Has a faulted or cancelled job go on where it stopped, or from a step, or afresh, with the jobs that ended on its account. Returns whether it did.';

CREATE FUNCTION sluice.take_report(token text, outcome text, output jsonb, reason text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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
    select j.assignment = a.assignment and j.terms is not null as is_open, j.attempts, j.worker, j.backend, j.node into job from sluice.job j
    where j.id = a.job and a.status <> 'unknown' for no key update;
    if not found then
        return 'unknown';
    end if;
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

COMMENT ON FUNCTION sluice.take_report(token text, outcome text, output jsonb, reason text) IS 'As sluice.report, but answers taken, over or unknown.';

CREATE FUNCTION sluice.report(token text, outcome text, output jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    RETURN (sluice.take_report(token, outcome, output, reason) = 'taken'::text);

COMMENT ON FUNCTION sluice.report(token text, outcome text, output jsonb, reason text) IS 'Gives the result of awaited work. Returns true for the first report and an identical repeat.';

CREATE FUNCTION sluice.require_current(a sluice.bearer) RETURNS sluice.bearer
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    if a.status = 'unknown' then
        raise sqlstate 'SL401' using message = 'the token is unknown: give the one that the attempt was sent';
    elsif a.status <> 'current' then
        raise sqlstate 'SL409' using message = format('attempt %s of job %s is over, and may write nothing more: stop working on it', a.attempt, a.job);
    end if;
    return a;
end $$;

CREATE FUNCTION sluice.restart(ids bigint[], replayed bigint, redone jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.reopen_journal(j.id) from sluice.job j where j.id = any(ids) and j.attempts > 0;
    delete from sluice.start_deadline d
    where d.ctid = any(array(select (select s.ctid from sluice.start_deadline s where (s.start_by, s.job_id) = (j.start_by, j.id))
                             from sluice.job j where j.id = any(ids) and j.start_by is not null));
    with restarted as (
        update sluice.job j
        set state = 'held', hold = 'parents', ended_as = null, finished_at = null, reason = null, tried = null, handle = null,
            errors = 0, crashes = null, reported = false, due_at = greatest(j.run_at, clock_timestamp()),
            misses = j.attempts, missed_at = null, in_progress_since = null,
            start_by = case when j.start_by > clock_timestamp() then j.start_by end
        where j.id = any(ids)
        returning j.id, j.watched, j.tenant, j.order_key),
    in_line as (
        insert into sluice.changed_order_key (tenant, order_key, job_id)
        select r.tenant, r.order_key, min(r.id) from restarted r where r.order_key is not null group by 1, 2)
    insert into sluice.changed_parent (parent, replayed) select r.id, restart.replayed from restarted r where r.watched order by r.id;
    perform sluice.watch_deadlines(ids), sluice.rejoin(ids), sluice.cascade_replay(ids, replayed);
    insert into sluice.event (job_id, type, reason, detail, actor)
    select id, 'replayed', case when id <> replayed then format('job %s was replayed', replayed) end, redone,
           case when id = replayed then sluice.actor() end
    from unnest(ids) id;
    perform sluice.proceed_if_met(ids);
end $$;

CREATE FUNCTION sluice.resume(capability text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.wake('held', false);
    delete from sluice.paused_capability p where p.name = capability;
    insert into sluice.waiting_capability (name) select capability where found;
    if not found then
        return false;
    end if;
    perform sluice.record_act('resume', 'capability', capability);
    return true;
end $$;

COMMENT ON FUNCTION sluice.resume(capability text) IS 'Ends a capability''s pause. Returns whether there was one.';

CREATE FUNCTION sluice.resume_schedule(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s      sluice.timetable;
    moment timestamptz;
begin
    select * into s from sluice.timetable t
    where t.tenant = coalesce(resume_schedule.tenant, 'default') and t.name = resume_schedule.name
    for no key update;
    if not found then
        return false;
    end if;
    moment := clock_timestamp();
    perform sluice.record_act('resume_schedule', 'schedule', s.name, s.tenant)
    where s.paused or s.at is null and greatest(s.last_fire_at, s.timed_from, s.plan_after) > moment;

    if s.at is not null then
        null; -- A one-shot keeps its only slot.
    elsif greatest(s.last_fire_at, s.timed_from, s.plan_after) > moment or not s.paused and s.next_fire_at > moment then
        -- The next slot is looked for anew, in case a clock that was ahead has stranded the schedule.
        -- Slots that it fired early will come again, so their jobs go, if they have yet to start.
        s.fired := greatest(0, s.fired - sluice.cancel_jobs(array(
            select j.id from sluice.job j
            where j.tenant = s.tenant and j.schedule = s.name and j.finished_at is null and j.run_at > moment and j.attempts = 0 limit 1001)));
        s.state := case when s.state = 'done' and s.fired >= s.max_fires is not true then 'active' else s.state end;
        s.last_fire_at := case when s.last_fire_at <= moment then s.last_fire_at end;
        s.timed_from := least(s.timed_from, moment);
        s.plan_after := moment;
        s.next_fire_at := null;
    elsif s.paused and s.state = 'active' and coalesce(s.next_fire_at, s.plan_after) <= moment then
        -- Slots that passed during the pause were not missed but unwanted.
        s.plan_after := moment;
        s.next_fire_at := null;
    end if;
    update sluice.timetable t
    set version = t.version + 1, paused = false, retry_at = null, plan_after = s.plan_after, next_fire_at = s.next_fire_at,
        state = s.state, fired = s.fired, last_fire_at = s.last_fire_at, timed_from = s.timed_from
    where t.id = s.id;
    return true;
end $$;

COMMENT ON FUNCTION sluice.resume_schedule(name text, tenant text) IS 'Lets a schedule that is paused, or that a wrong clock has stranded, fire from its next slot. Returns whether there is one.';

CREATE FUNCTION sluice.resume_worker(worker text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.wake('catalogue', false);
    delete from sluice.paused_worker p where p.name = worker;
    if found then
        perform sluice.record_act('resume_worker', 'worker', worker);
        return true;
    end if;
    perform sluice.check_worker(worker);
    return false;
end $$;

COMMENT ON FUNCTION sluice.resume_worker(worker text) IS 'Puts a paused worker back in service. Returns whether it was paused.';

CREATE FUNCTION sluice.retention_cutoff(ending text) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return now() - (
        select case ending when 'succeeded' then s.keep_succeeded when 'faulted' then s.keep_faulted when 'cancelled' then s.keep_cancelled end
        from sluice.setting s);
end $$;

CREATE FUNCTION sluice.retire(worker text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    -- This waits for a node that is just registering the worker, and the next statement sees that node.
    perform from sluice.offer o where o.worker = retire.worker order by o.capability for no key update;
    if not found then
        return false;
    elsif not sluice.forget(worker, null) then
        raise object_in_use using message = format(
            'worker %L is served by a live node: take it out of that node''s configuration, or stop the node', worker);
    end if;
    perform sluice.record_act('retire', 'worker', worker);
    return true;
end $$;

COMMENT ON FUNCTION sluice.retire(worker text) IS 'Removes a worker that no live node serves, so that jobs stop waiting for it. Returns whether there was one.';

CREATE FUNCTION sluice.retire_absent() RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform sluice.forget(p.worker, p.capability)
    from (select a.worker, a.capability from sluice.absent_offer a where a.absent_for >= interval '1 hour'
          limit sluice.page_size() / 2 for no key update skip locked) p;

    update sluice.offer o
    set absent_for = o.absent_for + least(greatest(now() - o.noticed_at, '0'), interval '30 seconds'), noticed_at = now()
    where o.ctid = any(array(
        select a.address from sluice.absent_offer a where a.noticed_at not between now() - interval '10 seconds' and sluice.horizon()
        order by a.noticed_at limit 4 * sluice.page_size() for no key update skip locked));
end $$;

CREATE FUNCTION sluice.retire_node(node text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.record_act('retire_node', 'node', node)
    where exists (select from sluice.declarer d
                  where d.node = retire_node.node and not d.retired and not exists (select from sluice.process p where p.declarer = d.id));
    update sluice.declarer d set retired = true
    where d.node = retire_node.node and not exists (select from sluice.process p where p.declarer = d.id);
    if not found and exists (select from sluice.process p where p.node = retire_node.node) then
        raise object_in_use using message = format('node %L still has its lease: change its configuration and restart it, or stop it', node);
    end if;
    return found;
end $$;

COMMENT ON FUNCTION sluice.retire_node(node text) IS 'Ends what a node that has left for good had declared. Returns whether anything of it still held.';

CREATE FUNCTION sluice.revive_page(k sluice.cascade, page bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    number integer := sluice.journal_of(k.parent);
    listed bigint[] := array(select i from unnest(page) i where exists (
                           select from sluice.child c where c.child = i and c.parent = k.parent and c.journal = number and c.step = any(k.groups) offset 0));
    ended  bigint[] := array(select j.id from sluice.job j where j.id = any(listed) and j.state in ('faulted', 'cancelled'));
    free   bigint[] := array(select j.id from sluice.job j where j.id = any(ended) and j.state in ('faulted', 'cancelled')
                             order by j.id for no key update skip locked);
begin
    if free <> '{}' then
        -- A child that runs after its siblings, however they end, must not go by the ends that are being undone.
        with waiting as (update sluice.job j set met_to = null where j.id = any(free) and j.after_ended and j.has_parents returning j.id)
        update sluice.dependency d set status = 'new'
        where d.ctid = any(array(
            select (select l.ctid from sluice.dependency l
                    where l.child = w.id and (select p.state from sluice.job p where p.id = l.parent) <> 'succeeded' order by l.parent desc limit 1)
            from waiting w));
        perform sluice.restart(free, k.root);
        perform sluice.renew_broken_links(j.id) from sluice.job j where j.id = any(free) and j.has_parents;
    end if;
    perform sluice.cascade_replay(array(
        select j.id from sluice.job j
        where j.id = any(listed) and j.state = 'succeeded' and exists (select from sluice.own_child c where c.child = j.id and c.parent = k.parent offset 0)), k.root);
    return array(select unnest(ended) except select unnest(free));
end $$;

CREATE PROCEDURE sluice.revoke_profiles(IN role_name text)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    owner regrole := sluice.check_grantee(role_name);
    kind  text;
begin
    perform sluice.record_act('revoke_profiles', 'role', role_name) where sluice.count_rights(role_name) > 0;
    foreach kind in array array['tables', 'sequences', 'routines'] loop
        execute format('revoke all on all %s in schema sluice from %I', kind, role_name);
        execute format('alter default privileges for role %s in schema sluice revoke all on %s from %I', owner, kind, role_name);
    end loop;
    execute format('revoke all on schema sluice from %I', role_name);
    delete from sluice.granted_profile g where g.role_name = revoke_profiles.role_name;
end $$;

COMMENT ON PROCEDURE sluice.revoke_profiles(IN role_name text) IS 'Takes away all that a role was granted in the schema.';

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

CREATE FUNCTION sluice.run_cascades(INOUT room integer, roots bigint[], first bigint, OUT moved integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    k     sluice.cascade;
    turn  record;
    stuck bigint;
begin
    moved := 0;
    while room > 0 loop
        delete from sluice.cascade c
        where c.ctid = (select n.ctid from sluice.cascade n
                        where n.id >= first and n.id < coalesce(stuck, 9223372036854775807) and (roots is null or n.root = any(roots))
                        order by n.id limit 1 for update skip locked)
        returning c.* into k;
        exit when not found;
        first := k.id;
        turn := sluice.advance_cascade(k, least(room, sluice.page_size()));
        room := room - greatest(turn.seen, sluice.generation_cost());
        moved := moved + turn.moved::integer;
        stuck := case when not turn.moved then coalesce(stuck, (select max(n.id) from sluice.cascade n where n.parent = k.parent)) end;
    end loop;
end $$;

CREATE FUNCTION sluice.run_now(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    queued boolean;
begin
    update sluice.job j
    set due_at = clock_timestamp(), run_at = case when j.schedule is null then least(j.run_at, clock_timestamp()) else j.run_at end
    where j.id = job_id and j.state in ('queued', 'held') and j.due_at > clock_timestamp()
      and coalesce((sluice.awaited_step(j.id)).kind, 'sleep') = 'sleep'
    returning j.state = 'queued' into queued;
    if found then
        perform sluice.finish_step(s, late => false) from sluice.awaited_step(job_id) s where s.kind = 'sleep';
        perform sluice.record_job_act('run_now', job_id);
    end if;
    if queued then
        perform sluice.issue(array[job_id]);
    end if;
    return queued is not null;
end $$;

COMMENT ON FUNCTION sluice.run_now(job_id bigint) IS 'Ends a job''s back-off, delay or sleep. It still waits for its parents, its turn and a worker. Returns whether it had one.';

CREATE FUNCTION sluice.save_health(h sluice.health, was sluice.health) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.health k
    set (misses, missed_jobs, missed_tenants, missed_at, last_error, missed_late, answered_at, answered_tenant, steady_at,
         down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at, avoid_until)
      = (h.misses, h.missed_jobs, h.missed_tenants, h.missed_at, h.last_error, h.missed_late, h.answered_at, h.answered_tenant, h.steady_at,
         h.down_since, h.waits_until, h.probes, h.next_probe_at, h.prober, h.probe_job, h.probing_until, h.closed_at, h.avoid_until)
    where k.worker = h.worker;
    if h.down_since is distinct from was.down_since then
        perform sluice.wake('catalogue', false);
        perform sluice.remember_outage(was) where was.down_since is not null;
    end if;
end $$;

CREATE FUNCTION sluice.schedule(name text, capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, cron text DEFAULT NULL::text, every interval DEFAULT NULL::interval, at timestamp with time zone DEFAULT NULL::timestamp with time zone, zone text DEFAULT 'UTC'::text, misfire text DEFAULT 'once'::text, overlap text DEFAULT 'allow'::text, condition text DEFAULT NULL::text, group_key text DEFAULT NULL::text, priority integer DEFAULT 2, start_at timestamp with time zone DEFAULT NULL::timestamp with time zone, end_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_fires bigint DEFAULT NULL::bigint, except_on date[] DEFAULT NULL::date[], order_key text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.define_schedule(name, capability, input, tenant, cron, every, at, zone, misfire, overlap, condition, group_key,
                                   priority, start_at, end_at, max_fires, except_on, order_key);
end $$;

COMMENT ON FUNCTION sluice.schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text) IS 'Creates or replaces a schedule.';

CREATE FUNCTION sluice.schedule_exists(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    select exists (select from sluice.timetable t where t.tenant = coalesce(schedule_exists.tenant, 'default') and t.name = schedule_exists.name);
$$;

COMMENT ON FUNCTION sluice.schedule_exists(name text, tenant text) IS 'Returns whether there is such a schedule.';

CREATE FUNCTION sluice.schema_version() RETURNS TABLE(version bigint, oldest_build bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    select (select max(v.version_id) from sluice.goose_db_version v), s.oldest_build from sluice.setting s
$$;

COMMENT ON FUNCTION sluice.schema_version() IS 'Returns the schema''s version, and the lowest that a build may be made for and still work on it.';

CREATE FUNCTION sluice.search_capabilities(after text) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    names      text[] := '{}';
    bookmarked text[] := sluice.bookmarked_capabilities();
    next_slow  text;
begin
    while cardinality(names) < sluice.page_size() loop
        next_slow := case when bookmarked <> '{}' then (select min(b) from unnest(bookmarked) b where b > after) end;
        after := least(
            next_slow,
            (select j.capability from sluice.job j where next_slow is null and j.hold = 'limit' and j.capability > after order by j.capability limit 1),
            (select j.capability from sluice.job j where j.hold = 'limit' and j.capability > after and j.capability < next_slow order by j.capability limit 1),
            (select c.name from sluice.capability c where c.adopted_to is not null and c.name > after order by c.name limit 1));
        exit when after is null;
        names := names || after;
    end loop;
    return names;
end $$;

CREATE FUNCTION sluice.slow_search() RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN '00:00:00.001'::interval;

CREATE FUNCTION sluice.search_pause(began timestamp with time zone) RETURNS interval
    LANGUAGE sql
    RETURN LEAST(((20)::double precision * GREATEST(((clock_timestamp() - began) - sluice.slow_search()), '00:00:00'::interval)), '00:00:00.6'::interval);

CREATE FUNCTION sluice.sees_latest() RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (current_setting('transaction_isolation'::text) <> ALL (ARRAY['repeatable read'::text, 'serializable'::text]));

CREATE FUNCTION sluice.send_heartbeat(current_ticket bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.sent_heartbeat (ticket, at)
    select a.ticket, clock_timestamp() from sluice.pulled_attempt a where a.ticket = current_ticket;
end $$;

CREATE FUNCTION sluice.send_to_check(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.job j set state = 'awaiting', due_at = least(j.due_at, now()) where j.id = any(ids);
    perform sluice.issue(ids);
end $$;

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

CREATE FUNCTION sluice.session_traceparent() RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN (current_setting('sluice.traceparent'::text, true) ~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$'::text) THEN current_setting('sluice.traceparent'::text, true) ELSE NULL::text END;

CREATE FUNCTION sluice.session_tracestate() RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN ((sluice.session_traceparent() IS NOT NULL) AND (length(current_setting('sluice.tracestate'::text, true)) <= 512) AND (current_setting('sluice.tracestate'::text, true) ~ '^[ -~]+$'::text)) THEN current_setting('sluice.tracestate'::text, true) ELSE NULL::text END;

CREATE FUNCTION sluice.set_aside(job bigint, names text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    number integer := sluice.journal_of(job);
    aside  integer := (select least(min(s.journal), 0) - 1 from sluice.step s where s.job_id = job);
begin
    update sluice.step s set journal = aside where s.job_id = job and s.journal = number and s.name = any(names);
    update sluice.child c set journal = aside where c.parent = job and c.journal = number and c.step = any(names);
end $$;

CREATE FUNCTION sluice.set_undo(token text, step_name text, request jsonb) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a       sluice.bearer := sluice.hold_attempt(token, alone => false);
    u       sluice.undo;
    undoing text;
begin
    step_name := sluice.check_name('name', step_name);
    perform sluice.check_request(sluice.read_request(request), (select s.max_input_bytes from sluice.setting s));
    select * into u from sluice.undo k where (k.job_id, k.step) = (a.job, step_name);
    if not found then
        u.place := (select count(*) + 1 from sluice.undo k where k.job_id = a.job);
        if u.place > 10000 then
            raise invalid_parameter_value using message = format(
                'the undo of step %s is over the limit of 10000: have one job undo many steps', to_json(step_name));
        end if;
    elsif u.undone_by is not null then
        undoing := coalesce((select j.state from sluice.job j where j.id = u.undone_by), 'succeeded');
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
    if request ->> 'tenant' is null then
        request := request || (select jsonb_build_object('tenant', j.tenant) from sluice.job j where j.id = a.job);
    end if;
    insert into sluice.undo as k (job_id, step, place, request) values (a.job, step_name, u.place, request)
    on conflict (job_id, step) do update set request = excluded.request, undone_by = null, undone_at = null
    where k.request <> excluded.request or k.undone_by is not null;
    return true;
end $$;

CREATE FUNCTION sluice.settle(by_node text, decisions jsonb) RETURNS SETOF text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    judged sluice.decision[];
    done   sluice.decision[];
begin
    with given as materialized (
        select d.*, j.reported, j.attempts, j.last_worker, j.backend, j.state,
               row_number() over (partition by d.job, d.ticket order by d.ordinality) > 1 as repeats
        from jsonb_populate_recordset(null::sluice.decision, decisions) with ordinality d
        left join lateral (select j.reported, j.attempts, j.worker as last_worker, j.backend, j.state from sluice.job j
                           where j.id = d.job and j.ticket = d.ticket for no key update skip locked) j on true),
    answered as materialized (
        select g.*, case
            when g.state is null then coalesce((
                select case when j.ticket = g.ticket then 'busy' when j.state = 'cancelled' then j.state end from sluice.job j where j.id = g.job), 'stale')
            when g.repeats then 'busy'
            when g.state = 'running' and g.action in ('move', 'put_back') then 'stale'
            when g.reported and g.saw_report is null and g.action <> 'put_back' then 'reported'
            when g.version < (select c.version from sluice.catalogue c) then 'outdated'
            when case when g.errors > 0 then sluice.has_advanced(g.job, g.attempts) end then 'advanced'
            else 'done' end as answer
        from given g order by g.ordinality),
    recorded as (
        insert into sluice.event (job_id, type, attempt, worker, backend, node, reason, detail)
        select a.job, e ->> 'type', a.attempts, a.last_worker, a.backend, by_node, e ->> 'reason', e -> 'detail'
        from answered a, jsonb_array_elements(a.events) e where a.answer = 'done')
    select array_agg((a.job, a.ticket, a.action, null, a.output, a.reason, a.worker, a.handle, a.delay, a.timeout, a.version,
                      a.saw_report, a.missed_at, a.answer, a.errors)::sluice.decision)
    into judged from answered a;

    done := array(select d from unnest(judged) d where d.status = 'done');
    if done <> '{}' then
        perform sluice.apply_decisions(by_node, done);
    end if;
    return query select d.status from unnest(judged) d;
end $$;

CREATE FUNCTION sluice.share_load(by_process integer, measured jsonb, wanted text[]) RETURNS jsonb
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    insert into sluice.worker_load
    select m.worker, p.id, m.running, m.latency * interval '1 microsecond', m.failure_rate, sluice.ago(m.ago)
    from jsonb_to_recordset(measured) m (worker text, running integer, latency bigint, failure_rate real, ago bigint),
         (select id from sluice.process where id = by_process for key share) p
    on conflict (worker, process) do update
    set running = excluded.running, latency = excluded.latency, failure_rate = excluded.failure_rate, measured_at = excluded.measured_at;

    return (
        select jsonb_object_agg(name, jsonb_build_object(
            'running', l.running, 'latency', (extract(epoch from l.latency) * 1e9)::bigint, 'failureRate', l.failure_rate,
            'queued', (select count(*) from (select from sluice.due_tickets t where t.queue = sluice.queue('run', name) limit 1000) t),
            'awaited', (select count(*) from (select from sluice.usable_tickets t where t.queue = sluice.queue('tend', name) limit 1000) t)))
        from unnest(wanted) name
        cross join lateral (
            select sum(l.running) as running, avg(l.latency) filter (where r.recent) as latency,
                   avg(l.failure_rate) filter (where r.recent) as failure_rate
            from sluice.worker_load l, lateral (select l.measured_at > now() - interval '5 seconds' as recent) r
            where l.worker = name and l.process <> by_process) l);
end $$;

CREATE FUNCTION sluice.signal(job_id bigint, name text, payload jsonb DEFAULT NULL::jsonb, signal_id text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
    excess text := sluice.excess(payload, (select s.max_input_bytes from sluice.setting s));
    last   record;
    bytes  integer;
begin
    name := sluice.check_name('name', name);
    if excess is not null then
        raise invalid_parameter_value using message = format('payload %s: store it elsewhere and pass a reference', excess);
    end if;
    signal_id := case when signal_id is not null then sluice.check_name('signal_id', signal_id) end;
    perform from sluice.job j where j.id = job_id and j.ended_as is null for no key update;
    if signal_id is not null and exists (select from sluice.sent_signal s where s.job_id = job_id and s.signal_id = signal_id) then
        return true;
    elsif not found then
        return false;
    end if;

    select s.place, s.bytes into last from sluice.sent_signal s where s.job_id = job_id order by s.place desc limit 1;
    bytes := coalesce(last.bytes, 0) + coalesce(octet_length(payload::text), 0);
    if last.place >= 10000 or bytes > 32 << 20 then
        raise invalid_parameter_value using message = format(
            'job %s has had its limit of 10000 signals, or of 32 MiB in them: go on in a new job', job_id);
    end if;
    -- A write, so that a wait or a signal from an older snapshot fails to serialize.
    update sluice.job j set awaits = j.awaits where j.id = job_id;
    insert into sluice.sent_signal (job_id, place, bytes, sent_at, name, payload, signal_id)
    values (job_id, coalesce(last.place, 0) + 1, bytes, clock_timestamp(), name, payload, signal_id);
    insert into sluice.event (job_id, type, reason, actor) values (job_id, 'signalled', name, sluice.actor());
    perform sluice.record_job_act('signal', job_id, jsonb_build_object('name', name));
    if exists (select from sluice.awaited_steps(job_id) s where name = any(sluice.signals_of(s))) then
        perform sluice.wake_job(job_id);
    end if;
    return true;
end $$;

COMMENT ON FUNCTION sluice.signal(job_id bigint, name text, payload jsonb, signal_id text) IS 'Sends a job a named signal, which is kept until it waits for one. A repeated signal_id changes nothing. Returns whether the job has the signal.';

CREATE FUNCTION sluice.signal_by_key(capability text, key text, name text, payload jsonb DEFAULT NULL::jsonb, tenant text DEFAULT 'default'::text, signal_id text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    hash bytea := sluice.key_hash(sluice.check_name('tenant', coalesce(tenant, 'default')), sluice.check_name('capability', capability),
                                  sluice.check_name('key', key, 2000));
begin
    return sluice.signal(sluice.job_with_key(hash), name, payload, signal_id);
end $$;

COMMENT ON FUNCTION sluice.signal_by_key(capability text, key text, name text, payload jsonb, tenant text, signal_id text) IS 'Does what signal does, for the job that has a key.';

CREATE FUNCTION sluice.signals_of(s sluice.step) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
    return case when s.kind = 'signal' then coalesce(s.signals, array[s.signal]) end;
end $$;

CREATE FUNCTION sluice.sleep(token text, name text, until timestamp with time zone, suspend boolean DEFAULT true) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION sluice.sleep(token text, name text, until timestamp with time zone, suspend boolean) IS 'Answers done once the time of a named sleep has come. Before that it ends the attempt, and answers suspended.';

CREATE FUNCTION sluice.slotted_jobs(capability_name text, unmarked bigint[]) RETURNS TABLE(id bigint, tenant text, state text, slot text, priority smallint, due_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    select j.id, j.tenant, j.state, j.slot, j.priority, j.due_at from sluice.job j
    where j.capability = capability_name and j.slot is not null and not exists (select from sluice.limit_bookmark_of(capability_name) offset 0)
    union all
    select * from (select j.id, j.tenant, j.state, j.slot, j.priority, j.due_at from sluice.job j
                   where j.id = any((select b.slotted from sluice.limit_bookmark_of(capability_name) b)::bigint[]) offset 0) j
    where j.slot is not null
    union all
    select j.id, j.tenant, j.state, 'taken', j.priority, j.due_at from sluice.job j
    where j.id = any(unmarked) and j.slot is null and (j.state in ('running', 'awaiting') or j.interrupted)
$$;

CREATE FUNCTION sluice.spawn(token text, name text, jobs jsonb, first integer DEFAULT 0) RETURNS bigint[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return sluice.add_children(token, false, name, jobs, first);
end $$;

COMMENT ON FUNCTION sluice.spawn(token text, name text, jobs jsonb, first integer) IS 'Enqueues a page of a named group of children, from the index first, unless the group has it. Returns their ids.';

CREATE FUNCTION sluice.spent_children(job_id bigint, reach integer) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
declare
    state text;
    seen  integer := 0;
begin
    if sluice.is_needed_child(job_id) then
        return null;
    end if;
    for state in select (select c.state from sluice.job c where c.id = d.child) from sluice.dependency d where d.parent = job_id limit reach + 1 loop
        if state <> 'succeeded' then
            return null;
        end if;
        seen := seen + 1;
    end loop;
    return seen;
end $$;

CREATE FUNCTION sluice.start_attempts(by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[]) RETURNS TABLE(job_id bigint, attempt integer, assignment integer, errors integer, secret uuid, input jsonb, has_parents boolean, traceparent text, handle text, terms jsonb, repeated boolean, run_at timestamp with time zone, schedule text, tracestate text, in_progress_for bigint, ticket bigint, priority smallint, due_at timestamp with time zone, capability text, tenant text, tried text[])
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
declare
    on_node  text;
    metered  text[];
    guarded  boolean;
    locked   tid[];
    late     bigint[];
    strays   bigint[];
    repeats  bigint[];
    left_ids bigint[];
    refused  bigint[];
    earlier  boolean;
    moment   timestamptz;
begin
    -- Shared with other starts, and taken alone by whoever declares a limit.
    perform pg_advisory_xact_lock_shared(1397511491, 0);
    select coalesce((select s.node from sluice.serving s where (s.capability, s.worker, s.process) = (capabilities[1], on_worker, by_process)),
                    (select p.node from sluice.process p where p.id = by_process)),
           array(select distinct m.name from sluice.metered_capability m where m.name = any(capabilities)), sluice.is_guarded(on_worker)
    into on_node, metered, guarded;
    if on_node is null then
        return;
    elsif cardinality(metered) > 0 then
        perform from sluice.capability c where c.name = any(metered) order by c.name for no key update;
    end if;
    if guarded then
        perform pg_advisory_xact_lock(1397511494, hashtext(on_worker));
        perform from sluice.health h where h.worker = on_worker and h.down_since is not null for no key update;
    end if;

    moment := clock_timestamp();
    select coalesce(array_agg(j.ctid), '{}'), bool_or(j.attempts > 0), coalesce(array_agg(u.id) filter (where j.terms is not null), '{}'),
           array_agg(u.id) filter (where j.late), array_agg(u.id) filter (where j.terms is not null and j.backend <> on_backend and j.late is not true)
    into locked, earlier, repeats, late, strays
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.attempts, j.terms, j.backend, sluice.is_late(j.start_by, j.attempts, j.misses, moment) as late
                        from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' for no key update skip locked) j;

    -- The rows that are turned away get new addresses, so those in locked no longer find them.
    if late is not null then
        perform sluice.fault_as_late(late);
    end if;
    if strays is not null then
        perform sluice.keep_on_backend(by_process, strays);
    end if;
    if guarded then
        left_ids := array(select j.id from sluice.job j where j.ctid = any(locked));
        perform sluice.issue(array(select unnest(left_ids) except select unnest(sluice.admit_to_worker(by_process, on_worker, left_ids, moment))));
    end if;
    if cardinality(metered) > 0 then
        left_ids := array(select j.id from sluice.job j where j.ctid = any(locked) and j.capability = any(metered));
        refused := array(select unnest(left_ids) except select unnest(sluice.admit(name, left_ids, moment)) from unnest(metered) name);
        update sluice.job j set slot = nullif(j.slot, 'offered') where j.id = any(refused);
        perform sluice.issue(refused);
    end if;
    if guarded then
        perform sluice.count_starts(by_process, on_worker, array(select j.id from sluice.job j where j.ctid = any(locked)), moment);
    end if;
    if earlier then
        insert into sluice.event (job_id, id, at, type, attempt, worker, backend, node)
        select j.id, j.started_event, j.started_at, 'started', j.attempts, j.worker, j.backend, j.node
        from sluice.job j where j.ctid = any(locked) and j.attempts > 0;
    end if;

    if on_backend = sluice.pull_backend() then
        perform sluice.hand_over(locked, on_terms, moment);
    end if;

    return query
    update sluice.job j
    set state = 'running', attempts = j.attempts + 1, started_event = nextval('sluice.event_id'), started_at = moment,
        node = on_node, worker = on_worker, backend = on_backend,
        assignment = j.assignment + (j.terms is null)::integer, terms = coalesce(j.terms, on_terms),
        journal = coalesce(j.journal, case when j.terms is null then nullif(j.assignment, 0) end),
        slot = case when j.capability = any(metered) then 'taken' end
    where j.ctid = any(locked)
    returning j.id, j.attempts, j.assignment, j.errors, j.secret,
              case when pg_column_size(j.input) < 2000 and pg_column_compression(j.input) is null then j.input end,
              j.has_parents, coalesce(j.traceparent, ''), coalesce(j.handle, ''),
              case when j.terms <> on_terms or j.timeout is not null then sluice.terms_with(j.terms, j.timeout) end,
              j.attempts > 1 and j.id = any(repeats), j.run_at, coalesce(j.schedule, ''), coalesce(j.tracestate, ''),
              coalesce((extract(epoch from moment - j.in_progress_since) * 1e9)::bigint, 0),
              j.ticket, j.priority, j.due_at, j.capability, j.tenant, j.tried;

    if cardinality(locked) < cardinality(ids) then
        return query
        select j.id, 0, 0, 0, gen_random_uuid(), null::jsonb, false, '', '', null::jsonb, false, moment, '', '', 0::bigint,
               j.ticket, j.priority, j.due_at, j.capability, j.tenant, j.tried
        from sluice.job j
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
                     where r.capability = c.name and r.at > moment - c.rate_period and r.at < moment + c.rate_period);
end $$;

CREATE FUNCTION sluice.steps_to_reopen(job bigint, number integer, before integer) RETURNS SETOF sluice.step
    LANGUAGE plpgsql STABLE
    AS $$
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

CREATE FUNCTION sluice.stop(locked bigint[], why text, by_actor text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    outside sluice.ticket[] := array(
        select (sluice.next_ticket(), sluice.queue('tend', j.worker), j.priority, clock_timestamp(),
                jsonb_build_object('job', j.id, 'step', 'abandon', 'capability', j.capability, 'tenant', j.tenant,
                                   'backend', j.backend, 'handle', j.handle, 'attempt', j.attempts, 'assignment', j.assignment,
                                   'deadline', sluice.deadline_of(j.id)))::sluice.ticket
        from sluice.job j where j.id = any(locked) and j.terms is not null and (j.handle is not null or j.state = 'awaiting'));
begin
    perform sluice.add_tickets(outside);
    perform sluice.finish(locked, 'cancelled', why, null, by_actor);
end $$;

CREATE FUNCTION sluice.store_limit_bookmark(b sluice.limit_bookmark, offered bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    most constant integer := 8 * sluice.page_size();
begin
    b.slotted := array(select j.id from sluice.slotted_jobs(b.capability, '{}') j limit most + 1) || offered;
    delete from sluice.limit_bookmark k where (k.capability, k.id) = (b.capability, b.id);
    if cardinality(b.slotted) <= most then
        insert into sluice.limit_bookmark (capability, slotted, held_from, searched_at) values (b.capability, b.slotted, b.held_from, b.searched_at);
    end if;
end $$;

CREATE FUNCTION sluice.stored_limit(concurrency integer, per_tenant integer, rate integer, rate_period interval, fair boolean) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_strip_nulls(jsonb_build_object('concurrency', concurrency, 'per_tenant', per_tenant, 'rate', rate, 'rate_period', sluice.microseconds(rate_period), 'fair', NULLIF(fair, false)));

CREATE FUNCTION sluice.strictest(of_kind text, of_name text) RETURNS TABLE(concurrency integer, per_tenant integer, rate integer, rate_period interval, fair boolean)
    LANGUAGE sql STABLE
    AS $$
    select min(l.concurrency), min(l.per_tenant), min(l.rate),
           max(ceil(l.rate_period::numeric / (l.rate / l.burst)))::bigint * interval '1 microsecond', coalesce(bool_or(l.fair), false)
    from (select v.*, min(v.rate) over () as burst
          from sluice.declaration x, jsonb_to_record(x.value) v (concurrency integer, per_tenant integer, rate integer, rate_period bigint, fair boolean)
          where (x.kind, x.name, x.setting) = (of_kind, of_name, 'limit')) l
$$;

CREATE FUNCTION sluice.submit(jobs jsonb) RETURNS TABLE(id bigint, created boolean)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    r     sluice.request;
    added record;
begin
    if jsonb_typeof(jobs) = 'array' then
        return query select a.id, a.created from sluice.add_requests(jobs) a;
        return;
    end if;
    r := sluice.read_request(jobs);
    if r.after_refs is not null then
        raise invalid_parameter_value using message = sluice.unknown_ref(r.after_refs[1]);
    elsif r.debounce_key is not null then
        r := sluice.check_request(r, (select s.max_input_bytes from sluice.setting s));
        select a.id, a.created into id, created from sluice.add_checked(array[r], null, true) a;
    else
        added := sluice.add_request(r);
        id := added.job_id;
        created := added.created;
    end if;
    if created and jobs ? 'timeout' then
        perform sluice.give_timeout(id, jobs);
    end if;
    return next;
end $$;

COMMENT ON FUNCTION sluice.submit(jobs jsonb) IS 'Adds one job or an array of them, all or none. Returns a row for each, in order: its id, and whether it is new.';

CREATE FUNCTION sluice.submit_from(a sluice.bearer, trusted boolean, field text, jobs jsonb, OUT ids bigint[], OUT created boolean[]) RETURNS record
    LANGUAGE plpgsql
    AS $_$
declare
    tenant jsonb := (select jsonb_build_object('tenant', j.tenant) from sluice.job j where j.id = a.job);
    given  record;
begin
    if jsonb_typeof(jobs) = 'object' then
        jobs := jsonb_build_array(jobs);
    end if;
    if jsonb_typeof(jobs) is distinct from 'array' then
        raise invalid_parameter_value using message = format('%s is %s: use an array of jobs', field, sluice.describe(jobs));
    elsif jsonb_array_length(jobs) > 1000 then
        raise invalid_parameter_value using message = format('%s has %s jobs: give at most 1000 in a call', field, jsonb_array_length(jobs));
    elsif jobs = '[]' then
        select '{}', '{}' into ids, created;
        return;
    end if;
    given := sluice.read_requests((
        select jsonb_agg(case when jsonb_typeof(e.job) = 'object' and coalesce(e.job -> 'tenant', 'null') = 'null' then e.job || tenant else e.job end order by e.place)
        from jsonb_array_elements(jobs) with ordinality e (job, place)));
    if not trusted then
        perform sluice.check_reach(a, given.requests);
    end if;
    select array_agg(r.id order by r.ordinality), array_agg(r.created order by r.ordinality) into ids, created
    from sluice.add_checked(given.requests, given.places, given.debounced) with ordinality r;
    if jobs @? 'lax $[*].timeout' then
        perform sluice.give_timeout(ids[e.place], e.job) from jsonb_array_elements(jobs) with ordinality e (job, place) where created[e.place];
    end if;
    if exists (select from sluice.job j where j.id = a.job and (j.fault_of is not null or j.follows_fault)) then
        update sluice.job j set follows_fault = true where j.id = any(array(select n.id from unnest(ids, created) n (id, is_new) where n.is_new));
    end if;
end $_$;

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
    frees_slots boolean;
begin
    -- The claim of a running job has deleted its ticket.
    select array_agg(j.ctid), array_agg(u.id), array_agg(u.ticket) filter (where j.state <> 'running'), array_agg(u.id) filter (where j.waited),
           bool_or(j.slot is not null)
    into locked, ended, spent, waited, frees_slots
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.watched or j.order_key is not null as waited, j.slot, j.state from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.terms is not null and (saw_report or not j.reported)
                        for no key update skip locked) j;

    update sluice.job j
    set state = 'succeeded', ended_as = 'succeeded', finished_at = clock_timestamp(), output = coalesce(outputs -> j.id::text, 'null'),
        succeeded_event = nextval('sluice.event_id'), ticket = null, step = null, slot = null, terms = null, handle = null,
        interrupted = false, has_turn = false
    where j.ctid = any(locked);
    if spent is not null then
        perform sluice.discard_tickets(spent);
    end if;
    if waited is not null then
        perform sluice.announce_end(waited);
    elsif frees_slots then
        perform sluice.wake('held', false);
    end if;
    return coalesce(ended, '{}');
end $$;

CREATE FUNCTION sluice.suspend(a sluice.bearer, why text, step_name text, due timestamp with time zone, others text[] DEFAULT NULL::text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION sluice.suspend_at(token text, names text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION sluice.suspend_at(token text, names text[]) IS 'Ends the attempt, until the first has ended of some sleeps, waits and joins that answered waiting.';

CREATE FUNCTION sluice.suspend_until_any(a sluice.bearer, steps sluice.step[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION sluice.sweep_pulled(by_process integer, patience interval, within interval) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    since   timestamptz := sluice.listening_since(by_process);
    page    tid[];
    silent  bigint[];
    labels  text[];
    checked bigint[];
begin
    if sluice.hear_sent() then
        return true;
    end if;
    page := array(select a.ctid from sluice.pulled_attempt a
                  where a.check_at between coalesce(now() - within, '-infinity') and now() and since is not null
                  order by a.check_at limit sluice.page_size() for update skip locked);
    if page = '{}' then
        return false;
    end if;
    with looked as materialized (
        select a.ctid as address, a.ticket, a.job_id, j.deadline,
               a.heard_at + a.heartbeat as due_by, greatest(a.heard_at, since) + a.heartbeat + patience as silent_at
        from sluice.pulled_attempt a
        left join lateral (
            select case when j.first_deadline <= now() then sluice.lenient_deadline(a.job_id, a.heartbeat, since) else j.first_deadline end as deadline
            from (select j.started_at + sluice.timeout_under(j.terms, j.timeout) as first_deadline
                  from sluice.job j where j.id = a.job_id and j.ticket = a.ticket offset 0) j offset 0) j on true
        where a.ctid = any(page)),
    spent as (delete from sluice.pulled_attempt a where a.ctid = any(array(select l.address from looked l where l.deadline is null))),
    -- Another node may be the one to judge, so the next look does not depend on this one's patience.
    put_off as (
        update sluice.pulled_attempt a set check_at = greatest(least(l.due_by, l.deadline), now() + interval '100 milliseconds')
        from looked l where a.ticket = l.ticket and l.deadline is not null),
    ended as (
        select l.job_id, l.ticket, l.deadline <= l.silent_at as checked from looked l
        cross join lateral (select from sluice.job j where j.id = l.job_id and j.ticket = l.ticket for no key update skip locked) j
        where l.deadline is not null and least(l.deadline, l.silent_at) <= now())
    select array_agg(e.job_id) filter (where not e.checked), array_agg('ticket ' || e.ticket) filter (where not e.checked),
           array_agg(e.job_id) filter (where e.checked)
    into silent, labels, checked from ended e;

    if silent is not null then
        perform sluice.interrupt(silent, 'its worker was silent for longer than its heartbeat', labels);
    end if;
    if checked is not null then
        perform sluice.send_to_check(checked);
    end if;
    return cardinality(page) = sluice.page_size();
end $$;

CREATE FUNCTION sluice.take_back(process_id integer, only_these bigint[], why text) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    c       sluice.claim;
    entries record;
    ids     bigint[] := '{}';
    holders text[];
    cleared integer := 0;
begin
    for c in select * from sluice.claims_to_take_back(process_id, only_these) loop
        select * into c from sluice.claim k where (k.process, k.id) = (c.process, c.id) for update skip locked;
        continue when not found;
        if c.args is not null then
            perform sluice.end_lone_claim(c.tickets[1], pause => '0');
            cleared := cleared + 1;
        else
            select coalesce(array_agg(u.job) filter (where l.locked), '{}') as taken, count(*) filter (where l.locked is null) as kept,
                   array_agg(u.job) filter (where l.locked is null) as jobs, array_agg(u.ticket) filter (where l.locked is null) as tickets
            into entries
            from unnest(c.jobs, c.tickets) u (job, ticket)
            left join lateral (select true as locked from sluice.node_ticket n
                               where n.job = u.job and n.ticket = u.ticket and (only_these is null or u.ticket = any(only_these))
                               for no key update skip locked) l on true
            where exists (select from sluice.node_ticket n where n.job = u.job and n.ticket = u.ticket offset 0);
            if entries.kept = 0 then
                delete from sluice.claim k where (k.process, k.id) = (c.process, c.id);
            elsif entries.kept < cardinality(c.jobs) then
                update sluice.claim k set jobs = entries.jobs, tickets = entries.tickets where (k.process, k.id) = (c.process, c.id);
            end if;
            ids := ids || entries.taken;
            holders := holders || array_fill(c.process::text, array[cardinality(entries.taken)]);
            cleared := cleared + cardinality(c.jobs) - entries.kept;
        end if;
        exit when cleared >= 200;
    end loop;
    perform sluice.interrupt(ids, why, case when process_id is null then holders end);
    return case when cleared > 0 then cleared when exists (select from sluice.claims_to_take_back(process_id, only_these)) then -1 else 0 end;
end $$;

CREATE TABLE sluice.changed_order_key (
    id bigint NOT NULL,
    tenant text NOT NULL,
    order_key text NOT NULL,
    job_id bigint
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.changed_order_key IS 'Private: order keys whose line has changed and is to be looked at.';

CREATE FUNCTION sluice.take_changed_keys() RETURNS SETOF sluice.changed_order_key
    LANGUAGE plpgsql
    AS $$
declare
    began      timestamptz := clock_timestamp();
    before     pg_snapshot := pg_current_snapshot();
    -- If so, this transaction gets its id after it has seen the page, and is younger than all of those.
    unwritten  boolean := pg_current_xact_id_if_assigned() is null;
    b          sluice.change_bookmark;
    page       sluice.changed_order_key[];
    past_page  bigint;
begin
    select * into b from sluice.change_bookmark k order by k.id desc limit 1;
    with taken as (
        delete from sluice.changed_order_key k
        where k.id = any(array(select s.id from sluice.changed_order_key s where s.id >= coalesce(b.from_change, 0)
                               order by s.id limit sluice.page_size()))
        returning k)
    select array_agg(t.k), max((t.k).id) + 1 into page, past_page from taken t;

    -- A transaction id from the future was restored from another server.
    if page is not null and unwritten and clock_timestamp() - began > sluice.slow_search() / 4
        and coalesce(b.next_after not between pg_snapshot_xmin(before) and pg_current_xact_id(), true)
    then
        delete from sluice.change_bookmark k where k.id = b.id;
        insert into sluice.change_bookmark (from_change, next_change, next_after)
        values (least(coalesce(b.next_change, 0), past_page), past_page, pg_current_xact_id());
    end if;
    return query select * from unnest(page);
end $$;

CREATE FUNCTION sluice.take_heartbeat(token text, progress jsonb, checkpoint jsonb) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a sluice.bearer := sluice.find_attempt(token);
begin
    if not sluice.keep_beat(a, token, progress, checkpoint) then
        return false;
    end if;
    perform sluice.hear(a.ticket);
    return true;
end $$;

CREATE TABLE sluice.notice (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    attempt integer NOT NULL,
    event text NOT NULL,
    capability text NOT NULL,
    tenant text NOT NULL,
    worker text,
    backend text,
    reason text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.notice IS 'Private: the endings of attempts and the faults that no node decided, until one has observed them.';

CREATE FUNCTION sluice.take_notices(after bigint, workers text[]) RETURNS SETOF sluice.notice
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return query
    delete from sluice.notice n
    where n.ctid = any(array(
        select k.ctid from sluice.notice k
        where k.id > after
          and (k.event = 'faulted' or k.backend = sluice.pull_backend() or k.worker = any(workers)
               or k.at not between now() - interval '5 seconds' and now() + interval '5 seconds')
        order by k.id limit sluice.page_size() for update skip locked))
    returning n.*;
end $$;

CREATE FUNCTION sluice.take_probe_turn(by_process integer, worker_name text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    h         sluice.health;
    state     text;
    best      record;
    requested boolean;
    metered   text;
begin
    select * into h from sluice.health k where k.worker = worker_name for no key update skip locked;
    state := sluice.probe_state(h, by_process);
    if state in ('due', 'early') is not true then
        return false;
    end if;
    -- A node probes a pull worker for its latest registration.
    best := sluice.choose_probe(h, coalesce(
        (select max(s.process) from sluice.serving s where s.worker = worker_name and s.backend = sluice.pull_backend()), by_process));
    if state = 'early' and best.novel is not true then
        return false;
    end if;
    -- The probe is offered a slot that its capability's bookmark would not count, so the bookmark goes, while no release pass can renew it.
    select c.name into metered from sluice.job j join sluice.capability c on c.name = j.capability where j.id = best.job_id and c.limited;
    if metered is not null then
        if not pg_try_advisory_xact_lock(1397511491, 1) then
            return false;
        end if;
        delete from sluice.limit_bookmark b where b.capability = metered;
    end if;
    delete from sluice.probe_request r
    where r.worker in (select q.worker from sluice.probe_request q where q.worker = worker_name for update skip locked);
    requested := found;

    -- New jobs are going to another worker, and the few that wait have all missed. If no new one comes, the next turn is theirs.
    if not best.novel and cardinality(h.missed_jobs) < 5 and h.prober is null and not requested
       and sluice.has_other_worker((select j.capability from sluice.job j where j.id = best.job_id)) then
        best.job_id := null;
    end if;
    update sluice.health k
    set prober = by_process, probe_job = best.job_id, probing_until = now() + interval '2 seconds',
        next_probe_at = case when state = 'due' then now() else k.next_probe_at end
    where k.worker = worker_name;
    perform sluice.issue(array[j.id], worker_name, metered is not null)
    from sluice.job j where j.id = best.job_id;
    return true;
end $$;

CREATE FUNCTION sluice.take_result(token text, outcome text, output jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text, delay interval DEFAULT NULL::interval, enqueue jsonb DEFAULT NULL::jsonb) RETURNS bigint[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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
    elsif delay is not null then
        perform sluice.time_after('delay', delay);
        output := jsonb_build_object('delay', extract(epoch from delay));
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

COMMENT ON FUNCTION sluice.take_result(token text, outcome text, output jsonb, reason text, delay interval, enqueue jsonb) IS 'Ends the attempt with an outcome, an error or a snooze, and enqueues jobs with it. Returns their ids.';

CREATE FUNCTION sluice.take_signal(s sluice.step) RETURNS sluice.step
    LANGUAGE plpgsql
    AS $$
declare
    next  integer := sluice.next_signal(s);
    taken sluice.sent_signal;
begin
    if next is null then
        return case when s.due_at <= clock_timestamp() then sluice.finish_step(s, late => true) else s end;
    end if;
    update sluice.sent_signal t set taken_at = clock_timestamp(), journal = s.journal
    where t.job_id = s.job_id and t.place = next returning * into taken;
    update sluice.step k set signal = taken.name where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name) and s.signals is not null;
    return sluice.finish_step(s, false, taken.payload);
end $$;

CREATE FUNCTION sluice.take_tickets(queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], most integer) RETURNS sluice.ticket[]
    LANGUAGE plpgsql
    AS $$
declare
    spent   tid[];
    tickets sluice.ticket[];
begin
    select array_agg(r.ctid),
           array_agg((r.id, r.queue, r.priority, r.scheduled_at, r.args)::sluice.ticket)
               filter (where r.kind = 'ticket' and jsonb_typeof(r.args -> 'job') = 'number')
    into spent, tickets
    from (select r.* from unnest(queues, priorities, times, ids) l (queue, priority, due_at, id)
          cross join lateral (
              select r.ctid, r.id, r.kind, r.queue, r.priority, r.scheduled_at, r.args from sluice.river_job r
              where r.state = 'available' and r.queue = l.queue and r.priority = l.priority
                and (r.scheduled_at, r.id) >= (l.due_at, l.id) and r.scheduled_at <= now()
              order by r.scheduled_at, r.id for update skip locked) r
          limit most) r;
    if spent is not null then
        delete from sluice.river_job r where r.ctid = any(spent);
    end if;
    return tickets;
end $$;

CREATE FUNCTION sluice.tell_children(parents bigint[], children bigint[], replays bigint[], OUT changed integer, OUT revived bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    news record;
    ids  bigint[];
begin
    changed := 0;
    revived := '{}';
    -- Breaks come first, so that no child is revived only to be faulted again, and none goes on before it has heard all.
    for news in
        select s.status, case when s.status = 'broken' then format('dependency: job %s was %s', l.parent, p.ended_as) end as reason,
               case when d.status = 'broken' then coalesce(l.replayed, l.parent) end as replayed, max(l.parent) as last_parent,
               array_agg(d.address) as addresses, array_agg(l.child) as children,
               p.ended_as = 'succeeded' as for_good, array_agg(l.child) filter (where d.status = 'met') as set_back
        from (select u.parent, u.child, max(u.replayed) as replayed from unnest(parents, children, replays) u (parent, child, replayed)
              group by u.parent, u.child) l
        cross join lateral (select * from sluice.links_from(l.child, l.parent) limit 1) d
        cross join lateral (select j.ended_as from sluice.job j where j.id = l.parent offset 0) p
        cross join lateral (select case when p.ended_as is null then 'waiting' when p.ended_as = 'succeeded' then 'met'
                                        when (select j.after_ended from sluice.job j where j.id = l.child) then 'met'
                                        else 'broken' end as status offset 0) s
        where d.parent = l.parent and d.status not in ('new', s.status)
        group by 1, 2, 3, 7 order by s.status = 'met', 1, 4
    loop
        changed := changed + cardinality(news.addresses);
        -- A parent that did not succeed may yet be replayed, so even the children that it has met stay listed.
        with told as (update sluice.dependency d set status = news.status where d.ctid = any(news.addresses) returning d.parent, d.child)
        delete from sluice.unmet_child u
        where u.ctid = any(array(select (select k.ctid from sluice.unmet_child k where (k.parent, k.child) = (t.parent, t.child))
                                 from told t where news.for_good));
        if news.set_back is not null then
            update sluice.job j set met_to = null where j.id = any(news.set_back) and j.met_to is not null;
        end if;
        if news.status = 'broken' then
            ids := array(select j.id from sluice.job j where j.id = any(news.children) and j.hold = 'parents' and not sluice.awaits_cancel(j.id));
            perform sluice.finish(ids, 'faulted', news.reason) where ids <> '{}';
        elsif news.replayed is not null then
            ids := array(select j.id from sluice.job j
                         where j.id = any(news.children) and case when j.state = 'faulted' and j.reason like 'dependency%'
                                                                  then not sluice.has_broken_link(j.id, news.last_parent) end);
            perform sluice.restart(ids, news.replayed) where ids <> '{}';
            revived := revived || ids;
        end if;
        if news.status = 'met' then
            perform sluice.proceed_if_met(array(select distinct unnest(news.children)));
        end if;
    end loop;
end $$;

CREATE FUNCTION sluice.terms_at_work() RETURNS integer[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        with recursive at_work (terms) as (
            select min(a.terms) from sluice.pulled_attempt a
            union all
            select (select min(a.terms) from sluice.pulled_attempt a where a.terms > w.terms) from at_work w where w.terms is not null)
        select w.terms from at_work w where w.terms is not null);
end $$;

CREATE FUNCTION sluice.terms_id(wanted jsonb) RETURNS integer
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.terms (spec) select wanted where not exists (select from sluice.terms t where t.spec = wanted)
    on conflict do nothing;
    return (select t.id from sluice.terms t where t.spec = wanted);
end $$;

CREATE FUNCTION sluice.terms_with(terms integer, own_timeout interval) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select t.spec || jsonb_strip_nulls(jsonb_build_object('timeout', (extract(epoch from own_timeout) * 1e9)::bigint))
            from sluice.terms t where t.id = terms);
end $$;

CREATE FUNCTION sluice.time_after(what text, span interval) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
begin
    if span not between '0' and '1000 years' then
        raise invalid_parameter_value using message = format('%s is %s: use a duration from zero to 1000 years', what, span);
    end if;
    return clock_timestamp() + span;
end $$;

CREATE FUNCTION sluice.time_left(token text) RETURNS jsonb
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
declare
    deadline timestamptz := sluice.deadline_of((sluice.find_attempt(token)).job);
begin
    return jsonb_build_object('deadline', deadline, 'timeout', trunc(greatest(extract(epoch from deadline - clock_timestamp()), 0), 3));
end $$;

CREATE FUNCTION sluice.time_since_progress(by_process integer, job bigint, of_attempt integer) RETURNS interval
    LANGUAGE plpgsql STABLE
    AS $$
declare
    advanced timestamptz := sluice.advanced_at(job, of_attempt);
begin
    return case when advanced is not null then now() - least(now(), greatest(advanced, coalesce(sluice.listening_since(by_process), now()))) end;
end $$;

CREATE FUNCTION sluice.timeout_under(terms integer, own_timeout interval) RETURNS interval
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce(own_timeout, (select (t.spec -> 'timeout')::bigint / 1000 * interval '1 microsecond' from sluice.terms t where t.id = terms));
end $$;

CREATE FUNCTION sluice.unite(these text[], those text[]) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((these = '{}'::text[]) OR (those = '{}'::text[])) THEN '{}'::text[] ELSE (SELECT array_agg(DISTINCT t.t ORDER BY t.t) AS array_agg FROM unnest((unite.these || unite.those)) t(t)) END;

CREATE FUNCTION sluice.unknown_ref(ref text) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('after names the ref %s, which no earlier job of this call has: put a parent before its children, and write an id without quotes'::text, sluice.describe(to_jsonb(ref)));

CREATE FUNCTION sluice.unschedule(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    delete from sluice.timetable t where t.tenant = coalesce(unschedule.tenant, 'default') and t.name = unschedule.name;
    if not found then
        return false;
    end if;
    perform sluice.record_act('unschedule', 'schedule', name, coalesce(tenant, 'default'));
    return true;
end $$;

COMMENT ON FUNCTION sluice.unschedule(name text, tenant text) IS 'Deletes a schedule. Returns whether there was one.';

CREATE FUNCTION sluice.unstrand() RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    version bigint := (select c.version from sluice.catalogue c);
    served  text[] := array(select distinct sluice.queue('run', s.worker) from sluice.serving s order by 1);
    fresh   bigint[];
    begun   bigint[];
begin
    select coalesce(array_agg(s.id) filter (where s.afresh), '{}'), coalesce(array_agg(s.id) filter (where not s.afresh), '{}')
    into fresh, begun from (
        select j.id, j.afresh from unnest('run'::text || served, served || 'ruo'::text) gap (after, before)
        cross join lateral (select t.id, t.args from sluice.due_tickets t where t.queue > gap.after and t.queue < gap.before offset 0) t
        cross join lateral (
            select j.id, j.terms is null or sluice.has_lost_its_worker(j.id) as afresh
            from sluice.job j
            where j.id = (t.args -> 'job')::bigint and j.ticket = t.id and j.state = 'queued' for no key update skip locked) j
        limit sluice.page_size()) s;
    perform sluice.issue(fresh);
    perform sluice.hold_unserved(begun, version);
    return cardinality(fresh) + cardinality(begun);
end $$;

CREATE UNLOGGED TABLE sluice.uptime (
    one boolean DEFAULT true NOT NULL,
    since timestamp with time zone NOT NULL,
    CONSTRAINT uptime_one_check CHECK (one)
);

COMMENT ON TABLE sluice.uptime IS 'Private: when the database last came back from a crash or a promotion.';

CREATE FUNCTION sluice.up_since() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    RETURN GREATEST(CASE WHEN (pg_postmaster_start_time() <= now()) THEN pg_postmaster_start_time() ELSE NULL::timestamp with time zone END, (SELECT u.since FROM sluice.uptime u));

CREATE FUNCTION sluice.wait_for(token text, signal text, timeout interval DEFAULT NULL::interval, name text DEFAULT NULL::text, OUT state text, OUT payload jsonb, suspend boolean DEFAULT true) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    select w.state, w.payload into state, payload from sluice.wait_for_any(token, array[signal], timeout, name, suspend) w;
end $$;

COMMENT ON FUNCTION sluice.wait_for(token text, signal text, timeout interval, name text, OUT state text, OUT payload jsonb, suspend boolean) IS 'Answers done with a signal''s payload, or timed_out. While neither is so it ends the attempt, and answers suspended.';

CREATE FUNCTION sluice.wait_for_any(token text, signals text[], timeout interval DEFAULT NULL::interval, name text DEFAULT NULL::text, suspend boolean DEFAULT true, OUT state text, OUT payload jsonb, OUT signal text) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a sluice.bearer := sluice.lock_attempt(sluice.find_attempt(token), alone => true);
    s sluice.step;
begin
    if (case when a.status = 'over' and suspend then not sluice.lock_waiting(a) else true end) then
        perform sluice.require_current(a);
    end if;
    if coalesce(cardinality(signals), 0) not between 1 and 100 then
        raise invalid_parameter_value using message = format('signals has %s names: give 1 to 100', coalesce(cardinality(signals), 0));
    end if;
    signals := array(select distinct sluice.check_name('signal', u.name) collate "C" from unnest(signals) u (name) order by 1);
    if name is null and length(array_to_string(signals, ' or ')) > 200 then
        raise invalid_parameter_value using message = 'the names of the signals are too long to name their wait: give it a name';
    end if;
    s := sluice.open_step(a, coalesce(name, array_to_string(signals, ' or ')), 'signal',
                          due => sluice.time_after('timeout', nullif(timeout, '0')), awaited => signals);
    if a.status = 'over' then
        perform sluice.wait_too(a, s);
        state := 'suspended';
        return;
    elsif s.finished_at is null then
        s := sluice.take_signal(s);
    end if;
    state := sluice.await_step(a, s, suspend);
    payload := s.result;
    signal := case when state = 'done' then s.signal end;
end $$;

COMMENT ON FUNCTION sluice.wait_for_any(token text, signals text[], timeout interval, name text, suspend boolean, OUT state text, OUT payload jsonb, OUT signal text) IS 'Does what wait_for does, for the oldest signal that has any of some names, and says which it was.';

CREATE FUNCTION sluice.wait_too(a sluice.bearer, s sluice.step) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    sooner boolean;
begin
    if s.finished_at is not null or s.name in (select w.name from sluice.awaited_steps(a.job) w) then
        perform sluice.require_current(a);
    end if;
    s := sluice.take_signal(s);
    update sluice.job j set awaits_too = j.awaits_too || s.name where j.id = a.job;
    update sluice.job j set due_at = least(s.finished_at, s.due_at) where j.id = a.job and j.due_at > least(s.finished_at, s.due_at)
    returning j.state = 'queued' into sooner;
    if sooner then
        perform sluice.issue(array[a.job]);
    end if;
end $$;

CREATE FUNCTION sluice.wake_job(job bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    queued boolean;
begin
    update sluice.job j set due_at = clock_timestamp() where j.id = job and j.due_at > clock_timestamp() returning j.state = 'queued' into queued;
    if queued then
        perform sluice.issue(array[job]);
    end if;
end $$;

CREATE FUNCTION sluice.watch_deadlines(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.start_deadline select j.start_by, j.id from sluice.job j where j.id = any(ids) and j.start_by is not null
    on conflict do nothing;
end $$;

CREATE FUNCTION sluice.watch_parents() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    after     bigint := (select c.parent from sluice.release_cursor c);
    addresses tid[];
    parents   bigint[];
    unwatched bigint[];
    seen      integer;
begin
    select array_agg(p.ctid), array_agg(p.parent) into addresses, parents from (
        (select d.ctid, d.parent from sluice.dependency d where d.status = 'new' and d.parent > after order by d.parent)
        union all
        (select d.ctid, d.parent from sluice.dependency d where d.status = 'new' and d.parent <= after order by d.parent)
        limit sluice.page_size()) p;
    if parents is null then
        return 0;
    elsif parents[sluice.page_size()] <> after then
        update sluice.release_cursor set parent = parents[sluice.page_size()];
    end if;

    -- A write, so that a cancel or replay from an older snapshot fails to serialize.
    unwatched := array(select j.id from sluice.job j where j.id = any(parents) and not j.watched and j.state <> 'succeeded');
    with watched as (
        update sluice.job j set watched = true
        where j.id = any(array(select k.id from sluice.job k where k.id = any(unwatched) for no key update skip locked))
        returning j.id)
    select array(select unnest(unwatched) except select w.id from watched w) into unwatched;

    with waiting as (
        update sluice.dependency d set status = 'waiting'
        where d.ctid = any(array(select k.ctid from sluice.dependency k where k.ctid = any(addresses) and k.parent <> all(unwatched)
                                 for no key update skip locked))
        returning d.parent, d.child),
    listed as (insert into sluice.unmet_child select w.parent, w.child from waiting w on conflict do nothing),
    ended as (
        insert into sluice.changed_parent (parent, first_child, last_child)
        select w.parent, min(w.child), max(w.child) from waiting w group by w.parent
        having (select j.ended_as from sluice.job j where j.id = w.parent) is not null)
    select count(*) into seen from waiting;
    return seen;
end $$;

CREATE FUNCTION sluice.weight(input jsonb, output jsonb) RETURNS integer
    LANGUAGE sql STABLE
    RETURN ((pg_column_size(input) + COALESCE(pg_column_size(output), 0)) / 8192);

CREATE FUNCTION sluice.withdraw(process_id integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.change_catalogue();
    update sluice.process p set draining = true where p.id = process_id;
    perform sluice.remember_processes(array[process_id], died => false);
    delete from sluice.serving s where s.process = process_id;
end $$;

CREATE FUNCTION sluice.worker_room(worker_name text, moment timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select greatest(0, least(
                l.concurrency - (select count(*) from sluice.used_slot s where s.worker = l.worker),
                l.rate - (select coalesce(sum(r.jobs), 0) from sluice.worker_start r
                          where r.worker = l.worker and r.at > moment - l.rate_period and r.at < moment + l.rate_period)))
            from sluice.declared_limit l where l.worker = worker_name);
end $$;

CREATE FUNCTION sluice.worker_states(by_process integer, pull_workers text[]) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (
        select jsonb_object_agg(n.name, jsonb_build_object(
            'paused', p.name is not null, 'open', h.waits_until > now(), 'missing', h.misses > 0,
            'probe', case when p.name is null then sluice.probe_state(h, by_process) end,
            'avoidFor', case when h.waits_until > now() then null
                             when h.avoid_until > now() + interval '1 minute' then 0 -- The clock has stepped back.
                             else (extract(epoch from greatest(h.avoid_until, h.waits_until) - now()) * 1e9)::bigint end,
            'closedFor', case when h.closed_at <= now() then (extract(epoch from now() - h.closed_at) * 1e9)::bigint end,
            'room', sluice.worker_room(n.name, clock_timestamp())))
        from (select k.worker from sluice.health k where k.misses > 0 or k.avoid_until is not null or k.closed_at > now() - interval '15 seconds'
              union select w.name from sluice.paused_worker w
              union select x.name from sluice.process k, lateral (select * from sluice.declaration x where (x.declarer, x.kind) = (k.declarer, 'worker') offset 0) x
                    where k.pull_terms is null
              union select l.worker from sluice.declared_limit l where l.worker = any(pull_workers)) n (name)
        left join sluice.health h on h.worker = n.name
        left join sluice.paused_worker p on p.name = n.name);
end $$;

CREATE FUNCTION sluice.yielded_as(job bigint, of_attempt integer) RETURNS text
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return (select case when j.yielded = of_attempt then j.yielded_as
                        when j.yielded > of_attempt and exists (
                            select from sluice.event e where e.job_id = job and e.attempt = of_attempt and e.type = 'suspended') then 'snooze' end
            from sluice.job j where j.id = job);
end $$;

CREATE TABLE sluice.offer (
    worker text NOT NULL,
    capability text NOT NULL,
    backend text NOT NULL,
    tenants text[] NOT NULL,
    priority bigint NOT NULL,
    absent_for interval DEFAULT '00:00:00'::interval NOT NULL,
    noticed_at timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE sluice.offer IS 'Private: each catalogued capability of a worker, live or absent. Read sluice.workers.';

CREATE VIEW sluice.absent_offer AS
 SELECT o.ctid AS address,
    o.worker,
    o.capability,
    o.absent_for,
    o.noticed_at
   FROM sluice.offer o
  WHERE
        CASE
            WHEN (EXISTS ( SELECT
               FROM sluice.serving s
              WHERE ((s.capability = o.capability) AND (s.worker = o.worker) AND (s.tenants = o.tenants))
             OFFSET 0)) THEN false
            ELSE (o.tenants IS DISTINCT FROM sluice.served_tenants(o.worker, o.capability))
        END;

COMMENT ON VIEW sluice.absent_offer IS 'Private: the offers that no process serves, for some or all of their tenants.';

CREATE TABLE sluice.act (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    job_id bigint,
    actor text NOT NULL,
    role text NOT NULL,
    action text NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    tenant text,
    detail jsonb,
    CONSTRAINT act_kind_check CHECK ((kind = ANY (ARRAY['job'::text, 'group'::text, 'schedule'::text, 'capability'::text, 'worker'::text, 'node'::text, 'role'::text])))
);

COMMENT ON TABLE sluice.act IS 'Private: what operators have done. Only the owner''s functions write it. Read sluice.audit.';

ALTER TABLE sluice.act ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.act_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.assignment_tokens (
    given_until timestamp with time zone NOT NULL
);

COMMENT ON TABLE sluice.assignment_tokens IS 'Private: one row, with the time until which callback tokens named an assignment and no attempt.';

CREATE VIEW sluice.audit AS
 SELECT a.id,
    a.at,
    a.actor,
    a.role,
    a.action,
    a.kind,
    a.subject,
    a.tenant,
    a.job_id,
    a.detail
   FROM sluice.act a;

COMMENT ON VIEW sluice.audit IS 'Each act of an operator that changed something, in order of id.';

CREATE TABLE sluice.dependency (
    child bigint NOT NULL,
    parent bigint NOT NULL,
    status text DEFAULT 'new'::text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');

COMMENT ON TABLE sluice.dependency IS 'Private: which job runs after which, and whether that has been met.';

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
    output jsonb,
    start_by timestamp with time zone,
    tracestate text,
    misses integer DEFAULT 0 NOT NULL,
    missed_at timestamp with time zone,
    in_progress_since timestamp with time zone,
    debounce_key text,
    after_ended boolean,
    fault_of bigint,
    yielded integer,
    yielded_as text,
    awaits text,
    met_to bigint,
    firing jsonb,
    journal integer,
    timeout interval,
    follows_fault boolean,
    awaits_too text[]
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='1', vacuum_index_cleanup='on', vacuum_truncate=off);

COMMENT ON TABLE sluice.job IS 'Private: every job, and the truth about it. Read sluice.jobs.';

COMMENT ON COLUMN sluice.job.journal IS 'The assignment that began its journal. Null: the latest.';

COMMENT ON COLUMN sluice.job.timeout IS 'Its own, in place of that of its terms.';

COMMENT ON COLUMN sluice.job.follows_fault IS 'It descends from a job that on_fault added.';

CREATE TABLE sluice.joining (
    parent bigint NOT NULL,
    child bigint,
    since timestamp with time zone NOT NULL,
    place integer NOT NULL,
    step text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);

COMMENT ON TABLE sluice.joining IS 'Private: the jobs that wait for their children.';

CREATE VIEW sluice.blocker AS
 SELECT j.id,
        CASE j.hold
            WHEN 'parents'::text THEN ( SELECT d.parent
               FROM sluice.dependency d
              WHERE ((d.child = j.id) AND (d.status <> 'met'::text))
             LIMIT 1)
            WHEN 'order'::text THEN ( SELECT NULLIF(h.id, j.id) AS "nullif"
               FROM sluice.job h
              WHERE ((h.tenant = j.tenant) AND (h.order_key = j.order_key) AND (h.ended_as IS NULL))
              ORDER BY h.has_turn DESC, h.id
             LIMIT 1)
            ELSE ( SELECT k.child
               FROM sluice.joining k
              WHERE ((k.parent = j.id) AND (k.step = j.awaits) AND (j.state <> 'running'::text) AND (j.yielded = j.attempts) AND (j.yielded_as = 'children'::text) AND (j.terms IS NOT NULL) AND (j.due_at > now())))
        END AS blocked_by
   FROM sluice.job j
  WHERE (j.finished_at IS NULL);

COMMENT ON VIEW sluice.blocker IS 'Private: the job, if any, for which each unfinished job waits.';

CREATE TABLE sluice.pulled_attempt (
    ticket bigint NOT NULL,
    job_id bigint NOT NULL,
    terms integer NOT NULL,
    heartbeat interval NOT NULL,
    heard_at timestamp with time zone NOT NULL,
    check_at timestamp with time zone NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.pulled_attempt IS 'Private: the attempts that pull workers have, and when each was last heard of.';

CREATE VIEW sluice.tickets AS
 SELECT r.id,
    r.queue,
    r.args,
    r.scheduled_at AS due_at,
    (r.state = ANY (ARRAY['available'::sluice.river_job_state, 'scheduled'::sluice.river_job_state])) AS usable,
    ((r.state = 'available'::sluice.river_job_state) AND (r.scheduled_at <= now())) AS due,
    r.created_at
   FROM sluice.river_job r;

COMMENT ON VIEW sluice.tickets IS 'Private: every unclaimed ticket, for a search by id.';

CREATE VIEW sluice.broken_jobs AS
 SELECT j.id
   FROM sluice.job j
  WHERE ((j.state = ANY (ARRAY['queued'::text, 'running'::text, 'awaiting'::text])) AND (((NOT COALESCE(( SELECT (t.usable AND (t.created_at <= sluice.horizon()))
           FROM sluice.tickets t
          WHERE (t.id = j.ticket)), false)) AND ((j.ticket IS NULL) OR (NOT (j.ticket IN ( SELECT unnest(c.tickets) AS unnest
           FROM sluice.claim c)))) AND (NOT (EXISTS ( SELECT
           FROM sluice.pulled_attempt a
          WHERE ((a.ticket = j.ticket) AND (a.job_id = j.id))
         OFFSET 0)))) OR ((j.terms IS NOT NULL) AND (j.state <> 'running'::text) AND (j.step <> 'expire'::text) AND sluice.has_lost_its_worker(j.id))));

COMMENT ON VIEW sluice.broken_jobs IS 'Private: unfinished jobs that have no sound ticket, or have lost their worker.';

CREATE TABLE sluice.paused_capability (
    name text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE sluice.paused_capability IS 'Private: paused capabilities, apart from sluice.capability so that no application''s transaction locks that.';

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
    COALESCE(c.fair, false) AS fair,
    COALESCE(c.strategy, 'priority'::text) AS strategy,
    COALESCE(c.overflow, false) AS overflow,
    c.on_fault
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

COMMENT ON VIEW sluice.capabilities IS 'Each capability that is declared, served or paused, with its policy and limit.';

ALTER TABLE sluice.cascade ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.cascade_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.change_bookmark (
    id bigint NOT NULL,
    from_change bigint NOT NULL,
    next_change bigint NOT NULL,
    next_after xid8 NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);

COMMENT ON TABLE sluice.change_bookmark IS 'Private: where the changed order keys begin, once that has been slow to find.';

ALTER TABLE sluice.change_bookmark ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.change_bookmark_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.changed_offer (
    id bigint NOT NULL,
    worker text NOT NULL,
    capability text NOT NULL
);

COMMENT ON TABLE sluice.changed_offer IS 'Private: the changes to the catalogue that a node has yet to complete.';

ALTER TABLE sluice.changed_offer ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.changed_offer_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

ALTER TABLE sluice.changed_order_key ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.changed_order_key_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.changed_parent (
    locked boolean DEFAULT false NOT NULL,
    id bigint NOT NULL,
    parent bigint NOT NULL,
    first_child bigint DEFAULT 0 NOT NULL,
    last_child bigint DEFAULT '9223372036854775807'::bigint NOT NULL,
    replayed bigint
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.changed_parent IS 'Private: the children that have yet to hear of a parent''s end or replay.';

ALTER TABLE sluice.changed_parent ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.changed_parent_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.checkpoint (
    job_id bigint NOT NULL,
    journal integer NOT NULL,
    attempt integer NOT NULL,
    checkpoint jsonb NOT NULL,
    kept_at timestamp with time zone
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');

COMMENT ON TABLE sluice.checkpoint IS 'Private: where each job is to resume.';

CREATE TABLE sluice.child (
    parent bigint NOT NULL,
    child bigint NOT NULL,
    journal integer NOT NULL,
    place integer NOT NULL,
    step text NOT NULL,
    shared boolean DEFAULT false NOT NULL,
    detached boolean DEFAULT false NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='5000');

COMMENT ON TABLE sluice.child IS 'Private: the jobs that attempts have spawned, by group.';

COMMENT ON COLUMN sluice.child.shared IS 'The spawn found this job by its key or debounce key, and did not add it.';

CREATE VIEW sluice.children AS
 SELECT c.parent AS parent_id,
    c.step AS name,
    c.place AS index,
    c.child AS job_id
   FROM sluice.child c
  WHERE (EXISTS ( SELECT
           FROM sluice.job j
          WHERE ((j.id = c.parent) AND (COALESCE(j.journal, j.assignment) = c.journal))));

COMMENT ON VIEW sluice.children IS 'The jobs that each job has spawned, by group. Filter by parent_id or job_id.';

ALTER TABLE sluice.claim ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.claim_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW sluice.node_ticket AS
 SELECT j.id AS job,
    j.ticket
   FROM sluice.job j
  WHERE ((j.state <> 'running'::text) OR (j.backend <> sluice.pull_backend()));

COMMENT ON VIEW sluice.node_ticket IS 'Private: each job''s ticket, unless a pull worker has its attempt. A node''s claim counts only for these.';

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
    stalled text[] DEFAULT '{}'::text[] NOT NULL,
    owes_version boolean DEFAULT false NOT NULL,
    pull_terms integer,
    declarer bigint,
    conditions text[]
)
WITH (fillfactor='20');

COMMENT ON TABLE sluice.process IS 'Private: the lease of each running node. Read sluice.nodes.';

CREATE VIEW sluice.pulled_attempts AS
 SELECT a.ticket,
    a.job_id,
    a.terms
   FROM sluice.pulled_attempt a
  WHERE (EXISTS ( SELECT
           FROM sluice.job j
          WHERE ((j.id = a.job_id) AND (j.ticket = a.ticket))
         OFFSET 0));

COMMENT ON VIEW sluice.pulled_attempts IS 'Private: the attempts that pull workers have now.';

CREATE VIEW sluice.claims AS
 SELECT c.process,
    u.job AS job_id,
    u.ticket
   FROM sluice.claim c,
    LATERAL UNNEST(c.jobs, c.tickets) u(job, ticket)
  WHERE ((c.args IS NOT NULL) OR (EXISTS ( SELECT
           FROM sluice.node_ticket n
          WHERE ((n.job = u.job) AND (n.ticket = u.ticket))
         OFFSET 0)))
UNION ALL
 SELECT p.id AS process,
    a.job_id,
    a.ticket
   FROM sluice.process p,
    LATERAL ( SELECT a_1.ticket,
            a_1.job_id,
            a_1.terms
           FROM sluice.pulled_attempts a_1
          WHERE (a_1.terms = p.pull_terms)
         OFFSET 0) a
  WHERE (p.pull_terms IS NOT NULL);

COMMENT ON VIEW sluice.claims IS 'Private: the tickets that a process has claimed, or whose attempts a pull worker''s registration has.';

CREATE TABLE sluice.dashboard_action (
    digest bytea NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    notice text
);

COMMENT ON TABLE sluice.dashboard_action IS 'Private: the forms sent to a dashboard in the last day, so that one that is sent twice acts once.';

CREATE TABLE sluice.debounce (
    hash bytea NOT NULL,
    job_id bigint,
    latest timestamp with time zone,
    ahead bigint
)
WITH (fillfactor='50');

COMMENT ON TABLE sluice.debounce IS 'Private: the latest job of each debounce key, which holds the key until it starts.';

COMMENT ON COLUMN sluice.debounce.ahead IS 'The job that was under way when the latest was added.';

CREATE TABLE sluice.declarer (
    id bigint NOT NULL,
    node text NOT NULL,
    lineage text[],
    left_at timestamp with time zone,
    retired boolean DEFAULT false NOT NULL
);

COMMENT ON TABLE sluice.declarer IS 'Private: each run of a node that is live, or whose declarations still hold.';

CREATE TABLE sluice.retention (
    state text NOT NULL,
    usual interval NOT NULL,
    written interval NOT NULL
);

COMMENT ON TABLE sluice.retention IS 'Private: the default periods of retention.';

CREATE VIEW sluice.declarations AS
 SELECT x.declarer,
    d.node,
    (EXISTS ( SELECT
           FROM sluice.process p
          WHERE (p.declarer = d.id))) AS present,
    d.left_at,
    x.kind,
    x.name,
    x.setting,
    COALESCE(x.value, ( SELECT to_jsonb(((EXTRACT(epoch FROM r.usual) * '1000000'::numeric))::bigint) AS to_jsonb
           FROM sluice.retention r
          WHERE ((x.kind = 'retention'::text) AND (r.state = x.name)))) AS value
   FROM (sluice.declaration x
     JOIN sluice.declarer d ON ((d.id = x.declarer)));

COMMENT ON VIEW sluice.declarations IS 'Private: the declarations that hold, and whether the node of each still has its lease.';

CREATE TABLE sluice.declared_limit (
    worker text NOT NULL,
    concurrency integer,
    rate integer,
    rate_period interval
);

COMMENT ON TABLE sluice.declared_limit IS 'Private: the limit that is in force for each worker that has one.';

CREATE SEQUENCE sluice.declarer_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE sluice.declarer_id_seq OWNED BY sluice.declarer.id;

CREATE VIEW sluice.earlier_steps AS
 SELECT s.job_id,
    s.place,
    s.name,
    s.kind,
    s.attempt,
    (regexp_replace((s.result)::text, 'attempt(\.[0-9]+){2,3}\.[0-9a-f]{64}'::text, '[redacted]'::text, 'g'::text))::jsonb AS result,
    s.timed_out,
    s.signal,
    s.children,
    s.created_at,
    s.due_at,
    s.finished_at,
    s.signals
   FROM sluice.step s
  WHERE (EXISTS ( SELECT
           FROM sluice.job j
          WHERE ((j.id = s.job_id) AND (COALESCE(j.journal, j.assignment) <> s.journal))));

COMMENT ON VIEW sluice.earlier_steps IS 'The steps that a replay has had redone, as they were before, in order of created_at. Filter by job_id.';

CREATE TABLE sluice.ended_session (
    id text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

COMMENT ON TABLE sluice.ended_session IS 'Private: the dashboard''s sessions that were signed out, until their cookies expire.';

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
    detail jsonb,
    actor text
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='5000');

COMMENT ON TABLE sluice.event IS 'Private: the events that a job''s own row does not stand for. Read sluice.events.';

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
    e.at,
    e.actor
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
    j.created_at AS at,
        CASE
            WHEN (j.schedule IS NOT NULL) THEN ( SELECT a.actor
               FROM sluice.act a
              WHERE ((a.job_id = j.id) AND (a.action = 'fire_schedule'::text))
             LIMIT 1)
            ELSE NULL::text
        END AS actor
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
    j.started_at AS at,
    NULL::text AS actor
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
    j.finished_at AS at,
    NULL::text AS actor
   FROM sluice.job j
  WHERE (j.succeeded_event IS NOT NULL);

COMMENT ON VIEW sluice.events IS 'Each job''s history, in order of id. Filter by job_id.';

CREATE VIEW sluice.firing_process AS
 SELECT p.id,
    p.conditions
   FROM sluice.process p
  WHERE ((p.conditions IS NOT NULL) AND (NOT p.draining) AND ((p.renewed_at + p.lease) > now()));

COMMENT ON VIEW sluice.firing_process IS 'Private: the conditions that each live node knows.';

CREATE TABLE sluice.gone_process (
    id integer NOT NULL,
    node text NOT NULL,
    workers text[] NOT NULL,
    started_at timestamp with time zone NOT NULL,
    last_seen_at timestamp with time zone NOT NULL,
    died boolean NOT NULL
);

COMMENT ON TABLE sluice.gone_process IS 'Private: the processes that have died or begun to stop in the last week.';

CREATE TABLE sluice.goose_db_version (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE sluice.goose_db_version IS 'Private: the applied migrations. Call sluice.schema_version().';

ALTER TABLE sluice.goose_db_version ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME sluice.goose_db_version_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.granted_profile (
    role_name text NOT NULL,
    profile text NOT NULL,
    objects text[] NOT NULL
);

COMMENT ON TABLE sluice.granted_profile IS 'Private: the profiles that roles were granted, so that a migration can extend them.';

CREATE VIEW sluice.groups AS
 SELECT j.tenant,
    j.group_key,
    count(*) AS jobs,
    count(*) FILTER (WHERE (j.state = 'queued'::text)) AS queued,
    count(*) FILTER (WHERE (j.state = 'held'::text)) AS held,
    count(*) FILTER (WHERE (j.state = 'running'::text)) AS running,
    count(*) FILTER (WHERE (j.state = 'awaiting'::text)) AS awaiting,
    count(*) FILTER (WHERE (j.state = 'succeeded'::text)) AS succeeded,
    count(*) FILTER (WHERE (j.state = 'faulted'::text)) AS faulted,
    count(*) FILTER (WHERE (j.state = 'cancelled'::text)) AS cancelled
   FROM sluice.job j
  WHERE (j.group_key IS NOT NULL)
  GROUP BY j.tenant, j.group_key;

COMMENT ON VIEW sluice.groups IS 'Each group''s jobs, counted by state.';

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
    s.terms,
    s.node,
    s.weight
   FROM (sluice.serving s
     JOIN sluice.process p ON ((p.id = s.process)))
  WHERE ((p.renewed_at + p.lease) > now());

COMMENT ON VIEW sluice.live_serving IS 'Private: what the processes whose lease holds serve.';

CREATE VIEW sluice.own_child AS
 SELECT c.parent,
    c.child,
    c.detached
   FROM sluice.child c
  WHERE ((NOT c.shared) AND (c.child > c.parent));

COMMENT ON VIEW sluice.own_child IS 'Private: each job that a spawn added, with the job that made the call.';

CREATE TABLE sluice.paused_worker (
    name text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE sluice.paused_worker IS 'Private: the workers that an operator has taken out of service.';

CREATE TABLE sluice.progress (
    job_id bigint NOT NULL,
    assignment integer NOT NULL,
    progress jsonb NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');

COMMENT ON TABLE sluice.progress IS 'Private: what each job last said of how far it is.';

CREATE VIEW sluice.stopped_worker AS
 SELECT p.name,
    'worker_paused'::text AS cause
   FROM sluice.paused_worker p
UNION ALL
 SELECT h.worker AS name,
    'unavailable'::text AS cause
   FROM sluice.health h
  WHERE (h.waits_until > now());

COMMENT ON VIEW sluice.stopped_worker IS 'Private: the workers that take no jobs, because they are paused or their breaker is open.';

CREATE VIEW sluice.takers AS
 SELECT j.id,
    j.capability,
    j.tenant,
    j.state,
    j.hold,
    j.due_at,
    j.finished_at,
    ARRAY( SELECT o.worker
           FROM sluice.offer o
          WHERE ((o.capability = j.capability) AND ((o.tenants = '{}'::text[]) OR (j.tenant = ANY (o.tenants))) AND
                CASE
                    WHEN (j.terms IS NULL) THEN (o.worker <> ALL (COALESCE(j.tried, '{}'::text[])))
                    ELSE (o.worker = j.worker)
                END)
          ORDER BY o.worker) AS catalogued,
    COALESCE(t.processes, '{}'::integer[]) AS processes,
    COALESCE(t.owners, '{}'::integer[]) AS owners,
    COALESCE(t.live, '{}'::text[]) AS live,
    ARRAY( SELECT s.worker
           FROM sluice.serving s
          WHERE ((s.capability = j.capability) AND ((s.tenants = '{}'::text[]) OR (j.tenant = ANY (s.tenants))) AND (s.worker <> ALL (COALESCE(j.tried, '{}'::text[]))))) AS untried
   FROM (sluice.job j
     CROSS JOIN LATERAL ( SELECT array_agg(s.process) AS processes,
            array_agg(s.process) FILTER (WHERE s.owns) AS owners,
            array_agg(s.worker) FILTER (WHERE (EXISTS ( SELECT
                   FROM sluice.live_serving l
                  WHERE (l.process = s.process)))) AS live
           FROM ( SELECT s_1.process,
                    s_1.worker,
                    o.owns,
                    bool_or(o.owns) OVER () AS owned
                   FROM sluice.serving s_1,
                    LATERAL ( SELECT ((j.terms IS NOT NULL) AND (COALESCE((s_1.diverted ->> j.tenant), s_1.backend) = j.backend)) AS owns) o
                  WHERE ((s_1.capability = j.capability) AND ((s_1.tenants = '{}'::text[]) OR (j.tenant = ANY (s_1.tenants))) AND
                        CASE
                            WHEN (j.terms IS NULL) THEN (s_1.worker <> ALL (COALESCE(j.tried, '{}'::text[])))
                            ELSE (s_1.worker = j.worker)
                        END)) s
          WHERE ((j.terms IS NULL) OR s.owns OR (NOT (s.owned OR j.interrupted OR (j.state = 'awaiting'::text))))) t);

COMMENT ON VIEW sluice.takers IS 'Private: who can take each job.';

CREATE VIEW sluice.unserved_jobs AS
 SELECT t.id,
    t.capability,
    t.tenant,
    t.due_at
   FROM sluice.takers t
  WHERE ((t.finished_at IS NULL) AND (t.state <> 'running'::text) AND (t.due_at <= now()) AND ((t.hold = 'unserved'::text) OR (((t.hold IS NULL) OR (t.hold = 'limit'::text)) AND (t.live = '{}'::text[]))));

COMMENT ON VIEW sluice.unserved_jobs IS 'Private: due jobs that no live node accepts.';

CREATE VIEW sluice.wait AS
 SELECT j.id,
    c.cause,
        CASE c.cause
            WHEN 'after'::text THEN ('waiting for '::text || COALESCE(( SELECT ('job '::text || b.blocked_by)
               FROM sluice.blocker b
              WHERE (b.id = j.id)), 'its parents'::text))
            WHEN 'order_key'::text THEN COALESCE(( SELECT ('behind job '::text || b.blocked_by)
               FROM sluice.blocker b
              WHERE (b.id = j.id)), 'next in line'::text)
            WHEN 'paused'::text THEN 'the capability is paused'::text
            WHEN 'unserved'::text THEN
            CASE
                WHEN (j.terms IS NOT NULL) THEN format('waiting for worker %s, which no live node serves'::text, to_json(j.worker))
                WHEN (j.tried IS NOT NULL) THEN (('waiting for a worker that has not tried it: '::text || COALESCE(( SELECT string_agg((to_json(worker.worker))::text, ', '::text) AS string_agg
                   FROM sluice.takers t,
                    LATERAL unnest(t.catalogued) worker(worker)
                  WHERE (t.id = j.id)), 'none'::text)) || '; start it, or retire it with `scheduler workers retire`'::text)
                ELSE 'no live node accepts this capability for this tenant'::text
            END
            WHEN 'limit'::text THEN COALESCE(( SELECT ('waiting under '::text || concat_ws(', '::text, ('concurrency '::text || k.concurrency), ('per_tenant '::text || k.per_tenant), (((('rate '::text || k.rate) || '/'::text) || trim_scale(EXTRACT(epoch FROM k.rate_period))) || 's'::text),
                    CASE
                        WHEN k.fair THEN 'fair turns'::text
                        ELSE NULL::text
                    END))
               FROM sluice.capability k
              WHERE ((k.name = j.capability) AND k.limited)), 'about to be released'::text)
            WHEN 'worker_paused'::text THEN format('worker %s is out of service'::text, to_json(w.worker))
            WHEN 'unavailable'::text THEN COALESCE(( SELECT format('worker %s is down since %s, and is next tried at %s: %s'::text, to_json(k.worker), to_char((k.down_since AT TIME ZONE 'UTC'::text), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'::text), to_char((GREATEST(k.next_probe_at, now()) AT TIME ZONE 'UTC'::text), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'::text), k.last_error) AS format
               FROM sluice.health k
              WHERE ((k.worker = w.worker) AND (k.waits_until > now()))), format('worker %s could not take it, and it is tried again at no cost'::text, to_json(j.worker)))
            WHEN 'worker_limit'::text THEN ( SELECT (format('waiting under worker %s''s '::text, to_json(l.worker)) || concat_ws(', '::text, ('concurrency '::text || l.concurrency), (((('rate '::text || l.rate) || '/'::text) || trim_scale(EXTRACT(epoch FROM l.rate_period))) || 's'::text)))
               FROM sluice.declared_limit l
              WHERE (l.worker = w.worker))
            WHEN 'interrupted'::text THEN 'waiting for its backend to say what to do'::text
            WHEN 'sleep'::text THEN format('in step %s'::text, to_json(j.awaits))
            WHEN 'snooze'::text THEN 'its worker asked to run it again later'::text
            WHEN 'signal'::text THEN ( SELECT ('waiting for the signal '::text || string_agg(DISTINCT (to_json(n.name))::text, ' or '::text))
               FROM sluice.step s,
                LATERAL unnest(COALESCE(s.signals, ARRAY[s.signal])) n(name)
              WHERE (((s.job_id = j.id) AND (s.journal = COALESCE(j.journal, j.assignment))) AND (s.name = ANY ((j.awaits || j.awaits_too)))))
            WHEN 'children'::text THEN format('waiting for the group %s'::text, to_json(j.awaits))
            WHEN 'retry'::text THEN 'waiting after an error'::text
            ELSE NULL::text
        END AS detail
   FROM ((sluice.job j
     LEFT JOIN LATERAL ( SELECT k.worker,
            k.cause
           FROM ( SELECT w_1.worker,
                    COALESCE(( SELECT max(s.cause) AS max
                           FROM sluice.stopped_worker s
                          WHERE (s.name = w_1.worker)), ( SELECT 'worker_limit'::text
                           FROM sluice.declared_limit l
                          WHERE ((l.worker = w_1.worker) AND (j.due_at <= now()))
                         LIMIT 1)) AS cause
                   FROM sluice.takers t,
                    LATERAL unnest(t.live) w_1(worker)
                  WHERE ((t.id = j.id) AND (j.state = ANY (ARRAY['queued'::text, 'held'::text])) AND (NOT j.interrupted) AND ((j.due_at <= now()) OR (j.terms IS NOT NULL)) AND ((EXISTS ( SELECT
                           FROM sluice.stopped_worker)) OR (EXISTS ( SELECT
                           FROM sluice.declared_limit))))
                 OFFSET 0) k
          ORDER BY (k.cause IS NULL) DESC, (k.cause = 'worker_limit'::text) DESC, k.worker
         LIMIT 1) w ON (true))
     CROSS JOIN LATERAL ( SELECT
                CASE
                    WHEN (j.state = 'running'::text) THEN NULL::text
                    WHEN (j.hold = 'parents'::text) THEN 'after'::text
                    WHEN ((j.yielded = j.attempts) AND (j.yielded_as <> 'result'::text) AND (j.terms IS NOT NULL) AND (j.due_at > now())) THEN j.yielded_as
                    WHEN (j.hold = 'order'::text) THEN 'order_key'::text
                    WHEN ((j.hold = 'limit'::text) AND (EXISTS ( SELECT
                       FROM sluice.paused_capability p
                      WHERE (p.name = j.capability)
                     OFFSET 0))) THEN 'paused'::text
                    WHEN (EXISTS ( SELECT
                       FROM sluice.unserved_jobs u
                      WHERE (u.id = j.id)
                     OFFSET 0)) THEN 'unserved'::text
                    WHEN ((j.step = ANY (ARRAY['route'::text, 'run'::text, 'join'::text])) AND (EXISTS ( SELECT
                       FROM sluice.paused_capability p
                      WHERE (p.name = j.capability)
                     OFFSET 0))) THEN 'paused'::text
                    WHEN (w.cause = ANY (ARRAY['unavailable'::text, 'worker_paused'::text])) THEN w.cause
                    WHEN (j.hold = 'limit'::text) THEN 'limit'::text
                    WHEN j.interrupted THEN 'interrupted'::text
                    WHEN ((j.state = 'queued'::text) AND (j.due_at > now())) THEN
                    CASE
                        WHEN ((j.errors > 0) OR (j.in_progress_since IS NOT NULL)) THEN 'retry'::text
                        WHEN (j.missed_at IS NOT NULL) THEN 'unavailable'::text
                        ELSE NULL::text
                    END
                    ELSE w.cause
                END AS cause
         OFFSET 0) c)
  WHERE (j.finished_at IS NULL);

COMMENT ON VIEW sluice.wait IS 'Private: why each unfinished job waits.';

CREATE VIEW sluice.jobs AS
 SELECT j.id,
    j.capability,
    j.tenant,
    j.state,
        CASE
            WHEN (j.finished_at IS NOT NULL) THEN j.reason
            ELSE ( SELECT ((w.cause || ': '::text) || w.detail)
               FROM sluice.wait w
              WHERE (w.id = j.id))
        END AS reason,
    j.input,
    j.output,
    j.worker,
    j.attempts,
    j.key,
    j.group_key,
    j.schedule,
    j.run_at,
    j.created_at,
    j.finished_at,
    (j.priority)::integer AS priority,
    j.order_key,
        CASE
            WHEN j.has_parents THEN ARRAY( SELECT d.parent
               FROM sluice.dependency d
              WHERE (d.child = j.id)
              ORDER BY d.parent)
            ELSE NULL::bigint[]
        END AS after,
        CASE
            WHEN (j.state = ANY (ARRAY['queued'::text, 'awaiting'::text])) THEN NULLIF(j.due_at, '9999-12-31 00:00:00+00'::timestamp with time zone)
            ELSE NULL::timestamp with time zone
        END AS next_at,
    j.ended_as AS final_state,
        CASE
            WHEN (j.finished_at IS NULL) THEN ( SELECT w.cause
               FROM sluice.wait w
              WHERE (w.id = j.id))
            WHEN ((j.state = 'faulted'::text) AND (j.reason ~~ 'timeout:%'::text)) THEN 'reroutes_exhausted'::text
            ELSE split_part(j.reason, ':'::text, 1)
        END AS cause,
        CASE
            WHEN ((j.hold = ANY (ARRAY['parents'::text, 'order'::text])) OR ((j.yielded_as = 'children'::text) AND (j.finished_at IS NULL))) THEN ( SELECT b.blocked_by
               FROM sluice.blocker b
              WHERE (b.id = j.id))
            WHEN (j.has_parents AND (j.state = 'faulted'::text)) THEN ( SELECT d.parent
               FROM sluice.dependency d
              WHERE ((d.child = j.id) AND (d.status = 'broken'::text))
             LIMIT 1)
            ELSE NULL::bigint
        END AS blocked_by,
        CASE
            WHEN j.has_parents THEN
            CASE
                WHEN j.after_ended THEN 'ended'::text
                ELSE 'succeeded'::text
            END
            ELSE NULL::text
        END AS after_mode,
    j.debounce_key,
    j.fault_of,
    j.start_by,
    ( SELECT p.progress
           FROM sluice.progress p
          WHERE ((p.job_id = j.id) AND (p.assignment = j.assignment) AND ((j.terms IS NOT NULL) OR (j.finished_at IS NOT NULL)))) AS progress,
    (EXTRACT(epoch FROM j.timeout))::double precision AS timeout_seconds,
    ( SELECT o.parent
           FROM sluice.own_child o
          WHERE (o.child = j.id)
         LIMIT 1) AS parent_id
   FROM sluice.job j;

COMMENT ON VIEW sluice.jobs IS 'Every retained job, with why it waits or why it faulted.';

ALTER TABLE sluice.limit_bookmark ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.limit_bookmark_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.line_bookmark (
    tenant text NOT NULL,
    order_key text NOT NULL,
    id bigint NOT NULL,
    from_job bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);

COMMENT ON TABLE sluice.line_bookmark IS 'Private: where an order key''s line begins, while that is slow to find.';

ALTER TABLE sluice.line_bookmark ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.line_bookmark_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.merged_key (
    hash bytea NOT NULL,
    job_id bigint NOT NULL
);

COMMENT ON TABLE sluice.merged_key IS 'Private: the keys of debounced requests whose input went to another request''s job.';

CREATE VIEW sluice.metered_capability AS
 SELECT c.name
   FROM sluice.capability c
  WHERE c.limited
UNION ALL
 SELECT p.name
   FROM sluice.paused_capability p;

COMMENT ON VIEW sluice.metered_capability IS 'Private: the capabilities that are limited or paused.';

CREATE VIEW sluice.nodes AS
 SELECT p.node AS name,
    p.id AS process,
    ((p.renewed_at + p.lease) > now()) AS live,
    p.draining,
    p.started_at,
    p.renewed_at,
    p.lease,
    ARRAY( SELECT DISTINCT s.worker
           FROM sluice.serving s
          WHERE (s.process = p.id)
          ORDER BY s.worker) AS workers,
    p.stalled
   FROM sluice.process p
  WHERE (p.pull_terms IS NULL);

COMMENT ON VIEW sluice.nodes IS 'Each process that holds a lease. Stalled lists what it has been failing to do for over five seconds, with the error.';

ALTER TABLE sluice.notice ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.notice_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.outage (
    ended_at timestamp with time zone NOT NULL,
    worker text NOT NULL,
    began_at timestamp with time zone NOT NULL,
    last_error text
);

COMMENT ON TABLE sluice.outage IS 'Private: each time in the last week that a breaker was open. One that still is has no row yet.';

CREATE TABLE sluice.probe_request (
    worker text NOT NULL
);

COMMENT ON TABLE sluice.probe_request IS 'Private: the workers that an operator wants probed at once.';

ALTER TABLE sluice.process ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.process_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
    CYCLE
);

CREATE VIEW sluice.profile_object AS
 SELECT p.profile,
    o.name
   FROM ( VALUES ('{reporter,reader,producer,operator,node}'::text,'{schema_version}'::text), ('{reporter,producer}'::text,'{report,take_report}'::text), ('{reporter,producer}'::text,'{attempt,heartbeat,complete,take_result,record_step,sleep,wait_for,wait_for_any,suspend_at,spawn,join,read_children}'::text), ('{producer,operator}'::text,'{signal,signal_by_key,act_for}'::text), ('{reader,producer,operator}'::text,'{steps,earlier_steps,signals,children,own_child}'::text), ('{reader,producer,operator}'::text,'{jobs,events,groups,schedules,schedule_exists}'::text), ('{reader,operator}'::text,'{workers,nodes,capabilities,unserved,audit}'::text), ('{reader,operator}'::text,'{takers,unserved_jobs}'::text), ('{producer}'::text,'{enqueue,submit,schedule,define_schedule}'::text), ('{producer,operator}'::text,'{cancel,cancel_group,replay,plan_replay,run_now,pause_schedule,resume_schedule,fire_schedule,unschedule}'::text), ('{operator}'::text,'{pause,resume,retire,retire_node,pause_worker,resume_worker,probe}'::text), ('{operator}'::text,'{setting,capability,paused_capability,process,serving,terms,declarations,movable_jobs}'::text)) g(profiles, names),
    LATERAL unnest((g.profiles)::text[]) p(profile),
    LATERAL unnest((g.names)::text[]) o(name);

COMMENT ON VIEW sluice.profile_object IS 'Private: what each profile holds.';

CREATE TABLE sluice.pull_reach (
    terms integer NOT NULL,
    capabilities text[],
    tenants text[]
);

COMMENT ON TABLE sluice.pull_reach IS 'Private: what the attempts of a pull worker may enqueue and read, beside the capability and tenant of their job. Null is all.';

CREATE TABLE sluice.pulled_suspect (
    worker text NOT NULL,
    ticket bigint NOT NULL,
    job_id bigint NOT NULL,
    instance text NOT NULL,
    polls integer NOT NULL
);

COMMENT ON TABLE sluice.pulled_suspect IS 'Private: the instances of pull workers that have a job which is suspected of killing them.';

CREATE TABLE sluice.purge_backlog (
    deleted boolean NOT NULL,
    job_id bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.purge_backlog IS 'Private: what retention has left for its next page.';

CREATE TABLE sluice.quartz_job (
    id bigint NOT NULL,
    tenant text NOT NULL,
    scheduler text NOT NULL,
    job_group text NOT NULL,
    job_name text NOT NULL,
    detail jsonb NOT NULL,
    persists boolean NOT NULL,
    data jsonb NOT NULL,
    plain jsonb NOT NULL,
    saved_by bigint,
    given jsonb
);

COMMENT ON TABLE sluice.quartz_job IS 'Private: the jobs that were imported from Quartz, with the data that each keeps from run to run.';

ALTER TABLE sluice.quartz_job ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.quartz_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.recent_start (
    capability text NOT NULL,
    at timestamp with time zone NOT NULL,
    jobs integer NOT NULL
);

ALTER TABLE ONLY sluice.recent_start REPLICA IDENTITY FULL;

COMMENT ON TABLE sluice.recent_start IS 'Private: recent starts under a capability''s rate limit.';

CREATE TABLE sluice.release_cursor (
    one boolean DEFAULT true NOT NULL,
    parent bigint DEFAULT 0 NOT NULL,
    capability text DEFAULT ''::text NOT NULL,
    searched_to text DEFAULT ''::text NOT NULL,
    search_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT release_cursor_one_check CHECK (one)
)
WITH (fillfactor='20');

COMMENT ON TABLE sluice.release_cursor IS 'Private: where the release pass goes on from.';

CREATE UNLOGGED TABLE sluice.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);

COMMENT ON TABLE sluice.river_leader IS 'Private: River''s, and unused, since no node leads.';

CREATE TABLE sluice.river_migration (
    line text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);

COMMENT ON TABLE sluice.river_migration IS 'Private: the applied versions of River''s tables.';

CREATE TABLE sluice.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);

COMMENT ON TABLE sluice.river_notification IS 'Private: River''s, and unused.';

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

COMMENT ON TABLE sluice.river_queue IS 'Private: River''s, and unused.';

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
    t.timed_from,
    (t.rules ->> 'period'::text) AS period,
    (t.rules ->> 'hours'::text) AS hours,
        CASE
            WHEN (t.rules ? 'weekdays'::text) THEN ARRAY( SELECT jsonb_array_elements_text((t.rules -> 'weekdays'::text)) AS jsonb_array_elements_text)
            ELSE NULL::text[]
        END AS weekdays,
    (t.rules -> 'calendars'::text) AS calendars,
    (t.rules ->> 'compat'::text) AS compat,
    (t.rules ->> 'missing_hour'::text) AS missing_hour
   FROM sluice.timetable t,
    LATERAL ( SELECT ((t.condition IS NOT NULL) AND (EXISTS ( SELECT
                   FROM sluice.firing_process)) AND (NOT (t.condition IN ( SELECT unnest(firing_process.conditions) AS unnest
                   FROM sluice.firing_process)))) AS unknown) c;

COMMENT ON VIEW sluice.schedules IS 'Every schedule, with its next slot.';

CREATE TABLE sluice.sent_heartbeat (
    id bigint NOT NULL,
    ticket bigint NOT NULL,
    at timestamp with time zone NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.sent_heartbeat IS 'Private: the heartbeats that pull workers have sent by SQL, until a node reads them.';

ALTER TABLE sluice.sent_heartbeat ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.sent_heartbeat_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.sent_signal (
    job_id bigint NOT NULL,
    place integer NOT NULL,
    bytes integer NOT NULL,
    sent_at timestamp with time zone NOT NULL,
    taken_at timestamp with time zone,
    journal integer,
    name text NOT NULL,
    payload jsonb,
    signal_id text
);

COMMENT ON TABLE sluice.sent_signal IS 'Private: the signals that each job was sent.';

CREATE TABLE sluice.setting (
    one boolean DEFAULT true NOT NULL,
    oldest_build bigint NOT NULL,
    max_input_bytes integer DEFAULT 1048576 NOT NULL,
    max_output_bytes integer DEFAULT 1048576 NOT NULL,
    keep_succeeded interval DEFAULT '168:00:00'::interval NOT NULL,
    keep_faulted interval DEFAULT '720:00:00'::interval NOT NULL,
    keep_cancelled interval DEFAULT '168:00:00'::interval NOT NULL,
    keep_audit interval DEFAULT '9600:00:00'::interval NOT NULL,
    CONSTRAINT setting_max_input_bytes_check CHECK (((max_input_bytes >= 1) AND (max_input_bytes <= 67108864))),
    CONSTRAINT setting_max_output_bytes_check CHECK (((max_output_bytes >= 1) AND (max_output_bytes <= 67108864))),
    CONSTRAINT setting_one_check CHECK (one)
);

COMMENT ON TABLE sluice.setting IS 'The one row of limits and retention periods, which the schema''s owner may change.';

CREATE VIEW sluice.signals AS
 SELECT s.job_id,
    s.place,
    s.name,
    s.payload,
    s.sent_at,
    s.taken_at,
    s.signal_id
   FROM sluice.sent_signal s;

COMMENT ON VIEW sluice.signals IS 'The signals that each job was sent, in order of place. Filter by job_id.';

CREATE VIEW sluice.spent_declaration AS
 WITH gone AS MATERIALIZED (
         SELECT d.id,
            d.left_at,
            d.retired,
            (d.lineage IS NULL) AS pulled,
            k.kin
           FROM sluice.declarer d,
            LATERAL ( SELECT ARRAY( SELECT s.id
                           FROM (sluice.process p
                             JOIN sluice.declarer s ON ((s.id = p.declarer)))
                          WHERE (((p.renewed_at + p.lease) > now()) AND (s.lineage IS NOT NULL) AND ((d.lineage = '{}'::text[]) OR (EXISTS ( SELECT unnest(d.lineage) AS unnest
                                INTERSECT
                                 SELECT unnest(s.lineage) AS unnest))))) AS kin) k
          WHERE (NOT (EXISTS ( SELECT
                   FROM sluice.process p
                  WHERE (p.declarer = d.id))))
        )
 SELECT x.declarer,
    x.kind,
    x.name,
    x.setting
   FROM (gone g
     JOIN sluice.declarations x ON ((x.declarer = g.id)))
  WHERE (g.retired OR (g.id < ANY (g.kin)) OR
        CASE x.kind
            WHEN 'worker'::text THEN (g.pulled OR (NOT (EXISTS ( SELECT
               FROM sluice.offer o
              WHERE (o.worker = x.name)))) OR (EXISTS ( SELECT
               FROM (sluice.offer o
                 JOIN sluice.live_serving s USING (capability, worker))
              WHERE (o.worker = x.name))))
            WHEN 'retention'::text THEN ((g.left_at + (((x.value)::bigint)::double precision * '00:00:00.000001'::interval)) < now())
            WHEN 'capability'::text THEN (EXISTS ( SELECT
               FROM sluice.declarations own
              WHERE (((own.kind = x.kind) AND (own.name = x.name) AND (own.setting = x.setting)) AND own.present AND ((own.declarer = ANY (g.kin)) OR (g.left_at < (now() - '01:00:00'::interval))))))
            ELSE NULL::boolean
        END);

COMMENT ON VIEW sluice.spent_declaration IS 'Private: the declarations whose node has left, and which are to end.';

CREATE TABLE sluice.start_deadline (
    start_by timestamp with time zone NOT NULL,
    job_id bigint NOT NULL
);

COMMENT ON TABLE sluice.start_deadline IS 'Private: the times by which jobs must have started, until each has passed.';

CREATE VIEW sluice.steps AS
 SELECT s.job_id,
    s.place,
    s.name,
    s.kind,
    s.attempt,
    (regexp_replace((s.result)::text, 'attempt(\.[0-9]+){2,3}\.[0-9a-f]{64}'::text, '[redacted]'::text, 'g'::text))::jsonb AS result,
    s.timed_out,
    s.signal,
    s.children,
    s.created_at,
    s.due_at,
    s.finished_at,
    s.signals
   FROM sluice.step s
  WHERE (EXISTS ( SELECT
           FROM sluice.job j
          WHERE ((j.id = s.job_id) AND (COALESCE(j.journal, j.assignment) = s.journal))));

COMMENT ON VIEW sluice.steps IS 'Each job''s steps, sleeps, waits and groups of children, in order of place. Filter by job_id.';

CREATE TABLE sluice.terms (
    id integer NOT NULL,
    spec jsonb NOT NULL
);

COMMENT ON TABLE sluice.terms IS 'Private: a timeout and a retry policy. A row never changes, so an assignment keeps what it began with.';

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

CREATE TABLE sluice.undo (
    job_id bigint NOT NULL,
    step text NOT NULL,
    place integer NOT NULL,
    request jsonb NOT NULL,
    undone_by bigint,
    undone_at timestamp with time zone
);

COMMENT ON TABLE sluice.undo IS 'The job to enqueue for a step if its own job is cancelled. Undone_by is that job, once it has been enqueued.';

CREATE TABLE sluice.unmet_child (
    parent bigint NOT NULL,
    child bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.unmet_child IS 'Private: the dependencies that are waiting or broken, by parent.';

CREATE VIEW sluice.unserved AS
 SELECT u.capability,
    u.tenant,
    count(*) AS jobs,
    min(u.due_at) AS oldest
   FROM sluice.unserved_jobs u
  GROUP BY u.capability, u.tenant;

COMMENT ON VIEW sluice.unserved IS 'Due work that no live node accepts, by capability and tenant.';

CREATE VIEW sluice.usable_tickets AS
 SELECT r.queue,
    r.args
   FROM sluice.river_job r
  WHERE (r.state = 'available'::sluice.river_job_state)
UNION ALL
 SELECT r.queue,
    r.args
   FROM sluice.river_job r
  WHERE (r.state = 'scheduled'::sluice.river_job_state);

COMMENT ON VIEW sluice.usable_tickets IS 'Private: the unclaimed tickets, for a search by queue.';

CREATE TABLE sluice.worker_slot (
    worker text NOT NULL,
    job_id bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);

COMMENT ON TABLE sluice.worker_slot IS 'Private: the jobs that may be under way on a worker whose concurrency is limited.';

CREATE VIEW sluice.used_slot AS
 SELECT s.worker,
    s.job_id
   FROM sluice.worker_slot s
  WHERE (EXISTS ( SELECT
           FROM sluice.job j
          WHERE ((j.id = s.job_id) AND (j.worker = s.worker) AND ((j.state = ANY (ARRAY['running'::text, 'awaiting'::text])) OR j.interrupted))
         OFFSET 0));

COMMENT ON VIEW sluice.used_slot IS 'Private: the jobs that are under way on a worker whose concurrency is limited.';

CREATE TABLE sluice.waiting_capability (
    name text NOT NULL,
    id bigint NOT NULL
);

COMMENT ON TABLE sluice.waiting_capability IS 'Private: the capabilities that the release pass looks at, when many have held jobs.';

ALTER TABLE sluice.waiting_capability ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.waiting_capability_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE UNLOGGED TABLE sluice.worker_load (
    worker text NOT NULL,
    process integer NOT NULL,
    running integer NOT NULL,
    latency interval,
    failure_rate real,
    measured_at timestamp with time zone,
    room integer DEFAULT 0 NOT NULL
)
WITH (fillfactor='20');

COMMENT ON TABLE sluice.worker_load IS 'Private: what each process last told the others of a worker that strategies compare.';

CREATE TABLE sluice.worker_start (
    worker text NOT NULL,
    at timestamp with time zone NOT NULL,
    jobs integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);

COMMENT ON TABLE sluice.worker_start IS 'Private: recent starts under a worker''s rate limit.';

CREATE VIEW sluice.workers AS
 SELECT o.worker AS name,
    o.capability,
    o.backend,
    (( SELECT count(*) AS count
           FROM sluice.live_serving s
          WHERE ((s.worker = o.worker) AND (s.capability = o.capability))))::integer AS live_nodes,
    o.tenants,
    o.priority,
        CASE
            WHEN (h.waits_until > now()) THEN h.next_probe_at
            ELSE GREATEST(h.avoid_until, h.waits_until)
        END AS cooling_until,
    (EXISTS ( SELECT
           FROM sluice.paused_worker p
          WHERE (p.name = o.worker))) AS paused,
    h.down_since,
        CASE
            WHEN (h.down_since IS NOT NULL) THEN h.last_error
            ELSE NULL::text
        END AS last_error,
    h.next_probe_at,
    h.waits_until,
    COALESCE(( SELECT max(s.weight) AS max
           FROM sluice.serving s
          WHERE ((s.capability = o.capability) AND (s.worker = o.worker))), 1) AS weight,
    l.concurrency,
    l.rate,
    l.rate_period
   FROM ((sluice.offer o
     LEFT JOIN sluice.health h ON ((h.worker = o.worker)))
     LEFT JOIN sluice.declared_limit l ON ((l.worker = o.worker)));

COMMENT ON VIEW sluice.workers IS 'Each catalogued capability of a worker, and how that worker stands.';

ALTER TABLE ONLY sluice.declarer ALTER COLUMN id SET DEFAULT nextval('sluice.declarer_id_seq'::regclass);

ALTER TABLE ONLY sluice.river_job ALTER COLUMN id SET DEFAULT nextval('sluice.river_job_id_seq'::regclass);

ALTER TABLE ONLY sluice.river_notification ALTER COLUMN id SET DEFAULT nextval('sluice.river_notification_id_seq'::regclass);

ALTER TABLE ONLY sluice.act
    ADD CONSTRAINT act_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.assignment_tokens
    ADD CONSTRAINT assignment_tokens_pkey PRIMARY KEY (given_until);

ALTER TABLE ONLY sluice.capability
    ADD CONSTRAINT capability_pkey PRIMARY KEY (name);

ALTER TABLE ONLY sluice.cascade
    ADD CONSTRAINT cascade_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.catalogue
    ADD CONSTRAINT catalogue_pkey PRIMARY KEY (one);

ALTER TABLE ONLY sluice.change_bookmark
    ADD CONSTRAINT change_bookmark_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.changed_offer
    ADD CONSTRAINT changed_offer_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.changed_order_key
    ADD CONSTRAINT changed_order_key_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.changed_parent
    ADD CONSTRAINT changed_parent_pkey PRIMARY KEY (locked, id);

ALTER TABLE ONLY sluice.checkpoint
    ADD CONSTRAINT checkpoint_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY sluice.child
    ADD CONSTRAINT child_pkey PRIMARY KEY (parent, journal, step, place);

ALTER TABLE ONLY sluice.claim
    ADD CONSTRAINT claim_pkey PRIMARY KEY (process, id);

ALTER TABLE ONLY sluice.dashboard_action
    ADD CONSTRAINT dashboard_action_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY sluice.debounce
    ADD CONSTRAINT debounce_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY sluice.declaration
    ADD CONSTRAINT declaration_pkey PRIMARY KEY (kind, name, setting, declarer);

ALTER TABLE ONLY sluice.declared_limit
    ADD CONSTRAINT declared_limit_pkey PRIMARY KEY (worker);

ALTER TABLE ONLY sluice.declarer
    ADD CONSTRAINT declarer_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.dependency
    ADD CONSTRAINT dependency_pkey PRIMARY KEY (child, parent);

ALTER TABLE ONLY sluice.ended_session
    ADD CONSTRAINT ended_session_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.event
    ADD CONSTRAINT event_pkey PRIMARY KEY (job_id, id);

ALTER TABLE ONLY sluice.gone_process
    ADD CONSTRAINT gone_process_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.goose_db_version
    ADD CONSTRAINT goose_db_version_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.granted_profile
    ADD CONSTRAINT granted_profile_pkey PRIMARY KEY (role_name, profile);

ALTER TABLE ONLY sluice.health
    ADD CONSTRAINT health_pkey PRIMARY KEY (worker);

ALTER TABLE ONLY sluice.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.joining
    ADD CONSTRAINT joining_pkey PRIMARY KEY (parent, step);

ALTER TABLE ONLY sluice.limit_bookmark
    ADD CONSTRAINT limit_bookmark_pkey PRIMARY KEY (capability, id);

ALTER TABLE ONLY sluice.line_bookmark
    ADD CONSTRAINT line_bookmark_pkey PRIMARY KEY (tenant, order_key, id);

ALTER TABLE ONLY sluice.merged_key
    ADD CONSTRAINT merged_key_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY sluice.notice
    ADD CONSTRAINT notice_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.offer
    ADD CONSTRAINT offer_pkey PRIMARY KEY (worker, capability);

ALTER TABLE ONLY sluice.outage
    ADD CONSTRAINT outage_pkey PRIMARY KEY (ended_at, worker);

ALTER TABLE ONLY sluice.outside_report
    ADD CONSTRAINT outside_report_pkey PRIMARY KEY (job_id, assignment);

ALTER TABLE ONLY sluice.paused_capability
    ADD CONSTRAINT paused_capability_pkey PRIMARY KEY (name);

ALTER TABLE ONLY sluice.paused_worker
    ADD CONSTRAINT paused_worker_pkey PRIMARY KEY (name);

ALTER TABLE ONLY sluice.probe_request
    ADD CONSTRAINT probe_request_pkey PRIMARY KEY (worker);

ALTER TABLE ONLY sluice.process
    ADD CONSTRAINT process_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.process
    ADD CONSTRAINT process_pull_terms_key UNIQUE (pull_terms);

ALTER TABLE ONLY sluice.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY sluice.pull_reach
    ADD CONSTRAINT pull_reach_pkey PRIMARY KEY (terms);

ALTER TABLE ONLY sluice.pulled_attempt
    ADD CONSTRAINT pulled_attempt_pkey PRIMARY KEY (ticket);

ALTER TABLE ONLY sluice.pulled_suspect
    ADD CONSTRAINT pulled_suspect_pkey PRIMARY KEY (worker, ticket);

ALTER TABLE ONLY sluice.purge_backlog
    ADD CONSTRAINT purge_backlog_pkey PRIMARY KEY (deleted, job_id);

ALTER TABLE ONLY sluice.quartz_job
    ADD CONSTRAINT quartz_job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.quartz_job
    ADD CONSTRAINT quartz_job_tenant_scheduler_job_group_job_name_key UNIQUE (tenant, scheduler, job_group, job_name);

ALTER TABLE ONLY sluice.release_cursor
    ADD CONSTRAINT release_cursor_pkey PRIMARY KEY (one);

ALTER TABLE ONLY sluice.retention
    ADD CONSTRAINT retention_pkey PRIMARY KEY (state);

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

ALTER TABLE ONLY sluice.sent_heartbeat
    ADD CONSTRAINT sent_heartbeat_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.sent_signal
    ADD CONSTRAINT sent_signal_pkey PRIMARY KEY (job_id, place);

ALTER TABLE ONLY sluice.serving
    ADD CONSTRAINT serving_pkey PRIMARY KEY (capability, worker, process);

ALTER TABLE ONLY sluice.setting
    ADD CONSTRAINT setting_pkey PRIMARY KEY (one);

ALTER TABLE ONLY sluice.start_deadline
    ADD CONSTRAINT start_deadline_pkey PRIMARY KEY (start_by, job_id);

ALTER TABLE ONLY sluice.step
    ADD CONSTRAINT step_pkey PRIMARY KEY (job_id, journal, name);

ALTER TABLE ONLY sluice.terms
    ADD CONSTRAINT terms_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.terms
    ADD CONSTRAINT terms_spec_key UNIQUE (spec);

ALTER TABLE ONLY sluice.timetable
    ADD CONSTRAINT timetable_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.timetable
    ADD CONSTRAINT timetable_tenant_name_key UNIQUE (tenant, name);

ALTER TABLE ONLY sluice.undo
    ADD CONSTRAINT undo_pkey PRIMARY KEY (job_id, step);

ALTER TABLE ONLY sluice.unmet_child
    ADD CONSTRAINT unmet_child_pkey PRIMARY KEY (parent, child);

ALTER TABLE ONLY sluice.uptime
    ADD CONSTRAINT uptime_pkey PRIMARY KEY (one);

ALTER TABLE ONLY sluice.waiting_capability
    ADD CONSTRAINT waiting_capability_pkey PRIMARY KEY (name, id);

ALTER TABLE ONLY sluice.worker_load
    ADD CONSTRAINT worker_load_pkey PRIMARY KEY (worker, process);

ALTER TABLE ONLY sluice.worker_slot
    ADD CONSTRAINT worker_slot_pkey PRIMARY KEY (worker, job_id);

ALTER TABLE ONLY sluice.worker_start
    ADD CONSTRAINT worker_start_pkey PRIMARY KEY (worker, at);

CREATE INDEX act_at ON sluice.act USING btree (at);

CREATE INDEX act_job ON sluice.act USING btree (job_id) WHERE (job_id IS NOT NULL);

CREATE INDEX act_subject ON sluice.act USING btree (subject, id);

CREATE INDEX capability_adopting ON sluice.capability USING btree (name) WHERE (adopted_to IS NOT NULL);

CREATE INDEX cascade_parent ON sluice.cascade USING btree (parent);

CREATE INDEX child_in_order ON sluice.child USING btree (parent, child);

CREATE INDEX child_parents ON sluice.child USING btree (child);

CREATE INDEX claim_lone ON sluice.claim USING btree ((tickets[1])) WHERE (args IS NOT NULL);

CREATE INDEX declaration_declarer ON sluice.declaration USING btree (declarer, kind);

CREATE INDEX dependency_new ON sluice.dependency USING btree (parent) WHERE (status = 'new'::text);

CREATE INDEX dependency_parent ON sluice.dependency USING btree (parent);

CREATE INDEX dependency_unmet ON sluice.dependency USING btree (child) WHERE (status <> 'met'::text);

CREATE INDEX gone_process_last_seen ON sluice.gone_process USING btree (last_seen_at);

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

CREATE INDEX joining_child ON sluice.joining USING btree (child) WHERE (child IS NOT NULL);

CREATE INDEX joining_due ON sluice.joining USING btree (since) WHERE (child IS NULL);

CREATE INDEX merged_key_job ON sluice.merged_key USING btree (job_id);

CREATE INDEX process_declarer ON sluice.process USING btree (declarer) WHERE (declarer IS NOT NULL);

CREATE INDEX pulled_attempt_due ON sluice.pulled_attempt USING btree (check_at);

CREATE INDEX pulled_attempt_terms ON sluice.pulled_attempt USING btree (terms);

CREATE INDEX recent_start_at ON sluice.recent_start USING btree (capability, at);

CREATE INDEX river_notification_created_at_idx ON sluice.river_notification USING btree (created_at);

CREATE INDEX river_notification_topic_id_idx ON sluice.river_notification USING btree (topic, id);

CREATE INDEX serving_process ON sluice.serving USING btree (process);

CREATE INDEX step_place ON sluice.step USING btree (job_id, journal, place);

CREATE INDEX ticket_aside ON sluice.river_job USING btree (state, queue) WHERE (state <> 'available'::sluice.river_job_state);

CREATE INDEX ticket_far ON sluice.river_job USING btree (scheduled_at) WHERE (state = 'scheduled'::sluice.river_job_state);

CREATE INDEX ticket_lane ON sluice.river_job USING btree (queue, priority, scheduled_at, id) WHERE (state = 'available'::sluice.river_job_state);

CREATE INDEX timetable_declared ON sluice.timetable USING btree (declared_at) WHERE ((declared_at IS NOT NULL) AND (NOT retired));

CREATE INDEX timetable_due ON sluice.timetable USING btree (due_at) WHERE ((due_at IS NOT NULL) AND (condition IS NULL));

CREATE INDEX timetable_due_if ON sluice.timetable USING btree (condition, due_at) WHERE ((due_at IS NOT NULL) AND (condition IS NOT NULL));

CREATE INDEX timetable_group ON sluice.timetable USING btree (tenant, group_key) WHERE (group_key IS NOT NULL);

CREATE INDEX timetable_quartz_job ON sluice.timetable USING btree (quartz_job) WHERE (quartz_job IS NOT NULL);

CREATE INDEX timetable_unplanned ON sluice.timetable USING btree (plan_after) WHERE ((state = 'active'::text) AND (next_fire_at IS NULL));

ALTER TABLE ONLY sluice.declaration
    ADD CONSTRAINT declaration_declarer_fkey FOREIGN KEY (declarer) REFERENCES sluice.declarer(id);

ALTER TABLE ONLY sluice.serving
    ADD CONSTRAINT serving_process_fkey FOREIGN KEY (process) REFERENCES sluice.process(id) ON DELETE CASCADE;

ALTER TABLE ONLY sluice.worker_load
    ADD CONSTRAINT worker_load_process_fkey FOREIGN KEY (process) REFERENCES sluice.process(id) ON DELETE CASCADE;

REVOKE ALL ON FUNCTION sluice.act_for(name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.actor() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_checked(requests sluice.request[], places jsonb, debounced boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_children(token text, trusted boolean, name text, jobs jsonb, first integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_fault_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_notices(ids bigint[], event text, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_request(r sluice.request, OUT job_id bigint, OUT created boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_requests(jobs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_ticket(id bigint, queue text, priority integer, due_at timestamp with time zone, args jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_tickets(tickets sluice.ticket[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_undo_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.admit(capability_name text, ids bigint[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.admit_suspect(worker_name text, by_instance text, waiting integer, job bigint, job_ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.admit_to_worker(by_process integer, worker_name text, ids bigint[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_backlog(c sluice.capability, room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_progress(name text, tenant text, next_fire_at timestamp with time zone, last_fire_at timestamp with time zone, fired bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_quartz_job(schedule_name text, tenant_name text, scheduler_name text, job jsonb, plain_data jsonb, trigger jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_cascade(k sluice.cascade, reach integer, OUT seen integer, OUT moved boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_schedules(steps jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_sequence(name regclass, used bigint, margin bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advanced_at(job bigint, of_attempt integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.after_answer(h sluice.health, answer jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.ago(microseconds bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.ancestry(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.announce_end(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.announce_schedules(process_id integer, conditions text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.apply_decisions(by_node text, decisions sluice.decision[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.as_report(a sluice.bearer, token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.attempt(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.avoid(worker_name text, period interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.await_step(a sluice.bearer, s sluice.step, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaited_deadline(job bigint, timeout interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaited_step(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaited_steps(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaits_cancel(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.bookmarked_capabilities() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.bury(dead integer[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.calling_role() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.called_by_node() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_undos(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.can_cancel(job bigint, state text, reported boolean, yielded_now boolean, yielded_as text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_group(group_key text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_jobs(ids bigint[], final_too boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_page(k sluice.cascade, page bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.capacity(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cascade_cancel(ids bigint[], root bigint, redone boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cascade_now(roots bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cascade_redo(job bigint, number integer, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cascade_replay(ids bigint[], root bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cascade_respawn(s sluice.step, ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.catch_up_sequences() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wake(topic text, gated boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.change_catalogue() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_children(job bigint, ids bigint[], first integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_grantee(role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_name(what text, value text, longest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_progress(progress jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_reach(a sluice.bearer, requests sluice.request[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_request(r sluice.request, largest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_schedule(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_size(what text, document jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_worker(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.children_of(token text, trusted boolean, name text, first integer, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.choose_by_tenant(c sluice.capability, room bigint, plenty boolean, capacity bigint, OUT ids bigint[], OUT last_tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.choose_probe(h sluice.health, by_process integer, OUT job_id bigint, OUT novel boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claim_from_timetable(condition_name text, hold interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claim_tickets(by_process integer, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], most integer, on_worker text, on_backend text, on_terms integer, startable jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claims_to_take_back(process_id integer, only_these bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.complete(token text, output jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.complete_offers() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.confirm_heads(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.continue_jobs(decisions sluice.decision[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_pulled(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_redo_cancels(job bigint, number integer, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_rights(role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_spent_children(ids bigint[], reach integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_starts(by_process integer, worker_name text, ids bigint[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_under_way(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.deadline_of(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.declare(declarer_id bigint, node_name text, offers jsonb, capabilities jsonb, retention jsonb, schedules jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.define_schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text, period text, hours text, weekdays text[], calendars jsonb, compat text, missing_hour text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_jobs(ids bigint[], room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_journals(ids bigint[], room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_links(addresses tid[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_remains(ids bigint[], room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.deregister(process_id integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.describe(value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.discard_abandons(worker_name text, capability_name text, room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.discard_tickets(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.divert(worker_name text, INOUT after jsonb, OUT moved integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.doubled_children(job bigint, number integer, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.drop_old_bookmarks() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.drop_passed_bookmark() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.due_queues() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.due_tickets_after(ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_assignments(ids bigint[], tried boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_declarations() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_lone_claim(ticket bigint, pause interval, changes jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_quartz_run(token text, typed_data jsonb, plain_data jsonb, unschedule text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce(changed sluice.declaration[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce_capability(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce_retention() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce_worker(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enqueue(capability text, input jsonb, tenant text, key text, run_at timestamp with time zone, priority integer, group_key text, order_key text, after bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.error_kind(reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.error_line(reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.evict_pull_workers(names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.excess(document jsonb, largest integer) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.extend_profiles() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fault_as_late(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fault_late_jobs() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_attempt(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_group(a sluice.bearer, step_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_reporter(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.finish(ids bigint[], ending text, why text, by_node text, by_actor text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.finish_step(s sluice.step, late boolean, step_result jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_slots(schedules bigint[], slots timestamp with time zone[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_change() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_held_at(capability_name text, from_time timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_hold(has_parents boolean, order_key text, needs_slot boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_ticket_state(due_at timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_to_wait_for(job bigint, ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.follow_clock() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.forget(worker_name text, capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.forget_debounce_keys(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.generation_cost() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.give_timeout(job_id bigint, object jsonb) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.grant_objects(IN profile_name text, IN grantee text, IN granted text[]) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.grant_profile(IN profile text, IN role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hand_back(tickets bigint[], why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hand_over(locked tid[], on_terms integer, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_advanced(job bigint, latest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_broken_link(child_id bigint, beyond bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_lost_its_worker(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_other_worker(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_page(s sluice.step, first integer, jobs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_room(s sluice.serving) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_unfinished_job(tenant_name text, schedule_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.head_of_line(line_tenant text, line_key text, changed bigint, OUT job_id bigint, OUT hold text, OUT from_job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hear(current_ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hear_sent() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.heartbeat(token text, progress jsonb, checkpoint jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_attempt(token text, alone boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_for_slot(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_unserved(ids bigint[], version bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.horizon() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.insert_debounced(requests sluice.request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.insert_jobs(requests sluice.request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.interrupt(ids bigint[], why text, dead text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_guarded(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_hasty(timeout interval, terms integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_late(start_by timestamp with time zone, attempts integer, misses integer, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_needed_child(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_plainly_valid(r sluice.request, largest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_reviving(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_suspect(crashes text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_under_way(state text, interrupted boolean, reported boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_within(capability text, tenant text, capabilities text[], tenants text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.issue(ids bigint[], chosen text, offer boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.job_ahead(key_hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.job_with_key(key_hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice."join"(token text, name text, timeout interval, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.journal_of(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.journal_to_resume(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_beat(a sluice.bearer, token text, progress jsonb, checkpoint jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_on_backend(claimant integer, ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_report(report sluice.outside_report, at_once boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_step(a sluice.bearer, name text, result jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.kept(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.kept_bytes(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.key_hash(tenant text, capability text, key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.knows_token(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lane_topic(queue text, priority integer, due_at timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.last_bookmarked() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.last_five(items anyarray, item anyelement) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.last_ticket() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.latest(capability_name text, of_setting text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lenient_deadline(job bigint, grace interval, since timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.limit_bookmark_of(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.line_is_busy(tenant_name text, line text, quartz_job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lineage(node_name text, offers jsonb, capabilities jsonb, schedules jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.link_jobs(requests sluice.request[], places jsonb, ids bigint[], drawn bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.links_from(child_id bigint, parent_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.listening_since(by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_attempt(a sluice.bearer, alone boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_waiting(a sluice.bearer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.look_at_timetable(conditions text[], OUT seconds double precision, OUT due text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.mark_declared(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.mark_under_way(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.max_depth() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.may_start_at_once(on_worker text, capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.microseconds(period interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.missing_parent(id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.movable_jobs() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.never() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_capabilities(OUT names text[], OUT more boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_cursors(queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_open_child(s sluice.step, first integer, reach integer, OUT place integer, OUT child bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_signal(s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_ticket() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.node_mark(node_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_late_report(report sluice.outside_report) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.offer_slots(capability_name text, page integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.open_jobs_from(capability_name text, job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.open_step(a sluice.bearer, step_name text, step_kind text, step_result jsonb, due timestamp with time zone, awaited text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.open_transactions() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.owes_slot(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.page_size() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause(capability text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause_worker(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.place_to_redo(job bigint, number integer, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.plan_replay(job_id bigint, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.postpone(r sluice.request, key_hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.probe(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.probe_state(h sluice.health, by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.proceed(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.proceed_if_met(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.promote_tickets() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.prune_claims(by_process integer, after_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.publish_offers(served sluice.serving[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pull_backend() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pull_capacity(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge(ending text, INOUT after_time timestamp with time zone, INOUT after_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge_audit() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge_backlog_page() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.quartz_input(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.quartz_run(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.queue(kind text, name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.reach_of(a sluice.bearer, OUT capabilities text[], OUT tenants text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_catalogue(OUT version bigint, OUT max_output integer, OUT policies jsonb, OUT strategies jsonb, OUT offers jsonb, OUT pull_workers jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_children(token text, name text, first integer, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_debounce(r sluice.request, value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_integer(value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_pulse(by_process integer, jobs bigint[], tickets bigint[], search text, after_ticket bigint, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], pull_workers text[], OUT heads jsonb, OUT search_took bigint, OUT last_ticket bigint, OUT open_transactions bigint[], OUT version bigint, OUT release boolean, OUT gone bigint[], OUT workers jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_request(object jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_requests(jobs jsonb, OUT requests sluice.request[], OUT places jsonb, OUT debounced boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_time(value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_timeout(object jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_timetable(most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_wait(what text, value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.recent_heads(after_ticket bigint, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_act(action text, kind text, subject text, tenant text, detail jsonb, job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_answer(worker_name text, answer jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_definition(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_job_act(action text, job_id bigint, detail jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_miss(miss jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_progress(ids bigint[], attempts integer[], reports jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_step(token text, name text, result jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_steps(ids bigint[], attempts integer[], names text[], results text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redact(document jsonb, token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redate_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redo(job bigint, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redoes_checkpoint(job bigint, number integer, first integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.refuse_reach(a sluice.bearer, what text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.register(node_name text, lease interval, offers jsonb, capabilities jsonb, fresh boolean, declarer_id bigint, retention jsonb, schedules jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.register_pull_worker(offers jsonb, lease interval, only_capabilities text[], only_tenants text[], enqueues boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.rejoin(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_alone(part text, capability_name text, OUT more boolean, OUT capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_children() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_is_due() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_joins() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_keys() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_page(part text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_parts() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.release_unserved() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.remember_outage(h sluice.health) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.remember_processes(ids integer[], died boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew_broken_links(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew_lease(process_id integer, take_lock boolean, failing text[], OUT alive boolean, OUT buried text[], OUT quiet_predecessor boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew_limit_bookmark(c sluice.capability, slotted bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew_pull_workers(by_process integer, claimed integer[], rooms jsonb, wanted text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.reopen_journal(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.repair(INOUT after_capability text, INOUT after_id bigint, OUT repaired integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.replay(job_id bigint, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_report(token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.report(token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.require_current(a sluice.bearer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.restart(ids bigint[], replayed bigint, redone jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume(capability text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume_worker(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retention_cutoff(ending text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire_absent() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire_node(node text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.revive_page(k sluice.cascade, page bigint[]) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.revoke_profiles(IN role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.river_job_state_in_bitmask(bitmask bit, state sluice.river_job_state) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.run_cascades(INOUT room integer, roots bigint[], first bigint, OUT moved integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.run_now(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.save_health(h sluice.health, was sluice.health) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schedule_exists(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schema_version() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.search_capabilities(after text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.slow_search() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.search_pause(began timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sees_latest() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.send_heartbeat(current_ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.send_to_check(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.served_tenants(worker_name text, capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.session_traceparent() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.session_tracestate() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.set_aside(job bigint, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.set_undo(token text, step_name text, request jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.settle(by_node text, decisions jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.share_load(by_process integer, measured jsonb, wanted text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.signal(job_id bigint, name text, payload jsonb, signal_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.signal_by_key(capability text, key text, name text, payload jsonb, tenant text, signal_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.signals_of(s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sleep(token text, name text, until timestamp with time zone, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.slotted_jobs(capability_name text, unmarked bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.spawn(token text, name text, jobs jsonb, first integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.spent_children(job_id bigint, reach integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.start_attempts(by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.starts_left(c sluice.capability, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.steps_to_reopen(job bigint, number integer, before integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.stop(locked bigint[], why text, by_actor text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.store_limit_bookmark(b sluice.limit_bookmark, offered bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.stored_limit(concurrency integer, per_tenant integer, rate integer, rate_period interval, fair boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.strictest(of_kind text, of_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.submit(jobs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.submit_from(a sluice.bearer, trusted boolean, field text, jobs jsonb, OUT ids bigint[], OUT created boolean[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.succeed(ids bigint[], tickets bigint[], outputs jsonb, saw_report boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.suspend(a sluice.bearer, why text, step_name text, due timestamp with time zone, others text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.suspend_at(token text, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.suspend_until_any(a sluice.bearer, steps sluice.step[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sweep_pulled(by_process integer, patience interval, within interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_back(process_id integer, only_these bigint[], why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_changed_keys() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_heartbeat(token text, progress jsonb, checkpoint jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_notices(after bigint, workers text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_probe_turn(by_process integer, worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_result(token text, outcome text, output jsonb, reason text, delay interval, enqueue jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_signal(s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_tickets(queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.tell_children(parents bigint[], children bigint[], replays bigint[], OUT changed integer, OUT revived bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.terms_at_work() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.terms_id(wanted jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.terms_with(terms integer, own_timeout interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.time_after(what text, span interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.time_left(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.time_since_progress(by_process integer, job bigint, of_attempt integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.timeout_under(terms integer, own_timeout interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unite(these text[], those text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unknown_ref(ref text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unschedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unstrand() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.up_since() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wait_for(token text, signal text, timeout interval, name text, OUT state text, OUT payload jsonb, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wait_for_any(token text, signals text[], timeout interval, name text, suspend boolean, OUT state text, OUT payload jsonb, OUT signal text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wait_too(a sluice.bearer, s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wake_job(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.watch_deadlines(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.watch_parents() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.weight(input jsonb, output jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.withdraw(process_id integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.worker_room(worker_name text, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.worker_states(by_process integer, pull_workers text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.yielded_as(job bigint, of_attempt integer) FROM PUBLIC;
