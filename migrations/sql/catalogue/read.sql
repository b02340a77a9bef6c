-- What a node routes by, at one moment. Its plan is pinned, since thousands of workers may register before any statistics show it.
create function sluice.read_catalogue(
    out version bigint, out max_output integer, out policies jsonb, out strategies jsonb, out offers jsonb, out pull_workers jsonb)
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    version := (select c.version from sluice.catalogue c);
    max_output := (select s.max_output_bytes from sluice.setting s);
    select jsonb_object_agg(c.name, c.policy) filter (where c.policy is not null),
           jsonb_object_agg(c.name, jsonb_build_object('name', c.strategy, 'overflow', c.overflow)) filter (where c.strategy is not null)
    into policies, strategies from sluice.capability c;
    offers := (
        select jsonb_agg(jsonb_build_object(
            'worker', o.worker, 'capability', o.capability, 'priority', o.priority, 'tenants', o.tenants,
            'servers', (select jsonb_agg(jsonb_build_object(
                            'process', s.process, 'backend', s.backend, 'tenants', s.tenants, 'diverted', s.diverted,
                            'concurrency', s.concurrency, 'weight', s.weight))
                        from sluice.serving s where s.capability = o.capability and s.worker = o.worker)))
        from sluice.offer o);
    pull_workers := (
        select jsonb_object_agg(w.name, jsonb_build_object(
            'capabilities', w.capabilities, 'followUp', sluice.queue('tend', w.name),
            'limited', exists (select from sluice.declared_limit l where l.worker = w.name offset 0),
            'digests', array(select distinct (select t.spec -> 'pull' ->> 'digest' from sluice.terms t where t.id = s.terms)
                             from sluice.serving s where s.capability = any(w.capabilities) and s.worker = w.name)))
        from (select o.worker as name, array_agg(o.capability) as capabilities from sluice.offer o
              group by o.worker having bool_and(o.backend = sluice.pull_backend())) w);
end $$;
