package recipes

import (
	"context"
	"fmt"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// Alert is given each fault of a payment.
const Alert = jobs.Kind[jobs.Fault, struct{}]("alert")

func (a *App) alert(ctx context.Context, fault jobs.Fault) (struct{}, error) {
	return struct{}{}, a.Notify(ctx, "on-call", fmt.Sprintf("Job %d (%s) has faulted: %s", fault.ID, fault.Capability, fault.Reason))
}

// Config is that of a node that runs all of the recipes.
func (a *App) Config() sluice.Config {
	return sluice.Config{
		Capabilities: []sluice.Capability{{Name: string(Pay), OnFault: new(string(Alert))}},
		NamedLimits:  map[string]flow.Quota{"llm-requests": llmRequests, "llm-tokens": llmTokens, "exports": freeExports, "host": perHost},
		Workers: []routing.Worker{
			Pay.Worker(a.pay), Import.Worker(a.importFile), Review.Worker(a.review),
			ImportAll.Worker(importAll), Reindex.Worker(a.reindex), Alert.Worker(a.alert),
			Fulfil.Worker(a.fulfil), Release.Worker(a.Shop.Release), Refund.Worker(a.Shop.Refund), Trial.Worker(a.trial),
			Ask.Worker(a.ask), Export.Worker(a.Export), Crawl.Worker(a.Fetch), DayNotClosed.Worker(a.dayNotClosed), Draft.Worker(a.draft),
		},
	}
}
