-- What an attempt says of its job's limits. It reaches only the keys that the job names.

create function sluice.check_used(used jsonb) returns jsonb
language plpgsql stable as $$
declare
    wrong record;
begin
    if used is null or used = 'null' then
        return null;
    elsif jsonb_typeof(used) <> 'object' then
        raise invalid_parameter_value using message = format('used is %s: use an object, like {"llm-tokens": 800}', sluice.describe(used));
    end if;
    select u.key, u.value into wrong from jsonb_each(used) u
    where u.value <> 'null' and (sluice.read_integer(u.value) between 0 and 1000000000) is not true limit 1;
    if found then
        raise invalid_parameter_value using message = format(
            'used has %s for %s: use a whole number from 0 to 1000000000', sluice.describe(wrong.value), sluice.describe(to_jsonb(wrong.key)));
    end if;
    return (select jsonb_object_agg(u.key, sluice.read_integer(u.value)) from jsonb_each(used) u where u.value <> 'null');
end $$;

create function sluice.names_limit(job bigint, name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.any_job j where j.id = job and j.limits @> jsonb_build_array(jsonb_build_object('name', name)) offset 0);
end $$;

create function sluice.record_cost(token text, used jsonb, "limit" text default null, delay interval default null) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a      sluice.bearer := sluice.find_reporter(token);
    pauses boolean := "limit" is not null and a.status = 'current' and sluice.names_limit(a.job, "limit");
begin
    if a.status = 'unknown' then
        perform sluice.require_current(a);
    elsif "limit" is not null and delay is null then
        raise invalid_parameter_value using message = 'limit is given without a delay: say how long its key is to be paused';
    end if;
    perform sluice.record_use(a.job, a.attempt, sluice.check_used(used), case when pauses then "limit" end,
                              case when pauses then least(delay, '8760 hours') end);
    return pauses;
end $$;
comment on function sluice.record_cost is
    'Gives an attempt''s true costs by limit, and may pause the job''s key of one limit. Returns whether it did pause one.';
