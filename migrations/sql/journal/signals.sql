-- A signal and a wait both take the job's lock, so either the wait sees the signal, or the signal sees the wait.

create function sluice.signal(job_id bigint, name text, payload jsonb default null, signal_id text default null) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_variable
declare
    excess text := sluice.excess(payload, (select s.max_input_bytes from sluice.setting s));
    last   record;
    bytes  integer;
begin
    name := sluice.check_name('name', name);
    if excess is not null then
        raise invalid_parameter_value using message = format('payload %s: store it elsewhere and pass a reference', excess);
    end if;
    signal_id := case when signal_id is not null then sluice.check_name('signal_id', signal_id) end;
    perform from sluice.job j where j.id = job_id and j.ended_as is null for no key update;
    if signal_id is not null and exists (select from sluice.sent_signal s where s.job_id = job_id and s.signal_id = signal_id) then
        return true;
    elsif not found then
        return false;
    end if;

    select s.place, s.bytes into last from sluice.sent_signal s where s.job_id = job_id order by s.place desc limit 1;
    bytes := coalesce(last.bytes, 0) + coalesce(octet_length(payload::text), 0);
    if last.place >= 10000 or bytes > 32 << 20 then
        raise invalid_parameter_value using message = format(
            'job %s has had its limit of 10000 signals, or of 32 MiB in them: go on in a new job', job_id);
    end if;
    -- A write, so that a wait or a signal from an older snapshot fails to serialize.
    update sluice.job j set awaits = j.awaits where j.id = job_id;
    insert into sluice.sent_signal (job_id, place, bytes, sent_at, name, payload, signal_id)
    values (job_id, coalesce(last.place, 0) + 1, bytes, clock_timestamp(), name, payload, signal_id);
    insert into sluice.event (job_id, type, reason, actor) values (job_id, 'signalled', name, sluice.actor());
    perform sluice.record_job_act('signal', job_id, jsonb_build_object('name', name));
    if exists (select from sluice.awaited_steps(job_id) s where name = any(sluice.signals_of(s))) then
        perform sluice.wake_job(job_id);
    end if;
    return true;
end $$;
comment on function sluice.signal is
    'Sends a job a named signal, which is kept until it waits for one. Returns false if the job is final or unknown. A repeated `signal_id` changes nothing, and returns true.';

create function sluice.signal_by_key(capability text, key text, name text, payload jsonb default null,
                                     tenant text default 'default', signal_id text default null) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    hash bytea := sluice.key_hash(sluice.check_name('tenant', coalesce(tenant, 'default')), sluice.check_name('capability', capability),
                                  sluice.check_name('key', key, 2000));
begin
    return sluice.signal(sluice.job_with_key(hash), name, payload, signal_id);
end $$;
comment on function sluice.signal_by_key is
    'Does what signal does, for the job that has a key.';

-- The signals that a step waits for, if it is a wait.
create function sluice.signals_of(s sluice.step) returns text[]
language plpgsql immutable as $$
begin
    return case when s.kind = 'signal' then coalesce(s.signals, array[s.signal]) end;
end $$;

-- The place of the oldest signal that a wait can take: one that came in time and is not spent. One that
-- schema 13 gave to another journal, before a reroute, is spent only if the job has been replayed since.
create function sluice.next_signal(s sluice.step) returns integer
language plpgsql stable as $$
declare
    names text[] := sluice.signals_of(s);
begin
    return (select k.place from sluice.sent_signal k
            where k.job_id = s.job_id and k.name = any(names) and k.sent_at <= coalesce(s.due_at, 'infinity')
              and (k.taken_at is null or k.journal <> s.journal and k.taken_at > (
                  select coalesce(max(e.at), '-infinity') from sluice.event e where e.job_id = s.job_id and e.type = 'replayed'))
            order by k.place limit 1);
end $$;

-- Finishes a wait, if its signal or its timeout has come.
create function sluice.take_signal(s sluice.step) returns sluice.step
language plpgsql as $$
declare
    next  integer := sluice.next_signal(s);
    taken sluice.sent_signal;
begin
    if next is null then
        return case when s.due_at <= clock_timestamp() then sluice.finish_step(s, late => true) else s end;
    end if;
    update sluice.sent_signal t set taken_at = clock_timestamp(), journal = s.journal
    where t.job_id = s.job_id and t.place = next returning * into taken;
    update sluice.step k set signal = taken.name where (k.job_id, k.journal, k.name) = (s.job_id, s.journal, s.name) and s.signals is not null;
    return sluice.finish_step(s, false, taken.payload);
end $$;

-- Whether an attempt has ended at a wait, and its job is suspended there still. If so, this locks the job.
create function sluice.lock_waiting(a sluice.bearer) returns boolean
language plpgsql as $$
begin
    perform from sluice.job j
    where j.id = a.job and j.attempts = a.attempt and j.yielded = a.attempt and j.yielded_as = 'signal'
      and j.state in ('queued', 'held') and j.terms is not null and not j.reported for no key update;
    return found;
end $$;

-- Has a wait wake a job that a wait beside it has just suspended. A repeat is refused, as is one that had
-- ended before, which would otherwise wake the job in each attempt.
create function sluice.wait_too(a sluice.bearer, s sluice.step) returns void
language plpgsql as $$
declare
    sooner boolean;
begin
    if s.finished_at is not null or s.name in (select w.name from sluice.awaited_steps(a.job) w) then
        perform sluice.require_current(a);
    end if;
    s := sluice.take_signal(s);
    update sluice.job j set awaits_too = j.awaits_too || s.name where j.id = a.job;
    update sluice.job j set due_at = least(s.finished_at, s.due_at) where j.id = a.job and j.due_at > least(s.finished_at, s.due_at)
    returning j.state = 'queued' into sooner;
    if sooner then
        perform sluice.issue(array[a.job]);
    end if;
end $$;

create function sluice.wait_for_any(token text, signals text[], timeout interval default null, name text default null,
                                    suspend boolean default true, out state text, out payload jsonb, out signal text)
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a sluice.bearer := sluice.lock_attempt(sluice.find_attempt(token), alone => true);
    s sluice.step;
begin
    if (case when a.status = 'over' and suspend then not sluice.lock_waiting(a) else true end) then
        perform sluice.require_current(a);
    end if;
    if coalesce(cardinality(signals), 0) not between 1 and 100 then
        raise invalid_parameter_value using message = format('signals has %s names: give 1 to 100', coalesce(cardinality(signals), 0));
    end if;
    signals := array(select distinct sluice.check_name('signal', u.name) collate "C" from unnest(signals) u (name) order by 1);
    if name is null and length(array_to_string(signals, ' or ')) > 200 then
        raise invalid_parameter_value using message = 'the names of the signals are too long to name their wait: give it a name';
    end if;
    s := sluice.open_step(a, coalesce(name, array_to_string(signals, ' or ')), 'signal',
                          due => sluice.time_after('timeout', nullif(timeout, '0')), awaited => signals);
    if a.status = 'over' then
        perform sluice.wait_too(a, s);
        state := 'suspended';
        return;
    elsif s.finished_at is null then
        s := sluice.take_signal(s);
    end if;
    state := sluice.await_step(a, s, suspend);
    payload := s.result;
    signal := case when state = 'done' then s.signal end;
end $$;
comment on function sluice.wait_for_any is
    'Does what wait_for does, for the oldest signal that has any of some names, and says which it was.';

create function sluice.wait_for(token text, signal text, timeout interval default null, name text default null,
                                out state text, out payload jsonb, suspend boolean default true)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    select w.state, w.payload into state, payload from sluice.wait_for_any(token, array[signal], timeout, name, suspend) w;
end $$;
comment on function sluice.wait_for is
    'Answers done with a signal''s payload, or timed_out. While neither is so it ends the attempt, and answers suspended.';

create view sluice.signals as
select s.job_id, s.place, s.name, s.payload, s.sent_at, s.taken_at, s.signal_id from sluice.sent_signal s;
comment on view sluice.signals is
    'The signals that each job was sent, in order of place. Filter by job_id.';
