package job

import (
	"context"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

// Used says what this attempt has really cost under one of the job's limits. Calls add up, and however the attempt
// ends, their sum takes the place of the cost that the job named. It never waits. Outside an attempt, or for a
// limit that the job does not name, it does nothing.
func Used(ctx context.Context, limit string, cost int) {
	if run := journal.From(ctx); run != nil {
		run.Costs.Add(limit, cost)
	}
}
