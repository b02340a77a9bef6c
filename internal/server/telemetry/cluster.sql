-- The gauges of faults, pauses and schedules. $1 is the label for capabilities that only jobs name.
with known as (
    select name from sluice.capability union select capability from sluice.offer),
faulted as (
    select coalesce(k.name, $1) as label,
           sum((select count(*) from sluice.fault f where f.capability = c.name and f.at > now() - interval '15 minutes')) as jobs
    from (select distinct capability as name from sluice.fault_counts('')) c left join known k using (name)
    group by 1)

select g.key, array[l.label] as labels, coalesce(g.value, 0)::float8 as value
from (select name as label from known union select $1::text) l
left join faulted f using (label)
cross join lateral (values ('faulted', f.jobs), ('paused', (select 1 from sluice.paused_capability p where p.name = l.label))) g (key, value)
union all
select 'held', array[w.worker], (select count(*) from sluice.held_tenants h where h.worker = w.worker)
from (select distinct worker from sluice.offer) w
union all
select 'invalid', '{}', count(*) from sluice.schedules where state = 'invalid'
union all
select 'late', '{}', count(*) from sluice.schedules where succeed_within is not null and late_slot is not null
union all
select 'missed', array[c.cause], (select coalesce(sum(coalesce(g.slots, 1)), 0) from sluice.gap g where g.cause = c.cause)
from unnest('{down,paused,overlap,condition,various}'::text[]) c (cause)
union all
select 'lag', '{}', greatest(extract(epoch from now() - min(due_at)), 0)
from sluice.timetable where due_at is not null and condition is null
