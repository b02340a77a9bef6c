package dispatch

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
)

// What is answered to a pull worker's result that did not count.
var (
	// ErrNotPulled says that the token is not that of an attempt which a pull worker has now.
	ErrNotPulled = errors.New("no pull worker has the attempt")
	// ErrTooLate says that the attempt ended before its result.
	ErrTooLate = errors.New("the attempt is over")

	errUnrecorded = errors.New("the result could not be recorded")
)

// Result settles a pull worker's attempt as that of any other worker, and returns once that has committed.
// If ctx ends first, it may still commit.
func (p *Pull) Result(ctx context.Context, token string, report outcome.Record) error {
	a, err := p.find(ctx, token, true)
	if err != nil {
		return err
	}
	d := p.node
	if w := p.worker(a.Worker); w != nil {
		w.running.Add(-1)
	}
	overdue := !time.Now().Before(a.task.Deadline)
	settled := make(chan store.Status, 1)
	go func() {
		r := d.reported(d.recording, a, &report)
		if r.reported = false; overdue {
			d.superseded(a, r, store.Stale) // The sweep has it expire.
			settled <- store.Stale
			return
		}
		settled <- d.settle(d.recording, a, r)
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case status := <-settled:
		if status == "" {
			return errUnrecorded
		} else if status != store.Done {
			return ErrTooLate
		}
		return nil
	}
}

// HandBack interrupts a pull worker's attempt at no cost to its job.
func (p *Pull) HandBack(ctx context.Context, token string) error {
	a, err := p.find(ctx, token, false)
	if err != nil {
		return err
	}
	return p.node.store.HandBack(ctx, []int64{a.ticket.ID}, "its worker handed it back")
}

// find returns the attempt that a token is for. One that is found from memory may be over, which its ticket will show.
func (p *Pull) find(ctx context.Context, token string, fromMemory bool) (*attempt, error) {
	if !p.working() || p.node.recording.Err() != nil {
		return nil, ErrNotWorking
	}
	if a := p.recent.take(token); a != nil && fromMemory {
		return a, nil
	}
	job, ok := jobOf(token)
	if !ok || len(p.all()) == 0 {
		return nil, ErrNotPulled
	}
	pulled, err := p.node.store.LoadPulled(ctx, job)
	if err != nil {
		return nil, err
	} else if pulled == nil {
		return nil, ErrNotPulled
	}
	if a := p.node.newAttempt(&pulled.Ticket, &pulled.Attempt, pulled.Elapsed); a.HasToken(token) {
		return a, nil
	}
	return nil, ErrNotPulled
}

func jobOf(token string) (int64, bool) {
	id, _, _ := strings.Cut(strings.TrimPrefix(token, "attempt."), ".")
	job, err := strconv.ParseInt(id, 10, 64)
	return job, err == nil
}

// recentAttempts are those that this node has handed out in the last second or two, by job.
// The result of a quick one that comes back here needs no read.
type recentAttempts struct {
	mu         sync.Mutex
	young, old map[int64]*attempt
	agedAt     time.Time
}

func (r *recentAttempts) add(a *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.young == nil {
		r.young = map[int64]*attempt{}
	}
	r.young[a.Job] = a
}

func (r *recentAttempts) take(token string) *attempt {
	job, _ := jobOf(token)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, attempts := range [...]map[int64]*attempt{r.young, r.old} {
		if a := attempts[job]; a != nil && a.HasToken(token) {
			delete(attempts, job)
			return a
		}
	}
	return nil
}

func (r *recentAttempts) age() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.agedAt) >= time.Second {
		r.young, r.old, r.agedAt = nil, r.young, time.Now()
	}
}
