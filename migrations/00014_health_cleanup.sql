-- +goose Up
alter table sluice.offer drop cooling_until;

-- +goose Down
alter table sluice.offer add cooling_until timestamptz;
