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
// A [jobs.Kind] does both with Go types. Package job is what a function can do inside
// its attempt, package server has the HTTP API, the dashboard and the metrics,
// and package sluicetest tests your code.
package sluice

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/engine/dispatch"
	"github.com/sluice/sluice/internal/engine/firing"
	"github.com/sluice/sluice/internal/engine/lease"
	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/engine/wiring"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/jobs"
)

// Node is one process's share of the work. Any number may use one database, and none leads.
type Node struct {
	serverParts

	pool       *pgxpool.Pool
	config     Config
	logger     *slog.Logger
	schedules  *firing.Runner
	dispatcher atomic.Pointer[dispatch.Dispatcher]
	// listening says that a server takes claims for this node.
	listening atomic.Bool

	stalls           loop.Stalls
	ran              atomic.Bool
	started, stopped chan struct{}
	keeper           atomic.Pointer[lease.Keeper]
	draining         atomic.Bool
	observers        observers
	// idleOffline says that a node which is left behind has also lost the database.
	leftBehind, idleOffline atomic.Bool
}

type serverParts = wiring.Holder

// New checks config and returns a node. It does not use the database.
//
// The node opens connections of its own, up to [Config.MaxConnections], so that functions that
// use up pool cannot keep it from renewing its lease or recording results. They have pool's address,
// credentials and hooks, and settings of their own. Pool itself is left as it is, and runs
// only the SQL conditions that have no other.
func New(pool *pgxpool.Pool, config Config) (*Node, error) {
	if pool == nil {
		return nil, errors.New("the pool is nil: pass one from pgxpool.New")
	}
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	secrets := secret.Of(config.Secrets)
	n := &Node{
		pool: pool, config: config, logger: secrets.Logger(config.Logger).With("node", config.Name),
		started: make(chan struct{}), stopped: make(chan struct{}),
	}
	if config.Observe != nil {
		n.observers.add(config.Observe)
	}
	if err := n.prepare(); err != nil {
		return nil, err
	}
	n.serverParts = wiring.Hold(wiring.Parts{
		Pool: pool, Pooler: config.Pooler, Logger: n.logger, Tracing: config.TracerProvider, Observe: n.observers.add,
		Pull: func() *pull.Service { return n.dispatcher.Load().Pull }, Listen: n.listen, Secrets: secrets,
	})
	return n, nil
}

// prepare makes the parts that run only once. A node that has gone idle needs new ones.
func (n *Node) prepare() (err error) {
	config := n.config
	n.schedules, err = firing.New(firing.Config{
		Conditions: config.Conditions, ConditionPool: n.pool, Declared: config.Schedules, Logger: n.logger,
	})
	if err != nil {
		return err
	}
	d, err := dispatch.New(dispatch.Config{
		Workers: config.Workers, Backends: config.backends(), Strategy: config.Strategy, CallbackURL: config.CallbackURL, Secrets: secret.Of(config.Secrets),
		Middleware: config.Middleware, Observe: n.observers.tell, Tracer: config.TracerProvider.Tracer("github.com/sluice/sluice"), Logger: n.logger,
	})
	if err != nil {
		return err
	}
	n.dispatcher.Store(d)
	if n.listening.Load() {
		d.Pull.Listen()
	}
	return nil
}

func (n *Node) listen() {
	n.listening.Store(true)
	n.dispatcher.Load().Pull.Listen()
}

// Run works until ctx ends, and then drains: it stops claiming, lets attempts finish for
// the shutdown grace, hands the rest back at no cost to their retries, and returns nil.
//
// When a migration leaves this build behind, the node drains in the same way and then idles
// until ctx ends. It goes back to work if the migration is given up.
//
// It returns an error only if the node cannot start, as when the database is out of
// reach or its schema too old. Once started, a node outlasts any outage. Call it once.
func (n *Node) Run(ctx context.Context) error {
	if n.ran.Swap(true) {
		return errors.New("the node has been run before: make another with New")
	}
	defer close(n.stopped)
	ctx = loop.WithStalls(ctx, &n.stalls)
	s, err := store.Open(store.Config{
		Base: n.pool.Config(), MaxConnections: n.config.MaxConnections, Pooler: n.config.Pooler, ListenURL: n.config.ListenURL,
		Node: n.config.Name, Stalls: &n.stalls, Logger: n.logger,
	})
	if err != nil {
		return err
	}
	defer s.Close()
	keeper, err := n.startAfterUpgrade(ctx, s)
	if err != nil {
		if ctx.Err() != nil {
			return nil // It was asked to stop.
		}
		return err
	}
	for started := true; started; keeper, started = n.idle(ctx, s) {
		n.work(ctx, s, keeper)
	}
	n.logger.InfoContext(ctx, "the node has stopped")
	return nil
}

// work returns when the node has drained and given up its lease.
func (n *Node) work(ctx context.Context, s *store.Store, keeper *lease.Keeper) {
	ctx, stop := context.WithCancel(ctx)
	dispatcher := n.dispatcher.Load()

	// The lease is kept until the last attempt has ended.
	lasting := context.WithoutCancel(ctx)
	leased, endLease := context.WithCancel(lasting)
	var tasks sync.WaitGroup
	tasks.Go(func() { keeper.Run(leased, dispatcher) })
	tasks.Go(func() { n.stalls.Reports(n.logger).Run(leased, n.logger) })
	tasks.Go(func() { n.schedules.Run(ctx, s, keeper.Process) })
	for _, state := range []jobs.State{jobs.Succeeded, jobs.Faulted, jobs.Cancelled} {
		purge := loop.Loop{Name: "deleting old " + string(state) + " jobs", Every: 2 * time.Second, Do: func(ctx context.Context) (bool, error) {
			return s.Purge(ctx, string(state))
		}}
		tasks.Go(func() { purge.Run(ctx, n.logger) })
	}
	tasks.Go(func() {
		loop.Loop{Name: "deleting old audit records", Every: 10 * time.Second, Do: s.PurgeAudit}.Run(ctx, n.logger)
	})
	tasks.Go(func() { loop.Loop{Name: "erasing tenants", Every: time.Second, Do: s.Erase}.Run(ctx, n.logger) })
	tasks.Go(func() {
		loop.Loop{Name: "adding up endings", Every: 5 * time.Second, Do: s.FoldTallies}.Run(ctx, n.logger)
	})
	n.draining.Store(false)
	n.leftBehind.Store(false)
	if n.keeper.Swap(keeper) == nil {
		close(n.started)
	}
	n.logger.InfoContext(ctx, "the node has started")

	n.watchSchema(ctx, s)
	stop()
	n.draining.Store(true)
	n.logger.InfoContext(lasting, "the node is draining", "grace", n.config.ShutdownGrace)
	grace, cancel := context.WithTimeout(lasting, n.config.ShutdownGrace)
	defer cancel()
	// Should it fail, what is routed here is routed afresh once the lease ends.
	tasks.Go(func() { _ = keeper.Withdraw(leased) })
	dispatcher.Drain(grace)
	n.leave(lasting, keeper, endLease)
	tasks.Wait()
}

func (n *Node) start(ctx context.Context, s *store.Store) (*lease.Keeper, error) {
	if err := checkSchema(ctx, s); err != nil {
		return nil, err
	}
	dispatcher := n.dispatcher.Load()
	registration := store.Registration{Lease: n.config.Lease, Serves: dispatcher.Serves(), Declarations: store.Declarations{
		Capabilities: n.config.capabilities(), Limits: n.config.namedLimits(), Retention: n.config.Retention.stored(), Schedules: n.schedules.Declared(),
	}}
	var keeper *lease.Keeper
	err := store.Patiently(ctx, func(ctx context.Context) (err error) {
		keeper, err = lease.Register(ctx, s, registration, n.logger)
		return err
	})
	if err != nil {
		return nil, err
	}
	// A migration that was announced since the first look may not have seen this node.
	if err = checkSchema(ctx, s); err == nil {
		err = dispatcher.Start(ctx, s, keeper.Process)
	}
	if err != nil {
		n.leave(context.WithoutCancel(ctx), keeper, func() {})
		return nil, err
	}
	return keeper, nil
}

func (n *Node) leave(ctx context.Context, keeper *lease.Keeper, endLease func()) {
	defer endLease()
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	if err := keeper.Leave(ctx); err != nil {
		n.logger.WarnContext(ctx, "the node could not hand back its work, which is recovered when its lease ends", "error", err)
	}
}

// Started returns a channel that is closed once the node has published its workers and
// is claiming. It stays open if Run returns an error.
func (n *Node) Started() <-chan struct{} { return n.started }

// Stopped returns a channel that is closed when Run returns.
func (n *Node) Stopped() <-chan struct{} { return n.stopped }
