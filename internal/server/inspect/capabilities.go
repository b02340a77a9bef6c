package inspect

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Capability is one that is declared, served or paused.
type Capability struct {
	Name               string               `json:"name" doc:"The kind of work."`
	Paused             bool                 `json:"paused" doc:"No attempt starts until it is resumed."`
	LiveWorkers        int                  `json:"live_workers" doc:"How many of its workers have a live node."`
	OnDecline          outcome.Action       `json:"on_decline" enum:"reroute,fault" doc:"What becomes of a job that its worker declines."`
	OnFailure          outcome.Action       `json:"on_failure" enum:"reroute,fault" doc:"What becomes of one that fails."`
	OnExpired          outcome.Action       `json:"on_expired" enum:"reroute,fault" doc:"What becomes of one that times out."`
	OnError            outcome.Action       `json:"on_error" enum:"reroute,fault" doc:"What becomes of one whose retries are spent."`
	MaxRerouteAttempts int                  `json:"max_reroute_attempts" doc:"The most workers that try a job, the first included."`
	Concurrency        int                  `json:"concurrency,omitempty" doc:"The most attempts at once, over all nodes. Absent without a limit."`
	PerTenant          int                  `json:"per_tenant,omitempty" doc:"The most attempts at once for each tenant."`
	Rate               int                  `json:"rate,omitempty" doc:"Starts in each rate period."`
	RatePeriodSeconds  float64              `json:"rate_period_seconds,omitempty" doc:"The period of rate."`
	Fair               bool                 `json:"fair" doc:"Tenants take turns."`
	Strategy           routing.StrategyName `json:"strategy" enum:"priority,weighted,least_busy,fastest" doc:"Picks among the workers of the highest priority."`
	Overflow           bool                 `json:"overflow" doc:"The next worker is used when the preferred one is full or at its limit."`
	OnFault            string               `json:"on_fault,omitempty" doc:"The capability that gets a job for each fault."`
}

// Capabilities lists them by name.
func Capabilities(ctx context.Context, db DB) ([]Capability, error) {
	return collect[Capability](ctx, db, `
		select c.name, c.paused, (select count(*) from sluice.workers w where w.capability = c.name and w.live_nodes > 0) as live_workers,
		       c.on_decline, c.on_failure, c.on_expired, c.on_error, c.max_reroute_attempts,
		       coalesce(c.concurrency, 0) as concurrency, coalesce(c.per_tenant, 0) as per_tenant, coalesce(c.rate, 0) as rate,
		       coalesce(extract(epoch from c.rate_period)::float8, 0) as rate_period_seconds,
		       c.fair, c.strategy, c.overflow, coalesce(c.on_fault, '') as on_fault
		from sluice.capabilities c order by c.name`)
}

// Policy returns the policy that is in force.
func (c Capability) Policy() outcome.Policy {
	return outcome.Policy{
		OnDecline: c.OnDecline, OnFailure: c.OnFailure, OnExpired: c.OnExpired, OnError: c.OnError, MaxRerouteAttempts: c.MaxRerouteAttempts,
	}
}

// Limit returns the limit that is in force.
func (c Capability) Limit() flow.Limit {
	return flow.Limit{Concurrency: c.Concurrency, PerTenant: c.PerTenant, Rate: rate(c.Rate, c.RatePeriodSeconds), Fair: c.Fair}
}

func rate(starts int, seconds float64) flow.Rate {
	return flow.Rate{Starts: starts, Per: time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)}
}

// DescribeLimit puts a limit into words. It is empty when nothing is limited.
func DescribeLimit(l flow.Limit) string {
	var bounds []string
	if l.Concurrency > 0 {
		bounds = append(bounds, fmt.Sprintf("%d at once", l.Concurrency))
	}
	if l.PerTenant > 0 {
		bounds = append(bounds, fmt.Sprintf("%d per tenant", l.PerTenant))
	}
	if l.Rate.Starts > 0 {
		bounds = append(bounds, fmt.Sprintf("%d in %s", l.Rate.Starts, render.Duration(l.Rate.Per)))
	}
	if l.Fair {
		bounds = append(bounds, "fair")
	}
	return strings.Join(bounds, ", ")
}

// DescribeWorkerLimit is [DescribeLimit] for a worker's.
func DescribeWorkerLimit(l routing.Limit) string {
	return DescribeLimit(flow.Limit{Concurrency: l.Concurrency, Rate: flow.Rate(l.Rate)})
}
