// Package dispatch is the job worker: it takes the tickets that a node claims through their steps.
//
// The life of a job reads top to bottom in attempt.go. What follows an attempt
// is decided by the pure functions in decide.go, and recorded by settle. Every
// ending, whoever decided it, then comes to observe.
package dispatch

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// Config configures a [Dispatcher]. Only Strategy, Middleware, Observe, CallbackURL and Secrets may be left out.
type Config struct {
	Workers     []routing.Worker
	Backends    routing.Backends
	Strategy    routing.Strategy
	Middleware  []routing.Middleware
	CallbackURL string
	Secrets     secret.Set
	Observe     func(jobs.Result)
	Tracer      trace.Tracer
	Logger      *slog.Logger
}

// Dispatcher is the working half of a node.
type Dispatcher struct {
	Config
	// Pull serves the workers that come for their jobs.
	Pull    *pull.Service
	workers map[string]*worker
	// pullWorkers is replaced, never changed.
	pullWorkers atomic.Pointer[map[string]*pullWorker]
	serving     []store.Serving
	// attemptURL is beside the callback's, if that is a node's.
	attemptURL string
	// bare concludes the reports of workers that are not on this node.
	bare *executor.Executor

	store     *store.Store
	process   func() int32
	queue     *queue.Client
	catalogue atomic.Pointer[snapshot]
	reading   sync.Mutex
	// routes are the capabilities' queues, by capability.
	routes   map[string]*routeQueue
	planners planners
	health   *health.Board
	loads    loads
	// strategyLogged is when a fault of the application's strategy was last logged.
	strategyLogged atomic.Pointer[time.Time]
	// quarantine is held by the one job at a time that is suspected of killing nodes.
	quarantine sync.Mutex

	pulseNow, releaseNow loop.Signal
	// draining closes when claims stop. recording ends later, when results are no longer waited for.
	draining  chan struct{}
	recording context.Context // It outlives each ticket's context, by design.
	stop      context.CancelFunc
	tasks     sync.WaitGroup
}

// New works out what the backends accept of the workers. It does not use the database.
func New(config Config) (*Dispatcher, error) {
	d := &Dispatcher{
		Config: config, Pull: pull.New(), workers: map[string]*worker{}, routes: map[string]*routeQueue{},
		pulseNow: loop.NewSignal(), releaseNow: loop.NewSignal(), draining: make(chan struct{}),
	}
	var err error
	if d.bare, err = executor.New(routing.Worker{}); err != nil {
		return nil, err
	}
	if base, ours := strings.CutSuffix(config.CallbackURL, "/v1/callback"); ours {
		d.attemptURL = base + "/v1/attempt"
	}
	d.pullWorkers.Store(&map[string]*pullWorker{})
	for _, w := range config.Workers {
		if err := d.accept(w); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Serves returns what the node is to publish.
func (d *Dispatcher) Serves() []store.Serving { return d.serving }

// Start begins to claim, in the name of a process that has been registered.
func (d *Dispatcher) Start(ctx context.Context, s *store.Store, process func() int32) error {
	d.store, d.process = s, process
	d.health = health.New(health.Config{Store: s, Logger: d.Logger, Pulse: d.pulseNow, Draining: d.draining})
	if err := store.Patiently(ctx, func(ctx context.Context) error { return d.refresh(ctx, nil) }); err != nil {
		return fmt.Errorf("reading the catalogue: %w", err)
	}
	sources, size, err := d.sources(ctx)
	if err != nil {
		return fmt.Errorf("naming the queues: %w", err)
	}
	d.recording, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	d.queue, err = queue.New(queue.Config{Store: s, Sources: sources, Size: size, Process: process, Logger: d.Logger})
	if err == nil {
		d.followPullWorkers(d.catalogue.Load())
		// No claim comes before the node knows which workers are stopped.
		err = store.Patiently(ctx, func(ctx context.Context) error {
			_, err := d.pulse()(ctx)
			return err
		})
	}
	if err == nil {
		err = d.queue.Start(ctx)
	}
	if err != nil {
		d.stop()
		return err
	}
	d.Pull.Start(pull.Config{Node: pullNode{d}, Store: s, Process: process, Logger: d.Logger, Draining: d.draining, Recording: d.recording})
	for _, l := range append(d.loops(), d.Pull.Loops()...) {
		d.tasks.Go(func() { l.Run(d.recording, d.Logger) })
	}
	return nil
}

// Working returns the tickets that are at work, or that a claim under way brings.
func (d *Dispatcher) Working() []int64 {
	d.queue.AwaitClaims()
	return d.atWork()
}

func (d *Dispatcher) atWork() (ids []int64) {
	for _, t := range d.queue.Working(0) {
		ids = append(ids, t.ID)
	}
	return ids
}

// GiveUp stops every attempt, as when the process finds that it was declared dead.
func (d *Dispatcher) GiveUp() { d.queue.GiveUp(d.atWork()) }

func (d *Dispatcher) isDraining() bool {
	select {
	case <-d.draining:
		return true
	default:
		return false
	}
}

// lastWords is how long results have to be recorded once the grace is over.
const lastWords = 2 * time.Second

// Drain stops claiming, and lets attempts run until ctx ends. It then stops those
// that are left, whose tickets stay claimed for the caller to hand back.
func (d *Dispatcher) Drain(ctx context.Context) {
	done := d.queue.StopClaiming()
	close(d.draining)
	select {
	case <-done:
	case <-ctx.Done():
		d.GiveUp()
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer cancel()
	d.queue.Close(closing)
	d.GiveUp()                      // A claim that was under way may have brought more.
	_, _ = d.takeNotices()(closing) // Any that are left wait for another node.
	d.stop()
	d.tasks.Wait()
}
