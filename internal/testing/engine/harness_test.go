package engine_test

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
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

// cluster is a database of a test's own, and the nodes on it.
type cluster struct {
	*jobs.Client
	t    *testing.T
	pool *pgxpool.Pool
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	pool := pgtest.Pool(t)
	return &cluster{jobs.NewClient(pool), t, pool}
}

// start runs a node until the test ends or stop is called.
func (c *cluster) start(config sluice.Config) (stop func()) {
	c.t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	if config.ShutdownGrace == 0 {
		config.ShutdownGrace = 50 * time.Millisecond
	}
	if config.Lease == 0 {
		config.Lease = time.Minute
	}
	config.MaxConnections = cmp.Or(config.MaxConnections, pgtest.NodeConnections)
	node, err := sluice.New(c.pool, config)
	if err != nil {
		c.t.Fatal(err)
	}
	return pgtest.Run(c.t, node)
}

func (c *cluster) serve(workers ...routing.Worker) (stop func()) {
	c.t.Helper()
	return c.start(sluice.Config{Workers: workers})
}

// add enqueues a job, for the capability "work" unless it names another.
func (c *cluster) add(r jobs.Request) int64 {
	c.t.Helper()
	return c.addMany(1, r)[0]
}

func (c *cluster) addMany(n int, r jobs.Request) []int64 {
	c.t.Helper()
	if r.Capability == "" {
		r.Capability = "work"
	}
	rs := make([]jobs.Request, n)
	for i := range rs {
		rs[i] = r
	}
	ids, err := c.EnqueueMany(c.t.Context(), rs)
	if err != nil {
		c.t.Fatal(err)
	}
	return ids
}

func (c *cluster) job(id int64) jobs.Job {
	c.t.Helper()
	job, err := c.Get(c.t.Context(), id)
	if err != nil {
		c.t.Fatal(err)
	}
	return job
}

// reach waits until a job is in a state, with a reason that starts a given way.
func (c *cluster) reach(id int64, state jobs.State, reason string) jobs.Job {
	c.t.Helper()
	var job jobs.Job
	defer func() {
		if c.t.Failed() {
			c.t.Logf("job %d is %s (%s) after: %s", id, job.State, c.job(id).Reason, c.history(id))
		}
	}()
	pgtest.Eventually(c.t, "the job is "+string(state)+" "+reason, func() bool {
		// A job's reason takes far longer to read than its state.
		if job.State = query[jobs.State](c, `select state from sluice.any_job where id = $1`, id); job.State != state && !job.State.Final() {
			return false
		}
		job = c.job(id)
		return job.State == state && strings.HasPrefix(job.Reason, reason) || job.State.Final() && state.Final()
	})
	if job.State != state || !strings.HasPrefix(job.Reason, reason) {
		c.t.Fatalf("want %s (%s)", state, reason)
	}
	return job
}

func (c *cluster) succeeds(id int64) jobs.Job {
	c.t.Helper()
	return c.reach(id, jobs.Succeeded, "")
}

// history is a job's events, with the worker of each start.
func (c *cluster) history(id int64) string {
	c.t.Helper()
	return query[string](c, `
		select string_agg(type || case when type = 'started' then ':' || worker else '' end, ' ' order by id)
		from sluice.events where job_id = $1`, id)
}

func (c *cluster) wantHistory(id int64, want string) {
	c.t.Helper()
	if got := c.history(id); got != want {
		c.t.Errorf("job %d's history:\n got %s\nwant %s", id, got, want)
	}
}

// until waits for a statement to answer true.
func (c *cluster) until(sql string, args ...any) {
	c.t.Helper()
	pgtest.Eventually(c.t, sql, func() bool { return query[bool](c, sql, args...) })
}

// drains waits until every job is final, and checks that no ticket is left.
func (c *cluster) drains() {
	c.t.Helper()
	c.until(`select not exists (select from sluice.jobs where finished_at is null)`)
	c.until(`select not exists (select from sluice.river_job)`)
}

func (c *cluster) exec(sql string, args ...any) {
	c.t.Helper()
	if _, err := c.pool.Exec(c.t.Context(), sql, args...); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) begin(level pgx.TxIsoLevel) pgx.Tx {
	c.t.Helper()
	tx, err := c.pool.BeginTx(c.t.Context(), pgx.TxOptions{IsoLevel: level})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

func query[T any](c *cluster, sql string, args ...any) T {
	c.t.Helper()
	return pgtest.Value[T](c.t, c.pool, sql, args...)
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(time.Minute):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// function is what a test's worker does.
type function func(ctx context.Context, task routing.Task) (outcome.Outcome, error)

// worker serves the capability "work". Workers are tried in order of name.
func worker(name string, fn function) routing.Worker {
	return routing.Worker{
		Name: name, Capabilities: []string{"work"}, Timeout: time.Hour, Retry: outcome.Retry{MaxAttempts: 3, Delay: time.Millisecond},
		Function: local.Func(func(ctx context.Context, _ json.RawMessage) (outcome.Outcome, error) {
			return fn(ctx, local.TaskFrom(ctx))
		}),
	}
}

func gives(o outcome.Outcome, err error) function {
	return func(context.Context, routing.Task) (outcome.Outcome, error) { return o, err }
}

var succeed = gives(outcome.Success{}, nil)

func echo(_ context.Context, task routing.Task) (outcome.Outcome, error) {
	return outcome.Success{Output: task.Input}, nil
}

func hang(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// door is a function that announces each attempt and then waits for an outcome, or for the door to be opened for good.
type door struct {
	entered chan routing.Task
	leave   chan outcome.Outcome
}

func newDoor() *door { return &door{make(chan routing.Task, 10_000), make(chan outcome.Outcome)} }

func (d *door) run(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
	d.entered <- task
	select {
	case o, shut := <-d.leave:
		if !shut {
			return outcome.Success{}, nil
		}
		return o, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *door) open() { close(d.leave) }

// outside is an external backend whose answers a test supplies.
type outside struct {
	routing.External
	execute, poll func(context.Context, routing.Task) (routing.Reply, error)
	tasks         chan routing.Task
	abandoned     chan string
}

// newOutside returns a backend that awaits, and its worker.
func newOutside(name string) (*outside, routing.Worker) {
	pending := func(context.Context, routing.Task) (routing.Reply, error) { return routing.Pending{}, nil }
	w := worker(name, nil)
	w.Function, w.Backend = routing.None{}, name
	return &outside{routing.External{BackendName: name}, pending, pending, make(chan routing.Task, 1000), make(chan string, 1000)}, w
}

func (o *outside) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	o.tasks <- task
	return o.execute(ctx, task)
}

func (o *outside) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	return o.poll(ctx, task)
}

func (o *outside) Abandon(_ context.Context, task routing.Task) error {
	o.abandoned <- task.Handle
	return nil
}

func (*outside) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}

func (c *cluster) serveOutside(b routing.Backend, workers ...routing.Worker) (stop func()) {
	c.t.Helper()
	return c.start(sluice.Config{Workers: workers, Backends: []routing.Backend{b}})
}
