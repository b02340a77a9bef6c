package connect

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Held is a transaction, or a connection that was acquired from a pool.
type Held interface {
	Conn() *pgx.Conn
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

// Conn sends each statement in one batch with the settings that its session lacks: those that cannot be left on a
// pooler's session, or UTF-8 on an application's. A batch is one round trip and one transaction, and the settings end with it.
//
// So a statement must be a single one, which may run in a transaction.
type Conn struct{ held Held }

// On returns the way to send statements on held.
func On(held Held) Conn { return Conn{held} }

func (c Conn) lacking() *local {
	conn := c.held.Conn()
	if conn == nil { // An application's own kind of transaction need not show its connection.
		return nil
	}
	return lacking(conn.PgConn())
}

// Exec is as in pgx.
func (c Conn) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if c.lacking() == nil {
		return c.held.Exec(ctx, sql, args...)
	}
	results := c.SendBatch(ctx, batchOf(sql, args))
	tag, err := results.Exec()
	return tag, cmp.Or(err, results.Close())
}

// Query is as in pgx.
func (c Conn) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if c.lacking() == nil {
		return c.held.Query(ctx, sql, args...)
	}
	results := c.SendBatch(ctx, batchOf(sql, args))
	found, _ := results.Query()
	return ending(found, results.Close)
}

// QueryRow is as in pgx.
func (c Conn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	found, err := c.Query(ctx, sql, args...)
	if err != nil {
		return failedRow{err}
	}
	return row{found}
}

// SendBatch is as in pgx.
func (c Conn) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	local := c.lacking()
	if local == nil {
		return c.held.SendBatch(ctx, batch)
	}
	var whole pgx.Batch
	for _, statement := range local.statements {
		whole.Queue(statement)
	}
	whole.QueuedQueries = slices.Concat(whole.QueuedQueries, batch.QueuedQueries)
	if conn := c.held.Conn().PgConn(); conn.TxStatus() != idle { // The transaction is the application's, and goes on.
		whole.Queue(setEncoding, conn.ParameterStatus(encoding))
	}
	results := c.held.SendBatch(ctx, &whole)
	for range local.statements {
		if _, err := results.Exec(); err != nil {
			_ = results.Close()
			return pgx.FailedBatchResults(batch, err)
		}
	}
	return results
}

// batchOf drops a choice of query mode, since a batch has its connection's.
func batchOf(sql string, args []any) *pgx.Batch {
	if len(args) > 0 {
		if _, isMode := args[0].(pgx.QueryExecMode); isMode {
			args = args[1:]
		}
	}
	var batch pgx.Batch
	batch.Queue(sql, args...)
	return &batch
}

// rows have something left to do when they close, which may fail as a commit does.
type rows struct {
	pgx.Rows
	end func() error // nil once closed
	err error
}

// ending returns found, with end to follow. As in pgx, rows that come with an error are closed.
func ending(found pgx.Rows, end func() error) (pgx.Rows, error) {
	r := &rows{Rows: found, end: end}
	if r.Err() != nil {
		r.Close()
	}
	return r, r.Err()
}

func (r *rows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *rows) Scan(dest ...any) error {
	err := r.Rows.Scan(dest...)
	if err != nil {
		r.Close()
	}
	return err
}

func (r *rows) Close() {
	if end := r.end; end != nil {
		r.Rows.Close()
		r.end, r.err = nil, end()
	}
}

func (r *rows) Err() error { return cmp.Or(r.Rows.Err(), r.err) }

// row is the first of some rows.
type row struct{ rows pgx.Rows }

func (r row) Scan(dest ...any) error {
	defer r.rows.Close()
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), pgx.ErrNoRows)
	}
	err := r.rows.Scan(dest...)
	r.rows.Close()
	return cmp.Or(err, r.rows.Err())
}

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }
