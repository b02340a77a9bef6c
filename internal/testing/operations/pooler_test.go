//go:build peers

package operations_test

import (
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// pooled is the way in through PgBouncer, in the query mode that docs/reference/database.md gives.
func (d *db) pooled() *db {
	d.t.Helper()
	return connect(d.t, pgtest.Pooler(d.t, d.url)+"&default_query_exec_mode=cache_describe")
}

func TestEverythingWorksThroughPgBouncer(t *testing.T) {
	direct := newDB(t)
	r := tourAs(direct.pooled())
	r.base = sluice.Config{Pooler: true}
	r.take()

	// Whatever outlasted a transaction would fall to the pooler's next client.
	direct.until(`select not exists (select from pg_locks l join pg_database d on d.oid = l.database where l.locktype = 'advisory' and d.datname = current_database())`)
	for range 20 {
		want(t, "settings and channels left on a pooled connection",
			query[int](r.node, `select (select count(*) from pg_listening_channels()) + count(*) from pg_settings
				where source = 'session' and name not in ('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings')`), 0)
	}
}

func TestEverythingWorksThroughPgBouncerWithADirectListener(t *testing.T) {
	direct := newDB(t)
	r := tourAs(direct.pooled())
	r.base = sluice.Config{Pooler: true, ListenURL: direct.withSetting("application_name", "listener").url}
	r.take()
	direct.until(`select count(*) = 2 from pg_stat_activity where datname = current_database() and application_name = 'listener'`)
}
