package pgtest

import (
	"context"
	"errors"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// takeTurn holds one of the advisory locks that stand for the server's room,
// at 25 connections to a test.
const takeTurn = `select exists (
    select from generate_series(1, greatest(1, current_setting('max_connections')::int / 25)) as turn
    where pg_try_advisory_lock(hashtext('sluice pgtest'), turn))`

// turns holds the names of this process's tests that have a turn.
var turns sync.Map

// awaitTurn keeps the tests of all processes together within the server's
// max_connections. A turn lasts until the test ends, and covers its subtests.
//
// A test that has waited long goes ahead without one, because those that hold
// the turns may be waiting for it, in t.Parallel.
func awaitTurn(t testing.TB, server string) {
	t.Helper()
	for name := t.Name(); name != "." && name != "/"; name = path.Dir(name) {
		if _, ok := turns.Load(name); ok {
			return
		}
	}
	for deadline := time.Now().Add(2 * patience); time.Now().Before(deadline); <-time.After(200 * time.Millisecond) {
		ctx := context.Background()
		conn, err := pgx.Connect(ctx, server)
		if err != nil {
			if sqlstate.Is(err, pgerrcode.TooManyConnections) {
				continue
			}
			t.Fatalf("reaching the tests' PostgreSQL: %v", err)
		}
		var taken bool
		if err = conn.QueryRow(ctx, takeTurn).Scan(&taken); taken {
			turns.Store(t.Name(), nil)
			t.Cleanup(func() {
				turns.Delete(t.Name())
				_ = conn.Close(ctx)
			})
			return
		}
		if err := errors.Join(err, conn.Close(ctx)); err != nil {
			t.Fatal(err)
		}
	}
}
