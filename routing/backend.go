package routing

import (
	"context"
	"time"

	"github.com/sluice/sluice/outcome"
)

// Backend is a place where work happens. Its methods are called concurrently.
// Package backendtest checks an implementation.
//
// A backend that holds connections or processes also implements io.Closer.
// Whoever made it closes it, after the node has stopped.
type Backend interface {
	// Name identifies the backend in events, and so as the owner in recovery.
	Name() string
	// Supports reports whether the backend does this kind of work for this
	// tenant. It answers at once, whether or not the other side is up.
	Supports(capability, tenant string) bool
	// CanExecute reports whether the backend positively accepts fn.
	CanExecute(fn Function) bool
	// Execute makes one attempt. An error concludes nothing and is retried.
	// When ctx ends, it stops the work and returns an error: only the executor
	// turns a missed deadline into Expired.
	Execute(ctx context.Context, fn Function, task Task) (Reply, error)
	// Recover says what to do about one of this backend's own attempts whose
	// node stopped under it. After an error it is asked again.
	Recover(ctx context.Context, event Interruption) (Verdict, error)
}

// Awaiter is a [Backend] whose work may outlast the call that starts it.
type Awaiter interface {
	// Awaits reports whether Execute normally answers [Pending]. Such a
	// backend's workers have a default timeout of an hour.
	Awaits() bool
}

// Watcher is a [Backend] that can look at and stop the work behind a [Pending]
// reply. Both methods find that reply's handle in the task.
type Watcher interface {
	// Poll says whether the work is done. After an error it is asked again,
	// until the deadline; the work is never started anew. Only a [WorkError] ends the attempt.
	Poll(ctx context.Context, task Task) (Reply, error)
	// Abandon stops work whose job expired or was cancelled. It may be called
	// more than once, or for work that has ended.
	Abandon(ctx context.Context, task Task) error
}

// WorkError is how [Watcher.Poll] says that the work itself has ended in an error.
// The attempt is over, and is retried as if Execute had returned Err.
type WorkError struct{ Err error }

func (e *WorkError) Error() string { return e.Err.Error() }
func (e *WorkError) Unwrap() error { return e.Err }

// Finder is a [Watcher] that can find an attempt's work without its handle. So a cancel stops that work
// also if the node died, or the reply was lost, before a handle could be stored.
type Finder interface {
	// Find returns the handle of the work that the task's attempt may have started, or "" if there is none.
	// It is called before [Watcher.Abandon]. The task's own handle is empty, or may be an earlier attempt's.
	// It may be hours late, and the job running again: go by the task's idempotency key, never by the job's id alone.
	Find(ctx context.Context, task Task) (handle string, err error)
}

// Releaser is a [Watcher] whose work leaves something behind.
type Releaser interface {
	// Release is called when the end of an awaited attempt has been stored, so that nothing
	// will ask about its work again. It is not repeated, and a node that dies may miss it.
	// The task has no handle if the attempt suspended or completed itself, or reported before one was stored.
	Release(ctx context.Context, task Task) error
}

// Checker is a [Backend] that cannot honour every setting of a worker.
type Checker interface {
	// CheckWorker is given each worker that the backend accepts. An error keeps the node from being made.
	CheckWorker(w Worker) error
}

// Interruption is the stored event of an attempt that was cut short.
type Interruption struct {
	// Task is the attempt as it was given to Execute.
	Task Task
	// Backend names the owner: the backend that was running the attempt.
	Backend string
	// Node names the node that stopped.
	Node string
	// Reason says how it stopped.
	Reason string
	// At is when the interruption was recorded.
	At time.Time
}

// Verdict is an owner's answer to an [Interruption]: [Done], [Pending] or [RunAgain].
//
//sumtype:decl
type Verdict interface{ verdict() }

// Reply is a backend's account of an attempt: [Done] or [Pending].
//
//sumtype:decl
type Reply interface {
	Verdict
	reply()
}

// Done carries the worker's conclusion.
type Done struct{ Outcome outcome.Outcome }

// Pending says that an outside party has the work. The job is awaiting, and
// holds no goroutine or slot, until a report, a poll or its deadline ends that.
type Pending struct {
	// Handle is stored with the job and given back in [Task.Handle]. Empty keeps the stored one.
	Handle string
	// PollAfter is when to call [Watcher.Poll]. Zero waits for a report or the deadline.
	PollAfter time.Duration
}

// RunAgain asks for a new attempt, with the same idempotency key. The token of an earlier one can still report the outcome.
type RunAgain struct{}

func (Done) verdict()     {}
func (Pending) verdict()  {}
func (RunAgain) verdict() {}
func (Done) reply()       {}
func (Pending) reply()    {}

// External is the acceptance of a backend whose work happens outside the
// process. Embed it to get Name, Supports and CanExecute.
type External struct {
	// BackendName is the backend's name.
	BackendName string
	// Capabilities are those that it supports. Default: all.
	Capabilities []string
	// Tenants are those that it supports. Default: all.
	Tenants []string
}

// Name implements [Backend].
func (e External) Name() string { return e.BackendName }

// Supports implements [Backend].
func (e External) Supports(capability, tenant string) bool {
	return covers(e.Capabilities, capability) && covers(e.Tenants, tenant)
}

// CanExecute accepts exactly [None].
func (External) CanExecute(fn Function) bool {
	_, ok := fn.(None)
	return ok
}
