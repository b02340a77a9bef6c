// Package sluice builds a node of Sluice, a durable job scheduler on PostgreSQL.
//
// A job names a capability, not a piece of code. A node routes it to a worker
// that positively accepts it, turns a missed deadline into the outcome Expired,
// and sends the job to another worker when the first declines, fails or expires.
// When a node dies, any other gives each interrupted attempt to the backend that
// owns it. Execution is at least once; the recorded result is exactly once.
//
// Create the schema with package migrations, describe workers with package
// routing, and enqueue with package jobs, which needs no node in its process.
package sluice

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/dispatch"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/recovery"
	"github.com/sluice/sluice/schedule"
)

// Node is one process's share of the work. Any number may use one database, and none leads.
type Node struct {
	pool       *pgxpool.Pool
	config     Config
	logger     *slog.Logger
	dispatcher *dispatch.Dispatcher

	ran               atomic.Bool
	started           chan struct{}
	keeper            atomic.Pointer[recovery.Keeper]
	draining, stopped atomic.Bool
}

// New checks config and returns a node. It does not use the database.
//
// The node opens up to 13 connections of its own with pool's settings, so that
// functions that use up pool cannot keep it from renewing its lease or settling.
func New(pool *pgxpool.Pool, config Config) (*Node, error) {
	if pool == nil {
		return nil, errors.New("the pool is nil: pass one from pgxpool.New")
	}
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	n := &Node{pool: pool, config: config, logger: config.Logger.With("node", config.Name), started: make(chan struct{})}
	if _, err := n.scheduleRunner(pool); err != nil {
		return nil, err
	}
	n.dispatcher, err = dispatch.New(dispatch.Config{
		Workers: config.Workers, Backends: config.backends(), Strategy: config.Strategy, CallbackURL: config.CallbackURL,
		Observe: config.Observe, Tracer: config.TracerProvider.Tracer("github.com/sluice/sluice"), Logger: n.logger,
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Run works until ctx ends, and then drains: it stops claiming, lets attempts finish for
// the shutdown grace, hands the rest back at no cost to their retries, and returns nil.
//
// It returns an error only if the node cannot start, as when the database is out of
// reach or its schema too old. Once started, a node outlasts any outage. Call it once.
func (n *Node) Run(ctx context.Context) error {
	if n.ran.Swap(true) {
		return errors.New("the node has been run before: make another with New")
	}
	s, err := store.Open(store.Config{Base: n.pool.Config(), Node: n.config.Name, Pooler: n.config.Pooler, ListenURL: n.config.ListenURL})
	if err != nil {
		return err
	}
	defer s.Close()
	schedules, err := n.scheduleRunner(s.Pool)
	if err != nil {
		return err
	}
	keeper, err := n.start(ctx, s)
	if err != nil {
		if ctx.Err() != nil {
			return nil //nolint:nilerr // It was asked to stop.
		}
		return err
	}

	// The lease is kept until the last attempt has ended.
	lasting := context.WithoutCancel(ctx)
	leased, endLease := context.WithCancel(lasting)
	var tasks sync.WaitGroup
	tasks.Go(func() { keeper.Run(leased, n.dispatcher) })
	tasks.Go(func() { schedules.Run(ctx) })
	for _, state := range []jobs.State{jobs.Succeeded, jobs.Faulted, jobs.Cancelled} {
		purge := loop.Loop{Name: "deleting old " + string(state) + " jobs", Every: 2 * time.Second, Do: func(ctx context.Context) (bool, error) {
			return false, s.Purge(ctx, string(state))
		}}
		tasks.Go(func() { purge.Run(ctx, n.logger) })
	}
	n.keeper.Store(keeper)
	defer n.stopped.Store(true)
	close(n.started)
	n.logger.InfoContext(ctx, "the node has started")

	<-ctx.Done()
	n.draining.Store(true)
	n.logger.InfoContext(lasting, "the node is draining", "grace", n.config.ShutdownGrace)
	grace, cancel := context.WithTimeout(lasting, n.config.ShutdownGrace)
	defer cancel()
	// Should it fail, what is routed here is routed afresh once the lease ends.
	tasks.Go(func() { _ = keeper.Withdraw(leased) })
	n.dispatcher.Drain(grace)
	n.leave(lasting, keeper, endLease)
	tasks.Wait()
	n.logger.InfoContext(lasting, "the node has stopped")
	return nil
}

func (n *Node) start(ctx context.Context, s *store.Store) (*recovery.Keeper, error) {
	if err := migrations.Check(ctx, s.Pool); err != nil {
		return nil, err
	}
	if err := s.CheckIsolation(ctx); err != nil {
		return nil, err
	}
	if keep := n.config.Retention; keep != (Retention{}) {
		if err := s.DeclareRetention(ctx, keep.Succeeded, keep.Faulted, keep.Cancelled); err != nil {
			return nil, err
		}
	}
	registration := store.Registration{Lease: n.config.Lease, Serves: n.dispatcher.Serves(), Declarations: n.config.declarations()}
	keeper, err := recovery.Register(ctx, s, registration, n.logger)
	if err != nil {
		return nil, err
	}
	if err := n.dispatcher.Start(ctx, s, keeper.Process); err != nil {
		n.leave(context.WithoutCancel(ctx), keeper, func() {})
		return nil, err
	}
	return keeper, nil
}

func (n *Node) leave(ctx context.Context, keeper *recovery.Keeper, endLease func()) {
	defer endLease()
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	if err := keeper.Leave(ctx); err != nil {
		n.logger.WarnContext(ctx, "the node could not hand back its work, which is recovered when its lease ends", "error", err)
	}
}

func (n *Node) scheduleRunner(pool *pgxpool.Pool) (*schedule.Runner, error) {
	lineage := []string{n.config.Name}
	if len(n.config.Workers) > 0 {
		lineage = nil
		for _, w := range n.config.Workers {
			lineage = append(lineage, w.Name)
		}
	}
	return schedule.NewRunner(schedule.RunnerConfig{
		Pool: pool, ConditionPool: n.pool, Declared: n.config.Schedules, Conditions: n.config.Conditions, Lineage: lineage, Logger: n.logger,
	})
}

// Started returns a channel that is closed once the node has published its workers and
// is claiming. It stays open if Run returns an error.
func (n *Node) Started() <-chan struct{} { return n.started }

// Health is how a node stands.
type Health struct {
	// Ready says that the node is running, that it has the database, and that recovery has not failed.
	Ready bool `json:"ready"`
	// Draining says that it has been told to stop, and claims nothing more.
	Draining bool `json:"draining"`
	// Database says that the node's last renewal of its lease got through.
	Database bool `json:"database"`
	// Recovery is how start-up recovery stands.
	Recovery recovery.Status `json:"recovery"`
}

// Health answers at once, from what the node last saw.
func (n *Node) Health() Health {
	keeper := n.keeper.Load()
	if keeper == nil {
		return Health{Recovery: recovery.Pending}
	}
	h := Health{Draining: n.draining.Load(), Database: keeper.Connected(), Recovery: keeper.Status()}
	h.Ready = !n.stopped.Load() && h.Database && h.Recovery != recovery.Failed
	return h
}
