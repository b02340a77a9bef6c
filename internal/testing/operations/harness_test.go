// Package operations_test holds what a DBA relies on, shown with real nodes:
// grants, retention, backups, poolers, long transactions and rolling deploys.
package operations_test

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// db is one way into a test's database: as some role, directly or through a pooler.
type db struct {
	*jobs.Client
	t    *testing.T
	url  string
	pool *pgxpool.Pool
}

func connect(t *testing.T, url string) *db {
	t.Helper()
	pool := pgtest.Connect(t, url)
	return &db{jobs.NewClient(pool), t, url, pool}
}

func newDB(t *testing.T) *db {
	t.Helper()
	t.Parallel()
	return connect(t, pgtest.URL(t))
}

// edited connects to a changed URL.
func (d *db) edited(change func(*url.URL)) *db {
	d.t.Helper()
	u, err := url.Parse(d.url)
	must(d.t, err)
	change(u)
	return connect(d.t, u.String())
}

// refusals is a node's log. It fails the test on a line that shows the database refusing a
// statement for want of a right or of session state, which a node would try again for ever.
type refusals struct{ t *testing.T }

func (r refusals) Write(line []byte) (int, error) {
	if text := string(line); strings.Contains(text, "SQLSTATE 42") || strings.Contains(text, "SQLSTATE 26") {
		r.t.Errorf("a node was refused: %s", text)
	}
	return r.t.Output().Write(line)
}

// start runs a node until the test ends or stop is called.
func (d *db) start(config sluice.Config) (stop func()) {
	d.t.Helper()
	config.Logger = slog.New(slog.NewTextHandler(refusals{d.t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	config.ShutdownGrace, config.Lease = 50*time.Millisecond, cmp.Or(config.Lease, time.Minute)
	config.MaxConnections = cmp.Or(config.MaxConnections, pgtest.NodeConnections)
	node, err := sluice.New(d.pool, config)
	must(d.t, err)
	return pgtest.Run(d.t, node)
}

func (d *db) serve(workers ...routing.Worker) (stop func()) {
	d.t.Helper()
	return d.start(sluice.Config{Workers: workers})
}

func (d *db) add(r jobs.Request) int64 {
	d.t.Helper()
	id, err := d.Enqueue(d.t.Context(), r)
	must(d.t, err)
	return id
}

// reach waits for a job to be in a state.
func (d *db) reach(id int64, state jobs.State) (job jobs.Job) {
	d.t.Helper()
	pgtest.Eventually(d.t, "a job to be "+string(state), func() bool {
		// A job's reason takes far longer to read than its state.
		if now := query[jobs.State](d, `select state from sluice.jobs where id = $1`, id); now != state && !now.Final() {
			return false
		}
		var err error
		job, err = d.Get(d.t.Context(), id)
		must(d.t, err)
		return job.State == state || job.State.Final()
	})
	if job.State != state {
		d.t.Fatalf("job %d is %s (%s), want %s", id, job.State, job.Reason, state)
	}
	return job
}

func (d *db) history(id int64) string {
	d.t.Helper()
	return query[string](d, `select string_agg(type, ' ' order by id) from sluice.events where job_id = $1`, id)
}

// until waits for a statement to answer true.
func (d *db) until(sql string, args ...any) {
	d.t.Helper()
	pgtest.Eventually(d.t, sql, func() bool { return query[bool](d, sql, args...) })
}

func (d *db) allSucceed() {
	d.t.Helper()
	d.until(`select not exists (select from sluice.jobs where finished_at is null)`)
	want(d.t, "jobs that did not succeed", query[int](d, `select count(*) from sluice.jobs where state <> 'succeeded'`), 0)
}

func (d *db) try(sql string, args ...any) error {
	_, err := d.pool.Exec(d.t.Context(), sql, args...)
	return err
}

func (d *db) exec(sql string, args ...any) {
	d.t.Helper()
	must(d.t, d.try(sql, args...))
}

// begin runs a statement in a transaction that stays open.
func (d *db) begin(sql string, args ...any) pgx.Tx {
	d.t.Helper()
	tx, err := d.pool.Begin(d.t.Context())
	must(d.t, err)
	d.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(d.t.Context(), sql, args...)
	must(d.t, err)
	return tx
}

func query[T any](d *db, sql string, args ...any) T {
	d.t.Helper()
	return pgtest.Value[T](d.t, d.pool, sql, args...)
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing arrived")
	}
	return v
}

type function func(context.Context, routing.Task) (outcome.Outcome, error)

// worker serves one capability, and is named after it.
func worker(capability string, fn function) routing.Worker {
	return routing.Worker{
		Name: capability, Capabilities: []string{capability}, Timeout: time.Hour, Retry: outcome.Retry{MaxAttempts: 3, Delay: time.Millisecond},
		Function: local.Func(func(ctx context.Context, _ json.RawMessage) (outcome.Outcome, error) {
			return fn(ctx, local.TaskFrom(ctx))
		}),
	}
}

func echo(_ context.Context, task routing.Task) (outcome.Outcome, error) {
	return outcome.Success{Output: task.Input}, nil
}

func hang(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// countParents succeeds with the number of parents that it could read.
func countParents(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
	parents, err := task.Parents(ctx)
	return outcome.Succeed(len(parents)), err
}

// outside is a backend that leaves every job awaiting, and hands its task to the test.
type outside struct {
	routing.External
	tasks chan routing.Task
}

// newOutside returns the backend and its worker, which serves the capability "outside".
func newOutside() (*outside, routing.Worker) {
	w := worker("outside", nil)
	w.Function, w.Backend = routing.None{}, w.Name
	return &outside{routing.External{BackendName: w.Name}, make(chan routing.Task, 100)}, w
}

func (o *outside) Execute(_ context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	o.tasks <- task
	return routing.Pending{}, nil
}

func (*outside) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}
