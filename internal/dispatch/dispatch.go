// Package dispatch takes the tickets that a node claims through their steps.
//
// The life of a job reads top to bottom in attempt.go. What follows an attempt
// is decided by the pure functions in decide.go, and every result, from
// wherever it comes, is recorded by settle.
package dispatch

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/queue"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// Config configures a [Dispatcher]. Only Observe and CallbackURL may be left out.
type Config struct {
	Workers     []routing.Worker
	Backends    routing.Backends
	Strategy    routing.Strategy
	CallbackURL string
	Observe     func(jobs.Result)
	Tracer      trace.Tracer
	Logger      *slog.Logger
}

// Dispatcher is the working half of a node.
type Dispatcher struct {
	Config
	workers map[string]*worker
	serves  []store.Serving
	// bare concludes the reports of workers that are not on this node.
	bare *executor.Executor

	store     *store.Store
	process   func() int32
	queue     *queue.Client
	catalogue atomic.Pointer[catalogue]
	reading   sync.Mutex
	// quarantine is held by the one job at a time that is suspected of killing nodes.
	quarantine sync.Mutex

	pulseNow, releaseNow loop.Signal
	// draining closes when claims stop. recording ends later, when results are no longer waited for.
	draining  chan struct{}
	recording context.Context //nolint:containedctx // It outlives each ticket's context, by design.
	stop      context.CancelFunc
	tasks     sync.WaitGroup
}

// worker is a worker that this node accepted.
type worker struct {
	routing.Worker
	executor *executor.Executor
	slots    *slots
	health   health
	queues   store.Queues
}

// New works out what the backends accept of the workers. It does not use the database.
func New(config Config) (*Dispatcher, error) {
	d := &Dispatcher{
		Config: config, workers: map[string]*worker{},
		pulseNow: loop.NewSignal(), releaseNow: loop.NewSignal(), draining: make(chan struct{}),
	}
	var err error
	if d.bare, err = executor.New(routing.Worker{}); err != nil {
		return nil, err
	}
	for _, declared := range config.Workers {
		w := &worker{Worker: declared}
		if w.executor, err = executor.New(declared); err != nil {
			return nil, fmt.Errorf("worker %q: %w", w.Name, err)
		}
		w.executor.Late = d.late
		for _, offer := range config.Backends.Offers(declared) {
			set := declared.WithDefaults(d.backendNamed(offer.Backend))
			w.Concurrency = set.Concurrency
			d.workers[w.Name] = w
			d.serves = append(d.serves, store.Serving{
				Worker: w.Name, Capability: offer.Capability, Backend: offer.Backend, Tenants: offer.Tenants,
				Priority: w.Priority, Concurrency: w.Concurrency, Terms: store.TermsOf(set), Diverted: d.diverted(declared, offer),
			})
		}
		if d.workers[w.Name] == nil {
			config.Logger.Warn("no backend on this node accepts the worker, so none of its jobs is claimed here",
				"worker", w.Name, "function", w.Function.FunctionType())
		}
	}
	return d, nil
}

// diverted returns the backend of each of an offer's tenants that does not get the offer's own.
func (d *Dispatcher) diverted(w routing.Worker, offer routing.Offer) map[string]string {
	backends := map[string]string{}
	for _, tenant := range offer.Tenants {
		if b, ok := d.Backends.For(w, offer.Capability, tenant); ok && b.Name() != offer.Backend {
			backends[tenant] = b.Name()
		}
	}
	return backends
}

func (d *Dispatcher) backendNamed(name string) routing.Backend {
	for _, b := range d.Backends {
		if b.Name() == name {
			return b
		}
	}
	return nil
}

// Serves returns what the node is to publish.
func (d *Dispatcher) Serves() []store.Serving { return d.serves }

// Start begins to claim, in the name of a process that has been registered.
func (d *Dispatcher) Start(ctx context.Context, s *store.Store, process func() int32) error {
	d.store, d.process = s, process
	if err := d.refresh(ctx, nil); err != nil {
		return fmt.Errorf("reading the catalogue: %w", err)
	}
	sources, err := d.sources(ctx)
	if err != nil {
		return fmt.Errorf("naming the queues: %w", err)
	}
	d.recording, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	d.queue, err = queue.New(queue.Config{Pool: s.ClaimPool, Sources: sources, Process: process, Logger: d.Logger})
	if err == nil {
		err = d.queue.Start(ctx)
	}
	if err != nil {
		d.stop()
		return err
	}
	for _, l := range d.loops() {
		d.tasks.Go(func() { l.Run(d.recording, d.Logger) })
	}
	return nil
}

// spare is how many tickets of a queue may be at work that need no slot.
const spare = 100

// sources are the queues of the accepted workers and of their capabilities, and no others.
func (d *Dispatcher) sources(ctx context.Context) (map[string]queue.Source, error) {
	var names []string
	for _, s := range d.serves {
		names = append(names, s.Worker, s.Capability)
	}
	queues, err := d.store.Queues(ctx, names)
	if err != nil {
		return nil, err
	}
	sources := map[string]queue.Source{store.CommonQueue: {Size: spare, Admit: d.tend(nil)}}
	// A ticket is at work until it is settled, which is about as long again as it holds a slot.
	for _, s := range d.serves {
		name := queues[s.Capability].Route
		sources[name] = queue.Source{Size: max(sources[name].Size, spare) + 2*s.Concurrency, Admit: d.route}
	}
	for _, w := range d.workers {
		w.queues = queues[w.Name]
		w.slots = newSlots(w.Concurrency, func() { d.queue.Wake(w.queues.Run) })
		sources[w.queues.Run] = queue.Source{Size: spare + 2*w.Concurrency, Admit: d.run(w), Gate: w.slots}
		sources[w.queues.Tend] = queue.Source{Size: spare, Admit: d.tend(w)}
	}
	return sources, nil
}

// Working returns the tickets that are at work.
func (d *Dispatcher) Working() []int64 { return d.queue.Working(0) }

// GiveUp stops every attempt, as when the process finds that it was declared dead.
func (d *Dispatcher) GiveUp() { d.queue.GiveUp(d.Working()) }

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
	d.stop()
	d.tasks.Wait()
}
