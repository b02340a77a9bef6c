-- +goose Up
-- What an assignment kept becomes its job's journal. A job goes on with that of its last assignment, so no row changes.
alter table sluice.job add journal integer;
comment on column sluice.job.journal is 'The assignment that began its journal. Null: the latest.';
alter table sluice.step rename assignment to journal;
alter table sluice.child rename assignment to journal;
alter table sluice.sent_signal rename assignment to journal;
alter table sluice.checkpoint rename assignment to journal;
alter table sluice.checkpoint add kept_at timestamptz;

-- +goose Down
-- The clean-up file has given the columns their old names.
alter table sluice.checkpoint drop kept_at;
alter table sluice.job drop journal;
