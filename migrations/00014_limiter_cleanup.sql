-- +goose Up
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

-- +goose Down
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
