// Package queue claims tickets with River and runs each on a goroutine.
//
// River fetches and fans out, and does no more. It completes nothing, because a
// ticket is deleted by the transition that spends it; it rescues nothing,
// because leases do; and it elects no leader. The package knows nothing of
// workers, backends or what they accept.
package queue

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/sluice/sluice/internal/store"
)

// Work takes a claimed ticket through its step. Its context ends when the ticket is given up.
type Work func(ctx context.Context)

// Source is a queue that a node claims from.
type Source struct {
	// Size is how many of its tickets may be at work.
	Size int
	// Admit is called for each claimed ticket, in the queue's order. It must not block.
	Admit func(*store.Ticket) Work
	// Gate, if set, bounds each claim.
	Gate Gate
}

// Gate holds room for a claim's tickets before they are claimed.
type Gate interface {
	// Reserve returns how many tickets to claim, up to limit.
	Reserve(limit int) int
	// Return gives back the room that a claim did not fill.
	Return(unused int)
}

// Config configures a [Client].
type Config struct {
	Pool    *pgxpool.Pool
	Sources map[string]Source
	// Process returns the id that claims are made under. None are made under [store.NoProcess].
	Process func() int32
	Logger  *slog.Logger
}

// Client claims tickets from its sources.
type Client struct {
	config Config
	river  *river.Client[pgx.Tx]
	waker  *waker

	mu      sync.Mutex
	working map[int64]*claim
	stopped bool
	idle    sync.WaitGroup
}

type claim struct {
	work   Work
	ctx    context.Context //nolint:containedctx // It is made at the claim, so that it can be ended before River runs it.
	cancel context.CancelFunc
	since  time.Time
}

// New returns a client that has not begun to claim.
func New(config Config) (*Client, error) {
	c := &Client{config: config, waker: newWaker(), working: map[int64]*claim{}}
	queues := map[string]river.QueueConfig{}
	for name, source := range config.Sources {
		queues[name] = river.QueueConfig{MaxWorkers: min(source.Size, river.QueueNumWorkersMax)}
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(c.work))

	var err error
	c.river, err = river.NewClient(&driver{Driver: riverpgxv5.New(config.Pool), client: c}, &river.Config{
		Schema:                 "sluice",
		Queues:                 queues,
		Workers:                workers,
		FetchCooldown:          river.FetchCooldownMin,
		FetchPollInterval:      time.Minute,
		JobTimeout:             -1,
		LeaderElectionDisabled: true,
		// A claim that fails is made again at the next pulse, which reports the outage once.
		Logger: slog.New(slog.DiscardHandler),
	})
	return c, err
}

// Start begins to claim, and goes on after ctx ends.
func (c *Client) Start(ctx context.Context) error {
	if err := c.river.Start(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("starting River: %w", err)
	}
	return nil
}

// ticketArgs is the one kind of River job. Its fields are decoded at the claim, so River is given none.
type ticketArgs struct{}

func (ticketArgs) Kind() string { return "ticket" }

// admit enters a ticket among those at work. It refuses one that is there
// already, which can be claimed again if the database lost the first claim.
func (c *Client) admit(source Source, t *store.Ticket) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped || c.working[t.ID] != nil {
		return false
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.working[t.ID] = &claim{source.Admit(t), ctx, cancel, time.Now()}
	c.idle.Add(1)
	return true
}

func (c *Client) work(_ context.Context, job *river.Job[ticketArgs]) error {
	c.mu.Lock()
	claim := c.working[job.ID]
	c.mu.Unlock()
	defer func() {
		// River would swallow it. The sweep for lost claims takes the ticket back.
		if p := recover(); p != nil {
			c.config.Logger.Error("a step panicked", "ticket", job.ID, "panic", p)
		}
		claim.cancel()
		c.mu.Lock()
		delete(c.working, job.ID)
		c.mu.Unlock()
		c.idle.Done()
	}()
	claim.work(claim.ctx)
	return nil
}

// Wake has the named queue claimed from, if it is a source.
func (c *Client) Wake(queue string) {
	if _, ok := c.config.Sources[queue]; ok {
		c.waker.wake(queue)
	}
}

// Working returns the tickets that have been at work for at least a given time.
func (c *Client) Working(atLeast time.Duration) []int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	var ids []int64
	now := time.Now()
	for id, claim := range c.working {
		if now.Sub(claim.since) >= atLeast {
			ids = append(ids, id)
		}
	}
	return ids
}

// GiveUp ends the contexts of the given tickets.
func (c *Client) GiveUp(ids []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		if claim := c.working[id]; claim != nil {
			claim.cancel()
		}
	}
}

// StopClaiming admits no more tickets. The channel closes when those at work are done.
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

// Close stops River, and waits for it until ctx ends.
func (c *Client) Close(ctx context.Context) { _ = c.river.StopAndCancel(ctx) }
