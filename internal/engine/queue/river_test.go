package queue_test

// These tests, and the runner's, are all that Sluice assumes of River. CI runs them on the version in go.mod and on the newest.

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/riverqueue/river"

	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestRiverNeedsNoMigrationThatTheSchemaLacks(t *testing.T) {
	r := newRig(t)
	migrator, err := rivermigrate.New(riverpgxv5.New(r.pool), &rivermigrate.Config{Schema: "sluice"})
	r.must(err)
	result, err := migrator.Validate(t.Context(), nil)
	r.must(err)
	if !result.OK {
		t.Errorf("%s: apply them in a new version of the schema", result.Messages)
	}
}

func TestRiverHasNoStateOrTriggerThatTheSQLIgnores(t *testing.T) {
	r := newRig(t)
	r.want(`select enum_range(null::sluice.river_job_state)::text`, "{available,cancelled,completed,discarded,pending,retryable,running,scheduled}")
	r.want(`select count(*)::text from pg_trigger where tgrelid = 'sluice.river_job'::regclass and not tgisinternal`, "0")
}

// Left to itself, River would come back for more after a minute, and so for these after three.
func TestRiverRunsWhatItIsGivenWhenWoken(t *testing.T) {
	r, ran := newRig(t), make(chan int64, 4)
	r.add(ticket{1, 1, "0"}, ticket{2, 1, "0"}, ticket{3, 1, "0"}, ticket{4, 1, "0"})
	r.start(queue.Source{Size: 1}, func(_ context.Context, t *store.Ticket) { ran <- t.ID })
	pgtest.Eventually(t, "four steps", func() bool { return len(ran) == 4 })
}

func TestRiverRunsMoreStepsAtOnceThanOneOfItsQueuesAllows(t *testing.T) {
	const many = river.QueueNumWorkersMax + 1
	r := newRig(t)
	r.admitted = make(chan *store.Ticket, many)
	r.exec(`select sluice.add_tickets(array_agg((i, $1::text, 1, now(), '{"job": 1}')::sluice.ticket)) from generate_series(1, $2) i`, r.queue, many)
	var running atomic.Int64
	r.start(queue.Source{Size: many}, func(ctx context.Context, t *store.Ticket) {
		running.Add(1)
		r.waitForLetGo(ctx, t)
	})
	pgtest.Eventually(t, "all to run", func() bool { return running.Load() == many })
}

func TestRiverNeitherFetchesNorCompletesByItself(t *testing.T) {
	r := newRig(t)
	r.add(ticket{1, 1, "0"}, ticket{2, 1, "0"})
	r.exec(`update sluice.river_job set args = args || '{"step": "abandon"}'`)
	client := r.start(queue.Source{Size: 5}, func(_ context.Context, t *store.Ticket) {
		if t.ID == 2 {
			panic("a fault in a step")
		}
	})
	r.admits(1, 2)
	<-client.StopClaiming()
	r.close()

	r.want(`select array_agg(ticket order by ticket)::text from sluice.claims where process = 7`, "{1,2}")
	r.want(`select count(*)::text from sluice.river_leader`, "0")
}

func TestRiverLeavesItToSluiceToEndAStep(t *testing.T) {
	r := newRig(t)
	r.add(ticket{1, 1, "0"}, ticket{2, 1, "0"})
	steps := make(chan context.Context, 2)
	client := r.start(queue.Source{Size: 2}, func(ctx context.Context, _ *store.Ticket) {
		steps <- ctx
		<-ctx.Done()
	})
	first, second := <-steps, <-steps
	idle := client.StopClaiming()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	client.Close(ended)
	r.close = func() {}
	if _, limited := first.Deadline(); limited || first.Err() != nil || second.Err() != nil {
		t.Error("River bounds or ends a step")
	}
	client.GiveUp([]int64{1, 2})
	<-idle
}
