package firing_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/engine/firing"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

// fixture is a database of its own. Its pool prepares nothing, as behind PgBouncer.
type fixture struct {
	*testing.T
	*schedule.Client
	pool *pgxpool.Pool
}

func setUp(t *testing.T) fixture {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.URL(t))
	must(t, err)
	config.MaxConns, config.ConnConfig.DefaultQueryExecMode = 6, pgx.QueryExecModeExec
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return fixture{t, schedule.NewClient(pool), pool}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run starts a node's firing, and returns a function that stops it and ends its lease.
func (f fixture) run(config firing.Config) (stop func()) {
	f.Helper()
	return f.runOn(f.pool.Config(), config)
}

func (f fixture) runOn(base *pgxpool.Config, config firing.Config) (stop func()) {
	f.Helper()
	return f.runAs("node", base, config)
}

func (f fixture) runAs(node string, base *pgxpool.Config, config firing.Config) (stop func()) {
	f.Helper()
	config.ConditionPool, config.Logger = f.pool, slog.New(slog.NewTextHandler(f.Output(), nil))
	runner, err := firing.New(config)
	must(f, err)
	s, err := store.Open(store.Config{Base: base, Node: node, MaxConnections: store.FewestConnections + 1, Logger: config.Logger})
	must(f, err)
	registration := store.Registration{Lease: time.Hour, Declarations: store.Declarations{Schedules: runner.Declared()}}
	process, err := s.Register(f.Context(), registration, true)
	must(f, err)
	f.exec(`select sluice.end_declarations()`)
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() { runner.Run(ctx, s, func() int32 { return process }) })
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		s.Close()
		_, err := f.pool.Exec(context.Background(), `select sluice.deregister($1), sluice.end_declarations()`, process)
		must(f, err)
	})
	f.Cleanup(stop)
	return stop
}

func (f fixture) put(s schedule.Schedule) {
	f.Helper()
	s.Capability = "work"
	must(f, f.Put(f.Context(), s))
}

func (f fixture) get(name string) schedule.Status {
	f.Helper()
	status, err := f.Get(f.Context(), "", name)
	must(f, err)
	return status
}

func (f fixture) exec(sql string, args ...any) {
	f.Helper()
	_, err := f.pool.Exec(f.Context(), sql, args...)
	must(f, err)
}

func (f fixture) count(sql string, args ...any) (n int) {
	f.Helper()
	must(f, f.pool.QueryRow(f.Context(), sql, args...).Scan(&n))
	return n
}

func (f fixture) begin() pgx.Tx {
	f.Helper()
	tx, err := f.pool.Begin(f.Context())
	must(f, err)
	f.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// slots returns the slots of a schedule's jobs, in the order that they were made.
func (f fixture) slots(name string) []time.Time {
	f.Helper()
	rows, _ := f.pool.Query(f.Context(), `select run_at from sluice.jobs where schedule = $1 order by id`, name)
	slots, err := pgx.CollectRows(rows, pgx.RowTo[time.Time])
	must(f, err)
	return slots
}

func (f fixture) wantJobs(name string, want int) {
	f.Helper()
	if got := len(f.slots(name)); got != want {
		f.Fatalf("%s made %d jobs, want %d", name, got, want)
	}
}

func (f fixture) await(name string, state schedule.State) schedule.Status {
	f.Helper()
	pgtest.Eventually(f, name+" to be "+string(state), func() bool { return f.get(name).State == state })
	return f.get(name)
}

func (f fixture) awaitReason(name string) string {
	f.Helper()
	pgtest.Eventually(f, name+" to have a reason", func() bool { return f.get(name).Reason != "" })
	return f.get(name).Reason
}

// settle returns once a runner has dealt with the unconditional schedules that are due now.
func (f fixture) settle() {
	f.Helper()
	for range 2 { // the first may share a batch with their planning
		var now time.Time
		must(f, f.pool.QueryRow(f.Context(), `select now()`).Scan(&now))
		f.put(schedule.Schedule{Name: "marker", At: now})
		f.await("marker", schedule.StateDone)
	}
}

// age moves a schedule into the past, as if that much time had gone by.
func (f fixture) age(name, interval string) {
	f.Helper()
	f.exec(`update sluice.timetable
	        set next_fire_at = next_fire_at - $2::interval, timed_from = timed_from - $2::interval,
	            plan_after = plan_after - $2::interval, version = version + 1
	        where name = $1`, name, interval)
}

var longAgo = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)
