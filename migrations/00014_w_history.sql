-- +goose Up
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
create index history_created on sluice.history (created_at);
create index history_failed on sluice.history (state, id) where state <> 'succeeded';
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

-- +goose Down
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
