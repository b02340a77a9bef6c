-- +goose Up
create table sluice.undo (
    job_id    bigint not null,
    step      text not null,
    place     integer not null,
    request   jsonb not null,
    undone_by bigint,
    undone_at timestamptz,
    primary key (job_id, step)
);
comment on table sluice.undo is
    'The job to enqueue for a step if its own job is cancelled. Undone_by is that job, once it has been enqueued.';

-- +goose Down
drop table sluice.undo;
