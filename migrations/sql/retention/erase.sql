-- An erasure takes the jobs that a tenant had when it was asked for, and those that on_fault adds for them. Nothing else can
-- come of these: their schedules go at once, and they may neither enqueue nor be undone. Nodes go round, a page at a time,
-- until one round finds none.

create function sluice.erasure_takes(e sluice.erasure, job_id bigint, fault_of bigint) returns boolean
language sql immutable
return least(job_id, fault_of) <= e.last_job;

-- Whether an erasure is to take a job of the live table.
create function sluice.is_being_erased(job_id bigint) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.job j join sluice.erasure e on e.tenant = j.tenant where j.id = job_id and sluice.erasure_takes(e, j.id, j.fault_of));
end $$;

-- Refuses an attempt that would add jobs which its tenant's erasure misses. With the lock, either this sees the erasure, or that sees their ids.
create function sluice.require_unerased(a sluice.bearer) returns void
language plpgsql as $$
begin
    perform pg_advisory_xact_lock_shared(1397511526, hashtext(j.tenant)) from sluice.job j where j.id = a.job;
    if sluice.is_being_erased(a.job) then
        raise sqlstate 'SL409' using message = format('the tenant of job %s is being erased, so it may enqueue nothing more: stop working on it', a.job);
    end if;
end $$;

create function sluice.erase(tenant text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    begun boolean;
begin
    tenant := sluice.check_name('tenant', tenant);
    perform pg_advisory_xact_lock(1397511526, hashtext(tenant));
    if exists (select from sluice.declaration x where x.kind = 'schedule' and x.setting = tenant) then
        perform from sluice.catalogue for no key update;
        delete from sluice.declaration x where x.kind = 'schedule' and x.setting = tenant;
    end if;
    -- This waits for any firing under way.
    delete from sluice.timetable t where t.tenant = tenant;
    delete from sluice.former_timing f where f.tenant = tenant;
    delete from sluice.quartz_job q where q.tenant = tenant;
    delete from sluice.quartz_import q where q.tenant = tenant;

    insert into sluice.erasure as e (tenant, act, last_job) values (tenant, 0, coalesce(pg_sequence_last_value('sluice.job_id_seq'), 0))
    on conflict on constraint erasure_pkey do update set last_job = excluded.last_job, stage = 'live', after_id = 0
    returning e.act = 0 into begun;
    if begun then
        perform sluice.record_act('erase', 'tenant', tenant, tenant);
        update sluice.erasure e set act = currval('sluice.act_id_seq') where e.tenant = tenant;
    end if;
    return begun;
end $$;
comment on function sluice.erase is
    'Has the nodes cancel a tenant''s jobs and delete all that is kept of it. Returns false if they are doing so already, and then adds what has come since.';

create view sluice.erasures as
select a.id, a.subject as tenant, a.at as asked_at, (a.detail ->> 'finished_at')::timestamptz as finished_at,
       coalesce(e.jobs, (a.detail -> 'jobs')::bigint) as jobs, e.waits_for
from sluice.act a left join sluice.erasure e on e.act = a.id where a.kind = 'tenant';
comment on view sluice.erasures is
    'Each erasure of a tenant, with how many jobs it has deleted, and when it finished.';

-- Deletes a page of the rows of a table that meet a condition, in which $1 is the tenant. Returns whether there may be more.
create function sluice.erase_rows(relation text, condition text, tenant_name text) returns boolean
language plpgsql as $$
declare
    page    constant integer := 4 * sluice.page_size();
    deleted integer;
begin
    execute format('delete from sluice.%1$I where ctid = any(array(select r.ctid from sluice.%1$I r where %2$s limit %3$s for update))', relation, condition, page)
    using tenant_name;
    get diagnostics deleted = row_count;
    return deleted = page;
end $$;

-- Whether a key of a limit is a tenant's own.
create function sluice.owns_limit_key(limit_name text, limit_key text, tenant_name text) returns boolean
language sql immutable
return case when starts_with(limit_name, 'sluice:') then limit_name like 'sluice:%:%' and limit_key = tenant_name
            else sluice.is_tenants_key(limit_key, array[tenant_name]) end;

-- Cancels the tenant's jobs among the next of the live table, and moves them to the history.
create function sluice.erase_live_page(inout e sluice.erasure, out more boolean)
language plpgsql as $$
declare
    reach   constant integer := 40 * sluice.page_size();
    seen    integer;
    last_id bigint;
    ids     bigint[];
    open    bigint[];
begin
    select count(*), max(j.id), array_agg(j.id) filter (where j.tenant = e.tenant and sluice.erasure_takes(e, j.id, j.fault_of)) into seen, last_id, ids
    from (select j.id, j.tenant, j.fault_of from sluice.job j where j.id > e.after_id order by j.id limit reach) j;
    more := seen = reach or cardinality(ids) > sluice.page_size() is true;
    ids := ids[:sluice.page_size()];
    e.after_id := coalesce(ids[sluice.page_size()], last_id, 0);
    if ids is null then
        return;
    end if;
    e.seen := 'jobs';
    open := array(select j.id from sluice.job j where j.id = any(ids) and j.ended_as is null for no key update skip locked);
    if open <> '{}' then
        perform sluice.stop(open, 'erased: its tenant is being erased');
        perform sluice.cascade_cancel(open);
        e.stopped_at := now();
    end if;
    perform sluice.archive_page();
end $$;

-- Whether a worker has yet to be told to stop the outside work of one of a tenant's jobs.
create function sluice.is_abandoning(tenant_name text) returns boolean
language plpgsql stable as $$
begin
    return exists (select from sluice.claim c where c.args is not null and c.args ->> 'tenant' = tenant_name)
        or exists (select from (select distinct o.worker from sluice.offer o) o
                   where exists (select from sluice.usable_tickets t
                                 where t.queue = sluice.queue('tend', o.worker) and t.args ->> 'step' = 'abandon' and t.args ->> 'tenant' = tenant_name offset 0));
end $$;

-- Deletes the tenant's next jobs of the history. One stays until the open jobs that run after it have heard how it ended.
create function sluice.erase_history_page(inout e sluice.erasure, out more boolean)
language plpgsql as $$
declare
    page constant integer := 4 * sluice.page_size();
    seen bigint[] := array(select h.id from sluice.history h
                           where (h.tenant, h.id) > (e.tenant, e.after_id) and h.tenant <= e.tenant order by h.tenant, h.id limit page);
    ids  bigint[] := sluice.first_that_fit(seen, page);
begin
    more := cardinality(seen) = page or ids <> seen;
    if ids = '{}' then
        return;
    end if;
    e.after_id := ids[cardinality(ids)];
    ids := array(select h.id from sluice.history h where h.id = any(ids) and sluice.erasure_takes(e, h.id, h.fault_of));
    if ids = '{}' then
        return;
    end if;
    e.seen := 'jobs';
    ids := sluice.lock_unkept(ids);
    ids := array(select i from unnest(ids) i where not exists (
        select from sluice.dependency d
        where d.parent = i and d.status in ('new', 'waiting') and exists (select from sluice.job c where c.id = d.child and c.ended_as is null offset 0)));
    perform sluice.delete_jobs(ids, 2 * page);
    e.jobs := e.jobs + cardinality(ids);
end $$;

-- Deletes a page of what names the tenant and belongs to none of its later jobs, and returns whether there may be more.
create function sluice.erase_traces(tenant_name text) returns boolean
language plpgsql as $$
declare
    own  constant text := 'sluice.owns_limit_key(r.name, r.key, $1)';
    -- Another tenant's jobs may have named the key.
    idle constant text := own || ' and not exists (select from sluice.limit_state s where (s.name, s.key) = (r.name, r.key) and (s.in_use > 0 or s.head is not null))'
                              || ' and not exists (select from sluice.limit_line w where (w.name, w.key) = (r.name, r.key))';
    -- An act since the request stays if its job does, or any of the tenant's for an act on none.
    past constant text := 'r.id < (select e.act from sluice.erasure e where e.tenant = $1)'
                              || ' or not exists (select from sluice.any_job j where j.tenant = $1 and j.id >= coalesce(r.job_id, 0) and j.id <= coalesce(r.job_id, j.id))';
    t    record;
begin
    -- Its counts of faults have come to 0, and go when they are folded.
    perform sluice.fold_tallies();
    if exists (select from sluice.fault_counts(tenant_name) f where f.jobs = 0) then
        return true;
    end if;
    -- The first is the release pass's lock, which guards the capabilities' turns.
    perform pg_advisory_xact_lock(1397511491, 1);
    perform sluice.lock_limits(wait => true);
    if sluice.take_changes(clock_timestamp()) >= 8 * sluice.page_size() then
        return true;
    end if;
    for t in
        select * from (values
            ('act', 'r.tenant = $1 and r.kind <> ''tenant'' and (' || past || ')'),
            ('act', 'r.kind = ''limit'' and sluice.owns_limit_key(r.subject, r.detail ->> ''key'', $1)'),
            ('notice', 'r.tenant = $1 and not exists (select from sluice.any_job j where j.id = r.job_id offset 0)'),
            ('line_bookmark', 'r.tenant = $1'), ('tenant_health', 'r.tenant = $1'),
            ('limit_rule', own), ('limit_pause', own), ('limit_spend', idle), ('limit_state', idle), ('limit_change', idle)) v (relation, condition)
    loop
        if sluice.erase_rows(t.relation, t.condition, tenant_name) then
            return true;
        end if;
    end loop;
    perform sluice.note_change(s.name, s.key) from sluice.limit_state s where s.head is not null and sluice.owns_limit_key(s.name, s.key, tenant_name);
    update sluice.limit_turn k set last_tenant = '' where k.last_tenant = tenant_name;
    -- An error from before schema 14 may be any tenant's.
    update sluice.health h set last_error = 'erased', erred_for = '' where h.last_error is not null and coalesce(h.erred_for, tenant_name) = tenant_name;
    update sluice.outage o set last_error = 'erased', erred_for = '' where o.last_error is not null and coalesce(o.erred_for, tenant_name) = tenant_name;
    -- The dashboard's answers may quote a key, a schedule or an error.
    update sluice.dashboard_action a set notice = 'Done.' where a.notice <> 'Done.';
    return false;
end $$;

-- Goes on with a round until a page is full. The stage that it returns is null once nothing is left.
create function sluice.advance_erasure(e sluice.erasure) returns sluice.erasure
language plpgsql as $$
declare
    -- For the nodes to stop the cancelled attempts, and to record what comes of them.
    pause constant interval := '1 second';
    page  record;
begin
    e.due_at := now();
    if e.stage = 'live' then
        e.seen := case when e.after_id > 0 then e.seen end;
        page := sluice.erase_live_page(e);
        e := page.e;
        if page.more then
            return e;
        end if;
        select 'history', 0 into e.stage, e.after_id;
        if e.stopped_at > now() - pause then
            e.due_at := now() + pause;
            return e;
        end if;
    end if;

    -- A request to stop outside work is best made while its job is there, but the job does not wait long for a worker that is away.
    if e.after_id = 0 and sluice.is_abandoning(e.tenant) then
        e.seen := 'outside work';
    end if;
    if e.seen is distinct from 'outside work' or e.stopped_at > now() - interval '30 seconds' is not true then
        -- Pages of retention might never leave this lock free.
        perform pg_advisory_xact_lock(1397511491, 2);
        if not sluice.may_delete() then
            e.due_at := now() + pause;
            return e;
        elsif sluice.delete_leftovers() then
            return e;
        end if;
        page := sluice.erase_history_page(e);
        e := page.e;
        if page.more then
            return e;
        end if;
    end if;

    if e.seen is null and exists (select from sluice.changed_order_key k where k.tenant = e.tenant and coalesce(k.job_id, 0) <= e.last_job) then
        e.seen := 'jobs';
    end if;
    if e.seen is not null then
        select 'live', 0, e.seen, now() + pause into e.stage, e.after_id, e.waits_for, e.due_at;
    elsif not sluice.erase_traces(e.tenant) then
        e.stage := null;
    end if;
    return e;
end $$;

-- Does a page of the erasure whose turn it is, and says whether to call again at once. It runs as the owner, since a node may not
-- write the audit record, and gives up rather than wait long for anyone's transaction.
create function sluice.erase_page() returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off set lock_timeout = '250ms' as $$
declare
    e sluice.erasure;
begin
    -- One that is due far ahead was dated by a clock that has since gone back.
    select * into e from sluice.erasure k where k.due_at not between now() and now() + interval '1 minute' order by k.due_at limit 1 for update skip locked;
    if not found then
        return false;
    end if;
    begin
        e := sluice.advance_erasure(e);
    exception when lock_not_available or deadlock_detected then
        select now() + interval '1 second', 'an open transaction' into e.due_at, e.waits_for;
    end;
    if e.stage is null then
        delete from sluice.erasure k where k.tenant = e.tenant;
        update sluice.act a set detail = jsonb_build_object('jobs', e.jobs, 'finished_at', clock_timestamp()) where a.id = e.act;
    else
        update sluice.erasure k
        set (due_at, stage, after_id, seen, waits_for, stopped_at, jobs)
          = (e.due_at, e.stage, e.after_id, e.seen, e.waits_for, e.stopped_at, e.jobs)
        where k.tenant = e.tenant;
    end if;
    return true;
end $$;
comment on function sluice.erase_page is
    'Private: does a page of an erasure, and says whether there may be more.';
