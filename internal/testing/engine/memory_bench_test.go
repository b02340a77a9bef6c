package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// BenchmarkPeakMemory gives a node a slot for each of many large jobs, and reports the most memory that its process held.
func BenchmarkPeakMemory(b *testing.B) {
	const (
		text    = `to_jsonb(repeat('x', 1000000))`
		objects = `(select jsonb_agg(jsonb_build_object('id', i, 'name', 'Ann', 'cents', 4200)) from generate_series(1, 22000) i)`
	)
	for _, c := range []struct {
		name                    string
		jobs, parents           int
		input, output, mapInput string
		state                   string
	}{
		{"inputs_10x60MB", 10, 0, `to_jsonb(repeat('x', 60000000))`, `null`, "", "succeeded"},
		{"parents_10x60MB_text", 10, 60, `'{}'`, text, "$parents | length", "succeeded"},
		{"parents_10x60MB_objects", 10, 60, `'{}'`, objects, "$parents | length", "succeeded"},
		{"parents_10x200MB_refused", 10, 200, `'{}'`, text, "$parents | length", "faulted"},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := worker("large", func(context.Context, routing.Task) (outcome.Outcome, error) {
				<-time.After(time.Second) // The work, during which the attempt holds its input.
				return outcome.Success{}, nil
			})
			w.Concurrency, w.MapInput = 100, c.mapInput
			var peak uint64
			for b.Loop() {
				pool := pgtest.Pool(b)
				exec := func(format string, args ...any) {
					if _, err := pool.Exec(b.Context(), fmt.Sprintf(format, args...)); err != nil {
						b.Fatal(err)
					}
				}
				exec(`select sluice.enqueue('earlier', '{}') from generate_series(1, %d)`, c.parents)
				peakMemory(b, pool, earlier(), "succeeded")
				exec(`update sluice.history set output = %s`, c.output)
				exec(`select sluice.enqueue('work', '{}', after => array(select id from sluice.any_job where capability = 'earlier'))
					from generate_series(1, %d)`, c.jobs)
				exec(`update sluice.job set input = %s where capability = 'work'`, c.input)
				peak = max(peak, peakMemory(b, pool, w, c.state))
			}
			b.ReportMetric(float64(peak)/1e6, "peak-MB")
		})
	}
}

// peakMemory runs a node until all of w's jobs are in a state, and returns the most bytes that the process had from the system.
func peakMemory(b *testing.B, pool *pgxpool.Pool, w routing.Worker, state string) (peak uint64) {
	node, err := sluice.New(pool, sluice.Config{Workers: []routing.Worker{w}, Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	debug.FreeOSMemory()
	ctx, stop := context.WithCancel(b.Context())
	ended := make(chan error, 1)
	go func() { ended <- node.Run(ctx) }()
	defer func() {
		if stop(); <-ended != nil {
			b.Error("the node did not start")
		}
	}()

	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for tick := time.Tick(20 * time.Millisecond); ; <-tick {
		metrics.Read(samples)
		peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
		var open, wrong int
		err := pool.QueryRow(ctx, `select count(*) filter (where finished_at is null), count(*) filter (where state <> $2)
			from sluice.any_job where capability = $1`, w.Capabilities[0], state).Scan(&open, &wrong)
		if err != nil || len(ended) > 0 || open == 0 && wrong > 0 {
			b.Fatalf("%d jobs are not %s (%v)", wrong, state, err)
		} else if open == 0 {
			return peak
		}
	}
}
