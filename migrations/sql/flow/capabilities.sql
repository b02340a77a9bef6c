-- Which capabilities the release pass looks at. While few have held jobs, it finds them anew each time. When many
-- do, or the search is slow, it searches a page of them now and then, and in between looks only at those that were not paused.

-- The next capabilities that have jobs held for a slot, or a backlog to adopt. One with a bookmark is slow to search, and is taken to have some.
create function sluice.search_capabilities(after text) returns text[]
language plpgsql stable as $$
declare
    names      text[] := '{}';
    bookmarked text[] := sluice.bookmarked_capabilities();
    next_slow  text;
begin
    while cardinality(names) < sluice.page_size() loop
        next_slow := case when bookmarked <> '{}' then (select min(b) from unnest(bookmarked) b where b > after) end;
        after := least(
            next_slow,
            (select j.capability from sluice.job j where next_slow is null and j.hold = 'limit' and j.capability > after order by j.capability limit 1),
            (select j.capability from sluice.job j where j.hold = 'limit' and j.capability > after and j.capability < next_slow order by j.capability limit 1),
            (select c.name from sluice.capability c where c.adopted_to is not null and c.name > after order by c.name limit 1));
        exit when after is null;
        names := names || after;
    end loop;
    return names;
end $$;

-- The capabilities whose turn it is, and whether others have yet to have theirs.
create function sluice.next_capabilities(out names text[], out more boolean)
language plpgsql as $$
declare
    few     constant integer := 8;
    most    constant integer := 25;
    c       sluice.release_cursor;
    held    text[];
    reached text;
    began   timestamptz := clock_timestamp();
    pause   interval;
begin
    select * into c from sluice.release_cursor;
    if began not between c.search_at - interval '600 milliseconds' and c.search_at then
        held := sluice.search_capabilities(c.searched_to);
        pause := case when cardinality(held) > few or c.searched_to <> '' then '100 milliseconds' else sluice.search_pause(began) end;
        reached := held[sluice.page_size()];
        names := array(select n from unnest(held) n
                       where not exists (select from sluice.paused_capability p where p.name = n offset 0)
                          or exists (select from sluice.capability k where k.name = n and k.adopted_to is not null offset 0));
        delete from sluice.waiting_capability w where w.ctid = any(array(
            select k.ctid from sluice.waiting_capability k
            where k.name > c.searched_to and k.name <= coalesce(reached, k.name) and k.name <> all(names) limit sluice.page_size()));
        if pause < '20 milliseconds' then
            more := false;
            return;
        end if;
        insert into sluice.waiting_capability (name)
        select n from unnest(names) n where not exists (select from sluice.waiting_capability w where w.name = n offset 0);
        update sluice.release_cursor set searched_to = coalesce(reached, ''), search_at = clock_timestamp() + pause;
    end if;

    names := array(select distinct w.name from sluice.waiting_capability w where w.name > c.capability order by w.name limit most + 1);
    more := cardinality(names) > most;
    names := names[:most];
    if more or c.capability <> '' then
        update sluice.release_cursor set capability = case when more then names[most] else '' end;
    end if;
end $$;
