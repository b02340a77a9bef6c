//go:build peers

package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// A node that went by its own clock would be hours late on one of these databases, and hours early on the other.
func TestRule11DatabasesClockDecidesWhatIsDueAndWhoIsDead(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]time.Duration{"ahead": 3 * time.Hour, "behind": -3 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := pgtest.Connect(t, pgtest.NewServerAhead(t, ahead).URL())
			c := &cluster{Client: jobs.NewClient(pool), t: t, pool: pool}
			c.startsAndRetriesOnTime()
			c.firesOnTime()
			c.expiresOnTime()
			c.buriesOnlyTheDead()
		})
	}
}

func (c *cluster) startsAndRetriesOnTime() {
	flaky := worker("flaky", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.Attempt == 1 {
			return nil, errors.New("not yet")
		}
		return outcome.Success{}, nil
	})
	flaky.Retry = outcome.Retry{Delay: 700 * time.Millisecond, Backoff: outcome.Fixed}
	c.serve(flaky)
	far := query[int64](c, `select sluice.enqueue('work', run_at => now() + '1 hour')`)
	near := query[int64](c, `select sluice.enqueue('work', run_at => now() + '700 ms')`)
	c.succeeds(c.add(jobs.Request{})) // This makes the node look in the queue while they wait.
	c.succeeds(near)

	c.wantHistory(far, "enqueued")
	want(c.t, "waited for run_at and for the retry's delay", query[bool](c, `
		select min(e.at) >= j.run_at and max(e.at) >= min(e.at) + '700 ms'
		from sluice.jobs j join sluice.events e on e.job_id = j.id and e.type = 'started' where j.id = $1 group by j.run_at`, near), true)
}

func (c *cluster) firesOnTime() {
	c.exec(`select sluice.schedule('far', 'nobody', at => now() + '1 hour'), sluice.schedule('near', 'nobody', at => now() + '700 ms')`)
	c.until(`select exists (select from sluice.jobs where schedule = 'near')`)
	want(c.t, "jobs that were fired early", query[int](c, `select count(*) from sluice.jobs where schedule is not null and created_at < run_at`), 0)
}

func (c *cluster) expiresOnTime() {
	backend, patient := newOutside("outside")
	hasty := patient
	patient.Capabilities = []string{"patient"}
	hasty.Name, hasty.Capabilities, hasty.Timeout = "hasty", []string{"hasty"}, time.Second
	backend.execute = func(context.Context, routing.Task) (routing.Reply, error) {
		return routing.Pending{PollAfter: 10 * time.Millisecond}, nil
	}
	polled := make(chan string, 10)
	backend.poll = func(_ context.Context, task routing.Task) (routing.Reply, error) {
		polled <- task.Capability
		return routing.Pending{}, nil
	}
	c.serveOutside(backend, patient, hasty)

	waiting := c.add(jobs.Request{Capability: "patient"})
	want(c.t, "the job that was polled", receive(c.t, polled), "patient")
	c.reach(c.add(jobs.Request{Capability: "hasty"}), jobs.Faulted, "timeout: ")
	c.wantHistory(waiting, "enqueued started:outside awaiting")
}

func (c *cluster) buriesOnlyTheDead() {
	live := query[int](c, `select count(*) from sluice.nodes`)
	c.exec(`insert into sluice.process (node, lease, steady_since) values ('silent', '1 second', '-infinity')`)
	c.start(sluice.Config{})
	c.until(`select not exists (select from sluice.nodes where name = 'silent')`)
	want(c.t, "nodes that are live under their first lease", query[int](c, `select count(*) from sluice.nodes where live and process <= $1`, live), live)
}
