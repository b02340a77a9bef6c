package dispatch

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/recovery"
)

// abandon stops the outside work of a cancelled job, on the same terms as that of an expired one.
func (d *Dispatcher) abandon(ctx context.Context, w *worker, t *store.Ticket) {
	standing, err := d.store.LoadCancelled(ctx, t, w.Name)
	if err != nil {
		d.dropped(ctx, t, err)
		return
	}
	a := d.newAttempt(t, &standing.Attempt, standing.Elapsed)
	ctx, span := d.startSpan(ctx, a)
	defer span.End()

	owner, place := d.owner(a)
	decision := decideRecovery(standing, place)
	if decision == recovery.Wait {
		err = d.store.PutBackAlone(d.recording, t, stepAgain)
	} else if decision == recovery.Expire || d.insist(ctx, a, func() error { return executor.Abandon(ctx, owner, a.task) }) {
		err = d.store.Discard(d.recording, t)
	}
	if err != nil {
		d.dropped(d.recording, t, err)
	}
}

// insist calls stop until it works or has failed five times. It reports false if the node stopped first.
func (d *Dispatcher) insist(ctx context.Context, a *attempt, stop func() error) bool {
	for tries := 1; ; tries++ {
		err := stop()
		if err == nil {
			return true
		}
		pause, again := outcome.Retry{MaxAttempts: 5}.Next(tries, err)
		if !again {
			d.Logger.WarnContext(ctx, "outside work could not be stopped", "job_id", a.Job, "worker", a.Worker, "error", err)
			return ctx.Err() == nil
		}
		select {
		case <-time.After(pause):
		case <-d.draining:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
