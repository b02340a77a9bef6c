-- What has ended: the audit, the history, its retention and erasure, and its tallies.

-- +goose Up
create table sluice.act (
    id      bigint generated always as identity primary key,
    at      timestamptz not null default clock_timestamp(),
    job_id  bigint,
    actor   text not null,
    role    text not null,
    action  text not null,
    kind    text not null check (kind in ('job', 'group', 'schedule', 'capability', 'worker', 'node', 'role', 'limit', 'tenant')),
    subject text not null,
    -- Null for what belongs to the whole cluster.
    tenant  text,
    detail  jsonb
);
create index act_at on sluice.act (at);
create index act_job on sluice.act (job_id) where job_id is not null;
create index act_subject on sluice.act (subject, id);
create index act_actor on sluice.act (actor, id);
create index act_action on sluice.act (action, id);
comment on table sluice.act is 'Private: what operators have done. Only the owner''s functions write it. Read sluice.audit.';

alter table sluice.event add actor text;

alter table sluice.setting add keep_audit interval not null default '9600 hours';
insert into sluice.retention select 'audit', s.keep_audit, s.keep_audit from sluice.setting s;

-- It begins empty, so that this takes no longer for a long history. The nodes move the jobs that have ended before.
-- The columns are those of sluice.job, less those that an end clears or a replay sets anew, and in an order that needs no padding.
create table sluice.history (
    id              bigint primary key,
    created_at      timestamptz not null,
    run_at          timestamptz not null,
    started_at      timestamptz,
    finished_at     timestamptz not null,
    enqueued_event  bigint not null,
    started_event   bigint,
    succeeded_event bigint,
    secret          uuid not null,
    attempts        integer not null,
    assignment      integer not null,
    errors          integer not null,
    priority        smallint not null,
    has_parents     boolean not null,
    watched         boolean not null,
    -- With this, a search for open jobs does not read the table at all.
    state           text not null check (state in ('succeeded', 'faulted', 'cancelled')),
    capability      text not null,
    tenant          text not null,
    worker          text,
    backend         text,
    node            text,
    input           jsonb not null,
    output          jsonb,
    reason          text,
    handle          text,
    tried           text[],
    crashes         text[],
    key             text,
    key_hash        bytea,
    group_key       text,
    order_key       text,
    schedule        text,
    debounce_key    text,
    traceparent     text,
    tracestate      text,
    start_by        timestamptz,
    missed_at       timestamptz,
    timeout         interval,
    fault_of        bigint,
    follows_fault   boolean,
    after_ended     boolean,
    journal         integer,
    yielded         integer,
    yielded_as      text,
    awaits          text,
    awaits_too      text[],
    firing          jsonb,
    limits          jsonb,
    holding         jsonb,
    tags            jsonb
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.02, vacuum_truncate = off);
comment on table sluice.history is 'Private: jobs that have ended, apart from sluice.job so that its indexes cost an open job nothing.';

create index history_ended on sluice.history (state, finished_at);
create index history_tenant on sluice.history (tenant, id);
create index history_capability on sluice.history (capability, id);
-- With the id, the newest of a stretch of time are picked without their rows.
create index history_created on sluice.history (created_at, id);
create index history_failed on sluice.history (state, id) where state <> 'succeeded';
create index history_failed_of_tenant on sluice.history (tenant, state, id) where state <> 'succeeded';
create index history_tags on sluice.history using gin (tags jsonb_path_ops) with (gin_pending_list_limit = 512) where tags is not null;
create index history_group on sluice.history (group_key, tenant) where group_key is not null;
create index history_schedule on sluice.history (schedule, tenant, id) where schedule is not null;
-- A key can be too long for a B-tree.
create index history_by_key on sluice.history using spgist (key) where key is not null;
create unique index history_key on sluice.history (key_hash) where key_hash is not null;

-- An enqueue that has waited for this migration looks for its key in sluice.job alone. A watched job that is
-- completed stays there until a node moves it, and nodes start only once those calls have ended.
update sluice.job set watched = true where state = 'running' and finished_at is null and ended_as is null and key_hash is not null and not watched;

-- A hash index walks over all the equals of a key to add one.
drop index sluice.job_by_key;

create table sluice.purge_cursor (
    ending      text not null,
    period      interval not null,
    -- All the periods of the ending when the walk began, by capability.
    periods     jsonb not null,
    begun_at    timestamptz not null,
    -- The last job that it has looked at, and when.
    finished_at timestamptz not null,
    job_id      bigint not null,
    moved_at    timestamptz not null,
    -- How many jobs it has left behind, and whether it has come to the cutoff.
    passed      bigint not null,
    caught_up   boolean not null,
    primary key (ending, period)
);
comment on table sluice.purge_cursor is 'Private: how far retention has come among the jobs that ended one way, for each period.';

create table sluice.spared (
    -- The job that needs it, or 0 for one that was locked.
    keeper bigint not null,
    job_id bigint not null,
    primary key (keeper, job_id)
);
comment on table sluice.spared is 'Private: the jobs past their retention that could not be deleted.';

create sequence sluice.keeper_cursor minvalue 0;
comment on sequence sluice.keeper_cursor is 'Private: the last keeper that retention has looked at.';

create index declaration_retention on sluice.declaration (setting) where kind = 'capability' and setting like 'retention.%';

create table sluice.erasure (
    tenant     text primary key,
    act        bigint not null,
    -- The last id that had been drawn when it was asked for.
    last_job   bigint not null,
    due_at     timestamptz not null default '-infinity',
    -- Where the round goes on: see sluice.advance_erasure.
    stage      text not null default 'live',
    after_id   bigint not null default 0,
    -- What this round has found that calls for another, and what the last one found.
    seen       text,
    waits_for  text,
    stopped_at timestamptz,
    jobs       bigint not null default 0
);
comment on table sluice.erasure is 'Private: the erasures under way. Only the owner''s functions write it. Read sluice.erasures.';

create index act_tenant on sluice.act (tenant, id) where tenant is not null;
create index act_kind on sluice.act (kind, id) where kind in ('limit', 'tenant');

-- The tenant whose job met last_error, which may quote that job.
alter table sluice.health add erred_for text;
alter table sluice.outage add erred_for text;

create table sluice.tally (
    width      interval not null,
    at         timestamptz not null,
    capability text not null,
    worker     text not null,
    what       text not null,
    count      bigint not null,
    durations  jsonb,
    primary key (width, at, capability, worker, what)
) with (autovacuum_vacuum_scale_factor = 0.05);
comment on table sluice.tally is 'Private: how many jobs and attempts ended each way in each stretch of the last week. Older stretches are wider.';

create table sluice.tally_change (
    xid        xid8 not null default pg_current_xact_id(),
    id         bigint generated always as identity,
    at         timestamptz not null default clock_timestamp(),
    count      integer not null,
    capability text not null,
    worker     text,
    what       text not null,
    classes    smallint[],
    primary key (xid, id)
) with (vacuum_truncate = off);
comment on table sluice.tally_change is 'Private: the endings that are yet to be added to sluice.tally.';

create table sluice.fault (
    job_id     bigint primary key,
    at         timestamptz not null,
    capability text not null,
    tenant     text not null,
    kind       text not null,
    schedule   text
);
create index fault_latest on sluice.fault (capability, at);
create index fault_of_kind on sluice.fault (kind, capability, at, job_id);
create index fault_of_tenant on sluice.fault (tenant, kind, capability, at, job_id);
create index fault_newest on sluice.fault (kind, job_id);
create index fault_of_schedule on sluice.fault (schedule, tenant) where schedule is not null;
comment on table sluice.fault is 'Private: each job that is faulted, with the kind of its error.';

create table sluice.fault_count (
    tenant     text not null,
    capability text not null,
    kind       text not null,
    jobs       bigint not null,
    primary key (tenant, capability, kind)
) with (fillfactor = 70);
comment on table sluice.fault_count is 'Private: how many jobs are faulted with each kind of error. The empty tenant stands for all.';

create table sluice.fault_change (
    xid        xid8 not null default pg_current_xact_id(),
    id         bigint generated always as identity,
    jobs       integer not null,
    tenant     text not null,
    capability text not null,
    kind       text not null,
    primary key (xid, id)
) with (vacuum_truncate = off);
comment on table sluice.fault_change is 'Private: what is yet to be added to sluice.fault_count, or taken from it.';

create table sluice.fold (
    only_row   boolean primary key default true check (only_row),
    -- Transactions are numbered anew in a database that is restored elsewhere.
    server     timestamptz,
    next_xid   xid8,
    open_xids  xid8[]
);
insert into sluice.fold default values;
comment on table sluice.fold is 'Private: the transactions that had yet to end when the changes were last folded into the tallies.';

create table sluice.uncounted (
    last_job   bigint primary key,
    last_event bigint not null
);
insert into sluice.uncounted select j.id, (select e.last_value from sluice.event_id e) from sluice.job j order by j.id desc limit 1;
comment on table sluice.uncounted is 'Private: the jobs and events from before there were tallies, until all of them are counted.';

-- +goose Down
drop table sluice.uncounted, sluice.fold, sluice.fault_change, sluice.fault_count, sluice.fault, sluice.tally_change, sluice.tally;

alter table sluice.outage drop erred_for;
alter table sluice.health drop erred_for;
drop index sluice.act_kind, sluice.act_tenant, sluice.declaration_retention;
drop sequence sluice.keeper_cursor;
drop table sluice.erasure, sluice.spared, sluice.purge_cursor;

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
from sluice.history;
drop table sluice.history;
create index job_by_key on sluice.job using hash (key) where key is not null;

delete from sluice.retention where state = 'audit';
alter table sluice.setting drop keep_audit;
alter table sluice.event drop actor;
drop table sluice.act;
