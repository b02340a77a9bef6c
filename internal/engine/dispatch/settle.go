package dispatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// settle decides and records a result: a return, a poll, a report, an expiry or
// an owner's verdict. It goes on after ctx has ended, since the result is in hand.
// It returns no status if nothing could be recorded.
func (d *Dispatcher) settle(ctx context.Context, a *attempt, r result) store.Status {
	for refused := false; !errors.Is(r.err, executor.ErrStopped); {
		if r.at.IsZero() {
			var err error
			if r, err = d.judge(a, d.blanked(r)); err != nil {
				d.dropped(d.recording, a.ticket, err)
				return ""
			}
		}
		seen := d.catalogue.Load()
		decision := decide(seen, a, r)
		status, err := d.store.Settle(d.recording, decision)
		if sqlstate.BadData(err) && !refused {
			refused = true
			r.verdict, r.err = routing.Done{Outcome: outcome.Fail("the output cannot be stored: " + err.Error())}, nil
			continue
		} else if err != nil {
			d.dropped(d.recording, a.ticket, err)
			return ""
		}

		switch status {
		case store.Done:
			d.follow(a.Worker, decision)
			if d.state(a.Worker).Room != nil && decision.Action != store.Await {
				d.pulseNow.Send() // Its limit may have room again.
			}
			d.observeDecision(ctx, a, r, decision)
			return status
		case store.Stale, store.Unsure, store.Cancelled:
			d.superseded(a, r, status)
			return status
		case store.Advanced:
			a.Errors = 0
		case store.Outdated:
			err = d.refresh(d.recording, seen)
		case store.Reported:
			var standing *store.Standing
			if standing, err = d.store.Load(d.recording, a.ticket); err == nil {
				if pending, ok := r.verdict.(routing.Pending); ok {
					a.task.Handle = cmp.Or(pending.Handle, a.task.Handle)
				}
				d.displaced(a, r)
				r = d.reported(ctx, a, standing.Report)
			}
		}
		if err != nil {
			d.dropped(d.recording, a.ticket, err)
			return ""
		}
	}
	return ""
}

// reported turns an outside party's report into a result.
func (d *Dispatcher) reported(ctx context.Context, a *attempt, report *outcome.Record) result {
	r := result{reported: true}
	concluder := d.bare
	if w := d.workers[a.Worker]; w != nil {
		concluder = w.executor
	}
	switch reason := errors.New(cmp.Or(report.Reason, "the worker reported no reason")); report.Kind {
	case store.ReportedCompletion:
		r.verdict, r.err = concluder.Conclude(ctx, a.task, outcome.Success{Output: report.Output})
		r = r.asCompletion(report.Output)
	case store.ReportedError:
		r.err = withDelay(reason, report.Output)
	case store.ReportedUnavailable:
		r.err = withDelay(outcome.Unavailable(reason), report.Output)
	default:
		var o outcome.Outcome
		if o, r.err = report.Outcome(); r.err == nil {
			r.verdict, r.err = concluder.Conclude(ctx, a.task, o)
		}
	}
	return r
}

// asCompletion marks what map_output has made of a completion. If that is no success, the job's history keeps the output as it was given.
func (r result) asCompletion(given json.RawMessage) result {
	if r.committed = true; r.outcomeKind() != outcome.KindSuccess && !errors.Is(r.err, executor.ErrStopped) {
		reason := r.event().Reason + "; the worker's own writes have committed, so a replay would repeat them"
		r.verdict, r.err = routing.Done{Outcome: outcome.Failed{Reason: reason, Output: given}}, nil
	}
	return r
}

// withDelay gives a reported error the delay that its output asks for, if that is like {"delay": SECONDS}.
// One that is unavailable may also name a limit, whose key was paused when the report was kept.
func withDelay(err error, output json.RawMessage) error {
	var asked struct {
		Delay *float64
		Limit string
	}
	if json.Unmarshal(output, &asked) != nil || asked.Delay == nil || *asked.Delay < 0 {
		return err
	}
	delay := time.Duration(min(*asked.Delay, math.MaxInt32) * float64(time.Second))
	if asked.Limit != "" && outcome.ClassOf(err) == outcome.ClassUnavailable {
		return outcome.PauseLimit(err, asked.Limit, delay)
	}
	return outcome.RetryAfter(err, delay)
}

// move sends a job with no open assignment along a route that was chosen from seen.
func (d *Dispatcher) move(t *store.Ticket, seen *snapshot, route routing.Route, pause time.Duration) {
	for {
		decision := decideMove(seen, t, route)
		decision.Delay = pause
		status, err := d.store.Settle(d.recording, decision)
		if err == nil && status == store.Outdated {
			err = d.refresh(d.recording, seen)
		}
		if err != nil {
			d.dropped(d.recording, t, err)
			return
		} else if status != store.Outdated {
			d.follow("", decision)
			if status == store.Done && decision.Action == store.Fault {
				d.observe(d.recording, &ending{Result: jobs.Result{
					JobID: t.Job, Capability: t.Capability, Tenant: t.Tenant, Event: jobs.EventFaulted, Faulted: true, Reason: decision.Reason,
				}})
			}
			return
		}
		seen = d.catalogue.Load()
		route = seen.route(t, t.Tried)
	}
}

// holdUnserved has a job wait for the worker that it started on, until the catalogue changes from seen.
func (d *Dispatcher) holdUnserved(t *store.Ticket, seen *snapshot) {
	status, err := d.store.Settle(d.recording, store.Decision{Ticket: t, Action: store.Move, Version: seen.version()})
	if err != nil {
		d.dropped(d.recording, t, err)
	} else if status == store.Outdated {
		d.putBack(t, pulseEvery)
	}
}

// putBack has the same step taken again after a pause, by any node.
func (d *Dispatcher) putBack(t *store.Ticket, pause time.Duration) {
	if _, err := d.store.Settle(d.recording, store.Decision{Ticket: t, Action: store.PutBack, Delay: pause}); err != nil {
		d.dropped(d.recording, t, err)
	}
}

// follow wakes the queue that a job has gone to, without waiting to be told.
func (d *Dispatcher) follow(from string, decision store.Decision) {
	to := decision.Worker
	if decision.Action == store.Rerun {
		to = from
	}
	if w := d.workers[to]; w != nil {
		t := decision.Ticket
		d.queue.WakeAt(store.Lane{Queue: w.queues.Run, Priority: t.Priority, Cursor: store.Cursor{DueAt: t.DueAt}})
	}
}
