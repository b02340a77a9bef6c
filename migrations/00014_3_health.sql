-- +goose Up
-- A worker gets its row when it first misses or is avoided. A sound one costs no write.
create table sluice.health (
    worker          text primary key,

    -- The run of misses that no answer has ended, with the last five jobs and tenants in it.
    misses          integer not null default 0,
    missed_jobs     bigint[] not null default '{}',
    missed_tenants  text[] not null default '{}',
    missed_at       timestamptz,
    last_error      text,
    -- The last miss was reported after its dispatch had been accepted, so an acceptance proves nothing.
    missed_late     boolean not null default false,

    -- The latest answer that nodes have told of, and a time after which three came.
    answered_at     timestamptz,
    answered_tenant text,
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

insert into sluice.health select * from sluice.breaker;

-- Under an open breaker, cooling_until only repeated the time of the next probe.
insert into sluice.health as h (worker, avoid_until)
select o.worker, max(o.cooling_until) from sluice.offer o where o.cooling_until is not null group by o.worker
on conflict (worker) do update set avoid_until = excluded.avoid_until where h.waits_until > now() is not true;

-- +goose Down
insert into sluice.breaker
select worker, misses, missed_jobs, missed_tenants, missed_at, last_error, missed_late, answered_at, answered_tenant, steady_at,
       down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at
from sluice.health;
update sluice.offer o set cooling_until = case when h.waits_until > now() then h.next_probe_at else h.avoid_until end
from sluice.health h where h.worker = o.worker;
drop table sluice.health;
