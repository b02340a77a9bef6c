-- Every door leads to the public functions, and each of those records its own act, as the owner.

-- The name is stamped with its transaction's start, so that none which is left on a pooled session counts.
create function sluice.act_for(name text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform set_config('sluice.actor', extract(epoch from now()) || ' ' || sluice.check_name('name', name), true);
end $$;
comment on function sluice.act_for is
    'Names the person for whom the rest of this transaction acts. The record keeps the role beside the name.';

-- The role that called, where current_user would be the owner of the function that it called.
create function sluice.calling_role() returns name
language sql stable
return coalesce(nullif(current_setting('role'), 'none'), session_user);

-- Whether the caller has a node's rights, with which it could write any job's history.
create function sluice.called_by_node() returns boolean
language sql stable
return has_table_privilege(sluice.calling_role(), 'sluice.event', 'insert');

-- A node is taken at its word, since it has checked a token. Any other role stays in front of the name that it gives.
create function sluice.actor() returns text
language plpgsql stable as $$
declare
    stamp constant text := extract(epoch from now()) || ' ';
    given constant text := current_setting('sluice.actor', true);
    name  constant text := case when starts_with(given, stamp) then nullif(substr(given, length(stamp) + 1, 200), '') end;
begin
    return case when name is null then sluice.calling_role()::text
                when sluice.called_by_node() then name
                else format('%s for %s', sluice.calling_role(), name) end;
end $$;

-- The action is the name of the public function. The detail holds names and counts, and never a job's data.
create function sluice.record_act(action text, kind text, subject text, tenant text default null, detail jsonb default null,
                                  job_id bigint default null) returns void
language plpgsql as $$
begin
    insert into sluice.act (actor, role, action, kind, subject, tenant, detail, job_id)
    values (sluice.actor(), session_user, action, kind, subject, tenant, nullif(jsonb_strip_nulls(detail), '{}'), job_id);
end $$;

create function sluice.record_job_act(action text, job_id bigint, detail jsonb default null) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    perform sluice.record_act(action, 'job', j.id::text, j.tenant, detail, j.id) from sluice.any_job j where j.id = job_id;
end $$;

create view sluice.audit as
select a.id, a.at, a.actor, a.role, a.action, a.kind, a.subject, a.tenant, a.job_id, a.detail from sluice.act a;
comment on view sluice.audit is
    'Each act of an operator that changed something, in order of id.';

-- It runs as the owner, since a node may not write the record. What a node declares can only add to the owner's period.
create function sluice.purge_audit() returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    page    constant integer := 4 * sluice.page_size();
    cutoff  constant timestamptz := now() - greatest(
        (select s.keep_audit from sluice.setting s),
        (select max(x.value::bigint) * interval '1 microsecond' from sluice.declaration x where (x.kind, x.name) = ('retention', 'audit')));
    deleted integer;
begin
    delete from sluice.act a
    where a.id = any(array(select o.id from sluice.act o where o.at < cutoff order by o.at limit page for update skip locked));
    get diagnostics deleted = row_count;
    return deleted = page;
end $$;
comment on function sluice.purge_audit is
    'Private: deletes a page of the acts that are past their retention, and says whether there may be more.';
