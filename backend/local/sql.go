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

	"github.com/sluice/sluice/backend/internal/dial"
	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// SQL is a function that runs one statement, outside any transaction block.
//
// $1 is the job's input, and $2 an object with job_id, attempt, capability,
// tenant, idempotency_key, job_key, attempt_token and run_at, and with checkpoint, schedule,
// traceparent and tracestate if the job has them. Both are jsonb, and neither need be used.
//
// A row of one column gives that value, and a row of several an object. No row
// is the output null, one row is its value, and more are an array. Booleans,
// numbers, json and jsonb keep their type; any other value is a string.
//
// The statement declines by raising SQLSTATE SL001 and fails by raising SL002;
// the message is the reason. Bad data (class 22), a violated constraint (23) and
// PL/pgSQL's RAISE and ASSERT (P0) are Failed too. Any other SQLSTATE is an error.
//
// The worker is [outcome.Unavailable] when its database is out of reach, read-only or
// out of connections, or the statement raises connection_exception (class 08).
// A refused login is [outcome.Unauthorized].
type SQL struct {
	// Query is the statement. It is sent unnamed and in one round trip, which
	// also works through a pooler in transaction mode.
	Query string
	// Pool runs it. Give it a pool apart from the node's, so that slow statements
	// cannot take the node's connections. Whoever made the pool closes it.
	Pool *pgxpool.Pool
	// Complete runs the statement in one transaction with the job's success, so that its writes happen exactly once.
	// Pool must then be on Sluice's database, and the statement cannot commit.
	Complete bool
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
		return workertext.TooMuch(task.MaxOutput), nil
	}
	if errors.Is(err, errNotUTF8) {
		return workertext.NotUTF8(), nil
	}
	if repeated, ok := errors.AsType[repeatedColumnError](err); ok {
		return outcome.Fail(repeated.Error()), nil
	}
	// A refused connection has a SQLSTATE too, but is not the statement's.
	if raised, ok := errors.AsType[*pgconn.PgError](err); ok && outcome.ClassOf(err) == outcome.ClassOrdinary {
		switch {
		case raised.Code == "SL001":
			return outcome.Decline(raised.Message), nil
		case raised.Code == "SL002":
			return outcome.Fail(raised.Message), nil
		case sqlstate.Is(raised, "22", "23", "P0"):
			return outcome.Fail(fmt.Sprintf("%s (SQLSTATE %s)", raised.Message, raised.Code)), nil
		}
	}
	return nil, err
}

// The SQLSTATEs, and their classes, that say how a database stands.
const (
	connectionException   = "08"
	protocolViolation     = "08P01"
	readOnly              = "25006"
	invalidAuthorization  = "28"
	insufficientPrivilege = "42501"
	tooManyConnections    = "53300"
)

// connectError classes the error of getting a connection.
func connectError(err error) error {
	if sqlstate.Is(err, invalidAuthorization, insufficientPrivilege) {
		return outcome.Unauthorized(err)
	}
	return outcome.Unavailable(err)
}

// acquire gives up early on a database that does not answer. It waits on for a pool that is only busy.
func (s SQL) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	patient, cancel := context.WithTimeout(ctx, dial.Patience(ctx))
	defer cancel()
	conn, err := s.Pool.Acquire(patient)
	if err == nil || patient.Err() == nil || ctx.Err() != nil {
		return conn, err
	}
	if stat := s.Pool.Stat(); stat.ConstructingConns() > 0 && stat.AcquiredConns() == 0 {
		return nil, errors.New("the database does not answer a request for a connection")
	}
	return s.Pool.Acquire(ctx)
}

// statementError classes the error of a statement that was sent on conn.
func (s SQL) statementError(conn *pgconn.PgConn, err error) error {
	switch {
	case sqlstate.Is(err, readOnly):
		// New connections may reach the primary, or come after the read-only time.
		s.Pool.Reset()
		return outcome.Unavailable(err)
	case conn.IsClosed():
		return outcome.Unavailable(err)
	case sqlstate.Is(err, protocolViolation): // The statement has a $3.
		return err
	case sqlstate.Is(err, connectionException, tooManyConnections):
		return outcome.Unavailable(err)
	}
	return err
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
	pooled, err := s.acquire(ctx)
	if err != nil {
		return nil, connectError(err)
	}
	defer pooled.Release()
	conn := pooled.Conn().PgConn()
	if task.MaxOutput > 0 {
		// One huge value is refused by its length, before it is read.
		conn.Frontend().SetMaxBodyLen(task.MaxOutput + messageRoom)
		defer conn.Frontend().SetMaxBodyLen(0)
	}

	if s.Complete {
		if err := conn.Exec(ctx, "begin").Close(); err != nil {
			return nil, s.statementError(conn, err)
		}
		defer rollBack(ctx, conn)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, finish, err := connect.ExecParams(ctx, conn, s.Query, parameters, []uint32{pgtype.JSONBOID, pgtype.JSONBOID})
	if err != nil {
		return nil, s.statementError(conn, err)
	}
	output, err := encodeRows(rows, task.MaxOutput)
	if err != nil {
		cancel()
		_ = finish()
		return nil, err
	}
	if err := finish(); err != nil {
		return nil, s.statementError(conn, err)
	}
	if s.Complete {
		if err := complete(ctx, conn, task.AttemptToken, output); err != nil {
			return nil, s.statementError(conn, err)
		}
	}
	if conn.TxStatus() != 'I' {
		return nil, errors.New("the statement left a transaction open, which is rolled back: put the work in a function or procedure")
	}
	return output, nil
}

// complete commits the open transaction with the job's success, in one round trip.
func complete(ctx context.Context, conn *pgconn.PgConn, token string, output json.RawMessage) error {
	var batch pgconn.Batch
	batch.ExecParams(`select sluice.complete($1, nullif($2, '')::jsonb)`, [][]byte{[]byte(token), output}, []uint32{pgtype.TextOID, pgtype.TextOID}, nil, nil)
	batch.ExecParams(`commit`, nil, nil, nil, nil)
	return conn.ExecBatch(ctx, &batch).Close()
}

// rollBack ends a transaction that is still open. If it cannot, the pool closes the connection.
func rollBack(ctx context.Context, conn *pgconn.PgConn) {
	if conn.TxStatus() != 'I' {
		_ = conn.Exec(ctx, "rollback").Close()
	}
}

// about is a statement's $2.
type about struct {
	JobID          int64           `json:"job_id"`
	Attempt        int             `json:"attempt"`
	Capability     string          `json:"capability"`
	Tenant         string          `json:"tenant"`
	IdempotencyKey string          `json:"idempotency_key"`
	JobKey         string          `json:"job_key"`
	AttemptToken   string          `json:"attempt_token,omitempty"`
	Checkpoint     json.RawMessage `json:"checkpoint,omitempty"`
	RunAt          string          `json:"run_at"`
	Schedule       string          `json:"schedule,omitempty"`
	TraceParent    string          `json:"traceparent,omitempty"`
	TraceState     string          `json:"tracestate,omitempty"`
}

func parameters(task routing.Task) ([][]byte, error) {
	a := about{
		JobID: task.JobID, Attempt: task.Attempt, Capability: task.Capability, Tenant: task.Tenant,
		IdempotencyKey: task.IdempotencyKey, JobKey: task.JobKey, RunAt: workertext.Time(task.RunAt), Schedule: task.Schedule,
		AttemptToken: task.AttemptToken, Checkpoint: task.Checkpoint,
	}
	if task.TraceParent != "" {
		a.TraceParent, a.TraceState = task.TraceParent, task.TraceState
	}
	encoded, err := json.Marshal(a)
	return [][]byte{task.Input, encoded}, err
}
