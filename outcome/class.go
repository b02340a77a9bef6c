package outcome

import (
	"errors"
)

// Class says whose trouble an error is, and so what it costs the job.
type Class string

// The classes of error.
const (
	// ClassOrdinary is any error that is not marked. It spends a retry.
	ClassOrdinary Class = ""
	// ClassUnavailable is that of [Unavailable].
	ClassUnavailable Class = "unavailable"
	// ClassThrottled is that of [Unavailable] together with [RetryAfter].
	ClassThrottled Class = "throttled"
	// ClassPaused is that of [PauseLimit]. It is the trouble of one key, and not of the worker.
	ClassPaused Class = "paused"
	// ClassUnauthorized is that of [Unauthorized].
	ClassUnauthorized Class = "unauthorized"
	// ClassInProgress is that of [InProgress].
	ClassInProgress Class = "in_progress"
)

// Unavailable marks err as the worker's trouble and not the job's: it, or
// something that it needs, is down or overloaded. The job waits and spends no retry,
// unless the worker has answered other jobs meanwhile. With [RetryAfter], even for a
// delay of zero, it is a rate limit and spends none either way.
func Unavailable(err error) error { return mark(err, ClassUnavailable) }

// Unauthorized marks err as a refusal of the worker's credentials, like a 401 or a 403.
// The attempt is Failed. A run of them opens the worker's breaker, and then jobs wait.
func Unauthorized(err error) error { return mark(err, ClassUnauthorized) }

// InProgress marks err as word that an earlier attempt with the same idempotency key is still
// running. The job is tried again on that worker, and spends no retry for as long as the worker's timeout.
func InProgress(err error) error { return mark(err, ClassInProgress) }

// ClassOf returns the class of err.
func ClassOf(err error) Class {
	marked, ok := errors.AsType[*markedError](err)
	if !ok {
		return ClassOrdinary
	}
	switch delayed, ok := errors.AsType[*delayedError](err); {
	case !ok || marked.class != ClassUnavailable:
		return marked.class
	case delayed.limit != "":
		return ClassPaused
	}
	return ClassThrottled
}

type markedError struct {
	error
	class Class
}

func mark(err error, class Class) error {
	if err == nil {
		err = errors.New(string(class))
	}
	return &markedError{err, class}
}

func (e *markedError) Unwrap() error { return e.error }
