-- The limits that a job names.

-- Checks a job's limits, and returns them as they are stored: with every field, in order of name, or null for none.
create function sluice.read_limits(given jsonb) returns jsonb
language plpgsql stable as $$
declare
    example constant text := '{"name": "llm-tokens", "key": "acme", "cost": 1200}';
    most    constant integer := 8;
    limits  jsonb := '[]';
    one     jsonb;
    unknown jsonb;
    named   jsonb;
    problem text;
begin
    if given is null or given in ('null', '[]') then
        return null;
    elsif jsonb_typeof(given) <> 'array' then
        raise invalid_parameter_value using message = format('limits is %s: use an array, like [%s]', sluice.describe(given), example);
    elsif jsonb_array_length(given) > most then
        raise invalid_parameter_value using message = format('limits has %s entries: a job names at most %s', jsonb_array_length(given), most);
    end if;
    for i in 0..jsonb_array_length(given) - 1 loop
        one := given -> i;
        if jsonb_typeof(one) <> 'object' then
            raise invalid_parameter_value using message = format('limits[%s] is %s: use an object, like %s', i, sluice.describe(one), example);
        end if;
        unknown := jsonb_path_query_first(one - '{name,key,cost}'::text[], 'strict $.keyvalue().key');
        named := jsonb_build_object('name', one -> 'name', 'key', coalesce(nullif(one -> 'key', 'null'), '""'));
        problem := case
            when unknown is not null then format(' has the unknown field %s: use name, key or cost', sluice.describe(unknown))
            when jsonb_typeof(named -> 'name') <> 'string' then format('.name is %s: use a string, like "llm-tokens"', sluice.describe(one -> 'name'))
            when jsonb_typeof(named -> 'key') <> 'string' then format('.key is %s: use a string, like "acme"', sluice.describe(one -> 'key'))
            when length(named ->> 'key') > 255 then format('.key has %s characters: use at most 255', length(named ->> 'key'))
            when one -> 'cost' <> 'null' and (sluice.read_integer(one -> 'cost') between 1 and 1000000000) is not true
                then format('.cost is %s: use a whole number from 1 to 1000000000', sluice.describe(one -> 'cost'))
            when starts_with(named ->> 'name', 'sluice:') then '.name begins with "sluice:", as only those of capabilities and workers do: choose another'
            when limits @> jsonb_build_array(named - 'key')
                then format(' names %s again: name a limit once, with one key and the whole cost', named -> 'name') end;
        if problem is not null then
            raise invalid_parameter_value using message = format('limits[%s]%s', i, problem);
        end if;
        problem := sluice.check_name(format('limits[%s].name', i), named ->> 'name');
        limits := limits || (named || jsonb_build_object('cost', coalesce(sluice.read_integer(one -> 'cost'), 1)));
    end loop;
    if jsonb_array_length(limits) = 1 then
        return limits;
    end if;
    return (select jsonb_agg(l order by l ->> 'name' collate "C") from jsonb_array_elements(limits) l);
end $$;

-- Refuses a cost that its key could not grant even when idle.
create function sluice.check_costs(limits jsonb) returns void
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
    beyond record;
begin
    if limits is null then
        return;
    end if;
    select l.name, l.key, l.cost, least(nullif(o.concurrency, 0), nullif(o.rate, 0)) as most into beyond
    from jsonb_to_recordset(limits) l (name text, key text, cost integer), sluice.limit_of(l.name, l.key) o
    where l.cost > least(nullif(o.concurrency, 0), nullif(o.rate, 0)) limit 1;
    if found then
        raise invalid_parameter_value using message = format(
            'the cost of %s is more than limit %s ever grants to key %s, which is %s: split the job, or raise the limit',
            beyond.cost, to_json(beyond.name), to_json(beyond.key), beyond.most);
    end if;
end $$;

-- Whether a key of a limit is one of these tenants' own: it is the tenant's name, or begins with that and a colon.
create function sluice.is_tenants_key(key text, tenants text[]) returns boolean
language sql immutable
return exists (select from unnest(tenants) t where key = t or starts_with(key, t || ':'));
