// Package batch holds what is needed to add more jobs than go into one call of sluice.submit.
package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// The limits on one call. Within a call, keys are taken in an order that rules out deadlock, so jobs with keys go in larger ones.
const (
	Jobs      = 1000
	KeyedJobs = 10_000
	Bytes     = 16 << 20
)

// ErrUnconfirmed marks the failure of a commit, which may have taken effect.
var ErrUnconfirmed = errors.New("the commit was not confirmed")

// Transact runs add in a transaction, and commits it. Paged says that add may take keys in more than one call.
//
// Such a transaction can take keys in the opposite order to another. The one that the database then ends
// is run again, once the paged ones have finished: beside them, it would take the keys that they need next.
func Transact(ctx context.Context, pool *pgxpool.Pool, paged bool, add func(pgx.Tx) error) error {
	const (
		begin  = `begin isolation level read committed`
		beside = begin + `; select pg_advisory_xact_lock_shared(1397511495, 0)`
		alone  = begin + `; select pg_advisory_xact_lock(1397511495, 0)`
		tries  = 5
	)
	first := begin
	if paged {
		first = beside
	}
	err := try(ctx, pool, first, add)
	for n := 1; n < tries && Deadlocked(err); n++ {
		err = try(ctx, pool, alone, add)
	}
	return err
}

// Deadlocked reports whether the database ended a transaction that waited for another which waited for it.
func Deadlocked(err error) bool { return sqlstate.Is(err, "40P01") }

func try(ctx context.Context, pool *pgxpool.Pool, begin string, add func(pgx.Tx) error) error {
	tx, err := connect.To(pool).BeginTx(ctx, pgx.TxOptions{BeginQuery: begin})
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	if err := add(tx); err != nil {
		return err
	}
	if err := tx.Commit(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	}
	return nil
}
