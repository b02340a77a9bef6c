-- An outage is the worker's, not the job's. Five misses in a row open the worker's breaker, and
-- an answer to an attempt that began after that closes it. In between, nodes leave its tickets unclaimed.
-- Misses that are only one tenant's hold that tenant instead: see tenant.sql.
--
-- A node gives each time as an age, since only the database's clock counts.

create function sluice.ago(microseconds bigint) returns timestamptz
language sql stable
return statement_timestamp() - microseconds * interval '1 microsecond';

-- Keeps the outage that has just ended, and forgets a few that ended a week ago.
create function sluice.remember_outage(worker_name text, began timestamptz, error text, tenant_name text) returns void
language plpgsql as $$
begin
    insert into sluice.outage (ended_at, worker, began_at, last_error, erred_for) values (clock_timestamp(), worker_name, began, error, tenant_name)
    on conflict do nothing;
    delete from sluice.outage o
    where o.ctid = any(array(select k.ctid from sluice.outage k where k.ended_at < now() - interval '7 days' limit 100 for update skip locked));
end $$;

create function sluice.save_health(h sluice.health, was sluice.health) returns void
language plpgsql as $$
begin
    update sluice.health k
    set (misses, missed_jobs, missed_at, last_error, erred_for, missed_late, answered_at, steady_at,
         down_since, waits_until, probes, next_probe_at, prober, probe_job, probing_until, closed_at, avoid_until)
      = (h.misses, h.missed_jobs, h.missed_at, h.last_error, h.erred_for, h.missed_late, h.answered_at, h.steady_at,
         h.down_since, h.waits_until, h.probes, h.next_probe_at, h.prober, h.probe_job, h.probing_until, h.closed_at, h.avoid_until)
    where k.worker = h.worker;
    if h.down_since is distinct from was.down_since then
        perform sluice.wake('catalogue', false);
        perform sluice.remember_outage(was.worker, was.down_since, was.last_error, was.erred_for) where was.down_since is not null;
    end if;
end $$;

-- A worker's record after an answer. One that a clock which was ahead has dated gives way to any.
create function sluice.after_answer(h sluice.health, answer jsonb) returns sluice.health
language plpgsql as $$
declare
    began timestamptz := sluice.ago((answer -> 'began')::bigint);
    ended timestamptz := sluice.ago((answer -> 'ended')::bigint);
begin
    h := sluice.after_tenants_answers(h, answer -> 'tenants');
    if answer is null or h.missed_late and answer ? 'accepted' then
        return h;
    end if;
    if ended > h.answered_at is not false or h.answered_at > clock_timestamp() then
        h.answered_at := ended;
        h.steady_at := coalesce(sluice.ago((answer -> 'steady')::bigint), h.steady_at);
    end if;
    if h.missed_at > clock_timestamp() or coalesce(began > h.down_since, ended > h.missed_at) then
        if h.down_since is not null then
            h.closed_at := statement_timestamp();
            h.avoid_until := null;
        end if;
        select 0, '{}', 0, null, null, null, null, null, null
        into h.misses, h.missed_jobs, h.probes, h.down_since, h.waits_until, h.next_probe_at, h.prober, h.probe_job, h.probing_until;
    end if;
    return h;
end $$;

create function sluice.record_answer(worker_name text, answer jsonb) returns void
language plpgsql
set enable_seqscan = off set jit = off as $$
declare
    h sluice.health;
begin
    select * into h from sluice.health k where k.worker = worker_name for no key update;
    perform sluice.save_health(sluice.after_answer(h, answer), h) where found;
end $$;

-- How many tenants the last five jobs to miss belong to.
create function sluice.tenants_in_run(h sluice.health) returns bigint
language plpgsql stable as $$
begin
    return (select count(distinct j.tenant) from sluice.any_job j where j.id = any(h.missed_jobs));
end $$;

-- How many tenants beside one have missed since the worker last answered, up to most.
create function sluice.others_missing(h sluice.health, tenant_name text, most integer) returns bigint
language plpgsql stable as $$
begin
    return (select count(*) from (
        select from sluice.tenant_health t where t.missed_at > h.answered_at and t.worker = h.worker and t.tenant <> tenant_name
        order by t.missed_at limit most) t);
end $$;

-- Whether a job's own timeout is shorter than that of its terms.
create function sluice.is_hasty(timeout interval, terms integer) returns boolean
language plpgsql stable as $$
begin
    return timeout < (select (t.spec -> 'timeout')::bigint / 1000 * interval '1 microsecond' from sluice.terms t where t.id = is_hasty.terms);
end $$;

-- Records a miss, after any answer that came before it, and says what the job's decision needs to know.
--
-- Every miss counts for its tenant. It counts for the worker too, unless it is personal, which is a refusal of the
-- tenant's credentials or quota, or the tenant is held, or a caller that is confined to some of the worker's tenants had the attempt.
-- Five open the breaker, unless they are all one tenant's and the worker is shared with others.
--
-- A tenant is left over if it has had no answer since before the breaker closed. It begins no run, or a few such would
-- open the breaker again and again until they are held. But if many tenants miss, the worker has gone down again.
--
-- The error is the job's own if the worker has answered since the job's last error, or has answered three
-- times since its first miss. One answer is too little to go on for good: it may be the last of a draining worker.
-- Nor do three count once a job that is under no such suspicion misses as well: the worker has gone down again.
-- Answers to other tenants show nothing while several of this tenant's jobs miss, or while it is left over and others miss too.
--
-- An attempt that hung is a miss too, unless its job had a shorter timeout than the worker asks for, or
-- it belongs to an outage that is over. A miss that was shed is none: the worker was answering others.
create function sluice.record_miss(miss jsonb) returns jsonb
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_variable
declare
    many     constant integer := 25;
    job_id   bigint := miss -> 'job';
    tenant   text := miss ->> 'tenant';
    at       timestamptz := sluice.ago((miss -> 'ago')::bigint);
    confined boolean := miss ? 'confined' and exists (select from sluice.offer o where o.worker = miss ->> 'worker' and o.tenants <> array[tenant]);
    shared   boolean := miss ? 'shared' or confined;
    counts   boolean := not miss ? 'shed';
    first    timestamptz;
    began    timestamptz;
    hasty    boolean;
    probe    boolean;
    was      sluice.health;
    h        sluice.health;
    t        sluice.tenant_health;
    was_held boolean;
    -- For a tenant that is left over, how many others miss too.
    others   bigint := 0;
    left_out boolean := false;
begin
    insert into sluice.health (worker) values (miss ->> 'worker') on conflict do nothing;
    select * into was from sluice.health k where k.worker = miss ->> 'worker' for no key update;
    h := sluice.after_answer(was, miss -> 'answer');
    select * into t from sluice.tenant_health k where (k.worker, k.tenant) = (h.worker, tenant) for update;
    select j.missed_at, j.started_at, miss ? 'hung' and sluice.is_hasty(j.timeout, j.terms) into first, began, hasty from sluice.any_job j where j.id = job_id;
    probe := h.probe_job is not distinct from job_id;
    was_held := t.held_since is not null;
    if h.closed_at between t.since and clock_timestamp() then
        others := sluice.others_missing(h, tenant, many);
        left_out := h.misses = 0 and others < many;
    end if;
    if miss ? 'hung' then
        counts := (hasty or began < h.closed_at and h.closed_at <= clock_timestamp()) is not true;
    end if;

    if counts and (h.down_since is not null or not (miss ? 'personal' or was_held or left_out)) and not confined then
        h.misses := least(h.misses + 1, 1000000);
        h.missed_jobs := (job_id || array_remove(h.missed_jobs, job_id))[:5];
        h.missed_at := at;
        h.missed_late := miss ? 'late';
        h.last_error := miss ->> 'error';
        h.erred_for := miss ->> 'tenant';
    end if;
    if h.down_since is null and h.misses >= 5 and shared and sluice.tenants_in_run(h) = 1 then
        select 0, '{}' into h.misses, h.missed_jobs;
    elsif h.down_since is null and h.misses >= 5 then
        h.down_since := clock_timestamp();
        h.waits_until := h.down_since + (miss -> 'wait')::bigint * interval '1 microsecond';
        h.next_probe_at := h.down_since + interval '1 second';
    elsif probe then
        h.probes := case when hasty then 0 else least(h.probes + 1, 4) end;
        h.next_probe_at := statement_timestamp() + least(2 ^ h.probes, 15) * interval '1 second';
        select null, null, null into h.prober, h.probe_job, h.probing_until;
    end if;
    if counts then
        t := sluice.count_tenants_miss(t, miss, at, began, may_hold => h.down_since is null, alone => not shared);
    end if;
    perform sluice.save_health(h, was);

    return jsonb_build_object(
        'at', at, 'open', h.waits_until > now(), 'opened', h.down_since is not null and was.down_since is null,
        'held', t.waits_until > now() and not sluice.may_be_the_job(t, miss), 'newlyHeld', t.held_since is not null and not was_held,
        'lapsed', least(h.waits_until, t.waits_until) <= now(), 'waited', (extract(epoch from at - first) * 1e9)::bigint,
        'probed', miss ? 'hung' and (began > was.down_since and h.down_since is not null or began > t.held_since or exists (
            select from sluice.outage o where o.ended_at > began and o.worker = h.worker and o.began_at < began)),
        'own', not probe and others = 0 and first is not null and h.answered_at <= clock_timestamp()
            and (t.worker is null or t.only_job = job_id or t.held_since is null and t.since > first) and (
            h.answered_at > (select e.at from sluice.event e where e.job_id = job_id and e.type = 'errored' order by e.id desc limit 1)
            or h.steady_at > first
               and not exists (select from sluice.any_job j where j.id = any(h.missed_jobs) and h.steady_at > j.missed_at is not true)));
end $$;
