// Package githubactions is the backend that runs a job as a GitHub Actions workflow.
//
// It dispatches the workflow with the job's input, keeps the run's id as the
// job's handle, and polls the run until it has a conclusion. A job that expires
// or is cancelled cancels its run. Backends that share a token pace their
// requests together, to stay within GitHub's rate limits.
package githubactions

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// closeGrace is how long Close waits for dispatches whose attempts have ended.
const closeGrace = 5 * time.Second

// Backend runs one workflow of one repository. It is a [routing.Backend], a
// [routing.Awaiter], a [routing.Watcher] and a [routing.Finder].
type Backend struct {
	routing.External
	config  Config
	api     *api
	stopper *stopper

	// mu keeps a dispatch from beginning while Close waits for them all.
	mu         sync.RWMutex
	dispatches sync.WaitGroup
	life       context.Context
	end        context.CancelFunc
}

// New checks the configuration and returns a backend. It does not contact GitHub.
func New(external routing.External, config Config) (*Backend, error) {
	config = config.normalised()
	if err := config.validate(); err != nil {
		return nil, err
	}
	api, err := newAPI(config)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	return &Backend{External: external, config: config, api: api, stopper: &stopper{api: api, life: life}, life: life, end: end}, nil
}

// Awaits implements [routing.Awaiter].
func (*Backend) Awaits() bool { return true }

// Execute dispatches the workflow and answers [routing.Pending] with the run's
// id as the handle. A task that already has a handle is never dispatched again.
func (b *Backend) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if task.Handle != "" {
		return b.pending(task.Handle), nil
	}
	inputs, err := workflowInputs(task, b.config)
	if err != nil {
		return failed(err.Error()), nil
	}

	id, err := b.start(ctx, task, inputs)
	if err == nil {
		return b.pending(strconv.FormatInt(id, 10)), nil
	}
	err = fmt.Errorf("dispatching %s at %s of %s: %w", b.config.Workflow, b.config.Ref, b.config.Repo, err)
	if isFinal(err) && outcome.ClassOf(err) != outcome.ClassUnauthorized || errors.Is(err, errNoRunID) {
		return failed(err.Error()), nil
	}
	return nil, err
}

// Poll implements [routing.Watcher]: it reads the run, and concludes as the run did.
func (b *Backend) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	id, err := runID(task)
	if err != nil {
		return failed(err.Error()), nil
	}
	// After the look at the deadline, a run that has succeeded unseen would be Expired.
	r := rankPoll
	if time.Until(task.Deadline) < time.Second {
		r = rankVerdict
	}
	run, err := b.api.finished(ctx, id, r)
	var timedOut string
	if run.GetConclusion() == "cancelled" {
		timedOut, err = b.api.timedOutJob(ctx, id)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading run %d of %s: %w", id, b.config.Repo, err)
	case run == nil:
		return b.pending(task.Handle), nil
	}
	return routing.Done{Outcome: conclude(run, timedOut)}, nil
}

// Find implements [routing.Finder]: without a run's id, it looks for the idempotency key in the names of the latest runs.
func (b *Backend) Find(ctx context.Context, task routing.Task) (string, error) {
	if task.Handle != "" || b.config.KeyInput == "" && b.config.JobInput == "" {
		return task.Handle, nil
	}
	id, err := b.earlierRun(ctx, task.IdempotencyKey)
	if id == 0 {
		return "", err
	}
	return strconv.FormatInt(id, 10), nil
}

// Abandon implements [routing.Watcher]: it cancels the run, unless it has ended.
// Until Close, the backend repeats a cancellation that did not work, and forces
// one that the run has outlasted by five minutes.
func (b *Backend) Abandon(ctx context.Context, task routing.Task) error {
	if task.Handle == "" {
		return nil
	}
	id, err := runID(task)
	if err != nil {
		return err
	}
	if err := b.stopper.stop(ctx, id); err != nil {
		return fmt.Errorf("cancelling run %d of %s: %w", id, b.config.Repo, err)
	}
	return nil
}

// Recover goes on watching the run if its id was stored. Otherwise nothing says
// whether GitHub got the dispatch, and it asks for another attempt.
func (b *Backend) Recover(_ context.Context, event routing.Interruption) (routing.Verdict, error) {
	if event.Task.Handle == "" {
		return routing.RunAgain{}, nil
	}
	return b.pending(event.Task.Handle), nil
}

// Close gives dispatches in flight a few seconds to finish, and drops the
// connections. Runs that are being awaited go on.
func (b *Backend) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer time.AfterFunc(closeGrace, b.end).Stop()
	b.dispatches.Wait()
	b.end()
	b.stopper.wait()
	b.api.close()
	return nil
}

// pending asks for the next poll after the interval, or later if there are more runs than can be polled that often.
func (b *Backend) pending(handle string) routing.Pending {
	return routing.Pending{Handle: handle, PollAfter: max(b.config.PollInterval, b.api.pace.book(rankPoll))}
}

func failed(reason string) routing.Reply { return routing.Done{Outcome: outcome.Fail(reason)} }

func runID(task routing.Task) (int64, error) {
	id, err := strconv.ParseInt(task.Handle, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the job's handle %.40q is not a run id: replay the job", task.Handle)
	}
	return id, nil
}
