package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestMistakeInTheConfigIsNamed(t *testing.T) {
	c := newCluster(t)
	mapped := worker("a", succeed)
	mapped.MapInput = ".["
	for message, config := range map[string]sluice.Config{
		`worker "a": the name is taken`:           {Workers: []routing.Worker{worker("a", succeed), worker("a", succeed)}},
		`worker "a": capabilities is empty`:       {Workers: []routing.Worker{{Name: "a"}}},
		`worker "a": map_input is not a jq`:       {Workers: []routing.Worker{mapped}},
		`backend "local": the name is taken`:      {Backends: []routing.Backend{local.New()}},
		`capability "c": on_error is "retry"`:     {Capabilities: []sluice.Capability{{Name: "c", Policy: outcome.Policy{OnError: "retry"}}}},
		`capability "c": rate is 5 per 0s`:        {Capabilities: []sluice.Capability{{Name: "c", Limit: &flow.Limit{Rate: flow.Rate{Starts: 5}}}}},
		`lease is 10ns: use at least 1s`:          {Lease: 10},
		`retention is negative: use a positive d`: {Retention: sluice.Retention{Faulted: -time.Hour}},
	} {
		if _, err := sluice.New(c.pool, config); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %s", err, message)
		}
	}
}

func TestNodeOnAnOldSchemaSaysWhatToRun(t *testing.T) {
	t.Parallel()
	node, err := sluice.New(pgtest.Connect(t, pgtest.Empty(t)), sluice.Config{})
	must(t, err)
	if err = node.Run(t.Context()); !errors.Is(err, migrations.ErrIncompatible) || !strings.Contains(err.Error(), "migrate up") {
		t.Errorf("got %v", err)
	}
	want(t, "ready", node.Health().Ready, false)
}

func TestDrainingNodeIsReadyUntilItStops(t *testing.T) {
	c := newCluster(t)
	finish := make(chan struct{})
	node, err := sluice.New(c.pool, sluice.Config{ShutdownGrace: time.Minute, Workers: []routing.Worker{
		worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
			<-finish
			return succeed(ctx, task)
		}),
	}})
	must(t, err)
	ctx, drain := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- node.Run(ctx) }()
	c.reach(c.add(jobs.Request{}), jobs.Running, "")
	<-node.Started()
	drain()
	pgtest.Eventually(t, "the drain", func() bool { return node.Health().Draining })
	want(t, "ready while draining", node.Health().Ready, true)
	close(finish)
	must(t, <-ended)
	want(t, "ready once stopped", node.Health().Ready, false)
}

func TestShutdownHandsBackAFunctionThatIgnoresIt(t *testing.T) {
	c := newCluster(t)
	entered := make(chan struct{})
	deaf := worker("a", func(context.Context, routing.Task) (outcome.Outcome, error) {
		close(entered)
		<-t.Context().Done()
		return nil, errors.New("too late")
	})
	deaf.Retry.MaxAttempts = 1
	stop := c.serve(deaf)
	id := c.add(jobs.Request{})
	receive(t, entered)
	stop()
	c.wantHistory(id, "enqueued started:a interrupted")

	c.serve(worker("a", succeed))
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:a interrupted recovered started:a succeeded")
}

func TestStoppedNodeLeavesNoGoroutineOrLease(t *testing.T) {
	pool := pgtest.Pool(t)
	c := &cluster{jobs.NewClient(pool), t, pool}
	before := goleak.IgnoreCurrent()
	stop := c.serve(worker("a", gives(outcome.Fail("no"), nil)), worker("b", hang))
	c.addMany(20, jobs.Request{})
	c.until(`select bool_and(state = 'running' and worker = 'b') from sluice.jobs`)
	stop()

	// After a slow write, pgx keeps a reader on the test's own connection.
	pool.Reset()
	for began := time.Now(); goleak.Find(before) != nil && time.Since(began) < 30*time.Second; {
		t.Log("connections are still closing")
	}
	goleak.VerifyNone(t, before)
	want(t, "nodes", query[int](c, `select count(*) from sluice.nodes`), 0)
}
