package recovery_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/recovery"
)

// A node's health has the status of its start-up recovery, from before it runs.
func ExampleStatus() {
	pool, err := pgxpool.New(context.Background(), "postgres://localhost/app")
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	node, err := sluice.New(pool, sluice.Config{Name: "web-1"})
	if err != nil {
		log.Fatal(err)
	}

	switch node.Health().Recovery {
	case recovery.Pending:
		fmt.Println("interrupted work may remain to be found")
	case recovery.Completed:
		fmt.Println("all interrupted work is with its owners")
	case recovery.Failed:
		fmt.Println("the database refuses the search: see the log")
	}
	// Output: interrupted work may remain to be found
}
