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

-- +goose Down
drop table sluice.notice, sluice.assignment_tokens;
