package engine_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// succeeded adds n jobs that have succeeded with the output that a SQL expression gives.
func (c *cluster) succeeded(n int, output string) []int64 {
	c.t.Helper()
	ids := c.addMany(n, jobs.Request{Capability: "earlier"})
	stop := c.serve(earlier())
	c.until(`select bool_and(state = 'succeeded') from sluice.jobs where id = any($1)`, ids)
	stop()
	c.exec(`select sluice.retrieve($1)`, ids)
	c.exec(`update sluice.job set output = `+output+` where id = any($1)`, ids)
	return ids
}

func earlier() routing.Worker {
	w := worker("earlier", succeed)
	w.Capabilities, w.Concurrency = []string{"earlier"}, 500
	return w
}

// numbers is an output that is stored in a few bytes and written out in 512 KiB.
const numbers = `'[1e131000, 1e131000, 1e131000, 1e131000]'`

func TestParentsArriveWholeAndInOrderOverManyPages(t *testing.T) {
	c := newCluster(t)
	after := slices.Concat(c.succeeded(1001, `to_jsonb(id)`), c.succeeded(9, numbers), c.succeeded(1, `null`))
	w := worker("sum", echo)
	w.MapInput = `$parents | [length, map(.id) == (map(.id) | unique), (map(select(.id == .output)) | length), (.[-2].output | length), .[-1].output, .[0].capability]`
	c.serve(w)
	want(t, "the output", string(c.succeeds(c.add(jobs.Request{After: after})).Output), `[1011, true, 1001, 4, null, "earlier"]`)
}

func TestParentsPastTheLimitAreRefusedWithTheWayOut(t *testing.T) {
	c := newCluster(t)
	after := c.succeeded(129, numbers)
	maps := worker("a-maps", echo)
	maps.MapInput = `$parents | length`
	calls := worker("b-calls", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		_, err := task.Parents(ctx)
		return outcome.Decline(fmt.Sprint(err)), nil
	})
	c.serve(maps, calls, worker("c-ignores", succeed))
	id := c.add(jobs.Request{After: after})
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:a-maps failed started:b-calls declined started:c-ignores succeeded")
	want(t, "refusals that name the limit", query[int](c,
		`select count(*) from sluice.events where job_id = $1 and type in ('failed', 'declined') and reason like '%limit of 64 MiB%output references%'`, id), 2)
}
