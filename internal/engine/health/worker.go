package health

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
)

// A Worker is what this node has seen of one worker.
type Worker struct {
	board *Board
	name  string
	gate  Gate

	record   record
	setbacks setbacks
	window   window
	// counted says that it is among the board's counted workers.
	counted atomic.Bool
	// probing says that the next job that is routed here may go as a probe.
	probing atomic.Bool
}

// A Sign is what an attempt showed of its worker: an outcome of some Kind, an error, or that it took the job.
// A refusal of credentials that has Failed its job is both an outcome and an error.
type Sign struct {
	Tenant       string
	Began, Ended time.Time
	Kind         outcome.Kind
	Err          error
	// Accepted says that the worker took the job, to report on it later.
	Accepted bool
	// Excused says that the error is put down to an outage, or cost its job nothing.
	Excused bool
	// Confined says that a caller which is confined to some tenants had the attempt.
	Confined bool
}

// IsMiss reports whether an error says that the worker could take no job, and nothing of this one.
func IsMiss(err error) bool {
	class := outcome.ClassOf(err)
	return class != outcome.ClassOrdinary && class != outcome.ClassInProgress && class != outcome.ClassPaused
}

// Hear takes in a sign that has been recorded. An ending counts for the worker's speed and failure rate. A run of
// errors and expiries has it avoided, and any other ending undoes that. All but a miss or an expiry is an answer.
func (w *Worker) Hear(s Sign) {
	ended := s.Kind != "" || s.Err != nil
	if ended {
		w.record.add(s.Ended.Sub(s.Began), s.Kind != outcome.KindSuccess && s.Kind != outcome.KindDeclined, time.Now())
	}
	if ended && !s.Excused {
		if s.Kind == "" || s.Kind == outcome.KindExpired {
			w.setbacks.add(s.Tenant, w.record.shared(s.Tenant), s.Confined)
		} else {
			w.setbacks.end(s.Tenant)
		}
		if !w.counted.Load() && !w.counted.Swap(true) {
			w.board.counted.Store(w, nil)
		}
	}
	if !ended && !s.Accepted || s.Kind == outcome.KindExpired || IsMiss(s.Err) {
		return
	}
	w.record.answered(s.Tenant, store.Answer{Began: s.Began, Ended: s.Ended, Accepted: s.Accepted})
	if state := w.state(); state.Open || state.Held[s.Tenant] {
		w.board.config.Pulse.Send()
	}
}

// Foresee takes in an attempt that has ended itself, ahead of its notice. Notices come in batches and errors
// one by one, so a busy worker's few errors or misses would otherwise seem to be in a row.
func (w *Worker) Foresee(tenant string, began time.Time) {
	w.setbacks.inARow.Store(0)
	w.record.foresaw(tenant, store.Answer{Began: began, Ended: time.Now()})
	if w.state().Open {
		w.board.config.Pulse.Send()
	}
}

// Measure returns the worker's speed and failure rate on this node.
func (w *Worker) Measure() store.Measure { return w.record.measure() }

func (w *Worker) state() store.WorkerState { return w.board.State(w.name) }

// A Miss is an attempt with an error for which [IsMiss] holds, or one that has passed its deadline.
type Miss struct {
	Job    int64
	Tenant string
	Err    error
	// Wait is the worker's outage.wait.
	Wait time.Duration
	// Late says that it was reported after the worker had accepted the job.
	Late bool
	// Hung says that it passed its deadline.
	Hung bool
	// Confined is as in a [Sign].
	Confined bool
	// Recorded, if set, is called once the miss has stopped whatever it stops.
	Recorded func()
}

// Miss counts a miss towards its tenant's hold and the worker's breaker, and returns what the job's decision needs to know.
// That is nil if the error is no outage's: the worker has no breaker, or refuses this job's credentials alone.
func (w *Worker) Miss(ctx context.Context, m Miss) (*store.Outage, error) {
	if m.Wait == 0 {
		return nil, nil
	}
	now, class, shared := time.Now(), outcome.ClassOf(m.Err), w.record.shared(m.Tenant)
	shed, isShed := asShed(m.Err)
	outage, err := w.board.config.Store.RecordMiss(ctx, store.Miss{
		Worker: w.name, Job: m.Job, Tenant: m.Tenant, Error: m.Err.Error(), At: now, Wait: m.Wait, RetryAfter: outcome.RequestedDelay(m.Err),
		Personal: class != outcome.ClassUnavailable, Shared: shared, Confined: m.Confined,
		Late: m.Late, Hung: m.Hung, Shed: isShed, Answer: w.record.takeAnswer(),
	})
	if err != nil {
		return nil, err
	}
	outage.Own = outage.Own && !shed.pressed
	if outage.NewlyHeld && !shared {
		w.window.reset()
	}
	if w.heed(outage, m); m.Recorded != nil {
		m.Recorded()
	}
	if class == outcome.ClassUnauthorized && !outage.Open && !outage.Held {
		if outage.Held = !outage.Lapsed && w.stopsSoon(m.Tenant, now); !outage.Held {
			return nil, nil
		}
	}
	return &outage, nil
}

// heed acts on what a miss has stopped, ahead of the next pulse.
func (w *Worker) heed(outage store.Outage, m Miss) {
	config := w.board.config
	if outage.Open && !w.state().Open {
		w.shut()
		config.Pulse.Send()
	}
	if outage.Opened {
		config.Logger.Warn("a worker is down: its jobs wait or go to another, and it is probed", "worker", w.name, "error", m.Err)
	}
	if outage.NewlyHeld {
		config.Pulse.Send()
		config.Logger.Warn("a worker is down for a tenant: its jobs wait or go to another, and it is probed",
			"worker", w.name, "tenant", m.Tenant, "error", m.Err)
	}
}

// Refuses reports whether a worker takes none of a tenant's jobs but probes.
func (b *Board) Refuses(worker, tenant string) bool {
	state := b.State(worker)
	return state.Held[tenant] || state.Stopped() && !b.Worker(worker).WantsProbe()
}

// stopsSoon keeps a refusal of credentials back for up to a second, so that the first jobs
// to meet a revoked key are not Failed a moment before the rest have their tenant held.
func (w *Worker) stopsSoon(tenant string, since time.Time) bool {
	stopped := func() bool { return w.state().Open || w.state().Held[tenant] }
	w.await(time.Second, func() bool { return stopped() || w.record.answerTo(tenant).Began.After(since) })
	return stopped()
}
