package health

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/outcome"
)

// A worker that answers some attempts and refuses those beside them is full, and not down. Such
// a miss is shed: it does not count towards the breaker, and many of them narrow the worker's window on this node.

const (
	// A miss adds missCost to the debt, and an answer pays off one. Misses narrow the window only
	// past forgiven, so a worker that refuses a few jobs at any load keeps all of its slots.
	missCost, forgiven = 4, 16
	// calmRounds is how many windows of answers follow a narrowing before the window widens. Each later step takes one.
	calmRounds = 4
	// widenEvery stands in for the answers of a worker that is slow or idle.
	widenEvery = 2 * time.Second
	// A miss waits to see what becomes of the attempts beside it for twice as long as an answer takes, within these.
	shortestHold, longestHold = time.Second, 15 * time.Second
	// firstGuess is how long an answer is supposed to take, until there has been one.
	firstGuess = 1500 * time.Millisecond
	// justNow is how lately an answer shows by itself that a miss was shed. It is also
	// the pace of a node that gets none of a full worker, so that other nodes' answers come between its misses.
	justNow = 200 * time.Millisecond
)

// window is how many attempts a worker takes at once from this node.
type window struct {
	gate    Gate
	running atomic.Int32
	// took is how long the latest answer took, and answeredAt when it came, since epoch.
	took, answeredAt atomic.Int64
	// wary is false while there is no debt, no size and no held miss. An answer then takes no lock.
	wary atomic.Bool

	mu sync.Mutex
	// size is zero unless it has been narrowed. It widens by step after another due answers, or by the timer.
	size, step, due int
	timer           *time.Timer
	debt            int
	held            *hold
}

var epoch = time.Now()

// A hold is shared by the misses that wait to see whether the worker is full or down.
type hold struct {
	over chan struct{}
	full bool
}

// shedError is a miss of a worker that was full. Pressed says that its window had been narrowed, so that the job is not to blame.
type shedError struct {
	error
	pressed bool
}

func (e shedError) Unwrap() error { return e.error }

// Enter notes that an attempt begins on this node. It must end with Leave.
func (w *Worker) Enter() { w.window.running.Add(1) }

// Leave notes how an attempt ended, before its slot is freed, and returns the error to settle.
// It holds a miss for as long as the attempts beside it may yet show that the worker is only full.
func (w *Worker) Leave(s Sign, wait time.Duration) error {
	win, class := &w.window, outcome.ClassOf(s.Err)
	win.running.Add(-1)
	refused := class == outcome.ClassUnavailable || class == outcome.ClassThrottled
	if !refused || wait == 0 || w.state().Open || !w.mayBeFull(s) {
		win.ended(s.Began, s.Kind != outcome.KindExpired && !IsMiss(s.Err))
		return s.Err
	}
	held, patience, pressed := win.missed()
	full := time.Duration(win.answeredAt.Load()) > max(s.Began.Sub(epoch), time.Since(epoch)-justNow)
	if !full && held != nil {
		select {
		case <-held.over:
			full = held.full
		case <-time.After(patience):
		case <-w.board.config.Draining:
		}
	}
	if full {
		return shedError{s.Err, pressed || win.narrowed()}
	}
	return s.Err
}

// mayBeFull reports whether a refusal could be for want of room, and not for its tenant's sake. Where there are
// others, that is never so of a quota, and of a run of refusals only if this tenant is answered beside them.
func (w *Worker) mayBeFull(s Sign) bool {
	if !w.record.shared(s.Tenant) {
		return !w.state().Held[s.Tenant]
	} else if outcome.ClassOf(s.Err) == outcome.ClassThrottled {
		return false
	} else if w.record.refused(s.Tenant) {
		return true
	}
	answered := func() bool { return w.record.answerTo(s.Tenant).Ended.After(s.Began) }
	w.await(w.window.patience(), func() bool { return answered() || w.window.running.Load() == 0 || w.state().Held[s.Tenant] })
	w.await(justNow, answered) // An answer is heard only once it has been recorded.
	return answered()
}

func asShed(err error) (shedError, bool) { return errors.AsType[shedError](err) }

// ended takes in an attempt that was not refused.
func (w *window) ended(began time.Time, answered bool) {
	if answered {
		now := time.Since(epoch)
		w.answeredAt.Store(int64(now))
		w.took.Store(int64(now - began.Sub(epoch)))
	}
	if !w.wary.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if answered || w.running.Load() == 0 {
		w.release(answered)
	}
	if answered {
		w.debt = max(0, w.debt-1)
		if w.due--; w.due <= 0 {
			w.widen()
		}
	}
	w.wary.Store(w.debt > 0 || w.size > 0 || w.held != nil)
}

// missed takes in a refusal. It returns the hold that it may wait for, if any, and whether the window is narrowed.
func (w *window) missed() (_ *hold, patience time.Duration, narrowed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wary.Store(true)
	others := int(w.running.Load())
	if others == 0 && (w.held != nil || w.size == 0) {
		w.release(false)
		return nil, 0, w.size > 0
	}
	if w.debt < forgiven {
		w.debt += missCost
	} else {
		// Each refusal takes its own slot away. A window that was far from full first comes down to twice what was in use.
		size := 2 * others
		if w.size > 0 {
			size = max(1, others, min(size, w.size-1))
		}
		w.resize(size, 1, calmRounds*size)
	}
	if others == 0 {
		return &hold{}, justNow, true
	} else if w.held == nil {
		w.held = &hold{over: make(chan struct{})}
	}
	return w.held, w.patience(), w.size > 0
}

// patience is how long a miss waits to see what becomes of the attempts beside it.
func (w *window) patience() time.Duration {
	took := cmp.Or(time.Duration(w.took.Load()), firstGuess)
	return min(max(2*took, shortestHold), longestHold)
}

// release ends the hold, if there is one. Like widen and resize, it needs mu.
func (w *window) release(full bool) {
	if w.held != nil {
		w.held.full = full
		close(w.held.over)
		w.held = nil
	}
}

// widen takes a step that is twice the last. After enough of them with no narrowing, the worker is not full.
func (w *window) widen() {
	if w.size > 0 && w.step > max(64, w.size/4) {
		w.resize(0, 0, 0)
	} else if w.size > 0 {
		w.resize(w.size+w.step, 2*w.step, w.size+w.step)
	}
}

func (w *window) resize(size, step, due int) {
	if w.size, w.step, w.due = size, step, due; w.timer != nil {
		w.timer.Stop()
	}
	if size == 0 {
		w.gate.Narrow(limit.Unbounded)
		return
	}
	w.gate.Narrow(size)
	w.timer = time.AfterFunc(widenEvery, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.held != nil {
			w.resize(w.size, 1, w.due) // The worker has not answered since it refused, so this only looks for room.
		}
		w.widen()
	})
}

func (w *window) narrowed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size > 0
}

// reset forgets what an outage has made of the window.
func (w *window) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.debt = 0; w.size > 0 {
		w.resize(0, 0, 0)
	}
}
