-- +goose Up
-- A ticket that no job points to has a claim of its own, which keeps its queue and arguments.
alter table sluice.claim add queue text, add args jsonb;
create index claim_lone on sluice.claim ((tickets[1])) where args is not null;

-- The tickets that were claimed by marking River's row become claims. There are no more of them than nodes had at work.
with taken as (
    delete from sluice.river_job r where r.state = 'running'
    returning r.id, r.queue, r.args, r.args ->> 'step' is not distinct from 'abandon' as lone,
              coalesce(substring(r.attempted_by[cardinality(r.attempted_by)] from '^[0-9]{1,9}$')::integer, 0) as process),
numbered as (
    select t.*, (t.args -> 'job')::bigint as job, row_number() over (order by t.process, t.id) as place
    from taken t where jsonb_typeof(t.args -> 'job') = 'number')
insert into sluice.claim (process, jobs, tickets, queue, args)
select n.process, array_agg(n.job), array_agg(n.id), null, null from numbered n where not n.lone group by n.process, n.place / 200
union all
select n.process, array[n.job], array[n.id], n.queue, n.args from numbered n where n.lone;

-- +goose Down
with lone as (delete from sluice.claim c where c.args is not null returning c.*)
insert into sluice.river_job (id, kind, queue, args, max_attempts, state)
select l.tickets[1], 'ticket', l.queue, l.args, 1, 'available' from lone l;
alter table sluice.claim drop queue, drop args;
