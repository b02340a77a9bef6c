-- A slot of a schedule with succeed_within gets a row in sluice.watched_slot as it passes, with or without a job.
-- When its time is up, the row goes if the job has succeeded. Otherwise it is raised, once, and stays.

-- Watches the slots that are overdue and cannot pass: their condition gives no answer, their job is refused, or they are a paused one-shot's.
create function sluice.watch_held_slots() returns void
language plpgsql as $$
begin
    insert into sluice.watched_slot (schedule_id, slot, due_at, cause)
    select t.id, t.next_fire_at, t.next_fire_at + t.succeed_within, case when t.paused then 'paused' else 'held' end
    from sluice.timetable t
    where t.succeed_within is not null and t.state = 'active' and not t.retired and t.next_fire_at < now() and t.next_fire_at + t.succeed_within <= now()
      and (t.condition is not null or t.retry_at is not null or t.paused and t.at is not null)
      and not exists (select from sluice.watched_slot w where (w.schedule_id, w.slot) = (t.id, t.next_fire_at) offset 0)
    limit sluice.page_size() for key share skip locked
    on conflict do nothing;
end $$;

-- Judges a page of the slots whose time is up, and returns whether there may be more.
create function sluice.judge_slots() returns boolean
language plpgsql set enable_seqscan = off set jit = off set timezone = 'UTC' as $$
declare
    w      record;
    seen   integer := 0;
    raised bigint[] := '{}';
begin
    perform sluice.watch_held_slots();
    if not exists (select from sluice.watched_slot o where o.raised_at is null and o.due_at <= now()) then
        return false;
    end if;
    for w in
        select d.*, t.name, t.tenant, t.on_miss, j.state, j.finished_at
        from (select * from sluice.watched_slot o where o.raised_at is null and o.due_at <= now()
              order by o.due_at limit sluice.page_size() for update skip locked) d
        cross join lateral (select t.name, t.tenant, t.on_miss from sluice.timetable t where t.id = d.schedule_id offset 0) t
        left join lateral (select j.state, j.finished_at from sluice.any_job j where j.id = d.job_id limit 1) j on true
    loop
        seen := seen + 1;
        if w.state = 'succeeded' and w.finished_at <= w.due_at then
            delete from sluice.watched_slot o where (o.schedule_id, o.slot) = (w.schedule_id, w.slot);
            continue;
        end if;
        update sluice.watched_slot o set raised_at = now() where (o.schedule_id, o.slot) = (w.schedule_id, w.slot);
        raised := raised || w.schedule_id;
        perform sluice.enqueue(w.on_miss, jsonb_build_object(
            'schedule', w.name, 'tenant', w.tenant, 'slot', w.slot, 'job_id', w.job_id,
            'cause', case when w.state = 'succeeded' then 'late' else coalesce(w.state, w.cause) end), w.tenant)
        where w.on_miss is not null;
    end loop;
    -- A schedule keeps its latest 1,000.
    delete from sluice.watched_slot o where o.ctid = any(array(
        select k.ctid from (select distinct unnest(raised)) s (id), lateral (
            select k.ctid from sluice.watched_slot k
            where k.schedule_id = s.id and k.raised_at is not null
              and k.slot <= (select l.slot from sluice.watched_slot l where l.schedule_id = s.id and l.raised_at is not null order by l.slot desc offset 1000 limit 1)
            for update skip locked) k));
    return seen = sluice.page_size();
end $$;

-- Keeps what a watch needs to know of jobs that are about to be deleted.
create function sluice.unwatch_jobs(ids bigint[]) returns void
language plpgsql as $$
begin
    delete from sluice.watched_slot w
    where w.job_id = any(ids)
      and (w.raised_at is not null or exists (select from sluice.history h where h.id = w.job_id and h.state = 'succeeded' and h.finished_at <= w.due_at offset 0));
    update sluice.watched_slot w
    set job_id = null, cause = (select case when h.state = 'succeeded' then 'late' else h.state end from sluice.history h where h.id = w.job_id)
    where w.job_id = any(ids);
end $$;

-- Deletes a page of the missed and late slots that have been listed for as long as a faulted job is kept, and returns whether there may be more.
create function sluice.purge_slots() returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    page    constant integer := 4 * sluice.page_size();
    cutoff  constant timestamptz := now() - (select max(p.value::bigint) * interval '1 microsecond' from jsonb_each(sluice.retention_periods('faulted')) p);
    gaps    constant bigint[] := array(select g.id from sluice.gap g where g.recorded_at < cutoff limit page for update skip locked);
    timings constant bigint[] := array(select f.id from sluice.former_timing f where f.ended_at < cutoff limit page for update skip locked);
    watches constant tid[] := array(
        select w.ctid from sluice.watched_slot w
        where w.raised_at < cutoff and w.slot is distinct from (select t.next_fire_at from sluice.timetable t where t.id = w.schedule_id)
        limit page for update skip locked);
begin
    delete from sluice.gap g where g.id = any(gaps);
    delete from sluice.former_timing f where f.id = any(timings);
    delete from sluice.watched_slot w where w.ctid = any(watches);
    return page in (cardinality(gaps), cardinality(timings), cardinality(watches));
end $$;
