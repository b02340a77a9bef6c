package backendtest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const (
	// patience is how long the suite waits for anything that should happen at once.
	patience  = time.Minute
	pollEvery = 10 * time.Millisecond
	maxOutput = 64 << 10
)

// rig stands in for a node with one worker.
type rig struct {
	t         *testing.T
	backend   routing.Backend
	function  routing.Function
	executor  *executor.Executor
	callbacks *httptest.Server
	// reports holds the first outcome reported for each callback token.
	reports sync.Map
}

func (s Subject) rig(t *testing.T, work Work) *rig {
	return newRig(t, func(t *testing.T) (routing.Backend, routing.Function) { return s.Start(t, work) })
}

func newRig(t *testing.T, start func(*testing.T) (routing.Backend, routing.Function)) *rig {
	r := &rig{t: t}
	r.callbacks = httptest.NewServer(http.HandlerFunc(r.takeReport))
	t.Cleanup(r.callbacks.Close)
	r.backend, r.function = start(t)
	if closer, ok := r.backend.(io.Closer); ok {
		t.Cleanup(func() {
			if err := closer.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
		})
	}
	var err error
	if r.executor, err = executor.New(routing.Worker{Function: r.function}); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) takeReport(w http.ResponseWriter, req *http.Request) {
	var record outcome.Record
	if err := json.NewDecoder(req.Body).Decode(&record); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reported, err := record.Outcome()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.reports.LoadOrStore(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "), reported)
}

func (r *rig) task(input string) routing.Task {
	return routing.Task{
		JobID:          1<<53 + 1,
		Attempt:        2,
		Capability:     "read-invoice",
		Tenant:         routing.DefaultTenant,
		Worker:         "reader",
		Input:          json.RawMessage(input),
		IdempotencyKey: rand.Text(),
		JobKey:         rand.Text(),
		RunAt:          time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.FixedZone("", 3600)),
		CallbackToken:  rand.Text(),
		CallbackURL:    r.callbacks.URL,
		Deadline:       time.Now().Add(patience),
		TraceParent:    "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01",
		MaxOutput:      maxOutput,
		Parents:        func(context.Context) ([]routing.Parent, error) { return []routing.Parent{}, nil },
	}
}

// run makes one attempt and follows it to its end.
func (r *rig) run(task routing.Task) (outcome.Outcome, error) {
	reply, err := r.executor.Execute(r.t.Context(), r.backend, task)
	if err != nil {
		return nil, err
	}
	return r.follow(task, reply)
}

// follow waits for a report, a poll or the deadline to end a Pending reply. It
// polls sooner than the backend asks, as a node may after a restart.
func (r *rig) follow(task routing.Task, reply routing.Reply) (outcome.Outcome, error) {
	ctx := r.t.Context()
	for tick := time.Tick(pollEvery); ; <-tick {
		switch reply := reply.(type) {
		case routing.Done:
			return reply.Outcome, nil
		case routing.Pending:
			if reply.Handle != "" {
				task.Handle = reply.Handle
			}
		}
		var err error
		if reported, ok := r.reports.Load(task.CallbackToken); ok {
			reply, err = r.executor.Conclude(ctx, task, reported.(outcome.Outcome))
		} else {
			reply, err = r.executor.Check(ctx, r.backend, task, time.Now().After(task.Deadline))
		}
		if err != nil {
			return nil, err
		}
	}
}

// expect runs a task and stops the test unless it ends in that kind of outcome.
func (r *rig) expect(kind outcome.Kind, task routing.Task) outcome.Record {
	r.t.Helper()
	o, err := r.run(task)
	return r.wantKind(kind, o, err)
}

func (r *rig) wantKind(kind outcome.Kind, o outcome.Outcome, err error) outcome.Record {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("got the error %q, want %s", err, kind)
	}
	record := o.Record()
	if record.Kind != kind {
		r.t.Fatalf("got %s (%.200q), want %s", record.Kind, record.Reason, kind)
	}
	return record
}

// hang is a worker that never concludes.
type hang struct {
	test             context.Context
	started, stopped chan struct{}
}

func newHang(t *testing.T) hang {
	return hang{t.Context(), make(chan struct{}, 1), make(chan struct{}, 1)}
}

func (h hang) work(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
	signal(h.started)
	select {
	case <-ctx.Done():
		signal(h.stopped)
		return nil, ctx.Err()
	case <-h.test.Done():
		return nil, h.test.Err()
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func receive[T any](t *testing.T, c <-chan T, what string) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatalf("waited %s for %s", patience, what)
		panic("unreachable")
	}
}

type answer struct {
	reply routing.Reply
	err   error
}

func background(call func() (routing.Reply, error)) <-chan answer {
	answers := make(chan answer, 1)
	go func() {
		reply, err := call()
		answers <- answer{reply, err}
	}()
	return answers
}

// lapse is a context whose deadline passes when its channel is closed, so that a
// check can wait for the worker to begin however slow the machine is.
type lapse struct {
	context.Context
	done chan struct{}
}

func (l lapse) Done() <-chan struct{} { return l.done }

func (l lapse) Err() error {
	select {
	case <-l.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
