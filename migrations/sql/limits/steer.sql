create function sluice.check_limit(limit_name text, limit_key text) returns void
language plpgsql stable as $$
begin
    perform sluice.check_name('the limit''s name', limit_name), sluice.check_name('the limit''s key', coalesce(nullif(limit_key, ''), 'none'), 255);
    if starts_with(limit_name, 'sluice:') then
        raise invalid_parameter_value using message = format(
            'the limit %s is Sluice''s own: change it in the configuration of its capability or worker, or pause that', to_json(limit_name));
    end if;
end $$;

-- Reads a rate such as 100/s or 5/1m30s. An empty one is no bound.
create function sluice.read_rate(rate text, out starts integer, out period interval)
language plpgsql stable as $$
declare
    part  constant text := '(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)';
    parts text[] := regexp_match(lower(regexp_replace(rate, '\s', '', 'g')), '^(\d{1,10})/(.+)$');
    span  text := regexp_replace(parts[2], '^(?=[a-z])', '1');
begin
    if rate is null or btrim(rate) = '' then
        starts := case when rate is not null then 0 end;
        return;
    end if;
    if span ~ ('^(' || part || '){1,5}$') and parts[1]::bigint between 1 and 1000000000 then
        select parts[1], sum(m[1]::numeric * ('{"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}'::jsonb -> m[2])::numeric) * interval '1 second'
        into starts, period from regexp_matches(span, part, 'g') m
        having max(m[1]::numeric) <= 100000000;
    end if;
    if period between interval '1 millisecond' and interval '366 days' is not true then
        raise invalid_parameter_value using message = format(
            'the rate is %s: write 1 to 1000000000 starts in a period of 1ms to 366d, such as 100/s or 5/10m', to_json(left(rate, 50)));
    end if;
end $$;

create function sluice.set_limit(name text, key text default null, concurrency integer default null, rate text default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.check_limit(name, key);
    if concurrency < 0 then
        raise invalid_parameter_value using message = format('concurrency is %s: use 1 or more, or 0 for no bound', concurrency);
    end if;
    perform sluice.put_rule(name, key, case when key is null then 'set' else 'key' end, concurrency, r.starts, r.period) from sluice.read_rate(rate) r;
    perform sluice.record_act('set_limit', 'limit', name, null, jsonb_strip_nulls(jsonb_build_object('key', key, 'concurrency', concurrency, 'rate', rate)));
end $$;
comment on function sluice.set_limit is
    'Sets a limit for one key, or for each that has no setting of its own, in place of what nodes declare. 0 is no bound. With both bounds null, removes the setting.';

create function sluice.pause_limit(name text, key text, until timestamptz) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.check_limit(name, key);
    if key is null then
        raise invalid_parameter_value using message = 'the key is null: name the key to pause, which is '''' for jobs that give none';
    end if;
    if sluice.pause_key(name, key, until) then
        perform sluice.record_act(case when until > now() then 'pause_limit' else 'resume_limit' end, 'limit', name, null,
                                  jsonb_strip_nulls(jsonb_build_object('key', key, 'until', until)));
    end if;
end $$;
comment on function sluice.pause_limit is
    'Starts no job under one key of a limit until a time. Null, or a time that is past, resumes the key.';

-- Records what an attempt has truly cost, and pauses the keys of one of its limits. It does no harm to repeat it.
-- What was not used comes back from the time of the start, and so leaves the window with it. What was used beyond counts from now.
create function sluice.record_use(job_id bigint, attempt integer, used jsonb, pause_name text, pause interval) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    j record;
begin
    -- A total that is known already waits for no lock.
    perform sluice.lock_jobs(array[k.id], wait => true) from sluice.any_job k
    where k.id = job_id and k.attempts = attempt and k.limits is not null
      and (pause_name is not null
           or exists (select from jsonb_to_recordset(k.holding) h (name text, spent bigint) where (used ->> h.name)::bigint <> h.spent));
    if not found then
        return;
    end if;
    select k.holding, k.started_at into j from sluice.any_job k where k.id = job_id and k.attempts = attempt;
    with held as (
        select h.name, h.key, h.cost, h.spent, coalesce(case when h.spent is not null then (used ->> h.name)::bigint end, h.spent) as truly
        from jsonb_to_recordset(j.holding) h (name text, key text, cost integer, spent bigint)),
    changed as (
        insert into sluice.limit_change (name, key, spent, spent_at)
        select h.name, h.key, greatest(h.truly, 0) - h.spent, case when h.truly < h.spent then j.started_at else clock_timestamp() end
        from held h where h.truly <> h.spent and not starts_with(h.name, 'sluice:') returning 1),
    settled as (
        select jsonb_agg(jsonb_build_object('name', h.name, 'key', h.key, 'cost', h.cost, 'spent', case when h.truly < 0 then 0 else h.truly end)) as holding
        from held h having exists (select from changed)),
    live as (update sluice.job k set holding = s.holding from settled s where k.id = job_id)
    update sluice.history k set holding = s.holding from settled s where k.id = job_id;

    perform sluice.pause_key(h.name, h.key, clock_timestamp() + pause, may_shorten => false)
    from jsonb_to_recordset(j.holding) h (name text, key text)
    where h.name = pause_name and pause > '0' and not starts_with(h.name, 'sluice:');
end $$;

-- It calls no function, which a reader would need the right to call.
create view sluice.limits as
select k.name, k.key, l.concurrency, l.rate, l.rate_period,
       coalesce(s.in_use, 0) + coalesce(c.used, 0) as in_use,
       (select count(*) from sluice.limit_line w where (w.name, w.key) = (k.name, k.key)) as waiting,
       (select p.until from sluice.limit_pause p where (p.name, p.key) = (k.name, k.key) and p.until > now()) as paused_until,
       greatest(0, (select sum(r.cost) from sluice.limit_spend r where (r.name, r.key) = (k.name, k.key) and r.at > now() - l.rate_period)
                   + coalesce(c.spent, 0))::bigint as spent,
       l.source
from (select r.name, case when r.source = 'key' then r.key end as key from sluice.limit_rule r
      union select p.name, p.key from sluice.limit_pause p where p.until > now()
      union select s.name, s.key from sluice.limit_state s where s.in_use > 0 or s.spent > 0 or s.head is not null
      union select 'sluice:capability', c.name from sluice.capability c where c.limited) k
left join lateral (select s.in_use from sluice.limit_state s where (s.name, s.key) = (k.name, k.key) order by s.id desc limit 1) s on true
left join (select c.name, c.key, sum(c.used)::bigint as used, sum(c.spent) as spent from sluice.limit_change c group by 1, 2) c
    on (c.name, c.key) = (k.name, k.key)
left join lateral (
    select r.concurrency, r.rate, r.rate_period, case when r.source = 'declared' or k.name like 'sluice:%' then 'declared' else 'set' end as source,
           array_position('{key,set,declared}', r.source) as rank
    from sluice.limit_rule r where r.name = k.name and r.key in (k.key, '') and (r.source <> 'key' or r.key = k.key)
    union all
    select c.concurrency, c.rate, c.rate_period, 'declared', 4 from sluice.capability c where k.name = 'sluice:capability' and c.name = k.key
    union all
    select c.per_tenant, null, null, 'declared', 4 from sluice.capability c where k.name like 'sluice:tenant:%' and c.name = substr(k.name, 15)
    union all
    select null, null, null, 'declared', 5 where k.name like 'sluice:%'
    order by rank limit 1) l on true;
comment on view sluice.limits is
    'Each limit, with a null key, and each of its keys that is set, paused, in use or waited for.

- `in_use`, `spent`, `waiting`: the cost under way, the cost started in the latest period, and the jobs that wait.
- `source`: `set`, `declared`, or null if the limit is unknown.';
