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

CREATE TYPE sluice.job_request AS (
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
	max_wait interval,
	timeout interval,
	limits jsonb,
	tags jsonb
);

COMMENT ON TYPE sluice.job_request IS 'Private: what sluice.enqueue or sluice.submit was asked for one job.';

CREATE TYPE sluice.limit_entry AS (
	name text,
	key text,
	used bigint,
	spent bigint,
	spent_at timestamp with time zone,
	woken bigint,
	head numeric,
	looked boolean
);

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

CREATE FUNCTION sluice.abandon(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.add_tickets(array(
        select (sluice.next_ticket(), sluice.queue('tend', j.worker), j.priority,
                clock_timestamp() + case when j.state = 'running' and t.findable then interval '5 seconds' else '0' end,
                jsonb_build_object('job', j.id, 'step', 'abandon', 'capability', j.capability, 'tenant', j.tenant,
                                   'backend', j.backend, 'handle', j.handle, 'attempt', j.attempts, 'assignment', j.assignment,
                                   'key', left(encode(sha256('key'::bytea || uuid_send(j.secret) || int4send(j.assignment)), 'hex'), 32),
                                   'deadline', sluice.deadline_of(j.id)))::sluice.ticket
        from sluice.job j cross join lateral (select t.spec ? 'findable' as findable from sluice.terms t where t.id = j.terms offset 0) t
        where j.id = any(ids)
          and (j.handle is not null or j.state = 'awaiting'
               or t.findable and (j.yielded = j.attempts and j.yielded_as <> 'result') is not true)));
end $$;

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

CREATE FUNCTION sluice.add_checked(requests sluice.job_request[], places jsonb, debounced boolean) RETURNS TABLE(id bigint, created boolean)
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
    -- A queue's name is a hash, which is too dear to work out for each job.
    queues      jsonb := (select jsonb_object_agg(c.name, sluice.queue('route', c.name)) from (select distinct r.capability from unnest(requests) r) c (name));
begin
    if debounced then
        select i.ids, i.drawn into ids, drawn from sluice.insert_debounced(requests, places is not null) i;
    else
        select i.ids, i.drawn into ids, drawn from sluice.insert_jobs(requests, places is not null) i;
    end if;

    with added as (
        select j.id, j.ticket, j.capability, j.tenant, j.priority, j.run_at, j.start_by, j.order_key, j.hold,
               j.run_at <= j.created_at as due, case when j.hold is null then queues ->> j.capability end as queue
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
    -- A child with a key may be an old job.
    if jobs @? 'lax $[*].key' and not (sluice.keep_jobs(ids) @> ids) then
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
    r        sluice.job_request;
    requests sluice.job_request[] := '{}';
    added    bigint[];
begin
    for fault in
        select j.id, j.capability, j.tenant, j.key, j.reason, j.tags, c.on_fault from sluice.job j
        cross join lateral (select c.on_fault from sluice.capability c where c.name = j.capability offset 0) c
        where j.id = any(ids) and j.fault_of is null and j.follows_fault is null and c.on_fault is not null order by j.id
    loop
        r.capability := fault.on_fault;
        r.tenant := fault.tenant;
        r.tags := fault.tags;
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
    from sluice.any_job j where j.id = any(ids) order by j.id;
end $$;

CREATE FUNCTION sluice.add_request(r sluice.job_request, OUT job_id bigint, OUT created boolean) RETURNS record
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

CREATE FUNCTION sluice.add_requests(jobs jsonb) RETURNS TABLE(id bigint, created boolean)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    return query select a.id, a.created from sluice.read_requests(jobs) r, sluice.add_checked(r.requests, r.places, r.debounced) a;
end $$;

CREATE TABLE sluice.tally (
    width interval NOT NULL,
    at timestamp with time zone NOT NULL,
    capability text NOT NULL,
    worker text NOT NULL,
    what text NOT NULL,
    count bigint NOT NULL,
    durations jsonb
)
WITH (autovacuum_vacuum_scale_factor='0.05');

COMMENT ON TABLE sluice.tally IS 'Private: how many jobs and attempts ended each way in each stretch of the last week. Older stretches are wider.';

CREATE FUNCTION sluice.add_tallies(more sluice.tally[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with widths as materialized (select * from sluice.tally_width)
    insert into sluice.tally as t
    select w.width, date_bin(w.width, m.at, 'epoch'), m.capability, m.worker, m.what, sum(m.count), sluice.sum_durations(array_agg(m.durations))
    from unnest(more) m, lateral (select min(w.width) as width from widths w where w.since <= m.at) w
    where w.width is not null group by 1, 2, 3, 4, 5
    on conflict (width, at, capability, worker, what)
    do update set count = t.count + excluded.count, durations = sluice.sum_durations(array[t.durations, excluded.durations]);
end $$;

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

CREATE FUNCTION sluice.admit_to_worker(by_process integer, worker_name text, ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    h sluice.health;
begin
    select * into h from sluice.health k where k.worker = worker_name and k.waits_until > now();
    if not found then
        return ids;
    end if;
    return array(select j.id from sluice.job j where j.id = any(ids) and h.prober = by_process and j.id = coalesce(h.probe_job, j.id)
                 order by j.priority, j.due_at limit 1);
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
        ids := array(select j.id from sluice.open_jobs_from(c, c.adopted_to) j limit room);
        perform sluice.hold_for_slot(ids);
        update sluice.capability k set adopted_to = ids[room] + 1 where k.name = c.name;
        return true;
    elsif cardinality(c.unmarked) > 4 * sluice.page_size() then
        return false;
    end if;

    with page as materialized (select * from sluice.open_jobs_from(c, c.counted_to) limit 16 * room)
    select array(select p.id from page p where p.uncounted order by p.id limit room),
           array(select p.id from page p where p.queued and p.due_at <= now()
                 order by row_number() over (partition by p.tenant order by p.priority, p.due_at), p.priority, p.due_at limit room),
           (select max(p.id) from page p having count(*) = 16 * room)
    into under_way, ids, reached;
    reached := coalesce(under_way[room], reached);
    c.unmarked := c.unmarked || sluice.count_under_way(under_way, by_worker => false);
    perform sluice.hold_for_slot(ids);
    update sluice.capability k
    set unmarked = c.unmarked, counted_to = coalesce(reached + 1, 0), adopted_to = case when reached is null then 1 else 0 end
    where k.name = c.name;
    perform sluice.note_change('sluice:capability', c.name) where reached is null;
    return true;
end $$;

CREATE FUNCTION sluice.adopt_backlogs() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    names text[] := array(select k.name from sluice.capability k where k.adopted_to is not null order by k.adopted_to > 0, k.name limit 25);
    c     sluice.capability;
    moved integer := 0;
begin
    for c in select * from sluice.capability k where k.name = any(names) and k.adopted_to is not null for no key update skip locked loop
        c.unmarked := sluice.count_unmarked(c);
        moved := moved + sluice.adopt_backlog(c, sluice.page_size() / cardinality(names))::integer;
    end loop;
    return moved;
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
    limits jsonb,
    tags jsonb,
    succeed_within interval,
    on_miss text,
    timeout interval,
    paused_after timestamp with time zone,
    CONSTRAINT timetable_state_check CHECK ((state = ANY (ARRAY['active'::text, 'done'::text, 'invalid'::text])))
);

COMMENT ON TABLE sluice.timetable IS 'Private: every schedule. Read sluice.schedules.';

COMMENT ON COLUMN sluice.timetable.paused_after IS 'The slots after this, up to plan_after, passed in a pause and are yet to be recorded.';

CREATE FUNCTION sluice.adopt_calendar(scheduler_name text, s sluice.timetable) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
    content constant bytea := (
        select convert_to(jsonb_agg(jsonb_build_object('zone', s.zone) || part)::text, 'UTF8')
        from (select jsonb_array_elements(s.rules -> 'calendars')
              union all select jsonb_build_object('dates', s.except_on) where s.except_on is not null) p (part));
    chosen  text := coalesce(nullif(s.quartz_trigger ->> 'calendar', ''), s.name);
begin
    if content is null then
        return null;
    elsif exists (select from sluice.quartz_calendar c
                  where (c.scheduler, c.name) = (scheduler_name, chosen) and c.calendar <> content and substr(c.calendar, 1, 1) = '[') then
        chosen := chosen || ' of ' || s.name;
    end if;
    insert into sluice.quartz_calendar values (scheduler_name, chosen, content) on conflict do nothing;
    return chosen;
end $$;

CREATE FUNCTION sluice.adopt_held_jobs() RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    ids bigint[] := array(select j.id from sluice.job j where j.hold = 'limit' order by j.capability, j.priority, j.due_at, j.id
                          limit sluice.page_size() for no key update skip locked);
begin
    perform sluice.issue(ids);
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.adopt_jobs(scheduler_name text, class text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    j       sluice.job;
    q       sluice.quartz_job;
    t       sluice.quartz_trigger;
    kin     sluice.quartz_trigger;
    alone   boolean;
    waiting bigint[] := '{}';
    paused  constant boolean := exists (select from sluice.paused_capability p where p.name = class);
begin
    for j in
        select * from sluice.job k where k.capability = class and k.finished_at is null and (k.state = 'running' or not paused)
        order by k.has_turn desc, k.id for no key update
    loop
        select * into q from sluice.quartz_job k where k.id = (j.firing -> 'job')::bigint;
        continue when q.scheduler <> scheduler_name;
        if not found then -- It was enqueued by hand.
            select scheduler_name, 'ENQUEUED', j.id, '{}', jsonb_build_object('class', class, 'durable', false, 'requests_recovery', false)
            into q.scheduler, q.job_group, q.job_name, q.data, q.detail;
        end if;
        t := sluice.adopted_one_shot(q, coalesce(j.firing -> 'trigger', jsonb_build_object('group', q.job_group, 'name', q.job_name)), j.input, j.run_at);
        select * into kin from sluice.quartz_trigger k where (k.scheduler, k.trigger_group, k.trigger_name) = (t.scheduler, t.trigger_group, t.trigger_name);
        if found then -- Its class may ask what kind of trigger it has.
            select t.trigger_data, t.next_fire_time, greatest(kin.times_triggered - 1, 0) into kin.trigger_data, kin.next_fire_time, kin.times_triggered;
            t := kin;
        end if;
        t.previous_fire_time := sluice.quartz_time((j.firing ->> 'previous')::timestamptz);
        alone := q.detail @> '{"non_concurrent": true}';
        -- Only one exclusive firing of a job can be open. The others start as replays do, each once it is free.
        insert into sluice.quartz_firing (job_id, scheduler, job_group, job_name, exclusive, stage, cause, attempt, fired_at, alive_until, detail, trigger)
        values (j.id, scheduler_name, q.job_group, q.job_name, alone,
                case when alone and sluice.is_quartz_job_blocked(scheduler_name, q.job_group, q.job_name) then 'ended' else 'waiting' end,
                case when j.attempts > j.misses then 'recovery' else 'adoption' end, j.attempts, t.next_fire_time, now(), sluice.adopted_job(q), t);
        update sluice.job k
        set capability = sluice.quartz_capability(scheduler_name), slot = null,
            terms = case when k.state = 'running' then k.terms end, interrupted = false
        where k.id = j.id;
        if j.state = 'queued' or j.hold in ('unserved', 'limit', 'room') then
            waiting := waiting || j.id;
        end if;
    end loop;
    perform sluice.issue(waiting);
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

CREATE FUNCTION sluice.adopt_schedules(scheduler_name text) RETURNS text[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    q        sluice.quartz_job;
    s        sluice.timetable;
    t        sluice.quartz_trigger;
    d        sluice.quartz_job_detail;
    left_out text[] := '{}';
begin
    for q in select * from sluice.quartz_job k where k.scheduler = scheduler_name order by k.id loop
        for s in select * from sluice.timetable k where k.quartz_job = q.id and k.capability = q.detail ->> 'class' order by k.id for update loop
            if s.condition is not null or s.state = 'invalid' or s.cron !~ '\?' or exists (
                select from sluice.quartz_trigger k
                where (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, s.quartz_trigger ->> 'group', s.quartz_trigger ->> 'name')) then
                left_out := left_out || s.name;
                continue;
            elsif s.state = 'active' and s.next_fire_at is null then
                raise object_not_in_prerequisite_state using
                    message = format('schedule "%s" has no next time yet: start a node, which works it out, and then the application', s.name);
            end if;
            -- It is read again under its lock, since a run may be saving its data.
            select * into q from sluice.quartz_job k where k.id = s.quartz_job for no key update;
            d := sluice.adopted_job(q);
            perform sluice.note_import(scheduler_name, 'job', q.job_group, q.job_name, '', null, null);
            -- Quartz deletes a trigger that has run out, and keeps one that a job has ended.
            if s.state = 'active' or s.reason like '%asked Quartz to unschedule it' then
                t := sluice.adopted_trigger(q, s);
                t.calendar := sluice.adopt_calendar(scheduler_name, s);
            else
                t := null;
            end if;
            insert into sluice.quartz_job_detail as k select (d).* where d.durable or t.kind is not null
            on conflict (scheduler, job_group, job_name) do update set job_data = excluded.job_data where q.saved_by is not null;
            insert into sluice.quartz_trigger select (t).* where t.kind is not null;
            delete from sluice.timetable k where k.id = s.id;
        end loop;
    end loop;
    perform sluice.adopt_jobs(scheduler_name, c.class)
    from (select distinct k.detail ->> 'class' from sluice.quartz_job k where k.scheduler = scheduler_name) c (class);
    return left_out;
end $$;

COMMENT ON FUNCTION sluice.adopt_schedules(scheduler_name text) IS 'Private: gives a Quartz scheduler the schedules and the jobs that an import of schema 13 made for its classes.';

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

CREATE FUNCTION sluice.adopted_data(own jsonb, q sluice.quartz_job, input jsonb) RETURNS bytea
    LANGUAGE sql STABLE
    AS $_$
    select sluice.quartz_data(coalesce(own, '{}') || coalesce(jsonb_object_agg(f.key, jsonb_build_object(
               'value', coalesce(f.value #>> '{}', ''),
               'type', case when f.value = 'null' then 'null'
                            when jsonb_typeof(f.value) = 'boolean' then 'java.lang.Boolean'
                            when jsonb_typeof(f.value) <> 'number' then case when was.type ~ 'Date|Time|Instant' then was.type else 'java.lang.String' end
                            when was.type ~ 'String|Float|Double|BigDecimal' then was.type
                            when f.value::text ~ '^-?\d{1,9}$' and was.type is distinct from 'java.lang.Long' then 'java.lang.Integer'
                            when f.value::text ~ '^-?\d{1,18}$' then 'java.lang.Long' else 'java.lang.Double' end)), '{}'))
    from jsonb_each(case when jsonb_typeof(input) = 'object' then input end) f
    left join jsonb_to_record(coalesce(own -> f.key, q.data -> f.key)) was (type text, value text) on true
    where was.value is distinct from coalesce(f.value #>> '{}', '') and (q.persists and q.data ? f.key and not own ? f.key) is not true
$_$;

CREATE TABLE sluice.quartz_job_detail (
    scheduler text NOT NULL COLLATE pg_catalog."C",
    job_group text NOT NULL COLLATE pg_catalog."C",
    job_name text NOT NULL COLLATE pg_catalog."C",
    job_class text NOT NULL,
    job_description text,
    durable boolean NOT NULL,
    requests_recovery boolean NOT NULL,
    job_data bytea
);

COMMENT ON TABLE sluice.quartz_job_detail IS 'Private: the JobDetails of Quartz''s schedulers.';

CREATE FUNCTION sluice.adopted_job(q sluice.quartz_job) RETURNS sluice.quartz_job_detail
    LANGUAGE plpgsql STABLE
    AS $$
declare
    d sluice.quartz_job_detail;
begin
    select q.scheduler, q.job_group, q.job_name, q.detail ->> 'class', nullif(q.detail ->> 'description', ''),
           (q.detail -> 'durable')::boolean, (q.detail -> 'requests_recovery')::boolean, sluice.quartz_data(q.data)
    into d.scheduler, d.job_group, d.job_name, d.job_class, d.job_description, d.durable, d.requests_recovery, d.job_data;
    return d;
end $$;

CREATE TABLE sluice.quartz_trigger (
    scheduler text NOT NULL COLLATE pg_catalog."C",
    trigger_group text NOT NULL COLLATE pg_catalog."C",
    trigger_name text NOT NULL COLLATE pg_catalog."C",
    job_group text NOT NULL COLLATE pg_catalog."C",
    job_name text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    next_fire_time bigint,
    previous_fire_time bigint,
    start_time bigint NOT NULL,
    end_time bigint,
    priority integer NOT NULL,
    misfire_instruction integer NOT NULL,
    times_triggered integer DEFAULT 0 NOT NULL,
    calendar text COLLATE pg_catalog."C",
    trigger_description text,
    trigger_data bytea,
    kind text NOT NULL,
    repeat_count integer,
    repeat_interval bigint,
    repeat_unit text,
    cron text,
    zone text,
    preserves_hour boolean,
    skips_day boolean,
    days_of_week text,
    start_of_day integer,
    end_of_day integer,
    spent_at timestamp with time zone,
    parked_for bigint,
    CONSTRAINT quartz_trigger_state_check CHECK ((state = ANY (ARRAY['waiting'::text, 'paused'::text, 'complete'::text, 'error'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.quartz_trigger IS 'Private: the triggers of Quartz''s schedulers.';

CREATE FUNCTION sluice.adopted_one_shot(q sluice.quartz_job, imported jsonb, input jsonb, moment timestamp with time zone) RETURNS sluice.quartz_trigger
    LANGUAGE plpgsql STABLE
    AS $$
declare
    t sluice.quartz_trigger;
begin
    select q.scheduler, imported ->> 'group', imported ->> 'name', q.job_group, q.job_name, nullif(imported ->> 'description', ''),
           coalesce((imported -> 'priority')::integer, 5), sluice.adopted_data(imported -> 'data', q, input),
           'waiting', 'SIMPLE', sluice.quartz_time(moment), sluice.quartz_time(moment), 0, 0, 0, 0
    into t.scheduler, t.trigger_group, t.trigger_name, t.job_group, t.job_name, t.trigger_description, t.priority, t.trigger_data,
         t.state, t.kind, t.start_time, t.next_fire_time, t.repeat_count, t.repeat_interval, t.times_triggered, t.misfire_instruction;
    return t;
end $$;

CREATE FUNCTION sluice.adopted_trigger(q sluice.quartz_job, s sluice.timetable) RETURNS sluice.quartz_trigger
    LANGUAGE plpgsql STABLE
    AS $$
declare
    days   constant text[] := '{SUN,MON,TUE,WED,THU,FRI,SAT}';
    millis constant bigint := 1000 * extract(epoch from s.every);
    hours  constant text := coalesce(s.rules ->> 'hours', '00:00-23:59:59');
    t      sluice.quartz_trigger := sluice.adopted_one_shot(q, s.quartz_trigger, s.input, coalesce(s.at, s.start_at, s.timed_from));
begin
    t.state := case when s.state = 'done' then 'complete'
                    when s.paused or exists (select from sluice.paused_capability p where p.name = s.capability) then 'paused' else 'waiting' end;
    t.next_fire_time := sluice.quartz_time(s.next_fire_at);
    t.previous_fire_time := sluice.quartz_time(s.last_fire_at);
    t.end_time := sluice.quartz_time(s.end_at);
    t.times_triggered := least(s.fired, 2147483647);
    t.repeat_count := case when s.at is null then coalesce(s.max_fires - 1, -1) else 0 end;
    t.misfire_instruction := case s.misfire when 'catch_up' then -1 when 'skip' then 2 else 0 end;
    if s.cron is not null or s.rules ? 'period' then
        t.zone := case when s.zone ~ '^[+-]' then 'GMT' || s.zone else s.zone end;
    end if;

    if s.cron is not null then
        select 'CRON', s.cron, null, null into t.kind, t.cron, t.repeat_count, t.repeat_interval;
    elsif s.rules ? 'period' then
        select 'CAL_INT', p[1], upper(p[2]), null, t.end_time + 1, s.rules ? 'missing_hour', s.rules @> '{"missing_hour": "skip"}'
        into t.kind, t.repeat_interval, t.repeat_unit, t.repeat_count, t.end_time, t.preserves_hour, t.skips_day
        from regexp_match(s.rules ->> 'period', '(\d+)\s*(second|minute|hour|day|week|month|year)', 'i') p;
    elsif s.rules ?| '{hours,weekdays}' then
        select 'DAILY_I', u.name, millis / u.size, floor(extract(epoch from split_part(hours, '-', 1)::time)), floor(extract(epoch from split_part(hours, '-', 2)::time))
        into t.kind, t.repeat_unit, t.repeat_interval, t.start_of_day, t.end_of_day
        from (values ('HOUR', 3600000), ('MINUTE', 60000), ('SECOND', 1000)) u (name, size)
        where millis % u.size = 0 or u.size = 1000 order by u.name <> s.quartz_trigger ->> 'unit', u.size desc limit 1;
        select string_agg(distinct n::text, ',') into t.days_of_week
        from jsonb_array_elements_text(coalesce(s.rules -> 'weekdays', '["SUN-SAT"]')) w, generate_series(1, 7) n,
             array_position(days, upper(left(w, 3))) first, array_position(days, upper(right(w, 3))) last
        where (n - first + 7) % 7 <= (last - first + 7) % 7;
    else
        t.repeat_interval := coalesce(millis, 0);
        t.end_time := t.end_time + 1; -- It never fires at its end.
        t.misfire_instruction := case when s.misfire = 'catch_up' then -1 when s.misfire = 'skip' then 4 when t.repeat_count = -1 then 3 else 0 end;
        -- Quartz counts both the phase and the repeats from the start.
        if s.max_fires is not null or (t.next_fire_time - t.start_time) % millis <> 0 then
            t.start_time := coalesce(t.next_fire_time - t.times_triggered * millis, t.start_time);
        end if;
    end if;
    return t;
end $$;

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
        state := coalesce((select j.state from sluice.job j where j.id = k.parent for share skip locked),
                          (select h.state from sluice.history h where h.id = k.parent for share skip locked));
        if state = 'cancelled' or not exists (select from sluice.any_job j where j.id = k.parent) then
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

CREATE TABLE sluice.erasure (
    tenant text NOT NULL,
    act bigint NOT NULL,
    last_job bigint NOT NULL,
    due_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    stage text DEFAULT 'live'::text NOT NULL,
    after_id bigint DEFAULT 0 NOT NULL,
    seen text,
    waits_for text,
    stopped_at timestamp with time zone,
    jobs bigint DEFAULT 0 NOT NULL
);

COMMENT ON TABLE sluice.erasure IS 'Private: the erasures under way. Only the owner''s functions write it. Read sluice.erasures.';

CREATE FUNCTION sluice.advance_erasure(e sluice.erasure) RETURNS sluice.erasure
    LANGUAGE plpgsql
    AS $$
declare
    -- For the nodes to stop the cancelled attempts, and to record what comes of them.
    pause constant interval := '1 second';
    page  record;
begin
    e.due_at := now();
    if e.stage = 'live' then
        e.seen := case when e.after_id > 0 then e.seen end;
        page := sluice.erase_live_page(e);
        e := page.e;
        if page.more then
            return e;
        end if;
        select 'history', 0 into e.stage, e.after_id;
        if e.stopped_at > now() - pause then
            e.due_at := now() + pause;
            return e;
        end if;
    end if;

    -- A request to stop outside work is best made while its job is there, but the job does not wait long for a worker that is away.
    if e.after_id = 0 and sluice.is_abandoning(e.tenant) then
        e.seen := 'outside work';
    end if;
    if e.seen is distinct from 'outside work' or e.stopped_at > now() - interval '30 seconds' is not true then
        -- Pages of retention might never leave this lock free.
        perform pg_advisory_xact_lock(1397511491, 2);
        if not sluice.may_delete() then
            e.due_at := now() + pause;
            return e;
        elsif sluice.delete_leftovers() then
            return e;
        end if;
        page := sluice.erase_history_page(e);
        e := page.e;
        if page.more then
            return e;
        end if;
    end if;

    if e.seen is null and exists (select from sluice.changed_order_key k where k.tenant = e.tenant and coalesce(k.job_id, 0) <= e.last_job) then
        e.seen := 'jobs';
    end if;
    if e.seen is not null then
        select 'live', 0, e.seen, now() + pause into e.stage, e.after_id, e.waits_for, e.due_at;
    elsif not sluice.erase_traces(e.tenant) then
        e.stage := null;
    end if;
    return e;
end $$;

CREATE FUNCTION sluice.advance_purge(of_ending text, of_period interval, all_periods jsonb, room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    cutoff constant timestamptz := now() - of_period;
    k      sluice.purge_cursor;
    seen   bigint[];
    ids    bigint[];
begin
    select * into k from sluice.purge_cursor c where (c.ending, c.period) = (of_ending, of_period);
    if not found or k.periods <> all_periods or k.finished_at > cutoff or k.caught_up and k.begun_at + k.passed / 20 * interval '1 second' <= now() then
        k := (of_ending, of_period, all_periods, now(), '-infinity', 0, now(), 0, false);
    end if;
    seen := array(select h.id from sluice.history h
                  where h.state = of_ending and h.finished_at < cutoff and h.finished_at >= k.finished_at and (h.finished_at, h.id) > (k.finished_at, k.job_id)
                  order by h.finished_at, h.id limit room);
    if seen = '{}' then
        update sluice.purge_cursor c set caught_up = true where (c.ending, c.period) = (of_ending, of_period) and not c.caught_up;
        return room;
    end if;
    ids := sluice.first_that_fit(seen, room);
    k.job_id := ids[cardinality(ids)];
    k.finished_at := coalesce((select h.finished_at from sluice.history h where h.id = k.job_id), k.finished_at);
    k.caught_up := ids = seen and cardinality(seen) < room;
    k.passed := k.passed + cardinality(ids) - sluice.purge_jobs(ids);
    -- With no rest, it would put a parent that must stay in the backlog again as soon as that had been judged.
    if exists (select from sluice.purge_backlog b where not b.deleted) then
        k.passed := greatest(k.passed, 20);
    end if;
    k.moved_at := clock_timestamp();
    delete from sluice.purge_cursor c where (c.ending, c.period) = (of_ending, of_period);
    insert into sluice.purge_cursor select k.*;
    return case when k.caught_up then room - cardinality(ids) else 0 end;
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
    ids    bigint[];
    watched boolean := false;
begin
    for s in
        select step.verdict, step.slots, step.next, step.reason, step.missed, t.*
        from jsonb_to_recordset(steps) step (id bigint, version bigint, verdict text, slots timestamptz[], next timestamptz, reason text, missed jsonb),
             lateral (select id, tenant, name, overlap, fired, max_fires, last_fire_at, quartz_job, succeed_within,
                             starts_with(reason, 'waiting for an earlier job') as waited,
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

        if s.missed is not null then
            if s.waited then
                s.missed := (select jsonb_agg(case when r ->> 'cause' = 'down' then r || '{"cause": "overlap"}' else r end) from jsonb_array_elements(s.missed) r);
            end if;
            perform sluice.record_gaps(s.id, s.missed, s.last_fire_at, s.succeed_within);
        end if;
        watched := watched or s.succeed_within is not null;
        foreach slot in array coalesce(s.slots, '{}') loop
            if s.overlap = 'skip' and (slot > s.slots[1] or sluice.has_unfinished_job(s.tenant, s.name)) then
                s.reason := 'skipped a slot: an earlier job was unfinished';
                perform sluice.record_gaps(
                    s.id, jsonb_agg(jsonb_build_object('since', k, 'until', k, 'step', 1, 'slots', 1, 'cause', 'overlap') order by k),
                    s.last_fire_at, s.succeed_within)
                from unnest(s.slots) k where k >= slot;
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
            reason = s.reason, asks = 0, failures = 0, retry_at = null, paused_after = null
        where t.id = s.id;
        exit when room <= 0;
    end loop;
    if owners is not null then
        ids := sluice.fire_slots(owners, slots);
    end if;
    if watched then
        insert into sluice.watched_slot (schedule_id, slot, due_at, job_id)
        select t.id, j.run_at, j.run_at + t.succeed_within, j.id
        from sluice.job j, lateral (select * from sluice.timetable t where (t.tenant, t.name) = (j.tenant, j.schedule) offset 0) t
        where j.id = any(ids) and t.succeed_within is not null
        on conflict on constraint watched_slot_pkey do update set job_id = excluded.job_id, cause = null;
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
    missed_at timestamp with time zone,
    last_error text,
    missed_late boolean DEFAULT false NOT NULL,
    answered_at timestamp with time zone,
    steady_at timestamp with time zone,
    down_since timestamp with time zone,
    waits_until timestamp with time zone,
    probes integer DEFAULT 0 NOT NULL,
    next_probe_at timestamp with time zone,
    prober integer,
    probe_job bigint,
    probing_until timestamp with time zone,
    closed_at timestamp with time zone,
    avoid_until timestamp with time zone,
    erred_for text
)
WITH (fillfactor='20');

COMMENT ON TABLE sluice.health IS 'Private: each worker''s health: its misses, its breaker and its cool-down. Read sluice.workers.';

CREATE FUNCTION sluice.after_answer(h sluice.health, answer jsonb) RETURNS sluice.health
    LANGUAGE plpgsql
    AS $$
declare
    began timestamptz := sluice.ago((answer -> 'began')::bigint);
    ended timestamptz := sluice.ago((answer -> 'ended')::bigint);
begin
    h := sluice.after_tenants_answers(h, answer -> 'tenants');
    if answer is null or h.missed_late and answer ? 'accepted' then
        return h;
    end if;
    if ended > h.answered_at is not false or h.answered_at > clock_timestamp() then
        h.answered_at := ended;
        h.steady_at := coalesce(sluice.ago((answer -> 'steady')::bigint), h.steady_at);
    end if;
    if h.missed_at > clock_timestamp() or coalesce(began > h.down_since, ended > h.missed_at) then
        if h.down_since is not null then
            h.closed_at := statement_timestamp();
            h.avoid_until := null;
        end if;
        select 0, '{}', 0, null, null, null, null, null, null
        into h.misses, h.missed_jobs, h.probes, h.down_since, h.waits_until, h.next_probe_at, h.prober, h.probe_job, h.probing_until;
    end if;
    return h;
end $$;

CREATE FUNCTION sluice.after_tenants_answers(h sluice.health, answers jsonb) RETURNS sluice.health
    LANGUAGE plpgsql
    AS $$
declare
    t sluice.tenant_health;
begin
    for t in
        select k.* from jsonb_each(answers) a
        cross join lateral (select * from sluice.tenant_health k where (k.worker, k.tenant) = (h.worker, a.key) for update) k
        where not (k.missed_late and a.value ? 'accepted')
          and coalesce(sluice.ago((a.value -> 'began')::bigint) > k.held_since, sluice.ago((a.value -> 'ended')::bigint) > k.missed_at)
    loop
        perform sluice.forget_tenant(t);
        if t.alone and h.answered_at > t.since is not true then
            perform sluice.remember_outage(h.worker, t.held_since, t.last_error, t.tenant);
            h.closed_at := statement_timestamp();
        end if;
    end loop;
    return h;
end $$;

CREATE FUNCTION sluice.aged_tallies(most integer) RETURNS tid[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select t.ctid from sluice.tally_width w cross join lateral (
            select t.ctid from sluice.tally t
            where t.width = w.width and t.at < w.since limit most) t
        limit most);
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
    perform sluice.put_pulled_schedules();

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

CREATE FUNCTION sluice.append_entry(a sluice.bearer, kind text, level text, body text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform pg_advisory_xact_lock(1397511499, sluice.log_turn(a.job, kind));
    perform sluice.append_log(kind, array[a.job], array[a.attempt], '{1}', '{}', array[level], array[body], '{}');
exception when unique_violation then
    raise serialization_failure using message = format('job %s has written a %s since this transaction began: try the transaction again', a.job, kind);
end $$;

CREATE FUNCTION sluice.append_log(of_kind text, ids bigint[], attempts integer[], writers integer[], times timestamp with time zone[], levels text[], bodies text[], drops bigint[], keys bigint[] DEFAULT NULL::bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    moment constant timestamptz := clock_timestamp();
    long   record;
begin
    for long in
        with writer as materialized (
            select w.*, coalesce(l.seq, 0) as seq, coalesce(l.reach, 0) as reach
            from unnest(ids, attempts, keys) with ordinality w (id, attempt, key, place)
            left join lateral (select e.seq, e.reach from sluice.log_entry e where e.job_id = w.id and e.kind = of_kind order by e.seq desc limit 1) l on true
            where w.id is not null
              and (w.key is null or w.place = array_position(keys, w.key) and not exists (select from sluice.log_entry e where e.key = w.key offset 0))),
        added as (
            insert into sluice.log_entry (job_id, kind, key, seq, reach, at, attempt, dropped, level, message, data)
            select w.id, of_kind, case when writers[e.place + 1] is distinct from e.writer then w.key end,
                   w.seq + row_number() over turn, w.reach + sum(greatest(octet_length(e.body), 128)) over turn,
                   case when e.at between moment - interval '1 day' and moment then e.at else moment end, w.attempt, nullif(e.dropped, 0),
                   case when e.dropped > 0 then 'warn' when of_kind = 'line' then e.level end,
                   case when e.dropped > 0 then sluice.dropped_line(e.dropped) when of_kind = 'line' then e.body end,
                   case when of_kind = 'message' then sluice.check_message(e.body::jsonb) end
            from unnest(writers, times, levels, bodies, drops) with ordinality e (writer, at, level, body, dropped, place)
            join writer w on w.place = e.writer
            window turn as (partition by w.id order by e.place rows unbounded preceding)
            returning job_id, reach)
        select a.job_id, max(a.reach) as size from added a where a.reach > 2 * 1048576 group by a.job_id
    loop
        perform sluice.trim_log(long.job_id, of_kind, long.size);
    end loop;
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

CREATE FUNCTION sluice.archive(addresses tid[], outputs jsonb DEFAULT NULL::jsonb) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    -- An index stores equal times once.
    moment timestamptz := clock_timestamp();
    ids    bigint[];
begin
    with moved as (delete from sluice.job j using unnest(addresses) a (address) where j.ctid = a.address returning j.*),
    counted as (
        insert into sluice.tally_change (capability, worker, what, count, classes)
        select capability, worker, 'succeeded', count(*), array_agg(sluice.duration_class(clock_timestamp() - started_at))
        from moved where ended_as is null group by capability, worker),
    added as (
        insert into sluice.history (
            id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
            has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
            order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
            journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags)
        select id, created_at, run_at, started_at, coalesce(finished_at, moment), enqueued_event, started_event,
               case when ended_as is null then nextval('sluice.event_id') else succeeded_event end, secret, attempts, assignment, errors, priority,
               has_parents, watched, coalesce(ended_as, 'succeeded'), capability, tenant, worker, backend, node, input,
               case when ended_as is null then coalesce(outputs -> id::text, 'null') else output end, reason,
               case when ended_as is not null then handle end, tried, crashes, key, key_hash, group_key,
               order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
               journal, yielded, yielded_as, awaits, awaits_too, firing, limits, case when limits is not null then holding end, tags
        from moved returning id)
    select array_agg(a.id) into ids from added a;
    return ids;
end $$;

CREATE FUNCTION sluice.archive_page() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    page       constant integer := 4 * sluice.page_size();
    most_bytes constant integer := 8 << 20;
    addresses  tid[] := '{}';
    bytes      bigint := 0;
    job        record;
begin
    for job in
        select j.ctid, j.id, j.start_by, pg_column_size(j.input) + coalesce(pg_column_size(j.output), 0) as size from sluice.job j
        where j.ended_as is not null order by j.ended_as, j.finished_at limit page for update skip locked
    loop
        if job.start_by is not null then
            delete from sluice.start_deadline d where (d.start_by, d.job_id) = (job.start_by, job.id);
        end if;
        addresses := addresses || job.ctid;
        bytes := bytes + job.size;
        exit when bytes >= most_bytes;
    end loop;
    perform sluice.archive(addresses) where addresses <> '{}';
    return cardinality(addresses) = page or bytes >= most_bytes;
end $$;

CREATE FUNCTION sluice.archived_with_key(hash bytea) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
declare
    job_id bigint;
begin
    if sluice.sees_latest() then
        return (select h.id from sluice.history h where h.key_hash = hash);
    elsif not sluice.history_has(null, hash) then
        return null;
    end if;
    select j.id into job_id from sluice.any_job j where j.key_hash = hash order by j.id + 0 limit 1;
    if not found then
        raise serialization_failure using message = 'a job with this key was added after this transaction began: try the transaction again';
    end if;
    return job_id;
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

CREATE FUNCTION sluice.backfill(name text, since timestamp with time zone, until timestamp with time zone, tenant text DEFAULT 'default'::text, dry_run boolean DEFAULT false) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "TimeZone" TO 'UTC'
    AS $$
declare
    s     constant sluice.timetable := sluice.schedule_of_span(name, tenant, since, until, dry_run is not true);
    total constant bigint := (select coalesce(sum(w.slots), 0) from sluice.gaps_within(s.id, backfill.since, backfill.until) w);
    most  constant integer := least(10000, greatest(1, (64 << 20) / pg_column_size(s.input)));
begin
    if dry_run or total = 0 then
        return total;
    elsif total > most then
        raise invalid_parameter_value using message = format('the span has %s missed slots, and one backfill runs at most %s: give a shorter span', total, most);
    end if;
    perform sluice.fire_missed(s, array(
        select slot from sluice.gaps_within(s.id, backfill.since, backfill.until) w, generate_series(w.since, w.until, w.step) slot order by slot));
    perform sluice.close_gaps(s.id, since, until);
    perform sluice.record_act('backfill', 'schedule', s.name, s.tenant, jsonb_build_object('since', since, 'until', until, 'slots', total));
    return total;
end $$;

COMMENT ON FUNCTION sluice.backfill(name text, since timestamp with time zone, until timestamp with time zone, tenant text, dry_run boolean) IS 'Makes a job for each missed slot of a schedule from since to until, both included. Returns how many.';

CREATE FUNCTION sluice.begin_logs(ids bigint[], attempts integer[], writers integer[], times timestamp with time zone[], levels text[], bodies text[], drops bigint[], keys bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    moment   constant timestamptz := clock_timestamp();
    earliest constant timestamptz := moment - interval '1 day';
    others   bigint[] := ids;
    job      bigint;
begin
    for job in
        insert into sluice.log_entry (job_id, kind, key, seq, reach, at, attempt, times, levels, lines)
        select ids[w.writer], 'line', keys[w.writer], w.lines, w.size, w.latest, attempts[w.writer], w.times, w.levels, w.bodies
        from (select e.writer, count(*) as lines, sum(greatest(octet_length(e.body), 128)) as size, max(e.at) as latest,
                     array_agg(e.at) as times, array_agg(e.level) as levels, array_agg(e.body) as bodies
              from (select unnest(writers) as writer, generate_subscripts(writers, 1) as place, unnest(times) as at,
                           unnest(levels) as level, unnest(bodies) as body, unnest(drops) as dropped order by writer, place) e
              group by e.writer having bool_and((e.dropped = 0 and e.at between earliest and moment) is true)) w
        where w.lines > 1 and w.size <= 128 * 128 and ids[w.writer] is not null and w.writer = array_position(ids, ids[w.writer])
          and not exists (select from sluice.log_entry e where e.job_id = ids[w.writer] and e.kind = 'line' offset 0)
        returning job_id
    loop
        others[array_position(ids, job)] := null;
    end loop;
    return others;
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

CREATE FUNCTION sluice.busy_capabilities(since timestamp with time zone, moment timestamp with time zone, most integer) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    many constant integer := 50;
begin
    return array(
        with unposted as materialized (select u.name, u.key from sluice.latest_changes(since, sluice.page_of_changes()) u)
        select k.key
        from (select d.name, d.key from sluice.due_keys(since, moment, sluice.page_size()) d where d.in_turns
              union select u.name, u.key from unposted u where u.name = 'sluice:capability') k,
             sluice.last_turn(k.key) t
        where cardinality(t.jobs) >= many and (select c.limited and c.per_tenant is null from sluice.capability c where c.name = k.key)
          and (select count(*) from unposted) < sluice.page_of_changes()
        limit most);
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
    ids := array(select j.id from sluice.any_job j where j.group_key = cancel_group.group_key and j.tenant = cancel_group.tenant);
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
    locked  bigint[] := sluice.lock_jobs(sluice.cancellable(ids), wait => true);
    parents bigint[];
begin
    locked := sluice.cancellable(locked);
    parents := case when final_too then ids else locked end;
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
    open   bigint[] := sluice.cancellable(bound);
    free   bigint[] := sluice.lock_jobs(open, wait => false);
    locked bigint[] := array(select unnest(open) except select unnest(free));
begin
    free := sluice.cancellable(free);
    perform sluice.stop(free, format('parent: stopped by the %s of job %s', case when k.redone then 'replay' else 'cancel' end, k.root))
    where free <> '{}';
    perform sluice.cascade_cancel(array(select unnest(bound) except select unnest(locked)), k.root, k.redone);
    return locked;
end $$;

CREATE FUNCTION sluice.cancellable(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(select j.id from sluice.any_job j
                 where j.id = any(ids) and sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as));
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
                                   when (select j.attempts > 0 from sluice.any_job j where j.id = i) then pg_sequence_last_value('sluice.job_id_seq') end as last_child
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
        (select max(h.id) from sluice.history h),
        (select max(b.job_id) from sluice.purge_backlog b where b.deleted), (select max(d.parent) from sluice.dependency d), (select max(c.child) from sluice.child c)), 1000000);
    select max(u.ticket) as ticket, (array_agg(u.job order by u.ticket desc))[1] as job into claimed
    from sluice.claim c, unnest(c.jobs, c.tickets) u (job, ticket) where c.process >= 0;
    perform sluice.advance_sequence('sluice.river_job_id_seq', greatest(claimed.ticket, (select max(a.ticket) from sluice.pulled_attempt a)), 1000000);
    -- No index has the latest event, so the jobs that were last added, claimed and ended stand for it, with a wide margin.
    perform sluice.advance_sequence('sluice.event_id', (
        select max(greatest(j.enqueued_event, j.started_event, j.succeeded_event)) from sluice.any_job j
        where j.id = any(array[
            (select max(k.id) from sluice.job k), (select max(h.id) from sluice.history h), claimed.job,
            (select a.job_id from sluice.pulled_attempt a order by a.ticket desc limit 1),
            (select k.id from sluice.job k where k.ended_as = 'succeeded' order by k.ended_as desc, k.finished_at desc limit 1),
            (select h.id from sluice.history h where h.state = 'succeeded' order by h.state desc, h.finished_at desc limit 1)])), 1000000000);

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
        select j.id, j.tenant, j.order_key from sluice.any_job j
        where j.id = any(line) and (j.id = any(ids) or j.order_key is not null or exists (select from sluice.dependency d where d.parent = j.id offset 0))
    loop
        whom := case when ancestor.id = job then 'its parent' else format('its ancestor, job %s', ancestor.id) end;
        place := (select min(c.place) - 1 from unnest(ids) with ordinality c (id, place)
                  where c.id = ancestor.id or ancestor.order_key is not null
                    and (select (j.tenant, j.order_key) = (ancestor.tenant, ancestor.order_key) from sluice.any_job j where j.id = c.id));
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

CREATE FUNCTION sluice.check_costs(limits jsonb) RETURNS void
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    beyond record;
begin
    if limits is null then
        return;
    end if;
    select l.name, l.key, l.cost, least(nullif(o.concurrency, 0), nullif(o.rate, 0)) as most into beyond
    from jsonb_to_recordset(limits) l (name text, key text, cost integer), sluice.limit_of(l.name, l.key) o
    where l.cost > least(nullif(o.concurrency, 0), nullif(o.rate, 0)) limit 1;
    if found then
        raise invalid_parameter_value using message = format(
            'the cost of %s is more than limit %s ever grants to key %s, which is %s: split the job, or raise the limit',
            beyond.cost, to_json(beyond.name), to_json(beyond.key), beyond.most);
    end if;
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

CREATE FUNCTION sluice.check_in_quartz(scheduler_name text, heartbeat_millis bigint, ids bigint[], attempts integer[], reaps boolean, OUT process integer, OUT over bigint[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    heartbeat constant interval := heartbeat_millis * interval '1 millisecond';
    own       bigint[];
begin
    process := sluice.register_quartz(scheduler_name, heartbeat_millis);
    own := array(select u.id from unnest(ids, attempts) u (id, attempt)
                 where (select f.attempt = u.attempt and f.stage = 'running' and f.scheduler = scheduler_name from sluice.quartz_firing f where f.job_id = u.id));
    update sluice.quartz_firing f set alive_until = clock_timestamp() + heartbeat
    where f.job_id = any(array(select k.job_id from sluice.quartz_firing k where k.job_id = any(own) for update skip locked));
    update sluice.pulled_attempt a set heard_at = clock_timestamp()
    where a.ticket = any(array(select k.ticket from sluice.pulled_attempt k
                               where k.ticket = any(array(select j.ticket from sluice.job j where j.id = any(own))) for update skip locked));
    over := array(select unnest(ids) except select j.id from sluice.any_job j where j.id = any(own) and j.state <> 'cancelled');
    if reaps and pg_postmaster_start_time() < now() - heartbeat then
        perform sluice.reap_firings(scheduler_name), sluice.delete_spent_triggers(scheduler_name);
    end if;
end $$;

COMMENT ON FUNCTION sluice.check_in_quartz(scheduler_name text, heartbeat_millis bigint, ids bigint[], attempts integer[], reaps boolean, OUT process integer, OUT over bigint[]) IS 'Private: the heartbeat of a JVM that runs a Quartz scheduler.';

CREATE FUNCTION sluice.check_job_token(job bigint, token text) RETURNS TABLE(tenant text, seconds_left double precision)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    expiry bigint := substring(token from '^job\.[0-9]+\.([0-9]{1,18})\.');
begin
    seconds_left := expiry / 1000.0 - extract(epoch from clock_timestamp());
    if seconds_left > 0 and sha256(convert_to(token, 'UTF8')) = sha256(convert_to(sluice.sign_job_token(job, expiry), 'UTF8')) then
        return query select j.tenant, seconds_left from sluice.any_job j where j.id = job;
    end if;
end $$;

CREATE FUNCTION sluice.check_limit(limit_name text, limit_key text) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
begin
    perform sluice.check_name('the limit''s name', limit_name), sluice.check_name('the limit''s key', coalesce(nullif(limit_key, ''), 'none'), 255);
    if starts_with(limit_name, 'sluice:') then
        raise invalid_parameter_value using message = format(
            'the limit %s is Sluice''s own: change it in the configuration of its capability or worker, or pause that', to_json(limit_name));
    end if;
end $$;

CREATE FUNCTION sluice.check_message(data jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
declare
    excess text := sluice.excess(data, 65536);
begin
    if excess is not null then
        raise invalid_parameter_value using message = format('the message %s: store it elsewhere and emit a reference', excess);
    end if;
    return data;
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

CREATE FUNCTION sluice.check_pulled_schedule(declarer_node text, only_capabilities text[], definition jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s sluice.timetable := jsonb_populate_record(null::sluice.timetable, definition);
begin
    s.input := coalesce(s.input, '{}');
    perform sluice.check_schedule(s), sluice.check_costs(sluice.read_limits(s.limits)), sluice.read_tags(s.tags);
    if s.on_miss <> all(only_capabilities) then
        raise invalid_parameter_value using message = format(
            'on_miss of the schedule %s is %s, which this worker''s token does not allow: list it among the token''s capabilities', to_json(s.name), to_json(s.on_miss));
    end if;
    if exists (
        select from sluice.declarations x
        where (x.kind, x.name, x.setting) = ('schedule', s.name, s.tenant)
          and (x.value ->> 'capability' = s.capability
               or x.value is not null and x.node = declarer_node and (only_capabilities is null or x.value ->> 'capability' = any(only_capabilities))) is not true)
    or exists (
        select from sluice.timetable t
        where (t.tenant, t.name) = (s.tenant, s.name) and not t.retired
          and (t.capability <> all(coalesce(only_capabilities, array[t.capability]))
               or t.declared_at is null and not exists (
                      select from sluice.declaration x
                      where (x.kind, x.name, x.setting) = ('schedule', s.name, s.tenant) and x.value ->> 'capability' = t.capability)))
    then
        raise invalid_parameter_value using message = format(
            'the schedule %s of tenant %s is not this worker''s: give this one another name, or remove that one from where it was made',
            to_json(s.name), to_json(s.tenant));
    end if;
end $$;

CREATE FUNCTION sluice.check_reach(a sluice.bearer, requests sluice.job_request[]) RETURNS void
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
    select j.tenant, j.order_key, j.group_key, j.limits, j.backend into own from sluice.job j where j.id = a.job;
    stray := coalesce(
        (select format('jobs[%s], with the capability %s and the tenant %s,', r.ordinality - 1, to_json(r.capability), to_json(r.tenant))
         from unnest(requests) with ordinality r where not sluice.is_within(r.capability, r.tenant, reach.capabilities, reach.tenants) limit 1),
        (select format('job %s, which jobs[%s] is to run after, does not exist or', p.id, r.ordinality - 1)
         from unnest(requests) with ordinality r, unnest(r.after) p (id)
         where (select sluice.is_within(j.capability, j.tenant, reach.capabilities, reach.tenants) from sluice.any_job j where j.id = p.id) is not true limit 1),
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
             select from (select j.capability from sluice.any_job j where j.tenant = k.tenant and j.group_key = k.group_key limit sluice.page_size()) j
             where j.capability <> all(reach.capabilities)) limit 1),
        -- A token that is confined to tenants names their keys, and those that its job was given. A configured worker is the operator's own.
        (select format('the key %s of limit %s, which is neither a tenant''s name nor begins with one and a colon,', l -> 'key', l -> 'name')
         from unnest(requests) r, jsonb_array_elements(r.limits) l
         where own.backend = sluice.pull_backend() and not exists (
                   select from sluice.pull_reach t
                   where t.terms = (select p.terms from sluice.pulled_attempt p where p.ticket = a.ticket) and coalesce(t.tenants, '{}') = '{}')
           and not sluice.is_tenants_key(l ->> 'key', reach.tenants) and (own.limits @> jsonb_build_array(l - 'cost')) is not true limit 1));
    if stray is not null then
        perform sluice.refuse_reach(a, stray);
    end if;
end $$;

CREATE FUNCTION sluice.check_request(r sluice.job_request, largest integer) RETURNS sluice.job_request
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
    elsif r.limits is not null then
        perform sluice.check_costs(r.limits);
    end if;
    return r;
end $$;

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
    from (values ('group_key', s.group_key), ('order_key', s.order_key), ('condition', s.condition), ('on_miss', s.on_miss)) optional (what, value)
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
        when s.succeed_within not between interval '1 millisecond' and interval '36500 days' then 'succeed_within must be between 1 ms and 100 years'
        when s.timeout not between interval '1 millisecond' and interval '36500 days' then 'timeout must be between 1 ms and 100 years'
        when s.on_miss is not null and s.succeed_within is null then 'on_miss needs succeed_within, which says when a slot is late'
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

CREATE FUNCTION sluice.check_used(used jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
declare
    wrong record;
begin
    if used is null or used = 'null' then
        return null;
    elsif jsonb_typeof(used) <> 'object' then
        raise invalid_parameter_value using message = format('used is %s: use an object, like {"llm-tokens": 800}', sluice.describe(used));
    end if;
    select u.key, u.value into wrong from jsonb_each(used) u
    where u.value <> 'null' and (sluice.read_integer(u.value) between 0 and 1000000000) is not true limit 1;
    if found then
        raise invalid_parameter_value using message = format(
            'used has %s for %s: use a whole number from 0 to 1000000000', sluice.describe(wrong.value), sluice.describe(to_jsonb(wrong.key)));
    end if;
    return (select jsonb_object_agg(u.key, sluice.read_integer(u.value)) from jsonb_each(used) u where u.value <> 'null');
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
        select c.place, c.child, coalesce(j.capability, ''), coalesce(j.state, 'cancelled'), j.output,
               case when j.id is null then 'erased: its tenant was erased' else j.reason end,
               trusted or j.id is null or sluice.is_within(j.capability, j.tenant, reach.capabilities, reach.tenants)
                   or j.tenant = home and exists (select from sluice.own_child o where o.child = c.child and o.parent = c.parent offset 0)
        from sluice.child c
        left join lateral (select * from sluice.any_job j where j.id = c.child offset 0) j on true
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

CREATE FUNCTION sluice.choose_by_tenant(c sluice.capability, head numeric, tenants text[], turns jsonb, capacity bigint, room bigint, plenty boolean, OUT ids bigint[], OUT last_tenant text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    share bigint;
begin
    if c.fair then
        -- What the tenants with nothing held have under way is not there to share.
        select greatest(1, ceil((capacity - coalesce(sum((u.value -> 1)::bigint), 0)) / cardinality(tenants))) into share from jsonb_each(turns - tenants) u;
    end if;
    -- The tenant is matched as a range, which only the index by tenant can give in order.
    select coalesce(array_agg(p.job_id), '{}'), (array_agg(p.tenant order by p.round desc, p.turn desc))[1] into ids, last_tenant
    from (
        select h.job_id, t.tenant, t.turn, row_number() over (partition by t.turn order by h.place) as round
        from unnest(tenants) with ordinality t (tenant, turn)
        cross join lateral (
            select w.job_id, w.place
            from (select w.job_id, w.place from sluice.limit_line w
                  where w.key = c.name and w.tenant between t.tenant and t.tenant and w.place >= head order by w.tenant, w.place offset 0) w,
                 lateral (select from sluice.job j where j.id = w.job_id and j.hold = 'room' for no key update skip locked) j
            limit greatest(0, least(
                ceil(room::numeric / case when c.fair or plenty then cardinality(tenants) else 1 end),
                share - coalesce((turns -> t.tenant -> 1)::bigint, 0),
                case when c.per_tenant is not null then (select s.free from sluice.standing('sluice:tenant:' || c.name, t.tenant, now()) s)
                     - coalesce((turns -> t.tenant -> 0)::bigint, 0) end))) h
        order by case when not c.fair then h.place end, round, t.turn limit room) p;
end $$;

CREATE FUNCTION sluice.choose_probe(h sluice.health, by_process integer, sought bigint, under_way boolean, OUT job_id bigint, OUT novel boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    waiting text[] := sluice.waiting_queues(h.worker, by_process);
    missed_capabilities text[] := array(select distinct j.capability from sluice.any_job j where j.id = any(h.missed_jobs));
begin
    select j.id, case when c.tenant_missed_at is null then true
                      when under_way then false
                      else c.new_job and cardinality(h.missed_jobs) < 5 or c.new_capability and cardinality(missed_capabilities) = 1 end
    into job_id, novel
    from (select t.id, (t.args -> 'job')::bigint as job,
                 (select k.missed_at from sluice.tenant_health k where (k.worker, k.tenant) = (h.worker, t.args ->> 'tenant')) as tenant_missed_at,
                 (t.args -> 'job')::bigint <> all(h.missed_jobs) as new_job, t.args ->> 'capability' <> all(missed_capabilities) as new_capability
          from (select t.id, t.args, t.priority, t.due_at from unnest(waiting[cardinality(waiting) - 5:]) q (name)
                cross join lateral (
                    (select * from sluice.due_tickets t where t.queue = q.name order by t.priority, t.due_at limit 500)
                    union all
                    (select * from sluice.due_tickets t where t.queue = q.name order by t.priority desc, t.due_at desc limit 500)) t
                union all
                select j.ticket, jsonb_build_object('job', j.id, 'tenant', j.tenant, 'capability', j.capability), j.priority, j.due_at
                from sluice.job j where j.id = sought and j.due_at <= now()) t
          order by tenant_missed_at nulls first, new_job desc, new_capability desc, t.args ? 'assigned',
                   (select j.timeout from sluice.job j where j.id = (t.args -> 'job')::bigint) desc nulls first, t.priority, t.due_at offset 0) c
    cross join lateral (
        select j.id from sluice.job j
        where j.id = c.job and (j.ticket = c.id and j.state = 'queued' or j.id = sought and j.hold = 'room')
          and sluice.could_probe(j.id, h.worker, by_process)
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

CREATE FUNCTION sluice.claim_quartz_name(scheduler_name text, prefix text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_name('the scheduler''s name', sluice.quartz_capability(scheduler_name));
    insert into sluice.quartz_scheduler values (scheduler_name, prefix) on conflict do nothing;
    return (select s.table_prefix from sluice.quartz_scheduler s where s.scheduler = scheduler_name);
end $$;

COMMENT ON FUNCTION sluice.claim_quartz_name(scheduler_name text, prefix text) IS 'Private: returns the tablePrefix that a Quartz scheduler''s name belongs to, which is the given one if the name is new.';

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
        if sluice.may_start_at_once(on_worker) then
            return query
            select s.*, null::text, null::jsonb
            from sluice.start_attempts(by_process, on_worker, on_backend, on_terms, capabilities, start_jobs, start_tickets, patient => false) s
            where s.attempt > 0;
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

CREATE FUNCTION sluice.close_gaps(of_schedule bigint, span_since timestamp with time zone, span_until timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
declare
    closed bigint;
begin
    with cut as (
        delete from sluice.gap g using sluice.gaps_within(of_schedule, span_since, span_until) w where g.id = w.id
        returning g.*, w.since as cut_since, w.until as cut_until, w.slots as cut_slots),
    kept as (
        insert into sluice.gap (schedule_id, since, until, step, slots, cause, recorded_at)
        select of_schedule, side.since, side.until, c.step, extract(epoch from side.until - side.since) / extract(epoch from c.step) + 1, c.cause, c.recorded_at
        from cut c, lateral (values (c.since, c.cut_since - c.step), (c.cut_until + c.step, c.until)) side (since, until)
        where side.since <= side.until)
    select coalesce(sum(c.cut_slots), 0) into closed from cut c;
    return closed;
end $$;

CREATE FUNCTION sluice.complete(token text, output jsonb DEFAULT NULL::jsonb, used jsonb DEFAULT NULL::jsonb) RETURNS void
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

COMMENT ON FUNCTION sluice.complete(token text, output jsonb, used jsonb) IS 'Has the job succeed when the caller''s transaction commits. Raises unless the attempt is current.';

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
            select used + count(sluice.forget_tenant(s.t)) into used
            from (select t from sluice.tenant_health t where t.worker = change.worker limit room for update skip locked) s;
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

CREATE FUNCTION sluice.could_probe(job_id bigint, worker_name text, by_process integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (
        select from sluice.takers t
        where t.id = job_id and worker_name = any(t.live) and by_process = any(t.processes) and not sluice.holds_tenant(worker_name, t.tenant)
          and not exists (select from sluice.paused_capability p where p.name = t.capability offset 0));
end $$;

CREATE FUNCTION sluice.count_events() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    insert into sluice.tally_change (at, capability, worker, what, count)
    select min(e.at), j.capability, e.worker, e.type, count(*)
    from added e cross join lateral (select j.capability from sluice.job j where j.id = e.job_id offset 0) j
    where sluice.is_counted(e.type) group by j.capability, e.worker, e.type, date_bin('15 s', e.at, 'epoch');
    return null;
end $$;

CREATE FUNCTION sluice.count_old_jobs() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    page    constant integer := 4 * sluice.page_size();
    old     sluice.uncounted;
    first   bigint;
    faulted bigint[];
begin
    select * into old from sluice.uncounted for update skip locked;
    if not found then
        return false;
    end if;
    select min(j.id), array_agg(j.id) filter (where j.state = 'faulted') into first, faulted
    from (select j.id, j.state from sluice.any_job j where j.id <= old.last_job order by j.id desc limit page) j;
    -- The page waits for a transaction that is replaying or deleting one of its faults.
    if cardinality(faulted) > (select count(*) from (select from sluice.job j where j.id = any(faulted) and j.state = 'faulted' for share skip locked) j)
                            + (select count(*) from (select from sluice.history h where h.id = any(faulted) and h.state = 'faulted' for share skip locked) h) then
        return false;
    end if;
    perform sluice.note_faults(faulted);

    insert into sluice.tally_change (at, capability, worker, what, count, classes)
    select min(h.at), h.capability, h.worker, h.what, count(*), array_agg(h.class) filter (where h.class is not null)
    from (select j.finished_at, j.capability, j.worker, j.state, sluice.duration_class(j.finished_at - j.started_at) from sluice.any_job j
          where j.id between first and old.last_job and j.state = 'succeeded' and coalesce(j.succeeded_event, 0) <= old.last_event
          union all
          select e.at, (select j.capability from sluice.any_job j where j.id = e.job_id limit 1), e.worker, e.type, null from sluice.event e
          where e.job_id between first and old.last_job and e.id <= old.last_event and sluice.is_counted(e.type)) h (at, capability, worker, what, class)
    where h.capability is not null group by h.capability, h.worker, h.what, date_bin('15 s', h.at, 'epoch');

    if exists (select from sluice.any_job j where j.id < first) then
        update sluice.uncounted set last_job = first - 1;
    else
        delete from sluice.uncounted;
    end if;
    return true;
end $$;

CREATE FUNCTION sluice.count_on_worker(worker_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    locked bigint[] := sluice.count_under_way(by_worker => true, ids => array(
        select j.id
        from (select c.job_id from sluice.claims c
              union all
              (select (t.args -> 'job')::bigint from sluice.usable_tickets t where t.queue = sluice.queue('tend', worker_name) limit 100000)) t
        cross join lateral (select j.id from sluice.job j where j.id = t.job_id and j.worker = worker_name offset 0) j));
begin
    with owed as (insert into sluice.limit_debt select unnest(locked), worker_name on conflict do nothing returning worker)
    insert into sluice.limit_change (at, name, key, used) select 'infinity', 'sluice:worker', o.worker, count(*) from owed o group by o.worker;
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
        where (select sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as) from sluice.any_job j where j.id = t.id));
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

CREATE TABLE sluice.tenant_health (
    worker text NOT NULL,
    tenant text NOT NULL,
    misses integer NOT NULL,
    only_job bigint,
    since timestamp with time zone NOT NULL,
    missed_at timestamp with time zone NOT NULL,
    missed_late boolean DEFAULT false NOT NULL,
    last_error text,
    retry_at timestamp with time zone,
    held_since timestamp with time zone,
    alone boolean DEFAULT false NOT NULL,
    waits_until timestamp with time zone,
    probes integer DEFAULT 0 NOT NULL,
    next_probe_at timestamp with time zone
);

COMMENT ON TABLE sluice.tenant_health IS 'Private: each tenant''s misses on a worker, and its hold. Read sluice.held_tenants.';

CREATE FUNCTION sluice.count_tenants_miss(t sluice.tenant_health, miss jsonb, at timestamp with time zone, began timestamp with time zone, may_hold boolean, alone boolean) RETURNS sluice.tenant_health
    LANGUAGE plpgsql
    AS $$
declare
    was_next timestamptz := t.next_probe_at;
begin
    if t.worker is null then
        select miss ->> 'worker', miss ->> 'tenant', 0, miss -> 'job', 0, false into t.worker, t.tenant, t.misses, t.only_job, t.probes, t.alone;
    end if;
    t.misses := least(t.misses + 1, 5);
    t.only_job := case when t.only_job = (miss -> 'job')::bigint then t.only_job end;
    t.since := least(t.since, at);
    t.missed_at := at;
    t.missed_late := miss ? 'late';
    t.last_error := miss ->> 'error';
    t.retry_at := greatest(t.retry_at, at + (miss -> 'retry_after')::bigint * interval '1 microsecond');

    if t.held_since is null and t.misses = 5 and may_hold then
        t.held_since := clock_timestamp();
        t.next_probe_at := t.held_since + interval '1 second';
        t.alone := alone;
    elsif began > t.held_since then
        t.probes := least(t.probes + 1, 4);
        t.next_probe_at := statement_timestamp() + least(2 ^ t.probes, 15) * interval '1 second';
    end if;
    if t.held_since is not null then
        t.next_probe_at := greatest(t.next_probe_at, t.retry_at);
        t.waits_until := t.held_since + (miss -> 'wait')::bigint * interval '1 microsecond';
    end if;

    insert into sluice.tenant_health values (t.*) on conflict (worker, tenant) do update
    set (misses, only_job, since, missed_at, missed_late, last_error, retry_at, held_since, alone, waits_until, probes, next_probe_at)
      = (t.misses, t.only_job, t.since, t.missed_at, t.missed_late, t.last_error, t.retry_at, t.held_since, t.alone, t.waits_until, t.probes, t.next_probe_at);
    if t.waits_until <= now() then
        perform sluice.hold_tenant(t, null);
    elsif t.next_probe_at is distinct from was_next then
        perform sluice.hold_tenant(t, case when sluice.may_be_the_job(t, miss) then now() else least(t.next_probe_at, t.waits_until) end);
    end if;
    return t;
end $$;

CREATE FUNCTION sluice.count_under_way(ids bigint[], by_worker boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    uncounted bigint[] := array(select distinct j.id from (select j.id, j as job from sluice.job j where j.id = any(ids) offset 0) j, sluice.uncounted_needs(j.job, by_worker));
    locked    bigint[] := array(select j.id from sluice.job j where j.id = any(uncounted) for no key update skip locked);
begin
    -- No cursor passes infinity, so the next start hears of these however late they commit.
    with need as materialized (
        select j.id, n.* from (select j.id, j as job from sluice.job j where j.id = any(locked) offset 0) j, sluice.uncounted_needs(j.job, by_worker) n),
    changed as (insert into sluice.limit_change (at, name, key, used) select 'infinity', n.name, n.key, sum(n.cost) from need n group by 2, 3)
    update sluice.job j set slot = 'taken', holding = coalesce(case when j.slot = 'taken' then j.holding end, '[]') || (r.rooms -> j.id::text)
    from (select jsonb_object_agg(g.id, g.room) as rooms from (select n.id, jsonb_agg(to_jsonb(n) - 'id') as room from need n group by 1) g) r
    where j.id = any(array(select n.id from need n));
    return array(select unnest(uncounted) except select unnest(locked));
end $$;

CREATE FUNCTION sluice.count_unmarked(c sluice.capability) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    locked bigint[];
begin
    if c.unmarked = '{}' then
        return c.unmarked;
    end if;
    select k.unmarked into locked from sluice.capability k where k.name = c.name for no key update skip locked;
    if not found then
        return c.unmarked;
    end if;
    locked := sluice.count_under_way(locked, by_worker => false);
    update sluice.capability k set unmarked = locked where k.name = c.name and k.unmarked <> locked;
    return locked;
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

CREATE FUNCTION sluice.declare(declarer_id bigint, node_name text, offers jsonb, capabilities jsonb, retention jsonb, schedules jsonb, limits jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_variable
declare
    is_node boolean := offers -> 0 ->> 'backend' is distinct from sluice.pull_backend();
    added   sluice.declaration[];
begin
    if not is_node and not offers @? '$[*].limit' and schedules = '[]' then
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
            union select 'limit', l.key, 'limit', l.value from jsonb_each(limits) l
            union select 'retention', r.state, 'period', retention -> r.state from sluice.retention r where is_node
            union select 'schedule', s ->> 'name', s ->> 'tenant', case when not is_node then s end from jsonb_array_elements(schedules) s) d
        on conflict do nothing returning x)
    select array_agg(i.x) into added from inserted i;
    perform sluice.enforce(added);
    return declarer_id;
end $_$;

CREATE FUNCTION sluice.define_schedule(name text, capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, cron text DEFAULT NULL::text, every interval DEFAULT NULL::interval, at timestamp with time zone DEFAULT NULL::timestamp with time zone, zone text DEFAULT 'UTC'::text, misfire text DEFAULT 'once'::text, overlap text DEFAULT 'allow'::text, condition text DEFAULT NULL::text, group_key text DEFAULT NULL::text, priority integer DEFAULT 2, start_at timestamp with time zone DEFAULT NULL::timestamp with time zone, end_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_fires bigint DEFAULT NULL::bigint, except_on date[] DEFAULT NULL::date[], order_key text DEFAULT NULL::text, period text DEFAULT NULL::text, hours text DEFAULT NULL::text, weekdays text[] DEFAULT NULL::text[], calendars jsonb DEFAULT NULL::jsonb, compat text DEFAULT NULL::text, missing_hour text DEFAULT NULL::text, limits jsonb DEFAULT NULL::jsonb, tags jsonb DEFAULT NULL::jsonb, succeed_within interval DEFAULT NULL::interval, on_miss text DEFAULT NULL::text, timeout interval DEFAULT NULL::interval) RETURNS void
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
    s.limits := sluice.read_limits(limits);
    s.tags := sluice.read_tags(tags);
    select succeed_within, on_miss, timeout into s.succeed_within, s.on_miss, s.timeout;
    perform sluice.check_schedule(s), sluice.check_costs(s.limits);
    -- A day is 24 hours here, whatever the session's zone.
    s.every := make_interval(secs => extract(epoch from s.every));
    s.succeed_within := make_interval(secs => extract(epoch from s.succeed_within));
    s.timeout := make_interval(secs => extract(epoch from s.timeout));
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
        cron, every, at, zone, start_at, end_at, max_fires, except_on, rules, plan_after, next_fire_at, limits, tags, succeed_within, on_miss, timeout)
    values (
        s.tenant, s.name, s.capability, s.input, s.priority, s.group_key, s.misfire, s.overlap, s.order_key, s.condition,
        s.cron, s.every, s.at, s.zone, s.start_at, s.end_at, s.max_fires, s.except_on, s.rules, s.plan_after, s.next_fire_at, s.limits, s.tags,
        s.succeed_within, s.on_miss, s.timeout)
    on conflict on constraint timetable_tenant_name_key do update
    set version = t.version + 1, capability = s.capability, input = s.input, priority = s.priority, group_key = s.group_key,
        misfire = s.misfire, overlap = s.overlap, order_key = s.order_key, condition = s.condition, limits = s.limits, tags = s.tags,
        succeed_within = s.succeed_within, on_miss = s.on_miss, timeout = s.timeout,
        retry_at = null, declared_at = null, retired = false,
        quartz_job = case when t.capability = s.capability then t.quartz_job end
    returning t.* into was;
    if s.succeed_within is null then
        delete from sluice.watched_slot w where w.schedule_id = was.id;
    else
        update sluice.watched_slot w set due_at = w.slot + s.succeed_within
        where w.schedule_id = was.id and w.raised_at is null and w.due_at <> w.slot + s.succeed_within;
    end if;

    if (was.cron, was.every, was.at, was.zone, was.start_at, nullif(was.rules - '{calendars,compat}'::text[], '{}'))
        is distinct from (s.cron, s.every, s.at, s.zone, s.start_at, nullif(s.rules - '{calendars,compat}'::text[], '{}')) then
        -- A new timing starts afresh, though never before a slot that has fired.
        perform sluice.keep_former_timing(was);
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
        s.paused_after := was.paused_after;
        s.plan_after := greatest(was.last_fire_at, least(s.plan_after,
            case when was.state = 'active' then coalesce(was.next_fire_at - interval '1 microsecond', was.plan_after) end));
        s.next_fire_at := null;
    else
        return;
    end if;
    update sluice.timetable t
    set cron = s.cron, every = s.every, at = s.at, zone = s.zone, start_at = s.start_at, end_at = s.end_at,
        max_fires = s.max_fires, except_on = s.except_on, rules = s.rules, timed_from = s.timed_from, fired = s.fired,
        plan_after = s.plan_after, next_fire_at = s.next_fire_at, paused_after = s.paused_after, reason = null, asks = 0, failures = 0,
        state = case when s.fired >= s.max_fires then 'done' else 'active' end
    where t.id = was.id;
end $$;

COMMENT ON FUNCTION sluice.define_schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text, period text, hours text, weekdays text[], calendars jsonb, compat text, missing_hour text, limits jsonb, tags jsonb, succeed_within interval, on_miss text, timeout interval) IS 'Creates or replaces a schedule, with any kind of timing.';

CREATE FUNCTION sluice.delete_jobs(ids bigint[], room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.forget_faults(ids), sluice.unwatch_jobs(ids);
    with deleted as (delete from sluice.history h where h.id = any(ids) returning h.id, h.tenant, h.capability, h.start_by, h.debounce_key),
    deadlines as (
        delete from sluice.start_deadline d
        where d.ctid = any(array(select (select s.ctid from sluice.start_deadline s where (s.start_by, s.job_id) = (j.start_by, j.id))
                                 from deleted j where j.start_by is not null)))
    delete from sluice.debounce d
    where d.ctid = any(array(
        select (select k.ctid from sluice.debounce k
                where k.hash = sluice.key_hash(j.tenant, j.capability, j.debounce_key) and k.job_id = j.id for update skip locked)
        from deleted j where j.debounce_key is not null));
    return sluice.delete_remains(ids, room);
end $$;

CREATE FUNCTION sluice.delete_journals(ids bigint[], room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    steps    tid[] := array(select s.ctid from sluice.step s where s.job_id = any(ids) limit room);
    signals  tid[] := array(select s.ctid from sluice.sent_signal s where s.job_id = any(ids) limit room);
    children tid[] := array(select c.ctid from sluice.child c where c.parent = any(ids) limit room);
    entries  tid[] := array(select e.ctid from sluice.log_entry e where e.job_id = any(ids) limit room);
begin
    delete from sluice.progress p where p.job_id = any(ids);
    delete from sluice.undo u where u.job_id = any(ids);
    delete from sluice.quartz_firing f where f.job_id = any(ids);
    delete from sluice.checkpoint c where c.job_id = any(ids);
    delete from sluice.joining w where w.parent = any(ids);
    delete from sluice.step s where s.ctid = any(steps);
    delete from sluice.sent_signal s where s.ctid = any(signals);
    delete from sluice.child c where c.ctid = any(children);
    delete from sluice.log_entry e where e.ctid = any(entries);
    return greatest(cardinality(steps), cardinality(signals), cardinality(children), cardinality(entries));
end $$;

CREATE FUNCTION sluice.delete_leftovers() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    page constant integer := 4 * sluice.page_size();
    ids  constant bigint[] := array(select b.job_id from sluice.purge_backlog b where b.deleted order by b.job_id limit page);
begin
    perform sluice.delete_remains(ids, page) where ids <> '{}';
    return ids <> '{}';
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
    events     tid[] := array(select e.ctid from sluice.event e where e.job_id = any(ids) limit room);
    reports    tid[] := array(select r.ctid from sluice.outside_report r where r.job_id = any(ids) limit room);
    keys       tid[] := array(select m.ctid from sluice.merged_key m where m.job_id = any(ids) limit room);
    links      tid[] := array(select d.ctid from sluice.dependency d where d.child = any(ids) limit room / 2 for update);
    dependants tid[] := array(select d.ctid from sluice.dependency d where d.parent = any(ids) limit room for update);
    kept       integer := sluice.delete_journals(ids, room);
    parents    bigint[];
begin
    delete from sluice.event e where e.ctid = any(events);
    delete from sluice.outside_report r where r.ctid = any(reports);
    delete from sluice.merged_key m where m.ctid = any(keys);
    perform sluice.delete_links(dependants) where dependants <> '{}';
    if links <> '{}' then
        parents := sluice.delete_links(links);
        insert into sluice.purge_backlog select false, unnest(sluice.expired(parents)) on conflict do nothing;
    end if;
    if room in (cardinality(events), cardinality(reports), cardinality(keys), cardinality(dependants), kept, 2 * cardinality(links)) then
        insert into sluice.purge_backlog select true, unnest(ids) on conflict do nothing;
    else
        delete from sluice.purge_backlog b where b.deleted and b.job_id = any(ids);
    end if;
    return cardinality(events) + cardinality(reports) + cardinality(keys) + cardinality(dependants) + kept + cardinality(links);
end $$;

CREATE FUNCTION sluice.delete_spent_triggers(scheduler_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.delete_triggers(scheduler_name, array(
        select t.ctid from (select k.ctid, k.job_group, k.job_name from sluice.quartz_trigger k
                            where k.spent_at < now() - interval '1 minute' and k.scheduler || '' = scheduler_name
                            limit 4 * sluice.page_size() for update skip locked) t
        cross join lateral (select from sluice.quartz_job_detail d
                            where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, t.job_group, t.job_name) for update skip locked) d));
end $$;

CREATE FUNCTION sluice.delete_triggers(scheduler_name text, addresses tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    groups text[];
    names  text[];
begin
    with deleted as (delete from sluice.quartz_trigger t where t.ctid = any(addresses) returning t.job_group, t.job_name)
    select array_agg(d.job_group), array_agg(d.job_name) into groups, names from (select distinct * from deleted) d;
    delete from sluice.quartz_job_detail d
    where d.ctid = any(array(
        select (select k.ctid from sluice.quartz_job_detail k
                where (k.scheduler, k.job_group, k.job_name) = (scheduler_name, u.job_group, u.job_name) and not k.durable
                  and not exists (select from sluice.quartz_trigger t
                                  where (t.job_name, t.job_group, t.scheduler) = (k.job_name, k.job_group, k.scheduler) offset 0))
        from unnest(groups, names) u (job_group, job_name)));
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

CREATE FUNCTION sluice.dismiss_slots(name text, since timestamp with time zone, until timestamp with time zone, tenant text DEFAULT 'default'::text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "TimeZone" TO 'UTC'
    AS $$
declare
    s     constant sluice.timetable := sluice.schedule_of_span(name, tenant, since, until, true);
    total bigint;
begin
    with summed as (
        delete from sluice.gap g
        where g.schedule_id = s.id and g.step is null and g.since >= dismiss_slots.since and g.until <= dismiss_slots.until returning g.slots),
    -- A slot that has yet to fire stays, or it would be raised again.
    unwatched as (
        delete from sluice.watched_slot w
        where w.schedule_id = s.id and w.slot between dismiss_slots.since and dismiss_slots.until and w.slot is distinct from s.next_fire_at
          and (w.job_id is null or w.raised_at is not null)
        returning w.job_id)
    select (select coalesce(sum(coalesce(g.slots, 1)), 0) from summed g) + (select count(w.job_id) from unwatched w) into total;
    total := total + sluice.close_gaps(s.id, since, until);
    perform sluice.record_act('dismiss_slots', 'schedule', s.name, s.tenant, jsonb_build_object('since', since, 'until', until, 'slots', total))
    where total > 0;
    return total;
end $$;

COMMENT ON FUNCTION sluice.dismiss_slots(name text, since timestamp with time zone, until timestamp with time zone, tenant text) IS 'Forgets a schedule''s missed and late slots from since to until, both included. Returns how many.';

CREATE FUNCTION sluice.divert(worker_name text, INOUT after jsonb, OUT moved integer) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
begin
    moved := 0;
    if jsonb_typeof(after) is distinct from 'object' then
        select q.after, q.moved into after, moved from sluice.divert_queue(worker_name, after) q;
    end if;
    if jsonb_typeof(after) is distinct from 'array' then
        select l.after, divert.moved + l.moved into after, moved from sluice.divert_lines(worker_name, after) l;
    end if;
end $$;

CREATE FUNCTION sluice.divert_lines(worker_name text, INOUT after jsonb, OUT moved integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    tenants text[] := sluice.diverted_tenants(worker_name);
    ids     bigint[];
begin
    select array_agg(p.job_id) filter (where p.key = any(tenants)), jsonb_agg(jsonb_build_object('tenant', p.key, 'place', p.place::text)) -> 999
    into ids, after
    from (select * from sluice.limit_line l
          where l.name = sluice.tenants_of(worker_name) and (l.key, l.place) > (coalesce(after ->> 'tenant', ''), coalesce((after ->> 'place')::numeric, 0))
          order by l.key, l.place limit 1000) p;
    ids := array(select j.id from sluice.job j where j.id = any(ids) and j.hold = 'room' and sluice.may_leave(j, worker_name) for no key update skip locked);
    perform sluice.leave_worker(ids);
    moved := cardinality(ids);
end $$;

CREATE FUNCTION sluice.divert_queue(worker_name text, INOUT after jsonb, OUT moved integer) RETURNS record
    LANGUAGE plpgsql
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
        cross join lateral (select sluice.may_leave(j, worker_name) as leaves offset 0) m
        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' and (m.leaves or j.slot is not null)
          and not exists (select from sluice.health h where h.worker = worker_name and h.probe_job = j.id)
        for no key update of j skip locked) j;
    perform sluice.leave_worker(leaving), sluice.issue(array(select unnest(ids) except select unnest(leaving)), worker_name);
    moved := cardinality(ids);
end $$;

CREATE FUNCTION sluice.diverted_tenants(worker_name text) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select t.tenant from (select k.tenant from sluice.tenant_health k
                              where k.worker = worker_name and k.held_since is not null order by k.held_since desc limit 1000) t
        where sluice.holds_tenant(worker_name, t.tenant));
end $$;

CREATE FUNCTION sluice.doubled_children(job bigint, number integer, names text[]) RETURNS SETOF bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return query
    select c.child from sluice.child c
    where c.parent = job and c.journal = number and c.step = any(names)
      and exists (select from sluice.any_job j where j.id = c.child and j.key is null offset 0);
end $$;

CREATE FUNCTION sluice.drop_fired_imports(scheduler_name text, refused text[]) RETURNS text[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    addresses tid[];
    names     text[];
begin
    select array_agg(t.ctid), array_agg(t.trigger_group || '.' || t.trigger_name) into addresses, names
    from (select t.ctid, t.trigger_group, t.trigger_name from sluice.quartz_trigger t
          join sluice.quartz_import i on (i.scheduler, i.kind, i.item_group, i.item_name, i.tenant) = (t.scheduler, 'trigger', t.trigger_group, t.trigger_name, '')
          where t.scheduler = scheduler_name and t.state = 'waiting' and t.next_fire_time < 1000 * extract(epoch from now())::bigint
            and t.kind = 'SIMPLE' and t.repeat_count = 0 and i.seen_at < now() and i.digest = md5(t::text)
            and t.trigger_group || '.' || t.trigger_name <> all(refused)
          for update of t) t;
    perform sluice.delete_triggers(scheduler_name, addresses);
    return names;
end $$;

CREATE FUNCTION sluice.drop_kept(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with gone as (delete from sluice.limit_kept k where k.job_id = any(ids) returning k.name, k.key)
    insert into sluice.limit_change (name, key) select distinct g.name, g.key from gone g;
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

CREATE FUNCTION sluice.dropped_line(dropped bigint) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN (('['::text || (dropped)::text) || CASE dropped WHEN 1 THEN ' line dropped]'::text ELSE ' lines dropped]'::text END);

CREATE FUNCTION sluice.due_keys(since timestamp with time zone, moment timestamp with time zone, page integer) RETURNS TABLE(name text, key text, head numeric, in_turns boolean)
    LANGUAGE sql STABLE
    AS $$
    select s.name, s.key, s.head,
           case when s.name = 'sluice:capability' and s.head is not null
                then (select c.limited from sluice.capability c where c.name = s.key) is true
                     and not exists (select from sluice.paused_capability p where p.name = s.key offset 0) else false end
    from sluice.limit_state s where s.look_at between since and moment order by s.look_at limit page
$$;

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

CREATE FUNCTION sluice.duration_class(took interval) RETURNS smallint
    LANGUAGE sql IMMUTABLE
    RETURN (floor(((20)::double precision * ln(GREATEST((date_part('epoch'::text, took) * ('1000000'::numeric)::double precision), (1)::double precision)))))::smallint;

CREATE FUNCTION sluice.emit(token text, data jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform sluice.append_entry(sluice.hold_attempt(token, alone => false), 'message', null,
                                sluice.redact(sluice.check_message(coalesce(data, 'null')), token)::text);
end $$;

COMMENT ON FUNCTION sluice.emit(token text, data jsonb) IS 'Stores a message of the current attempt, for whoever watches its job.';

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

CREATE FUNCTION sluice.end_firings(scheduler_name text, ids bigint[], attempts integer[], errors text[], outputs jsonb, instructions text[], data bytea[]) RETURNS bigint[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    busy      bigint[];
    ended     bigint[];
    returned  bigint[];
    current   bigint[];
    successes bigint[];
    tickets   bigint[];
    doomed    tid[];
    unusual   integer[];
    place     integer;
    firing    sluice.quartz_firing;
begin
    with given as materialized (
        select u.id, u.place::integer, u.instruction, u.error, j.ticket, t.ctid as address, t.spent, j.current,
               (j.found or not exists (select from sluice.job k where k.id = u.id offset 0))
               and (u.instruction is null or u.instruction = 'hand_back' or t.ctid is not null
                    or not exists (select from sluice.quartz_trigger k
                                   where (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, f.trigger_group, f.trigger_name) offset 0))
               and (t.ctid is null or u.instruction not like 'delete%' or d.found
                    or (select k.durable from sluice.quartz_job_detail k where (k.scheduler, k.job_group, k.job_name) = (scheduler_name, t.job_group, t.job_name)))
               and case when data[u.place] is not null or u.instruction like 'all%'
                        then sluice.lock_quartz_job(scheduler_name, f.job_group, f.job_name, u.instruction like 'all%' is true) else true end as locked
        from unnest(ids, attempts, errors, instructions) with ordinality u (id, attempt, error, instruction, place)
        cross join lateral (select k.stage, k.scheduler, k.job_group, k.job_name, (k.trigger).trigger_group, (k.trigger).trigger_name
                            from sluice.quartz_firing k where k.job_id = u.id and k.attempt = u.attempt offset 0 for update) f
        -- A replay counts every attempt before it as a miss.
        left join lateral (select true as found, k.ticket, k.ended_as is null and k.attempts = u.attempt and k.misses < k.attempts as current
                           from sluice.job k where k.id = u.id for no key update skip locked) j on true
        left join lateral (select k.ctid, k.job_group, k.job_name, k.next_fire_time is null as spent from sluice.quartz_trigger k
                           where u.instruction <> 'hand_back'
                             and (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, f.trigger_group, f.trigger_name)
                           for update skip locked) t on true
        left join lateral (select true as found from sluice.quartz_job_detail k
                           where u.instruction like 'delete%' and (k.scheduler, k.job_group, k.job_name) = (scheduler_name, t.job_group, t.job_name)
                             and not k.durable for update skip locked) d on true
        where f.stage <> 'ended' and f.scheduler = scheduler_name),
    judged as (select g.*, g.locked and g.instruction is distinct from 'hand_back' as ends from given g)
    select coalesce(array_agg(g.id) filter (where g.locked is not true), '{}'), array_agg(g.id) filter (where g.ends),
           array_agg(g.id) filter (where g.locked and not g.ends), array_agg(g.id) filter (where g.ends and g.current),
           array_agg(g.id) filter (where g.ends and g.current and g.error is null),
           array_agg(g.ticket) filter (where g.ends and g.current and g.error is null),
           array_agg(g.address) filter (where g.ends and (g.instruction = 'delete' or g.instruction = 'delete_if_spent' and g.spent)),
           array_agg(g.place order by g.place) filter (where g.ends and (data[g.place] is not null or g.instruction not like 'delete%'))
    into busy, ended, returned, current, successes, tickets, doomed, unusual from judged g;

    if doomed is not null then
        perform sluice.delete_triggers(scheduler_name, doomed);
    end if;
    foreach place in array coalesce(unusual, '{}') loop
        select * into firing from sluice.quartz_firing k where k.job_id = ids[place];
        if data[place] is not null then
            update sluice.quartz_job_detail d set job_data = data[place]
            where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, firing.job_group, firing.job_name);
        end if;
        if instructions[place] in ('complete', 'error') then
            update sluice.quartz_trigger t
            set state = instructions[place], spent_at = case when instructions[place] = 'complete' and t.next_fire_time is null then now() end
            where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, (firing.trigger).trigger_group, (firing.trigger).trigger_name);
        elsif instructions[place] like 'all%' then
            update sluice.quartz_trigger t
            set state = substr(instructions[place], 5), spent_at = case when instructions[place] = 'all_complete' and t.next_fire_time is null then now() end
            where (t.job_name, t.job_group, t.scheduler) = (firing.job_name, firing.job_group, scheduler_name);
        end if;
    end loop;

    if returned is not null then
        update sluice.quartz_firing f set stage = 'waiting' where f.job_id = any(returned);
        perform sluice.interrupt(array(select j.id from sluice.job j where j.id = any(returned) and j.state = 'running'),
                                 'its JVM handed it back before it began', null);
    end if;
    successes := case when successes is null then '{}' else sluice.succeed(successes, tickets, outputs) end;
    delete from sluice.quartz_firing f where f.job_id = any(successes);
    if cardinality(successes) < cardinality(ended) then
        perform sluice.finish(array_agg(u.id), 'faulted', coalesce(u.error, 'it ran to its end, but its JVM had been given up for dead by then'))
        from unnest(ids, errors) u (id, error) where u.id = any(current) and u.id <> all(successes) group by u.error;
        update sluice.quartz_firing f set stage = 'ended' where f.job_id = any(ended);
    end if;
    return busy;
end $$;

COMMENT ON FUNCTION sluice.end_firings(scheduler_name text, ids bigint[], attempts integer[], errors text[], outputs jsonb, instructions text[], data bytea[]) IS 'Private: records how the runs of a Quartz scheduler ended.';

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
    select j.tenant, j.schedule, j.capability, (j.firing -> 'job')::bigint as quartz_job into run from sluice.any_job j where j.id = a.job;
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
        -- A job store may have adopted the job during this run.
        update sluice.quartz_job_detail d set job_data = sluice.quartz_data(typed_data)
        from sluice.quartz_job q
        where q.id = run.quartz_job and q.persists and run.capability = sluice.quartz_capability(q.scheduler)
          and (d.scheduler, d.job_group, d.job_name) = (q.scheduler, q.job_group, q.job_name);
    end if;
    return true;
end $$;

CREATE TABLE sluice.declaration (
    declarer bigint NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    setting text NOT NULL,
    value jsonb,
    pending boolean DEFAULT false NOT NULL,
    CONSTRAINT declaration_kind_check CHECK ((kind = ANY (ARRAY['capability'::text, 'worker'::text, 'retention'::text, 'schedule'::text, 'limit'::text])))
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
        perform sluice.enforce_limit(subject.name) where subject.kind = 'limit';
    end loop;
    -- See sluice.put_pulled_schedules.
    update sluice.declaration x set pending = true from unnest(changed) c
    where c.kind = 'schedule' and (x.kind, x.name, x.setting) = (c.kind, c.name, c.setting) and x.value is not null and c.value is not null;
    perform sluice.enforce_retention() where exists (select from unnest(changed) c where c.kind = 'retention');
    perform sluice.change_catalogue(), sluice.wake('held', false) where exists (select from unnest(changed) c where c.kind in ('capability', 'worker'));
end $$;

CREATE FUNCTION sluice.enforce_capability(capability_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    l       record;
    bound   boolean;
    -- Whether the work under way is counted already, in all that is now bounded.
    counted boolean;
begin
    perform sluice.note_change('sluice:capability', c.name) from sluice.capability c where c.name = capability_name and c.limited;
    if not exists (select from sluice.declaration x where (x.kind, x.name) = ('capability', capability_name)) then
        delete from sluice.limit_turn t where t.ctid = any(array(select k.ctid from sluice.limit_turn k where k.capability = capability_name for update skip locked));
        delete from sluice.capability c where c.name = capability_name;
        return;
    end if;
    select * into l from sluice.strictest('capability', capability_name);
    bound := l.fair or coalesce(l.concurrency, l.per_tenant, l.rate) is not null;
    insert into sluice.capability (name) values (capability_name) on conflict do nothing;
    select c.limited and (c.per_tenant is not null or l.per_tenant is null) into counted from sluice.capability c where c.name = capability_name;
    update sluice.capability c
    set policy = sluice.latest(c.name, 'policy'), on_fault = sluice.latest(c.name, 'on_fault') #>> '{}',
        strategy = sluice.latest(c.name, 'strategy') #>> '{}', overflow = coalesce(sluice.latest(c.name, 'overflow')::boolean, false),
        concurrency = l.concurrency, per_tenant = l.per_tenant, rate = l.rate, rate_period = l.rate_period, fair = l.fair,
        adopted_to = case when not bound then null when counted then c.adopted_to else 0 end,
        counted_to = case when counted then c.counted_to else 0 end, unmarked = case when c.limited then c.unmarked else '{}' end
    where c.name = capability_name;
end $$;

CREATE FUNCTION sluice.enforce_limit(limit_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.put_rule(limit_name, null, 'declared', coalesce(l.concurrency, d.unbound), l.rate, l.rate_period)
    from sluice.strictest('limit', limit_name) l, (select min(0) as unbound from sluice.declaration x where (x.kind, x.name) = ('limit', limit_name)) d;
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
    if coalesce(l.concurrency, l.rate) is not null and not exists (select from sluice.declared_limit k where k.worker = worker_name) then
        perform sluice.count_on_worker(worker_name);
    end if;
    perform sluice.put_rule('sluice:worker', worker_name, 'key', l.concurrency, l.rate, l.rate_period);
end $$;

CREATE FUNCTION sluice.enqueue(capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT 2, group_key text DEFAULT NULL::text, order_key text DEFAULT NULL::text, after bigint[] DEFAULT NULL::bigint[], limits jsonb DEFAULT NULL::jsonb, tags jsonb DEFAULT NULL::jsonb) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return (sluice.add_request((capability, input, tenant, key, run_at, priority, group_key, order_key, after,
                                null, null, null, null, null, null, null, null,
                                case when limits is not null then sluice.read_limits(limits) end,
                                case when tags is not null then sluice.read_tags(tags) end)::sluice.job_request)).job_id;
end $$;

COMMENT ON FUNCTION sluice.enqueue(capability text, input jsonb, tenant text, key text, run_at timestamp with time zone, priority integer, group_key text, order_key text, after bigint[], limits jsonb, tags jsonb) IS 'Adds a job, or finds the one that has its key, and returns its id. A null argument stands for its default.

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

CREATE FUNCTION sluice.erase(tenant text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
#variable_conflict use_variable
declare
    begun boolean;
begin
    tenant := sluice.check_name('tenant', tenant);
    perform pg_advisory_xact_lock(1397511526, hashtext(tenant));
    if exists (select from sluice.declaration x where x.kind = 'schedule' and x.setting = tenant) then
        perform from sluice.catalogue for no key update;
        delete from sluice.declaration x where x.kind = 'schedule' and x.setting = tenant;
    end if;
    -- This waits for any firing under way.
    delete from sluice.timetable t where t.tenant = tenant;
    delete from sluice.former_timing f where f.tenant = tenant;
    delete from sluice.quartz_job q where q.tenant = tenant;
    delete from sluice.quartz_import q where q.tenant = tenant;

    insert into sluice.erasure as e (tenant, act, last_job) values (tenant, 0, coalesce(pg_sequence_last_value('sluice.job_id_seq'), 0))
    on conflict on constraint erasure_pkey do update set last_job = excluded.last_job, stage = 'live', after_id = 0
    returning e.act = 0 into begun;
    if begun then
        perform sluice.record_act('erase', 'tenant', tenant, tenant);
        update sluice.erasure e set act = currval('sluice.act_id_seq') where e.tenant = tenant;
    end if;
    return begun;
end $$;

COMMENT ON FUNCTION sluice.erase(tenant text) IS 'Has the nodes cancel a tenant''s jobs and delete all that is kept of it. Returns false if they are doing so already, and then adds what has come since.';

CREATE FUNCTION sluice.erase_history_page(INOUT e sluice.erasure, OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    page constant integer := 4 * sluice.page_size();
    seen bigint[] := array(select h.id from sluice.history h
                           where (h.tenant, h.id) > (e.tenant, e.after_id) and h.tenant <= e.tenant order by h.tenant, h.id limit page);
    ids  bigint[] := sluice.first_that_fit(seen, page);
begin
    more := cardinality(seen) = page or ids <> seen;
    if ids = '{}' then
        return;
    end if;
    e.after_id := ids[cardinality(ids)];
    ids := array(select h.id from sluice.history h where h.id = any(ids) and sluice.erasure_takes(e, h.id, h.fault_of));
    if ids = '{}' then
        return;
    end if;
    e.seen := 'jobs';
    ids := sluice.lock_unkept(ids);
    ids := array(select i from unnest(ids) i where not exists (
        select from sluice.dependency d
        where d.parent = i and d.status in ('new', 'waiting') and exists (select from sluice.job c where c.id = d.child and c.ended_as is null offset 0)));
    perform sluice.delete_jobs(ids, 2 * page);
    e.jobs := e.jobs + cardinality(ids);
end $$;

CREATE FUNCTION sluice.erase_live_page(INOUT e sluice.erasure, OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    reach   constant integer := 40 * sluice.page_size();
    seen    integer;
    last_id bigint;
    ids     bigint[];
    open    bigint[];
begin
    select count(*), max(j.id), array_agg(j.id) filter (where j.tenant = e.tenant and sluice.erasure_takes(e, j.id, j.fault_of)) into seen, last_id, ids
    from (select j.id, j.tenant, j.fault_of from sluice.job j where j.id > e.after_id order by j.id limit reach) j;
    more := seen = reach or cardinality(ids) > sluice.page_size() is true;
    ids := ids[:sluice.page_size()];
    e.after_id := coalesce(ids[sluice.page_size()], last_id, 0);
    if ids is null then
        return;
    end if;
    e.seen := 'jobs';
    open := array(select j.id from sluice.job j where j.id = any(ids) and j.ended_as is null for no key update skip locked);
    if open <> '{}' then
        perform sluice.stop(open, 'erased: its tenant is being erased');
        perform sluice.cascade_cancel(open);
        e.stopped_at := now();
    end if;
    perform sluice.archive_page();
end $$;

CREATE FUNCTION sluice.erase_page() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '250ms'
    AS $$
declare
    e sluice.erasure;
begin
    -- One that is due far ahead was dated by a clock that has since gone back.
    select * into e from sluice.erasure k where k.due_at not between now() and now() + interval '1 minute' order by k.due_at limit 1 for update skip locked;
    if not found then
        return false;
    end if;
    begin
        e := sluice.advance_erasure(e);
    exception when lock_not_available or deadlock_detected then
        select now() + interval '1 second', 'an open transaction' into e.due_at, e.waits_for;
    end;
    if e.stage is null then
        delete from sluice.erasure k where k.tenant = e.tenant;
        update sluice.act a set detail = jsonb_build_object('jobs', e.jobs, 'finished_at', clock_timestamp()) where a.id = e.act;
    else
        update sluice.erasure k
        set (due_at, stage, after_id, seen, waits_for, stopped_at, jobs)
          = (e.due_at, e.stage, e.after_id, e.seen, e.waits_for, e.stopped_at, e.jobs)
        where k.tenant = e.tenant;
    end if;
    return true;
end $$;

COMMENT ON FUNCTION sluice.erase_page() IS 'Private: does a page of an erasure, and says whether there may be more.';

CREATE FUNCTION sluice.erase_rows(relation text, condition text, tenant_name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
declare
    page    constant integer := 4 * sluice.page_size();
    deleted integer;
begin
    execute format('delete from sluice.%1$I where ctid = any(array(select r.ctid from sluice.%1$I r where %2$s limit %3$s for update))', relation, condition, page)
    using tenant_name;
    get diagnostics deleted = row_count;
    return deleted = page;
end $_$;

CREATE FUNCTION sluice.erase_traces(tenant_name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
declare
    own  constant text := 'sluice.owns_limit_key(r.name, r.key, $1)';
    -- Another tenant's jobs may have named the key.
    idle constant text := own || ' and not exists (select from sluice.limit_state s where (s.name, s.key) = (r.name, r.key) and (s.in_use > 0 or s.head is not null))'
                              || ' and not exists (select from sluice.limit_line w where (w.name, w.key) = (r.name, r.key))';
    -- An act since the request stays if its job does, or any of the tenant's for an act on none.
    past constant text := 'r.id < (select e.act from sluice.erasure e where e.tenant = $1)'
                              || ' or not exists (select from sluice.any_job j where j.tenant = $1 and j.id >= coalesce(r.job_id, 0) and j.id <= coalesce(r.job_id, j.id))';
    t    record;
begin
    -- Its counts of faults have come to 0, and go when they are folded.
    perform sluice.fold_tallies();
    if exists (select from sluice.fault_counts(tenant_name) f where f.jobs = 0) then
        return true;
    end if;
    -- The first is the release pass's lock, which guards the capabilities' turns.
    perform pg_advisory_xact_lock(1397511491, 1);
    perform sluice.lock_limits(wait => true);
    if sluice.take_changes(clock_timestamp()) >= 8 * sluice.page_size() then
        return true;
    end if;
    for t in
        select * from (values
            ('act', 'r.tenant = $1 and r.kind <> ''tenant'' and (' || past || ')'),
            ('act', 'r.kind = ''limit'' and sluice.owns_limit_key(r.subject, r.detail ->> ''key'', $1)'),
            ('notice', 'r.tenant = $1 and not exists (select from sluice.any_job j where j.id = r.job_id offset 0)'),
            ('line_bookmark', 'r.tenant = $1'), ('tenant_health', 'r.tenant = $1'),
            ('limit_rule', own), ('limit_pause', own), ('limit_spend', idle), ('limit_state', idle), ('limit_change', idle)) v (relation, condition)
    loop
        if sluice.erase_rows(t.relation, t.condition, tenant_name) then
            return true;
        end if;
    end loop;
    perform sluice.note_change(s.name, s.key) from sluice.limit_state s where s.head is not null and sluice.owns_limit_key(s.name, s.key, tenant_name);
    update sluice.limit_turn k set last_tenant = '' where k.last_tenant = tenant_name;
    -- An error from before schema 14 may be any tenant's.
    update sluice.health h set last_error = 'erased', erred_for = '' where h.last_error is not null and coalesce(h.erred_for, tenant_name) = tenant_name;
    update sluice.outage o set last_error = 'erased', erred_for = '' where o.last_error is not null and coalesce(o.erred_for, tenant_name) = tenant_name;
    -- The dashboard's answers may quote a key, a schedule or an error.
    update sluice.dashboard_action a set notice = 'Done.' where a.notice <> 'Done.';
    return false;
end $_$;

CREATE FUNCTION sluice.erasure_takes(e sluice.erasure, job_id bigint, fault_of bigint) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (LEAST(job_id, fault_of) <= (e).last_job);

CREATE FUNCTION sluice.error_kind(reason text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT COST 1000
    AS $$
declare
    suffix constant text := '\.(?:(?!com|net|org|gov|edu|dev|app)[a-z][a-z\d]{2}|(?:xls|doc|ppt)[xm]|(?:nd|geo)?jsonl?|jpeg|tiff|html|yaml|web[pm]|heic|avro|parquet|gz|md|7z)';
    files  constant text := concat_ws('|',
        '''[^''\n]*' || suffix || '''', '"[^"\n]*' || suffix || '"',
        '(?:(?<![\w:/])/[^:"\n]*|[^\s"(=]+)' || suffix || '(?![\w(]|\.\w)',
        '(?<![\w:/])(?:[.~]*/|[a-z]:\\|(?:s3|gs|file)://)[^\s:''"]+');
    codes  constant text := concat_ws('|',
        '\m(?:status|code|errno|sqlstate)\W{1,3}\d\w{0,4}\M',
        '\m(?:error|err|msg|reply|(?:smtp|mysql|mariadb|http)[a-z]*)\W{1,3}\d{3,5}\M(?![.-]\d)',
        '\m(?:errored|failed|said|answered|returned|responded|response|got|with|upstream|server|provider|api)\W{1,3}[45]\d\d\M',
        ': [45]\d\d(?=[ -][a-z45])', '\(\d{3,5}(?=, b?[''"])', '\m(?:ora|pls|tns)-\d{5}\M', '\m[45]\.\d\.\d{1,3}(?= )');
    plain  text := sluice.error_text(reason);
begin
    if length(plain) > 8000 then
        plain := left(plain, 4000) || right(plain, 4000);
    end if;
    plain := regexp_replace(plain, files || '|[\w.+-]+@[\w.-]+|\)=\([^\n]*\)', '', 'gi');
    plain := regexp_replace(plain, '(worker "[^"]*"|' || codes || ')|[\w-]*\d[\w.-]*', '\1', 'gi');
    return left(md5(array_to_string(array(
        select distinct btrim(l, E' \t') collate "C" from string_to_table(plain, E'\n') l where l <> '...' order by 1), E'\n')), 16);
end $$;

CREATE FUNCTION sluice.error_line(reason text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT COST 1000
    AS $$
begin
    if strpos(reason, E'\n') > 0 then
        reason := regexp_replace(sluice.error_text(reason), '\s+', ' ', 'g');
    end if;
    return case when length(reason) > 400 then left(reason, 200) || ' ... ' || right(reason, 195) else reason end;
end $$;

CREATE FUNCTION sluice.error_text(reason text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT COST 1000
    AS $_$
declare
    frames constant text := '(?:' || concat_ws('|',
        -- The line in which a long text was cut, and Python.
        '(?:\u2026[^\n]*(?=\n)|\n +File "[^\n]*)(?:\n {4}[^\n]*)*',
        '\s*Traceback \(most recent call last\):|\n +\[Previous line repeated[^\n]*|\n+(?:During handling of the|The) above exception[^\n]*\n',
        -- Java, .NET and Node.js; Ruby; PHP; Go.
        '\n[ \t]+(?:at |\.\.\. \d+ )[^\n]*', '\n[ \t]+from [^\n]*:\d+:in [^\n]*', '\n#\d+ [^\n]*', '\n+goroutine \d+ \[.*') || ')+';
    before integer := strpos(reason, E'\nTraceback (most recent call last):');
begin
    if strpos(reason, E'\n') = 0 then
        return reason;
    elsif before > 0 and left(reason, before) !~ 'Traceback \(|\u2026' then
        reason := coalesce(substring(reason from '^[^\n]*?exit status \d+:'), split_part(reason, E'\n', 1)) || substr(reason, before);
    end if;
    return regexp_replace(regexp_replace(replace(reason, E'\r', ''), frames, E'\n...', 'g'), '(\s+\.\.\.)*\s*$', '');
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

CREATE FUNCTION sluice.expired(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select j.id from (select e.state, sluice.retention_periods(e.state) as periods, e.ids, e.capabilities, e.times
                          from (select a.state, array_agg(a.id) as ids, array_agg(a.capability) as capabilities, array_agg(a.finished_at) as times
                                from sluice.any_job a where a.id = any(ids) group by a.state) e
                          where e.times[1] is not null offset 0) e,
                         unnest(e.ids, e.capabilities, e.times) j (id, capability, finished_at)
        where j.finished_at < now() - sluice.period_of(j.capability, e.periods));
end $$;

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

CREATE FUNCTION sluice.fault_counts(of_tenant text) RETURNS TABLE(capability text, kind text, jobs bigint)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'on'
    SET jit TO 'off'
    AS $$
    select f.capability, f.kind, sum(f.jobs)::bigint
    from (select k.capability, k.kind, k.jobs from sluice.fault_count k where k.tenant = of_tenant
          union all
          select c.capability, c.kind, c.jobs from sluice.new_fault_changes c where of_tenant in ('', c.tenant)) f
    group by 1, 2
$$;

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
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    return (select a from sluice.find_attempts(array[token]) a);
end $$;

CREATE FUNCTION sluice.find_attempts(tokens text[]) RETURNS SETOF sluice.bearer
    LANGUAGE sql STABLE
    AS $_$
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
$_$;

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

CREATE FUNCTION sluice.find_keeper(job_id bigint, reach integer, OUT keeper bigint, OUT children integer) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
declare
    link record;
begin
    keeper := sluice.needy_spawner(job_id);
    if keeper is not null then
        return;
    end if;
    children := 0;
    for link in
        select d.child, (select c.state from sluice.any_job c where c.id = d.child) from sluice.dependency d where d.parent = job_id limit reach + 1
    loop
        if link.state <> 'succeeded' then
            select link.child, null into keeper, children;
            return;
        end if;
        children := children + 1;
    end loop;
end $$;

CREATE FUNCTION sluice.find_keepers(ids bigint[], reach integer) RETURNS TABLE(id bigint, keeper bigint, children integer)
    LANGUAGE plpgsql STABLE
    AS $$
declare
    low  bigint;
    high bigint;
begin
    select min(i), max(i) into low, high from unnest(ids) i;
    if exists (select from sluice.dependency d where d.parent between low and high)
       or exists (select from sluice.child c where c.child between low and high) then
        return query select i, k.keeper, k.children from unnest(ids) i, sluice.find_keeper(i, reach) k;
    else
        return query select i, null::bigint, 0 from unnest(ids) i;
    end if;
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
        into a.attempt, a.ticket, a.status from sluice.any_job j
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
    outside bigint[];
begin
    select array_agg(j.ticket) filter (where j.ticket is not null),
           array_agg(j.id) filter (where j.watched or j.order_key is not null or j.slot is not null),
           array_agg(j.id) filter (where j.terms is not null and by_node is null)
    into tickets, waited, outside
    from sluice.job j where j.id = any(ids);
    if outside is not null then
        perform sluice.abandon(outside);
    end if;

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
        perform sluice.forget_faults(ids), sluice.add_undo_jobs(ids);
    else
        perform sluice.note_faults(ids), sluice.add_fault_jobs(ids);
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

CREATE FUNCTION sluice.fire_missed(s sluice.timetable, slots timestamp with time zone[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    r   sluice.job_request;
    ids bigint[] := '{}';
begin
    if s.overlap = 'skip' then
        r.after := array(select j.id from sluice.job j
                         where j.tenant = s.tenant and j.schedule = s.name and j.finished_at is null and j.order_key is null limit 100);
    end if;
    if r.after <> '{}' then
        select s.capability, s.input, s.tenant, slots[1], s.priority, s.group_key, 'schedule:' || md5(s.name), true, s.timeout, s.limits, s.tags
        into r.capability, r.input, r.tenant, r.run_at, r.priority, r.group_key, r.order_key, r.after_ended, r.timeout, r.limits, r.tags;
        ids := array[(sluice.add_request(r)).job_id];
        update sluice.job j set schedule = s.name where j.id = ids[1];
        slots := slots[2:];
    end if;
    if slots <> '{}' then
        ids := ids || sluice.fire_slots(array_fill(s.id, array[cardinality(slots)]), slots, in_line => true);
    end if;
    update sluice.watched_slot w set job_id = j.id, cause = null from sluice.job j where j.id = any(ids) and (w.schedule_id, w.slot) = (s.id, j.run_at);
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

CREATE FUNCTION sluice.fire_slots(schedules bigint[], slots timestamp with time zone[], in_line boolean DEFAULT false) RETURNS bigint[]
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
                                capability, tenant, input, priority, group_key, schedule, order_key, limits, tags, timeout, firing)
        select clock_timestamp(), f.slot, f.slot, false, 'held', s.capability, s.tenant,
               case when s.quartz_job is null then s.input else sluice.quartz_input(s) end, s.priority, s.group_key, s.name,
               case when s.overlap = 'queue' or in_line and s.overlap = 'skip' then coalesce(s.order_key, 'schedule:' || md5(s.name)) end,
               s.limits, s.tags, s.timeout,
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

CREATE FUNCTION sluice.fire_triggers(scheduler_name text, tenant_name text, by_process integer, heartbeat_millis bigint, moment bigint, groups text[], names text[], next_times bigint[], counts integer[], exclusives boolean[], plain_data text[]) RETURNS TABLE(place integer, job_id bigint, job_data bytea)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
declare
    drawn   constant bigint[] := array(select nextval('sluice.job_id_seq') from generate_series(1, cardinality(names)));
    made_at constant timestamptz := clock_timestamp();
    ids     bigint[];
    tickets bigint[];
begin
    perform sluice.check_name('tenant', tenant_name);
    -- Every call takes exclusive jobs in one order, so no two wait for each other.
    with fired as (
        insert into sluice.quartz_firing as f (job_id, scheduler, job_group, job_name, exclusive, stage, attempt, fired_at, alive_until, detail, trigger)
        select u.id, scheduler_name, (t.t).job_group, (t.t).job_name, u.exclusive, 'running', 1, moment,
               made_at + heartbeat_millis * interval '1 millisecond', d.d, t.t
        from unnest(drawn, groups, names, exclusives) u (id, trigger_group, trigger_name, exclusive),
             lateral (select t from sluice.quartz_trigger t
                      where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, u.trigger_group, u.trigger_name) offset 0) t,
             lateral (select d from sluice.quartz_job_detail d
                      where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, (t.t).job_group, (t.t).job_name) offset 0) d
        order by 3, 4, 1
        on conflict do nothing
        returning f.job_id, array_position(drawn, f.job_id) as place, f.job_group || '.' || f.job_name as job, (f.detail).job_class,
                  (f.trigger).trigger_group, (f.trigger).trigger_name, to_timestamp((f.trigger).next_fire_time / 1000.0) as slot),
    moved as (
        update sluice.quartz_trigger t
        set previous_fire_time = t.next_fire_time, next_fire_time = next_times[f.place], times_triggered = counts[f.place],
            state = case when next_times[f.place] is null then 'complete' else t.state end
        from fired f
        where t.ctid = (select k.ctid from sluice.quartz_trigger k
                        where (k.scheduler, k.trigger_group, k.trigger_name) = (scheduler_name, f.trigger_group, f.trigger_name))),
    added as (
        insert into sluice.job as j (id, created_at, run_at, due_at, ticket, priority, has_parents, state, step, capability, tenant, schedule, input)
        overriding system value
        select f.job_id, made_at, least(f.slot, made_at), made_at, sluice.next_ticket(), 2, false, 'queued', 'route',
               sluice.quartz_capability(scheduler_name), tenant_name, left(f.trigger_group || '.' || f.trigger_name, 200),
               jsonb_build_object('job', f.job, 'class', f.job_class, 'data', plain_data[f.place]::jsonb)
        from fired f
        returning j.id, j.ticket)
    select array_agg(a.id), array_agg(a.ticket) into ids, tickets from added a;
    if ids is null then
        return;
    end if;

    ids := sluice.start_firings(scheduler_name, by_process, ids, tickets);
    return query
        select u.place::integer, u.id, case when exclusives[u.place] then (
                   select (select d.job_data from sluice.quartz_job_detail d
                           where (d.scheduler, d.job_group, d.job_name) = (f.scheduler, f.job_group, f.job_name))
                   from sluice.quartz_firing f where f.job_id = u.id) end
        from unnest(drawn) with ordinality u (id, place) where u.id = any(ids) order by u.place;
end $$;

COMMENT ON FUNCTION sluice.fire_triggers(scheduler_name text, tenant_name text, by_process integer, heartbeat_millis bigint, moment bigint, groups text[], names text[], next_times bigint[], counts integer[], exclusives boolean[], plain_data text[]) IS 'Private: makes a job for each of some locked triggers, and starts it in the caller''s JVM.';

CREATE FUNCTION sluice.first_change() RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((select b.from_change from sluice.change_bookmark b order by b.id desc limit 1), 0);
end $$;

CREATE FUNCTION sluice.first_that_fit(ids bigint[], room integer) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select p.id from (select w.id, sum(w.weight) over (rows unbounded preceding) - w.weight as before
                          from (select i as id, coalesce((select sluice.weight(h.input, h.output) from sluice.history h where h.id = i), 1) as weight
                                from unnest(ids) i offset 0) w) p
        where p.before < room);
end $$;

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

CREATE FUNCTION sluice.first_unseen(since timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
begin
    return floor(1e6 * extract(epoch from least(
        (select min(c.at) from sluice.limit_change c where c.at >= since), (select min(s.look_at) from sluice.limit_state s where s.look_at >= since),
        now() - interval '100 milliseconds'))) - 1;
end $$;

CREATE FUNCTION sluice.fold_fault_changes(addresses tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    emptied tid[];
begin
    with folded as (delete from sluice.fault_change c where c.ctid = any(addresses) returning c.*),
    counted as (
        insert into sluice.fault_count as k
        select coalesce(f.tenant, ''), f.capability, f.kind, sum(f.jobs) from folded f
        group by f.capability, f.kind, rollup (f.tenant) having sum(f.jobs) <> 0
        on conflict (tenant, capability, kind) do update set jobs = k.jobs + excluded.jobs
        returning k.ctid, k.jobs)
    select array_agg(c.ctid) into emptied from counted c where c.jobs = 0;
    delete from sluice.fault_count k where k.ctid = any(emptied);
end $$;

CREATE FUNCTION sluice.fold_gaps(of_schedule bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    oldest constant bigint[] := array(select g.id from sluice.gap g where g.schedule_id = of_schedule order by g.since desc offset 999);
begin
    if cardinality(oldest) > 1 then
        with folded as (delete from sluice.gap g where g.id = any(oldest) returning g.*)
        insert into sluice.gap (schedule_id, since, until, slots, cause, recorded_at)
        select of_schedule, min(f.since), max(f.until), case when every(f.slots is not null) then sum(f.slots) end,
               case when min(f.cause) = max(f.cause) then min(f.cause) else 'various' end, max(f.recorded_at)
        from folded f having count(*) > 0;
    end if;
end $$;

CREATE FUNCTION sluice.fold_tallies() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'on'
    SET jit TO 'off'
    AS $$
declare
    page    constant integer := 4 * sluice.page_size();
    seen    pg_snapshot;
    endings tid[];
    faults  tid[];
    aged    tid[];
begin
    if not pg_try_advisory_xact_lock(1397511491, 26) then
        return false;
    end if;
    seen := pg_current_snapshot();
    endings := array(select c.address from sluice.new_tally_changes c limit page);
    faults := array(select c.address from sluice.new_fault_changes c limit page);
    if endings <> '{}' or faults <> '{}' then
        perform sluice.fold_tally_changes(endings), sluice.fold_fault_changes(faults);
        -- A snapshot does not list its own transaction, which may yet add changes.
        update sluice.fold
        set server = pg_postmaster_start_time(), next_xid = pg_snapshot_xmax(seen), open_xids = array(select pg_snapshot_xip(seen)) || pg_current_xact_id()
        where page not in (cardinality(endings), cardinality(faults));
    end if;
    aged := sluice.aged_tallies(page);
    perform sluice.widen_tallies(aged) where aged <> '{}';
    return page in (cardinality(endings), cardinality(faults), cardinality(aged));
end $$;

CREATE FUNCTION sluice.fold_tally_changes(addresses tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.add_tallies(array(
        select (null, c.at, c.capability, c.worker, c.what, c.count, c.durations)::sluice.tally
        from sluice.new_tally_changes c where c.address = any(addresses)));
    delete from sluice.tally_change c where c.ctid = any(addresses);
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
    perform sluice.forget_tenants();

    perform sluice.redate_limits();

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
    delete from sluice.limit_pause p
    where p.ctid = (select k.ctid from sluice.limit_pause k where (k.name, k.key) = ('sluice:worker', worker_name) for update skip locked)
      and not exists (select from sluice.offer o where o.worker = worker_name);
    perform sluice.wake('held', false);
    return true;
end $$;

CREATE FUNCTION sluice.forget_faults(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    with forgotten as (delete from sluice.fault f where f.job_id = any(ids) returning f.tenant, f.capability, f.kind)
    insert into sluice.fault_change (tenant, capability, kind, jobs)
    select f.tenant, f.capability, f.kind, -count(*) from forgotten f group by 1, 2, 3;
end $$;

CREATE FUNCTION sluice.forget_tenant(t sluice.tenant_health) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.tenant_health k where (k.worker, k.tenant) = (t.worker, t.tenant);
    perform sluice.hold_tenant(t, null) where t.held_since is not null;
end $$;

CREATE FUNCTION sluice.forget_tenants() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.forget_tenant(s.t) from (
        select t from sluice.tenant_health t where t.missed_at > sluice.horizon() limit sluice.page_size() for update skip locked) s;
    perform sluice.forget_tenant(s.t) from (
        select t from sluice.tenant_health t
        where t.missed_at < now() - interval '1 hour' and least(t.retry_at, t.waits_until) > now() - interval '1 minute' is not true
        limit sluice.page_size() for update skip locked) s;
end $$;

CREATE FUNCTION sluice.free_room(limit_name text, limit_key text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
declare
    since timestamptz := sluice.limits_from();
begin
    return (select s.free
            from (select coalesce(sum(c.used), 0)::bigint as used from sluice.limit_change c where c.at >= since and (c.name, c.key) = (limit_name, limit_key)) c,
                 sluice.standing(limit_name, limit_key, now(), c.used) s);
end $$;

CREATE FUNCTION sluice.front_of_line(limit_name text, limit_key text, head numeric, room bigint, most integer, share integer) RETURNS TABLE(job_id bigint, cost integer)
    LANGUAGE sql STABLE
    AS $$
    select w.job_id, w.cost
    from (select w.job_id, w.cost, sum(w.cost) over (order by w.place rows unbounded preceding) as total
          from (select w.job_id, w.place, case when w.cost > most then 0 else w.cost end as cost from sluice.limit_line w
                where (w.name, w.key) = (limit_name, limit_key) and w.place >= head and w.place < sluice.place_aside(0)
                order by w.place limit least(share, room + 1)) w) w
    where w.total > room is not true
    union all
    (select w.job_id, 0 from sluice.limit_line w
     where head is not null and (w.name, w.key) = (limit_name, limit_key) and w.place between sluice.place_aside(0) and sluice.place_aside(coalesce(most, 2147483647))
     order by w.place limit share)
$$;

CREATE FUNCTION sluice.gaps_within(of_schedule bigint, span_since timestamp with time zone, span_until timestamp with time zone) RETURNS TABLE(id bigint, since timestamp with time zone, until timestamp with time zone, step interval, slots bigint)
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return query
        select g.id, g.since + n.first * g.step, g.since + n.last * g.step, g.step, n.last - n.first + 1
        from sluice.gap g, lateral (
            select ceil(extract(epoch from least(greatest(span_since, g.since), g.until) - g.since) / extract(epoch from g.step))::bigint as first,
                   floor(extract(epoch from greatest(least(span_until, g.until), g.since) - g.since) / extract(epoch from g.step))::bigint as last) n
        where g.schedule_id = of_schedule and g.since <= span_until and g.until >= span_since and n.first <= n.last;
end $$;

CREATE FUNCTION sluice.generation_cost() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 10;

CREATE FUNCTION sluice.give_back(holdings jsonb[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.limit_change (name, key, used)
    select h.name, h.key, -sum(h.cost) from unnest(holdings) holding, jsonb_to_recordset(holding) h (name text, key text, cost integer) group by 1, 2;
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
                       case when to_regclass('sluice.' || one) is null then 'execute on function'
                            when profile_name = 'quartz' and one <> 'quartz_firing' then 'select, insert, update, delete on'
                            else 'select on' end, one, grantee);
    end loop;
    if profile_name = 'node' then
        foreach one in array array['select, insert, update, delete on %s tables', 'usage, update on %s sequences', 'execute on %s functions'] loop
            execute format('grant %s in schema sluice to %I', format(one, 'all'), grantee);
            execute format('alter default privileges for role %s in schema sluice grant %s to %I', owner, format(one, ''), grantee);
        end loop;
        execute format('revoke insert, update, delete on sluice.goose_db_version, sluice.river_migration, sluice.setting, '
                       'sluice.granted_profile, sluice.act, sluice.audit, sluice.erasure from %I', grantee);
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
    if profile is null or profile not in ('producer', 'reporter', 'reader', 'operator', 'quartz', 'node') then
        raise invalid_parameter_value using message = format(
            'profile is %L: use producer, reporter, reader, operator, quartz or node', left(profile, 40));
    end if;
    had := sluice.count_rights(role_name);
    -- A restore without privileges leaves every function open to whoever may use the schema.
    revoke execute on all routines in schema sluice from public;
    execute format('grant usage on schema sluice to %I', role_name);
    call sluice.grant_objects(profile, role_name, '{}');
    perform sluice.record_act('grant_profile', 'role', role_name, null, jsonb_build_object('profile', profile))
    where sluice.count_rights(role_name) <> had;
end $$;

COMMENT ON PROCEDURE sluice.grant_profile(IN profile text, IN role_name text) IS 'Adds a profile to those that a role has: producer, reporter, reader, operator, quartz or node. It can be repeated.';

CREATE FUNCTION sluice.grant_room(jobs tid[], metered text[], limited_worker text, hold_name text, moment timestamp with time zone) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
declare
    -- Room is kept for 68 minutes at most.
    most_stops constant integer := 6;
    -- These have an element for each key.
    names   text[];
    keys    text[];
    free    bigint[];
    most    integer[];
    heads   numeric[];
    rated   boolean[];
    -- Whether it is only full, and neither paused nor unknown.
    is_open boolean[];
    -- These have one for each need, and a job's are together.
    ids     bigint[];
    places  numeric[];
    of_key  integer[];
    costs   integer[];
    lined   boolean[];
    stops   integer[];
    entries sluice.limit_entry[];
    granted jsonb;
    parked  bigint[];
    -- Those of the parked that need several keys, and are next at an open one.
    firsts  bigint[];
    refused bigint[];
    unoffer bigint[];
begin
    perform sluice.take_changes(moment);
    with need as materialized (
        select j.id, sluice.place(j.priority, j.due_at, j.id) as place, n.*, dense_rank() over (order by n.name collate "C", n.key collate "C") as k
        from (select j.id, j.priority, j.due_at, j.limits, j.tenant, case when j.capability = any(metered) then j.capability end as capability,
                     (select c.per_tenant from sluice.capability c where j.capability = any(metered) and c.name = j.capability) as per_tenant,
                     (select r.name from sluice.limit_rule r where hold_name is not null and (r.name, r.key) = (hold_name, j.tenant)) as hold
              from sluice.job j where j.ctid = any(jobs) offset 0) j,
             sluice.needs(j.limits, j.tenant, j.capability, j.per_tenant, limited_worker, j.hold) n)
    select a.*, b.* into ids, places, of_key, costs, lined, names, keys, free, most, heads, rated, is_open
    from (select array_agg(n.id), array_agg(n.place), array_agg(n.k), array_agg(n.cost), array_agg(n.lined)
          from (select * from need n order by n.place, n.turn) n) a,
         (select array_agg(n.name), array_agg(n.key), array_agg(s.free), array_agg(s.most), array_agg(s.head), array_agg(s.rate_period is not null),
                 array_agg(s.paused_until is null and s.most is not null)
          from (select distinct on (n.k) n.name, n.key from need n order by n.k) n
          cross join lateral (select * from sluice.standing(n.name, n.key, moment) offset 0) s) b;
    if ids is null then
        return '{}';
    end if;
    stops := sluice.refusals(ids, places, of_key, costs, lined, free, most, heads);

    with need as materialized (
        select n.id, names[n.k] as name, keys[n.k] as key, n.cost, case when rated[n.k] then n.cost end as spent,
               case when n.cost > most[n.k] then sluice.place_aside(n.cost) else n.place end as place,
               n.stop = 0 as granted, n.stop = n.i and n.lined as parked, n.stop = n.i and not n.lined as refused,
               -- A job that is ahead of the line has been woken from it, and no more room is kept for it. Null: there is no line.
               n.lined and n.place < heads[n.k] and n.cost > most[n.k] is not true as woken,
               is_open[n.k] and n.cost <= most[n.k] and n.place > heads[n.k] is not true and n.id in (ids[n.i - 1], ids[n.i + 1]) as at_head
        from unnest(ids, places, of_key, costs, lined, stops) with ordinality n (id, place, k, cost, lined, stop, i)),
    joined as (
        insert into sluice.limit_line (job_id, name, key, cost, place, patience)
        select n.id, n.name, n.key, n.cost, n.place, case when n.at_head then (select sluice.patience_after(j.stops + 1) from sluice.job j where j.id = n.id) end
        from need n where n.parked),
    holdings as (
        select n.id, jsonb_agg(jsonb_build_object('name', n.name, 'key', n.key, 'cost', n.cost, 'spent', n.spent)) as holding
        from need n where n.granted group by n.id)
    select array_agg((n.name, n.key, case when n.granted then n.cost end, case when n.granted then n.spent end, moment,
                      case when n.woken is false then 0 else -n.cost end, case when n.parked then n.place end, false)::sluice.limit_entry)
               filter (where n.granted or n.parked or n.woken),
           array_agg(n.id) filter (where n.parked), array_agg(n.id) filter (where n.parked and n.at_head), array_agg(n.id) filter (where n.refused),
           array_agg(n.id) filter (where n.refused and n.name <> 'sluice:worker'),
           (select jsonb_object_agg(h.id, h.holding) from holdings h)
    into entries, parked, firsts, refused, unoffer, granted from need n;
    perform sluice.post_entries(entries, moment);

    if parked is not null then
        perform sluice.discard_tickets(array(select j.ticket from sluice.job j where j.id = any(parked)));
        update sluice.job j
        set state = 'held', hold = 'room', ticket = null, step = null, slot = null,
            stops = case when j.id = any(firsts) then least(coalesce(j.stops, 0) + 1, most_stops) else j.stops end
        where j.id = any(parked);
        perform sluice.drop_kept(array(select unnest(parked) except select unnest(firsts)));
        perform sluice.wake('held', false);
    end if;
    if refused is not null then
        update sluice.job j set slot = null where j.id = any(unoffer);
        perform sluice.issue(refused);
    end if;
    return coalesce(granted, '{}');
end $$;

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
            left join lateral (select * from sluice.any_job j where j.id = c.child offset 0) j on true
            where (c.parent, c.journal, c.step, c.place) = (s.job_id, s.journal, s.name, (first + e.place - 1)::integer)
              and (j.id is null or to_jsonb(j.capability) = e.job -> 'capability')
              and (j.id is null or j.debounce_key is not null or coalesce(to_jsonb(j.key), 'null') = coalesce(e.job -> 'key', 'null')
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
       and coalesce(sluice.worker_room(s.worker) > 0, true)
       and s.concurrency > (
           select count(*) from sluice.claims c
           where c.process = s.process and exists (
               select from sluice.job j
               where j.id = c.job_id and j.ticket = c.ticket and j.state = 'running' and j.worker = s.worker offset 0));
end $$;

CREATE FUNCTION sluice.has_room_in(slot text, holding jsonb, limit_name text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN COALESCE(((slot = 'taken'::text) AND (holding @> jsonb_build_array(jsonb_build_object('name', limit_name)))), false);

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

CREATE FUNCTION sluice.history_has(job_id bigint, hash bytea) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.history (id, key_hash, created_at, run_at, finished_at, enqueued_event, secret, attempts, assignment, errors,
                                priority, has_parents, watched, state, capability, tenant, input)
    values (coalesce(job_id, -pg_backend_pid()), hash, now(), now(), now(), 0, gen_random_uuid(), 0, 0, 0, 0, false, false, 'succeeded', '', '', 'null');
    raise no_data_found;
exception
    when unique_violation then return true;
    when no_data_found then return false;
end $$;

CREATE FUNCTION sluice.hold_at_first(has_parents boolean, order_key text, needs_turn boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN has_parents THEN 'parents'::text WHEN (order_key IS NOT NULL) THEN 'order'::text WHEN needs_turn THEN 'room'::text ELSE NULL::text END;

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

CREATE FUNCTION sluice.hold_tenant(t sluice.tenant_health, until timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.put_rule(sluice.tenants_of(t.worker), t.tenant, 'key', case when until is not null then 1 end, null, null),
            sluice.pause_key(sluice.tenants_of(t.worker), t.tenant, until);
end $$;

CREATE FUNCTION sluice.hold_unoffered(jobs tid[], metered text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    counting text[] := array(select c.name from sluice.capability c where c.name = any(metered) and c.adopted_to = 0);
    ids      bigint[] := array(select j.id from (select j.id, j.capability, j.slot from sluice.job j where j.ctid = any(jobs) offset 0) j
                               where j.capability = any(metered) and (j.slot is distinct from 'offered' or j.capability = any(counting)));
begin
    if ids <> '{}' then
        update sluice.job j set slot = null where j.id = any(ids);
        perform sluice.issue(ids);
    end if;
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

CREATE FUNCTION sluice.holds_tenant(worker_name text, tenant_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select s.free <= 0 from sluice.standing(sluice.tenants_of(worker_name), tenant_name, now()) s) is true;
end $$;

CREATE FUNCTION sluice.horizon() RETURNS timestamp with time zone
    LANGUAGE sql
    RETURN (clock_timestamp() + '00:00:05'::interval);

CREATE FUNCTION sluice.import_as_schedule(scheduler_name text, of_group text, of_name text, tenant_name text, start bigint, OUT gone boolean, OUT existed boolean, OUT stopped boolean, OUT next_time bigint, OUT previous_time bigint, OUT fired bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    earlier constant sluice.quartz_import := sluice.note_import(scheduler_name, 'trigger', of_group, of_name, tenant_name, start, null);
    state   constant text := (select t.state from sluice.timetable t where (t.tenant, t.name) = (tenant_name, of_group || '.' || of_name));
    address tid;
begin
    select t.ctid, t.state <> 'waiting', t.next_fire_time, t.previous_fire_time, t.times_triggered into address, stopped, next_time, previous_time, fired
    from sluice.quartz_trigger t
    where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, of_group, of_name) and t.state <> 'complete' and t.next_fire_time is not null
    for update;
    perform sluice.delete_triggers(scheduler_name, array[address]) where address is not null;
    existed := state is not null;
    gone := address is null and coalesce(state, 'done') = 'done' and earlier.kind is not null and coalesce(earlier.start_time = start, true);
end $$;

CREATE FUNCTION sluice.import_quartz_calendar(scheduler_name text, calendar_name text, content bytea) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    earlier constant sluice.quartz_import := sluice.note_import(scheduler_name, 'calendar', '', calendar_name, '', null, md5(content));
begin
    if earlier is null then
        insert into sluice.quartz_calendar values (scheduler_name, calendar_name, content) on conflict do nothing;
    else
        update sluice.quartz_calendar c set calendar = content
        where (c.scheduler, c.name) = (scheduler_name, calendar_name) and md5(c.calendar) = earlier.digest and c.calendar <> content;
    end if;
    perform sluice.record_import(scheduler_name, 'calendar', calendar_name) where found;
end $$;

CREATE FUNCTION sluice.import_quartz_job(job jsonb) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    given   constant sluice.quartz_job_detail := jsonb_populate_record(null::sluice.quartz_job_detail, job);
    earlier constant sluice.quartz_import := sluice.note_import(given.scheduler, 'job', given.job_group, given.job_name, '', null, md5(given::text));
    here    sluice.quartz_job_detail;
begin
    select * into here from sluice.quartz_job_detail d
    where (d.scheduler, d.job_group, d.job_name) = (given.scheduler, given.job_group, given.job_name) for update;
    if not found then
        insert into sluice.quartz_job_detail select (given).* where earlier is null and given.durable;
        if not found then
            return 'gone';
        end if;
        perform sluice.record_import(given.scheduler, 'job', given.job_group || '.' || given.job_name);
        return 'stored';
    end if;
    -- An application that started before the import has registered the job with its first data, which gives way until it has run.
    if md5(here::text) = earlier.digest or earlier is null and not exists (
        select from sluice.quartz_trigger t
        where (t.job_name, t.job_group, t.scheduler) = (given.job_name, given.job_group, given.scheduler) and t.previous_fire_time is not null) then
        update sluice.quartz_job_detail d
        set job_class = given.job_class, job_description = given.job_description, durable = given.durable,
            requests_recovery = given.requests_recovery, job_data = given.job_data
        where (d.scheduler, d.job_group, d.job_name) = (given.scheduler, given.job_group, given.job_name);
        perform sluice.record_import(given.scheduler, 'job', given.job_group || '.' || given.job_name) where here is distinct from given;
        return 'stored';
    end if;
    return 'kept';
end $$;

CREATE FUNCTION sluice.import_quartz_pause(scheduler_name text, group_name text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    if sluice.note_import(scheduler_name, 'paused_group', '', group_name, '', null, null) is null then
        insert into sluice.quartz_paused_group values (scheduler_name, group_name) on conflict do nothing;
        perform sluice.record_import(scheduler_name, 'paused_group', group_name) where found;
    end if;
end $$;

CREATE FUNCTION sluice.import_quartz_trigger(job jsonb, trigger jsonb) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    given   constant sluice.quartz_trigger := jsonb_populate_record(null::sluice.quartz_trigger, trigger);
    earlier constant sluice.quartz_import := sluice.note_import(
        given.scheduler, 'trigger', given.trigger_group, given.trigger_name, '', given.start_time, md5(given::text));
    here    sluice.quartz_trigger;
begin
    select * into here from sluice.quartz_trigger t
    where (t.scheduler, t.trigger_group, t.trigger_name) = (given.scheduler, given.trigger_group, given.trigger_name) for update;
    if not found then
        if exists (select from sluice.quartz_import i join sluice.timetable t on (t.tenant, t.name) = (i.tenant, given.trigger_group || '.' || given.trigger_name)
                   where (i.scheduler, i.kind, i.item_group, i.item_name) = (given.scheduler, 'trigger', given.trigger_group, given.trigger_name)) then
            return 'schedule';
        elsif earlier.kind is not null and coalesce(earlier.start_time = given.start_time, true) then
            return 'gone';
        end if;
    elsif md5(here::text) = earlier.digest or earlier is null and here.previous_fire_time is null then
        delete from sluice.quartz_trigger t where (t.scheduler, t.trigger_group, t.trigger_name) = (here.scheduler, here.trigger_group, here.trigger_name);
    else
        -- What Quartz has fired meanwhile does not fire again.
        update sluice.quartz_trigger t
        set next_fire_time = given.next_fire_time, previous_fire_time = given.previous_fire_time,
            times_triggered = greatest(t.times_triggered, given.times_triggered)
        where (t.scheduler, t.trigger_group, t.trigger_name) = (here.scheduler, here.trigger_group, here.trigger_name)
          and t.next_fire_time <= given.previous_fire_time;
        return 'kept';
    end if;
    insert into sluice.quartz_job_detail select * from jsonb_populate_record(null::sluice.quartz_job_detail, job) on conflict do nothing;
    insert into sluice.quartz_trigger select (given).*;
    perform sluice.record_import(given.scheduler, 'trigger', given.trigger_group || '.' || given.trigger_name) where here is distinct from given;
    return 'stored';
end $$;

CREATE FUNCTION sluice.inherit_tags(inherited jsonb, own jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
    pairs integer;
begin
    if inherited is null or own is null then
        return coalesce(own, inherited);
    end if;
    pairs := (select count(*) from jsonb_object_keys(inherited || own));
    if pairs > 16 then
        raise invalid_parameter_value using message = format('tags has %s pairs with those that it inherits: a job has at most 16', pairs);
    end if;
    return inherited || own;
end $$;

CREATE FUNCTION sluice.insert_debounced(requests sluice.job_request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    -- For each request, the place of the one whose job it gets.
    leaders integer[];
    edits   record;
    r       sluice.job_request;
    last    sluice.job_request;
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
            r.tags := last.tags;
            r.limits := last.limits;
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

CREATE FUNCTION sluice.insert_jobs(requests sluice.job_request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    moment   timestamptz := clock_timestamp();
    metered  text[] := array(
        select c.name from (select distinct r.capability from unnest(requests) r) c (name)
        where exists (select from sluice.metered_capability g where g.name = c.name offset 0));
    keyed    boolean := exists (select from unnest(requests) r where r.key is not null);
    inserted integer;
    lined    bigint[] := '{}';
begin
    loop
        drawn := array(select nextval('sluice.job_id_seq') from generate_series(1, cardinality(requests)));
        ids := drawn;
        -- Every call takes its keys in the order of their hashes, so no two wait for each other.
        insert into sluice.job (id, created_at, run_at, due_at, start_by, ticket, priority, has_parents, state, step, hold,
                                capability, tenant, key, key_hash, group_key, order_key, traceparent, tracestate, input, after_ended, timeout, limits, tags)
        overriding system value
        select r.id, moment, r.due_at, r.due_at, r.start_by, r.ticket, r.priority, r.hold is not distinct from 'parents',
               case when r.hold is null then 'queued' else 'held' end, case when r.hold is null then 'route' end, r.hold,
               r.capability, r.tenant, r.key, r.hash, r.group_key, r.order_key,
               (select sluice.session_traceparent()), (select sluice.session_tracestate()), r.input, r.after_ended, r.timeout, r.limits, r.tags
        from (select r.*, case when r.hold is null then sluice.next_ticket() end as ticket
              from (select r.*, drawn[r.ordinality] as id, coalesce(r.run_at, moment) as due_at,
                           sluice.key_hash(r.tenant, r.capability, r.key) as hash,
                           sluice.hold_at_first(cardinality(r.after) > 0 or r.after_refs is not null, r.order_key,
                                                r.capability = any(metered) and coalesce(r.run_at, moment) <= moment) as hold
                    from unnest(requests) with ordinality r offset 0) r offset 0) r
        where r.hash is null or sluice.archived_with_key(r.hash) is null
        order by r.hash, r.id
        on conflict (key_hash) where key_hash is not null do nothing;
        get diagnostics inserted = row_count;
        exit when not keyed;
        delete from sluice.job j where j.id = any(drawn) and case when j.key is not null then sluice.archived_with_key(j.key_hash) is not null end;
        exit when not found and inserted = cardinality(requests);

        -- The look-up is a statement of its own, to see a rival that has just committed.
        ids := array(
            select case when r.key is null then drawn[r.ordinality]
                        else (select j.id from sluice.any_job j where j.key_hash = sluice.key_hash(r.tenant, r.capability, r.key)) end
            from unnest(requests) with ordinality r order by r.ordinality);
        -- Start again if retention has taken a duplicate's job meanwhile, or if a rival has made it under
        -- a later id: a parent must be older than its children, or it could queue behind them for an order key.
        exit when not exists (select from unnest(ids, drawn) i (id, own) where i.id is null or has_refs and i.id > i.own);
        delete from sluice.job j where j.id = any(drawn);
    end loop;

    if exists (select from unnest(requests) r where r.limits is not null) then
        lined := sluice.join_lines(array(
            select j.id from sluice.job j where j.id = any(drawn) and j.limits is not null and j.run_at <= moment and coalesce(j.hold, 'room') = 'room'));
    end if;
    if metered <> '{}' then
        perform sluice.join_capability_lines(array(select j.id from sluice.job j where j.id = any(drawn) and j.hold = 'room' except select unnest(lined)));
    end if;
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

CREATE FUNCTION sluice.is_abandoning(tenant_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.claim c where c.args is not null and c.args ->> 'tenant' = tenant_name)
        or exists (select from (select distinct o.worker from sluice.offer o) o
                   where exists (select from sluice.usable_tickets t
                                 where t.queue = sluice.queue('tend', o.worker) and t.args ->> 'step' = 'abandon' and t.args ->> 'tenant' = tenant_name offset 0));
end $$;

CREATE FUNCTION sluice.is_being_erased(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.job j join sluice.erasure e on e.tenant = j.tenant where j.id = job_id and sluice.erasure_takes(e, j.id, j.fault_of));
end $$;

CREATE FUNCTION sluice.is_burst(jobs bigint, cost bigint, free bigint) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((jobs > 16) AND ((20 * cost) > free));

CREATE FUNCTION sluice.is_counted(event_type text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (event_type = ANY (ARRAY['faulted'::text, 'cancelled'::text, 'declined'::text, 'failed'::text, 'expired'::text, 'errored'::text, 'interrupted'::text]));

CREATE FUNCTION sluice.is_guarded(worker_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.health h where h.worker = worker_name and h.waits_until > now());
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

CREATE FUNCTION sluice.is_plainly_valid(r sluice.job_request, largest integer) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((num_nonnulls((r).run_at, (r).start_by, (r).after, (r).after_refs, (r).group_key, (r).order_key, (r).limits) = 0) AND (((r).priority >= 1) AND ((r).priority <= 4)) AND (((length((r).capability) + length((r).tenant)) + COALESCE(length((r).key), 0)) <= 200) AND (LEAST(((r).capability COLLATE "C"), (r).tenant, (r).key) >= '!'::text) AND CASE WHEN (pg_column_size(((r).input #> '{}'::text[])) <= 1000) THEN (octet_length(((r).input)::text) <= largest) ELSE NULL::boolean END);

CREATE FUNCTION sluice.is_quartz_job_blocked(scheduler_name text, of_group text, of_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.quartz_firing f
                   where (f.job_name, f.job_group, f.scheduler) = (of_name, of_group, scheduler_name) and f.exclusive and f.stage <> 'ended');
end $$;

CREATE FUNCTION sluice.is_reviving(job bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.cascade k where k.parent = job and k.groups is not null);
end $$;

CREATE FUNCTION sluice.is_serializable() RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (current_setting('transaction_isolation'::text) = 'serializable'::text);

CREATE FUNCTION sluice.is_suspect(crashes text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (COALESCE(cardinality(crashes), 0) >= 3);

CREATE FUNCTION sluice.is_tenants_key(key text, tenants text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (EXISTS (SELECT FROM unnest(is_tenants_key.tenants) t(t) WHERE ((is_tenants_key.key = t.t) OR starts_with(is_tenants_key.key, (t.t || ':'::text)))));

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
    old     bigint[];
    lined   bigint[];
    limited bigint[];
    held    bigint[];
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    -- A job that leaves a line, or that routing has sent on, has had its turn.
    select coalesce(array_agg(j.ticket) filter (where j.ticket is not null), '{}'), array_agg(j.id) filter (where j.hold = 'room'),
           array_agg(j.id) filter (where j.limits is not null and chosen is null and not offer and j.hold is distinct from 'room' and j.slot is null
                                     and j.due_at <= moment and j.state <> 'awaiting' and not j.reported and not j.interrupted
                                     and (j.terms is null or not sluice.has_lost_its_worker(j.id)))
    into old, lined, limited from sluice.job j where j.id = any(ids);
    perform sluice.discard_tickets(old);
    if lined is not null then
        perform sluice.leave_lines(lined);
    end if;
    if limited is not null then
        limited := sluice.join_lines(limited);
        ids := array(select unnest(ids) except select unnest(limited));
        perform sluice.wake('held', false) where limited <> '{}';
    end if;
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
                       case when n.step is null then 'room' end,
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
                       when j.step = 'run' and j.terms is null then (select sluice.queue('run', chosen))
                       when j.step = 'run' then sluice.queue('run', j.worker)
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
           array_agg(distinct coalesce(m.queue, 'held')) filter (where m.due_at <= moment), array_agg(m.id) filter (where m.ticket is null)
    into tickets, topics, held
    from moved m
    left join lateral (select c.fair from sluice.capability c where m.offered and c.name = m.capability offset 0) f on true;

    if held is not null then
        perform sluice.join_capability_lines(held);
    end if;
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
    return (select (sluice.keep_jobs(array[max(o.id)]))[1] from sluice.debounce d
            cross join lateral (select j.id, j.ended_as from sluice.job j where j.id = any(array[d.job_id, d.ahead]) offset 0) o
            where d.hash = job_ahead.key_hash and o.ended_as is null having count(*) > 0);
end $$;

CREATE FUNCTION sluice.job_token(job_id bigint, expires_in interval DEFAULT NULL::interval) RETURNS TABLE(token text, expires_at timestamp with time zone)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "TimeZone" TO 'UTC'
    AS $$
begin
    if expires_in not between interval '1 second' and interval '24 hours' then
        raise invalid_parameter_value using message = format('expires_in is %s: use from 1 second to 24 hours', expires_in);
    end if;
    expires_at := date_trunc('milliseconds', clock_timestamp() + coalesce(expires_in, interval '1 hour'));
    token := sluice.sign_job_token(job_id, (extract(epoch from expires_at) * 1000)::bigint);
    if token is not null then
        return next;
    end if;
end $$;

COMMENT ON FUNCTION sluice.job_token(job_id bigint, expires_in interval) IS 'Makes a token that reads one job''s stream over HTTP, by default for an hour. Returns no row if there is no such job.';

CREATE FUNCTION sluice.job_with_key(key_hash bytea) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((select j.id from sluice.any_job j where j.key_hash = job_with_key.key_hash),
                    (select (select j.id from sluice.any_job j where j.id = m.job_id) from sluice.merged_key m where m.hash = job_with_key.key_hash));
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

CREATE FUNCTION sluice.join_capability_lines(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    with lined as (
        insert into sluice.limit_line as w
        select j.id, 'sluice:capability', j.capability, 1, sluice.place(j.priority, j.due_at, j.id), j.tenant from sluice.job j where j.id = any(ids)
        returning w.name, w.key, w.place)
    insert into sluice.limit_change (name, key, head)
    select k.* from (select l.name, l.key, min(l.place) as head from lined l group by 1, 2) k
    where sluice.is_serializable() or (select a.own from sluice.just_ahead(k.name, k.key, div(k.head, 1e38)::smallint, k.head) a) is not true;
end $$;

CREATE FUNCTION sluice.join_lines(ids bigint[], earlier bigint[] DEFAULT '{}'::bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    joined bigint[];
begin
    if sluice.is_serializable() then
        return '{}';
    end if;
    with need as materialized (
        select j.id, j.may_join, j.priority, sluice.place(j.priority, j.due_at, j.id) as place, l.name, l.key, l.cost
        from (select j.id, j.priority, j.due_at, j.limits, true as may_join from sluice.job j where j.id = any(ids)
              union all
              select j.id, j.priority, j.due_at, j.limits, false from sluice.job j where j.id = any(earlier) and j.attempts = 0) j,
             jsonb_to_recordset(j.limits) l (name text, key text, cost integer)),
    keys as (
        select n.name, n.key, count(*) as jobs, sum(n.cost) as cost, min(n.priority) filter (where n.may_join) as priority,
               min(n.place) filter (where n.may_join) as place,
               array_agg(n.id) filter (where n.may_join) as ids, array_agg(n.cost) filter (where n.may_join) as costs,
               array_agg(n.place) filter (where n.may_join) as places
        from need n group by 1, 2 having bool_or(n.may_join)),
    joining as materialized (
        select distinct on (n.id) n.id, k.name, k.key, n.cost, n.place, ahead.own is true as told
        from keys k
        cross join lateral (select s.free, s.head from sluice.standing(k.name, k.key, now()) s offset 0) s
        left join lateral sluice.just_ahead(k.name, k.key, k.priority, k.place) ahead on true
        cross join unnest(k.ids, k.costs, k.places) n (id, cost, place)
        where s.head < sluice.place_aside(0) or ahead.own is not null or sluice.is_burst(k.jobs, k.cost, s.free)
        order by n.id, k.name collate "C"),
    lined as (insert into sluice.limit_line select n.id, n.name, n.key, n.cost, n.place from joining n),
    changed as (insert into sluice.limit_change (name, key, head) select n.name, n.key, min(n.place) from joining n where not n.told group by 1, 2)
    select array(select n.id from joining n) into joined;

    if joined <> '{}' then
        update sluice.job j set state = 'held', hold = 'room', held_version = null, ticket = null, step = null where j.id = any(joined);
    end if;
    return joined;
end $$;

CREATE FUNCTION sluice.joins_line(job_id bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    -- A prime, so that keys which take turns are all looked at.
    every constant integer := 251;
begin
    return sluice.join_lines(array[job_id], case when job_id % every = 0 then array(select generate_series(job_id - every, job_id - 1)) end) <> '{}';
end $$;

CREATE FUNCTION sluice.journal_of(job bigint) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select coalesce(j.journal, j.assignment) from sluice.any_job j where j.id = job);
end $$;

CREATE FUNCTION sluice.journal_to_resume(job bigint) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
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

CREATE FUNCTION sluice.judge_slots() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET "TimeZone" TO 'UTC'
    AS $$
declare
    w      record;
    seen   integer := 0;
    raised bigint[] := '{}';
begin
    perform sluice.watch_held_slots();
    if not exists (select from sluice.watched_slot o where o.raised_at is null and o.due_at <= now()) then
        return false;
    end if;
    for w in
        select d.*, t.name, t.tenant, t.on_miss, j.state, j.finished_at
        from (select * from sluice.watched_slot o where o.raised_at is null and o.due_at <= now()
              order by o.due_at limit sluice.page_size() for update skip locked) d
        cross join lateral (select t.name, t.tenant, t.on_miss from sluice.timetable t where t.id = d.schedule_id offset 0) t
        left join lateral (select j.state, j.finished_at from sluice.any_job j where j.id = d.job_id limit 1) j on true
    loop
        seen := seen + 1;
        if w.state = 'succeeded' and w.finished_at <= w.due_at then
            delete from sluice.watched_slot o where (o.schedule_id, o.slot) = (w.schedule_id, w.slot);
            continue;
        end if;
        update sluice.watched_slot o set raised_at = now() where (o.schedule_id, o.slot) = (w.schedule_id, w.slot);
        raised := raised || w.schedule_id;
        perform sluice.enqueue(w.on_miss, jsonb_build_object(
            'schedule', w.name, 'tenant', w.tenant, 'slot', w.slot, 'job_id', w.job_id,
            'cause', case when w.state = 'succeeded' then 'late' else coalesce(w.state, w.cause) end), w.tenant)
        where w.on_miss is not null;
    end loop;
    -- A schedule keeps its latest 1,000.
    delete from sluice.watched_slot o where o.ctid = any(array(
        select k.ctid from (select distinct unnest(raised)) s (id), lateral (
            select k.ctid from sluice.watched_slot k
            where k.schedule_id = s.id and k.raised_at is not null
              and k.slot <= (select l.slot from sluice.watched_slot l where l.schedule_id = s.id and l.raised_at is not null order by l.slot desc offset 1000 limit 1)
            for update skip locked) k));
    return seen = sluice.page_size();
end $$;

CREATE FUNCTION sluice.just_ahead(limit_name text, limit_key text, priority smallint, of_place numeric) RETURNS TABLE(own boolean)
    LANGUAGE sql STABLE
    AS $$
    select w.xmin = pg_current_xact_id_if_assigned()::xid from sluice.limit_line w
    where (w.name, w.key) = (limit_name, limit_key) and w.place between sluice.place(priority, now(), 0) and of_place
    order by w.place desc limit 1
$$;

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

CREATE FUNCTION sluice.keep_former_timing(s sluice.timetable) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if s.state = 'active' and not s.retired and coalesce(s.next_fire_at, s.paused_after, s.plan_after) <= now() then
        s.end_at := least(s.end_at, now());
        insert into sluice.former_timing (tenant, name, timing) values (s.tenant, s.name, to_jsonb(s) - '{input,tags,limits,quartz_trigger}'::text[]);
    end if;
end $$;

CREATE FUNCTION sluice.keep_jobs(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    kept   bigint[] := '{}';
    job_id bigint;
begin
    if sluice.sees_latest() then
        kept := sluice.share_jobs(ids);
    else
        begin
            kept := sluice.share_jobs(ids);
        exception when serialization_failure then
            null; -- One of them has moved since the snapshot.
        end;
    end if;
    ids := array(select unnest(ids) except select unnest(kept));
    if ids = '{}' then
        return kept;
    end if;

    perform pg_advisory_xact_lock_shared(1397511498, l.key) from (select distinct sluice.keep_lock(i) from unnest(ids) i) l (key);
    ids := array(select j.id from sluice.any_job j where j.id = any(ids));
    if not sluice.sees_latest() then
        foreach job_id in array ids loop
            continue when sluice.history_has(job_id, null);
            perform from sluice.job j where j.id = job_id for key share;
            if not found then
                raise serialization_failure using message = format(
                    'job %s was replayed or removed after this transaction began: try the transaction again', job_id);
            end if;
        end loop;
    end if;
    return kept || ids;
end $$;

CREATE FUNCTION sluice.keep_lock(job_id bigint) RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN (job_id % (128)::bigint);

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

CREATE FUNCTION sluice.keeps_erring(errors integer, attempts integer, misses integer, yielded integer) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ((errors >= 5) OR ((errors > 0) AND ((attempts - GREATEST(misses, yielded)) >= 20)));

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

CREATE FUNCTION sluice.last_turn(capability_name text) RETURNS TABLE(address tid, jobs bigint[], last_tenant text)
    LANGUAGE sql STABLE
    AS $$
    select t.ctid, t.jobs, t.last_tenant from sluice.limit_turn t where t.capability = capability_name order by t.id desc limit 1
$$;

CREATE FUNCTION sluice.latest(capability_name text, of_setting text) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select x.value from sluice.declaration x
    where (x.kind, x.name, x.setting) = ('capability', capability_name, of_setting) and x.value <> '""' order by x.declarer desc limit 1
$$;

CREATE FUNCTION sluice.latest_changes(since timestamp with time zone, page integer) RETURNS TABLE(address tid, name text, key text, used bigint, head numeric)
    LANGUAGE sql STABLE
    AS $$
    select c.ctid, c.name, c.key, c.used, c.head from sluice.limit_change c where c.at >= since order by c.at desc limit page
$$;

CREATE FUNCTION sluice.leave_limits() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
begin
    if old.stops > 1 and (new.stops is null or new.ended_as is not null) then
        perform sluice.drop_kept(array[old.id]);
    end if;
    if old.hold = 'room' then
        perform sluice.leave_lines(array[old.id]);
    elsif old.slot = 'taken' and (new.slot is distinct from 'taken' or new.attempts > old.attempts) then
        perform sluice.give_back(array[old.holding]);
    elsif old.slot = 'offered' or sluice.has_room_in(old.slot, old.holding, 'sluice:capability') then
        -- It gives up its turn, or leaves its worker's slot to the next.
        insert into sluice.limit_change (name, key) values ('sluice:capability', old.capability);
    end if;
    return null;
end $$;

CREATE FUNCTION sluice.leave_lines(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with gone as (delete from sluice.limit_line w where w.job_id = any(ids) returning w.name, w.key)
    insert into sluice.limit_change (name, key) select distinct g.name, g.key from gone g;
end $$;

CREATE FUNCTION sluice.leave_worker(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.end_assignments(array(select j.id from sluice.job j where j.id = any(ids) and j.terms is not null), tried => false);
    perform sluice.issue(ids);
end $$;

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

CREATE FUNCTION sluice.limit_of(limit_name text, limit_key text) RETURNS TABLE(concurrency integer, rate integer, rate_period interval, source text)
    LANGUAGE sql STABLE
    AS $$
    (select r.concurrency, r.rate, r.rate_period, r.source from sluice.limit_rule r
     where (r.name, r.key, r.source) = (limit_name, limit_key, 'key')
     union all
     (select r.concurrency, r.rate, r.rate_period, r.source from sluice.limit_rule r
      where (r.name, r.key) = (limit_name, '') and r.source <> 'key' order by r.source desc)
     union all
     select c.concurrency, c.rate, c.rate_period, 'declared' from sluice.capability c
     where limit_name = 'sluice:capability' and c.name = limit_key
     union all
     select c.per_tenant, null, null, 'declared' from sluice.capability c
     where starts_with(limit_name, 'sluice:tenant:') and c.name = substr(limit_name, length('sluice:tenant:') + 1))
    limit 1
$$;

CREATE FUNCTION sluice.limits_are_due(since timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.limit_change c where c.at >= since)
        or exists (select from sluice.limit_state s where s.look_at between since and clock_timestamp());
end $$;

CREATE SEQUENCE sluice.limit_cursor
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;

CREATE FUNCTION sluice.limits_from() RETURNS timestamp with time zone
    LANGUAGE sql
    RETURN LEAST(to_timestamp((((COALESCE(pg_sequence_last_value('sluice.limit_cursor'::regclass), (0)::bigint))::numeric / '1000000'::numeric))::double precision), (now() - '00:00:00.1'::interval));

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

CREATE FUNCTION sluice.link_jobs(requests sluice.job_request[], places jsonb, ids bigint[], drawn bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    missing record;
begin
    perform sluice.keep_jobs(array(
        select distinct p.parent
        from unnest(requests) with ordinality r,
             lateral (select unnest(r.after) union all select ids[(places -> unnest(r.after_refs))::integer]) p (parent)
        where ids[r.ordinality] = drawn[r.ordinality]));
    with link as (
        select l.*, (select true from sluice.any_job j where j.id = l.parent and j.id < l.child) as found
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

CREATE FUNCTION sluice.lock_due_triggers(scheduler_name text, due_from bigint, due_by bigint, most integer) RETURNS TABLE(trigger sluice.quartz_trigger, detail sluice.quartz_job_detail, blocked boolean)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    own_name constant text := sluice.quartz_capability(scheduler_name);
begin
    if exists (select from sluice.paused_capability p where p.name = own_name)
       or exists (select from sluice.stopped_worker w where w.name = own_name)
       or exists (select from sluice.quartz_firing f where f.stage = 'waiting' and f.scheduler = scheduler_name offset sluice.page_size()) then
        return;
    end if;
    return query
        select due.t, due.d, exists (select from sluice.quartz_firing f
                                     where (f.job_name, f.job_group, f.scheduler) = ((due.t).job_name, (due.t).job_group, scheduler_name)
                                       and f.exclusive and f.stage <> 'ended' offset 0)
        from (select * from sluice.lock_parked_triggers(scheduler_name)
              union all
              select * from (select t, job.d from sluice.quartz_trigger t
                             cross join lateral (select d from sluice.quartz_job_detail d
                                                 where (d.scheduler, d.job_group, d.job_name) = (t.scheduler, t.job_group, t.job_name)
                                                 offset 0 for key share skip locked) job
                             where t.scheduler = scheduler_name and t.next_fire_time between due_from and due_by
                               and t.state = 'waiting' and t.parked_for is distinct from t.next_fire_time
                             order by t.next_fire_time, t.priority desc limit most for no key update of t skip locked) page) due (t, d)
        order by (due.t).next_fire_time, (due.t).priority desc limit most;
end $$;

COMMENT ON FUNCTION sluice.lock_due_triggers(scheduler_name text, due_from bigint, due_by bigint, most integer) IS 'Private: locks the first of a Quartz scheduler''s due triggers, and returns each with its job and whether that is blocked.';

CREATE FUNCTION sluice.lock_jobs(ids bigint[], wait boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    locked bigint[] := '{}';
begin
    loop
        if wait then
            locked := locked || array(select j.id from sluice.job j where j.id = any(ids) order by j.id for no key update);
            locked := locked || array(select h.id from sluice.history h where h.id = any(ids) order by h.id for no key update);
        else
            locked := locked || array(select j.id from sluice.job j where j.id = any(ids) for no key update skip locked);
            locked := locked || array(select h.id from sluice.history h where h.id = any(ids) for no key update skip locked);
        end if;
        exit when not wait or locked = ids;
        -- These have moved back meanwhile.
        ids := array(select j.id from sluice.any_job j where j.id = any(ids) except select unnest(locked));
        exit when ids = '{}';
    end loop;
    return array(select unnest(locked) order by 1);
end $$;

CREATE FUNCTION sluice.lock_limits(wait boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if not wait then
        return pg_try_advisory_xact_lock(1397511491, 25);
    end if;
    perform pg_advisory_xact_lock(1397511491, 25);
    return true;
end $$;

CREATE FUNCTION sluice.lock_parked_triggers(scheduler_name text) RETURNS TABLE(trigger sluice.quartz_trigger, detail sluice.quartz_job_detail)
    LANGUAGE plpgsql
    AS $$
declare
    of_group text := '';
    of_name  text := '';
begin
    loop
        select t.job_group, t.job_name into of_group, of_name from sluice.quartz_trigger t
        where t.scheduler = scheduler_name and (t.job_group, t.job_name) > (of_group, of_name) and t.state = 'waiting' and t.parked_for = t.next_fire_time
        order by t.job_group, t.job_name limit 1;
        exit when not found;
        continue when sluice.is_quartz_job_blocked(scheduler_name, of_group, of_name);
        return query
            select first.t, job.d
            from (select d from sluice.quartz_job_detail d
                  where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, of_group, of_name) for key share skip locked) job,
                 (select t from sluice.quartz_trigger t
                  where (t.scheduler, t.job_group, t.job_name) = (scheduler_name, of_group, of_name) and t.state = 'waiting' and t.parked_for = t.next_fire_time
                  order by t.next_fire_time, t.priority desc limit 1 for no key update skip locked) first;
    end loop;
end $$;

CREATE FUNCTION sluice.lock_quartz_job(scheduler_name text, of_group text, of_name text, with_triggers boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    return (select count(*) from (select from sluice.quartz_job_detail d
                                  where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, of_group, of_name) for no key update skip locked) l)
         = (select count(*) from sluice.quartz_job_detail d where (d.scheduler, d.job_group, d.job_name) = (scheduler_name, of_group, of_name))
       and (not with_triggers
            or (select count(*) from (select from sluice.quartz_trigger t
                                      where (t.job_name, t.job_group, t.scheduler) = (of_name, of_group, scheduler_name) for no key update skip locked) l)
             = (select count(*) from sluice.quartz_trigger t where (t.job_name, t.job_group, t.scheduler) = (of_name, of_group, scheduler_name)));
end $$;

CREATE FUNCTION sluice.lock_unkept(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
begin
    ids := array(select i from unnest(ids) i where pg_try_advisory_xact_lock(1397511498, sluice.keep_lock(i)));
    return array(select h.id from sluice.history h where h.id = any(ids) for update skip locked);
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

CREATE FUNCTION sluice.log(token text, message text, level text DEFAULT 'info'::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a     sluice.bearer := sluice.find_attempt(token);
    line  text := replace(coalesce(message, ''), token, '[redacted]');
    named text := lower(coalesce(level, ''));
    usual text := case when named in ('trace', 'debug') then 'debug' when named in ('', 'info', 'notice') then 'info'
                       when named in ('warn', 'warning') then 'warn'
                       when named in ('error', 'critical', 'fatal', 'alert', 'emergency') then 'error' end;
begin
    if usual is null then
        raise invalid_parameter_value using message = format('level is %L: use debug, info, warn or error', left(level, 40));
    elsif a.status = 'unknown' or sluice.keep_jobs(array[a.job]) = '{}' then
        a.status := 'unknown';
    elsif (select sluice.takes_lines(j.finished_at) from sluice.any_job j where j.id = a.job) then
        a.status := 'current';
    end if;
    perform sluice.append_entry(sluice.require_current(a), 'line', usual, case when length(line) > 8192 then left(line, 8189) || '...' else line end);
end $$;

COMMENT ON FUNCTION sluice.log(token text, message text, level text) IS 'Adds a line to the log of an attempt''s job, also after the attempt, until the job has been final for ten minutes.';

CREATE FUNCTION sluice.log_firings(scheduler_name text, ids bigint[], attempts integer[], times timestamp with time zone[], levels text[], messages text[], drops bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    own    bigint[] := array(select j.id from sluice.any_job j
                             where j.id = any(ids) and j.capability = sluice.quartz_capability(scheduler_name) and sluice.takes_lines(j.finished_at));
    locked bigint[] := array(select j.id from sluice.job j where j.id = any(own) for key share skip locked)
                    || array(select h.id from sluice.history h where h.id = any(own) for key share skip locked);
begin
    locked := array(select i from unnest(locked) i where pg_try_advisory_xact_lock(1397511499, sluice.log_turn(i, 'line')));
    perform sluice.append_log(
        'line', array(select case when i = any(locked) then i end from unnest(ids) i), attempts, array(select generate_subscripts(ids, 1)),
        times, levels, array(select left(m, 8192) from unnest(messages) m), drops);
    return array(select unnest(own) except select unnest(locked));
end $$;

COMMENT ON FUNCTION sluice.log_firings(scheduler_name text, ids bigint[], attempts integer[], times timestamp with time zone[], levels text[], messages text[], drops bigint[]) IS 'Private: stores what the runs of a Quartz scheduler have logged.';

CREATE FUNCTION sluice.log_turn(job bigint, kind text) RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN CASE kind WHEN 'line'::text THEN (job % '2147483648'::bigint) ELSE (~ (job % '2147483648'::bigint)) END;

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
        (select next_fire_at from sluice.timetable where paused and state = 'active' and not retired and at is null
         order by next_fire_at limit 1),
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

CREATE FUNCTION sluice.max_depth() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 1000;

CREATE FUNCTION sluice.may_be_the_job(t sluice.tenant_health, miss jsonb) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((t).only_job IS NOT NULL) AND (NOT (miss ? 'personal'::text)));

CREATE FUNCTION sluice.may_delete() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    page constant integer := 4 * sluice.page_size();
begin
    return pg_try_advisory_xact_lock(1397511491, 2)
       and not exists (select from (select k.locked from sluice.cascade k order by k.id limit page) k where k.locked is null)
       and not exists (select from (select p.replayed from sluice.changed_parent p where not p.locked order by p.id limit page) p where p.replayed > 0);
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
    awaits_too text[],
    limits jsonb,
    tags jsonb,
    holding jsonb,
    stops smallint
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='1', vacuum_index_cleanup='on', vacuum_truncate=off, fillfactor='42');

COMMENT ON TABLE sluice.job IS 'Private: every job, and the truth about it. Read sluice.jobs.';

COMMENT ON COLUMN sluice.job.journal IS 'The assignment that began its journal. Null: the latest.';

COMMENT ON COLUMN sluice.job.timeout IS 'Its own, in place of that of its terms.';

COMMENT ON COLUMN sluice.job.follows_fault IS 'It descends from a job that on_fault added.';

COMMENT ON COLUMN sluice.job.limits IS 'The limits that it names, as sluice.read_limits gives them.';

COMMENT ON COLUMN sluice.job.tags IS 'An object of texts to find it by, or null if it has none.';

COMMENT ON COLUMN sluice.job.holding IS 'What its latest attempt was granted. It holds that while its slot is taken.';

COMMENT ON COLUMN sluice.job.stops IS 'How often it has been stopped at the head of a line since its last start, if it needs several keys.';

CREATE FUNCTION sluice.may_leave(j sluice.job, worker_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (j.terms is null or j.in_progress_since is null and exists (
                select from sluice.capability c
                where c.name = j.capability and c.policy ->> 'on_error' = 'reroute'
                  and coalesce(cardinality(j.tried), 0) + 1 < (c.policy -> 'max_reroute_attempts')::integer))
        and exists (select from sluice.takers t, unnest(t.untried) other
                    where t.id = j.id and other <> worker_name and not exists (select from sluice.stopped_worker w where w.name = other)
                      and not sluice.holds_tenant(other, j.tenant));
end $$;

CREATE FUNCTION sluice.may_start_at_once(on_worker text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    return pg_try_advisory_xact_lock_shared(1397511491, 0) and not sluice.is_guarded(on_worker);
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
            select w.job_id as id from sluice.limit_line w where (w.name, w.key) = ('sluice:capability', n.name) order by w.place limit 1) h
        where sluice.owes_slot(n.name)
        union all
        select 'unreleased', s.id, null from sample s
        where case s.hold
            when 'unserved' then (select k.live <> '{}' from sluice.takers k where k.id = s.id)
            when 'room' then (select w.name <> 'sluice:capability' and w.place <= k.head and w.cost <= k.free - k.kept is not false and w.cost > k.most is not true
                              from sluice.limit_line w, sluice.standing(w.name, w.key, now()) k where w.job_id = s.id) is not false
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

CREATE FUNCTION sluice.names_limit(job bigint, name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return exists (select from sluice.any_job j where j.id = job and j.limits @> jsonb_build_array(jsonb_build_object('name', name)) offset 0);
end $$;

CREATE FUNCTION sluice.needs(limits jsonb, tenant text, capability text, per_tenant integer, worker text, hold text) RETURNS TABLE(turn bigint, name text, key text, cost integer, lined boolean)
    LANGUAGE sql IMMUTABLE
    AS $$
    select l.turn, l.need ->> 'name', l.need ->> 'key', (l.need -> 'cost')::integer, true from jsonb_array_elements(limits) with ordinality l (need, turn)
    union all select 101, hold, tenant, 1, true where hold is not null
    union all select 102, 'sluice:capability', capability, 1, false where capability is not null
    union all select 103, 'sluice:tenant:' || capability, tenant, 1, false where capability is not null and per_tenant is not null
    union all select 104, 'sluice:worker', worker, 1, false where worker is not null
$$;

CREATE FUNCTION sluice.needy_spawner(job_id bigint) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select c.parent from sluice.child c where c.child = job_id and exists (
        select from sluice.any_job p where p.id = c.parent and p.state <> 'succeeded' and coalesce(p.journal, p.assignment) = c.journal offset 0) limit 1);
end $$;

CREATE FUNCTION sluice.never() RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    RETURN '9999-12-31 00:00:00+00'::timestamp with time zone;

CREATE FUNCTION sluice.next_chance(limit_name text, limit_key text, rate_period interval, woken_until timestamp with time zone, moment timestamp with time zone) RETURNS TABLE(at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    select least(
        woken_until,
        (select min(k.until) from sluice.limit_kept k where (k.name, k.key) = (limit_name, limit_key) and k.until > moment),
        (select min(r.at) + rate_period from sluice.limit_spend r where (r.name, r.key) = (limit_name, limit_key) and r.at > coalesce(moment - rate_period, 'infinity')),
        coalesce((select p.until from sluice.limit_pause p where (p.name, p.key) = (limit_name, limit_key) and p.until > moment),
                 -- Nothing tells a capability that its workers have more slots.
                 case when limit_name = 'sluice:capability' then moment + sluice.patience() end),
        moment + interval '10 minutes')
$$;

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

CREATE FUNCTION sluice.next_in_lines(names text[], keys text[], moment timestamp with time zone, share integer, OUT ids bigint[], OUT looks sluice.limit_entry[], OUT again sluice.limit_entry[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    with line as materialized (
        select k.name, k.key, s.head, w.ids, w.cost, w.more
        from unnest(names, keys) k (name, key)
        cross join lateral (select s.head, s.most, case when s.free is not null then greatest(0, s.free - s.woken - s.kept) end as room
                            from sluice.standing(k.name, k.key, moment) s offset 0) s
        cross join lateral (
            select array_agg(j.id) as ids, sum(w.cost) filter (where j.id is not null) as cost, count(*) >= share or count(j.id) < count(*) as more
            from sluice.front_of_line(k.name, k.key, s.head, s.room, s.most, share) w
            left join lateral (select j.id from sluice.job j where j.id = w.job_id and j.hold = 'room' for no key update skip locked) j on true
            where s.head is not null) w)
    select array(select i from line l, unnest(l.ids) i where i is not null),
           array_agg((l.name, l.key, 0, 0, null, l.cost, l.head, true)::sluice.limit_entry),
           array_agg((l.name, l.key, 0, 0, null, 0, null, false)::sluice.limit_entry) filter (where l.more or l.cost = 0)
    into ids, looks, again from line l;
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

CREATE FUNCTION sluice.next_turns(capability_name text, moment timestamp with time zone, page integer, OUT ids bigint[], OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    -- Each look counts the offers, so they are kept to this many. It leaves the nodes plenty to claim.
    most_offers constant integer := 5000;
    since    timestamptz := sluice.limits_from();
    c        sluice.capability;
    last     record;
    -- The jobs that still have their turn: the offered, and under fair those that keep a worker's slot busy.
    kept     bigint[];
    turns    jsonb;
    offers   bigint;
    busy     bigint;
    free     bigint;
    head     numeric;
    capacity bigint;
    room     bigint;
    wanted   integer;
    tenants  text[];
    turn_to  text;
begin
    ids := '{}';
    select * into c from sluice.capability k where k.name = capability_name;
    perform sluice.count_unmarked(c);
    more := c.unmarked <> '{}';
    if c.adopted_to = 0 then
        return;
    end if;
    select * into last from sluice.last_turn(c.name);
    with turn as materialized (
        select j.id, j.tenant, j.slot = 'offered' as uncounted, j.state <> 'awaiting' as busy
        from (select j.id, j.tenant, j.slot, j.state from sluice.job j where j.id = any(last.jobs) offset 0) j
        where j.slot = 'offered' or c.fair and j.slot = 'taken' and j.state <> 'awaiting'
        union all
        select j.id, j.tenant, true, false from sluice.job j where j.id = any(c.unmarked) and (j.state in ('running', 'awaiting') or j.interrupted))
    select array(select t.id from turn t where t.busy), coalesce(jsonb_object_agg(u.tenant, array[u.uncounted, u.busy]), '{}'),
           coalesce(sum(u.uncounted), 0), coalesce(sum(u.busy), 0)
    into kept, turns, offers, busy
    from (select t.tenant, count(*) filter (where t.uncounted) as uncounted, count(*) filter (where t.busy) as busy from turn t group by 1) u;
    -- This comes second, so that a job which starts in between is counted twice, and not missed.
    select s.free, least(s.head, u.head) into free, head
    from (select coalesce(sum(u.used), 0)::bigint as used, min(u.head) as head from sluice.latest_changes(since, sluice.page_of_changes()) u
          where (u.name, u.key) = ('sluice:capability', c.name)) u,
         sluice.standing('sluice:capability', c.name, moment, u.used) s;
    capacity := case when c.fair then sluice.capacity(c.name) end;
    room := least(least(most_offers, free) - offers, 2 * capacity - busy);
    if room <= 0 then
        return;
    end if;

    if c.fair or c.per_tenant is not null then
        -- Without fair turns, the heads of at least 100 tenants compete.
        wanted := least(greatest(least(room, page), case when not c.fair then 100 end)
                        + (select count(*) from jsonb_object_keys(turns)) + coalesce(c.concurrency - free, 0), 4 * sluice.page_size());
        tenants := sluice.tenants_in_line(c.name, coalesce(last.last_tenant, ''), wanted);
        if tenants = '{}' then
            return;
        end if;
        select * into ids, turn_to from sluice.choose_by_tenant(c, head, tenants, turns, capacity, least(room, page), room >= 1000);
        -- If none of a whole page of tenants has room, the next turn begins after them.
        turn_to := coalesce(turn_to, tenants[wanted]);
    else
        ids := array(
            select w.job_id
            from (select w.job_id from sluice.limit_line w
                  where (w.name, w.key) = ('sluice:capability', c.name) and w.place >= head order by w.place offset 0) w,
                 lateral (select from sluice.job j where j.id = w.job_id and j.hold = 'room' for no key update skip locked) j
            limit least(room, page));
    end if;
    if ids <> '{}' or turn_to is not null then
        delete from sluice.limit_turn t where t.ctid = last.address;
        insert into sluice.limit_turn (capability, jobs, last_tenant) values (c.name, kept || ids, coalesce(turn_to, ''));
        more := more or cardinality(ids) < room;
    end if;
end $$;

CREATE FUNCTION sluice.node_mark(node_name text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN ('node '::text || regexp_replace(node_name, '(-[b-df-hj-np-tv-xz24-9]{6,10})?-[b-df-hj-np-tv-xz24-9]{5}$'::text, ''::text));

CREATE FUNCTION sluice.note_ahead(tickets bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    update sluice.pulled_attempt a set ahead = true where a.ticket = any(tickets);
end $$;

CREATE FUNCTION sluice.note_change(limit_name text, limit_key text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.limit_change (name, key, onward) values (limit_name, coalesce(limit_key, ''), limit_key is null);
    perform sluice.wake('held', false);
end $$;

CREATE FUNCTION sluice.note_faults(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    with faulted as materialized (
        select j.id, j.finished_at, j.capability, j.tenant, j.schedule, coalesce(j.reason, '') as reason from sluice.any_job j where j.id = any(ids)),
    noted as (
        insert into sluice.fault (job_id, at, capability, tenant, kind, schedule)
        select f.id, f.finished_at, f.capability, f.tenant, k.kind, f.schedule
        from (select sluice.error_kind(f.reason) as kind, array_agg(f) as jobs from faulted f group by f.reason offset 0) k,
             unnest(k.jobs) f (id bigint, finished_at timestamptz, capability text, tenant text, schedule text, reason text)
        on conflict do nothing returning tenant, capability, kind)
    insert into sluice.fault_change (tenant, capability, kind, jobs)
    select n.tenant, n.capability, n.kind, count(*) from noted n group by 1, 2, 3;
end $$;

CREATE TABLE sluice.quartz_import (
    scheduler text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    item_group text NOT NULL COLLATE pg_catalog."C",
    item_name text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL,
    start_time bigint,
    digest text,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE sluice.quartz_import IS 'Private: all that was ever imported from Quartz, so that a later import brings back nothing that has gone.';

CREATE FUNCTION sluice.note_import(scheduler_name text, of_kind text, of_group text, of_name text, tenant_name text, start bigint, row_digest text) RETURNS sluice.quartz_import
    LANGUAGE plpgsql
    AS $$
declare
    earlier sluice.quartz_import;
begin
    select * into earlier from sluice.quartz_import i
    where (i.scheduler, i.kind, i.item_group, i.item_name) = (scheduler_name, of_kind, of_group, of_name) and (tenant_name in (i.tenant, '') or i.tenant = '')
    order by i.tenant <> tenant_name limit 1;
    insert into sluice.quartz_import (scheduler, kind, item_group, item_name, tenant, start_time, digest)
    values (scheduler_name, of_kind, of_group, of_name, tenant_name, start, row_digest)
    on conflict on constraint quartz_import_pkey do update set start_time = start, digest = row_digest, seen_at = now();
    return earlier;
end $$;

CREATE FUNCTION sluice.note_instances(seen jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    insert into sluice.pull_instance as i (worker, name, seen_at, tickets)
    select s.worker, s.name, now(), coalesce(s.tickets, '{}') from jsonb_to_recordset(seen) s (worker text, name text, tickets bigint[])
    order by s.worker, s.name
    on conflict (worker, name) do update
    set seen_at = excluded.seen_at, tickets = array(select a.ticket from sluice.pulled_attempt a where a.ticket = any(i.tickets || excluded.tickets));

    delete from sluice.pull_instance i where i.ctid = any(array(
        select o.ctid from sluice.pull_instance o
        join (select r.worker, r.name, row_number() over (partition by r.worker order by r.seen_at desc) as place from sluice.pull_instance r) r using (worker, name)
        where (r.place > 1000 or o.seen_at < now() - interval '1 hour') and not exists (select from sluice.pulled_attempt a where a.ticket = any(o.tickets))
        limit 1000 for update of o skip locked));
end $$;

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

CREATE FUNCTION sluice.note_probe(by_process integer, worker_name text, ids bigint[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.health h
    set prober = null, probe_job = ids[1], probing_until = moment + interval '25 seconds', next_probe_at = moment + interval '25 seconds'
    where h.worker = worker_name and h.prober = by_process and cardinality(ids) > 0;
end $$;

CREATE FUNCTION sluice.offer_turns(capabilities text[], moment timestamp with time zone, page integer, OUT jobs integer, OUT served text[], OUT unfinished text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    capability text;
    turns      record;
    offered    bigint[] := '{}';
begin
    served := '{}';
    foreach capability in array capabilities loop
        turns := sluice.next_turns(capability, moment, page / cardinality(capabilities));
        offered := offered || turns.ids;
        if turns.ids <> '{}' then
            served := served || capability;
        end if;
        if turns.more then
            unfinished := unfinished || capability;
        end if;
    end loop;
    jobs := cardinality(offered);
    if jobs > 0 then
        perform sluice.step_out_of_lines(offered, moment), sluice.issue(offered, offer => true);
    end if;
end $$;

CREATE FUNCTION sluice.open_jobs_from(c sluice.capability, job_id bigint) RETURNS TABLE(id bigint, tenant text, priority smallint, due_at timestamp with time zone, queued boolean, uncounted boolean)
    LANGUAGE sql STABLE
    AS $$
    select j.id, j.tenant, j.priority, j.due_at, j.state = 'queued',
           (j.state in ('running', 'awaiting') or j.interrupted)
           and not sluice.has_room_in(j.slot, j.holding, case when c.per_tenant is null then 'sluice:capability' else 'sluice:tenant:' || c.name end)
    from sluice.job j
    where j.finished_at is null and (j.capability, j.id) >= (c.name, job_id) and j.capability <= c.name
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

CREATE FUNCTION sluice.others_missing(h sluice.health, tenant_name text, most integer) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select count(*) from (
        select from sluice.tenant_health t where t.missed_at > h.answered_at and t.worker = h.worker and t.tenant <> tenant_name
        order by t.missed_at limit most) t);
end $$;

CREATE FUNCTION sluice.owes_slot(capability_name text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
declare
    c sluice.capability;
begin
    select * into c from sluice.capability k where k.name = capability_name;
    return not exists (select from sluice.paused_capability p where p.name = capability_name) and (
        select least(1, sluice.free_room('sluice:capability', capability_name) - count(*) filter (where j.slot = 'offered'),
                     case when c.fair or c.per_tenant is not null
                          then 1 - count(*) - (select coalesce(sum(s.in_use), 0) from sluice.limit_state s where (s.name, s.key) = ('sluice:capability', c.name)) end) > 0
        from sluice.last_turn(capability_name) t, unnest(t.jobs) u (id), lateral (select j.slot from sluice.job j where j.id = u.id offset 0) j
        where j.slot is not null);
end $$;

CREATE FUNCTION sluice.owns_limit_key(limit_name text, limit_key text, tenant_name text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN starts_with(limit_name, 'sluice:'::text) THEN ((limit_name ~~ 'sluice:%:%'::text) AND (limit_key = tenant_name)) ELSE sluice.is_tenants_key(limit_key, ARRAY[tenant_name]) END;

CREATE FUNCTION sluice.page_size() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 250;

CREATE FUNCTION sluice.page_of_changes() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN (4 * sluice.page_size());

CREATE FUNCTION sluice.patience() RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN '00:00:01'::interval;

CREATE FUNCTION sluice.patience_after(stops integer) RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (stops > 1) THEN (((4)::double precision ^ ((stops - 1))::double precision) * '00:00:01'::interval) ELSE NULL::interval END;

CREATE FUNCTION sluice.pause(capability text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_name('capability', capability);
    if not sluice.pause_key('sluice:capability', capability, 'infinity') then
        return false;
    end if;
    perform sluice.record_act('pause', 'capability', capability);
    return true;
end $$;

COMMENT ON FUNCTION sluice.pause(capability text) IS 'Starts no more of a capability''s attempts. Returns whether anything changed.';

CREATE FUNCTION sluice.pause_key(limit_name text, limit_key text, pause_until timestamp with time zone, may_shorten boolean DEFAULT true) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
    if pause_until > clock_timestamp() then
        insert into sluice.limit_pause as p (name, key, until) values (limit_name, limit_key, pause_until)
        on conflict (name, key) do update set until = excluded.until where p.until < excluded.until or may_shorten and p.until > excluded.until;
    else
        delete from sluice.limit_pause p where may_shorten and (p.name, p.key) = (limit_name, limit_key);
    end if;
    if not found then
        return false;
    end if;
    perform sluice.note_change(limit_name, limit_key);
    return true;
end $$;

CREATE FUNCTION sluice.pause_limit(name text, key text, until timestamp with time zone) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_limit(name, key);
    if key is null then
        raise invalid_parameter_value using message = 'the key is null: name the key to pause, which is '''' for jobs that give none';
    end if;
    if sluice.pause_key(name, key, until) then
        perform sluice.record_act(case when until > now() then 'pause_limit' else 'resume_limit' end, 'limit', name, null,
                                  jsonb_strip_nulls(jsonb_build_object('key', key, 'until', until)));
    end if;
end $$;

COMMENT ON FUNCTION sluice.pause_limit(name text, key text, until timestamp with time zone) IS 'Starts no job under one key of a limit until a time. Null, or a time that is past, resumes the key.';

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
    if not sluice.pause_key('sluice:worker', worker, 'infinity') then
        return false;
    end if;
    perform sluice.record_act('pause_worker', 'worker', worker);
    return true;
end $$;

COMMENT ON FUNCTION sluice.pause_worker(worker text) IS 'Takes a worker out of service: its jobs wait or go to another. Returns whether anything changed.';

CREATE FUNCTION sluice.period_of(capability text, periods jsonb) RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN (((COALESCE((periods -> capability), (periods -> ''::text)))::bigint)::double precision * '00:00:00.000001'::interval);

CREATE FUNCTION sluice.place(priority smallint, due_at timestamp with time zone, job_id bigint) RETURNS numeric
    LANGUAGE sql STABLE
    RETURN ((((priority)::numeric * '100000000000000000000000000000000000000'::numeric) + ((((EXTRACT(epoch FROM due_at) * '1000000'::numeric))::bigint)::numeric * '10000000000000000000'::numeric)) + (job_id)::numeric);

CREATE FUNCTION sluice.place_aside(cost bigint) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    RETURN ('10000000000000000000000000000000000000000'::numeric + (cost)::numeric);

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

COMMENT ON FUNCTION sluice.plan_replay(job_id bigint, from_step text, afresh boolean) IS 'Changes nothing, and names the steps that a replay would have `kept`, `resumed` and `redone`. Its `checkpoint` is `kept`, `dropped` or null, and `cancelled_children` counts the jobs that a redo would cancel. Null if the job is neither faulted nor cancelled.';

CREATE FUNCTION sluice.post_entries(entries sluice.limit_entry[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with summed as (
        select e.name, e.key, bool_or(e.looked) as looked, min(e.head) as head,
               coalesce(sum(e.used), 0)::bigint as used, coalesce(sum(e.woken), 0)::bigint as woken,
               sum(e.spent)::bigint as spent, min(e.spent_at) filter (where e.spent <> 0) as earliest,
               array_agg(e.spent) filter (where e.spent <> 0) as costs, array_agg(e.spent_at) filter (where e.spent <> 0) as times
        from unnest(entries) e group by 1, 2),
    keys as materialized (
        select e.name, e.key, e.looked, e.costs, e.times, was.address, was.look_at, l.rate_period, w.since, expired.addresses,
               greatest(was.at, moment) as at,
               greatest(0, coalesce(was.in_use, 0) + e.used) as in_use,
               coalesce(was.spent, 0) - coalesce(expired.cost, 0) + case
                   when e.earliest is null then 0
                   when e.earliest > w.since then e.spent
                   else (select coalesce(sum(u.cost), 0)::bigint from unnest(e.costs, e.times) u (cost, at) where u.at > w.since) end as spent,
               greatest(0, case when was.woken_until > moment then was.woken else 0 end + e.woken) as woken,
               -- Later wakes do not put this off, or a busy key would keep room for ever for a job that never came.
               case when e.woken > 0 and (was.woken > 0 and was.woken_until > moment) is not true
                    then moment + sluice.patience() else was.woken_until end as woken_until,
               case when e.looked then e.head else least(was.head, e.head) end as head
        from summed e
        left join lateral (
            select s.ctid as address, s.* from sluice.limit_state s where (s.name, s.key) = (e.name, e.key) order by s.id desc limit 1) was on true
        -- Only a key that has spent something needs its rate.
        left join lateral (select l.rate_period from sluice.limit_of(e.name, e.key) l where e.earliest is not null or was.spent_from is not null offset 0) l on true
        cross join lateral (select coalesce(moment - l.rate_period, 'infinity') as since) w
        -- What has left the window. That is all of it if there is no rate, or if refunds have cancelled every start.
        cross join lateral (
            select sum(o.cost)::bigint as cost, array_agg(o.ctid) as addresses from sluice.limit_spend o
            where was.spent_from is not null and (o.name, o.key) = (e.name, e.key)
              and o.at between was.spent_from and case when e.looked and was.spent = 0 then 'infinity' else w.since end) expired),
    old_states as (delete from sluice.limit_state s where s.ctid = any(array(select k.address from keys k))),
    old_spends as (delete from sluice.limit_spend r where r.ctid = any(array(select unnest(k.addresses) from keys k))),
    new_spends as (
        insert into sluice.limit_spend (name, key, at, cost)
        select k.name, k.key, u.at, sum(u.cost) from keys k, unnest(k.costs, k.times) u (cost, at)
        where k.costs is not null and u.at > k.since group by 1, 2, 3)
    insert into sluice.limit_state (name, key, at, in_use, spent, spent_from, woken, woken_until, head, look_at)
    select k.name, k.key, k.at, k.in_use, k.spent, moment - k.rate_period, k.woken, k.woken_until, k.head, case
        when k.head is not null and k.looked
            then (select n.at from sluice.next_chance(k.name, k.key, k.rate_period, case when k.woken > 0 then k.woken_until end, moment) n)
        when k.head is not null then least(moment, k.look_at)
        -- An idle key keeps its row until this look, so that one in steady use is never searched for in vain.
        when k.in_use = 0 then moment + greatest('10 seconds', case when k.spent <> 0 then k.rate_period end) end
    from keys k
    where (k.looked and k.head is null and k.in_use = 0 and k.spent = 0 and k.woken = 0) is not true;
end $$;

CREATE FUNCTION sluice.postpone(r sluice.job_request, key_hash bytea) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
declare
    held sluice.debounce;
    job  record;
    due  timestamptz;
begin
    select * into held from sluice.debounce d where d.hash = postpone.key_hash;

    -- An overdue job that a node has claimed is left to start, or a stream of edits could keep it locked for ever.
    select j.id, j.created_at, j.run_at, j.start_by, j.limits, j.state = 'queued' or j.hold in ('limit', 'room') as in_line into job from sluice.job j
    where j.id = held.job_id and j.attempts = 0 and j.ended_as is null
      and case when held.latest < clock_timestamp() and j.step in ('route', 'run')
               then exists (select from sluice.tickets t where t.id = j.ticket offset 0) else true end
    for no key update;
    if not found or sluice.is_being_erased(job.id) then
        return null;
    end if;

    update sluice.debounce d set latest = job.created_at + r.max_wait
    where d.hash = held.hash and job.created_at + r.max_wait < coalesce(d.latest, 'infinity');
    due := greatest(r.run_at, least(clock_timestamp() + r.wait, held.latest, job.created_at + r.max_wait));
    if due = job.run_at and r.limits is not distinct from job.limits then
        update sluice.job j set input = r.input, tags = r.tags, start_by = r.start_by where j.id = job.id;
    else
        update sluice.job j set input = r.input, tags = r.tags, start_by = r.start_by, limits = r.limits, run_at = due, due_at = due, slot = null where j.id = job.id;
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
    if not exists (select from sluice.health h where h.worker = probe.worker and h.waits_until > now())
       and not exists (select from sluice.tenant_health t where t.worker = probe.worker and t.waits_until > now()) then
        return false;
    end if;
    insert into sluice.probe_request values (probe.worker) on conflict do nothing;
    perform sluice.record_act('probe', 'worker', worker) where found;
    perform sluice.wake('catalogue', false);
    return true;
end $$;

COMMENT ON FUNCTION sluice.probe(worker text) IS 'Has the next waiting job try a worker whose breaker is open, or one job of each tenant that is held for it, at once. Returns false if there is neither.';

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
        when h.probing_until between now() and now() + interval '1 minute' then case
            when h.prober = by_process then case when h.probe_job is null then 'fresh' else 'queued' end
            -- The probe under way may hang for its tenant's sake.
            when h.prober is null and exists (
                select from sluice.tenant_health t
                where (t.worker, t.tenant) = (h.worker, (select j.tenant from sluice.job j where j.id = h.probe_job))) then 'early' end
        when h.next_probe_at not between now() and now() + interval '1 minute'
             or exists (select from sluice.probe_request r where r.worker = h.worker) then 'due'
        else 'early' end;
end $$;

CREATE FUNCTION sluice.probe_tenants(worker_name text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    h      sluice.health;
    t      sluice.tenant_health;
    probed integer := 0;
begin
    select * into h from sluice.health k where k.worker = worker_name for no key update skip locked;
    if not sluice.tenant_probe_is_asked(h) then
        return;
    end if;
    for t in
        select * from sluice.tenant_health k where k.worker = worker_name and k.next_probe_at > now() and k.waits_until > now()
        limit sluice.page_size() for update skip locked
    loop
        update sluice.tenant_health k set next_probe_at = now(), retry_at = null where (k.worker, k.tenant) = (t.worker, t.tenant);
        perform sluice.hold_tenant(t, now());
        probed := probed + 1;
    end loop;
    delete from sluice.probe_request r
    where probed < sluice.page_size() and r.worker in (select q.worker from sluice.probe_request q where q.worker = worker_name for update skip locked);
end $$;

CREATE FUNCTION sluice.prober_for(worker_name text, by_process integer) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return coalesce((select max(s.process) from sluice.serving s where s.worker = worker_name and s.backend = sluice.pull_backend()), by_process);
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

CREATE FUNCTION sluice.progress_mark(progress jsonb, attempt integer) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN to_hex(jsonb_hash_extended(progress, (attempt)::bigint));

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

CREATE FUNCTION sluice.purge(ending text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_variable
declare
    room    integer := 4 * sluice.page_size();
    periods constant jsonb := sluice.retention_periods(ending);
    spans   constant interval[] := array(select distinct p.value::bigint * interval '1 microsecond' from jsonb_each(periods) p order by 1);
    span    interval;
begin
    if not sluice.may_delete() then
        return false;
    elsif sluice.delete_leftovers() or sluice.purge_backlog_page() or sluice.review_keepers() then
        return true;
    end if;

    -- A job that moved to the history later would lie behind the cursors.
    if exists (select from sluice.job j where j.ended_as = ending and j.finished_at < now() - spans[1]) then
        if sluice.archive_page() then
            return true;
        end if;
        insert into sluice.spared
        select 0, j.id from sluice.job j where j.ended_as = ending and j.finished_at < now() - spans[1] limit room on conflict do nothing;
    end if;

    delete from sluice.purge_cursor c where c.ending = ending and c.period <> all(spans);
    for span in
        select s from unnest(spans) s order by (select c.moved_at from sluice.purge_cursor c where (c.ending, c.period) = (ending, s)) nulls first
    loop
        room := sluice.advance_purge(ending, span, periods, room);
        if room = 0 then
            return true;
        end if;
    end loop;
    -- Those that were locked may still be, so they are no reason to call again.
    perform sluice.purge_spared(0, room);
    return exists (select from sluice.purge_backlog b where b.job_id > 0);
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
    page   constant integer := 4 * sluice.page_size();
    room   integer := page;
    next   bigint;
    weight integer;
    need   record;
begin
    while room > 0 loop
        delete from sluice.purge_backlog b
        where b.ctid = (select k.ctid from sluice.purge_backlog k where not k.deleted order by k.job_id limit 1)
        returning b.job_id into next;
        exit when not found;
        room := room - sluice.generation_cost();
        select sluice.weight(h.input, h.output) into weight from sluice.history h where h.id = next and sluice.lock_unkept(array[next]) <> '{}';
        continue when sluice.expired(array[next]) = '{}';
        need := sluice.find_keeper(next, page);
        if need.keeper is not null or weight is null then
            insert into sluice.spared values (coalesce(need.keeper, 0), next) on conflict do nothing;
            room := room - page / 10;
        elsif need.children <= page then
            room := room - weight - sluice.delete_jobs(array[next], page);
        else
            perform sluice.delete_links(array(
                select d.ctid from (select k.ctid, k.child from sluice.dependency k where k.parent = next limit page) d
                where coalesce((select c.state from sluice.any_job c where c.id = d.child), 'succeeded') = 'succeeded'));
            insert into sluice.purge_backlog values (false, next);
            room := 0;
        end if;
    end loop;
    return room < page;
end $$;

CREATE FUNCTION sluice.purge_jobs(ids bigint[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    -- A job with more children than this is looked at by itself.
    few    constant integer := 2;
    locked bigint[];
begin
    if ids = '{}' then
        return 0;
    end if;
    with judged as materialized (select * from sluice.find_keepers(sluice.expired(ids), few)),
         needed as (insert into sluice.spared select k.keeper, k.id from judged k where k.keeper is not null on conflict do nothing)
    select array(select k.id from judged k where k.keeper is null) into ids;

    -- The lock conflicts with that of an enqueue that names the job as a parent, and
    -- the next statement sees any such enqueue that has committed.
    locked := sluice.lock_unkept(ids);
    with judged as materialized (select * from sluice.find_keepers(sluice.expired(locked), few)),
         needed as (insert into sluice.spared
                    select k.keeper, k.id from judged k where k.keeper is not null
                    union all select 0, b.id from (select unnest(ids) except select unnest(locked)) b (id) on conflict do nothing),
         wide as (insert into sluice.purge_backlog select false, k.id from judged k where k.children > few on conflict do nothing)
    select array(select k.id from judged k where k.children <= few) into ids;
    perform sluice.delete_jobs(ids, 8 * sluice.page_size()) where ids <> '{}';
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.purge_slots() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    page    constant integer := 4 * sluice.page_size();
    cutoff  constant timestamptz := now() - (select max(p.value::bigint) * interval '1 microsecond' from jsonb_each(sluice.retention_periods('faulted')) p);
    gaps    constant bigint[] := array(select g.id from sluice.gap g where g.recorded_at < cutoff limit page for update skip locked);
    timings constant bigint[] := array(select f.id from sluice.former_timing f where f.ended_at < cutoff limit page for update skip locked);
    watches constant tid[] := array(
        select w.ctid from sluice.watched_slot w
        where w.raised_at < cutoff and w.slot is distinct from (select t.next_fire_at from sluice.timetable t where t.id = w.schedule_id)
        limit page for update skip locked);
begin
    delete from sluice.gap g where g.id = any(gaps);
    delete from sluice.former_timing f where f.id = any(timings);
    delete from sluice.watched_slot w where w.ctid = any(watches);
    return page in (cardinality(gaps), cardinality(timings), cardinality(watches));
end $$;

CREATE FUNCTION sluice.purge_spared(keeper_id bigint, room integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    ids constant bigint[] := sluice.first_that_fit(array(select s.job_id from sluice.spared s where s.keeper = keeper_id order by s.job_id limit room), room);
begin
    if ids <> '{}' then
        delete from sluice.spared s where s.keeper = keeper_id and s.job_id = any(ids);
        perform sluice.purge_jobs(ids);
    end if;
    return cardinality(ids);
end $$;

CREATE FUNCTION sluice.put_pulled_schedules() RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '10ms'
    AS $$
declare
    x      record;
    latest record;
    s      sluice.timetable;
begin
    if not exists (select from sluice.declaration d where d.pending) or not pg_try_advisory_xact_lock(1397511491, 21) then
        return;
    end if;
    perform set_config('sluice.declaring', 'pulled', true);
    for x in select d.name, d.setting from sluice.declaration d where d.pending group by 1, 2 order by random() limit 50 loop
        begin
            -- First, so that a declaration which comes or goes meanwhile leaves them pending again.
            update sluice.declaration d set pending = false where (d.kind, d.name, d.setting) = ('schedule', x.name, x.setting) and d.pending;
            select d.node, d.value into latest from sluice.declarations d
            where (d.kind, d.name, d.setting) = ('schedule', x.name, x.setting) order by d.declarer desc limit 1;
            s := jsonb_populate_record(null::sluice.timetable, latest.value);
            -- A node may have declared it since, or an operator have used the name for other work.
            continue when latest.value is null or exists (
                select from sluice.timetable t where (t.tenant, t.name) = (s.tenant, s.name) and t.declared_at is null and t.capability <> s.capability);
            perform sluice.act_for(left(latest.node, 200));
            perform sluice.define_schedule(
                s.name, s.capability, s.input, s.tenant, s.cron, s.every, zone => s.zone, misfire => s.misfire, overlap => s.overlap,
                priority => s.priority, start_at => s.start_at, end_at => s.end_at, limits => s.limits, tags => s.tags,
                succeed_within => s.succeed_within, on_miss => s.on_miss, timeout => s.timeout);
            perform sluice.mark_declared(s.name, s.tenant);
        exception
            when lock_not_available then null;
            -- The limit on inputs has been lowered since it was checked.
            when invalid_parameter_value then raise warning 'the declared schedule % was refused: %', to_json(x.name), sqlerrm;
        end;
    end loop;
    perform set_config('sluice.declaring', 'off', true), set_config('sluice.actor', '', true);
end $$;

CREATE FUNCTION sluice.put_rule(limit_name text, limit_key text, rule_source text, at_once integer, starts integer, period interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if at_once is null and starts is null then
        delete from sluice.limit_rule r where (r.name, r.key, r.source) = (limit_name, coalesce(limit_key, ''), rule_source);
    else
        insert into sluice.limit_rule
        values (limit_name, coalesce(limit_key, ''), rule_source, nullif(at_once, 0), nullif(starts, 0), case when starts > 0 then period end)
        on conflict (name, key, source) do update set concurrency = excluded.concurrency, rate = excluded.rate, rate_period = excluded.rate_period;
    end if;
    perform sluice.note_change(limit_name, limit_key) where found;
end $$;

CREATE FUNCTION sluice.quartz_capability(scheduler_name text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN ('quartz:'::text || scheduler_name);

CREATE FUNCTION sluice.quartz_data(typed jsonb) RETURNS bytea
    LANGUAGE sql STABLE
    AS $$
    select string_agg('\x00'::bytea || convert_to(part, 'UTF8'), '' order by f.key, place)
    from jsonb_each(typed) f, unnest(array[f.key, f.value ->> 'type', f.value ->> 'value']) with ordinality p (part, place)
$$;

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
        from sluice.any_job j join sluice.quartz_job q on q.id = (j.firing -> 'job')::bigint where j.id = a.job);
end $$;

CREATE FUNCTION sluice.quartz_time(moment timestamp with time zone) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN floor(((1000)::numeric * EXTRACT(epoch FROM (moment - '1970-01-01 00:00:00+00'::timestamp with time zone))));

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

CREATE FUNCTION sluice.read_debounce(r sluice.job_request, value jsonb) RETURNS sluice.job_request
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

CREATE FUNCTION sluice.read_former_timings(most integer) RETURNS SETOF sluice.timetable
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return query
        select was.*
        from sluice.former_timing f,
             lateral (select from sluice.timetable t where (t.tenant, t.name) = (f.tenant, f.name) for no key update skip locked) t,
             jsonb_populate_record(null::sluice.timetable, f.timing || jsonb_build_object('id', f.id)) was
        order by f.id limit most;
end $$;

CREATE FUNCTION sluice.read_integer(value jsonb) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (jsonb_typeof(value) <> 'number'::text) THEN NULL::bigint WHEN ((abs((value)::numeric) <= ('9223372036854775807'::bigint)::numeric) AND ((value)::numeric = trunc((value)::numeric))) THEN (value)::bigint ELSE NULL::bigint END;

CREATE FUNCTION sluice.read_limits(given jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    example constant text := '{"name": "llm-tokens", "key": "acme", "cost": 1200}';
    most    constant integer := 8;
    limits  jsonb := '[]';
    one     jsonb;
    unknown jsonb;
    named   jsonb;
    problem text;
begin
    if given is null or given in ('null', '[]') then
        return null;
    elsif jsonb_typeof(given) <> 'array' then
        raise invalid_parameter_value using message = format('limits is %s: use an array, like [%s]', sluice.describe(given), example);
    elsif jsonb_array_length(given) > most then
        raise invalid_parameter_value using message = format('limits has %s entries: a job names at most %s', jsonb_array_length(given), most);
    end if;
    for i in 0..jsonb_array_length(given) - 1 loop
        one := given -> i;
        if jsonb_typeof(one) <> 'object' then
            raise invalid_parameter_value using message = format('limits[%s] is %s: use an object, like %s', i, sluice.describe(one), example);
        end if;
        unknown := jsonb_path_query_first(one - '{name,key,cost}'::text[], 'strict $.keyvalue().key');
        named := jsonb_build_object('name', one -> 'name', 'key', coalesce(nullif(one -> 'key', 'null'), '""'));
        problem := case
            when unknown is not null then format(' has the unknown field %s: use name, key or cost', sluice.describe(unknown))
            when jsonb_typeof(named -> 'name') <> 'string' then format('.name is %s: use a string, like "llm-tokens"', sluice.describe(one -> 'name'))
            when jsonb_typeof(named -> 'key') <> 'string' then format('.key is %s: use a string, like "acme"', sluice.describe(one -> 'key'))
            when length(named ->> 'key') > 255 then format('.key has %s characters: use at most 255', length(named ->> 'key'))
            when one -> 'cost' <> 'null' and (sluice.read_integer(one -> 'cost') between 1 and 1000000000) is not true
                then format('.cost is %s: use a whole number from 1 to 1000000000', sluice.describe(one -> 'cost'))
            when starts_with(named ->> 'name', 'sluice:') then '.name begins with "sluice:", as only those of capabilities and workers do: choose another'
            when limits @> jsonb_build_array(named - 'key')
                then format(' names %s again: name a limit once, with one key and the whole cost', named -> 'name') end;
        if problem is not null then
            raise invalid_parameter_value using message = format('limits[%s]%s', i, problem);
        end if;
        problem := sluice.check_name(format('limits[%s].name', i), named ->> 'name');
        limits := limits || (named || jsonb_build_object('cost', coalesce(sluice.read_integer(one -> 'cost'), 1)));
    end loop;
    if jsonb_array_length(limits) = 1 then
        return limits;
    end if;
    return (select jsonb_agg(l order by l ->> 'name' collate "C") from jsonb_array_elements(limits) l);
end $_$;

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
        release := sluice.limits_are_due(sluice.limits_from());
    end if;
    search_took := extract(epoch from clock_timestamp() - began) * 1e6;
    last_ticket := sluice.last_ticket();
    open_transactions := sluice.open_transactions();
    version := (select c.version from sluice.catalogue c);
    workers := sluice.worker_states(by_process, pull_workers);
    if cardinality(tickets) > 0 then
        gone := array(select u.ticket from unnest(jobs, tickets) u (job, ticket)
                      where not exists (select from sluice.any_job j where j.id = u.job
                                        and (j.ticket = u.ticket or j.yielded = j.attempts and j.state <> 'cancelled') offset 0));
    end if;
end $$;

CREATE FUNCTION sluice.read_rate(rate text, OUT starts integer, OUT period interval) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    part  constant text := '(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)';
    parts text[] := regexp_match(lower(regexp_replace(rate, '\s', '', 'g')), '^(\d{1,10})/(.+)$');
    span  text := regexp_replace(parts[2], '^(?=[a-z])', '1');
begin
    if rate is null or btrim(rate) = '' then
        starts := case when rate is not null then 0 end;
        return;
    end if;
    if span ~ ('^(' || part || '){1,5}$') and parts[1]::bigint between 1 and 1000000000 then
        select parts[1], sum(m[1]::numeric * ('{"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}'::jsonb -> m[2])::numeric) * interval '1 second'
        into starts, period from regexp_matches(span, part, 'g') m
        having max(m[1]::numeric) <= 100000000;
    end if;
    if period between interval '1 millisecond' and interval '366 days' is not true then
        raise invalid_parameter_value using message = format(
            'the rate is %s: write 1 to 1000000000 starts in a period of 1ms to 366d, such as 100/s or 5/10m', to_json(left(rate, 50)));
    end if;
end $_$;

CREATE FUNCTION sluice.read_request(object jsonb) RETURNS sluice.job_request
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    r      sluice.job_request;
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
            r.timeout := case when value <> 'null' then sluice.read_wait('timeout', value) end;
            wanted := case when r.timeout < '1 millisecond' then 'a duration of at least 1ms, or leave it out for the worker''s' end;
        when 'limits' then
            r.limits := sluice.read_limits(value);
            wanted := null;
        when 'tags' then
            r.tags := sluice.read_tags(value);
            wanted := null;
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
                'unknown field %s: use capability, input, tenant, key, run_at, start_by, timeout, limits, tags, priority, group_key, order_key, after, after_mode, debounce, detached or ref',
                sluice.describe(to_jsonb(field)));
        end case;
        if wanted is not null and value <> 'null' then
            raise invalid_parameter_value using message = format('%s is %s: use %s', field, sluice.describe(value), wanted);
        end if;
    end loop;
    return r;
end $_$;

CREATE FUNCTION sluice.read_requests(jobs jsonb, OUT requests sluice.job_request[], OUT places jsonb, OUT debounced boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $_$
declare
    largest integer := (select s.max_input_bytes from sluice.setting s);
    n       integer := 0;
    object  jsonb;
    r       sluice.job_request;
    ref     text;
begin
    debounced := jobs @? 'lax $[*].debounce.key';
    -- One statement reads a list of usual jobs quicker than the loop does. Its first job says whether to try.
    r := sluice.usual_request(jobs -> 0);
    if sluice.is_plainly_valid(r, largest) then
        select array_agg(e.request) into requests from (select sluice.usual_request(o) as request from jsonb_array_elements(jobs) o offset 0) e
        having bool_and(sluice.is_plainly_valid(e.request, largest) is true);
        if found then
            return;
        end if;
    end if;

    requests := '{}';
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

CREATE FUNCTION sluice.read_tags(tags jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
    name    text;
    value   jsonb;
    problem text;
begin
    if tags is null or tags in ('null', '{}') then
        return null;
    elsif jsonb_typeof(tags) <> 'object' then
        problem := format('tags is %s: use an object of texts, like {"customer": "c-17"}', sluice.describe(tags));
    elsif (select count(*) from jsonb_object_keys(tags)) > 16 then
        problem := format('tags has %s pairs: a job has at most 16', (select count(*) from jsonb_object_keys(tags)));
    else
        for name, value in select * from jsonb_each(tags) loop
            problem := case
                when length(name) not between 1 and 100 or strpos(name, ':') > 0 or name <> btrim(name, E' \t\r\n')
                    then format('tags has the name %s: use 1 to 100 characters, with no colon and no space at either end', sluice.describe(to_jsonb(name)))
                when jsonb_typeof(value) <> 'string' then format('tags.%s is %s: use a string', name, sluice.describe(value))
                when length(value #>> '{}') > 255 then format('tags.%s has %s characters: use at most 255', name, length(value #>> '{}')) end;
            exit when problem is not null;
        end loop;
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = problem;
    end if;
    return tags;
end $$;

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
    -- A paused schedule's slots pass too, to be recorded. A one-shot keeps its own.
    return query
        select * from sluice.timetable where paused and state = 'active' and not retired and at is null and next_fire_at <= now()
        order by next_fire_at limit most for no key update skip locked;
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

CREATE FUNCTION sluice.reap_firings(scheduler_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    lost record;
begin
    for lost in
        select f.job_id, f.stage, f.attempt, j.state, j.reason, j.ticket, j.worker, (f.detail).requests_recovery and exists (
                   select from sluice.quartz_job_detail d where (d.scheduler, d.job_group, d.job_name) = (f.scheduler, f.job_group, f.job_name)) as recovers
        from sluice.quartz_firing f
        cross join lateral (select k.state, k.reason, k.ticket, k.worker from sluice.any_job k where k.id = f.job_id offset 0) j
        where f.stage in ('running', 'waiting') and f.scheduler = scheduler_name
          and case f.stage when 'running' then f.alive_until < now() else j.state in ('succeeded', 'faulted', 'cancelled') end
        limit sluice.page_size() for update of f skip locked
    loop
        continue when sluice.lock_jobs(array[lost.job_id], wait => false) = '{}';
        select j.state, j.reason into lost.state, lost.reason from sluice.any_job j where j.id = lost.job_id;
        if lost.state = 'running' then
            perform sluice.interrupt(array[lost.job_id], 'its worker was silent for longer than its heartbeat', array['ticket ' || lost.ticket]);
            select j.state, j.reason into lost.state, lost.reason from sluice.job j where j.id = lost.job_id;
        end if;
        -- A job that was adopted during its run is ended by the worker that began it, whose fault stands.
        if (lost.recovers or lost.stage = 'waiting') and lost.state not in ('succeeded', 'cancelled') and coalesce(lost.reason, '') not like 'crash_loop%'
           and (lost.state = 'faulted' and lost.worker <> sluice.quartz_capability(scheduler_name)) is not true then
            -- A node faults the job once the application has been away for so long that its worker is retired.
            perform sluice.restart(array[lost.job_id], lost.job_id) where lost.state = 'faulted';
            update sluice.quartz_firing f set stage = 'waiting', cause = 'recovery' where f.job_id = lost.job_id and lost.stage = 'running';
        else
            perform sluice.end_firings(scheduler_name, array[lost.job_id], array[lost.attempt],
                array['its JVM stopped during the run, and the job does not request recovery: replay it if it is safe to repeat'],
                '{}', '{delete_if_spent}', '{null}');
        end if;
    end loop;
end $$;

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

CREATE FUNCTION sluice.record_cost(token text, used jsonb, "limit" text DEFAULT NULL::text, delay interval DEFAULT NULL::interval) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    a      sluice.bearer := sluice.find_reporter(token);
    pauses boolean := "limit" is not null and a.status = 'current' and sluice.names_limit(a.job, "limit");
begin
    if a.status = 'unknown' then
        perform sluice.require_current(a);
    elsif "limit" is not null and delay is null then
        raise invalid_parameter_value using message = 'limit is given without a delay: say how long its key is to be paused';
    end if;
    perform sluice.record_use(a.job, a.attempt, sluice.check_used(used), case when pauses then "limit" end,
                              case when pauses then least(delay, '8760 hours') end);
    return pauses;
end $$;

COMMENT ON FUNCTION sluice.record_cost(token text, used jsonb, "limit" text, delay interval) IS 'Gives an attempt''s true costs by limit, and may pause the job''s key of one limit. Returns whether it did pause one.';

CREATE FUNCTION sluice.record_definition(s sluice.timetable) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    was     sluice.timetable;
    changed text[];
    source  constant text := case when sluice.called_by_node() then current_setting('sluice.declaring', true) end;
begin
    if source = 'on' then
        return;
    end if;
    select * into was from sluice.timetable t where t.tenant = s.tenant and t.name = s.name for no key update;
    if found then
        changed := array(
            select f.key from jsonb_each(to_jsonb(s)) f join jsonb_each(to_jsonb(was)) w using (key)
            where f.value <> w.value and f.key in (
                'capability', 'input', 'priority', 'group_key', 'misfire', 'overlap', 'order_key', 'condition',
                'cron', 'every', 'at', 'zone', 'start_at', 'end_at', 'max_fires', 'except_on', 'rules', 'limits', 'tags',
                'succeed_within', 'on_miss', 'timeout')
            union select 'declared' where was.declared_at is not null and source is distinct from 'pulled' order by 1);
    end if;
    perform sluice.record_act('define_schedule', 'schedule', s.name, s.tenant, jsonb_build_object('capability', s.capability, 'changed', changed))
    where changed is distinct from '{}';
end $$;

CREATE FUNCTION sluice.record_former_timing(timing_id bigint, runs jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    s record;
begin
    select t.id, t.tenant, t.name, t.at, t.last_fire_at, t.succeed_within into s from sluice.timetable t
    where (t.tenant, t.name) = (select f.tenant, f.name from sluice.former_timing f where f.id = timing_id)
    for no key update skip locked;
    delete from sluice.former_timing f where f.id = timing_id and f.name = s.name;
    if found and jsonb_typeof(runs) = 'array' then
        perform sluice.record_gaps(s.id, runs, s.last_fire_at, s.succeed_within);
        -- A one-shot fires its slot however late, so that one is not missed.
        perform sluice.close_gaps(s.id, s.at, s.at) where s.at is not null;
        delete from sluice.watched_slot w where (w.schedule_id, w.slot) = (s.id, s.at) and w.job_id is null and w.raised_at is null;
    end if;
end $$;

CREATE TABLE sluice.gap (
    id bigint NOT NULL,
    schedule_id bigint NOT NULL,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone NOT NULL,
    step interval,
    slots bigint,
    cause text NOT NULL,
    recorded_at timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE sluice.gap IS 'Private: evenly spaced slots that made no job. Read sluice.missed_slots.';

CREATE FUNCTION sluice.record_gap(run sluice.gap, last_fired timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
begin
    update sluice.gap g set until = run.until, step = run.since - g.until, slots = g.slots + run.slots, recorded_at = now()
    where g.id = (select l.id from sluice.gap l where l.schedule_id = run.schedule_id order by l.since desc limit 1)
      and g.cause = run.cause and g.until < run.since and g.until > coalesce(last_fired, '-infinity') and num_nulls(g.step, run.step) = 0
      and (g.slots = 1 or g.step = run.since - g.until) and (run.slots = 1 or run.step = run.since - g.until);
    if not found then
        insert into sluice.gap (schedule_id, since, until, step, slots, cause)
        values (run.schedule_id, run.since, run.until, run.step, run.slots, run.cause);
    end if;
end $$;

CREATE FUNCTION sluice.record_gaps(of_schedule bigint, runs jsonb, last_fired timestamp with time zone, within interval) RETURNS void
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
declare
    gaps constant sluice.gap[] := array(
        select (null, of_schedule, r.since, r.until, r.step * interval '1 microsecond', r.slots, r.cause, null)::sluice.gap
        from jsonb_to_recordset(runs) r (since timestamptz, until timestamptz, step bigint, slots bigint, cause text));
    run  sluice.gap;
    room bigint := 1000;
begin
    foreach run in array gaps loop
        perform sluice.record_gap(run, last_fired);
    end loop;
    perform sluice.fold_gaps(of_schedule);
    for run in select * from unnest(gaps) g where within is not null and g.step is not null order by g.since desc loop
        insert into sluice.watched_slot (schedule_id, slot, due_at, cause)
        select of_schedule, slot, slot + within, run.cause
        from generate_series(run.until - (least(run.slots, room) - 1) * run.step, run.until, run.step) slot
        on conflict do nothing;
        room := room - run.slots;
        exit when room <= 0;
    end loop;
end $$;

CREATE FUNCTION sluice.record_import(scheduler_name text, of_kind text, of_name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.record_act('import_quartz', 'capability', sluice.quartz_capability(scheduler_name), null, jsonb_build_object(of_kind, of_name));
end $$;

COMMENT ON FUNCTION sluice.record_import(scheduler_name text, of_kind text, of_name text) IS 'Private: records in the audit something that an import gave a Quartz scheduler.';

CREATE FUNCTION sluice.record_job_act(action text, job_id bigint, detail jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    perform sluice.record_act(action, 'job', j.id::text, j.tenant, detail, j.id) from sluice.any_job j where j.id = job_id;
end $$;

CREATE FUNCTION sluice.record_log(of_kind text, tokens text[], writers integer[], times timestamp with time zone[], levels text[], bodies text[], drops bigint[], keys bigint[] DEFAULT NULL::bigint[]) RETURNS text[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    bearers  sluice.bearer[] := array(select a from sluice.find_attempts(tokens) a);
    ids      bigint[] := array(select b.job from unnest(bearers) b where b.status <> 'unknown');
    locked   bigint[];
    attempts integer[];
    statuses text[];
begin
    if of_kind = 'message' then
        locked := array(select j.id from sluice.job j where j.id = any(ids) for share skip locked);
    else
        locked := array(select j.id from sluice.job j where j.id = any(ids) for key share skip locked);
        if cardinality(locked) < cardinality(ids) then
            locked := locked || array(select h.id from sluice.history h where h.id = any(ids) for key share skip locked);
        end if;
    end if;
    locked := array(select i from unnest(locked) i where pg_try_advisory_xact_lock(1397511499, sluice.log_turn(i, of_kind)));

    select array_agg(w.status order by w.place), array_agg(case w.status when 'stored' then w.job end order by w.place), array_agg(w.attempt order by w.place)
    into statuses, ids, attempts
    from (select b.ordinality as place, b.job, b.attempt,
                 case when b.status = 'unknown' or j.open is null then 'unknown'
                      when not j.open then 'over' when b.job = any(locked) then 'stored' else 'busy' end as status
          from unnest(bearers) with ordinality b
          left join lateral (
              select case of_kind when 'line' then sluice.takes_lines(j.finished_at)
                     else j.attempts = b.attempt and sluice.is_under_way(j.state, j.interrupted, j.reported) end is true as open
              from sluice.any_job j where j.id = b.job limit 1) j on true) w;
    if of_kind = 'line' then
        ids := sluice.begin_logs(ids, attempts, writers, times, levels, bodies, drops, keys);
    end if;
    perform sluice.append_log(of_kind, ids, attempts, writers, times, levels, bodies, drops, keys) where array_remove(ids, null) <> '{}';
    return statuses;
end $$;

CREATE FUNCTION sluice.record_looks(looks sluice.limit_entry[], again sluice.limit_entry[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.post_entries(array(
        select (e.name, e.key, 0, 0, null, e.woken,
                (select min(w.place) from sluice.limit_line w where (w.name, w.key) = (e.name, e.key) and w.place >= e.head), true)::sluice.limit_entry
        from unnest(looks) e), moment);
    update sluice.limit_state s set look_at = moment
    where s.ctid = any(array(select (select k.ctid from sluice.limit_state k where (k.name, k.key) = (e.name, e.key) order by k.id desc limit 1)
                             from unnest(again) e)) and s.head is not null;
end $$;

CREATE FUNCTION sluice.record_miss(miss jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
    many     constant integer := 25;
    job_id   bigint := miss -> 'job';
    tenant   text := miss ->> 'tenant';
    at       timestamptz := sluice.ago((miss -> 'ago')::bigint);
    confined boolean := miss ? 'confined' and exists (select from sluice.offer o where o.worker = miss ->> 'worker' and o.tenants <> array[tenant]);
    shared   boolean := miss ? 'shared' or confined;
    counts   boolean := not miss ? 'shed';
    first    timestamptz;
    began    timestamptz;
    hasty    boolean;
    probe    boolean;
    was      sluice.health;
    h        sluice.health;
    t        sluice.tenant_health;
    was_held boolean;
    -- For a tenant that is left over, how many others miss too.
    others   bigint := 0;
    left_out boolean := false;
begin
    insert into sluice.health (worker) values (miss ->> 'worker') on conflict do nothing;
    select * into was from sluice.health k where k.worker = miss ->> 'worker' for no key update;
    h := sluice.after_answer(was, miss -> 'answer');
    select * into t from sluice.tenant_health k where (k.worker, k.tenant) = (h.worker, tenant) for update;
    select j.missed_at, j.started_at, miss ? 'hung' and sluice.is_hasty(j.timeout, j.terms) into first, began, hasty from sluice.any_job j where j.id = job_id;
    probe := h.probe_job is not distinct from job_id;
    was_held := t.held_since is not null;
    if h.closed_at between t.since and clock_timestamp() then
        others := sluice.others_missing(h, tenant, many);
        left_out := h.misses = 0 and others < many;
    end if;
    if miss ? 'hung' then
        counts := (hasty or began < h.closed_at and h.closed_at <= clock_timestamp()) is not true;
    end if;

    if counts and (h.down_since is not null or not (miss ? 'personal' or was_held or left_out)) and not confined then
        h.misses := least(h.misses + 1, 1000000);
        h.missed_jobs := (job_id || array_remove(h.missed_jobs, job_id))[:5];
        h.missed_at := at;
        h.missed_late := miss ? 'late';
        h.last_error := miss ->> 'error';
        h.erred_for := miss ->> 'tenant';
    end if;
    if h.down_since is null and h.misses >= 5 and shared and sluice.tenants_in_run(h) = 1 then
        select 0, '{}' into h.misses, h.missed_jobs;
    elsif h.down_since is null and h.misses >= 5 then
        h.down_since := clock_timestamp();
        h.waits_until := h.down_since + (miss -> 'wait')::bigint * interval '1 microsecond';
        h.next_probe_at := h.down_since + interval '1 second';
    elsif probe then
        h.probes := case when hasty then 0 else least(h.probes + 1, 4) end;
        h.next_probe_at := statement_timestamp() + least(2 ^ h.probes, 15) * interval '1 second';
        select null, null, null into h.prober, h.probe_job, h.probing_until;
    end if;
    if counts then
        t := sluice.count_tenants_miss(t, miss, at, began, may_hold => h.down_since is null, alone => not shared);
    end if;
    perform sluice.save_health(h, was);

    return jsonb_build_object(
        'at', at, 'open', h.waits_until > now(), 'opened', h.down_since is not null and was.down_since is null,
        'held', t.waits_until > now() and not sluice.may_be_the_job(t, miss), 'newlyHeld', t.held_since is not null and not was_held,
        'lapsed', least(h.waits_until, t.waits_until) <= now(), 'waited', (extract(epoch from at - first) * 1e9)::bigint,
        'probed', miss ? 'hung' and (began > was.down_since and h.down_since is not null or began > t.held_since or exists (
            select from sluice.outage o where o.ended_at > began and o.worker = h.worker and o.began_at < began)),
        'own', not probe and others = 0 and first is not null and h.answered_at <= clock_timestamp()
            and (t.worker is null or t.only_job = job_id or t.held_since is null and t.since > first) and (
            h.answered_at > (select e.at from sluice.event e where e.job_id = job_id and e.type = 'errored' order by e.id desc limit 1)
            or h.steady_at > first
               and not exists (select from sluice.any_job j where j.id = any(h.missed_jobs) and h.steady_at > j.missed_at is not true)));
end $$;

CREATE FUNCTION sluice.record_progress(ids bigint[], attempts integer[], reports jsonb) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION sluice.record_undo(token text, name text, request jsonb) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION sluice.record_undo(token text, name text, request jsonb) IS 'Names the job that undoes a step if this job is cancelled. Returns false while an earlier undoing of that step is under way.';

CREATE FUNCTION sluice.record_use(job_id bigint, attempt integer, used jsonb, pause_name text, pause interval) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    j record;
begin
    -- A total that is known already waits for no lock.
    perform sluice.lock_jobs(array[k.id], wait => true) from sluice.any_job k
    where k.id = job_id and k.attempts = attempt and k.limits is not null
      and (pause_name is not null
           or exists (select from jsonb_to_recordset(k.holding) h (name text, spent bigint) where (used ->> h.name)::bigint <> h.spent));
    if not found then
        return;
    end if;
    select k.holding, k.started_at into j from sluice.any_job k where k.id = job_id and k.attempts = attempt;
    with held as (
        select h.name, h.key, h.cost, h.spent, coalesce(case when h.spent is not null then (used ->> h.name)::bigint end, h.spent) as truly
        from jsonb_to_recordset(j.holding) h (name text, key text, cost integer, spent bigint)),
    changed as (
        insert into sluice.limit_change (name, key, spent, spent_at)
        select h.name, h.key, greatest(h.truly, 0) - h.spent, case when h.truly < h.spent then j.started_at else clock_timestamp() end
        from held h where h.truly <> h.spent and not starts_with(h.name, 'sluice:') returning 1),
    settled as (
        select jsonb_agg(jsonb_build_object('name', h.name, 'key', h.key, 'cost', h.cost, 'spent', case when h.truly < 0 then 0 else h.truly end)) as holding
        from held h having exists (select from changed)),
    live as (update sluice.job k set holding = s.holding from settled s where k.id = job_id)
    update sluice.history k set holding = s.holding from settled s where k.id = job_id;

    perform sluice.pause_key(h.name, h.key, clock_timestamp() + pause, may_shorten => false)
    from jsonb_to_recordset(j.holding) h (name text, key text)
    where h.name = pause_name and pause > '0' and not starts_with(h.name, 'sluice:');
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

CREATE FUNCTION sluice.redate_limits() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    horizon timestamptz := sluice.horizon();
    s       record;
begin
    for s in select k.name, k.key from sluice.limit_state k where k.at > horizon limit sluice.page_size() loop
        exit when not sluice.lock_limits(false);
        with ahead as (select r.ctid, r.at from sluice.limit_spend r where (r.name, r.key) = (s.name, s.key) and r.at > clock_timestamp())
        update sluice.limit_spend r set at = r.at - ((select max(a.at) from ahead a) - now()) where r.ctid = any(array(select a.ctid from ahead a));
        update sluice.limit_state k set at = now(), spent_from = '-infinity', woken = 0, look_at = now() where (k.name, k.key) = (s.name, s.key);
    end loop;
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

CREATE FUNCTION sluice.refusals(ids bigint[], places numeric[], of_key integer[], costs integer[], lined boolean[], free bigint[], most integer[], heads numeric[]) RETURNS integer[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
    stops integer[] := '{}';
    -- One job's needs.
    first integer := 1;
    last  integer;
    stop  integer;
    k     integer;
begin
    while first <= cardinality(ids) loop
        last := first;
        while ids[last + 1] = ids[first] loop
            last := last + 1;
        end loop;

        stop := 0;
        for i in first..last loop
            k := of_key[i];
            if costs[i] > most[k] then
                stop := i;
                exit;
            elsif stop = 0 and (costs[i] > free[k] or lined[i] and places[i] > heads[k]) then
                stop := i;
            end if;
        end loop;

        for i in first..last loop
            stops[i] := stop;
            k := of_key[i];
            if stop = 0 then
                free[k] := free[k] - costs[i];
            elsif stop = i and lined[i] and costs[i] > most[k] is not true then
                heads[k] := least(heads[k], places[i]);
            end if;
        end loop;
        first := last + 1;
    end loop;
    return stops;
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

CREATE FUNCTION sluice.refuse_write() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    raise feature_not_supported using message = format(
        'sluice.%s is only for reading: to delete all that is kept of a tenant, call sluice.erase(tenant); '
        'for other changes use functions such as sluice.cancel, or shorten retention', tg_table_name);
end $$;

CREATE FUNCTION sluice.register(node_name text, lease interval, offers jsonb, capabilities jsonb, fresh boolean, declarer_id bigint, retention jsonb, schedules jsonb, limits jsonb DEFAULT '{}'::jsonb) RETURNS integer
    LANGUAGE plpgsql
    AS $_$
#variable_conflict use_variable
declare
    process_id integer;
begin
    if capabilities <> '[]' or limits <> '{}' or offers @? '$[*].limit' then
        -- Waits out the starts that have not seen the new limits.
        perform pg_advisory_xact_lock(1397511491, 0);
    end if;
    perform sluice.change_catalogue();
    perform sluice.evict_pull_workers(array(select o ->> 'worker' from jsonb_array_elements(offers) o where o ->> 'backend' <> sluice.pull_backend()));
    declarer_id := sluice.declare(declarer_id, node_name, offers, capabilities, retention, schedules, limits);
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

CREATE FUNCTION sluice.register_pull_worker(offers jsonb, lease interval, only_capabilities text[], only_tenants text[], enqueues boolean, overrides jsonb DEFAULT '{}'::jsonb, schedules jsonb DEFAULT '[]'::jsonb) RETURNS text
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
    perform sluice.check_pulled_schedule('pull worker ' || worker_name, only_capabilities, s) from jsonb_array_elements(schedules) s;
    terms := sluice.terms_id(wanted);
    insert into sluice.pull_override select terms, o.key, sluice.terms_id(o.value) from jsonb_each(overrides) o on conflict do nothing;
    insert into sluice.pull_reach
    select terms, case when not enqueues then coalesce(only_capabilities, array(select o ->> 'capability' from jsonb_array_elements(offers) o)) end,
           coalesce(only_tenants, case when not enqueues then '{}'::text[] end)
    on conflict do nothing;
    process_id := sluice.register('pull worker ' || worker_name, lease, offers, '[]', false, null, '{}', schedules);
    update sluice.process p set pull_terms = terms where p.id = process_id;
    return 'registered';
end $_$;

CREATE FUNCTION sluice.register_quartz(scheduler_name text, heartbeat_millis bigint) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    own_name constant text := sluice.check_name('the scheduler''s name', sluice.quartz_capability(scheduler_name));
    second   constant bigint := 1e9;
    -- Quartz has no timeout and no retry.
    wanted   constant jsonb := jsonb_build_object(
        'timeout', 3650 * 86400 * second, 'max_attempts', 1, 'delay', second, 'backoff', 'fixed', 'max_delay', second,
        'pull', jsonb_build_object('digest', md5(own_name || ' ' || heartbeat_millis), 'heartbeat', heartbeat_millis * 1000000,
                                   'outage_wait', 6 * 3600 * second, 'caller', 'quartz'));
    answer   text;
    renewed  integer;
begin
    loop
        update sluice.process p set renewed_at = now() where p.pull_terms = (select t.id from sluice.terms t where t.spec = wanted) returning p.id into renewed;
        exit when found;
        answer := sluice.register_pull_worker(
            jsonb_build_array(jsonb_build_object(
                'worker', own_name, 'capability', own_name, 'backend', sluice.pull_backend(), 'priority', 0, 'concurrency', 0, 'terms', wanted)),
            (heartbeat_millis + 1000) * interval '1 millisecond', null, null, false);
        if answer <> 'registered' then
            raise invalid_parameter_value using message = format(case answer
                when 'configured' then 'a node''s config has a worker named %s: give it or the scheduler another name'
                else '%s cannot register, since there are too many pull workers: stop some' end, own_name);
        end if;
    end loop;
    return renewed;
end $$;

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
        more := sluice.wake_lines(capability_name) > 0;
    elsif part = 'room' then
        more := sluice.wake_lines('') > 0;
        capabilities := array(select k.key from sluice.due_keys(sluice.limits_from(), clock_timestamp(), sluice.page_size()) k where k.name = 'sluice:capability');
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

        free := sluice.lock_jobs(children, wait => false);
        with link as (select u.*, u.child = any(free) as is_free from unnest(parents, children, replays) u (parent, child, replayed)),
        put_off as (
            insert into sluice.changed_parent (locked, parent, first_child, last_child, replayed)
            select true, l.parent, min(l.child), max(l.child), max(l.replayed) from link l
            where not l.is_free and exists (select from sluice.any_job j where j.id = l.child offset 0) group by l.parent)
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
    return sluice.limits_are_due('-infinity') or exists (select from sluice.limit_debt d where d.job_id > 0)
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
        if sluice.is_reviving(w.parent) or sluice.lock_jobs(array[w.parent], wait => false) = '{}' then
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
    when 'room' then return sluice.wake_lines();
    when 'limits' then return sluice.adopt_held_jobs() + sluice.adopt_backlogs();
    end case;
end $$;

CREATE FUNCTION sluice.release_parts() RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN '{cascades,deadlines,unserved,parents,children,joins,keys,limits,offers,room}'::text[];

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

CREATE FUNCTION sluice.remember_outage(worker_name text, began timestamp with time zone, error text, tenant_name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.outage (ended_at, worker, began_at, last_error, erred_for) values (clock_timestamp(), worker_name, began, error, tenant_name)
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
        from sluice.any_job j where j.id = parents[1];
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
    generation bigint[] := sluice.lock_jobs(sluice.replayable(array[job_id]), wait => true);
    room     integer := 2 * sluice.page_size();
    seen     integer;
    parents  bigint[];
    children bigint[];
begin
    if sluice.replayable(generation) = '{}' then
        return false;
    end if;
    perform sluice.retrieve(generation);
    perform sluice.restart(generation, job_id, sluice.redo(job_id, from_step, afresh));
    perform sluice.record_job_act('replay', job_id, jsonb_build_object('from_step', from_step, 'afresh', nullif(afresh, false)));
    perform sluice.renew_broken_links(job_id);
    while cardinality(generation) > 0 and room > 0 loop
        select count(*), array_agg(p.parent) filter (where p.broken), array_agg(p.child) filter (where p.broken)
        into seen, parents, children
        from (select d.parent, d.child, d.status = 'broken' and exists (select from sluice.any_job j where j.id = d.child offset 0) as broken
              from unnest(generation) g (id)
              cross join lateral (select * from sluice.dependency d where d.parent = g.id offset 0) d limit room) p;
        exit when children is null;
        room := room - greatest(seen, sluice.generation_cost());
        perform sluice.lock_jobs(children, wait => true);
        generation := (sluice.tell_children(parents, children, array_fill(job_id, array[cardinality(children)]))).revived;
    end loop;
    perform sluice.cascade_now(array[job_id]), sluice.wake('held', false);
    return true;
end $$;

COMMENT ON FUNCTION sluice.replay(job_id bigint, from_step text, afresh boolean) IS 'Has a faulted or cancelled job go on where it stopped, with the jobs that ended on its account. `from_step` and `afresh` redo finished work. Returns whether it did.';

CREATE FUNCTION sluice.replayable(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(select j.id from sluice.any_job j where j.id = any(ids) and j.state || '' in ('faulted', 'cancelled'));
end $$;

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

COMMENT ON FUNCTION sluice.take_report(token text, outcome text, output jsonb, reason text) IS 'Does what `sluice.report` does, and answers `taken`, `over` for a late report, or `unknown` for a wrong token.';

CREATE FUNCTION sluice.report(token text, outcome text, output jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    RETURN (sluice.take_report(token, outcome, output, reason) = 'taken'::text);

COMMENT ON FUNCTION sluice.report(token text, outcome text, output jsonb, reason text) IS 'Gives the outcome of awaited work: `success`, `declined`, `failed` or `expired`. Returns true for the first outcome and an identical repeat.

With `error`, or `unavailable` if the trouble is the worker''s, the work is tried again if the token''s own attempt is under way, and an `output` of `{"delay": 30}` puts that off for so many seconds. Those return true while the assignment is open. A `reason` is cut to 4,000 bytes, and an output past the size limit makes the outcome Failed.';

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

CREATE FUNCTION sluice.require_unerased(a sluice.bearer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform pg_advisory_xact_lock_shared(1397511526, hashtext(j.tenant)) from sluice.job j where j.id = a.job;
    if sluice.is_being_erased(a.job) then
        raise sqlstate 'SL409' using message = format('the tenant of job %s is being erased, so it may enqueue nothing more: stop working on it', a.job);
    end if;
end $$;

CREATE FUNCTION sluice.restart(ids bigint[], replayed bigint, redone jsonb DEFAULT NULL::jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.retrieve(ids);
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
    perform sluice.forget_faults(ids), sluice.watch_deadlines(ids), sluice.rejoin(ids), sluice.cascade_replay(ids, replayed);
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
    if not sluice.pause_key('sluice:capability', capability, null) then
        return false;
    end if;
    perform sluice.record_act('resume', 'capability', capability);
    return true;
end $$;

COMMENT ON FUNCTION sluice.resume(capability text) IS 'Ends a capability''s pause. Returns whether there was one.';

CREATE FUNCTION sluice.resume_firings(scheduler_name text, by_process integer, heartbeat_millis bigint, most integer) RETURNS TABLE(job_id bigint, attempt integer, cause text, fired_at bigint, trigger sluice.quartz_trigger, detail sluice.quartz_job_detail)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
declare
    w       record;
    ids     bigint[];
    tickets bigint[];
begin
    for w in
        select j.id, j.ticket, j.attempts, f.stage, f.cause, f.trigger_group, f.trigger_name from sluice.job j
        left join lateral (select f.stage, f.cause, f.exclusive, f.job_group, f.job_name, (f.trigger).trigger_group, (f.trigger).trigger_name
                           from sluice.quartz_firing f where f.job_id = j.id offset 0) f on true
        where j.capability = sluice.quartz_capability(scheduler_name) and j.finished_at is null
          and j.state = 'queued' and j.step in ('route', 'run', 'recover') and j.due_at <= now()
          and case f.stage when 'running' then false
                           when 'ended' then not (f.exclusive and sluice.is_quartz_job_blocked(scheduler_name, f.job_group, f.job_name))
                           else true end
        order by j.id limit most for no key update of j skip locked
    loop
        if w.stage is null then
            perform sluice.finish(array[w.id], 'faulted', 'no trigger made this job: call Scheduler.triggerJob to run a job of Quartz''s');
            continue;
        elsif w.stage = 'waiting' and w.cause is null and not exists (
            select from sluice.quartz_trigger t
            where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, w.trigger_group, w.trigger_name)) then
            perform sluice.stop(array[w.id], 'its trigger was unscheduled before it began');
            continue;
        end if;
        begin
            update sluice.quartz_firing f
            set stage = 'running', attempt = w.attempts + 1, cause = case when f.stage = 'ended' then 'replay' else f.cause end,
                alive_until = clock_timestamp() + heartbeat_millis * interval '1 millisecond'
            where f.ctid = (select k.ctid from sluice.quartz_firing k where k.job_id = w.id and k.stage || '' = w.stage for update skip locked);
            continue when not found;
        exception when unique_violation then
            continue;
        end;
        -- A node may have claimed the old ticket, and must find it stale.
        perform sluice.discard_tickets(array[w.ticket]);
        update sluice.job j
        set ticket = sluice.next_ticket(), step = case when j.terms is null then 'route' else 'run' end, interrupted = false
        where j.id = w.id returning ids || j.id, tickets || j.ticket into ids, tickets;
    end loop;
    if ids is null then
        return;
    end if;

    ids := sluice.start_firings(scheduler_name, by_process, ids, tickets);
    return query
        select f.job_id, f.attempt, f.cause, f.fired_at, f.trigger,
               coalesce((select d from sluice.quartz_job_detail d
                         where (d.scheduler, d.job_group, d.job_name) = (f.scheduler, f.job_group, f.job_name)), f.detail)
        from sluice.quartz_firing f where f.job_id = any(ids) order by f.job_id;
end $$;

COMMENT ON FUNCTION sluice.resume_firings(scheduler_name text, by_process integer, heartbeat_millis bigint, most integer) IS 'Private: starts the waiting jobs of a Quartz scheduler in the caller''s JVM.';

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
        perform sluice.close_gaps(s.id, moment, 'infinity');
        delete from sluice.watched_slot w where w.schedule_id = s.id and w.slot > moment;
        s.last_fire_at := case when s.last_fire_at <= moment then s.last_fire_at end;
        s.timed_from := least(s.timed_from, moment);
        s.plan_after := moment;
        s.next_fire_at := null;
    elsif s.paused and s.state = 'active' and coalesce(s.next_fire_at, s.plan_after) <= moment then
        -- Slots that passed during the pause make no jobs. A node records those that none has seen pass.
        s.paused_after := coalesce(s.paused_after, s.next_fire_at - interval '1 microsecond', s.plan_after);
        s.plan_after := moment;
        s.next_fire_at := null;
    end if;
    update sluice.timetable t
    set version = t.version + 1, paused = false, retry_at = null, plan_after = s.plan_after, next_fire_at = s.next_fire_at,
        state = s.state, fired = s.fired, last_fire_at = s.last_fire_at, timed_from = s.timed_from, paused_after = s.paused_after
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
    if sluice.pause_key('sluice:worker', worker, null) then
        perform sluice.record_act('resume_worker', 'worker', worker);
        return true;
    end if;
    perform sluice.check_worker(worker);
    return false;
end $$;

COMMENT ON FUNCTION sluice.resume_worker(worker text) IS 'Puts a paused worker back in service. Returns whether it was paused.';

CREATE FUNCTION sluice.retention_periods(ending text) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (
        select jsonb_object_agg(p.name, p.microseconds) from (
            select x.name, max(x.value::bigint) from sluice.declaration x
            where x.kind = 'capability' and x.setting like 'retention.%' and x.setting = 'retention.' || ending group by x.name
            union all
            select '', sluice.microseconds(
                case ending when 'succeeded' then s.keep_succeeded when 'faulted' then s.keep_faulted when 'cancelled' then s.keep_cancelled end)
            from sluice.setting s) p (name, microseconds));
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

COMMENT ON FUNCTION sluice.retire_node(node text) IS 'Ends the declarations of a node that has left for good, and refuses a live one. Returns whether any still held.';

CREATE FUNCTION sluice.retrieve(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
begin
    with moved as (delete from sluice.history h where h.id = any(ids) returning h.*)
    insert into sluice.job (
        due_at, ended_as,
        id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
        has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
        order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
        journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags)
    overriding system value
    select run_at, state,
           id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
           has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, handle, tried, crashes, key, key_hash, group_key,
           order_key, schedule, debounce_key, traceparent, tracestate, start_by, missed_at, timeout, fault_of, follows_fault, after_ended,
           journal, yielded, yielded_as, awaits, awaits_too, firing, limits, holding, tags
    from moved;
end $$;

CREATE FUNCTION sluice.review_keepers() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    page      constant integer := 4 * sluice.page_size();
    room      integer := page;
    patience  integer := 20;
    began     constant bigint := coalesce(pg_sequence_last_value('sluice.keeper_cursor'), 0);
    passed    bigint := began;
    keeper_id bigint;
begin
    while room > 0 and patience > 0 loop
        keeper_id := (select min(s.keeper) from sluice.spared s where s.keeper > passed);
        if keeper_id is null then
            passed := 0;
            exit;
        elsif (select j.state <> 'succeeded' from sluice.any_job j where j.id = keeper_id) then
            passed := keeper_id;
            patience := patience - 1;
        else
            room := room - greatest(sluice.purge_spared(keeper_id, room), sluice.generation_cost());
        end if;
    end loop;
    perform setval('sluice.keeper_cursor', passed) where passed <> began;
    return room < page;
end $$;

CREATE FUNCTION sluice.revive_page(k sluice.cascade, page bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    number integer := sluice.journal_of(k.parent);
    listed bigint[] := array(select i from unnest(page) i where exists (
                           select from sluice.child c where c.child = i and c.parent = k.parent and c.journal = number and c.step = any(k.groups) offset 0));
    ended  bigint[] := sluice.replayable(listed);
    free   bigint[] := sluice.lock_jobs(ended, wait => false);
begin
    free := array(select unnest(sluice.replayable(free)) order by 1);
    if free <> '{}' then
        perform sluice.retrieve(free);
        -- A child that runs after its siblings, however they end, must not go by the ends that are being undone.
        with waiting as (update sluice.job j set met_to = null where j.id = any(free) and j.after_ended and j.has_parents returning j.id)
        update sluice.dependency d set status = 'new'
        where d.ctid = any(array(
            select (select l.ctid from sluice.dependency l
                    where l.child = w.id and (select p.state from sluice.any_job p where p.id = l.parent) <> 'succeeded' order by l.parent desc limit 1)
            from waiting w));
        perform sluice.restart(free, k.root);
        perform sluice.renew_broken_links(j.id) from sluice.job j where j.id = any(free) and j.has_parents;
    end if;
    perform sluice.cascade_replay(array(
        select j.id from sluice.any_job j
        where j.id = any(listed) and j.state || '' = 'succeeded' and exists (select from sluice.own_child c where c.child = j.id and c.parent = k.parent offset 0)), k.root);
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

CREATE FUNCTION sluice.rewind_limits() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    began timestamptz := clock_timestamp();
    micro bigint := 1e6 * extract(epoch from began);
begin
    if coalesce(pg_sequence_last_value('sluice.limit_rewind'), 0) - micro between 0 and 10000000 then
        return;
    end if;
    perform setval('sluice.limit_cursor', sluice.first_unseen('-infinity'));
    perform setval('sluice.limit_rewind', micro + least(20 * sluice.microseconds(clock_timestamp() - began), 10000000));
    delete from sluice.limit_pause p
    where p.ctid = any(array(select k.ctid from sluice.limit_pause k where k.until < began limit sluice.page_size() for update skip locked));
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

COMMENT ON FUNCTION sluice.run_now(job_id bigint) IS 'Ends a job''s back-off, delay or sleep. It still waits for the jobs of its `after`, its turn and a worker. Returns whether there was one to end.';

CREATE FUNCTION sluice.save_health(h sluice.health, was sluice.health) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    update sluice.health k
    set (misses, missed_jobs, missed_at, last_error, erred_for, missed_late, answered_at, steady_at,
         down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at, avoid_until)
      = (h.misses, h.missed_jobs, h.missed_at, h.last_error, h.erred_for, h.missed_late, h.answered_at, h.steady_at,
         h.down_since, h.waits_until, h.probes, h.next_probe_at, h.prober, h.probe_job, h.probing_until, h.closed_at, h.avoid_until)
    where k.worker = h.worker;
    if h.down_since is distinct from was.down_since then
        perform sluice.wake('catalogue', false);
        perform sluice.remember_outage(was.worker, was.down_since, was.last_error, was.erred_for) where was.down_since is not null;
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

COMMENT ON FUNCTION sluice.schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text) IS 'Creates or replaces a schedule. `sluice.define_schedule` has every option.';

CREATE FUNCTION sluice.schedule_exists(name text, tenant text DEFAULT 'default'::text) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    select exists (select from sluice.timetable t where t.tenant = coalesce(schedule_exists.tenant, 'default') and t.name = schedule_exists.name);
$$;

COMMENT ON FUNCTION sluice.schedule_exists(name text, tenant text) IS 'Returns whether there is such a schedule.';

CREATE FUNCTION sluice.schedule_of_span(schedule_name text, tenant_name text, since timestamp with time zone, until timestamp with time zone, locked boolean) RETURNS sluice.timetable
    LANGUAGE plpgsql
    AS $$
declare
    s sluice.timetable;
begin
    tenant_name := coalesce(tenant_name, 'default');
    if since <= until is not true then
        raise invalid_parameter_value using message = 'give both since and until, with since no later than until';
    elsif locked then
        -- A write rather than a lock, so that a racing call notices it at any isolation level.
        update sluice.timetable t set version = t.version where t.tenant = tenant_name and t.name = schedule_name returning t.* into s;
    else
        select * into s from sluice.timetable t where t.tenant = tenant_name and t.name = schedule_name;
    end if;
    if not found then
        raise no_data_found using message = format(
            'tenant %s has no schedule %s: sluice.schedules lists them', to_json(left(tenant_name, 200)), to_json(left(schedule_name, 200)));
    end if;
    return s;
end $$;

CREATE FUNCTION sluice.schema_version() RETURNS TABLE(version bigint, oldest_build bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    select (select max(v.version_id) from sluice.goose_db_version v), s.oldest_build from sluice.setting s
$$;

COMMENT ON FUNCTION sluice.schema_version() IS 'Returns the schema''s version, and the lowest that a build may be made for and still work on it.';

CREATE FUNCTION sluice.seek_held_probe(worker_name text, by_process integer) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (
        with recursive head (capability, tenant, id) as (
            select s.capability, '', null::bigint from sluice.serving s where s.worker = worker_name and s.process = by_process
            union all
            select head.capability, j.tenant, j.id from head cross join lateral (
                select w.tenant, w.job_id as id from sluice.limit_line w where w.key = head.capability and w.tenant > head.tenant
                order by w.tenant, w.place limit 1) j)
        select f.id from (select * from head where head.id is not null limit 1000) f
        where case when not exists (select from sluice.tenant_health k where (k.worker, k.tenant) = (worker_name, f.tenant))
              then sluice.could_probe(f.id, worker_name, by_process) and not sluice.has_other_worker(f.capability) end limit 1);
end $$;

CREATE FUNCTION sluice.seek_probe(by_process integer, worker_name text, INOUT after jsonb, OUT job_id bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    page_size constant integer := 5000;
    prober    integer := sluice.prober_for(worker_name, by_process);
    queues    text[] := array(select q from unnest(sluice.waiting_queues(worker_name, prober)) q where q >= coalesce(after ->> 0, '') order by q limit 2);
    place     jsonb := case when after ->> 0 = queues[1] then after end;
    page_end  jsonb;
begin
    with page as materialized (
        select t.id, t.priority, t.due_at, t.args from sluice.due_tickets t
        where t.queue = queues[1] and (t.priority, t.due_at, t.id) > (
            coalesce((place -> 1)::smallint, 0::smallint), coalesce((place ->> 2)::timestamptz, now()), coalesce((place -> 3)::bigint, 0))
        order by t.priority, t.due_at, t.id limit page_size)
    select (select f.id
            from (select min((p.args -> 'job')::bigint) as id, p.args ->> 'tenant' as tenant from page p group by p.args ->> 'tenant', p.args ->> 'capability') f
            where case when not exists (select from sluice.tenant_health k where (k.worker, k.tenant) = (worker_name, f.tenant))
                  then sluice.could_probe(f.id, worker_name, prober) end limit 1),
           (select jsonb_build_array(queues[1], p.priority, p.due_at, p.id) from page p offset page_size - 1)
    into job_id, page_end;
    if job_id is null then
        after := coalesce(page_end, case when queues[2] is not null then jsonb_build_array(queues[2]) end);
        job_id := case when after is null then sluice.seek_held_probe(worker_name, prober) end;
    end if;
end $$;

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

CREATE FUNCTION sluice.set_limit(name text, key text DEFAULT NULL::text, concurrency integer DEFAULT NULL::integer, rate text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    perform sluice.check_limit(name, key);
    if concurrency < 0 then
        raise invalid_parameter_value using message = format('concurrency is %s: use 1 or more, or 0 for no bound', concurrency);
    end if;
    perform sluice.put_rule(name, key, case when key is null then 'set' else 'key' end, concurrency, r.starts, r.period) from sluice.read_rate(rate) r;
    perform sluice.record_act('set_limit', 'limit', name, null, jsonb_strip_nulls(jsonb_build_object('key', key, 'concurrency', concurrency, 'rate', rate)));
end $$;

COMMENT ON FUNCTION sluice.set_limit(name text, key text, concurrency integer, rate text) IS 'Sets a limit for one key, or for each that has no setting of its own, in place of what nodes declare. 0 is no bound. With both bounds null, removes the setting.';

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
                select case when j.ticket = g.ticket then 'busy' when j.state = 'cancelled' then j.state else 'stale' end
                from sluice.any_job j where j.id = g.job), 'cancelled')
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

CREATE FUNCTION sluice.settle_debts() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    ids    bigint[] := array(select d.job_id from sluice.limit_debt d where d.job_id > 0 order by d.job_id limit sluice.page_size());
    locked bigint[];
begin
    if ids <> '{}' then
        locked := sluice.count_under_way(ids, by_worker => true);
        with paid as (delete from sluice.limit_debt d where d.job_id = any(ids) and d.job_id <> all(locked) returning d.worker)
        insert into sluice.limit_change (name, key, used) select 'sluice:worker', p.worker, -count(*) from paid p group by p.worker;
    end if;
end $$;

CREATE FUNCTION sluice.share_jobs(ids bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    shared bigint[] := array(select j.id from sluice.job j where j.id = any(ids) for key share);
begin
    if cardinality(shared) < cardinality(ids) then
        shared := shared || array(select h.id from sluice.history h where h.id = any(ids) and h.state || '' = 'succeeded' for key share);
    end if;
    return shared;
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

CREATE FUNCTION sluice.sign_job_token(job bigint, expiry bigint) RETURNS text
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    return (select concat_ws('.', 'job', job, expiry, encode(sha256('stream'::bytea || uuid_send(j.secret) || int8send(expiry)), 'hex'))
            from sluice.any_job j where j.id = job);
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

COMMENT ON FUNCTION sluice.signal(job_id bigint, name text, payload jsonb, signal_id text) IS 'Sends a job a named signal, which is kept until it waits for one. Returns false if the job is final or unknown. A repeated `signal_id` changes nothing, and returns true.';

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

CREATE FUNCTION sluice.slow_search() RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN '00:00:00.001'::interval;

CREATE FUNCTION sluice.spawn(token text, name text, jobs jsonb, first integer DEFAULT 0) RETURNS bigint[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
    return sluice.add_children(token, false, name, jobs, first);
end $$;

COMMENT ON FUNCTION sluice.spawn(token text, name text, jobs jsonb, first integer) IS 'Enqueues a page of a named group of children, from the index first, unless the group has it. Returns their ids.';

CREATE FUNCTION sluice.standing(limit_name text, limit_key text, moment timestamp with time zone, unposted bigint DEFAULT 0) RETURNS TABLE(free bigint, most integer, rate_period interval, paused_until timestamp with time zone, woken bigint, head numeric, kept bigint)
    LANGUAGE sql STABLE
    AS $$
    select case when p.until is not null or l.source is null and not starts_with(limit_name, 'sluice:') then 0
                else least(l.concurrency - coalesce(s.in_use, 0) - unposted,
                           l.rate - greatest(0, s.spent - (select coalesce(sum(r.cost), 0) from sluice.limit_spend r
                                                           where (r.name, r.key) = (limit_name, limit_key) and s.spent_from <= moment - l.rate_period
                                                             and r.at between s.spent_from and moment - l.rate_period)))::bigint end,
           least(l.concurrency, l.rate), l.rate_period, p.until, case when s.woken_until > moment then s.woken else 0 end, s.head,
           (select coalesce(sum(k.cost), 0) from sluice.limit_kept k where (k.name, k.key) = (limit_name, limit_key) and k.until > moment and k.place < s.head)
    from (select) one
    left join lateral (select * from sluice.limit_state s where (s.name, s.key) = (limit_name, limit_key) order by s.id desc limit 1) s on true
    left join sluice.limit_of(limit_name, limit_key) l on true
    left join lateral (select p.until from sluice.limit_pause p where (p.name, p.key) = (limit_name, limit_key) offset 0) p on p.until > moment
$$;

CREATE FUNCTION sluice.start_attempts(by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[], patient boolean DEFAULT true) RETURNS TABLE(job_id bigint, attempt integer, assignment integer, errors integer, secret uuid, input jsonb, has_parents boolean, traceparent text, handle text, terms jsonb, repeated boolean, run_at timestamp with time zone, schedule text, tracestate text, in_progress_for bigint, ticket bigint, priority smallint, due_at timestamp with time zone, capability text, tenant text, tried text[])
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
    -- The worker if it has a limit or is paused, and the limit that holds tenants on it if any is held.
    bounded  text;
    hold     text := sluice.tenants_of(on_worker);
    limited  boolean;
    granted  jsonb;
    locked   tid[];
    late     bigint[];
    strays   bigint[];
    repeats  bigint[];
    left_ids bigint[];
    earlier  boolean;
    moment   timestamptz;
    -- The terms of the capabilities that have their own.
    own      jsonb;
begin
    -- Shared with other starts, and taken alone by whoever declares a limit.
    perform pg_advisory_xact_lock_shared(1397511491, 0);
    select coalesce((select s.node from sluice.serving s where (s.capability, s.worker, s.process) = (capabilities[1], on_worker, by_process)),
                    (select p.node from sluice.process p where p.id = by_process)),
           array(select distinct m.name from sluice.metered_capability m where m.name = any(capabilities)), sluice.is_guarded(on_worker),
           coalesce((select l.worker from sluice.declared_limit l where l.worker = on_worker), (select p.name from sluice.paused_worker p where p.name = on_worker)),
           (select r.name from sluice.limit_rule r where r.name = hold limit 1)
    into on_node, metered, guarded, bounded, hold;
    if on_node is null then
        return;
    end if;
    if guarded then
        perform pg_advisory_xact_lock(1397511494, hashtext(on_worker));
        perform from sluice.health h where h.worker = on_worker and h.down_since is not null for no key update;
    end if;

    moment := clock_timestamp();
    select coalesce(array_agg(j.ctid), '{}'), bool_or(j.attempts > 0), coalesce(array_agg(u.id) filter (where j.terms is not null), '{}'),
           array_agg(u.id) filter (where j.late), array_agg(u.id) filter (where j.terms is not null and j.backend <> on_backend and j.late is not true),
           bool_or(j.has_limits or j.capability = any(metered)) or bounded is not null
           or bool_or(case when hold is not null then exists (select from sluice.limit_rule r where (r.name, r.key) = (hold, j.tenant)) end)
    into locked, earlier, repeats, late, strays, limited
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.attempts, j.terms, j.backend, j.capability, j.tenant, j.limits is not null as has_limits,
                               sluice.is_late(j.start_by, j.attempts, j.misses, moment) as late
                        from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.state = 'queued' for no key update skip locked) j;

    if limited then
        if not sluice.lock_limits(patient) then
            return;
        end if;
        -- A job may have turned late during that wait.
        moment := clock_timestamp();
        late := (select array_agg(j.id) from (select j.id, j.start_by, j.attempts, j.misses from sluice.job j where j.ctid = any(locked) offset 0) j
                 where sluice.is_late(j.start_by, j.attempts, j.misses, moment));
        strays := (select array_agg(s) from unnest(strays) s where s = any(late) is not true);
    end if;

    -- The rows that are turned away get new addresses, so those in locked no longer find them.
    if late is not null then
        perform sluice.fault_as_late(late);
    end if;
    if strays is not null then
        perform sluice.keep_on_backend(by_process, strays);
    end if;
    if guarded then
        left_ids := array(select j.id from sluice.job j where j.ctid = any(locked));
        perform sluice.issue(array(select unnest(left_ids) except select unnest(sluice.admit_to_worker(by_process, on_worker, left_ids))));
    end if;
    if cardinality(metered) > 0 then
        perform sluice.hold_unoffered(locked, metered);
    end if;
    if limited then
        granted := sluice.grant_room(locked, metered, bounded, hold, moment);
    end if;
    if guarded then
        perform sluice.note_probe(by_process, on_worker, array(select j.id from sluice.job j where j.ctid = any(locked)), moment);
    end if;
    if earlier then
        insert into sluice.event (job_id, id, at, type, attempt, worker, backend, node)
        select j.id, j.started_event, j.started_at, 'started', j.attempts, j.worker, j.backend, j.node
        from sluice.job j where j.ctid = any(locked) and j.attempts > 0;
    end if;

    if on_backend = sluice.pull_backend() then
        perform sluice.hand_over(locked, on_terms, moment);
        own := (select jsonb_object_agg(o.capability, o.own_terms) from sluice.pull_override o where o.terms = on_terms);
    end if;

    return query
    update sluice.job j
    set state = 'running', attempts = j.attempts + 1, started_event = nextval('sluice.event_id'), started_at = moment,
        node = on_node, worker = on_worker, backend = on_backend,
        assignment = j.assignment + (j.terms is null)::integer, terms = coalesce(j.terms, (own -> j.capability)::integer, on_terms),
        journal = coalesce(j.journal, case when j.terms is null then nullif(j.assignment, 0) end),
        slot = case when granted ? j.id::text then 'taken' end, holding = granted -> j.id::text, stops = null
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

CREATE FUNCTION sluice.start_firings(scheduler_name text, by_process integer, ids bigint[], tickets bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
declare
    own_name constant text := sluice.quartz_capability(scheduler_name);
    on_terms constant integer := (select s.terms from sluice.serving s where (s.capability, s.worker, s.process) = (own_name, own_name, by_process));
    started  bigint[] := '{}';
    refused  bigint[];
begin
    if on_terms is not null then
        started := array(
            select s.job_id from sluice.start_attempts(by_process, own_name, sluice.pull_backend(), on_terms, array[own_name], ids, tickets) s
            where s.attempt > 0);
    end if;
    if cardinality(started) < cardinality(ids) then
        refused := array(select unnest(ids) except select unnest(started));
        update sluice.quartz_firing f set stage = 'waiting', attempt = f.attempt - 1 where f.job_id = any(refused);
        perform sluice.issue(array(select j.id from sluice.job j where j.id = any(refused) and j.state = 'queued'));
    end if;
    return started;
end $$;

CREATE FUNCTION sluice.step_out_of_lines(ids bigint[], moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with gone as (delete from sluice.limit_line w where w.job_id = any(ids) returning w.*)
    insert into sluice.limit_kept select g.job_id, g.name, g.key, g.cost, g.place, moment + g.patience from gone g where g.patience is not null
    on conflict (job_id, name, key) do update set cost = excluded.cost, place = excluded.place, until = excluded.until;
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
begin
    perform sluice.retrieve(locked);
    perform sluice.finish(locked, 'cancelled', why, null, by_actor);
end $$;

CREATE FUNCTION sluice.stored_limit(concurrency integer, per_tenant integer, rate integer, rate_period interval, fair boolean) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_strip_nulls(jsonb_build_object('concurrency', concurrency, 'per_tenant', per_tenant, 'rate', rate, 'rate_period', sluice.microseconds(rate_period), 'fair', NULLIF(fair, false)));

CREATE FUNCTION sluice.stream_page(job bigint, after text) RETURNS TABLE(id text, event text, data jsonb)
    LANGUAGE plpgsql STABLE
    AS $$
declare
    last_seq bigint := coalesce(split_part(after, '-', 2)::bigint, 0);
    told     text := coalesce(split_part(after, '-', 3), '');
    room     integer := 65536;
    j        record;
    m        record;
begin
    select a.attempts, a.state, a.finished_at, p.progress, sluice.progress_mark(p.progress, p.attempt) as mark into j
    from sluice.any_job a left join sluice.progress p on p.job_id = job and p.attempt = a.attempts where a.id = job;
    if not found then
        return query values (after, 'gone', '{}'::jsonb);
        return;
    end if;
    for m in select e.seq, e.attempt, e.data, e.dropped from sluice.log_entry e
             where e.job_id = job and e.kind = 'message' and e.seq > last_seq order by e.seq loop
        if room <= 0 then
            return;
        end if;
        id := concat_ws('-', job, m.seq, told, '');
        event := 'message';
        data := jsonb_build_object('attempt', m.attempt, 'data', m.data)
                || case when m.dropped is null then '{}' else jsonb_build_object('dropped', least(m.dropped, m.seq - last_seq)) end;
        room := room - greatest(octet_length(data::text), 128);
        last_seq := m.seq;
        return next;
    end loop;
    if j.mark <> told then
        told := j.mark;
        return query values (concat_ws('-', job, last_seq, told, ''), 'progress', jsonb_build_object('attempt', j.attempts, 'progress', j.progress));
    end if;
    if j.finished_at is not null then
        return query values (concat_ws('-', job, last_seq, told, to_hex(hashtextextended(j.state, (extract(epoch from j.finished_at) * 1e6)::bigint))),
                             'end', jsonb_build_object('attempt', j.attempts, 'state', j.state));
    end if;
end $$;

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
    r     sluice.job_request;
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
    return next;
end $$;

COMMENT ON FUNCTION sluice.submit(jobs jsonb) IS 'Adds one job, given as a JSON object, or an array of them, all or none. Returns a row for each, in order, and new ids rise in that order. `created` is false if a job had the key already, or a debounced one took the input.

An object has the arguments of `sluice.enqueue` as its fields, and these:

- `ref`: a name by which later objects of the call list this one in `after`, beside ids. It is not stored.
- `start_by`: a job that has not started by then is faulted with the cause `start_by`, whatever it waited for.
- `timeout`: like "10m", from 1ms to 8760h. How long an attempt may go without a result, a new step or a new checkpoint, in place of any worker''s `timeout`. Children do not inherit it.
- `after_mode`: `succeeded`, the default, or `ended` to run once the jobs of `after` are final, however they ended.
- `detached`: true for a spawned child that outlives its parent''s cancel.
- `debounce`: like `{"key": "doc 7", "wait": "2s", "max_wait": "1m"}`. A job with this key that has not started takes the new input, limits and tags, and waits anew. Either wait is at most 8760h.

A time is a string with its offset, like "2027-01-31T09:00:00Z". A null stands for a field that is left out, except as the `input`. Unknown fields are refused. A key that comes twice is a duplicate the second time, and a duplicate''s `ref` stands for the existing job.';

CREATE FUNCTION sluice.submit_from(a sluice.bearer, trusted boolean, field text, jobs jsonb, OUT ids bigint[], OUT created boolean[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
    tenant   jsonb;
    tags     jsonb;
    given    record;
    requests sluice.job_request[];
    r        sluice.job_request;
begin
    select jsonb_build_object('tenant', j.tenant), j.tags into tenant, tags from sluice.job j where j.id = a.job;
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
    perform sluice.require_unerased(a);
    given := sluice.read_requests((
        select jsonb_agg(case when jsonb_typeof(e.job) = 'object' and coalesce(e.job -> 'tenant', 'null') = 'null' then e.job || tenant else e.job end order by e.place)
        from jsonb_array_elements(jobs) with ordinality e (job, place)));
    if not trusted then
        perform sluice.check_reach(a, given.requests);
    end if;
    if tags is not null then
        foreach r in array given.requests loop
            r.tags := sluice.inherit_tags(tags, r.tags);
            requests := requests || r;
        end loop;
    end if;
    select array_agg(n.id order by n.ordinality), array_agg(n.created order by n.ordinality) into ids, created
    from sluice.add_checked(coalesce(requests, given.requests), given.places, given.debounced) with ordinality n;
    if exists (select from sluice.job j where j.id = a.job and (j.fault_of is not null or j.follows_fault)) then
        update sluice.job j set follows_fault = true where j.id = any(array(select n.id from unnest(ids, created) n (id, is_new) where n.is_new));
    end if;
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
    frees_slots boolean;
    moved  bigint[];
    held   jsonb[];
begin
    -- A job whose end no other job waits to hear of goes straight to the history.
    select coalesce(array_agg(j.ctid), '{}'), array_agg(j.holding) filter (where j.slot = 'taken') into locked, held
    from (select j.* from unnest(ids, tickets) u (id, ticket)
          cross join lateral (select j.ctid, j.slot, j.holding from sluice.job j
                              where j.id = u.id and j.ticket = u.ticket and j.terms is not null and (saw_report or not j.reported)
                                and j.state = 'running' and not j.watched and j.order_key is null and j.start_by is null
                              for update skip locked) j
          order by u.id) j;
    moved := sluice.archive(locked, outputs);
    if held is not null then
        perform sluice.give_back(held), sluice.wake('held', false);
    end if;
    if cardinality(moved) = cardinality(ids) then
        return moved;
    end if;

    -- The claim of a running job has deleted its ticket.
    select array_agg(j.ctid), array_agg(u.id), array_agg(u.ticket) filter (where j.state <> 'running'), array_agg(u.id) filter (where j.waited),
           bool_or(j.slot is not null)
    into locked, ended, spent, waited, frees_slots
    from unnest(ids, tickets) u (id, ticket)
    cross join lateral (select j.ctid, j.watched or j.order_key is not null as waited, j.slot, j.state from sluice.job j
                        where j.id = u.id and j.ticket = u.ticket and j.terms is not null and (saw_report or not j.reported)
                        for no key update skip locked) j;

    with done as (
        update sluice.job j
        set state = 'succeeded', ended_as = 'succeeded', finished_at = clock_timestamp(), output = coalesce(outputs -> j.id::text, 'null'),
            succeeded_event = nextval('sluice.event_id'), ticket = null, step = null, slot = null, terms = null, handle = null,
            interrupted = false, has_turn = false
        where j.ctid = any(locked) returning j.capability, j.worker, j.finished_at - j.started_at as took)
    insert into sluice.tally_change (capability, worker, what, count, classes)
    select d.capability, d.worker, 'succeeded', count(*), array_agg(sluice.duration_class(d.took)) from done d group by 1, 2;
    if spent is not null then
        perform sluice.discard_tickets(spent);
    end if;
    if waited is not null then
        perform sluice.announce_end(waited);
    elsif frees_slots then
        perform sluice.wake('held', false);
    end if;
    return coalesce(moved || ended, '{}');
end $$;

CREATE FUNCTION sluice.sum_durations(parts jsonb[]) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    RETURN (SELECT jsonb_object_agg(k.class, k.count) AS jsonb_object_agg FROM (SELECT d.key AS class, sum((d.value)::bigint) AS count FROM unnest(sum_durations.parts) p(p), LATERAL jsonb_each(p.p) d(key, value) GROUP BY d.key) k);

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
    why     constant text := 'its worker was silent for longer than its heartbeat';
    spared  bigint[];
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
        select a.ctid as address, a.ticket, a.job_id, a.ahead, j.deadline,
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
        select l.job_id, l.ticket, l.deadline <= l.silent_at as checked,
               l.ahead and not exists (
                   select from sluice.event v
                   where v.job_id = l.job_id and v.attempt = j.attempts - 1 and v.type = 'interrupted' and v.reason = why offset 0) as spared
        from looked l
        cross join lateral (select j.attempts from sluice.job j where j.id = l.job_id and j.ticket = l.ticket for no key update skip locked) j
        where l.deadline is not null and least(l.deadline, l.silent_at) <= now())
    select array_agg(e.job_id) filter (where not e.checked and not e.spared),
           array_agg('ticket ' || e.ticket) filter (where not e.checked and not e.spared),
           array_agg(e.job_id) filter (where not e.checked and e.spared), array_agg(e.job_id) filter (where e.checked)
    into silent, labels, spared, checked from ended e;

    if spared is not null then
        perform sluice.interrupt(spared, why, null);
    end if;
    if silent is not null then
        perform sluice.interrupt(silent, why, labels);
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

CREATE FUNCTION sluice.take_changes(moment timestamp with time zone, page integer DEFAULT 2000) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    since   timestamptz := sluice.limits_from();
    entries sluice.limit_entry[];
    changes integer;
begin
    with taken as (
        delete from sluice.limit_change c
        where c.ctid = any(array(select k.address from sluice.latest_changes(since, page) k))
        returning c.*),
    wide as materialized (
        select t.name, array(select s.key from sluice.limit_state s where s.name = t.name and s.key >= t.key order by s.key limit sluice.page_size() + 1) as keys
        from (select t.name, min(t.key) as key from taken t where t.onward group by 1) t),
    rest as (
        insert into sluice.limit_change (name, key, onward)
        select w.name, w.keys[sluice.page_size() + 1], true from wide w where cardinality(w.keys) > sluice.page_size())
    select array_agg(e::sluice.limit_entry), (select count(*) from taken) into entries, changes
    from (select t.name, t.key, t.used, t.spent, t.spent_at, 0::bigint,
                 -- Those that joined earlier may be on a later page.
                 case when t.head is not null and (select count(*) from taken) = page
                      then (select min(w.place) from sluice.limit_line w where (w.name, w.key) = (t.name, t.key)) else t.head end, false
          from (select t.name, t.key, sum(t.used)::bigint as used, sum(t.spent)::bigint as spent, t.spent_at, min(t.head) as head
                from taken t group by t.name, t.key, t.spent_at) t
          where t.used <> 0 or t.spent <> 0 or t.head is not null
             or (select true from sluice.limit_state s where (s.name, s.key) = (t.name, t.key) order by s.id desc limit 1)
          union all
          select w.name, unnest(w.keys), 0, 0, null, 0, null, false from wide w) e;
    if entries is not null then
        perform sluice.post_entries(entries, moment);
    end if;
    return greatest(changes, cardinality(entries));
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

CREATE FUNCTION sluice.take_probe_turn(by_process integer, worker_name text, sought bigint) RETURNS boolean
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
begin
    select * into h from sluice.health k where k.worker = worker_name for no key update skip locked;
    state := sluice.probe_state(h, by_process);
    if state in ('due', 'early') is not true then
        return false;
    end if;
    best := sluice.choose_probe(h, sluice.prober_for(worker_name, by_process), sought,
                                under_way => (state = 'early' and h.probing_until > now()) is true);
    if state = 'early' and best.novel is not true then
        return false;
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
    -- A probe does not wait for its capability's turn. Its start still needs room.
    perform sluice.issue(array[j.id], worker_name, exists (select from sluice.capability c where c.name = j.capability and c.limited))
    from sluice.job j where j.id = best.job_id;
    return true;
end $$;

CREATE FUNCTION sluice.take_result(token text, outcome text, output jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text, delay interval DEFAULT NULL::interval, enqueue jsonb DEFAULT NULL::jsonb, used jsonb DEFAULT NULL::jsonb, "limit" text DEFAULT NULL::text) RETURNS bigint[]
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

COMMENT ON FUNCTION sluice.take_result(token text, outcome text, output jsonb, reason text, delay interval, enqueue jsonb, used jsonb, "limit" text) IS 'Ends the attempt with an outcome, an error or a snooze, and enqueues jobs with it. Returns their ids.';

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

CREATE FUNCTION sluice.takes_lines(finished_at timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((finished_at IS NULL) OR (finished_at > (now() - '00:10:00'::interval)));

CREATE FUNCTION sluice.tallies(since timestamp with time zone) RETURNS TABLE(at timestamp with time zone, capability text, worker text, what text, count bigint, durations jsonb)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'on'
    SET jit TO 'off'
    AS $$
    select t.at, t.capability, t.worker, t.what, t.count, t.durations
    from sluice.tally t where t.width = any(array(select w.width from sluice.tally_width w)) and t.at >= since
    union all
    select min(c.at), c.capability, c.worker, c.what, sum(c.count)::bigint, sluice.sum_durations(array_agg(c.durations))
    from sluice.new_tally_changes c where c.at >= since group by c.capability, c.worker, c.what, date_bin('15 s', c.at, 'epoch')
$$;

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
        cross join lateral (select j.ended_as from sluice.any_job j where j.id = l.parent offset 0) p
        cross join lateral (select case when p.ended_as is null then 'waiting' when p.ended_as = 'succeeded' then 'met'
                                        when (select j.after_ended from sluice.any_job j where j.id = l.child) then 'met'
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
            ids := array(select j.id from sluice.any_job j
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

CREATE FUNCTION sluice.tenant_probe_is_asked(h sluice.health) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return h.waits_until > now() is not true and exists (select from sluice.probe_request r where r.worker = h.worker);
end $$;

CREATE FUNCTION sluice.tenants_in_line(capability_name text, after text, most integer) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
declare
    tenants text[] := '{}';
    cursor  text := after;
    wrapped boolean := false;
begin
    while cardinality(tenants) < most loop
        select w.tenant into cursor from sluice.limit_line w where w.key = capability_name and w.tenant > cursor order by w.tenant limit 1;
        exit when wrapped and (cursor is null or cursor > after);
        if cursor is null then
            wrapped := true;
            cursor := '';
        else
            tenants := tenants || cursor;
        end if;
    end loop;
    return tenants;
end $$;

CREATE FUNCTION sluice.tenants_in_run(h sluice.health) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select count(distinct j.tenant) from sluice.any_job j where j.id = any(h.missed_jobs));
end $$;

CREATE FUNCTION sluice.tenants_of(worker_name text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN ('sluice:worker:'::text || worker_name);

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

CREATE FUNCTION sluice.trim_log(job bigint, of_kind text, size bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    with gone as (
        delete from sluice.log_entry e
        where e.job_id = job and e.kind = of_kind and e.reach > 1048576 and e.reach <= size - 1048576
        returning e.seq, e.reach, e.at, e.attempt, e.dropped)
    insert into sluice.log_entry (job_id, kind, seq, reach, at, attempt, dropped, level, message)
    select job, of_kind, g.seq, g.reach, g.at, g.attempt, t.dropped,
           case of_kind when 'line' then 'warn' end, case of_kind when 'line' then sluice.dropped_line(t.dropped) end
    from (select * from gone order by seq desc limit 1) g, (select sum(coalesce(dropped, 1))::bigint as dropped from gone) t;
end $$;

CREATE FUNCTION sluice.uncounted_needs(j sluice.job, by_worker boolean) RETURNS TABLE(name text, key text, cost integer)
    LANGUAGE sql STABLE
    AS $$
    select n.name, n.key, n.cost
    from sluice.needs(null, j.tenant, case when not by_worker then j.capability end, (select c.per_tenant from sluice.capability c where c.name = j.capability),
                      case when by_worker then j.worker end, null) n
    where (j.state in ('running', 'awaiting') or j.interrupted) and not sluice.has_room_in(j.slot, j.holding, n.name)
$$;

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
declare
    was sluice.timetable;
begin
    delete from sluice.timetable t where t.tenant = coalesce(unschedule.tenant, 'default') and t.name = unschedule.name returning t.* into was;
    if not found then
        return false;
    end if;
    perform sluice.keep_former_timing(was);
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

CREATE FUNCTION sluice.unwatch_jobs(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    delete from sluice.watched_slot w
    where w.job_id = any(ids)
      and (w.raised_at is not null or exists (select from sluice.history h where h.id = w.job_id and h.state = 'succeeded' and h.finished_at <= w.due_at offset 0));
    update sluice.watched_slot w
    set job_id = null, cause = (select case when h.state = 'succeeded' then 'late' else h.state end from sluice.history h where h.id = w.job_id)
    where w.job_id = any(ids);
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

CREATE FUNCTION sluice.usual_request(object jsonb) RETURNS sluice.job_request
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (CASE WHEN (jsonb_typeof(object) = 'object'::text) THEN ((object - '{capability,input,tenant,key}'::text[]) = '{}'::jsonb) ELSE NULL::boolean END AND (jsonb_typeof((object -> 'capability'::text)) = 'string'::text) AND (COALESCE(jsonb_typeof((object -> 'tenant'::text)), 'string'::text) = 'string'::text) AND (COALESCE(jsonb_typeof((object -> 'key'::text)), 'string'::text) = 'string'::text)) THEN ROW((object ->> 'capability'::text), COALESCE((object -> 'input'::text), '{}'::jsonb), COALESCE((object ->> 'tenant'::text), 'default'::text), (object ->> 'key'::text), NULL::timestamp with time zone, 2, NULL::text, NULL::text, NULL::bigint[], NULL::timestamp with time zone, NULL::text, NULL::text[], NULL::boolean, NULL::text, NULL::interval, NULL::interval, NULL::interval, NULL::jsonb, NULL::jsonb)::sluice.job_request ELSE NULL::sluice.job_request END;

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

CREATE FUNCTION sluice.waiting_queues(worker_name text, by_process integer) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return array(
        select sluice.queue('route', s.capability) from sluice.serving s
        where s.worker = worker_name and s.process = by_process and not sluice.has_other_worker(s.capability)
        intersect select unnest(sluice.due_queues())) || sluice.queue('run', worker_name);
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

CREATE FUNCTION sluice.wake_lines(only_capability text DEFAULT NULL::text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
    most_in_turns constant integer := 25;
    moment   timestamptz := clock_timestamp();
    since    timestamptz;
    changes  integer;
    -- How many keys and jobs it may move, beside those changes.
    page     integer;
    due      integer;
    share    integer;
    names    text[];
    keys     text[];
    woken    bigint[] := '{}';
    -- The capabilities that wake their lines in turns, and where each of those begins.
    in_turns text[];
    heads    numeric[];
    -- The offers from before it had the lock, the capabilities that those left waiting, and the offers to them.
    early    record;
    waiting  text[];
    late     record;
    looks    sluice.limit_entry[];
    again    sluice.limit_entry[];
begin
    perform sluice.settle_debts(), sluice.rewind_limits();
    since := sluice.limits_from();
    if not sluice.limits_are_due(since) then
        return 0;
    end if;
    early := sluice.offer_turns(case when only_capability is null then sluice.busy_capabilities(since, moment, most_in_turns) else '{}' end,
                                moment, 2 * sluice.page_size());

    perform sluice.lock_limits(true);
    moment := clock_timestamp();
    changes := sluice.take_changes(moment, sluice.page_of_changes());
    page := greatest(sluice.page_size() / 5, 2 * sluice.page_size() - changes);
    select array_agg(k.name) filter (where not k.in_turns), array_agg(k.key) filter (where not k.in_turns),
           array_agg(k.key) filter (where k.in_turns), array_agg(k.head) filter (where k.in_turns),
           count(*), page / greatest(1, count(k.head))
    into names, keys, in_turns, heads, due, share
    from sluice.due_keys(since, moment, page) k
    where only_capability is null or only_capability = case when k.name = 'sluice:capability' and k.head is not null then k.key else '' end;

    if names is not null then
        select * into woken, looks, again from sluice.next_in_lines(names, keys, moment, share);
        perform sluice.step_out_of_lines(woken, moment), sluice.issue(woken);
    end if;
    waiting := array(select k from unnest(in_turns) k where k <> all(early.served) limit most_in_turns);
    late := sluice.offer_turns(waiting, moment, sluice.page_size());
    -- Room may have come since an early offer, so only a look under the lock can be a capability's last.
    select looks || array_agg(k.look), again || array_agg(k.look) filter (where k.key = any(early.served || late.unfinished)) into looks, again
    from (select k.key, ('sluice:capability', k.key, 0, 0, null, 0, k.head, true)::sluice.limit_entry as look from unnest(in_turns, heads) k (key, head)) k
    where k.key = any(early.served || waiting);
    if looks is not null then
        perform sluice.record_looks(looks, again, moment);
    end if;
    perform setval('sluice.limit_cursor', sluice.first_unseen(since));
    return cardinality(woken) + early.jobs + late.jobs
        + ((due = page or cardinality(in_turns) > most_in_turns or changes >= sluice.page_size()) is true)::integer;
end $$;

CREATE FUNCTION sluice.watch(job_ids bigint[], after text[] DEFAULT NULL::text[], on_messages boolean DEFAULT false) RETURNS TABLE(place integer, id text, event text, data jsonb)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    return query
    select news.place::integer, page.id, page.event, page.data
    from (select w.* from unnest(job_ids, after) with ordinality w (job, after, place)
          where exists (select from sluice.log_entry e
                        where e.job_id = w.job and e.kind = 'message' and e.seq > coalesce(split_part(w.after, '-', 2)::bigint, 0) offset 0)
             or not on_messages and not exists (
                    select from sluice.job j left join sluice.progress p on p.job_id = w.job and p.attempt = j.attempts
                    where j.id = w.job and j.finished_at is null
                      and (p.job_id is null or sluice.progress_mark(p.progress, p.attempt) = split_part(w.after, '-', 3)) offset 0)
          limit 250) news
    cross join lateral sluice.stream_page(news.job, news.after) page;
end $$;

COMMENT ON FUNCTION sluice.watch(job_ids bigint[], after text[], on_messages boolean) IS 'The next page of each job''s stream, for up to 250 that have news. `after` has each one''s last `id`, and `place` counts `job_ids` from 1. A final job always gives its `end`, and an unknown one `gone`. `on_messages` is quicker, and answers only for jobs with new messages.';

CREATE FUNCTION sluice.watch_deadlines(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.start_deadline select j.start_by, j.id from sluice.job j where j.id = any(ids) and j.start_by is not null
    on conflict do nothing;
end $$;

CREATE FUNCTION sluice.watch_held_slots() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    insert into sluice.watched_slot (schedule_id, slot, due_at, cause)
    select t.id, t.next_fire_at, t.next_fire_at + t.succeed_within, case when t.paused then 'paused' else 'held' end
    from sluice.timetable t
    where t.succeed_within is not null and t.state = 'active' and not t.retired and t.next_fire_at < now() and t.next_fire_at + t.succeed_within <= now()
      and (t.condition is not null or t.retry_at is not null or t.paused and t.at is not null)
      and not exists (select from sluice.watched_slot w where (w.schedule_id, w.slot) = (t.id, t.next_fire_at) offset 0)
    limit sluice.page_size() for key share skip locked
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
    locked    bigint[];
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
    unwatched := array(select j.id from sluice.any_job j where j.id = any(parents) and not j.watched and j.state <> 'succeeded');
    locked := sluice.lock_jobs(unwatched, wait => false);
    update sluice.job j set watched = true where j.id = any(locked);
    update sluice.history h set watched = true where h.id = any(locked);
    unwatched := array(select unnest(unwatched) except select unnest(locked));

    with waiting as (
        update sluice.dependency d set status = 'waiting'
        where d.ctid = any(array(select k.ctid from sluice.dependency k where k.ctid = any(addresses) and k.parent <> all(unwatched)
                                 for no key update skip locked))
        returning d.parent, d.child),
    listed as (insert into sluice.unmet_child select w.parent, w.child from waiting w on conflict do nothing),
    ended as (
        insert into sluice.changed_parent (parent, first_child, last_child)
        select w.parent, min(w.child), max(w.child) from waiting w group by w.parent
        having (select j.ended_as from sluice.any_job j where j.id = w.parent) is not null)
    select count(*) into seen from waiting;
    return seen;
end $$;

CREATE FUNCTION sluice.weight(input jsonb, output jsonb) RETURNS integer
    LANGUAGE sql STABLE
    RETURN (1 + ((COALESCE(pg_column_size(input), 0) + COALESCE(pg_column_size(output), 0)) / 8192));

CREATE FUNCTION sluice.widen_tallies(addresses tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
    wider sluice.tally[];
begin
    with aged as (delete from sluice.tally t where t.ctid = any(addresses) returning t)
    select array_agg(a.t) into wider from aged a;
    perform sluice.add_tallies(wider);
end $$;

CREATE FUNCTION sluice.withdraw(process_id integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    perform sluice.change_catalogue();
    update sluice.process p set draining = true where p.id = process_id;
    perform sluice.remember_processes(array[process_id], died => false);
    delete from sluice.serving s where s.process = process_id;
end $$;

CREATE FUNCTION sluice.worker_room(worker_name text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (select greatest(0, sluice.free_room('sluice:worker', l.worker)) from sluice.declared_limit l where l.worker = worker_name);
end $$;

CREATE FUNCTION sluice.worker_states(by_process integer, pull_workers text[]) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return (
        select jsonb_object_agg(n.name, jsonb_build_object(
            'paused', p.name is not null, 'open', h.waits_until > now(), 'missing', h.misses > 0 or t.missing,
            'held', case when t.missing then sluice.diverted_tenants(n.name) end,
            'tenantProbeAsked', case when t.missing and p.name is null then sluice.tenant_probe_is_asked(h) end,
            'probe', case when p.name is null then sluice.probe_state(h, by_process) end,
            'avoidFor', case when h.waits_until > now() then null
                             when h.avoid_until > now() + interval '1 minute' then 0 -- The clock has stepped back.
                             else (extract(epoch from greatest(h.avoid_until, h.waits_until) - now()) * 1e9)::bigint end,
            'closedFor', case when h.closed_at <= now() then (extract(epoch from now() - h.closed_at) * 1e9)::bigint end,
            'room', sluice.worker_room(n.name)))
        from (select k.worker from sluice.health k where k.misses > 0 or k.avoid_until is not null or k.closed_at > now() - interval '15 seconds'
                 or exists (select from sluice.tenant_health t where t.worker = k.worker offset 0)
              union select w.name from sluice.paused_worker w
              union select x.name from sluice.process k, lateral (select * from sluice.declaration x where (x.declarer, x.kind) = (k.declarer, 'worker') offset 0) x
                    where k.pull_terms is null
              union select l.worker from unnest(pull_workers) w, lateral (select * from sluice.declared_limit l where l.worker = w offset 0) l) n (name)
        cross join lateral (select exists (select from sluice.tenant_health t where t.worker = n.name) as missing offset 0) t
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
            from sluice.any_job j where j.id = job);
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
    CONSTRAINT act_kind_check CHECK ((kind = ANY (ARRAY['job'::text, 'group'::text, 'schedule'::text, 'capability'::text, 'worker'::text, 'node'::text, 'role'::text, 'limit'::text, 'tenant'::text])))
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

CREATE TABLE sluice.history (
    id bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    run_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone NOT NULL,
    enqueued_event bigint NOT NULL,
    started_event bigint,
    succeeded_event bigint,
    secret uuid NOT NULL,
    attempts integer NOT NULL,
    assignment integer NOT NULL,
    errors integer NOT NULL,
    priority smallint NOT NULL,
    has_parents boolean NOT NULL,
    watched boolean NOT NULL,
    state text NOT NULL,
    capability text NOT NULL,
    tenant text NOT NULL,
    worker text,
    backend text,
    node text,
    input jsonb NOT NULL,
    output jsonb,
    reason text,
    handle text,
    tried text[],
    crashes text[],
    key text,
    key_hash bytea,
    group_key text,
    order_key text,
    schedule text,
    debounce_key text,
    traceparent text,
    tracestate text,
    start_by timestamp with time zone,
    missed_at timestamp with time zone,
    timeout interval,
    fault_of bigint,
    follows_fault boolean,
    after_ended boolean,
    journal integer,
    yielded integer,
    yielded_as text,
    awaits text,
    awaits_too text[],
    firing jsonb,
    limits jsonb,
    holding jsonb,
    tags jsonb,
    CONSTRAINT history_state_check CHECK ((state = ANY (ARRAY['succeeded'::text, 'faulted'::text, 'cancelled'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_analyze_scale_factor='0.02', vacuum_truncate=off);

COMMENT ON TABLE sluice.history IS 'Private: jobs that have ended, apart from sluice.job so that its indexes cost an open job nothing.';

CREATE VIEW sluice.any_job AS
 SELECT job.id,
    job.created_at,
    job.run_at,
    job.started_at,
    job.finished_at,
    job.enqueued_event,
    job.started_event,
    job.succeeded_event,
    job.secret,
    job.attempts,
    job.assignment,
    job.errors,
    job.priority,
    job.has_parents,
    job.watched,
    job.state,
    job.capability,
    job.tenant,
    job.worker,
    job.backend,
    job.node,
    job.input,
    job.output,
    job.reason,
    job.handle,
    job.tried,
    job.crashes,
    job.key,
    job.key_hash,
    job.group_key,
    job.order_key,
    job.schedule,
    job.debounce_key,
    job.traceparent,
    job.tracestate,
    job.start_by,
    job.missed_at,
    job.timeout,
    job.fault_of,
    job.follows_fault,
    job.after_ended,
    job.journal,
    job.yielded,
    job.yielded_as,
    job.awaits,
    job.awaits_too,
    job.firing,
    job.limits,
    job.holding,
    job.tags,
    job.ended_as,
    job.due_at,
    job.ticket,
    job.step,
    job.hold,
    job.slot,
    job.terms,
    job.held_version,
    job.asked,
    job.has_turn,
    job.interrupted,
    job.reported,
    job.misses,
    job.in_progress_since,
    job.met_to,
    job.stops
   FROM sluice.job
UNION ALL
 SELECT history.id,
    history.created_at,
    history.run_at,
    history.started_at,
    history.finished_at,
    history.enqueued_event,
    history.started_event,
    history.succeeded_event,
    history.secret,
    history.attempts,
    history.assignment,
    history.errors,
    history.priority,
    history.has_parents,
    history.watched,
    history.state,
    history.capability,
    history.tenant,
    history.worker,
    history.backend,
    history.node,
    history.input,
    history.output,
    history.reason,
    history.handle,
    history.tried,
    history.crashes,
    history.key,
    history.key_hash,
    history.group_key,
    history.order_key,
    history.schedule,
    history.debounce_key,
    history.traceparent,
    history.tracestate,
    history.start_by,
    history.missed_at,
    history.timeout,
    history.fault_of,
    history.follows_fault,
    history.after_ended,
    history.journal,
    history.yielded,
    history.yielded_as,
    history.awaits,
    history.awaits_too,
    history.firing,
    history.limits,
    history.holding,
    history.tags,
    history.state AS ended_as,
    history.run_at AS due_at,
    NULL::bigint AS ticket,
    NULL::text AS step,
    NULL::text AS hold,
    NULL::text AS slot,
    NULL::integer AS terms,
    NULL::bigint AS held_version,
    NULL::bigint AS asked,
    false AS has_turn,
    false AS interrupted,
    false AS reported,
    0 AS misses,
    NULL::timestamp with time zone AS in_progress_since,
    NULL::bigint AS met_to,
    NULL::smallint AS stops
   FROM sluice.history;

COMMENT ON VIEW sluice.any_job IS 'Private: every kept job, live or in the history.';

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
    check_at timestamp with time zone NOT NULL,
    ahead boolean DEFAULT false NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.pulled_attempt IS 'Private: the attempts that pull workers have, and when each was last heard of.';

COMMENT ON COLUMN sluice.pulled_attempt.ahead IS 'Its worker claimed it before it had a slot for it.';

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

CREATE TABLE sluice.limit_pause (
    name text NOT NULL,
    key text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL,
    until timestamp with time zone NOT NULL
);

COMMENT ON TABLE sluice.limit_pause IS 'Private: the keys that grant nothing for now.';

CREATE VIEW sluice.paused_capability AS
 SELECT p.key AS name,
    p.since
   FROM sluice.limit_pause p
  WHERE (p.name = 'sluice:capability'::text);

COMMENT ON VIEW sluice.paused_capability IS 'Private: the capabilities that are paused.';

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
           FROM sluice.any_job j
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

CREATE TABLE sluice.limit_rule (
    name text NOT NULL,
    key text NOT NULL,
    source text NOT NULL,
    concurrency integer,
    rate integer,
    rate_period interval,
    CONSTRAINT limit_rule_source_check CHECK ((source = ANY (ARRAY['key'::text, 'set'::text, 'declared'::text])))
);

COMMENT ON TABLE sluice.limit_rule IS 'Private: the bounds of a limit: set for one key, or else set or declared for each. Read sluice.limits.';

CREATE VIEW sluice.declared_limit AS
 SELECT r.key AS worker,
    r.concurrency,
    r.rate,
    r.rate_period
   FROM sluice.limit_rule r
  WHERE (r.name = 'sluice:worker'::text);

COMMENT ON VIEW sluice.declared_limit IS 'Private: the limit that is in force for each worker that has one.';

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
           FROM sluice.any_job j
          WHERE ((j.id = s.job_id) AND (COALESCE(j.journal, j.assignment) <> s.journal))));

COMMENT ON VIEW sluice.earlier_steps IS 'The steps that a replay has had redone, as they were before, in order of created_at. Filter by job_id.';

CREATE TABLE sluice.ended_session (
    id text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

COMMENT ON TABLE sluice.ended_session IS 'Private: the dashboard''s sessions that were signed out, until their cookies expire.';

CREATE VIEW sluice.erasures AS
 SELECT a.id,
    a.subject AS tenant,
    a.at AS asked_at,
    ((a.detail ->> 'finished_at'::text))::timestamp with time zone AS finished_at,
    COALESCE(e.jobs, ((a.detail -> 'jobs'::text))::bigint) AS jobs,
    e.waits_for
   FROM (sluice.act a
     LEFT JOIN sluice.erasure e ON ((e.act = a.id)))
  WHERE (a.kind = 'tenant'::text);

COMMENT ON VIEW sluice.erasures IS 'Each erasure of a tenant, with how many jobs it has deleted, and when it finished.';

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
   FROM sluice.any_job j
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
   FROM sluice.any_job j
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
   FROM sluice.any_job j
  WHERE (j.succeeded_event IS NOT NULL);

COMMENT ON VIEW sluice.events IS 'Each job''s history, in order of id. Filter by job_id, since any other search reads every job.

- `type`: `enqueued`, `started`, `awaiting`, `succeeded`, `declined`, `failed`, `expired`, `errored`, `interrupted`, `recovered`, `suspended`, `signalled`, `stale`, `faulted`, `cancelled` or `replayed`.
- `attempt`, `worker`, `backend`, `node`: which attempt it was about, and where that ran. `backend` is `local`, `sluice:pull`, or an external worker''s own name.
- `reason`, `detail`: the worker''s or Sluice''s explanation, and JSON such as a partial or late output.
- `actor`: who cancelled, replayed or signalled the job, or fired its schedule by hand.';

CREATE TABLE sluice.fault (
    job_id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    capability text NOT NULL,
    tenant text NOT NULL,
    kind text NOT NULL,
    schedule text
);

COMMENT ON TABLE sluice.fault IS 'Private: each job that is faulted, with the kind of its error.';

CREATE TABLE sluice.fault_change (
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    id bigint NOT NULL,
    jobs integer NOT NULL,
    tenant text NOT NULL,
    capability text NOT NULL,
    kind text NOT NULL
)
WITH (vacuum_truncate=off);

COMMENT ON TABLE sluice.fault_change IS 'Private: what is yet to be added to sluice.fault_count, or taken from it.';

ALTER TABLE sluice.fault_change ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.fault_change_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.fault_count (
    tenant text NOT NULL,
    capability text NOT NULL,
    kind text NOT NULL,
    jobs bigint NOT NULL
)
WITH (fillfactor='70');

COMMENT ON TABLE sluice.fault_count IS 'Private: how many jobs are faulted with each kind of error. The empty tenant stands for all.';

CREATE VIEW sluice.firing_process AS
 SELECT p.id,
    p.conditions
   FROM sluice.process p
  WHERE ((p.conditions IS NOT NULL) AND (NOT p.draining) AND ((p.renewed_at + p.lease) > now()));

COMMENT ON VIEW sluice.firing_process IS 'Private: the conditions that each live node knows.';

CREATE TABLE sluice.fold (
    only_row boolean DEFAULT true NOT NULL,
    server timestamp with time zone,
    next_xid xid8,
    open_xids xid8[],
    CONSTRAINT fold_only_row_check CHECK (only_row)
);

COMMENT ON TABLE sluice.fold IS 'Private: the transactions that had yet to end when the changes were last folded into the tallies.';

CREATE TABLE sluice.former_timing (
    id bigint NOT NULL,
    tenant text NOT NULL,
    name text NOT NULL,
    timing jsonb NOT NULL,
    ended_at timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE sluice.former_timing IS 'Private: timings that ended with slots overdue, which a node has yet to record as missed.';

ALTER TABLE sluice.former_timing ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.former_timing_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

ALTER TABLE sluice.gap ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.gap_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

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
   FROM sluice.any_job j
  WHERE (j.group_key IS NOT NULL)
  GROUP BY j.tenant, j.group_key;

COMMENT ON VIEW sluice.groups IS 'Each group''s jobs, counted by state.';

CREATE VIEW sluice.held_tenants AS
 SELECT t.worker,
    t.tenant,
    t.held_since,
    t.next_probe_at,
    t.waits_until,
    t.last_error
   FROM sluice.tenant_health t
  WHERE (t.held_since IS NOT NULL);

COMMENT ON VIEW sluice.held_tenants IS 'Each tenant whose jobs are held for a worker, after five misses in a row.';

ALTER TABLE sluice.job ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.limit_line (
    job_id bigint NOT NULL,
    name text NOT NULL,
    key text NOT NULL,
    cost integer NOT NULL,
    place numeric NOT NULL,
    tenant text,
    patience interval
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate=off);

COMMENT ON TABLE sluice.limit_line IS 'Private: the jobs that wait for room, each at the first of its keys that had none.';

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

CREATE VIEW sluice.paused_worker AS
 SELECT p.key AS name,
    p.since
   FROM sluice.limit_pause p
  WHERE (p.name = 'sluice:worker'::text);

COMMENT ON VIEW sluice.paused_worker IS 'Private: the workers that an operator has taken out of service.';

CREATE TABLE sluice.progress (
    job_id bigint NOT NULL,
    assignment integer NOT NULL,
    progress jsonb NOT NULL,
    attempt integer
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');

COMMENT ON TABLE sluice.progress IS 'Private: what each job last said of how far it is.';

COMMENT ON COLUMN sluice.progress.attempt IS 'The attempt that said it. Null if it is from before schema 14.';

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
  WHERE ((t.finished_at IS NULL) AND (t.state <> 'running'::text) AND (t.due_at <= now()) AND ((t.hold = 'unserved'::text) OR (((t.hold IS NULL) OR (t.hold = ANY (ARRAY['limit'::text, 'room'::text]))) AND (t.live = '{}'::text[]))));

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
            WHEN 'limit'::text THEN COALESCE(( SELECT
                    CASE
                        WHEN (l.name IS NULL) THEN format('%s is unknown: declare it, or call sluice.set_limit'::text, to_json(q.name))
                        WHEN (q.cost > LEAST(l.concurrency, l.rate)) THEN format('its cost of %s is more than %s can grant: %s'::text, q.cost, t.key, t.bounds)
                        WHEN (p.until = 'infinity'::timestamp with time zone) THEN (t.key || ' is paused'::text)
                        WHEN (p.until > now()) THEN format('%s is paused until %s'::text, t.key, to_char((p.until AT TIME ZONE 'UTC'::text), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'::text))
                        ELSE concat_ws(': '::text, ('waiting under '::text || t.key), NULLIF(t.bounds, ''::text))
                    END AS concat_ws
               FROM ((sluice.limit_line q
                 LEFT JOIN LATERAL ( SELECT r.name,
                        r.key,
                        r.source,
                        r.concurrency,
                        r.rate,
                        r.rate_period
                       FROM sluice.limit_rule r
                      WHERE ((r.name = q.name) AND (r.key = ANY (ARRAY[q.key, ''::text])) AND ((r.source <> 'key'::text) OR (r.key = q.key)))
                      ORDER BY (r.source <> 'key'::text), r.source DESC
                     LIMIT 1) l ON (true))
                 LEFT JOIN sluice.limit_pause p ON (((p.name = q.name) AND (p.key = q.key)))),
                LATERAL ( SELECT format('%s, key %s'::text, to_json(q.name), to_json(q.key)) AS key,
                        concat_ws(', '::text, ('concurrency '::text || l.concurrency), (((('rate '::text || l.rate) || '/'::text) || trim_scale(EXTRACT(epoch FROM l.rate_period))) || 's'::text)) AS bounds) t
              WHERE ((q.job_id = j.id) AND (q.name <> 'sluice:capability'::text))), ( SELECT ('waiting under '::text || concat_ws(', '::text, ('concurrency '::text || k.concurrency), ('per_tenant '::text || k.per_tenant), (((('rate '::text || k.rate) || '/'::text) || trim_scale(EXTRACT(epoch FROM k.rate_period))) || 's'::text),
                    CASE
                        WHEN k.fair THEN 'fair turns'::text
                        ELSE NULL::text
                    END))
               FROM sluice.capability k
              WHERE ((k.name = j.capability) AND k.limited)), 'about to be released'::text)
            WHEN 'worker_paused'::text THEN format('worker %s is out of service'::text, to_json(w.worker))
            WHEN 'unavailable'::text THEN COALESCE(( SELECT format('worker %s has not answered tenant %s since %s, and is next tried at %s: %s'::text, to_json(k.worker), to_json(k.tenant), to_char((k.held_since AT TIME ZONE 'UTC'::text), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'::text), to_char((GREATEST(k.next_probe_at, now()) AT TIME ZONE 'UTC'::text), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'::text), k.last_error) AS format
               FROM (sluice.limit_line q
                 JOIN sluice.held_tenants k ON (((k.worker = substr(q.name, (length('sluice:worker:'::text) + 1))) AND (k.tenant = q.key))))
              WHERE (q.job_id = j.id)), ( SELECT format('worker %s is down since %s, and is next tried at %s: %s'::text, to_json(k.worker), to_char((k.down_since AT TIME ZONE 'UTC'::text), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'::text), to_char((GREATEST(k.next_probe_at, now()) AT TIME ZONE 'UTC'::text), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'::text), k.last_error) AS format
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
   FROM (((sluice.job j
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
                CASE j.hold
                    WHEN 'room'::text THEN ( SELECT q.name
                       FROM sluice.limit_line q
                      WHERE (q.job_id = j.id))
                    WHEN 'limit'::text THEN 'sluice:capability'::text
                    ELSE NULL::text
                END AS name
         OFFSET 0) line)
     CROSS JOIN LATERAL ( SELECT
                CASE
                    WHEN (j.state = 'running'::text) THEN NULL::text
                    WHEN (j.hold = 'parents'::text) THEN 'after'::text
                    WHEN ((j.yielded = j.attempts) AND (j.yielded_as <> 'result'::text) AND (j.terms IS NOT NULL) AND (j.due_at > now())) THEN j.yielded_as
                    WHEN (j.hold = 'order'::text) THEN 'order_key'::text
                    WHEN ((line.name = 'sluice:capability'::text) AND (EXISTS ( SELECT
                       FROM sluice.paused_capability p
                      WHERE (p.name = j.capability)
                     OFFSET 0))) THEN 'paused'::text
                    WHEN (EXISTS ( SELECT
                       FROM sluice.unserved_jobs u
                      WHERE (u.id = j.id)
                     OFFSET 0)) THEN 'unserved'::text
                    WHEN (line.name ~~ 'sluice:worker:%'::text) THEN 'unavailable'::text
                    WHEN (line.name <> 'sluice:capability'::text) THEN 'limit'::text
                    WHEN ((j.step = ANY (ARRAY['route'::text, 'run'::text, 'join'::text])) AND (EXISTS ( SELECT
                       FROM sluice.paused_capability p
                      WHERE (p.name = j.capability)
                     OFFSET 0))) THEN 'paused'::text
                    WHEN (w.cause = ANY (ARRAY['unavailable'::text, 'worker_paused'::text])) THEN w.cause
                    WHEN (line.name IS NOT NULL) THEN 'limit'::text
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
         LIMIT 1) AS parent_id,
    j.limits,
    j.tags
   FROM sluice.any_job j;

COMMENT ON VIEW sluice.jobs IS 'Every retained job, with why it waits or why it faulted. Columns that are not listed here are as enqueued.

- `state`: `queued`, `held`, `running`, `awaiting`, or the final `succeeded`, `faulted`, `cancelled`.
- `final_state`: the state once it is final, and null until then. Filter by this one to use an index.
- `cause` of a wait: `after`, `order_key`, `paused`, `limit`, `unserved`, `interrupted`, `retry`, `unavailable` (its worker is down), `worker_paused` or `worker_limit`. By the job''s own call: `sleep`, `snooze`, `signal` or `children`.
- `cause` of a fault: `policy`, `reroutes_exhausted`, `retries_exhausted`, `crash_loop`, `dependency` or `start_by`. A job that was cancelled with an ancestor has `parent`.
- `reason`: the cause, and then the details for people to read. That of a lone worker''s timeout starts with `timeout`.
- `blocked_by`: the job that it waits for, or on whose account it faulted.
- `output`: what a succeeded job gave.
- `progress`: what it last reported, as `{"done", "total", "message"}`.
- `worker`, `attempts`: the worker of the latest attempt, and how many have started on all workers.
- `tags`: its own and those that it inherited, or null. An index serves `tags @> ''{"customer": "c-17"}''`.
- `parent_id`: the job that spawned it, while that is kept. `sluice.children` finds a job''s children quickly.
- `fault_of`: the job for whose fault `on_fault` added it.
- `schedule`, `run_at`: the schedule that fired it, and its slot or earliest start.
- `next_at`: when a queued job is due, or an awaiting one is next looked at.
- `created_at`, `finished_at`: when it was enqueued, and when it became final.

`cause` and `reason` take milliseconds to plan, so prepare a query that names them and runs often. Before you read them for thousands of jobs, `set jit = off`.';

CREATE SEQUENCE sluice.keeper_cursor
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;

COMMENT ON SEQUENCE sluice.keeper_cursor IS 'Private: the last keeper that retention has looked at.';

CREATE TABLE sluice.limit_change (
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    id bigint NOT NULL,
    name text NOT NULL,
    key text NOT NULL,
    onward boolean DEFAULT false NOT NULL,
    used bigint DEFAULT 0 NOT NULL,
    spent bigint DEFAULT 0 NOT NULL,
    spent_at timestamp with time zone,
    head numeric
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate=off);

COMMENT ON TABLE sluice.limit_change IS 'Private: what limit_state has yet to hear of. Onward stands for the key and all later ones of its limit. Head is a place that has joined its line.';

ALTER TABLE sluice.limit_change ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.limit_change_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.limit_debt (
    job_id bigint NOT NULL,
    worker text NOT NULL
);

COMMENT ON TABLE sluice.limit_debt IS 'Private: jobs that count against a worker''s new limit, and whose rows were locked when it came.';

CREATE TABLE sluice.limit_kept (
    job_id bigint NOT NULL,
    name text NOT NULL,
    key text NOT NULL,
    cost integer NOT NULL,
    place numeric NOT NULL,
    until timestamp with time zone NOT NULL
);

COMMENT ON TABLE sluice.limit_kept IS 'Private: the room that a key keeps for a job which waits for another. A row goes when its job starts or ends.';

CREATE SEQUENCE sluice.limit_rewind
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;

CREATE TABLE sluice.limit_spend (
    name text NOT NULL,
    key text NOT NULL,
    at timestamp with time zone NOT NULL,
    id bigint NOT NULL,
    cost bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate=off);

COMMENT ON TABLE sluice.limit_spend IS 'Private: what limit_state.spent is the sum of. A row goes when it has left the window of its rate.';

ALTER TABLE sluice.limit_spend ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.limit_spend_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.limit_state (
    name text NOT NULL,
    key text NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    in_use bigint NOT NULL,
    spent bigint NOT NULL,
    spent_from timestamp with time zone,
    woken bigint NOT NULL,
    woken_until timestamp with time zone,
    head numeric,
    look_at timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', vacuum_truncate=off);

COMMENT ON TABLE sluice.limit_state IS 'Private: how each busy key stands. A change is a new row in place of the last, so no search walks over a key''s past.';

ALTER TABLE sluice.limit_state ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.limit_state_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.limit_turn (
    capability text NOT NULL,
    id bigint NOT NULL,
    jobs bigint[] NOT NULL,
    last_tenant text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate=off);
ALTER TABLE ONLY sluice.limit_turn ALTER COLUMN jobs SET STORAGE EXTERNAL;

COMMENT ON TABLE sluice.limit_turn IS 'Private: the jobs that may still have a capability''s turn, and the tenant that had the last.';

ALTER TABLE sluice.limit_turn ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.limit_turn_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW sluice.limits AS
 SELECT k.name,
    k.key,
    l.concurrency,
    l.rate,
    l.rate_period,
    (COALESCE(s.in_use, (0)::bigint) + COALESCE(c.used, (0)::bigint)) AS in_use,
    ( SELECT count(*) AS count
           FROM sluice.limit_line w
          WHERE ((w.name = k.name) AND (w.key = k.key))) AS waiting,
    ( SELECT p.until
           FROM sluice.limit_pause p
          WHERE (((p.name = k.name) AND (p.key = k.key)) AND (p.until > now()))) AS paused_until,
    (GREATEST((0)::numeric, (( SELECT sum(r.cost) AS sum
           FROM sluice.limit_spend r
          WHERE (((r.name = k.name) AND (r.key = k.key)) AND (r.at > (now() - l.rate_period)))) + COALESCE(c.spent, (0)::numeric))))::bigint AS spent,
    l.source
   FROM (((( SELECT r.name,
                CASE
                    WHEN (r.source = 'key'::text) THEN r.key
                    ELSE NULL::text
                END AS key
           FROM sluice.limit_rule r
        UNION
         SELECT p.name,
            p.key
           FROM sluice.limit_pause p
          WHERE (p.until > now())
        UNION
         SELECT s_1.name,
            s_1.key
           FROM sluice.limit_state s_1
          WHERE ((s_1.in_use > 0) OR (s_1.spent > 0) OR (s_1.head IS NOT NULL))
        UNION
         SELECT 'sluice:capability'::text,
            c_1.name
           FROM sluice.capability c_1
          WHERE c_1.limited) k
     LEFT JOIN LATERAL ( SELECT s_1.in_use
           FROM sluice.limit_state s_1
          WHERE ((s_1.name = k.name) AND (s_1.key = k.key))
          ORDER BY s_1.id DESC
         LIMIT 1) s ON (true))
     LEFT JOIN ( SELECT c_1.name,
            c_1.key,
            (sum(c_1.used))::bigint AS used,
            sum(c_1.spent) AS spent
           FROM sluice.limit_change c_1
          GROUP BY c_1.name, c_1.key) c ON (((c.name = k.name) AND (c.key = k.key))))
     LEFT JOIN LATERAL ( SELECT r.concurrency,
            r.rate,
            r.rate_period,
                CASE
                    WHEN ((r.source = 'declared'::text) OR (k.name ~~ 'sluice:%'::text)) THEN 'declared'::text
                    ELSE 'set'::text
                END AS source,
            array_position('{key,set,declared}'::text[], r.source) AS rank
           FROM sluice.limit_rule r
          WHERE ((r.name = k.name) AND (r.key = ANY (ARRAY[k.key, ''::text])) AND ((r.source <> 'key'::text) OR (r.key = k.key)))
        UNION ALL
         SELECT c_1.concurrency,
            c_1.rate,
            c_1.rate_period,
            'declared'::text,
            4
           FROM sluice.capability c_1
          WHERE ((k.name = 'sluice:capability'::text) AND (c_1.name = k.key))
        UNION ALL
         SELECT c_1.per_tenant,
            NULL::integer,
            NULL::interval,
            'declared'::text,
            4
           FROM sluice.capability c_1
          WHERE ((k.name ~~ 'sluice:tenant:%'::text) AND (c_1.name = substr(k.name, 15)))
        UNION ALL
         SELECT NULL::integer,
            NULL::integer,
            NULL::interval,
            'declared'::text,
            5
          WHERE (k.name ~~ 'sluice:%'::text)
  ORDER BY 5
 LIMIT 1) l ON (true));

COMMENT ON VIEW sluice.limits IS 'Each limit, with a null key, and each of its keys that is set, paused, in use or waited for.

- `in_use`, `spent`, `waiting`: the cost under way, the cost started in the latest period, and the jobs that wait.
- `source`: `set`, `declared`, or null if the limit is unknown.';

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

CREATE TABLE sluice.log_entry (
    job_id bigint NOT NULL,
    seq bigint NOT NULL,
    reach bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    dropped bigint,
    key bigint,
    attempt integer NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    level text,
    message text,
    data jsonb,
    times timestamp with time zone[],
    levels text[],
    lines text[]
);

COMMENT ON TABLE sluice.log_entry IS 'Private: the lines that jobs have logged, and the messages that they have emitted.';

COMMENT ON COLUMN sluice.log_entry.seq IS 'Counts a job''s entries of one kind, in the order in which they commit.';

COMMENT ON COLUMN sluice.log_entry.reach IS 'The size of this entry and of all before it, dropped or not.';

COMMENT ON COLUMN sluice.log_entry.dropped IS 'Set on an entry that stands for so many that are not kept.';

COMMENT ON COLUMN sluice.log_entry.key IS 'A hash of the attempt and of its key for a message or a batch of lines, by which one that is sent again is known.';

COMMENT ON COLUMN sluice.log_entry.kind IS 'A "line" has a level and a message, and a "message" has data.';

COMMENT ON COLUMN sluice.log_entry.lines IS 'Set, with times and levels, on a row that holds all the entries up to its seq.';

CREATE VIEW sluice.logs AS
 SELECT l.job_id,
    l.attempt,
    l.at,
    l.level,
    l.message,
    l.id
   FROM ( SELECT e.job_id,
            e.kind,
            e.attempt,
            e.at,
            e.level,
            e.message,
            e.seq AS id
           FROM sluice.log_entry e
        UNION ALL
         SELECT e.job_id,
            e.kind,
            e.attempt,
            u.at,
            u.level,
            u.message,
            u.id
           FROM sluice.log_entry e,
            LATERAL UNNEST(e.times, e.levels, e.lines) WITH ORDINALITY u(at, level, message, id)
          WHERE ((e.seq <= 128) AND (e.lines IS NOT NULL))) l
  WHERE ((l.kind = 'line'::text) AND (l.message IS NOT NULL));

COMMENT ON VIEW sluice.logs IS 'Each job''s log. A job''s lines commit in the order of their ids.';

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

CREATE VIEW sluice.missed_slots AS
 SELECT t.tenant,
    t.name AS schedule,
    g.since,
    g.until,
    g.slots,
    g.cause
   FROM (sluice.gap g
     JOIN sluice.timetable t ON ((t.id = g.schedule_id)));

COMMENT ON VIEW sluice.missed_slots IS 'The spans of slots that made no job, until they are backfilled or dismissed.';

CREATE VIEW sluice.missing_index AS
 SELECT i.name,
    i.definition
   FROM ( VALUES ('job_key_text'::text,'on sluice.job using spgist (key) where key is not null'::text), ('job_tags'::text,'on sluice.job using gin (tags jsonb_path_ops) with (gin_pending_list_limit = 128) where tags is not null'::text), ('job_tenant'::text,'on sluice.job (tenant, id) where tenant <> ''default'''::text)) i(name, definition)
  WHERE (NOT (EXISTS ( SELECT
           FROM pg_index x
          WHERE ((x.indexrelid = (to_regclass(('sluice.'::text || i.name)))::oid) AND x.indisvalid))));

COMMENT ON VIEW sluice.missing_index IS 'Private: the indexes that are yet to be built, or whose building was cut off.';

CREATE VIEW sluice.unfolded AS
 SELECT COALESCE(f.next_xid, '0'::xid8) AS next_xid,
    f.open_xids
   FROM (( SELECT) one
     LEFT JOIN sluice.fold f ON ((f.server = pg_postmaster_start_time())));

COMMENT ON VIEW sluice.unfolded IS 'Private: the transactions that may have changes: these open ones, and all from the next on.';

CREATE VIEW sluice.new_fault_changes AS
 SELECT c.ctid AS address,
    c.tenant,
    c.capability,
    c.kind,
    c.jobs
   FROM sluice.fault_change c
  WHERE ((c.xid >= ( SELECT u.next_xid
           FROM sluice.unfolded u)) OR (c.xid = ANY (( SELECT u.open_xids
           FROM sluice.unfolded u)::xid8[])));

COMMENT ON VIEW sluice.new_fault_changes IS 'Private: all of sluice.fault_change.';

CREATE TABLE sluice.tally_change (
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    count integer NOT NULL,
    capability text NOT NULL,
    worker text,
    what text NOT NULL,
    classes smallint[]
)
WITH (vacuum_truncate=off);

COMMENT ON TABLE sluice.tally_change IS 'Private: the endings that are yet to be added to sluice.tally.';

CREATE VIEW sluice.new_tally_changes AS
 SELECT c.ctid AS address,
    c.at,
    c.capability,
    COALESCE(c.worker, ''::text) AS worker,
    c.what,
    (c.count)::bigint AS count,
    ( SELECT jsonb_object_agg(k.class, k.count) AS jsonb_object_agg
           FROM ( SELECT class.class,
                    count(*) AS count
                   FROM unnest(c.classes) class(class)
                  GROUP BY class.class) k) AS durations
   FROM sluice.tally_change c
  WHERE ((c.xid >= ( SELECT u.next_xid
           FROM sluice.unfolded u)) OR (c.xid = ANY (( SELECT u.open_xids
           FROM sluice.unfolded u)::xid8[])));

COMMENT ON VIEW sluice.new_tally_changes IS 'Private: all of sluice.tally_change, in the shape of tallies.';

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
    last_error text,
    erred_for text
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
   FROM ( VALUES ('{reporter,reader,producer,operator,quartz,node}'::text,'{schema_version}'::text), ('{reporter,producer}'::text,'{report,take_report}'::text), ('{reporter,producer}'::text,'{attempt,heartbeat,log,emit,complete,take_result,record_cost,record_step,record_undo,sleep,wait_for,wait_for_any,suspend_at,spawn,join,read_children}'::text), ('{producer,operator}'::text,'{signal,signal_by_key,act_for}'::text), ('{reader,producer,operator}'::text,'{steps,earlier_steps,signals,children,own_child}'::text), ('{reader,producer,operator}'::text,'{jobs,events,logs,groups,schedules,missed_slots,schedule_exists}'::text), ('{reader,producer,operator}'::text,'{watch,job_token}'::text), ('{reader,operator}'::text,'{workers,held_tenants,nodes,capabilities,unserved,audit,erasures,limits}'::text), ('{reader,operator}'::text,'{takers,unserved_jobs,limit_line}'::text), ('{producer}'::text,'{enqueue,submit,schedule,define_schedule}'::text), ('{producer,operator}'::text,'{cancel,cancel_group,replay,plan_replay,run_now,pause_schedule,resume_schedule,fire_schedule,backfill,dismiss_slots,unschedule}'::text), ('{operator}'::text,'{pause,resume,retire,retire_node,pause_worker,resume_worker,probe,set_limit,pause_limit,erase}'::text), ('{quartz}'::text,'{quartz_job_detail,quartz_trigger,quartz_calendar,quartz_paused_group,quartz_declaration,quartz_firing}'::text), ('{quartz}'::text,'{lock_due_triggers,fire_triggers,resume_firings,end_firings,log_firings,check_in_quartz,claim_quartz_name,adopt_schedules}'::text), ('{operator}'::text,'{setting,capability,paused_capability,process,serving,terms,declarations,movable_jobs,unattended_quartz,missing_index}'::text)) g(profiles, names),
    LATERAL unnest((g.profiles)::text[]) p(profile),
    LATERAL unnest((g.names)::text[]) o(name);

COMMENT ON VIEW sluice.profile_object IS 'Private: what each profile holds.';

CREATE TABLE sluice.pull_instance (
    worker text NOT NULL,
    name text NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    tickets bigint[] NOT NULL
)
WITH (fillfactor='50');

COMMENT ON TABLE sluice.pull_instance IS 'Private: the processes of pull workers, when each last claimed, and the attempts that it was given.';

CREATE VIEW sluice.pull_instances AS
 SELECT i.worker,
    i.name,
    a.running,
    GREATEST(i.seen_at, a.heard_at) AS seen_at,
    ((a.running > 0) OR (i.seen_at > (now() - '00:00:10'::interval))) AS live
   FROM (sluice.pull_instance i
     CROSS JOIN LATERAL ( SELECT count(*) AS running,
            max(p.heard_at) AS heard_at
           FROM sluice.pulled_attempt p
          WHERE (p.ticket = ANY (i.tickets))) a);

COMMENT ON VIEW sluice.pull_instances IS 'Private: how each instance of a pull worker stands.';

CREATE TABLE sluice.pull_override (
    terms integer NOT NULL,
    capability text NOT NULL,
    own_terms integer NOT NULL
);

COMMENT ON TABLE sluice.pull_override IS 'Private: the capabilities of a pull worker that have their own timeout and retries.';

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

CREATE TABLE sluice.purge_cursor (
    ending text NOT NULL,
    period interval NOT NULL,
    periods jsonb NOT NULL,
    begun_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    job_id bigint NOT NULL,
    moved_at timestamp with time zone NOT NULL,
    passed bigint NOT NULL,
    caught_up boolean NOT NULL
);

COMMENT ON TABLE sluice.purge_cursor IS 'Private: how far retention has come among the jobs that ended one way, for each period.';

CREATE TABLE sluice.quartz_calendar (
    scheduler text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    calendar bytea NOT NULL
);

COMMENT ON TABLE sluice.quartz_calendar IS 'Private: the calendars of Quartz''s schedulers, as Java serializes them.';

CREATE TABLE sluice.quartz_declaration (
    scheduler text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    bean_group text NOT NULL COLLATE pg_catalog."C",
    bean_name text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    application text NOT NULL,
    CONSTRAINT quartz_declaration_kind_check CHECK ((kind = ANY (ARRAY['job'::text, 'trigger'::text])))
);

COMMENT ON TABLE sluice.quartz_declaration IS 'Private: the JobDetail and Trigger beans that a Spring application had at its last start, by which the next tells which have changed.';

CREATE TABLE sluice.quartz_firing (
    job_id bigint NOT NULL,
    scheduler text NOT NULL COLLATE pg_catalog."C",
    job_group text NOT NULL COLLATE pg_catalog."C",
    job_name text NOT NULL COLLATE pg_catalog."C",
    exclusive boolean NOT NULL,
    stage text NOT NULL,
    cause text,
    attempt integer NOT NULL,
    fired_at bigint NOT NULL,
    alive_until timestamp with time zone NOT NULL,
    detail sluice.quartz_job_detail NOT NULL,
    trigger sluice.quartz_trigger NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

COMMENT ON TABLE sluice.quartz_firing IS 'Private: what a JVM needs to run a job that a trigger made, until that job succeeds or is deleted.';

ALTER TABLE sluice.quartz_job ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.quartz_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE sluice.quartz_paused_group (
    scheduler text NOT NULL COLLATE pg_catalog."C",
    trigger_group text NOT NULL COLLATE pg_catalog."C"
);

COMMENT ON TABLE sluice.quartz_paused_group IS 'Private: the groups whose new triggers begin paused.';

CREATE TABLE sluice.quartz_scheduler (
    scheduler text NOT NULL COLLATE pg_catalog."C",
    table_prefix text NOT NULL
);

COMMENT ON TABLE sluice.quartz_scheduler IS 'Private: the tablePrefix of the first Quartz scheduler that used each name.';

CREATE TABLE sluice.release_cursor (
    one boolean DEFAULT true NOT NULL,
    parent bigint DEFAULT 0 NOT NULL,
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

CREATE TABLE sluice.watched_slot (
    schedule_id bigint NOT NULL,
    slot timestamp with time zone NOT NULL,
    due_at timestamp with time zone NOT NULL,
    job_id bigint,
    cause text,
    raised_at timestamp with time zone
);

COMMENT ON TABLE sluice.watched_slot IS 'Private: the slots that must succeed by a time, and those that did not.';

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
    (t.rules ->> 'missing_hour'::text) AS missing_hour,
    t.limits,
    t.tags,
    t.succeed_within,
    t.on_miss,
    t.timeout,
    ( SELECT (COALESCE(sum(COALESCE(g.slots, (1)::bigint)), (0)::numeric))::bigint AS "coalesce"
           FROM sluice.gap g
          WHERE (g.schedule_id = t.id)) AS missed,
    late.slot AS late_slot,
    ((NOT t.retired) AND ((t.state = 'invalid'::text) OR ((t.state = 'active'::text) AND c.unknown) OR (late.slot IS NOT NULL) OR COALESCE(((t.due_at IS NOT NULL) AND (t.next_fire_at < (now() - '00:01:00'::interval))), false) OR (EXISTS ( SELECT
           FROM sluice.gap g
          WHERE ((g.schedule_id = t.id) AND (g.cause = ANY (ARRAY['down'::text, 'various'::text]))))) OR (EXISTS ( SELECT
           FROM sluice.fault f
          WHERE ((f.schedule = t.name) AND (f.tenant = t.tenant)))))) AS troubled
   FROM sluice.timetable t,
    LATERAL ( SELECT ((t.condition IS NOT NULL) AND (EXISTS ( SELECT
                   FROM sluice.firing_process)) AND (NOT (t.condition IN ( SELECT unnest(firing_process.conditions) AS unnest
                   FROM sluice.firing_process)))) AS unknown) c,
    LATERAL ( SELECT
                CASE
                    WHEN ((t.succeed_within IS NOT NULL) AND (NOT t.retired)) THEN COALESCE(( SELECT w.slot
                       FROM sluice.watched_slot w
                      WHERE ((w.schedule_id = t.id) AND (w.due_at <= now()) AND (NOT (EXISTS ( SELECT
                               FROM sluice.any_job j
                              WHERE ((j.id = w.job_id) AND (j.state = 'succeeded'::text))
                             OFFSET 0))))
                      ORDER BY w.slot
                     LIMIT 1),
                    CASE
                        WHEN ((t.state = 'active'::text) AND ((t.next_fire_at + t.succeed_within) <= now())) THEN t.next_fire_at
                        ELSE NULL::timestamp with time zone
                    END)
                    ELSE NULL::timestamp with time zone
                END AS slot) late;

COMMENT ON VIEW sluice.schedules IS 'Every schedule, with the arguments of `sluice.define_schedule` and its next slot.

- `declared`: it is from a node''s configuration.
- `timed_from`: its intervals count from then.';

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

CREATE TABLE sluice.spared (
    keeper bigint NOT NULL,
    job_id bigint NOT NULL
);

COMMENT ON TABLE sluice.spared IS 'Private: the jobs past their retention that could not be deleted.';

CREATE VIEW sluice.spent_declaration AS
 WITH gone AS MATERIALIZED (
         SELECT d.id,
            d.node,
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
        CASE
            CASE
                WHEN ((x.kind = 'capability'::text) AND (x.setting ~~ 'retention.%'::text)) THEN 'retention'::text
                ELSE x.kind
            END
            WHEN 'worker'::text THEN (g.pulled OR (NOT (EXISTS ( SELECT
               FROM sluice.offer o
              WHERE (o.worker = x.name)))) OR (EXISTS ( SELECT
               FROM (sluice.offer o
                 JOIN sluice.live_serving s USING (capability, worker))
              WHERE (o.worker = x.name))))
            WHEN 'schedule'::text THEN (g.pulled AND ((EXISTS ( SELECT
               FROM ((sluice.offer o
                 JOIN sluice.serving s USING (capability, worker))
                 JOIN sluice.process p ON ((p.id = s.process)))
              WHERE ((o.worker = substr(g.node, (length('pull worker '::text) + 1))) AND ((s.tenants = '{}'::text[]) OR (x.setting = ANY (s.tenants))) AND (p.renewed_at > g.left_at)))) OR (EXISTS ( SELECT
               FROM (sluice.declaration same
                 JOIN sluice.process p ON ((p.declarer = same.declarer)))
              WHERE (((same.kind = x.kind) AND (same.name = x.name) AND (same.setting = x.setting)) AND (p.renewed_at > g.left_at))))))
            WHEN 'retention'::text THEN ((g.left_at + (((x.value)::bigint)::double precision * '00:00:00.000001'::interval)) < now())
            ELSE (EXISTS ( SELECT
               FROM sluice.declarations own
              WHERE (((own.kind = x.kind) AND (own.name = x.name) AND (own.setting = x.setting)) AND own.present AND ((own.declarer = ANY (g.kin)) OR (g.left_at < (now() - '01:00:00'::interval))))))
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
           FROM sluice.any_job j
          WHERE ((j.id = s.job_id) AND (COALESCE(j.journal, j.assignment) = s.journal))));

COMMENT ON VIEW sluice.steps IS 'Each job''s steps, sleeps, waits and groups of children, in order of place. Filter by job_id. `children` counts a group''s jobs. A wait for any has the names in `signals`, and the one that came in `signal`.';

ALTER TABLE sluice.tally_change ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sluice.tally_change_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW sluice.tally_width AS
 SELECT w.width,
    date_bin(COALESCE(lead(w.width) OVER (ORDER BY w.width), w.width), ((now() - w.span) - w.width), '1970-01-01 00:00:00+00'::timestamp with time zone) AS since
   FROM ( VALUES ('00:00:15'::interval,'00:15:00'::interval), ('00:01:00'::interval,'01:00:00'::interval), ('00:30:00'::interval,'24:00:00'::interval), ('03:00:00'::interval,'168:00:00'::interval)) w(width, span);

COMMENT ON VIEW sluice.tally_width IS 'Private: how far back the tallies of each width reach.';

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

CREATE VIEW sluice.unattended_quartz AS
 WITH RECURSIVE waiting AS NOT MATERIALIZED (
         SELECT t.scheduler,
            t.next_fire_time
           FROM sluice.quartz_trigger t
          WHERE ((t.state = 'waiting'::text) AND (t.parked_for IS DISTINCT FROM t.next_fire_time))
        ), earliest AS (
        ( SELECT w.scheduler,
            w.next_fire_time
           FROM waiting w
          ORDER BY w.scheduler, w.next_fire_time
         LIMIT 1)
        UNION ALL
         SELECT n.scheduler,
            n.next_fire_time
           FROM earliest e_1,
            LATERAL ( SELECT w.scheduler,
                    w.next_fire_time
                   FROM waiting w
                  WHERE (w.scheduler > e_1.scheduler)
                  ORDER BY w.scheduler, w.next_fire_time
                 LIMIT 1) n
        )
 SELECT e.scheduler,
    (now() - to_timestamp((((e.next_fire_time)::numeric / 1000.0))::double precision)) AS late
   FROM earliest e
  WHERE (((e.next_fire_time)::numeric < ((1000)::numeric * EXTRACT(epoch FROM now()))) AND (NOT (EXISTS ( SELECT
           FROM sluice.live_serving s
          WHERE (s.worker = ('quartz:'::text || e.scheduler))))));

COMMENT ON VIEW sluice.unattended_quartz IS 'Private: for the doctor, the Quartz schedulers that have a trigger due and no JVM to fire it.';

CREATE TABLE sluice.uncounted (
    last_job bigint NOT NULL,
    last_event bigint NOT NULL
);

COMMENT ON TABLE sluice.uncounted IS 'Private: the jobs and events from before there were tallies, until all of them are counted.';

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

CREATE VIEW sluice.worker_outage AS
 SELECT h.worker,
    h.down_since,
    h.last_error,
    h.next_probe_at,
    h.waits_until
   FROM sluice.health h
  WHERE (h.down_since IS NOT NULL)
UNION ALL
 SELECT h.worker,
    min(t.held_since) AS down_since,
    (array_agg(t.last_error ORDER BY t.missed_at DESC))[1] AS last_error,
    min(t.next_probe_at) AS next_probe_at,
    min(t.waits_until) AS waits_until
   FROM (sluice.health h
     JOIN sluice.tenant_health t ON ((t.worker = h.worker)))
  WHERE ((h.down_since IS NULL) AND (t.held_since IS NOT NULL) AND ((h.answered_at > t.since) IS NOT TRUE))
  GROUP BY h.worker
 HAVING ((count(*) > 1) OR bool_or(t.alone));

COMMENT ON VIEW sluice.worker_outage IS 'Private: the workers that answer nobody.';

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
            WHEN (d.waits_until > now()) THEN d.next_probe_at
            ELSE GREATEST(h.avoid_until, h.waits_until)
        END AS cooling_until,
    (EXISTS ( SELECT
           FROM sluice.paused_worker p
          WHERE (p.name = o.worker))) AS paused,
    d.down_since,
    d.last_error,
    d.next_probe_at,
    d.waits_until,
    COALESCE(( SELECT max(s.weight) AS max
           FROM sluice.serving s
          WHERE ((s.capability = o.capability) AND (s.worker = o.worker))), 1) AS weight,
    l.concurrency,
    l.rate,
    l.rate_period
   FROM (((sluice.offer o
     LEFT JOIN sluice.health h ON ((h.worker = o.worker)))
     LEFT JOIN sluice.worker_outage d ON ((d.worker = o.worker)))
     LEFT JOIN sluice.declared_limit l ON ((l.worker = o.worker)));

COMMENT ON VIEW sluice.workers IS 'Each catalogued capability of a worker, and how that worker stands.

- `tenants`: those that it works for, or empty for all.
- `cooling_until`: routing passes it over until then, the end of a cool-down or its next probe.
- `concurrency`, `rate`, `rate_period`: its limit across all nodes.
- `down_since`, `last_error`, `next_probe_at`, `waits_until`: set while it is down. Errors count again from `waits_until`.';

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

ALTER TABLE ONLY sluice.declarer
    ADD CONSTRAINT declarer_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.dependency
    ADD CONSTRAINT dependency_pkey PRIMARY KEY (child, parent);

ALTER TABLE ONLY sluice.ended_session
    ADD CONSTRAINT ended_session_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.erasure
    ADD CONSTRAINT erasure_pkey PRIMARY KEY (tenant);

ALTER TABLE ONLY sluice.event
    ADD CONSTRAINT event_pkey PRIMARY KEY (job_id, id);

ALTER TABLE ONLY sluice.fault_change
    ADD CONSTRAINT fault_change_pkey PRIMARY KEY (xid, id);

ALTER TABLE ONLY sluice.fault_count
    ADD CONSTRAINT fault_count_pkey PRIMARY KEY (tenant, capability, kind);

ALTER TABLE ONLY sluice.fault
    ADD CONSTRAINT fault_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY sluice.fold
    ADD CONSTRAINT fold_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY sluice.former_timing
    ADD CONSTRAINT former_timing_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.gap
    ADD CONSTRAINT gap_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.gone_process
    ADD CONSTRAINT gone_process_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.goose_db_version
    ADD CONSTRAINT goose_db_version_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.granted_profile
    ADD CONSTRAINT granted_profile_pkey PRIMARY KEY (role_name, profile);

ALTER TABLE ONLY sluice.health
    ADD CONSTRAINT health_pkey PRIMARY KEY (worker);

ALTER TABLE ONLY sluice.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.joining
    ADD CONSTRAINT joining_pkey PRIMARY KEY (parent, step);

ALTER TABLE ONLY sluice.limit_change
    ADD CONSTRAINT limit_change_pkey PRIMARY KEY (at, id);

ALTER TABLE ONLY sluice.limit_debt
    ADD CONSTRAINT limit_debt_pkey PRIMARY KEY (job_id, worker);

ALTER TABLE ONLY sluice.limit_kept
    ADD CONSTRAINT limit_kept_pkey PRIMARY KEY (job_id, name, key);

ALTER TABLE ONLY sluice.limit_line
    ADD CONSTRAINT limit_line_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY sluice.limit_pause
    ADD CONSTRAINT limit_pause_pkey PRIMARY KEY (name, key);

ALTER TABLE ONLY sluice.limit_rule
    ADD CONSTRAINT limit_rule_pkey PRIMARY KEY (name, key, source);

ALTER TABLE ONLY sluice.limit_spend
    ADD CONSTRAINT limit_spend_pkey PRIMARY KEY (name, key, at, id);

ALTER TABLE ONLY sluice.limit_state
    ADD CONSTRAINT limit_state_pkey PRIMARY KEY (name, key, id);

ALTER TABLE ONLY sluice.limit_turn
    ADD CONSTRAINT limit_turn_pkey PRIMARY KEY (capability, id);

ALTER TABLE ONLY sluice.line_bookmark
    ADD CONSTRAINT line_bookmark_pkey PRIMARY KEY (tenant, order_key, id);

ALTER TABLE ONLY sluice.log_entry
    ADD CONSTRAINT log_entry_pkey PRIMARY KEY (job_id, kind, seq);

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

ALTER TABLE ONLY sluice.probe_request
    ADD CONSTRAINT probe_request_pkey PRIMARY KEY (worker);

ALTER TABLE ONLY sluice.process
    ADD CONSTRAINT process_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.process
    ADD CONSTRAINT process_pull_terms_key UNIQUE (pull_terms);

ALTER TABLE ONLY sluice.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY sluice.pull_instance
    ADD CONSTRAINT pull_instance_pkey PRIMARY KEY (worker, name);

ALTER TABLE ONLY sluice.pull_override
    ADD CONSTRAINT pull_override_pkey PRIMARY KEY (terms, capability);

ALTER TABLE ONLY sluice.pull_reach
    ADD CONSTRAINT pull_reach_pkey PRIMARY KEY (terms);

ALTER TABLE ONLY sluice.pulled_attempt
    ADD CONSTRAINT pulled_attempt_pkey PRIMARY KEY (ticket);

ALTER TABLE ONLY sluice.pulled_suspect
    ADD CONSTRAINT pulled_suspect_pkey PRIMARY KEY (worker, ticket);

ALTER TABLE ONLY sluice.purge_backlog
    ADD CONSTRAINT purge_backlog_pkey PRIMARY KEY (deleted, job_id);

ALTER TABLE ONLY sluice.purge_cursor
    ADD CONSTRAINT purge_cursor_pkey PRIMARY KEY (ending, period);

ALTER TABLE ONLY sluice.quartz_calendar
    ADD CONSTRAINT quartz_calendar_pkey PRIMARY KEY (scheduler, name);

ALTER TABLE ONLY sluice.quartz_declaration
    ADD CONSTRAINT quartz_declaration_pkey PRIMARY KEY (scheduler, kind, bean_group, bean_name);

ALTER TABLE ONLY sluice.quartz_firing
    ADD CONSTRAINT quartz_firing_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY sluice.quartz_import
    ADD CONSTRAINT quartz_import_pkey PRIMARY KEY (scheduler, kind, item_group, item_name, tenant);

ALTER TABLE ONLY sluice.quartz_job_detail
    ADD CONSTRAINT quartz_job_detail_pkey PRIMARY KEY (scheduler, job_group, job_name);

ALTER TABLE ONLY sluice.quartz_job
    ADD CONSTRAINT quartz_job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.quartz_job
    ADD CONSTRAINT quartz_job_tenant_scheduler_job_group_job_name_key UNIQUE (tenant, scheduler, job_group, job_name);

ALTER TABLE ONLY sluice.quartz_paused_group
    ADD CONSTRAINT quartz_paused_group_pkey PRIMARY KEY (scheduler, trigger_group);

ALTER TABLE ONLY sluice.quartz_scheduler
    ADD CONSTRAINT quartz_scheduler_pkey PRIMARY KEY (scheduler);

ALTER TABLE ONLY sluice.quartz_trigger
    ADD CONSTRAINT quartz_trigger_pkey PRIMARY KEY (scheduler, trigger_group, trigger_name);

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

ALTER TABLE ONLY sluice.spared
    ADD CONSTRAINT spared_pkey PRIMARY KEY (keeper, job_id);

ALTER TABLE ONLY sluice.start_deadline
    ADD CONSTRAINT start_deadline_pkey PRIMARY KEY (start_by, job_id);

ALTER TABLE ONLY sluice.step
    ADD CONSTRAINT step_pkey PRIMARY KEY (job_id, journal, name);

ALTER TABLE ONLY sluice.tally_change
    ADD CONSTRAINT tally_change_pkey PRIMARY KEY (xid, id);

ALTER TABLE ONLY sluice.tally
    ADD CONSTRAINT tally_pkey PRIMARY KEY (width, at, capability, worker, what);

ALTER TABLE ONLY sluice.tenant_health
    ADD CONSTRAINT tenant_health_pkey PRIMARY KEY (worker, tenant);

ALTER TABLE ONLY sluice.terms
    ADD CONSTRAINT terms_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.terms
    ADD CONSTRAINT terms_spec_key UNIQUE (spec);

ALTER TABLE ONLY sluice.timetable
    ADD CONSTRAINT timetable_pkey PRIMARY KEY (id);

ALTER TABLE ONLY sluice.timetable
    ADD CONSTRAINT timetable_tenant_name_key UNIQUE (tenant, name);

ALTER TABLE ONLY sluice.uncounted
    ADD CONSTRAINT uncounted_pkey PRIMARY KEY (last_job);

ALTER TABLE ONLY sluice.undo
    ADD CONSTRAINT undo_pkey PRIMARY KEY (job_id, step);

ALTER TABLE ONLY sluice.unmet_child
    ADD CONSTRAINT unmet_child_pkey PRIMARY KEY (parent, child);

ALTER TABLE ONLY sluice.uptime
    ADD CONSTRAINT uptime_pkey PRIMARY KEY (one);

ALTER TABLE ONLY sluice.watched_slot
    ADD CONSTRAINT watched_slot_pkey PRIMARY KEY (schedule_id, slot);

ALTER TABLE ONLY sluice.worker_load
    ADD CONSTRAINT worker_load_pkey PRIMARY KEY (worker, process);

CREATE INDEX act_action ON sluice.act USING btree (action, id);

CREATE INDEX act_actor ON sluice.act USING btree (actor, id);

CREATE INDEX act_at ON sluice.act USING btree (at);

CREATE INDEX act_job ON sluice.act USING btree (job_id) WHERE (job_id IS NOT NULL);

CREATE INDEX act_kind ON sluice.act USING btree (kind, id) WHERE (kind = ANY (ARRAY['limit'::text, 'tenant'::text]));

CREATE INDEX act_subject ON sluice.act USING btree (subject, id);

CREATE INDEX act_tenant ON sluice.act USING btree (tenant, id) WHERE (tenant IS NOT NULL);

CREATE INDEX capability_adopting ON sluice.capability USING btree (name) WHERE (adopted_to IS NOT NULL);

CREATE INDEX cascade_parent ON sluice.cascade USING btree (parent);

CREATE INDEX child_in_order ON sluice.child USING btree (parent, child);

CREATE INDEX child_parents ON sluice.child USING btree (child);

CREATE INDEX claim_lone ON sluice.claim USING btree ((tickets[1])) WHERE (args IS NOT NULL);

CREATE INDEX declaration_declarer ON sluice.declaration USING btree (declarer, kind);

CREATE INDEX declaration_pending ON sluice.declaration USING btree (declarer) WHERE pending;

CREATE INDEX declaration_retention ON sluice.declaration USING btree (setting) WHERE ((kind = 'capability'::text) AND (setting ~~ 'retention.%'::text));

CREATE INDEX dependency_new ON sluice.dependency USING btree (parent) WHERE (status = 'new'::text);

CREATE INDEX dependency_parent ON sluice.dependency USING btree (parent);

CREATE INDEX dependency_unmet ON sluice.dependency USING btree (child) WHERE (status <> 'met'::text);

CREATE INDEX fault_latest ON sluice.fault USING btree (capability, at);

CREATE INDEX fault_newest ON sluice.fault USING btree (kind, job_id);

CREATE INDEX fault_of_kind ON sluice.fault USING btree (kind, capability, at, job_id);

CREATE INDEX fault_of_schedule ON sluice.fault USING btree (schedule, tenant) WHERE (schedule IS NOT NULL);

CREATE INDEX fault_of_tenant ON sluice.fault USING btree (tenant, kind, capability, at, job_id);

CREATE INDEX former_timing_of_tenant ON sluice.former_timing USING btree (tenant);

CREATE INDEX former_timing_oldest ON sluice.former_timing USING btree (ended_at);

CREATE INDEX gap_of_schedule ON sluice.gap USING btree (schedule_id, since);

CREATE INDEX gap_oldest ON sluice.gap USING btree (recorded_at);

CREATE INDEX gone_process_last_seen ON sluice.gone_process USING btree (last_seen_at);

CREATE INDEX history_by_key ON sluice.history USING spgist (key) WHERE (key IS NOT NULL);

CREATE INDEX history_capability ON sluice.history USING btree (capability, id);

CREATE INDEX history_created ON sluice.history USING btree (created_at, id);

CREATE INDEX history_ended ON sluice.history USING btree (state, finished_at);

CREATE INDEX history_failed ON sluice.history USING btree (state, id) WHERE (state <> 'succeeded'::text);

CREATE INDEX history_failed_of_tenant ON sluice.history USING btree (tenant, state, id) WHERE (state <> 'succeeded'::text);

CREATE INDEX history_group ON sluice.history USING btree (group_key, tenant) WHERE (group_key IS NOT NULL);

CREATE UNIQUE INDEX history_key ON sluice.history USING btree (key_hash) WHERE (key_hash IS NOT NULL);

CREATE INDEX history_schedule ON sluice.history USING btree (schedule, tenant, id) WHERE (schedule IS NOT NULL);

CREATE INDEX history_tags ON sluice.history USING gin (tags jsonb_path_ops) WITH (gin_pending_list_limit='512') WHERE (tags IS NOT NULL);

CREATE INDEX history_tenant ON sluice.history USING btree (tenant, id);

CREATE INDEX job_ended ON sluice.job USING btree (ended_as, finished_at) WHERE (ended_as IS NOT NULL);

CREATE INDEX job_group ON sluice.job USING btree (group_key, tenant) WHERE (group_key IS NOT NULL);

CREATE UNIQUE INDEX job_key ON sluice.job USING btree (key_hash) WHERE (key_hash IS NOT NULL);

CREATE INDEX job_key_text ON sluice.job USING spgist (key) WHERE (key IS NOT NULL);

CREATE INDEX job_limited ON sluice.job USING btree (capability, priority, due_at, id) WHERE (hold = 'limit'::text);

CREATE INDEX job_line ON sluice.job USING btree (tenant, order_key, has_turn DESC, id) WHERE ((order_key IS NOT NULL) AND (ended_as IS NULL));

CREATE INDEX job_open ON sluice.job USING btree (capability, id) WHERE (finished_at IS NULL);

CREATE INDEX job_tags ON sluice.job USING gin (tags jsonb_path_ops) WITH (gin_pending_list_limit='128') WHERE (tags IS NOT NULL);

CREATE INDEX job_tenant ON sluice.job USING btree (tenant, id) WHERE (tenant <> 'default'::text);

CREATE INDEX job_unfinished_of_schedule ON sluice.job USING btree (tenant, schedule) WHERE ((schedule IS NOT NULL) AND (finished_at IS NULL));

CREATE INDEX job_unserved ON sluice.job USING btree (held_version) WHERE (hold = 'unserved'::text);

CREATE INDEX joining_child ON sluice.joining USING btree (child) WHERE (child IS NOT NULL);

CREATE INDEX joining_due ON sluice.joining USING btree (since) WHERE (child IS NULL);

CREATE INDEX limit_kept_until ON sluice.limit_kept USING btree (name, key, until);

CREATE INDEX limit_line_order ON sluice.limit_line USING btree (name, key, place);

CREATE INDEX limit_line_tenant ON sluice.limit_line USING btree (key, tenant, place) WHERE (tenant IS NOT NULL);

CREATE INDEX limit_pause_until ON sluice.limit_pause USING btree (until);

CREATE INDEX limit_state_at ON sluice.limit_state USING btree (at);

CREATE INDEX limit_state_look ON sluice.limit_state USING btree (look_at) WHERE (look_at IS NOT NULL);

CREATE INDEX log_entry_droppable ON sluice.log_entry USING btree (job_id, kind, reach) WHERE (reach > 1048576);

CREATE INDEX log_entry_of_key ON sluice.log_entry USING btree (key) WHERE (key IS NOT NULL);

CREATE INDEX merged_key_job ON sluice.merged_key USING btree (job_id);

CREATE INDEX process_declarer ON sluice.process USING btree (declarer) WHERE (declarer IS NOT NULL);

CREATE INDEX pulled_attempt_due ON sluice.pulled_attempt USING btree (check_at);

CREATE INDEX pulled_attempt_terms ON sluice.pulled_attempt USING btree (terms);

CREATE UNIQUE INDEX quartz_firing_exclusive ON sluice.quartz_firing USING btree (job_name, job_group, scheduler) WHERE (exclusive AND (stage <> 'ended'::text));

CREATE INDEX quartz_firing_open ON sluice.quartz_firing USING btree (stage, scheduler) WHERE (stage = ANY (ARRAY['waiting'::text, 'running'::text]));

CREATE INDEX quartz_trigger_due ON sluice.quartz_trigger USING btree (scheduler, next_fire_time, priority DESC) WHERE ((state = 'waiting'::text) AND (parked_for IS DISTINCT FROM next_fire_time));

CREATE INDEX quartz_trigger_of_calendar ON sluice.quartz_trigger USING btree (calendar, scheduler) WHERE (calendar IS NOT NULL);

CREATE INDEX quartz_trigger_of_job ON sluice.quartz_trigger USING btree (job_name, job_group, scheduler);

CREATE INDEX quartz_trigger_parked ON sluice.quartz_trigger USING btree (scheduler, job_group, job_name, next_fire_time, priority DESC) WHERE ((state = 'waiting'::text) AND (parked_for = next_fire_time));

CREATE INDEX quartz_trigger_spent ON sluice.quartz_trigger USING btree (spent_at) WHERE (spent_at IS NOT NULL);

CREATE INDEX river_notification_created_at_idx ON sluice.river_notification USING btree (created_at);

CREATE INDEX river_notification_topic_id_idx ON sluice.river_notification USING btree (topic, id);

CREATE INDEX serving_process ON sluice.serving USING btree (process);

CREATE INDEX step_place ON sluice.step USING btree (job_id, journal, place);

CREATE INDEX tenant_held ON sluice.tenant_health USING btree (worker, held_since) WHERE (held_since IS NOT NULL);

CREATE INDEX tenant_missed ON sluice.tenant_health USING btree (missed_at);

CREATE INDEX ticket_aside ON sluice.river_job USING btree (state, queue) WHERE (state <> 'available'::sluice.river_job_state);

CREATE INDEX ticket_far ON sluice.river_job USING btree (scheduled_at) WHERE (state = 'scheduled'::sluice.river_job_state);

CREATE INDEX ticket_lane ON sluice.river_job USING btree (queue, priority, scheduled_at, id) WHERE (state = 'available'::sluice.river_job_state);

CREATE INDEX timetable_declared ON sluice.timetable USING btree (declared_at) WHERE ((declared_at IS NOT NULL) AND (NOT retired));

CREATE INDEX timetable_due ON sluice.timetable USING btree (due_at) WHERE ((due_at IS NOT NULL) AND (condition IS NULL));

CREATE INDEX timetable_due_if ON sluice.timetable USING btree (condition, due_at) WHERE ((due_at IS NOT NULL) AND (condition IS NOT NULL));

CREATE INDEX timetable_group ON sluice.timetable USING btree (tenant, group_key) WHERE (group_key IS NOT NULL);

CREATE INDEX timetable_paused ON sluice.timetable USING btree (next_fire_at) WHERE (paused AND (state = 'active'::text) AND (NOT retired) AND (at IS NULL));

CREATE INDEX timetable_quartz_job ON sluice.timetable USING btree (quartz_job) WHERE (quartz_job IS NOT NULL);

CREATE INDEX timetable_unplanned ON sluice.timetable USING btree (plan_after) WHERE ((state = 'active'::text) AND (next_fire_at IS NULL));

CREATE INDEX timetable_watched ON sluice.timetable USING btree (next_fire_at) WHERE ((succeed_within IS NOT NULL) AND (state = 'active'::text) AND (NOT retired));

CREATE INDEX watched_slot_due ON sluice.watched_slot USING btree (due_at) WHERE (raised_at IS NULL);

CREATE INDEX watched_slot_of_job ON sluice.watched_slot USING btree (job_id) WHERE (job_id IS NOT NULL);

CREATE INDEX watched_slot_raised ON sluice.watched_slot USING btree (raised_at) WHERE (raised_at IS NOT NULL);

CREATE TRIGGER count_events AFTER INSERT ON sluice.event REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION sluice.count_events();

CREATE TRIGGER leave_limits AFTER UPDATE OF slot, hold, attempts ON sluice.job FOR EACH ROW WHEN ((((old.slot = 'taken'::text) AND ((new.slot IS DISTINCT FROM 'taken'::text) OR (new.attempts > old.attempts) OR ((new.state = 'awaiting'::text) AND (old.state <> 'awaiting'::text)))) OR ((old.slot = 'offered'::text) AND (new.slot IS NULL)) OR ((old.stops > 1) AND ((new.stops IS NULL) OR (new.ended_as IS NOT NULL))) OR ((old.hold = 'room'::text) AND (new.hold IS DISTINCT FROM 'room'::text) AND (new.ticket IS NULL)))) EXECUTE FUNCTION sluice.leave_limits();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.audit FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.capabilities FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.children FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.earlier_steps FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.erasures FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.events FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.groups FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.held_tenants FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.jobs FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.limits FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.logs FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.missed_slots FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.nodes FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.schedules FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.signals FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.steps FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.unserved FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_rows INSTEAD OF INSERT OR DELETE OR UPDATE ON sluice.workers FOR EACH ROW EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.audit FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.capabilities FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.children FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.earlier_steps FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.erasures FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.events FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.groups FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.held_tenants FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.jobs FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.limits FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.logs FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.missed_slots FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.nodes FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.schedules FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.signals FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.steps FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.unserved FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

CREATE TRIGGER refuse_write BEFORE INSERT OR DELETE OR UPDATE ON sluice.workers FOR EACH STATEMENT EXECUTE FUNCTION sluice.refuse_write();

ALTER TABLE ONLY sluice.declaration
    ADD CONSTRAINT declaration_declarer_fkey FOREIGN KEY (declarer) REFERENCES sluice.declarer(id);

ALTER TABLE ONLY sluice.gap
    ADD CONSTRAINT gap_schedule_id_fkey FOREIGN KEY (schedule_id) REFERENCES sluice.timetable(id) ON DELETE CASCADE;

ALTER TABLE ONLY sluice.quartz_trigger
    ADD CONSTRAINT quartz_trigger_scheduler_job_group_job_name_fkey FOREIGN KEY (scheduler, job_group, job_name) REFERENCES sluice.quartz_job_detail(scheduler, job_group, job_name) ON DELETE CASCADE;

ALTER TABLE ONLY sluice.serving
    ADD CONSTRAINT serving_process_fkey FOREIGN KEY (process) REFERENCES sluice.process(id) ON DELETE CASCADE;

ALTER TABLE ONLY sluice.watched_slot
    ADD CONSTRAINT watched_slot_schedule_id_fkey FOREIGN KEY (schedule_id) REFERENCES sluice.timetable(id) ON DELETE CASCADE;

ALTER TABLE ONLY sluice.worker_load
    ADD CONSTRAINT worker_load_process_fkey FOREIGN KEY (process) REFERENCES sluice.process(id) ON DELETE CASCADE;

REVOKE ALL ON FUNCTION sluice.abandon(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.act_for(name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.actor() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_checked(requests sluice.job_request[], places jsonb, debounced boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_children(token text, trusted boolean, name text, jobs jsonb, first integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_fault_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_notices(ids bigint[], event text, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_request(r sluice.job_request, OUT job_id bigint, OUT created boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_requests(jobs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_tallies(more sluice.tally[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_ticket(id bigint, queue text, priority integer, due_at timestamp with time zone, args jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_tickets(tickets sluice.ticket[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.add_undo_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.admit_suspect(worker_name text, by_instance text, waiting integer, job bigint, job_ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.admit_to_worker(by_process integer, worker_name text, ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_backlog(c sluice.capability, room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_backlogs() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_calendar(scheduler_name text, s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_held_jobs() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_jobs(scheduler_name text, class text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_progress(name text, tenant text, next_fire_at timestamp with time zone, last_fire_at timestamp with time zone, fired bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_quartz_job(schedule_name text, tenant_name text, scheduler_name text, job jsonb, plain_data jsonb, trigger jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopt_schedules(scheduler_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopted_data(own jsonb, q sluice.quartz_job, input jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopted_job(q sluice.quartz_job) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopted_one_shot(q sluice.quartz_job, imported jsonb, input jsonb, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.adopted_trigger(q sluice.quartz_job, s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_cascade(k sluice.cascade, reach integer, OUT seen integer, OUT moved boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_erasure(e sluice.erasure) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_purge(of_ending text, of_period interval, all_periods jsonb, room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_schedules(steps jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advance_sequence(name regclass, used bigint, margin bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.advanced_at(job bigint, of_attempt integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.after_answer(h sluice.health, answer jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.after_tenants_answers(h sluice.health, answers jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.aged_tallies(most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.ago(microseconds bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.ancestry(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.announce_end(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.announce_schedules(process_id integer, conditions text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.append_entry(a sluice.bearer, kind text, level text, body text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.append_log(of_kind text, ids bigint[], attempts integer[], writers integer[], times timestamp with time zone[], levels text[], bodies text[], drops bigint[], keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.apply_decisions(by_node text, decisions sluice.decision[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.archive(addresses tid[], outputs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.archive_page() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.archived_with_key(hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.as_report(a sluice.bearer, token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.attempt(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.avoid(worker_name text, period interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.await_step(a sluice.bearer, s sluice.step, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaited_deadline(job bigint, timeout interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaited_step(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaited_steps(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.awaits_cancel(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.backfill(name text, since timestamp with time zone, until timestamp with time zone, tenant text, dry_run boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.begin_logs(ids bigint[], attempts integer[], writers integer[], times timestamp with time zone[], levels text[], bodies text[], drops bigint[], keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.bury(dead integer[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.busy_capabilities(since timestamp with time zone, moment timestamp with time zone, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.calling_role() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.called_by_node() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_undos(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.can_cancel(job bigint, state text, reported boolean, yielded_now boolean, yielded_as text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_group(group_key text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_jobs(ids bigint[], final_too boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancel_page(k sluice.cascade, page bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.cancellable(ids bigint[]) FROM PUBLIC;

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

REVOKE ALL ON FUNCTION sluice.check_costs(limits jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_grantee(role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_in_quartz(scheduler_name text, heartbeat_millis bigint, ids bigint[], attempts integer[], reaps boolean, OUT process integer, OUT over bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_job_token(job bigint, token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_limit(limit_name text, limit_key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_message(data jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_name(what text, value text, longest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_progress(progress jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_pulled_schedule(declarer_node text, only_capabilities text[], definition jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_reach(a sluice.bearer, requests sluice.job_request[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_request(r sluice.job_request, largest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_schedule(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_size(what text, document jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_used(used jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.check_worker(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.children_of(token text, trusted boolean, name text, first integer, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.choose_by_tenant(c sluice.capability, head numeric, tenants text[], turns jsonb, capacity bigint, room bigint, plenty boolean, OUT ids bigint[], OUT last_tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.choose_probe(h sluice.health, by_process integer, sought bigint, under_way boolean, OUT job_id bigint, OUT novel boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claim_from_timetable(condition_name text, hold interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claim_quartz_name(scheduler_name text, prefix text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claim_tickets(by_process integer, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], most integer, on_worker text, on_backend text, on_terms integer, startable jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.claims_to_take_back(process_id integer, only_these bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.close_gaps(of_schedule bigint, span_since timestamp with time zone, span_until timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.complete(token text, output jsonb, used jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.complete_offers() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.confirm_heads(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.continue_jobs(decisions sluice.decision[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.could_probe(job_id bigint, worker_name text, by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_events() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_old_jobs() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_on_worker(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_pulled(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_redo_cancels(job bigint, number integer, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_rights(role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_tenants_miss(t sluice.tenant_health, miss jsonb, at timestamp with time zone, began timestamp with time zone, may_hold boolean, alone boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_under_way(ids bigint[], by_worker boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.count_unmarked(c sluice.capability) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.deadline_of(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.declare(declarer_id bigint, node_name text, offers jsonb, capabilities jsonb, retention jsonb, schedules jsonb, limits jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.define_schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text, period text, hours text, weekdays text[], calendars jsonb, compat text, missing_hour text, limits jsonb, tags jsonb, succeed_within interval, on_miss text, timeout interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_jobs(ids bigint[], room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_journals(ids bigint[], room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_leftovers() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_links(addresses tid[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_remains(ids bigint[], room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_spent_triggers(scheduler_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.delete_triggers(scheduler_name text, addresses tid[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.deregister(process_id integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.describe(value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.discard_abandons(worker_name text, capability_name text, room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.discard_tickets(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.dismiss_slots(name text, since timestamp with time zone, until timestamp with time zone, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.divert(worker_name text, INOUT after jsonb, OUT moved integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.divert_lines(worker_name text, INOUT after jsonb, OUT moved integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.divert_queue(worker_name text, INOUT after jsonb, OUT moved integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.diverted_tenants(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.doubled_children(job bigint, number integer, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.drop_fired_imports(scheduler_name text, refused text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.drop_kept(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.drop_old_bookmarks() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.drop_passed_bookmark() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.dropped_line(dropped bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.due_keys(since timestamp with time zone, moment timestamp with time zone, page integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.due_queues() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.due_tickets_after(ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.duration_class(took interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.emit(token text, data jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_assignments(ids bigint[], tried boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_declarations() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_firings(scheduler_name text, ids bigint[], attempts integer[], errors text[], outputs jsonb, instructions text[], data bytea[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_lone_claim(ticket bigint, pause interval, changes jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.end_quartz_run(token text, typed_data jsonb, plain_data jsonb, unschedule text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce(changed sluice.declaration[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce_capability(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce_limit(limit_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce_retention() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enforce_worker(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.enqueue(capability text, input jsonb, tenant text, key text, run_at timestamp with time zone, priority integer, group_key text, order_key text, after bigint[], limits jsonb, tags jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.erase(tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.erase_history_page(INOUT e sluice.erasure, OUT more boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.erase_live_page(INOUT e sluice.erasure, OUT more boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.erase_page() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.erase_rows(relation text, condition text, tenant_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.erase_traces(tenant_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.erasure_takes(e sluice.erasure, job_id bigint, fault_of bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.error_kind(reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.error_line(reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.error_text(reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.evict_pull_workers(names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.excess(document jsonb, largest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.expired(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.extend_profiles() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fault_as_late(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fault_counts(of_tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fault_late_jobs() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_attempt(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_attempts(tokens text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_group(a sluice.bearer, step_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_keeper(job_id bigint, reach integer, OUT keeper bigint, OUT children integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_keepers(ids bigint[], reach integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.find_reporter(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.finish(ids bigint[], ending text, why text, by_node text, by_actor text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.finish_step(s sluice.step, late boolean, step_result jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_missed(s sluice.timetable, slots timestamp with time zone[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_slots(schedules bigint[], slots timestamp with time zone[], in_line boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fire_triggers(scheduler_name text, tenant_name text, by_process integer, heartbeat_millis bigint, moment bigint, groups text[], names text[], next_times bigint[], counts integer[], exclusives boolean[], plain_data text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_change() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_that_fit(ids bigint[], room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_ticket_state(due_at timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_to_wait_for(job bigint, ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.first_unseen(since timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fold_fault_changes(addresses tid[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fold_gaps(of_schedule bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fold_tallies() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.fold_tally_changes(addresses tid[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.follow_clock() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.forget(worker_name text, capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.forget_faults(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.forget_tenant(t sluice.tenant_health) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.forget_tenants() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.free_room(limit_name text, limit_key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.front_of_line(limit_name text, limit_key text, head numeric, room bigint, most integer, share integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.gaps_within(of_schedule bigint, span_since timestamp with time zone, span_until timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.generation_cost() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.give_back(holdings jsonb[]) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.grant_objects(IN profile_name text, IN grantee text, IN granted text[]) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.grant_profile(IN profile text, IN role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.grant_room(jobs tid[], metered text[], limited_worker text, hold_name text, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hand_back(tickets bigint[], why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hand_over(locked tid[], on_terms integer, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_advanced(job bigint, latest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_broken_link(child_id bigint, beyond bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_lost_its_worker(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_other_worker(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_page(s sluice.step, first integer, jobs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_room(s sluice.serving) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_room_in(slot text, holding jsonb, limit_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.has_unfinished_job(tenant_name text, schedule_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.head_of_line(line_tenant text, line_key text, changed bigint, OUT job_id bigint, OUT hold text, OUT from_job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hear(current_ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hear_sent() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.heartbeat(token text, progress jsonb, checkpoint jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.history_has(job_id bigint, hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_at_first(has_parents boolean, order_key text, needs_turn boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_attempt(token text, alone boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_for_slot(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_tenant(t sluice.tenant_health, until timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_unoffered(jobs tid[], metered text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.hold_unserved(ids bigint[], version bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.holds_tenant(worker_name text, tenant_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.horizon() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.import_as_schedule(scheduler_name text, of_group text, of_name text, tenant_name text, start bigint, OUT gone boolean, OUT existed boolean, OUT stopped boolean, OUT next_time bigint, OUT previous_time bigint, OUT fired bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.import_quartz_calendar(scheduler_name text, calendar_name text, content bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.import_quartz_job(job jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.import_quartz_pause(scheduler_name text, group_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.import_quartz_trigger(job jsonb, trigger jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.inherit_tags(inherited jsonb, own jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.insert_debounced(requests sluice.job_request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.insert_jobs(requests sluice.job_request[], has_refs boolean, OUT ids bigint[], OUT drawn bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.interrupt(ids bigint[], why text, dead text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_abandoning(tenant_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_being_erased(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_burst(jobs bigint, cost bigint, free bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_counted(event_type text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_guarded(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_hasty(timeout interval, terms integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_late(start_by timestamp with time zone, attempts integer, misses integer, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_plainly_valid(r sluice.job_request, largest integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_quartz_job_blocked(scheduler_name text, of_group text, of_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_reviving(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_serializable() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_suspect(crashes text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_tenants_key(key text, tenants text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_under_way(state text, interrupted boolean, reported boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.is_within(capability text, tenant text, capabilities text[], tenants text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.issue(ids bigint[], chosen text, offer boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.job_ahead(key_hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.job_token(job_id bigint, expires_in interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.job_with_key(key_hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice."join"(token text, name text, timeout interval, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.join_capability_lines(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.join_lines(ids bigint[], earlier bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.joins_line(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.journal_of(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.journal_to_resume(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.judge_slots() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.just_ahead(limit_name text, limit_key text, priority smallint, of_place numeric) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_beat(a sluice.bearer, token text, progress jsonb, checkpoint jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_former_timing(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_lock(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_on_backend(claimant integer, ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_report(report sluice.outside_report, at_once boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keep_step(a sluice.bearer, name text, result jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.keeps_erring(errors integer, attempts integer, misses integer, yielded integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.kept(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.kept_bytes(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.key_hash(tenant text, capability text, key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.knows_token(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lane_topic(queue text, priority integer, due_at timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.last_ticket() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.last_turn(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.latest(capability_name text, of_setting text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.latest_changes(since timestamp with time zone, page integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.leave_limits() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.leave_lines(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.leave_worker(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lenient_deadline(job bigint, grace interval, since timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.limit_of(limit_name text, limit_key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.limits_are_due(since timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.limits_from() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.line_is_busy(tenant_name text, line text, quartz_job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lineage(node_name text, offers jsonb, capabilities jsonb, schedules jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.link_jobs(requests sluice.job_request[], places jsonb, ids bigint[], drawn bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.links_from(child_id bigint, parent_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.listening_since(by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_attempt(a sluice.bearer, alone boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_due_triggers(scheduler_name text, due_from bigint, due_by bigint, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_jobs(ids bigint[], wait boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_limits(wait boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_parked_triggers(scheduler_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_quartz_job(scheduler_name text, of_group text, of_name text, with_triggers boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_unkept(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.lock_waiting(a sluice.bearer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.log(token text, message text, level text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.log_firings(scheduler_name text, ids bigint[], attempts integer[], times timestamp with time zone[], levels text[], messages text[], drops bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.log_turn(job bigint, kind text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.look_at_timetable(conditions text[], OUT seconds double precision, OUT due text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.mark_declared(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.max_depth() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.may_be_the_job(t sluice.tenant_health, miss jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.may_delete() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.may_leave(j sluice.job, worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.may_start_at_once(on_worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.microseconds(period interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.missing_parent(id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.movable_jobs() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.names_limit(job bigint, name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.needs(limits jsonb, tenant text, capability text, per_tenant integer, worker text, hold text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.needy_spawner(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.never() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_chance(limit_name text, limit_key text, rate_period interval, woken_until timestamp with time zone, moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_cursors(queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_in_lines(names text[], keys text[], moment timestamp with time zone, share integer, OUT ids bigint[], OUT looks sluice.limit_entry[], OUT again sluice.limit_entry[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_open_child(s sluice.step, first integer, reach integer, OUT place integer, OUT child bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_signal(s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_ticket() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.next_turns(capability_name text, moment timestamp with time zone, page integer, OUT ids bigint[], OUT more boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.node_mark(node_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_ahead(tickets bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_change(limit_name text, limit_key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_faults(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_import(scheduler_name text, of_kind text, of_group text, of_name text, tenant_name text, start bigint, row_digest text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_instances(seen jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_late_report(report sluice.outside_report) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.note_probe(by_process integer, worker_name text, ids bigint[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.offer_turns(capabilities text[], moment timestamp with time zone, page integer, OUT jobs integer, OUT served text[], OUT unfinished text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.open_jobs_from(c sluice.capability, job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.open_step(a sluice.bearer, step_name text, step_kind text, step_result jsonb, due timestamp with time zone, awaited text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.open_transactions() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.others_missing(h sluice.health, tenant_name text, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.owes_slot(capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.owns_limit_key(limit_name text, limit_key text, tenant_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.page_size() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.page_of_changes() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.patience() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.patience_after(stops integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause(capability text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause_key(limit_name text, limit_key text, pause_until timestamp with time zone, may_shorten boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause_limit(name text, key text, until timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pause_worker(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.period_of(capability text, periods jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.place(priority smallint, due_at timestamp with time zone, job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.place_aside(cost bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.place_to_redo(job bigint, number integer, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.plan_replay(job_id bigint, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.post_entries(entries sluice.limit_entry[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.postpone(r sluice.job_request, key_hash bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.probe(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.probe_state(h sluice.health, by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.probe_tenants(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.prober_for(worker_name text, by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.proceed(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.proceed_if_met(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.progress_mark(progress jsonb, attempt integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.promote_tickets() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.prune_claims(by_process integer, after_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.publish_offers(served sluice.serving[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pull_backend() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.pull_capacity(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge(ending text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge_audit() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge_backlog_page() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge_slots() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.purge_spared(keeper_id bigint, room integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.put_pulled_schedules() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.put_rule(limit_name text, limit_key text, rule_source text, at_once integer, starts integer, period interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.quartz_capability(scheduler_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.quartz_data(typed jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.quartz_input(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.quartz_run(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.quartz_time(moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.queue(kind text, name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.reach_of(a sluice.bearer, OUT capabilities text[], OUT tenants text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_catalogue(OUT version bigint, OUT max_output integer, OUT policies jsonb, OUT strategies jsonb, OUT offers jsonb, OUT pull_workers jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_children(token text, name text, first integer, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_debounce(r sluice.job_request, value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_former_timings(most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_integer(value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_limits(given jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_pulse(by_process integer, jobs bigint[], tickets bigint[], search text, after_ticket bigint, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], pull_workers text[], OUT heads jsonb, OUT search_took bigint, OUT last_ticket bigint, OUT open_transactions bigint[], OUT version bigint, OUT release boolean, OUT gone bigint[], OUT workers jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_rate(rate text, OUT starts integer, OUT period interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_request(object jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_requests(jobs jsonb, OUT requests sluice.job_request[], OUT places jsonb, OUT debounced boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_tags(tags jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_time(value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_timetable(most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.read_wait(what text, value jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.reap_firings(scheduler_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.recent_heads(after_ticket bigint, queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_act(action text, kind text, subject text, tenant text, detail jsonb, job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_answer(worker_name text, answer jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_cost(token text, used jsonb, "limit" text, delay interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_definition(s sluice.timetable) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_former_timing(timing_id bigint, runs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_gap(run sluice.gap, last_fired timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_gaps(of_schedule bigint, runs jsonb, last_fired timestamp with time zone, within interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_import(scheduler_name text, of_kind text, of_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_job_act(action text, job_id bigint, detail jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_log(of_kind text, tokens text[], writers integer[], times timestamp with time zone[], levels text[], bodies text[], drops bigint[], keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_looks(looks sluice.limit_entry[], again sluice.limit_entry[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_miss(miss jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_progress(ids bigint[], attempts integer[], reports jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_step(token text, name text, result jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_steps(ids bigint[], attempts integer[], names text[], results text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_undo(token text, name text, request jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.record_use(job_id bigint, attempt integer, used jsonb, pause_name text, pause interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redact(document jsonb, token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redate_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redate_limits() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redo(job bigint, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.redoes_checkpoint(job bigint, number integer, first integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.refusals(ids bigint[], places numeric[], of_key integer[], costs integer[], lined boolean[], free bigint[], most integer[], heads numeric[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.refuse_reach(a sluice.bearer, what text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.refuse_write() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.register(node_name text, lease interval, offers jsonb, capabilities jsonb, fresh boolean, declarer_id bigint, retention jsonb, schedules jsonb, limits jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.register_pull_worker(offers jsonb, lease interval, only_capabilities text[], only_tenants text[], enqueues boolean, overrides jsonb, schedules jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.register_quartz(scheduler_name text, heartbeat_millis bigint) FROM PUBLIC;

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

REVOKE ALL ON FUNCTION sluice.remember_outage(worker_name text, began timestamp with time zone, error text, tenant_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.remember_processes(ids integer[], died boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew_broken_links(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew_lease(process_id integer, take_lock boolean, failing text[], OUT alive boolean, OUT buried text[], OUT quiet_predecessor boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.renew_pull_workers(by_process integer, claimed integer[], rooms jsonb, wanted text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.reopen_journal(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.repair(INOUT after_capability text, INOUT after_id bigint, OUT repaired integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.replay(job_id bigint, from_step text, afresh boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.replayable(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_report(token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.report(token text, outcome text, output jsonb, reason text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.require_current(a sluice.bearer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.require_unerased(a sluice.bearer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.restart(ids bigint[], replayed bigint, redone jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume(capability text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume_firings(scheduler_name text, by_process integer, heartbeat_millis bigint, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume_schedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.resume_worker(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retention_periods(ending text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire(worker text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire_absent() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retire_node(node text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.retrieve(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.review_keepers() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.revive_page(k sluice.cascade, page bigint[]) FROM PUBLIC;

REVOKE ALL ON PROCEDURE sluice.revoke_profiles(IN role_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.rewind_limits() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.river_job_state_in_bitmask(bitmask bit, state sluice.river_job_state) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.run_cascades(INOUT room integer, roots bigint[], first bigint, OUT moved integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.run_now(job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.save_health(h sluice.health, was sluice.health) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schedule(name text, capability text, input jsonb, tenant text, cron text, every interval, at timestamp with time zone, zone text, misfire text, overlap text, condition text, group_key text, priority integer, start_at timestamp with time zone, end_at timestamp with time zone, max_fires bigint, except_on date[], order_key text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schedule_exists(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schedule_of_span(schedule_name text, tenant_name text, since timestamp with time zone, until timestamp with time zone, locked boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.schema_version() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.seek_held_probe(worker_name text, by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.seek_probe(by_process integer, worker_name text, INOUT after jsonb, OUT job_id bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sees_latest() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.send_heartbeat(current_ticket bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.send_to_check(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.served_tenants(worker_name text, capability_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.session_traceparent() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.session_tracestate() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.set_aside(job bigint, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.set_limit(name text, key text, concurrency integer, rate text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.set_undo(token text, step_name text, request jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.settle(by_node text, decisions jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.settle_debts() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.share_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.share_load(by_process integer, measured jsonb, wanted text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sign_job_token(job bigint, expiry bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.signal(job_id bigint, name text, payload jsonb, signal_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.signal_by_key(capability text, key text, name text, payload jsonb, tenant text, signal_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.signals_of(s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sleep(token text, name text, until timestamp with time zone, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.slow_search() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.spawn(token text, name text, jobs jsonb, first integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.standing(limit_name text, limit_key text, moment timestamp with time zone, unposted bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.start_attempts(by_process integer, on_worker text, on_backend text, on_terms integer, capabilities text[], ids bigint[], tickets bigint[], patient boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.start_firings(scheduler_name text, by_process integer, ids bigint[], tickets bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.step_out_of_lines(ids bigint[], moment timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.steps_to_reopen(job bigint, number integer, before integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.stop(locked bigint[], why text, by_actor text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.stored_limit(concurrency integer, per_tenant integer, rate integer, rate_period interval, fair boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.stream_page(job bigint, after text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.strictest(of_kind text, of_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.submit(jobs jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.submit_from(a sluice.bearer, trusted boolean, field text, jobs jsonb, OUT ids bigint[], OUT created boolean[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.succeed(ids bigint[], tickets bigint[], outputs jsonb, saw_report boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sum_durations(parts jsonb[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.suspend(a sluice.bearer, why text, step_name text, due timestamp with time zone, others text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.suspend_at(token text, names text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.suspend_until_any(a sluice.bearer, steps sluice.step[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.sweep_pulled(by_process integer, patience interval, within interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_back(process_id integer, only_these bigint[], why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_changed_keys() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_changes(moment timestamp with time zone, page integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_heartbeat(token text, progress jsonb, checkpoint jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_notices(after bigint, workers text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_probe_turn(by_process integer, worker_name text, sought bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_result(token text, outcome text, output jsonb, reason text, delay interval, enqueue jsonb, used jsonb, "limit" text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_signal(s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.take_tickets(queues text[], priorities smallint[], times timestamp with time zone[], ids bigint[], most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.takes_lines(finished_at timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.tallies(since timestamp with time zone) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.tell_children(parents bigint[], children bigint[], replays bigint[], OUT changed integer, OUT revived bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.tenant_probe_is_asked(h sluice.health) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.tenants_in_line(capability_name text, after text, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.tenants_in_run(h sluice.health) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.tenants_of(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.terms_at_work() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.terms_id(wanted jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.terms_with(terms integer, own_timeout interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.time_after(what text, span interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.time_left(token text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.time_since_progress(by_process integer, job bigint, of_attempt integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.timeout_under(terms integer, own_timeout interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.trim_log(job bigint, of_kind text, size bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.uncounted_needs(j sluice.job, by_worker boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unite(these text[], those text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unknown_ref(ref text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unschedule(name text, tenant text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unstrand() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.unwatch_jobs(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.up_since() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.usual_request(object jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wait_for(token text, signal text, timeout interval, name text, OUT state text, OUT payload jsonb, suspend boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wait_for_any(token text, signals text[], timeout interval, name text, suspend boolean, OUT state text, OUT payload jsonb, OUT signal text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wait_too(a sluice.bearer, s sluice.step) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.waiting_queues(worker_name text, by_process integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wake_job(job bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.wake_lines(only_capability text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.watch(job_ids bigint[], after text[], on_messages boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.watch_deadlines(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.watch_held_slots() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.watch_parents() FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.weight(input jsonb, output jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.widen_tallies(addresses tid[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.withdraw(process_id integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.worker_room(worker_name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.worker_states(by_process integer, pull_workers text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION sluice.yielded_as(job bigint, of_attempt integer) FROM PUBLIC;
