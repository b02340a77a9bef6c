-- +goose Up
-- Earlier schemas kept what was declared, but not by whom. So each catalogued worker, and each node that lately ran
-- without workers, counts as a node that has left and had declared it. It ends once they all have a successor.
-- +goose StatementBegin
do $$
declare
    named   text[] := array(select 'capability ' || c.name from sluice.capability c);
    former  record;
    new_id  bigint;
begin
    for former in
        with seen as (
            select g.node, g.last_seen_at, g.workers = '{}' as bare from sluice.gone_process g where g.node not like 'pull worker %'
            union all
            select p.node, p.renewed_at, not exists (select from sluice.serving s where s.process = p.id)
            from sluice.process p where p.pull_terms is null and not p.draining),
        known as (
            select array['worker ' || o.worker] as lineage, array_agg(o.capability) as served
            from sluice.offer o where o.backend <> sluice.pull_backend() group by o.worker
            union
            select sluice.node_mark(s.node) || named, null from seen s
            where s.bare and s.last_seen_at > (select max(k.last_seen_at) from seen k) - interval '1 hour')
        select * from known union all select '{}', null where not exists (select from known)
    loop
        insert into sluice.declarer (node, lineage) values ('(before the upgrade)', former.lineage) returning id into new_id;
        insert into sluice.declaration
        select new_id, 'retention', r.state, 'period', to_jsonb(sluice.microseconds(r.written)) from sluice.retention r
        -- An empty database has had no node.
        where r.state <> 'audit' and (r.written <> r.usual or former.lineage <> '{}');
        insert into sluice.declaration
        select new_id, 'capability', c.name, part.key, part.value
        from sluice.capability c, jsonb_each(jsonb_strip_nulls(jsonb_build_object(
            'policy', c.policy, 'strategy', c.strategy, 'overflow', case when c.strategy is not null then c.overflow end, 'on_fault', c.on_fault,
            'limit', case when c.limited then sluice.stored_limit(c.concurrency, c.per_tenant, c.rate, c.rate_period, c.fair) end))) part
        where former.served is null or c.name = any(former.served)
           or not exists (select from sluice.offer o where o.capability = c.name and o.backend <> sluice.pull_backend());
    end loop;
    delete from sluice.declarer d where not exists (select from sluice.declaration x where x.declarer = d.id);

    -- A schedule did keep its node's lineage, in which one kind of name stood for a worker or a node.
    for former in
        select t.lineage, array_agg(t.id) as ids from sluice.timetable t where t.declared_at is not null and not t.retired
        group by t.lineage order by max(t.declared_at)
    loop
        insert into sluice.declarer (node, lineage)
        select '(before the upgrade)', coalesce(array_agg(mark), '{}')
        from unnest(former.lineage) old,
             unnest(case when old like 'name %' then array['worker ' || substr(old, 6), sluice.node_mark(substr(old, 6))] else array[old] end) mark
        returning id into new_id;
        insert into sluice.declaration select new_id, 'schedule', t.name, t.tenant from sluice.timetable t where t.id = any(former.ids);
    end loop;

    -- A pull worker's registration goes on over the upgrade.
    for former in select p.id, p.node from sluice.process p where p.id in (select l.process from sluice.process_limit l) order by p.id loop
        insert into sluice.declarer (node) values (former.node) returning id into new_id;
        update sluice.process p set declarer = new_id where p.id = former.id;
        insert into sluice.declaration
        select new_id, 'worker', l.worker, 'limit', sluice.stored_limit(l.concurrency, null, l.rate, l.rate_period, false)
        from sluice.process_limit l where l.process = former.id;
    end loop;
end $$;
-- +goose StatementEnd

update sluice.timetable set lineage = null where lineage is not null;
comment on column sluice.timetable.lineage is 'Unused, but written by a call that waits for the migration from schema 12 or 13.';
alter table sluice.process drop declared;
drop table sluice.process_limit;
insert into sluice.limit_rule
select 'sluice:worker', w.name, 'key', l.concurrency, l.rate, l.rate_period
from (select distinct x.name from sluice.declaration x where x.kind = 'worker') w, sluice.strictest('worker', w.name) l;

-- +goose Down
create table sluice.process_limit (
    worker      text not null,
    process     integer not null constraint declared_limit_process_fkey references sluice.process on delete cascade,
    concurrency integer,
    rate        integer,
    rate_period interval,
    primary key (worker, process)
);
insert into sluice.process_limit
select x.name, p.id, (x.value -> 'concurrency')::integer, (x.value -> 'rate')::integer, (x.value -> 'rate_period')::bigint * interval '1 microsecond'
from sluice.declaration x join sluice.process p on p.declarer = x.declarer where x.kind = 'worker';
comment on table sluice.process_limit is 'Private: the limit that each process was given for a worker.';
alter table sluice.process add declared jsonb not null default '[]';
alter table sluice.process alter declared drop default;
comment on column sluice.timetable.lineage is null;
update sluice.timetable t
set lineage = array(select distinct regexp_replace(mark, '^(worker|node) ', 'name ')
                    from sluice.declaration x join sluice.declarer d on d.id = x.declarer, unnest(d.lineage) mark
                    where (x.kind, x.name, x.setting) = ('schedule', t.name, t.tenant))
where t.declared_at is not null;
