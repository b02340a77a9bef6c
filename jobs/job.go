package jobs

import (
	"encoding/json"
	"time"
)

// State is where a job is in its life.
type State string

// The states. The last three are final.
const (
	// Queued has a place in a queue, for now or for later.
	Queued State = "queued"
	// Held waits for its parents, its order key, a limit or a worker, as its reason says.
	Held State = "held"
	// Running is in an attempt on some node.
	Running State = "running"
	// Awaiting is in the hands of an outside party.
	Awaiting  State = "awaiting"
	Succeeded State = "succeeded"
	Faulted   State = "faulted"
	Cancelled State = "cancelled"
)

// Final reports whether nothing but a replay can change the state.
func (s State) Final() bool { return s == Succeeded || s == Faulted || s == Cancelled }

// Job is a row of the view sluice.jobs. What is null there is zero here.
type Job struct {
	ID         int64  `json:"id"`
	Capability string `json:"capability"`
	Tenant     string `json:"tenant"`
	State      State  `json:"state"`
	// Reason says why the job waits, or why it faulted.
	Reason string `json:"reason,omitempty"`
	// Cause is Reason in one word, such as "paused" or "retries_exhausted". Programs should read it, and not Reason.
	Cause string `json:"cause,omitempty"`
	// BlockedBy is the job that this one waits for, or the parent on whose account it faulted.
	BlockedBy int64           `json:"blocked_by,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`
	// Progress is what the job last said of how far it is.
	Progress Progress `json:"progress,omitzero"`
	// Worker made the latest attempt.
	Worker string `json:"worker,omitempty"`
	// Attempts counts the attempts that have started, on all workers.
	Attempts int     `json:"attempts"`
	Priority int     `json:"priority"`
	Key      string  `json:"key,omitempty"`
	GroupKey string  `json:"group_key,omitempty"`
	OrderKey string  `json:"order_key,omitempty"`
	After    []int64 `json:"after,omitempty"`
	// AfterMode is set for a job that has parents.
	AfterMode   AfterMode `json:"after_mode,omitempty"`
	DebounceKey string    `json:"debounce_key,omitempty"`
	// Tags are its own and those that it has inherited.
	Tags Tags `json:"tags,omitempty"`
	// ParentID is the job that spawned this one.
	ParentID int64 `json:"parent_id,omitempty"`
	// FaultOf is the job whose fault this one was added for, by its capability's on_fault.
	FaultOf int64 `json:"fault_of,omitempty"`
	// Schedule names the schedule that fired the job. RunAt is then its slot.
	Schedule  string    `json:"schedule,omitempty"`
	RunAt     time.Time `json:"run_at"`
	CreatedAt time.Time `json:"created_at"`
	// StartBy is when the job faults if it has not started.
	StartBy time.Time `json:"start_by,omitzero"`
	// TimeoutSeconds is the job's own timeout, if it has one.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
	// Limits are those that the job names, in order of name.
	Limits []Limit `json:"limits,omitempty"`
	// NextAt is when a queued job is due, or when an awaiting one is next looked at.
	NextAt     time.Time `json:"next_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Timeout is TimeoutSeconds as a duration.
func (j Job) Timeout() time.Duration {
	return time.Duration(j.TimeoutSeconds * float64(time.Second)).Round(time.Microsecond)
}

// EventType says what happened to a job.
type EventType string

// The types of event.
const (
	EventEnqueued  EventType = "enqueued"
	EventStarted   EventType = "started"
	EventAwaiting  EventType = "awaiting"
	EventSucceeded EventType = "succeeded"
	EventDeclined  EventType = "declined"
	EventFailed    EventType = "failed"
	EventExpired   EventType = "expired"
	// EventErrored is an attempt that concluded nothing.
	EventErrored EventType = "errored"
	// EventInterrupted is an attempt whose node stopped, and EventRecovered its owner's answer.
	EventInterrupted EventType = "interrupted"
	EventRecovered   EventType = "recovered"
	// EventSuspended is an attempt that ended to sleep or wait, and EventSignalled a signal, whose name is the reason.
	EventSuspended EventType = "suspended"
	EventSignalled EventType = "signalled"
	// EventStale is a result that came too late to count.
	EventStale     EventType = "stale"
	EventFaulted   EventType = "faulted"
	EventCancelled EventType = "cancelled"
	EventReplayed  EventType = "replayed"
)

// Event is a row of the view sluice.events. What is null there is zero here.
type Event struct {
	ID      int64     `json:"id"`
	JobID   int64     `json:"job_id"`
	Type    EventType `json:"type"`
	Attempt int       `json:"attempt,omitempty"`
	Worker  string    `json:"worker,omitempty"`
	Backend string    `json:"backend,omitempty"`
	Node    string    `json:"node,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	// Detail holds a partial or late output, under the key "output".
	Detail json.RawMessage `json:"detail,omitempty"`
	At     time.Time       `json:"at"`
	// Actor is who cancelled, replayed or signalled this job, or fired its schedule by hand.
	Actor string `json:"actor,omitempty"`
}

// Result is what a node tells its observer once an attempt's ending, or a fault, has been recorded.
type Result struct {
	JobID                               int64
	Capability, Tenant, Worker, Backend string
	// Event is the one recorded: an outcome, errored, suspended, awaiting or recovered. It is [EventFaulted]
	// for a fault that is no attempt's result, such as crash_loop, dependency or start_by.
	Event EventType
	// Duration is how long the attempt had lasted, and zero for [EventFaulted].
	Duration time.Duration
	// Faulted says that the job faulted as a consequence.
	Faulted bool
	// Reason is the reason of a job that faulted, which starts with its cause.
	Reason string
}

// Fault is the input of the job that a capability's on_fault gets for each of its faults.
type Fault struct {
	// ID and the rest are those of the job that faulted.
	ID         int64  `json:"id"`
	Capability string `json:"capability"`
	Tenant     string `json:"tenant"`
	Key        string `json:"key"`
	Cause      string `json:"cause"`
	Reason     string `json:"reason"`
}
