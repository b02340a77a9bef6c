-- +goose Up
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

create index act_tenant on sluice.act (tenant) where tenant is not null;
create index act_kind on sluice.act (kind, id) where kind in ('limit', 'tenant');

-- The tenant whose job met last_error, which may quote that job.
alter table sluice.health add erred_for text;
alter table sluice.outage add erred_for text;

-- +goose Down
alter table sluice.outage drop erred_for;
alter table sluice.health drop erred_for;
drop index sluice.act_kind, sluice.act_tenant, sluice.declaration_retention;
drop sequence sluice.keeper_cursor;
drop table sluice.erasure, sluice.spared, sluice.purge_cursor;
