-- +goose Up
-- Each registration of a pull worker is a process, so there may be thousands.
create index declared_limit_process on sluice.declared_limit (process);
create index serving_process on sluice.serving (process);

-- +goose Down
drop index sluice.declared_limit_process, sluice.serving_process;
