-- Whether any of a child's dependencies is broken. Parents are mostly replayed in order, so it looks beyond the last one first.
create function sluice.has_broken_link(child_id bigint, beyond bigint) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.links_from(child_id, beyond) l where l.status = 'broken')
        or exists (select from sluice.links_from(child_id, 0) l where l.status = 'broken');
end $$;

-- Brings dependencies into line with their parents, and faults, revives or sends on the children, which the
-- caller has locked. Replays has the job whose replay each follows from, if any.
create function sluice.tell_children(parents bigint[], children bigint[], replays bigint[], out changed integer, out revived bigint[])
language plpgsql as $$
declare
    news record;
    ids  bigint[];
begin
    changed := 0;
    revived := '{}';
    -- Breaks come first, so that no child is revived only to be faulted again, and none goes on before it has heard all.
    for news in
        select s.status, case when s.status = 'broken' then format('dependency: job %s was %s', l.parent, p.ended_as) end as reason,
               case when d.status = 'broken' then coalesce(l.replayed, l.parent) end as replayed, max(l.parent) as last_parent,
               array_agg(d.address) as addresses, array_agg(l.child) as children,
               p.ended_as = 'succeeded' as for_good, array_agg(l.child) filter (where d.status = 'met') as set_back
        from (select u.parent, u.child, max(u.replayed) as replayed from unnest(parents, children, replays) u (parent, child, replayed)
              group by u.parent, u.child) l
        cross join lateral (select * from sluice.links_from(l.child, l.parent) limit 1) d
        cross join lateral (select j.ended_as from sluice.any_job j where j.id = l.parent offset 0) p
        cross join lateral (select case when p.ended_as is null then 'waiting' when p.ended_as = 'succeeded' then 'met'
                                        when (select j.after_ended from sluice.any_job j where j.id = l.child) then 'met'
                                        else 'broken' end as status offset 0) s
        where d.parent = l.parent and d.status not in ('new', s.status)
        group by 1, 2, 3, 7 order by s.status = 'met', 1, 4
    loop
        changed := changed + cardinality(news.addresses);
        -- A parent that did not succeed may yet be replayed, so even the children that it has met stay listed.
        with told as (update sluice.dependency d set status = news.status where d.ctid = any(news.addresses) returning d.parent, d.child)
        delete from sluice.unmet_child u
        where u.ctid = any(array(select (select k.ctid from sluice.unmet_child k where (k.parent, k.child) = (t.parent, t.child))
                                 from told t where news.for_good));
        if news.set_back is not null then
            update sluice.job j set met_to = null where j.id = any(news.set_back) and j.met_to is not null;
        end if;
        if news.status = 'broken' then
            ids := array(select j.id from sluice.job j where j.id = any(news.children) and j.hold = 'parents' and not sluice.awaits_cancel(j.id));
            perform sluice.finish(ids, 'faulted', news.reason) where ids <> '{}';
        elsif news.replayed is not null then
            ids := array(select j.id from sluice.any_job j
                         where j.id = any(news.children) and case when j.state = 'faulted' and j.reason like 'dependency%'
                                                                  then not sluice.has_broken_link(j.id, news.last_parent) end);
            perform sluice.restart(ids, news.replayed) where ids <> '{}';
            revived := revived || ids;
        end if;
        if news.status = 'met' then
            perform sluice.proceed_if_met(array(select distinct unnest(news.children)));
        end if;
    end loop;
end $$;

-- Tells a page of children of their parents' ends and replays. Parents share the page, and what is left of each
-- goes to the back of the line. While there is room it goes on with the next generation.
create function sluice.release_children() returns integer
language plpgsql as $$
declare
    room     integer := sluice.page_size();
    moved    integer := 0;
    taken    tid[];
    fresh    integer;
    reach    integer;
    parents  bigint[];
    children bigint[];
    replays  bigint[];
    free     bigint[];
    changed  integer;
begin
    while room > 1 loop
        select array_agg(p.ctid), count(*) filter (where not p.locked) into taken, fresh
        from (select c.ctid, c.locked from sluice.changed_parent c order by c.locked, c.id limit room / 2) p;
        exit when taken is null;
        reach := room / cardinality(taken);
        with change as (delete from sluice.changed_parent c where c.ctid = any(taken) returning c.*),
        page as (
            select c.*, u.child, u.place > reach as beyond from change c
            cross join lateral (select k.child, row_number() over (order by k.child) as place from sluice.unmet_child k
                                where k.parent = c.parent and k.child between c.first_child and c.last_child
                                order by k.child limit reach + 1) u),
        rest as (
            insert into sluice.changed_parent (locked, parent, first_child, last_child, replayed)
            select p.locked, p.parent, p.child, p.last_child, p.replayed from page p where p.beyond)
        select array_agg(p.parent), array_agg(p.child), array_agg(p.replayed) into parents, children, replays from page p where not p.beyond;
        room := room - greatest(cardinality(taken), cardinality(children), sluice.generation_cost());

        free := sluice.lock_jobs(children, wait => false);
        with link as (select u.*, u.child = any(free) as is_free from unnest(parents, children, replays) u (parent, child, replayed)),
        put_off as (
            insert into sluice.changed_parent (locked, parent, first_child, last_child, replayed)
            select true, l.parent, min(l.child), max(l.child), max(l.replayed) from link l
            where not l.is_free and exists (select from sluice.any_job j where j.id = l.child offset 0) group by l.parent)
        select array_agg(l.parent), array_agg(l.child), array_agg(l.replayed) into parents, children, replays from link l where l.is_free;

        changed := (sluice.tell_children(parents, children, replays)).changed;
        exit when fresh + changed = 0;
        moved := moved + fresh + changed;
    end loop;
    return moved;
end $$;
