-- Profiles: what each kind of program may do. The procedures run with the
-- caller's rights, so only the owner can make them grant anything.

-- The functions that each profile may call, and the relations that it may read. A node has them all.
-- To add one, name it here: the migration then gives it to every role that has the profile.
create view sluice.profile_object as
select p.profile, o.name
from (values
    ('{reporter,reader,producer,operator,quartz,node}', '{schema_version}'),
    ('{reporter,producer}', '{report,take_report}'),
    ('{reporter,producer}', '{attempt,heartbeat,log,emit,complete,take_result,record_cost,record_step,record_undo,sleep,wait_for,wait_for_any,suspend_at,spawn,join,read_children}'),
    ('{producer,operator}', '{signal,signal_by_key,act_for}'),
    ('{reader,producer,operator}', '{steps,earlier_steps,signals,children,own_child}'),
    ('{reader,producer,operator}', '{jobs,events,logs,groups,schedules,missed_slots,schedule_exists}'),
    ('{reader,producer,operator}', '{watch,job_token}'),
    ('{reader,operator}', '{workers,held_tenants,nodes,capabilities,unserved,audit,erasures,limits}'),
    -- For the read model, which asks who can take a job. They hold no job's data.
    ('{reader,operator}', '{takers,unserved_jobs,limit_line}'),
    ('{producer}', '{enqueue,submit,schedule,define_schedule}'),
    ('{producer,operator}', '{cancel,cancel_group,replay,plan_replay,run_now,pause_schedule,resume_schedule,fire_schedule,backfill,dismiss_slots,unschedule}'),
    ('{operator}', '{pause,resume,retire,retire_node,pause_worker,resume_worker,probe,set_limit,pause_limit,erase}'),
    -- A JVM deserializes what it finds in these tables, so no other profile may write them.
    ('{quartz}', '{quartz_job_detail,quartz_trigger,quartz_calendar,quartz_paused_group,quartz_declaration,quartz_firing}'),
    ('{quartz}', '{lock_due_triggers,fire_triggers,resume_firings,end_firings,log_firings,check_in_quartz,claim_quartz_name,adopt_schedules}'),
    -- For the doctor. None of these holds a job's data or a secret.
    ('{operator}', '{setting,capability,paused_capability,process,serving,terms,declarations,movable_jobs,unattended_quartz,missing_index}')) g (profiles, names),
    unnest(g.profiles::text[]) p (profile), unnest(g.names::text[]) o (name);
comment on view sluice.profile_object is
    'Private: what each profile holds.';

-- Returns the owner of Sluice's objects, once it is sure that the caller may change the role's rights on them.
create function sluice.check_grantee(role_name text) returns regrole
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    owner   regrole := (select c.relowner from pg_class c where c.oid = 'sluice.job'::regclass);
    grantee oid := (select r.oid from pg_roles r where r.rolname = role_name);
begin
    if not pg_has_role(owner, 'usage') then
        raise insufficient_privilege using message = format('only the owner of Sluice''s tables changes profiles: connect as %s', owner);
    elsif grantee is null then
        raise undefined_object using message = format('role %L does not exist: create it first, and mind its letter case', role_name);
    elsif grantee = owner then
        raise invalid_parameter_value using message = format('role %s owns Sluice''s tables and needs no profile: name another role', owner);
    end if;
    return owner;
end $$;

-- Grants a role what a profile holds, but for the objects that it was granted before, and records that.
create procedure sluice.grant_objects(profile_name text, grantee text, granted text[])
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    owner   regrole := sluice.check_grantee(grantee);
    objects text[] := array(
        select o.name from sluice.profile_object o
        where o.profile = profile_name and coalesce(to_regclass('sluice.' || o.name)::oid, to_regproc('sluice.' || o.name)::oid) is not null);
    one     text;
begin
    for one in select unnest(objects) except select unnest(granted) loop
        execute format('grant %s sluice.%I to %I',
                       case when to_regclass('sluice.' || one) is null then 'execute on function'
                            when profile_name = 'quartz' and one <> 'quartz_firing' then 'select, insert, update, delete on'
                            else 'select on' end, one, grantee);
    end loop;
    if profile_name = 'node' then
        foreach one in array array['select, insert, update, delete on %s tables', 'usage, update on %s sequences', 'execute on %s functions'] loop
            execute format('grant %s in schema sluice to %I', format(one, 'all'), grantee);
            execute format('alter default privileges for role %s in schema sluice grant %s to %I', owner, format(one, ''), grantee);
        end loop;
        execute format('revoke insert, update, delete on sluice.goose_db_version, sluice.river_migration, sluice.setting, '
                       'sluice.granted_profile, sluice.act, sluice.audit, sluice.erasure from %I', grantee);
        execute format('grant update (keep_succeeded, keep_faulted, keep_cancelled) on sluice.setting to %I', grantee);
    end if;
    insert into sluice.granted_profile values (grantee, profile_name, objects)
    on conflict (role_name, profile) do update set objects = excluded.objects;
end $$;

-- How many profiles and privileges a role has been granted in the schema, by which a grant shows whether it changed anything.
create function sluice.count_rights(role_name text) returns bigint
language sql stable as $$
    select count(*) + (select count(*) from sluice.granted_profile g where g.role_name = count_rights.role_name)
    from (select c.relacl from pg_class c where c.relnamespace = 'sluice'::regnamespace
          union all select p.proacl from pg_proc p where p.pronamespace = 'sluice'::regnamespace
          union all select n.nspacl from pg_namespace n where n.nspname = 'sluice') o (acl), aclexplode(o.acl) a
    where a.grantee = (select r.oid from pg_roles r where r.rolname = role_name)
$$;

create procedure sluice.grant_profile(profile text, role_name text)
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    had bigint;
begin
    perform sluice.check_grantee(role_name);
    if profile is null or profile not in ('producer', 'reporter', 'reader', 'operator', 'quartz', 'node') then
        raise invalid_parameter_value using message = format(
            'profile is %L: use producer, reporter, reader, operator, quartz or node', left(profile, 40));
    end if;
    had := sluice.count_rights(role_name);
    -- A restore without privileges leaves every function open to whoever may use the schema.
    revoke execute on all routines in schema sluice from public;
    execute format('grant usage on schema sluice to %I', role_name);
    call sluice.grant_objects(profile, role_name, '{}');
    perform sluice.record_act('grant_profile', 'role', role_name, null, jsonb_build_object('profile', profile))
    where sluice.count_rights(role_name) <> had;
end $$;
comment on procedure sluice.grant_profile is
    'Adds a profile to those that a role has: producer, reporter, reader, operator, quartz or node. It can be repeated.';

-- Every generated migration ends with this. It gives back nothing that the owner has revoked by hand, and
-- forgets a role that holds none of its profile any more, as one that was dropped and made again does not.
create procedure sluice.extend_profiles()
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    g sluice.granted_profile;
begin
    for g in delete from sluice.granted_profile returning * loop
        if exists (select from pg_proc p, aclexplode(p.proacl) a, pg_roles r
                   where p.pronamespace = 'sluice'::regnamespace and p.proname = any(g.objects)
                     and r.rolname = g.role_name and a.grantee = r.oid and r.oid <> p.proowner) then
            call sluice.grant_objects(g.profile, g.role_name, g.objects);
        end if;
    end loop;
end $$;

create procedure sluice.revoke_profiles(role_name text)
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    owner regrole := sluice.check_grantee(role_name);
    kind  text;
begin
    perform sluice.record_act('revoke_profiles', 'role', role_name) where sluice.count_rights(role_name) > 0;
    foreach kind in array array['tables', 'sequences', 'routines'] loop
        execute format('revoke all on all %s in schema sluice from %I', kind, role_name);
        execute format('alter default privileges for role %s in schema sluice revoke all on %s from %I', owner, kind, role_name);
    end loop;
    execute format('revoke all on schema sluice from %I', role_name);
    delete from sluice.granted_profile g where g.role_name = revoke_profiles.role_name;
end $$;
comment on procedure sluice.revoke_profiles is
    'Takes away all that a role was granted in the schema.';
