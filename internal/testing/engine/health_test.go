package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// avoided has the worker "a" err until it is avoided, and then mends it.
func (c *cluster) avoided(others ...routing.Worker) (a routing.Worker, stop func()) {
	c.t.Helper()
	s := failing(errors.New("broken"))
	a = worker("a", s.run)
	a.Retry.MaxAttempts = 5
	stop = c.serve(append(others, a)...)
	c.reach(c.add(jobs.Request{}), jobs.Faulted, "retries_exhausted")
	c.until(`select cooling_until is not null and down_since is null from sluice.workers where name = 'a'`)
	s.mend()
	return a, stop
}

func TestAvoidedWorkerIsPassedOverByANodeThatSawNoneOfItsErrors(t *testing.T) {
	c := newCluster(t)
	a, stop := c.avoided()
	stop()
	c.exec(`select sluice.avoid('a', '59 seconds')`)
	c.start(sluice.Config{Name: "other", Workers: []routing.Worker{a, worker("b", succeed)}})
	want(t, "the worker", c.succeeds(c.add(jobs.Request{})).Worker, "b")
}

func TestAvoidedWorkerIsTriedThoughTheClockHasSteppedBack(t *testing.T) {
	c := newCluster(t)
	c.avoided(worker("b", succeed))
	c.exec(`select sluice.avoid('a', '1 hour')`)
	pgtest.Eventually(t, "a job to go to a", func() bool { return c.succeeds(c.add(jobs.Request{})).Worker == "a" })
	c.until(`select cooling_until is null from sluice.workers where name = 'a'`)
}

func TestAvoidedWorkerThatGoesDownIsStoppedAndComesBackSound(t *testing.T) {
	c, s := newCluster(t), failing(errDown)
	c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.JobID <= 5 {
			return outcome.Expired{}, nil
		}
		return s.run(ctx, task)
	}))
	c.addMany(5, jobs.Request{})
	c.until(`select cooling_until is not null and down_since is null from sluice.workers`)
	id := c.add(jobs.Request{})
	c.opens("a")
	want(t, "it is passed over until its next probe", query[bool](c, `select cooling_until = next_probe_at from sluice.workers`), true)
	s.mend()
	c.succeeds(id)
	c.until(`select num_nonnulls(down_since, cooling_until) = 0 from sluice.workers`)
}

func TestMissesAreNotInARowIfAttemptsEndedThemselvesBetweenThem(t *testing.T) {
	for name, end := range map[string]func(context.Context, *cluster, routing.Task) error{
		"a completion in Go": func(ctx context.Context, c *cluster, _ routing.Task) error {
			return pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error { return job.CompleteTx(ctx, tx, 7) })
		},
		"a completion by SQL": func(ctx context.Context, c *cluster, task routing.Task) error {
			_, err := c.pool.Exec(ctx, `select sluice.complete($1)`, task.AttemptToken)
			return err
		},
		"a snooze": func(ctx context.Context, _ *cluster, _ routing.Task) error { return job.Snooze(ctx, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			// It all happens between two looks at the notices, as it does on a busy node.
			c.exec(`create or replace function sluice.take_notices(after bigint, workers text[]) returns setof sluice.notice
				language sql as 'select * from sluice.notice where false'`)
			c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
				if task.Attempt == 1 {
					return nil, errDown
				}
				return outcome.Success{}, end(ctx, c, task)
			}))
			for range 5 {
				c.until(`select exists (select from sluice.notice where job_id = $1)`, c.add(jobs.Request{}))
			}
			want(t, "outages", query[int](c, `select count(down_since) + (select count(*) from sluice.outage) from sluice.workers`), 0)
		})
	}
}
