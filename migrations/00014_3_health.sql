-- +goose Up
-- Routing passes the worker over until then, and afterwards tries it now and again. It is null for a sound worker.
alter table sluice.breaker add avoid_until timestamptz;

-- Under an open breaker, cooling_until only repeated the time of the next probe.
insert into sluice.breaker as b (worker, avoid_until)
select o.worker, max(o.cooling_until) from sluice.offer o where o.cooling_until is not null group by o.worker
on conflict (worker) do update set avoid_until = excluded.avoid_until where b.waits_until > now() is not true;

-- +goose Down
update sluice.offer o set cooling_until = coalesce(b.avoid_until, b.next_probe_at) from sluice.breaker b where b.worker = o.worker;
alter table sluice.breaker drop avoid_until;
