package routing

import (
	"context"
	"encoding/json"
	"time"
)

// Task is one attempt at a job, as a backend sees it.
type Task struct {
	JobID int64
	// Attempt counts the job's attempts on all workers, from 1.
	Attempt    int
	Capability string
	Tenant     string
	Worker     string
	// Input is the job's input after the worker's mapping.
	Input json.RawMessage
	// IdempotencyKey is the same for every attempt of this worker at this job,
	// over retries and recovery. A reroute or a replay gets a new one.
	IdempotencyKey string
	// Repeated says that an earlier attempt had the same IdempotencyKey.
	Repeated bool
	// JobKey is the same for the job's whole life, over reroutes and replays.
	// It is the key to give a payment provider.
	JobKey string
	// RunAt is the job's earliest start, or its slot if a schedule fired it.
	RunAt time.Time
	// Schedule names the schedule that fired the job, if one did.
	Schedule string
	// CallbackToken lets an outside party report the outcome, for as long as the idempotency key
	// lasts, or an error of this attempt. It is the same secret as AttemptToken.
	CallbackToken string
	// CallbackURL is where to send that report. It is empty on a node that has no public address.
	CallbackURL string
	// AttemptToken lets the worker send heartbeats, keep steps, wait and give its result, for as long as
	// this attempt is the current one. It is a secret, and can also enqueue jobs, as far as [Worker.MayEnqueue] lets it.
	AttemptToken string
	// AttemptURL is the address of /v1/attempt. It is empty on a node that has no public address.
	AttemptURL string
	// Checkpoint is the last that an earlier attempt stored, or nil. A Go function asks package job for it instead.
	Checkpoint json.RawMessage
	// Timeout is how long the attempt may go without progress: the job's own, or else the worker's.
	Timeout time.Duration
	// Deadline is when the attempt becomes Expired if it makes no progress. Each new step or checkpoint moves the
	// true one to Timeout after it, so set no timer by this: wait for the context, which reports no deadline.
	Deadline time.Time
	// TraceParent and TraceState are the attempt's W3C trace context. They are empty if nothing is traced.
	TraceParent, TraceState string
	// Handle is the last [Pending.Handle] of this assignment.
	Handle string
	// MaxOutput is the size in bytes past which an output is Failed. A backend reads no further.
	MaxOutput int
	// Parents loads the jobs that this one ran after, in order of id.
	Parents func(context.Context) ([]Parent, error)
}

// Parent is a job that had to succeed, or to end, before another could start.
type Parent struct {
	ID         int64           `json:"id"`
	Capability string          `json:"capability"`
	Output     json.RawMessage `json:"output"`
	// State and Reason are as in the view sluice.jobs. They are given only to a job whose after_mode is "ended",
	// since any other's parents have all succeeded.
	State  string `json:"state,omitempty"`
	Reason string `json:"reason,omitempty"`
}
