-- +goose Up
drop table sluice.confinement;

-- +goose Down
create table sluice.confinement (
    terms        integer primary key,
    capabilities text[],
    tenants      text[]
);
comment on table sluice.confinement is 'Private: what the token that a pull worker claimed with is confined to.';
