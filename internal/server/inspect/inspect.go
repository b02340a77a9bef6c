// Package inspect is the read model. Each question about the cluster has one query and one type here,
// whether the API, the command line, the dashboard, the doctor or the metrics ask it.
//
// A type's JSON is what the API and the commands give out, so its fields are promised.
// Times are in UTC. A function needs the reader's profile, unless its comment names another.
package inspect

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// DB is a pool, a connection or a transaction.
type DB interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// query does not prepare its statement, which is thus planned for its arguments and for the tables as they are now.
func query(ctx context.Context, db DB, sql string, args ...any) (pgx.Rows, error) {
	if pool, ok := db.(*pgxpool.Pool); ok {
		db = connect.To(pool)
	}
	return db.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...)
}

// collect fills a T from each row of a query, by the names of its columns.
func collect[T any](ctx context.Context, db DB, sql string, args ...any) ([]T, error) {
	rows, _ := query(ctx, db, sql, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByName[T])
}

// collectOne is [collect] for a query that has exactly one row.
func collectOne[T any](ctx context.Context, db DB, sql string, args ...any) (T, error) {
	rows, _ := query(ctx, db, sql, args...)
	return pgx.CollectOneRow(rows, pgx.RowToStructByName[T])
}

// Now reads the database's clock, which is the one that decides.
func Now(ctx context.Context, db DB) (time.Time, error) {
	rows, _ := query(ctx, db, `select now() at time zone 'UTC'`)
	return pgx.CollectOneRow(rows, pgx.RowTo[time.Time])
}
