package firing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/schedule"
)

const (
	defaultConditionTimeout = 5 * time.Second
	// maxEvaluations bounds how many questions one node puts to one condition at a time.
	maxEvaluations = 8
)

// condition is one with its defaults set, and the signal that one of its schedules is due.
type condition struct {
	schedule.Condition
	due loop.Signal
}

func (c condition) concurrency() int {
	if c.Func != nil {
		return maxEvaluations
	}
	return min(max(int(c.Pool.Config().MaxConns)/2, 1), maxEvaluations)
}

// evaluate returns by the timeout even if a predicate ignores its context.
func (c condition) evaluate(ctx context.Context, input json.RawMessage) (bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("no answer within %v", c.Timeout))
	defer cancel()
	question := c.Func
	if question == nil {
		question = c.query
	}

	var (
		holds bool
		err   error
		done  = make(chan struct{})
	)
	go func() {
		defer close(done)
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v", value)
			}
		}()
		err = errors.New("its goroutine exited without an answer")
		holds, err = question(ctx, input)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		// A predicate that was cut short may well have returned false.
		return false, context.Cause(ctx)
	}
	return holds, err
}

func (c condition) query(ctx context.Context, input json.RawMessage) (bool, error) {
	tx, err := connect.To(c.Pool).BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: pgx.ReadOnly})
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback(ctx) }() // pgx closes a connection that it cannot roll back

	// The server keeps the time too, for when this node is no longer there to cancel.
	if _, err := tx.Exec(ctx, `set local statement_timeout = `+strconv.FormatInt(c.Timeout.Milliseconds()+1, 10)); err != nil {
		return false, err
	}
	// Declaring the type lets the query use $1 without a cast, or not at all.
	return readAnswer(tx.Conn().PgConn().ExecParams(ctx, c.SQL, [][]byte{input}, []uint32{pgtype.JSONBOID}, nil, nil))
}

func readAnswer(result *pgconn.ResultReader) (bool, error) {
	var (
		rows   int
		answer string
	)
	for ; result.NextRow(); rows++ {
		if fields := result.FieldDescriptions(); len(fields) == 1 && fields[0].DataTypeOID == pgtype.BoolOID {
			answer = string(result.Values()[0])
		}
	}
	switch _, err := result.Close(); {
	case err != nil:
		return false, err
	case rows != 1:
		return false, fmt.Errorf("the query returned %d rows and must return one: try select exists (...)", rows)
	case answer == "":
		return false, errors.New("the query must return one boolean that is not NULL: try select exists (...)")
	}
	return answer == "t", nil
}
