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

-- +goose Down
drop table sluice.quartz_firing, sluice.quartz_paused_group, sluice.quartz_calendar, sluice.quartz_trigger, sluice.quartz_job_detail, sluice.quartz_scheduler;
