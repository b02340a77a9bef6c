package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/routing"
)

// Request asks for a job. Only Capability is required.
type Request struct {
	// Capability names the kind of work.
	Capability string `json:"capability"`
	// Input is encoded as JSON, of at most 1 MiB by default. Pass ready JSON as a [json.RawMessage]. Default: {}.
	Input any `json:"input,omitempty"`
	// Tenant is whom the work is for. Default: "default".
	Tenant string `json:"tenant,omitempty"`
	// Key makes the request idempotent: while a job of this tenant and capability
	// with this key is retained, its id is returned and nothing is added.
	Key string `json:"key,omitempty"`
	// RunAt is the earliest time to start. Default: now.
	RunAt time.Time `json:"run_at,omitzero"`
	// StartBy is for work that is worthless when late: a job that has not started by then is faulted.
	StartBy time.Time `json:"start_by,omitzero"`
	// Timeout is how long an attempt may go without a result, a new step or a new checkpoint,
	// on any worker, from 1ms to 8760h. Default: the worker's.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Limits are up to 8 limits, in all of which each attempt needs room before it starts.
	Limits []Limit `json:"limits,omitempty"`
	// Tags are for finding the job. The jobs that it spawns, and those for its fault or its undoing, inherit them.
	Tags Tags `json:"tags,omitempty"`
	// Priority is from 1, which goes first, to 4. Default: 2.
	Priority int `json:"priority,omitempty"`
	// GroupKey ties jobs and schedules to one case, to be watched or cancelled together.
	GroupKey string `json:"group_key,omitempty"`
	// OrderKey has the tenant's jobs with this key run one at a time, in order of enqueue.
	OrderKey string `json:"order_key,omitempty"`
	// After are the jobs that must succeed first.
	After []int64 `json:"after,omitempty"`
	// AfterMode says how those jobs must end. Default: [AfterSucceeded].
	AfterMode AfterMode `json:"after_mode,omitempty"`
	// Debounce, if set, has a job that has not started take this request's input in place of a new job. It excludes After.
	Debounce Debounce `json:"debounce,omitzero"`
	// Detached has a spawned child outlive its parent's cancel. It changes nothing for any other job.
	Detached bool `json:"detached,omitempty"`
	// Ref is a name by which later requests of the same call list this one in AfterRefs. It is not stored.
	Ref string `json:"ref,omitempty"`
	// AfterRefs are further jobs that must succeed first: earlier requests of the same call, by their Ref.
	AfterRefs []string `json:"after_refs,omitempty"`
}

// AfterMode says how a job's parents must end for it to run.
type AfterMode string

const (
	// AfterSucceeded runs the job once its parents have succeeded, and faults it if one does not.
	AfterSucceeded AfterMode = "succeeded"
	// AfterEnded runs the job once its parents are final, however they ended.
	AfterEnded AfterMode = "ended"
)

// A RequestError says which of a call's requests was refused. It matches [ErrInvalid].
type RequestError struct {
	// Index counts from 0.
	Index int
	Err   error
}

func (e *RequestError) Error() string { return fmt.Sprintf("request %d: %v", e.Index, e.Err) }

// Unwrap returns Err and [ErrInvalid].
func (e *RequestError) Unwrap() []error { return []error{e.Err, ErrInvalid} }

// encode returns the object that sluice.submit takes, but for its parents.
func (r Request) encode() ([]byte, error) {
	if err := routing.ValidateName("capability", r.Capability); err != nil {
		return nil, err
	}
	for _, field := range [][2]string{{"tenant", r.Tenant}, {"key", r.Key}, {"group_key", r.GroupKey}, {"order_key", r.OrderKey}, {"ref", r.Ref}} {
		if err := storable.Text(field[0], field[1]); err != nil {
			return nil, err
		}
	}
	if r.Priority < 0 || r.Priority > 4 {
		return nil, fmt.Errorf("priority is %d: use 1 (first) to 4", r.Priority)
	}
	if r.Timeout != 0 && (r.Timeout < time.Millisecond || r.Timeout > longestWait) {
		return nil, fmt.Errorf("timeout is %s: use a duration from 1ms to 8760h", r.Timeout)
	}
	switch AfterMode(strings.ToLower(string(r.AfterMode))) {
	case "", AfterSucceeded, AfterEnded:
	default:
		return nil, fmt.Errorf("after_mode is %.40q: use succeeded or ended", r.AfterMode)
	}
	if r.Debounce.Key != "" && len(r.After)+len(r.AfterRefs) > 0 {
		return nil, errors.New("debounce and after are both given, but a job cannot take on new parents: leave one out")
	}
	if err := cmp.Or(toUTC("run_at", &r.RunAt), toUTC("start_by", &r.StartBy), r.Debounce.validate(), ValidateLimits(r.Limits), r.Tags.Validate()); err != nil {
		return nil, err
	}
	if raw, ok := r.Input.(json.RawMessage); ok && len(raw) == 0 {
		r.Input = nil
	}
	r.After, r.AfterRefs = nil, nil
	object := struct {
		Request
		Timeout string `json:"timeout,omitempty"`
	}{Request: r}
	if r.Timeout != 0 {
		object.Timeout = r.Timeout.String()
	}
	encoded, err := storable.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("input %w", err)
	}
	return encoded, nil
}

// toUTC is needed because JSON has no place for the seconds that some zones' offsets have.
func toUTC(field string, t *time.Time) error {
	if *t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return fmt.Errorf("%s is in the year %d: use a time in the years 1 to 9999", field, t.Year())
	}
	return nil
}
