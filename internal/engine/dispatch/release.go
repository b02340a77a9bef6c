package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// releaseWork lets the owner remove what an awaited attempt has left behind.
func (d *Dispatcher) releaseWork(ctx context.Context, owner routing.Backend, a *attempt) {
	if err := executor.Release(ctx, owner, a.task); err != nil && !errors.Is(err, executor.ErrStopped) {
		d.Logger.WarnContext(ctx, "finished outside work could not be removed", "job_id", a.Job, "backend", a.Backend, "error", err)
	}
}

// releaseWithLog also takes the work's last lines, but for those that are no later than logged.
func (d *Dispatcher) releaseWithLog(ctx context.Context, a *attempt, logged time.Time) {
	owner, _ := d.owner(a)
	if _, ok := owner.(routing.Releaser); !ok {
		return
	}
	logging, flush := d.withLog(ctx, a, logged)
	defer flush()
	d.releaseWork(logging, owner, a)
}

// releaseNoticed releases, in the background, the work of an attempt that has suspended or completed itself.
// Its handle has gone, so the job's log says how far the work's own has been read.
func (d *Dispatcher) releaseNoticed(n store.Notice) {
	if _, ok := d.backendNamed(n.Backend).(routing.Releaser); !ok || n.Event == string(jobs.EventFaulted) {
		return
	}
	d.tasks.Go(func() {
		ctx, t := d.recording, &store.Ticket{Job: n.Job, Capability: n.Capability, Tenant: n.Tenant}
		ended, logged, err := d.store.LoadNoticed(ctx, n)
		if err == nil {
			d.releaseWithLog(ctx, d.newAttempt(t, ended, n.Took+n.Age), logged)
		} else if ctx.Err() == nil && !errors.Is(err, store.ErrGone) {
			d.Logger.WarnContext(ctx, "finished outside work could not be removed", "job_id", n.Job, "backend", n.Backend, "error", err)
		}
	})
}
