// Package memory bounds how much JSON a process's attempts have in hand at once.
//
// An attempt takes room in the order Inputs, Kept, Loading, Parents, Decoding, and in each at most
// once at a time, so attempts never wait for each other in a circle.
package memory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// MostParents is the most bytes that the outputs of one job's parents may have in all.
const MostParents = 64 * mib

// ErrParentsTooLarge says that a job's parents are past [MostParents].
var ErrParentsTooLarge = fmt.Errorf("the outputs of the job's parents are over the limit of %d MiB in all: "+
	"have the parents store their results elsewhere and output references, or combine them in stages", MostParents/mib)

var (
	// Inputs is for the inputs of running attempts. One within the default limit on inputs needs no room.
	Inputs = newBudget(256*mib, mib)
	// Kept is for the steps and checkpoints of attempts that run in this process.
	Kept = newBudget(256*mib, mib)
	// Loading is for steps and checkpoints on their way to an attempt, here or elsewhere, which copies them several times.
	Loading = newBudget(32*mib, mib)
	// Parents is for parents' outputs, from before they are read until they are mapped or handed over.
	Parents = newBudget(2*MostParents, mib)
	// Decoding is for what jq programs are working on, which takes many times its size as JSON.
	Decoding = newBudget(32*mib, 64*kib)
)

// Budget is room for a number of bytes, given out in order of asking.
type Budget struct {
	// Small is the largest size that needs no room, so that ordinary jobs never wait behind large ones.
	Small int64
	size  int64
	room  *semaphore.Weighted
}

func newBudget(size, small int64) *Budget { return &Budget{small, size, semaphore.NewWeighted(size)} }

// Take waits for room for n bytes, or for the whole budget if n is more. The room is
// given back by done, or, if ctx comes from [Hold], when ctx ends.
func (b *Budget) Take(ctx context.Context, n int64) (done func(), err error) {
	if n <= b.Small {
		return func() {}, nil
	}
	n = min(n, b.size)
	if err := b.room.Acquire(ctx, n); err != nil {
		return nil, err
	}
	release := func() { b.room.Release(n) }
	if ctx.Value(holdKey{}) == nil {
		return release, nil
	}
	context.AfterFunc(ctx, release)
	return func() {}, nil
}

// ErrNoRoom says that others had the room for longer than the caller could wait.
var ErrNoRoom = errors.New("the node's memory for large steps is taken: try again")

// Reserve is [Budget.Take] for an attempt whose time is running. It waits no longer
// than patience, and keeps the room until ctx ends.
func (b *Budget) Reserve(ctx context.Context, n int64, patience time.Duration) error {
	if n <= b.Small {
		return nil
	}
	if n = min(n, b.size); !b.room.TryAcquire(n) {
		waiting, cancel := context.WithTimeoutCause(ctx, patience, ErrNoRoom)
		defer cancel()
		if b.room.Acquire(waiting, n) != nil {
			return context.Cause(waiting)
		}
	}
	context.AfterFunc(ctx, func() { b.room.Release(n) })
	return nil
}

// Hold returns a context that keeps the room taken under it until it ends, as it must.
func Hold(ctx context.Context) context.Context { return context.WithValue(ctx, holdKey{}, true) }

type holdKey struct{}
