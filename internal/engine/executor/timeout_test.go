package executor_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestTheTimeoutBoundsTheTimeWithoutProgress(t *testing.T) {
	const stride = timeout * 3 / 4
	for name, c := range map[string]struct {
		steps int
		// unanswered is from when and until when the database does not answer.
		unanswered [2]time.Duration
		// seen says that the node knows of the progress without the database.
		seen bool
		ends time.Duration
	}{
		"no progress":                        {ends: timeout},
		"ten steps":                          {steps: 10, ends: 10*stride + timeout},
		"no progress, and no database":       {unanswered: [2]time.Duration{0, time.Hour}, ends: timeout},
		"progress, and no database at first": {steps: 10, unanswered: [2]time.Duration{0, 5 * timeout}, seen: true, ends: 10*stride + timeout},
		"progress, and then no database":     {steps: 10, unanswered: [2]time.Duration{timeout + 1, 5 * timeout}, ends: 10*stride + timeout},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			var advanced atomic.Pointer[time.Time]
			advanced.Store(&time.Time{})
			began, e, seen := time.Now(), newExecutor(t, routing.Worker{}), make(chan error, 1)
			e.AdvancedAt = func(context.Context, routing.Task) (time.Time, error) {
				if since := time.Since(began); since >= c.unanswered[0] && since < c.unanswered[1] {
					if c.seen {
						return *advanced.Load(), errors.New("connection refused")
					}
					return time.Time{}, errors.New("connection refused")
				}
				return *advanced.Load(), nil
			}
			reply, err := e.Execute(t.Context(), backend{answer: func(ctx context.Context, _ routing.Task) (routing.Reply, error) {
				if at, fixed := ctx.Deadline(); fixed {
					t.Errorf("the context has the fixed deadline %s", at)
				}
				child, cancel := context.WithCancel(ctx)
				defer cancel()
				for range c.steps {
					time.Sleep(stride) //nolint:forbidigo // The clock is fake.
					advanced.Store(new(time.Now()))
				}
				<-child.Done()
				seen <- child.Err()
				return nil, child.Err()
			}}, newTask(`{}`))
			starts(t, tell(reply, err), expired+" after 1m0s")
			if took := time.Since(began); took != c.ends {
				t.Errorf("it expired after %s, want %s", took, c.ends)
			}
			if err := <-seen; !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the function saw %v", err)
			}
		})
	}
}

func TestAnAttemptThatEndsInTimeIsNotAskedAbout(t *testing.T) {
	e := newExecutor(t, routing.Worker{})
	e.AdvancedAt = func(context.Context, routing.Task) (time.Time, error) {
		t.Error("its progress was read")
		return time.Time{}, nil
	}
	starts(t, tell(e.Execute(t.Context(), backend{answer: succeeds(`1`)}, newTask(`{}`))), string(outcome.KindSuccess))
}

func TestAPollIsToldItsDeadline(t *testing.T) {
	_, err := newExecutor(t, routing.Worker{}).Check(t.Context(), deadlineReader{}, newTask(`{}`), false)
	if err != nil {
		t.Error(err)
	}
}

type deadlineReader struct{ backend }

func (deadlineReader) Abandon(context.Context, routing.Task) error { return nil }

func (deadlineReader) Poll(ctx context.Context, _ routing.Task) (routing.Reply, error) {
	if _, fixed := ctx.Deadline(); !fixed {
		return nil, errors.New("the context has no deadline")
	}
	return routing.Pending{}, nil
}
