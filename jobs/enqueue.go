package jobs

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/batch"
	"github.com/sluice/sluice/internal/plumbing/connect"
)

// A Receipt is the answer to a [Request].
type Receipt struct {
	ID int64 `json:"id"`
	// Created is false for a duplicate: a job had the request's key already, and ID is that job's.
	// It is also false for a debounced request whose input went to a job that was waiting.
	Created bool `json:"created"`
}

// Submit adds all of the jobs or none, and returns a receipt for each, in the same order. The new jobs' ids rise
// in that order, and the jobs continue the trace of ctx. Where one of several is refused, the error holds a [*RequestError].
func (c *Client) Submit(ctx context.Context, rs ...Request) ([]Receipt, error) {
	s, err := prepare(rs)
	if err != nil {
		return nil, err
	}
	if len(rs) <= 1 {
		return s.send(ctx, onPgx(c.pool))
	}
	var receipts []Receipt
	err = batch.Transact(ctx, c.pool.Pool, s.keysSpanPages(), func(tx pgx.Tx) (err error) {
		receipts, err = s.send(ctx, onPgx(tx))
		return err
	})
	if err != nil {
		return nil, err
	}
	return receipts, nil
}

// SubmitTx is [Client.Submit] in tx. A mistake that shows in Go leaves tx usable.
//
// Past 10,000 jobs or 16 MiB, a list with keys can deadlock with another transaction that
// adds the same keys in another order. The error then has the SQLSTATE 40P01: repeat the transaction.
func (*Client) SubmitTx(ctx context.Context, tx pgx.Tx, rs ...Request) ([]Receipt, error) {
	return submit(ctx, onPgx(connect.On(tx)), rs)
}

// SubmitSQLTx is [Client.SubmitTx] in a transaction of database/sql.
func (*Client) SubmitSQLTx(ctx context.Context, tx *sql.Tx, rs ...Request) ([]Receipt, error) {
	return submit(ctx, onSQL(tx), rs)
}

// Enqueue is [Client.Submit] for one job, and returns its id.
func (c *Client) Enqueue(ctx context.Context, r Request) (int64, error) {
	return onlyID(c.Submit(ctx, r))
}

// EnqueueTx is [Client.Enqueue] in tx.
func (c *Client) EnqueueTx(ctx context.Context, tx pgx.Tx, r Request) (int64, error) {
	return onlyID(c.SubmitTx(ctx, tx, r))
}

// EnqueueSQLTx is [Client.Enqueue] in a transaction of database/sql.
func (c *Client) EnqueueSQLTx(ctx context.Context, tx *sql.Tx, r Request) (int64, error) {
	return onlyID(c.SubmitSQLTx(ctx, tx, r))
}

// EnqueueMany is [Client.Submit], and returns only the ids.
func (c *Client) EnqueueMany(ctx context.Context, rs []Request) ([]int64, error) {
	return allIDs(c.Submit(ctx, rs...))
}

// EnqueueManyTx is [Client.SubmitTx], and returns only the ids.
func (c *Client) EnqueueManyTx(ctx context.Context, tx pgx.Tx, rs []Request) ([]int64, error) {
	return allIDs(c.SubmitTx(ctx, tx, rs...))
}

// EnqueueManySQLTx is [Client.EnqueueMany] in a transaction of database/sql.
func (c *Client) EnqueueManySQLTx(ctx context.Context, tx *sql.Tx, rs []Request) ([]int64, error) {
	return allIDs(c.SubmitSQLTx(ctx, tx, rs...))
}

func onlyID(receipts []Receipt, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return receipts[0].ID, nil
}

func allIDs(receipts []Receipt, err error) ([]int64, error) {
	if err != nil {
		return nil, err
	}
	ids := make([]int64, len(receipts))
	for i, receipt := range receipts {
		ids[i] = receipt.ID
	}
	return ids, nil
}
