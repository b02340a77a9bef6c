-- An outage is the worker's, not the job's. Five misses in a row open the worker's breaker, and
-- an answer to an attempt that began after that closes it. In between, nodes leave its tickets unclaimed.
--
-- A node gives each time as an age, since only the database's clock counts.

create view sluice.stopped_worker as
select p.name, 'worker_paused' as cause from sluice.paused_worker p
union all
select b.worker, 'unavailable' from sluice.breaker b where b.waits_until > now();
comment on view sluice.stopped_worker is
    'Private: the workers that take no jobs, because they are paused or their breaker is open.';

create function sluice.ago(microseconds bigint) returns timestamptz
language sql stable
return statement_timestamp() - microseconds * interval '1 microsecond';

-- Keeps the outage that has just ended, and forgets a few that ended a week ago.
create function sluice.remember_outage(b sluice.breaker) returns void
language plpgsql as $$
begin
    insert into sluice.outage (ended_at, worker, began_at, last_error) values (clock_timestamp(), b.worker, b.down_since, b.last_error)
    on conflict do nothing;
    delete from sluice.outage o
    where o.ctid = any(array(select k.ctid from sluice.outage k where k.ended_at < now() - interval '7 days' limit 100 for update skip locked));
end $$;

create function sluice.save_breaker(b sluice.breaker, was sluice.breaker) returns void
language plpgsql as $$
begin
    update sluice.breaker k
    set (misses, missed_jobs, missed_tenants, missed_at, last_error, missed_late, answered_at, answered_tenant, steady_at,
         down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at, avoid_until)
      = (b.misses, b.missed_jobs, b.missed_tenants, b.missed_at, b.last_error, b.missed_late, b.answered_at, b.answered_tenant, b.steady_at,
         b.down_since, b.waits_until, b.probes, b.next_probe_at, b.prober, b.probe_job, b.probing_until, b.closed_at, b.avoid_until)
    where k.worker = b.worker;
    if b.down_since is distinct from was.down_since then
        perform sluice.wake('catalogue', false);
        perform sluice.remember_outage(was) where was.down_since is not null;
    end if;
end $$;

-- A breaker after an answer. One that a clock which was ahead has dated gives way to any.
create function sluice.after_answer(b sluice.breaker, answer jsonb) returns sluice.breaker
language plpgsql stable as $$
declare
    began timestamptz := sluice.ago((answer -> 'began')::bigint);
    ended timestamptz := sluice.ago((answer -> 'ended')::bigint);
begin
    if answer is null or b.missed_late and answer ? 'accepted' then
        return b;
    end if;
    if ended > b.answered_at is not false or b.answered_at > clock_timestamp() then
        b.answered_at := ended;
        b.answered_tenant := answer ->> 'tenant';
        b.steady_at := coalesce(sluice.ago((answer -> 'steady')::bigint), b.steady_at);
    end if;
    if b.missed_at > clock_timestamp() or coalesce(began > b.down_since, ended > b.missed_at) then
        if b.down_since is not null then
            b.closed_at := statement_timestamp();
            b.avoid_until := null;
        end if;
        select 0, '{}', '{}', 0, null, null, null, null, null, null
        into b.misses, b.missed_jobs, b.missed_tenants, b.probes, b.down_since, b.waits_until, b.next_probe_at, b.prober, b.probe_job, b.probing_until;
    end if;
    return b;
end $$;

create function sluice.record_answer(worker_name text, answer jsonb) returns void
language plpgsql
set enable_seqscan = off set jit = off as $$
declare
    b sluice.breaker;
begin
    select * into b from sluice.breaker k where k.worker = worker_name for no key update;
    perform sluice.save_breaker(sluice.after_answer(b, answer), b) where found;
end $$;

create function sluice.last_five(items anyarray, item anyelement) returns anyarray
language plpgsql immutable as $$
begin
    return (array_prepend(item, array_remove(items, item)))[:5];
end $$;

-- Records a miss, after any answer that came before it, and says what the job's decision needs to know.
--
-- The error is the job's own if the worker has answered since the job's last error, or has answered three
-- times since its first miss. One answer is too little to go on for good: it may be the last of a draining worker.
-- Nor do three count once a job that is under no such suspicion misses as well: the worker has gone down again.
create function sluice.record_miss(miss jsonb) returns jsonb
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_variable
declare
    job_id bigint := miss -> 'job';
    tenant text := miss ->> 'tenant';
    at     timestamptz := sluice.ago((miss -> 'ago')::bigint);
    first  timestamptz := (select j.missed_at from sluice.job j where j.id = job_id);
    was    sluice.breaker;
    b      sluice.breaker;
    probe  boolean;
begin
    insert into sluice.breaker (worker) values (miss ->> 'worker') on conflict do nothing;
    select * into was from sluice.breaker k where k.worker = miss ->> 'worker' for no key update;
    b := sluice.after_answer(was, miss -> 'answer');
    probe := b.probe_job is not distinct from job_id;

    -- One tenant's rate limit must not stop the tenants that the worker is answering.
    if (miss ? 'throttled' and b.down_since is null and b.answered_tenant <> tenant and b.answered_at > at - interval '1 minute') is not true then
        b.misses := least(b.misses + 1, 1000000);
        b.missed_jobs := sluice.last_five(b.missed_jobs, job_id);
        b.missed_tenants := sluice.last_five(b.missed_tenants, tenant);
        b.missed_at := at;
        b.missed_late := miss ? 'late';
        b.last_error := miss ->> 'error';
    end if;
    if b.down_since is null and b.misses >= 5 then
        b.down_since := clock_timestamp();
        b.waits_until := b.down_since + (miss -> 'wait')::bigint * interval '1 microsecond';
        b.next_probe_at := b.down_since + interval '1 second';
    elsif probe then
        b.probes := least(b.probes + 1, 4);
        b.next_probe_at := statement_timestamp() + least(2 ^ b.probes, 15) * interval '1 second';
        select null, null, null into b.prober, b.probe_job, b.probing_until;
    end if;
    perform sluice.save_breaker(b, was);

    return jsonb_build_object(
        'at', at, 'open', b.waits_until > now(), 'opened', b.down_since is not null and was.down_since is null,
        'lapsed', b.waits_until <= now(), 'waited', (extract(epoch from at - first) * 1e9)::bigint,
        'own', not probe and first is not null and b.answered_at <= clock_timestamp() and (
            b.answered_at > (select e.at from sluice.event e where e.job_id = job_id and e.type = 'errored' order by e.id desc limit 1)
            or b.steady_at > first
               and not exists (select from sluice.job j where j.id = any(b.missed_jobs) and b.steady_at > j.missed_at is not true)));
end $$;

-- Has routing pass a worker over for a period. Null says that it is sound again.
create function sluice.avoid(worker_name text, period interval) returns void
language plpgsql as $$
begin
    insert into sluice.breaker (worker, avoid_until)
    select worker_name, now() + period where exists (select from sluice.offer o where o.worker = worker_name)
    on conflict (worker) do update set avoid_until = excluded.avoid_until;
    perform sluice.wake('catalogue', false);
end $$;

-- Until when routing passes a worker over, at either level. One whose outage has outlasted its wait is on trial from then on.
create function sluice.cooling_until(b sluice.breaker) returns timestamptz
language sql stable
return case when b.waits_until > now() then b.next_probe_at else greatest(b.avoid_until, b.waits_until) end;

-- What a process must know of each worker that is paused, limited, avoided, missing or just back, or null if none is.
-- A limit that only a pull worker has declared is read if that is among the given ones.
create function sluice.worker_states(by_process integer, pull_workers text[]) returns jsonb
language plpgsql stable as $$
begin
    return (
        select jsonb_object_agg(n.name, jsonb_build_object(
            'paused', p.name is not null, 'open', b.waits_until > now(), 'missing', b.misses > 0,
            'probe', case when p.name is null then sluice.probe_state(b, by_process) end,
            'avoidFor', case when b.waits_until > now() then null
                             when b.avoid_until > now() + interval '1 minute' then 0 -- The clock has stepped back.
                             else (extract(epoch from sluice.cooling_until(b) - now()) * 1e9)::bigint end,
            'closedFor', case when b.closed_at <= now() then (extract(epoch from now() - b.closed_at) * 1e9)::bigint end,
            'room', sluice.worker_room(n.name, clock_timestamp())))
        from (select k.worker from sluice.breaker k where k.misses > 0 or k.avoid_until is not null or k.closed_at > now() - interval '15 seconds'
              union select w.name from sluice.paused_worker w
              union select x.name from sluice.process k, lateral (select * from sluice.declaration x where (x.declarer, x.kind) = (k.declarer, 'worker') offset 0) x
                    where k.pull_terms is null
              union select l.worker from sluice.declared_limit l where l.worker = any(pull_workers)) n (name)
        left join sluice.breaker b on b.worker = n.name
        left join sluice.paused_worker p on p.name = n.name);
end $$;
