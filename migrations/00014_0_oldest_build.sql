-- +goose Up
-- +goose StatementBegin
-- A node of schema 12 or 13 does not hear the announcement, and may have started while the locks were being taken.
do $$
declare
    live text := (select string_agg(distinct format('%L', n.name), ', ') from sluice.nodes n where n.renewed_at + n.lease > now());
begin
    if live is not null then
        raise object_in_use using message = format('these nodes started during the migration: %s. Stop each, and run this again', live);
    end if;
end $$;
-- +goose StatementEnd

update sluice.setting set oldest_build = 14;

-- +goose Down
update sluice.setting set oldest_build = 1;
