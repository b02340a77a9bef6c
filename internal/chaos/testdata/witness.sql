-- What the world outside Sluice knows of a run.

-- Work that the awaiting backends have handed over.
create table commitment (
    key      text primary key,
    job_id   bigint not null,
    worker   text not null,
    -- Null for work that is polled.
    token    text,
    trouble  text not null,
    due_at   timestamptz not null,
    answered boolean not null default false
);
create index on commitment (due_at) where token is not null and not answered;

-- What clients were told: enqueued, cancelling (asked, whatever the answer),
-- cancelled, or reported (a success, taken with this output).
create table promise (job_id bigint not null, what text not null, output jsonb);

-- Every call that a function or backend got, from the nodes' journals.
create table call (
    method  text not null,
    backend text not null,
    job_id  bigint not null,
    attempt integer not null,
    worker  text not null,
    key     text not null
);

-- The limits that the nodes were given. Zero is none.
create table bound (capability text primary key, concurrency integer, per_tenant integer, rate integer, period interval);
