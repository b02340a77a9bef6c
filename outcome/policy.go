package outcome

import (
	"cmp"
	"fmt"
)

// Action is what a policy does with a job that a worker did not complete.
type Action string

const (
	// Reroute gives the job to a worker that has not tried it.
	Reroute Action = "reroute"
	// Fault ends the job as faulted.
	Fault Action = "fault"
)

// Policy says what follows when a capability's worker does not succeed. A zero
// field stands for its default.
type Policy struct {
	// OnDecline follows Declined. Default: Reroute.
	OnDecline Action
	// OnFailure follows Failed. Default: Reroute.
	OnFailure Action
	// OnExpired follows Expired. Default: Reroute.
	OnExpired Action
	// OnError follows an error once the worker's retries are spent. Default: Fault.
	OnError Action
	// MaxRerouteAttempts is how many workers may try a job, the first included. Default: 3.
	MaxRerouteAttempts int
}

// WithDefaults returns p with every zero field set to its default.
func (p Policy) WithDefaults() Policy {
	return Policy{
		OnDecline:          cmp.Or(p.OnDecline, Reroute),
		OnFailure:          cmp.Or(p.OnFailure, Reroute),
		OnExpired:          cmp.Or(p.OnExpired, Reroute),
		OnError:            cmp.Or(p.OnError, Fault),
		MaxRerouteAttempts: cmp.Or(p.MaxRerouteAttempts, 3),
	}
}

// Validate reports the first field that holds an impossible value.
func (p Policy) Validate() error {
	p = p.WithDefaults()
	for _, field := range []struct {
		name   string
		action Action
	}{{"on_decline", p.OnDecline}, {"on_failure", p.OnFailure}, {"on_expired", p.OnExpired}, {"on_error", p.OnError}} {
		if field.action != Reroute && field.action != Fault {
			return fmt.Errorf("%s is %q: use reroute or fault", field.name, field.action)
		}
	}
	if p.MaxRerouteAttempts < 1 || p.MaxRerouteAttempts > maxCount {
		return fmt.Errorf("max_reroute_attempts is %d: use 1 to %d", p.MaxRerouteAttempts, maxCount)
	}
	return nil
}

// maxCount bounds the counts in a policy, well inside the integers that store them.
const maxCount = 1_000_000

// Cause is the word that a faulted job's reason starts with.
type Cause string

// The causes that a policy gives.
const (
	ByPolicy          Cause = "policy"
	ReroutesExhausted Cause = "reroutes_exhausted"
	RetriesExhausted  Cause = "retries_exhausted"
)

// Decision is a policy's answer.
type Decision struct {
	Action Action
	// Cause is set when Action is Fault.
	Cause Cause
}

// AfterOutcome decides for a job that tried workers have had, the last of which
// concluded o. Success needs no decision and gets the zero one.
func (p Policy) AfterOutcome(o Outcome, tried int) Decision {
	p = p.WithDefaults()
	switch o.(type) {
	case Success:
	case Declined:
		return p.decide(p.OnDecline, ByPolicy, tried)
	case Failed:
		return p.decide(p.OnFailure, ByPolicy, tried)
	case Expired:
		return p.decide(p.OnExpired, ByPolicy, tried)
	}
	return Decision{}
}

// AfterRetries decides for a job that tried workers have had, the last of which
// has spent its retries on errors.
func (p Policy) AfterRetries(tried int) Decision {
	p = p.WithDefaults()
	return p.decide(p.OnError, RetriesExhausted, tried)
}

func (p Policy) decide(action Action, cause Cause, tried int) Decision {
	switch {
	case action != Reroute:
		return Decision{Fault, cause}
	case tried >= p.MaxRerouteAttempts:
		return Decision{Fault, ReroutesExhausted}
	default:
		return Decision{Action: Reroute}
	}
}
