package pull

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pullworker"
	"github.com/sluice/sluice/routing"
)

func TestErrorsAreRetriedAndOutcomesRerouted(t *testing.T) {
	n := newCluster(t).start(sluice.Config{Workers: []routing.Worker{configured("fallback", -1)}})
	const quickly = `"retry": {"delay": "0s"}`
	n.none(quickly)
	id := n.add(1)
	n.say(n.take(quickly), "error").is(200)
	n.want("{}", `select sluice.take_result($1, 'error')`, n.take(quickly).Token)
	n.say(n.take(quickly), "declined").is(200)
	n.ends(id, "started:puller errored started:puller errored started:puller declined started:fallback succeeded")
}

func TestAWorkerIsLiveWhileItClaimsAtAnyNodeAndScalesToZeroAndBack(t *testing.T) {
	c := newCluster(t)
	nodes := []*node{c.start(sluice.Config{Workers: []routing.Worker{configured("fallback", -1)}}), c.start(sluice.Config{Name: "two"})}
	nodes[0].none()
	version := query[int64](c, `select version from sluice.catalogue`)
	for i := range 4 {
		c.exec(`update sluice.process set renewed_at = now() - interval '10 seconds' where pull_terms is not null`)
		nodes[i%2].none()
		c.until(`select renewed_at > now() - interval '10 seconds' from sluice.process where pull_terms is not null`)
	}
	c.want(fmt.Sprint(version), `select version from sluice.catalogue`)

	waiting := c.add(1)
	c.exec(`update sluice.process set lease = '1 second' where pull_terms is not null`)
	c.ends(waiting, "started:fallback succeeded")
	c.want("0", `select live_nodes from sluice.workers where name = 'puller'`)

	nodes[0].none()
	id := c.add(1)
	nodes[0].say(nodes[0].take(), "success").is(200)
	c.ends(id, "started:puller succeeded")
}

func TestLimitsHoldOverInstancesAndNodes(t *testing.T) {
	for name, limited := range map[string]struct {
		worker     json.RawMessage
		capability *flow.Limit
	}{"the worker's": {worker: json.RawMessage(`{"concurrency": 3}`)}, "the capability's": {capability: &flow.Limit{Concurrency: 3, Fair: true}}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			var running, most atomic.Int64
			for _, name := range []string{"one", "two"} {
				n := c.start(sluice.Config{Name: name, Capabilities: []sluice.Capability{{Name: "work", Limit: limited.capability}}})
				n.work(pullworker.Claim{Max: 10, Limit: limited.worker}, func(ctx context.Context, a pullworker.Attempt) pullworker.Result {
					if now := running.Add(1); now > 3 {
						most.Store(now)
					}
					time.Sleep(20 * time.Millisecond) //nolint:forbidigo // Jobs must last, to overlap.
					running.Add(-1)
					return succeed(ctx, a)
				})
			}
			c.add(30)
			c.drains()
			c.want("30", `select sum(attempts) from sluice.jobs where state = 'succeeded'`)
			if most.Load() > 0 {
				t.Errorf("%d ran at once under a limit of 3", most.Load())
			}
		})
	}
}

func TestRule12AnUnavailablePullWorkerOpensItsBreakerAndIsProbed(t *testing.T) {
	for _, completes := range []bool{false, true} {
		t.Run(fmt.Sprint("completing in SQL: ", completes), func(t *testing.T) {
			n := newNode(t)
			var down atomic.Bool
			down.Store(true)
			n.add(8)
			n.work(pullworker.Claim{Max: 2}, func(ctx context.Context, a pullworker.Attempt) pullworker.Result {
				if down.Load() {
					return pullworker.Result{Outcome: "unavailable", Reason: "the ledger is down"}
				} else if completes {
					_, _ = n.pool.Exec(ctx, `select sluice.complete($1)`, a.Token)
				}
				return succeed(ctx, a)
			})
			n.until(`select exists (select from sluice.workers where down_since is not null and last_error = 'the ledger is down')`)
			down.Store(false)
			n.until(`select down_since is null from sluice.workers`)
			n.drains()
			n.want("(8,0)", `select (count(*), sum(errors)) from sluice.any_job where state = 'succeeded'`)
		})
	}
}

func TestAPausedPullWorkersJobsGoToAnother(t *testing.T) {
	n := newNode(t)
	n.none()
	n.work(pullworker.Claim{Worker: "spare", Priority: -1}, succeed)
	id := n.add(1)
	n.until(`select step = 'run' from sluice.job`)
	n.exec(`select sluice.pause_worker('puller')`)
	n.ends(id, "started:spare succeeded")
}

func TestOverflowLeavesAPullWorkerThatAsksForNoMore(t *testing.T) {
	n := newCluster(t).start(sluice.Config{
		Workers: []routing.Worker{configured("fallback", -1)}, Capabilities: []sluice.Capability{{Name: "work", Overflow: true}},
	})
	n.work(pullworker.Claim{}, func(ctx context.Context, a pullworker.Attempt) pullworker.Result {
		<-ctx.Done()
		return succeed(ctx, a)
	})
	n.until(`select coalesce(sum(room), 0) = 1 from sluice.worker_load`)
	n.add(1)
	n.until(`select state = 'running' and worker = 'puller' from sluice.jobs`)
	n.ends(n.add(1), "started:fallback succeeded")
}

func TestWeightedPullWorkersShareTheJobs(t *testing.T) {
	n := newCluster(t).start(sluice.Config{Capabilities: []sluice.Capability{{Name: "work", Strategy: routing.Weighted}}})
	n.work(pullworker.Claim{Worker: "a", Max: 5}, succeed)
	n.work(pullworker.Claim{Worker: "b", Max: 5}, succeed)
	n.until(`select count(*) = 2 from sluice.worker_load where room > 0`)
	n.add(200)
	n.drains()
	n.want("2", `select count(*) from (select from sluice.jobs group by worker having count(*) > 50) w`)
}
