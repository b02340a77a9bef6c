package executor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// errDeadline is the cause of the executor's own deadline. It never leaves the package.
var errDeadline = errors.New("the attempt's deadline passed")

type result[T any] struct {
	value T
	err   error
}

// call runs fn on a goroutine of its own, and returns its result, errDeadline
// or ErrStopped, whichever comes first. A value that fn returns afterwards goes
// to late.
func call[T any](parent context.Context, deadline time.Time, fn func(context.Context) (T, error), late func(T)) (T, error) {
	ctx, cancel := context.WithDeadlineCause(parent, deadline, errDeadline)
	defer cancel()

	// A socket that was given the deadline can notice it before the context's
	// timer does, so the clock is asked as well as the context.
	ended := func() error {
		switch {
		case ctx.Err() != nil && !errors.Is(context.Cause(ctx), errDeadline):
			return ErrStopped
		case ctx.Err() != nil || !time.Now().Before(deadline):
			return errDeadline
		}
		return nil
	}
	var zero T
	if err := ended(); err != nil {
		return zero, err
	}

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
	select {
	case <-ctx.Done():
		return zero, ended()
	case r := <-results:
		err := ended()
		if err == nil {
			return r.value, r.err
		}
		if r.err == nil {
			go late(r.value)
		}
		return zero, err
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
	return !errors.Is(target, errDeadline) && !errors.Is(target, ErrStopped) && errors.Is(e.cause, target)
}

// inquire is call for a question about work, where no answer in time is an ordinary error.
func inquire[T any](ctx context.Context, limit time.Duration, fn func(context.Context) (T, error)) (T, error) {
	value, err := call(ctx, time.Now().Add(limit), fn, func(T) {})
	if errors.Is(err, errDeadline) {
		err = fmt.Errorf("the backend gave no answer within %s", limit.Round(time.Second))
	}
	return value, err
}
