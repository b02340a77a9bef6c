// Package journal is what stands between package job and the place where an attempt's steps,
// checkpoint and children are kept: the database on a node, and memory in a test.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// The errors that package job exports, and explains.
var (
	ErrSuspended   = errors.New("the job is suspended: return this error")
	ErrAttemptOver = errors.New("the attempt is over")
	ErrTimedOut    = errors.New("the wait timed out")
	ErrInvalid     = outcome.FailWith(errors.New("the call is invalid"))
)

// ErrWaiting says that a sleep, wait or join is not over, and that the attempt goes on.
var ErrWaiting = errors.New("the wait goes on")

// The limits that Go must know of. The database enforces them.
const (
	MostSteps = 10000
	// Page is how many children one call adds or reads.
	Page = 1000
)

// Journal is one attempt's way to what its assignment keeps. It is safe for concurrent use. A method returns
// [ErrAttemptOver] once the attempt is not the current one, and an error that matches [ErrInvalid] for a refusal.
type Journal interface {
	// Load returns what earlier attempts have left.
	Load(ctx context.Context) (Kept, error)
	// Progress does not wait.
	Progress(p jobs.Progress)
	joblog.Log
	// Emit returns once the message is stored.
	Emit(ctx context.Context, data json.RawMessage) error
	// Checkpoint commits by itself if tx is nil.
	Checkpoint(ctx context.Context, tx Tx, checkpoint json.RawMessage) error
	Complete(ctx context.Context, tx Tx, output json.RawMessage) error
	// RecordStep returns the result that is kept under the name, which is the first.
	RecordStep(ctx context.Context, name string, result json.RawMessage) (json.RawMessage, error)

	// Undo stores the job that undoes a step, unless the last that did so is still at work.
	Undo(ctx context.Context, step string, request jobs.Request) (stored bool, err error)

	// These begin a wait, unless it is begun, and say how it stands: with nil, [ErrTimedOut] or [ErrWaiting].
	// A sleep lasts until the given time, or if that is zero for d. A timeout of zero is none.
	Sleep(ctx context.Context, name string, d time.Duration, until time.Time) error
	WaitFor(ctx context.Context, name string, signals []string, timeout time.Duration) (signal string, payload json.RawMessage, err error)
	Join(ctx context.Context, name string, timeout time.Duration) error
	// These end the attempt with [ErrSuspended]: until one of the named waits is over, or for d.
	Suspend(ctx context.Context, names []string) error
	Snooze(ctx context.Context, d time.Duration) error

	// Spawn enqueues up to a [Page] of a group's children, from the index first, unless the group has them.
	Spawn(ctx context.Context, name string, first int, children []jobs.Request) error
	// Children returns some of a group from the index first, and none only at its end.
	Children(ctx context.Context, name string, first int) ([]Child, error)
}

// Tx runs a statement in the application's transaction, and scans its one value.
type Tx func(ctx context.Context, into any, sql string, args ...any) error

// Kept is what a job has stored.
type Kept struct {
	// Checkpoint is nil if there is none.
	Checkpoint json.RawMessage `json:"checkpoint"`
	// Steps has those that are finished.
	Steps map[string]Step `json:"steps"`
	// Redone counts how often a replay has asked for each step to be done again.
	Redone map[string]int `json:"redone"`
}

// Kind says which call made a step.
type Kind string

// The kinds of step.
const (
	KindStep     Kind = "step"
	KindSleep    Kind = "sleep"
	KindSignal   Kind = "signal"
	KindChildren Kind = "children"
)

// Step is a finished step, sleep, wait or join.
type Step struct {
	Kind     Kind            `json:"kind" doc:"step, sleep, signal or children."`
	Result   json.RawMessage `json:"result" doc:"A step's result, or the payload of the signal that a wait took. Otherwise null."`
	TimedOut bool            `json:"timed_out,omitempty" doc:"A wait or a join ended at its timeout."`
	Signal   string          `json:"signal,omitempty" doc:"The signal that a wait took, unless the wait has its name."`
}

// Child is one job of a group.
type Child struct {
	Index      int             `json:"index" doc:"Its place in the group, from 0."`
	ID         int64           `json:"id" doc:"The child's job."`
	Capability string          `json:"capability" doc:"Its kind of work."`
	State      jobs.State      `json:"state" doc:"Where it is in its life."`
	Output     json.RawMessage `json:"output" doc:"What it gave if it succeeded, or null."`
	Reason     string          `json:"reason,omitempty" doc:"Why it faulted or was cancelled."`
}

// Invalid marks err as a refusal, which makes the attempt Failed if its function returns it.
func Invalid(err error) error { return invalidError{err} }

type invalidError struct{ error }

func (e invalidError) Unwrap() []error { return []error{e.error, ErrInvalid} }

// The SQLSTATEs with which the database refuses an attempt's token.
const (
	StateUnknown = "SL401"
	StateOver    = "SL409"
)

// Interval returns d as the text of an SQL interval. It rounds up, since a timeout of zero is none.
func Interval(d time.Duration) string {
	microseconds := max(d, 0).Microseconds()
	if d%time.Microsecond > 0 {
		microseconds++
	}
	return strconv.FormatInt(microseconds, 10) + " microseconds"
}
