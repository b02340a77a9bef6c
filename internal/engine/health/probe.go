package health

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

// Probes returns the loop that passes on operators' requests to probe held tenants, and takes a process's
// turns to probe stopped workers, of those on which it could start an attempt.
func (b *Board) Probes(process func() int32, couldStart func(worker string) bool) loop.Loop {
	searches := map[string]*search{}
	probe := func(ctx context.Context) (more bool, errs error) {
		maps.DeleteFunc(searches, func(name string, _ *search) bool { return !b.State(name).Open })
		for name, state := range b.States() {
			if state.TenantProbeAsked {
				errs = errors.Join(errs, b.config.Store.ProbeTenants(ctx, name))
			}
			if !state.Open || state.Paused || !couldStart(name) {
				continue
			}
			s := cmp.Or(searches[name], &search{})
			searches[name] = s
			further, err := s.advance(ctx, b.config.Store, process(), name)
			more, errs = more || further, errors.Join(errs, err)
			if state.Probe == store.ProbeDue || state.Probe == store.ProbeEarly && !further {
				taken, err := b.config.Store.TakeProbeTurn(ctx, process(), name, s.found)
				s.found = 0 // Its tenant may have missed since. If not, it is found again.
				if errs = errors.Join(errs, err); taken {
					b.config.Pulse.Send()
				}
			}
		}
		return more, errs
	}
	return loop.Loop{Name: "probing workers that are down", Every: 500 * time.Millisecond, Early: b.probeNow, Do: probe}
}

// A search goes through all the jobs that wait for a stopped worker, again and again, for one whose tenant has not missed.
type search struct {
	at store.Place
	// found is such a job, until the next turn to probe.
	found int64
	// took is the time that this round has taken so far.
	took      time.Duration
	restUntil time.Time
}

// searchRest is how many times as long as a round took the search rests after it, which bounds its cost under any backlog.
const searchRest = 30

// advance reads a page if one is due, and reports whether the next should follow at once.
func (s *search) advance(ctx context.Context, db *store.Store, process int32, worker string) (more bool, err error) {
	began := time.Now()
	if s.found != 0 || began.Before(s.restUntil) {
		return false, nil
	}
	s.found, err = db.SeekProbe(ctx, process, worker, &s.at)
	if s.took += time.Since(began); s.found != 0 || err != nil {
		s.took = 0
		return false, err
	}
	if s.at != (store.Place{}) {
		return true, nil
	}
	s.took, s.restUntil = 0, time.Now().Add(searchRest*s.took)
	return false, nil
}

// WantsProbe reports whether the next job that is routed to a stopped worker may go as its probe.
// It is false of nil, the worker that is not tracked.
func (w *Worker) WantsProbe() bool { return w != nil && w.probing.Load() }

// TakeProbe is WantsProbe for the one job that is to go.
func (w *Worker) TakeProbe() bool { return w.probing.Swap(false) }
