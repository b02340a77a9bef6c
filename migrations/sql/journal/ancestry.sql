-- Who descends from whom, and the children that would wait for a job that waits for them.

-- Schema 13 marked no child as shared, but one that is older than its parent must be.
create view sluice.own_child as
select c.parent, c.child, c.detached from sluice.child c where not c.shared and c.child > c.parent;
comment on view sluice.own_child is
    'Private: each job that a spawn added, with the job that made the call.';

-- How many generations of children a job can have below it.
create function sluice.max_depth() returns integer
language sql immutable
return 1000;

-- A job, its parent, and so on up, to one more than the greatest depth.
create function sluice.ancestry(job bigint) returns bigint[]
language plpgsql stable as $$
declare
    line bigint[] := '{}';
begin
    while job is not null and cardinality(line) <= sluice.max_depth() loop
        line := line || job;
        job := (select min(c.parent) from (select o.parent from sluice.own_child o where o.child = job offset 0) c);
    end loop;
    return line;
end $$;

-- The place, from 0, of the first of some jobs that cannot start until a given job has ended, or null. Those that wait
-- for it by way of others are looked for among its nearest 10,000.
create function sluice.first_to_wait_for(job bigint, ids bigint[]) returns integer
language plpgsql stable as $$
begin
    if not exists (select from sluice.dependency d where d.parent = job) then
        return null;
    end if;
    return (
        with recursive waiting (id) as (
            select job
            union
            select d.child from waiting w
            cross join lateral (select k.child, k.status from sluice.dependency k where k.parent = w.id offset 0) d
            where d.status <> 'met' and exists (select from sluice.job j where j.id = d.child and j.ended_as is null offset 0))
        select min(c.place) - 1 from unnest(ids) with ordinality c (id, place)
        where c.id in (select w.id from waiting w limit 10000)
           or (select l.parent = job and l.status <> 'met' and (select j.ended_as is null from sluice.job j where j.id = c.id)
               from sluice.links_from(c.id, job) l limit 1));
end $$;

-- Refuses a page of a job's children, from the index first, if one could not start before that job or an ancestor has ended.
create function sluice.check_children(job bigint, ids bigint[], first integer) returns void
language plpgsql stable as $$
declare
    line     bigint[] := sluice.ancestry(job);
    ancestor record;
    whom     text;
    place    integer;
begin
    if cardinality(line) > sluice.max_depth() then
        raise invalid_parameter_value using message = format(
            'the children would be more than %s generations deep: enqueue them as follow-ups and not as children', sluice.max_depth());
    end if;
    for ancestor in
        select j.id, j.tenant, j.order_key from sluice.any_job j
        where j.id = any(line) and (j.id = any(ids) or j.order_key is not null or exists (select from sluice.dependency d where d.parent = j.id offset 0))
    loop
        whom := case when ancestor.id = job then 'its parent' else format('its ancestor, job %s', ancestor.id) end;
        place := (select min(c.place) - 1 from unnest(ids) with ordinality c (id, place)
                  where c.id = ancestor.id or ancestor.order_key is not null
                    and (select (j.tenant, j.order_key) = (ancestor.tenant, ancestor.order_key) from sluice.any_job j where j.id = c.id));
        if place is not null then
            raise invalid_parameter_value using message = format(
                'the child at index %s has the key or order_key of %s, so each would wait for the other: give it another', first + place, whom);
        end if;
        place := sluice.first_to_wait_for(ancestor.id, ids);
        if place is not null then
            raise invalid_parameter_value using message = format(
                'the child at index %s is to run after %s, or after a job that is, so each would wait for the other: '
                'change its after, or enqueue it as a follow-up and not as a child', first + place, whom);
        end if;
    end loop;
end $$;
