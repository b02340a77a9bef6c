-- An enqueue that waits for a migration's locks goes on with the body that it began with. That of
-- schema 12 uses these names, so they stay while a database can be upgraded from there.

create view sluice.gate as
select m.name from sluice.metered_capability m;
comment on view sluice.gate is
    'Private: the name of sluice.metered_capability until schema 12.';

create view sluice.stirred_key as
select k.id, k.tenant, k.order_key from sluice.changed_order_key k;
comment on view sluice.stirred_key is
    'Private: the name of sluice.changed_order_key until schema 12.';
