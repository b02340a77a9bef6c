//go:build unix

package lease_test

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/recovery"
)

// The times are the database's: from the signal to the start of the job's second attempt.
func BenchmarkTimeToRunAgain(b *testing.B) {
	const lease = 10 * time.Second
	measure := func(name string, die func(*cluster, int64) time.Time) {
		b.Run(name, func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				c := clusterAt(b, pgtest.URL(b))
				id := c.add("work")
				died := die(c, id)
				c.reach(id, "succeeded")
				took = append(took, c.at(id, "started").Sub(died))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(slices.Min(took).Seconds(), "least-s")
			b.ReportMetric(slices.Max(took).Seconds(), "most-s")
		})
	}
	measure("kill, another node", func(c *cluster, id int64) time.Time {
		process := c.spawn("victim", lease)
		c.reach(id, "running")
		c.spawn("survivor", lease)
		defer process.Kill()
		return c.now()
	})
	measure("kill, restart under the same name", func(c *cluster, id int64) time.Time {
		process := c.spawn("victim", lease)
		c.reach(id, "running")
		died := c.now()
		process.Kill()
		c.spawn("victim", lease)
		return died
	})
	measure("SIGTERM with no grace, another node", func(c *cluster, id int64) time.Time {
		process := c.spawn("victim", lease)
		c.reach(id, "running")
		c.spawn("survivor", lease)
		defer process.Stop()
		return c.now()
	})
}

func BenchmarkStartUpWith100000InterruptedJobs(b *testing.B) {
	for b.Loop() {
		c := clusterAt(b, pgtest.URL(b))
		c.seed(100_000)
		began := c.now()
		n := c.start(serving(worker("work", attemptNumber)))

		var (
			fresh []int64
			peak  uint64
			found time.Duration
			stats runtime.MemStats
		)
		for query[bool](c, `select exists (select from sluice.job where finished_at is null)`) {
			if n.Health().Recovery == recovery.Pending {
				fresh = append(fresh, c.add("work"))
				found = c.now().Sub(began)
			}
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapAlloc)
			<-time.After(250 * time.Millisecond)
		}
		waits := query[[]float64](c, `
			select percentile_disc('{0.5,1}'::float8[]) within group (order by extract(epoch from started_at - created_at)::float8)
			from sluice.any_job where id = any($1)`, fresh)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(c.at(fresh[0], "started").Sub(began).Seconds(), "first-new-job-s")
		b.ReportMetric(waits[0], "new-job-median-wait-s")
		b.ReportMetric(waits[1], "new-job-longest-wait-s")
		b.ReportMetric(found.Seconds(), "completed-s")
		b.ReportMetric(c.now().Sub(began).Seconds(), "all-run-s")
		b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
	}
}
