package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/config"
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

// OpenProducer is [Open] for a command that calls only public SQL, and so works on a schema that has left this build behind.
func OpenProducer(cmd *cobra.Command) (*pgxpool.Pool, error) {
	pool, err := OpenUnchecked(cmd)
	if err != nil {
		return nil, err
	}
	var version int64
	if pool.QueryRow(cmd.Context(), `select version from sluice.schema_version()`).Scan(&version) == nil && version >= migrations.Latest() {
		return pool, nil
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

// Connect returns a pool for requests to db, once the database has answered.
func Connect(ctx context.Context, db config.Database) (*pgxpool.Pool, error) {
	return ConnectFor(ctx, db, connect.Options{Use: connect.Requests, Size: db.MaxConnections})
}

// ConnectFor is [Connect] for any use.
func ConnectFor(ctx context.Context, db config.Database, options connect.Options) (*pgxpool.Pool, error) {
	pool, err := Pool(db, options)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("the database cannot be reached; check its URL and that it is running: %w", err)
	}
	return pool, nil
}

// Pool returns a pool on db that connects when it is first used.
func Pool(db config.Database, options connect.Options) (*pgxpool.Pool, error) {
	settings, err := PoolConfig(db)
	if err != nil {
		return nil, err
	}
	options.Pooler = db.Pooler
	return connect.Open(settings, options)
}

// PoolConfig reads db's URL. Its error is bad usage.
func PoolConfig(db config.Database) (*pgxpool.Config, error) {
	if db.URL == "" {
		return nil, Usage(errors.New("no database is named: pass --database-url, set SLUICE_DATABASE_URL or DATABASE_URL, or put database.url in config.yaml"))
	}
	settings, err := connect.Parse(db.URL)
	if err != nil {
		return nil, Usage(fmt.Errorf("the database's URL %w", err))
	}
	return settings, nil
}
