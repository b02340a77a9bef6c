package outcome

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// Backoff is how the delay between retries grows.
type Backoff string

const (
	// Fixed waits the same delay each time.
	Fixed Backoff = "fixed"
	// Exponential doubles the delay each time.
	Exponential Backoff = "exponential"
	// ExponentialJitter waits between half and all of what Exponential would.
	ExponentialJitter Backoff = "exponential_jitter"
)

// Retry says how errors are retried on one worker. A zero field stands for its default.
type Retry struct {
	// MaxAttempts is how many attempts may end in an error, the first included. A new step or checkpoint
	// starts the count again. Default: 20, which with the other defaults last four to eight hours.
	MaxAttempts int
	// Delay is the wait before the first retry. Default: 1s.
	Delay time.Duration
	// Backoff is how the wait grows. Default: ExponentialJitter.
	Backoff Backoff
	// MaxDelay caps the back-off, but not a wait that the worker asks for. Default: 1h, or Delay if that is longer.
	MaxDelay time.Duration
}

// WithDefaults returns r with every zero field set to its default.
func (r Retry) WithDefaults() Retry {
	return Retry{
		MaxAttempts: cmp.Or(r.MaxAttempts, 20),
		Delay:       cmp.Or(r.Delay, time.Second),
		Backoff:     cmp.Or(r.Backoff, ExponentialJitter),
		MaxDelay:    cmp.Or(r.MaxDelay, max(time.Hour, r.Delay)),
	}
}

// Validate reports the first field that holds an impossible value.
func (r Retry) Validate() error {
	switch r = r.WithDefaults(); {
	case r.MaxAttempts < 1 || r.MaxAttempts > maxCount:
		return fmt.Errorf("max_attempts is %d: use 1 to %d", r.MaxAttempts, maxCount)
	case r.Delay < 0:
		return fmt.Errorf("delay is %s: use a positive duration", r.Delay)
	case r.MaxDelay < 0:
		return fmt.Errorf("max_delay is %s: use a positive duration", r.MaxDelay)
	case r.Backoff != Fixed && r.Backoff != Exponential && r.Backoff != ExponentialJitter:
		return fmt.Errorf("backoff is %q: use fixed, exponential or exponential_jitter", r.Backoff)
	}
	return nil
}

// Next returns how long to wait after an assignment's nth error, counted from
// 1, or false if the retries are spent.
func (r Retry) Next(n int, err error) (time.Duration, bool) {
	r = r.WithDefaults()
	if n >= r.MaxAttempts {
		return 0, false
	}
	wait := min(r.Delay, r.MaxDelay)
	if r.Backoff != Fixed {
		wait = r.MaxDelay
		if grown := math.Ldexp(float64(r.Delay), n-1); grown < float64(r.MaxDelay) {
			wait = time.Duration(grown)
		}
	}
	if r.Backoff == ExponentialJitter {
		wait -= rand.N(wait/2 + 1)
	}
	return max(wait, RequestedDelay(err)), true
}

// RetryAfter wraps err with a request not to try again for d, as HTTP's
// Retry-After header does. It delays only this job, and for the whole of d.
func RetryAfter(err error, d time.Duration) error { return &delayedError{err, d, ""} }

// PauseLimit is for a provider that says to wait. It pauses the job's key of the named limit for d, so that no other job
// asks meanwhile. The job waits as long and spends no retry, and other keys go on. For a limit that the job
// does not name, it is [Unavailable] with a [RetryAfter].
func PauseLimit(err error, limit string, d time.Duration) error {
	return &delayedError{Unavailable(err), d, limit}
}

// PausedLimit returns the name that [PauseLimit] put on err, or "".
func PausedLimit(err error) string {
	if delayed, ok := errors.AsType[*delayedError](err); ok {
		return delayed.limit
	}
	return ""
}

// RequestedDelay returns the delay that [RetryAfter] put on err, or zero.
func RequestedDelay(err error) time.Duration {
	if delayed, ok := errors.AsType[*delayedError](err); ok {
		return delayed.delay
	}
	return 0
}

type delayedError struct {
	error
	delay time.Duration
	limit string
}

func (e *delayedError) Unwrap() error { return e.error }
