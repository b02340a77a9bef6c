package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// execute makes an attempt, with what its assignment has kept.
func (d *Dispatcher) execute(ctx context.Context, w *worker, backend routing.Backend, a *attempt) (routing.Reply, error) {
	// A Go function reads its checkpoint if it wants one.
	if a.Repeated && w.Function.FunctionType() != "go" {
		var err error
		if a.task.Checkpoint, err = d.store.Checkpoint(ctx, a.Attempt); err != nil && ctx.Err() == nil {
			return nil, err
		}
	}
	a.journal.d, a.journal.a = d, a
	reply, err := w.executor.Execute(journal.With(ctx, &a.journal), backend, a.task)
	if progress := a.journal.progress.Load(); progress != nil {
		progress.close()
	}
	return reply, err
}

var errNotCommitted = errors.New("the function completed its job in a transaction that did not commit: commit it before returning, and return its error")

// conclude settles the result of an attempt, unless its function has ended the attempt itself.
func (d *Dispatcher) conclude(ctx context.Context, w *worker, a *attempt, r result) {
	if a.journal.suspended.Load() || a.journal.completing.Load() && d.yielded(ctx, a) {
		d.answered(w, store.Answer{Tenant: a.ticket.Tenant, Began: a.began, Ended: time.Now()})
		return
	}
	if a.journal.completing.Load() && r.outcomeKind() == outcome.KindSuccess {
		r = result{err: errNotCommitted}
	}
	d.settle(ctx, a, r)
}

// yielded reports whether an attempt has ended itself with its token, and observes the success if it has completed its job.
func (d *Dispatcher) yielded(ctx context.Context, a *attempt) bool {
	how, _ := d.store.Yielded(d.recording, a.Attempt) // Without an answer, the result takes the usual path, which is fenced.
	if how == store.Completed {
		d.observe(ctx, a, result{}, store.Decision{Action: store.Succeed})
	}
	return how != store.NotYielded
}

// suspended reports whether an attempt has ended itself by a snooze, a sleep or a wait.
func (d *Dispatcher) suspended(a *attempt) bool {
	how, _ := d.store.Yielded(d.recording, a.Attempt) // Without an answer, nothing can be recorded either.
	return slices.Contains([]store.Yield{"snooze", "sleep", "signal", "children"}, how)
}
