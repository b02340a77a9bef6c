-- Reading the JSON that sluice.submit is given. No value is turned into text before
-- its type is known, since the text of a short array of numbers can take gigabytes.

-- A value, for an error's message.
create function sluice.describe(value jsonb) returns text
language sql immutable
return case when value is null then 'null'
            when jsonb_typeof(value) in ('array', 'object') then 'an ' || jsonb_typeof(value)
            when length(value::text) > 60 then left(value::text, 60) || '...'
            else value::text end;

-- Returns null for anything but a time with its offset, which reads the same under any DateStyle and TimeZone.
create function sluice.read_time(value jsonb) returns timestamptz
language plpgsql stable as $$
begin
    if jsonb_typeof(value) <> 'string' then
        return null;
    elsif value #>> '{}' ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9:.]+ ?([Zz]|[+-][0-9:]+)$' then
        return (value #>> '{}')::timestamptz;
    end if;
    return null;
exception when data_exception then
    return null;
end $$;

-- Returns null for anything but a whole number that a bigint holds.
create function sluice.read_integer(value jsonb) returns bigint
language sql immutable
return case when jsonb_typeof(value) <> 'number' then null
            when abs(value::numeric) <= 9223372036854775807 and value::numeric = trunc(value::numeric) then value::bigint end;

-- Checks the names and types of an object's fields. A null stands for a field that is left out, except as the input.
create function sluice.read_request(object jsonb) returns sluice.job_request
language plpgsql stable as $$
declare
    r      sluice.job_request;
    fields jsonb;
    field  text;
    value  jsonb;
    string text;
    parent jsonb;
    wanted text;
begin
    if jsonb_typeof(object) is distinct from 'object' then
        raise invalid_parameter_value using message = format(
            'a job is %s: use an object, like {"capability": "read-invoice"}', sluice.describe(object));
    end if;
    r.input := object -> 'input';
    fields := jsonb_path_query_array(object - 'input', 'strict $.keyvalue().key');
    for i in 0..jsonb_array_length(fields) - 1 loop
        field := fields ->> i;
        value := object -> field;
        string := case when jsonb_typeof(value) = 'string' then object ->> field end;
        wanted := case when string is null then 'a string' end;
        case field
        when 'capability' then r.capability := string;
        when 'tenant' then r.tenant := string;
        when 'key' then r.key := string;
        when 'group_key' then r.group_key := string;
        when 'order_key' then r.order_key := string;
        when 'ref' then r.ref := case when string is not null then sluice.check_name('ref', string) end;
        when 'priority' then
            r.priority := case when abs(sluice.read_integer(value)) < 1 << 30 then sluice.read_integer(value) end;
            wanted := case when r.priority is null then 'a number from 1 (first) to 4' end;
        when 'run_at' then
            r.run_at := sluice.read_time(value);
            wanted := case when r.run_at is null then 'a time with its offset, like "2027-01-31T09:00:00Z"' end;
        when 'start_by' then
            r.start_by := sluice.read_time(value);
            wanted := case when r.start_by is null then 'a time with its offset, like "2027-01-31T09:00:00Z"' end;
        when 'timeout' then
            r.timeout := case when value <> 'null' then sluice.read_wait('timeout', value) end;
            wanted := case when r.timeout < '1 millisecond' then 'a duration of at least 1ms, or leave it out for the worker''s' end;
        when 'limits' then
            r.limits := sluice.read_limits(value);
            wanted := null;
        when 'tags' then
            r.tags := sluice.read_tags(value);
            wanted := null;
        when 'after' then
            wanted := 'an array of ids and refs';
            if jsonb_typeof(value) = 'array' then
                select coalesce(array_agg(p.id) filter (where p.id is not null), '{}'),
                       array_agg(p.element #>> '{}') filter (where jsonb_typeof(p.element) = 'string'),
                       jsonb_agg(p.element) filter (where p.id is null and jsonb_typeof(p.element) <> 'string') -> 0
                into r.after, r.after_refs, parent
                from (select element, sluice.read_integer(element) as id from jsonb_array_elements(value) element) p;
                if parent is not null then
                    raise invalid_parameter_value using message = format(
                        'after holds %s: use the id of a job, or the ref of an earlier object', sluice.describe(parent));
                end if;
                wanted := null;
            end if;
        when 'after_mode' then
            r.after_ended := nullif(lower(string) = 'ended', false);
            wanted := case when coalesce(lower(string), '') not in ('succeeded', 'ended') then 'succeeded or ended' end;
        when 'detached' then -- Only spawn has a use for it.
            wanted := case when jsonb_typeof(value) <> 'boolean' then 'true or false' end;
        when 'debounce' then
            wanted := 'an object, like {"key": "doc 7", "wait": "2s"}';
            if jsonb_typeof(value) = 'object' then
                if object -> 'after' not in ('null', '[]') then
                    raise invalid_parameter_value using message =
                        'debounce and after are both given, but a job cannot take on new parents: leave one out';
                end if;
                r := sluice.read_debounce(r, value);
                wanted := null;
            end if;
        else
            raise invalid_parameter_value using message = format(
                'unknown field %s: use capability, input, tenant, key, run_at, start_by, timeout, limits, tags, priority, group_key, order_key, after, after_mode, debounce, detached or ref',
                sluice.describe(to_jsonb(field)));
        end case;
        if wanted is not null and value <> 'null' then
            raise invalid_parameter_value using message = format('%s is %s: use %s', field, sluice.describe(value), wanted);
        end if;
    end loop;
    return r;
end $$;

create function sluice.unknown_ref(ref text) returns text
language sql stable
return format('after names the ref %s, which no earlier job of this call has: put a parent before its children, and write an id without quotes',
              sluice.describe(to_jsonb(ref)));

-- What read_request and the defaults make of an object that has only the usual fields. Null for any other.
create function sluice.usual_request(object jsonb) returns sluice.job_request
language sql immutable
return case when case when jsonb_typeof(object) = 'object' then object - '{capability,input,tenant,key}'::text[] = '{}' end
                 and jsonb_typeof(object -> 'capability') = 'string'
                 and coalesce(jsonb_typeof(object -> 'tenant'), 'string') = 'string' and coalesce(jsonb_typeof(object -> 'key'), 'string') = 'string'
            then (object ->> 'capability', coalesce(object -> 'input', '{}'), coalesce(object ->> 'tenant', 'default'), object ->> 'key', null, 2,
                  null, null, null, null, null, null, null, null, null, null, null, null, null)::sluice.job_request end;

-- Reads and checks an array of jobs. Places has the position, from 1, of each ref.
create function sluice.read_requests(jobs jsonb, out requests sluice.job_request[], out places jsonb, out debounced boolean)
language plpgsql stable as $$
declare
    largest integer := (select s.max_input_bytes from sluice.setting s);
    n       integer := 0;
    object  jsonb;
    r       sluice.job_request;
    ref     text;
begin
    debounced := jobs @? 'lax $[*].debounce.key';
    -- One statement reads a list of usual jobs quicker than the loop does. Its first job says whether to try.
    r := sluice.usual_request(jobs -> 0);
    if sluice.is_plainly_valid(r, largest) then
        select array_agg(e.request) into requests from (select sluice.usual_request(o) as request from jsonb_array_elements(jobs) o offset 0) e
        having bool_and(sluice.is_plainly_valid(e.request, largest) is true);
        if found then
            return;
        end if;
    end if;

    requests := '{}';
    if jobs @? 'lax $[*].ref' then
        -- Of a ref that is repeated, this keeps the first place.
        select jsonb_object_agg(e.object ->> 'ref', e.place order by e.place desc) into places
        from jsonb_array_elements(jobs) with ordinality e (object, place) where jsonb_typeof(e.object -> 'ref') = 'string';
    end if;
    for object in select jsonb_array_elements(jobs) loop
        n := n + 1;
        r := sluice.check_request(sluice.read_request(object), largest);
        if (places -> r.ref)::integer < n then
            raise invalid_parameter_value using message = format(
                'ref %s is that of an earlier job: give each its own', sluice.describe(to_jsonb(r.ref)));
        end if;
        foreach ref in array coalesce(r.after_refs, '{}') loop
            if coalesce((places -> ref)::integer, n) >= n then
                raise invalid_parameter_value using message = sluice.unknown_ref(ref);
            end if;
        end loop;
        requests[n] := r;
    end loop;
exception when invalid_parameter_value then
    raise invalid_parameter_value using message = format('jobs[%s]: %s', n - 1, sqlerrm);
end $$;
