package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func TestAWaitForAnySaysWhichSignalCameInEveryAttempt(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", yields(func(ctx context.Context, _ routing.Task) (string, error) {
		signal, by, err := job.WaitForAny[string](ctx, "decision", []string{"approved", "rejected"}, 0)
		if err != nil {
			return "", err
		}
		again, err := job.WaitFor[string](ctx, "rejected", 0)
		return fmt.Sprint(signal, " by ", by, " and ", again), err
	})))
	id := c.add(jobs.Request{Key: "order 7"})
	key := jobs.Key{Capability: c.reach(id, jobs.Queued, "signal").Capability, Key: "order 7"}
	send := func(by string) {
		sent, err := c.SignalByKey(t.Context(), key, "rejected", by, jobs.WithSignalID("from "+by))
		must(t, err)
		want(t, "the job has the signal", sent, true)
	}
	send("finance")
	send("finance")
	c.until(`select count(*) = 2 from sluice.events where type = 'suspended'`)
	send("legal")
	c.wantOutput(id, `"rejected by finance and legal"`)
	send("legal")

	key.Tenant = "other"
	sent, err := c.SignalByKey(t.Context(), key, "rejected", nil)
	must(t, err)
	want(t, "another tenant's key finds a job", sent, false)
	_, err = c.GetByKey(t.Context(), key)
	want(t, "it is not found", errors.Is(err, jobs.ErrNotFound), true)
}
