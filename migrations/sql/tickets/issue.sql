-- A capability has a queue of kind "route". A worker has one of kind "run", and its follow-up queue,
-- whose stored prefix is "tend", for steps that need no slot. Any node takes from the queue "common".
create function sluice.queue(kind text, name text) returns text
language sql stable parallel safe
return kind || '_' || left(encode(sha256(convert_to(name, 'UTF8')), 'hex'), 32);

-- Tells nodes, at commit, to look at a queue, at "held" jobs or at the "catalogue". Commits that
-- notify take turns, so producers, whose calls are gated, leave it to another open
-- transaction that will. A node's pulse finds whatever that leaves out.
create function sluice.wake(topic text, gated boolean) returns void
language plpgsql as $$
begin
    if lower(current_setting('sluice.notify', true)) in ('off', 'false', 'no', '0') then
        return;
    end if;
    if not gated or pg_try_advisory_xact_lock(1397511492, hashtext(topic) & 63) then
        perform pg_notify('sluice_wake', topic);
    end if;
end $$;

-- A ticket that keeps an old place in line may lie behind a claim's cursor. This topic tells nodes where.
create function sluice.lane_topic(queue text, priority integer, due_at timestamptz) returns text
language sql stable
return concat_ws(' ', queue, priority, (extract(epoch from due_at) * 1e6)::bigint);

-- A node works on one suspect at a time, so a job that kills nodes goes on to its fifth crash alone.
create function sluice.is_suspect(crashes text[]) returns boolean
language sql immutable
return coalesce(cardinality(crashes), 0) >= 3;

-- Gives each job a ticket for whatever its row says comes next, in place of any that
-- it has, or holds it in the line of a limit. The caller has locked the jobs.
-- Chosen is the worker that routing picked; offer gives the jobs slots. A job for a stopped worker waits in that
-- worker's queue, and holds no slot that another worker could use.
create function sluice.issue(ids bigint[], chosen text default null, offer boolean default false) returns void
language plpgsql as $$
declare
    moment  timestamptz := clock_timestamp();
    tickets sluice.ticket[];
    topics  text[];
    stopped text[];
    probes  bigint[] := '{}';
    old     bigint[];
    lined   bigint[];
    limited bigint[];
    held    bigint[];
begin
    if cardinality(ids) = 0 then
        return;
    end if;
    -- A job that leaves a line, or that routing has sent on, has had its turn.
    select coalesce(array_agg(j.ticket) filter (where j.ticket is not null), '{}'), array_agg(j.id) filter (where j.hold = 'room'),
           array_agg(j.id) filter (where j.limits is not null and chosen is null and not offer and j.hold is distinct from 'room' and j.slot is null
                                     and j.due_at <= moment and j.state <> 'awaiting' and not j.reported and not j.interrupted
                                     and (j.terms is null or not sluice.has_lost_its_worker(j.id)))
    into old, lined, limited from sluice.job j where j.id = any(ids);
    perform sluice.discard_tickets(old);
    if lined is not null then
        perform sluice.leave_lines(lined);
    end if;
    if limited is not null then
        limited := sluice.join_lines(limited);
        ids := array(select unnest(ids) except select unnest(limited));
        perform sluice.wake('held', false) where limited <> '{}';
    end if;
    stopped := array(select w.name from sluice.stopped_worker w);
    if stopped <> '{}' then
        probes := array(select h.probe_job from sluice.health h where h.worker = any(stopped) and h.prober is not null and h.probe_job is not null);
    end if;

    with moved as (
        update sluice.job j
        set held_version = null,
            (slot, step, ticket, hold, state) = (
                select case when n.step = 'run' and w.stopped then null when offer then 'offered' else j.slot end, n.step,
                       case when n.step is not null then sluice.next_ticket() end,
                       case when n.step is null then 'room' end,
                       case when n.step is null then 'held' when j.state = 'awaiting' then j.state else 'queued' end
                from (select (j.terms is not null or chosen is not null) and j.id <> all(probes)
                             and case when j.terms is null then chosen else j.worker end = any(stopped) as stopped) w,
                lateral (select case
                    when j.terms is not null and sluice.has_lost_its_worker(j.id) then 'expire'
                    when j.state = 'awaiting' or j.reported then 'check'
                    when j.interrupted then 'recover'
                    when w.stopped then 'run'
                    when not offer and j.slot is null and exists (select from sluice.metered_capability g where g.name = j.capability offset 0)
                        then case when j.due_at > moment then 'join' end
                    when j.terms is not null or chosen is not null then 'run'
                    else 'route' end as step offset 0) n)
        where j.id = any(ids)
        returning j.id, j.ticket, j.step, j.capability, j.tenant, j.tried, j.priority, j.due_at, j.crashes,
                  j.terms is not null as assigned,
                  j.slot = 'offered' and j.due_at <= moment as offered,
                  case when j.step = 'route' then sluice.queue('route', j.capability)
                       when j.step = 'run' and j.terms is null then (select sluice.queue('run', chosen))
                       when j.step = 'run' then sluice.queue('run', j.worker)
                       when j.step in ('check', 'recover') then sluice.queue('tend', j.worker)
                       when j.step is not null then 'common' end as queue)
    -- A job with a slot goes ahead of those that have yet to join the line, by
    -- being due a century early, and a probe goes ahead of all. Fair turns go in the order of their release.
    select array_agg((m.ticket, m.queue,
               case when f.fair or m.id = any(probes) then 1 else m.priority end,
               case when m.id = any(probes) then moment - interval '1752000 hours'
                    when f.fair then moment - interval '876000 hours' + m.priority * interval '1 microsecond'
                    when m.offered then m.due_at - interval '876000 hours' else m.due_at end,
               jsonb_strip_nulls(jsonb_build_object(
                   'job', m.id, 'step', m.step, 'capability', m.capability, 'tenant', m.tenant, 'tried', m.tried,
                   'assigned', nullif(m.assigned, false), 'suspect', nullif(sluice.is_suspect(m.crashes), false))))::sluice.ticket)
               filter (where m.ticket is not null),
           array_agg(distinct coalesce(m.queue, 'held')) filter (where m.due_at <= moment), array_agg(m.id) filter (where m.ticket is null)
    into tickets, topics, held
    from moved m
    left join lateral (select c.fair from sluice.capability c where m.offered and c.name = m.capability offset 0) f on true;

    if held is not null then
        perform sluice.join_capability_lines(held);
    end if;
    perform sluice.add_tickets(tickets);
    perform sluice.wake(topic, false) from (
        select sluice.lane_topic(t.queue, t.priority, min(t.due_at))
        from unnest(tickets) t where t.due_at <= moment group by t.queue, t.priority
        union all select unnest(topics)) w (topic);
end $$;
