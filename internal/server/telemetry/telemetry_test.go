package telemetry

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

func exec(t testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	if _, err := pool.Exec(t.Context(), sql, args...); err != nil {
		t.Fatal(err)
	}
}

func newMetrics(pool *pgxpool.Pool) *Metrics {
	return NewMetrics(pool, func() sluice.Health { return sluice.Health{Ready: true} }, "test", slog.New(slog.DiscardHandler))
}

func scrape(t testing.TB, m *Metrics, want ...string) string {
	t.Helper()
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range want {
		if !strings.Contains(recorder.Body.String(), "\n"+line) {
			t.Errorf("no %q in:\n%s", line, recorder.Body)
		}
	}
	return recorder.Body.String()
}

// dueSQL adds $2 due jobs of the capability $1.
const dueSQL = `
	insert into sluice.job (created_at, run_at, due_at, priority, has_parents, state, capability, tenant, input)
	select now(), now(), now(), 2, false, 'queued', $1::text, 'default', '{}' from generate_series(1, $2::integer)`

func TestGaugesTellDueWorkFromLaterWorkAndAreCached(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	exec(t, pool, `
		insert into sluice.capability (name) values ('known'), ('idle');
		select sluice.enqueue('known', run_at => now() - interval '1000 hours'), sluice.enqueue('known', run_at => now() + interval '1 hour'),
		       sluice.enqueue('known', order_key => 'o'), sluice.enqueue('stray-1'), sluice.enqueue('stray-2'), sluice.pause('idle');
		select sluice.finish(array[sluice.enqueue('known')], 'faulted', 'policy');
		select sluice.schedule('s', 'known', every => '1 hour');
		update sluice.timetable set next_fire_at = now() - interval '2000 hours'`)
	m := newMetrics(pool)
	want := []string{
		`sluice_jobs{capability="known",state="queued"} 2`, `sluice_jobs{capability="known",state="held"} 1`,
		`sluice_jobs{capability="idle",state="queued"} 0`, `sluice_jobs{capability="(other)",state="queued"} 2`,
		`sluice_due_jobs{capability="known"} 1`, `sluice_oldest_due_seconds{capability="known"} 3.600`,
		`sluice_unserved_jobs{capability="known"} 1`, `sluice_unserved_jobs{capability="(other)"} 2`,
		`sluice_recently_faulted_jobs{capability="known"} 1`, `sluice_capability_paused{capability="idle"} 1`,
		"sluice_jobs_count_age_seconds ", "sluice_schedule_lag_seconds 7.200", "sluice_live_nodes 0", "sluice_database_up 1",
	}
	scrape(t, m, want...)
	asked := pool.Stat().AcquireCount()
	for range 5 {
		scrape(t, m, want...)
	}
	if n := pool.Stat().AcquireCount() - asked; n == 5 {
		t.Error("every scrape read the database")
	}
}

func TestJobsThatKeepErringAreCountedUntilTheyEnd(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	exec(t, pool, `
		insert into sluice.capability (name) values ('known'), ('idle');
		select sluice.enqueue('known') from generate_series(1, 8);
		update sluice.job set errors = id;
		select sluice.cancel(8);
		-- Of those whose progress forgives their errors, only the first has had all these attempts for them.
		update sluice.job set attempts = 20, misses = (id = 2)::integer, yielded = case id when 3 then 19 end, errors = (id < 4)::integer where id <= 4`)
	scrape(t, newMetrics(pool), `sluice_erring_jobs{capability="known"} 4`, `sluice_erring_jobs{capability="idle"} 0`)
}

func TestGaugesCountEveryJobBehindLaterOnesAndAmongManyCapabilities(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	exec(t, pool, `
		select sluice.register('north', '1 hour', '[{"capability": "c", "worker": "w", "backend": "local", "tenants": ["served"],
		                                             "priority": 0, "concurrency": 1, "terms": {}}]', '[]', true, null, '{}', '[]');
		insert into sluice.job (created_at, run_at, due_at, priority, has_parents, state, capability, tenant, input)
		select now(), at, at, 2, false, 'queued', replace(capability, '#', n::text), replace(tenant, '#', n::text), '{}'
		from (values ('c', 'a', now() + interval '1 day', 5000), ('c', 'served', now(), 7), ('c', 't#', now() - interval '1 hour', 1000),
		             ('stray#', 'a', now(), 600)) k (capability, tenant, at, jobs), generate_series(1, jobs) n`)
	scrape(t, newMetrics(pool), `sluice_jobs{capability="c",state="queued"} 6007`, `sluice_due_jobs{capability="c"} 1007`,
		`sluice_unserved_jobs{capability="c"} 1000`, `sluice_oldest_due_seconds{capability="c"} 36`, `sluice_unserved_jobs{capability="(other)"} 600`)
}

func TestWithoutTheDatabaseTheNodesOwnMetricsRemain(t *testing.T) {
	t.Parallel()
	got := scrape(t, newMetrics(pgtest.Connect(t, pgtest.Empty(t))), "sluice_database_up 0", `sluice_build_info{version="test"} 1`)
	if strings.Contains(got, "sluice_live_nodes") {
		t.Error("a gauge that could not be read has a value")
	}
}

// BenchmarkScrape reads the gauges afresh with a million jobs due.
func BenchmarkScrape(b *testing.B) {
	pool := pgtest.Pool(b)
	exec(b, pool, dueSQL, "work", 1_000_000)
	exec(b, pool, `analyze sluice.job`)
	for b.Loop() {
		scrape(b, newMetrics(pool), `sluice_due_jobs{capability="(other)"} 1e+06`)
	}
}

func TestLimitsShowByNameAndNoKeyBecomesALabel(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	exec(t, pool, `
		select sluice.set_limit('llm', concurrency => 10), sluice.set_limit('llm', 'secret 7', 4), sluice.set_limit('idle', rate => '1/s'),
		       sluice.pause_limit('llm', 'secret 8', now() + interval '1 hour');
		insert into sluice.limit_state (name, key, at, in_use, spent, woken)
		select 'llm', 'secret ' || i, now(), case when i = 7 then 3 else 5 end, 0, 0 from generate_series(1, 500) i
		union all values ('secret typo', '', now(), 0, 0, 0);
		select sluice.enqueue('c');
		update sluice.job set state = 'held', hold = 'room', ticket = null, step = null;
		insert into sluice.limit_line values (1, 'llm', 'secret 8', 1, 1), (2, 'llm', 'secret 8', 1, 2), (3, 'secret typo', '', 1, 3);
		insert into sluice.offer (worker, capability, backend, tenants, priority) values ('w', 'c', 'local', '{}', 1);
		insert into sluice.tenant_health (worker, tenant, misses, since, missed_at, last_error, held_since, waits_until, next_probe_at)
		values ('w', 'acme', 5, now(), now(), 'status 401', now(), now() + interval '1 hour', now() + interval '1 hour')`)
	text := scrape(t, newMetrics(pool), `sluice_limit_fullest_ratio{limit="llm"} 0.75`, `sluice_limit_fullest_ratio{limit="idle"} 0`,
		`sluice_limit_waiting_jobs{limit="llm"} 2`, `sluice_limit_waiting_keys{limit="llm"} 1`, `sluice_limit_paused_keys{limit="llm"} 1`,
		`sluice_limit_waiting_jobs{limit="(other)"} 1`, `sluice_due_jobs{capability="c"} 1`, `sluice_worker_held_tenants{worker="w"} 1`)
	if strings.Contains(text, "secret") {
		t.Errorf("a key or an unknown name is a label: %s", text)
	}
}
