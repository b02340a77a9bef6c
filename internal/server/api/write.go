package api

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// write makes a change that an application's open transaction may be in the way of.
func write[T any](ctx context.Context, s *Server, do func(pgx.Tx) (T, error)) (answer T, err error) {
	err = s.writes.Run(ctx, locks.Patience, func(tx pgx.Tx) (err error) {
		answer, err = do(tx)
		return err
	})
	return answer, err
}

// call is [write] for one of the public SQL functions.
func call[T any](ctx context.Context, s *Server, sql string, args ...any) (T, error) {
	return write(ctx, s, func(tx pgx.Tx) (answer T, err error) {
		err = tx.QueryRow(ctx, sql, args...).Scan(&answer)
		return answer, err
	})
}

// flowClient is a [flow.Client] whose changes go through [write].
type flowClient struct {
	*flow.Client
	server *Server
}

func (c flowClient) Pause(ctx context.Context, capability string) (bool, error) {
	return call[bool](ctx, c.server, `select sluice.pause($1)`, capability)
}

func (c flowClient) Resume(ctx context.Context, capability string) (bool, error) {
	return call[bool](ctx, c.server, `select sluice.resume($1)`, capability)
}

func (c flowClient) PauseWorker(ctx context.Context, worker string) (bool, error) {
	return c.onWorker(ctx, `select sluice.pause_worker($1)`, worker)
}

func (c flowClient) ResumeWorker(ctx context.Context, worker string) (bool, error) {
	return c.onWorker(ctx, `select sluice.resume_worker($1)`, worker)
}

func (c flowClient) Probe(ctx context.Context, worker string) (bool, error) {
	return c.onWorker(ctx, `select sluice.probe($1)`, worker)
}

func (c flowClient) onWorker(ctx context.Context, sql, worker string) (bool, error) {
	changed, err := call[bool](ctx, c.server, sql, worker)
	if sqlstate.Is(err, pgerrcode.InvalidParameterValue) {
		return false, flow.ErrNoWorker
	}
	return changed, err
}

// callbackPools keeps callbacks from queueing behind other requests: a report that comes late is lost.
type callbackPools struct {
	shared *pgxpool.Pool
	// reserve has one connection, which is opened when the others are all in use.
	reserve *pgxpool.Pool
}

func (p *callbackPools) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	if stat := p.shared.Stat(); stat.AcquiredConns()+stat.ConstructingConns() < stat.MaxConns() {
		// Another request may get there first.
		brief, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		defer cancel()
		if tx, err := connect.To(p.shared).BeginTx(brief, options); err == nil {
			return tx, nil
		}
	}
	return connect.To(p.reserve).BeginTx(ctx, options)
}
