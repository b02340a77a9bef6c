-- What a job asks for, and what it keeps: its journal, children, signals, undos and log.

-- +goose Up
-- What an assignment kept becomes its job's journal. A job goes on with that of its last assignment, so no row changes.
alter table sluice.job add journal integer;
comment on column sluice.job.journal is 'The assignment that began its journal. Null: the latest.';
alter table sluice.step rename assignment to journal;
alter table sluice.child rename assignment to journal;
alter table sluice.sent_signal rename assignment to journal;
alter table sluice.checkpoint rename assignment to journal;
alter table sluice.checkpoint add kept_at timestamptz;

alter table sluice.job add timeout interval;
comment on column sluice.job.timeout is 'Its own, in place of that of its terms.';
-- How many earlier errors a decision has counted.
alter type sluice.decision add attribute errors integer;

alter table sluice.child add shared boolean not null default false, add detached boolean not null default false;
comment on column sluice.child.shared is 'The spawn found this job by its key or debounce key, and did not add it.';
create index child_in_order on sluice.child (parent, child);

create table sluice.cascade (
    id          bigint generated always as identity primary key,
    parent      bigint not null,
    -- The job that was cancelled or replayed.
    root        bigint not null,
    after_child bigint not null default 0,
    last_child  bigint not null,
    -- The groups whose children a replay revives. Null for a cancel.
    groups      text[],
    -- Set if only these children are left: someone else had locked them, or a redo has picked them.
    locked      bigint[],
    -- The cancel is of children whose group the root's replay spawns anew.
    redone      boolean not null default false
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
create index cascade_parent on sluice.cascade (parent);
comment on table sluice.cascade is 'Private: the children that a cancel or a replay has yet to reach.';

alter table sluice.job add follows_fault boolean;
comment on column sluice.job.follows_fault is 'It descends from a job that on_fault added.';

alter table sluice.debounce add ahead bigint;
comment on column sluice.debounce.ahead is 'The job that was under way when the latest was added.';

create table sluice.merged_key (
    hash   bytea primary key,
    job_id bigint not null
);
create index merged_key_job on sluice.merged_key (job_id);
comment on table sluice.merged_key is 'Private: the keys of debounced requests whose input went to another request''s job.';

alter table sluice.sent_signal add column signal_id text;
-- A wait for any of several has them here, and the one that came as its signal.
alter table sluice.step add column signals text[];
-- The sleeps, waits and joins of a suspended job's other branches.
alter table sluice.job add column awaits_too text[];

alter table sluice.joining add column step text;
update sluice.joining w set step = (select j.awaits from sluice.job j where j.id = w.parent);
delete from sluice.joining w where w.step is null;
alter table sluice.joining drop constraint joining_pkey, add primary key (parent, step);

create table sluice.undo (
    job_id    bigint not null,
    step      text not null,
    place     integer not null,
    request   jsonb not null,
    undone_by bigint,
    undone_at timestamptz,
    primary key (job_id, step)
);
comment on table sluice.undo is
    'The job to enqueue for a step if its own job is cancelled. Undone_by is that job, once it has been enqueued.';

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

-- A claim starts a page's jobs together, and a start makes a row longer. With half of a page free, up to a sixth
-- of them moved to another, and so needed new entries in every index.
alter table sluice.job set (fillfactor = 42);

create table sluice.log_entry (
    job_id  bigint not null,
    seq     bigint not null,
    reach   bigint not null,
    at      timestamptz not null,
    dropped bigint,
    key     bigint,
    attempt integer not null,
    kind    text collate "C" not null,
    level   text,
    message text,
    data    jsonb,
    times   timestamptz[],
    levels  text[],
    lines   text[],
    primary key (job_id, kind, seq)
);
create index log_entry_of_key on sluice.log_entry (key) where key is not null;
comment on table sluice.log_entry is 'Private: the lines that jobs have logged, and the messages that they have emitted.';
comment on column sluice.log_entry.kind is 'A "line" has a level and a message, and a "message" has data.';
comment on column sluice.log_entry.seq is 'Counts a job''s entries of one kind, in the order in which they commit.';
comment on column sluice.log_entry.reach is 'The size of this entry and of all before it, dropped or not.';
comment on column sluice.log_entry.key is 'A hash of the attempt and of its key for a message or a batch of lines, by which one that is sent again is known.';
comment on column sluice.log_entry.lines is 'Set, with times and levels, on a row that holds all the entries up to its seq.';
comment on column sluice.log_entry.dropped is 'Set on an entry that stands for so many that are not kept.';

-- Only what comes after a log's first MiB can be dropped.
create index log_entry_droppable on sluice.log_entry (job_id, kind, reach) where reach > 1048576;

alter table sluice.progress add column attempt integer;
comment on column sluice.progress.attempt is 'The attempt that said it. Null if it is from before schema 14.';

-- +goose Down
alter table sluice.progress drop column attempt;

drop table sluice.log_entry;

alter table sluice.job set (fillfactor = 50);

alter table sluice.timetable drop limits, drop tags;
alter table sluice.job drop limits, drop tags;
drop type sluice.job_request;

drop table sluice.undo;

delete from sluice.joining w where w.step is distinct from (select j.awaits from sluice.job j where j.id = w.parent);
alter table sluice.joining drop column step, add primary key (parent);
alter table sluice.job drop column awaits_too;
alter table sluice.step drop column signals;
alter table sluice.sent_signal drop column signal_id;

drop table sluice.merged_key, sluice.cascade;
alter table sluice.debounce drop ahead;
alter table sluice.job drop follows_fault;
drop index sluice.child_in_order;
alter table sluice.child drop shared, drop detached;

alter type sluice.decision drop attribute errors;
alter table sluice.job drop timeout;

-- The old functions look for a journal under the job's last assignment.
alter table sluice.step rename journal to assignment;
alter table sluice.child rename journal to assignment;
alter table sluice.sent_signal rename journal to assignment;
alter table sluice.checkpoint rename journal to assignment;
update sluice.step s set assignment = j.assignment from sluice.job j where j.id = s.job_id and j.journal = s.assignment;
update sluice.child c set assignment = j.assignment from sluice.job j where j.id = c.parent and j.journal = c.assignment;
update sluice.sent_signal s set assignment = j.assignment from sluice.job j where j.id = s.job_id and j.journal = s.assignment;
update sluice.checkpoint c set assignment = j.assignment from sluice.job j where j.id = c.job_id and j.journal = c.assignment;
alter table sluice.checkpoint drop kept_at;
alter table sluice.job drop journal;
