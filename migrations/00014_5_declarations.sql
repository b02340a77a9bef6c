-- +goose Up
create table sluice.declarer (
    -- In order of start. It outlasts the process's id, which changes when a node is wrongly declared dead.
    id      bigserial primary key,
    node    text not null,
    -- See sluice.lineage. It is null for a pull worker, and empty if nothing is known of the node.
    lineage text[],
    left_at timestamptz,
    -- See sluice.retire_node.
    retired boolean not null default false
);
comment on table sluice.declarer is 'Private: each run of a node that is live, or whose declarations still hold.';

create table sluice.declaration (
    declarer bigint not null references sluice.declarer,
    kind     text not null check (kind in ('capability', 'worker', 'retention', 'schedule', 'limit')),
    -- For retention, a final state.
    name     text not null,
    -- For a schedule, its tenant.
    setting  text not null,
    -- Periods are in microseconds. It is null for a schedule, and for a retention that is left at its default.
    value    jsonb,
    primary key (kind, name, setting, declarer)
);
create index declaration_declarer on sluice.declaration (declarer, kind);
comment on table sluice.declaration is 'Private: what each declarer asks of the whole cluster.';

create table sluice.retention (
    state   text primary key,
    -- For a node that declares none.
    usual   interval not null,
    -- What sluice.enforce_retention last wrote to sluice.setting.
    written interval not null
);
comment on table sluice.retention is 'Private: the default periods of retention.';
insert into sluice.retention
select r.* from sluice.setting s, lateral (values
    ('succeeded', interval '168 hours', s.keep_succeeded), ('faulted', '720 hours', s.keep_faulted), ('cancelled', '168 hours', s.keep_cancelled)) r;

-- The old table, which has a row for each process, is read and dropped by the clean-up.
alter table sluice.declared_limit rename to process_limit;
alter index sluice.declared_limit_pkey rename to process_limit_pkey;

alter table sluice.process add declarer bigint;
create index process_declarer on sluice.process (declarer) where declarer is not null;

-- +goose Down
alter table sluice.process drop declarer;
drop table sluice.retention, sluice.declaration, sluice.declarer;
alter index sluice.process_limit_pkey rename to declared_limit_pkey;
alter table sluice.process_limit rename to declared_limit;
