//go:build peers

package operations_test

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

// leftBehind lists what a session holds that its next client would meet. PgBouncer itself sets five parameters for each
// client, and the isolation is chosen anew by every transaction.
const leftBehind = `select concat_ws(' ',
	(select string_agg(name, ' ') from pg_settings where source = 'session'
	 and name not in ('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings', 'transaction_isolation')),
	(select string_agg(c, ' ') from pg_listening_channels() c),
	(select string_agg(statement, ' ') from pg_prepared_statements),
	(select string_agg('lock ' || classid, ' ') from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()))`

func TestWorkloadRunsThroughPgBouncerAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	// The pooler's own connections idle, which no client can help.
	all := slices.DeleteFunc(allHostile(), func(name string) bool { return name == "idle timeouts" })
	for name, c := range map[string]struct {
		database string
		defaults []string
	}{
		"undeclared":          {"pooler: false", nil},
		"undeclared, hostile": {"pooler: false", all},
		"declared, hostile":   {"pooler: true", all},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := connect(t, pgtest.Empty(t)).worsen(c.defaults...)
			pooled := pgtest.Pooler(t, direct)
			workload{url: pooled, direct: direct, database: c.database}.run(t)

			// Each transaction keeps one of the pooler's ten sessions.
			application := connect(t, pooled+"&pool_max_conns=10&default_query_exec_mode=exec")
			for range 10 {
				var left string
				must(t, application.begin(`select`).QueryRow(t.Context(), leftBehind).Scan(&left))
				want(t, "left on a session", left, "")
			}
		})
	}
}

func TestWorkloadRunsUnderAPublicationAndReachesItsSubscriber(t *testing.T) {
	t.Parallel()
	publisher := connect(t, pgtest.NewServer(t, map[string]string{"wal_level": "logical"}).URL())
	subscriber := connect(t, pgtest.NewServer(t, nil).URL())
	publisher.exec(`create publication everything for all tables`)
	subscriber.exec(`truncate ` + query[string](subscriber, `select string_agg('sluice.' || tablename, ', ') from pg_tables where schemaname = 'sluice'`))
	subscriber.exec(`alter system set wal_retrieve_retry_interval = '100ms'`)
	subscriber.exec(`select pg_reload_conf()`)
	subscriber.exec(`create subscription everything connection '` + publisher.url + `' publication everything`)
	subscriber.until(`select bool_and(srsubstate in ('s', 'r')) from pg_subscription_rel`)

	url := publisher.worsen(allHostile()...)
	workload{url: url, direct: url}.run(t)
	subscriber.until(`select count(*) = 26 and bool_and(finished_at is not null) from sluice.any_job`)
}
