-- The limiter.

-- +goose Up
create table sluice.limit_rule (
    name        text not null,
    key         text not null,
    source      text not null check (source in ('key', 'set', 'declared')),
    concurrency integer,
    rate        integer,
    rate_period interval,
    primary key (name, key, source)
);
comment on table sluice.limit_rule is 'Private: the bounds of a limit: set for one key, or else set or declared for each. Read sluice.limits.';

create table sluice.limit_pause (
    name  text not null,
    key   text not null,
    since timestamptz not null default now(),
    until timestamptz not null,
    primary key (name, key)
);
create index limit_pause_until on sluice.limit_pause (until);
comment on table sluice.limit_pause is 'Private: the keys that grant nothing for now.';

create table sluice.limit_state (
    name        text not null,
    key         text not null,
    id          bigint generated always as identity,
    at          timestamptz not null,
    in_use      bigint not null,
    spent       bigint not null,
    spent_from  timestamptz,
    woken       bigint not null,
    woken_until timestamptz,
    head        numeric,
    look_at     timestamptz,
    primary key (name, key, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);
create index limit_state_at on sluice.limit_state (at);
create index limit_state_look on sluice.limit_state (look_at) where look_at is not null;
comment on table sluice.limit_state is
    'Private: how each busy key stands. A change is a new row in place of the last, so no search walks over a key''s past.';

create table sluice.limit_spend (
    name text not null,
    key  text not null,
    at   timestamptz not null,
    id   bigint generated always as identity,
    cost bigint not null,
    primary key (name, key, at, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);
comment on table sluice.limit_spend is 'Private: what limit_state.spent is the sum of. A row goes when it has left the window of its rate.';

create table sluice.limit_line (
    job_id bigint primary key,
    name   text not null,
    key    text not null,
    cost   integer not null,
    place  numeric not null,
    -- Only in a capability's line.
    tenant text,
    -- For how long the key is to keep room for the job once it has woken it, if longer than for any job.
    patience interval
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);
create index limit_line_order on sluice.limit_line (name, key, place);
create index limit_line_tenant on sluice.limit_line (key, tenant, place) where tenant is not null;
comment on table sluice.limit_line is 'Private: the jobs that wait for room, each at the first of its keys that had none.';

create table sluice.limit_kept (
    job_id bigint not null,
    name   text not null,
    key    text not null,
    cost   integer not null,
    place  numeric not null,
    until  timestamptz not null,
    primary key (job_id, name, key)
);
create index limit_kept_until on sluice.limit_kept (name, key, until);
comment on table sluice.limit_kept is 'Private: the room that a key keeps for a job which waits for another. A row goes when its job starts or ends.';

create table sluice.limit_change (
    at       timestamptz not null default clock_timestamp(),
    id       bigint generated always as identity,
    name     text not null,
    key      text not null,
    onward   boolean not null default false,
    used     bigint not null default 0,
    spent    bigint not null default 0,
    spent_at timestamptz,
    head     numeric,
    primary key (at, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);
comment on table sluice.limit_change is
    'Private: what limit_state has yet to hear of. Onward stands for the key and all later ones of its limit. Head is a place that has joined its line.';

create table sluice.limit_turn (
    capability  text not null,
    id          bigint generated always as identity,
    jobs        bigint[] not null,
    last_tenant text not null,
    primary key (capability, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
alter table sluice.limit_turn alter jobs set storage external;
comment on table sluice.limit_turn is 'Private: the jobs that may still have a capability''s turn, and the tenant that had the last.';

create table sluice.limit_debt (job_id bigint not null, worker text not null, primary key (job_id, worker));
comment on table sluice.limit_debt is 'Private: jobs that count against a worker''s new limit, and whose rows were locked when it came.';

-- Times in microseconds. A sequence keeps no past versions for an old snapshot to hold on to.
create sequence sluice.limit_cursor minvalue 0;
create sequence sluice.limit_rewind minvalue 0;

create type sluice.limit_entry as (
    name text, key text, used bigint, spent bigint, spent_at timestamptz, woken bigint, head numeric, looked boolean);

alter table sluice.job add holding jsonb, add stops smallint;
comment on column sluice.job.stops is 'How often it has been stopped at the head of a line since its last start, if it needs several keys.';
comment on column sluice.job.holding is 'What its latest attempt was granted. It holds that while its slot is taken.';

alter table sluice.paused_capability rename to old_paused_capability;
alter table sluice.paused_worker rename to old_paused_worker;
-- The view that takes the first one's name is yet to be granted.
update sluice.granted_profile set objects = array_remove(objects, 'paused_capability');

-- +goose Down
alter table sluice.old_paused_worker rename to paused_worker;
alter table sluice.old_paused_capability rename to paused_capability;
update sluice.granted_profile set objects = array_remove(objects, 'paused_capability');
call sluice.extend_profiles();
alter table sluice.job drop holding, drop stops;
drop type sluice.limit_entry;
drop sequence sluice.limit_cursor, sluice.limit_rewind;
drop table sluice.limit_rule, sluice.limit_pause, sluice.limit_state, sluice.limit_spend, sluice.limit_line, sluice.limit_change,
    sluice.limit_kept, sluice.limit_turn, sluice.limit_debt;
