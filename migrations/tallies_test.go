package migrations_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

// wantTallies checks the counts against the jobs and their events, before a fold and after it.
func wantTallies(t *testing.T, pool *pgxpool.Pool, when string) {
	t.Helper()
	const differences = `
		with counted (what, n) as (
			select what, count from sluice.tallies('-infinity')
			union all select type, -1 from sluice.events where type = 'succeeded' or sluice.is_counted(type)
			union all select t || c.capability || c.kind, c.jobs from unnest('{"",a,b}'::text[]) t, sluice.fault_counts(t) c
			union all select t || capability || sluice.error_kind(reason), -1 from sluice.jobs, unnest(array['', tenant]) t where state = 'faulted')
		select coalesce(string_agg(what || ' is off by ' || n, ', '), '') from (select what, sum(n) as n from counted group by 1) c where n <> 0`
	for range 2 {
		if wrong := ask[string](t, pool, differences); wrong != "" {
			t.Fatalf("%s: %s", when, wrong)
		}
		run(t, pool, `select sluice.fold_tallies()`)
	}
}

func TestTalliesTakeInAReleasesHistoryWhileItChanges(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		run(t, pool, `
			insert into sluice.job (created_at, run_at, due_at, started_at, finished_at, priority, has_parents, state, ended_as, succeeded_event, capability, tenant, input)
			select now(), now(), now(), now(), now(), 2, false, 'succeeded', 'succeeded', nextval('sluice.event_id'), 'c', 'a', '{}' from generate_series(1, 10);
			select sluice.finish(array(select sluice.enqueue('c', tenant => 'b') from generate_series(1, 1100)), 'faulted', 'policy: no');
			select sluice.enqueue('c', tenant => 'a')`)
		must(t, migrations.Up(t.Context(), pool))
		if got := ask[int64](t, pool, `select count(*) from sluice.fault`); got != 999 {
			t.Errorf("the migration counted %d faults, and its one page has 999", got)
		}
		run(t, pool, `
			select sluice.archive_page(), sluice.replay(11), sluice.replay(12), sluice.replay(1000);
			select sluice.finish('{12,1111}', 'faulted', 'policy: another');
			select sluice.count_old_jobs()`)
		wantTallies(t, pool, "after the upgrade")
		if ask[bool](t, pool, `select exists (select from sluice.uncounted)`) {
			t.Error("some jobs are said to be uncounted")
		}
	})
}

func TestTalliesFollowTransactionsThatEndInAnyOrder(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	run(t, pool, `
		select sluice.finish(array[sluice.enqueue('c', tenant => case when i <= 4 then 'a' else 'b' end)], 'faulted', 'policy: no ' || i) from generate_series(1, 8) i;
		select sluice.archive_page()`)
	wantTallies(t, pool, "at first")

	for _, ending := range []string{"rollback", "commit"} {
		application, err := pool.Acquire(t.Context())
		must(t, err)
		_, err = application.Exec(t.Context(), `begin; select sluice.replay(1), sluice.cancel(1)`)
		must(t, err)
		run(t, pool, `select sluice.finish(array[sluice.enqueue('c', tenant => 'a')], 'faulted', 'policy: no 9')`)
		wantTallies(t, pool, "beside an open transaction")
		_, err = application.Exec(t.Context(), ending)
		application.Release()
		must(t, err)
		wantTallies(t, pool, "after its "+ending)
	}

	run(t, pool, `select sluice.retrieve('{2}'); select sluice.stop('{2}', null)`)
	wantTallies(t, pool, "after a faulted job is cancelled")
	run(t, pool, `select sluice.replay(3); update sluice.fold set server = 'epoch', next_xid = '999999999999'`)
	wantTallies(t, pool, "after a restore")

	run(t, pool, `select sluice.delete_jobs('{5,6,7,8}', 100); select sluice.fold_tallies()`)
	if left := ask[string](t, pool, `
		select string_agg(tenant || jobs, ' ' order by tenant) from (select tenant, jobs from sluice.fault_count union all select tenant, jobs from sluice.fault_change) f`); left != "3 a3" {
		t.Errorf("once the jobs of b are deleted, the counts are %q", left)
	}
}

func TestFoldedChangesThatAnOpenTransactionKeepsAreNotReadAgain(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	old, err := pool.Begin(t.Context())
	must(t, err)
	defer old.Rollback(t.Context())
	_, err = old.Exec(t.Context(), `select sluice.cancel(sluice.enqueue('c'))`)
	must(t, err)
	run(t, pool, `insert into sluice.tally_change (capability, what, count) select 'c', 'failed', 1 from generate_series(1, 9999)`)
	run(t, pool, `select sluice.fold_tallies() from generate_series(1, 10)`)
	run(t, pool, `create function blocks() returns bigint language sql return pg_stat_get_xact_blocks_fetched('sluice.tally_change'::regclass)`)
	if got := ask[string](t, pool, `
		select concat_ws(' ', -blocks() + 0 * (select count(*) from sluice.tallies('-infinity')) + blocks(), (select sum(count) from sluice.tallies('-infinity')))`); got != "1 9999" {
		t.Errorf("the blocks of changes that are read, and the count, are %s; want only the open transaction's block", got)
	}
}
