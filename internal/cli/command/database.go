package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/migrations"
)

// Open connects a command that needs only the database, and checks that this
// build works on its schema. The caller closes the pool.
func Open(cmd *cobra.Command) (*pgxpool.Pool, error) {
	pool, err := OpenUnchecked(cmd)
	if err != nil {
		return nil, err
	}
	if err := migrations.Check(cmd.Context(), pool); err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

// OpenUnchecked is [Open] for a command that works on any schema, or none.
func OpenUnchecked(cmd *cobra.Command) (*pgxpool.Pool, error) {
	db, err := config.LoadDatabase(cmd.Flags())
	if err != nil {
		return nil, err
	}
	return Connect(cmd.Context(), db)
}

// Connect returns a pool on db, once the database has answered.
func Connect(ctx context.Context, db config.Database) (*pgxpool.Pool, error) {
	settings, err := PoolConfig(db)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("the database cannot be reached; check its URL and that it is running: %w", err)
	}
	return pool, nil
}

// PoolConfig returns the settings of a pool on db, for a caller to adjust.
func PoolConfig(db config.Database) (*pgxpool.Config, error) {
	if db.URL == "" {
		return nil, Usage(errors.New("no database is named: pass --database-url, set SLUICE_DATABASE_URL or DATABASE_URL, or put database.url in config.yaml"))
	}
	settings, err := pgxpool.ParseConfig(db.URL)
	if err != nil { // The parser's message may quote part of a password.
		return nil, Usage(errors.New("the database's URL has a bad parameter: check those after the ?, such as pool_max_conns"))
	}
	conn := settings.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "sluice")
	if db.Pooler {
		// A pooler in transaction mode loses named statements. This mode names
		// none and still knows each parameter's type, which JSON arguments need.
		conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return settings, nil
}
