-- While an old snapshot lasts, an index keeps an entry for every job that has passed through it, and a search from its beginning
-- walks over them all. A pass that finds its search slow leaves a bookmark, and begins there next time. A new bookmark is a new row,
-- found from the end of its index, so that its own past is never walked over.

create function sluice.slow_search() returns interval
language sql immutable
return interval '1 millisecond';

create function sluice.first_change() returns bigint
language plpgsql stable as $$
begin
    return coalesce((select b.from_change from sluice.change_bookmark b order by b.id desc limit 1), 0);
end $$;

-- Takes the next page of changed order keys. A change that was passed over would let a job overtake an earlier one,
-- so the bookmark waits for every transaction that could still add one behind it. Each of those has written its job first.
create function sluice.take_changed_keys() returns setof sluice.changed_order_key
language plpgsql as $$
declare
    began      timestamptz := clock_timestamp();
    before     pg_snapshot := pg_current_snapshot();
    -- If so, this transaction gets its id after it has seen the page, and is younger than all of those.
    unwritten  boolean := pg_current_xact_id_if_assigned() is null;
    b          sluice.change_bookmark;
    page       sluice.changed_order_key[];
    past_page  bigint;
begin
    select * into b from sluice.change_bookmark k order by k.id desc limit 1;
    with taken as (
        delete from sluice.changed_order_key k
        where k.id = any(array(select s.id from sluice.changed_order_key s where s.id >= coalesce(b.from_change, 0)
                               order by s.id limit sluice.page_size()))
        returning k)
    select array_agg(t.k), max((t.k).id) + 1 into page, past_page from taken t;

    -- A transaction id from the future was restored from another server.
    if page is not null and unwritten and clock_timestamp() - began > sluice.slow_search() / 4
        and coalesce(b.next_after not between pg_snapshot_xmin(before) and pg_current_xact_id(), true)
    then
        delete from sluice.change_bookmark k where k.id = b.id;
        insert into sluice.change_bookmark (from_change, next_change, next_after)
        values (least(coalesce(b.next_change, 0), past_page), past_page, pg_current_xact_id());
    end if;
    return query select * from unnest(page);
end $$;

-- The job that has a line's turn, or else the first that waits, and where the search began. Changed is the lowest id that
-- the line may have gained.
create function sluice.head_of_line(line_tenant text, line_key text, changed bigint, out job_id bigint, out hold text, out from_job bigint)
language plpgsql as $$
declare
    began    timestamptz := clock_timestamp();
    bookmark record;
    holder   record;
    first    record;
    slow     boolean;
begin
    select b.ctid, b.from_job into bookmark from sluice.line_bookmark b
    where b.tenant = line_tenant and b.order_key = line_key order by b.id desc limit 1;
    from_job := least(coalesce(bookmark.from_job, 0), changed);
    select j.id, j.hold into holder from sluice.job j
    where j.tenant = line_tenant and j.order_key = line_key and j.ended_as is null and j.has_turn and j.id >= from_job
    order by j.tenant, j.order_key, j.has_turn desc, j.id limit 1;
    select j.id, j.hold into first from sluice.job j
    where j.tenant = line_tenant and j.order_key = line_key and j.ended_as is null and not j.has_turn and j.id >= from_job
    order by j.tenant, j.order_key, j.has_turn desc, j.id limit 1;
    job_id := coalesce(holder.id, first.id);
    hold := case when holder.id is null then first.hold end;

    slow := clock_timestamp() - began > sluice.slow_search() / 4;
    if slow or from_job < bookmark.from_job then
        delete from sluice.line_bookmark b where b.ctid = bookmark.ctid;
        insert into sluice.line_bookmark (tenant, order_key, from_job)
        values (line_tenant, line_key, coalesce(least(holder.id, first.id), changed));
    end if;
end $$;

-- Of heads that were found from a bookmark, those that no job behind it can precede. The change that tells of such a job may
-- be on a later page, or have committed since this one was taken. It brings the pass back to the line of a head that is left out.
create function sluice.confirm_heads(ids bigint[]) returns bigint[]
language plpgsql as $$
declare
    untaken sluice.changed_order_key[] := array(
        select k from sluice.changed_order_key k where k.id >= (select sluice.first_change()) order by k.id limit sluice.page_size());
begin
    if cardinality(untaken) < sluice.page_size() then
        return array(select j.id from sluice.job j where j.id = any(ids)
                     except
                     select j.id from sluice.job j join unnest(untaken) k using (tenant, order_key)
                     where j.id = any(ids) and coalesce(k.job_id, 0) < j.id);
    end if;
    -- There are too many changes to read, so the lines are searched from their beginning.
    return array(select j.id from sluice.job j where j.id = any(ids) and j.id = (
        select e.id from sluice.job e where e.tenant = j.tenant and e.order_key = j.order_key and e.ended_as is null and not e.has_turn
        order by e.tenant, e.order_key, e.has_turn desc, e.id limit 1));
end $$;

-- A line that is still slow to search gets a new bookmark.
create function sluice.drop_old_bookmarks() returns void
language plpgsql as $$
begin
    delete from sluice.line_bookmark b where b.ctid = any(array(
        select o.ctid from sluice.line_bookmark o where o.tenant > '' and o.at < now() - interval '1 minute'
        limit 20 * sluice.page_size() for update skip locked));
end $$;

-- A change lies behind the bookmark only if its sequence was set back. The pass then begins from the beginning again.
create function sluice.drop_passed_bookmark() returns void
language plpgsql as $$
begin
    if exists (select from sluice.changed_order_key k where k.id < (select sluice.first_change())) then
        perform pg_advisory_xact_lock(1397511491, 1);
        delete from sluice.change_bookmark b where b.id > 0;
        perform sluice.wake('held', false);
    end if;
end $$;
