-- What schema 13 left to its nodes to migrate, and what it kept for those of schema 12.

-- +goose Up
-- This reads only the unmet dependencies that are not yet copied, and nothing once copied_child is null.
with unmet as (
    select d.parent, d.child from sluice.dependency d
    where d.status <> 'met' and d.status <> 'new' and d.child >= (select c.copied_child from sluice.release_cursor c)),
listed as (insert into sluice.unmet_child select * from unmet on conflict do nothing)
insert into sluice.changed_parent (parent, first_child, last_child)
select u.parent, min(u.child), max(u.child) from unmet u group by u.parent;

alter table sluice.release_cursor drop copied_child, drop copied_parent;

-- Such a role was granted sluice.enqueue by hand. It keeps that, and sluice.submit.
delete from sluice.granted_profile where profile = 'enqueuer';

comment on table sluice.river_queue is 'Private: River''s, and unused.';

-- +goose Down
comment on table sluice.river_queue is 'Private: River''s record of queues, which only nodes of schema 12 use.';

alter table sluice.release_cursor add copied_child bigint, add copied_parent bigint not null default 0;
