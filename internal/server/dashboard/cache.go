package dashboard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

const (
	usualPatience = 100 * time.Millisecond
	// A figure is kept for restFactor times as long as it took to read, and at least
	// minKeep, so that it costs the database a twentieth of a core however many watch it.
	restFactor = 20
	minKeep    = time.Second

	readTimeout = 20 * time.Second
	maxEntries  = 100
)

// A reader runs the reads whose cost grows with the number of jobs, a few at a time.
type reader struct {
	pool   *pgxpool.Pool
	logger *slog.Logger
	slots  chan struct{}
	// patience is how long a page waits for its figures before it goes out without them.
	patience time.Duration
	// changes counts operators' actions, each of which outdates every figure.
	changes atomic.Int64
}

func newReader(pool *pgxpool.Pool, logger *slog.Logger) *reader {
	return &reader{pool: pool, logger: logger, slots: make(chan struct{}, max(1, pool.Config().MaxConns/2)), patience: usualPatience}
}

// run calls read in a read-only transaction, and returns how long it held its connection.
func (r *reader) run(read func(context.Context, pgx.Tx) error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	began := time.Now()
	// The server has its own timeout, since a pooler may not pass on that the client has left.
	const begin = `begin read only; set local jit = off; set local max_parallel_workers_per_gather = 0; set local statement_timeout = '21s'`
	err := pgx.BeginTxFunc(ctx, connect.To(r.pool), pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error { return read(ctx, tx) })
	return time.Since(began), err
}

// A figure is a cached value with what the page must say about it.
type figure[V any] struct {
	Value V
	freshness
}

type freshness struct {
	// Ready is false until a first read is complete. Until then, the value of a read in steps is what it has so far.
	Ready bool
	// Reading says that a newer value is on its way.
	Reading bool
	// Age is the time since the value was read.
	Age time.Duration
	// Problem says why the latest read gave no value.
	Problem string
}

// Old reports whether the figure is older than a page that refreshes itself would be.
func (f freshness) Old() bool { return f.Ready && f.Age > refreshEvery }

// refreshEvery is the period at which dashboard.js refreshes a page.
const refreshEvery = 3 * time.Second

// A cache keeps the latest value for each key, and reads anew in the background
// when someone asks for one that has expired. Nothing runs while nobody looks.
type cache[K comparable, V any] struct {
	reader *reader
	step   step[K, V]

	mu      sync.Mutex
	entries map[K]*entry[V]
}

// A step takes a read on from its value so far, which at first is zero, in a transaction of its own.
type step[K, V any] func(ctx context.Context, tx pgx.Tx, key K, soFar V) (value V, more bool, err error)

type entry[V any] struct {
	value           V
	problem         string
	readAt, askedAt time.Time
	expires         time.Time
	changes         int64
	slow            bool
	// done is not nil while a read is under way, and is closed when that ends.
	done chan struct{}
}

func newCacheInSteps[K comparable, V any](r *reader, s step[K, V]) *cache[K, V] {
	return &cache[K, V]{reader: r, step: s, entries: map[K]*entry[V]{}}
}

func newCache[K comparable, V any](r *reader, read func(context.Context, pgx.Tx, K) (V, error)) *cache[K, V] {
	return newCacheInSteps(r, func(ctx context.Context, tx pgx.Tx, key K, _ V) (V, bool, error) {
		value, err := read(ctx, tx, key)
		return value, false, err
	})
}

// request starts a read if one is due. The function that it returns gives the figure,
// no later than patience after the request, so a page requests all and then collects.
func (c *cache[K, V]) request(key K) func() figure[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	e := c.entry(key)
	e.askedAt = now
	if changes := c.reader.changes.Load(); e.done == nil && (now.After(e.expires) || e.changes != changes) {
		e.done, e.changes = make(chan struct{}), changes
		go c.renew(key, e)
	}
	done, wait := e.done, e.done != nil && !e.slow

	return func() figure[V] {
		if wait {
			select {
			case <-done:
			case <-time.After(time.Until(now.Add(c.reader.patience))):
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		return figure[V]{e.value, freshness{Ready: !e.readAt.IsZero(), Reading: e.done != nil, Age: time.Since(e.readAt), Problem: e.problem}}
	}
}

// entry finds or adds key's entry. In a full cache it replaces the one asked for longest ago.
func (c *cache[K, V]) entry(key K) *entry[V] {
	if e, ok := c.entries[key]; ok {
		return e
	}
	if len(c.entries) >= maxEntries {
		var idlest K
		earliest := time.Now()
		for k, e := range c.entries {
			if !e.askedAt.After(earliest) {
				idlest, earliest = k, e.askedAt
			}
		}
		delete(c.entries, idlest)
	}
	c.entries[key] = new(entry[V])
	return c.entries[key]
}

var errUnwatched = errors.New("nobody waits for the figure any more")

// read takes every step, and returns how long they held a connection.
func (c *cache[K, V]) read(key K, e *entry[V]) (value V, took time.Duration, err error) {
	for more := true; ; {
		spent, err := c.reader.run(func(ctx context.Context, tx pgx.Tx) (err error) {
			value, more, err = c.step(ctx, tx, key, value)
			return err
		})
		if took += spent; err != nil || !more {
			return value, took, err
		}
		c.mu.Lock()
		if e.readAt.IsZero() {
			e.value = value
		}
		watched := time.Since(e.askedAt) < readTimeout
		c.mu.Unlock()
		if !watched {
			return value, took, errUnwatched
		}
	}
}

func (c *cache[K, V]) renew(key K, e *entry[V]) {
	value, took, err := c.read(key, e)
	if err != nil && !errors.Is(err, errUnwatched) {
		c.reader.logger.Warn("the dashboard got no figure from the database", "error", err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	e.expires, e.slow = now.Add(max(minKeep, restFactor*took)), took > c.reader.patience
	switch {
	case err == nil:
		e.value, e.readAt, e.problem = value, now.Add(-took), ""
	case errors.Is(err, errUnwatched):
		took = 0
	case errors.Is(err, context.DeadlineExceeded):
		e.problem = fmt.Sprintf("The database took over %s. Ask for less, or run scheduler doctor.", duration(readTimeout))
	default:
		e.problem = "The database gave no answer. This node's log has the cause."
	}
	if err != nil {
		e.expires = now.Add(max(minKeep, took))
	}
	close(e.done)
	e.done = nil
}
