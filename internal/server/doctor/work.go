package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/server/inspect"
)

// nodes finds a cluster without any, those that are stalled, and lapsed leases. A live node clears
// those away, so they are urgent only when there is none.
func (d Doctor) nodes(ctx context.Context) (found []Finding, err error) {
	nodes, err := inspect.Nodes(ctx, d.Pool)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		// Before the first deploy there is nothing to be alarmed at.
		workers, err := inspect.Workers(ctx, d.Pool)
		return []Finding{{len(workers) > 0, "no node is running, so no job runs and no schedule fires", "start one with `scheduler run`"}}, err
	}
	now, err := inspect.Now(ctx, d.Pool)
	alone := inspect.CountLive(nodes) == 0
	for _, n := range nodes {
		problem := fmt.Sprintf("node %q is dead: it last renewed its lease %s ago", n.Name, rounded(now.Sub(n.RenewedAt)))
		switch {
		case alone:
			found = append(found, Finding{true, problem + ", and no node is live", "start a node, which recovers the dead one's work"})
		case n.IsStalled():
			found = append(found, Finding{true, fmt.Sprintf("node %q is stalled: %s", n.Name, strings.Join(n.Stalled, "; ")),
				"put right what its log says that the database refuses, such as a full disk or a lost right; it then goes on by itself"})
		case !n.Live:
			found = append(found, Finding{false, problem, "read its log and start it again; the live nodes recover its work"})
		}
	}
	return found, err
}

// unserved finds due work that no live node accepts. A catalogued worker may just be in a deploy, and is waited for.
func (d Doctor) unserved(ctx context.Context) (found []Finding, err error) {
	all, err := inspect.UnservedWork(ctx, d.Pool)
	if err != nil {
		return nil, err
	}
	now, err := inspect.Now(ctx, d.Pool)
	for _, u := range all {
		waited := now.Sub(u.Oldest)
		f := Finding{true,
			fmt.Sprintf("no live node accepts %q for tenant %q: %s due, the oldest for %s", u.Capability, u.Tenant, count(u.Jobs, "job"), rounded(waited)),
			"start a node with a worker for this capability and tenant, or cancel the jobs if the name is a mistake"}
		if len(u.WaitingFor) > 0 {
			f.Urgent = waited >= d.Patience
			f.Cure = fmt.Sprintf("start a node that serves one of the workers %q, or `scheduler workers retire` those that are gone for good", u.WaitingFor)
		}
		if strings.HasPrefix(u.Capability, "quartz:") {
			f.Cure = startQuartz
		}
		found = append(found, f)
	}
	return found, err
}

// paused is never urgent, because somebody chose it.
func (d Doctor) paused(ctx context.Context) ([]Finding, error) {
	type row struct {
		Name, Literal string
		Lasted        time.Duration
		Jobs          int64
	}
	return each(ctx, d.Pool, func(p row) Finding {
		return Finding{false, fmt.Sprintf("capability %q has been paused for %s, with %s unfinished", p.Name, rounded(p.Lasted), count(p.Jobs, "job")),
			fmt.Sprintf("run `select sluice.resume(%s)` once the reason has passed", p.Literal)}
	}, `
		select p.name, quote_literal(p.name) as literal, now() - p.since as lasted,
		       (select count(*) from sluice.jobs j where j.capability = p.name and j.finished_at is null) as jobs
		from sluice.paused_capability p order by p.since`)
}
