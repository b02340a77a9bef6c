-- +goose Up
alter table sluice.pulled_attempt add column ahead boolean not null default false;
comment on column sluice.pulled_attempt.ahead is
    'Its worker claimed it before it had a slot for it.';

-- +goose Down
alter table sluice.pulled_attempt drop column ahead;
