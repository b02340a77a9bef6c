-- A job's log lines and its messages. Writers of one kind take turns until they commit, so a reader that
-- asks for what follows the last seq that it saw misses nothing. They lock the job too, so nothing is written after it is deleted.

-- The second key of the advisory lock that is a writer's turn.
create function sluice.log_turn(job bigint, kind text) returns integer
language sql immutable
return case kind when 'line' then job % 2147483648 else ~ (job % 2147483648) end;

-- The last lines of an attempt that has timed out or crashed come after it, so lines are not fenced by the attempt.
create function sluice.takes_lines(finished_at timestamptz) returns boolean
language sql stable
return finished_at is null or finished_at > now() - interval '10 minutes';

create function sluice.dropped_line(dropped bigint) returns text
language sql immutable
return '[' || dropped::text || case dropped when 1 then ' line dropped]' else ' lines dropped]' end;

create function sluice.check_message(data jsonb) returns jsonb
language plpgsql stable as $$
declare
    excess text := sluice.excess(data, 65536);
begin
    if excess is not null then
        raise invalid_parameter_value using message = format('the message %s: store it elsewhere and emit a reference', excess);
    end if;
    return data;
end $$;

-- Keeps the first MiB and the last, and puts one entry in place of those between.
create function sluice.trim_log(job bigint, of_kind text, size bigint) returns void
language plpgsql as $$
begin
    with gone as (
        delete from sluice.log_entry e
        where e.job_id = job and e.kind = of_kind and e.reach > 1048576 and e.reach <= size - 1048576
        returning e.seq, e.reach, e.at, e.attempt, e.dropped)
    insert into sluice.log_entry (job_id, kind, seq, reach, at, attempt, dropped, level, message)
    select job, of_kind, g.seq, g.reach, g.at, g.attempt, t.dropped,
           case of_kind when 'line' then 'warn' end, case of_kind when 'line' then sluice.dropped_line(t.dropped) end
    from (select * from gone order by seq desc limit 1) g, (select sum(coalesce(dropped, 1))::bigint as dropped from gone) t;
end $$;

-- Stores in one row each write that begins a log and is short, as the whole log of a quick job is. Returns the ids of the other writers.
-- Later lines have a row each, so that an index finds those that follow one, and the middle can be dropped line by line.
create function sluice.begin_logs(ids bigint[], attempts integer[], writers integer[], times timestamptz[], levels text[], bodies text[],
                                  drops bigint[], keys bigint[]) returns bigint[]
language plpgsql as $$
declare
    moment   constant timestamptz := clock_timestamp();
    earliest constant timestamptz := moment - interval '1 day';
    others   bigint[] := ids;
    job      bigint;
begin
    for job in
        insert into sluice.log_entry (job_id, kind, key, seq, reach, at, attempt, times, levels, lines)
        select ids[w.writer], 'line', keys[w.writer], w.lines, w.size, w.latest, attempts[w.writer], w.times, w.levels, w.bodies
        from (select e.writer, count(*) as lines, sum(greatest(octet_length(e.body), 128)) as size, max(e.at) as latest,
                     array_agg(e.at) as times, array_agg(e.level) as levels, array_agg(e.body) as bodies
              from (select unnest(writers) as writer, generate_subscripts(writers, 1) as place, unnest(times) as at,
                           unnest(levels) as level, unnest(bodies) as body, unnest(drops) as dropped order by writer, place) e
              group by e.writer having bool_and((e.dropped = 0 and e.at between earliest and moment) is true)) w
        where w.lines > 1 and w.size <= 128 * 128 and ids[w.writer] is not null and w.writer = array_position(ids, ids[w.writer])
          and not exists (select from sluice.log_entry e where e.job_id = ids[w.writer] and e.kind = 'line' offset 0)
        returning job_id
    loop
        others[array_position(ids, job)] := null;
    end loop;
    return others;
end $$;

-- Adds entries for writers that have their turn. Each entry names its writer by its place in ids, and is passed over if that id is null,
-- or if the writer's key has been seen before. Its last entry keeps the key.
create function sluice.append_log(of_kind text, ids bigint[], attempts integer[],
                                  writers integer[], times timestamptz[], levels text[], bodies text[], drops bigint[],
                                  keys bigint[] default null) returns void
language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
    long   record;
begin
    for long in
        with writer as materialized (
            select w.*, coalesce(l.seq, 0) as seq, coalesce(l.reach, 0) as reach
            from unnest(ids, attempts, keys) with ordinality w (id, attempt, key, place)
            left join lateral (select e.seq, e.reach from sluice.log_entry e where e.job_id = w.id and e.kind = of_kind order by e.seq desc limit 1) l on true
            where w.id is not null
              and (w.key is null or w.place = array_position(keys, w.key) and not exists (select from sluice.log_entry e where e.key = w.key offset 0))),
        added as (
            insert into sluice.log_entry (job_id, kind, key, seq, reach, at, attempt, dropped, level, message, data)
            select w.id, of_kind, case when writers[e.place + 1] is distinct from e.writer then w.key end,
                   w.seq + row_number() over turn, w.reach + sum(greatest(octet_length(e.body), 128)) over turn,
                   case when e.at between moment - interval '1 day' and moment then e.at else moment end, w.attempt, nullif(e.dropped, 0),
                   case when e.dropped > 0 then 'warn' when of_kind = 'line' then e.level end,
                   case when e.dropped > 0 then sluice.dropped_line(e.dropped) when of_kind = 'line' then e.body end,
                   case when of_kind = 'message' then sluice.check_message(e.body::jsonb) end
            from unnest(writers, times, levels, bodies, drops) with ordinality e (writer, at, level, body, dropped, place)
            join writer w on w.place = e.writer
            window turn as (partition by w.id order by e.place rows unbounded preceding)
            returning job_id, reach)
        select a.job_id, max(a.reach) as size from added a where a.reach > 2 * 1048576 group by a.job_id
    loop
        perform sluice.trim_log(long.job_id, of_kind, long.size);
    end loop;
end $$;

-- A node's group commit, which waits for nobody. Says of each token: stored, busy, over or unknown.
create function sluice.record_log(of_kind text, tokens text[], writers integer[], times timestamptz[], levels text[], bodies text[], drops bigint[],
                                  keys bigint[] default null) returns text[]
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    bearers  sluice.bearer[] := array(select a from sluice.find_attempts(tokens) a);
    ids      bigint[] := array(select b.job from unnest(bearers) b where b.status <> 'unknown');
    locked   bigint[];
    attempts integer[];
    statuses text[];
begin
    if of_kind = 'message' then
        locked := array(select j.id from sluice.job j where j.id = any(ids) for share skip locked);
    else
        locked := array(select j.id from sluice.job j where j.id = any(ids) for key share skip locked);
        if cardinality(locked) < cardinality(ids) then
            locked := locked || array(select h.id from sluice.history h where h.id = any(ids) for key share skip locked);
        end if;
    end if;
    locked := array(select i from unnest(locked) i where pg_try_advisory_xact_lock(1397511499, sluice.log_turn(i, of_kind)));

    select array_agg(w.status order by w.place), array_agg(case w.status when 'stored' then w.job end order by w.place), array_agg(w.attempt order by w.place)
    into statuses, ids, attempts
    from (select b.ordinality as place, b.job, b.attempt,
                 case when b.status = 'unknown' or j.open is null then 'unknown'
                      when not j.open then 'over' when b.job = any(locked) then 'stored' else 'busy' end as status
          from unnest(bearers) with ordinality b
          left join lateral (
              select case of_kind when 'line' then sluice.takes_lines(j.finished_at)
                     else j.attempts = b.attempt and sluice.is_under_way(j.state, j.interrupted, j.reported) end is true as open
              from sluice.any_job j where j.id = b.job limit 1) j on true) w;
    if of_kind = 'line' then
        ids := sluice.begin_logs(ids, attempts, writers, times, levels, bodies, drops, keys);
    end if;
    perform sluice.append_log(of_kind, ids, attempts, writers, times, levels, bodies, drops, keys) where array_remove(ids, null) <> '{}';
    return statuses;
end $$;

-- Adds one entry in the caller's transaction, which has locked the job.
create function sluice.append_entry(a sluice.bearer, kind text, level text, body text) returns void
language plpgsql as $$
begin
    perform pg_advisory_xact_lock(1397511499, sluice.log_turn(a.job, kind));
    perform sluice.append_log(kind, array[a.job], array[a.attempt], '{1}', '{}', array[level], array[body], '{}');
exception when unique_violation then
    raise serialization_failure using message = format('job %s has written a %s since this transaction began: try the transaction again', a.job, kind);
end $$;

create function sluice.log(token text, message text, level text default 'info') returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    a     sluice.bearer := sluice.find_attempt(token);
    line  text := replace(coalesce(message, ''), token, '[redacted]');
    named text := lower(coalesce(level, ''));
    usual text := case when named in ('trace', 'debug') then 'debug' when named in ('', 'info', 'notice') then 'info'
                       when named in ('warn', 'warning') then 'warn'
                       when named in ('error', 'critical', 'fatal', 'alert', 'emergency') then 'error' end;
begin
    if usual is null then
        raise invalid_parameter_value using message = format('level is %L: use debug, info, warn or error', left(level, 40));
    elsif a.status = 'unknown' or sluice.keep_jobs(array[a.job]) = '{}' then
        a.status := 'unknown';
    elsif (select sluice.takes_lines(j.finished_at) from sluice.any_job j where j.id = a.job) then
        a.status := 'current';
    end if;
    perform sluice.append_entry(sluice.require_current(a), 'line', usual, case when length(line) > 8192 then left(line, 8189) || '...' else line end);
end $$;
comment on function sluice.log is
    'Adds a line to the log of an attempt''s job, also after the attempt, until the job has been final for ten minutes.';

create function sluice.emit(token text, data jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    perform sluice.append_entry(sluice.hold_attempt(token, alone => false), 'message', null,
                                sluice.redact(sluice.check_message(coalesce(data, 'null')), token)::text);
end $$;
comment on function sluice.emit is
    'Stores a message of the current attempt, for whoever watches its job.';

-- The first branch has no condition of its own, so that its index gives a page in order.
create view sluice.logs as
select l.job_id, l.attempt, l.at, l.level, l.message, l.id
from (select e.job_id, e.kind, e.attempt, e.at, e.level, e.message, e.seq as id from sluice.log_entry e
      union all
      select e.job_id, e.kind, e.attempt, u.at, u.level, u.message, u.id
      from sluice.log_entry e, unnest(e.times, e.levels, e.lines) with ordinality u (at, level, message, id)
      where e.seq <= 128 and e.lines is not null) l
where l.kind = 'line' and l.message is not null;
comment on view sluice.logs is
    'Each job''s log. A job''s lines commit in the order of their ids.';
