create function sluice.check_worker(worker_name text) returns void
language plpgsql stable as $$
begin
    perform sluice.check_name('worker', worker_name);
    if not exists (select from sluice.offer o where o.worker = worker_name) then
        raise invalid_parameter_value using message = format('there is no worker %s: sluice.workers lists them all', to_json(worker_name));
    end if;
end $$;

create function sluice.pause_worker(worker text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.check_worker(worker), sluice.wake('catalogue', false);
    if not sluice.pause_key('sluice:worker', worker, 'infinity') then
        return false;
    end if;
    perform sluice.record_act('pause_worker', 'worker', worker);
    return true;
end $$;
comment on function sluice.pause_worker is
    'Takes a worker out of service: its jobs wait or go to another. Returns whether anything changed.';

create function sluice.resume_worker(worker text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.wake('catalogue', false);
    if sluice.pause_key('sluice:worker', worker, null) then
        perform sluice.record_act('resume_worker', 'worker', worker);
        return true;
    end if;
    perform sluice.check_worker(worker);
    return false;
end $$;
comment on function sluice.resume_worker is
    'Puts a paused worker back in service. Returns whether it was paused.';
