package lease

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

// renewals keep the lease. Each is also this process's look at who else has died.
// Losing the database stops nothing: only the database's word that the lease is gone does.
func (k *Keeper) renewals(work Work) loop.Loop {
	every := min(k.registration.Lease/5, 400*time.Millisecond)
	return loop.Loop{Name: "renewing the lease", Every: every, Do: func(ctx context.Context) (bool, error) {
		alive, err := k.renew(ctx)
		if err == nil && !alive {
			err = k.beginAgain(ctx, work)
		}
		return false, err
	}}
}

func (k *Keeper) renew(ctx context.Context) (alive bool, err error) {
	// A silent connection is given up while there is still time to renew on another.
	renewing, cancel := context.WithTimeout(ctx, min(k.registration.Lease/3, 3*time.Second))
	defer cancel()
	renewal, err := k.store.Renew(renewing, k.Process())
	k.connected.Store(err == nil)
	if err != nil || !renewal.Alive {
		return false, err
	}
	if len(renewal.Buried) > 0 {
		k.logger.WarnContext(ctx, "nodes have died, and their work is being recovered", "nodes", renewal.Buried)
	}
	if wasSettled := k.settled.Swap(!renewal.QuietPredecessor); len(renewal.Buried) > 0 || !wasSettled {
		k.sweepNow.Send()
	}
	return true, nil
}

func (k *Keeper) beginAgain(ctx context.Context, work Work) error {
	k.process.Store(store.NoProcess)
	work.GiveUp()
	if k.draining.Load() {
		return nil
	}
	k.logger.WarnContext(ctx, "this process was declared dead: its attempts are stopped, and it registers anew")
	process, err := k.store.Register(ctx, k.registration, false)
	if err == nil {
		k.process.Store(process)
	}
	return err
}
