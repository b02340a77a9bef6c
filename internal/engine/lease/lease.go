// Package lease keeps a process's lease, and finds the work that a death or a lost reply has left behind.
package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/recovery"
)

// Work is the part of a node that runs attempts.
type Work interface {
	// Working returns the tickets that are at work.
	Working() []int64
	// GiveUp stops every attempt.
	GiveUp()
}

// Keeper holds one process's lease, and runs its sweeps.
type Keeper struct {
	store        *store.Store
	registration store.Registration
	logger       *slog.Logger

	process atomic.Int32
	// connected says that the last renewal worked, and settled that no predecessor's fate was open at the time.
	connected, settled atomic.Bool
	completed, failed  atomic.Bool
	draining           atomic.Bool
	sweepNow           loop.Signal
}

// Register adds a process to the database and returns its keeper.
func Register(ctx context.Context, s *store.Store, r store.Registration, logger *slog.Logger) (*Keeper, error) {
	// The process must get an id that no other has had, and a start that is later than its predecessor's last renewal.
	if err := s.CatchUpSequences(ctx); err != nil {
		return nil, fmt.Errorf("checking the sequences: %w", err)
	}
	if _, err := s.FollowClock(ctx); err != nil {
		return nil, fmt.Errorf("following the database's clock: %w", err)
	}
	var err error
	if r.Declarer, err = s.NextDeclarer(ctx); err != nil {
		return nil, fmt.Errorf("registering the node: %w", err)
	}
	process, err := s.Register(ctx, r, true)
	if err != nil {
		return nil, fmt.Errorf("registering the node: %w", err)
	}
	k := &Keeper{store: s, registration: r, logger: logger, sweepNow: loop.NewSignal()}
	k.process.Store(process)
	// A renewal takes the lock that proves this process's death to its successor, so one comes before
	// any claim. Should it fail, the next reports it.
	_, _ = k.renew(ctx)
	// Nothing runs under what this node has taken out of its predecessor's configuration. Should that fail, a sweep reports it.
	for more := true; more; {
		more, _ = s.EndDeclarations(ctx)
	}
	return k, nil
}

// Process returns the id of the lease. It is 0 from when the process hears that it was declared dead until it has a new one.
func (k *Keeper) Process() int32 { return k.process.Load() }

// Connected reports whether the last renewal reached the database.
func (k *Keeper) Connected() bool { return k.connected.Load() }

// Status returns how start-up recovery stands.
func (k *Keeper) Status() recovery.Status {
	switch {
	case k.failed.Load():
		return recovery.Failed
	case k.completed.Load():
		return recovery.Completed
	default:
		return recovery.Pending
	}
}

// Run renews the lease and sweeps until ctx ends.
func (k *Keeper) Run(ctx context.Context, work Work) {
	var running sync.WaitGroup
	for _, l := range append(k.sweeps(work), k.renewals(work)) {
		running.Go(func() { l.Run(ctx, k.logger) })
	}
	running.Wait()
}

// Withdraw stops routing to the process, which keeps its lease while it drains.
func (k *Keeper) Withdraw(ctx context.Context) error {
	k.draining.Store(true)
	return k.store.Withdraw(ctx, k.Process())
}

// Leave hands back what the process still has claimed, at no cost to those jobs, and ends its lease.
// It waits, until ctx ends, for jobs that an application's transaction has locked.
func (k *Keeper) Leave(ctx context.Context) error {
	k.draining.Store(true)
	for {
		n, err := k.store.TakeBack(ctx, k.Process(), nil, "its node shut down")
		if err != nil {
			return err
		} else if n > 0 {
			continue
		}
		if left, err := k.store.Claims(ctx, k.Process()); err != nil {
			return err
		} else if len(left) == 0 {
			return k.store.Deregister(ctx, k.Process())
		}
		select {
		case <-ctx.Done():
			return errors.New("an open transaction holds some of its jobs")
		case <-time.After(50 * time.Millisecond):
		}
	}
}
