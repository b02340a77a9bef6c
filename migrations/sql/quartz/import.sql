-- What `scheduler import-quartz` calls. A later import brings over what has changed in Quartz alone.
-- Whatever has been changed or deleted here stays so.

-- Records an import, and returns the record of the one before it, or null.
create function sluice.note_import(scheduler_name text, of_kind text, of_group text, of_name text, tenant_name text, start bigint, row_digest text)
returns sluice.quartz_import
language plpgsql as $$
declare
    earlier sluice.quartz_import;
begin
    select * into earlier from sluice.quartz_import i
    where (i.scheduler, i.kind, i.item_group, i.item_name) = (scheduler_name, of_kind, of_group, of_name) and (tenant_name in (i.tenant, '') or i.tenant = '')
    order by i.tenant <> tenant_name limit 1;
    insert into sluice.quartz_import (scheduler, kind, item_group, item_name, tenant, start_time, digest)
    values (scheduler_name, of_kind, of_group, of_name, tenant_name, start, row_digest)
    on conflict on constraint quartz_import_pkey do update set start_time = start, digest = row_digest, seen_at = now();
    return earlier;
end $$;

-- It runs as the owner, since the role of an import may not write the audit.
create function sluice.record_import(scheduler_name text, of_kind text, of_name text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.record_act('import_quartz', 'capability', sluice.quartz_capability(scheduler_name), null, jsonb_build_object(of_kind, of_name));
end $$;
comment on function sluice.record_import is
    'Private: records in the audit something that an import gave a Quartz scheduler.';

create function sluice.import_quartz_calendar(scheduler_name text, calendar_name text, content bytea) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    earlier constant sluice.quartz_import := sluice.note_import(scheduler_name, 'calendar', '', calendar_name, '', null, md5(content));
begin
    if earlier is null then
        insert into sluice.quartz_calendar values (scheduler_name, calendar_name, content) on conflict do nothing;
    else
        update sluice.quartz_calendar c set calendar = content
        where (c.scheduler, c.name) = (scheduler_name, calendar_name) and md5(c.calendar) = earlier.digest and c.calendar <> content;
    end if;
    perform sluice.record_import(scheduler_name, 'calendar', calendar_name) where found;
end $$;

create function sluice.import_quartz_pause(scheduler_name text, group_name text) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    if sluice.note_import(scheduler_name, 'paused_group', '', group_name, '', null, null) is null then
        insert into sluice.quartz_paused_group values (scheduler_name, group_name) on conflict do nothing;
        perform sluice.record_import(scheduler_name, 'paused_group', group_name) where found;
    end if;
end $$;

-- Returns stored, kept or gone. A job that is not durable arrives with its first trigger.
create function sluice.import_quartz_job(job jsonb) returns text
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    given   constant sluice.quartz_job_detail := jsonb_populate_record(null::sluice.quartz_job_detail, job);
    earlier constant sluice.quartz_import := sluice.note_import(given.scheduler, 'job', given.job_group, given.job_name, '', null, md5(given::text));
    here    sluice.quartz_job_detail;
begin
    select * into here from sluice.quartz_job_detail d
    where (d.scheduler, d.job_group, d.job_name) = (given.scheduler, given.job_group, given.job_name) for update;
    if not found then
        insert into sluice.quartz_job_detail select (given).* where earlier is null and given.durable;
        if not found then
            return 'gone';
        end if;
        perform sluice.record_import(given.scheduler, 'job', given.job_group || '.' || given.job_name);
        return 'stored';
    end if;
    -- An application that started before the import has registered the job with its first data, which gives way until it has run.
    if md5(here::text) = earlier.digest or earlier is null and not exists (
        select from sluice.quartz_trigger t
        where (t.job_name, t.job_group, t.scheduler) = (given.job_name, given.job_group, given.scheduler) and t.previous_fire_time is not null) then
        update sluice.quartz_job_detail d
        set job_class = given.job_class, job_description = given.job_description, durable = given.durable,
            requests_recovery = given.requests_recovery, job_data = given.job_data
        where (d.scheduler, d.job_group, d.job_name) = (given.scheduler, given.job_group, given.job_name);
        perform sluice.record_import(given.scheduler, 'job', given.job_group || '.' || given.job_name) where here is distinct from given;
        return 'stored';
    end if;
    return 'kept';
end $$;

-- Returns stored, kept or gone, or schedule for a trigger that an earlier import made one of.
create function sluice.import_quartz_trigger(job jsonb, trigger jsonb) returns text
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    given   constant sluice.quartz_trigger := jsonb_populate_record(null::sluice.quartz_trigger, trigger);
    earlier constant sluice.quartz_import := sluice.note_import(
        given.scheduler, 'trigger', given.trigger_group, given.trigger_name, '', given.start_time, md5(given::text));
    here    sluice.quartz_trigger;
begin
    select * into here from sluice.quartz_trigger t
    where (t.scheduler, t.trigger_group, t.trigger_name) = (given.scheduler, given.trigger_group, given.trigger_name) for update;
    if not found then
        if exists (select from sluice.quartz_import i join sluice.timetable t on (t.tenant, t.name) = (i.tenant, given.trigger_group || '.' || given.trigger_name)
                   where (i.scheduler, i.kind, i.item_group, i.item_name) = (given.scheduler, 'trigger', given.trigger_group, given.trigger_name)) then
            return 'schedule';
        elsif earlier.kind is not null and coalesce(earlier.start_time = given.start_time, true) then
            return 'gone';
        end if;
    elsif md5(here::text) = earlier.digest or earlier is null and here.previous_fire_time is null then
        delete from sluice.quartz_trigger t where (t.scheduler, t.trigger_group, t.trigger_name) = (here.scheduler, here.trigger_group, here.trigger_name);
    else
        -- What Quartz has fired meanwhile does not fire again.
        update sluice.quartz_trigger t
        set next_fire_time = given.next_fire_time, previous_fire_time = given.previous_fire_time,
            times_triggered = greatest(t.times_triggered, given.times_triggered)
        where (t.scheduler, t.trigger_group, t.trigger_name) = (here.scheduler, here.trigger_group, here.trigger_name)
          and t.next_fire_time <= given.previous_fire_time;
        return 'kept';
    end if;
    insert into sluice.quartz_job_detail select * from jsonb_populate_record(null::sluice.quartz_job_detail, job) on conflict do nothing;
    insert into sluice.quartz_trigger select (given).*;
    perform sluice.record_import(given.scheduler, 'trigger', given.trigger_group || '.' || given.trigger_name) where here is distinct from given;
    return 'stored';
end $$;

-- Deletes the one-shots that wait here past their time, and that the import in this transaction has not found in Quartz, which has
-- fired them since. Returns their names. Those that it has found and refused are spared.
create function sluice.drop_fired_imports(scheduler_name text, refused text[]) returns text[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    addresses tid[];
    names     text[];
begin
    select array_agg(t.ctid), array_agg(t.trigger_group || '.' || t.trigger_name) into addresses, names
    from (select t.ctid, t.trigger_group, t.trigger_name from sluice.quartz_trigger t
          join sluice.quartz_import i on (i.scheduler, i.kind, i.item_group, i.item_name, i.tenant) = (t.scheduler, 'trigger', t.trigger_group, t.trigger_name, '')
          where t.scheduler = scheduler_name and t.state = 'waiting' and t.next_fire_time < 1000 * extract(epoch from now())::bigint
            and t.kind = 'SIMPLE' and t.repeat_count = 0 and i.seen_at < now() and i.digest = md5(t::text)
            and t.trigger_group || '.' || t.trigger_name <> all(refused)
          for update of t) t;
    perform sluice.delete_triggers(scheduler_name, addresses);
    return names;
end $$;

-- Comes before a trigger is put as a schedule. If an earlier import left it in the job store, it leaves that, and this returns how far it had got.
create function sluice.import_as_schedule(
    scheduler_name text, of_group text, of_name text, tenant_name text, start bigint,
    out gone boolean, out existed boolean, out stopped boolean, out next_time bigint, out previous_time bigint, out fired bigint)
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    earlier constant sluice.quartz_import := sluice.note_import(scheduler_name, 'trigger', of_group, of_name, tenant_name, start, null);
    state   constant text := (select t.state from sluice.timetable t where (t.tenant, t.name) = (tenant_name, of_group || '.' || of_name));
    address tid;
begin
    select t.ctid, t.state <> 'waiting', t.next_fire_time, t.previous_fire_time, t.times_triggered into address, stopped, next_time, previous_time, fired
    from sluice.quartz_trigger t
    where (t.scheduler, t.trigger_group, t.trigger_name) = (scheduler_name, of_group, of_name) and t.state <> 'complete' and t.next_fire_time is not null
    for update;
    perform sluice.delete_triggers(scheduler_name, array[address]) where address is not null;
    existed := state is not null;
    gone := address is null and coalesce(state, 'done') = 'done' and earlier.kind is not null and coalesce(earlier.start_time = start, true);
end $$;
