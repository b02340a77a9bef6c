package dashboard

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

// queuedSQL adds a million jobs in 10 capabilities and 100 tenants.
const queuedSQL = `
	insert into sluice.job (created_at, run_at, due_at, priority, has_parents, state, step, capability, tenant, key, input)
	select now(), now(), now(), 2, false, 'queued', 'route', 'c' || n % 10, 't' || n / 10 % 100, 'INV-' || n, jsonb_build_object('invoice', n)
	from generate_series(1, 1000000) n`

// BenchmarkMillionJobs reports for each page how long it takes with an empty cache
// (first-ms), how long until it has all its figures (filled-ms), and its slowest answer (worst-ms).
func BenchmarkMillionJobs(b *testing.B) {
	for _, kind := range []string{"ended", "queued"} {
		b.Run(kind, func(b *testing.B) {
			pool := pgtest.Pool(b)
			s := siteOn(b, pool)
			if kind == "ended" {
				s.keep(1_000_000)
			} else {
				s.exec(queuedSQL)
			}
			s.exec(`analyze`)
			for _, path := range []string{"/", "/?span=7d", "/jobs", "/jobs?state=running", "/jobs?key=INV-7", "/jobs/500000",
				"/jobs?text=inv-100001", "/jobs?tenant=t7&until=45m", "/activity",
				"/waiting", "/faulted", "/schedules", "/workers"} {
				b.Run(strings.ReplaceAll(path, "/", "_"), func(b *testing.B) { timePage(b, siteOn(b, pool), path) })
			}
		})
	}
}

func timePage(b *testing.B, s *site, path string) {
	var worst time.Duration
	get := func() (filled bool) {
		began := time.Now()
		w := s.do(path, nil)
		worst = max(worst, time.Since(began))
		if w.Code != http.StatusOK || strings.Contains(w.Body.String(), "freshness problem") {
			b.Fatalf("%d %s", w.Code, words(w))
		}
		return !strings.Contains(w.Body.String(), "Still reading")
	}
	began := time.Now()
	done := get()
	first := time.Since(began)
	if !done {
		pgtest.Eventually(b, "the figures", get)
	}
	filled := time.Since(began)
	for b.Loop() {
		get()
	}
	b.ReportMetric(first.Seconds()*1e3, "first-ms")
	b.ReportMetric(filled.Seconds()*1e3, "filled-ms")
	b.ReportMetric(worst.Seconds()*1e3, "worst-ms")
}
