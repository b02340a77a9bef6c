-- A pull worker's declaration of a schedule holds the definition, as columns of sluice.timetable. The latest that holds is in force.
-- A node puts its own schedules, but a pull worker has nobody to put them again once a later instance has gone.

-- Refuses a definition that is wrong, or that would replace a schedule beyond the claim's reach: an operator's, a node's, or
-- one for other work. A worker may give its own schedule another capability, if its token allows the former one.
create function sluice.check_pulled_schedule(declarer_node text, only_capabilities text[], definition jsonb) returns void
language plpgsql
set enable_seqscan = off set jit = off as $$
declare
    s sluice.timetable := jsonb_populate_record(null::sluice.timetable, definition);
begin
    s.input := coalesce(s.input, '{}');
    perform sluice.check_schedule(s), sluice.check_costs(sluice.read_limits(s.limits)), sluice.read_tags(s.tags);
    if s.on_miss <> all(only_capabilities) then
        raise invalid_parameter_value using message = format(
            'on_miss of the schedule %s is %s, which this worker''s token does not allow: list it among the token''s capabilities', to_json(s.name), to_json(s.on_miss));
    end if;
    if exists (
        select from sluice.declarations x
        where (x.kind, x.name, x.setting) = ('schedule', s.name, s.tenant)
          and (x.value ->> 'capability' = s.capability
               or x.value is not null and x.node = declarer_node and (only_capabilities is null or x.value ->> 'capability' = any(only_capabilities))) is not true)
    or exists (
        select from sluice.timetable t
        where (t.tenant, t.name) = (s.tenant, s.name) and not t.retired
          and (t.capability <> all(coalesce(only_capabilities, array[t.capability]))
               or t.declared_at is null and not exists (
                      select from sluice.declaration x
                      where (x.kind, x.name, x.setting) = ('schedule', s.name, s.tenant) and x.value ->> 'capability' = t.capability)))
    then
        raise invalid_parameter_value using message = format(
            'the schedule %s of tenant %s is not this worker''s: give this one another name, or remove that one from where it was made',
            to_json(s.name), to_json(s.tenant));
    end if;
end $$;

-- Puts a page of the schedules whose declarations have come or gone. One that an application's transaction has locked stays pending.
create function sluice.put_pulled_schedules() returns void
language plpgsql
set enable_seqscan = off set jit = off set lock_timeout = '10ms' as $$
declare
    x      record;
    latest record;
    s      sluice.timetable;
begin
    if not exists (select from sluice.declaration d where d.pending) or not pg_try_advisory_xact_lock(1397511491, 21) then
        return;
    end if;
    perform set_config('sluice.declaring', 'pulled', true);
    for x in select d.name, d.setting from sluice.declaration d where d.pending group by 1, 2 order by random() limit 50 loop
        begin
            -- First, so that a declaration which comes or goes meanwhile leaves them pending again.
            update sluice.declaration d set pending = false where (d.kind, d.name, d.setting) = ('schedule', x.name, x.setting) and d.pending;
            select d.node, d.value into latest from sluice.declarations d
            where (d.kind, d.name, d.setting) = ('schedule', x.name, x.setting) order by d.declarer desc limit 1;
            s := jsonb_populate_record(null::sluice.timetable, latest.value);
            -- A node may have declared it since, or an operator have used the name for other work.
            continue when latest.value is null or exists (
                select from sluice.timetable t where (t.tenant, t.name) = (s.tenant, s.name) and t.declared_at is null and t.capability <> s.capability);
            perform sluice.act_for(left(latest.node, 200));
            perform sluice.define_schedule(
                s.name, s.capability, s.input, s.tenant, s.cron, s.every, zone => s.zone, misfire => s.misfire, overlap => s.overlap,
                priority => s.priority, start_at => s.start_at, end_at => s.end_at, limits => s.limits, tags => s.tags,
                succeed_within => s.succeed_within, on_miss => s.on_miss, timeout => s.timeout);
            perform sluice.mark_declared(s.name, s.tenant);
        exception
            when lock_not_available then null;
            -- The limit on inputs has been lowered since it was checked.
            when invalid_parameter_value then raise warning 'the declared schedule % was refused: %', to_json(x.name), sqlerrm;
        end;
    end loop;
    perform set_config('sluice.declaring', 'off', true), set_config('sluice.actor', '', true);
end $$;
