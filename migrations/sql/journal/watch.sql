-- A job's stream: its messages, its progress and its end. An event's id is JOB-MESSAGE-PROGRESS-END, which has the number of
-- the last message and hashes of the other two. That is all that a reader has been told, so nothing is stored for one.

-- The next page of one stream. Progress is that of the latest attempt and follows the last message, so attempts never go back.
create function sluice.stream_page(job bigint, after text) returns table (id text, event text, data jsonb)
language plpgsql stable as $$
declare
    last_seq bigint := coalesce(split_part(after, '-', 2)::bigint, 0);
    told     text := coalesce(split_part(after, '-', 3), '');
    room     integer := 65536;
    j        record;
    m        record;
begin
    select a.attempts, a.state, a.finished_at, p.progress, sluice.progress_mark(p.progress, p.attempt) as mark into j
    from sluice.any_job a left join sluice.progress p on p.job_id = job and p.attempt = a.attempts where a.id = job;
    if not found then
        return query values (after, 'gone', '{}'::jsonb);
        return;
    end if;
    for m in select e.seq, e.attempt, e.data, e.dropped from sluice.log_entry e
             where e.job_id = job and e.kind = 'message' and e.seq > last_seq order by e.seq loop
        if room <= 0 then
            return;
        end if;
        id := concat_ws('-', job, m.seq, told, '');
        event := 'message';
        data := jsonb_build_object('attempt', m.attempt, 'data', m.data)
                || case when m.dropped is null then '{}' else jsonb_build_object('dropped', least(m.dropped, m.seq - last_seq)) end;
        room := room - greatest(octet_length(data::text), 128);
        last_seq := m.seq;
        return next;
    end loop;
    if j.mark <> told then
        told := j.mark;
        return query values (concat_ws('-', job, last_seq, told, ''), 'progress', jsonb_build_object('attempt', j.attempts, 'progress', j.progress));
    end if;
    if j.finished_at is not null then
        return query values (concat_ws('-', job, last_seq, told, to_hex(hashtextextended(j.state, (extract(epoch from j.finished_at) * 1e6)::bigint))),
                             'end', jsonb_build_object('attempt', j.attempts, 'state', j.state));
    end if;
end $$;

create function sluice.progress_mark(progress jsonb, attempt integer) returns text
language sql immutable
return to_hex(jsonb_hash_extended(progress, attempt));

-- Most streams have no news, which takes three searches of an index to find out, or one where only messages count as news.
create function sluice.watch(job_ids bigint[], after text[] default null, on_messages boolean default false)
returns table (place integer, id text, event text, data jsonb)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
begin
    return query
    select news.place::integer, page.id, page.event, page.data
    from (select w.* from unnest(job_ids, after) with ordinality w (job, after, place)
          where exists (select from sluice.log_entry e
                        where e.job_id = w.job and e.kind = 'message' and e.seq > coalesce(split_part(w.after, '-', 2)::bigint, 0) offset 0)
             or not on_messages and not exists (
                    select from sluice.job j left join sluice.progress p on p.job_id = w.job and p.attempt = j.attempts
                    where j.id = w.job and j.finished_at is null
                      and (p.job_id is null or sluice.progress_mark(p.progress, p.attempt) = split_part(w.after, '-', 3)) offset 0)
          limit 250) news
    cross join lateral sluice.stream_page(news.job, news.after) page;
end $$;
comment on function sluice.watch is
    'The next page of each job''s stream, for up to 250 that have news. `after` has each one''s last `id`, and `place` counts `job_ids` from 1. A final job always gives its `end`, and an unknown one `gone`. `on_messages` is quicker, and answers only for jobs with new messages.';

-- A job's token is job.JOB.EXPIRY.HASH, with its expiry in milliseconds since 1970. It is derived from the job's secret, so nothing stores one.
create function sluice.sign_job_token(job bigint, expiry bigint) returns text
language plpgsql stable
set enable_seqscan = off set jit = off as $$
begin
    return (select concat_ws('.', 'job', job, expiry, encode(sha256('stream'::bytea || uuid_send(j.secret) || int8send(expiry)), 'hex'))
            from sluice.any_job j where j.id = job);
end $$;

create function sluice.job_token(job_id bigint, expires_in interval default null) returns table (token text, expires_at timestamptz)
language plpgsql security definer set search_path = pg_catalog, pg_temp set timezone = 'UTC' as $$
begin
    if expires_in not between interval '1 second' and interval '24 hours' then
        raise invalid_parameter_value using message = format('expires_in is %s: use from 1 second to 24 hours', expires_in);
    end if;
    expires_at := date_trunc('milliseconds', clock_timestamp() + coalesce(expires_in, interval '1 hour'));
    token := sluice.sign_job_token(job_id, (extract(epoch from expires_at) * 1000)::bigint);
    if token is not null then
        return next;
    end if;
end $$;
comment on function sluice.job_token is
    'Makes a token that reads one job''s stream over HTTP, by default for an hour. Returns no row if there is no such job.';

-- Returns no row unless the token is the job's and has time left. Both sides are hashed again, so that the time taken says nothing of it.
create function sluice.check_job_token(job bigint, token text) returns table (tenant text, seconds_left float8)
language plpgsql
set enable_seqscan = off set jit = off as $$
declare
    expiry bigint := substring(token from '^job\.[0-9]+\.([0-9]{1,18})\.');
begin
    seconds_left := expiry / 1000.0 - extract(epoch from clock_timestamp());
    if seconds_left > 0 and sha256(convert_to(token, 'UTF8')) = sha256(convert_to(sluice.sign_job_token(job, expiry), 'UTF8')) then
        return query select j.tenant, seconds_left from sluice.any_job j where j.id = job;
    end if;
end $$;
