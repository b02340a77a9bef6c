-- +goose Up
alter table sluice.process
    -- The conditions that it can ask, and the ids of the schedules that it declares. See sluice.announce_schedules.
    add conditions text[],
    add schedules bigint[];

-- +goose Down
alter table sluice.process drop conditions, drop schedules;
