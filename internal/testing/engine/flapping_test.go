package engine_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestRule12JobThatMetOneOutageDoesNotSpendItsRetriesOnTheNext(t *testing.T) {
	c, s := newCluster(t), failing(errDown)
	w := worker("a", s.run)
	w.Retry = outcome.Retry{Delay: time.Hour, MaxDelay: time.Hour}
	c.serve(w)
	missed := func(id int64, attempts int) {
		c.until(`select attempts = $2 and state <> 'running' from sluice.jobs where id = $1`, id, attempts)
	}
	unlucky := c.add(jobs.Request{})
	missed(unlucky, 1)
	s.mend()
	for range 4 {
		c.succeeds(c.add(jobs.Request{}))
	}
	c.until(`select misses = 0 from sluice.health`)

	s.failure.Store(&errDown)
	missed(c.add(jobs.Request{}), 1)
	for attempt := 2; attempt <= 4; attempt++ {
		c.exec(`select sluice.run_now($1)`, unlucky)
		missed(unlucky, attempt)
	}
	want(t, "its state", c.job(unlucky).State, jobs.Queued)
	// The worker had answered others since the job's error before, so that one counts.
	want(t, "retries spent", query[int](c, `select errors from sluice.any_job where id = $1`, unlucky), 1)
}

func TestProbeThatIsCancelledOrInterruptedDoesNotDelayTheNext(t *testing.T) {
	c, d := newCluster(t), newDoor()
	var back atomic.Bool
	w := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if !back.Load() {
			return nil, errDown
		}
		return d.run(ctx, task)
	})
	config := sluice.Config{Workers: []routing.Worker{w}, ShutdownGrace: time.Millisecond}
	stop := c.start(config)
	c.addMany(10, jobs.Request{})
	c.opens("a")
	back.Store(true)
	c.exec(`select sluice.probe('a')`)
	probe := receive(t, d.entered)

	const isDue = `select (sluice.probe_state(h, 0) = 'due' or probe_job <> $1 or prober is not null) is true from sluice.health h`
	c.exec(`select sluice.cancel($1)`, probe.JobID)
	want(t, "after a cancel the next is due, or has gone", query[bool](c, isDue, probe.JobID), true)
	probe = receive(t, d.entered)
	stop()
	want(t, "after an interruption too", query[bool](c, isDue, probe.JobID), true)
}
