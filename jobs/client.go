// Package jobs is the client for jobs: it enqueues, cancels, replays, reports and waits.
// A [Kind] ties a capability to Go types, for its producers and its workers.
//
// It calls only the public SQL functions and views, so it needs no node in its
// process and no more than a producer's grants. A method whose name ends in Tx
// works inside the caller's transaction, and takes effect when that commits.
//
// The other end, which claims a job and takes it through its attempts, is the job worker
// in every node: read it from [github.com/sluice/sluice/internal/engine/dispatch].
// It is apart so that a program that only enqueues links neither River nor jq.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/plumbing/watch"
	"github.com/sluice/sluice/routing"
)

var (
	// ErrInvalid matches an error that is the request's fault. Its message names the argument.
	ErrInvalid = errors.New("the request is invalid")
	// ErrNotFound says that there is no such job, or no longer.
	ErrNotFound = errors.New("no such job")
	// ErrUnknownToken says that a callback token was never given out, or that its job is no longer kept.
	ErrUnknownToken = errors.New("unknown callback token")
	// ErrAssignmentOver says that a report came after another, or after its assignment had ended.
	ErrAssignmentOver = errors.New("the assignment is over")
)

// Client is safe for concurrent use.
type Client struct {
	pool    connect.Pool
	streams *watch.Reader
}

// NewClient returns a client that works on pool. A program that calls only the Tx methods may pass nil.
func NewClient(pool *pgxpool.Pool) *Client {
	return &Client{connect.To(pool), watch.NewReader(connect.To(pool), func(error) {})}
}

// querier is a pool or a transaction.
type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func queryValue[T any](ctx context.Context, q querier, doing, sql string, args ...any) (T, error) {
	var answer T
	err := q.QueryRow(ctx, sql, args...).Scan(&answer)
	return answer, explain(doing, err)
}

// Cancel ends a job that is not final, or a faulted one that has steps to undo, and reports whether it did. A running
// function's context ends within a second.
func (c *Client) Cancel(ctx context.Context, id int64) (bool, error) { return cancel(ctx, c.pool, id) }

// CancelTx is [Client.Cancel] in tx. The job cannot start or settle until tx ends.
func (*Client) CancelTx(ctx context.Context, tx pgx.Tx, id int64) (bool, error) {
	return cancel(ctx, connect.On(tx), id)
}

func cancel(ctx context.Context, q querier, id int64) (bool, error) {
	return queryValue[bool](ctx, q, "cancel", `select sluice.cancel($1)`, id)
}

// CancelGroup cancels a group's jobs and schedules, and returns how many there were. An empty tenant is the default one.
func (c *Client) CancelGroup(ctx context.Context, group, tenant string) (int64, error) {
	return cancelGroup(ctx, c.pool, group, tenant)
}

// CancelGroupTx is [Client.CancelGroup] in tx.
func (*Client) CancelGroupTx(ctx context.Context, tx pgx.Tx, group, tenant string) (int64, error) {
	return cancelGroup(ctx, connect.On(tx), group, tenant)
}

func cancelGroup(ctx context.Context, q querier, group, tenant string) (int64, error) {
	return queryValue[int64](ctx, q, "cancel group", `select sluice.cancel_group($1, $2)`, group, cmp.Or(tenant, routing.DefaultTenant))
}

// RunNow ends a job's back-off, delay or sleep, and reports whether it had one. The job still waits for its parents, its turn and a worker.
func (c *Client) RunNow(ctx context.Context, id int64) (bool, error) { return runNow(ctx, c.pool, id) }

// RunNowTx is [Client.RunNow] in tx.
func (*Client) RunNowTx(ctx context.Context, tx pgx.Tx, id int64) (bool, error) {
	return runNow(ctx, connect.On(tx), id)
}

func runNow(ctx context.Context, q querier, id int64) (bool, error) {
	return queryValue[bool](ctx, q, "run now", `select sluice.run_now($1)`, id)
}

type invalidError struct{ error }

func (e invalidError) Unwrap() error      { return e.error }
func (invalidError) Is(target error) bool { return target == ErrInvalid }

// explain says what was being done, and marks the database's refusal of a value as [ErrInvalid].
func explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", doing, err)
	if sqlstate.BadData(err) {
		return invalidError{err}
	}
	return err
}
