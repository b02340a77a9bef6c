package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestMiddlewareSeesEveryAttemptOnAnyBackend(t *testing.T) {
	c := newCluster(t)
	typed := jobs.Kind[int, int]("typed").Worker(func(_ context.Context, n int) (int, error) { return 6 / n, nil })
	typed.Retry.MaxAttempts = 1
	mapped := workerOf("mapped", echo)
	mapped.MapInput = `error("no")`
	backend, awaited := newOutside("outside")
	seen := make(chan string, 10)
	c.start(sluice.Config{
		Workers: []routing.Worker{typed, mapped, awaited}, Backends: []routing.Backend{backend},
		Middleware: []routing.Middleware{func(ctx context.Context, task routing.Task, next routing.Execute) (routing.Reply, error) {
			reply, err := next(ctx, task)
			if done, ok := reply.(routing.Done); ok {
				seen <- fmt.Sprint(done.Outcome.Record().Kind, " ", done.Outcome.Record().Reason)
			} else {
				seen <- fmt.Sprintf("%T %v", reply, err)
			}
			return reply, err
		}},
	})
	for prefix, r := range map[string]jobs.Request{
		"success":                           {Capability: "typed", Input: 2},
		"failed the input does not fit int": {Capability: "typed", Input: "two"},
		"<nil> panic: runtime error":        {Capability: "typed", Input: 0},
		"failed map_input":                  {Capability: "mapped"},
		"routing.Pending <nil>":             {},
	} {
		c.add(r)
		if got := receive(t, seen); !strings.HasPrefix(got, prefix) {
			t.Errorf("got %s, want %s", got, prefix)
		}
	}
}

func TestMiddlewareRunsInOrderAndMayChangeTheTask(t *testing.T) {
	c := newCluster(t)
	wrap := func(name string) routing.Middleware {
		return func(ctx context.Context, task routing.Task, next routing.Execute) (routing.Reply, error) {
			task.Input = json.RawMessage(fmt.Sprintf(`{%q: %s}`, name, task.Input))
			return next(ctx, task)
		}
	}
	w := worker("a", echo)
	w.MapOutput = "[.]"
	c.start(sluice.Config{Workers: []routing.Worker{w}, Middleware: []routing.Middleware{wrap("first"), wrap("second")}})
	want(t, "the output", string(c.succeeds(c.add(jobs.Request{Input: 1})).Output), `[{"second": {"first": 1}}]`)
}

func TestMiddlewareIsHeldToTheRulesOfAnAttempt(t *testing.T) {
	c := newCluster(t)
	w := worker("a", succeed)
	w.Timeout, w.Retry.MaxAttempts = 3*time.Second, 1
	c.start(sluice.Config{Workers: []routing.Worker{w}, Middleware: []routing.Middleware{
		func(_ context.Context, task routing.Task, _ routing.Execute) (routing.Reply, error) {
			switch task.Tenant {
			case "panics":
				panic("oops")
			case "hangs":
				<-t.Context().Done()
			case "declines":
				return nil, outcome.DeclineWith(errors.New("suspended tenant"))
			case "garbles":
				return routing.Done{Outcome: outcome.Success{Output: json.RawMessage(`{`)}}, nil
			}
			return nil, nil
		},
	}})
	for tenant, event := range map[string]string{"panics": "errored", "hangs": "expired", "declines": "declined", "garbles": "failed", "forgets": "errored"} {
		id := c.add(jobs.Request{Tenant: tenant})
		c.reach(id, jobs.Faulted, "")
		c.wantHistory(id, "enqueued started:a "+event+" faulted")
	}
}
