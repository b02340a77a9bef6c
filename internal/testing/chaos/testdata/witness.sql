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
-- cancelled, replayed, signalled, or reported (a success, taken with this output).
create table promise (job_id bigint not null, what text not null, output jsonb);

-- Every call that a function or backend got, from the nodes' journals.
create table call (
    method  text not null,
    backend text not null,
    job_id  bigint not null,
    attempt integer not null,
    worker  text not null,
    key     text not null,
    job_key text not null
);

-- What jobs wrote in their own transactions. Nothing here keeps a row from being there twice.
create table ledger (job_id bigint not null, entry integer not null);

-- The limits that the nodes were given. Zero is none.
create table bound (capability text primary key, concurrency integer, per_tenant integer, rate integer, period interval);
create table worker_bound (worker text primary key, concurrency integer, rate integer, period interval);

-- What a key's limit may be. A row is there before the change that it tells of, and ends after the next.
-- A key that is certainly paused has none in force. Zero is no bound.
create table key_bound (
    id          bigint generated always as identity primary key,
    name        text not null,
    key         text not null,
    concurrency integer not null,
    rate        integer not null,
    until       timestamptz not null default 'infinity'
);
create index on key_bound (name, key, until);

-- The pauses of workers that are certainly in force.
create table pause (worker text not null, since timestamptz not null);

-- The legal combinations, from docs/architecture.md.
create table combination (state text, step text, hold text, slot text, primary key (state, step, hold, slot));

-- What the triggers below have seen, which leaves no trace in a job's history.
create table illegal_row (job_id bigint not null, combination text not null);
create table paused_start (job_id bigint not null);
-- An assignment that ended after this attempt, and whose worker does not count as tried.
create table diversion (job_id bigint not null, attempt integer not null);

create function is_legal(state text, step text, hold text, slot text, ticket bigint) returns boolean
language plpgsql stable as $$
begin
    return (ticket is null) = (step is null) and exists (
        select from public.combination c
        where (c.state, c.step, c.hold, c.slot) = ($1, coalesce($2, 'none'), coalesce($3, 'none'), coalesce($4, 'none')));
end $$;

-- A transition may pass through any combination, so the row is read again as it commits.
create function note_illegal_row() returns trigger language plpgsql as $$
begin
    insert into public.illegal_row select j.id, row(j.state, j.step, j.hold, j.slot, j.ticket)::text
    from sluice.job j where j.id = new.id and not public.is_legal(j.state, j.step, j.hold, j.slot, j.ticket);
    return null;
end $$;
create constraint trigger note_illegal_row after insert or update on sluice.job initially deferred
for each row when (not is_legal(new.state, new.step, new.hold, new.slot, new.ticket)) execute function note_illegal_row();

-- A start that was sent before the pause committed may still go through.
create function note_paused_start() returns trigger language plpgsql as $$
begin
    insert into public.paused_start select new.id from public.pause p where p.worker = new.worker and p.since < now();
    return null;
end $$;
create trigger note_paused_start after update of attempts on sluice.job
for each row execute function note_paused_start();

-- What each attempt needed of a key, by its input, and the most that the key may have allowed during its start.
create table key_grant (job_id bigint, attempt integer, name text, key text, cost integer, concurrency integer, rate integer);

create function note_key_grant() returns trigger language plpgsql as $$
begin
    insert into public.key_grant
    select new.id, new.attempts, n.name, n.key, n.cost, max(b.concurrency), max(b.rate)
    from jsonb_to_recordset(new.input -> 'needs') n (name text, key text, cost integer)
    left join public.key_bound b on (b.name, b.key) = (n.name, n.key) and b.until >= now()
    group by n.name, n.key, n.cost;
    return null;
end $$;
create trigger note_key_grant after update of attempts on sluice.job
for each row when (new.attempts > old.attempts and new.input ? 'needs') execute function note_key_grant();

-- Each event that begins or ends a job's time under way, as 1 or -1.
-- An interrupted attempt may still be going on outside, so it counts until its owner has answered.
create view under_way as
select u.id, u.job_id, u.worker, u.now - lag(u.now, 1, 0) over (partition by u.job_id order by u.id) as change
from (select e.id, e.job_id, e.worker,
             (e.type in ('started', 'awaiting', 'interrupted') or e.type = 'recovered' and e.reason <> 'run again')::integer as now
      from sluice.events e where e.type not in ('stale', 'signalled')) u;

-- Each start under a key, with the costs that were then under way, and those of its rate's period.
create view key_start as
select g.job_id, g.concurrency, g.rate, u.in_use,
       sum(g.cost) over (partition by g.name, g.key order by e.at range '199999 microseconds' preceding) as spent
from key_grant g join sluice.events e on (e.job_id, e.attempt, e.type) = (g.job_id, g.attempt, 'started')
join (select w.id, n.name, n.key, sum(w.change * n.cost) over (partition by n.name, n.key order by w.id) as in_use
      from under_way w join (select distinct job_id, name, key, cost from key_grant) n using (job_id)) u
    on (u.id, u.name, u.key) = (e.id, g.name, g.key);

create function note_diversion() returns trigger language plpgsql as $$
begin
    insert into public.diversion values (new.id, new.attempts);
    return null;
end $$;
create trigger note_diversion after update of terms on sluice.job
for each row when (old.terms is not null and new.terms is null and new.finished_at is null and new.tried is not distinct from old.tried)
execute function note_diversion();
