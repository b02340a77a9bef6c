// Command deadline shows a deadline timer: a one-shot schedule that escalates
// an invoice only if it is still open, and is cancelled with its group.
//
// Give it a scratch database. It migrates it and adds the table example_invoice.
//
//	DATABASE_URL=postgres://localhost/scratch go run ./examples/deadline
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// paymentTerm would be 30 days. The timer is a row in PostgreSQL, and outlasts any restart.
const paymentTerm = 2 * time.Second

type invoice struct {
	ID int64 `json:"id"`
}

// key names both the invoice's timer and its group.
func (i invoice) key() string { return fmt.Sprint("invoice ", i.ID) }

var config = sluice.Config{
	Conditions: []schedule.Condition{{
		Name: "invoice-open",
		SQL:  `select exists (select from example_invoice where id = ($1->>'id')::bigint and open)`,
	}},
	Workers: []routing.Worker{{
		Name:         "collections",
		Capabilities: []string{"escalate"},
		Function: local.Func(func(_ context.Context, in invoice) (outcome.Outcome, error) {
			return outcome.Succeed("reminder sent for " + in.key()), nil
		}),
	}},
	Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
}

type billing struct {
	pool      *pgxpool.Pool
	jobs      *jobs.Client
	schedules *schedule.Client
}

// issue commits an invoice and its timer together.
func (b billing) issue(ctx context.Context) (in invoice, err error) {
	err = pgx.BeginFunc(ctx, b.pool, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, `insert into example_invoice default values returning id`).Scan(&in.ID); err != nil {
			return err
		}
		return b.schedules.PutTx(ctx, tx, schedule.Schedule{
			Name: in.key(), GroupKey: in.key(), Capability: "escalate", Input: in,
			At: time.Now().Add(paymentTerm), Condition: "invoice-open",
		})
	})
	return in, err
}

// pay knows nothing of the timer. The condition keeps it from firing.
func (b billing) pay(ctx context.Context, in invoice) error {
	_, err := b.pool.Exec(ctx, `update example_invoice set open = false where id = $1`, in.ID)
	return err
}

// withdraw removes an invoice with its timer and any jobs.
func (b billing) withdraw(ctx context.Context, in invoice) error {
	return pgx.BeginFunc(ctx, b.pool, func(tx pgx.Tx) error {
		if _, err := b.jobs.CancelGroupTx(ctx, tx, in.key(), "default"); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `delete from example_invoice where id = $1`, in.ID)
		return err
	})
}

// fate waits for an invoice's deadline and says what came of it.
func (b billing) fate(ctx context.Context, in invoice) (string, error) {
	timer, err := b.schedules.Get(ctx, "default", in.key())
	for err == nil && timer.State != schedule.StateDone {
		time.Sleep(100 * time.Millisecond)
		timer, err = b.schedules.Get(ctx, "default", in.key())
	}
	switch {
	case errors.Is(err, schedule.ErrNotFound):
		return "its timer was cancelled", nil
	case err != nil:
		return "", err
	case timer.Fired == 0:
		return timer.Reason, nil
	}
	var id int64
	if err := b.pool.QueryRow(ctx, `select id from sluice.jobs where group_key = $1`, in.key()).Scan(&id); err != nil {
		return "", err
	}
	job, err := b.jobs.Wait(ctx, id)
	return fmt.Sprintf("%s with %s", job.State, job.Output), err
}

func run(ctx context.Context, pool *pgxpool.Pool, out io.Writer) error {
	if err := migrations.Up(ctx, pool); err != nil {
		return err
	}
	_, err := pool.Exec(ctx, `create table if not exists example_invoice (id bigserial primary key, open boolean not null default true)`)
	if err != nil {
		return err
	}

	b := billing{pool, jobs.NewClient(pool), schedule.NewClient(pool)}
	var invoices [3]invoice // the first stays open
	for i := range invoices {
		if invoices[i], err = b.issue(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(b.pay(ctx, invoices[1]), b.withdraw(ctx, invoices[2])); err != nil {
		return err
	}

	node, err := sluice.New(pool, config)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return node.Run(ctx) })
	tasks.Go(func() error {
		defer stop()
		for _, in := range invoices {
			fate, err := b.fate(ctx, in)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s: %s\n", in.key(), fate)
		}
		return nil
	})
	return tasks.Wait()
}

func main() {
	url := os.Getenv("DATABASE_URL")
	if url == "" {
		log.Fatal("DATABASE_URL is not set: point it at a scratch database")
	}
	pool, err := pgxpool.New(context.Background(), url)
	if err == nil {
		err = run(context.Background(), pool, os.Stdout)
		pool.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}
