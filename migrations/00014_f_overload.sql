-- +goose Up
-- A row counts only while its ticket is still its job's, so no ending has to remove it.
create table sluice.pulled_suspect (
    worker   text not null,
    ticket   bigint not null,
    job_id   bigint not null,
    -- Empty if the claim named none.
    instance text not null,
    -- The most claims that have been seen to wait at once while the worker had suspects.
    polls    integer not null,
    primary key (worker, ticket)
);
comment on table sluice.pulled_suspect is 'Private: the instances of pull workers that have a job which is suspected of killing them.';

-- +goose Down
drop table sluice.pulled_suspect;
