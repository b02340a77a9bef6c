-- The columns of Quartz's tables that the import reads, and a few triggers.
create table qrtz_job_details (
    sched_name text, job_name text, job_group text, job_class_name text, is_nonconcurrent bool, job_data bytea,
    description text, is_durable bool default true, requests_recovery bool default false, is_update_data bool default false);
create table qrtz_triggers (
    sched_name text, trigger_name text, trigger_group text, job_name text, job_group text,
    trigger_type text, trigger_state text, start_time bigint, end_time bigint, next_fire_time bigint, prev_fire_time bigint,
    priority int, misfire_instr smallint, calendar_name text, job_data bytea, description text);
create table qrtz_cron_triggers (
    sched_name text, trigger_name text, trigger_group text, cron_expression text, time_zone_id text);
create table qrtz_simple_triggers (
    sched_name text, trigger_name text, trigger_group text, repeat_count bigint, repeat_interval bigint, times_triggered bigint);
create table qrtz_simprop_triggers (
    sched_name text, trigger_name text, trigger_group text, str_prop_1 text, str_prop_2 text, str_prop_3 text,
    int_prop_1 int, int_prop_2 int, long_prop_1 bigint, bool_prop_1 bool, bool_prop_2 bool);
create table qrtz_fired_triggers (
    sched_name text, trigger_name text, trigger_group text, state text, requests_recovery bool,
    instance_name text default 'one', fired_time bigint default 0, sched_time bigint default 0);
create table qrtz_scheduler_state (sched_name text, instance_name text, last_checkin_time bigint, checkin_interval bigint);
create table qrtz_paused_trigger_grps (sched_name text, trigger_group text);
create table qrtz_calendars (sched_name text, calendar_name text, calendar bytea);

insert into qrtz_job_details values
    ('main', 'report', 'DEFAULT', 'com.example.ReportJob', false, E'#\nformat=pdf\n'),
    ('main', 'spare', 'DEFAULT', 'com.example.SpareJob', false, null);
-- 1577836800000 is the start of 2020.
insert into qrtz_triggers values
    ('main', 'nightly', 'billing', 'report', 'DEFAULT', 'CRON', 'PAUSED', 1577836800000, 0, 1577842200000, -1, 5, 0, null, ''),
    ('main', 'hourly', 'billing', 'report', 'DEFAULT', 'SIMPLE', 'WAITING', 1577836800000, 0, 1577844000000, 1577840400000, 5, -1, null, ''),
    ('main', 'custom', 'billing', 'report', 'DEFAULT', 'BLOB', 'WAITING', 1577836800000, 0, 1577836800000, -1, 5, 0, null, '');
insert into qrtz_cron_triggers values ('main', 'nightly', 'billing', '0 30 2 * * ?', 'Europe/Berlin');
insert into qrtz_simple_triggers values ('main', 'hourly', 'billing', 4, 3600000, 2);
