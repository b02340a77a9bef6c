package pull

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
)

const noteInstancesEvery = 2 * time.Second

// instances are the workers' processes that have had a claim here since they were last taken.
type instances struct {
	mu   sync.Mutex
	seen map[instanceKey]*instance
}

type instanceKey struct{ worker, name string }

type instance struct {
	claims  int
	tickets []int64
}

// enter counts a claim, until exit is told what it was given.
func (all *instances) enter(c Claim) (exit func([]Handout)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := instanceKey{c.Worker.Name, c.Instance}
	if all.seen[key] == nil {
		all.seen[key] = new(instance)
	}
	one := all.seen[key]
	one.claims++
	return func(given []Handout) {
		all.mu.Lock()
		defer all.mu.Unlock()
		one.claims, one.tickets = one.claims-1, append(one.tickets, ticketsOf(given)...)
	}
}

// take returns them, and keeps only those whose claims still wait.
func (all *instances) take() (seen []store.PullInstance) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key, one := range all.seen {
		seen, one.tickets = append(seen, store.PullInstance{Worker: key.worker, Name: key.name, Tickets: one.tickets}), nil
	}
	maps.DeleteFunc(all.seen, func(_ instanceKey, one *instance) bool { return one.claims == 0 })
	return seen
}

func (s *Service) noteInstances(ctx context.Context) (bool, error) {
	seen := s.instances.take()
	if len(seen) == 0 {
		return false, nil
	}
	return false, s.config.Store.NoteInstances(ctx, seen)
}
