package executor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/sluice/sluice/internal/plumbing/expiry"
)

type result[T any] struct {
	value T
	err   error
}

// deadline is when a call is given up.
type deadline struct {
	at time.Time
	// renew, if set, is asked once at has passed, and may give a later time.
	renew func(context.Context) time.Time
}

// check returns ErrStopped or expiry.ErrPassed if a call is not to go on. It goes by the
// clock, since a timer of the backend's own can notice the deadline before ours does.
func (d *deadline) check(ctx context.Context) error {
	now := time.Now()
	if ctx.Err() == nil && !now.Before(d.at) && d.renew != nil {
		d.at = d.renew(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return ErrStopped
	case !now.Before(d.at):
		return expiry.ErrPassed
	}
	return nil
}

// call runs fn on a goroutine of its own, and returns its result, expiry.ErrPassed
// or ErrStopped, whichever comes first. A value that fn returns afterwards goes
// to late.
func call[T any](parent context.Context, limit deadline, fn func(context.Context) (T, error), late func(T)) (T, error) {
	var zero T
	if err := limit.check(parent); err != nil {
		return zero, err
	}
	left := time.Until(limit.at)
	ctx, cancel := expiry.With(parent, left)
	defer cancel(nil)
	timer := time.NewTimer(left)
	defer timer.Stop()

	results := make(chan result[T])
	go guard(ctx, fn, func(r result[T]) {
		select {
		case results <- r:
		case <-ctx.Done():
			if r.err == nil {
				late(r.value)
			}
		}
	})
	for {
		select {
		case <-parent.Done():
			cancel(context.Cause(parent))
			return zero, ErrStopped
		case <-timer.C:
			if err := limit.check(parent); err != nil {
				cancel(err)
				return zero, err
			}
			timer.Reset(time.Until(limit.at))
		case r := <-results:
			err := limit.check(parent)
			if err == nil {
				return r.value, r.err
			}
			if r.err == nil {
				go late(r.value)
			}
			return zero, err
		}
	}
}

// guard gives done the result of fn, also when fn panics or ends its goroutine.
func guard[T any](ctx context.Context, fn func(context.Context) (T, error), done func(result[T])) {
	r := result[T]{err: errGoexit}
	defer func() {
		if p := recover(); p != nil {
			r.err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		done(r)
	}()
	value, err := fn(ctx)
	if err != nil {
		// The message is read here, where an Error method that panics is contained.
		err = &workError{message: err.Error(), cause: err}
	}
	r = result[T]{value, err}
}

var errGoexit = errors.New("the function ended its goroutine without returning")

// workError is an error from a backend. It wraps the cause, but never passes for
// one of the executor's own, which a function could get from its context.
type workError struct {
	message string
	cause   error
}

func (e *workError) Error() string { return e.message }

func (e *workError) As(target any) bool { return errors.As(e.cause, target) }

func (e *workError) Is(target error) bool {
	return !errors.Is(target, expiry.ErrPassed) && !errors.Is(target, ErrStopped) && errors.Is(e.cause, target)
}

// inquire is call for a question about work, where no answer in time is an ordinary error.
func inquire[T any](ctx context.Context, limit time.Duration, fn func(context.Context) (T, error)) (T, error) {
	at := time.Now().Add(limit)
	value, err := call(ctx, deadline{at: at}, func(ctx context.Context) (T, error) {
		ctx, cancel := context.WithDeadline(ctx, at) // Unlike an attempt's it never moves, so the backend can be told.
		defer cancel()
		return fn(ctx)
	}, func(T) {})
	if errors.Is(err, expiry.ErrPassed) {
		err = fmt.Errorf("the backend gave no answer within %s", limit.Round(time.Second))
	}
	return value, err
}
