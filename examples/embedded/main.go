// Command embedded runs a node inside a Go program. It enqueues a job in a
// transaction of its own, and prints how a second worker took over from the first.
//
// Give it a scratch database, which it migrates.
//
//	DATABASE_URL=postgres://localhost/scratch go run ./examples/embedded
package main

import (
	"context"
	"fmt"
	"io"
	"log"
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
)

type invoice struct {
	Pages int `json:"pages"`
}

type total struct {
	Cents int `json:"cents"`
}

var workers = []routing.Worker{{
	Name: "quick-reader", Capabilities: []string{"read-invoice"}, Priority: 10, Timeout: 10 * time.Second,
	Function: local.Func(func(ctx context.Context, in invoice) (outcome.Outcome, error) {
		if in.Pages > 10 {
			return outcome.Decline("more than 10 pages"), nil
		}
		return read(ctx, in)
	}),
}, {
	Name: "careful-reader", Capabilities: []string{"read-invoice"}, Function: local.Func(read),
}}

func read(_ context.Context, in invoice) (outcome.Outcome, error) {
	return outcome.Succeed(total{Cents: 105 * in.Pages}), nil
}

func main() {
	if err := run(context.Background(), os.Getenv("DATABASE_URL"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := migrations.Up(ctx, pool); err != nil {
		return err
	}
	node, err := sluice.New(pool, sluice.Config{Workers: workers})
	if err != nil {
		return err
	}

	ctx, drain := context.WithCancel(ctx)
	defer drain()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return node.Run(ctx) })
	tasks.Go(func() error {
		defer drain()
		return readInvoice(ctx, pool, out)
	})
	return tasks.Wait()
}

func readInvoice(ctx context.Context, pool *pgxpool.Pool, out io.Writer) error {
	client := jobs.NewClient(pool)
	var id int64
	// The job commits with whatever else the transaction writes, or not at all.
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) (err error) {
		id, err = client.EnqueueTx(ctx, tx, jobs.Request{Capability: "read-invoice", Input: invoice{Pages: 40}})
		return err
	})
	if err != nil {
		return err
	}
	job, err := client.Wait(ctx, id)
	if err != nil {
		return err
	}
	events, err := client.Events(ctx, id)
	if err != nil {
		return err
	}
	for _, e := range events {
		if e.Worker != "" {
			fmt.Fprintln(out, e.Worker, e.Type)
		}
	}
	_, err = fmt.Fprintln(out, job.State, string(job.Output))
	return err
}
