-- What needs the new functions, and what only the old ones used.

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

insert into sluice.notice (job_id, at, attempt, event, capability, tenant, worker, backend, reason)
select n.job_id, n.at, 0, 'faulted', n.capability, n.tenant, n.worker, n.backend, n.reason from sluice.fault_notice n order by n.id;
drop table sluice.fault_notice;

drop table sluice.breaker;
alter table sluice.offer drop cooling_until;

create trigger leave_limits after update of slot, hold, attempts on sluice.job for each row
when (old.slot = 'taken' and (new.slot is distinct from 'taken' or new.attempts > old.attempts or new.state = 'awaiting' and old.state <> 'awaiting')
      or old.slot = 'offered' and new.slot is null
      or old.stops > 1 and (new.stops is null or new.ended_as is not null)
      or old.hold = 'room' and new.hold is distinct from 'room' and new.ticket is null)
execute function sluice.leave_limits();

insert into sluice.limit_pause (name, key, since, until)
select 'sluice:capability', p.name, p.since, 'infinity'::timestamptz from sluice.old_paused_capability p
union all
select 'sluice:worker', p.name, p.since, 'infinity' from sluice.old_paused_worker p;

select sluice.count_under_way(array(select j.id from sluice.job j where j.slot = 'taken'), by_worker => false);
select sluice.count_on_worker(l.worker) from sluice.declared_limit l;
select sluice.post_entries(array(
    select ('sluice:capability', r.capability, 0, r.jobs, least(r.at, now()), 0, null, false)::sluice.limit_entry from sluice.recent_start r
    union all
    select ('sluice:worker', r.worker, 0, r.jobs, least(r.at, now()), 0, null, false)::sluice.limit_entry from sluice.worker_start r), now());

drop table sluice.old_paused_capability, sluice.old_paused_worker, sluice.recent_start, sluice.worker_start, sluice.worker_slot;

-- A node whose lease has run out may only be cut off. It must find no lease to renew.
select sluice.remember_processes(array(select p.id from sluice.process p where p.pull_terms is null), died => true);
delete from sluice.process p where p.pull_terms is null;

drop table sluice.confinement;

-- A released body that has waited for the migration passes its sluice.request to functions that now take the new type.
create cast (sluice.request as sluice.job_request) with function sluice.renew_request as implicit;

drop table sluice.schedule_runner;
comment on column sluice.timetable.novel is 'Unused, but written by a call that waits for the migration from schema 13.';

-- What schema 13 left to its nodes to migrate, and what it kept for those of schema 12.
-- This reads only the unmet dependencies that are not yet copied, and nothing once copied_child is null.
with unmet as (
    select d.parent, d.child from sluice.dependency d
    where d.status <> 'met' and d.status <> 'new' and d.child >= (select c.copied_child from sluice.release_cursor c)),
listed as (insert into sluice.unmet_child select * from unmet on conflict do nothing)
insert into sluice.changed_parent (parent, first_child, last_child)
select u.parent, min(u.child), max(u.child) from unmet u group by u.parent;

alter table sluice.release_cursor drop copied_child, drop copied_parent;

-- Such a role was granted sluice.enqueue by hand. It keeps that, and sluice.submit.
delete from sluice.granted_profile where profile = 'enqueuer';

comment on table sluice.river_queue is 'Private: River''s, and unused.';

create trigger count_events after insert on sluice.event referencing new table as added for each statement
execute function sluice.count_events();

-- A short history is thus counted at once. Nodes count the rest of a long one.
select sluice.count_old_jobs();

drop table sluice.limit_bookmark, sluice.waiting_capability;
drop index sluice.job_limited_tenant, sluice.job_slot;
alter table sluice.release_cursor drop capability, drop searched_to, drop search_at;
alter table sluice.capability drop last_tenant;

-- +goose StatementBegin
-- A write through a view would leave a job's belongings behind. PostgreSQL runs a view's trigger for
-- the statement, which refuses even one that matches no row, only if it has one for rows too.
do $$
declare
    public_view regclass;
begin
    for public_view in
        select c.oid from pg_class c
        where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'v' and obj_description(c.oid, 'pg_class') not like 'Private%'
    loop
        execute format('create trigger refuse_rows instead of insert or update or delete on %s for each row execute function sluice.refuse_write()', public_view);
        execute format('create trigger refuse_write before insert or update or delete on %s execute function sluice.refuse_write()', public_view);
    end loop;
end $$;
-- +goose StatementEnd

-- +goose StatementBegin
do $$
declare
    missing record;
begin
    for missing in select * from sluice.missing_index where pg_relation_size('sluice.job') < 32 << 20 loop
        execute format('create index %I %s', missing.name, missing.definition);
    end loop;
end $$;
-- +goose StatementEnd

-- +goose Down
drop index if exists sluice.job_key_text, sluice.job_tags, sluice.job_tenant;

-- +goose StatementBegin
do $$
declare
    t record;
begin
    for t in select g.tgname, g.tgrelid::regclass as relation from pg_trigger g where g.tgfoid = 'sluice.refuse_write'::regproc loop
        execute format('drop trigger %I on %s', t.tgname, t.relation);
    end loop;
end $$;
-- +goose StatementEnd

alter table sluice.capability add last_tenant text not null default '';
alter table sluice.release_cursor
    add capability text not null default '', add searched_to text not null default '', add search_at timestamptz not null default '-infinity';
create index job_limited_tenant on sluice.job (capability, tenant, priority, due_at, id) where hold = 'limit';
create index job_slot on sluice.job (capability) where slot is not null;

create table sluice.waiting_capability (name text not null, id bigint generated always as identity, primary key (name, id));
comment on table sluice.waiting_capability is 'Private: the capabilities that the release pass looks at, when many have held jobs.';

create table sluice.limit_bookmark (
    capability  text not null,
    id          bigint generated always as identity,
    slotted     bigint[] not null,
    held_from   timestamptz not null,
    searched_at timestamptz not null,
    primary key (capability, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
comment on table sluice.limit_bookmark is 'Private: a limited capability''s held and slotted jobs, while they are slow to find.';

drop trigger count_events on sluice.event;

comment on table sluice.river_queue is 'Private: River''s record of queues, which only nodes of schema 12 use.';

alter table sluice.release_cursor add copied_child bigint, add copied_parent bigint not null default 0;

comment on column sluice.timetable.novel is null;
update sluice.timetable
set novel = rules is not null or coalesce(cron ~ '^\s*(\S+\s+){5}\S' and cron ~ '^\s*((\S+\s+)?\S*/0*60|(\S+\s+){2}\S*/0*24)\M', false);
create table sluice.schedule_runner (
    id          text primary key,
    live_until  timestamptz not null,
    conditions  text[] not null,
    declared    bigint[] not null,
    knows_novel boolean not null default false
);

drop cast (sluice.request as sluice.job_request);

create table sluice.confinement (
    terms        integer primary key,
    capabilities text[],
    tenants      text[]
);
comment on table sluice.confinement is 'Private: what the token that a pull worker claimed with is confined to.';

create table sluice.old_paused_capability (name text constraint paused_capability_pkey primary key, since timestamptz not null default now());
comment on table sluice.old_paused_capability is 'Private: paused capabilities, apart from sluice.capability so that no application''s transaction locks that.';
insert into sluice.old_paused_capability select p.name, p.since from sluice.paused_capability p;

create table sluice.old_paused_worker (name text constraint paused_worker_pkey primary key, since timestamptz not null default now());
comment on table sluice.old_paused_worker is 'Private: the workers that an operator has taken out of service.';
insert into sluice.old_paused_worker select p.name, p.since from sluice.paused_worker p;

create table sluice.recent_start (capability text not null, at timestamptz not null, jobs integer not null);
alter table sluice.recent_start replica identity full;
create index recent_start_at on sluice.recent_start (capability, at);
comment on table sluice.recent_start is 'Private: recent starts under a capability''s rate limit.';
insert into sluice.recent_start select r.key, r.at, r.cost from sluice.limit_spend r where r.name = 'sluice:capability';

create table sluice.worker_start (worker text not null, at timestamptz not null, jobs integer not null, primary key (worker, at))
with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
comment on table sluice.worker_start is 'Private: recent starts under a worker''s rate limit.';
insert into sluice.worker_start select r.key, r.at, sum(r.cost) from sluice.limit_spend r where r.name = 'sluice:worker' group by 1, 2;

create table sluice.worker_slot (worker text not null, job_id bigint not null, primary key (worker, job_id))
with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
comment on table sluice.worker_slot is 'Private: the jobs that may be under way on a worker whose concurrency is limited.';
insert into sluice.worker_slot select j.worker, j.id from sluice.job j where j.slot = 'taken' and sluice.has_room_in(j.slot, j.holding, 'sluice:worker');

drop trigger leave_limits on sluice.job;
update sluice.job j set slot = null where j.slot = 'taken' and not sluice.has_room_in(j.slot, j.holding, 'sluice:capability');
update sluice.job j set hold = 'limit' where j.id = any(array(select w.job_id from sluice.limit_line w));

alter table sluice.offer add cooling_until timestamptz;
create table sluice.breaker (
    worker          text primary key,
    misses          integer not null default 0,
    missed_jobs     bigint[] not null default '{}',
    missed_tenants  text[] not null default '{}',
    missed_at       timestamptz,
    last_error      text,
    missed_late     boolean not null default false,
    answered_at     timestamptz,
    answered_tenant text,
    steady_at       timestamptz,
    down_since      timestamptz,
    waits_until     timestamptz,
    probes          integer not null default 0,
    next_probe_at   timestamptz,
    prober          integer,
    probe_job       bigint,
    probing_until   timestamptz,
    closed_at       timestamptz
) with (fillfactor = 20);
comment on table sluice.breaker is 'Private: each worker''s misses, outage and probes. Read sluice.workers.';

create table sluice.fault_notice (
    id         bigint generated always as identity primary key,
    job_id     bigint not null,
    at         timestamptz not null,
    capability text not null,
    tenant     text not null,
    worker     text,
    backend    text,
    reason     text not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
comment on table sluice.fault_notice is 'Private: the faults that no node decided, until one has logged them.';
insert into sluice.fault_notice (job_id, at, capability, tenant, worker, backend, reason)
select n.job_id, n.at, n.capability, n.tenant, n.worker, n.backend, n.reason from sluice.notice n where n.event = 'faulted' order by n.id;

update sluice.outside_report set outcome = 'success' where outcome = 'completed';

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
