// Package store is a node's way to the database. Each method calls one of the
// transitions that the migrations define, on a private pool and under a deadline
// of its own, so that neither a busy application nor a silent connection can
// keep a node from settling.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/plumbing/connect"
)

const (
	// CallTimeout bounds an ordinary call, from the client's side.
	CallTimeout = 5 * time.Second
	// sweepTimeout bounds a call that may read a whole backlog.
	sweepTimeout = 30 * time.Second
	// FewestConnections is one each for transitions, claims, the lease and notifications.
	FewestConnections = 4
	// MostConnections is as many as a store has use for.
	MostConnections = 13
)

// Config says how a node reaches the database.
type Config struct {
	// Base gives the address, the credentials and the connection hooks.
	Base *pgxpool.Config
	// Node names the node in events.
	Node string
	// MaxConnections is at least FewestConnections, or zero for MostConnections.
	MaxConnections int
	// Pooler says that connections go through a pooler in transaction mode, whether or not it shows.
	Pooler bool
	// ListenURL is a direct address for notifications, if Base is not one.
	ListenURL string
	// Stalls, if set, hears of what keeps failing.
	Stalls *loop.Stalls
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store is safe for concurrent use.
type Store struct {
	config Config
	logger *slog.Logger
	// Stalls is the configured one.
	Stalls *loop.Stalls
	Drops  *Drops

	// Pool runs every transition. Claims use ClaimPool, so that neither waits for the other.
	Pool, lease       connect.Pool
	ClaimPool, listen *pgxpool.Pool

	// reading bounds the large reads, which must leave the pool to transitions.
	reading chan struct{}

	starts    sync.Map // Runner to *batcher[starting, started]
	terms     sync.Map // Terms to its id
	successes *batcher[success, bool]
	decisions *batcher[Decision, Status]
	misses    *batcher[Miss, Outage]
	steps     *batcher[entry, recordedStep]
	progress  *batcher[entry, bool]
	advances  *batcher[progressQuery, time.Time]
	pulled    *batcher[int64, *Pulled]
	logs      *Logs
}

// Open returns a store. It connects when first used.
func Open(config Config) (*Store, error) {
	transitions, claims := share(config.MaxConnections)
	s := &Store{
		config: config, logger: cmp.Or(config.Logger, slog.Default()), reading: make(chan struct{}, max(1, 3*transitions/8)),
		Stalls: config.Stalls, Drops: newDrops(config.Stalls),
	}
	s.successes = newBatcher(s.succeed, func(s success) int { return len(s.output) })
	s.decisions = newBatcher(s.settle, Decision.size)
	s.steps, s.progress = newBatcher(s.recordSteps, entry.size), newBatcher(s.recordProgress, entry.size)
	s.misses = newBatcher(s.recordMisses, func(m Miss) int { return len(m.Error) })
	s.advances = newBatcher(s.readAdvances, func(progressQuery) int { return 0 })
	s.pulled = newBatcher(s.loadPulled, func(int64) int { return 0 })
	s.logs = NewLogs(func(ctx context.Context, sql string, args ...any) ([]string, error) {
		return value[[]string](ctx, s, CallTimeout, sql, args...)
	})

	listen, listenPooled := config.Base, config.Pooler
	if config.ListenURL != "" {
		direct, err := connect.Parse(config.ListenURL)
		if err != nil {
			return nil, fmt.Errorf("the listen URL %w", err)
		}
		listen, listenPooled = direct, false
	}
	var errs [4]error
	s.Pool.Pool, errs[0] = connect.Open(config.Base, connect.Options{Use: connect.Node, Size: transitions, Pooler: config.Pooler})
	s.ClaimPool, errs[1] = connect.Open(config.Base, connect.Options{Use: connect.Node, Size: claims, Pooler: config.Pooler})
	s.lease.Pool, errs[2] = connect.Open(config.Base, connect.Options{Use: connect.Node, Size: 1, Pooler: config.Pooler, Keep: true})
	s.listen, errs[3] = connect.Open(listen, connect.Options{Use: connect.Node, Size: 1, Pooler: listenPooled, Keep: true})
	if err := errors.Join(errs[:]...); err != nil {
		s.Close()
		return nil, fmt.Errorf("database: %w", err)
	}
	return s, nil
}

// share divides what is left of a budget once the lease and notifications have a connection each.
func share(budget int) (transitions, claims int) {
	left := min(cmp.Or(budget, MostConnections), MostConnections) - 2
	claims = max(1, left/3)
	return left - claims, claims
}

// Close closes the connections, and waits at most a second for silent ones.
func (s *Store) Close() {
	var closing sync.WaitGroup
	for _, pool := range []*pgxpool.Pool{s.Pool.Pool, s.ClaimPool, s.lease.Pool, s.listen} {
		if pool != nil {
			closing.Go(pool.Close)
		}
	}
	closed := make(chan struct{})
	go func() {
		closing.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// row runs a statement that returns one row, into dest.
func (s *Store) row(ctx context.Context, limit time.Duration, sql string, args []any, dest ...any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if limit > CallTimeout {
		defer s.watch(sql)()
	}
	return s.Pool.QueryRow(ctx, sql, args...).Scan(dest...)
}

var ourObject = regexp.MustCompile(`sluice\.\w+`)

// watch has a statement count as stalled once it has run for long, well before it times out.
func (s *Store) watch(sql string) (done func()) {
	task := s.Stalls.Task("waiting for " + cmp.Or(ourObject.FindString(sql), "a statement"))
	task.Note(time.Now(), errNoAnswer)
	return task.Done
}

var errNoAnswer = errors.New("the database has not answered: look for a lock in pg_stat_activity")

// value runs a statement that returns one value.
func value[T any](ctx context.Context, s *Store, limit time.Duration, sql string, args ...any) (T, error) {
	var v T
	err := s.row(ctx, limit, sql, args, &v)
	return v, err
}

func (s *Store) exec(ctx context.Context, sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	_, err := s.Pool.Exec(ctx, sql, args...)
	return err
}
