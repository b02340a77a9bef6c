// Package sluicetest tests code that uses Sluice.
//
//   - [Run] and [NewJob] run a worker with no database, with its steps, sleeps, signals and children.
//   - [RequireEnqueued] checks that a transaction has enqueued a job.
//   - [Drain] runs the jobs of a real database, such as one from [NewDatabase], without waiting out their delays.
//
// Whatever keeps a helper from doing its work ends the test, so call them from the test's own goroutine.
package sluicetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Run has w run one job with no database. It is [NewJob] and then [Job.Run].
func Run[In, Out any](t testing.TB, kind jobs.Kind[In, Out], w routing.Worker, in In) (Out, error) {
	t.Helper()
	return NewJob(t, kind, w, in).Run()
}

// Job is one job on one worker, kept in memory. Its attempts go through the code that a node uses:
// JSON both ways, mappings, middleware, the timeout and package job. There is no policy, and so no reroute.
//
// A transaction that is given to job.CheckpointTx or job.CompleteTx is not used, and may be nil. The
// checkpoint is kept at once, and the completion if the function returns no error.
type Job[Out any] struct {
	// Task is what each attempt is given. Change it as you need, such as its Tenant or Parents.
	Task routing.Task
	// Middleware runs around each attempt.
	Middleware []routing.Middleware
	// Timeout is the job's own, in place of its worker's.
	Timeout time.Duration
	// Backend runs the worker. Default: the local one, without further handlers.
	Backend routing.Backend

	t      testing.TB
	worker routing.Worker
	decode func(json.RawMessage) (Out, error)
	memory *memory
	// errors counts those that have spent a retry.
	errors int
	state  jobs.State
	// repeated says that an attempt has been made since the job was enqueued or replayed.
	repeated bool
	used     map[string]int
}

// NewJob returns a job for w that has not started.
func NewJob[In, Out any](t testing.TB, kind jobs.Kind[In, Out], w routing.Worker, in In) *Job[Out] {
	t.Helper()
	check(t, w, string(kind))
	return &Job[Out]{
		Task: routing.Task{
			JobID: 1, Capability: string(kind), Tenant: routing.DefaultTenant, Worker: w.Name, Input: encode(t, "the input", in),
			IdempotencyKey: rand.Text(), JobKey: rand.Text(), RunAt: time.Now().UTC(), MaxOutput: largestValue,
			Parents: func(context.Context) ([]routing.Parent, error) { return []routing.Parent{}, nil },
		},
		Backend: local.New(), t: t, worker: w, memory: newMemory(), state: jobs.Queued,
		decode: func(output json.RawMessage) (Out, error) {
			return kind.Output(jobs.Job{ID: 1, Capability: string(kind), State: jobs.Succeeded, Output: output})
		},
	}
}

// An OutcomeError says that a worker concluded something other than Success.
type OutcomeError struct{ outcome.Record }

func (e *OutcomeError) Error() string { return fmt.Sprintf("%s: %s", e.Kind, e.Reason) }

// mostAttempts is above what the most sleeps that a job may have would take.
const mostAttempts = 2 * journal.MostSteps

// Run makes attempts as a node would, but at once: sleeps, snoozes and back-offs take no time. It returns:
//
//   - the output, once the job has succeeded
//   - an [*OutcomeError], for any other outcome
//   - the function's last error, once the worker's retries are spent
//   - job.ErrSuspended, while the job waits for a signal or for children: give it what it waits for, and call Run again
func (j *Job[Out]) Run() (out Out, err error) {
	j.t.Helper()
	for range mostAttempts {
		if out, err = j.Attempt(); j.state.Final() || j.Awaits() != "" {
			return out, err
		}
	}
	j.t.Fatalf("the job goes on after %d attempts, so make them one at a time with Attempt; the last returned: %v", mostAttempts, err)
	return out, err
}

// Attempt makes one attempt, and answers as [Job.Run] does, but also with an error that
// would be retried, and with job.ErrSuspended for a sleep or a snooze. The next finds that over.
func (j *Job[Out]) Attempt() (Out, error) {
	j.t.Helper()
	var none Out
	o, err := j.execute()
	if !j.memory.lastAdvance().IsZero() {
		j.errors = 0
	}
	if outcome.ClassOf(err) == outcome.ClassUnauthorized {
		o, err = outcome.Fail(err.Error()), nil
	}
	if err != nil {
		if !j.memory.isSuspended() && outcome.ClassOf(err) == outcome.ClassOrdinary {
			j.errors++
			if _, again := j.worker.Retry.Next(j.errors, err); !again {
				j.end(jobs.Faulted)
			}
		}
		return none, err
	}
	record := o.Record()
	if record.Kind != outcome.KindSuccess {
		j.end(jobs.Faulted)
		return none, &OutcomeError{record}
	}
	if j.end(jobs.Succeeded); len(record.Output) > 0 {
		return j.decode(record.Output)
	}
	return none, nil
}

// State returns the job's state, which is queued until it is final.
func (j *Job[Out]) State() jobs.State { return j.state }

// Used returns what the latest attempt said that it cost under a limit, and whether it said.
func (j *Job[Out]) Used(limit string) (cost int, said bool) {
	cost, said = j.used[limit]
	return cost, said
}

// Deploy has w make the attempts from here on, as after a change of the job's code.
func (j *Job[Out]) Deploy(w routing.Worker) {
	j.t.Helper()
	check(j.t, w, j.Task.Capability)
	j.worker, j.Task.Worker = w, w.Name
}

func check(t testing.TB, w routing.Worker, capability string) {
	t.Helper()
	if err := w.Validate(); err != nil {
		t.Fatalf("worker %q: %v", w.Name, err)
	} else if !slices.Contains(w.Capabilities, capability) {
		t.Fatalf("worker %q provides %q, and would get no job of %q", w.Name, w.Capabilities, capability)
	}
}

func (j *Job[Out]) end(state jobs.State) {
	defer j.memory.lock()()
	if j.state, j.memory.awaited = state, nil; state == jobs.Cancelled {
		j.memory.enqueueUndos()
	}
}

func (j *Job[Out]) execute() (outcome.Outcome, error) {
	j.t.Helper()
	e, err := executor.New(j.worker)
	switch {
	case j.state.Final():
		j.t.Fatal("the job has ended: replay it, or make another with NewJob")
	case err != nil:
		j.t.Fatalf("worker %q: %v", j.worker.Name, err)
	case !j.Backend.CanExecute(j.worker.Function):
		j.t.Fatalf("the backend %s cannot run worker %q: set the job's Backend", j.Backend.Name(), j.worker.Name)
	}
	e.Middleware = j.Middleware
	e.AdvancedAt = func(context.Context, routing.Task) (time.Time, error) { return j.memory.lastAdvance(), nil }
	j.Task.Attempt++
	j.Task.Repeated, j.repeated, j.Task.Checkpoint = j.repeated, true, j.Checkpoint()
	j.Task.Timeout = cmp.Or(j.Timeout, j.worker.WithDefaults(j.Backend).Timeout)
	j.Task.Deadline = time.Now().Add(j.Task.Timeout)

	a := j.memory.begin()
	a.number = j.Task.Attempt
	running := journal.With(j.t.Context(), a)
	reply, err := e.Execute(running, j.Backend, j.Task)
	used, unread := journal.From(running).Costs.Totals()
	if j.used = used; unread != nil {
		j.t.Fatal(unread)
	}
	if completed := a.end(); completed != nil && err == nil {
		reply, err = e.Conclude(j.t.Context(), j.Task, outcome.Success{Output: completed})
	}
	done, isDone := reply.(routing.Done)
	switch {
	case j.memory.isSuspended():
		return nil, journal.ErrSuspended
	case err != nil:
		return nil, err
	case !isDone:
		j.t.Fatalf("worker %q awaits a report, which takes a database: use Drain", j.worker.Name)
	}
	return done.Outcome, nil
}

func encode(t testing.TB, what string, v any) json.RawMessage {
	t.Helper()
	encoded, err := storable.Marshal(v)
	if err != nil {
		t.Fatalf("%s %v", what, err)
	}
	return encoded
}
