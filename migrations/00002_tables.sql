-- The tables are private: programs use the functions and views of later files.
-- Hot tables have no check constraints or foreign keys, which PostgreSQL would
-- prepare anew for each statement. Only Sluice's functions write to them.

-- +goose Up
-- +goose StatementBegin
create table sluice.setting (
    one              boolean primary key default true check (one),
    -- The lowest schema version that a build may be made for and still work here.
    oldest_build     bigint  not null,
    max_input_bytes  integer not null default 1048576 check (max_input_bytes between 1 and 67108864),
    max_output_bytes integer not null default 1048576 check (max_output_bytes between 1 and 67108864),
    keep_succeeded   interval not null default '168 hours',
    keep_faulted     interval not null default '720 hours',
    keep_cancelled   interval not null default '168 hours'
);
insert into sluice.setting (oldest_build) values (1);

create sequence sluice.event_id;

-- No index covers a column that an ordinary start changes, and pages keep room,
-- so that a start is a heap-only update.
create table sluice.job (
    id              bigint generated always as identity primary key,
    created_at      timestamptz not null,
    run_at          timestamptz not null,
    -- When the next step is due. It is also the job's place in line.
    due_at          timestamptz not null,
    finished_at     timestamptz,

    -- The current ticket, which is the fencing token. Null while held, and once final.
    ticket          bigint,
    -- The catalogue's version when the job was held as unserved.
    held_version    bigint,
    -- The last ticket under which a backend was asked about the job while it was a suspect.
    asked           bigint,

    -- The row itself stands for three events, so that a job that succeeds at once
    -- writes no other: enqueued, the latest started, and succeeded.
    enqueued_event  bigint not null default nextval('sluice.event_id'),
    started_event   bigint,
    succeeded_event bigint,
    started_at      timestamptz,
    attempts        integer not null default 0,

    -- Assignments are numbered from 1. One is open, from its first start until it
    -- ends, while terms is set. Its key and token are derived from the secret.
    assignment      integer not null default 0,
    terms           integer,
    errors          integer not null default 0,
    priority        smallint not null,
    secret          uuid not null default gen_random_uuid(),
    reported        boolean not null default false,
    -- The latest attempt was cut short, and its owner has not yet answered.
    interrupted     boolean not null default false,

    has_parents     boolean not null,
    -- Some dependency waits to hear of this job's end.
    watched         boolean not null default false,
    -- The job holds its order key.
    has_turn        boolean not null default false,

    state           text not null,
    -- The state again once it is final, where it can be indexed.
    ended_as        text,
    -- What the ticket is for: route, run, recover, check, expire or join.
    step            text,
    -- Why the job is held: parents, order, limit or unserved.
    hold            text,
    -- Its share of a capability's limit: offered when released, taken once started.
    slot            text,

    capability      text not null,
    tenant          text not null,
    -- Where the latest attempt ran.
    worker          text,
    backend         text,
    node            text,
    -- The workers whose assignments have ended.
    tried           text[],
    -- The processes that have died under the job, in a row. Each counts once, since
    -- one that has been declared dead goes on claiming until it hears so.
    crashes         text[],
    handle          text,
    reason          text,
    key             text,
    key_hash        bytea,
    group_key       text,
    order_key       text,
    schedule        text,
    traceparent     text,
    input           jsonb not null,
    output          jsonb
) with (fillfactor = 50);

create unique index job_key on sluice.job (key_hash) where key_hash is not null;
create index job_by_key on sluice.job using hash (key) where key is not null;
create index job_open on sluice.job (capability, id) where finished_at is null;
create index job_ended on sluice.job (ended_as, finished_at) where ended_as is not null;
create index job_group on sluice.job (group_key, tenant) where group_key is not null;
create index job_line on sluice.job (tenant, order_key, has_turn desc, id) where order_key is not null and ended_as is null;
create index job_unserved on sluice.job (held_version) where hold = 'unserved';
create index job_limited on sluice.job (capability, priority, due_at, id) where hold = 'limit';
create index job_limited_tenant on sluice.job (capability, tenant, priority, due_at, id) where hold = 'limit';
create index job_slot on sluice.job (capability) where slot is not null;

create table sluice.event (
    job_id  bigint not null,
    id      bigint not null default nextval('sluice.event_id'),
    at      timestamptz not null default clock_timestamp(),
    attempt integer,
    type    text not null,
    worker  text,
    backend text,
    node    text,
    reason  text,
    detail  jsonb,
    primary key (job_id, id)
);

-- The first report of each assignment.
create table sluice.outside_report (
    job_id     bigint not null,
    assignment integer not null,
    outcome    text not null,
    reason     text,
    output     jsonb,
    primary key (job_id, assignment)
);

-- A timeout and a retry policy. A row never changes, so an assignment keeps what it began with.
create table sluice.terms (
    id   integer generated always as identity primary key,
    spec jsonb not null unique
);

-- A status is new (to be looked at), waiting (the parent is watched), met or broken.
create table sluice.dependency (
    child  bigint not null,
    parent bigint not null,
    status text not null default 'new',
    primary key (child, parent)
);
create index dependency_parent on sluice.dependency (parent);
create index dependency_new on sluice.dependency (parent) where status = 'new';
create index dependency_unmet on sluice.dependency (child) where status <> 'met';

-- Order keys whose line has changed and is to be looked at.
create table sluice.stirred_key (
    id        bigint generated always as identity primary key,
    tenant    text not null,
    order_key text not null
);

-- The version rises with every change that routing must know of. Served_version is
-- the last that changed who serves what.
create table sluice.catalogue (
    one            boolean primary key default true check (one),
    version        bigint not null,
    served_version bigint not null
);
insert into sluice.catalogue (version, served_version) values (1, 1);

-- A null policy or limit has not been declared.
create table sluice.capability (
    name        text primary key,
    policy      jsonb,
    concurrency integer,
    per_tenant  integer,
    rate        integer,
    rate_period interval,
    fair        boolean not null default false,
    limited     boolean not null generated always as (fair or coalesce(concurrency, per_tenant, rate) is not null) stored,
    -- How far jobs from before the limit have been brought under it. Null: all have.
    gathered_to bigint,
    -- The tenant that had the latest turn.
    last_tenant text not null default ''
);

-- Apart from the capability, whose lock an application's transaction must never hold.
create table sluice.paused_capability (
    name  text primary key,
    since timestamptz not null default now()
);

-- Recent starts under a rate limit.
create table sluice.recent_start (
    capability text not null,
    at         timestamptz not null,
    jobs       integer not null
);
create index recent_start_at on sluice.recent_start (capability, at);

-- One catalogued capability of a worker, for every tenant that some node has served it for.
-- No tenants stands for all.
create table sluice.offer (
    worker        text not null,
    capability    text not null,
    backend       text not null,
    tenants       text[] not null,
    priority      bigint not null,
    cooling_until timestamptz,
    -- For how long other nodes have run while none served it for some of its tenants, as of noticed_at.
    absent_for    interval not null default '0',
    noticed_at    timestamptz not null default now(),
    primary key (worker, capability)
);

-- A process is dead once its row is gone.
create table sluice.process (
    id           integer generated always as identity (cycle) primary key,
    node         text not null,
    lease        interval not null,
    started_at   timestamptz not null default now(),
    renewed_at   timestamptz not null default now(),
    -- When its renewals last resumed after a break.
    steady_since timestamptz not null default '-infinity',
    -- Its lease connection holds a session lock, which shows that it lives.
    locked       boolean not null default false,
    -- When a successor first found that lock free, since its last renewal.
    unlocked_at  timestamptz,
    draining     boolean not null default false,
    -- Its capabilities' policies and limits, to compare with other nodes'.
    declared     jsonb not null
) with (fillfactor = 20);

create table sluice.serving (
    process     integer not null references sluice.process on delete cascade,
    worker      text not null,
    capability  text not null,
    backend     text not null,
    -- The listed tenants whose jobs another backend takes, each with that backend's name.
    diverted    jsonb not null,
    tenants     text[] not null,
    priority    bigint not null,
    concurrency integer not null,
    terms       integer not null,
    primary key (capability, worker, process)
);

-- Unlogged, and so empty after a crash and on a promoted standby: the first
-- renewal that finds it empty marks the end of the outage.
create unlogged table sluice.uptime (
    one   boolean primary key default true check (one),
    since timestamptz not null
);

-- Tables whose rows come and go are vacuumed by a count of dead rows, not by their size.
alter table sluice.job set (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 1, vacuum_index_cleanup = on, vacuum_truncate = off);
alter table sluice.event set (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 5000);
alter table sluice.river_job set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off);
alter table sluice.stirred_key set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
alter table sluice.dependency set (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);

create function sluice.schema_version() returns table (version bigint, oldest_build bigint)
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select (select max(v.version_id) from sluice.goose_db_version v), s.oldest_build from sluice.setting s
$$;
revoke execute on function sluice.schema_version from public;
-- +goose StatementEnd

-- +goose Down
drop function sluice.schema_version;
alter table sluice.river_job reset (autovacuum_vacuum_scale_factor, autovacuum_vacuum_threshold,
    autovacuum_vacuum_cost_delay, vacuum_index_cleanup, vacuum_truncate);
drop table sluice.uptime, sluice.serving, sluice.process, sluice.offer, sluice.recent_start, sluice.paused_capability,
    sluice.capability, sluice.catalogue, sluice.stirred_key, sluice.dependency, sluice.terms, sluice.outside_report,
    sluice.event, sluice.job, sluice.setting;
drop sequence sluice.event_id;
