// Package jobs is the client for jobs: it enqueues, cancels, replays, reports and waits.
//
// It calls only the public SQL functions and views, so it needs no node in its
// process and no more than a producer's grants. A method whose name ends in Tx
// works inside the caller's transaction, and takes effect when that commits.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/outcome"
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
type Client struct{ pool *pgxpool.Pool }

// NewClient returns a client that works on pool. A program that calls only the Tx methods may pass nil.
func NewClient(pool *pgxpool.Pool) *Client { return &Client{pool} }

// querier is a pool or a transaction.
type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func ask[T any](ctx context.Context, q querier, doing, sql string, args ...any) (T, error) {
	var answer T
	err := q.QueryRow(ctx, sql, args...).Scan(&answer)
	return answer, explain(doing, err)
}

// Cancel ends a job that is not final, and reports whether it did. A running
// function's context ends within a second.
func (c *Client) Cancel(ctx context.Context, id int64) (bool, error) { return cancel(ctx, c.pool, id) }

// CancelTx is [Client.Cancel] in tx. The job cannot start or settle until tx ends.
func (*Client) CancelTx(ctx context.Context, tx pgx.Tx, id int64) (bool, error) {
	return cancel(ctx, tx, id)
}

func cancel(ctx context.Context, q querier, id int64) (bool, error) {
	return ask[bool](ctx, q, "cancel", `select sluice.cancel($1)`, id)
}

// CancelGroup cancels a group's jobs and schedules, and returns how many there were. An empty tenant is the default one.
func (c *Client) CancelGroup(ctx context.Context, group, tenant string) (int64, error) {
	return cancelGroup(ctx, c.pool, group, tenant)
}

// CancelGroupTx is [Client.CancelGroup] in tx.
func (*Client) CancelGroupTx(ctx context.Context, tx pgx.Tx, group, tenant string) (int64, error) {
	return cancelGroup(ctx, tx, group, tenant)
}

func cancelGroup(ctx context.Context, q querier, group, tenant string) (int64, error) {
	return ask[int64](ctx, q, "cancel group", `select sluice.cancel_group($1, $2)`, group, cmp.Or(tenant, routing.DefaultTenant))
}

// Replay starts a faulted or cancelled job afresh, with the descendants that were
// faulted on its account, and reports whether it did. The job keeps its id and history.
func (c *Client) Replay(ctx context.Context, id int64) (bool, error) { return replay(ctx, c.pool, id) }

// ReplayTx is [Client.Replay] in tx.
func (*Client) ReplayTx(ctx context.Context, tx pgx.Tx, id int64) (bool, error) {
	return replay(ctx, tx, id)
}

func replay(ctx context.Context, q querier, id int64) (bool, error) {
	return ask[bool](ctx, q, "replay", `select sluice.replay($1)`, id)
}

// Report gives the outcome of the assignment that a callback token belongs to. The first
// report counts, and repeating it is harmless. Any other gets [ErrAssignmentOver] or [ErrUnknownToken].
func (c *Client) Report(ctx context.Context, token string, o outcome.Outcome) error {
	return report(ctx, c.pool, token, o)
}

// ReportTx is [Client.Report] in tx.
func (*Client) ReportTx(ctx context.Context, tx pgx.Tx, token string, o outcome.Outcome) error {
	return report(ctx, tx, token, o)
}

func report(ctx context.Context, q querier, token string, o outcome.Outcome) error {
	if err := outcome.Validate(o); err != nil {
		return invalidError{err}
	}
	record := o.Record()
	answer, err := ask[string](ctx, q, "report", `select sluice.take_report($1, $2, nullif($3::text, '')::jsonb, $4)`,
		storable(token), string(record.Kind), string(record.Output), storable(record.Reason))
	switch {
	case err != nil || answer == "taken":
		return err
	case answer == "over":
		return ErrAssignmentOver
	default:
		return ErrUnknownToken
	}
}

func storable(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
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
	if state := sqlState(err); strings.HasPrefix(state, "22") || strings.HasPrefix(state, "54") {
		return invalidError{err}
	}
	return err
}

// sqlState returns the code of the database's refusal, or "".
func sqlState(err error) string {
	// Both pgx and lib/pq give their errors this method.
	var refusal interface{ SQLState() string }
	if errors.As(err, &refusal) {
		return refusal.SQLState()
	}
	return ""
}
