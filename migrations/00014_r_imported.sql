-- +goose Up
create table sluice.quartz_import (
    scheduler  text collate "C" not null,
    -- job, trigger, calendar or paused_group. The last two have no group.
    -- Or origin, of which a scheduler has one, with the name of the table that its triggers came from as the digest.
    kind       text not null,
    item_group text collate "C" not null,
    item_name  text collate "C" not null,
    -- That of its schedule, or empty if it went into the job store.
    tenant     text not null,
    -- A trigger that has the name of an earlier one and another start is a new trigger.
    start_time bigint,
    -- Of the row that it became. While the row has this digest, nothing here has changed it.
    digest     text,
    seen_at    timestamptz not null default now(),
    primary key (scheduler, kind, item_group, item_name, tenant)
);
comment on table sluice.quartz_import is 'Private: all that was ever imported from Quartz, so that a later import brings back nothing that has gone.';

insert into sluice.quartz_import (scheduler, kind, item_group, item_name, tenant)
select q.scheduler, 'trigger', t.quartz_trigger ->> 'group', t.quartz_trigger ->> 'name', t.tenant
from sluice.timetable t join sluice.quartz_job q on q.id = t.quartz_job
where t.quartz_job is not null
on conflict do nothing;

-- +goose Down
drop table sluice.quartz_import;
