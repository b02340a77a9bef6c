-- A small run that breaks no rule. Job 1 is interrupted and runs again. Job 2 is its child
-- and follows it in an order key. Jobs 2 and 3 are the two slots of a schedule.
select sluice.schedule('tick', 'work', every => '1 second');
update sluice.timetable set fired = 2, last_fire_at = timed_from + interval '2 seconds';

insert into sluice.job (created_at, run_at, due_at, finished_at, priority, has_parents, state, capability, tenant,
                        worker, attempts, order_key, schedule, input, output)
select now(), t.timed_from + (n - 1) * interval '1 second', now(), now(), 2, n = 2, 'succeeded', 'work', 'default',
       'w', attempts, line, schedule, '{}', jsonb_build_object('job', n, 'worker', 'w', 'attempt', attempts)
from (values (1, 2, 'line', null), (2, 1, 'line', 'tick'), (3, 1, null, 'tick')) j (n, attempts, line, schedule), sluice.timetable t
order by n;
insert into sluice.dependency values (2, 1, 'met');

insert into sluice.event (job_id, id, at, type, attempt, worker, backend, reason)
select job, id, now() + second * interval '1 second', type, attempt, 'w', 'b', reason
from (values
    (1, 100, 0, 'started', 1, null),
    (1, 101, 0, 'interrupted', 1, null),
    (1, 102, 0, 'recovered', 1, 'run again'),
    (1, 103, 1, 'started', 2, null),
    (1, 110, 1, 'succeeded', 2, null),
    (2, 120, 2, 'started', 1, null),
    (1, 121, 2, 'stale', 1, null),
    (2, 130, 2, 'succeeded', 1, null),
    (3, 140, 3, 'started', 1, null),
    (3, 150, 3, 'succeeded', 1, null)) e (job, id, second, type, attempt, reason);

-- Each attempt costs 2 of a key that allows 3.
insert into key_grant select job_id, attempt, 'n', 'k', 2, 3, 3 from sluice.event where type = 'started';

insert into promise values (1, 'enqueued');
insert into call
select case type when 'started' then 'execute' else 'recover' end, backend, job_id, attempt, worker, 'key', job_id::text
from sluice.event where type in ('started', 'interrupted');
