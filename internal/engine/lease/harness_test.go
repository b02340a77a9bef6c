//go:build unix

package lease_test

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/chaos"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/recovery"
	"github.com/sluice/sluice/routing"
)

// forever is a lease or a timeout that no test outlasts, so a test that passes did not wait for it.
const forever = 6 * time.Hour

// hastyTimeout is that of the victim's worker "hasty".
const hastyTimeout = 8 * time.Second

func TestMain(m *testing.M) { chaos.Main(m, victim) }

// victim configures a node that is to die. A first attempt lasts until it is stopped.
// Its function and backends write what they are given to the table "note".
func victim(_ chaos.Spec, pool *pgxpool.Pool) (sluice.Config, error) {
	note := func(task routing.Task, what string) {
		_, _ = pool.Exec(context.Background(), `insert into note values ($1, $2, $3, $4)`, task.JobID, what, task.IdempotencyKey, task.CallbackToken)
	}
	hang := func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.Attempt == 1 {
			note(task, "began")
			<-ctx.Done()
			note(task, "stopped")
		}
		return attemptNumber(ctx, task)
	}
	busy := func(ctx context.Context, task routing.Task) (routing.Reply, error) {
		o, err := hang(ctx, task)
		return routing.Done{Outcome: o}, err
	}
	await := func(_ context.Context, task routing.Task) (routing.Reply, error) {
		note(task, "began")
		return routing.Pending{}, nil
	}
	cursed := newBackend("cursed", busy)
	cursed.verdict = func(routing.Interruption) (routing.Verdict, error) {
		return routing.RunAgain{}, die()
	}
	hasty := external("hasty")
	hasty.Timeout = hastyTimeout
	return sluice.Config{
		Workers: []routing.Worker{
			worker("work", hang), external("bank"), external("post"), external("courier"), hasty,
			worker("deadly", deadly(pool)), external("cursed"),
		},
		Backends: []routing.Backend{
			newBackend("bank", busy), newBackend("post", busy), newBackend("courier", await), newBackend("hasty", await), cursed,
		},
	}, nil
}

// deadly kills its node if the input is true. For its first three attempts, it waits until all jobs are
// running beside it. Any other job lasts until it has died three times, and then a moment longer.
func deadly(pool *pgxpool.Pool) function {
	return func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		poison := string(task.Input) == "true"
		for together := false; task.Attempt <= 3 && (!together || !poison); <-time.After(10 * time.Millisecond) {
			if err := pool.QueryRow(ctx, `select bool_and(state = 'running') from sluice.jobs`).Scan(&together); err != nil {
				return nil, err
			}
		}
		<-time.After(200 * time.Millisecond)
		if poison {
			return nil, die()
		}
		return outcome.Success{}, nil
	}
}

// die kills this process, and returns only if it cannot.
func die() error {
	if err := syscall.Kill(os.Getpid(), syscall.SIGKILL); err != nil {
		return err
	}
	select {}
}

type function func(context.Context, routing.Task) (outcome.Outcome, error)

func attemptNumber(_ context.Context, task routing.Task) (outcome.Outcome, error) {
	return outcome.Succeed(task.Attempt), nil
}

// until returns a function whose attempts last until open is closed.
func until(open <-chan struct{}) function {
	return func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		select {
		case <-open:
			return attemptNumber(ctx, task)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// worker serves the capability of its own name. It has no retry to spend.
func worker(name string, fn function) routing.Worker {
	return routing.Worker{
		Name: name, Capabilities: []string{name}, Timeout: forever, Retry: outcome.Retry{MaxAttempts: 1},
		Function: local.Func(func(ctx context.Context, _ json.RawMessage) (outcome.Outcome, error) {
			return fn(ctx, local.TaskFrom(ctx))
		}),
	}
}

// external is a worker on the backend of its own name.
func external(name string) routing.Worker {
	w := worker(name, nil)
	w.Function, w.Backend = routing.None{}, name
	return w
}

func serving(workers ...routing.Worker) sluice.Config { return sluice.Config{Workers: workers} }

// backend supports every capability, and keeps the interruptions that it is given.
type backend struct {
	routing.External
	execute func(context.Context, routing.Task) (routing.Reply, error)
	verdict func(routing.Interruption) (routing.Verdict, error)
	events  chan routing.Interruption
}

func newBackend(name string, execute func(context.Context, routing.Task) (routing.Reply, error)) *backend {
	again := func(routing.Interruption) (routing.Verdict, error) { return routing.RunAgain{}, nil }
	return &backend{routing.External{BackendName: name}, execute, again, make(chan routing.Interruption, 100)}
}

// echoKey succeeds with the attempt's idempotency key.
func echoKey(_ context.Context, task routing.Task) (routing.Reply, error) {
	return routing.Done{Outcome: outcome.Succeed(task.IdempotencyKey)}, nil
}

func (b *backend) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	return b.execute(ctx, task)
}

func (b *backend) Recover(_ context.Context, event routing.Interruption) (routing.Verdict, error) {
	b.events <- event
	return b.verdict(event)
}

// cluster is a database of a test's own, and the nodes on it.
type cluster struct {
	t    testing.TB
	url  string
	pool *pgxpool.Pool
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	return clusterAt(t, pgtest.URL(t))
}

func clusterAt(t testing.TB, url string) *cluster {
	t.Helper()
	c := &cluster{t, url, pgtest.Connect(t, url)}
	c.exec(`create table note (job_id bigint, what text, key text, token text)`)
	return c
}

// spawn starts a [victim] in a process of its own.
func (c *cluster) spawn(name string, lease time.Duration) *chaos.Process {
	c.t.Helper()
	return chaos.Start(c.t, chaos.Spec{URL: c.url, Name: name, Lease: lease, Grace: time.Millisecond})
}

// respawns starts a victim each time that the last has died, until every job is final.
func (c *cluster) respawns() {
	c.t.Helper()
	process := c.spawn("victim", forever)
	pgtest.Eventually(c.t, "every job to end", func() bool {
		if process.Ended() {
			process = c.spawn("victim", forever)
		}
		return query[bool](c, `select bool_and(finished_at is not null) from sluice.jobs`)
	})
}

// begin enqueues a job, and waits until a victim is at work on it.
func (c *cluster) begin(capability string) int64 {
	c.t.Helper()
	id := c.add(capability)
	c.until(`select exists (select from note where job_id = $1)`, id)
	return id
}

// interrupted returns a job for each capability, all running on a node that has been killed.
func (c *cluster) interrupted(capabilities ...string) (ids []int64) {
	c.t.Helper()
	process := c.spawn("victim", time.Second)
	for _, capability := range capabilities {
		ids = append(ids, c.begin(capability))
	}
	process.Kill()
	return ids
}

// node is one that runs in the test's process.
type node struct {
	*sluice.Node
	stop func()
}

func (c *cluster) start(config sluice.Config) node {
	c.t.Helper()
	return c.startAt(c.url, config)
}

func (c *cluster) startAt(url string, config sluice.Config) node {
	c.t.Helper()
	config.Name, config.Lease = cmp.Or(config.Name, "survivor"), cmp.Or(config.Lease, forever)
	config.ShutdownGrace = cmp.Or(config.ShutdownGrace, time.Millisecond)
	config.MaxConnections = cmp.Or(config.MaxConnections, pgtest.NodeConnections)
	config.Logger = slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	n, err := sluice.New(pgtest.Connect(c.t, url), config)
	c.must(err)
	return node{n, pgtest.Run(c.t, n)}
}

func (c *cluster) recoveryIs(n node, status recovery.Status) {
	c.t.Helper()
	pgtest.Eventually(c.t, "recovery to be "+string(status), func() bool { return n.Health().Recovery == status })
}

func (c *cluster) add(capability string) int64 {
	c.t.Helper()
	return query[int64](c, `select sluice.enqueue($1)`, capability)
}

func (c *cluster) reach(id int64, state string) {
	c.t.Helper()
	c.until(`select state = $2 or finished_at is not null from sluice.jobs where id = $1`, id, state)
	want(c.t, "the job's state", query[string](c, `select state from sluice.jobs where id = $1`, id), state)
}

const (
	ranOnce  = "enqueued started succeeded"
	ranAgain = "enqueued started interrupted recovered started succeeded"
)

// ends waits until a job is final, and checks its history.
func (c *cluster) ends(id int64, history string) {
	c.t.Helper()
	c.until(`select finished_at is not null from sluice.jobs where id = $1`, id)
	c.hasHistory(id, history)
}

func (c *cluster) hasHistory(id int64, history string) {
	c.t.Helper()
	want(c.t, "the history", query[string](c, `select string_agg(type, ' ' order by id) from sluice.events where job_id = $1`, id), history)
}

func (c *cluster) output(id int64) string {
	c.t.Helper()
	return query[string](c, `select output #>> '{}' from sluice.jobs where id = $1`, id)
}

// at returns when a job's latest event of a type was recorded.
func (c *cluster) at(id int64, event string) time.Time {
	c.t.Helper()
	return query[time.Time](c, `select max(at) from sluice.events where job_id = $1 and type = $2`, id, event)
}

func (c *cluster) now() time.Time {
	c.t.Helper()
	return query[time.Time](c, `select clock_timestamp()`)
}

// renews waits until the named nodes have all gone on renewing for a period from now.
func (c *cluster) renews(period time.Duration, names ...string) {
	c.t.Helper()
	c.until(`select count(distinct name) = cardinality($2::text[]) from sluice.nodes where renewed_at > $1 and name = any($2)`, c.now().Add(period), names)
}

// drains waits until every job is final and no ticket is left.
func (c *cluster) drains() {
	c.t.Helper()
	c.until(`select not exists (select from sluice.jobs where finished_at is null) and not exists (select from sluice.river_job)`)
}

func (c *cluster) until(sql string, args ...any) {
	c.t.Helper()
	pgtest.Eventually(c.t, sql, func() bool { return query[bool](c, sql, args...) })
}

func (c *cluster) exec(sql string, args ...any) {
	c.t.Helper()
	_, err := c.pool.Exec(c.t.Context(), sql, args...)
	c.must(err)
}

// hold runs a statement in a transaction, which it leaves open.
func (c *cluster) hold(sql string, args ...any) pgx.Tx {
	c.t.Helper()
	tx, err := c.pool.Begin(c.t.Context())
	c.must(err)
	c.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(c.t.Context(), sql, args...)
	c.must(err)
	return tx
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func query[T any](c *cluster, sql string, args ...any) T {
	c.t.Helper()
	return pgtest.Value[T](c.t, c.pool, sql, args...)
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
