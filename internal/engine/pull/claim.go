package pull

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// Why a pull worker's claim is refused.
var (
	ErrNotWorking = errors.New("the node is starting or draining: try again, at any node")
	ErrConfigured = errors.New("the name is that of a worker in a node's config: choose another, or remove that worker and retire it")
	ErrTooMany    = errors.New("too many different pull workers are registered with this token, or in all: give a worker's instances one name and the same settings")
)

// A Claim is a pull worker's request for attempts.
type Claim struct {
	// Worker is valid, and has no function, mapping or concurrency.
	Worker          routing.Worker
	Max             int
	Wait, Heartbeat time.Duration
	Confinement     store.Confinement
	// Ahead is how many of Max the worker has no slot for yet. They are the last.
	Ahead int
	// Overrides are by capability.
	Overrides map[string]Override
	// Schedules are for the worker's own capabilities and tenants. They are checked only if the claim registers it.
	Schedules []schedule.Schedule
	// Caller stands for whoever claims. Each has its own share of the registrations.
	Caller string
	// Instance names the worker's process that claims, or is empty.
	Instance string
	// Stop, if set, cuts the wait short when it is closed.
	Stop <-chan struct{}
}

// An Override takes the place of the worker's timeout and retries, for one capability.
type Override struct {
	Timeout time.Duration
	Retry   outcome.Retry
}

// shortestWait is long enough for the jobs that are already due to reach a claim that would not wait at all.
const shortestWait = 250 * time.Millisecond

// Claim waits for attempts, each of which is then to be delivered. If ctx ends first, it hands back any that had started.
func (s *Service) Claim(ctx context.Context, c Claim) (given []Handout, err error) {
	if !s.working() || s.isDraining() {
		return nil, ErrNotWorking
	}
	r := s.enter(c)
	defer s.exit(r)
	if err := s.register(ctx, r); err != nil {
		return nil, err
	}
	exit := s.instances.enter(c)
	defer func() { exit(given) }()
	if c.Wait < time.Second {
		r.supply.Load().Sources.Wake()
	}
	for until := time.Now().Add(max(c.Wait, shortestWait)); ; {
		handouts, over := s.poll(ctx, r, c, until)
		if ctx.Err() != nil {
			s.Undelivered(handouts...)
			return nil, ctx.Err()
		} else if over || len(handouts) > 0 {
			slices.SortFunc(handouts, func(a, b Handout) int { return a.Ticket().Compare(b.Ticket()) })
			return s.noteAhead(ctx, handouts, c.Max-c.Ahead), nil
		}
		if err := s.register(ctx, r); err != nil {
			return nil, err
		}
	}
}

// noteAhead returns the handouts to deliver. Those beyond the worker's free slots are noted, or else handed back.
func (s *Service) noteAhead(ctx context.Context, handouts []Handout, free int) []Handout {
	if len(handouts) <= free || s.config.Store.NoteAhead(ctx, ticketsOf(handouts[free:])) == nil {
		return handouts
	}
	s.Undelivered(handouts[free:]...)
	return handouts[:free]
}

func (s *Service) isDraining() bool {
	select {
	case <-s.config.Draining:
		return true
	default:
		return false
	}
}

// poll waits in the lobby. Unless it is over, one that returns nothing is to be made again.
func (s *Service) poll(ctx context.Context, r *registration, c Claim, until time.Time) (handouts []Handout, over bool) {
	s.mu.Lock()
	lost := r.lost
	s.mu.Unlock()
	p := r.supply.Load().Lobby.Join(c.Max, c.Instance)

	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-p.Done():
		over = !time.Now().Before(until)
	case <-lost:
	case <-ctx.Done():
	case <-timer.C:
		over = true
	case <-c.Stop:
		over = true
	case <-s.config.Draining:
		over = true
	}
	p.Leave()
	select {
	case <-p.Done():
	case <-ctx.Done():
	case <-s.config.Recording.Done():
		over = true
	}
	return p.Drop(), over
}

// Deliver calls send for a handout, unless that cannot be done in full or in time.
func (s *Service) Deliver(ctx context.Context, h Handout, heartbeat time.Duration, send Send) error {
	s.recent.add(h)
	handBack, err := h.Deliver(ctx, heartbeat, send)
	if handBack {
		s.Undelivered(h)
	}
	return err
}

// Undelivered hands back attempts that did not reach their worker.
func (s *Service) Undelivered(handouts ...Handout) { s.Unseated(ticketsOf(handouts)...) }

func ticketsOf(handouts []Handout) []int64 {
	tickets := make([]int64, len(handouts))
	for i, h := range handouts {
		tickets[i] = h.Ticket().ID
	}
	return tickets
}

// Unseated hands back the attempts that started for a poll which is gone. Should that fail, their silence does it.
func (s *Service) Unseated(tickets ...int64) {
	if len(tickets) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.config.Recording, store.CallTimeout)
	defer cancel()
	if err := s.config.Store.HandBack(ctx, tickets, "the claim that it started for was cut"); err != nil {
		s.config.Logger.Warn("attempts that reached no worker run again only after their heartbeat", "attempts", len(tickets), "error", err)
	}
}
