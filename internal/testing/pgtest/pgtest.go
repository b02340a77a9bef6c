// Package pgtest gives each test a database of its own on a real PostgreSQL.
//
// The server is the one that TEST_DATABASE_URL names, or else a container if
// Docker can start one, or else the embedded PostgreSQL. No TestMain is
// needed: a server that this package starts is shared by the test processes, and ends after the last.
package pgtest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/migrations"
)

// patience bounds every wait. It is long, so that only a fault reaches it.
const patience = time.Minute

// NodeConnections is the budget for a node of a test that is not about connections. PostgreSQL
// plans Sluice's functions anew on each, which is most of what a short test costs.
const NodeConnections = 6

// ServerURL returns the URL of the server itself, for a test that creates its own databases.
func ServerURL() (string, error) { return serverURL() }

// Empty returns the URL of a new, empty database, which is dropped when the
// test ends.
func Empty(t testing.TB) string {
	t.Helper()
	return clone(t, "template0")
}

// URL returns the URL of a new, migrated database, which is dropped when the
// test ends.
func URL(t testing.TB) string {
	t.Helper()
	name, err := template()
	if err != nil {
		t.Fatalf("migrating the template database: %v", err)
	}
	return clone(t, name)
}

// InLocale is [Empty] with a locale of its own.
func InLocale(t testing.TB, locale string) string {
	t.Helper()
	return clone(t, "template0 encoding 'UTF8' locale '"+locale+"'")
}

// Pool returns a pool on a new, migrated database.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	return Connect(t, URL(t))
}

// Connect returns a pool on the database at url, closed when the test ends.
func Connect(t testing.TB, url string) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 8 // The default grows with the machine's cores.
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// Value returns the one value that a statement gives.
func Value[T any](t testing.TB, pool *pgxpool.Pool, sql string, args ...any) (value T) {
	t.Helper()
	if err := pool.QueryRow(t.Context(), sql, args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

// Eventually polls done until it is true, and fails the test if that takes a
// minute. What completes the sentence "still waiting for ...".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s after %v", what, patience)
		}
		<-time.After(pause)
	}
}

func clone(t testing.TB, template string) string {
	t.Helper()
	server, err := serverURL()
	if err != nil {
		t.Fatalf("finding a PostgreSQL for the tests: %v", err)
	}
	awaitTurn(t, server)
	name := "sluice_test_" + strings.ToLower(rand.Text())
	if err := exec(server, "create database "+name+" template "+template+" strategy "+strategy()); err != nil {
		t.Fatalf("creating the test's database: %v", err)
	}
	t.Cleanup(func() {
		if err := exec(server, "drop database if exists "+name+" with (force)"); err != nil {
			t.Errorf("dropping the test's database: %v", err)
		}
	})
	return withDatabase(server, name)
}

// strategy returns the quicker way to copy a database. Copying its files takes
// half the processor time of writing it to the log, unless each must reach the disk.
var strategy = sync.OnceValue(func() string {
	if server, _ := serverURL(); exec(server, `do $$ begin assert current_setting('fsync') = 'off'; end $$`) == nil {
		return "file_copy"
	}
	return "wal_log"
})

// template returns the name of a migrated database to clone. The name follows
// from the migrations, so test processes share it until one of those changes.
var template = sync.OnceValues(func() (string, error) {
	server, err := serverURL()
	if err != nil {
		return "", err
	}
	script, err := migrations.Script(0)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(script))
	name := "sluice_template_" + hex.EncodeToString(sum[:8])

	ctx := context.Background()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `select pg_advisory_lock(hashtext($1))`, name); err != nil {
		return "", err
	}
	// Shutting connections out is the last step, and so marks it as complete.
	var complete bool
	err = conn.QueryRow(ctx, `select exists (select from pg_database where datname = $1 and not datallowconn)`, name).Scan(&complete)
	if err != nil || complete {
		return name, err
	}
	if err := exec(server, "drop database if exists "+name+" with (force)", "create database "+name+" template template0"); err != nil {
		return "", err
	}
	if err := migrate(withDatabase(server, name)); err != nil {
		return "", err
	}
	if err := tidyCatalogs(withDatabase(server, name)); err != nil {
		return "", err
	}
	return name, exec(server, "alter database "+name+" allow_connections false")
})

// tidyCatalogs rids the system catalogs of the rows that each migration replaced, which every copy would otherwise
// read past and prune for itself. Sluice's tables stay as a migration leaves them, so that tests meet the plans that users do.
func tidyCatalogs(url string) error {
	const catalogs = "pg_attribute, pg_class, pg_constraint, pg_depend, pg_description, pg_index, pg_proc, pg_rewrite, pg_trigger, pg_type"
	if err := exec(url, "vacuum (full, analyze) "+catalogs, "vacuum (freeze) "+catalogs); err != nil {
		return err
	}
	return exec(url) // The next connection writes the file of cached catalogs, which the copies then have.
}

func migrate(url string) error {
	pool, err := pgxpool.New(context.Background(), url)
	if err != nil {
		return err
	}
	defer pool.Close()
	return migrations.Up(context.Background(), pool)
}

// exec runs statements on a connection of their own, so that this package
// keeps no goroutine for a leak check to find.
func exec(server string, statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

func withDatabase(server string, name string) string {
	u, _ := url.Parse(server) // serverURL has checked it.
	u.Path = "/" + name
	return u.String()
}
