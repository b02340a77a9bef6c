package sluice_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// A quick worker declines a long invoice, so the job goes on to a careful one.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	if err := migrations.Up(ctx, pool); err != nil {
		log.Panic(err)
	}

	type Invoice struct{ Pages int }
	quick := routing.Worker{
		Name:         "quick-reader",
		Capabilities: []string{"read-invoice"},
		Priority:     1,
		Timeout:      20 * time.Second,
		Function: local.Func(func(_ context.Context, in Invoice) (outcome.Outcome, error) {
			if in.Pages > 10 {
				return outcome.Decline("more than 10 pages"), nil
			}
			return outcome.Succeed(4200), nil
		}),
	}
	careful := routing.Worker{
		Name:         "careful-reader",
		Capabilities: []string{"read-invoice"},
		Function: local.Func(func(context.Context, Invoice) (outcome.Outcome, error) {
			return outcome.Succeed(98000), nil
		}),
	}
	node, err := sluice.New(pool, sluice.Config{Workers: []routing.Worker{quick, careful}})
	if err != nil {
		log.Panic(err)
	}
	stopped := make(chan error)
	go func() { stopped <- node.Run(ctx) }()

	client := jobs.NewClient(pool)
	id, err := client.Enqueue(ctx, jobs.Request{Capability: "read-invoice", Input: Invoice{Pages: 40}})
	if err != nil {
		log.Panic(err)
	}
	job, err := client.Wait(ctx, id)
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%s on %s after %d attempts: %s\n", job.State, job.Worker, job.Attempts, job.Output)

	stop()
	if err := <-stopped; err != nil {
		log.Panic(err)
	}
}
