package executor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

type answer func(context.Context, routing.Task) (routing.Reply, error)

// backend gives the same answer to Execute and Recover.
type backend struct {
	routing.External
	answer answer
}

func (b backend) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	return b.answer(ctx, task)
}

func (b backend) Recover(ctx context.Context, event routing.Interruption) (routing.Verdict, error) {
	return b.answer(ctx, event.Task)
}

// watcher gives it to Poll too.
type watcher struct {
	backend
	abandoned int
}

func (w *watcher) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	return w.answer(ctx, task)
}

func (w *watcher) Abandon(context.Context, routing.Task) error {
	w.abandoned++
	return nil
}

func replies(reply routing.Reply, err error) answer {
	return func(context.Context, routing.Task) (routing.Reply, error) { return reply, err }
}

func succeeds(output string) answer {
	return replies(routing.Done{Outcome: outcome.Success{Output: json.RawMessage(output)}}, nil)
}

func hangs(ctx context.Context, _ routing.Task) (routing.Reply, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

const (
	timeout = time.Minute
	expired = "expired: it timed out"
)

func newTask(input string) routing.Task {
	return routing.Task{Input: json.RawMessage(input), Timeout: timeout, Deadline: time.Now().Add(timeout), MaxOutput: 200}
}

func newExecutor(t *testing.T, w routing.Worker) *executor.Executor {
	t.Helper()
	e, err := executor.New(w)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func tell(verdict routing.Verdict, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	if done, ok := verdict.(routing.Done); ok {
		record := done.Outcome.Record()
		return fmt.Sprintf("%s: %s%s", record.Kind, record.Reason, record.Output)
	}
	return fmt.Sprintf("%T", verdict)
}

func execute(t *testing.T, a answer) (routing.Reply, error) {
	return newExecutor(t, routing.Worker{}).Execute(t.Context(), backend{answer: a}, newTask(`{}`))
}

func starts(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, want) {
		t.Errorf("got %.300q, want %q", got, want)
	}
}

// onFakeClock runs a subtest in which time passes only while everything waits.
func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestRule6WhateverOurDeadlineCausesIsExpired(t *testing.T) {
	for name, then := range map[string]answer{
		"context error":  hangs,
		"socket timeout": replies(nil, os.ErrDeadlineExceeded),
		"killed process": replies(nil, errors.New("signal: killed")),
		"converted":      replies(routing.Done{Outcome: outcome.Fail("timed out")}, nil),
		"late success":   succeeds(`1`),
	} {
		onFakeClock(t, name, func(t *testing.T) {
			starts(t, tell(execute(t, func(ctx context.Context, task routing.Task) (routing.Reply, error) {
				// A timer of the backend's own may fire before the context's.
				<-time.After(time.Until(task.Deadline))
				return then(ctx, task)
			})), expired)
		})
	}
}

func TestRule6AFunctionsOwnInnerDeadlineIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reply, err := execute(t, func(ctx context.Context, task routing.Task) (routing.Reply, error) {
			ctx, cancel := context.WithTimeout(ctx, timeout-1)
			defer cancel()
			return hangs(ctx, task)
		})
		if reply != nil || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, %v", reply, err)
		}
	})
}

func TestRule6AFunctionThatIgnoresItsContextIsExpiredOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, late := make(chan struct{}), make(chan routing.Reply)
		e := newExecutor(t, routing.Worker{})
		e.Late = func(_ routing.Backend, _ routing.Task, reply routing.Reply) { late <- reply }
		task := newTask(`{}`)
		starts(t, tell(e.Execute(t.Context(), backend{answer: func(ctx context.Context, task routing.Task) (routing.Reply, error) {
			<-release
			return succeeds(`1`)(ctx, task)
		}}, task)), expired)
		if !time.Now().Equal(task.Deadline) {
			t.Errorf("expired %s after the deadline", time.Since(task.Deadline))
		}
		close(release)
		starts(t, tell(<-late, nil), "success: 1")
	})
}

func TestRule6TheCallersEndIsNeitherExpiryNorError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cancelled, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		lapsed, stop := context.WithTimeout(t.Context(), 2*time.Second)
		defer stop()
		for _, ctx := range []context.Context{cancelled, lapsed} {
			if reply, err := newExecutor(t, routing.Worker{}).Execute(ctx, backend{answer: hangs}, newTask(`{}`)); reply != nil || !errors.Is(err, executor.ErrStopped) {
				t.Errorf("got %v, %v", reply, err)
			}
		}
	})
}

func TestBackendsErrorNeverPassesForAStop(t *testing.T) {
	_, err := execute(t, replies(nil, outcome.RetryAfter(executor.ErrStopped, time.Hour)))
	if err == nil || errors.Is(err, executor.ErrStopped) || outcome.RequestedDelay(err) != time.Hour {
		t.Errorf("got %v, asking for %s", err, outcome.RequestedDelay(err))
	}
}

func TestOverdueTaskIsNotStarted(t *testing.T) {
	starts(t, tell(newExecutor(t, routing.Worker{}).Execute(t.Context(), backend{}, routing.Task{Deadline: time.Now()})), expired)
}

func TestRule8OnlySuccessIsSuccess(t *testing.T) {
	type wrapped struct{ outcome.Success }
	for name, a := range map[string]answer{
		"no reply":              replies(nil, nil),
		"no outcome":            replies(routing.Done{}, nil),
		"pointer to a reply":    replies(&routing.Done{Outcome: outcome.Success{}}, nil),
		"pointer to an outcome": replies(routing.Done{Outcome: &outcome.Success{}}, nil),
		"nil pointer":           replies(routing.Done{Outcome: (*outcome.Success)(nil)}, nil),
		"embedded success":      replies(routing.Done{Outcome: wrapped{}}, nil),
		"success with an error": replies(routing.Done{Outcome: outcome.Success{}}, errors.New("oops")),
	} {
		if reply, err := execute(t, a); reply != nil || err == nil {
			t.Errorf("%s: got %v, %v; want an error", name, reply, err)
		}
	}
}

type brokenError struct{ message string }

func (e *brokenError) Error() string { return e.message }

func TestPanicIsAnErrorOnEveryPath(t *testing.T) {
	for want, a := range map[string]answer{
		"error: panic: oops\ngoroutine": func(context.Context, routing.Task) (routing.Reply, error) { panic("oops") },
		"error: panic: runtime error":   replies(nil, (*brokenError)(nil)),
		"error: the function ended its": func(context.Context, routing.Task) (routing.Reply, error) { runtime.Goexit(); return nil, nil },
	} {
		e, b := newExecutor(t, routing.Worker{}), &watcher{backend: backend{answer: a}}
		starts(t, tell(e.Execute(t.Context(), b, newTask(`{}`))), want)
		starts(t, tell(e.Check(t.Context(), b, newTask(`{}`), false)), want)
		starts(t, tell(e.Recover(t.Context(), b, routing.Interruption{})), want)
	}
}

func TestAwaitedWorkIsPolledOnceMoreBeforeItExpires(t *testing.T) {
	pending := replies(routing.Pending{}, nil)
	for name, c := range map[string]struct {
		poll      answer
		overdue   bool
		want      string
		errs      bool
		abandoned int
	}{
		"running":           {pending, false, "routing.Pending", false, 0},
		"silent":            {hangs, false, "routing.Pending", true, 0},
		"overdue":           {pending, true, expired, false, 1},
		"overdue, silent":   {hangs, true, expired, true, 1},
		"overdue, yet done": {succeeds(`1`), true, "success: 1", false, 0},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			b := &watcher{backend: backend{answer: c.poll}}
			reply, err := newExecutor(t, routing.Worker{}).Check(t.Context(), b, newTask(`{}`), c.overdue)
			starts(t, tell(reply, nil), c.want)
			if (err != nil) != c.errs || b.abandoned != c.abandoned {
				t.Errorf("got the error %v, and %d abandonments", err, b.abandoned)
			}
		})
	}
}

func TestPollHonoursARequestedDelay(t *testing.T) {
	b := &watcher{backend: backend{answer: replies(nil, outcome.RetryAfter(errors.New("busy"), time.Hour))}}
	if reply, _ := newExecutor(t, routing.Worker{}).Check(t.Context(), b, newTask(`{}`), false); reply != (routing.Pending{PollAfter: time.Hour}) {
		t.Errorf("got %+v", reply)
	}
}

func TestSilentOwnerIsAnErrorAndNoExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		starts(t, tell(newExecutor(t, routing.Worker{}).Recover(t.Context(), backend{answer: hangs}, routing.Interruption{})), "error: the backend gave no answer")
	})
}

func TestEveryPathMapsItsResultAlike(t *testing.T) {
	e, b := newExecutor(t, routing.Worker{MapOutput: ".total"}), &watcher{backend: backend{answer: succeeds(`{"total":42}`)}}
	task := newTask(`{}`)
	starts(t, tell(e.Execute(t.Context(), b, task)), "success: 42")
	starts(t, tell(e.Check(t.Context(), b, task, false)), "success: 42")
	starts(t, tell(e.Recover(t.Context(), b, routing.Interruption{Task: task})), "success: 42")
	starts(t, tell(e.Conclude(t.Context(), task, outcome.Succeed(map[string]int{"total": 42}))), "success: 42")
}
