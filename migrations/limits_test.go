package migrations_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

func TestLimitsAndPausesOfSchema13BecomeKeys(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: 13}))
	run(t, pool, `
		insert into sluice.capability (name, concurrency, per_tenant, rate, rate_period) values ('read', 2, 1, 10, '1 hour');
		insert into sluice.paused_capability values ('write');
		insert into sluice.paused_worker values ('idle');
		insert into sluice.recent_start values ('read', now() - interval '2 hours', 5), ('read', now(), 3);
		select sluice.enqueue('read', tenant => 'acme') from generate_series(1, 3);
		update sluice.job set state = 'awaiting', hold = null, slot = 'taken', worker = 'w' where id = 1`)
	const standing = `
		select string_agg(concat_ws(' ', name, key, in_use, waiting, spent, paused_until), ', ' order by name, key) from sluice.limits`
	const want = "sluice:capability read 1 2 3, sluice:capability write 0 0 0 infinity, sluice:tenant:read acme 1 0 0, sluice:worker idle 0 0 0 infinity"

	for range 2 {
		must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: 13, DestroyJobs: true}))
		must(t, migrations.Up(t.Context(), pool))
		run(t, pool, `select sluice.adopt_held_jobs(); select sluice.take_changes(now())`)
		if got := ask[string](t, pool, standing); got != want {
			t.Errorf("got %s", got)
		}
	}
	run(t, pool, `select sluice.cancel(1)`)
	if got := ask[int](t, pool, `select sum(in_use) from sluice.limits`); got != 0 {
		t.Errorf("%d is in use after the job has ended", got)
	}
}
