-- When the database's clock steps back, whatever waits for a stored time would wait for the whole step. A record of
-- something that has happened then lies ahead of the clock. It is dated anew, and the waits that count from it move with it.

-- Nothing that has happened is later than this. It is read after the row, so a call that was held up takes nothing
-- that was written meanwhile for a step. A step within the margin is waited out.
create function sluice.horizon() returns timestamptz
language sql
return clock_timestamp() + interval '5 seconds';

-- Dates locked jobs anew, if they or their tickets were written beyond the horizon. A time
-- that was asked for, as run_at or by a sleep, stays as it is.
create function sluice.redate_jobs(ids bigint[]) returns integer
language plpgsql as $$
declare
    moment  timestamptz := clock_timestamp();
    waiting bigint[];
    redated integer;
begin
    with moved as (
        update sluice.job j
        set created_at = least(j.created_at, moment),
            started_at = case when j.started_at > moment then moment else j.started_at end,
            missed_at = case when j.missed_at > moment then moment else j.missed_at end,
            in_progress_since = case when j.in_progress_since > moment then moment else j.in_progress_since end,
            run_at = case when j.run_at <= j.created_at and j.schedule is null then least(j.run_at, moment) else j.run_at end,
            due_at = case when j.due_at = j.run_at and j.run_at > j.created_at and j.attempts = 0 and j.debounce_key is null then j.due_at
                          when j.due_at <= w.written then least(j.due_at, moment)
                          when j.yielded = j.attempts and j.yielded_as <> 'result' then j.due_at
                          else moment + (j.due_at - w.written) end
        from (select k.id, greatest(k.created_at, k.started_at, (select t.created_at from sluice.tickets t where t.id = k.ticket)) as written
              from sluice.job k where k.id = any(ids) offset 0) w
        where j.id = any(ids) and j.id = w.id and w.written > sluice.horizon()
        returning j.id, j.state)
    select coalesce(array_agg(m.id) filter (where m.state in ('queued', 'awaiting')), '{}'), count(*) into waiting, redated from moved m;
    perform sluice.issue(waiting);
    return redated;
end $$;

-- Does the same for leases, heartbeats, outages and rates, and says whether more may be left. The jobs are sluice.repair's.
create function sluice.follow_clock() returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    horizon timestamptz := sluice.horizon(); -- An index needs a bound that stands still.
    unheard bigint[];
begin
    update sluice.uptime u set since = now() where u.one and u.since > sluice.horizon();
    update sluice.process p
    set started_at = least(p.started_at, now()), renewed_at = least(p.renewed_at, now()), steady_since = least(p.steady_since, now()), unlocked_at = null
    where p.id = any(array(select q.id from sluice.process q
                           where q.id > 0 and greatest(q.started_at, q.renewed_at, q.steady_since, q.unlocked_at) > sluice.horizon()
                           for no key update skip locked));
    update sluice.health h
    set down_since = now(), waits_until = h.waits_until - (h.down_since - now()), next_probe_at = now(), missed_at = least(h.missed_at, now())
    where h.worker = any(array(select k.worker from sluice.health k where k.worker > '' and k.down_since > sluice.horizon() for no key update skip locked));
    perform sluice.forget_tenants();

    perform sluice.redate_limits();

    unheard := array(select a.ticket from sluice.pulled_attempt a
                     where a.check_at > horizon and greatest(a.heard_at, a.check_at - a.heartbeat) > sluice.horizon()
                     limit sluice.page_size() for update skip locked);
    update sluice.pulled_attempt a set heard_at = least(a.heard_at, now()), check_at = now() where a.ticket = any(unheard);
    return cardinality(unheard) = sluice.page_size();
end $$;
