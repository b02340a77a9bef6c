-- Quartz's store, and the watch over schedules.

-- +goose Up
-- The store of sluice.quartz.SluiceJobStore. Times are milliseconds since 1970, as in Quartz.
-- Job data is null if it is empty, and otherwise bytes that only a JVM reads: see JobData.java.
create table sluice.quartz_scheduler (
    scheduler    text collate "C" primary key,
    table_prefix text not null
);
comment on table sluice.quartz_scheduler is 'Private: the tablePrefix of the first Quartz scheduler that used each name.';

create table sluice.quartz_job_detail (
    scheduler         text collate "C" not null,
    job_group         text collate "C" not null,
    job_name          text collate "C" not null,
    job_class         text not null,
    job_description   text,
    durable           boolean not null,
    requests_recovery boolean not null,
    job_data          bytea,
    primary key (scheduler, job_group, job_name)
);
comment on table sluice.quartz_job_detail is 'Private: the JobDetails of Quartz''s schedulers.';

create table sluice.quartz_trigger (
    scheduler           text collate "C" not null,
    trigger_group       text collate "C" not null,
    trigger_name        text collate "C" not null,
    job_group           text collate "C" not null,
    job_name            text collate "C" not null,
    -- BLOCKED is not stored. It is a waiting trigger whose job has an exclusive firing.
    state               text not null check (state in ('waiting', 'paused', 'complete', 'error')),
    next_fire_time      bigint,
    previous_fire_time  bigint,
    start_time          bigint not null,
    end_time            bigint,
    priority            integer not null,
    misfire_instruction integer not null,
    times_triggered     integer not null default 0,
    calendar            text collate "C",
    trigger_description text,
    trigger_data        bytea,
    -- SIMPLE, CRON, CAL_INT or DAILY_I. Each has those of the next columns that its class has.
    kind                text not null,
    repeat_count        integer,
    repeat_interval     bigint,
    -- A name of DateBuilder.IntervalUnit. A simple trigger counts milliseconds, and has none.
    repeat_unit         text,
    cron                text,
    zone                text,
    preserves_hour      boolean,
    skips_day           boolean,
    -- Like 2,3,4, where 1 is Sunday.
    days_of_week        text,
    -- Seconds since midnight.
    start_of_day        integer,
    end_of_day          integer,
    -- When it lost its last time with no run left to delete it.
    spent_at            timestamptz,
    -- A time that came while its job was blocked. As long as that is its next, it is parked: it waits with its job, out of the others' way.
    parked_for          bigint,
    primary key (scheduler, trigger_group, trigger_name),
    foreign key (scheduler, job_group, job_name) references sluice.quartz_job_detail on delete cascade
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
comment on table sluice.quartz_trigger is 'Private: the triggers of Quartz''s schedulers.';
create index quartz_trigger_due on sluice.quartz_trigger (scheduler, next_fire_time, priority desc)
    where state = 'waiting' and parked_for is distinct from next_fire_time;
create index quartz_trigger_parked on sluice.quartz_trigger (scheduler, job_group, job_name, next_fire_time, priority desc)
    where state = 'waiting' and parked_for = next_fire_time;
create index quartz_trigger_of_job on sluice.quartz_trigger (job_name, job_group, scheduler);
create index quartz_trigger_of_calendar on sluice.quartz_trigger (calendar, scheduler) where calendar is not null;
create index quartz_trigger_spent on sluice.quartz_trigger (spent_at) where spent_at is not null;

create table sluice.quartz_calendar (
    scheduler text collate "C" not null,
    name      text collate "C" not null,
    calendar  bytea not null,
    primary key (scheduler, name)
);
comment on table sluice.quartz_calendar is 'Private: the calendars of Quartz''s schedulers, as Java serializes them.';

create table sluice.quartz_paused_group (
    scheduler     text collate "C" not null,
    trigger_group text collate "C" not null,
    primary key (scheduler, trigger_group)
);
comment on table sluice.quartz_paused_group is 'Private: the groups whose new triggers begin paused.';

create table sluice.quartz_firing (
    job_id      bigint primary key,
    scheduler   text collate "C" not null,
    job_group   text collate "C" not null,
    job_name    text collate "C" not null,
    -- Its class has @DisallowConcurrentExecution.
    exclusive   boolean not null,
    -- waiting for a JVM, running in one, or ended and kept for a replay.
    stage       text not null,
    -- Why it runs again: recovery or replay.
    cause       text,
    attempt     integer not null,
    fired_at    bigint not null,
    alive_until timestamptz not null,
    -- As they were just before it fired. A replay may come after both are gone.
    detail      sluice.quartz_job_detail not null,
    trigger     sluice.quartz_trigger not null
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
comment on table sluice.quartz_firing is 'Private: what a JVM needs to run a job that a trigger made, until that job succeeds or is deleted.';
create unique index quartz_firing_exclusive on sluice.quartz_firing (job_name, job_group, scheduler) where exclusive and stage <> 'ended';
-- Its condition is worded otherwise, so that no search for an exclusive firing can choose it.
create index quartz_firing_open on sluice.quartz_firing (stage, scheduler) where stage in ('waiting', 'running');

create table sluice.quartz_declaration (
    scheduler   text collate "C" not null,
    kind        text not null check (kind in ('job', 'trigger')),
    bean_group  text collate "C" not null,
    bean_name   text collate "C" not null,
    digest      text not null,
    application text not null,
    primary key (scheduler, kind, bean_group, bean_name)
);
comment on table sluice.quartz_declaration is
    'Private: the JobDetail and Trigger beans that a Spring application had at its last start, by which the next tells which have changed.';

create table sluice.quartz_import (
    scheduler  text collate "C" not null,
    -- job, trigger, calendar or paused_group. The last two have no group.
    -- Or origin, of which a scheduler has one, with the name of the table that its triggers came from as the digest.
    kind       text not null,
    item_group text collate "C" not null,
    item_name  text collate "C" not null,
    -- That of its schedule, or empty if it went into the job store.
    tenant     text not null,
    -- A trigger that has the name of an earlier one and another start is a new trigger.
    start_time bigint,
    -- Of the row that it became. While the row has this digest, nothing here has changed it.
    digest     text,
    seen_at    timestamptz not null default now(),
    primary key (scheduler, kind, item_group, item_name, tenant)
);
comment on table sluice.quartz_import is 'Private: all that was ever imported from Quartz, so that a later import brings back nothing that has gone.';

insert into sluice.quartz_import (scheduler, kind, item_group, item_name, tenant)
select q.scheduler, 'trigger', t.quartz_trigger ->> 'group', t.quartz_trigger ->> 'name', t.tenant
from sluice.timetable t join sluice.quartz_job q on q.id = t.quartz_job
where t.quartz_job is not null
on conflict do nothing;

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

drop table sluice.quartz_import;

drop table sluice.quartz_declaration;

drop table sluice.quartz_firing, sluice.quartz_paused_group, sluice.quartz_calendar, sluice.quartz_trigger, sluice.quartz_job_detail, sluice.quartz_scheduler;
