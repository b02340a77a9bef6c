package recipes

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
)

// Export takes the name of a customer.
const Export = jobs.Kind[string, struct{}]("export")

// The free tier is the limit as declared. Its zero value here removes a customer's own setting.
var (
	freeExports = flow.Quota{Concurrency: 1}
	tiers       = map[string]flow.Quota{"free": {}, "team": {Concurrency: 3}, "enterprise": {Concurrency: 20}}
)

// SetTier takes effect at once, also for the exports that wait.
func (a *App) SetTier(ctx context.Context, customer, tier string) error {
	quota, ok := tiers[tier]
	if !ok {
		return fmt.Errorf("there is no tier %q", tier)
	}
	return flow.NewClient(a.Pool).SetKeyLimit(ctx, "exports", customer, quota)
}

// StartExport enqueues an export.
func (a *App) StartExport(ctx context.Context, customer string) (int64, error) {
	return Export.Enqueue(ctx, jobs.NewClient(a.Pool), customer, jobs.WithLimit("exports", customer, 1))
}
