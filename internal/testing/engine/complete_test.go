package engine_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func (c *cluster) ledger() string {
	return query[string](c, `select coalesce(string_agg(entry::text, ' ' order by entry), '') from ledger`)
}

func TestCompletionCommitsWithTheWritesOrNotAtAll(t *testing.T) {
	c := newCluster(t)
	c.exec(`create table ledger (entry integer)`)
	observed := make(chan jobs.Result, 10)
	fn := func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		tx, err := c.pool.Begin(ctx)
		if err != nil {
			return nil, err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		_, err = tx.Exec(ctx, `insert into ledger select $1::integer from sluice.enqueue('receipt')`, task.Attempt)
		checkpointErr := job.CheckpointTx(ctx, tx, "rolled back")
		// A step does not wait for its own function's transaction.
		_, stepErr := job.Step(ctx, "beside", func(context.Context) (int, error) { return 1, nil })
		_, found, loadErr := job.LastCheckpoint[string](ctx)
		if err := errors.Join(err, checkpointErr, stepErr, loadErr, job.CompleteTx(ctx, tx, found)); err != nil || task.Attempt == 1 {
			return outcome.Succeed("never committed"), err
		}
		return outcome.Fail("ignored"), tx.Commit(ctx)
	}
	c.start(sluice.Config{Workers: []routing.Worker{worker("a", fn)}, Observe: func(r jobs.Result) { observed <- r }})
	id := c.add(jobs.Request{})
	want(t, "the first attempt", receive(t, observed).Event, jobs.EventErrored)
	want(t, "the second", receive(t, observed).Event, jobs.EventSucceeded)
	c.wantOutput(id, "false")
	c.wantHistory(id, "enqueued started:a errored started:a succeeded")
	want(t, "the ledger", c.ledger(), "2")
	want(t, "follow-up jobs", query[int](c, `select count(*) from sluice.jobs where capability = 'receipt'`), 1)
}

func TestCompletionInDatabaseSQL(t *testing.T) {
	c := newCluster(t)
	db := stdlib.OpenDBFromPool(c.pool)
	c.serve(worker("a", func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return nil, err
		}
		return nil, errors.Join(job.CheckpointSQLTx(ctx, tx, 1), job.CompleteSQLTx(ctx, tx, "done"), tx.Commit())
	}))
	c.wantOutput(c.add(jobs.Request{}), `"done"`)
}

func TestSQLWorkerCompletesInItsOwnTransaction(t *testing.T) {
	c := newCluster(t)
	c.exec(`create table ledger (entry integer unique deferrable initially deferred)`)
	w := worker("a", nil)
	w.Function = local.SQL{Query: `insert into ledger values ($1::integer) returning entry`, Pool: c.pool, Complete: true}
	observed := make(chan jobs.Result, 10)
	c.start(sluice.Config{Workers: []routing.Worker{w}, Observe: func(r jobs.Result) { observed <- r }})
	id := c.add(jobs.Request{Input: 7})
	want(t, "the result", receive(t, observed).Event, jobs.EventSucceeded)
	c.wantOutput(id, "7")
	c.wantHistory(id, "enqueued started:a succeeded")
	want(t, "one transaction", query[bool](c, `select j.xmin = l.xmin from (select xmin from sluice.job union all select xmin from sluice.history) j, ledger l`), true)

	c.reach(c.add(jobs.Request{Input: 7}), jobs.Faulted, `reroutes_exhausted: worker "a" failed: duplicate key`)
	want(t, "the ledger", c.ledger(), "7")
}

func TestSQLWorkersCompletionIsMapped(t *testing.T) {
	c := newCluster(t)
	w := worker("a", nil)
	w.Function, w.MapOutput = local.SQL{Query: `select $1::integer`, Pool: c.pool, Complete: true}, ". + 1"
	c.serve(w)
	id := c.add(jobs.Request{Input: 7})
	c.wantOutput(id, "8")
	c.drains()
	c.wantHistory(id, "enqueued started:a succeeded")
}

func TestRule15OnlyTheCurrentAttemptMayWrite(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	contexts := make(chan context.Context, 2)
	c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		contexts <- context.WithoutCancel(ctx)
		return d.run(ctx, task)
	}))
	id := c.add(jobs.Request{})
	first, old := receive(t, d.entered), receive(t, contexts)
	d.leave <- nil
	second := receive(t, d.entered)
	want(t, "one assignment", second.IdempotencyKey, first.IdempotencyKey)

	for _, call := range []string{
		`attempt($1)`, `complete($1)`, `take_result($1, 'success')`, `take_result($1, 'snooze')`, `record_step($1, 'a')`, `sleep($1, 'a', now())`,
		`wait_for($1, 'a')`, `spawn($1, 'a', '[]')`, `join($1, 'a')`, `read_children($1, 'a')`,
	} {
		c.wantRefusal("SL409", `select sluice.`+call, first.AttemptToken)
		for _, unknown := range []string{"", second.AttemptToken[len("attempt.1."):], "attempt.1.2" + first.AttemptToken[len("attempt.1.1"):]} {
			c.wantRefusal("SL401", `select sluice.`+call, unknown)
		}
	}
	beat := `select sluice.heartbeat($1, '{"done": 1}', '1')`
	want(t, "the old attempt's heartbeat", query[bool](c, beat, first.AttemptToken), false)
	_, err := job.Step(old, "late", func(context.Context) (int, error) { return 1, nil })
	want(t, "its step", err, job.ErrAttemptOver)
	want(t, "its checkpoint", job.Checkpoint(old, 1), job.ErrAttemptOver)
	c.exec(`select sluice.record_progress(array[$1::bigint], '{1}', '[{"done": 1}]')`, id)
	want(t, "what it wrote", query[int](c, `select count(*) from (
		select from sluice.step union all select from sluice.checkpoint union all select from sluice.progress) kept`), 0)

	want(t, "the current attempt's heartbeat", query[bool](c, beat, second.AttemptToken), true)
	c.exec(`select sluice.cancel($1)`, id)
	want(t, "its heartbeat once cancelled", query[bool](c, beat, second.AttemptToken), false)
}

func TestExpiryWaitsForAnOpenCompletion(t *testing.T) {
	c := newCluster(t)
	tx, open := c.begin(pgx.ReadCommitted), make(chan pgx.Tx)
	w := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		err := job.CompleteTx(context.WithoutCancel(ctx), tx, 1)
		<-ctx.Done()
		open <- tx
		return nil, err
	})
	w.Timeout = 5 * time.Second
	c.serve(w)
	id := c.add(jobs.Request{})
	must(t, receive(t, open).Commit(t.Context()))
	c.wantOutput(id, "1")
	c.drains()
	c.wantHistory(id, "enqueued started:a succeeded")
}

func TestAttemptThatHasEndedItselfReturnsInPeace(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	var stopped atomic.Int32
	stop := c.start(sluice.Config{ShutdownGrace: time.Minute, Workers: []routing.Worker{worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		o, err := d.run(ctx, task)
		if err != nil {
			stopped.Add(1)
		}
		return o, err
	})}})
	var ids []int64
	for _, call := range []string{`complete($1)`, `take_result($1, 'success')`, `sleep($1, 'nap', now() + '1 hour')`, `cancel(split_part($1, '.', 2)::bigint)`} {
		ids = append(ids, c.add(jobs.Request{}))
		c.exec(`select sluice.`+call, receive(t, d.entered).AttemptToken)
	}
	// The node has looked at them all once it stops the cancelled one.
	pgtest.Eventually(t, "an attempt is stopped", func() bool { return stopped.Load() > 0 })
	d.open()
	stop()
	want(t, "attempts that were stopped", stopped.Load(), 1)
	c.wantHistory(ids[0], "enqueued started:a succeeded")
	c.wantHistory(ids[1], "enqueued started:a succeeded")
	c.wantHistory(ids[2], "enqueued started:a suspended")
}

func TestEchoedTokenReachesNoViewOrEvent(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.Attempt == 1 {
			return nil, errors.New("refused " + task.AttemptToken)
		}
		return outcome.Failed{Reason: task.AttemptToken, Output: []byte(`"` + task.AttemptToken + `"`)}, nil
	}), worker("b", yields(func(_ context.Context, task routing.Task) (string, error) { return task.AttemptToken, nil })))
	c.wantOutput(c.add(jobs.Request{}), `"[redacted]"`)
	want(t, "events with a token", query[int](c, `select count(*) from sluice.events e where e::text like '%attempt.%'`), 0)
}

func TestNewCheckpointResetsTheCountOfCrashes(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	c.serve(worker("a", d.run))
	id := c.add(jobs.Request{})
	for crash := range 11 {
		c.exec(`select sluice.heartbeat($1, checkpoint => to_jsonb($2::integer))`, receive(t, d.entered).AttemptToken, min(crash, 6))
		c.exec(`select sluice.interrupt(array[id], 'died', array[attempts::text]) from (select * from sluice.job for update) j`)
	}
	want(t, "attempts", c.reach(id, jobs.Faulted, "crash_loop").Attempts, 11)
}
