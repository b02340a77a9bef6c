package dispatch

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// result is what came of an attempt: a verdict, or else an error.
type result struct {
	verdict routing.Verdict
	err     error
	// recovered says that the verdict is an owner's answer to an interruption.
	recovered bool
	// reported says that it is an outside party's report.
	reported bool
	// committed says that the worker's own writes have committed with it, so that the work must not be done again.
	committed bool

	// at is when it was judged, and the rest filled in.
	at time.Time
	// These are set if it is a miss. outageWait is the worker's outage.wait.
	miss       error
	outage     *store.Outage
	outageWait time.Duration
}

// outcomeKind is empty unless the result is an outcome.
func (r result) outcomeKind() outcome.Kind {
	if done, ok := r.verdict.(routing.Done); ok {
		return done.Outcome.Record().Kind
	}
	return ""
}

// failIfUnauthorized makes a refusal of credentials the job's own failure.
func (r result) failIfUnauthorized() result {
	if outcome.ClassOf(r.err) == outcome.ClassUnauthorized {
		r.verdict, r.err = routing.Done{Outcome: outcome.Fail(r.err.Error())}, nil
	}
	return r
}

// event is the result as an entry of the job's history.
func (r result) event() store.Event {
	if r.err != nil {
		return store.Event{Type: "errored", Reason: r.err.Error()}
	}
	switch verdict := r.verdict.(type) {
	case routing.Done:
		record := verdict.Outcome.Record()
		event := store.Event{Type: string(record.Kind), Reason: record.Reason}
		if record.Kind == outcome.KindSuccess {
			event.Type = "succeeded"
		}
		if len(record.Output) > 0 && string(record.Output) != "null" {
			event.Detail = json.RawMessage(`{"output":` + string(record.Output) + `}`)
		}
		return event
	case routing.Pending:
		return store.Event{Type: "awaiting"}
	case routing.RunAgain:
	}
	return store.Event{Type: "recovered", Reason: "run again"}
}

// router is what a decision needs of the catalogue.
type router interface {
	version() int64
	policy(capability string) outcome.Policy
	route(t *store.Ticket, tried []string) routing.Route
}

// decide says what follows a result. Errors are retried; outcomes never are.
func decide(c router, a *attempt, r result) store.Decision {
	d := store.Decision{Ticket: a.ticket, SawReport: r.reported}
	tried := func() []string { return append(slices.Clone(a.ticket.Tried), a.Worker) }

	if r.err != nil {
		d.Events = []store.Event{r.event()}
		if errors.Is(r.err, errProbeHung) && (a.Handle != "" || a.Terms.Findable && !a.ticket.Starts()) {
			d.Action = store.Restart // Its work is being stopped, so the next attempt must share neither its handle nor its key.
			return d
		}
		if wait, free := waitsFree(a, r); free {
			d.Action, d.Delay = store.Wait, max(wait, outcome.RequestedDelay(r.err))
			if r.outage != nil {
				d.MissedAt = r.outage.At
			}
			return d
		}
		d.Errors = a.Errors
		if wait, again := a.Terms.Retry().Next(a.Errors+1, r.err); again {
			d.Action, d.Delay = store.Retry, wait
			return d
		}
		return rerouteOrFault(c, d, tried(), c.policy(a.ticket.Capability).AfterRetries(len(tried())))
	}

	switch verdict := r.verdict.(type) {
	case routing.RunAgain:
		d.Action, d.Events = store.Rerun, []store.Event{r.event()}
	case routing.Pending:
		d.Action, d.Handle, d.Delay, d.Timeout = store.Await, verdict.Handle, max(verdict.PollAfter, 0), a.Allowed()
		if r.recovered {
			d.Events = []store.Event{{Type: "recovered", Reason: "keep waiting"}}
		}
		if a.ticket.Step != store.StepCheck {
			d.Events = append(d.Events, r.event())
		}
	case routing.Done:
		if r.recovered {
			d.Events = []store.Event{{Type: "recovered", Reason: "the backend had the result"}}
		}
		if success, ok := verdict.Outcome.(outcome.Success); ok {
			d.Action, d.Output = store.Succeed, success.Output
			return d
		}
		d.Events = append(d.Events, r.event())
		if r.committed {
			return rerouteOrFault(c, d, tried(), outcome.Decision{Action: outcome.Fault, Cause: outcome.ByPolicy})
		}
		d = rerouteOrFault(c, d, tried(), c.policy(a.ticket.Capability).AfterOutcome(verdict.Outcome, len(tried())))
		if details, exhausted := strings.CutPrefix(d.Reason, string(outcome.ReroutesExhausted)); exhausted && len(a.ticket.Tried) == 0 && a.hung(r) {
			d.Reason = timedOut + details
		}
	}
	return d
}

// timedOut begins the reason of a job that was never rerouted, and whose worker timed out. Its cause is [outcome.ReroutesExhausted].
const timedOut = "timeout"

// unsentError is that of an attempt which its backend's own pacing put off. The worker never saw it, so no setting makes it count.
type unsentError interface {
	error
	Unsent()
}

// longestFreeWait caps the back-off after an error that costs nothing, as the breaker does the time between probes.
const longestFreeWait = 15 * time.Second

// waitsFree reports whether an error spends no retry, and how long the job then waits: about as
// long again as it has so far, or under an open breaker or a hold not at all, since that sets the pace.
func waitsFree(a *attempt, r result) (wait time.Duration, free bool) {
	backOff := func(soFar time.Duration) time.Duration {
		wait := max(min(soFar, longestFreeWait), a.Terms.Delay, 10*time.Millisecond)
		return wait - rand.N(wait/4+1)
	}
	_, unsent := errors.AsType[unsentError](r.err)
	switch class, o := outcome.ClassOf(r.err), r.outage; {
	case unsent, class == outcome.ClassPaused:
		return backOff(0), true
	case class == outcome.ClassInProgress:
		return backOff(a.InProgressFor), a.InProgressFor < a.Terms.Timeout
	case o == nil, o.Lapsed, o.Waited >= r.outageWait, o.Own && class == outcome.ClassUnavailable:
		return 0, false
	case o.Open, o.Held:
		return 0, true
	default:
		return backOff(o.Waited), true
	}
}

// rerouteOrFault is the one path of a job that a worker did not complete.
func rerouteOrFault(c router, d store.Decision, tried []string, policy outcome.Decision) store.Decision {
	d.Version = c.version()
	if policy.Action == outcome.Reroute {
		route := c.route(d.Ticket, tried)
		if !route.Exhausted {
			d.Action, d.Worker = store.Reroute, route.Worker
			return d
		}
		policy.Cause = outcome.ReroutesExhausted
	}
	last := d.Events[len(d.Events)-1]
	d.Action, d.Reason = store.Fault, fmt.Sprintf("%s: worker %q %s", policy.Cause, tried[len(tried)-1], last.Type)
	if last.Reason != "" {
		d.Reason += ": " + last.Reason
	}
	return d
}

// decideMove says where a job with no open assignment goes.
func decideMove(c router, t *store.Ticket, route routing.Route) store.Decision {
	if route.Exhausted {
		reason := string(outcome.ReroutesExhausted) + ": every worker that remains has tried it"
		return store.Decision{Ticket: t, Action: store.Fault, Reason: reason, Version: c.version()}
	}
	return store.Decision{Ticket: t, Action: store.Move, Worker: route.Worker, Version: c.version()}
}
