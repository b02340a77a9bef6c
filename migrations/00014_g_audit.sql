-- +goose Up
create table sluice.act (
    id      bigint generated always as identity primary key,
    at      timestamptz not null default clock_timestamp(),
    job_id  bigint,
    actor   text not null,
    role    text not null,
    action  text not null,
    kind    text not null check (kind in ('job', 'group', 'schedule', 'capability', 'worker', 'node', 'role', 'limit', 'tenant')),
    subject text not null,
    -- Null for what belongs to the whole cluster.
    tenant  text,
    detail  jsonb
);
create index act_at on sluice.act (at);
create index act_job on sluice.act (job_id) where job_id is not null;
create index act_subject on sluice.act (subject, id);
comment on table sluice.act is 'Private: what operators have done. Only the owner''s functions write it. Read sluice.audit.';

alter table sluice.event add actor text;

alter table sluice.setting add keep_audit interval not null default '9600 hours';
insert into sluice.retention select 'audit', s.keep_audit, s.keep_audit from sluice.setting s;

-- +goose Down
delete from sluice.retention where state = 'audit';
alter table sluice.setting drop keep_audit;
alter table sluice.event drop actor;
drop table sluice.act;
