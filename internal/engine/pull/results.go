package pull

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
func (s *Service) Result(ctx context.Context, token string, report outcome.Record) error {
	h, err := s.find(ctx, token, true)
	if err != nil {
		return err
	}
	s.Count(h.Worker(), -1)
	settled := make(chan store.Status, 1)
	go func() { settled <- h.Settle(report) }()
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
func (s *Service) HandBack(ctx context.Context, token string) error {
	h, err := s.find(ctx, token, false)
	if err != nil {
		return err
	}
	return s.config.Store.HandBack(ctx, []int64{h.Ticket().ID}, "its worker handed it back")
}

// find returns the attempt that a token is for. One that is found from memory may be over, which its ticket will show.
func (s *Service) find(ctx context.Context, token string, fromMemory bool) (Handout, error) {
	if !s.working() || s.config.Recording.Err() != nil {
		return nil, ErrNotWorking
	}
	job, ok := jobOf(token)
	if h := s.recent.take(job, token); h != nil && fromMemory {
		return h, nil
	} else if !ok || !s.hasWorkers() {
		return nil, ErrNotPulled
	}
	pulled, err := s.config.Store.LoadPulled(ctx, job)
	if err != nil {
		return nil, err
	} else if pulled == nil {
		return nil, ErrNotPulled
	}
	if h := s.config.Node.Handout(pulled); h.HasToken(token) {
		return h, nil
	}
	return nil, ErrNotPulled
}

func jobOf(token string) (int64, bool) {
	id, _, _ := strings.Cut(strings.TrimPrefix(token, "attempt."), ".")
	job, err := strconv.ParseInt(id, 10, 64)
	return job, err == nil
}

// recentHandouts are those that this node has delivered in the last second or two, by job.
// The result of a quick one that comes back here needs no read.
type recentHandouts struct {
	mu         sync.Mutex
	young, old map[int64]Handout
	agedAt     time.Time
}

func (r *recentHandouts) add(h Handout) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.young == nil {
		r.young = map[int64]Handout{}
	}
	r.young[h.Ticket().Job] = h
}

func (r *recentHandouts) take(job int64, token string) Handout {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, handouts := range [...]map[int64]Handout{r.young, r.old} {
		if h := handouts[job]; h != nil && h.HasToken(token) {
			delete(handouts, job)
			return h
		}
	}
	return nil
}

func (r *recentHandouts) age() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.agedAt) >= time.Second {
		r.young, r.old, r.agedAt = nil, r.young, time.Now()
	}
}
