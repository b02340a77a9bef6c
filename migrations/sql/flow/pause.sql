create function sluice.pause(capability text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.check_name('capability', capability);
    if not sluice.pause_key('sluice:capability', capability, 'infinity') then
        return false;
    end if;
    perform sluice.record_act('pause', 'capability', capability);
    return true;
end $$;
comment on function sluice.pause is
    'Starts no more of a capability''s attempts. Returns whether anything changed.';

create function sluice.resume(capability text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if not sluice.pause_key('sluice:capability', capability, null) then
        return false;
    end if;
    perform sluice.record_act('resume', 'capability', capability);
    return true;
end $$;
comment on function sluice.resume is
    'Ends a capability''s pause. Returns whether there was one.';
