-- A timeout bounds the time without progress, which is a new step or checkpoint. Those are written under a shared lock
-- on the job, so its row cannot say when the last was. Whoever finds an attempt past its first deadline reads that from the journal.

-- The terms that a job is under, with its own timeout if it has one.
create function sluice.terms_with(terms integer, own_timeout interval) returns jsonb
language plpgsql stable as $$
begin
    return (select t.spec || jsonb_strip_nulls(jsonb_build_object('timeout', (extract(epoch from own_timeout) * 1e9)::bigint))
            from sluice.terms t where t.id = terms);
end $$;

create function sluice.timeout_under(terms integer, own_timeout interval) returns interval
language plpgsql stable as $$
begin
    return coalesce(own_timeout, (select (t.spec -> 'timeout')::bigint / 1000 * interval '1 microsecond' from sluice.terms t where t.id = terms));
end $$;

-- When an attempt last made progress, or null if it has made none.
create function sluice.advanced_at(job bigint, of_attempt integer) returns timestamptz
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    number integer := sluice.journal_of(job);
begin
    return greatest(
        (select coalesce(c.kept_at, '-infinity') from sluice.checkpoint c where c.job_id = job and c.attempt = of_attempt),
        (select case when s.attempt = of_attempt then s.created_at end
         from sluice.step s where s.job_id = job and s.journal = number order by s.place desc limit 1));
end $$;

-- When a job's latest attempt expires, unless it makes progress.
create function sluice.deadline_of(job bigint) returns timestamptz
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return (select greatest(j.started_at, sluice.advanced_at(j.id, j.attempts)) + sluice.timeout_under(j.terms, j.timeout)
            from sluice.job j where j.id = job and j.terms is not null);
end $$;

-- What a worker is told of its deadline. It is volatile, to see what its own statement has just kept.
create function sluice.time_left(token text) returns jsonb
language plpgsql set timezone = 'UTC' as $$
declare
    deadline timestamptz := sluice.deadline_of((sluice.find_attempt(token)).job);
begin
    return jsonb_build_object('deadline', deadline, 'timeout', trunc(greatest(extract(epoch from deadline - clock_timestamp()), 0), 3));
end $$;

-- How long an attempt on a node has gone without progress since it made some, or null if it has made none.
-- It could keep nothing while its process was without the database, so that time does not count.
create function sluice.time_since_progress(by_process integer, job bigint, of_attempt integer) returns interval
language plpgsql stable as $$
declare
    advanced timestamptz := sluice.advanced_at(job, of_attempt);
begin
    return case when advanced is not null then now() - least(now(), greatest(advanced, coalesce(sluice.listening_since(by_process), now()))) end;
end $$;

-- Since when a process could have heard from workers, or null if it has only just got the database back.
create function sluice.listening_since(by_process integer) returns timestamptz
language plpgsql stable as $$
begin
    return (select greatest(p.started_at, p.steady_since, sluice.up_since())
            from sluice.process p where p.id = by_process and p.renewed_at >= now() - least(p.lease / 2, interval '2 seconds'));
end $$;

-- A worker may have sent its result in time while nobody could hear it. So once it can be heard again, it gets a while to repeat that.
create function sluice.lenient_deadline(job bigint, grace interval, since timestamptz) returns timestamptz
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return (select greatest(sluice.deadline_of(j.id), case when j.started_at < since then since + least(grace, interval '30 seconds') end)
            from sluice.job j where j.id = job);
end $$;

-- The same for awaited work, whose callback any node can take. The grace leaves room for a worker's pause between tries.
create function sluice.awaited_deadline(job bigint, timeout interval) returns timestamptz
language plpgsql stable as $$
begin
    return sluice.lenient_deadline(job, greatest(timeout, interval '5 seconds'),
                                   coalesce((select min(sluice.listening_since(p.id)) from sluice.process p where p.id > 0 and p.pull_terms is null), now()));
end $$;
