package schedule_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

// fixture is a database of its own. Its pool prepares nothing, as behind PgBouncer.
type fixture struct {
	*testing.T
	*schedule.Client
	pool *pgxpool.Pool
}

func setUp(t *testing.T) fixture {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.URL(t))
	must(t, err)
	config.MaxConns, config.ConnConfig.DefaultQueryExecMode = 6, pgx.QueryExecModeExec
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return fixture{t, schedule.NewClient(pool), pool}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f fixture) put(s schedule.Schedule) {
	f.Helper()
	s.Capability = "work"
	must(f, f.Put(f.Context(), s))
}

func (f fixture) get(name string) schedule.Status {
	f.Helper()
	status, err := f.Get(f.Context(), "", name)
	must(f, err)
	return status
}

func (f fixture) exec(sql string, args ...any) {
	f.Helper()
	_, err := f.pool.Exec(f.Context(), sql, args...)
	must(f, err)
}

func (f fixture) count(sql string, args ...any) (n int) {
	f.Helper()
	must(f, f.pool.QueryRow(f.Context(), sql, args...).Scan(&n))
	return n
}

func (f fixture) begin() pgx.Tx {
	f.Helper()
	tx, err := f.pool.Begin(f.Context())
	must(f, err)
	f.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

var longAgo = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)
