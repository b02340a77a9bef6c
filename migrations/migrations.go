// Package migrations creates and upgrades the schema "sluice".
//
// Version 1 is River's tables; the later ones are the goose files beside this
// package, whose functions and views are written from the folder sql. Everything lives in that one schema, the version records included,
// so an application's own goose and River tables are left alone. No step needs
// a superuser or an extension, and all of them work through a pooler in
// transaction mode.
package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/migrations/internal/source"
)

const (
	versionTable = "sluice.goose_db_version"

	// lockKey is the advisory lock that one migration at a time holds:
	// "sluice" in ASCII, and so not the key of an application's own goose.
	lockKey = "126909663503205"

	// A statement that waits for a table's lock makes every job wait behind
	// it, so it gives up early.
	limitLockWait = `set local lock_timeout = '2s'`

	// CREATE SCHEMA IF NOT EXISTS asks for the right to create schemas even
	// when a DBA has made this one already.
	createSchema = `do $$ begin
    if to_regnamespace('sluice') is null then
        create schema sluice;
    end if;
end $$`
)

// Latest returns the schema version that this build needs.
func Latest() int64 { return latest(sources()) }

// Up applies every version that the database lacks, each in a transaction of
// its own, and then builds concurrently any index that was too large to build in one.
// It does nothing to a schema that lacks neither.
//
// Before a version that leaves builds behind, it waits for the running nodes to drain, which
// they do by themselves. Those of schemas 12 and 13 do not: while one is live, Up names it and
// changes nothing.
//
// Calls from several processes take turns. A version that cannot have a
// table's lock within two seconds is rolled back, and Up may be called again.
func Up(ctx context.Context, pool *pgxpool.Pool) error {
	return up(ctx, pool, sources())
}

func up(ctx context.Context, pool *pgxpool.Pool, sources []source.Version) error {
	return exclusively(ctx, pool, func(pool *pgxpool.Pool) error {
		if _, err := pool.Exec(ctx, createSchema); err != nil {
			return fmt.Errorf("creating the schema: %w; have a DBA run `create schema sluice authorization ROLE` for this role", err)
		}
		provider, err := newProvider(pool, makingWay(sources), nil)
		if err != nil {
			return err
		}
		defer provider.Close()
		if _, err := provider.Up(ctx); err != nil {
			return explain(err)
		}
		return buildIndexes(ctx, pool)
	})
}

// exclusively runs f while it holds the migration lock. It gives f a private
// pool, so that a caller's pool of one connection will do, whatever its settings.
//
// The lock belongs to a transaction that stays open beside f, which a pooler
// honours where it would lose a session's lock. It is polled for because a
// statement that waited would hold a snapshot, and CREATE INDEX CONCURRENTLY
// in the lock's holder would wait for that in turn.
func exclusively(ctx context.Context, pool *pgxpool.Pool, f func(*pgxpool.Pool) error) error {
	pool, err := connect.Open(pool.Config(), connect.Options{Use: connect.Migrations, Size: 4})
	if err != nil {
		return err
	}
	defer pool.Close()

	for {
		var locked bool
		err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			const lock = `select pg_try_advisory_xact_lock(` + lockKey + `),
				set_config('idle_in_transaction_session_timeout', '0', true)`
			// In the extended protocol, the statement would keep its snapshot until the next.
			if err := tx.QueryRow(ctx, lock, pgx.QueryExecModeSimpleProtocol).Scan(&locked, nil); err != nil || !locked {
				return err
			}
			return f(pool)
		})
		if err != nil || locked {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for another migration to end: %w", context.Cause(ctx))
		}
	}
}

// newProvider returns goose, set up with River's version and sources. A guard,
// if there is one, runs first in each transaction that undoes a version.
func newProvider(pool *pgxpool.Pool, sources []source.Version, guard func(context.Context, *sql.Tx) error) (*goose.Provider, error) {
	versions := []*goose.Migration{source.River(pool)}
	for _, s := range sources {
		versions = append(versions, goose.NewGoMigration(s.Number, step(s.Up, s.Alone, nil), step(s.Down, s.Alone, guard)))
	}
	return goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(pool), nil,
		goose.WithTableName(versionTable),
		goose.WithDisableGlobalRegistry(true),
		goose.WithGoMigrations(versions...))
}

func step(statements string, alone bool, guard func(context.Context, *sql.Tx) error) *goose.GoFunc {
	if alone {
		return &goose.GoFunc{RunDB: func(ctx context.Context, db *sql.DB) error {
			_, err := db.ExecContext(ctx, statements)
			return err
		}}
	}
	return &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, limitLockWait); err != nil {
			return err
		}
		if guard != nil {
			if err := guard(ctx, tx); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, statements)
		return err
	}}
}

// explain rewords an error from goose to name the version and the way out.
func explain(err error) error {
	partial, ok := errors.AsType[*goose.PartialError](err)
	if !ok {
		return err
	}
	version, cause := partial.Failed.Source.Version, partial.Err
	if sqlstate.Is(cause, pgerrcode.LockNotAvailable) {
		return fmt.Errorf("version %d was rolled back because another transaction holds a table that it needs: "+
			"find it in pg_stat_activity, or run this again: %w", version, cause)
	}
	if sqlstate.Is(cause, pgerrcode.ObjectInUse) {
		return cause // It is about the nodes, whichever version met them.
	}
	return fmt.Errorf("version %d: %w", version, cause)
}
