-- A version that leaves builds behind runs only once no node is live. The lock announces it, and nodes
-- drain and idle while it is held. It ends with the transaction, so they go on if the migration is given up.
do $way$
declare
    deadline timestamptz := clock_timestamp() + interval '5 minutes';
    live     text;
begin
    perform pg_advisory_xact_lock(1397511499, 0);
    loop
        select string_agg(distinct format('%L', n.name), ', ') into live from sluice.nodes n where n.renewed_at + n.lease > clock_timestamp();
        exit when live is null;
        if (select max(v.version_id) from sluice.goose_db_version v) < 14 then
            raise object_in_use using message = format(
                'nodes of schemas 12 and 13 cannot work on the new schema, and these are live: %s. Stop each, and run this again. '
                'One that was killed counts as live until its lease ends', live);
        elsif clock_timestamp() > deadline then
            raise object_in_use using message = format('these nodes have not drained in five minutes: %s. Stop each, and run this again', live);
        end if;
        perform pg_sleep(0.1);
    end loop;
end $way$;
