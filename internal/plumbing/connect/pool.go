package connect

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Pool is how Sluice sends statements to a pool, whether its own or an application's. Each runs as
// on a [Conn]: under the settings that its session lacks, at no cost where that lacks none.
type Pool struct{ *pgxpool.Pool }

// To returns the way to send statements to pool.
func To(pool *pgxpool.Pool) Pool { return Pool{pool} }

// Exec is as in pgx.
func (p Pool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	defer conn.Release()
	return On(conn).Exec(ctx, sql, args...)
}

// Query is as in pgx.
func (p Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	}
	found, _ := On(conn).Query(ctx, sql, args...)
	return ending(found, func() error {
		conn.Release()
		return nil
	})
}

// QueryRow is as in pgx.
func (p Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	found, _ := p.Query(ctx, sql, args...)
	return row{found}
}

// SendBatch is as in pgx, for a batch that leaves no transaction open.
func (p Pool) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return pgx.FailedBatchResults(batch, err)
	}
	return borrowedResults{On(conn).SendBatch(ctx, batch), conn}
}

// Begin is as in pgx.
func (p Pool) Begin(ctx context.Context) (pgx.Tx, error) { return p.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is as in pgx. The settings come first, so that what options ask for wins, and last for the whole transaction.
func (p Pool) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	if local := lacking(conn.Conn().PgConn()); local != nil {
		options.BeginQuery = local.script + beginQuery(options)
	}
	tx, err := conn.BeginTx(ctx, options)
	if err != nil {
		conn.Release()
		return nil, err
	}
	return borrowedTx{tx, conn}, nil
}

func beginQuery(o pgx.TxOptions) string {
	if o.BeginQuery != "" {
		return o.BeginQuery
	}
	words := []string{"begin", string(o.AccessMode), string(o.DeferrableMode)}
	if o.IsoLevel != "" {
		words = append(words, "isolation level", string(o.IsoLevel))
	}
	return strings.Join(words, " ")
}

// borrowedResults give their connection back when they are closed.
type borrowedResults struct {
	pgx.BatchResults
	conn *pgxpool.Conn
}

func (r borrowedResults) Close() error {
	defer r.conn.Release()
	return r.BatchResults.Close()
}

// borrowedTx gives its connection back when it ends.
type borrowedTx struct {
	pgx.Tx
	conn *pgxpool.Conn
}

func (tx borrowedTx) Commit(ctx context.Context) error {
	defer tx.conn.Release()
	return tx.Tx.Commit(ctx)
}

func (tx borrowedTx) Rollback(ctx context.Context) error {
	defer tx.conn.Release()
	return tx.Tx.Rollback(ctx)
}
