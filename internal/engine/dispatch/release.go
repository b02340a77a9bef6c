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
func (d *Dispatcher) releaseWork(ctx context.Context, e *ending) {
	owner, _ := d.Backends.Owner(e.Backend, e.Capability, e.Tenant)
	releaser, ok := owner.(routing.Releaser)
	if !ok {
		return
	}
	if e.decided != nil {
		d.warnUnreleased(ctx, e, d.releaseAttempt(ctx, releaser, e.decided, time.Time{}))
		return
	}
	noticed := *e // A release can take seconds, and other notices do not wait for it.
	d.tasks.Go(func() { d.warnUnreleased(d.recording, &noticed, d.releaseNoticed(d.recording, releaser, &noticed)) })
}

// releaseNoticed releases an attempt that has suspended or completed itself.
// Its handle has gone, so the job's log says how far the work's own has been read.
func (d *Dispatcher) releaseNoticed(ctx context.Context, releaser routing.Releaser, e *ending) error {
	stored := &store.Attempt{Job: e.JobID, Number: e.attempt, Worker: e.Worker, Backend: e.Backend}
	logged, err := d.store.LoadEnded(ctx, stored)
	if err != nil {
		return err
	}
	t := &store.Ticket{Job: e.JobID, Capability: e.Capability, Tenant: e.Tenant}
	return d.releaseAttempt(ctx, releaser, d.newAttempt(t, stored, e.Duration), logged)
}

// releaseAttempt passes over the lines that are no later than logged.
func (d *Dispatcher) releaseAttempt(ctx context.Context, releaser routing.Releaser, a *attempt, logged time.Time) error {
	if a.logTaken {
		return executor.Release(ctx, releaser, a.task)
	}
	logging, flush := d.withLog(ctx, a, logged)
	defer flush()
	return executor.Release(logging, releaser, a.task)
}

func (d *Dispatcher) warnUnreleased(ctx context.Context, e *ending, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrGone) {
		d.Logger.WarnContext(ctx, "finished outside work could not be removed", "job_id", e.JobID, "backend", e.Backend, "error", err)
	}
}
