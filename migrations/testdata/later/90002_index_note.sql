-- +goose NO TRANSACTION
-- +goose Up
create index concurrently river_job_note on sluice.river_job (note);

-- +goose Down
drop index concurrently sluice.river_job_note;
