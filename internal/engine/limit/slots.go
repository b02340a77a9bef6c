// Package limit counts a worker's capacity on one node: its [Slots], and for a pull worker the polls that wait in a [Lobby].
//
// Capacity is reserved before tickets are claimed, so that a node takes no job that it cannot start. Limits that
// hold over the cluster are the database's to enforce. The counts here only save a node from claiming in vain.
package limit

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// patience is how long a routed job waits for a slot before it moves to its worker's
// queue. Waiting saves quick jobs a second ticket; the bound keeps routing from
// waiting behind slow ones.
const patience = 250 * time.Millisecond

// Unbounded is more than any worker's slots, and leaves room to add to.
const Unbounded = math.MaxInt32 / 2

// noAllowance is never used up, however many attempts start.
const noAllowance = math.MaxInt

// Slots is a worker's one semaphore on this node. Jobs come to it in two ways: from
// the worker's own queue, which goes first, and straight from routing.
type Slots struct {
	// wake says that a slot has come free.
	wake func()

	mu sync.Mutex
	// Of size slots, used are taken. After an outage no more than ceiling may be.
	size, used, ceiling int
	// window is another ceiling, for a worker that sheds load.
	window int
	// These count for ever: the slots taken, those whose start the database has decided on, and
	// how many may be taken by the last word on the worker's limit and breaker.
	taken, settled, allowed int
	// lines holds the routed jobs that wait, by priority.
	lines [4][]*Turn
	// movedAt is when a slot was last given back, or reserved for routed jobs.
	movedAt time.Time
	// backlog says that the worker's queue may have tickets due.
	backlog bool
	// congested says that a job has waited in vain since that queue was last empty.
	congested bool
}

// A Turn is a routed job's place in line.
type Turn struct {
	slots   *Slots
	line    int
	granted chan struct{}
}

// NewSlots returns n free slots. Wake is called when one comes free, and must not block.
func NewSlots(n int, wake func()) *Slots {
	return &Slots{size: n, ceiling: n, window: n, allowed: noAllowance, wake: wake}
}

func (s *Slots) free() int {
	return max(0, min(min(s.size, s.ceiling, s.window)-s.used, s.allowed-s.taken))
}

func (s *Slots) take(n int) { s.used, s.taken = s.used+n, s.taken+n }

// Mark returns how many starts are known to the database, for Allow.
func (s *Slots) Mark() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settled
}

// Allow lets room more attempts start than had at mark, and at most ceiling run at once.
func (s *Slots) Allow(mark, room, ceiling int) {
	allowed := noAllowance
	if room < Unbounded {
		allowed = mark + room
	}
	s.change(func() { s.allowed, s.ceiling = allowed, ceiling })
}

// Narrow lets at most size attempts run at once, whatever Allow says.
func (s *Slots) Narrow(size int) { s.change(func() { s.window = size }) }

// Decided says that the holder of a slot has started its attempt, and will release the slot, or else gives it back.
func (s *Slots) Decided(started bool) {
	s.change(func() {
		if s.settled++; !started {
			s.used--
		}
	})
}

// Usage is how a worker's slots stand.
type Usage struct {
	// Busy counts the jobs that have a slot or wait in line for one.
	Busy, Free int
	// Held says that the worker's limit, its window, or its return from an outage, lets no more start.
	Held bool
	// Backlog says that the worker's queue may have tickets due.
	Backlog bool
}

// Usage returns how the slots stand.
func (s *Slots) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := Usage{Busy: s.used, Free: s.free(), Held: s.free() == 0 && s.used < s.size, Backlog: s.backlog}
	for _, line := range s.lines {
		u.Busy += len(line)
	}
	return u
}

// Reserve takes free slots for a claim from the worker's queue.
func (s *Slots) Reserve(most int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(most, s.free())
	s.take(n)
	s.backlog = true
	return n
}

// Emptied gives back the slots that a claim from the worker's queue did not fill, which shows that the queue is empty.
func (s *Slots) Emptied(unused int) {
	if unused == 0 {
		return
	}
	s.mu.Lock()
	s.take(-unused)
	s.backlog, s.congested = false, false
	s.grant()
	s.mu.Unlock()
	s.wake()
}

// Flowing reports whether routed jobs are best left in their queues until they can start: a slot is free for them, or will
// be soon, by the time that attempts take. Otherwise they are claimed and moved, so that none for another worker waits behind them.
func (s *Slots) Flowing(attemptsTake time.Duration) bool {
	const soon = 100 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.free() > 0 && !s.backlog || attemptsTake < soon && time.Since(s.movedAt) < soon
}

// ReserveRouted takes free slots for routed jobs that are yet to be claimed.
func (s *Slots) ReserveRouted(most int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(most, s.free())
	if s.backlog || n == 0 {
		return 0
	}
	s.take(n)
	s.movedAt = time.Now()
	return n
}

// GiveBack returns reserved slots that no job needs.
func (s *Slots) GiveBack(unused int) { s.change(func() { s.take(-unused) }) }

// Release frees the slot of an attempt that has ended.
func (s *Slots) Release() { s.change(func() { s.used, s.movedAt = s.used-1, time.Now() }) }

// change applies a change, and passes on the slots that it frees.
func (s *Slots) change(apply func()) {
	s.mu.Lock()
	before := s.free()
	apply()
	s.grant()
	freed := s.free() > before
	s.mu.Unlock()
	if freed {
		s.wake()
	}
}

// TakeForProbe gives a routed job the one start that a probe is allowed, ahead of the worker's queue.
func (s *Slots) TakeForProbe() *Turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used >= s.size || s.taken >= s.allowed {
		return nil
	}
	s.take(1)
	t := &Turn{granted: make(chan struct{})}
	close(t.granted)
	return t
}

// Join puts a routed job in line, or returns nil if it should not wait.
func (s *Slots) Join(priority int) *Turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.congested && (s.backlog || s.free() == 0) {
		return nil
	}
	t := &Turn{slots: s, line: min(max(priority, 1), len(s.lines)) - 1, granted: make(chan struct{})}
	s.lines[t.line] = append(s.lines[t.line], t)
	s.grant()
	return t
}

func (s *Slots) grant() {
	for i := 0; i < len(s.lines) && !s.backlog; i++ {
		for ; s.free() > 0 && len(s.lines[i]) > 0; s.take(1) {
			close(s.lines[i][0].granted)
			s.lines[i] = s.lines[i][1:]
		}
	}
}

// Wait reports whether the job got a slot. A nil turn gets none.
func (t *Turn) Wait(ctx context.Context, draining <-chan struct{}) bool {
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
