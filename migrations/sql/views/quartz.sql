-- It reads one trigger of each scheduler, however many that has.
create view sluice.unattended_quartz as
with recursive waiting as not materialized (
    select t.scheduler, t.next_fire_time from sluice.quartz_trigger t
    where t.state = 'waiting' and t.parked_for is distinct from t.next_fire_time),
earliest as (
    (select * from waiting w order by w.scheduler, w.next_fire_time limit 1)
    union all
    select n.* from earliest e, lateral (select * from waiting w where w.scheduler > e.scheduler order by w.scheduler, w.next_fire_time limit 1) n)
select e.scheduler, now() - to_timestamp(e.next_fire_time / 1000.0) as late
from earliest e
where e.next_fire_time < 1000 * extract(epoch from now())
  and not exists (select from sluice.live_serving s where s.worker = 'quartz:' || e.scheduler);
comment on view sluice.unattended_quartz is
    'Private: for the doctor, the Quartz schedulers that have a trigger due and no JVM to fire it.';
