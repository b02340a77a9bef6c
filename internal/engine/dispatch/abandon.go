package dispatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/recovery"
	"github.com/sluice/sluice/routing"
)

// abandon stops the outside work of a job that was ended under it, or of an expired one that could not be stopped at once.
func (d *Dispatcher) abandon(ctx context.Context, w *worker, t *store.Ticket) {
	standing, err := d.store.LoadCancelled(ctx, t, w.Name)
	if err != nil {
		d.dropped(ctx, t, err)
		return
	}
	a := d.newAttempt(t, &standing.Attempt, standing.Elapsed)
	a.task.IdempotencyKey = cmp.Or(t.Key, a.task.IdempotencyKey)
	ctx, span := d.startSpan(ctx, a)
	defer span.End()

	owner, place := d.owner(a)
	switch decideRecovery(standing, place) {
	case recovery.Wait:
		err = d.store.PutBackAlone(d.recording, t, stepAgain)
	case recovery.Expire:
		err = d.store.Discard(d.recording, t)
	default:
		logging, flush := ctx, func() {}
		if t.Tries == 0 { // Each further try would add the same lines.
			logging, flush = d.withLog(ctx, a, time.Time{})
		}
		refused := executor.Abandon(logging, owner, a.task)
		flush()
		err = d.afterAbandon(t, a.Worker, refused)
	}
	if err != nil {
		d.dropped(d.recording, t, err)
	}
}

// mayBeAtWork reports whether the attempt may have outside work that its backend could stop.
func (a *attempt) mayBeAtWork() bool { return a.Handle != "" || a.Terms.Findable }

// insistence is how a request to stop outside work is repeated: for about three hours, which is longer than a rate limit lasts.
var insistence = outcome.Retry{MaxAttempts: 45, Delay: time.Second, Backoff: outcome.Exponential, MaxDelay: 5 * time.Minute}

// afterAbandon spends the ticket, or has any node take it again if the request did not work.
func (d *Dispatcher) afterAbandon(t *store.Ticket, worker string, refused error) error {
	if errors.Is(refused, executor.ErrStopped) {
		return d.store.PutBackAlone(d.recording, t, 0)
	} else if refused != nil {
		next := *t
		next.Tries++
		if pause, again := insistence.Next(next.Tries, refused); again {
			return d.store.PutBackAlone(d.recording, &next, pause)
		}
		d.Logger.Warn("outside work could not be stopped", "job_id", t.Job, "worker", worker, "handle", t.Handle, "error", refused)
	}
	return d.store.Discard(d.recording, t)
}

// abandonLater stores a request to stop outside work that has not worked, and had no ticket of its own.
func (d *Dispatcher) abandonLater(backend routing.Backend, task routing.Task, assignment int32, refused error) error {
	pause, _ := insistence.Next(1, refused)
	return d.store.AbandonLater(d.recording, task.Worker, store.Ticket{
		Job: task.JobID, Step: store.StepAbandon, Capability: task.Capability, Tenant: task.Tenant,
		Attempt: task.Attempt, Assignment: assignment, Deadline: task.Deadline, Backend: backend.Name(), Handle: task.Handle,
		Key: task.IdempotencyKey, Tries: 1,
	}, pause)
}
