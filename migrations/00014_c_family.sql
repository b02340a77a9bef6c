-- +goose Up
alter table sluice.child add shared boolean not null default false, add detached boolean not null default false;
comment on column sluice.child.shared is 'The spawn found this job by its key or debounce key, and did not add it.';
create index child_in_order on sluice.child (parent, child);

create table sluice.cascade (
    id          bigint generated always as identity primary key,
    parent      bigint not null,
    -- The job that was cancelled or replayed.
    root        bigint not null,
    after_child bigint not null default 0,
    last_child  bigint not null,
    -- The groups whose children a replay revives. Null for a cancel.
    groups      text[],
    -- Set if only these children are left: someone else had locked them, or a redo has picked them.
    locked      bigint[],
    -- The cancel is of children whose group the root's replay spawns anew.
    redone      boolean not null default false
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
create index cascade_parent on sluice.cascade (parent);
comment on table sluice.cascade is 'Private: the children that a cancel or a replay has yet to reach.';

alter table sluice.job add follows_fault boolean;
comment on column sluice.job.follows_fault is 'It descends from a job that on_fault added.';

alter table sluice.debounce add ahead bigint;
comment on column sluice.debounce.ahead is 'The job that was under way when the latest was added.';

create table sluice.merged_key (
    hash   bytea primary key,
    job_id bigint not null
);
create index merged_key_job on sluice.merged_key (job_id);
comment on table sluice.merged_key is 'Private: the keys of debounced requests whose input went to another request''s job.';

-- +goose Down
drop table sluice.merged_key, sluice.cascade;
alter table sluice.debounce drop ahead;
alter table sluice.job drop follows_fault;
drop index sluice.child_in_order;
alter table sluice.child drop shared, drop detached;
