-- A job's tags are an object of texts, or null if it has none. A name has no colon, since a filter is written name:value.

create function sluice.read_tags(tags jsonb) returns jsonb
language plpgsql immutable as $$
declare
    name    text;
    value   jsonb;
    problem text;
begin
    if tags is null or tags in ('null', '{}') then
        return null;
    elsif jsonb_typeof(tags) <> 'object' then
        problem := format('tags is %s: use an object of texts, like {"customer": "c-17"}', sluice.describe(tags));
    elsif (select count(*) from jsonb_object_keys(tags)) > 16 then
        problem := format('tags has %s pairs: a job has at most 16', (select count(*) from jsonb_object_keys(tags)));
    else
        for name, value in select * from jsonb_each(tags) loop
            problem := case
                when length(name) not between 1 and 100 or strpos(name, ':') > 0 or name <> btrim(name, E' \t\r\n')
                    then format('tags has the name %s: use 1 to 100 characters, with no colon and no space at either end', sluice.describe(to_jsonb(name)))
                when jsonb_typeof(value) <> 'string' then format('tags.%s is %s: use a string', name, sluice.describe(value))
                when length(value #>> '{}') > 255 then format('tags.%s has %s characters: use at most 255', name, length(value #>> '{}')) end;
            exit when problem is not null;
        end loop;
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = problem;
    end if;
    return tags;
end $$;

-- The tags of a job that another adds. Its own value of a name holds.
create function sluice.inherit_tags(inherited jsonb, own jsonb) returns jsonb
language plpgsql immutable as $$
declare
    pairs integer;
begin
    if inherited is null or own is null then
        return coalesce(own, inherited);
    end if;
    pairs := (select count(*) from jsonb_object_keys(inherited || own));
    if pairs > 16 then
        raise invalid_parameter_value using message = format('tags has %s pairs with those that it inherits: a job has at most 16', pairs);
    end if;
    return inherited || own;
end $$;
