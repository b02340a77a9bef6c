package backendtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// exact holds numbers that a float64 would change, and text that looks like an escape.
const exact = `{"id":9007199254740993,"big":123456789012345678901234567890,"rate":0.1234567890123456789012345,"text":"\\u0000 é 請求書\n"}`

func returns(o outcome.Outcome, err error) Work {
	return func(context.Context, routing.Task) (outcome.Outcome, error) { return o, err }
}

func succeedsWith(output string) Work {
	return returns(outcome.Success{Output: json.RawMessage(output)}, nil)
}

// records is a worker that succeeds and passes on the tasks that it gets.
func records() (Work, <-chan routing.Task) {
	seen := make(chan routing.Task, 16)
	return func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		seen <- task
		return outcome.Success{Output: json.RawMessage(`{}`)}, nil
	}, seen
}

func sameJSON(t *testing.T, what string, got json.RawMessage, want string) {
	t.Helper()
	var values [2]any
	for i, document := range [][]byte{got, []byte(want)} {
		decoder := json.NewDecoder(bytes.NewReader(document))
		decoder.UseNumber()
		if err := decoder.Decode(&values[i]); err != nil {
			t.Errorf("%s is %.200q: %v", what, document, err)
			return
		}
	}
	if !reflect.DeepEqual(values[0], values[1]) {
		t.Errorf("%s is %.300s, want %.300s", what, got, want)
	}
}

type stranger struct{}

// FunctionType borrows a known name, which must not be enough to be accepted.
func (stranger) FunctionType() string { return routing.None{}.FunctionType() }

func acceptance(t *testing.T, s Subject) {
	r := s.rig(t, succeedsWith(`{}`))
	if err := routing.ValidateName("the backend's name", r.backend.Name()); err != nil {
		t.Error(err)
	}
	if !r.backend.Supports("read-invoice", routing.DefaultTenant) || !r.backend.CanExecute(r.function) {
		t.Error("the backend refuses its own work")
	}
	refused := []routing.Function{nil, stranger{}}
	if _, external := r.function.(routing.None); !external {
		refused = append(refused, routing.None{})
	}
	for _, fn := range refused {
		if r.backend.CanExecute(fn) {
			t.Errorf("the backend accepts a function of type %T, which it cannot run", fn)
		}
	}
}

func success(t *testing.T, s Subject) {
	var calls atomic.Int32
	r := s.rig(t, func(context.Context, routing.Task) (outcome.Outcome, error) {
		calls.Add(1)
		return outcome.Success{Output: json.RawMessage(`{"total":42}`)}, nil
	})
	got := r.expect(outcome.KindSuccess, r.task(`{}`))
	if s.has(Output) {
		sameJSON(t, "the output", got.Output, `{"total":42}`)
	}
	if n := calls.Load(); n != 1 {
		t.Errorf("one attempt ran the worker %d times", n)
	}
}

func concludes(kind outcome.Kind) func(*testing.T, Subject) {
	return func(t *testing.T, s Subject) {
		given := outcome.Record{Kind: kind, Reason: "página 3 is 100% blank"}
		if s.has(Output, PartialOutput) {
			given.Output = json.RawMessage(`{"pages":2}`)
		}
		r := s.rig(t, returns(given.Outcome()))
		got := r.expect(kind, r.task(`{}`))
		if got.Reason == "" || s.has(Reasons) && !strings.Contains(got.Reason, given.Reason) {
			t.Errorf("the reason is %q, and the worker given %q", got.Reason, given.Reason)
		}
		if given.Output != nil {
			sameJSON(t, "the partial output", got.Output, string(given.Output))
		}
	}
}

func workerError(t *testing.T, s Subject) {
	r := s.rig(t, returns(nil, errors.New("the disk is full")))
	if o, err := r.run(r.task(`{}`)); err == nil {
		t.Errorf("a worker's error became the outcome %+v", o.Record())
	} else if s.has(Outages) {
		wantClass(t, err, outcome.ClassOrdinary)
	}
}

func unavailable(t *testing.T, s Subject) {
	r := s.rig(t, returns(nil, outcome.Unavailable(errors.New("the ledger is down"))))
	_, err := r.run(r.task(`{}`))
	wantClass(t, err, outcome.ClassUnavailable)
}

func wantClass(t *testing.T, err error, want outcome.Class) {
	t.Helper()
	if got := outcome.ClassOf(err); got != want {
		t.Errorf("the error %v has the class %q, want %q", err, got, want)
	}
}

func unreachable(t *testing.T, s Subject) {
	r := newRig(t, s.Down)
	task := r.task(`{}`)
	if !r.backend.Supports(task.Capability, task.Tenant) || !r.backend.CanExecute(r.function) {
		t.Error("the backend stops accepting its work while the other side is down")
	}
	reply, err := r.executor.Execute(t.Context(), r.backend, task)
	if err == nil {
		t.Fatalf("got %+v, want an error", reply)
	}
	if strings.Contains(err.Error(), task.CallbackToken) {
		t.Errorf("the error holds the callback token: %v", err)
	}
	if s.has(Outages) {
		wantClass(t, err, outcome.ClassUnavailable)
	}
}

func timeout(t *testing.T, s Subject) {
	r := s.rig(t, newHang(t).work)
	for limit := 200 * time.Millisecond; ; limit *= 2 {
		task := r.task(`{}`)
		task.Deadline = time.Now().Add(limit)
		o, err := r.run(task)
		// On a busy machine a backend may not connect in so short a time, and rightly calls that an outage.
		if outcome.ClassOf(err) == outcome.ClassUnavailable && limit < 10*time.Second {
			continue
		}
		r.wantKind(outcome.KindExpired, o, err)
		if early := time.Until(task.Deadline); early > 0 {
			t.Errorf("the attempt expired %s before its deadline", early)
		}
		return
	}
}

func noConversion(t *testing.T, s Subject) {
	h := newHang(t)
	r := s.rig(t, h.work)
	ctx := lapse{context.Background(), make(chan struct{})}
	task := r.task(`{}`)
	answers := background(func() (routing.Reply, error) { return r.backend.Execute(ctx, r.function, task) })
	receive(t, h.started, "the worker to begin")
	close(ctx.done)
	got := receive(t, answers, "Execute to return after its deadline")
	if done, ok := got.reply.(routing.Done); ok && got.err == nil {
		t.Fatalf("Execute turned its deadline into %+v: return an error", done.Outcome)
	}
	pending, ok := got.reply.(routing.Pending)
	if watcher, watches := r.backend.(routing.Watcher); ok && watches {
		task.Handle, task.Deadline = pending.Handle, time.Now().Add(-time.Hour)
		reply, err := watcher.Poll(t.Context(), task)
		if done, ok := reply.(routing.Done); ok && err == nil {
			t.Errorf("Poll turned a missed deadline into %+v: answer Pending", done.Outcome)
		}
	}
}

func cancellation(t *testing.T, s Subject) {
	h := newHang(t)
	r := s.rig(t, h.work)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	task := r.task(`{}`)
	answers := background(func() (routing.Reply, error) { return r.executor.Execute(ctx, r.backend, task) })
	receive(t, h.started, "the worker to begin")

	if awaiter, ok := r.backend.(routing.Awaiter); ok && awaiter.Awaits() {
		got := receive(t, answers, "Execute to answer Pending")
		pending, ok := got.reply.(routing.Pending)
		if !ok {
			t.Fatalf("got %+v and the error %v, want Pending", got.reply, got.err)
		}
		task.Handle = pending.Handle
		for range 2 {
			if err := executor.Abandon(t.Context(), r.backend, task); err != nil {
				t.Errorf("Abandon: %v", err)
			}
		}
	} else {
		cancel()
		if got := receive(t, answers, "Execute to return"); !errors.Is(got.err, executor.ErrStopped) {
			t.Errorf("got %+v and the error %v, want ErrStopped", got.reply, got.err)
		}
	}
	if s.has(Stops) {
		receive(t, h.stopped, "the cancellation to reach the worker")
	}
}

func inputDigits(t *testing.T, s Subject) {
	work, seen := records()
	r := s.rig(t, work)
	r.expect(outcome.KindSuccess, r.task(exact))
	sameJSON(t, "the worker's input", receive(t, seen, "the task").Input, exact)
}

func outputDigits(t *testing.T, s Subject) {
	r := s.rig(t, succeedsWith(exact))
	sameJSON(t, "the output", r.expect(outcome.KindSuccess, r.task(`{}`)).Output, exact)
}

func oversized(t *testing.T, s Subject) {
	r := s.rig(t, succeedsWith(`{"text":"`+strings.Repeat("x", 32*maxOutput)+`"}`))
	if got := r.expect(outcome.KindFailed, r.task(`{}`)); !strings.Contains(got.Reason, strconv.Itoa(maxOutput)) {
		t.Errorf("the reason %.200q does not name the limit of %d bytes", got.Reason, maxOutput)
	}
	if _, external := r.function.(routing.None); !external {
		return
	}
	reply, _ := r.backend.Execute(t.Context(), r.function, r.task(`{}`))
	if done, ok := reply.(routing.Done); ok && len(done.Outcome.Record().Output) > 2*maxOutput {
		t.Errorf("the backend kept %d bytes of output: read no further than Task.MaxOutput", len(done.Outcome.Record().Output))
	}
}

func unstorable(t *testing.T, s Subject) {
	r := s.rig(t, succeedsWith(`{"text":"a\u0000b"}`))
	if got := r.expect(outcome.KindFailed, r.task(`{}`)); !strings.Contains(got.Reason, "NUL") {
		t.Errorf("the reason %q does not name the NUL character", got.Reason)
	}
}

func names(t *testing.T, s Subject) {
	work, seen := records()
	r := s.rig(t, work)
	for _, name := range []string{"billing.eu: read", "a\r\nSluice-Tenant: b", "Zürich 請求書 🧾", " 100%41+$(x) 'y' \"z\"\t"} {
		want := r.task(`{}`)
		want.Capability, want.Tenant = name+"c", "t"+name
		r.expect(outcome.KindSuccess, want)
		if got := receive(t, seen, "the task"); identity(got) != identity(want) {
			t.Errorf("the worker got %s, want %s", identity(got), identity(want))
		}
	}
}

func identity(t routing.Task) string {
	return fmt.Sprintf("job %d, attempt %d, capability %q, tenant %q, key %q", t.JobID, t.Attempt, t.Capability, t.Tenant, t.IdempotencyKey)
}

func jobKey(t *testing.T, s Subject) {
	work, seen := records()
	r := s.rig(t, work)
	for _, schedule := range []string{"", "Zürich: 100%41+ nightly"} {
		want := r.task(`{}`)
		want.Schedule = schedule
		r.expect(outcome.KindSuccess, want)
		if got := receive(t, seen, "the task"); got.JobKey != want.JobKey || !got.RunAt.Equal(want.RunAt) || got.Schedule != want.Schedule {
			t.Errorf("the worker got the job key %q, the slot %s and the schedule %q, want %q, %s and %q",
				got.JobKey, got.RunAt, got.Schedule, want.JobKey, want.RunAt, want.Schedule)
		}
	}
}

func traces(t *testing.T, s Subject) {
	work, seen := records()
	r := s.rig(t, work)
	traced, untraced := r.task(`{}`), r.task(`{}`)
	traced.TraceState, untraced.TraceParent = "shop=a1,bank=b2", ""
	for _, want := range []routing.Task{traced, untraced} {
		r.expect(outcome.KindSuccess, want)
		if got := receive(t, seen, "the task"); got.TraceParent != want.TraceParent || got.TraceState != want.TraceState {
			t.Errorf("the worker got the trace %q with the state %q, want %q with %q", got.TraceParent, got.TraceState, want.TraceParent, want.TraceState)
		}
	}
}

func concurrent(t *testing.T, s Subject) {
	r := s.rig(t, func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		return outcome.Success{Output: task.Input}, nil
	})
	var attempts sync.WaitGroup
	for i := range 8 {
		attempts.Go(func() {
			input := fmt.Sprintf(`{"page":"%d"}`, i)
			o, err := r.run(r.task(input))
			if got, ok := o.(outcome.Success); !ok {
				t.Errorf("%s gave %+v and the error %v", input, o, err)
			} else if s.has(Output) {
				sameJSON(t, "the output", got.Output, input)
			}
		})
	}
	attempts.Wait()
}

// recovery interrupts an attempt before it reached the worker. Whatever the
// owner's verdict, it may not claim a success that nobody worked for.
func recovery(t *testing.T, s Subject) {
	work, seen := records()
	r := s.rig(t, work)
	task := r.task(`{}`)
	event := routing.Interruption{Task: task, Backend: r.backend.Name(), Node: "gone", Reason: "its lease ran out", At: time.Now()}
	verdict, err := r.executor.Recover(t.Context(), r.backend, event)
	if err != nil {
		t.Fatalf("Recover: %v", err)
	}
	switch verdict := verdict.(type) {
	case routing.RunAgain:
		task.Attempt++
		r.expect(outcome.KindSuccess, task)
	case routing.Reply:
		if o, err := r.follow(task, verdict); err != nil || o.Record().Kind != outcome.KindSuccess {
			t.Fatalf("after the verdict %+v the job gave %+v and the error %v", verdict, o, err)
		}
	}
	if got := receive(t, seen, "the work to be done"); s.has(Identity) && got.IdempotencyKey != task.IdempotencyKey {
		t.Errorf("the idempotency key changed from %q to %q", task.IdempotencyKey, got.IdempotencyKey)
	}
}
