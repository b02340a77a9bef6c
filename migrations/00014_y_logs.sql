-- +goose Up
create table sluice.log_entry (
    job_id  bigint not null,
    seq     bigint not null,
    reach   bigint not null,
    at      timestamptz not null,
    dropped bigint,
    key     bigint,
    attempt integer not null,
    kind    text collate "C" not null,
    level   text,
    message text,
    data    jsonb,
    primary key (job_id, kind, seq)
);
create index log_entry_of_key on sluice.log_entry (key) where key is not null;
comment on table sluice.log_entry is 'Private: the lines that jobs have logged, and the messages that they have emitted.';
comment on column sluice.log_entry.kind is 'A "line" has a level and a message, and a "message" has data.';
comment on column sluice.log_entry.seq is 'Counts a job''s entries of one kind, in the order in which they commit.';
comment on column sluice.log_entry.reach is 'The size of this entry and of all before it, dropped or not.';
comment on column sluice.log_entry.key is 'A hash of the attempt and of its key for a message, by which one that is sent again is known.';
comment on column sluice.log_entry.dropped is 'Set on an entry that stands for so many that are not kept.';

-- Only what comes after a log's first MiB can be dropped.
create index log_entry_droppable on sluice.log_entry (job_id, kind, reach) where reach > 1048576;

-- +goose Down
drop table sluice.log_entry;
