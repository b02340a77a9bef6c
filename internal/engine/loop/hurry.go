package loop

import (
	"context"
	"time"
)

const (
	// haste is how many times quicker a hurried node is.
	haste = 5
	// briefest is the shortest that hurry makes a wait. Quicker rounds would only keep the processor busy.
	briefest = 100 * time.Millisecond
)

type hurryKey struct{}

// Hurry is for tests, which should not wait out constants that are chosen for production. What runs under
// the context pauses less between rounds, and is sooner out of patience. Deadlines stay, so a slow machine misses no more of them.
func Hurry(ctx context.Context) context.Context { return context.WithValue(ctx, hurryKey{}, true) }

// Scaled returns how long a wait of d lasts under ctx. That is d, but for [Hurry].
func Scaled(ctx context.Context, d time.Duration) time.Duration { return hurried(ctx).scaled(d) }

type hurry bool

func hurried(ctx context.Context) hurry { return ctx.Value(hurryKey{}) != nil }

func (h hurry) scaled(d time.Duration) time.Duration {
	if !h {
		return d
	}
	return max(d/haste, min(d, briefest))
}
