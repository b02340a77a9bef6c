package dispatch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// fixedRouter has one policy, and gives a job to the first of its workers that has not tried it.
type fixedRouter struct {
	rules   outcome.Policy
	workers []string
}

func (fixedRouter) version() int64                 { return 7 }
func (r fixedRouter) policy(string) outcome.Policy { return r.rules }

func (r fixedRouter) route(_ *store.Ticket, tried []string) routing.Route {
	for _, w := range r.workers {
		if !slices.Contains(tried, w) {
			return routing.Route{Worker: w}
		}
	}
	return routing.Route{Exhausted: true}
}

// describe gives the parts of a decision that are set. A back-off that varies by a quarter is rounded up to the second.
func describe(d store.Decision) string {
	parts := []string{string(d.Action), d.Worker, d.Handle, string(d.Output), d.Reason}
	if d.Delay > 0 {
		parts = append(parts, (d.Delay + time.Second - 1).Truncate(time.Second).String())
	}
	if !d.MissedAt.IsZero() {
		parts = append(parts, "missed")
	}
	var events []string
	for _, e := range d.Events {
		events = append(events, e.Type)
	}
	return strings.Join(strings.Fields(fmt.Sprint(strings.Join(parts, " "), " ", events)), " ")
}

type paced struct{ error }

func (paced) Unsent()         {}
func (p paced) Unwrap() error { return p.error }

func TestDecideSaysWhatFollowsEachResult(t *testing.T) {
	var (
		broken    = errors.New("broken")
		down      = outcome.Unavailable(broken)
		throttled = outcome.RetryAfter(down, time.Hour)
	)
	done := func(o outcome.Outcome) result { return result{verdict: routing.Done{Outcome: o}} }
	miss := func(err error, o store.Outage) result {
		o.At = time.Now()
		return result{err: err, outageWait: 6 * time.Hour, outage: &o}
	}
	for name, c := range map[string]struct {
		result     result
		policy     outcome.Policy
		errors     int
		tried      []string
		step       store.Step
		inProgress time.Duration
		findable   bool
		want       string
	}{
		"success":               {result: done(outcome.Succeed(1)), want: "succeed 1 []"},
		"a decline":             {result: done(outcome.Decline("no")), want: "reroute b [declined]"},
		"a failure":             {result: done(outcome.Fail("no")), want: "reroute b [failed]"},
		"an expiry":             {result: done(outcome.Expired{}), want: "reroute b [expired]"},
		"a failure that faults": {result: done(outcome.Fail("no")), policy: outcome.Policy{OnFailure: outcome.Fault}, want: `fault policy: worker "a" failed: no [failed]`},
		"a completion that cannot be mapped": {
			result: done(outcome.Fail("no")).asCompletion(nil),
			want:   `fault policy: worker "a" failed: no; the worker's own writes have committed, so a replay would repeat them [failed]`,
		},
		"the last worker's":        {result: done(outcome.Decline("")), tried: []string{"b"}, want: `fault reroutes_exhausted: worker "a" declined [declined]`},
		"the last reroute":         {result: done(outcome.Decline("")), policy: outcome.Policy{MaxRerouteAttempts: 1}, want: `fault reroutes_exhausted: worker "a" declined [declined]`},
		"an error":                 {result: result{err: broken}, want: "retry 1s [errored]"},
		"an error with a delay":    {result: result{err: outcome.RetryAfter(broken, time.Hour)}, want: "retry 1h0m0s [errored]"},
		"the last error":           {result: result{err: broken}, errors: 2, want: `fault retries_exhausted: worker "a" errored: broken [errored]`},
		"the last error, rerouted": {result: result{err: broken}, errors: 2, policy: outcome.Policy{OnError: outcome.Reroute}, want: "reroute b [errored]"},

		"accepted":             {result: result{verdict: routing.Pending{Handle: "h", PollAfter: time.Minute}}, want: "await h 1m0s [awaiting]"},
		"polled, still going":  {result: result{verdict: routing.Pending{}}, step: store.StepCheck, want: "await []"},
		"recovered, run again": {result: result{verdict: routing.RunAgain{}, recovered: true}, want: "rerun [recovered]"},
		"recovered, waiting":   {result: result{verdict: routing.Pending{}, recovered: true}, want: "await [recovered awaiting]"},
		"recovered, done":      {result: result{verdict: routing.Done{Outcome: outcome.Success{}}, recovered: true}, want: "succeed [recovered]"},

		"a miss":                            {result: miss(down, store.Outage{}), errors: 2, want: "wait 1s missed [errored]"},
		"a later miss":                      {result: miss(down, store.Outage{Waited: 3 * time.Second}), want: "wait 3s missed [errored]"},
		"a miss under an open breaker":      {result: miss(down, store.Outage{Open: true, Waited: time.Hour}), want: "wait missed [errored]"},
		"the job's own miss":                {result: miss(down, store.Outage{Own: true}), want: "retry 1s [errored]"},
		"a rate limit is never its own":     {result: miss(throttled, store.Outage{Own: true}), want: "wait 1h0m0s missed [errored]"},
		"a miss after the job's wait":       {result: miss(throttled, store.Outage{Waited: 6 * time.Hour}), want: "retry 1h0m0s [errored]"},
		"a miss after the worker's wait":    {result: miss(down, store.Outage{Lapsed: true}), want: "retry 1s [errored]"},
		"a miss with no breaker":            {result: result{err: down}, want: "retry 1s [errored]"},
		"never sent":                        {result: miss(paced{throttled}, store.Outage{}), errors: 2, want: "wait 1h0m0s missed [errored]"},
		"no breaker, never sent":            {result: result{err: paced{throttled}}, errors: 2, want: "wait 1h0m0s [errored]"},
		"a refused key, breaker open":       {result: miss(outcome.Unauthorized(broken), store.Outage{Open: true}), want: "wait missed [errored]"},
		"a refused key otherwise":           {result: result{err: outcome.Unauthorized(broken)}.failIfUnauthorized(), want: "reroute b [failed]"},
		"in progress":                       {result: result{err: outcome.InProgress(broken)}, errors: 2, want: "wait 1s [errored]"},
		"in progress for the whole timeout": {result: result{err: outcome.InProgress(broken)}, inProgress: time.Minute, want: "retry 1s [errored]"},

		"a probe that hung as it started":  {result: miss(errProbeHung, store.Outage{Open: true}), step: store.StepRun, findable: true, want: "wait missed [errored]"},
		"a probe that is stopped by a key": {result: miss(errProbeHung, store.Outage{Open: true}), step: store.StepRecover, findable: true, want: "restart [errored]"},
	} {
		terms := store.Terms{Timeout: time.Minute, MaxAttempts: 3, Delay: time.Second, Backoff: outcome.Fixed, Findable: c.findable}
		a := &attempt{
			Attempt: &store.Attempt{Worker: "a", Errors: c.errors, Terms: terms, InProgressFor: c.inProgress},
			ticket:  &store.Ticket{Tried: c.tried, Step: c.step},
		}
		d := decide(fixedRouter{c.policy, []string{"a", "b"}}, a, c.result)
		if got := describe(d); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
		if fenced := d.Version == 7; fenced != (d.Action == store.Reroute || d.Action == store.Fault) {
			t.Errorf("%s: depends on version %d of the catalogue", name, d.Version)
		}
	}
}
