-- +goose Up
drop table sluice.limit_bookmark, sluice.waiting_capability;
drop index sluice.job_limited_tenant, sluice.job_slot;
alter table sluice.release_cursor drop capability, drop searched_to, drop search_at;
alter table sluice.capability drop last_tenant;

-- +goose Down
alter table sluice.capability add last_tenant text not null default '';
alter table sluice.release_cursor
    add capability text not null default '', add searched_to text not null default '', add search_at timestamptz not null default '-infinity';
create index job_limited_tenant on sluice.job (capability, tenant, priority, due_at, id) where hold = 'limit';
create index job_slot on sluice.job (capability) where slot is not null;

create table sluice.waiting_capability (name text not null, id bigint generated always as identity, primary key (name, id));
comment on table sluice.waiting_capability is 'Private: the capabilities that the release pass looks at, when many have held jobs.';

create table sluice.limit_bookmark (
    capability  text not null,
    id          bigint generated always as identity,
    slotted     bigint[] not null,
    held_from   timestamptz not null,
    searched_at timestamptz not null,
    primary key (capability, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
comment on table sluice.limit_bookmark is 'Private: a limited capability''s held and slotted jobs, while they are slow to find.';
