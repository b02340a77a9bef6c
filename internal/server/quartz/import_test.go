package quartz_test

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/server/quartz"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func importWith(t *testing.T, pool *pgxpool.Pool, capabilities map[string]string) map[string]quartz.Item {
	t.Helper()
	store, err := quartz.Read(t.Context(), pool, "QRTZ_")
	must(t, err)
	move := quartz.Plan(store, quartz.Options{Tenant: "default", Zone: "UTC", Mapping: quartz.Mapping{Capabilities: capabilities}})
	must(t, move.Apply(t.Context(), pool))
	report := map[string]quartz.Item{}
	for _, item := range move.Items {
		report[item.Name] = item
	}
	return report
}

func importMapped(t *testing.T, pool *pgxpool.Pool) map[string]quartz.Item {
	t.Helper()
	return importWith(t, pool, map[string]string{"com.example.ReportJob": "send-report"})
}

func get(t *testing.T, pool *pgxpool.Pool, name string) schedule.Status {
	t.Helper()
	status, err := schedule.NewClient(pool).Get(t.Context(), "", name)
	must(t, err)
	return status
}

func filled(t *testing.T) *pgxpool.Pool {
	t.Parallel()
	pool := pgtest.Pool(t)
	store, err := os.ReadFile("testdata/store.sql")
	must(t, err)
	_, err = pool.Exec(t.Context(), string(store))
	must(t, err)
	return pool
}

func TestImportFiresWhatQuartzHadLeftAndNothingTwice(t *testing.T) {
	pool := filled(t)
	importMapped(t, pool)
	node, err := sluice.New(pool, sluice.Config{})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := node.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	defer running.Wait()
	defer stop()

	for range 2 {
		pgtest.Eventually(t, "the trigger's count to run out", func() bool { return get(t, pool, "billing.hourly").State == schedule.StateDone })
		var jobs int
		must(t, pool.QueryRow(ctx, `select count(*) from sluice.jobs where input = '{"format": "pdf"}'`).Scan(&jobs))
		if jobs != 3 {
			t.Fatalf("%d jobs, want the 3 of 5 that Quartz had not run", jobs)
		}
		importMapped(t, pool)
	}
}

func TestRepeatedImportMovesOnlyForwardAndLeavesThePause(t *testing.T) {
	pool := filled(t)
	const name = "billing.nightly"
	first := time.Date(2020, time.January, 1, 1, 30, 0, 0, time.UTC)
	importMapped(t, pool)
	if s := get(t, pool, name); s.State != schedule.StatePaused || !s.NextFireAt.Equal(first) {
		t.Fatalf("it is %s until %v", s.State, s.NextFireAt)
	}
	for _, days := range []int{2, 1} {
		_, err := pool.Exec(t.Context(), `update qrtz_triggers set next_fire_time = $1`, first.AddDate(0, 0, days).UnixMilli())
		must(t, err)
		importMapped(t, pool)
		if got := get(t, pool, name).NextFireAt; !got.Equal(first.AddDate(0, 0, 2)) {
			t.Errorf("with Quartz %d days on, the next slot is %v", days, got)
		}
	}

	must(t, schedule.NewClient(pool).Resume(t.Context(), "", name))
	importMapped(t, pool)
	if s := get(t, pool, name); s.State != schedule.StateActive || s.NextFireAt.Before(s.CreatedAt) {
		t.Errorf("resumed and imported again, it is %s until %v", s.State, s.NextFireAt)
	}
}
