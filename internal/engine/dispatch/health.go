package dispatch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/store"
)

func (d *Dispatcher) state(worker string) store.WorkerState { return d.health.State(worker) }

// judge records a miss, and returns the result with what its decision needs to know of the outage.
// Whatever else a result shows of its worker waits until it has passed the fence.
func (d *Dispatcher) judge(a *attempt, r result) (_ result, err error) {
	if r.at = time.Now(); !health.IsMiss(r.err) {
		return r, nil
	}
	r.miss = r.err
	if w := d.worker(a.Worker); w != nil {
		if r.outageWait = w.outageWait; a.Backend == store.PullBackend {
			r.outageWait = a.Terms.Pull.OutageWait
		}
		r.outage, err = w.health.Miss(d.recording, health.Miss{Job: a.Job, Tenant: a.ticket.Tenant, Err: r.err, Wait: r.outageWait, Late: r.reported})
	}
	if r.outage == nil {
		r = r.failIfUnauthorized()
	}
	return r, err
}

// canProbe reports whether this node could start an attempt on a worker.
func (d *Dispatcher) canProbe(worker string) bool {
	return !d.isDraining() && (d.workers[worker] != nil || d.Pull.Load(worker).RoomHere > 0)
}

// divert looks through stopped workers' queues, a page at a time, for jobs that another worker can take.
func (d *Dispatcher) divert() func(context.Context) (bool, error) {
	cursors := map[string]*store.DivertCursor{}
	return func(ctx context.Context) (more bool, errs error) {
		maps.DeleteFunc(cursors, func(name string, _ *store.DivertCursor) bool { return !d.state(name).Stopped() })
		for name, state := range d.health.States() {
			if !state.Stopped() || !slices.ContainsFunc(d.capabilitiesOf(name), d.hasWorkerUp) {
				continue
			}
			if cursors[name] == nil {
				cursors[name] = &store.DivertCursor{}
			}
			moved, err := d.store.Divert(ctx, name, cursors[name])
			more, errs = more || moved > 0, errors.Join(errs, err)
		}
		return more, errs
	}
}

// capabilitiesOf returns those of a worker of this node's or of a pull worker.
func (d *Dispatcher) capabilitiesOf(worker string) []string {
	if w := d.workers[worker]; w != nil {
		return w.Capabilities
	}
	return d.catalogue.Load().PullWorkers[worker].Capabilities
}

func (d *Dispatcher) hasWorkerUp(capability string) bool {
	return slices.ContainsFunc(d.catalogue.Load().Offers(capability), func(o store.Offer) bool {
		return len(o.Servers) > 0 && !d.state(o.Worker).Stopped()
	})
}
