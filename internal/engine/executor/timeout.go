package executor

import (
	"context"
	"time"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// deadlineOf returns that of an attempt, which progress renews. Nothing is asked about one that ends before its first deadline.
func (e *Executor) deadlineOf(task *routing.Task) deadline {
	if e.AdvancedAt == nil {
		return deadline{at: task.Deadline}
	}
	advancing := false
	return deadline{at: task.Deadline, renew: func(ctx context.Context) time.Time {
		ctx, cancel := context.WithTimeout(ctx, lastLook)
		defer cancel()
		at, err := e.AdvancedAt(ctx, *task)
		if err != nil && (advancing || !at.IsZero()) {
			return time.Now().Add(time.Second) // Whatever keeps us from the answer may keep it from its next step.
		}
		advancing = !at.IsZero()
		return at.Add(task.Timeout)
	}}
}

func expired(task routing.Task) routing.Reply {
	return routing.Done{Outcome: outcome.Expired{
		Reason: "it timed out after " + task.Timeout.String() + " with no result, step or checkpoint: if the work needs longer, raise the timeout of the worker or of the job",
	}}
}
