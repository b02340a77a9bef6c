-- +goose Up
-- +goose StatementBegin
do $$
declare
    missing record;
begin
    for missing in select * from sluice.missing_index where pg_relation_size('sluice.job') < 32 << 20 loop
        execute format('create index %I %s', missing.name, missing.definition);
    end loop;
end $$;
-- +goose StatementEnd

-- +goose Down
drop index if exists sluice.job_key_text, sluice.job_tags, sluice.job_tenant;
