// Package githubactions is the backend that runs a job as a GitHub Actions workflow.
//
// It dispatches the workflow with the job's input, keeps the run's id as the
// job's handle, and polls the run until it has a conclusion. A job that expires
// or is cancelled cancels its run.
package githubactions

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const (
	// dispatchLimit bounds the wait for a dispatch's reply. GitHub itself gives up after ten seconds.
	dispatchLimit = 30 * time.Second
	// closeGrace is how long Close waits for dispatches whose attempts have ended.
	closeGrace = 5 * time.Second
)

// Backend runs one workflow of one repository. It is a [routing.Backend], a
// [routing.Awaiter] and a [routing.Watcher].
type Backend struct {
	routing.External
	config Config
	api    *api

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
	return &Backend{External: external, config: config, api: api, life: life, end: end}, nil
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
	inputs, err := workflowInputs(task, b.config.KeyInput)
	if err != nil {
		return failed(err.Error()), nil
	}

	id, err := b.dispatch(ctx, inputs)
	if err == nil {
		return b.pending(strconv.FormatInt(id, 10)), nil
	}
	err = fmt.Errorf("dispatching %s at %s of %s: %w", b.config.Workflow, b.config.Ref, b.config.Repo, err)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.final() || errors.Is(err, errNoRunID) {
		return failed(err.Error()), nil
	}
	return nil, err
}

// dispatch starts a run. Hanging up would not stop GitHub from starting it, only
// lose its id. So the request outlives ctx, and a run that nobody waits for any
// more is cancelled.
func (b *Backend) dispatch(ctx context.Context, inputs map[string]string) (int64, error) {
	type result struct {
		id  int64
		err error
	}
	results := make(chan result)
	b.mu.RLock()
	b.dispatches.Go(func() {
		detached, cancel := context.WithTimeout(b.life, dispatchLimit)
		defer cancel()
		id, err := b.api.dispatch(detached, b.config.Workflow, b.config.Ref, inputs)
		select {
		case results <- result{id, err}:
		case <-ctx.Done():
			if err == nil {
				b.cancelOrphan(detached, id)
			}
		}
	})
	b.mu.RUnlock()
	select {
	case r := <-results:
		return r.id, r.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (b *Backend) cancelOrphan(ctx context.Context, id int64) {
	if err := b.api.cancel(ctx, id); err != nil {
		slog.WarnContext(ctx, "a workflow run outlives its attempt: cancel it on GitHub",
			"backend", b.Name(), "repo", b.config.Repo, "run", id, "error", err)
	}
}

// Poll implements [routing.Watcher]: it reads the run, and concludes as the run did.
func (b *Backend) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	id, err := runID(task)
	if err != nil {
		return failed(err.Error()), nil
	}
	run, err := b.api.finished(ctx, id)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading run %d of %s: %w", id, b.config.Repo, err)
	case run == nil:
		return b.pending(task.Handle), nil
	}
	return routing.Done{Outcome: conclude(run)}, nil
}

// Abandon implements [routing.Watcher]: it cancels the run, unless it has ended.
func (b *Backend) Abandon(ctx context.Context, task routing.Task) error {
	if task.Handle == "" {
		return nil
	}
	id, err := runID(task)
	if err != nil {
		return err
	}
	if err := b.api.cancel(ctx, id); err != nil {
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
	b.api.transport.CloseIdleConnections()
	return nil
}

func (b *Backend) pending(handle string) routing.Pending {
	return routing.Pending{Handle: handle, PollAfter: b.config.PollInterval}
}

func failed(reason string) routing.Reply { return routing.Done{Outcome: outcome.Fail(reason)} }

func runID(task routing.Task) (int64, error) {
	id, err := strconv.ParseInt(task.Handle, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the job's handle %.40q is not a run id: replay the job", task.Handle)
	}
	return id, nil
}
