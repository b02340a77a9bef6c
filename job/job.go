// Package job is what a worker's Go function can do inside its attempt: show progress, resume from a checkpoint, keep
// the results of steps, sleep, wait for a signal or for children, and finish together with its own writes.
//
// Each call takes the context that the function was given. Sleeping and waiting end the attempt: the call
// returns [ErrSuspended], the function returns that, and when the job wakes the function runs again from the top.
// Finished steps are not run again, so put whatever must not be repeated in a [Step].
//
// A deferred call runs at each of those returns, and at each retry and deploy, so it is no place to undo work: use [Undo].
//
// Steps and the checkpoint last over retries, deploys, crashes, reroutes and replays. What is kept must fit the type that it is
// read into: no field may be unknown, and none missing but one tagged omitempty or omitzero. Otherwise the attempt is Failed.
package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/routing"
)

var (
	// ErrSuspended says that the job now sleeps or waits, and that this attempt is over. Return it.
	ErrSuspended = journal.ErrSuspended
	// ErrAttemptOver says that the attempt may write nothing more: it has expired, or its job was
	// cancelled or has gone on without it. Roll back, and return it.
	ErrAttemptOver = journal.ErrAttemptOver
	// ErrTimedOut is the result of a wait that timed out. It is kept, so later attempts get it too:
	// handle it, since a function that returns it is only retried.
	ErrTimedOut = journal.ErrTimedOut
	// ErrInvalid matches the error of a call that would fail again, such as one with a repeated name
	// or past a limit. A function that returns it is Failed, and is not retried. After kept state
	// that does not fit, or a step's result that cannot be kept, it is Failed whatever it returns.
	ErrInvalid = journal.ErrInvalid
)

var errNoAttempt = errors.New("the context is not that of an attempt: pass on the one that the worker's function was given")

func running(ctx context.Context) (*journal.Run, error) {
	if run := journal.From(ctx); run != nil {
		return run, nil
	}
	return nil, errNoAttempt
}

func invalid(format string, args ...any) error { return journal.Invalid(fmt.Errorf(format, args...)) }

// load reads what earlier attempts have left, once. The caller holds run.Mu.
func load(ctx context.Context, run *journal.Run) error {
	if run.Kept != nil {
		return nil
	}
	kept, err := run.Journal.Load(ctx)
	if err == nil {
		run.Kept, run.Used = &kept, map[string]journal.Kind{}
	}
	return err
}

// inStep is the key under which a step's context has the step's name.
type inStep struct{}

// outsideSteps returns the attempt, unless ctx is that of a step. A finished step is skipped with all that is in it.
func outsideSteps(ctx context.Context, name string) (*journal.Run, error) {
	if outer, nested := ctx.Value(inStep{}).(string); nested {
		return nil, invalid("%q is inside the step %q, and steps do not nest: call it before or after", name, outer)
	}
	return running(ctx)
}

// begin takes a name for this attempt, and returns the step that an earlier attempt has finished under it, if any.
func begin(ctx context.Context, name string, kind journal.Kind) (*journal.Run, *journal.Step, error) {
	run, err := outsideSteps(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	if err := routing.ValidateName("the step's name", name); err != nil {
		return nil, nil, journal.Invalid(err)
	}
	run.Mu.Lock()
	defer run.Mu.Unlock()
	if err := load(ctx, run); err != nil {
		return nil, nil, err
	}
	_, used := run.Used[name]
	kept, finished := run.Kept.Steps[name]
	switch {
	case used:
		return nil, nil, invalid("the name %q is used twice: give each step a name of its own, such as one with the item's id", name)
	case finished && kept.Kind != kind:
		return nil, nil, run.Fail(invalid("the name %q is kept with the kind %q, and is now used with %q: give the new call a name of its own, and replay the job", name, kept.Kind, kind))
	case finished:
		run.Used[name] = kind
		return run, &kept, nil
	case run.Ended() != nil:
		return nil, nil, run.Ended()
	case len(run.Kept.Steps)+run.Added >= journal.MostSteps:
		return nil, nil, invalid("step %q is over the limit of %d steps: use a checkpoint for a long loop, or go on in a new job", name, journal.MostSteps)
	}
	run.Used[name] = kind
	run.Added++
	return run, nil, nil
}

// free gives back a name under which nothing was kept.
func free(run *journal.Run, name string) {
	run.Mu.Lock()
	defer run.Mu.Unlock()
	delete(run.Used, name)
	run.Added--
}

func encode(what string, v any) (encoded json.RawMessage, err error) {
	defer func() {
		if p := recover(); p != nil {
			encoded, err = nil, invalid("%s cannot be encoded as JSON: panic: %v", what, p)
		}
	}()
	if encoded, err = storable.Marshal(v); err != nil {
		return nil, invalid("%s %w", what, err)
	}
	return encoded, nil
}
