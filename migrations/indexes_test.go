package migrations_test

import (
	"testing"

	"github.com/sluice/sluice/migrations"
)

func TestALargeTableIsIndexedOutsideTheMigrationsLocks(t *testing.T) {
	t.Parallel()
	const missing = `select count(*) from sluice.missing_index`
	pool := atSchema(t, 13)
	run(t, pool, `alter table sluice.job set (fillfactor = 10)`)
	run(t, pool, `select count(sluice.enqueue('mail', to_jsonb(repeat('x', 600)))) from generate_series(1, 4200)`)
	script, err := migrations.PlainScript(13)
	must(t, err)
	run(t, pool, script)
	if got := ask[int](t, pool, missing); got != 3 {
		t.Fatalf("the migration left %d indexes for later, want 3", got)
	}

	// A build that fails leaves an invalid index under its name.
	_, err = pool.Exec(t.Context(), `create unique index concurrently job_tenant on sluice.job (tenant)`)
	wantError(t, err, "could not create unique index")
	must(t, migrations.Up(t.Context(), pool))
	if got := ask[int](t, pool, missing); got != 0 {
		t.Errorf("%d indexes are missing after Up", got)
	}
}
