package sluicetest

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

// DB is a transaction, a connection or a pool of pgx.
type DB interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// SQLDB is a transaction, a connection or a pool of database/sql.
type SQLDB interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// RequireEnqueued ends the test unless exactly one job of a kind has an input that equals in as JSON, and returns that job.
//
// In a transaction, only the jobs that it has enqueued or changed count, so tests that roll back can share
// a database. Otherwise all jobs do. The role must be the schema's owner, or have the profile "node".
func RequireEnqueued[In, Out any](t testing.TB, db DB, kind jobs.Kind[In, Out], in In) jobs.Job {
	t.Helper()
	return requireOne(t, onPgx(t, db), string(kind), in)
}

// RequireEnqueuedSQL is [RequireEnqueued] for database/sql.
func RequireEnqueuedSQL[In, Out any](t testing.TB, db SQLDB, kind jobs.Kind[In, Out], in In) jobs.Job {
	t.Helper()
	return requireOne(t, onSQL(t, db), string(kind), in)
}

// RequireNotEnqueued ends the test if there is any job of a kind, among those that [RequireEnqueued] counts.
func RequireNotEnqueued[In, Out any](t testing.TB, db DB, kind jobs.Kind[In, Out]) {
	t.Helper()
	requireNone(t, onPgx(t, db), string(kind))
}

// RequireNotEnqueuedSQL is [RequireNotEnqueued] for database/sql.
func RequireNotEnqueuedSQL[In, Out any](t testing.TB, db SQLDB, kind jobs.Kind[In, Out]) {
	t.Helper()
	requireNone(t, onSQL(t, db), string(kind))
}

// findSQL lists the jobs that count, those with the capability $1 and the input $2 first. A row that is
// visible and whose transaction is in progress is the caller's own, also if it was written under a savepoint.
// Text goes both ways as bytes, which no client_encoding alters.
const findSQL = `
	select convert_to(coalesce(json_agg(f), '[]')::text, 'UTF8') from (
		select v.*, v.capability = convert_from($1, 'UTF8') and v.input = convert_from($2, 'UTF8')::jsonb as matches
		from (select id, xmin, finished_at from sluice.job union all select id, xmin, finished_at from sluice.history) j
		cross join lateral (select pg_current_xact_id_if_assigned()::text::bigint as own) x
		cross join lateral (select (j.xmin::text::bigint - x.own) & 4294967295 as later) d
		join sluice.jobs v on v.id = j.id
		where not $3::boolean or case when d.later < 2147483648 and j.finished_at is null
		                              then pg_xact_status((x.own + d.later)::text::xid8) = 'in progress' end
		order by matches desc, v.capability = convert_from($1, 'UTF8') desc, v.id desc limit 10) f`

// finder runs findSQL.
type finder func(capability, input []byte) (found []byte, err error)

func onPgx(t testing.TB, db DB) finder {
	_, inTx := db.(pgx.Tx)
	return func(capability, input []byte) (found []byte, err error) {
		err = db.QueryRow(t.Context(), findSQL, capability, input, inTx).Scan(&found)
		return found, err
	}
}

func onSQL(t testing.TB, db SQLDB) finder {
	_, inTx := db.(interface{ Rollback() error })
	return func(capability, input []byte) (found []byte, err error) {
		err = db.QueryRowContext(t.Context(), findSQL, capability, input, inTx).Scan(&found)
		return found, err
	}
}

type foundJob struct {
	jobs.Job
	Matches bool `json:"matches"`
}

func find(t testing.TB, in finder, capability string, input json.RawMessage) (found []foundJob) {
	t.Helper()
	encoded, err := in([]byte(capability), input)
	if err == nil {
		err = json.Unmarshal(encoded, &found)
	}
	if err != nil {
		t.Fatalf("looking for jobs of %q: %v", capability, err)
	}
	return found
}

func requireOne(t testing.TB, in finder, capability string, input any) jobs.Job {
	t.Helper()
	encoded := encode(t, "the input", input)
	found := find(t, in, capability, encoded)
	switch {
	case len(found) == 0 || !found[0].Matches:
		t.Fatalf("no job of %q was enqueued with the input %.500s; %s", capability, encoded, describe(found))
	case len(found) > 1 && found[1].Matches:
		t.Fatalf("more than one job of %q was enqueued with the input %.500s; %s", capability, encoded, describe(found))
	}
	return found[0].Job
}

func requireNone(t testing.TB, in finder, capability string) {
	t.Helper()
	if found := find(t, in, capability, json.RawMessage("null")); len(found) > 0 && found[0].Capability == capability {
		t.Fatalf("a job of %q was enqueued; %s", capability, describe(found))
	}
}

func describe(found []foundJob) string {
	if len(found) == 0 {
		return "there are no jobs at all"
	}
	var list strings.Builder
	for _, job := range found {
		fmt.Fprintf(&list, "\n\tjob %d: %s %.500s", job.ID, job.Capability, job.Input)
	}
	return "the nearest are:" + list.String()
}
