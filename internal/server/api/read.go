package api

import (
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/watch"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// reads have connections of their own, so that however slow they are, they hold up no enqueue and no result.
type reads struct {
	pool      *pgxpool.Pool
	jobs      *jobs.Client
	schedules *schedule.Client
	streams   *watch.Reader
	// searches has room for half of the connections, which leaves the others for a job that is asked for by its id.
	searches chan struct{}
}

func newReads(pool *pgxpool.Pool, logger *slog.Logger) reads {
	streams := watch.NewReader(connect.To(pool), func(err error) { logger.Error("open streams wait for the database", "error", err) })
	return reads{pool, jobs.NewClient(pool), schedule.NewClient(pool), streams, make(chan struct{}, max(1, pool.Config().MaxConns/2))}
}

// search runs what goes through jobs by a filter, in its turn. A change of many jobs is mostly that.
func search[T any](ctx context.Context, s *Server, do func() (T, error)) (none T, err error) {
	select {
	case s.read.searches <- struct{}{}:
		defer func() { <-s.read.searches }()
		return do()
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
