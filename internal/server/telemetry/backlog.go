package telemetry

import (
	"context"
	_ "embed"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// A count serves for restFactor times as long as it took, so it costs the database a twentieth of a core at most.
	restFactor = 20
	// countTime only ends a count whose connection is lost.
	countTime = 10 * time.Minute
)

//go:embed backlog.sql
var backlogSQL string

// A backlog counts every unfinished job. A count that outlasts its scrape goes on, and serves the next.
type backlog struct {
	pool *pgxpool.Pool

	mu               sync.Mutex
	samples          []sample
	err              error
	began, restUntil time.Time
	// done is not nil while a count is under way, and is closed when that ends.
	done chan struct{}
}

// read returns the latest count, with its age. It waits for a new one, if one is due, until ctx ends.
func (b *backlog) read(ctx context.Context) ([]sample, error) {
	b.mu.Lock()
	if b.done == nil && time.Now().After(b.restUntil) {
		b.done = make(chan struct{})
		go b.count(context.WithoutCancel(ctx))
	}
	done := b.done
	b.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.samples == nil {
		return nil, b.err
	}
	return append(slices.Clone(b.samples), sample{"age", nil, time.Since(b.began).Seconds()}), nil
}

func (b *backlog) count(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, countTime)
	defer cancel()
	began := time.Now()
	samples, err := readOnly(ctx, b.pool, func(tx pgx.Tx) ([]sample, error) {
		// The planner expects a group for each job, and would sort them all.
		if _, err := tx.Exec(ctx, `set local enable_sort = off; set local enable_incremental_sort = off; set local statement_timeout = '10min'`); err != nil {
			return nil, err
		}
		rows, _ := tx.Query(ctx, backlogSQL, other)
		return pgx.CollectRows(rows, pgx.RowToStructByName[sample])
	})

	b.mu.Lock()
	defer b.mu.Unlock()
	b.samples, b.err, b.began = samples, err, began
	if err == nil {
		b.restUntil = began.Add(restFactor * time.Since(began))
	}
	close(b.done)
	b.done = nil
}
