-- The public views and functions, for sqlc and other tools that read a schema from a file. It is not for a database:
-- views stand here as tables, and functions have no bodies. To write it anew:
-- go test ./migrations -run TestCommittedPublicFile -update

create schema sluice;

-- Each act of an operator that changed something, in order of id.
create table sluice.audit (
    "id" bigint,
    "at" timestamp with time zone,
    "actor" text,
    "role" text,
    "action" text,
    "kind" text,
    "subject" text,
    "tenant" text,
    "job_id" bigint,
    "detail" jsonb
);

-- Each capability that is declared, served or paused, with its policy and limit.
create table sluice.capabilities (
    "name" text,
    "paused" boolean,
    "on_decline" text,
    "on_failure" text,
    "on_expired" text,
    "on_error" text,
    "max_reroute_attempts" integer,
    "concurrency" integer,
    "per_tenant" integer,
    "rate" integer,
    "rate_period" interval,
    "fair" boolean,
    "strategy" text,
    "overflow" boolean,
    "on_fault" text
);

-- The jobs that each job has spawned, by group. Filter by parent_id or job_id.
create table sluice.children (
    "parent_id" bigint,
    "name" text,
    "index" integer,
    "job_id" bigint
);

-- The steps that a replay has had redone, as they were before, in order of created_at. Filter by job_id.
create table sluice.earlier_steps (
    "job_id" bigint,
    "place" integer,
    "name" text,
    "kind" text,
    "attempt" integer,
    "result" jsonb,
    "timed_out" boolean,
    "signal" text,
    "children" integer,
    "created_at" timestamp with time zone,
    "due_at" timestamp with time zone,
    "finished_at" timestamp with time zone,
    "signals" text[]
);

-- Each erasure of a tenant, with how many jobs it has deleted, and when it finished.
create table sluice.erasures (
    "id" bigint,
    "tenant" text,
    "asked_at" timestamp with time zone,
    "finished_at" timestamp with time zone,
    "jobs" bigint,
    "waits_for" text
);

-- Each job's history, in order of id. Filter by job_id, since any other search reads every job.
create table sluice.events (
    "id" bigint not null,
    "job_id" bigint not null,
    "type" text not null,
    "attempt" integer,
    "worker" text,
    "backend" text,
    "node" text,
    "reason" text,
    "detail" jsonb,
    "at" timestamp with time zone not null,
    "actor" text
);

-- Each group's jobs, counted by state.
create table sluice.groups (
    "tenant" text,
    "group_key" text,
    "jobs" bigint,
    "queued" bigint,
    "held" bigint,
    "running" bigint,
    "awaiting" bigint,
    "succeeded" bigint,
    "faulted" bigint,
    "cancelled" bigint
);

-- Each tenant whose jobs are held for a worker, after five misses in a row.
create table sluice.held_tenants (
    "worker" text,
    "tenant" text,
    "held_since" timestamp with time zone,
    "next_probe_at" timestamp with time zone,
    "waits_until" timestamp with time zone,
    "last_error" text
);

-- Every retained job, with why it waits or why it faulted. Columns that are not listed here are as enqueued.
create table sluice.jobs (
    "id" bigint not null,
    "capability" text not null,
    "tenant" text not null,
    "state" text not null,
    "reason" text,
    "input" jsonb not null,
    "output" jsonb,
    "worker" text,
    "attempts" integer not null,
    "key" text,
    "group_key" text,
    "schedule" text,
    "run_at" timestamp with time zone not null,
    "created_at" timestamp with time zone not null,
    "finished_at" timestamp with time zone,
    "priority" integer not null,
    "order_key" text,
    "after" bigint[],
    "next_at" timestamp with time zone,
    "final_state" text,
    "cause" text,
    "blocked_by" bigint,
    "after_mode" text,
    "debounce_key" text,
    "fault_of" bigint,
    "start_by" timestamp with time zone,
    "progress" jsonb,
    "timeout_seconds" double precision,
    "parent_id" bigint,
    "limits" jsonb,
    "tags" jsonb
);

-- Each limit, with a null key, and each of its keys that is set, paused, in use or waited for.
create table sluice.limits (
    "name" text,
    "key" text,
    "concurrency" integer,
    "rate" integer,
    "rate_period" interval,
    "in_use" bigint,
    "waiting" bigint,
    "paused_until" timestamp with time zone,
    "spent" bigint,
    "source" text
);

-- Each job's log. A job's lines commit in the order of their ids.
create table sluice.logs (
    "job_id" bigint,
    "attempt" integer,
    "at" timestamp with time zone,
    "level" text,
    "message" text,
    "id" bigint
);

-- The spans of slots that made no job, until they are backfilled or dismissed.
create table sluice.missed_slots (
    "tenant" text,
    "schedule" text,
    "since" timestamp with time zone,
    "until" timestamp with time zone,
    "slots" bigint,
    "cause" text
);

-- Each process that holds a lease. Stalled lists what it has been failing to do for over five seconds, with the error.
create table sluice.nodes (
    "name" text,
    "process" integer,
    "live" boolean,
    "draining" boolean,
    "started_at" timestamp with time zone,
    "renewed_at" timestamp with time zone,
    "lease" interval,
    "workers" text[],
    "stalled" text[]
);

-- Every schedule, with the arguments of `sluice.define_schedule` and its next slot.
create table sluice.schedules (
    "name" text,
    "tenant" text,
    "capability" text,
    "state" text,
    "reason" text,
    "next_fire_at" timestamp with time zone,
    "last_fire_at" timestamp with time zone,
    "fired" bigint,
    "input" jsonb,
    "priority" integer,
    "group_key" text,
    "cron" text,
    "every" interval,
    "at" timestamp with time zone,
    "zone" text,
    "start_at" timestamp with time zone,
    "end_at" timestamp with time zone,
    "max_fires" bigint,
    "except_on" date[],
    "misfire" text,
    "overlap" text,
    "order_key" text,
    "condition" text,
    "declared" boolean,
    "created_at" timestamp with time zone,
    "timed_from" timestamp with time zone,
    "period" text,
    "hours" text,
    "weekdays" text[],
    "calendars" jsonb,
    "compat" text,
    "missing_hour" text,
    "limits" jsonb,
    "tags" jsonb,
    "succeed_within" interval,
    "on_miss" text,
    "timeout" interval,
    "missed" bigint,
    "late_slot" timestamp with time zone,
    "troubled" boolean
);

-- The signals that each job was sent, in order of place. Filter by job_id.
create table sluice.signals (
    "job_id" bigint,
    "place" integer,
    "name" text,
    "payload" jsonb,
    "sent_at" timestamp with time zone,
    "taken_at" timestamp with time zone,
    "signal_id" text
);

-- Each job's steps, sleeps, waits and groups of children, in order of place. Filter by job_id. `children` counts a group's jobs. A wait for any has the names in `signals`, and the one that came in `signal`.
create table sluice.steps (
    "job_id" bigint,
    "place" integer,
    "name" text,
    "kind" text,
    "attempt" integer,
    "result" jsonb,
    "timed_out" boolean,
    "signal" text,
    "children" integer,
    "created_at" timestamp with time zone,
    "due_at" timestamp with time zone,
    "finished_at" timestamp with time zone,
    "signals" text[]
);

-- Due work that no live node accepts, by capability and tenant.
create table sluice.unserved (
    "capability" text,
    "tenant" text,
    "jobs" bigint,
    "oldest" timestamp with time zone
);

-- Each catalogued capability of a worker, and how that worker stands.
create table sluice.workers (
    "name" text,
    "capability" text,
    "backend" text,
    "live_nodes" integer,
    "tenants" text[],
    "priority" bigint,
    "cooling_until" timestamp with time zone,
    "paused" boolean,
    "down_since" timestamp with time zone,
    "last_error" text,
    "next_probe_at" timestamp with time zone,
    "waits_until" timestamp with time zone,
    "weight" integer,
    "concurrency" integer,
    "rate" integer,
    "rate_period" interval
);

-- Names the person for whom the rest of this transaction acts. The record keeps the role beside the name.
create function sluice.act_for(name text)
returns void language sql as '';

-- Describes the current attempt, with its checkpoint and its finished steps.
create function sluice.attempt(token text)
returns jsonb language sql as '';

-- Makes a job for each missed slot of a schedule from since to until, both included. Returns how many.
create function sluice.backfill(name text, since timestamp with time zone, until timestamp with time zone, tenant text DEFAULT 'default'::text, dry_run boolean DEFAULT false)
returns bigint language sql as '';

-- Ends a job that is not final or has faulted with steps to undo, stops its attempt, and cancels its children at any depth. Returns whether it did.
create function sluice.cancel(job_id bigint)
returns boolean language sql as '';

-- Cancels a group's jobs and their children, and deletes its schedules. Returns how many of its own.
create function sluice.cancel_group(group_key text, tenant text DEFAULT 'default'::text)
returns bigint language sql as '';

-- Has the job succeed when the caller's transaction commits. Raises unless the attempt is current.
create function sluice.complete(token text, output jsonb DEFAULT NULL::jsonb, used jsonb DEFAULT NULL::jsonb)
returns void language sql as '';

-- Creates or replaces a schedule, with any kind of timing.
create function sluice.define_schedule(name text, capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, cron text DEFAULT NULL::text, every interval DEFAULT NULL::interval, at timestamp with time zone DEFAULT NULL::timestamp with time zone, zone text DEFAULT 'UTC'::text, misfire text DEFAULT 'once'::text, overlap text DEFAULT 'allow'::text, condition text DEFAULT NULL::text, group_key text DEFAULT NULL::text, priority integer DEFAULT 2, start_at timestamp with time zone DEFAULT NULL::timestamp with time zone, end_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_fires bigint DEFAULT NULL::bigint, except_on date[] DEFAULT NULL::date[], order_key text DEFAULT NULL::text, period text DEFAULT NULL::text, hours text DEFAULT NULL::text, weekdays text[] DEFAULT NULL::text[], calendars jsonb DEFAULT NULL::jsonb, compat text DEFAULT NULL::text, missing_hour text DEFAULT NULL::text, limits jsonb DEFAULT NULL::jsonb, tags jsonb DEFAULT NULL::jsonb, succeed_within interval DEFAULT NULL::interval, on_miss text DEFAULT NULL::text, timeout interval DEFAULT NULL::interval)
returns void language sql as '';

-- Forgets a schedule's missed and late slots from since to until, both included. Returns how many.
create function sluice.dismiss_slots(name text, since timestamp with time zone, until timestamp with time zone, tenant text DEFAULT 'default'::text)
returns bigint language sql as '';

-- Stores a message of the current attempt, for whoever watches its job.
create function sluice.emit(token text, data jsonb)
returns void language sql as '';

-- Adds a job, or finds the one that has its key, and returns its id. A null argument stands for its default.
create function sluice.enqueue(capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT 2, group_key text DEFAULT NULL::text, order_key text DEFAULT NULL::text, after bigint[] DEFAULT NULL::bigint[], limits jsonb DEFAULT NULL::jsonb, tags jsonb DEFAULT NULL::jsonb)
returns bigint language sql as '';

-- Has the nodes cancel a tenant's jobs and delete all that is kept of it. Returns false if they are doing so already, and then adds what has come since.
create function sluice.erase(tenant text)
returns boolean language sql as '';

-- Enqueues a schedule's job now. Returns its id, or null if there is no such schedule.
create function sluice.fire_schedule(name text, tenant text DEFAULT 'default'::text)
returns bigint language sql as '';

-- Stores an attempt's progress and checkpoint, if given. Returns false, and stores nothing, once the attempt is over.
create function sluice.heartbeat(token text, progress jsonb DEFAULT NULL::jsonb, checkpoint jsonb DEFAULT NULL::jsonb)
returns boolean language sql as '';

-- Makes a token that reads one job's stream over HTTP, by default for an hour. Returns no row if there is no such job.
create table sluice.job_token_row (token text, expires_at timestamp with time zone);
create function sluice.job_token(job_id bigint, expires_in interval DEFAULT NULL::interval)
returns setof sluice.job_token_row language sql as '';

-- Answers done once all of a group of children are final, or timed_out. While neither is so it ends the attempt, and answers suspended.
create function sluice.join(token text, name text, timeout interval DEFAULT NULL::interval, suspend boolean DEFAULT true)
returns text language sql as '';

-- Adds a line to the log of an attempt's job, also after the attempt, until the job has been final for ten minutes.
create function sluice.log(token text, message text, level text DEFAULT 'info'::text)
returns void language sql as '';

-- Starts no more of a capability's attempts. Returns whether anything changed.
create function sluice.pause(capability text)
returns boolean language sql as '';

-- Starts no job under one key of a limit until a time. Null, or a time that is past, resumes the key.
create function sluice.pause_limit(name text, key text, until timestamp with time zone)
returns void language sql as '';

-- Stops a schedule from firing. Returns whether there is one.
create function sluice.pause_schedule(name text, tenant text DEFAULT 'default'::text)
returns boolean language sql as '';

-- Takes a worker out of service: its jobs wait or go to another. Returns whether anything changed.
create function sluice.pause_worker(worker text)
returns boolean language sql as '';

-- Changes nothing, and names the steps that a replay would have `kept`, `resumed` and `redone`. Its `checkpoint` is `kept`, `dropped` or null, and `cancelled_children` counts the jobs that a redo would cancel. Null if the job is neither faulted nor cancelled.
create function sluice.plan_replay(job_id bigint, from_step text DEFAULT NULL::text, afresh boolean DEFAULT false)
returns jsonb language sql as '';

-- Has the next waiting job try a worker whose breaker is open, or one job of each tenant that is held for it, at once. Returns false if there is neither.
create function sluice.probe(worker text)
returns boolean language sql as '';

-- Returns a page of a group of children, from the index first. Large outputs make it shorter, and only the end makes it empty.
create table sluice.read_children_row (index integer, id bigint, capability text, state text, output jsonb, reason text);
create function sluice.read_children(token text, name text, first integer DEFAULT 0, most integer DEFAULT 100)
returns setof sluice.read_children_row language sql as '';

-- Gives an attempt's true costs by limit, and may pause the job's key of one limit. Returns whether it did pause one.
create function sluice.record_cost(token text, used jsonb, "limit" text DEFAULT NULL::text, delay interval DEFAULT NULL::interval)
returns boolean language sql as '';

-- Keeps the result of a named step, unless an earlier attempt has. Returns the result that is kept.
create function sluice.record_step(token text, name text, result jsonb DEFAULT NULL::jsonb)
returns jsonb language sql as '';

-- Names the job that undoes a step if this job is cancelled. Returns false while an earlier undoing of that step is under way.
create function sluice.record_undo(token text, name text, request jsonb)
returns boolean language sql as '';

-- Has a faulted or cancelled job go on where it stopped, with the jobs that ended on its account. `from_step` and `afresh` redo finished work. Returns whether it did.
create function sluice.replay(job_id bigint, from_step text DEFAULT NULL::text, afresh boolean DEFAULT false)
returns boolean language sql as '';

-- Gives the outcome of awaited work: `success`, `declined`, `failed` or `expired`. Returns true for the first outcome and an identical repeat.
create function sluice.report(token text, outcome text, output jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text)
returns boolean language sql as '';

-- Ends a capability's pause. Returns whether there was one.
create function sluice.resume(capability text)
returns boolean language sql as '';

-- Lets a schedule that is paused, or that a wrong clock has stranded, fire from its next slot. Returns whether there is one.
create function sluice.resume_schedule(name text, tenant text DEFAULT 'default'::text)
returns boolean language sql as '';

-- Puts a paused worker back in service. Returns whether it was paused.
create function sluice.resume_worker(worker text)
returns boolean language sql as '';

-- Removes a worker that no live node serves, so that jobs stop waiting for it. Returns whether there was one.
create function sluice.retire(worker text)
returns boolean language sql as '';

-- Ends the declarations of a node that has left for good, and refuses a live one. Returns whether any still held.
create function sluice.retire_node(node text)
returns boolean language sql as '';

-- Ends a job's back-off, delay or sleep. It still waits for the jobs of its `after`, its turn and a worker. Returns whether there was one to end.
create function sluice.run_now(job_id bigint)
returns boolean language sql as '';

-- Creates or replaces a schedule. `sluice.define_schedule` has every option.
create function sluice.schedule(name text, capability text, input jsonb DEFAULT '{}'::jsonb, tenant text DEFAULT 'default'::text, cron text DEFAULT NULL::text, every interval DEFAULT NULL::interval, at timestamp with time zone DEFAULT NULL::timestamp with time zone, zone text DEFAULT 'UTC'::text, misfire text DEFAULT 'once'::text, overlap text DEFAULT 'allow'::text, condition text DEFAULT NULL::text, group_key text DEFAULT NULL::text, priority integer DEFAULT 2, start_at timestamp with time zone DEFAULT NULL::timestamp with time zone, end_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_fires bigint DEFAULT NULL::bigint, except_on date[] DEFAULT NULL::date[], order_key text DEFAULT NULL::text)
returns void language sql as '';

-- Returns whether there is such a schedule.
create function sluice.schedule_exists(name text, tenant text DEFAULT 'default'::text)
returns boolean language sql as '';

-- Returns the schema's version, and the lowest that a build may be made for and still work on it.
create table sluice.schema_version_row (version bigint, oldest_build bigint);
create function sluice.schema_version()
returns setof sluice.schema_version_row language sql as '';

-- Sets a limit for one key, or for each that has no setting of its own, in place of what nodes declare. 0 is no bound. With both bounds null, removes the setting.
create function sluice.set_limit(name text, key text DEFAULT NULL::text, concurrency integer DEFAULT NULL::integer, rate text DEFAULT NULL::text)
returns void language sql as '';

-- Sends a job a named signal, which is kept until it waits for one. Returns false if the job is final or unknown. A repeated `signal_id` changes nothing, and returns true.
create function sluice.signal(job_id bigint, name text, payload jsonb DEFAULT NULL::jsonb, signal_id text DEFAULT NULL::text)
returns boolean language sql as '';

-- Does what signal does, for the job that has a key.
create function sluice.signal_by_key(capability text, key text, name text, payload jsonb DEFAULT NULL::jsonb, tenant text DEFAULT 'default'::text, signal_id text DEFAULT NULL::text)
returns boolean language sql as '';

-- Answers done once the time of a named sleep has come. Before that it ends the attempt, and answers suspended.
create function sluice.sleep(token text, name text, until timestamp with time zone, suspend boolean DEFAULT true)
returns text language sql as '';

-- Enqueues a page of a named group of children, from the index first, unless the group has it. Returns their ids.
create function sluice.spawn(token text, name text, jobs jsonb, first integer DEFAULT 0)
returns bigint[] language sql as '';

-- Adds one job, given as a JSON object, or an array of them, all or none. Returns a row for each, in order, and new ids rise in that order. `created` is false if a job had the key already, or a debounced one took the input.
create table sluice.submit_row (id bigint, created boolean);
create function sluice.submit(jobs jsonb)
returns setof sluice.submit_row language sql as '';

-- Ends the attempt, until the first has ended of some sleeps, waits and joins that answered waiting.
create function sluice.suspend_at(token text, names text[])
returns void language sql as '';

-- Does what `sluice.report` does, and answers `taken`, `over` for a late report, or `unknown` for a wrong token.
create function sluice.take_report(token text, outcome text, output jsonb, reason text)
returns text language sql as '';

-- Ends the attempt with an outcome, an error or a snooze, and enqueues jobs with it. Returns their ids.
create function sluice.take_result(token text, outcome text, output jsonb DEFAULT NULL::jsonb, reason text DEFAULT NULL::text, delay interval DEFAULT NULL::interval, enqueue jsonb DEFAULT NULL::jsonb, used jsonb DEFAULT NULL::jsonb, "limit" text DEFAULT NULL::text)
returns bigint[] language sql as '';

-- Deletes a schedule. Returns whether there was one.
create function sluice.unschedule(name text, tenant text DEFAULT 'default'::text)
returns boolean language sql as '';

-- Answers done with a signal's payload, or timed_out. While neither is so it ends the attempt, and answers suspended.
create function sluice.wait_for(token text, signal text, timeout interval DEFAULT NULL::interval, name text DEFAULT NULL::text, OUT state text, OUT payload jsonb, suspend boolean DEFAULT true)
returns record language sql as '';

-- Does what wait_for does, for the oldest signal that has any of some names, and says which it was.
create function sluice.wait_for_any(token text, signals text[], timeout interval DEFAULT NULL::interval, name text DEFAULT NULL::text, suspend boolean DEFAULT true, OUT state text, OUT payload jsonb, OUT signal text)
returns record language sql as '';

-- The next page of each job's stream, for up to 250 that have news. `after` has each one's last `id`, and `place` counts `job_ids` from 1. A final job always gives its `end`, and an unknown one `gone`. `on_messages` is quicker, and answers only for jobs with new messages.
create table sluice.watch_row (place integer, id text, event text, data jsonb);
create function sluice.watch(job_ids bigint[], after text[] DEFAULT NULL::text[], on_messages boolean DEFAULT false)
returns setof sluice.watch_row language sql as '';
