package limit

import (
	"slices"
	"sync"
	"time"
)

// A Lobby has the polls that wait at this node for attempts, of type A, on the same terms. Their room is
// a pull worker's capacity. The worker's slots only mete out starts, and each is free again once its attempt has started.
//
// Room is reserved before tickets are claimed, and a poll stays until the reservations can do
// without it. So nothing starts except into a waiting poll, unless that poll is cut.
type Lobby[A any] struct {
	slots *Slots

	mu sync.Mutex
	// Reservations may count on the polls that are waiting, whose room is open.
	// Those that are leaving have an attempt or are out of time, and only serve reservations that have been made.
	waiting, leaving []*Poll[A]
	open, reserved   int
	// returning is the room that the last poll left unused, and is expected back with until returnsBy.
	returning int
	returnsBy time.Time
}

// A Poll is a pull worker's request for attempts.
type Poll[A any] struct {
	// Instance names the worker's process that it is from, if that has said.
	Instance string

	lobby *Lobby[A]
	// room is how many more it takes, and starting how many of its seats are taken by jobs that have yet to start.
	room, starting int
	left, cut      bool
	hasSuspect     bool
	attempts       []A
	done           chan struct{}
}

// returnsWithin is how soon a worker that has room to spare is taken to poll again.
const returnsWithin = 250 * time.Millisecond

// NewLobby returns an empty lobby of the worker that has the slots.
func NewLobby[A any](slots *Slots) *Lobby[A] { return &Lobby[A]{slots: slots} }

// Join adds a poll for up to room attempts, which must end with [Poll.Drop].
func (l *Lobby[A]) Join(room int, instance string) *Poll[A] {
	l.mu.Lock()
	p := &Poll[A]{Instance: instance, lobby: l, room: room, done: make(chan struct{})}
	l.waiting, l.open, l.returning = append(l.waiting, p), l.open+room, 0
	l.mu.Unlock()
	l.slots.wake()
	return p
}

// Room returns how many attempts the polls would take now, and how many more are expected in a moment.
func (l *Lobby[A]) Room() (now, soon int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.returnsBy) {
		soon = l.returning
	}
	return l.open + l.leavingRoom(), soon
}

func (l *Lobby[A]) leavingRoom() (room int) {
	for _, p := range l.leaving {
		room += p.room
	}
	return room
}

// Reserve holds a seat and a slot for up to most jobs that are yet to be claimed.
func (l *Lobby[A]) Reserve(most int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.slots.ReserveRouted(max(0, min(most, l.open-l.reserved)))
	l.reserved += n
	return n
}

// GiveBack returns what was reserved for jobs that did not come.
func (l *Lobby[A]) GiveBack(unused int) {
	if unused == 0 {
		return
	}
	l.mu.Lock()
	l.reserved -= unused
	l.dismiss()
	l.mu.Unlock()
	l.slots.GiveBack(unused)
	l.slots.wake()
}

// Seat gives a job that holds a slot a place in a poll, which must then be told by [Poll.Fill] or [Poll.Vacate].
// It uses up a reservation if the caller has one. If there is no room, it frees the slot and returns nil.
func (l *Lobby[A]) Seat(reserved bool) *Poll[A] {
	p := l.seat(reserved)
	if p == nil {
		l.slots.Decided(false)
	}
	return p
}

func (l *Lobby[A]) seat(reserved bool) *Poll[A] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if reserved {
		l.reserved--
	} else if l.open+l.leavingRoom() <= l.reserved {
		return nil
	}
	if len(l.leaving) == 0 {
		if len(l.waiting) == 0 {
			return nil
		}
		l.beginToLeave(l.waiting[0])
	}
	return l.sit(l.leaving[0])
}

// sit takes a seat in a poll that is leaving.
func (l *Lobby[A]) sit(p *Poll[A]) *Poll[A] {
	p.room, p.starting = p.room-1, p.starting+1
	if p.room == 0 {
		i := slices.Index(l.leaving, p)
		l.leaving, p.left = slices.Delete(l.leaving, i, i+1), true
	}
	return p
}

// SeatSuspect is Seat for a job that may not share a poll with another of its kind. It also returns how many polls there were.
func (l *Lobby[A]) SeatSuspect(reserved bool) (p *Poll[A], polls int) {
	l.mu.Lock()
	if reserved {
		l.reserved--
	}
	all := slices.Concat(l.leaving, l.waiting)
	if i := slices.IndexFunc(all, func(p *Poll[A]) bool { return !p.hasSuspect }); i >= 0 && (reserved || l.open+l.leavingRoom() > l.reserved) {
		l.beginToLeave(all[i])
		p, all[i].hasSuspect = l.sit(all[i]), true
	} else {
		l.dismiss()
	}
	l.mu.Unlock()
	if p == nil {
		l.slots.Decided(false)
	}
	return p, len(all)
}

// Fill gives a seat its attempt, and frees its slot. It reports false if the poll has been cut.
func (p *Poll[A]) Fill(attempt A) bool { return p.decided(attempt) }

// Vacate gives up a seat and its slot.
func (p *Poll[A]) Vacate() { p.decided() }

func (p *Poll[A]) decided(started ...A) (taken bool) {
	l := p.lobby
	l.slots.Decided(false)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !p.cut {
		p.attempts = append(p.attempts, started...)
	}
	if p.starting--; p.starting == 0 && p.left {
		close(p.done)
	}
	l.dismiss()
	return !p.cut
}

// Done is closed once the poll has left and nothing is starting for it.
func (p *Poll[A]) Done() <-chan struct{} { return p.done }

// Leave has the poll end as soon as no reservation needs it.
func (p *Poll[A]) Leave() {
	l := p.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	l.beginToLeave(p)
	l.dismiss()
}

// Drop removes the poll, cutting it if it is not done, and returns the attempts that it was given.
func (p *Poll[A]) Drop() []A {
	l := p.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	l.beginToLeave(p)
	l.leaving, p.cut = slices.DeleteFunc(l.leaving, func(other *Poll[A]) bool { return other == p }), true
	return p.attempts
}

func (l *Lobby[A]) beginToLeave(p *Poll[A]) {
	if i := slices.Index(l.waiting, p); i >= 0 {
		l.waiting, l.leaving, l.open = slices.Delete(l.waiting, i, i+1), append(l.leaving, p), l.open-p.room
	}
}

// dismiss lets the leaving polls go, unless the reservations need them.
func (l *Lobby[A]) dismiss() {
	if l.reserved > l.open {
		return
	}
	for _, p := range l.leaving {
		l.returning, l.returnsBy = p.room, time.Now().Add(returnsWithin)
		if p.left = true; p.starting == 0 {
			close(p.done)
		}
	}
	l.leaving = nil
}
