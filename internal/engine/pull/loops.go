package pull

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

const (
	loopEvery = 250 * time.Millisecond
	// A registration is active for linger after its last claim. It is kept for at least keep, so that the next claim finds its cursors.
	linger = time.Second
	keep   = time.Minute
	// A sweep looks only at what has fallen due within sweepWindow, since an old snapshot leaves spent rows to walk over. Once in that time it looks at all.
	sweepWindow = 5 * time.Second
	// deafPatience is what a node that no worker can reach adds to a heartbeat. The others may only be restarting.
	deafPatience = time.Minute
)

// Loops do next to nothing while the catalogue has no pull worker.
func (s *Service) Loops() []loop.Loop {
	return []loop.Loop{
		{Name: "renewing pull workers", Every: loopEvery, Do: s.renew()},
		{Name: "looking for silent pull workers", Every: loopEvery, Do: s.sweep()},
		{Name: "noting the instances of pull workers", Every: noteInstancesEvery, Do: s.noteInstances},
	}
}

func (s *Service) sweep() func(context.Context) (bool, error) {
	var sweptAll time.Time
	return func(ctx context.Context) (bool, error) {
		patience, within := deafPatience, sweepWindow
		if s.listening.Load() {
			patience = 0
		}
		// Attempts outlast a worker that has been retired, or whose name a node has taken.
		if time.Since(sweptAll) > sweepWindow {
			within = 0
		} else if !s.hasWorkers() {
			return false, nil
		}
		more, err := s.config.Store.SweepPulled(ctx, s.config.Process(), patience, within)
		if within == 0 && !more && err == nil {
			sweptAll = time.Now()
		}
		return more, err
	}
}

// renew passes on which workers this node has heard from and the room that they have, and learns the same of other nodes.
func (s *Service) renew() func(context.Context) (bool, error) {
	var (
		told    map[string]int
		toldAs  int32
		renewed time.Time
	)
	return func(ctx context.Context) (bool, error) {
		s.recent.age()
		s.prune()
		began, process := time.Now(), s.config.Process()
		heard, rooms := s.review(renewed)
		if process != toldAs {
			told = nil
		}
		changed := maps.Clone(rooms)
		for name, room := range told {
			if changed[name] = rooms[name]; rooms[name] == room {
				delete(changed, name)
			}
		}
		if !s.hasWorkers() && len(changed) == 0 {
			return false, nil
		}
		loads, err := s.config.Store.RenewPullWorkers(ctx, process, heard, changed, s.config.Node.Watched())
		if err != nil {
			return false, err
		}
		told, toldAs, renewed = rooms, process, began
		s.mu.Lock()
		defer s.mu.Unlock()
		clear(s.loads)
		maps.Copy(s.loads, loads)
		return false, nil
	}
}

// review returns the terms of the registrations that claims have come for since a given time, and each worker's room here.
// Where the catalogue has lost a registration, it has the waiting polls register again, or hear why they cannot.
func (s *Service) review(since time.Time) (heard []store.Terms, rooms map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rooms = map[string]int{}
	for name, registrations := range s.active {
		for _, r := range registrations {
			switch {
			case r.claims > 0 && !s.catalogued(r):
				close(r.lost)
				r.lost = make(chan struct{})
			case r.supply.Load() != nil && (r.claims > 0 || r.claimedAt.After(since)):
				now, soon := r.room()
				heard, rooms[name] = append(heard, r.terms), rooms[name]+now+soon
			case r.claims == 0 && time.Since(r.claimedAt) > linger:
				r.active = false
			}
		}
		if s.active[name] = slices.DeleteFunc(registrations, func(r *registration) bool { return !r.active }); len(s.active[name]) == 0 {
			delete(s.active, name)
		}
	}
	return heard, rooms
}

// prune now and then forgets the registrations that have long had no claim.
func (s *Service) prune() {
	var idle []*Supply
	s.mu.Lock()
	if time.Since(s.prunedAt) > keep {
		s.prunedAt = time.Now()
		for digest, r := range s.registrations {
			if !r.active && time.Since(r.claimedAt) > keep {
				idle = append(idle, r.supply.Load())
				delete(s.registrations, digest)
			}
		}
	}
	s.mu.Unlock()
	for _, supply := range idle {
		supply.Close()
	}
}
