package sluicetest

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
)

// Signal sends the job a signal, which is kept until it waits for one of that name.
func (j *Job[Out]) Signal(name string, payload any) {
	j.t.Helper()
	j.SignalWithID(name, payload, "")
}

// SignalWithID is [Job.Signal] with [jobs.WithSignalID]: a repeat of the id changes nothing.
func (j *Job[Out]) SignalWithID(name string, payload any, id string) {
	j.t.Helper()
	encoded, m := encode(j.t, "the payload", payload), j.memory
	defer m.lock()()
	if !j.state.Final() && (id == "" || !m.signalIDs[id]) {
		m.signals, m.signalIDs[id] = append(m.signals, sentSignal{name, encoded}), true
	}
}

// Awaits returns the name of the signal or the group of children that the last attempt stopped to wait for, if it did.
// Several are joined by " or ".
func (j *Job[Out]) Awaits() string {
	defer j.memory.lock()()
	var names []string
	for _, s := range j.memory.awaited {
		if names = append(names, s.signals...); s.Kind == journal.KindChildren {
			names = append(names, s.name)
		}
	}
	return strings.Join(names, " or ")
}

// TimeOut has the job's wait time out, which its next attempt learns. Of several, it is the one that is due first.
func (j *Job[Out]) TimeOut() {
	j.t.Helper()
	m := j.memory
	defer m.lock()()
	if len(m.awaited) == 0 || m.awaited[0].due == never {
		j.t.Fatal("the job is in no wait that has a timeout: run it until it is")
	}
	m.awaited[0].TimedOut = true
	m.finish(m.awaited[0])
	m.awaited = nil
}

// Children returns the requests that the job has spawned under a name. Nothing runs them: end each with [Job.SucceedChild] or [Job.FaultChild].
func (j *Job[Out]) Children(group string) []jobs.Request {
	defer j.memory.lock()()
	var requests []jobs.Request
	for _, c := range j.memory.childrenOf(group) {
		requests = append(requests, c.request)
	}
	return requests
}

// ChildStates returns the state of each of those children.
func (j *Job[Out]) ChildStates(group string) []jobs.State {
	defer j.memory.lock()()
	var states []jobs.State
	for _, c := range j.memory.childrenOf(group) {
		states = append(states, c.State)
	}
	return states
}

func (m *memory) childrenOf(group string) []child {
	s, _ := m.group(group) // A group that is not spawned has none.
	return s.children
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
	children := j.memory.childrenOf(group)
	if index < 0 || index >= len(children) {
		j.t.Fatalf("the job has spawned %d children as %q, so there is none with the index %d", len(children), group, index)
	}
	c := &children[index]
	c.State, c.Output, c.Reason = state, output, reason
}

// Steps returns the names of the steps, sleeps, waits and joins that have finished, in that order.
func (j *Job[Out]) Steps() []string {
	defer j.memory.lock()()
	var names []string
	for _, s := range slices.SortedFunc(slices.Values(j.memory.steps), func(a, b *step) int { return a.finished - b.finished }) {
		if s.finished > 0 {
			names = append(names, s.name)
		}
	}
	return names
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
	j.memory.keepCheckpoint(encoded)
}

// SetStep has the job go on as if an earlier attempt had kept result under name. For one from earlier code, give a [json.RawMessage].
func (j *Job[Out]) SetStep(name string, result any) {
	j.t.Helper()
	j.set(name, journal.KindStep, encode(j.t, "the result", result))
}

// SetSleep has the job go on as if it had slept under name.
func (j *Job[Out]) SetSleep(name string) {
	j.t.Helper()
	j.set(name, journal.KindSleep, nil)
}

func (j *Job[Out]) set(name string, kind journal.Kind, result json.RawMessage) {
	j.t.Helper()
	defer j.memory.lock()()
	s, err := j.memory.open(name, kind)
	if err != nil {
		j.t.Fatal(err)
	}
	s.Result = result
	j.memory.finish(s)
}
