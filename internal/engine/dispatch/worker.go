package dispatch

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
)

// worker is a worker that this node accepted.
type worker struct {
	routing.Worker
	executor *executor.Executor
	// outageWait is its outage.wait.
	outageWait time.Duration
	// usual is where its attempts start, unless a capability or a tenant has another backend.
	usual  store.Runner
	queues store.Queues
	slots  *limit.Slots
	// taker is nil for a pull worker, which has one for each registration.
	taker *taker

	health *health.Worker
}

// track gives a worker its slots, which its health bounds from then on.
func (d *Dispatcher) track(w *worker, s *limit.Slots) {
	w.slots, w.health = s, d.health.Track(w.Name, s)
}

// accept adds a worker, if some backend accepts it, with what the node is to publish of it.
func (d *Dispatcher) accept(declared routing.Worker) (err error) {
	w := &worker{Worker: declared}
	if w.executor, err = executor.New(declared); err != nil {
		return fmt.Errorf("worker %q: %w", w.Name, err)
	}
	w.executor.Late, w.executor.AdvancedAt, w.executor.Middleware = d.late, d.advancedAt, d.Middleware
	for _, offer := range d.Backends.Offers(declared) {
		backend := d.backendNamed(offer.Backend)
		set := declared.WithDefaults(backend)
		diverted := d.diverted(declared, offer)
		for _, name := range append(slices.Collect(maps.Values(diverted)), offer.Backend) {
			if checker, ok := d.backendNamed(name).(routing.Checker); ok {
				if err := checker.CheckWorker(declared); err != nil {
					return fmt.Errorf("worker %q: %w", w.Name, err)
				}
			}
		}
		w.Concurrency = set.Concurrency
		w.outageWait = set.Outage.Wait
		w.usual = store.Runner{Worker: w.Name, Backend: offer.Backend, Terms: store.TermsOf(declared, backend)}
		d.workers[w.Name] = w
		d.serving = append(d.serving, store.Serving{
			Worker: w.Name, Capability: offer.Capability, Backend: offer.Backend, Tenants: offer.Tenants,
			Priority: w.Priority, Weight: set.Weight, Concurrency: w.Concurrency, Terms: w.usual.Terms, Diverted: diverted,
			Limit: store.LimitOf(w.Limit), OutageMicroseconds: w.outageWait.Microseconds(),
		})
	}
	if d.workers[w.Name] == nil {
		d.Logger.Warn("no backend on this node accepts the worker, so none of its jobs is claimed here",
			"worker", w.Name, "function", w.Function.FunctionType())
	}
	return nil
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

// backendFor returns the backend that would run a job on w, which is nil if it is not on this node.
func (d *Dispatcher) backendFor(w *worker, capability, tenant string) (routing.Backend, bool) {
	if w == nil {
		return nil, false
	}
	return d.Backends.For(w.Worker, capability, tenant)
}
