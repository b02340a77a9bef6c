package job

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/routing"
)

// Sleep returns nil once d has passed since the job's first call, and until then [ErrSuspended].
func Sleep(ctx context.Context, name string, d time.Duration) error {
	return sleep(ctx, name, d, time.Time{})
}

// SleepUntil is [Sleep] until t, by the database's clock. The t of the job's first call is kept.
func SleepUntil(ctx context.Context, name string, t time.Time) error { return sleep(ctx, name, 0, t) }

func sleep(ctx context.Context, name string, d time.Duration, until time.Time) error {
	run, kept, err := begin(ctx, name, journal.KindSleep)
	if err != nil {
		return err
	} else if kept != nil {
		run.Awaited(name)
		return nil
	}
	return run.Await(ctx, name, func() error { return run.Journal.Sleep(ctx, name, d, until) })
}

// Snooze has the job run again after d, at no cost in retries, and returns [ErrSuspended].
// Unlike [Sleep] it keeps nothing, so a job that polls can snooze any number of times.
func Snooze(ctx context.Context, d time.Duration) error {
	run, err := outsideSteps(ctx, "a snooze")
	if err != nil {
		return err
	}
	return run.Snooze(ctx, d)
}

// WaitFor returns the payload of a signal, which may have come before the call, or [ErrTimedOut]. Until then
// it returns [ErrSuspended]. The timeout counts from the job's first call, and zero is none.
// A payload may have more fields than T, or fewer. One of another type, or with none of T's fields, makes the attempt Failed.
// With struct{} it is not read, and a signal without one gives zero.
func WaitFor[T any](ctx context.Context, signal string, timeout time.Duration) (T, error) {
	return WaitForAs[T](ctx, signal, signal, timeout)
}

// WaitForAs is [WaitFor] under a name of its own, for a job that waits for one signal
// many times. Each wait takes the oldest that no other has taken.
func WaitForAs[T any](ctx context.Context, name, signal string, timeout time.Duration) (T, error) {
	_, payload, err := WaitForAny[T](ctx, name, []string{signal}, timeout)
	return payload, err
}

// WaitForAny is [WaitForAs] for the oldest signal that has any of some names, and returns which it was. The others stay for later waits.
func WaitForAny[T any](ctx context.Context, name string, signals []string, timeout time.Duration) (signal string, payload T, err error) {
	signal, encoded, err := waitFor(ctx, name, signals, timeout)
	if err != nil {
		return "", payload, err
	}
	payload, err = decodeSent[T](journal.From(ctx), "the payload of the signal "+strconv.Quote(signal), encoded)
	return signal, payload, err
}

func waitFor(ctx context.Context, name string, signals []string, timeout time.Duration) (signal string, payload json.RawMessage, _ error) {
	if len(signals) == 0 {
		return "", nil, invalid("the wait %q is for no signal: name at least one", name)
	}
	for _, signal := range signals {
		if err := routing.ValidateName("the signal's name", signal); err != nil {
			return "", nil, journal.Invalid(err)
		}
	}
	run, kept, err := begin(ctx, name, journal.KindSignal)
	switch {
	case err != nil:
		return "", nil, err
	case kept == nil:
		err := run.Await(ctx, name, func() (err error) {
			signal, payload, err = run.Journal.WaitFor(ctx, name, signals, passed(timeout))
			return err
		})
		return signal, payload, err
	}
	if run.Awaited(name); kept.TimedOut {
		return "", nil, ErrTimedOut
	}
	signal = cmp.Or(kept.Signal, name)
	if !slices.Contains(signals, signal) {
		return "", nil, run.Fail(invalid("the wait %q took the signal %q in an earlier attempt, and is not for that one: give it another name", name, signal))
	}
	return signal, kept.Result, nil
}

// passed makes a negative timeout, as time.Until gives for a deadline in the past, end at once and not never.
func passed(timeout time.Duration) time.Duration {
	if timeout < 0 {
		return time.Nanosecond
	}
	return timeout
}
