-- +goose Up
-- It begins with the fields of sluice.request, in their order, so that a released body can assign one to the other.
create type sluice.job_request as (
    capability text,
    input      jsonb,
    tenant     text,
    key        text,
    run_at     timestamptz,
    priority   integer,
    group_key  text,
    order_key  text,
    after      bigint[],
    start_by   timestamptz,
    -- The name by which later requests of one call list this one, and the names that this one lists.
    ref        text,
    after_refs text[],
    -- True for after_mode "ended", and otherwise null.
    after_ended  boolean,
    debounce_key text,
    wait         interval,
    max_wait     interval,
    timeout      interval,
    limits       jsonb,
    tags         jsonb
);
comment on type sluice.job_request is 'Private: what sluice.enqueue or sluice.submit was asked for one job.';

alter table sluice.job add limits jsonb, add tags jsonb;
comment on column sluice.job.limits is 'The limits that it names, as sluice.read_limits gives them.';
comment on column sluice.job.tags is 'An object of texts to find it by, or null if it has none.';
alter table sluice.timetable add limits jsonb, add tags jsonb;

-- +goose Down
alter table sluice.timetable drop limits, drop tags;
alter table sluice.job drop limits, drop tags;
drop type sluice.job_request;
