-- +goose Up
drop table sluice.schedule_runner;
alter table sluice.timetable drop novel;

-- +goose Down
alter table sluice.timetable add novel boolean not null default false;
update sluice.timetable set novel = true
where rules is not null or cron ~ '^\s*(\S+\s+){5}\S' and cron ~ '^\s*((\S+\s+)?\S*/0*60|(\S+\s+){2}\S*/0*24)\M';
create table sluice.schedule_runner (
    id          text primary key,
    live_until  timestamptz not null,
    conditions  text[] not null,
    declared    bigint[] not null,
    knows_novel boolean not null default false
);
