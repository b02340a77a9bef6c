-- +goose Up
create table sluice.pull_instance (
    worker  text not null,
    name    text not null,
    seen_at timestamptz not null,
    tickets bigint[] not null,
    primary key (worker, name)
) with (fillfactor = 50);
comment on table sluice.pull_instance is 'Private: the processes of pull workers, when each last claimed, and the attempts that it was given.';

-- +goose Down
drop table sluice.pull_instance;
