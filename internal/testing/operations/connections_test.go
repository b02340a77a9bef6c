package operations_test

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

// withSetting connects with one more parameter in the URL.
func (d *db) withSetting(name, value string) *db {
	d.t.Helper()
	return d.edited(func(u *url.URL) {
		parameters := u.Query()
		parameters.Set(name, value)
		u.RawQuery = parameters.Encode()
	})
}

// limited connects as a new role with a node's profile, which may have only so many connections.
func (d *db) limited(connections string) (_ *db, role string) {
	d.t.Helper()
	role = "limited_" + strings.ToLower(rand.Text())
	d.exec(`create role ` + role + ` login password 'secret' connection limit ` + connections)
	d.t.Cleanup(func() {
		_, err := d.pool.Exec(context.Background(), `drop owned by `+role+`; drop role `+role)
		must(d.t, err)
	})
	d.exec(`call sluice.grant_profile('node', $1)`, role)
	return d.edited(func(u *url.URL) { u.User = url.UserPassword(role, "secret") }), role
}

// withNoRoom refuses a role new connections, calls begin, and requires the condition that it returns to hold within patience.
// One call that times out costs the node its connections, so it may take another try.
func (d *db) withNoRoom(role, what string, patience time.Duration, begin func() (condition func() bool)) {
	d.t.Helper()
	pgtest.Eventually(d.t, what, func() (held bool) {
		d.until(`select locked and renewed_at > $1 from sluice.process`, query[time.Time](d, `select now()`))
		d.exec(`alter role ` + role + ` connection limit 0`)
		condition := begin()
		for began := time.Now(); !held && time.Since(began) < patience; <-time.After(50 * time.Millisecond) {
			held = condition()
		}
		d.exec(`alter role ` + role + ` connection limit -1`)
		return held
	})
}

func TestLeaseIsKeptWhenTheServerHasNoRoomForAConnection(t *testing.T) {
	d := newDB(t)
	node, role := d.limited("-1")
	node.withSetting("pool_max_conn_lifetime", "200ms").watched(sluice.Config{})
	d.withNoRoom(role, "a renewal after every other connection has expired", 10*time.Second, func() func() bool {
		if _, err := pgx.Connect(t.Context(), node.url); sqlstate.Of(err) != "53300" {
			t.Fatalf("a new connection gave %v", err)
		}
		expired := query[time.Time](d, `select now() + interval '1 second'`)
		return func() bool { return query[bool](d, `select renewed_at > $1 from sluice.nodes`, expired) }
	})
}

func TestLeaseThatLosesItsConnectionBorrowsOne(t *testing.T) {
	d := newDB(t)
	node, role := d.limited("-1")
	node.watched(sluice.Config{})
	d.withNoRoom(role, "a renewal on a borrowed connection", 5*time.Second, func() func() bool {
		d.exec(`select pg_terminate_backend(pid, 60000) from pg_locks join pg_stat_activity using (pid)
			where usename = $1 and locktype = 'advisory' and classid = 1397511493`, role)
		return func() bool { return query[bool](d, `select not locked from sluice.process`) }
	})
	d.until(`select locked from sluice.process`)
}

func TestEmbeddedNodeWorksOnItsFewestConnections(t *testing.T) {
	d := newDB(t)
	node, _ := d.limited("5") // One is for the pool that the node is given.
	_, log := node.watched(sluice.Config{MaxConnections: 4, Workers: []routing.Worker{worker("echo", echo)}})
	d.exec(`select sluice.enqueue('echo', order_key => (n % 20)::text) from generate_series(1, 100) n`)
	d.allSucceed()
	if strings.Contains(log.String(), "53300") {
		t.Errorf("it asked for more: %s", log)
	}
	_, err := sluice.New(d.pool, sluice.Config{MaxConnections: 3})
	wantError(t, err, "at least 4")
}
