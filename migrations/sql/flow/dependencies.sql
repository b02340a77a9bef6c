-- A dependency is new until the release pass watches its parent. It is then waiting, and after the parent's
-- end met or broken. An end or a replay only adds a row to changed_parent: children.sql does the rest.

-- A child's dependencies, from one parent on. They are asked for in a way that only the primary key can
-- answer, since the planner cannot know which job has very many.
create function sluice.links_from(child_id bigint, parent_id bigint) returns table (address tid, parent bigint, status text)
language sql stable as $$
    select d.ctid, d.parent, d.status from sluice.dependency d
    where (d.child, d.parent) >= (child_id, parent_id) and d.child <= child_id order by d.child, d.parent offset 0
$$;

-- Sends on locked jobs that have no parent left to wait for.
create function sluice.proceed(ids bigint[]) returns void
language plpgsql as $$
begin
    with ordered as (
        update sluice.job j set hold = 'order'
        where j.id = any(ids) and j.order_key is not null
        returning j.id, j.tenant, j.order_key)
    insert into sluice.changed_order_key (tenant, order_key, job_id) select o.tenant, o.order_key, min(o.id) from ordered o group by 1, 2;
    perform sluice.issue(array(select j.id from sluice.job j where j.id = any(ids) and j.order_key is null));
end $$;

-- Sends on those of some locked jobs whose dependencies are all met. A job with many parents remembers how
-- far they are. If it has more to read than a page allows, the last one read is made new, which brings it back here.
create function sluice.proceed_if_met(ids bigint[]) returns void
language plpgsql as $$
declare
    few   constant integer := 16;
    reach integer := greatest(few, 8 * sluice.page_size() / greatest(1, cardinality(ids)));
    ready bigint[] := '{}';
    job   record;
begin
    for job in
        select j.id, l.address, l.parent, l.status, l.place from sluice.job j
        left join lateral (
            select * from (select k.*, row_number() over () as place from sluice.links_from(j.id, coalesce(j.met_to, 0)) k) l
            where l.status <> 'met' or l.place > reach limit 1) l on true
        where j.id = any(ids) and j.hold = 'parents'
    loop
        if job.parent is null then
            ready := ready || job.id;
        elsif job.place > few then
            update sluice.job j set met_to = job.parent where j.id = job.id;
            update sluice.dependency d set status = 'new' where d.ctid = job.address and job.status = 'met';
        end if;
    end loop;
    if ready <> '{}' then
        perform sluice.proceed(ready);
    end if;
end $$;

-- Watches the parents of a page of new dependencies. Parents take turns, so neither a wide one nor a locked one
-- keeps the rest waiting. A parent's end needs the lock that watching it takes, and so cannot be missed.
create function sluice.watch_parents() returns integer
language plpgsql as $$
declare
    after     bigint := (select c.parent from sluice.release_cursor c);
    addresses tid[];
    parents   bigint[];
    unwatched bigint[];
    locked    bigint[];
    seen      integer;
begin
    select array_agg(p.ctid), array_agg(p.parent) into addresses, parents from (
        (select d.ctid, d.parent from sluice.dependency d where d.status = 'new' and d.parent > after order by d.parent)
        union all
        (select d.ctid, d.parent from sluice.dependency d where d.status = 'new' and d.parent <= after order by d.parent)
        limit sluice.page_size()) p;
    if parents is null then
        return 0;
    elsif parents[sluice.page_size()] <> after then
        update sluice.release_cursor set parent = parents[sluice.page_size()];
    end if;

    -- A write, so that a cancel or replay from an older snapshot fails to serialize.
    unwatched := array(select j.id from sluice.any_job j where j.id = any(parents) and not j.watched and j.state <> 'succeeded');
    locked := sluice.lock_jobs(unwatched, wait => false);
    update sluice.job j set watched = true where j.id = any(locked);
    update sluice.history h set watched = true where h.id = any(locked);
    unwatched := array(select unnest(unwatched) except select unnest(locked));

    with waiting as (
        update sluice.dependency d set status = 'waiting'
        where d.ctid = any(array(select k.ctid from sluice.dependency k where k.ctid = any(addresses) and k.parent <> all(unwatched)
                                 for no key update skip locked))
        returning d.parent, d.child),
    listed as (insert into sluice.unmet_child select w.parent, w.child from waiting w on conflict do nothing),
    ended as (
        insert into sluice.changed_parent (parent, first_child, last_child)
        select w.parent, min(w.child), max(w.child) from waiting w group by w.parent
        having (select j.ended_as from sluice.any_job j where j.id = w.parent) is not null)
    select count(*) into seen from waiting;
    return seen;
end $$;
