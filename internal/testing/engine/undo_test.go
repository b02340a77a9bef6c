package engine_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func TestUndoWaitsForAStepUnderWayAndAReplayWaitsForTheUndo(t *testing.T) {
	c := newCluster(t)
	entered := make(chan bool, 1)
	c.serve(worker("a", yields(func(ctx context.Context, task routing.Task) (string, error) {
		if err := job.Undo(ctx, "charge", jobs.Request{Capability: "part", Timeout: time.Hour}); err != nil {
			return "", err
		}
		return job.Step(ctx, "charge", func(ctx context.Context) (string, error) {
			if task.Attempt == 1 {
				entered <- true
				<-ctx.Done()
			}
			return "charged", ctx.Err()
		})
	})), part(echo))
	id := c.add(jobs.Request{Tenant: "acme"})
	receive(t, entered)
	c.exec(`select sluice.cancel($1)`, id)
	undo := query[int64](c, `select id from sluice.jobs where capability = 'part' and tenant = 'acme' and run_at > created_at + interval '50s'`)
	want(t, "its timeout", query[int](c, `select timeout_seconds::int from sluice.jobs where id = $1`, undo), 3600)

	c.exec(`select sluice.replay($1)`, id)
	c.reach(id, jobs.Queued, "snooze")
	c.exec(`select sluice.run_now($1)`, undo)
	c.succeeds(undo)
	c.exec(`select sluice.run_now($1)`, id)
	c.wantOutput(id, `"charged"`)
	want(t, "undos", query[int](c, `select count(*) from sluice.jobs where capability = 'part'`), 1)

	c.exec(`update sluice.setting set keep_succeeded = '0'`)
	c.until(`select not exists (select from sluice.undo) from (select sluice.purge('succeeded') offset 0) purged`)
}

func TestJobThatWakesToCodeThatDoesNotFitFaultsAndGoesOnOnceThatIsMended(t *testing.T) {
	c := newCluster(t)
	type before struct{ Address string }
	type after struct{ ShipTo string }
	var runs atomic.Int32
	var renamed atomic.Bool
	c.serve(worker("a", yields(func(ctx context.Context, _ routing.Task) (string, error) {
		if renamed.Load() {
			order, _ := job.Step(ctx, "look up", func(context.Context) (after, error) { return after{}, nil })
			return order.ShipTo, nil
		}
		order, err := job.Step(ctx, "look up", func(context.Context) (before, error) { runs.Add(1); return before{"Oslo"}, nil })
		if err != nil {
			return "", err
		}
		return order.Address, job.Sleep(ctx, "nap", time.Hour)
	})))
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Queued, "sleep")
	renamed.Store(true)
	c.exec(`select sluice.run_now($1)`, id)
	if reason := c.reach(id, jobs.Faulted, "").Reason; !strings.Contains(reason, `step "look up"`) || !strings.Contains(reason, `"ShipTo"`) {
		t.Errorf("the reason does not name the step and the field: %s", reason)
	}
	renamed.Store(false)
	c.exec(`select sluice.replay($1)`, id)
	c.wantOutput(id, `"Oslo"`)
	want(t, "the step's runs", runs.Load(), 1)
}

func TestParentsCancelUndoesAChildThatHasFaulted(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", yields(func(ctx context.Context, _ routing.Task) (string, error) {
		if err := job.Spawn(ctx, "parts", []jobs.Request{{Capability: "part"}}); err != nil {
			return "", err
		}
		return "", job.Sleep(ctx, "nap", time.Hour)
	})), part(yields(func(ctx context.Context, _ routing.Task) (string, error) {
		if err := job.Undo(ctx, "charge", jobs.Request{Capability: "refund"}); err != nil {
			return "", err
		}
		return "", job.Undo(ctx, "ship", jobs.Request{Capability: "recall", Key: "order 7"})
	})))
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Queued, "sleep")
	if reason := c.reach(id+1, jobs.Faulted, "").Reason; !strings.Contains(reason, "has a Key") {
		t.Errorf("the child faulted for another reason: %s", reason)
	}
	want(t, "jobs after the fault", c.jobsWhere(`true`), 2)
	c.exec(`select sluice.cancel($1)`, id)
	c.reach(id+1, jobs.Cancelled, "parent")
	want(t, "refunds", c.jobsWhere(`capability = 'refund'`), 1)
}
