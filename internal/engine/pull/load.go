package pull

import (
	"maps"
	"slices"
)

// Load is how busy a pull worker is. What other nodes know of it counts only while the worker is watched.
type Load struct {
	// Running is how many attempts it has.
	Running int
	// RoomHere is how many more its polls at this node would take now. Room adds those that are expected in a moment, and those at other nodes.
	RoomHere, Room int
}

// Load returns a worker's.
func (s *Service) Load(worker string) Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := Load{Running: max(0, s.loads[worker].Running), Room: s.loads[worker].Room}
	for _, r := range s.active[worker] {
		now, soon := r.room()
		l.RoomHere, l.Room = l.RoomHere+now, l.Room+now+soon
	}
	return l
}

// Count adds to a worker's running attempts, until the next renewal counts them all.
func (s *Service) Count(worker string, attempts int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.loads[worker]
	l.Running += attempts
	s.loads[worker] = l
}

// Claiming returns the workers that claims have lately come here for.
func (s *Service) Claiming() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.active))
}

// Capabilities returns those that claims have lately come here for.
func (s *Service) Capabilities() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, registrations := range s.active {
		for _, r := range registrations {
			names = append(names, r.worker.Capabilities...)
		}
	}
	return sortedSet(names)
}
