package dispatch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
)

// noticeLoop observes the endings that no node decided: completions, suspensions, and faults such as crash_loop.
func (d *Dispatcher) noticeLoop() loop.Loop {
	return loop.Loop{Name: "observing notices", Every: 500 * time.Millisecond, Thrifty: true, Optional: true, Do: d.takeNotices()}
}

// takeNotices takes a page at a time. Within a round each page begins after the last, since an old snapshot leaves spent rows to walk over.
func (d *Dispatcher) takeNotices() func(context.Context) (bool, error) {
	workers, after := slices.Collect(maps.Keys(d.workers)), int64(0)
	return func(ctx context.Context) (bool, error) {
		notices, more, err := d.store.TakeNotices(ctx, after, workers)
		for _, n := range notices {
			d.observeNotice(ctx, n)
		}
		if after = 0; more {
			after = notices[len(notices)-1].ID
		}
		return more, err
	}
}
