package dispatch

import (
	"context"
	"encoding/binary"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/jobs"
)

// startSpan continues the trace that the job was enqueued in, and gives the task its trace context.
func (d *Dispatcher) startSpan(ctx context.Context, a *attempt) (context.Context, trace.Span) {
	if a.TraceParent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": a.TraceParent})
	}
	step := a.ticket.Step
	if step == store.StepRoute {
		step = store.StepRun
	}
	ctx, span := d.Tracer.Start(ctx, string(step)+" "+a.ticket.Capability, consumer) //nolint:spancheck // The caller ends it.
	if span.IsRecording() {
		span.SetAttributes(
			attribute.Int64("sluice.job_id", a.Job), attribute.Int("sluice.attempt", a.Number),
			attribute.String("sluice.capability", a.ticket.Capability), attribute.String("sluice.tenant", a.ticket.Tenant),
			attribute.String("sluice.worker", a.Worker), attribute.String("sluice.backend", a.Backend))
	}

	sc := span.SpanContext()
	if !sc.IsValid() {
		// With no tracing at all, a worker still gets one trace for each assignment.
		sum := a.Derive("trace")
		binary.BigEndian.PutUint32(sum[20:], uint32(a.Number)) //nolint:gosec // Any bits will do.
		sc = sc.WithTraceID(trace.TraceID(sum[:16])).WithSpanID(trace.SpanID(sum[16:24]))
	}
	a.task.TraceParent = "00-" + sc.TraceID().String() + "-" + sc.SpanID().String() + "-" + sc.TraceFlags().String()
	return ctx, span //nolint:spancheck // The caller ends it.
}

var consumer = trace.WithSpanKind(trace.SpanKindConsumer)

// observe tells the worker's health, the trace, the log and the observer of a result that has been recorded.
func (d *Dispatcher) observe(ctx context.Context, a *attempt, r result, decision store.Decision) {
	if decision.Action == store.Await && len(decision.Events) == 0 {
		return
	}
	event, level := store.Event{Type: string(jobs.EventSucceeded)}, slog.LevelDebug
	if decision.Action != store.Succeed {
		event = r.event()
	}
	kind := jobs.EventType(event.Type)
	waiting := kind == jobs.EventAwaiting || kind == jobs.EventRecovered
	if w := d.workers[a.Worker]; w != nil && !waiting {
		w.health.record(kind != jobs.EventErrored && kind != jobs.EventExpired)
	}
	if kind != jobs.EventSucceeded && !waiting {
		trace.SpanFromContext(ctx).SetStatus(codes.Error, event.Type)
		level = slog.LevelInfo
	}
	if decision.Action == store.Fault {
		level = slog.LevelWarn
	}
	if d.Logger.Enabled(ctx, level) {
		d.Logger.Log(ctx, level, "attempt "+event.Type, "job_id", a.Job, "attempt", a.Number, "capability", a.ticket.Capability,
			"worker", a.Worker, "reason", event.Reason[:min(len(event.Reason), 500)], "next", decision.Action)
	}
	if d.Observe != nil {
		d.Observe(jobs.Result{
			JobID: a.Job, Capability: a.ticket.Capability, Tenant: a.ticket.Tenant, Worker: a.Worker, Backend: a.Backend,
			Event: kind, Duration: time.Since(a.began), Faulted: decision.Action == store.Fault,
		})
	}
}
