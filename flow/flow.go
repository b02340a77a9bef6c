// Package flow controls how fast a capability's jobs start.
//
// A [Limit] holds across the cluster, and is declared in a node's configuration.
// A [Quota] holds for each key of a named limit, over all jobs that name it.
// A [Client] sets those at run time, pauses and resumes, and reads a group's progress.
// Order and dependencies are asked for on each job, with OrderKey and After in its request.
//
// All of them work by one mechanism: a job that cannot go yet is held, with no
// place in any queue, until a pass over committed state releases it.
package flow

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/routing"
)

// Limit bounds a capability's jobs across all nodes. A zero field sets no bound.
type Limit struct {
	// Concurrency is how many may be running or awaiting at once.
	Concurrency int
	// PerTenant is the same for each tenant.
	PerTenant int
	// Rate is how many attempts may start in any period of its length.
	Rate Rate
	// Fair has tenants take turns. Priority then orders only each tenant's own jobs.
	Fair bool
}

// Rate is a number of starts in a period.
type Rate struct {
	Starts int
	Per    time.Duration
}

const maxCount = 1_000_000_000

// Validate reports the first field that holds an impossible value.
func (l Limit) Validate() error {
	if l.PerTenant < 0 || l.PerTenant > maxCount {
		return fmt.Errorf("per_tenant is %d: use 1 to %d, or 0 for no limit", l.PerTenant, maxCount)
	}
	return routing.Limit{Concurrency: l.Concurrency, Rate: routing.Rate(l.Rate)}.Validate()
}
