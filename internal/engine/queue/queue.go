// Package queue claims tickets, and has River's client run each on a goroutine.
//
// The claim is Sluice's own, since it begins at a cursor, spans queues and starts attempts.
// River completes nothing, because a ticket is spent by a fenced transition; it rescues
// nothing, because leases do; and it elects no leader. The package knows nothing of
// workers, backends or what they accept.
package queue

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

// Work takes a claimed ticket through its step. Its context ends when the ticket is given up.
type Work func(ctx context.Context)

// Source is a queue that a node claims from.
type Source struct {
	// Size is how many of its tickets may be at work.
	Size int
	// Admit is called for each claimed ticket, in the queue's order. It must not block.
	Admit func(*store.Ticket) Work
	// Slots, if set, returns what bounds the next claim. Sources that return the same are claimed from together.
	Slots func() Slots
	// Quiet says that it is one of many that are nearly always empty. Its cursors are listed only for a while after it is woken.
	Quiet bool
}

// Slots hold room for a claim's tickets before they are claimed.
type Slots interface {
	// Reserve returns how many tickets to claim from the queues, up to limit, and which of them may start in the claim.
	Reserve(queues []string, limit int) (int, *store.Starter)
	// Return gives back the room that a claim's tickets do not need.
	Return(reserved int, tickets []*store.Ticket)
}

// Config configures a [Client].
type Config struct {
	Store   *store.Store
	Sources map[string]Source
	// Size is how many tickets may be at work in all, at least.
	Size int
	// Process returns the id that claims are made under. None are made under [store.NoProcess].
	Process func() int32
	Logger  *slog.Logger
}

// Client claims tickets from its sources.
type Client struct {
	config Config
	runner *runner
	// addedTask is told how claims go for the sources that come and go.
	addedTask *loop.Task
	// look has the due sources looked at. Blocked says that one of them waits for room.
	look    loop.Signal
	blocked atomic.Bool
	close   context.CancelFunc
	claimer sync.WaitGroup

	mu sync.Mutex
	// sources are by the name of their queue.
	sources map[string][]*source
	// searched has those whose cursors are listed.
	searched map[*source]bool
	// due has the sources that may have a ticket due, and claims those under way.
	due     map[*source]bool
	claims  map[*claim]bool
	working map[int64]*step
	// reserved is how many tickets the claims under way may bring.
	reserved        int
	stopped, closed bool
	idle            sync.WaitGroup
}

// step is a ticket at work.
type step struct {
	ticket *store.Ticket
	source *source
	work   Work
	// ctx is made at the claim, so that it can be ended before River runs the step.
	ctx    context.Context
	cancel context.CancelFunc
	since  time.Time
	row    rivertype.JobRow
}

// New returns a client that has not begun to claim.
func New(config Config) (_ *Client, err error) {
	c := &Client{
		config: config, sources: map[string][]*source{}, look: loop.NewSignal(), addedTask: config.Store.Stalls.Occasional("claiming work"),
		searched: map[*source]bool{}, due: map[*source]bool{}, claims: map[*claim]bool{}, working: map[int64]*step{},
	}
	for name, s := range config.Sources {
		c.add(name, s, config.Store.Stalls.Occasional("claiming work"))
	}
	c.runner, err = newRunner(config.Store.ClaimPool, config.Size, c.work)
	return c, err
}

// Start begins to claim from the queues that are woken, and goes on after ctx ends.
func (c *Client) Start(ctx context.Context) error {
	// A node that is refused a connection for claims ends here, and does not seem to run.
	if err := store.Patiently(ctx, c.config.Store.ClaimPool.Ping); err != nil {
		return fmt.Errorf("connecting for claims: %w", err)
	}
	ctx = context.WithoutCancel(ctx)
	if err := c.runner.river.Start(ctx); err != nil {
		return fmt.Errorf("starting River: %w", err)
	}
	ctx, c.close = context.WithCancel(ctx)
	c.claimer.Go(func() { c.claimWhenDue(ctx) })
	return nil
}

// admit enters a ticket among those at work, with c.mu held. It refuses one that is there
// already, which can be claimed again if the database lost the first claim.
func (c *Client) admit(from *source, t *store.Ticket, now time.Time) *step {
	if c.closed || c.working[t.ID] != nil {
		return nil
	}
	s := &step{ticket: t, source: from, since: now}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	c.working[t.ID] = s
	from.working++
	c.idle.Add(1)
	return s
}

func (c *Client) work(ticket int64) {
	c.mu.Lock()
	s := c.working[ticket]
	c.mu.Unlock()
	defer func() {
		// River would swallow it. The sweep for lost claims takes the ticket back.
		if p := recover(); p != nil {
			c.config.Logger.Error("a step panicked", "ticket", ticket, "panic", p)
		}
		c.end(s)
	}()
	s.work(s.ctx)
}

func (c *Client) end(s *step) {
	s.cancel()
	c.mu.Lock()
	delete(c.working, s.ticket.ID)
	s.source.working--
	c.mu.Unlock()
	c.idle.Done()
	c.Freed()
}

// Working returns the tickets that have been at work for at least a given time.
func (c *Client) Working(atLeast time.Duration) []*store.Ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	var tickets []*store.Ticket
	now := time.Now()
	for _, s := range c.working {
		if now.Sub(s.since) >= atLeast {
			tickets = append(tickets, s.ticket)
		}
	}
	return tickets
}

// GiveUp ends the contexts of the given tickets.
func (c *Client) GiveUp(ids []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		if s := c.working[id]; s != nil {
			s.cancel()
		}
	}
}

// StopClaiming begins no more claims. The channel closes when those under way, and all tickets at work, are done.
func (c *Client) StopClaiming() <-chan struct{} {
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	done := make(chan struct{})
	go func() {
		c.idle.Wait()
		close(done)
	}()
	return done
}

// Close gives up the claims under way, stops River, and waits for it until ctx ends.
func (c *Client) Close(ctx context.Context) {
	c.mu.Lock()
	c.stopped, c.closed = true, true
	c.mu.Unlock()
	c.close()
	c.claimer.Wait()
	for _, s := range c.runner.stop(ctx) {
		c.end(s)
	}
}
