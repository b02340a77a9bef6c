-- +goose Up
-- Each registration of a pull worker is a process, so there may be thousands.
create index serving_process on sluice.serving (process);

-- +goose Down
drop index sluice.serving_process;
