-- +goose Up
create index job_with_key on sluice.job using spgist (key) where key is not null;
-- A job without tags, or of the default tenant, pays for neither.
create index job_tags on sluice.job using gin (tags jsonb_path_ops) with (gin_pending_list_limit = 128) where tags is not null;
create index job_tenant on sluice.job (tenant, id) where tenant <> 'default';

-- +goose Down
drop index sluice.job_tenant, sluice.job_tags, sluice.job_with_key;
