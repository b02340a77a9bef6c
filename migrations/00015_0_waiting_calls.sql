-- +goose Up
-- +goose StatementBegin
-- A producer's statement that waited for version 14 goes on with the bodies that it began with, and that version kept
-- what they use. This one removes it, once the transactions that are under way have ended. The wait holds up nobody.
do $$
declare
    deadline timestamptz := clock_timestamp() + interval '30 seconds';
    earlier  text[] := array(
        select l.virtualtransaction from pg_locks l join pg_class c on c.oid = l.relation join pg_stat_activity a on a.pid = l.pid
        where c.relnamespace = 'sluice'::regnamespace and a.datname = current_database() and l.pid <> pg_backend_pid()
          and l.granted and l.mode <> 'ShareUpdateExclusiveLock'); -- That is a vacuum's.
begin
    while exists (select from pg_locks l where l.virtualtransaction = any(earlier) and l.granted)
          and not exists (select from pg_locks l where l.virtualtransaction = any(earlier) and pg_backend_pid() = any(pg_blocking_pids(l.pid))) loop
        if clock_timestamp() > deadline then
            raise lock_not_available using message = 'a transaction that uses sluice has been open for 30 seconds';
        end if;
        perform pg_sleep(0.02);
    end loop;
end $$;
-- +goose StatementEnd

alter table sluice.timetable drop novel, drop lineage;
drop cast (sluice.request as sluice.job_request);

-- +goose Down
create cast (sluice.request as sluice.job_request) with function sluice.renew_request as implicit;
alter table sluice.timetable add novel boolean not null default false, add lineage text[];
