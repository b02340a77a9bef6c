package dispatch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/health"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func (d *Dispatcher) state(worker string) store.WorkerState { return d.health.State(worker) }

// judge records a miss, and returns the result with what its decision needs to know of the outage.
// Whatever else a result shows of its worker waits until it has passed the fence.
func (d *Dispatcher) judge(a *attempt, r result) (_ result, err error) {
	if r.at = time.Now(); a.hung(r) {
		return d.judgeHang(a, r)
	} else if !health.IsMiss(r.err) {
		return r, nil
	}
	r.miss = r.err
	if w := d.worker(a.Worker); w != nil {
		r.outageWait = w.outageWaitFor(a)
		r.outage, err = w.health.Miss(d.recording, health.Miss{
			Job: a.Job, Tenant: a.ticket.Tenant, Err: r.err, Wait: r.outageWait, Late: r.reported || a.ticket.Step == store.StepCheck,
			Confined: a.Terms.Pull.Confined, Recorded: a.freeSlot,
		})
	}
	if r.outage == nil {
		r = r.failIfUnauthorized()
	}
	return r, err
}

func (w *worker) outageWaitFor(a *attempt) time.Duration {
	if a.Backend == store.PullBackend {
		return a.Terms.Pull.OutageWait
	}
	return w.outageWait
}

// hung reports whether a result is the expiry of an attempt that its worker left unanswered, and not the worker's own word.
func (a *attempt) hung(r result) bool {
	return r.outcomeKind() == outcome.KindExpired && !r.reported && a.ticket.Step != store.StepExpire && !time.Now().Before(a.task.Deadline)
}

var (
	errHung      = outcome.Unavailable(errors.New("no result within the timeout"))
	errProbeHung = outcome.Unavailable(errors.New("no result within the timeout, as a probe of a worker that was down"))
)

// judgeHang counts an expiry towards the worker's breaker. That of a probe becomes a miss like any other, which costs its job nothing.
func (d *Dispatcher) judgeHang(a *attempt, r result) (result, error) {
	w := d.worker(a.Worker)
	if w == nil {
		return r, nil
	}
	wait := w.outageWaitFor(a)
	outage, err := w.health.Miss(d.recording, health.Miss{
		Job: a.Job, Tenant: a.ticket.Tenant, Err: errHung, Wait: wait, Hung: true, Late: !a.ticket.Starts(), Confined: a.Terms.Pull.Confined,
	})
	if outage == nil || !outage.Probed || outage.Lapsed || outage.Waited >= wait {
		return r, err
	}
	outage.Own = false
	return result{err: errProbeHung, miss: errProbeHung, at: r.at, outage: outage, outageWait: wait}, nil
}

// leave tells the worker's health how an attempt on this node has ended, and returns its result.
func (w *worker) leave(a *attempt, reply routing.Reply, err error) result {
	r := result{verdict: reply}
	r.err = w.health.Leave(health.Sign{Tenant: a.ticket.Tenant, Began: a.began, Kind: r.outcomeKind(), Err: err}, w.outageWait)
	return r
}

// canProbe reports whether this node could start an attempt on a worker.
func (d *Dispatcher) canProbe(worker string) bool {
	return !d.isDraining() && (d.workers[worker] != nil || d.Pull.Load(worker).RoomHere > 0)
}

// divert looks through stopped workers' queues and held tenants' lines, a page at a time, for jobs that another worker can take.
func (d *Dispatcher) divert() func(context.Context) (bool, error) {
	cursors := map[string]*store.Place{}
	diverts := func(s store.WorkerState) bool { return s.Stopped() || len(s.Held) > 0 }
	return func(ctx context.Context) (more bool, errs error) {
		maps.DeleteFunc(cursors, func(name string, _ *store.Place) bool { return !diverts(d.state(name)) })
		for name, state := range d.health.States() {
			if !diverts(state) || !slices.ContainsFunc(d.capabilitiesOf(name), func(c string) bool { return d.hasWorkerUp(c, name) }) {
				continue
			}
			if cursors[name] == nil {
				cursors[name] = &store.Place{}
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

func (d *Dispatcher) hasWorkerUp(capability, besides string) bool {
	return slices.ContainsFunc(d.catalogue.Load().Offers(capability), func(o store.Offer) bool {
		return o.Worker != besides && len(o.Servers) > 0 && !d.state(o.Worker).Stopped()
	})
}
