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
-- The old functions look for a journal under the job's last assignment.
alter table sluice.step rename journal to assignment;
alter table sluice.child rename journal to assignment;
alter table sluice.sent_signal rename journal to assignment;
alter table sluice.checkpoint rename journal to assignment;
update sluice.step s set assignment = j.assignment from sluice.job j where j.id = s.job_id and j.journal = s.assignment;
update sluice.child c set assignment = j.assignment from sluice.job j where j.id = c.parent and j.journal = c.assignment;
update sluice.sent_signal s set assignment = j.assignment from sluice.job j where j.id = s.job_id and j.journal = s.assignment;
update sluice.checkpoint c set assignment = j.assignment from sluice.job j where j.id = c.job_id and j.journal = c.assignment;
alter table sluice.checkpoint drop kept_at;
alter table sluice.job drop journal;
