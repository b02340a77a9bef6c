package lease

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

// sweeps each do a page at a time, so that neither their memory nor their locks grow with what they find.
func (k *Keeper) sweeps(work Work) []loop.Loop {
	drops := k.store.Drops
	return []loop.Loop{
		{Name: "recovering dead nodes' work", Every: time.Second, Early: k.sweepNow, Do: k.orphans},
		{Name: "emptying absent workers' queues", Every: 500 * time.Millisecond, Thrifty: true, Do: k.stranded},
		{Name: "taking back lost claims", Every: time.Second, Thrifty: true, Urgent: drops.Lately, Early: drops.Begun, Do: k.lostClaims(work)},
		{Name: "repairing jobs without a ticket", Every: time.Second, Thrifty: true, Do: k.missingTickets()},
		{Name: "following the database's clock", Every: time.Second, Thrifty: true, Do: k.store.FollowClock},
		k.sequences(),
		{Name: "ending declarations", Every: 500 * time.Millisecond, Thrifty: true, Do: k.store.EndDeclarations},
		{Name: "moving ended jobs to the history", Every: time.Second, Thrifty: true, Do: k.store.Archive},
		{Name: "keeping the calendar", Every: 5 * time.Second, Do: k.calendar},
	}
}

func (k *Keeper) orphans(ctx context.Context) (bool, error) {
	settled := k.settled.Load()
	n, err := k.store.TakeBackOrphans(ctx)
	k.failed.Store(err != nil && !store.Transient(err))
	// The count is negative while a transaction holds all that remain.
	if err == nil && n == 0 && settled {
		k.completed.Store(true)
	}
	return n > 0, err
}

func (k *Keeper) stranded(ctx context.Context) (bool, error) {
	n, err := k.store.Unstrand(ctx)
	return n > 0, err
}

// lostClaims takes back the tickets that are claimed in this process's name and that it
// was not working on twice in a row, as when a claim commits and its reply is lost.
func (k *Keeper) lostClaims(work Work) func(context.Context) (bool, error) {
	var strays map[int64]bool
	return func(ctx context.Context) (bool, error) {
		process := k.Process()
		claims, err := k.store.Claims(ctx, process)
		if err != nil {
			return false, err
		}
		before := strays
		strays = make(map[int64]bool, len(claims))
		for _, id := range claims {
			strays[id] = true
		}
		for _, id := range work.Working() {
			delete(strays, id)
		}
		var lost []int64
		for id := range strays {
			if before[id] {
				lost = append(lost, id)
			}
		}
		for n := len(lost); n > 0 && err == nil; {
			n, err = k.store.TakeBack(ctx, process, lost, "its node lost track of the claim")
		}
		return false, err
	}
}

func (k *Keeper) missingTickets() func(context.Context) (bool, error) {
	var cursor store.RepairCursor
	return func(ctx context.Context) (bool, error) {
		n, err := k.store.Repair(ctx, &cursor)
		if n > 0 {
			k.logger.WarnContext(ctx, "jobs had lost their ticket or their worker, or the clock had stepped back, and were sent on", "jobs", n)
		}
		return n > 0, err
	}
}

// sequences is for a node that follows its database through a move without a restart.
// That is rare, so where the check is slow, as under an old snapshot, it takes only a hundredth of the time.
func (k *Keeper) sequences() loop.Loop {
	const every = 5 * time.Second
	var took time.Duration
	return loop.Loop{
		Name: "checking the sequences", Every: every,
		Pause: func() time.Duration { return max(every, 100*took) },
		Do: func(ctx context.Context) (bool, error) {
			began := time.Now()
			err := k.store.CatchUpSequences(ctx)
			took = time.Since(began)
			return false, err
		},
	}
}

// calendar does what the passing of time calls for.
func (k *Keeper) calendar(ctx context.Context) (bool, error) {
	n, err := k.store.Promote(ctx)
	return n > 0, errors.Join(err, k.store.RetireAbsent(ctx), k.store.DropOldBookmarks(ctx))
}
