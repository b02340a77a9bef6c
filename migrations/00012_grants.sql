-- Profiles: what each kind of program may do. Both procedures run with the
-- caller's rights, so only the owner can make them grant anything.
--
-- A node gets later objects by default privileges. The other profiles are lists,
-- which a migration that adds to the public surface extends by replacing grant_profile.

-- +goose Up
-- +goose StatementBegin
revoke execute on function sluice.river_job_state_in_bitmask from public;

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

-- Adds a profile to those that a role has. It can be repeated.
create procedure sluice.grant_profile(profile text, role_name text)
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    owner      regrole := sluice.check_grantee(role_name);
    reporting  text := 'execute on function sluice.report, sluice.take_report';
    following  text := 'select on sluice.jobs, sluice.events, sluice.groups, sluice.schedules';
    overseeing text := 'select on sluice.workers, sluice.nodes, sluice.capabilities, sluice.unserved';
    looking    text := 'execute on function sluice.schedule_exists';
    steering   text := 'execute on function sluice.cancel, sluice.cancel_group, sluice.replay, '
                       'sluice.pause_schedule, sluice.resume_schedule, sluice.fire_schedule, sluice.unschedule';
    rights     text[];
    one        text;
begin
    rights := case profile
        when 'reporter' then array[reporting]
        when 'reader' then array[following, overseeing, looking]
        when 'producer' then array[following, looking, steering, reporting, 'execute on function sluice.enqueue, sluice.schedule']
        when 'operator' then array[following, overseeing, looking, steering,
            'execute on function sluice.pause, sluice.resume, sluice.retire',
            -- For the doctor. None of these holds a job's data or a secret.
            'select on sluice.setting, sluice.capability, sluice.paused_capability, sluice.process, sluice.serving, sluice.terms']
        when 'node' then array[
            'select, insert, update, delete on all tables in schema sluice',
            'usage on all sequences in schema sluice',
            'execute on all functions in schema sluice']
    end;
    if rights is null then
        raise invalid_parameter_value using message = format(
            'profile is %L: use producer, reporter, reader, operator or node', left(profile, 40));
    end if;
    -- A restore without privileges leaves every function open to whoever may use the schema.
    revoke execute on all routines in schema sluice from public;
    foreach one in array rights || array['usage on schema sluice', 'execute on function sluice.schema_version'] loop
        execute format('grant %s to %I', one, role_name);
    end loop;

    if profile = 'node' then
        execute format('revoke insert, update, delete on sluice.goose_db_version, sluice.river_migration, sluice.setting from %I', role_name);
        execute format('grant update (keep_succeeded, keep_faulted, keep_cancelled) on sluice.setting to %I', role_name);
        foreach one in array array['select, insert, update, delete on tables', 'usage on sequences', 'execute on functions'] loop
            execute format('alter default privileges for role %s in schema sluice grant %s to %I', owner, one, role_name);
        end loop;
    end if;
end $$;

-- Takes away all that a role was granted in the schema.
create procedure sluice.revoke_profiles(role_name text)
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    owner regrole := sluice.check_grantee(role_name);
    kind  text;
begin
    foreach kind in array array['tables', 'sequences', 'routines'] loop
        execute format('revoke all on all %s in schema sluice from %I', kind, role_name);
        execute format('alter default privileges for role %s in schema sluice revoke all on %s from %I', owner, kind, role_name);
    end loop;
    execute format('revoke all on schema sluice from %I', role_name);
end $$;

revoke execute on routine sluice.check_grantee, sluice.grant_profile, sluice.revoke_profiles from public;
-- +goose StatementEnd

-- +goose Down
drop routine sluice.revoke_profiles, sluice.grant_profile, sluice.check_grantee;
grant execute on function sluice.river_job_state_in_bitmask to public;
