-- +goose Up
drop table sluice.schedule_runner;
comment on column sluice.timetable.novel is 'Unused, but written by a call that waits for the migration from schema 13.';

-- +goose Down
comment on column sluice.timetable.novel is null;
update sluice.timetable
set novel = rules is not null or coalesce(cron ~ '^\s*(\S+\s+){5}\S' and cron ~ '^\s*((\S+\s+)?\S*/0*60|(\S+\s+){2}\S*/0*24)\M', false);
create table sluice.schedule_runner (
    id          text primary key,
    live_until  timestamptz not null,
    conditions  text[] not null,
    declared    bigint[] not null,
    knows_novel boolean not null default false
);
