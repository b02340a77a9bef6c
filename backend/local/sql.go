package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/backend/internal/said"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// SQL is a function that runs one statement, outside any transaction block.
//
// $1 is the job's input, and $2 an object with job_id, attempt, capability,
// tenant and idempotency_key. Both are jsonb, and neither need be used.
//
// A row of one column gives that value, and a row of several an object. No row
// is the output null, one row is its value, and more are an array. Booleans,
// numbers, json and jsonb keep their type; any other value is a string.
//
// The statement declines by raising SQLSTATE SL001 and fails by raising SL002;
// the message is the reason. Bad data (class 22), a violated constraint (23) and
// PL/pgSQL's RAISE and ASSERT (P0) are Failed too. Any other SQLSTATE is an error.
type SQL struct {
	// Query is the statement. It is sent unnamed and in one round trip, which
	// also works through a pooler in transaction mode.
	Query string
	// Pool runs it. Give it a pool apart from the node's, so that slow statements
	// cannot take the node's connections. Whoever made the pool closes it.
	Pool *pgxpool.Pool
}

// FunctionType implements [routing.Function].
func (SQL) FunctionType() string { return "sql" }

type sqlHandler struct{}

func (sqlHandler) Accepts(fn routing.Function) bool {
	_, ok := fn.(SQL)
	return ok
}

func (sqlHandler) Run(ctx context.Context, fn routing.Function, task routing.Task) (outcome.Outcome, error) {
	output, err := fn.(SQL).run(ctx, task)
	if err == nil {
		return outcome.Success{Output: output}, nil
	}
	if _, long := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); long || errors.Is(err, errTooMuch) {
		return said.TooMuch(task.MaxOutput), nil
	}
	if repeated, ok := errors.AsType[repeatedColumnError](err); ok {
		return outcome.Fail(repeated.Error()), nil
	}
	// A refused connection has a SQLSTATE too, but is not the statement's.
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	if raised, ok := errors.AsType[*pgconn.PgError](err); ok && !connecting {
		switch class := raised.Code[:min(2, len(raised.Code))]; {
		case raised.Code == "SL001":
			return outcome.Decline(raised.Message), nil
		case raised.Code == "SL002":
			return outcome.Fail(raised.Message), nil
		case class == "22", class == "23", class == "P0":
			return outcome.Fail(fmt.Sprintf("%s (SQLSTATE %s)", raised.Message, raised.Code)), nil
		}
	}
	return nil, err
}

// messageRoom is what a message from the server may hold beside the output.
const messageRoom = 64 << 10

// run sends the statement and reads its rows. When ctx ends, pgx cancels it on the server.
func (s SQL) run(ctx context.Context, task routing.Task) (json.RawMessage, error) {
	if s.Pool == nil || strings.TrimSpace(s.Query) == "" {
		return nil, errors.New("the SQL function is incomplete: set its Query and its Pool")
	}
	parameters, err := parameters(task)
	if err != nil {
		return nil, err
	}
	pooled, err := s.Pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer pooled.Release()
	conn := pooled.Conn().PgConn()
	if task.MaxOutput > 0 {
		// One huge value is refused by its length, before it is read.
		conn.Frontend().SetMaxBodyLen(task.MaxOutput + messageRoom)
		defer conn.Frontend().SetMaxBodyLen(0)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows := conn.ExecParams(ctx, s.Query, parameters, []uint32{pgtype.JSONBOID, pgtype.JSONBOID}, nil, nil)
	output, err := encodeRows(rows, task.MaxOutput)
	if err != nil {
		cancel()
		_, _ = rows.Close()
		return nil, err
	}
	if _, err := rows.Close(); err != nil {
		return nil, err
	}
	if conn.TxStatus() != 'I' {
		return nil, errors.New("the statement left a transaction open, which is rolled back: put the work in a function or procedure")
	}
	return output, nil
}

func parameters(task routing.Task) ([][]byte, error) {
	about, err := json.Marshal(struct {
		JobID          int64  `json:"job_id"`
		Attempt        int    `json:"attempt"`
		Capability     string `json:"capability"`
		Tenant         string `json:"tenant"`
		IdempotencyKey string `json:"idempotency_key"`
	}{task.JobID, task.Attempt, task.Capability, task.Tenant, task.IdempotencyKey})
	return [][]byte{task.Input, about}, err
}
