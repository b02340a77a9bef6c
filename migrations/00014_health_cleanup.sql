-- +goose Up
drop table sluice.breaker;
alter table sluice.offer drop cooling_until;

-- +goose Down
alter table sluice.offer add cooling_until timestamptz;
create table sluice.breaker (
    worker          text primary key,
    misses          integer not null default 0,
    missed_jobs     bigint[] not null default '{}',
    missed_tenants  text[] not null default '{}',
    missed_at       timestamptz,
    last_error      text,
    missed_late     boolean not null default false,
    answered_at     timestamptz,
    answered_tenant text,
    steady_at       timestamptz,
    down_since      timestamptz,
    waits_until     timestamptz,
    probes          integer not null default 0,
    next_probe_at   timestamptz,
    prober          integer,
    probe_job       bigint,
    probing_until   timestamptz,
    closed_at       timestamptz
) with (fillfactor = 20);
comment on table sluice.breaker is 'Private: each worker''s misses, outage and probes. Read sluice.workers.';
