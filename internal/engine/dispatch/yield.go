package dispatch

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// execute makes an attempt, with what its job has kept.
func (d *Dispatcher) execute(ctx context.Context, w *worker, backend routing.Backend, a *attempt) (routing.Reply, error) {
	// A Go function reads its checkpoint if it wants one.
	if a.Number > 1 && w.Function.FunctionType() != "go" {
		var err error
		if a.task.Checkpoint, err = d.store.Checkpoint(ctx, a.Attempt); err != nil && ctx.Err() == nil {
			return nil, err
		}
	}
	a.journal.d, a.journal.a = d, a
	running := journal.With(ctx, &a.journal)
	reply, err := w.executor.Execute(running, backend, a.task)
	if progress := a.journal.progress.Load(); progress != nil {
		progress.close()
	}
	return reply, d.recordCosts(ctx, a, &journal.From(running).Costs, err)
}

var errNotCommitted = errors.New("the function completed its job in a transaction that did not commit: commit it before returning, and return its error")

// conclude settles what a function has returned. If it has ended the attempt itself, that ending stands.
func (d *Dispatcher) conclude(ctx context.Context, w *worker, a *attempt, r result) {
	kind := r.outcomeKind()
	answered := kind != "" && kind != outcome.KindExpired
	if a.journal.completing.Load() && kind == outcome.KindSuccess {
		r = result{err: errNotCommitted} // If it did commit, this is stale.
	}
	// A stale outcome is nearly always that of an attempt which has ended itself, and in any case the worker has answered.
	if a.journal.suspended.Load() || d.settle(ctx, a, r) == store.Stale && answered {
		w.health.Foresee(a.ticket.Tenant, a.began)
	}
}

// suspended reports whether an attempt has ended itself by a snooze, a sleep or a wait.
func (d *Dispatcher) suspended(a *attempt) bool {
	suspended, _ := d.store.Suspended(d.recording, a.Attempt) // Without an answer, nothing can be recorded either.
	return suspended
}
