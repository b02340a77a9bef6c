-- +goose Up
create table sluice.pull_override (
    -- Those of the registration.
    terms      integer,
    capability text,
    own_terms  integer not null,
    primary key (terms, capability)
);
comment on table sluice.pull_override is 'Private: the capabilities of a pull worker that have their own timeout and retries.';

-- A pull worker's declaration of a schedule has the definition as its value. See sluice.put_pulled_schedules.
alter table sluice.declaration add pending boolean not null default false;
create index declaration_pending on sluice.declaration (declarer) where pending;

-- +goose Down
alter table sluice.declaration drop pending;
drop table sluice.pull_override;
