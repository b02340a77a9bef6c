-- What is in force, given the declarations that hold: the strictest limit, the longest retention, and of any other
-- setting the latest node's. It is kept where starts and sweeps read it, so that no job pays for working it out.

create function sluice.microseconds(period interval) returns bigint
language sql immutable
return (extract(epoch from period) * 1e6)::bigint;

-- A limit as a node declares it.
create function sluice.stored_limit(concurrency integer, per_tenant integer, rate integer, rate_period interval, fair boolean) returns jsonb
language sql stable
return jsonb_strip_nulls(jsonb_build_object(
    'concurrency', concurrency, 'per_tenant', per_tenant, 'rate', rate, 'rate_period', sluice.microseconds(rate_period), 'fair', nullif(fair, false)));

-- A limit that keeps all those of a capability, a worker or a name. Its rate has the smallest burst, in a period so long
-- that no other rate is passed: 10/s and 100/m make 10/6s.
create function sluice.strictest(of_kind text, of_name text)
returns table (concurrency integer, per_tenant integer, rate integer, rate_period interval, fair boolean)
language sql stable as $$
    select min(l.concurrency), min(l.per_tenant), min(l.rate),
           max(ceil(l.rate_period::numeric / (l.rate / l.burst)))::bigint * interval '1 microsecond', coalesce(bool_or(l.fair), false)
    from (select v.*, min(v.rate) over () as burst
          from sluice.declaration x, jsonb_to_record(x.value) v (concurrency integer, per_tenant integer, rate integer, rate_period bigint, fair boolean)
          where (x.kind, x.name, x.setting) = (of_kind, of_name, 'limit')) l
$$;

-- An empty on_fault silences no other node's.
create function sluice.latest(capability_name text, of_setting text) returns jsonb
language sql stable as $$
    select x.value from sluice.declaration x
    where (x.kind, x.name, x.setting) = ('capability', capability_name, of_setting) and x.value <> '""' order by x.declarer desc limit 1
$$;

-- The jobs that were held under a limit which ends are let go by the release pass.
create function sluice.enforce_capability(capability_name text) returns void
language plpgsql as $$
declare
    l       record;
    bound   boolean;
    -- Whether the work under way is counted already, in all that is now bounded.
    counted boolean;
begin
    perform sluice.note_change('sluice:capability', c.name) from sluice.capability c where c.name = capability_name and c.limited;
    if not exists (select from sluice.declaration x where (x.kind, x.name) = ('capability', capability_name)) then
        delete from sluice.limit_turn t where t.ctid = any(array(select k.ctid from sluice.limit_turn k where k.capability = capability_name for update skip locked));
        delete from sluice.capability c where c.name = capability_name;
        return;
    end if;
    select * into l from sluice.strictest('capability', capability_name);
    bound := l.fair or coalesce(l.concurrency, l.per_tenant, l.rate) is not null;
    insert into sluice.capability (name) values (capability_name) on conflict do nothing;
    select c.limited and (c.per_tenant is not null or l.per_tenant is null) into counted from sluice.capability c where c.name = capability_name;
    update sluice.capability c
    set policy = sluice.latest(c.name, 'policy'), on_fault = sluice.latest(c.name, 'on_fault') #>> '{}',
        strategy = sluice.latest(c.name, 'strategy') #>> '{}', overflow = coalesce(sluice.latest(c.name, 'overflow')::boolean, false),
        concurrency = l.concurrency, per_tenant = l.per_tenant, rate = l.rate, rate_period = l.rate_period, fair = l.fair,
        adopted_to = case when not bound then null when counted then c.adopted_to else 0 end,
        counted_to = case when counted then c.counted_to else 0 end, unmarked = case when c.limited then c.unmarked else '{}' end
    where c.name = capability_name;
end $$;

-- The work that is under way from before a limit counts too.
create function sluice.enforce_worker(worker_name text) returns void
language plpgsql as $$
declare
    l record;
begin
    select * into l from sluice.strictest('worker', worker_name);
    if coalesce(l.concurrency, l.rate) is not null and not exists (select from sluice.declared_limit k where k.worker = worker_name) then
        perform sluice.count_on_worker(worker_name);
    end if;
    perform sluice.put_rule('sluice:worker', worker_name, 'key', l.concurrency, l.rate, l.rate_period);
end $$;

-- A limit that is declared with no bounds is known all the same.
create function sluice.enforce_limit(limit_name text) returns void
language plpgsql as $$
begin
    perform sluice.put_rule(limit_name, null, 'declared', coalesce(l.concurrency, d.unbound), l.rate, l.rate_period)
    from sluice.strictest('limit', limit_name) l, (select min(0) as unbound from sluice.declaration x where (x.kind, x.name) = ('limit', limit_name)) d;
end $$;

-- A period that the owner has written to sluice.setting becomes the default. That of the audit
-- moves for the owner alone, or any node could erase the record.
create function sluice.enforce_retention() returns void
language plpgsql as $$
declare
    by_owner constant boolean := has_column_privilege(sluice.calling_role(), 'sluice.setting', 'keep_audit', 'update');
begin
    update sluice.retention r set usual = k.period
    from sluice.setting s, lateral (values
        ('succeeded', s.keep_succeeded), ('faulted', s.keep_faulted), ('cancelled', s.keep_cancelled), ('audit', s.keep_audit)) k (state, period)
    where k.state = r.state and k.period <> r.written;
    update sluice.retention r
    set written = coalesce((select s.keep_audit from sluice.setting s where r.state = 'audit' and not by_owner),
                           (select max(coalesce(x.value::bigint * interval '1 microsecond', r.usual))
                            from sluice.declaration x where (x.kind, x.name) = ('retention', r.state)), r.usual);
    update sluice.setting s set keep_succeeded = a.written, keep_faulted = b.written, keep_cancelled = c.written
    from sluice.retention a, sluice.retention b, sluice.retention c
    where (a.state, b.state, c.state) = ('succeeded', 'faulted', 'cancelled')
      and (s.keep_succeeded, s.keep_faulted, s.keep_cancelled) <> (a.written, b.written, c.written);
    if by_owner then
        update sluice.setting s set keep_audit = r.written from sluice.retention r where r.state = 'audit' and s.keep_audit <> r.written;
    end if;
end $$;

-- Follows declarations that have just been added or ended.
create function sluice.enforce(changed sluice.declaration[]) returns void
language plpgsql as $$
declare
    subject record;
begin
    for subject in select distinct c.kind, c.name from unnest(changed) c order by c.kind, c.name loop
        perform sluice.enforce_capability(subject.name) where subject.kind = 'capability';
        perform sluice.enforce_worker(subject.name) where subject.kind = 'worker';
        perform sluice.enforce_limit(subject.name) where subject.kind = 'limit';
    end loop;
    -- See sluice.put_pulled_schedules.
    update sluice.declaration x set pending = true from unnest(changed) c
    where c.kind = 'schedule' and (x.kind, x.name, x.setting) = (c.kind, c.name, c.setting) and x.value is not null and c.value is not null;
    perform sluice.enforce_retention() where exists (select from unnest(changed) c where c.kind = 'retention');
    perform sluice.change_catalogue(), sluice.wake('held', false) where exists (select from unnest(changed) c where c.kind in ('capability', 'worker'));
end $$;
