-- A version from a later build, which needs a moment's lock on the tickets.

-- +goose Up
alter table sluice.river_job add column note text;

-- +goose Down
alter table sluice.river_job drop column note;
