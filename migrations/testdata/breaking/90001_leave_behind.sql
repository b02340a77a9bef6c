-- A version from a later build, on which this one must not run.

-- +goose Up
lock table sluice.setting;
update sluice.setting set oldest_build = 90001;

-- +goose Down
update sluice.setting set oldest_build = 14;
