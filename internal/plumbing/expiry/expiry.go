// Package expiry has the context of an attempt, whose deadline moves as the attempt makes progress.
//
// The context therefore reports no deadline. A socket or a client would set a timer by it, and cut work that has advanced since.
// And [context.WithTimeout] would drop a later deadline of the caller's own, trusting this one to come first.
package expiry

import (
	"context"
	"errors"
	"time"
)

// ErrPassed is the cause with which the owner of a context ends it at its deadline.
var ErrPassed = errors.New("the attempt's deadline passed")

// With returns a context for work that has the given timeout, which the caller keeps. Once it
// is cancelled with [ErrPassed], its error and that of its children is [context.DeadlineExceeded].
//
// It has the parent's values, but does not end with it. The caller waits for the work anyway, and so passes that on at less cost.
func With(parent context.Context, timeout time.Duration) (context.Context, context.CancelCauseFunc) {
	caused, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	ended, end := context.WithCancel(context.Background())
	return &expiring{caused, ended, timeout}, func(cause error) {
		cancel(cause)
		end()
	}
}

// Timeout returns the one that ctx was made with, if it stems from [With].
func Timeout(ctx context.Context) (time.Duration, bool) {
	timeout, ok := ctx.Value(timeoutKey{}).(time.Duration)
	return timeout, ok
}

type timeoutKey struct{}

// expiring has the values and the cause of one context, and the channel of another.
// If they were the same one, package context would tie children straight to it, and they would get its error.
type expiring struct {
	context.Context
	ended   context.Context
	timeout time.Duration
}

func (c *expiring) Done() <-chan struct{} { return c.ended.Done() }

func (c *expiring) Err() error {
	err := c.ended.Err()
	if err != nil && errors.Is(context.Cause(c.Context), ErrPassed) {
		return context.DeadlineExceeded
	}
	return err
}

func (c *expiring) Value(key any) any {
	if key == (timeoutKey{}) {
		return c.timeout
	}
	return c.Context.Value(key)
}

// AfterFunc spares each child a goroutine.
func (c *expiring) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.ended, f) }
