package dispatch

import (
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// superseded deals with a result whose ticket is no longer the job's.
func (d *Dispatcher) superseded(a *attempt, r result, status store.Status) {
	switch verdict := r.verdict.(type) {
	case routing.Done:
		// A report is stored, and whoever has the job now settles it.
		if !r.reported {
			d.recordStale(a.Attempt, r, status == store.Unsure)
		}
	case routing.Pending:
		// The job was not yet awaiting, or had another handle, when it was cancelled.
		if status == store.Cancelled && (a.Handle == "" && a.ticket.Step != store.StepCheck || verdict.Handle != "" && verdict.Handle != a.Handle) {
			d.abandonPending(d.backendNamed(a.Backend), a.task, a.Assignment, verdict)
		}
	case routing.RunAgain, nil:
	}
}

// displaced records a worker's own conclusion that an earlier report has taken the place of.
func (d *Dispatcher) displaced(a *attempt, r result) {
	if done, ok := r.verdict.(routing.Done); ok && done.Outcome.Record().Kind != outcome.KindExpired {
		d.recordStale(a.Attempt, r, false)
	}
}

// late deals with a reply that came after its attempt had expired or been stopped.
func (d *Dispatcher) late(backend routing.Backend, task routing.Task, reply routing.Reply) {
	switch reply := reply.(type) {
	case routing.Done:
		a := &store.Attempt{Job: task.JobID, Number: task.Attempt, Worker: task.Worker, Backend: backend.Name()}
		d.recordStale(a, result{verdict: reply}, false)
	case routing.Pending:
		d.abandonPending(backend, task, 0, reply)
	}
}

func (d *Dispatcher) recordStale(a *store.Attempt, r result, unsure bool) {
	if err := d.store.RecordStale(d.recording, a, d.blanked(r).event(), unsure); err != nil && d.recording.Err() == nil {
		d.Logger.Warn("a late result could not be added to the history", "job_id", a.Job, "error", err)
	}
}

// abandonPending stops outside work whose handle will never be stored. The work of
// an attempt that was only interrupted is left alone, since its owner may adopt it.
func (d *Dispatcher) abandonPending(backend routing.Backend, task routing.Task, assignment int32, pending routing.Pending) {
	task.Handle = pending.Handle
	unwanted, err := d.store.Unwanted(d.recording, task.JobID, task.Attempt)
	if unwanted {
		if refused := executor.Abandon(d.recording, backend, task); refused != nil {
			err = d.abandonLater(backend, task, assignment, refused)
		}
	}
	if err != nil && d.recording.Err() == nil {
		d.Logger.Warn("outside work could not be stopped", "job_id", task.JobID, "worker", task.Worker, "error", err)
	}
}
