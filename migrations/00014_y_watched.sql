-- +goose Up
alter table sluice.timetable add succeed_within interval, add on_miss text, add timeout interval, add paused_after timestamptz;
comment on column sluice.timetable.paused_after is 'The slots after this, up to plan_after, passed in a pause and are yet to be recorded.';
create index timetable_paused on sluice.timetable (next_fire_at) where paused and state = 'active' and not retired and at is null;
create index timetable_watched on sluice.timetable (next_fire_at) where succeed_within is not null and state = 'active' and not retired;

create table sluice.gap (
    id          bigint generated always as identity primary key,
    schedule_id bigint not null references sluice.timetable on delete cascade,
    since       timestamptz not null,
    until       timestamptz not null,
    -- Null for a span that is only summed up, whose slots cannot be told.
    step        interval,
    slots       bigint,
    cause       text not null,
    recorded_at timestamptz not null default now()
);
create index gap_of_schedule on sluice.gap (schedule_id, since);
create index gap_oldest on sluice.gap (recorded_at);
comment on table sluice.gap is 'Private: evenly spaced slots that made no job. Read sluice.missed_slots.';

create table sluice.watched_slot (
    schedule_id bigint not null references sluice.timetable on delete cascade,
    slot        timestamptz not null,
    due_at      timestamptz not null,
    job_id      bigint,
    -- Why it has no job.
    cause       text,
    raised_at   timestamptz,
    primary key (schedule_id, slot)
);
create index watched_slot_due on sluice.watched_slot (due_at) where raised_at is null;
create index watched_slot_raised on sluice.watched_slot (raised_at) where raised_at is not null;
create index watched_slot_of_job on sluice.watched_slot (job_id) where job_id is not null;
comment on table sluice.watched_slot is 'Private: the slots that must succeed by a time, and those that did not.';

create table sluice.former_timing (
    id       bigint generated always as identity primary key,
    tenant   text not null,
    name     text not null,
    -- The schedule's row, with an end_at no later than ended_at.
    timing   jsonb not null,
    ended_at timestamptz not null default now()
);
create index former_timing_oldest on sluice.former_timing (ended_at);
create index former_timing_of_tenant on sluice.former_timing (tenant);
comment on table sluice.former_timing is 'Private: timings that ended with slots overdue, which a node has yet to record as missed.';

-- A node looks at these again, and finds those invalid whose expression can never fire.
update sluice.timetable set state = 'active' where state = 'done' and cron is not null and last_fire_at is null and reason = 'it has no slot left';

-- +goose Down
drop table sluice.former_timing, sluice.watched_slot, sluice.gap;
drop index sluice.timetable_paused, sluice.timetable_watched;
alter table sluice.timetable drop succeed_within, drop on_miss, drop timeout, drop paused_after;
