package migrations_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/internal/testing/releases"
	"github.com/sluice/sluice/migrations"
)

// atSchema returns a database as a release would have made it.
func atSchema(t *testing.T, schema int64) *pgxpool.Pool {
	t.Helper()
	pool := pgtest.Connect(t, pgtest.Empty(t))
	must(t, migrations.UpTo(t.Context(), pool, schema))
	return pool
}

func eachReleasedSchema(t *testing.T, test func(t *testing.T, schema int64)) {
	t.Parallel()
	for _, release := range releases.All {
		t.Run(fmt.Sprint("from ", release.Schema), func(t *testing.T) {
			t.Parallel()
			test(t, release.Schema)
		})
	}
}

func TestUpgradeNamesALiveNodeOfSchema12Or13AndChangesNothing(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, nil)
	run(t, pgtest.Connect(t, server.URL()), `create database old`)
	url := as(server, "postgres", "old")
	pool := pgtest.Connect(t, url)
	for _, schema := range []int64{12, 13} {
		must(t, migrations.UpTo(t.Context(), pool, schema))
		run(t, pool, `insert into sluice.process (node, lease, declared, renewed_at)
			values ('billing-1', '1 hour', '{}', now()), ('dead', '1 second', '{}', now() - interval '1 minute')`)
		script, err := migrations.Script(schema)
		must(t, err)
		plain, err := migrations.PlainScript(schema)
		must(t, err)
		for _, err := range []error{migrations.Up(t.Context(), pool), psql(t, server, url, script), psql(t, server, url, "\\set ON_ERROR_STOP on\n"+plain)} {
			wantError(t, err, "these are live: 'billing-1'. Stop each")
		}
		if got := version(t, pool); got != schema {
			t.Fatalf("a refusal took the database from %d to %d", schema, got)
		}
		run(t, pool, `delete from sluice.process where node = 'billing-1'`)
	}
	must(t, migrations.Up(t.Context(), pool))
	if oldest := ask[int64](t, pool, `select oldest_build from sluice.schema_version()`); oldest < 14 {
		t.Errorf("a build for schema %d may still start", oldest)
	}
}

func TestUpgradeRefusesANodeOfSchema13ThatStartsWhileItTakesItsLocks(t *testing.T) {
	t.Parallel()
	pool := atSchema(t, 13)
	node, err := pool.Begin(t.Context())
	must(t, err)
	defer node.Rollback(t.Context())
	_, err = node.Exec(t.Context(), `insert into sluice.process (node, lease, declared) values ('late', '1 hour', '{}')`)
	must(t, err)

	done := make(chan error, 1)
	go func() { done <- migrations.Up(t.Context(), pool) }()
	pgtest.Eventually(t, "the migration to wait for the node", func() bool { return waiting(t, pool) > 0 })
	must(t, node.Commit(t.Context()))
	wantError(t, <-done, "started during the migration: 'late'")
}

func TestNodeThatWasCutOffDuringTheUpgradeCannotComeBack(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		const register = `select sluice.register('away', '1 second', '[]', '[]', false)`
		process := ask[int](t, pool, register)
		run(t, pool, `update sluice.process set renewed_at = now() - interval '1 minute'`)
		must(t, migrations.Up(t.Context(), pool))

		if ask[bool](t, pool, fmt.Sprintf(`select alive from sluice.renew_lease(%d, false, '{}')`, process)) {
			t.Error("it renewed its lease")
		}
		_, err := pool.Exec(t.Context(), register)
		wantError(t, err, "does not exist")
	})
}

// waiting counts the sessions that wait for a lock.
func waiting(t *testing.T, pool *pgxpool.Pool) int {
	t.Helper()
	return ask[int](t, pool, `select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`)
}

func TestChildrenThatSchema12LeftWaitingHearOfTheirParents(t *testing.T) {
	t.Parallel()
	pool := atSchema(t, 12)
	release := func() {
		for ask[bool](t, pool, `select sluice.release()`) {
			t.Log("released a page")
		}
	}
	want := func(states string) {
		t.Helper()
		release()
		if got := ask[string](t, pool, `select string_agg(state, ' ' order by id) from sluice.jobs`); got != states {
			t.Fatalf("the jobs are %s, want %s", got, states)
		}
	}
	run(t, pool, `select sluice.enqueue('work', after => array[sluice.enqueue('work')]) from generate_series(1, 2)`)
	release()
	run(t, pool, `select sluice.cancel(3)`)
	want("queued held cancelled faulted")

	must(t, migrations.Up(t.Context(), pool))
	run(t, pool, `select sluice.cancel(1), sluice.replay(3)`)
	want("cancelled faulted queued held")
}

// shape describes the schema, but for the order of columns.
func shape(t *testing.T, pool *pgxpool.Pool) []string {
	t.Helper()
	return ask[[]string](t, pool, `select array(
		select concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default) from information_schema.columns where table_schema = 'sluice'
		union all select concat_ws(' ', conrelid::regclass, pg_get_constraintdef(oid)) from pg_constraint where connamespace = 'sluice'::regnamespace and contype <> 'n'
		union all select indexdef from pg_indexes where schemaname = 'sluice'
		union all select concat_ws(' ', proname, pg_get_function_arguments(oid), md5(pg_get_functiondef(oid))) from pg_proc where pronamespace = 'sluice'::regnamespace
		union all select concat('oldest build ', oldest_build) from sluice.setting
		order by 1)`)
}

func TestDownToTheLastReleaseAndUpAgainKeepsSchemaAndJobs(t *testing.T) {
	t.Parallel()
	released := releases.Newest().Schema
	pool := pgtest.Pool(t)
	run(t, pool, `select sluice.enqueue('work', after => array[sluice.enqueue('work')]), sluice.schedule('hourly', 'work', every => '1 hour')`)
	newest := shape(t, pool)

	must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: released, DestroyJobs: true}))
	if diff := cmp.Diff(shape(t, atSchema(t, released)), shape(t, pool)); diff != "" {
		t.Errorf("(-released +down):\n%s", diff)
	}
	must(t, migrations.Up(t.Context(), pool))
	if diff := cmp.Diff(newest, shape(t, pool)); diff != "" {
		t.Errorf("(-before +up again):\n%s", diff)
	}
	if got := ask[string](t, pool, `select concat((select count(*) from sluice.jobs), ' and ', (select count(*) from sluice.schedules))`); got != "2 and 1" {
		t.Errorf("the jobs and schedules are %s", got)
	}
}
