package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/server/inspect"
)

const mostHeld = 1000

// workers finds those that are down or paused, the tenants that they hold, and those whose limit keeps jobs waiting.
// An outage spends nothing, so it is urgent only once it has outlasted a deploy.
func (d Doctor) workers(ctx context.Context) (found []Finding, err error) {
	workers, err := inspect.Workers(ctx, d.Pool)
	if err != nil {
		return nil, err
	}
	now, err := inspect.Now(ctx, d.Pool)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, w := range workers {
		switch {
		case seen[w.Name]:
		case w.Paused:
			found = append(found, Finding{false, fmt.Sprintf("worker %q is %s", w.Name, w.Describe()),
				fmt.Sprintf("run `scheduler workers resume %s` once the reason has passed", shellWord(w.Name))})
		case w.Status == inspect.WorkerDown:
			found = append(found, Finding{w.WaitIsOver || now.Sub(*w.DownSince) >= d.Patience, fmt.Sprintf("worker %q is %s", w.Name, w.Describe()),
				fmt.Sprintf("bring it back, and its jobs go on by themselves; `scheduler workers probe %s` tries it at once", shellWord(w.Name))})
		}
		seen[w.Name] = true
	}

	held, err := inspect.HeldTenants(ctx, d.Pool, mostHeld)
	if err != nil {
		return nil, err
	}
	for _, h := range held {
		found = append(found, Finding{false,
			fmt.Sprintf("tenant %q has been held for worker %q for %s: %s", h.Tenant, h.Worker, rounded(now.Sub(h.HeldSince)), h.LastError),
			fmt.Sprintf("put right its credentials or quota, and its jobs go on by themselves; `scheduler workers probe %s` tries them at once", shellWord(h.Worker))})
	}

	type limited struct {
		Capability, Reason string
		ID                 int64
	}
	waiting, err := each(ctx, d.Pool, func(j limited) Finding {
		return Finding{false, fmt.Sprintf("jobs of %q have been due for over %s, such as job %d: %s", j.Capability, d.Patience, j.ID, j.Reason),
			"if that is too slow, raise the worker's limit, or add a worker and set the capability's overflow"}
	}, `
		select c.capability, j.reason, j.id
		from (select distinct capability from sluice.workers where concurrency is not null or rate is not null) c, lateral (
			select j.id, j.cause, j.reason from sluice.jobs j
			where j.capability = c.capability and j.finished_at is null and j.state = 'queued' and j.next_at <= now() - $1::interval
			order by j.id limit 1) j
		where j.cause = 'worker_limit' order by c.capability`, d.Patience)
	return append(found, waiting...), err
}

// shellWord quotes a name for a command that the reader may paste.
func shellWord(name string) string { return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'" }
