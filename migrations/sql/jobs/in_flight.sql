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

create function sluice.first_hold(has_parents boolean, order_key text, needs_slot boolean) returns text
language sql immutable
return case when has_parents then 'parents' when order_key is not null then 'order' when needs_slot then 'limit' end;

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

create function sluice.former_enqueue(
    capability text, input jsonb default '{}', tenant text default 'default', key text default null,
    run_at timestamptz default null, priority integer default 2, group_key text default null,
    order_key text default null, after bigint[] default null)
returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return sluice.enqueue(capability, input, tenant, key, run_at, priority, group_key, order_key, after);
end $$;

create function sluice.former_define_schedule(
    name text, capability text, input jsonb = '{}', tenant text = 'default',
    cron text = null, every interval = null, at timestamptz = null,
    zone text = 'UTC', misfire text = 'once', overlap text = 'allow',
    condition text = null, group_key text = null,
    priority int = 2, start_at timestamptz = null, end_at timestamptz = null,
    max_fires bigint = null, except_on date[] = null, order_key text = null,
    period text = null, hours text = null, weekdays text[] = null, calendars jsonb = null, compat text = null, missing_hour text = null
) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.define_schedule(name, capability, input, tenant, cron, every, at, zone, misfire, overlap, condition, group_key,
                                   priority, start_at, end_at, max_fires, except_on, order_key, period, hours, weekdays, calendars, compat, missing_hour);
end $$;

create function sluice.former_complete(token text, output jsonb default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.complete(token, output);
end $$;

create function sluice.former_take_result(token text, outcome text, output jsonb default null, reason text default null,
                                          delay interval default null, enqueue jsonb default null) returns bigint[]
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return sluice.take_result(token, outcome, output, reason, delay, enqueue);
end $$;

-- The cast from the released type. An assignment goes by position, and leaves the new fields null.
create function sluice.renew_request(released sluice.request) returns sluice.job_request
language plpgsql immutable as $$
declare
    r sluice.job_request;
begin
    r := released;
    return r;
end $$;

create function sluice.former_add_request(r sluice.request, out job_id bigint, out created boolean)
language plpgsql as $$
begin
    select a.job_id, a.created into job_id, created from sluice.add_request(r) a;
end $$;

create function sluice.former_read_requests(jobs jsonb, out requests sluice.request[], out places jsonb, out debounced boolean)
language plpgsql stable as $$
declare
    given record := sluice.read_requests(jobs);
    r     sluice.request;
begin
    select '{}', given.places, given.debounced into requests, places, debounced;
    foreach r in array given.requests loop
        requests := requests || r;
    end loop;
end $$;

create function sluice.former_add_checked(requests sluice.request[], places jsonb, debounced boolean) returns table (id bigint, created boolean)
language plpgsql as $$
begin
    return query select a.id, a.created from sluice.add_checked(requests, places, debounced) a;
end $$;
