package journal

import (
	"context"
	"errors"
)

// Conduct runs the function of the attempt that ctx belongs to. Once the job is suspended or has failed, that
// is the result, whatever the function makes of the error that told it so.
func Conduct[T any](ctx context.Context, fn func(context.Context) (T, error)) (T, error) {
	run := From(ctx)
	if run == nil {
		return fn(ctx)
	}
	inner, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	run.stop = stop
	value, err := fn(inner)
	if errors.Is(err, ErrSuspended) && run.Ended() == nil {
		err = run.suspend(ctx)
	}
	if ended := run.Ended(); ended != nil && !errors.Is(ended, ErrAttemptOver) && !errors.Is(err, ended) {
		var none T
		return none, ended
	}
	return value, err
}

// Note returns err, and remembers it if it says that the attempt has ended. A suspension also ends the function's context,
// so that what it has deferred for the case of an error reaches nobody.
func (r *Run) Note(err error) error {
	if errors.Is(err, ErrSuspended) || errors.Is(err, ErrAttemptOver) {
		r.end(err)
	}
	if errors.Is(err, ErrSuspended) && r.stop != nil {
		r.stop(ErrSuspended)
	}
	return err
}

// Fail is [Run.Note] where the job must not go on after a refusal.
func (r *Run) Fail(err error) error {
	if errors.Is(err, ErrInvalid) {
		r.end(err)
	}
	return r.Note(err)
}

func (r *Run) end(err error) { r.ended.CompareAndSwap(nil, &err) }

// Ended returns the first error that said that the attempt is suspended, over or failed, or nil.
func (r *Run) Ended() error {
	if err := r.ended.Load(); err != nil {
		return *err
	}
	return nil
}
