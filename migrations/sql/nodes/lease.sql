-- Removes dead processes, and returns their nodes' names. It gives up rather than wait for anyone's transaction.
create function sluice.bury(dead integer[]) returns text[]
language plpgsql set lock_timeout = '50ms' as $$
declare
    buried text[];
begin
    dead := array(select d.id from sluice.process d
                  where d.id = any(dead) and d.renewed_at < now() - least(d.lease, interval '1 second') for update skip locked);
    perform sluice.remember_processes(dead, died => true);
    with removed as (delete from sluice.process p where p.id = any(dead) returning p.node, p.pull_terms)
    select coalesce(array_agg(r.node) filter (where r.pull_terms is null), '{}') into buried from removed r having count(*) > 0;
    return buried;
exception when lock_not_available then
    return null;
end $$;

-- When the database last started or was promoted. A start that lies ahead was dated by a clock that has since stepped back.
create function sluice.up_since() returns timestamptz
language sql stable
return greatest(case when pg_postmaster_start_time() <= now() then pg_postmaster_start_time() end, (select u.since from sluice.uptime u));

-- Renews a lease, and removes the processes that this one can tell are dead. Alive is
-- false if the caller has itself been removed. Quiet_predecessor says that an earlier
-- process of the same name has gone quiet but cannot yet be called dead.
create function sluice.renew_lease(
    process_id integer, take_lock boolean, failing text[], out alive boolean, out buried text[], out quiet_predecessor boolean)
language plpgsql as $$
declare
    me       sluice.process;
    up_since timestamptz;
    dead     integer[];
begin
    update sluice.process p
    set renewed_at = now(), locked = take_lock and pg_try_advisory_lock(1397511493, p.id), unlocked_at = null, stalled = failing,
        steady_since = case when p.renewed_at < now() - least(p.lease / 2, interval '2 seconds')
                            then now() else p.steady_since end
    where p.id = process_id returning p.* into me;
    alive := found;
    quiet_predecessor := false;
    if not alive then
        return;
    end if;

    insert into sluice.uptime (since) select now() where not exists (select from sluice.uptime) on conflict do nothing;
    up_since := sluice.up_since();

    -- Notes the first sight of a predecessor's free lock. The case keeps it from trying anyone else's.
    update sluice.process p set unlocked_at = now()
    where case when p.id = any(array(select q.id from sluice.process q
                                     where q.id <> me.id and q.node = me.node and q.locked and q.unlocked_at is null
                                       and q.renewed_at between up_since and me.started_at for no key update skip locked))
               then pg_try_advisory_xact_lock(1397511493, p.id) end;

    -- After an outage, of the database or of the judge's own connection, everyone gets a whole
    -- lease to come back. A predecessor whose lock is free gets a second, in case it is reconnecting.
    -- A pull worker may have had no node to talk to before the judge started.
    dead := array(
        select p.id from sluice.process p
        where p.id <> me.id and case
            when greatest(p.renewed_at, up_since, me.steady_since, case when p.pull_terms is not null then me.started_at end) + p.lease < now() then true
            when p.node = me.node and p.renewed_at between up_since and me.started_at
                 and p.unlocked_at < now() - interval '1 second' then pg_try_advisory_xact_lock(1397511493, p.id)
            else false end);
    if cardinality(dead) > 0 then
        buried := sluice.bury(dead);
    end if;
    -- Recovery needs only the burial. Routing hears of it once nobody has the catalogue locked.
    if buried is not null or me.owes_version then
        perform from sluice.catalogue for no key update skip locked;
        me.owes_version := not found;
        if not me.owes_version then
            perform sluice.change_catalogue();
        end if;
        update sluice.process p set owes_version = me.owes_version where p.id = me.id;
    end if;
    quiet_predecessor := exists (select from sluice.process p where p.node = me.node and p.id <> me.id and p.renewed_at < me.started_at);
end $$;
