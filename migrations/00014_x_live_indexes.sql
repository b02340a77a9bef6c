-- +goose Up
create index job_with_key on sluice.job using spgist (key) where key is not null;

-- +goose Down
drop index sluice.job_with_key;
