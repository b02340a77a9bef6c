package sluicetest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
)

// largestValue is the database's default limit on an output, a step's result and a checkpoint.
const largestValue = 1 << 20

// memory keeps for one assignment what the database would.
type memory struct {
	mu sync.Mutex
	// current is the attempt that may write.
	current    *attempt
	progress   jobs.Progress
	checkpoint json.RawMessage
	steps      map[string]journal.Step
	finished   []string
	signals    []sentSignal
	groups     map[string][]child
	spawned    int64
	// begun has the sleeps that an attempt has stopped at.
	begun map[string]bool
	slept time.Duration
	// suspended and wait say how the last attempt stopped.
	suspended bool
	wait      wait
}

// A wait is for a signal or for children.
type wait struct {
	name, awaits string
	kind         journal.Kind
	timeout      time.Duration
}

type sentSignal struct {
	name    string
	payload json.RawMessage
}

type child struct {
	journal.Child
	request jobs.Request
}

func newMemory() *memory {
	return &memory{steps: map[string]journal.Step{}, groups: map[string][]child{}, begun: map[string]bool{}}
}

func (m *memory) lock() (unlock func()) {
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *memory) isSuspended() bool {
	defer m.lock()()
	return m.suspended
}

func (m *memory) begin() *attempt {
	defer m.lock()()
	m.current, m.suspended, m.wait = &attempt{memory: m}, false, wait{}
	return m.current
}

func (m *memory) finish(name string, step journal.Step) {
	m.steps[name], m.finished = step, append(m.finished, name)
}

func (m *memory) suspend(w wait) error {
	m.current, m.suspended, m.wait = nil, true, w
	return journal.ErrSuspended
}

// attempt is the [journal.Journal] of one attempt.
type attempt struct {
	*memory
	completed json.RawMessage
}

// end refuses the attempt's later writes, and returns the output that it completed its job with, if it did.
func (a *attempt) end() json.RawMessage {
	defer a.lock()()
	a.current = nil
	return a.completed
}

// write makes a change, if the attempt is the current one and the value that it stores is within the limit.
func (a *attempt) write(value json.RawMessage, change func() error) error {
	defer a.lock()()
	if a.current != a {
		return journal.ErrAttemptOver
	} else if len(value) > largestValue {
		return journal.Invalid(fmt.Errorf("a value is over the limit of %d bytes, with %d: store it elsewhere and keep a reference", largestValue, len(value)))
	}
	return change()
}

func (a *attempt) Load(context.Context) (journal.Kept, error) {
	defer a.lock()()
	return journal.Kept{Checkpoint: a.checkpoint, Steps: maps.Clone(a.steps)}, nil
}

func (a *attempt) Progress(p jobs.Progress) {
	defer a.lock()()
	if a.current == a {
		a.progress = p
	}
}

func (a *attempt) Checkpoint(_ context.Context, _ journal.Tx, checkpoint json.RawMessage) error {
	return a.write(checkpoint, func() error {
		a.checkpoint = checkpoint
		return nil
	})
}

func (a *attempt) Complete(_ context.Context, _ journal.Tx, output json.RawMessage) error {
	return a.write(output, func() error {
		a.completed, a.current = output, nil
		return nil
	})
}

func (a *attempt) RecordStep(_ context.Context, name string, result json.RawMessage) (json.RawMessage, error) {
	return result, a.write(result, func() error {
		a.finish(name, journal.Step{Kind: journal.KindStep, Result: result})
		return nil
	})
}

func (a *attempt) Sleep(_ context.Context, name string, d time.Duration, until time.Time) error {
	return a.write(nil, func() error {
		if !until.IsZero() {
			d = time.Until(until) - a.slept
		}
		if d <= 0 || a.begun[name] {
			a.finish(name, journal.Step{Kind: journal.KindSleep})
			return nil
		}
		a.begun[name], a.slept = true, a.slept+d
		return a.suspend(wait{})
	})
}

func (a *attempt) Snooze(_ context.Context, d time.Duration) error {
	return a.write(nil, func() error {
		a.slept += max(d, 0)
		return a.suspend(wait{})
	})
}

func (a *attempt) WaitFor(_ context.Context, name string, signals []string, timeout time.Duration) (string, json.RawMessage, error) {
	var taken sentSignal
	err := a.write(nil, func() error {
		i := slices.IndexFunc(a.signals, func(s sentSignal) bool { return slices.Contains(signals, s.name) })
		if i < 0 {
			return a.await(wait{name, strings.Join(signals, " or "), journal.KindSignal, timeout})
		}
		taken = a.signals[i]
		a.signals = slices.Delete(a.signals, i, i+1)
		a.finish(name, journal.Step{Kind: journal.KindSignal, Signal: taken.name, Result: taken.payload})
		return nil
	})
	return taken.name, taken.payload, err
}

// await suspends the attempt, unless the timeout is so short that the database would find it over at once.
func (a *attempt) await(w wait) error {
	if w.timeout > 0 && w.timeout <= time.Microsecond {
		a.finish(w.name, journal.Step{Kind: w.kind, TimedOut: true})
		return journal.ErrTimedOut
	}
	return a.suspend(w)
}

func (a *attempt) Join(_ context.Context, name string, timeout time.Duration) error {
	return a.write(nil, func() error {
		children, spawned := a.groups[name]
		switch step, joined := a.steps[name]; {
		case !spawned:
			return noGroup(name)
		case step.TimedOut:
			return journal.ErrTimedOut
		case joined:
		case slices.ContainsFunc(children, func(c child) bool { return !c.State.Final() }):
			return a.await(wait{name, name, journal.KindChildren, timeout})
		default:
			a.finish(name, journal.Step{Kind: journal.KindChildren})
		}
		return nil
	})
}

func noGroup(name string) error {
	return journal.Invalid(fmt.Errorf("the job has no group of children named %q: spawn it first", name))
}

func (a *attempt) Spawn(_ context.Context, name string, first int, requests []jobs.Request) error {
	if _, err := jobs.Encode(requests...); err != nil {
		return journal.Invalid(err)
	}
	return a.write(nil, func() error {
		group := a.groups[name]
		if first < len(group) {
			return nil
		}
		for _, r := range requests {
			a.spawned++
			group = append(group, child{journal.Child{Index: len(group), ID: 1 + a.spawned, Capability: r.Capability, State: jobs.Queued}, r})
		}
		a.groups[name] = group
		return nil
	})
}

func (a *attempt) Children(_ context.Context, name string, first int) (page []journal.Child, err error) {
	err = a.write(nil, func() error {
		group, spawned := a.groups[name]
		if !spawned {
			return noGroup(name)
		}
		for _, c := range group[min(first, len(group)):min(first+journal.Page, len(group))] {
			page = append(page, c.Child)
		}
		return nil
	})
	return page, err
}
