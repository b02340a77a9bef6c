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
	Name               string               `json:"name"`
	Paused             bool                 `json:"paused"`
	LiveWorkers        int                  `json:"live_workers"`
	OnDecline          outcome.Action       `json:"on_decline" enum:"reroute,fault"`
	OnFailure          outcome.Action       `json:"on_failure" enum:"reroute,fault"`
	OnExpired          outcome.Action       `json:"on_expired" enum:"reroute,fault"`
	OnError            outcome.Action       `json:"on_error" enum:"reroute,fault"`
	MaxRerouteAttempts int                  `json:"max_reroute_attempts"`
	Concurrency        int                  `json:"concurrency,omitempty"`
	PerTenant          int                  `json:"per_tenant,omitempty"`
	Rate               int                  `json:"rate,omitempty" doc:"Starts in each rate period."`
	RatePeriodSeconds  float64              `json:"rate_period_seconds,omitempty"`
	Fair               bool                 `json:"fair"`
	Strategy           routing.StrategyName `json:"strategy" enum:"priority,weighted,least_busy,fastest"`
	Overflow           bool                 `json:"overflow"`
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
