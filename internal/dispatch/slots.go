package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"
)

// patience is how long a routed job waits for a slot before it moves to its worker's
// queue. Waiting saves quick jobs a second ticket; the bound keeps routing from
// waiting behind slow ones.
const patience = 250 * time.Millisecond

// slots is a worker's one semaphore on this node. Jobs come to it in two ways: from
// the worker's own queue, which goes first, and straight from routing.
type slots struct {
	// wake has the worker's queue claimed from.
	wake func()

	mu   sync.Mutex
	free int
	// lines holds the routed jobs that wait, by priority.
	lines [4][]*turn
	// backlog says that the worker's queue may have tickets due.
	backlog bool
	// congested says that a job has waited in vain since that queue was last empty.
	congested bool
}

// turn is a routed job's place in line.
type turn struct {
	slots   *slots
	line    int
	granted chan struct{}
}

func newSlots(n int, wake func()) *slots { return &slots{free: n, wake: wake} }

// Reserve takes free slots for a claim from the worker's queue.
func (s *slots) Reserve(limit int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(limit, s.free)
	s.free -= n
	s.backlog = true
	return n
}

// Return gives back the slots that a claim did not fill, which shows that the queue is empty.
func (s *slots) Return(unused int) {
	if unused == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free += unused
	s.backlog, s.congested = false, false
	s.grant()
}

func (s *slots) release() {
	s.mu.Lock()
	s.free++
	claim := s.backlog && s.free == 1
	s.grant()
	s.mu.Unlock()
	if claim {
		s.wake()
	}
}

// join puts a routed job in line, or returns nil if it should not wait.
func (s *slots) join(priority int) *turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.congested && (s.backlog || s.free == 0) {
		return nil
	}
	t := &turn{slots: s, line: min(max(priority, 1), len(s.lines)) - 1, granted: make(chan struct{})}
	s.lines[t.line] = append(s.lines[t.line], t)
	s.grant()
	return t
}

func (s *slots) grant() {
	for i := 0; i < len(s.lines) && !s.backlog; i++ {
		for ; s.free > 0 && len(s.lines[i]) > 0; s.free-- {
			close(s.lines[i][0].granted)
			s.lines[i] = s.lines[i][1:]
		}
	}
}

// wait reports whether the job got a slot, which it must then release. A nil turn gets none.
func (t *turn) wait(ctx context.Context, draining <-chan struct{}) bool {
	if t == nil {
		return false
	}
	select {
	case <-t.granted:
		return true
	default:
	}
	select {
	case <-t.granted:
		return true
	case <-time.After(patience):
	case <-draining:
	case <-ctx.Done():
	}

	s := t.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	place := slices.Index(s.lines[t.line], t)
	if place < 0 {
		return true
	}
	s.lines[t.line] = slices.Delete(s.lines[t.line], place, place+1)
	s.congested = true
	return false
}
