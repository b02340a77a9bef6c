-- +goose Up
alter table sluice.progress add column attempt integer;
comment on column sluice.progress.attempt is 'The attempt that said it. Null if it is from before schema 14.';

-- +goose Down
alter table sluice.progress drop column attempt;
