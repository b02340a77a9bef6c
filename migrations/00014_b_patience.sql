-- +goose Up
alter table sluice.job add timeout interval;
comment on column sluice.job.timeout is 'Its own, in place of that of its terms.';
-- How many earlier errors a decision has counted.
alter type sluice.decision add attribute errors integer;

-- +goose Down
alter type sluice.decision drop attribute errors;
alter table sluice.job drop timeout;
