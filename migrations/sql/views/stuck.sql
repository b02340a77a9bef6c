-- For the doctor: work that nothing should be holding back. In a sound cluster a job shows here only for a
-- moment, so the doctor looks again and again, and names those that stay. The cost does not grow with the backlog.

-- Whether a process could start another attempt on a worker now. For a while after an outage, load comes back in steps.
create function sluice.has_room(s sluice.serving) returns boolean
language plpgsql stable as $$
begin
    return not exists (select from sluice.stopped_worker w where w.name = s.worker)
       and not exists (select from sluice.health h where h.worker = s.worker and h.closed_at > now() - interval '15 seconds')
       and coalesce(sluice.worker_room(s.worker) > 0, true)
       and s.concurrency > (
           select count(*) from sluice.claims c
           where c.process = s.process and exists (
               select from sluice.job j
               where j.id = c.job_id and j.ticket = c.ticket and j.state = 'running' and j.worker = s.worker offset 0));
end $$;

-- Whether the release pass owes a slot to the first job that waits under a capability's limit.
-- Where tenants take turns, it may not be that job's, unless nobody has a slot at all.
create function sluice.owes_slot(capability_name text) returns boolean
language plpgsql stable as $$
declare
    c sluice.capability;
begin
    select * into c from sluice.capability k where k.name = capability_name;
    return not exists (select from sluice.paused_capability p where p.name = capability_name) and (
        select least(1, sluice.free_room('sluice:capability', capability_name) - count(*) filter (where j.slot = 'offered'),
                     case when c.fair or c.per_tenant is not null
                          then 1 - count(*) - (select coalesce(sum(s.in_use), 0) from sluice.limit_state s where (s.name, s.key) = ('sluice:capability', c.name)) end) > 0
        from sluice.last_turn(capability_name) t, unnest(t.jobs) u (id), lateral (select j.slot from sluice.job j where j.id = u.id offset 0) j
        where j.slot is not null);
end $$;

-- The kinds:
--   unclaimed   it is at the head of its queue, and a node that could take it has room
--   unstarted   a node has claimed it, and has room
--   unsettled   its attempt is past its timeout, or its node has been dead for a whole lease
--   unreleased  it is held, and what it waited for is over
--   unqueued    it is due, and its ticket is not
create function sluice.movable_jobs() returns table (kind text, job_id bigint, capability text, attempts integer, node text)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_column
begin
    return query
    with live as materialized (
        select n.process, n.name from sluice.nodes n where n.live and not n.draining),
    served as materialized (
        select s.process, s.capability, s.worker, sluice.has_room(s) as room,
               exists (select from sluice.stopped_worker w where w.name = s.worker) as stopped
        from sluice.serving s where s.process in (select process from live)),
    ticketed as materialized (
        select j.id, j.state, j.step, j.started_at, j.terms, t.queue, t.claimant
        from (select h.id, (h.args -> 'job')::bigint as job_id, h.queue, null::integer as claimant
              from unnest(sluice.due_queues()) q (name), lateral (
                  select d.id, d.args, d.queue from sluice.due_tickets d where d.queue = q.name order by d.priority, d.due_at, d.id limit 1) h
              union all
              select c.ticket, c.job_id, null, c.process from sluice.claims c) t
        cross join lateral (select j.id, j.state, j.step, j.started_at, j.terms from sluice.job j
                            where j.id = t.job_id and j.ticket = t.id offset 0) j),
    -- The first and the last unfinished jobs of each capability that is served.
    names as (select distinct s.capability as name from served s),
    sample as materialized (
        select distinct j.id, j.state, j.hold, j.due_at, j.ticket
        from names n, (select greatest(2000 / greatest(count(*), 1), 10) as jobs from names) share, lateral (
            (select j.id, j.state, j.hold, j.due_at, j.ticket from sluice.job j
             where j.finished_at is null and j.capability between n.name and n.name order by j.capability, j.id limit share.jobs)
            union all
            (select j.id, j.state, j.hold, j.due_at, j.ticket from sluice.job j
             where j.finished_at is null and j.capability between n.name and n.name order by j.capability desc, j.id desc limit share.jobs)) j),
    movable (kind, id, process) as (
        select case when t.claimant is null then 'unclaimed' else 'unstarted' end, t.id, t.claimant
        from ticketed t
        where t.state <> 'running' and case
            when t.step in ('expire', 'join') then t.claimant is null or t.claimant in (select process from live)
            when t.claimant is not null and t.step in ('check', 'recover') then false -- It may be asking the backend.
            else exists (
                select from sluice.takers k join served s on s.capability = k.capability and s.process = any(k.processes) and s.worker = any(k.live)
                where k.id = t.id and s.process = coalesce(t.claimant, s.process) and case t.step
                    when 'route' then s.room
                    when 'run' then s.room and (t.claimant is not null or t.queue = sluice.queue('run', s.worker))
                    else not s.stopped end) end
        union all
        select 'unsettled', t.id, t.claimant
        from ticketed t left join sluice.process p on p.id = t.claimant
        where t.claimant is not null and (p.id is null or p.renewed_at + 2 * p.lease < now() or t.state in ('running', 'awaiting')
              and sluice.deadline_of(t.id) < now())
        union all
        select 'unreleased', h.id, null
        from names n, lateral (
            select w.job_id as id from sluice.limit_line w where (w.name, w.key) = ('sluice:capability', n.name) order by w.place limit 1) h
        where sluice.owes_slot(n.name)
        union all
        select 'unreleased', s.id, null from sample s
        where case s.hold
            when 'unserved' then (select k.live <> '{}' from sluice.takers k where k.id = s.id)
            when 'room' then (select w.name <> 'sluice:capability' and w.place <= k.head and w.cost <= k.free - k.kept is not false and w.cost > k.most is not true
                              from sluice.limit_line w, sluice.standing(w.name, w.key, now()) k where w.job_id = s.id) is not false
            else s.state = 'held' and not exists (
                select from sluice.job b where b.id = (select k.blocked_by from sluice.blocker k where k.id = s.id) and b.ended_as is null) end
        union all
        select 'unqueued', s.id, null from sample s
        where s.state in ('queued', 'awaiting') and s.due_at < now()
          and (select t.due from sluice.tickets t where t.id = s.ticket) is not true
          and (s.ticket is null or s.ticket not in (select c.ticket from sluice.claims c)))
    select m.kind, m.id, j.capability, j.attempts, coalesce((select p.node from sluice.process p where p.id = m.process), '')
    from movable m, lateral (select j.capability, j.attempts from sluice.job j where j.id = m.id offset 0) j
    where exists (select from live);
end $$;
comment on function sluice.movable_jobs is
    'Private: for the doctor, a sample of the jobs that nothing should be holding back.';
