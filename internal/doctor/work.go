package doctor

import (
	"context"
	"fmt"
	"time"
)

// nodes finds lapsed leases. A live node clears them away, so they are urgent only when there is none.
func (d Doctor) nodes(ctx context.Context) ([]Finding, error) {
	type row struct {
		Name   string
		Silent time.Duration
		Alone  bool
	}
	return each(ctx, d.Pool, func(n row) Finding {
		problem := fmt.Sprintf("node %q is dead: it last renewed its lease %s ago", n.Name, rounded(n.Silent))
		if n.Alone {
			return Finding{true, problem + ", and no node is live", "start a node, which recovers the dead one's work"}
		}
		return Finding{false, problem, "read its log and start it again; the live nodes recover its work"}
	}, `select name, now() - renewed_at, not exists (select from sluice.nodes where live) from sluice.nodes where not live order by name`)
}

// unserved finds due work that no live node accepts. A catalogued worker may just be in a deploy, and is waited for.
func (d Doctor) unserved(ctx context.Context) ([]Finding, error) {
	type row struct {
		Capability, Tenant string
		Jobs               int64
		Waited             time.Duration
		Absent             []string
	}
	return each(ctx, d.Pool, func(u row) Finding {
		problem := fmt.Sprintf("no live node accepts %q for tenant %q: %s due, the oldest for %s",
			u.Capability, u.Tenant, count(u.Jobs, "job"), rounded(u.Waited))
		if len(u.Absent) == 0 {
			return Finding{true, problem, "start a node with a worker for this capability and tenant, or cancel the jobs if the name is a mistake"}
		}
		return Finding{u.Waited >= d.Patience, problem,
			fmt.Sprintf("start a node that serves one of the workers %q, or `scheduler workers retire` those that are gone for good", u.Absent)}
	}, `
		select u.capability, u.tenant, u.jobs, now() - u.oldest,
		       array(select w.name from sluice.workers w
		             where w.capability = u.capability and w.live_nodes = 0 and (w.tenants = '{}' or u.tenant = any(w.tenants))
		             order by w.name)
		from sluice.unserved u order by u.oldest`)
}

// schedules finds those that cannot fire, and those that no node is there to fire.
func (d Doctor) schedules(ctx context.Context) ([]Finding, error) {
	type invalid struct{ Name, Tenant, Reason string }
	found, err := each(ctx, d.Pool, func(s invalid) Finding {
		return Finding{true, fmt.Sprintf("schedule %q of tenant %q is invalid and never fires: %s", s.Name, s.Tenant, s.Reason),
			"correct it and declare it again, or remove it with `scheduler schedules delete`"}
	}, `select name, tenant, coalesce(reason, '') from sluice.schedules where state = 'invalid' order by tenant, name`)
	if err != nil {
		return nil, err
	}

	type overdue struct {
		Schedules int64
		Late      time.Duration
	}
	late, err := each(ctx, d.Pool, func(o overdue) Finding {
		return Finding{o.Late >= d.Patience,
			fmt.Sprintf("no node is live to fire schedules: %s due, the oldest for %s", count(o.Schedules, "schedule"), rounded(o.Late)), "start a node"}
	}, `
		select count(*), now() - min(coalesce(next_fire_at, timed_from)) from sluice.schedules
		where state = 'active' and coalesce(next_fire_at, timed_from) < now() and not exists (select from sluice.nodes where live)
		having count(*) > 0`)
	return append(found, late...), err
}

// paused is never urgent, because somebody chose it.
func (d Doctor) paused(ctx context.Context) ([]Finding, error) {
	type row struct {
		Name, Literal string
		For           time.Duration
		Jobs          int64
	}
	return each(ctx, d.Pool, func(p row) Finding {
		return Finding{false, fmt.Sprintf("capability %q has been paused for %s, with %s unfinished", p.Name, rounded(p.For), count(p.Jobs, "job")),
			fmt.Sprintf("run `select sluice.resume(%s)` once the reason has passed", p.Literal)}
	}, `
		select p.name, quote_literal(p.name), now() - p.since,
		       (select count(*) from sluice.jobs j where j.capability = p.name and j.finished_at is null)
		from sluice.paused_capability p order by p.since`)
}
