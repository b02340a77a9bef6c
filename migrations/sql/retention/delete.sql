-- Deleting jobs, for retention and for an erasure. Whatever belongs to a job goes in delete_remains.
-- What does not fit in a page is left in purge_backlog, which the next page works on first.

-- Takes the turn to delete, unless another has it. Nobody has while a job that has ended may be one
-- that a replay has yet to reach, or that a cancel has yet to go through.
create function sluice.may_delete() returns boolean
language plpgsql as $$
declare
    page constant integer := 4 * sluice.page_size();
begin
    return pg_try_advisory_xact_lock(1397511491, 2)
       and not exists (select from (select k.locked from sluice.cascade k order by k.id limit page) k where k.locked is null)
       and not exists (select from (select p.replayed from sluice.changed_parent p where not p.locked order by p.id limit page) p where p.replayed > 0);
end $$;

-- How much of a page a job takes for the size of its input and output.
create function sluice.weight(input jsonb, output jsonb) returns integer
language sql stable
return 1 + (coalesce(pg_column_size(input), 0) + coalesce(pg_column_size(output), 0)) / 8192;

-- As many of some jobs, from the first on, as fit in so much room.
create function sluice.first_that_fit(ids bigint[], room integer) returns bigint[]
language plpgsql stable as $$
begin
    return array(
        select p.id from (select w.id, sum(w.weight) over (rows unbounded preceding) - w.weight as before
                          from (select i as id, coalesce((select sluice.weight(h.input, h.output) from sluice.history h where h.id = i), 1) as weight
                                from unnest(ids) i offset 0) w) p
        where p.before < room);
end $$;

-- Deletes dependencies, and returns their parents.
create function sluice.delete_links(addresses tid[]) returns bigint[]
language plpgsql as $$
declare
    parents  bigint[];
    children bigint[];
begin
    with deleted as (delete from sluice.dependency d where d.ctid = any(addresses) returning d.parent, d.child)
    select array_agg(d.parent), array_agg(d.child) into parents, children from deleted d;
    delete from sluice.unmet_child u
    where u.ctid = any(array(select (select k.ctid from sluice.unmet_child k where (k.parent, k.child) = (l.parent, l.child))
                             from unnest(parents, children) l (parent, child)));
    return coalesce(parents, '{}');
end $$;

-- Deletes up to room rows of each kind that belong to jobs that are gone, but half as many links to their parents, and returns how many in all.
-- A parent that only these jobs kept is looked at next, so that a chain goes in one sweep.
create function sluice.delete_remains(ids bigint[], room integer) returns integer
language plpgsql as $$
declare
    events     tid[] := array(select e.ctid from sluice.event e where e.job_id = any(ids) limit room);
    reports    tid[] := array(select r.ctid from sluice.outside_report r where r.job_id = any(ids) limit room);
    keys       tid[] := array(select m.ctid from sluice.merged_key m where m.job_id = any(ids) limit room);
    links      tid[] := array(select d.ctid from sluice.dependency d where d.child = any(ids) limit room / 2 for update);
    dependants tid[] := array(select d.ctid from sluice.dependency d where d.parent = any(ids) limit room for update);
    kept       integer := sluice.delete_journals(ids, room);
    parents    bigint[];
begin
    delete from sluice.event e where e.ctid = any(events);
    delete from sluice.outside_report r where r.ctid = any(reports);
    delete from sluice.merged_key m where m.ctid = any(keys);
    perform sluice.delete_links(dependants) where dependants <> '{}';
    if links <> '{}' then
        parents := sluice.delete_links(links);
        insert into sluice.purge_backlog select false, unnest(sluice.expired(parents)) on conflict do nothing;
    end if;
    if room in (cardinality(events), cardinality(reports), cardinality(keys), cardinality(dependants), kept, 2 * cardinality(links)) then
        insert into sluice.purge_backlog select true, unnest(ids) on conflict do nothing;
    else
        delete from sluice.purge_backlog b where b.deleted and b.job_id = any(ids);
    end if;
    return cardinality(events) + cardinality(reports) + cardinality(keys) + cardinality(dependants) + kept + cardinality(links);
end $$;

-- Deletes locked jobs of the history, and returns how many other rows went with them.
create function sluice.delete_jobs(ids bigint[], room integer) returns integer
language plpgsql as $$
begin
    perform sluice.forget_faults(ids), sluice.unwatch_jobs(ids);
    with deleted as (delete from sluice.history h where h.id = any(ids) returning h.id, h.tenant, h.capability, h.start_by, h.debounce_key),
    deadlines as (
        delete from sluice.start_deadline d
        where d.ctid = any(array(select (select s.ctid from sluice.start_deadline s where (s.start_by, s.job_id) = (j.start_by, j.id))
                                 from deleted j where j.start_by is not null)))
    delete from sluice.debounce d
    where d.ctid = any(array(
        select (select k.ctid from sluice.debounce k
                where k.hash = sluice.key_hash(j.tenant, j.capability, j.debounce_key) and k.job_id = j.id for update skip locked)
        from deleted j where j.debounce_key is not null));
    return sluice.delete_remains(ids, room);
end $$;

-- Deletes a page of what earlier pages have left of their jobs, and returns whether there was any.
create function sluice.delete_leftovers() returns boolean
language plpgsql as $$
declare
    page constant integer := 4 * sluice.page_size();
    ids  constant bigint[] := array(select b.job_id from sluice.purge_backlog b where b.deleted order by b.job_id limit page);
begin
    perform sluice.delete_remains(ids, page) where ids <> '{}';
    return ids <> '{}';
end $$;
