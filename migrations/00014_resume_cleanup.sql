-- +goose Up

-- +goose Down
-- The old views need the old names, and the old functions look for a journal under the job's last assignment.
alter table sluice.step rename journal to assignment;
alter table sluice.child rename journal to assignment;
alter table sluice.sent_signal rename journal to assignment;
alter table sluice.checkpoint rename journal to assignment;
update sluice.step s set assignment = j.assignment from sluice.job j where j.id = s.job_id and j.journal = s.assignment;
update sluice.child c set assignment = j.assignment from sluice.job j where j.id = c.parent and j.journal = c.assignment;
update sluice.sent_signal s set assignment = j.assignment from sluice.job j where j.id = s.job_id and j.journal = s.assignment;
update sluice.checkpoint c set assignment = j.assignment from sluice.job j where j.id = c.job_id and j.journal = c.assignment;
