package backendtest_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/backend/backendtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// queue is a backend whose work is awaited and polled. A goroutine stands for the outside party.
type queue struct {
	routing.External
	work backendtest.Work
	runs sync.Map
}

type run struct {
	stop   context.CancelFunc
	done   chan struct{}
	result outcome.Outcome
}

func (*queue) Awaits() bool { return true }

func (q *queue) Execute(_ context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	ctx, stop := context.WithCancel(context.Background())
	r := &run{stop: stop, done: make(chan struct{})}
	q.runs.Store(task.IdempotencyKey, r)
	go func() {
		defer close(r.done)
		var err error
		if r.result, err = q.work(ctx, task); err != nil {
			r.result = outcome.Fail(err.Error())
		}
	}()
	return routing.Pending{Handle: task.IdempotencyKey, PollAfter: time.Second}, nil
}

func (q *queue) Poll(_ context.Context, task routing.Task) (routing.Reply, error) {
	r, _ := q.runs.Load(task.Handle)
	select {
	case <-r.(*run).done:
		return routing.Done{Outcome: r.(*run).result}, nil
	default:
		return routing.Pending{PollAfter: time.Second}, nil
	}
}

func (q *queue) Abandon(_ context.Context, task routing.Task) error {
	if r, ok := q.runs.Load(task.Handle); ok {
		r.(*run).stop()
	}
	return nil
}

func (*queue) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}

var subject = backendtest.Subject{
	Start: func(_ *testing.T, work backendtest.Work) (routing.Backend, routing.Function) {
		return &queue{External: routing.External{BackendName: "queue"}, work: work}, routing.None{}
	},
	Lacks: []backendtest.Feature{backendtest.Errors},
}

func TestPolledBackendConforms(t *testing.T) { backendtest.Run(t, subject) }

// A subject says how to put the suite's worker behind a backend, and what the
// protocol cannot express. A test passes it to Run.
func Example() {
	backend, function := subject.Start(nil, nil)
	fmt.Println(backend.Name(), "runs", function.FunctionType(), "and lacks", subject.Lacks)
	// Output: queue runs none and lacks [errors]
}
