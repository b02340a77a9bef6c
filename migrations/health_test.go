package migrations_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

func TestBreakersAndCoolDownsOfSchema13BecomeOneRecord(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: 13}))
	run(t, pool, `
		insert into sluice.offer (worker, capability, backend, tenants, priority, cooling_until)
		select worker, capability, 'local', '{}', 0, until::timestamptz
		from (values ('sound', null), ('cooling', '2100-01-01Z'), ('missed once', '2100-01-02Z'), ('down', '2100-01-03Z')) w (worker, until),
		     unnest('{read,write}'::text[]) capability;
		insert into sluice.breaker (worker, misses, down_since, waits_until, next_probe_at)
		values ('missed once', 1, null, null, null), ('down', 5, now(), '2101-01-01Z', '2100-01-03Z');
		update sluice.breaker set missed_tenants = '{acme}', missed_at = now() where worker = 'down'`)
	const standing = `
		select string_agg(distinct concat_ws(' ', name, (cooling_until at time zone 'UTC')::date, down_since is not null), ', ')
		from sluice.workers`
	const want = "cooling 2100-01-01 f, down 2100-01-03 t, missed once 2100-01-02 f, sound f"

	must(t, migrations.Up(t.Context(), pool))
	if got := ask[string](t, pool, standing); got != want {
		t.Errorf("got %s", got)
	}
	if got := ask[string](t, pool, `
		select string_agg(key, ', ' order by key) from jsonb_each(sluice.worker_states(0, '{}')) where value ->> 'avoidFor' is not null`); got != "cooling, missed once" {
		t.Errorf("nodes are told to avoid %s", got)
	}
	if got := ask[string](t, pool, `select string_agg(concat_ws(' ', worker, tenant, misses), ', ') from sluice.tenant_health`); got != "down acme 5" {
		t.Errorf("the tenants' misses are %s", got)
	}
	must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: 13}))
	if got := ask[string](t, pool, `select missed_tenants::text from sluice.breaker where worker = 'down'`); got != "{acme}" {
		t.Errorf("back at 13, the tenants that missed are %s", got)
	}
	if got := ask[string](t, pool, standing); got != want {
		t.Errorf("back at 13, got %s", got)
	}
}
