package engine_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// probeHangs asks for probes until one has expired.
func (c *cluster) probeHangs() {
	c.t.Helper()
	c.until(`select sluice.probe('a') is not null and exists (select from sluice.events where type = 'errored' and reason like '%as a probe%')`)
}

func TestWorkerThatHangsIsDownAndOnlyTheFirstJobsExpire(t *testing.T) {
	c := newCluster(t)
	var mended atomic.Bool
	w := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if mended.Load() && task.JobID != 40 {
			return outcome.Success{}, nil
		}
		return hang(ctx, task)
	})
	w.Timeout, w.Concurrency, w.Retry.MaxAttempts = 700*time.Millisecond, 5, 1
	c.serve(w)
	c.addMany(40, jobs.Request{})
	c.opens("a")
	expired := c.jobsWhere(`state = 'faulted'`)
	if c.probeHangs(); expired < 5 || expired > 15 {
		t.Errorf("%d jobs expired before the breaker opened, want the first few", expired)
	}
	want(t, "jobs that have faulted after a probe", c.jobsWhere(`state = 'faulted'`), expired)

	mended.Store(true)
	c.exec(`select sluice.probe('a')`)
	c.drains()
	want(t, "the job that always hangs", c.job(40).State, jobs.Faulted)
	want(t, "jobs that succeeded", c.jobsWhere(`state = 'succeeded'`), 39-expired)
}

func TestAwaitedWorkThatNeverEndsOpensTheBreakerAndItsProbeStartsAfresh(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	w.Timeout = 500 * time.Millisecond
	var mended atomic.Bool
	b.execute = func(_ context.Context, task routing.Task) (routing.Reply, error) {
		if mended.Load() && task.Handle == "" {
			return routing.Done{Outcome: outcome.Success{}}, nil
		}
		return routing.Pending{Handle: "run 7"}, nil
	}
	c.serveOutside(b, w)
	// Each acceptance comes between two expiries, and is no answer.
	for range 5 {
		c.reach(c.add(jobs.Request{}), jobs.Faulted, "")
	}
	c.opens("a")
	probe := c.add(jobs.Request{})
	c.probeHangs()
	mended.Store(true)
	c.exec(`select sluice.probe('a')`)
	c.succeeds(probe)
}

func TestJobsWithAShortTimeoutOfTheirOwnStopNoWorker(t *testing.T) {
	c := newCluster(t)
	w := worker("a", hang)
	w.Concurrency = 4
	c.serve(w)
	c.exec(`select sluice.submit('{"capability": "work", "timeout": "50ms"}') from generate_series(1, 12)`)
	c.drains()
	want(t, "jobs that expired at their first attempt", c.jobsWhere(`state = 'faulted' and attempts = 1`), 12)
	want(t, "misses", query[int](c, `select coalesce(sum(misses), 0) from sluice.health`), 0)
}

func TestWorkerThatShedsLoadGetsWhatItCanTakeAndMoreWhenItCan(t *testing.T) {
	for name, full := range map[string]error{"unavailable": errDown, "a rate limit": outcome.RetryAfter(errDown, 0)} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			var capacity, busy, refused atomic.Int32
			capacity.Store(10)
			var crowded atomic.Bool
			w := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
				if busy.Add(1) > capacity.Load() {
					busy.Add(-1)
					refused.Add(1)
					return nil, full
				}
				defer busy.Add(-1)
				if task.JobID <= 400 {
					time.Sleep(30 * time.Millisecond) //nolint:forbidigo // It stands for work.
				} else if busy.Load() < 40 {
					time.Sleep(200 * time.Millisecond) //nolint:forbidigo // It stands for work.
				} else {
					crowded.Store(true)
				}
				return outcome.Success{}, ctx.Err()
			})
			w.Concurrency = 60
			c.addMany(400, jobs.Request{})
			c.serve(w)
			c.drains()
			want(t, "jobs that succeeded", c.jobsWhere(`state = 'succeeded'`), 400)
			want(t, "outages", query[int](c, `select count(*) from sluice.outage`), 0)
			if n := refused.Load(); n > 200 {
				t.Errorf("the worker refused %d calls for 400 jobs", n)
			}

			capacity.Store(60)
			pgtest.Eventually(t, "forty jobs at once", func() bool {
				if c.jobsWhere(`finished_at is null`) < 100 {
					c.addMany(100, jobs.Request{})
				}
				return crowded.Load()
			})
		})
	}
}
