-- +goose Up
create table sluice.pull_reach (
    terms        integer primary key,
    capabilities text[],
    tenants      text[]
);
comment on table sluice.pull_reach is
    'Private: what the attempts of a pull worker may enqueue and read, beside the capability and tenant of their job. Null is all.';

-- Nothing says which scopes the claims of attempts under way came with. So these keep their
-- capabilities until they end, and lose the tenants that their token did not name.
insert into sluice.pull_reach
select t.id, c.capabilities, coalesce(c.tenants, '{}')
from sluice.terms t left join sluice.confinement c on c.terms = t.id where t.spec ? 'pull';

-- +goose Down
insert into sluice.confinement
select r.terms, r.capabilities, nullif(r.tenants, '{}') from sluice.pull_reach r where coalesce(r.capabilities, nullif(r.tenants, '{}')) is not null;
drop table sluice.pull_reach;
