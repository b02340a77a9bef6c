package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// briefly is a timeout that a slow machine still keeps a step within.
const briefly = 2 * time.Second

// advance makes progress again and again, for longer than briefly.
func advance(keep func(n int) error) error {
	for n, began := 0, time.Now(); time.Since(began) < briefly*5/4; n++ {
		if err := keep(n); err != nil {
			return err
		}
		time.Sleep(briefly / 20) //nolint:forbidigo // It stands for work.
	}
	return nil
}

func (c *cluster) keepStep(token string) func(int) error {
	return func(n int) error {
		_, err := c.pool.Exec(c.t.Context(), `select sluice.record_step($1, $2)`, token, fmt.Sprint(n))
		return err
	}
}

func TestAJobsOwnTimeoutTakesThePlaceOfItsWorkers(t *testing.T) {
	c := newCluster(t)
	quick := worker("quick", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		time.Sleep(50 * time.Millisecond) //nolint:forbidigo // It stands for work.
		return outcome.Succeed(task.Timeout.String()), nil
	})
	quick.Capabilities, quick.Timeout = []string{"slow"}, time.Millisecond
	b, awaited := newOutside("awaited")
	awaited.Capabilities = []string{"awaited"}
	c.serveOutside(b, quick, awaited, worker("a", hang))

	longer := c.succeeds(c.add(jobs.Request{Capability: "slow", Timeout: 90 * time.Minute}))
	want(t, "the attempt's timeout", string(longer.Output), `"1h30m0s"`)
	want(t, "the job's", longer.Timeout(), 90*time.Minute)
	for _, capability := range []string{"work", "awaited"} {
		id := query[int64](c, `select id from sluice.submit(jsonb_build_array(jsonb_build_object('capability', $1::text, 'timeout', '300ms')))`, capability)
		faulted := c.reach(id, jobs.Faulted, "timeout: ")
		want(t, "the cause", faulted.Cause, "reroutes_exhausted")
		reason := faulted.Reason
		want(t, reason, strings.Contains(reason, "timed out after 300ms") && strings.Contains(reason, "raise the timeout"), true)
	}
}

func TestATimeoutThatIsNoDurationIsRefused(t *testing.T) {
	c := newCluster(t)
	for _, timeout := range []string{`"0s"`, `"-1s"`, `"soon"`, `600`, `"9000h"`, `[]`} {
		_, err := c.pool.Exec(t.Context(), `select sluice.submit(jsonb_build_object('capability', 'work', 'timeout', $1::text::jsonb))`, timeout)
		want(t, fmt.Sprintf("%s is refused by name (%v)", timeout, err), strings.Contains(fmt.Sprint(err), "timeout is "), true)
	}
	_, err := c.Enqueue(t.Context(), jobs.Request{Capability: "work", Timeout: -time.Second})
	want(t, "a negative one is invalid", errors.Is(err, jobs.ErrInvalid), true)
	want(t, "jobs", query[int](c, `select count(*) from sluice.jobs`), 0)
}

func TestAFunctionNeverExpiresWhileItAdvances(t *testing.T) {
	c := newCluster(t)
	w := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		return outcome.Success{}, advance(func(n int) (err error) {
			switch task.Tenant {
			case "steps":
				_, err = job.Step(ctx, fmt.Sprint(n), func(context.Context) (int, error) { return n, nil })
				return err
			case "checkpoints":
				return job.Checkpoint(ctx, n)
			}
			job.Progress(ctx, int64(n), 100)
			return job.Checkpoint(ctx, "the same")
		})
	})
	w.Timeout = briefly
	c.serve(w)
	steps, checkpoints, stuck := c.add(jobs.Request{Tenant: "steps"}), c.add(jobs.Request{Tenant: "checkpoints"}), c.add(jobs.Request{Timeout: briefly / 4})
	want(t, "attempts with steps", c.succeeds(steps).Attempts, 1)
	want(t, "attempts with checkpoints", c.succeeds(checkpoints).Attempts, 1)
	c.reach(stuck, jobs.Faulted, `timeout: worker "a" expired`)
}

func TestAnHTTPCallStaysOpenWhileItsWorkerAdvances(t *testing.T) {
	c := newCluster(t)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := advance(c.keepStep(r.Header.Get("Sluice-Attempt-Token"))); err != nil {
			t.Error(err)
		}
		_, _ = io.WriteString(w, `{}`)
	}))
	t.Cleanup(service.Close)
	b, err := httpbackend.New(routing.External{BackendName: "a"}, httpbackend.Config{URL: service.URL})
	must(t, err)
	_, w := newOutside("a")
	c.serveOutside(b, w)
	want(t, "attempts", c.succeeds(c.add(jobs.Request{Timeout: briefly})).Attempts, 1)
}

func TestAwaitedWorkExpiresOnlyOnceItStopsAdvancing(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	c.serveOutside(b, w)
	id := c.add(jobs.Request{Timeout: briefly})
	must(t, advance(c.keepStep(receive(t, b.tasks).AttemptToken)))
	c.reach(id, jobs.Faulted, `timeout: worker "a" expired`)
	want(t, "it lasted a whole timeout past its last step", query[bool](c, `
		select (select finished_at from sluice.jobs) >= max(created_at) + $1::bigint * interval '1 millisecond' from sluice.steps`, briefly.Milliseconds()), true)
}

func TestACallbackThatNobodyCouldHearInTimeStillCounts(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	c.serveOutside(b, w)
	id := c.add(jobs.Request{Timeout: time.Minute})
	token := receive(t, b.tasks).CallbackToken
	c.reach(id, jobs.Awaiting, "")
	// This is how an outage of ten minutes leaves them.
	c.exec(`
		update sluice.process set steady_since = now();
		update sluice.job set started_at = started_at - interval '10 minutes', due_at = now();
		select sluice.issue(array(select id from sluice.job))`)
	c.until(`select due_at > now() or finished_at is not null from sluice.any_job`)
	want(t, "the report is taken", query[bool](c, `select sluice.report($1, 'success')`, token), true)
	c.succeeds(id)
}

func TestAChildHasItsOwnTimeoutAndNotItsParents(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", yields(func(ctx context.Context, task routing.Task) (string, error) {
		if task.JobID > 1 {
			return task.Timeout.String(), nil
		}
		return "", job.Spawn(ctx, "parts", []jobs.Request{{Capability: "work", Timeout: 7 * time.Hour}, {Capability: "work"}})
	})))
	c.succeeds(c.add(jobs.Request{Timeout: 5 * time.Hour}))
	c.wantOutput(2, `"7h0m0s"`)
	want(t, "the other's", c.succeeds(3).Timeout(), 0)
}

func TestAnMCPCallStaysOpenWhileItsToolAdvances(t *testing.T) {
	c := newCluster(t)
	tools := sdk.NewServer(&sdk.Implementation{Name: "tools", Version: "1"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "work"}, func(_ context.Context, call *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, struct{}, error) {
		return nil, struct{}{}, advance(c.keepStep(fmt.Sprint(call.Params.Meta["sluice/attempt-token"])))
	})
	service := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
	t.Cleanup(service.Close)
	b, err := mcp.New(routing.External{BackendName: "a"}, mcp.Config{URL: service.URL, Tool: "work"})
	must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	_, w := newOutside("a")
	c.serveOutside(b, w)
	want(t, "attempts", c.succeeds(c.add(jobs.Request{Timeout: briefly})).Attempts, 1)
}

func TestProgressRenewsTheRetries(t *testing.T) {
	errPassing := errors.New("it passes")
	step := func(ctx context.Context, n int) error {
		_, err := job.Step(ctx, fmt.Sprint(n), func(context.Context) (int, error) { return n, nil })
		return err
	}
	// Each errs at last for good, so its attempts say how many errors were forgiven. The worker allows three in a row.
	for name, scene := range map[string]struct {
		run      func(ctx context.Context, attempt int) error
		attempts int
	}{
		"none":                {func(context.Context, int) error { return nil }, 3},
		"the same step":       {func(ctx context.Context, _ int) error { return step(ctx, 1) }, 3},
		"the same checkpoint": {func(ctx context.Context, _ int) error { return job.Checkpoint(ctx, 1) }, 3},
		"ten steps":           {func(ctx context.Context, attempt int) error { return step(ctx, min(attempt, 10)) }, 12},
		"ten checkpoints":     {func(ctx context.Context, attempt int) error { return job.Checkpoint(ctx, min(attempt, 10)) }, 12},
		"a step at the last":  {func(ctx context.Context, attempt int) error { return step(ctx, min(attempt/3, 1)) }, 5},
		"a step, and a snooze": {func(ctx context.Context, attempt int) error {
			if attempt != 3 {
				return nil
			}
			return errors.Join(step(ctx, 1), job.Snooze(ctx, time.Millisecond))
		}, 6},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
				return nil, errors.Join(scene.run(ctx, task.Attempt), errPassing)
			}))
			want(t, "attempts", c.reach(c.add(jobs.Request{}), jobs.Faulted, "retries_exhausted").Attempts, scene.attempts)
		})
	}
}

func TestALongJobOutlastsItsStepsPassingErrors(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		for n := 1; n <= 200; n++ {
			if _, err := job.Step(ctx, fmt.Sprint(n), func(context.Context) (int, error) {
				if n == 20*task.Attempt {
					return 0, errors.New("it passes")
				}
				return n, nil
			}); err != nil {
				return nil, err
			}
		}
		return outcome.Success{}, nil
	}))
	for _, id := range c.addMany(5, jobs.Request{}) {
		want(t, "attempts", c.succeeds(id).Attempts, 11)
	}
}

func TestASpellOfErrorsFaultsNoJobByDefault(t *testing.T) {
	c, s := newCluster(t), failing(errors.New("HTTP 500"))
	w := worker("a", s.run)
	w.Retry = outcome.Retry{}
	c.serve(w)
	ids := c.addMany(20, jobs.Request{})
	// Each wait is cut short. Ten errors take over four minutes at the least.
	c.until(`select min(errors) >= 10 or count(finished_at) > 0 from sluice.any_job where errors >= 10 or sluice.run_now(id) is not null`)
	s.mend()
	c.until(`select count(*) = count(finished_at) from sluice.any_job where sluice.run_now(id) is not null`)
	want(t, "jobs that succeeded", c.jobsWhere(`state = 'succeeded'`), len(ids))
}
