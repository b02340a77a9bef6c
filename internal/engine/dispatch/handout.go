package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// handout is a pull worker's attempt, as a [pull.Handout].
type handout struct {
	d *Dispatcher
	a *attempt
}

func (h handout) Ticket() *store.Ticket      { return h.a.ticket }
func (h handout) Worker() string             { return h.a.Worker }
func (h handout) HasToken(token string) bool { return h.a.HasToken(token) }

// Deliver goes by the heartbeat of the claim, as the sweep does. That of the assignment's terms may be an earlier claim's.
func (h handout) Deliver(ctx context.Context, heartbeat time.Duration, send pull.Send) (handBack bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		d, a, task = h.d, h.a, h.a.task
		kept       journal.Kept
		parents    []routing.Parent
	)
	a.task.Input, a.Input = nil, nil // The attempt is remembered for its result.
	if task.Input == nil {
		task.Input, err = d.store.Input(ctx, a.Job)
	}
	if err == nil {
		// The other half of the first heartbeat is for reading and sending.
		kept, err = d.kept(ctx, a, func(size int64) error {
			return memory.Loading.Reserve(ctx, size, heartbeat/2-time.Since(a.began))
		})
	}
	if err == nil {
		parents, err = task.Parents(memory.Hold(ctx))
	}
	switch {
	case time.Since(a.began) > heartbeat:
		return true, nil // It may have been taken for silent, and be running elsewhere.
	case errors.Is(err, memory.ErrNoRoom):
		return true, nil
	case err == nil:
		return false, send(task, kept, parents)
	case errors.Is(err, memory.ErrParentsTooLarge):
		d.settle(d.recording, a, result{verdict: routing.Done{Outcome: outcome.Fail(err.Error())}})
		return false, nil
	}
	d.dropped(ctx, a.ticket, err)
	return true, nil
}

func (h handout) Settle(report outcome.Record) store.Status {
	d, a := h.d, h.a
	overdue := !time.Now().Before(a.task.Deadline)
	if overdue {
		var err error
		if overdue, err = d.store.PulledOverdue(d.recording, d.process(), a.ticket); err != nil {
			return ""
		}
	}
	r := d.reported(d.recording, a, &report)
	if r.reported = false; overdue {
		d.superseded(a, r, store.Stale) // The sweep has it expire.
		return store.Stale
	}
	return d.settle(d.recording, a, r)
}
