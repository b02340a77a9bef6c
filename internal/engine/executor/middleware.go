package executor

import (
	"context"
	"slices"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// wrapped is [Executor.attempt] inside the middleware.
func (e *Executor) wrapped(ctx context.Context, b routing.Backend, task routing.Task) (routing.Reply, error) {
	if len(e.Middleware) == 0 {
		return e.attempt(ctx, b, task)
	}
	next := func(ctx context.Context, task routing.Task) (routing.Reply, error) {
		var r result[routing.Reply]
		guard(ctx, func(ctx context.Context) (routing.Reply, error) { return e.attempt(ctx, b, task) }, func(got result[routing.Reply]) { r = got })
		return r.value, r.err
	}
	for _, middleware := range slices.Backward(e.Middleware) {
		inner := next
		next = func(ctx context.Context, task routing.Task) (routing.Reply, error) {
			return concluded(middleware(ctx, task, inner))
		}
	}
	reply, err := next(ctx, task)
	if err != nil {
		return nil, err
	}
	// The reply may be the middleware's own, so it is checked, but not mapped again.
	return unmapped.finish(ctx, task, reply)
}

var unmapped, _ = New(routing.Worker{}) // It has no mapping to compile.

// concluded puts the outcome in place of an error that stands for one.
func concluded(reply routing.Reply, err error) (routing.Reply, error) {
	if o := outcome.FromError(err); o != nil {
		return routing.Done{Outcome: o}, nil
	}
	return reply, err
}
