package job

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// Undo names the job that undoes a step. It is enqueued if and only if this job is cancelled, in the same
// transaction, even while this job sleeps. It is what a deferred call cannot be: that also runs at each sleep, retry and deploy.
// A fault undoes nothing, so that a replay can go on. Cancel the faulted job to give it up.
//
// Call it before the step, and have the job do nothing if it finds nothing to undo, since a step can have its effect and
// yet keep no result. Steps are undone one at a time, the last first. The tenant defaults to the job's.
//
// A replay does not go on past a step that was undone: Undo is then [ErrInvalid]. Replay from that step, or afresh.
func Undo(ctx context.Context, step string, request jobs.Request) error {
	run, err := outsideSteps(ctx, "the undo of "+step)
	if err != nil {
		return err
	}
	if err := routing.ValidateName("the step's name", step); err != nil {
		return run.Fail(journal.Invalid(err))
	} else if len(request.After)+len(request.AfterRefs) > 0 || request.Debounce != (jobs.Debounce{}) {
		return run.Fail(invalid("the undo of step %q has After or Debounce, but it runs in its turn among the job's undos: leave them out", step))
	} else if request.Key != "" {
		return run.Fail(invalid("the undo of step %q has a Key, which would keep a redone step from being undone again: leave it out", step))
	}
	if err := run.Ended(); err != nil {
		return err
	}
	switch set, err := run.Journal.Undo(ctx, step, request); {
	case err != nil:
		return run.Fail(fmt.Errorf("the undo of step %q: %w", step, err))
	case !set:
		return Snooze(ctx, undoPoll)
	}
	return nil
}

// undoPoll is how often a replayed job looks whether the step that it is to do again has been undone.
const undoPoll = 5 * time.Second
