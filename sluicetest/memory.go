package sluicetest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
)

// largestValue is the database's default limit on an output, a step's result and a checkpoint.
const largestValue = 1 << 20

// memory keeps for one job what the database would.
type memory struct {
	mu sync.Mutex
	// current is the attempt that may write.
	current    *attempt
	progress   jobs.Progress
	checkpoint json.RawMessage
	lines      []jobs.LogLine
	messages   []json.RawMessage
	// steps are in the order in which they were begun.
	steps     []*step
	named     map[string]*step
	redone    map[string]int
	signals   []sentSignal
	signalIDs map[string]bool
	spawned   int64
	undos     []undo
	undone    []jobs.Request
	// ticks orders what happens, and checkpointed is when the checkpoint was stored.
	ticks, checkpointed int
	// advancedAt is when a step or a checkpoint was last kept.
	advancedAt time.Time
	// slept is the job's clock, which only its sleeps and snoozes move.
	slept time.Duration
	// suspended says how the last attempt stopped, and awaited what the test is to end, with the one that is due first in front.
	suspended bool
	awaited   []*step
}

// A step is also a sleep, a wait or a group of children.
type step struct {
	journal.Step
	name string
	// begun and finished are ticks, and finished is zero until it has.
	begun, finished int
	// due is by the job's clock.
	due      time.Duration
	signals  []string
	children []child
}

const never = time.Duration(1<<63 - 1)

type sentSignal struct {
	name    string
	payload json.RawMessage
}

type child struct {
	journal.Child
	request jobs.Request
}

func newMemory() *memory { return &memory{named: map[string]*step{}, signalIDs: map[string]bool{}} }

func (m *memory) lock() (unlock func()) {
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *memory) isSuspended() bool {
	defer m.lock()()
	return m.suspended
}

func (m *memory) lastAdvance() time.Time {
	defer m.lock()()
	return m.advancedAt
}

func (m *memory) begin() *attempt {
	defer m.lock()()
	m.current, m.suspended, m.awaited, m.advancedAt = &attempt{memory: m}, false, nil, time.Time{}
	return m.current
}

func (m *memory) tick() int {
	m.ticks++
	return m.ticks
}

// open returns the step that has a name, and adds it if there is none.
func (m *memory) open(name string, kind journal.Kind, signals ...string) (*step, error) {
	s := m.named[name]
	signals = slices.Compact(slices.Sorted(slices.Values(signals)))
	if s == nil {
		s = &step{Step: journal.Step{Kind: kind}, name: name, begun: m.tick(), due: never, signals: signals}
		m.steps, m.named[name], m.advancedAt = append(m.steps, s), s, time.Now()
	} else if s.Kind != kind || !slices.Equal(s.signals, signals) {
		return nil, journal.Invalid(fmt.Errorf("the name %q is already that of %s: give each step a name of its own",
			name, strings.TrimSpace(fmt.Sprint("a ", s.Kind, " ", strings.Join(s.signals, " or ")))))
	}
	return s, nil
}

func (m *memory) finish(s *step) { s.finished = cmp.Or(s.finished, m.tick()) }

func (m *memory) keepCheckpoint(checkpoint json.RawMessage) {
	if string(checkpoint) != string(m.checkpoint) {
		m.checkpoint, m.checkpointed, m.advancedAt = checkpoint, m.tick(), time.Now()
	}
}

// attempt is the [journal.Journal] of one attempt.
type attempt struct {
	*memory
	number    int
	completed json.RawMessage
}

// end refuses the attempt's later writes, and returns the output that it completed its job with, if it did.
func (a *attempt) end() json.RawMessage {
	defer a.lock()()
	a.current = nil
	return a.completed
}

// write makes a change, if the attempt is the current one and the value that it stores is within the limit.
func (a *attempt) write(what string, value json.RawMessage, change func() error) error {
	defer a.lock()()
	if a.current != a {
		return journal.ErrAttemptOver
	} else if len(value) > largestValue {
		return journal.Invalid(fmt.Errorf("%s is over the limit of %d bytes, with %d: store it elsewhere and keep a reference", what, largestValue, len(value)))
	}
	return change()
}

// do is write for a change that stores no value.
func (a *attempt) do(change func() error) error { return a.write("", nil, change) }

func (a *attempt) Load(context.Context) (journal.Kept, error) {
	defer a.lock()()
	kept := journal.Kept{Checkpoint: a.checkpoint, Steps: map[string]journal.Step{}, Redone: a.redone}
	for _, s := range a.steps {
		if s.finished > 0 {
			kept.Steps[s.name] = s.Step
		}
	}
	return kept, nil
}

func (a *attempt) Progress(p jobs.Progress) {
	defer a.lock()()
	if a.current == a {
		a.progress = p
	}
}

func (a *attempt) Checkpoint(_ context.Context, _ journal.Tx, checkpoint json.RawMessage) error {
	return a.write("the checkpoint", checkpoint, func() error {
		a.keepCheckpoint(checkpoint)
		return nil
	})
}

func (a *attempt) Complete(_ context.Context, _ journal.Tx, output json.RawMessage) error {
	return a.write("the output", output, func() error {
		a.completed, a.current = output, nil
		return nil
	})
}

func (a *attempt) RecordStep(_ context.Context, name string, result json.RawMessage) (json.RawMessage, error) {
	return result, a.write(fmt.Sprintf("the result of step %q", name), result, func() error {
		s, err := a.open(name, journal.KindStep)
		if err == nil {
			s.Result = result
			a.finish(s)
		}
		return err
	})
}

func (a *attempt) Spawn(_ context.Context, name string, first int, requests []jobs.Request) error {
	if _, err := jobs.Encode(requests...); err != nil {
		return journal.Invalid(err)
	}
	return a.do(func() error {
		s, err := a.open(name, journal.KindChildren)
		if err != nil || first < len(s.children) {
			return err
		}
		for _, r := range requests {
			a.spawned++
			s.children = append(s.children, child{journal.Child{Index: len(s.children), ID: 1 + a.spawned, Capability: r.Capability, State: jobs.Queued}, r})
		}
		return nil
	})
}

func (m *memory) group(name string) (*step, error) {
	if s := m.named[name]; s != nil && s.Kind == journal.KindChildren {
		return s, nil
	}
	return &step{}, journal.Invalid(fmt.Errorf("the job has no group of children named %q: spawn it first", name))
}

func (a *attempt) Children(_ context.Context, name string, first int) (page []journal.Child, err error) {
	err = a.do(func() error {
		s, err := a.group(name)
		for _, c := range s.children[min(first, len(s.children)):min(first+journal.Page, len(s.children))] {
			page = append(page, c.Child)
		}
		return err
	})
	return page, err
}
