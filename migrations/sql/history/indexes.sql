-- An index is built by reading its whole table, and until its jobs have moved, sluice.job holds all of an earlier schema's history.
-- So a migration builds these only on a small table, and leaves a large one to migrations.Up, which builds them concurrently.
-- Only searches need them.
create view sluice.missing_index as
select i.name, i.definition
from (values
    ('job_key_text', 'on sluice.job using spgist (key) where key is not null'),
    -- A job without tags, or of the default tenant, pays for neither.
    ('job_tags', 'on sluice.job using gin (tags jsonb_path_ops) with (gin_pending_list_limit = 128) where tags is not null'),
    ('job_tenant', 'on sluice.job (tenant, id) where tenant <> ''default''')) i (name, definition)
where not exists (select from pg_index x where x.indexrelid = to_regclass('sluice.' || i.name) and x.indisvalid);
comment on view sluice.missing_index is
    'Private: the indexes that are yet to be built, or whose building was cut off.';
