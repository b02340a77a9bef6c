-- The gauges of all unfinished jobs. $1 is the label for capabilities that only jobs name.
with known as (
    select name from sluice.capability union select capability from sluice.offer),
-- To a node, all other tenants are alike.
named as (
    select unnest(tenants) as tenant from sluice.serving union select jsonb_object_keys(diverted) from sluice.serving),
-- Jobs are grouped by all that decides who can take them, and the view is asked about one of each group.
alike as (
    select j.capability, j.state, j.hold, j.due_at <= now() as due, count(*) as jobs, min(j.due_at) as oldest, min(j.id) as example,
           count(*) filter (where sluice.keeps_erring(j.errors, j.attempts, j.misses, j.yielded)) as erring
    from sluice.job j where j.finished_at is null
    group by 1, 2, 3, 4, case when j.tenant in (select tenant from named) then j.tenant end, j.terms is null, j.interrupted, j.worker, j.backend, j.tried),
backlog as (
    select coalesce(k.name, $1) as label,
           sum(a.jobs) filter (where a.state = 'queued') as queued,
           sum(a.jobs) filter (where a.state = 'held') as held,
           sum(a.jobs) filter (where a.state = 'running') as running,
           sum(a.jobs) filter (where a.state = 'awaiting') as awaiting,
           sum(a.jobs) filter (where ready) as due,
           min(a.oldest) filter (where ready) as oldest,
           sum(a.jobs) filter (where exists (select from sluice.unserved_jobs u where u.id = a.example offset 0)) as unserved,
           sum(a.erring) as erring
    from alike a left join known k on k.name = a.capability,
         lateral (select a.due and (a.state = 'queued' or a.hold in ('limit', 'room', 'unserved')) as ready) r
    group by 1)

select g.key, g.labels, coalesce(g.value, 0) as value
from (select name as label from known union select $1::text) l
left join backlog b using (label)
cross join lateral (values
    ('jobs', array[l.label, 'queued'], b.queued::float8),
    ('jobs', array[l.label, 'held'], b.held),
    ('jobs', array[l.label, 'running'], b.running),
    ('jobs', array[l.label, 'awaiting'], b.awaiting),
    ('due', array[l.label], b.due),
    ('oldest', array[l.label], extract(epoch from now() - b.oldest)),
    ('unserved', array[l.label], b.unserved),
    ('erring', array[l.label], b.erring)) g (key, labels, value)
