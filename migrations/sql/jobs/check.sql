-- Returns the value, so that a hot path can check it in an assignment, which costs less than a query.
create function sluice.check_name(what text, value text, longest integer default 200) returns text
language plpgsql immutable as $$
begin
    if value is null or btrim(value, E' \t\r\n') = '' then
        raise invalid_parameter_value using message = format('%s is empty: give it 1 to %s characters', what, longest);
    elsif length(value) > longest then
        raise invalid_parameter_value using message = format('%s has %s characters: use at most %s', what, length(value), longest);
    end if;
    return value;
end $$;

-- Says why a document is past the limits of size and nesting, or gives null. The size is that of its text, in
-- which 1e131071 takes 131,072 bytes, so the document is written out only once that is known to be bearable.
create function sluice.excess(document jsonb, largest integer) returns text
language plpgsql immutable as $$
declare
    -- The empty path unpacks a document that comes compressed from a table.
    stored integer := pg_column_size(document #> '{}');
    size   integer;
begin
    if stored > 1000 then
        -- No document takes eight times the room of its text.
        if stored / 8 > largest then
            return format('is over the limit of %s bytes', largest);
        elsif document @? 'strict $.**{1000} ? (@.type() == "array" || @.type() == "object")' then
            return 'is nested more than 1000 levels deep';
        elsif exists (
            select from (
                select sum(octet_length(number::text)) over (rows unbounded preceding) as so_far
                from jsonb_array_elements(jsonb_path_query_array(document, 'strict $.** ? (@.type() == "number")')) number) n
            where n.so_far > largest)
        then
            return format('is over the limit of %s bytes once its numbers are written without exponents', largest);
        end if;
    end if;
    size := octet_length(document::text);
    return case when size > largest then format('is over the limit of %s bytes, with %s', largest, size) end;
end $$;

-- True for the usual request, which keeps every rule by a wide margin. Each expression of a function is prepared anew
-- in each transaction, so for a single job this one costs a fraction of all the rules.
create function sluice.is_plainly_valid(r sluice.job_request, largest integer) returns boolean
language sql stable
return num_nonnulls(r.run_at, r.start_by, r.after, r.after_refs, r.group_key, r.order_key, r.limits) = 0
   and r.priority between 1 and 4
   and length(r.capability) + length(r.tenant) + coalesce(length(r.key), 0) <= 200
   and least(r.capability collate "C", r.tenant, r.key) >= '!' -- No name is empty or begins with a blank.
   and case when pg_column_size(r.input #> '{}') <= 1000 then octet_length(r.input::text) <= largest end;

-- Every rule for a new job. Returns the request with its defaults, but for run_at, which is the caller's moment.
create function sluice.check_request(r sluice.job_request, largest integer) returns sluice.job_request
language plpgsql stable as $$
begin
    r.tenant := coalesce(r.tenant, 'default');
    r.input := coalesce(r.input, '{}');
    r.priority := coalesce(r.priority, 2);
    if sluice.is_plainly_valid(r, largest) then
        return r;
    end if;

    r.capability := sluice.check_name('capability', r.capability);
    r.tenant := sluice.check_name('tenant', r.tenant);
    if coalesce(r.key, r.group_key, r.order_key) is not null then
        r.key := case when r.key is not null then sluice.check_name('key', r.key, 2000) end;
        r.group_key := case when r.group_key is not null then sluice.check_name('group_key', r.group_key) end;
        r.order_key := case when r.order_key is not null then sluice.check_name('order_key', r.order_key) end;
    end if;

    if r.priority not between 1 and 4 then
        raise invalid_parameter_value using message = format('priority is %s: use 1 (first) to 4', r.priority);
    elsif r.run_at not between '0001-01-01Z' and '9999-12-31Z' then
        raise invalid_parameter_value using message = format('run_at is %s: use a time in the years 1 to 9999', r.run_at);
    elsif r.start_by not between '0001-01-01Z' and '9999-12-31Z' then
        raise invalid_parameter_value using message = format('start_by is %s: use a time in the years 1 to 9999', r.start_by);
    elsif sluice.excess(r.input, largest) is not null then
        raise invalid_parameter_value using message = format(
            'input %s: store it elsewhere and pass a reference', sluice.excess(r.input, largest));
    elsif cardinality(r.after) + coalesce(cardinality(r.after_refs), 0) > 100000 then
        raise invalid_parameter_value using message = format(
            'after names %s jobs: use at most 100000', cardinality(r.after) + coalesce(cardinality(r.after_refs), 0));
    elsif r.limits is not null then
        perform sluice.check_costs(r.limits);
    end if;
    return r;
end $$;
