//go:build unix

package chaos

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// resumer is a worker that uses all that an attempt can do. It writes the entries 0 to 2 of
// a ledger with checkpoints, and entry 3 with its completion.
type resumer struct {
	journal
	pool *pgxpool.Pool
}

func (r resumer) worker() routing.Worker {
	return routing.Worker{
		Name: "resumer", Capabilities: []string{"resumed"}, Concurrency: 20, Timeout: time.Hour, Function: local.Func(r.run),
		// Its own transactions meet the faults too.
		Retry: outcome.Retry{MaxAttempts: 100, Delay: 20 * time.Millisecond, MaxDelay: 200 * time.Millisecond},
	}
}

func (r resumer) run(ctx context.Context, p plan) (outcome.Outcome, error) {
	task := local.TaskFrom(ctx)
	r.note("execute", local.Name, task)
	child := needing(jobs.Request{Capability: "plain", Input: p, GroupKey: "of " + strconv.FormatInt(task.JobID, 10)}, p.Needs...)
	done := output{Job: task.JobID, Worker: task.Worker, Attempt: task.Attempt}
	for _, stage := range []func() error{
		func() error { return r.step(ctx, "first", p.Takes) },
		func() error { return r.fillLedger(ctx) },
		func() error { return job.Sleep(ctx, "nap", p.Takes) },
		func() error { return job.Spawn(ctx, "parts", []jobs.Request{child, child}) },
		func() error { _, err := job.WaitFor[int64](ctx, "go", 0); return err },
		func() error { return job.Join(ctx, "parts", 0) },
		func() error { return r.step(ctx, "last", p.Takes) },
		func() error {
			return r.write(ctx, 3, func(ctx context.Context, tx pgx.Tx) error { return job.CompleteTx(ctx, tx, done) })
		},
	} {
		if err := stage(); err != nil {
			return nil, err
		}
	}
	return outcome.Succeed(done), nil
}

func (r resumer) step(ctx context.Context, name string, takes time.Duration) error {
	task := local.TaskFrom(ctx)
	_, err := job.Step(ctx, name, func(ctx context.Context) (int, error) {
		r.note("run "+name, local.Name, task)
		pause(ctx, takes)
		return task.Attempt, nil
	})
	if err == nil {
		r.note("kept "+name, local.Name, task)
	}
	return err
}

func (r resumer) fillLedger(ctx context.Context) error {
	next, _, err := job.LastCheckpoint[int](ctx)
	for ; next < 3 && err == nil; next++ {
		job.Progress(ctx, next, 3)
		err = r.write(ctx, next, func(ctx context.Context, tx pgx.Tx) error { return job.CheckpointTx(ctx, tx, next+1) })
	}
	return err
}

// write goes on when its attempt has been stopped, so that only the fence keeps it from writing twice.
func (r resumer) write(ctx context.Context, entry int, with func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `insert into ledger select $1, $2 from set_config('idle_in_transaction_session_timeout', '3s', true)`,
			local.TaskFrom(ctx).JobID, entry)
		if err != nil {
			return err
		}
		return with(ctx, tx)
	})
}

// signal sends each job its signal, at about the time that it comes to wait for it.
func (w *workload) signal(ctx context.Context, ids []int64) {
	for _, id := range ids {
		delay := time.Duration(w.random.IntN(600)) * time.Millisecond
		w.background.Go(func() {
			pause(ctx, delay)
			w.send(ctx, id)
		})
	}
}

func (w *workload) send(ctx context.Context, id int64) {
	w.insist(ctx, func() error {
		sent, err := w.client.Signal(ctx, id, "go", id)
		if sent && err == nil {
			w.promise(id, "signalled", nil)
		}
		return err
	})
}
