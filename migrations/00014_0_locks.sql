-- +goose Up
-- +goose StatementBegin
-- Applications lock these tables in every order, so taking each lock when it is
-- needed would deadlock, and PostgreSQL might end an application's transaction for it. This takes
-- them all first. A try that is not through before anyone would look for a deadlock lets go of
-- everything, so that they move again, and the next has a little longer.
do $$
declare
    usual    text := current_setting('lock_timeout');
    longest  interval := least(current_setting('deadlock_timeout')::interval * 0.75, '2 seconds');
    -- A transaction begins with one of these. Locked first, they stop it while it holds nothing else.
    entries  name[] := '{catalogue,timetable,setting,unserved,groups,events,schedules,capabilities,workers,nodes,jobs}';
    relation name;
    command  text;
    deadline timestamptz;
begin
    -- This holds up no application, and waits long enough for autovacuum to give way.
    execute (select format('lock table %s in share update exclusive mode', string_agg(c.oid::regclass::text, ', '))
             from pg_class c where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'r' and c.relname <> 'goose_db_version');

    for try in 1..20 loop
        deadline := clock_timestamp() + least(try * interval '75 ms', longest);
        begin
            for relation, command in
                -- LOCK on a view would take its tables too. Giving it to its own owner takes it alone.
                select c.relname, case c.relkind when 'r' then format('lock table %s', c.oid::regclass)
                                  else format('alter view %s owner to %s', c.oid::regclass, c.relowner::regrole) end
                from pg_class c
                where c.relnamespace = 'sluice'::regnamespace and c.relkind in ('r', 'v') and (c.relname !~ '^(river|goose)_' or c.relname = 'river_job')
                order by array_position(entries, c.relname), c.relname <> 'job', c.relname = 'river_job', c.relkind desc, c.relname
            loop
                perform set_config('lock_timeout', greatest(1, ceil(1000 * extract(epoch from deadline - clock_timestamp())))::text, true);
                execute command;
            end loop;
            perform set_config('lock_timeout', usual, true);
            return;
        exception when lock_not_available or deadlock_detected then
            -- Its holder may have been waiting for one that came earlier.
            if relation = any(entries) then
                entries := relation || array_remove(entries, relation);
            end if;
            perform pg_sleep(0.1 + 0.2 * random());
        end;
    end loop;
    raise lock_not_available using message = format('could not lock sluice.%s in 20 tries', relation);
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
-- A node of schema 12 or 13 does not hear the announcement, and may have started while the locks were being taken.
do $$
declare
    live text := (select string_agg(distinct format('%L', n.name), ', ') from sluice.nodes n where n.renewed_at + n.lease > now());
begin
    if live is not null then
        raise object_in_use using message = format('these nodes started during the migration: %s. Stop each, and run this again', live);
    end if;
end $$;
-- +goose StatementEnd

update sluice.setting set oldest_build = 14;

-- +goose Down
update sluice.setting set oldest_build = 1;
