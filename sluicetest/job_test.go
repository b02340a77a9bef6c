package sluicetest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/sluicetest"
)

const play = jobs.Kind[string, string]("play")

var errFlaky = errors.New("flaky")

// scenes each end by themselves. They are given the number of their attempt.
var scenes = map[string]func(ctx context.Context, attempt int) (string, error){
	"errs":       func(context.Context, int) (string, error) { return "", errFlaky },
	"panics":     func(context.Context, int) (string, error) { panic("oops") },
	"fails":      func(context.Context, int) (string, error) { return "", outcome.FailWith(errFlaky) },
	"declines":   func(context.Context, int) (string, error) { return "", outcome.DeclineWith(errFlaky) },
	"is refused": func(context.Context, int) (string, error) { return "", outcome.Unauthorized(errFlaky) },
	"is throttled": func(_ context.Context, attempt int) (string, error) {
		if attempt < 4 {
			return "", outcome.RetryAfter(outcome.Unavailable(errFlaky), time.Hour)
		}
		return "through", nil
	},
	"keeps a step": func(ctx context.Context, attempt int) (string, error) {
		first, err := job.Step(ctx, "first", func(context.Context) (int, error) { return attempt, nil })
		if attempt < 3 {
			return "", errors.Join(err, errFlaky)
		}
		return fmt.Sprint(first), err
	},
	"resumes": func(ctx context.Context, _ int) (string, error) {
		at, _, err := job.LastCheckpoint[int](ctx)
		if at < 20 {
			return "", errors.Join(err, job.Checkpoint(ctx, at+10), errFlaky)
		}
		return fmt.Sprint(at), err
	},
	"sleeps and snoozes": func(ctx context.Context, attempt int) (string, error) {
		if err := errors.Join(job.Sleep(ctx, "none", 0), job.Sleep(ctx, "long", 720*time.Hour)); err != nil {
			return "", err
		} else if attempt < 5 {
			return "", job.Snooze(ctx, time.Hour)
		}
		return "awake", nil
	},
	"sleeps until a time": func(ctx context.Context, attempt int) (string, error) {
		if err := job.SleepUntil(ctx, "past", time.Now().Add(-time.Hour)); err != nil {
			return "", err
		}
		return fmt.Sprint(attempt), job.SleepUntil(ctx, "tomorrow", time.Now().Add(24*time.Hour))
	},
	"swallows its suspension": func(ctx context.Context, attempt int) (string, error) {
		_ = job.Sleep(ctx, "nap", time.Hour)
		return fmt.Sprint(attempt), nil
	},
	"repeats a name": func(ctx context.Context, _ int) (string, error) {
		return "", errors.Join(job.Sleep(ctx, "x", 0), job.Sleep(ctx, "x", 0))
	},
	"keeps too much": func(ctx context.Context, _ int) (string, error) {
		return "", job.Checkpoint(ctx, strings.Repeat("x", 1<<20))
	},
	"joins nobody": func(ctx context.Context, _ int) (string, error) { return "", job.Join(ctx, "nobody", 0) },
	"joins an empty group": func(ctx context.Context, _ int) (string, error) {
		return "joined", errors.Join(job.Spawn(ctx, "none", nil), job.Join(ctx, "none", 0))
	},
	"waits past its deadline": func(ctx context.Context, _ int) (string, error) {
		_, err := job.WaitFor[int](ctx, "late", -time.Hour)
		return fmt.Sprint(err), nil
	},
}

func TestAJobInMemoryEndsAsOneOnADatabaseDoes(t *testing.T) {
	t.Parallel()
	w := play.Worker(func(ctx context.Context, scene string) (string, error) {
		return scenes[scene](ctx, local.TaskFrom(ctx).Attempt)
	})
	w.Retry = outcome.Retry{MaxAttempts: 3, Delay: time.Hour}
	pool := pgtest.Pool(t)
	client, ids := jobs.NewClient(pool), map[string]int64{}
	for scene := range scenes {
		ids[scene] = sure(play.Enqueue(t.Context(), client, scene))
	}
	sluicetest.Drain(t, pool, sluice.Config{Workers: []routing.Worker{w}})

	for scene, id := range ids {
		j := sluicetest.NewJob(t, play, w, scene)
		out, err := j.Run()
		end := "succeeded"
		if concluded, ok := errors.AsType[*sluicetest.OutcomeError](err); ok {
			end = string(concluded.Kind)
		} else if err != nil {
			end = "errored"
		}
		stored, events := sure(client.Get(t.Context(), id)), sure(client.Events(t.Context(), id))
		if stored.State == jobs.Faulted {
			events = events[:len(events)-1]
		}
		storedOut, _ := play.Output(stored)
		want(t, scene, fmt.Sprint(end, j.Task.Attempt, out), fmt.Sprint(string(events[len(events)-1].Type), stored.Attempts, storedOut))
	}
}

func TestAJobIsSteppedThroughItsAttempts(t *testing.T) {
	w := play.Worker(func(ctx context.Context, _ string) (string, error) {
		job.Progress(ctx, 1, 2)
		return scenes["resumes"](ctx, 0)
	})
	j := sluicetest.NewJob(t, play, w, "")
	j.SetCheckpoint(15)
	_, err := j.Attempt()
	want(t, "the function's error", errors.Is(err, errFlaky), true)
	want(t, "the checkpoint", string(j.Checkpoint()), "25")
	want(t, "the progress", j.Progress(), jobs.Progress{Done: 1, Total: 2})
	want(t, "the output", sure(j.Attempt()), "25")
	wantFatal(t, func(t testing.TB) {
		j := sluicetest.NewJob(t, play, w, "")
		_, _ = j.Run()
		_, _ = j.Run()
	}, "has ended")
}

func TestAWaitEndsByAnEarlySignalOrByItsTimeout(t *testing.T) {
	early := sluicetest.NewJob(t, Refund, Refund.Worker(refund), Order{Cents: 50_000})
	early.Signal("approved", true)
	want(t, "with an early signal", sure(early.Run()), "paid 50000")

	late := sluicetest.NewJob(t, Refund, Refund.Worker(refund), Order{Cents: 50_000})
	late.Signal("another", true)
	_, err := late.Run()
	want(t, "without its signal", err, job.ErrSuspended)
	late.TimeOut()
	late.Signal("approved", true)
	want(t, "after the timeout", sure(late.Run()), "refused")

	wantFatal(t, func(t testing.TB) { sluicetest.NewJob(t, Refund, Refund.Worker(refund), Order{}).TimeOut() }, "in no wait")
}

func TestChildrenEndAsTheTestSays(t *testing.T) {
	j := sluicetest.NewJob(t, play, play.Worker(func(ctx context.Context, _ string) (out string, err error) {
		if err := job.Spawn(ctx, "refunds", []jobs.Request{Refund.Request(Order{1}), Refund.Request(Order{2})}); err != nil {
			return "", err
		} else if err := job.Join(ctx, "refunds", 0); err != nil {
			return "", err
		}
		for child, err := range job.Children[string](ctx, "refunds") {
			out += fmt.Sprint(child.State, ":", child.Output, child.Reason, err, " ")
		}
		return "ignored", job.CompleteTx(ctx, nil, out)
	}), "")
	_, _ = j.Run()
	want(t, "the second child's input", j.Children("refunds")[1].Input, any(Order{2}))
	j.SucceedChild("refunds", 0, "paid")
	_, _ = j.Run()
	want(t, "with a child left, it awaits", j.Awaits(), "refunds")
	j.FaultChild("refunds", 1, "no")
	want(t, "the output", sure(j.Run()), "succeeded:paid<nil> faulted:no<nil> ")
	want(t, "children", len(j.Children("refunds")), 2)
}

func TestACompletionInMemoryIsMapped(t *testing.T) {
	w := play.Worker(func(ctx context.Context, _ string) (string, error) {
		return "ignored", job.CompleteTx(ctx, nil, "paid")
	})
	w.MapOutput = "ascii_upcase"
	want(t, "the output", sure(sluicetest.Run(t, play, w, "")), "PAID")
}

func TestAJobInMemoryHasItsWorkersTimeoutAndMiddleware(t *testing.T) {
	w := play.Worker(func(ctx context.Context, _ string) (string, error) {
		if tenant := local.TaskFrom(ctx).Tenant; tenant != routing.DefaultTenant {
			return tenant, nil
		}
		<-ctx.Done()
		return "", ctx.Err()
	})
	j := sluicetest.NewJob(t, play, w, "")
	j.Middleware = []routing.Middleware{func(ctx context.Context, task routing.Task, next routing.Execute) (routing.Reply, error) {
		task.Tenant = "acme"
		return next(ctx, task)
	}}
	want(t, "the tenant", sure(j.Run()), "acme")

	w.Timeout = time.Millisecond
	_, err := sluicetest.Run(t, play, w, "")
	want(t, "after the timeout", strings.HasPrefix(fmt.Sprint(err), "expired: "), true)
}

func TestAJobThatCannotRunOrNeverEndsEndsTheTest(t *testing.T) {
	wantFatal(t, func(t testing.TB) { sluicetest.NewJob(t, play, Refund.Worker(refund), "") }, `would get no job of "play"`)
	wantFatal(t, func(t testing.TB) {
		_, _ = sluicetest.Run(t, play, play.Worker(func(ctx context.Context, _ string) (string, error) { return "", job.Snooze(ctx, time.Hour) }), "")
	}, "goes on after 20000 attempts")
}

func TestAJobShowsWhatItUsedAndThePauseThatItAskedFor(t *testing.T) {
	j := sluicetest.NewJob(t, play, play.Worker(func(ctx context.Context, _ string) (string, error) {
		job.Used(ctx, "tokens", 800)
		job.Used(ctx, "tokens", 50)
		return "", outcome.PauseLimit(errFlaky, "tokens", time.Minute)
	}), "")
	_, err := j.Attempt()
	want(t, "the paused limit", outcome.PausedLimit(err), "tokens")
	want(t, "the cost", fmt.Sprint(j.Used("tokens")), "850 true")
}
