-- Has locked jobs go on where they stopped, because of the replay of one of them or of an ancestor. Redone is for their history.
create function sluice.restart(ids bigint[], replayed bigint, redone jsonb default null) returns void
language plpgsql as $$
begin
    perform sluice.retrieve(ids);
    perform sluice.reopen_journal(j.id) from sluice.job j where j.id = any(ids) and j.attempts > 0;
    delete from sluice.start_deadline d
    where d.ctid = any(array(select (select s.ctid from sluice.start_deadline s where (s.start_by, s.job_id) = (j.start_by, j.id))
                             from sluice.job j where j.id = any(ids) and j.start_by is not null));
    with restarted as (
        update sluice.job j
        set state = 'held', hold = 'parents', ended_as = null, finished_at = null, reason = null, tried = null, handle = null,
            errors = 0, crashes = null, reported = false, due_at = greatest(j.run_at, clock_timestamp()),
            misses = j.attempts, missed_at = null, in_progress_since = null,
            start_by = case when j.start_by > clock_timestamp() then j.start_by end
        where j.id = any(ids)
        returning j.id, j.watched, j.tenant, j.order_key),
    in_line as (
        insert into sluice.changed_order_key (tenant, order_key, job_id)
        select r.tenant, r.order_key, min(r.id) from restarted r where r.order_key is not null group by 1, 2)
    insert into sluice.changed_parent (parent, replayed) select r.id, restart.replayed from restarted r where r.watched order by r.id;
    perform sluice.forget_faults(ids), sluice.watch_deadlines(ids), sluice.rejoin(ids), sluice.cascade_replay(ids, replayed);
    insert into sluice.event (job_id, type, reason, detail, actor)
    select id, 'replayed', case when id <> replayed then format('job %s was replayed', replayed) end, redone,
           case when id = replayed then sluice.actor() end
    from unnest(ids) id;
    perform sluice.proceed_if_met(ids);
end $$;

-- Those of some jobs that have faulted or were cancelled.
create function sluice.replayable(ids bigint[]) returns bigint[]
language plpgsql stable as $$
begin
    return array(select j.id from sluice.any_job j where j.id = any(ids) and j.state || '' in ('faulted', 'cancelled'));
end $$;

-- Has the release pass look again at a replayed job's broken dependencies. With more than a page of them, it is faulted at once.
create function sluice.renew_broken_links(job_id bigint) returns void
language plpgsql as $$
declare
    addresses tid[];
    parents   bigint[];
begin
    select array_agg(b.address), array_agg(b.parent) into addresses, parents
    from (select * from sluice.links_from(job_id, (select coalesce(j.met_to, 0) from sluice.job j where j.id = job_id)) l
          where l.status = 'broken' limit sluice.page_size() + 1) b;
    if cardinality(addresses) > sluice.page_size() then
        perform sluice.finish(array[job_id], 'faulted', format('dependency: job %s was %s', j.id, coalesce(j.ended_as, 'faulted')))
        from sluice.any_job j where j.id = parents[1];
    else
        update sluice.dependency d set status = 'new' where d.ctid = any(addresses);
    end if;
end $$;

-- The nearest descendants are revived here, so that the caller sees a small graph whole. The release pass revives the rest.
create function sluice.replay(job_id bigint, from_step text default null, afresh boolean default false) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    generation bigint[] := sluice.lock_jobs(sluice.replayable(array[job_id]), wait => true);
    room     integer := 2 * sluice.page_size();
    seen     integer;
    parents  bigint[];
    children bigint[];
begin
    if sluice.replayable(generation) = '{}' then
        return false;
    end if;
    perform sluice.retrieve(generation);
    perform sluice.restart(generation, job_id, sluice.redo(job_id, from_step, afresh));
    perform sluice.record_job_act('replay', job_id, jsonb_build_object('from_step', from_step, 'afresh', nullif(afresh, false)));
    perform sluice.renew_broken_links(job_id);
    while cardinality(generation) > 0 and room > 0 loop
        select count(*), array_agg(p.parent) filter (where p.broken), array_agg(p.child) filter (where p.broken)
        into seen, parents, children
        from (select d.parent, d.child, d.status = 'broken' and exists (select from sluice.any_job j where j.id = d.child offset 0) as broken
              from unnest(generation) g (id)
              cross join lateral (select * from sluice.dependency d where d.parent = g.id offset 0) d limit room) p;
        exit when children is null;
        room := room - greatest(seen, sluice.generation_cost());
        perform sluice.lock_jobs(children, wait => true);
        generation := (sluice.tell_children(parents, children, array_fill(job_id, array[cardinality(children)]))).revived;
    end loop;
    perform sluice.cascade_now(array[job_id]), sluice.wake('held', false);
    return true;
end $$;
comment on function sluice.replay is
    'Has a faulted or cancelled job go on where it stopped, with the jobs that ended on its account. `from_step` and `afresh` redo finished work. Returns whether it did.';
