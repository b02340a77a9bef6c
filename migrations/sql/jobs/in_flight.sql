-- A producer's statement that waits for a migration's locks goes on with the bodies that it began with, and with
-- the functions that it had looked up. This is what those of schemas 12 and 13 need, and no other code may use it.
-- They also need the columns timetable.novel and lineage, and sluice.request with just the fields that it has.
-- All of it goes when a database can no longer be upgraded from there.

create view sluice.gate as
select m.name from sluice.metered_capability m;
comment on view sluice.gate is
    'Private: the name of sluice.metered_capability until schema 12.';

create view sluice.stirred_key as
select k.id, k.tenant, k.order_key from sluice.changed_order_key k;
comment on view sluice.stirred_key is
    'Private: the name of sluice.changed_order_key until schema 12.';

create function sluice.cancel_group_jobs(group_key text, tenant text) returns bigint
language sql as $$
    select sluice.cancel_group(group_key, tenant)
$$;

create function sluice.is_novel(rules jsonb, cron text) returns boolean
language sql immutable
return false;

-- The generator makes former_NAME by renaming the function NAME, so a statement that has looked that up still finds it.
-- Each has the arguments, the result and the language that it was released with.

create function sluice.former_cancel_jobs(ids bigint[]) returns bigint
language plpgsql as $$
begin
    return sluice.cancel_jobs(ids);
end $$;

create function sluice.former_replay(job_id bigint) returns boolean
language plpgsql as $$
begin
    return sluice.replay(job_id);
end $$;

create function sluice.former_signal(job_id bigint, name text, payload jsonb default null) returns boolean
language plpgsql as $$
begin
    return sluice.signal(job_id, name, payload);
end $$;
