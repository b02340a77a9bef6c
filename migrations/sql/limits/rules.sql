-- A limit has a name, and holds for each key. Those of Sluice itself have names that begin with "sluice:".
--   sluice:capability     the key is a capability
--   sluice:tenant:NAME    the key is a tenant of that capability
--   sluice:worker         the key is a worker
--   sluice:worker:NAME    the key is a tenant that is held on that worker

create function sluice.tenants_of(worker_name text) returns text
language sql immutable
return 'sluice:worker:' || worker_name;

-- The bounds of a key, and no row if nothing gives it any.
create function sluice.limit_of(limit_name text, limit_key text)
returns table (concurrency integer, rate integer, rate_period interval, source text)
language sql stable as $$
    (select r.concurrency, r.rate, r.rate_period, r.source from sluice.limit_rule r
     where (r.name, r.key, r.source) = (limit_name, limit_key, 'key')
     union all
     (select r.concurrency, r.rate, r.rate_period, r.source from sluice.limit_rule r
      where (r.name, r.key) = (limit_name, '') and r.source <> 'key' order by r.source desc)
     union all
     select c.concurrency, c.rate, c.rate_period, 'declared' from sluice.capability c
     where limit_name = 'sluice:capability' and c.name = limit_key
     union all
     select c.per_tenant, null, null, 'declared' from sluice.capability c
     where starts_with(limit_name, 'sluice:tenant:') and c.name = substr(limit_name, length('sluice:tenant:') + 1))
    limit 1
$$;

-- Has the release pass look at a key, or at all the keys of a limit.
create function sluice.note_change(limit_name text, limit_key text) returns void
language plpgsql as $$
begin
    insert into sluice.limit_change (name, key, onward) values (limit_name, coalesce(limit_key, ''), limit_key is null);
    perform sluice.wake('held', false);
end $$;

-- Stores the bounds of one key, or without a key of each. Zero is no bound, and two nulls remove the rule.
create function sluice.put_rule(limit_name text, limit_key text, rule_source text, at_once integer, starts integer, period interval) returns void
language plpgsql as $$
begin
    if at_once is null and starts is null then
        delete from sluice.limit_rule r where (r.name, r.key, r.source) = (limit_name, coalesce(limit_key, ''), rule_source);
    else
        insert into sluice.limit_rule
        values (limit_name, coalesce(limit_key, ''), rule_source, nullif(at_once, 0), nullif(starts, 0), case when starts > 0 then period end)
        on conflict (name, key, source) do update set concurrency = excluded.concurrency, rate = excluded.rate, rate_period = excluded.rate_period;
    end if;
    perform sluice.note_change(limit_name, limit_key) where found;
end $$;

-- Pauses a key until a time, or resumes it. Returns whether anything changed.
create function sluice.pause_key(limit_name text, limit_key text, pause_until timestamptz, may_shorten boolean default true) returns boolean
language plpgsql as $$
begin
    if pause_until > clock_timestamp() then
        insert into sluice.limit_pause as p (name, key, until) values (limit_name, limit_key, pause_until)
        on conflict (name, key) do update set until = excluded.until where p.until < excluded.until or may_shorten and p.until > excluded.until;
    else
        delete from sluice.limit_pause p where may_shorten and (p.name, p.key) = (limit_name, limit_key);
    end if;
    if not found then
        return false;
    end if;
    perform sluice.note_change(limit_name, limit_key);
    return true;
end $$;

create view sluice.paused_capability as
select p.key as name, p.since from sluice.limit_pause p where p.name = 'sluice:capability';
comment on view sluice.paused_capability is 'Private: the capabilities that are paused.';

create view sluice.paused_worker as
select p.key as name, p.since from sluice.limit_pause p where p.name = 'sluice:worker';
comment on view sluice.paused_worker is 'Private: the workers that an operator has taken out of service.';

create view sluice.declared_limit as
select r.key as worker, r.concurrency, r.rate, r.rate_period from sluice.limit_rule r where r.name = 'sluice:worker';
comment on view sluice.declared_limit is 'Private: the limit that is in force for each worker that has one.';
