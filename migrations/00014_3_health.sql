-- +goose Up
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

-- +goose Down
insert into sluice.breaker
select worker, misses, missed_jobs,
       array(select t.tenant from sluice.tenant_health t where t.worker = h.worker and h.misses > 0 order by t.missed_at desc, t.tenant limit 5),
       missed_at, last_error, missed_late, answered_at, null, steady_at,
       down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at
from sluice.health h;
update sluice.offer o set cooling_until = case when h.waits_until > now() then h.next_probe_at else h.avoid_until end
from sluice.health h where h.worker = o.worker;
drop table sluice.tenant_health, sluice.health;
