package job

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
)

// Spawn enqueues a named group of children, once however many attempts call it. Their tenant defaults to the job's.
//
// They commit a thousand at a time, and after a crash the rest follow, so give the same list in every
// attempt. A Ref holds within its thousand. Cancelling the job cancels those that are not Detached.
// A child that is to run after the job, or has its key or order key, is [ErrInvalid].
func Spawn(ctx context.Context, name string, children []jobs.Request) error {
	run, joined, err := begin(ctx, name, journal.KindChildren)
	if err != nil || joined != nil {
		return err
	}
	return run.Work(func() error {
		for first := 0; first == 0 || first < len(children); first += journal.Page {
			if err := run.Journal.Spawn(ctx, name, first, children[first:min(first+journal.Page, len(children))]); err != nil {
				return fmt.Errorf("spawning %q from child %d: %w", name, first, run.Note(err))
			}
		}
		return nil
	})
}

// Join returns nil once all of a group's children are final, however they ended, or [ErrTimedOut]. Until then
// it returns [ErrSuspended]. The timeout counts from the job's first call, and zero is none.
func Join(ctx context.Context, name string, timeout time.Duration) error {
	run, err := outsideSteps(ctx, name)
	if err != nil {
		return err
	}
	return run.Await(ctx, name, func() error { return run.Journal.Join(ctx, name, passed(timeout)) })
}

// Child is one job of a group, as it is now.
type Child[T any] struct {
	// Index is its place in the list that was given to [Spawn].
	Index int
	ID    int64
	State jobs.State
	// Output is zero unless it has succeeded.
	Output T
	// Reason says why it faulted.
	Reason string
}

// Children iterates over a group in order, and holds a page of it at a time. It ends after an error.
func Children[T any](ctx context.Context, name string) iter.Seq2[Child[T], error] {
	return func(yield func(Child[T], error) bool) {
		run, err := running(ctx)
		for next := 0; err == nil; {
			var page []journal.Child
			if page, err = run.Journal.Children(ctx, name, next); err == nil && len(page) == 0 {
				return
			}
			for _, c := range page {
				child := Child[T]{Index: c.Index, ID: c.ID, State: c.State, Reason: c.Reason}
				if child.Output, err = decodeSent[T](run, fmt.Sprintf("the output of job %d, a child in the group %q,", c.ID, name), c.Output); err != nil {
					break
				} else if !yield(child, nil) {
					return
				}
				next = c.Index + 1
			}
		}
		yield(Child[T]{}, err)
	}
}
