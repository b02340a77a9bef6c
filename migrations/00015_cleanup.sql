-- +goose Up
drop type sluice.request;

-- +goose Down
create type sluice.request as (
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
    max_wait     interval
);
comment on type sluice.request is 'Private: what sluice.enqueue or sluice.submit was asked for one job.';
