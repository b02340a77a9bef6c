package connect_test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string, options connect.Options) connect.Pool {
	t.Helper()
	config, err := connect.Parse(url)
	must(t, err)
	pool, err := connect.Open(config, options)
	must(t, err)
	t.Cleanup(pool.Close)
	return connect.To(pool)
}

// withDefaults returns a database with the given defaults, and a way to change them from a session that has none.
func withDefaults(t *testing.T, defaults ...string) (url string, alter func(string)) {
	t.Helper()
	url = pgtest.Empty(t)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	alter = func(change string) {
		_, err := conn.Exec(t.Context(), "alter database "+conn.Config().Database+" "+change)
		must(t, err)
	}
	for _, d := range defaults {
		alter("set " + d)
	}
	return url, alter
}

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

type beginner interface {
	Begin(context.Context) (pgx.Tx, error)
	BeginTx(context.Context, pgx.TxOptions) (pgx.Tx, error)
}

func wantText(t *testing.T, q querier, want, sql string, args ...any) {
	t.Helper()
	var got string
	if err := q.QueryRow(t.Context(), sql, args...).Scan(&got); err != nil || got != want {
		t.Errorf("%s\n got %q, %v\nwant %q", sql, got, err, want)
	}
}

var oddDefaults = []string{
	"default_transaction_isolation = serializable", "client_encoding = LATIN1", "DateStyle = 'German, DMY'", "TimeZone = 'Asia/Tokyo'",
	"synchronous_commit = off", "lock_timeout = '1ms'", "statement_timeout = '1min'", "search_path = mine, pg_catalog",
}

const inForce = `-- A comment may come first.
	select concat_ws(' | ', current_setting('transaction_isolation'), length('é'), timestamptz '2030-01-02 03:00Z', current_setting('synchronous_commit'),
	                 current_setting('lock_timeout'), current_setting('statement_timeout'), current_setting('search_path'))`

const ours = "read committed | 1 | 2030-01-02 03:00:00+00 | local | 0 | 1min | pg_catalog, public"

func TestDefaultsAreOverriddenHoweverAStatementIsSent(t *testing.T) {
	t.Parallel()
	url, _ := withDefaults(t, oddDefaults...)
	for _, pooler := range []bool{false, true} {
		pool := open(t, url, connect.Options{Size: 1, Pooler: pooler})
		wantText(t, pool, ours, inForce)
		wantText(t, pool, ours, inForce, pgx.QueryExecModeSimpleProtocol)

		// An error, at any stage, leaves the connection in step.
		for _, bad := range []string{"select from nowhere", "select 1 / (random() * 0)::int", "select ("} {
			for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
				if err := pool.QueryRow(t.Context(), bad, mode).Scan(); sqlstate.Of(err) == "" {
					t.Errorf("%s gave %v", bad, err)
				}
			}
		}
		_, err := pool.Exec(t.Context(), "create table if not exists public.t (n int unique deferrable initially deferred)")
		must(t, err)
		if err := pool.QueryRow(t.Context(), "insert into public.t values (1), (1) returning n").Scan(new(int)); sqlstate.Of(err) != "23505" {
			t.Errorf("a commit that fails gave %v", err)
		}

		// A library begins its transactions on the bare pool.
		for _, db := range []beginner{pool, pool.Pool} {
			must(t, pgx.BeginFunc(t.Context(), db, func(tx pgx.Tx) error {
				wantText(t, tx, ours, inForce)
				return nil
			}))
			must(t, pgx.BeginTxFunc(t.Context(), db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
				wantText(t, tx, "repeatable read", "show transaction_isolation")
				return nil
			}))
		}
		var batch pgx.Batch
		var got string
		batch.Queue("select 1")
		batch.Queue(inForce).QueryRow(func(row pgx.Row) error { return row.Scan(&got) })
		if err := pool.SendBatch(t.Context(), &batch).Close(); err != nil || got != ours {
			t.Errorf("in a batch: %q, %v", got, err)
		}
		if pooler { // Nothing stays on the session.
			wantText(t, pool.Pool, "Asia/Tokyo", "show TimeZone")
			wantText(t, pool.Pool, "serializable", "show transaction_isolation")
			wantText(t, pool, "0", "select count(*)::text from pg_prepared_statements")
		}
		if made := pool.Stat().NewConnsCount(); made != 1 {
			t.Errorf("it took %d connections", made)
		}
	}
}

// counted counts what is sent. A client that waits for each answer sends once for each round trip.
type counted struct {
	net.Conn
	writes *atomic.Int32
}

func (c counted) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestSettingsBehindAPoolerCostNoRoundTrip(t *testing.T) {
	t.Parallel()
	url, _ := withDefaults(t, append(oddDefaults, "bytea_output = escape")...)
	config, err := connect.Parse(url)
	must(t, err)
	var writes atomic.Int32
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config.ConnConfig.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, conn net.Conn) (net.Conn, error) {
		return counted{conn, &writes}, nil
	}
	opened, err := connect.Open(config, connect.Options{Use: connect.Node, Size: 1, Pooler: true})
	must(t, err)
	defer opened.Close()
	pool := connect.To(opened)
	wantText(t, pool, ours, inForce) // The first time, it is described.

	writes.Store(0)
	wantText(t, pool, ours, inForce)
	tx, err := pool.Begin(t.Context())
	must(t, err)
	wantText(t, tx, ours, inForce)
	must(t, tx.Commit(t.Context()))
	must(t, pool.AcquireFunc(t.Context(), func(conn *pgxpool.Conn) error {
		rows, finish, err := connect.ExecParams(t.Context(), conn.Conn().PgConn(), `select 'a'::bytea`, nil, nil)
		must(t, err)
		if !rows.NextRow() || string(rows.Values()[0]) != `\x61` {
			t.Errorf("a user's statement gave %q", rows.Values())
		}
		return finish()
	}))
	if got := writes.Load(); got != 5 {
		t.Errorf("five statements took %d round trips", got)
	}
}

func TestUsersSQLKeepsItsDefaultsButNotItsFormats(t *testing.T) {
	t.Parallel()
	url, _ := withDefaults(t, oddDefaults...)
	for _, pooler := range []bool{false, true} {
		pool := open(t, url, connect.Options{Use: connect.UserSQL, Pooler: pooler})
		wantText(t, pool, "serializable | 1 | 2030-01-02 12:00:00+09 | off | 1ms | 1min | mine, pg_catalog", inForce)
		wantText(t, pool, "2030-02-01", "select '01/02/2030'::date::text")
	}
}

func TestAWaitForStandbysAndTheURLsOwnChoicesStay(t *testing.T) {
	t.Parallel()
	url, _ := withDefaults(t, "synchronous_commit = remote_apply")
	config, err := connect.Parse(url)
	must(t, err)
	config.ConnConfig.RuntimeParams["lock_timeout"] = "3s"
	pool, err := connect.Open(config, connect.Options{})
	must(t, err)
	defer pool.Close()
	wantText(t, pool, "remote_apply 3s", "select current_setting('synchronous_commit') || ' ' || current_setting('lock_timeout')")
}

func TestFirstWriteAfterAReadOnlyWindowWorks(t *testing.T) {
	t.Parallel()
	url, alter := withDefaults(t)
	for i, use := range []connect.Use{connect.Requests, connect.UserSQL, connect.Node} {
		alter("set default_transaction_read_only = on")
		pool := open(t, url, connect.Options{Use: use})
		if _, err := pool.Exec(t.Context(), "select"); (err != nil) != (use == connect.Node) {
			t.Errorf("use %d: a read in the window gave %v", use, err)
		}
		alter("reset all")
		_, err := pool.Exec(t.Context(), fmt.Sprintf("create table t%d ()", i))
		must(t, err)
	}
}

func TestEveryUseFindsThePrimaryAndOnlyReadersMakeDoWithAStandby(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t, nil)
	standby := primary.Standby()
	first, err := pgx.ParseConfig(standby.URL())
	must(t, err)
	second, err := pgx.ParseConfig(primary.URL())
	must(t, err)
	both := fmt.Sprintf("host=%s,%s port=%d,%d user=%s password=%s dbname=%s",
		first.Host, second.Host, first.Port, second.Port, second.User, second.Password, second.Database)

	readers := map[connect.Use]bool{
		connect.Requests: true, connect.UserSQL: true, connect.Elsewhere: true, connect.Node: false, connect.Migrations: false,
	}
	for use := range readers {
		wantText(t, open(t, both, connect.Options{Use: use}), "false", "select pg_is_in_recovery()::text")
	}
	primary.Crash()
	for use, reads := range readers {
		if err := open(t, both, connect.Options{Use: use}).Ping(t.Context()); (err == nil) != reads {
			t.Errorf("use %d, with only a standby: %v", use, err)
		}
	}
}

func TestApplicationsHooksRunOnceOnAPoolMadeFromAPool(t *testing.T) {
	t.Parallel()
	config, err := connect.Parse(pgtest.Empty(t))
	must(t, err)
	var calls string
	config.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { calls += "before "; return nil }
	config.AfterConnect = func(context.Context, *pgx.Conn) error { calls += "after "; return nil }
	config.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) { calls += "prepare"; return true, nil }
	first, err := connect.Open(config, connect.Options{Pooler: true})
	must(t, err)
	defer first.Close()
	second, err := connect.Open(first.Config(), connect.Options{Use: connect.Node})
	must(t, err)
	defer second.Close()
	must(t, second.Ping(t.Context()))
	if calls != "before after prepare" || !connect.BehindPooler(second) {
		t.Errorf("the hooks ran as %q, and the pooler is known: %t", calls, connect.BehindPooler(second))
	}
}
