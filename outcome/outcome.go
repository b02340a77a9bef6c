// Package outcome holds the closed set of things that a worker can conclude,
// and the policies that say what becomes of a job next.
//
// An outcome is a conclusion: Success, Declined, Failed or Expired. A crash, a
// refused connection or a 503 concludes nothing and is a Go error. Outcomes
// other than Success go to the capability's [Policy]; errors go to the worker's
// [Retry].
package outcome

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/plumbing/storable"
)

// Outcome is one of [Success], [Declined], [Failed] and [Expired], by value.
//
//sumtype:decl
type Outcome interface {
	// Record returns the outcome in the form that is stored and sent.
	Record() Record
	sealed()
}

// Success says that the work is done.
type Success struct {
	// Output becomes the job's output. Empty stands for JSON null.
	Output json.RawMessage
}

// Declined says that this worker will not take this input.
type Declined struct {
	Reason string
	// Output is whatever partial result there is. It is kept in the job's history.
	Output json.RawMessage
}

// Failed says that the worker tried, and that trying again would not help.
type Failed struct {
	Reason string
	// Output is whatever partial result there is. It is kept in the job's history.
	Output json.RawMessage
}

// Expired says that time ran out. The executor gives it for a missed deadline;
// a backend returns it only to pass on what an outside party reported.
type Expired struct {
	Reason string
	// Output is whatever partial result there is. It is kept in the job's history.
	Output json.RawMessage
}

func (Success) sealed()  {}
func (Declined) sealed() {}
func (Failed) sealed()   {}
func (Expired) sealed()  {}

// Succeed returns Success with output encoded as JSON, or Failed with the cause
// if it cannot be encoded.
func Succeed(output any) Outcome {
	encoded, err := json.Marshal(output)
	if err != nil {
		return Fail("the output cannot be encoded as JSON: " + err.Error())
	}
	if storable.Altered(output, encoded) {
		return Fail("the output cannot be stored: a string in it is not valid UTF-8: convert it, or give it as []byte")
	}
	return Success{Output: encoded}
}

// Decline returns Declined with no partial output.
func Decline(reason string) Outcome { return Declined{Reason: reason} }

// Fail returns Failed with no partial output.
func Fail(reason string) Outcome { return Failed{Reason: reason} }

// Validate returns an error unless o is one of the four outcomes. Go lets nil,
// pointers and embedding structs into the interface; none of them is an outcome.
func Validate(o Outcome) error {
	switch o.(type) {
	case Success, Declined, Failed, Expired:
		return nil
	case nil:
		return errors.New("the worker returned neither an outcome nor an error")
	default:
		return fmt.Errorf("the worker returned a %T: return Success, Declined, Failed or Expired by value", o)
	}
}

// Kind is an outcome's name in SQL and on the wire.
type Kind string

// The names of the four outcomes.
const (
	KindSuccess  Kind = "success"
	KindDeclined Kind = "declined"
	KindFailed   Kind = "failed"
	KindExpired  Kind = "expired"
)

// Record is an outcome as plain data. Its JSON form is the body of a callback.
type Record struct {
	Kind   Kind            `json:"outcome"`
	Output json.RawMessage `json:"output,omitempty"`
	Reason string          `json:"reason,omitempty"`
}

// Record implements [Outcome].
func (o Success) Record() Record { return Record{KindSuccess, o.Output, ""} }

// Record implements [Outcome].
func (o Declined) Record() Record { return Record{KindDeclined, o.Output, o.Reason} }

// Record implements [Outcome].
func (o Failed) Record() Record { return Record{KindFailed, o.Output, o.Reason} }

// Record implements [Outcome].
func (o Expired) Record() Record { return Record{KindExpired, o.Output, o.Reason} }

// Outcome returns the outcome that r names, in any letter case. An unknown name is an error.
func (r Record) Outcome() (Outcome, error) {
	switch Kind(strings.ToLower(strings.TrimSpace(string(r.Kind)))) {
	case KindSuccess:
		return Success{r.Output}, nil
	case KindDeclined:
		return Declined{r.Reason, r.Output}, nil
	case KindFailed:
		return Failed{r.Reason, r.Output}, nil
	case KindExpired:
		return Expired{r.Reason, r.Output}, nil
	}
	return nil, fmt.Errorf("unknown outcome %.40q: use success, declined, failed or expired", r.Kind)
}
