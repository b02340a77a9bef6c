// Producer is an application that only enqueues. It is built against each release, and runs until its input ends.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/jobs"
)

func main() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	client := jobs.NewClient(pool)
	for range time.Tick(50 * time.Millisecond) {
		if _, err := client.Enqueue(ctx, jobs.Request{Capability: "work", Tenant: "program"}); err != nil {
			log.Fatal(err)
		}
	}
}
