package journal

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// linger is how long a function that has several goroutines must make no call before all are taken to be waiting.
	linger = 100 * time.Millisecond
	// lookEvery is how often a wait that is held up by a step looks whether it is over.
	lookEvery = time.Second
)

// branches is what the goroutines of one function are at. The job is suspended only when none has work under way, and
// then at the waits of all of them.
type branches struct {
	// mu is held while the job is suspended, so that no work begins meanwhile.
	mu   sync.Mutex
	busy int
	// idle is closed when busy returns to zero.
	idle chan struct{}
	last time.Time
	open []string
	// answered says that a wait is over in a goroutine that the function started, so it may not need the others.
	answered bool
}

// Work runs fn unless the attempt has ended, and keeps the job from being suspended meanwhile.
func (r *Run) Work(fn func() error) error {
	b := &r.branches
	b.mu.Lock()
	if err := r.Ended(); err != nil {
		b.mu.Unlock()
		return err
	}
	if b.busy++; b.busy == 1 {
		b.idle = make(chan struct{})
	}
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.busy--; b.busy == 0 {
			b.last = time.Now()
			close(b.idle)
		}
	}()
	return fn()
}

// Await returns how a sleep, wait or join has ended, as look tells, or else [ErrSuspended].
//
// That suspends the job, unless this is one of several goroutines and another's wait is over. The function may then have
// what it needs, so the job is suspended only if it returns the error.
func (r *Run) Await(ctx context.Context, name string, look func() error) error {
	b, from := &r.branches, caller()
	if from == inWork {
		return r.Fail(nested(name))
	}
	err := r.Work(func() error {
		err := look()
		b.note(name, from, err)
		return err
	})
	for errors.Is(err, ErrWaiting) {
		err = r.whenQuiet(ctx, from, time.After(lookEvery), func() error {
			if from == inBranch && b.answered {
				return ErrSuspended
			}
			return r.Note(r.Journal.Suspend(ctx, b.open))
		})
		if errors.Is(err, ErrWaiting) {
			// This is no work, or many waits that look in turn would never leave a quiet moment.
			if err = look(); r.Ended() != nil {
				return r.Ended()
			}
		} else if errors.Is(err, ErrSuspended) || errors.Is(context.Cause(ctx), ErrSuspended) {
			return ErrSuspended
		}
		b.note(name, from, err)
	}
	return r.Fail(err)
}

// note keeps track of a wait by what was last heard of it.
func (b *branches) note(name string, from position, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open = slices.DeleteFunc(b.open, func(open string) bool { return open == name })
	if errors.Is(err, ErrWaiting) {
		b.open = append(b.open, name)
	}
	b.answered = b.answered || from == inBranch && (err == nil || errors.Is(err, ErrTimedOut))
}

// Awaited tells of a sleep or wait that an earlier attempt saw the end of.
func (r *Run) Awaited(name string) { r.branches.note(name, caller(), nil) }

// Snooze suspends the job for d, once no work is under way.
func (r *Run) Snooze(ctx context.Context, d time.Duration) error {
	from := caller()
	if from == inWork {
		return r.Fail(nested("a snooze"))
	}
	_ = r.Work(func() error { return nil }) // The other goroutines get their time from this call on.
	return r.whenQuiet(ctx, from, nil, func() error { return r.Note(r.Journal.Snooze(ctx, d)) })
}

// suspend is for a function that has returned [ErrSuspended] with the job not yet so.
func (r *Run) suspend(ctx context.Context) error {
	return r.whenQuiet(ctx, inFunction, nil, func() error {
		if len(r.branches.open) == 0 {
			return ErrSuspended
		}
		return r.Note(r.Journal.Suspend(ctx, r.branches.open))
	})
}

// whenQuiet calls then, with the lock, at a moment when no work is under way. It returns [ErrWaiting] if patience ends first.
func (r *Run) whenQuiet(ctx context.Context, from position, patience <-chan time.Time, then func() error) error {
	for {
		idle, left, err := r.ifQuiet(ctx, from, then)
		if idle == nil && left <= 0 {
			return err
		}
		var lingered <-chan time.Time
		if idle == nil {
			lingered = time.After(left)
		}
		select {
		case <-idle:
		case <-lingered:
		case <-ctx.Done():
		case <-patience:
			return ErrWaiting
		}
	}
}

// ifQuiet calls then, or says what to wait for: the end of the work under way, or a time.
func (r *Run) ifQuiet(ctx context.Context, from position, then func() error) (idle <-chan struct{}, left time.Duration, err error) {
	b := &r.branches
	b.mu.Lock()
	defer b.mu.Unlock()
	left = linger - time.Since(b.last)
	switch {
	case r.Ended() != nil:
		return nil, 0, r.Ended()
	case ctx.Err() != nil:
		return nil, 0, ctx.Err()
	case b.busy > 0:
		return b.idle, 0, nil
	case from == inBranch && left > 0:
		return nil, left, nil
	}
	return nil, 0, then()
}

func nested(name string) error {
	return Invalid(fmt.Errorf("%q is inside a step, and steps do not nest: call it before or after", name))
}

// A position is where in the function a call is made.
type position int

const (
	inFunction position = iota
	// inBranch is in a goroutine that the function has started.
	inBranch
	// inWork is inside a step, whichever context it uses.
	inWork
)

// caller reads the position from the stack, since goroutines share the function's context.
func caller() position {
	pcs := make([]uintptr, 512)
	for frames, more := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)]), true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasSuffix(frame.Function, "/plumbing/journal.(*Run).Work") {
			return inWork
		} else if strings.HasSuffix(frame.Function, "/plumbing/journal.Conduct[...]") {
			return inFunction
		}
	}
	return inBranch
}
