-- +goose Up
-- The conditions that it can ask. See sluice.announce_schedules.
alter table sluice.process add conditions text[];

-- +goose Down
alter table sluice.process drop conditions;
