package sluicetest

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
)

// Signal sends the job a signal, which is kept until it waits for one of that name.
func (j *Job[Out]) Signal(name string, payload any) {
	j.t.Helper()
	encoded := encode(j.t, "the payload", payload)
	defer j.memory.lock()()
	j.memory.signals = append(j.memory.signals, sentSignal{name, encoded})
}

// Awaits returns the name of the signal or the group of children that the last attempt stopped to wait for, if it did.
func (j *Job[Out]) Awaits() string {
	defer j.memory.lock()()
	return j.memory.wait.awaits
}

// TimeOut has the job's wait time out, which its next attempt learns.
func (j *Job[Out]) TimeOut() {
	j.t.Helper()
	m := j.memory
	defer m.lock()()
	if m.wait.timeout == 0 {
		j.t.Fatal("the job is in no wait that has a timeout: run it until it is")
	}
	m.finish(m.wait.name, journal.Step{Kind: m.wait.kind, TimedOut: true})
	m.wait = wait{}
}

// Children returns the requests that the job has spawned under a name. Nothing runs them: end each with [Job.SucceedChild] or [Job.FaultChild].
func (j *Job[Out]) Children(group string) []jobs.Request {
	defer j.memory.lock()()
	var requests []jobs.Request
	for _, c := range j.memory.groups[group] {
		requests = append(requests, c.request)
	}
	return requests
}

// SucceedChild ends the child that has an index in a group, with an output.
func (j *Job[Out]) SucceedChild(group string, index int, output any) {
	j.t.Helper()
	j.endChild(group, index, jobs.Succeeded, encode(j.t, "the output", output), "")
}

// FaultChild ends the child that has an index in a group, with a reason.
func (j *Job[Out]) FaultChild(group string, index int, reason string) {
	j.t.Helper()
	j.endChild(group, index, jobs.Faulted, nil, reason)
}

func (j *Job[Out]) endChild(group string, index int, state jobs.State, output json.RawMessage, reason string) {
	j.t.Helper()
	defer j.memory.lock()()
	children := j.memory.groups[group]
	if index < 0 || index >= len(children) {
		j.t.Fatalf("the job has spawned %d children as %q, so there is none with the index %d", len(children), group, index)
	}
	c := &children[index]
	c.State, c.Output, c.Reason = state, output, reason
}

// Steps returns the names of the steps, sleeps, waits and joins that have finished, in that order.
func (j *Job[Out]) Steps() []string {
	defer j.memory.lock()()
	return slices.Clone(j.memory.finished)
}

// Slept returns how long the job's sleeps and snoozes would have taken.
func (j *Job[Out]) Slept() time.Duration {
	defer j.memory.lock()()
	return j.memory.slept
}

// Progress returns what the job last said of how far it is.
func (j *Job[Out]) Progress() jobs.Progress {
	defer j.memory.lock()()
	return j.memory.progress
}

// Checkpoint returns the last checkpoint, or nil.
func (j *Job[Out]) Checkpoint() json.RawMessage {
	defer j.memory.lock()()
	return j.memory.checkpoint
}

// SetCheckpoint has the next attempt resume as if an earlier one had stored checkpoint.
func (j *Job[Out]) SetCheckpoint(checkpoint any) {
	j.t.Helper()
	encoded := encode(j.t, "the checkpoint", checkpoint)
	defer j.memory.lock()()
	j.memory.checkpoint = encoded
}
