-- A signal and a wait both take the job's lock, so either the wait sees the signal, or the signal sees the wait.

create function sluice.signal(job_id bigint, name text, payload jsonb default null) returns boolean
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
    perform from sluice.job j where j.id = job_id and j.ended_as is null for no key update;
    if not found then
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
    insert into sluice.sent_signal (job_id, place, bytes, sent_at, name, payload)
    values (job_id, coalesce(last.place, 0) + 1, bytes, clock_timestamp(), name, payload);
    insert into sluice.event (job_id, type, reason) values (job_id, 'signalled', name);
    if (sluice.awaited_step(job_id)).signal = name then
        perform sluice.wake_job(job_id);
    end if;
    return true;
end $$;
comment on function sluice.signal is
    'Sends a job a named signal, which is kept until it waits for one. Returns false if the job is final or unknown.';

-- Gives a wait the oldest signal that came in time and is not spent. One that schema 13 gave to
-- another journal, before a reroute, is spent only if the job has been replayed since.
create function sluice.take_signal(s sluice.step) returns sluice.step
language plpgsql as $$
declare
    payload jsonb;
begin
    update sluice.sent_signal t set taken_at = clock_timestamp(), journal = s.journal
    where t.job_id = s.job_id and t.place = (
        select k.place from sluice.sent_signal k
        where k.job_id = s.job_id and k.name = s.signal and k.sent_at <= coalesce(s.due_at, 'infinity')
          and (k.taken_at is null or k.journal <> s.journal and k.taken_at > (
              select coalesce(max(e.at), '-infinity') from sluice.event e where e.job_id = s.job_id and e.type = 'replayed'))
        order by k.place limit 1)
    returning t.payload into payload;
    if found then
        return sluice.finish_step(s, false, payload);
    elsif s.due_at <= clock_timestamp() then
        return sluice.finish_step(s, late => true);
    end if;
    return s;
end $$;

create function sluice.wait_for(token text, signal text, timeout interval default null, name text default null, out state text, out payload jsonb)
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a sluice.bearer := sluice.hold_attempt(token, alone => true);
    s sluice.step;
begin
    signal := sluice.check_name('signal', signal);
    s := sluice.open_step(a, coalesce(name, signal), 'signal', due => sluice.time_after('timeout', nullif(timeout, '0')), awaited => signal);
    if s.finished_at is null then
        s := sluice.take_signal(s);
    end if;
    if s.finished_at is null then
        perform sluice.suspend(a, 'signal', s.name, s.due_at);
    end if;
    state := case when s.finished_at is null then 'suspended' when s.timed_out then 'timed_out' else 'done' end;
    payload := s.result;
end $$;
comment on function sluice.wait_for is
    'Answers done with a signal''s payload, or timed_out. While neither is so it ends the attempt, and answers suspended.';

create view sluice.signals as
select s.job_id, s.place, s.name, s.payload, s.sent_at, s.taken_at from sluice.sent_signal s;
comment on view sluice.signals is
    'The signals that each job was sent, in order of place. Filter by job_id.';
