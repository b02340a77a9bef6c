-- A cancel or a replay reaches children a page at a time, from the top down and oldest first. Each row of sluice.cascade
-- is what is left of one parent's children. A replay waits there for the cancel before it, so both end as if they had been whole.

-- Has a cancel go on to the children of some jobs. Without a root, each job is its own.
create function sluice.cascade_cancel(ids bigint[], root bigint default null, redone boolean default false) returns boolean
language plpgsql as $$
declare
    parents bigint[];
begin
    -- A spawn only shares its parent's lock, so an old snapshot can lack children and yet not fail to serialize.
    with added as (
        insert into sluice.cascade (parent, root, last_child, redone)
        select p.id, coalesce(cascade_cancel.root, p.id), p.last_child, cascade_cancel.redone
        from (select i as id, case when sluice.sees_latest() then (select max(c.child) from sluice.child c where c.parent = i)
                                   when (select j.attempts > 0 from sluice.any_job j where j.id = i) then pg_sequence_last_value('sluice.job_id_seq') end as last_child
              from unnest(ids) i offset 0) p
        where p.last_child is not null order by p.id
        returning parent)
    select array_agg(a.parent) into parents from added a;
    if parents is not null then
        delete from sluice.cascade k where k.parent = any(parents) and k.groups is not null;
        perform sluice.wake('held', false);
    end if;
    return parents is not null;
end $$;

-- Has a replay go on to the children in the unfinished groups of some jobs.
create function sluice.cascade_replay(ids bigint[], root bigint) returns void
language plpgsql as $$
begin
    insert into sluice.cascade (parent, root, last_child, groups)
    select i, cascade_replay.root, c.last_child, g.names from unnest(ids) i
    cross join lateral (select max(c.child) as last_child from sluice.child c where c.parent = i) c
    cross join lateral (select array_agg(s.name) as names from sluice.step s
                        where c.last_child is not null and s.job_id = i and s.journal = sluice.journal_of(i)
                          and s.kind = 'children' and s.finished_at is null) g
    where g.names is not null order by i;
end $$;

-- The children of groups that a replay is to spawn anew, which would run beside their doubles. One with a key gets none.
create function sluice.doubled_children(job bigint, number integer, names text[]) returns setof bigint
language plpgsql stable as $$
begin
    return query
    select c.child from sluice.child c
    where c.parent = job and c.journal = number and c.step = any(names)
      and exists (select from sluice.any_job j where j.id = c.child and j.key is null offset 0);
end $$;

-- How many jobs, at any depth, cascade_redo would cancel.
create function sluice.count_redo_cancels(job bigint, number integer, names text[]) returns bigint
language plpgsql stable as $$
begin
    return (
        with recursive tree (id) as (
            select d.id from sluice.doubled_children(job, number, names) d (id)
            where exists (select from sluice.own_child c where c.child = d.id and c.parent = job and not c.detached offset 0)
            union
            select c.child from tree t cross join lateral (select o.child from sluice.own_child o where o.parent = t.id and not o.detached offset 0) c)
        select count(*) from tree t
        where (select sluice.can_cancel(j.id, j.state, j.reported, j.yielded = j.attempts, j.yielded_as) from sluice.any_job j where j.id = t.id));
end $$;

-- Has a cancel go to the children that a replay would double.
create function sluice.cascade_redo(job bigint, number integer, names text[]) returns void
language plpgsql as $$
begin
    insert into sluice.cascade (parent, root, last_child, locked, redone)
    select job, job, max(p.child), array_agg(p.child), true
    from (select d.child, (row_number() over (order by d.child) - 1) / sluice.page_size() as page
          from sluice.doubled_children(job, number, names) d (child)) p
    group by p.page order by p.page;
end $$;

-- Revives those of a group's new children that their keys have found in an earlier journal of the job.
create function sluice.cascade_respawn(s sluice.step, ids bigint[]) returns void
language plpgsql as $$
begin
    insert into sluice.cascade (parent, root, last_child, groups, locked)
    select s.job_id, s.job_id, max(i), array[s.name], array_agg(i) from unnest(ids) i
    where exists (select from sluice.child c where c.child = i and c.parent = s.job_id and c.journal <> s.journal offset 0)
    having count(*) > 0;
    if found then
        perform sluice.wake('held', false);
    end if;
end $$;

-- Whether each statement of this transaction sees all that has committed before it.
create function sluice.sees_latest() returns boolean
language sql stable
return current_setting('transaction_isolation') not in ('repeatable read', 'serializable');

-- Whether a replay has yet to reach some of a job's children, which its join must not take for final.
create function sluice.is_reviving(job bigint) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.cascade k where k.parent = job and k.groups is not null);
end $$;

-- Whether the cancel of a job's parent is on its way to it.
create function sluice.awaits_cancel(job bigint) returns boolean
language plpgsql stable as $$
begin
    return exists (
        select from sluice.own_child c
        where c.child = job and not c.detached and exists (
            select from sluice.cascade k
            where k.parent = c.parent and k.groups is null and coalesce(job = any(k.locked), job > k.after_child and job <= k.last_child) offset 0));
end $$;

-- Cancels those of a page of children that are open, and goes on below all of them. Returns those that someone else has locked.
create function sluice.cancel_page(k sluice.cascade, page bigint[]) returns bigint[]
language plpgsql as $$
declare
    bound  bigint[] := array(select i from unnest(page) i
                             where exists (select from sluice.own_child c where c.child = i and c.parent = k.parent and not c.detached offset 0));
    open   bigint[] := sluice.cancellable(bound);
    free   bigint[] := sluice.lock_jobs(open, wait => false);
    locked bigint[] := array(select unnest(open) except select unnest(free));
begin
    free := sluice.cancellable(free);
    perform sluice.stop(free, format('parent: stopped by the %s of job %s', case when k.redone then 'replay' else 'cancel' end, k.root))
    where free <> '{}';
    perform sluice.cascade_cancel(array(select unnest(bound) except select unnest(locked)), k.root, k.redone);
    return locked;
end $$;

-- Revives those of a page of children that faulted or were cancelled, and goes on below them and below those
-- that succeeded. Returns those that someone else has locked.
create function sluice.revive_page(k sluice.cascade, page bigint[]) returns bigint[]
language plpgsql as $$
declare
    number integer := sluice.journal_of(k.parent);
    listed bigint[] := array(select i from unnest(page) i where exists (
                           select from sluice.child c where c.child = i and c.parent = k.parent and c.journal = number and c.step = any(k.groups) offset 0));
    ended  bigint[] := sluice.replayable(listed);
    free   bigint[] := sluice.lock_jobs(ended, wait => false);
begin
    free := array(select unnest(sluice.replayable(free)) order by 1);
    if free <> '{}' then
        perform sluice.retrieve(free);
        -- A child that runs after its siblings, however they end, must not go by the ends that are being undone.
        with waiting as (update sluice.job j set met_to = null where j.id = any(free) and j.after_ended and j.has_parents returning j.id)
        update sluice.dependency d set status = 'new'
        where d.ctid = any(array(
            select (select l.ctid from sluice.dependency l
                    where l.child = w.id and (select p.state from sluice.any_job p where p.id = l.parent) <> 'succeeded' order by l.parent desc limit 1)
            from waiting w));
        perform sluice.restart(free, k.root);
        perform sluice.renew_broken_links(j.id) from sluice.job j where j.id = any(free) and j.has_parents;
    end if;
    perform sluice.cascade_replay(array(
        select j.id from sluice.any_job j
        where j.id = any(listed) and j.state || '' = 'succeeded' and exists (select from sluice.own_child c where c.child = j.id and c.parent = k.parent offset 0)), k.root);
    return array(select unnest(ended) except select unnest(free));
end $$;

-- Does up to reach children of a row that has been taken out, and puts what is left at the back of the line.
-- Returns how many it looked at, and whether it got on.
create function sluice.advance_cascade(k sluice.cascade, reach integer, out seen integer, out moved boolean)
language plpgsql as $$
declare
    state text;
    page  bigint[];
    held  bigint[];
begin
    seen := 0;
    moved := true;
    if k.groups is not null then
        -- The lock keeps a new cancel from passing this page.
        state := coalesce((select j.state from sluice.job j where j.id = k.parent for share skip locked),
                          (select h.state from sluice.history h where h.id = k.parent for share skip locked));
        if state = 'cancelled' or not exists (select from sluice.any_job j where j.id = k.parent) then
            return;
        elsif state is null or exists (select from sluice.cascade c where c.parent = k.parent and c.groups is null) then
            insert into sluice.cascade (parent, root, after_child, last_child, groups, locked)
            values (k.parent, k.root, k.after_child, k.last_child, k.groups, k.locked);
            moved := false;
            return;
        end if;
    end if;

    page := coalesce(k.locked, array(
        select c.child from sluice.child c where c.parent = k.parent and c.child > k.after_child and c.child <= k.last_child order by c.child limit reach));
    seen := cardinality(page);
    if k.locked is null and page[reach] < k.last_child then
        insert into sluice.cascade (parent, root, after_child, last_child, groups, redone)
        values (k.parent, k.root, page[reach], k.last_child, k.groups, k.redone);
    end if;
    held := case when k.groups is null then sluice.cancel_page(k, page) else sluice.revive_page(k, page) end;
    if held <> '{}' then
        insert into sluice.cascade (parent, root, last_child, groups, locked, redone) values (k.parent, k.root, k.last_child, k.groups, held, k.redone);
        moved := k.locked is null or cardinality(held) < seen;
    end if;
end $$;

-- Gives rows their turns until it has looked at about room children: the rows of some roots from an id on, or else all.
-- It ends early when it comes round to a row that could not get on.
create function sluice.run_cascades(inout room integer, roots bigint[], first bigint, out moved integer)
language plpgsql as $$
declare
    k     sluice.cascade;
    turn  record;
    stuck bigint;
begin
    moved := 0;
    while room > 0 loop
        delete from sluice.cascade c
        where c.ctid = (select n.ctid from sluice.cascade n
                        where n.id >= first and n.id < coalesce(stuck, 9223372036854775807) and (roots is null or n.root = any(roots))
                        order by n.id limit 1 for update skip locked)
        returning c.* into k;
        exit when not found;
        first := k.id;
        turn := sluice.advance_cascade(k, least(room, sluice.page_size()));
        room := room - greatest(turn.seen, sluice.generation_cost());
        moved := moved + turn.moved::integer;
        stuck := case when not turn.moved then coalesce(stuck, (select max(n.id) from sluice.cascade n where n.parent = k.parent)) end;
    end loop;
end $$;

-- Does the first pages in the transaction of the cancel or replay itself, so that a small tree changes at once.
-- However many calls a transaction makes, they share one allowance. The release pass does the rest.
create function sluice.cascade_now(roots bigint[]) returns void
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    most  constant integer := 4 * sluice.page_size();
    first bigint := (select min(k.id) from (select c.id from sluice.cascade c where c.parent = any(roots) offset 0) k);
    room  integer := least(most, coalesce(nullif(current_setting('sluice.cascade_room', true), '')::integer, most));
begin
    if first is not null and sluice.sees_latest() then
        perform set_config('sluice.cascade_room', r.room::text, true) from sluice.run_cascades(room, roots, first) r;
    end if;
end $$;
