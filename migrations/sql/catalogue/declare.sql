-- How long a declaration lasts. It holds while its node runs, and after that until a successor does: a later node of the
-- same lineage, which has brought declarations of its own. Whoever adds or ends declarations has the catalogue locked.

-- A node's name, without the part that Kubernetes makes up for each pod.
create function sluice.node_mark(node_name text) returns text
language sql immutable
return 'node ' || regexp_replace(node_name, '(-[b-df-hj-np-tv-xz24-9]{6,10})?-[b-df-hj-np-tv-xz24-9]{5}$', '');

-- What tells a new version of a configuration from another application's: nodes are of one lineage if they share any of these.
-- Two applications may well run on one host or name one capability, so those count only among nodes that have no workers.
create function sluice.lineage(node_name text, offers jsonb, capabilities jsonb, schedules jsonb) returns text[]
language sql stable as $$
    select array(
        select 'worker ' || (o ->> 'worker') from jsonb_array_elements(offers) o
        union select concat_ws(' ', 'schedule', s -> 'tenant', s -> 'name') from jsonb_array_elements(schedules) s
        union select 'capability ' || (c ->> 'name') from jsonb_array_elements(capabilities) c where offers = '[]'
        union select sluice.node_mark(node_name) where offers = '[]')
$$;

-- Records what a process that is registering declares, and puts it in force. Of a pull worker that is its limit and schedules.
-- A node that says nothing of retention counts on the default as much as one that has written it.
create function sluice.declare(declarer_id bigint, node_name text, offers jsonb, capabilities jsonb, retention jsonb, schedules jsonb, limits jsonb)
returns bigint
language plpgsql as $$
#variable_conflict use_variable
declare
    is_node boolean := offers -> 0 ->> 'backend' is distinct from sluice.pull_backend();
    added   sluice.declaration[];
begin
    if not is_node and not offers @? '$[*].limit' and schedules = '[]' then
        return null;
    end if;
    declarer_id := coalesce(declarer_id, nextval('sluice.declarer_id_seq'));
    insert into sluice.declarer (id, node, lineage)
    values (declarer_id, node_name, case when is_node then sluice.lineage(node_name, offers, capabilities, schedules) end)
    on conflict (id) do update set left_at = null, retired = false;
    with inserted as (
        insert into sluice.declaration as x
        select declarer_id, d.* from (
            select 'capability', c ->> 'name', part.key, part.value from jsonb_array_elements(capabilities) c, jsonb_each(c) part
            union select 'worker', o ->> 'worker', 'limit', o -> 'limit' from jsonb_array_elements(offers) o where o ? 'limit'
            union select 'limit', l.key, 'limit', l.value from jsonb_each(limits) l
            union select 'retention', r.state, 'period', retention -> r.state from sluice.retention r where is_node
            union select 'schedule', s ->> 'name', s ->> 'tenant', case when not is_node then s end from jsonb_array_elements(schedules) s) d
        on conflict do nothing returning x)
    select array_agg(i.x) into added from inserted i;
    perform sluice.enforce(added);
    return declarer_id;
end $$;

create view sluice.declarations as
select x.declarer, d.node, exists (select from sluice.process p where p.declarer = d.id) as present, d.left_at, x.kind, x.name, x.setting,
       coalesce(x.value, (select to_jsonb((extract(epoch from r.usual) * 1e6)::bigint) from sluice.retention r
                          where x.kind = 'retention' and r.state = x.name)) as value
from sluice.declaration x join sluice.declarer d on d.id = x.declarer;
comment on view sluice.declarations is
    'Private: the declarations that hold, and whether the node of each still has its lease.';

create view sluice.spent_declaration as
with gone as materialized (
    select d.id, d.node, d.left_at, d.retired, d.lineage is null as pulled, k.kin
    from sluice.declarer d, lateral (select array(
        select s.id from sluice.process p join sluice.declarer s on s.id = p.declarer
        where p.renewed_at + p.lease > now() and s.lineage is not null
          and (d.lineage = '{}' or exists (select unnest(d.lineage) intersect select unnest(s.lineage)))) as kin) k
    where not exists (select from sluice.process p where p.declarer = d.id))
select x.declarer, x.kind, x.name, x.setting
from gone g join sluice.declarations x on x.declarer = g.id
where g.retired or g.id < any(g.kin) or case case when x.kind = 'capability' and x.setting like 'retention.%' then 'retention' else x.kind end
    -- Whoever serves a worker declares all of its settings. A pull worker does so before it gets any job.
    when 'worker' then g.pulled or not exists (select from sluice.offer o where o.worker = x.name)
        or exists (select from sluice.offer o join sluice.live_serving s using (capability, worker) where o.worker = x.name)
    -- A pull worker's successor has its name and serves the tenant, or declares the same schedule. It may be the older of the two, as
    -- after a rollback, so it must have been heard from since: instances that an outage ends a moment apart succeed nobody.
    when 'schedule' then g.pulled and (
        exists (select from sluice.offer o join sluice.serving s using (capability, worker) join sluice.process p on p.id = s.process
                where o.worker = substr(g.node, length('pull worker ') + 1) and (s.tenants = '{}' or x.setting = any(s.tenants)) and p.renewed_at > g.left_at)
        or exists (select from sluice.declaration same join sluice.process p on p.declarer = same.declarer
                   where (same.kind, same.name, same.setting) = (x.kind, x.name, x.setting) and p.renewed_at > g.left_at))
    -- By then the node's jobs have had their time.
    when 'retention' then g.left_at + x.value::bigint * interval '1 microsecond' < now()
    -- An older node of the lineage has its own word again, as when a deploy is rolled back. So has any
    -- node after an hour, when the workers of the one that left are retired.
    else exists (
        select from sluice.declarations own
        where (own.kind, own.name, own.setting) = (x.kind, x.name, x.setting) and own.present
          and (own.declarer = any(g.kin) or g.left_at < now() - interval '1 hour'))
    end;
comment on view sluice.spent_declaration is
    'Private: the declarations whose node has left, and which are to end.';

-- Ends a page of the spent declarations, and says whether to call again at once.
-- It gives up rather than wait long for anyone's transaction.
create function sluice.end_declarations() returns boolean
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set lock_timeout = '1s' as $$
declare
    page  constant integer := 4 * sluice.page_size();
    ended sluice.declaration[];
begin
    if exists (select from sluice.declarer d where d.left_at is null and not exists (select from sluice.process p where p.declarer = d.id))
       or exists (select from sluice.spent_declaration) then
        perform from sluice.catalogue for no key update;
        update sluice.declarer d set left_at = now() where d.left_at is null and not exists (select from sluice.process p where p.declarer = d.id);
        with deleted as (
            delete from sluice.declaration x using (select * from sluice.spent_declaration limit page) s
            where (x.kind, x.name, x.setting, x.declarer) = (s.kind, s.name, s.setting, s.declarer) returning x)
        select array_agg(d.x) into ended from deleted d;
        perform sluice.enforce(ended);
        delete from sluice.declarer d where d.left_at is not null and not exists (select from sluice.declaration x where x.declarer = d.id);
    end if;
    return coalesce(cardinality(ended) = page, false);
exception when lock_not_available then
    return false;
end $$;

-- The nodes do the rest, so that nothing which they need stays locked by the caller's transaction.
create function sluice.retire_node(node text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform sluice.record_act('retire_node', 'node', node)
    where exists (select from sluice.declarer d
                  where d.node = retire_node.node and not d.retired and not exists (select from sluice.process p where p.declarer = d.id));
    update sluice.declarer d set retired = true
    where d.node = retire_node.node and not exists (select from sluice.process p where p.declarer = d.id);
    if not found and exists (select from sluice.process p where p.node = retire_node.node) then
        raise object_in_use using message = format('node %L still has its lease: change its configuration and restart it, or stop it', node);
    end if;
    return found;
end $$;
comment on function sluice.retire_node is
    'Ends the declarations of a node that has left for good, and refuses a live one. Returns whether any still held.';
