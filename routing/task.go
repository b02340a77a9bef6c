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
	// CallbackToken lets an outside party report the outcome. It is a secret,
	// and lasts as long as the idempotency key.
	CallbackToken string
	// CallbackURL is where to send that report. It is empty on a node that has no public address.
	CallbackURL string
	// Deadline is when the attempt becomes Expired.
	Deadline time.Time
	// TraceParent is the attempt's W3C trace context.
	TraceParent string
	// Handle is the last [Pending.Handle] of this assignment.
	Handle string
	// MaxOutput is the size in bytes past which an output is Failed. A backend reads no further.
	MaxOutput int
	// Parents loads the jobs that this one ran after, in order of id. It is nil for a job that has none.
	Parents func(context.Context) ([]Parent, error)
}

// Parent is a job that had to succeed before another could start.
type Parent struct {
	ID         int64           `json:"id"`
	Capability string          `json:"capability"`
	Output     json.RawMessage `json:"output"`
}
