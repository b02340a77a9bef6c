-- Adds lines to the logs of a scheduler's runs, which have no tokens. It waits for nobody, and returns the jobs to try again.
create function sluice.log_firings(
    scheduler_name text, ids bigint[], attempts integer[], times timestamptz[], levels text[], messages text[], drops bigint[]) returns bigint[]
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    own    bigint[] := array(select j.id from sluice.any_job j
                             where j.id = any(ids) and j.capability = sluice.quartz_capability(scheduler_name) and sluice.takes_lines(j.finished_at));
    locked bigint[] := array(select j.id from sluice.job j where j.id = any(own) for key share skip locked)
                    || array(select h.id from sluice.history h where h.id = any(own) for key share skip locked);
begin
    locked := array(select i from unnest(locked) i where pg_try_advisory_xact_lock(1397511499, sluice.log_turn(i, 'line')));
    perform sluice.append_log(
        'line', array(select case when i = any(locked) then i end from unnest(ids) i), attempts, array(select generate_subscripts(ids, 1)),
        times, levels, array(select left(m, 8192) from unnest(messages) m), drops);
    return array(select unnest(own) except select unnest(locked));
end $$;
comment on function sluice.log_firings is
    'Private: stores what the runs of a Quartz scheduler have logged.';
