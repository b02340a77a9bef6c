package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// startSpan continues the trace that the job was enqueued in, and gives the task its trace context.
func (d *Dispatcher) startSpan(ctx context.Context, a *attempt) (context.Context, trace.Span) {
	if a.TraceParent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": a.TraceParent, "tracestate": a.TraceState})
	}
	step := a.ticket.Step
	if step == store.StepRoute {
		step = store.StepRun
	}
	ctx, span := d.Tracer.Start(ctx, string(step)+" "+a.ticket.Capability, consumer)
	if span.IsRecording() {
		span.SetAttributes(
			attribute.Int64("sluice.job_id", a.Job), attribute.Int("sluice.attempt", a.Number),
			attribute.String("sluice.capability", a.ticket.Capability), attribute.String("sluice.tenant", a.ticket.Tenant),
			attribute.String("sluice.worker", a.Worker), attribute.String("sluice.backend", a.Backend))
	}

	// A made-up context would not be sampled, and so would turn off the worker's own tracing.
	if sc := span.SpanContext(); sc.IsValid() {
		a.task.TraceParent = "00-" + sc.TraceID().String() + "-" + sc.SpanID().String() + "-" + sc.TraceFlags().String()
		a.task.TraceState = sc.TraceState().String()
	}
	return ctx, span
}

var consumer = trace.WithSpanKind(trace.SpanKindConsumer)

// ending is what has been recorded of an attempt, or a fault that is no attempt's result.
type ending struct {
	jobs.Result
	attempt int
	sign    health.Sign
	// detail is the reason in its event.
	detail string
	// next is what a node decided is to follow it, if one did.
	next store.Action
	// awaited says that outside work may have ended with it.
	awaited bool
	// decided is its attempt, if this node has decided it.
	decided *attempt
}

// observe is the one observer of every ending. It tells the worker's health, the trace, the log, the application and the backend.
// An ending comes here once it has passed the fence: from the node that decided it, or else by its notice.
func (d *Dispatcher) observe(ctx context.Context, e *ending) {
	if w := d.worker(e.Worker); w != nil {
		if w.health.Hear(e.sign); w.taker == nil {
			d.loads.measured(e.Capability)
		}
	}
	d.log(ctx, e)
	if d.Observe != nil {
		d.Observe(e.Result)
	}
	if e.awaited {
		d.releaseWork(ctx, e)
	}
}

// log puts an ending in the trace and the log.
func (d *Dispatcher) log(ctx context.Context, e *ending) {
	level := slog.LevelDebug
	if !slices.Contains([]jobs.EventType{jobs.EventSucceeded, jobs.EventSuspended, jobs.EventAwaiting, jobs.EventRecovered}, e.Event) {
		trace.SpanFromContext(ctx).SetStatus(codes.Error, string(e.Event))
		level = slog.LevelInfo
	}
	if e.Event != jobs.EventFaulted && d.Logger.Enabled(ctx, level) {
		d.Logger.Log(ctx, level, "attempt "+string(e.Event), "job_id", e.JobID, "attempt", e.attempt, "capability", e.Capability,
			"worker", e.Worker, "reason", shortened(e.detail), "next", e.next)
	}
	if e.Faulted {
		cause, _, _ := strings.Cut(e.Reason, ":")
		if cause == timedOut {
			cause = string(outcome.ReroutesExhausted)
		}
		d.Logger.WarnContext(ctx, "a job faulted", "job_id", e.JobID, "capability", e.Capability, "tenant", e.Tenant, "worker", e.Worker,
			"cause", cause, "reason", shortened(e.Reason))
	}
}

func shortened(reason string) string { return reason[:min(len(reason), 500)] }

// observeDecision observes a result that this node has recorded.
func (d *Dispatcher) observeDecision(ctx context.Context, a *attempt, r result, decision store.Decision) {
	if decision.Action == store.Await && len(decision.Events) == 0 {
		return // A poll found the work still under way.
	}
	e := ending{
		Result: jobs.Result{
			JobID: a.Job, Capability: a.ticket.Capability, Tenant: a.ticket.Tenant, Worker: a.Worker, Backend: a.Backend,
			Event: jobs.EventSucceeded, Duration: r.at.Sub(a.began), Faulted: decision.Action == store.Fault, Reason: decision.Reason,
		},
		sign: health.Sign{
			Tenant: a.ticket.Tenant, Began: a.began, Ended: r.at, Kind: r.outcomeKind(), Err: cmp.Or(r.err, r.miss),
			Accepted: decision.Action == store.Await && a.ticket.Starts(),
			Excused:  decision.Action == store.Wait || r.outage != nil && !r.outage.Lapsed,
			Confined: a.Terms.Pull.Confined,
		},
		attempt: a.Number, next: decision.Action, decided: a,
		awaited: (r.reported || !a.ticket.Starts()) && decision.Action != store.Await && decision.Action != store.Rerun,
	}
	if decision.Action != store.Succeed {
		event := r.event()
		e.Event, e.detail = jobs.EventType(event.Type), event.Reason
	}
	d.observe(ctx, &e)
}

// observeNotice observes an ending that no node decided. A suspension shows a worker to be as sound as a success does.
func (d *Dispatcher) observeNotice(ctx context.Context, n store.Notice) {
	e := ending{attempt: n.Attempt, detail: n.Reason, Result: jobs.Result{
		JobID: n.Job, Capability: n.Capability, Tenant: n.Tenant, Worker: n.Worker, Backend: n.Backend,
		Event: jobs.EventType(n.Event), Duration: n.Took,
	}}
	if ended := time.Now().Add(-n.Age); e.Event == jobs.EventFaulted {
		e.Faulted, e.Reason = true, n.Reason
	} else {
		e.sign = health.Sign{Tenant: n.Tenant, Began: ended.Add(-n.Took), Ended: ended, Kind: outcome.KindSuccess}
		e.awaited = true
	}
	d.observe(ctx, &e)
}
