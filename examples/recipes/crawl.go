package recipes

import (
	"context"
	"net/url"
	"strings"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
)

// Crawl takes the address of a page.
const Crawl = jobs.Kind[string, struct{}]("crawl")

var perHost = flow.Quota{Concurrency: 2}

// Visit enqueues a page, unless it has a job already.
func (a *App) Visit(ctx context.Context, page *url.URL) (int64, error) {
	return Crawl.Enqueue(ctx, jobs.NewClient(a.Pool), page.String(),
		jobs.WithKey(page.String()), jobs.WithLimit("host", strings.ToLower(page.Hostname()), 1))
}
