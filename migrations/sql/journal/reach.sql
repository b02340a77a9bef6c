-- Rule 18. An attempt's token enqueues and reads only within its reach: some capabilities of some tenants, where null is all.
-- Without that, whoever does one job could have any work done, and read any job's output by its key or as a parent.

-- A configured worker's reach is what nodes declare at the moment, so a change holds for attempts under way. Where
-- nodes differ it is what any of them gives, and while none serves the worker, what its assignment began with.
-- A pull worker's is that of the claim which got the attempt, since its name may be shared. One that is interrupted has only its job's.
create function sluice.reach_of(a sluice.bearer, out capabilities text[], out tenants text[])
language plpgsql stable as $$
declare
    job  record;
    more jsonb;
begin
    select j.capability, j.tenant, j.worker, j.backend, j.terms into job from sluice.job j where j.id = a.job;
    capabilities := array[job.capability];
    tenants := array[job.tenant];
    if job.backend = sluice.pull_backend() then
        select case when r.capabilities is not null then r.capabilities || job.capability end,
               case when r.tenants is not null then r.tenants || job.tenant end
        into capabilities, tenants
        from sluice.pull_reach r where r.terms = (select p.terms from sluice.pulled_attempt p where p.ticket = a.ticket);
        if not found then
            select array[job.capability], array[job.tenant] into capabilities, tenants;
        end if;
        return;
    end if;
    more := (select jsonb_path_query_array(jsonb_agg(t.spec), '$[*].may_enqueue[*]') from sluice.terms t where t.id = any(coalesce(
        (select array_agg(s.terms) from sluice.serving s where (s.capability, s.worker) = (job.capability, job.worker)), array[job.terms])));
    if more ? '*' then
        select null, null into capabilities, tenants;
    else
        capabilities := capabilities || array(select jsonb_array_elements_text(more))
            -- The catalogue keeps a capability for a while after it has been taken from the worker.
            || (select coalesce(array_agg(o.capability) filter (where exists (
                                    select from sluice.serving s where (s.capability, s.worker) = (o.capability, o.worker))), array_agg(o.capability))
                from sluice.offer o where o.worker = job.worker);
    end if;
end $$;

create function sluice.is_within(capability text, tenant text, capabilities text[], tenants text[]) returns boolean
language sql immutable
return (capabilities is null or capability = any(capabilities)) and (tenants is null or tenant = any(tenants));

-- The constraint's name tells this refusal from that of a role which lacks a grant.
create function sluice.refuse_reach(a sluice.bearer, what text) returns void
language plpgsql stable as $$
declare
    job record;
begin
    select j.worker, j.backend = sluice.pull_backend() as pulled into job from sluice.job j where j.id = a.job;
    -- The next attempt may have the reach, so the worker must not fail the job for this.
    if job.pulled and not exists (select from sluice.pulled_attempt p where p.ticket = a.ticket) then
        a.status := 'over';
        perform sluice.require_current(a);
    end if;
    raise insufficient_privilege using constraint = 'may_enqueue', message = format(
        '%s is beyond the reach of worker %s: %s', what, to_json(job.worker), case when job.pulled
            then 'a pull worker has no may_enqueue, so in http.tokens list the capability or tenant for its token, or add the scope enqueue'
            else 'add the capability to its may_enqueue, or "*" for every capability and tenant' end);
end $$;

-- Refuses checked requests that would touch a job beyond an attempt's reach. Keys and debounce keys belong to a capability and
-- tenant, so they need no look. It comes before anything is added or locked, and does not say whether a job exists.
create function sluice.check_reach(a sluice.bearer, requests sluice.job_request[]) returns void
language plpgsql stable as $$
declare
    reach record := sluice.reach_of(a);
    own   record;
    stray text;
begin
    if reach.capabilities is null and reach.tenants is null then
        return;
    end if;
    select j.tenant, j.order_key, j.group_key, j.limits, j.backend into own from sluice.job j where j.id = a.job;
    stray := coalesce(
        (select format('jobs[%s], with the capability %s and the tenant %s,', r.ordinality - 1, to_json(r.capability), to_json(r.tenant))
         from unnest(requests) with ordinality r where not sluice.is_within(r.capability, r.tenant, reach.capabilities, reach.tenants) limit 1),
        (select format('job %s, which jobs[%s] is to run after, does not exist or', p.id, r.ordinality - 1)
         from unnest(requests) with ordinality r, unnest(r.after) p (id)
         where (select sluice.is_within(j.capability, j.tenant, reach.capabilities, reach.tenants) from sluice.any_job j where j.id = p.id) is not true limit 1),
        -- Lines and groups span a tenant's capabilities. The job's own are its to join, and of any other a page is looked at.
        (select format('a job that has the order_key %s', to_json(k.order_key))
         from (select distinct r.tenant, r.order_key from unnest(requests) r
               where r.order_key is not null and (r.tenant, r.order_key) is distinct from (own.tenant, own.order_key)) k
         where reach.capabilities is not null and exists (
             select from (select j.capability from sluice.job j
                          where j.tenant = k.tenant and j.order_key = k.order_key and j.ended_as is null limit sluice.page_size()) j
             where j.capability <> all(reach.capabilities)) limit 1),
        (select format('a job that has the group_key %s', to_json(k.group_key))
         from (select distinct r.tenant, r.group_key from unnest(requests) r
               where r.group_key is not null and (r.tenant, r.group_key) is distinct from (own.tenant, own.group_key)) k
         where reach.capabilities is not null and exists (
             select from (select j.capability from sluice.any_job j where j.tenant = k.tenant and j.group_key = k.group_key limit sluice.page_size()) j
             where j.capability <> all(reach.capabilities)) limit 1),
        -- A token that is confined to tenants names their keys, and those that its job was given. A configured worker is the operator's own.
        (select format('the key %s of limit %s, which is neither a tenant''s name nor begins with one and a colon,', l -> 'key', l -> 'name')
         from unnest(requests) r, jsonb_array_elements(r.limits) l
         where own.backend = sluice.pull_backend() and not exists (
                   select from sluice.pull_reach t
                   where t.terms = (select p.terms from sluice.pulled_attempt p where p.ticket = a.ticket) and coalesce(t.tenants, '{}') = '{}')
           and not sluice.is_tenants_key(l ->> 'key', reach.tenants) and (own.limits @> jsonb_build_array(l - 'cost')) is not true limit 1));
    if stray is not null then
        perform sluice.refuse_reach(a, stray);
    end if;
end $$;
