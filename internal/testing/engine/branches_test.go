package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func TestStepBesideASleepIsKeptBeforeTheJobSleeps(t *testing.T) {
	c := newCluster(t)
	var runs atomic.Int32
	entered, finish := make(chan bool), make(chan bool)
	c.serve(worker("a", yields(func(ctx context.Context, _ routing.Task) (int32, error) {
		g, ctx := errgroup.WithContext(ctx)
		g.Go(func() error {
			_, err := job.Step(ctx, "slow", func(ctx context.Context) (int32, error) {
				close(entered)
				<-finish
				return runs.Add(1), ctx.Err()
			})
			return err
		})
		g.Go(func() error {
			<-entered
			return job.Sleep(ctx, "nap", time.Hour)
		})
		g.Go(func() error {
			// The step goes on until this has ended, which it can only do while the step is under way.
			<-entered
			err := job.Sleep(ctx, "blink", 300*time.Millisecond)
			if runs.Load() == 0 {
				close(finish)
			}
			return err
		})
		return runs.Load(), g.Wait()
	})))
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Queued, `sleep: in step "nap"`)
	want(t, "what is kept", query[string](c, `select string_agg(name, ' ' order by name) from sluice.steps where finished_at is not null`), "blink slow")
	c.exec(`select sluice.run_now($1)`, id)
	c.wantOutput(id, "1")
}

// decisions wait for "approved" and "rejected" side by side, each in a way of its own.
var decisions = map[string]func(ctx context.Context) (string, error){
	"the first to end": func(ctx context.Context) (string, error) {
		type ending struct {
			signal string
			err    error
		}
		ended := make(chan ending, 2)
		for _, signal := range []string{"approved", "rejected"} {
			go func() {
				_, err := job.WaitFor[struct{}](ctx, signal, 0)
				ended <- ending{signal, err}
			}()
		}
		first := <-ended
		if <-ended; first.err != nil {
			return "", first.err
		}
		return job.Step(ctx, "act", func(context.Context) (string, error) { return first.signal, nil })
	},
	"both to return": func(ctx context.Context) (string, error) {
		var both sync.WaitGroup
		var approved, rejected error
		both.Go(func() { _, approved = job.WaitFor[struct{}](ctx, "approved", 0) })
		both.Go(func() { _, rejected = job.WaitFor[struct{}](ctx, "rejected", time.Hour) })
		if both.Wait(); approved == nil {
			return "approved", nil
		}
		return "rejected", rejected
	},
}

func TestEitherOfTwoWaitsSideBySideWakesTheJob(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", yields(func(ctx context.Context, task routing.Task) (string, error) { return decisions[task.Tenant](ctx) })))
	for way := range decisions {
		for _, signal := range []string{"approved", "rejected"} {
			id := c.add(jobs.Request{Tenant: way})
			c.reach(id, jobs.Queued, "signal")
			c.signal(id, signal, nil)
			c.wantOutput(id, fmt.Sprintf("%q", signal))
		}
	}
}

func TestJobThatNeedsBothOfItsWaitsSleepsUntilTheSecond(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", yields(func(ctx context.Context, _ routing.Task) (bool, error) {
		g, ctx := errgroup.WithContext(ctx)
		for _, signal := range []string{"paid", "packed"} {
			g.Go(func() error {
				_, err := job.WaitFor[struct{}](ctx, signal, 0)
				return err
			})
		}
		return true, g.Wait()
	})))
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Queued, "signal")
	c.signal(id, "packed", nil)
	c.until(`select count(*) = 2 from sluice.events where job_id = $1 and type = 'suspended'`, id)
	c.signal(id, "paid", nil)
	c.wantOutput(id, "true")
	c.wantHistory(id, "enqueued started:a suspended signalled started:a suspended signalled started:a succeeded")
}

func TestRefundThatIsDeferredForAnErrorReachesNobodyAtASleep(t *testing.T) {
	c := newCluster(t)
	var refunds atomic.Int32
	deferred := make(chan error, 1)
	c.serve(worker("a", yields(func(ctx context.Context, _ routing.Task) (_ bool, err error) {
		defer func() {
			if err != nil {
				_, _ = job.Step(context.WithoutCancel(ctx), "refund", counted(&refunds))
				_, err := c.Enqueue(ctx, jobs.Request{Capability: "refund"})
				deferred <- err
			}
		}()
		return true, job.Sleep(ctx, "nap", time.Hour)
	})))
	id := c.add(jobs.Request{})
	want(t, "the call is cut off", errors.Is(receive(t, deferred), context.Canceled), true)
	c.reach(id, jobs.Queued, "sleep")
	want(t, "refunds", refunds.Load(), 0)
}
