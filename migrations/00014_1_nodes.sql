-- Nodes and workers: their notices, health, declarations and claims.

-- +goose Up
create table sluice.notice (
    id         bigint generated always as identity primary key,
    job_id     bigint not null,
    at         timestamptz not null,
    started_at timestamptz,
    attempt    integer not null,
    event      text not null,
    capability text not null,
    tenant     text not null,
    worker     text,
    backend    text,
    reason     text not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
comment on table sluice.notice is 'Private: the endings of attempts and the faults that no node decided, until one has observed them.';

create table sluice.assignment_tokens (given_until timestamptz primary key);
comment on table sluice.assignment_tokens is
    'Private: one row, with the time until which callback tokens named an assignment and no attempt.';
insert into sluice.assignment_tokens values (clock_timestamp());

-- A worker gets its row when it first misses or is avoided. A sound one costs no write.
create table sluice.health (
    worker          text primary key,

    -- The run of misses that no answer has ended, with the last five jobs in it.
    misses          integer not null default 0,
    missed_jobs     bigint[] not null default '{}',
    missed_at       timestamptz,
    last_error      text,
    -- The last miss was reported after its dispatch had been accepted, so an acceptance proves nothing.
    missed_late     boolean not null default false,

    -- The latest answer that nodes have told of, and a time after which three came.
    answered_at     timestamptz,
    steady_at       timestamptz,

    -- The level "stop": these are set while its breaker is open. After waits_until it stops nothing, and errors count again.
    down_since      timestamptz,
    waits_until     timestamptz,
    probes          integer not null default 0,
    next_probe_at   timestamptz,
    -- The process whose turn it is to start a probe, and that job, or null for any. No other goes before probing_until.
    prober          integer,
    probe_job       bigint,
    probing_until   timestamptz,

    closed_at       timestamptz,

    -- The level "avoid": routing passes it over until then, and afterwards tries it now and again until a job ends well.
    avoid_until     timestamptz
) with (fillfactor = 20);
comment on table sluice.health is 'Private: each worker''s health: its misses, its breaker and its cool-down. Read sluice.workers.';

insert into sluice.health
select worker, misses, missed_jobs, missed_at, last_error, missed_late, answered_at, steady_at,
       down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at
from sluice.breaker;

-- A row lasts from a tenant's first miss on a worker to the next answer that it gets.
create table sluice.tenant_health (
    worker        text not null,
    tenant        text not null,
    -- The run of misses, counted up to five, and its job if it has only one.
    misses        integer not null,
    only_job      bigint,
    since         timestamptz not null,
    missed_at     timestamptz not null,
    missed_late   boolean not null default false,
    last_error    text,
    -- The latest time that a Retry-After has named.
    retry_at      timestamptz,

    -- These are set while its jobs are held. Alone says that the worker was known to have no other tenant.
    held_since    timestamptz,
    alone         boolean not null default false,
    waits_until   timestamptz,
    probes        integer not null default 0,
    next_probe_at timestamptz,
    primary key (worker, tenant)
);
comment on table sluice.tenant_health is 'Private: each tenant''s misses on a worker, and its hold. Read sluice.held_tenants.';
create index tenant_missed on sluice.tenant_health (missed_at);
create index tenant_held on sluice.tenant_health (worker, held_since) where held_since is not null;

-- Schema 13 counted for the worker, so each of a run's several tenants is known to have missed only once.
insert into sluice.tenant_health (worker, tenant, misses, since, missed_at, missed_late, last_error)
select b.worker, tenant, case when cardinality(b.missed_tenants) = 1 then least(b.misses, 5) else 1 end,
       least(b.down_since, b.missed_at), b.missed_at, b.missed_late, b.last_error
from sluice.breaker b, unnest(b.missed_tenants) tenant where b.missed_at is not null;

-- Under an open breaker, cooling_until only repeated the time of the next probe.
insert into sluice.health as h (worker, avoid_until)
select o.worker, max(o.cooling_until) from sluice.offer o where o.cooling_until is not null group by o.worker
on conflict (worker) do update set avoid_until = excluded.avoid_until where h.waits_until > now() is not true;

-- Each registration of a pull worker is a process, so there may be thousands.
create index serving_process on sluice.serving (process);

create table sluice.declarer (
    -- In order of start. It outlasts the process's id, which changes when a node is wrongly declared dead.
    id      bigserial primary key,
    node    text not null,
    -- See sluice.lineage. It is null for a pull worker, and empty if nothing is known of the node.
    lineage text[],
    left_at timestamptz,
    -- See sluice.retire_node.
    retired boolean not null default false
);
comment on table sluice.declarer is 'Private: each run of a node that is live, or whose declarations still hold.';

create table sluice.declaration (
    declarer bigint not null references sluice.declarer,
    kind     text not null check (kind in ('capability', 'worker', 'retention', 'schedule', 'limit')),
    -- For retention, a final state.
    name     text not null,
    -- For a schedule, its tenant.
    setting  text not null,
    -- Periods are in microseconds. It is null for a schedule, and for a retention that is left at its default.
    value    jsonb,
    primary key (kind, name, setting, declarer)
);
create index declaration_declarer on sluice.declaration (declarer, kind);
comment on table sluice.declaration is 'Private: what each declarer asks of the whole cluster.';

create table sluice.retention (
    state   text primary key,
    -- For a node that declares none.
    usual   interval not null,
    -- What sluice.enforce_retention last wrote to sluice.setting.
    written interval not null
);
comment on table sluice.retention is 'Private: the default periods of retention.';
insert into sluice.retention
select r.* from sluice.setting s, lateral (values
    ('succeeded', interval '168 hours', s.keep_succeeded), ('faulted', '720 hours', s.keep_faulted), ('cancelled', '168 hours', s.keep_cancelled)) r;

-- The old table, which has a row for each process, is read and dropped by the clean-up.
alter table sluice.declared_limit rename to process_limit;
alter index sluice.declared_limit_pkey rename to process_limit_pkey;

alter table sluice.process add declarer bigint;
create index process_declarer on sluice.process (declarer) where declarer is not null;

-- The conditions that it can ask. See sluice.announce_schedules.
alter table sluice.process add conditions text[];

-- A ticket that no job points to has a claim of its own, which keeps its queue and arguments.
alter table sluice.claim add queue text, add args jsonb;
create index claim_lone on sluice.claim ((tickets[1])) where args is not null;

-- The tickets that were claimed by marking River's row become claims. There are no more of them than nodes had at work.
with taken as (
    delete from sluice.river_job r where r.state = 'running'
    returning r.id, r.queue, r.args, r.args ->> 'step' is not distinct from 'abandon' as lone,
              coalesce(substring(r.attempted_by[cardinality(r.attempted_by)] from '^[0-9]{1,9}$')::integer, 0) as process),
numbered as (
    select t.*, (t.args -> 'job')::bigint as job, row_number() over (order by t.process, t.id) as place
    from taken t where jsonb_typeof(t.args -> 'job') = 'number')
insert into sluice.claim (process, jobs, tickets, queue, args)
select n.process, array_agg(n.job), array_agg(n.id), null, null from numbered n where not n.lone group by n.process, n.place / 200
union all
select n.process, array[n.job], array[n.id], n.queue, n.args from numbered n where n.lone;

-- A row counts only while its ticket is still its job's, so no ending has to remove it.
create table sluice.pulled_suspect (
    worker   text not null,
    ticket   bigint not null,
    job_id   bigint not null,
    -- Empty if the claim named none.
    instance text not null,
    -- The most claims that have been seen to wait at once while the worker had suspects.
    polls    integer not null,
    primary key (worker, ticket)
);
comment on table sluice.pulled_suspect is 'Private: the instances of pull workers that have a job which is suspected of killing them.';

create table sluice.pull_reach (
    terms        integer primary key,
    capabilities text[],
    tenants      text[]
);
comment on table sluice.pull_reach is
    'Private: what the attempts of a pull worker may enqueue and read, beside the capability and tenant of their job. Null is all.';

-- Nothing says which scopes the claims of attempts under way came with. So these keep their
-- capabilities until they end, and lose the tenants that their token did not name.
insert into sluice.pull_reach
select t.id, c.capabilities, coalesce(c.tenants, '{}')
from sluice.terms t left join sluice.confinement c on c.terms = t.id where t.spec ? 'pull';

create table sluice.pull_override (
    -- Those of the registration.
    terms      integer,
    capability text,
    own_terms  integer not null,
    primary key (terms, capability)
);
comment on table sluice.pull_override is 'Private: the capabilities of a pull worker that have their own timeout and retries.';

-- A pull worker's declaration of a schedule has the definition as its value. See sluice.put_pulled_schedules.
alter table sluice.declaration add pending boolean not null default false;
create index declaration_pending on sluice.declaration (declarer) where pending;

alter table sluice.pulled_attempt add column ahead boolean not null default false;
comment on column sluice.pulled_attempt.ahead is
    'Its worker claimed it before it had a slot for it.';

create table sluice.pull_instance (
    worker  text not null,
    name    text not null,
    seen_at timestamptz not null,
    tickets bigint[] not null,
    primary key (worker, name)
) with (fillfactor = 50);
comment on table sluice.pull_instance is 'Private: the processes of pull workers, when each last claimed, and the attempts that it was given.';

-- +goose Down
drop table sluice.pull_instance;

alter table sluice.pulled_attempt drop column ahead;

alter table sluice.declaration drop pending;
drop table sluice.pull_override;

insert into sluice.confinement
select r.terms, r.capabilities, nullif(r.tenants, '{}') from sluice.pull_reach r where coalesce(r.capabilities, nullif(r.tenants, '{}')) is not null;
drop table sluice.pull_reach;

drop table sluice.pulled_suspect;

with lone as (delete from sluice.claim c where c.args is not null returning c.*)
insert into sluice.river_job (id, kind, queue, args, max_attempts, state)
select l.tickets[1], 'ticket', l.queue, l.args, 1, 'available' from lone l;
alter table sluice.claim drop queue, drop args;

alter table sluice.process drop conditions;

alter table sluice.process drop declarer;
drop table sluice.retention, sluice.declaration, sluice.declarer;
alter index sluice.process_limit_pkey rename to declared_limit_pkey;
alter table sluice.process_limit rename to declared_limit;

drop index sluice.serving_process;

insert into sluice.breaker
select worker, misses, missed_jobs,
       array(select t.tenant from sluice.tenant_health t where t.worker = h.worker and h.misses > 0 order by t.missed_at desc, t.tenant limit 5),
       missed_at, last_error, missed_late, answered_at, null, steady_at,
       down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at
from sluice.health h;
update sluice.offer o set cooling_until = case when h.waits_until > now() then h.next_probe_at else h.avoid_until end
from sluice.health h where h.worker = o.worker;
drop table sluice.tenant_health, sluice.health;

drop table sluice.notice, sluice.assignment_tokens;
