package sluicetest

import (
	"crypto/rand"
	"slices"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
)

// Cancel ends the job between two attempts, and those of its children that are not detached.
// A faulted job can be cancelled if it has steps to undo.
func (j *Job[Out]) Cancel() {
	j.t.Helper()
	if j.state.Final() && (j.state != jobs.Faulted || !j.memory.hasUndos()) {
		j.t.Fatalf("the job is %s, so it is too late to cancel it", j.state)
	}
	j.end(jobs.Cancelled)
	defer j.memory.lock()()
	for _, s := range j.memory.steps {
		for i, c := range s.children {
			if !c.State.Final() && !c.request.Detached {
				s.children[i].State = jobs.Cancelled
			}
		}
	}
}

// Replay has a faulted or cancelled job go on where it stopped, in the next [Job.Run].
func (j *Job[Out]) Replay() {
	j.t.Helper()
	j.replay(func(*memory) {})
}

// ReplayFrom is [Job.Replay], but the named step and every later one are done again.
func (j *Job[Out]) ReplayFrom(name string) {
	j.t.Helper()
	j.replay(func(m *memory) {
		j.t.Helper()
		if first := m.named[name]; first != nil {
			m.forgetFrom(first.begun)
			return
		}
		var names []string
		for _, s := range m.steps {
			names = append(names, s.name)
		}
		j.t.Fatalf("the job has no step %q: give one of %q", name, names)
	})
}

// ReplayAfresh is [Job.Replay], but the whole job is done again.
func (j *Job[Out]) ReplayAfresh() {
	j.t.Helper()
	j.replay(func(m *memory) { m.forgetFrom(0) })
}

func (j *Job[Out]) replay(redo func(*memory)) {
	j.t.Helper()
	if j.state != jobs.Faulted && j.state != jobs.Cancelled {
		j.t.Fatalf("the job is %s, and only a faulted or cancelled job can be replayed", j.state)
	}
	defer j.memory.lock()()
	redo(j.memory)
	j.memory.reopen()
	j.state, j.errors, j.repeated, j.Task.IdempotencyKey = jobs.Queued, 0, false, rand.Text()
}

// forgetFrom drops the steps that were begun at a tick or later, and the checkpoint if it was stored since.
func (m *memory) forgetFrom(tick int) {
	if m.checkpointed >= tick {
		m.checkpoint = nil
	}
	if m.redone == nil {
		m.redone = map[string]int{}
	}
	for _, s := range m.steps {
		if s.begun >= tick && s.Kind == journal.KindStep {
			m.redone[s.name]++
		}
	}
	m.forget(func(s *step) bool { return s.begun >= tick })
}

func (m *memory) forget(drop func(*step) bool) {
	m.steps = slices.DeleteFunc(m.steps, func(s *step) bool {
		if drop(s) {
			delete(m.named, s.name)
		}
		return m.named[s.name] == nil
	})
}

// reopen takes up the groups and the timed-out waits that the job stopped at, as sluice.steps_to_reopen does.
func (m *memory) reopen() {
	var lastWork, lastBegun int
	for _, s := range m.steps {
		switch {
		case s.Kind == journal.KindChildren && s.finished > 0:
			lastWork, lastBegun = max(lastWork, s.begun), s.begun
		case !s.TimedOut && (s.Kind != journal.KindSignal || s.finished > 0):
			lastWork, lastBegun = max(lastWork, s.finished), s.begun
		}
	}
	m.forget(func(s *step) bool { return s.Kind == journal.KindSignal && s.TimedOut && s.begun > lastBegun })
	for _, s := range m.steps {
		if s.Kind != journal.KindChildren || s.finished > 0 && s.finished < lastWork {
			continue
		}
		s.finished, s.due, s.TimedOut = 0, never, false
		for i, c := range s.children {
			if c.State == jobs.Faulted || c.State == jobs.Cancelled {
				s.children[i].State, s.children[i].Reason = jobs.Queued, ""
			}
		}
	}
}
