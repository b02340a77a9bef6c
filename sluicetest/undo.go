package sluicetest

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
)

type undo struct {
	step    string
	request jobs.Request
	// enqueued is the tick at which the job's cancel enqueued it, or zero.
	enqueued int
}

// Undone returns the requests that job.Undo has had enqueued because the job was cancelled, in the order
// in which they would run. Nothing runs them, and a replay takes them to have succeeded.
func (j *Job[Out]) Undone() []jobs.Request {
	defer j.memory.lock()()
	return slices.Clone(j.memory.undone)
}

func (a *attempt) Undo(_ context.Context, step string, request jobs.Request) (bool, error) {
	encoded, err := jobs.Encode(request)
	if err != nil {
		return false, journal.Invalid(err)
	}
	return true, a.write("the input", encoded, func() error {
		i, kept := slices.IndexFunc(a.undos, func(u undo) bool { return u.step == step }), a.named[step]
		switch {
		case i < 0:
			a.undos = append(a.undos, undo{step: step, request: request})
		case kept != nil && kept.finished > 0 && kept.finished < a.undos[i].enqueued:
			return journal.Invalid(fmt.Errorf("step %q was given to a job to undo, so its result no longer holds: replay from that step, or afresh", step))
		default:
			a.undos[i] = undo{step: step, request: request}
		}
		return nil
	})
}

func (m *memory) hasUndos() bool {
	defer m.lock()()
	return slices.ContainsFunc(m.undos, func(u undo) bool { return u.enqueued == 0 })
}

func (m *memory) enqueueUndos() {
	for i, u := range slices.Backward(m.undos) {
		if u.enqueued == 0 {
			m.undos[i].enqueued, m.undone = m.tick(), append(m.undone, u.request)
		}
	}
}
