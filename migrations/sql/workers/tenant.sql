-- A tenant's trouble is its own. Five misses in a row for one tenant hold its jobs for that worker, as a paused key
-- of the limiter. After the pause they go one at a time, as probes, and an answer to that tenant ends the hold.
--
-- Whoever changes a tenant's record has locked the worker's first, or waits for neither.

create view sluice.held_tenants as
select t.worker, t.tenant, t.held_since, t.next_probe_at, t.waits_until, t.last_error
from sluice.tenant_health t where t.held_since is not null;
comment on view sluice.held_tenants is
    'Each tenant whose jobs are held for a worker, after five misses in a row.';

-- A worker that has answered nobody since it held its only tenant, or several, is as good as down.
create view sluice.worker_outage as
select h.worker, h.down_since, h.last_error, h.next_probe_at, h.waits_until from sluice.health h where h.down_since is not null
union all
select h.worker, min(t.held_since), (array_agg(t.last_error order by t.missed_at desc))[1], min(t.next_probe_at), min(t.waits_until)
from sluice.health h join sluice.tenant_health t on t.worker = h.worker
where h.down_since is null and t.held_since is not null and h.answered_at > t.since is not true
group by h.worker having count(*) > 1 or bool_or(t.alone);
comment on view sluice.worker_outage is
    'Private: the workers that answer nobody.';

-- Whether a worker takes none of a tenant's jobs now, not even as a probe.
create function sluice.holds_tenant(worker_name text, tenant_name text) returns boolean
language plpgsql stable as $$
begin
    return (select s.free <= 0 from sluice.standing(sluice.tenants_of(worker_name), tenant_name, now()) s) is true;
end $$;

-- The tenants that routing keeps from a worker. Past the latest thousand, their jobs wait for it.
create function sluice.diverted_tenants(worker_name text) returns text[]
language plpgsql stable as $$
begin
    return array(
        select t.tenant from (select k.tenant from sluice.tenant_health k
                              where k.worker = worker_name and k.held_since is not null order by k.held_since desc limit 1000) t
        where sluice.holds_tenant(worker_name, t.tenant));
end $$;

-- Has a tenant's jobs wait for a worker until a time, and then go one at a time. Null lets them flow.
create function sluice.hold_tenant(t sluice.tenant_health, until timestamptz) returns void
language plpgsql as $$
begin
    perform sluice.put_rule(sluice.tenants_of(t.worker), t.tenant, 'key', case when until is not null then 1 end, null, null),
            sluice.pause_key(sluice.tenants_of(t.worker), t.tenant, until);
end $$;

-- Ends a tenant's run of misses, and its hold.
create function sluice.forget_tenant(t sluice.tenant_health) returns void
language plpgsql as $$
begin
    delete from sluice.tenant_health k where (k.worker, k.tenant) = (t.worker, t.tenant);
    perform sluice.hold_tenant(t, null) where t.held_since is not null;
end $$;

-- Forgets a page of the tenants that have had no miss for an hour, and of those whose last was dated by a clock that was ahead.
create function sluice.forget_tenants() returns void
language plpgsql as $$
begin
    perform sluice.forget_tenant(s.t) from (
        select t from sluice.tenant_health t where t.missed_at > sluice.horizon() limit sluice.page_size() for update skip locked) s;
    perform sluice.forget_tenant(s.t) from (
        select t from sluice.tenant_health t
        where t.missed_at < now() - interval '1 hour' and least(t.retry_at, t.waits_until) > now() - interval '1 minute' is not true
        limit sluice.page_size() for update skip locked) s;
end $$;

-- Takes in the latest answer to each of some tenants, and returns the worker's record after them.
-- When the hold of its only tenant ends, that was an outage, and load comes back in steps.
create function sluice.after_tenants_answers(h sluice.health, answers jsonb) returns sluice.health
language plpgsql as $$
declare
    t sluice.tenant_health;
begin
    for t in
        select k.* from jsonb_each(answers) a
        cross join lateral (select * from sluice.tenant_health k where (k.worker, k.tenant) = (h.worker, a.key) for update) k
        where not (k.missed_late and a.value ? 'accepted')
          and coalesce(sluice.ago((a.value -> 'began')::bigint) > k.held_since, sluice.ago((a.value -> 'ended')::bigint) > k.missed_at)
    loop
        perform sluice.forget_tenant(t);
        if t.alone and h.answered_at > t.since is not true then
            perform sluice.remember_outage(h.worker, t.held_since, t.last_error, t.tenant);
            h.closed_at := statement_timestamp();
        end if;
    end loop;
    return h;
end $$;

-- Whether a tenant's run may be the fault of its one job. That job then backs off by itself, and another is a probe at once.
create function sluice.may_be_the_job(t sluice.tenant_health, miss jsonb) returns boolean
language sql immutable
return t.only_job is not null and not miss ? 'personal';

-- Adds a miss to a tenant's run, and holds the tenant if it is the fifth and may_hold. A probe that misses
-- doubles the time to the next, and none goes before the latest time that a Retry-After has named.
create function sluice.count_tenants_miss(t sluice.tenant_health, miss jsonb, at timestamptz, began timestamptz, may_hold boolean, alone boolean)
returns sluice.tenant_health
language plpgsql as $$
declare
    was_next timestamptz := t.next_probe_at;
begin
    if t.worker is null then
        select miss ->> 'worker', miss ->> 'tenant', 0, miss -> 'job', 0, false into t.worker, t.tenant, t.misses, t.only_job, t.probes, t.alone;
    end if;
    t.misses := least(t.misses + 1, 5);
    t.only_job := case when t.only_job = (miss -> 'job')::bigint then t.only_job end;
    t.since := least(t.since, at);
    t.missed_at := at;
    t.missed_late := miss ? 'late';
    t.last_error := miss ->> 'error';
    t.retry_at := greatest(t.retry_at, at + (miss -> 'retry_after')::bigint * interval '1 microsecond');

    if t.held_since is null and t.misses = 5 and may_hold then
        t.held_since := clock_timestamp();
        t.next_probe_at := t.held_since + interval '1 second';
        t.alone := alone;
    elsif began > t.held_since then
        t.probes := least(t.probes + 1, 4);
        t.next_probe_at := statement_timestamp() + least(2 ^ t.probes, 15) * interval '1 second';
    end if;
    if t.held_since is not null then
        t.next_probe_at := greatest(t.next_probe_at, t.retry_at);
        t.waits_until := t.held_since + (miss -> 'wait')::bigint * interval '1 microsecond';
    end if;

    insert into sluice.tenant_health values (t.*) on conflict (worker, tenant) do update
    set (misses, only_job, since, missed_at, missed_late, last_error, retry_at, held_since, alone, waits_until, probes, next_probe_at)
      = (t.misses, t.only_job, t.since, t.missed_at, t.missed_late, t.last_error, t.retry_at, t.held_since, t.alone, t.waits_until, t.probes, t.next_probe_at);
    if t.waits_until <= now() then
        perform sluice.hold_tenant(t, null);
    elsif t.next_probe_at is distinct from was_next then
        perform sluice.hold_tenant(t, case when sluice.may_be_the_job(t, miss) then now() else least(t.next_probe_at, t.waits_until) end);
    end if;
    return t;
end $$;

-- Whether an operator has asked for a probe that is for the held tenants. While the breaker is open, it is for that.
create function sluice.tenant_probe_is_asked(h sluice.health) returns boolean
language plpgsql stable as $$
begin
    return h.waits_until > now() is not true and exists (select from sluice.probe_request r where r.worker = h.worker);
end $$;

-- Ends the pause of a page of a worker's held tenants, if that has been asked for.
create function sluice.probe_tenants(worker_name text) returns void
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    h      sluice.health;
    t      sluice.tenant_health;
    probed integer := 0;
begin
    select * into h from sluice.health k where k.worker = worker_name for no key update skip locked;
    if not sluice.tenant_probe_is_asked(h) then
        return;
    end if;
    for t in
        select * from sluice.tenant_health k where k.worker = worker_name and k.next_probe_at > now() and k.waits_until > now()
        limit sluice.page_size() for update skip locked
    loop
        update sluice.tenant_health k set next_probe_at = now(), retry_at = null where (k.worker, k.tenant) = (t.worker, t.tenant);
        perform sluice.hold_tenant(t, now());
        probed := probed + 1;
    end loop;
    delete from sluice.probe_request r
    where probed < sluice.page_size() and r.worker in (select q.worker from sluice.probe_request q where q.worker = worker_name for update skip locked);
end $$;
