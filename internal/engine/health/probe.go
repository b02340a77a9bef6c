package health

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

// Probes returns the loop that takes a process's turns to probe stopped workers, of those on which it could start an attempt.
func (b *Board) Probes(process func() int32, couldStart func(worker string) bool) loop.Loop {
	probe := func(ctx context.Context) (more bool, errs error) {
		for name, state := range b.States() {
			if (state.Probe == store.ProbeDue || state.Probe == store.ProbeEarly) && couldStart(name) {
				taken, err := b.config.Store.TakeProbeTurn(ctx, process(), name)
				if errs = errors.Join(errs, err); taken {
					b.config.Pulse.Send()
				}
			}
		}
		return false, errs
	}
	return loop.Loop{Name: "probing workers that are down", Every: 500 * time.Millisecond, Early: b.probeNow, Do: probe}
}

// WantsProbe reports whether the next job that is routed to a stopped worker may go as its probe.
// It is false of nil, the worker that is not tracked.
func (w *Worker) WantsProbe() bool { return w != nil && w.probing.Load() }

// TakeProbe is WantsProbe for the one job that is to go.
func (w *Worker) TakeProbe() bool { return w.probing.Swap(false) }
