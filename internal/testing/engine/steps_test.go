package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// yields is a function that succeeds with what fn returns.
func yields[T any](fn func(context.Context, routing.Task) (T, error)) function {
	return func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		output, err := fn(ctx, task)
		if err != nil {
			return nil, err
		}
		return outcome.Succeed(output), nil
	}
}

func counted(runs *atomic.Int32) func(context.Context) (int32, error) {
	return func(context.Context) (int32, error) { return runs.Add(1), nil }
}

func (c *cluster) signal(id int64, name string, payload any) {
	c.t.Helper()
	sent, err := c.Signal(c.t.Context(), id, name, payload)
	must(c.t, err)
	want(c.t, "the signal is taken", sent, true)
}

func (c *cluster) wantOutput(id int64, output string) {
	c.t.Helper()
	want(c.t, "the output", string(c.succeeds(id).Output), output)
}

func TestFinishedStepAndCheckpointLastOverARetryAndADeploy(t *testing.T) {
	c := newCluster(t)
	var runs atomic.Int32
	hanging := make(chan bool)
	w := worker("a", yields(func(ctx context.Context, task routing.Task) (string, error) {
		first, err := job.Step(ctx, "first", counted(&runs))
		last, found, loadErr := job.LastCheckpoint[int](ctx)
		if err := errors.Join(err, loadErr, job.Checkpoint(ctx, last+10)); err != nil {
			return "", err
		}
		switch task.Attempt {
		case 1:
			return "", errors.New("broken")
		case 2:
			hanging <- true
			<-ctx.Done()
			return "", ctx.Err()
		}
		return fmt.Sprint(first, last, found), nil
	}))
	stop := c.serve(w)
	id := c.add(jobs.Request{})
	receive(t, hanging)
	stop()
	c.serve(w)
	c.wantOutput(id, `"1 20 true"`)
}

func TestStepsAndCheckpointLastOverARerouteAndAReplay(t *testing.T) {
	c := newCluster(t)
	var runs atomic.Int32
	fn := func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
		n, err := job.Step(ctx, "count", counted(&runs))
		last, _, loadErr := job.LastCheckpoint[int](ctx)
		job.Progress(ctx, 1, 2)
		if err := errors.Join(err, loadErr, job.Checkpoint(ctx, last+1)); err != nil {
			return nil, err
		}
		if last < 2 {
			return outcome.Fail("not yet"), nil
		}
		return outcome.Succeed(fmt.Sprint(n, last)), nil
	}
	c.serve(worker("a", fn), worker("b", fn))
	id := c.add(jobs.Request{})
	want(t, "progress at the end", c.reach(id, jobs.Faulted, "").Progress, jobs.Progress{Done: 1, Total: 2})
	c.exec(`select sluice.replay($1)`, id)
	c.wantOutput(id, `"1 2"`)
}

func TestMisusedStepFailsTheAttemptAndKeepsTheRest(t *testing.T) {
	c := newCluster(t)
	none := func(context.Context) (int, error) { return 0, nil }
	misuses := map[string]func(context.Context) (int, error){
		`"kept" is used twice`: func(ctx context.Context) (int, error) { return job.Step(ctx, "kept", none) },
		`"inner" is inside the step "outer"`: func(ctx context.Context) (int, error) {
			return job.Step(ctx, "outer", func(ctx context.Context) (int, error) { return 0, job.Sleep(ctx, "inner", time.Hour) })
		},
		`step "large" is over the limit of 1048576 bytes`: func(ctx context.Context) (int, error) {
			_, err := job.Step(ctx, "large", func(context.Context) (string, error) { return strings.Repeat("x", 1<<20), nil })
			return 0, err
		},
		`the checkpoint is over the limit`: func(ctx context.Context) (int, error) { return 0, job.Checkpoint(ctx, strings.Repeat("x", 1<<20)) },
		`holds a NUL`:                      func(ctx context.Context) (int, error) { return 0, job.Checkpoint(ctx, "\x00") },
		`name is empty`:                    func(ctx context.Context) (int, error) { return job.Step(ctx, " ", none) },
		`no group of children named "x"`:   func(ctx context.Context) (int, error) { return 0, job.Join(ctx, "x", 0) },
		`would wait for the other`: func(ctx context.Context) (int, error) {
			return 0, job.Spawn(ctx, "parts", []jobs.Request{{Capability: "work", OrderKey: "would wait for the other"}})
		},
	}
	c.serve(worker("a", yields(func(ctx context.Context, task routing.Task) (int, error) {
		var misuse string
		_, err := job.Step(ctx, "kept", none)
		if err := errors.Join(err, json.Unmarshal(task.Input, &misuse)); err != nil {
			return 0, err
		}
		return misuses[misuse](ctx)
	})))
	for words := range misuses {
		id := c.add(jobs.Request{Input: words, OrderKey: words})
		if ended := c.reach(id, jobs.Faulted, ""); !strings.Contains(ended.Reason, words) || ended.Attempts != 1 {
			t.Errorf("want %s after one attempt, got %s after %d", words, ended.Reason, ended.Attempts)
		}
		want(t, "what is kept", query[string](c, `select string_agg(name, ' ') from sluice.steps where job_id = $1 and kind = 'step'`, id), "kept")
	}
}

func TestStepsAndSignalsPastTheirLimitsAreRefused(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	c.serve(worker("a", d.run))
	id := c.add(jobs.Request{})
	token := receive(t, d.entered).AttemptToken
	c.exec(`select sluice.record_step($1, 'a'), sluice.signal($2, 'a')`, token, id)
	for _, limit := range []struct{ fill, words string }{{"place = 10000", "10000"}, {"place = 1, bytes = 32 << 20", "32 MiB"}} {
		c.exec(`update sluice.step set ` + limit.fill)
		c.exec(`update sluice.sent_signal set ` + limit.fill)
		c.wantRefusal(limit.words, `select sluice.record_step($1, 'b', '1')`, token)
		c.wantRefusal(limit.words, `select sluice.signal($1, 'b', '1')`, id)
	}
	c.wantRefusal("has another result already", `select sluice.record_step($1, 'a', '1')`, token)
	c.wantRefusal("is already that of a step", `select sluice.sleep($1, 'a', now())`, token)
	c.exec(`select sluice.record_step($1, 'a')`, token)
}

func (c *cluster) wantRefusal(words, sql string, args ...any) {
	c.t.Helper()
	if _, err := c.pool.Exec(c.t.Context(), sql, args...); err == nil || !strings.Contains(err.Error(), words) {
		c.t.Errorf("%s: got %v, want an error with %q", sql, err, words)
	}
}

func TestWaitingJobHoldsNoSlotAndSpendsNoRetry(t *testing.T) {
	c := newCluster(t)
	w := worker("a", yields(func(ctx context.Context, task routing.Task) (string, error) {
		if string(task.Input) == "{}" {
			return "plain", nil
		} else if task.Attempt == 1 {
			return "", job.Snooze(ctx, time.Hour)
		} else if err := job.Sleep(ctx, "a month", 720*time.Hour); err != nil {
			return "", err
		}
		return job.WaitFor[string](ctx, "approved", 0)
	}))
	w.Concurrency, w.Retry.MaxAttempts = 1, 1
	c.start(sluice.Config{Workers: []routing.Worker{w}, Capabilities: []sluice.Capability{{Name: "work", Limit: &flow.Limit{Concurrency: 1}}}})
	id := c.add(jobs.Request{Input: 1})
	for _, reason := range []string{"snooze", `sleep: in step "a month"`, `signal: waiting for the signal "approved"`} {
		waiting := c.reach(id, jobs.Queued, reason)
		c.succeeds(c.add(jobs.Request{}))
		timed := waiting.Cause != "signal"
		want(t, "it has a time", !waiting.NextAt.IsZero(), timed)
		want(t, "run_now ends it", query[bool](c, `select sluice.run_now($1)`, id), timed)
	}
	c.signal(id, "other", nil)
	c.signal(id, "approved", "yes")
	c.wantOutput(id, `"yes"`)
	c.wantHistory(id, "enqueued "+strings.Repeat("started:a suspended ", 3)+"signalled signalled started:a succeeded")
	want(t, "a final job takes a signal", query[bool](c, `select sluice.signal($1, 'approved')`, id), false)
	c.drains()
}

func TestEarlySignalsAreTakenInOrderAndATimeoutIsKept(t *testing.T) {
	c := newCluster(t)
	id := c.add(jobs.Request{})
	c.signal(id, "vote", 1)
	c.signal(id, "vote", 2)
	c.serve(worker("a", yields(func(ctx context.Context, _ routing.Task) (votes []int, _ error) {
		for i, timeout := range []time.Duration{0, 0, 20 * time.Millisecond, time.Hour} {
			vote, err := job.WaitForAs[int](ctx, fmt.Sprint("vote ", i), "vote", timeout)
			if err != nil && !errors.Is(err, job.ErrTimedOut) {
				return nil, err
			}
			votes = append(votes, vote)
		}
		return votes, nil
	})))
	c.until(`select exists (select from sluice.steps where name = 'vote 3')`)
	c.signal(id, "vote", 3)
	c.wantOutput(id, "[1, 2, 0, 3]")
}

func TestTakenSignalLastsUntilItsWaitIsRedone(t *testing.T) {
	c := newCluster(t)
	fn := func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
		approved, err := job.WaitFor[bool](ctx, "approved", 0)
		if err != nil || approved {
			return outcome.Success{}, err
		}
		return outcome.Fail("rejected"), nil
	}
	c.serve(worker("a", fn), worker("b", fn))
	id := c.add(jobs.Request{})
	c.signal(id, "approved", false)
	c.reach(id, jobs.Faulted, `reroutes_exhausted: worker "b" failed: rejected`)
	c.exec(`select sluice.replay($1)`, id)
	c.reach(id, jobs.Faulted, `reroutes_exhausted: worker "b" failed: rejected`)
	c.exec(`select sluice.replay($1, from_step => 'approved')`, id)
	c.reach(id, jobs.Queued, "signal")
	c.signal(id, "approved", true)
	c.succeeds(id)
}

func TestStepAfterASuspensionThatWasNotReturnedDoesNotRun(t *testing.T) {
	c := newCluster(t)
	var runs atomic.Int32
	returned := make(chan error, 1)
	c.serve(worker("a", func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
		_ = job.Sleep(ctx, "nap", time.Hour)
		_, err := job.Step(ctx, "after", counted(&runs))
		returned <- err
		return outcome.Success{}, nil
	}))
	id := c.add(jobs.Request{})
	want(t, "the step's error", receive(t, returned), job.ErrSuspended)
	want(t, "its runs", runs.Load(), 0)
	c.reach(id, jobs.Queued, "sleep")
}

func TestProgressShowsWhileRunningAndItsLastWordStays(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		job.ProgressMessage(ctx, "reading")
		for i := range 5001 {
			job.Progress(ctx, i, 10_000)
		}
		defer job.Progress(ctx, 10_000, 10_000)
		return d.run(ctx, task)
	}))
	id := c.add(jobs.Request{})
	c.until(`select coalesce(progress = '{"done": 5000, "total": 10000, "message": "reading"}', false) from sluice.jobs where id = $1`, id)
	d.open()
	want(t, "the progress", c.succeeds(id).Progress, jobs.Progress{Done: 10_000, Total: 10_000, Message: "reading"})
}

// parent spawns as many jobs of the capability "part" as its input says, and counts them by state.
func parent(timeout time.Duration) routing.Worker {
	return worker("parent", yields(func(ctx context.Context, task routing.Task) (string, error) {
		var n int
		err := json.Unmarshal(task.Input, &n)
		parts := make([]jobs.Request, n)
		for i := range parts {
			parts[i] = jobs.Request{Capability: "part", Input: i}
		}
		if err := errors.Join(err, job.Spawn(ctx, "parts", parts)); err != nil {
			return "", err
		}
		joined := job.Join(ctx, "parts", timeout)
		if joined != nil && !errors.Is(joined, job.ErrTimedOut) {
			return "", joined
		}
		states := map[jobs.State]int{}
		for child, err := range job.Children[int](ctx, "parts") {
			if err != nil || child.State == jobs.Succeeded && child.Output != child.Index || (child.State == jobs.Faulted) != (child.Reason != "") {
				return "", fmt.Errorf("child %+v: %w", child, err)
			}
			states[child.State]++
		}
		return fmt.Sprint(states, joined), nil
	}))
}

func part(fn function) routing.Worker {
	w := worker("part", fn)
	w.Capabilities = []string{"part"}
	return w
}

func TestParentSpawnsOnceAndReadsEveryChild(t *testing.T) {
	c := newCluster(t)
	c.serve(parent(0))
	id := c.add(jobs.Request{Input: 1200, Tenant: "acme"})
	c.reach(id, jobs.Queued, `children: waiting for the group "parts"`)
	c.until(`select coalesce(blocked_by = id + 1, false) from sluice.jobs where id = $1`, id)
	c.exec(`select sluice.cancel($1)`, id+1)
	c.serve(part(func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if string(task.Input) == "1100" {
			return outcome.Fail("broken"), nil
		}
		return echo(ctx, task)
	}))
	c.wantOutput(id, `"map[cancelled:1 faulted:1 succeeded:1198] <nil>"`)
	c.wantHistory(id, "enqueued started:parent suspended started:parent succeeded")
	want(t, "the tenant's children", query[int](c, `select count(*) from sluice.jobs where capability = 'part' and tenant = 'acme'`), 1200)
	c.wantOutput(c.add(jobs.Request{Input: 0}), `"map[] <nil>"`)
}

func TestJoinTimesOutWithPartialResults(t *testing.T) {
	c := newCluster(t)
	c.serve(parent(20 * time.Millisecond))
	c.wantOutput(c.add(jobs.Request{Input: 2}), `"map[queued:2] the wait timed out"`)
}

func TestParentWaitsAgainForAReplayedChild(t *testing.T) {
	c := newCluster(t)
	c.serve(parent(0))
	id := c.add(jobs.Request{Input: 2})
	blockedBy := func(child int64) {
		c.until(`select coalesce(blocked_by = $2, false) from sluice.jobs where id = $1`, id, child)
	}
	blockedBy(id + 1)
	c.exec(`select sluice.cancel($1)`, id+1)
	blockedBy(id + 2)
	c.exec(`select sluice.replay($1)`, id+1)
	blockedBy(id + 1)
}

func TestRetentionSparesAwaitedChildrenAndThenTakesAll(t *testing.T) {
	c := newCluster(t)
	c.serve(parent(0))
	id := c.add(jobs.Request{Input: 2})
	c.reach(id, jobs.Queued, "children")
	c.signal(id, "unheard", nil)
	c.exec(`insert into sluice.progress values ($1, 1, '{}')`, id)
	c.exec(`insert into sluice.checkpoint values ($1, 1, 1, '1')`, id)
	c.exec(`update sluice.setting set keep_succeeded = '0', keep_cancelled = '0'`)
	purge := `select sluice.purge('cancelled'), sluice.purge('succeeded')`
	c.exec(`select sluice.cancel($1)`, id+1)
	c.exec(purge)
	c.job(id + 1)

	c.exec(`select sluice.cancel($1)`, id+2)
	c.until(`select not exists (
		select from sluice.any_job union all select from sluice.step union all select from sluice.child union all select from sluice.joining
		union all select from sluice.sent_signal union all select from sluice.progress union all select from sluice.checkpoint)
		from (` + purge + ` offset 0) purged`)
}
