package dispatch

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/store"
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
		d.Action, d.Handle, d.Delay, d.Timeout = store.Await, verdict.Handle, max(verdict.PollAfter, 0), a.Terms.Timeout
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
		return rerouteOrFault(c, d, tried(), c.policy(a.ticket.Capability).AfterOutcome(verdict.Outcome, len(tried())))
	}
	return d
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
