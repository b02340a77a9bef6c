// Package locks runs transactions that must not wait long for the locks of another, which an application may keep open for hours.
package locks

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/actor"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// Patience is long enough to outwait a transaction that is being worked on.
const Patience = 2 * time.Second

// ErrBusy says that a transaction gave up, and was rolled back.
var ErrBusy = errors.New("another transaction holds what this needs, such as the same key, job or schedule: try again once it has ended")

// A Database is a pool, or stands for one.
type Database interface {
	BeginTx(context.Context, pgx.TxOptions) (pgx.Tx, error)
}

// A Line is where transactions that met a lock wait to try again. One tries at a
// time, so however many there are, they keep one connection from other work.
type Line struct {
	db   Database
	turn chan struct{}
}

// NewLine returns a line for transactions on db.
func NewLine(db Database) *Line { return &Line{db, make(chan struct{}, 1)} }

// Run runs do in a transaction and commits it. While locks are in the way, it rolls
// back and runs do again, and gives up with [ErrBusy] once that has gone on for patience.
// The transaction acts for whoever [actor.With] has named in ctx.
func (l *Line) Run(ctx context.Context, patience time.Duration, do func(pgx.Tx) error) error {
	err := l.try(ctx, "25ms", do)
	if !blocked(err) {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(deadline)):
		case l.turn <- struct{}{}:
			err = l.try(ctx, "250ms", do)
			<-l.turn
			if !blocked(err) {
				return err
			}
		}
	}
	return ErrBusy
}

// The timeout is the transaction's own, so nothing stays behind on a pooled session. It
// is lifted for the commit, which takes turns with others that notify and waits for no open transaction.
func (l *Line) try(ctx context.Context, lockTimeout string, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, l.db, pgx.TxOptions{
		BeginQuery:  `begin isolation level read committed; set local lock_timeout = '` + lockTimeout + `'` + actor.Script(ctx),
		CommitQuery: `set local lock_timeout = 0; commit`,
	}, do)
}

// blocked reports a lock's timeout, or a deadlock.
func blocked(err error) bool { return sqlstate.Is(err, "55P03", "40P01") }
