-- +goose Up
insert into sluice.notice (job_id, at, attempt, event, capability, tenant, worker, backend, reason)
select n.job_id, n.at, 0, 'faulted', n.capability, n.tenant, n.worker, n.backend, n.reason from sluice.fault_notice n order by n.id;
drop table sluice.fault_notice;

-- +goose Down
create table sluice.fault_notice (
    id         bigint generated always as identity primary key,
    job_id     bigint not null,
    at         timestamptz not null,
    capability text not null,
    tenant     text not null,
    worker     text,
    backend    text,
    reason     text not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
comment on table sluice.fault_notice is 'Private: the faults that no node decided, until one has logged them.';
insert into sluice.fault_notice (job_id, at, capability, tenant, worker, backend, reason)
select n.job_id, n.at, n.capability, n.tenant, n.worker, n.backend, n.reason from sluice.notice n where n.event = 'faulted' order by n.id;

update sluice.outside_report set outcome = 'success' where outcome = 'completed';
