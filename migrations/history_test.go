package migrations_test

import (
	"testing"

	"github.com/sluice/sluice/migrations"
)

func TestEndedJobsOfAReleaseKeepTheirKeysAndReplayOnceMoved(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		run(t, pool, `
			select sluice.cancel(sluice.enqueue('work', jsonb_build_object('n', i), key => i::text)) from generate_series(1, 3) i;
			select sluice.enqueue('work', key => 'open')`)
		const kept = `select string_agg(concat_ws(' ', id, state, key, input, finished_at, (select count(*) from sluice.events e where e.job_id = j.id)), ', ' order by id)
			from sluice.jobs j`
		stored := ask[string](t, pool, kept)
		same := func(when string) {
			t.Helper()
			if got := ask[string](t, pool, kept); got != stored {
				t.Errorf("%s the jobs are %s, and were %s", when, got, stored)
			}
		}

		must(t, migrations.Up(t.Context(), pool))
		same("after the upgrade")
		run(t, pool, `select sluice.archive_page()`)
		same("in the history")
		if got := ask[string](t, pool, `
			select concat_ws(' ', (select count(*) from sluice.history), sluice.enqueue('work', key => '2'), sluice.replay(3))`); got != "3 2 t" {
			t.Errorf("the jobs moved, a duplicate and a replay are %s", got)
		}
		stored = ask[string](t, pool, kept)
		must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: 13, DestroyJobs: true}))
		same("back at 13")
	})
}

func TestKeyOfAJobThatIsCompletedDuringTheUpgradeStaysWhereAWaitingEnqueueLooks(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		run(t, pool, `
			insert into sluice.terms (spec) values ('{"timeout": 60000000000}');
			select sluice.enqueue('work', key => 'k');
			update sluice.job set state = 'running', step = 'run', worker = 'w', backend = 'w', attempts = 1, assignment = 1,
				started_at = now(), terms = (select id from sluice.terms)`)
		must(t, migrations.UpTo(t.Context(), pool, reshaping))
		run(t, pool, `select sluice.succeed(array_agg(id), array_agg(ticket), '{}') from sluice.job`)
		if n := ask[int](t, pool, `select count(*) from sluice.job where key = 'k' and state = 'succeeded'`); n != 1 {
			t.Errorf("sluice.job has %d jobs that have succeeded with the key", n)
		}
	})
}
