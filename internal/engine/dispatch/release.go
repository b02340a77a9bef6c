package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// releaseWork lets a [routing.Releaser] take the last lines of work that has ended, and remove what it has left behind.
func (d *Dispatcher) releaseWork(ctx context.Context, releaser routing.Releaser, e *ending) {
	a, logged, err := e.held, time.Time{}, error(nil)
	if a == nil { // Its handle has gone, so the job's log says how far the work's own has been read.
		stored := &store.Attempt{Job: e.JobID, Number: e.attempt, Worker: e.Worker, Backend: e.Backend}
		logged, err = d.store.LoadEnded(ctx, stored)
		a = d.newAttempt(&store.Ticket{Job: e.JobID, Capability: e.Capability, Tenant: e.Tenant}, stored, e.Duration)
	}
	if err == nil && !a.logTaken {
		var flush func()
		ctx, flush = d.withLog(ctx, a, logged)
		defer flush()
	}
	if err == nil {
		err = executor.Release(ctx, releaser, a.task)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrGone) {
		d.Logger.WarnContext(ctx, "finished outside work could not be removed", "job_id", e.JobID, "backend", e.Backend, "error", err)
	}
}
