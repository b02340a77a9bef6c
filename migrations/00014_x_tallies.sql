-- +goose Up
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
