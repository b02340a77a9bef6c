package pull

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/internal/testing/pullworker"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

// cluster is a database of a test's own.
type cluster struct {
	t    *testing.T
	pool *pgxpool.Pool
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	return &cluster{t, pgtest.Pool(t)}
}

// node is a running node with its API mounted.
type node struct {
	*cluster
	url  string
	stop func()
	// requests is how many it is serving.
	requests *atomic.Int32
}

func newNode(t *testing.T) *node {
	t.Helper()
	return newCluster(t).start(sluice.Config{})
}

func (c *cluster) start(config sluice.Config, tokens ...server.Token) *node {
	c.t.Helper()
	config.Name, config.Lease, config.ShutdownGrace = cmp.Or(config.Name, "one"), time.Minute, time.Second
	config.MaxConnections = cmp.Or(config.MaxConnections, pgtest.NodeConnections)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	n, err := sluice.New(c.pool, config)
	must(c.t, err)
	handler, requests := server.Handler(n, server.Options{BasePath: "/sluice", Tokens: tokens, Open: true}), new(atomic.Int32)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		defer requests.Add(-1)
		handler.ServeHTTP(w, r)
	}))
	c.t.Cleanup(web.Close)
	stop := pgtest.Run(c.t, n)
	return &node{c, web.URL + "/sluice", stop, requests}
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// configured is a worker of a node's own for the capability "work".
func configured(name string, priority int) routing.Worker {
	return routing.Worker{
		Name: name, Capabilities: []string{"work"}, Priority: priority,
		Function: local.Func(func(context.Context, json.RawMessage) (outcome.Outcome, error) { return outcome.Success{}, nil }),
	}
}

type answer struct {
	t      *testing.T
	status int
	body   string
}

func (n *node) send(ctx context.Context, path, bearer, body string, headers ...string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url+path, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Authorization", "Bearer "+bearer)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{n.t, response.StatusCode, string(text)}, err
}

func (n *node) post(path, bearer, body string) answer {
	n.t.Helper()
	a, err := n.send(n.t.Context(), path, bearer, body)
	must(n.t, err)
	return a
}

// is checks the status, and that the body holds each of parts.
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("got %d, want %d: %.600s", a.status, status, a.body)
	}
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			a.t.Errorf("want %s in %.600s", part, a.body)
		}
	}
	return a
}

func (a answer) attempts() []pullworker.Attempt {
	a.t.Helper()
	var claimed struct{ Attempts []pullworker.Attempt }
	must(a.t, json.Unmarshal([]byte(a.is(http.StatusOK).body), &claimed))
	return claimed.Attempts
}

// claimOf is a claim of the worker "puller" for the capability "work", with more fields.
func claimOf(wait string, fields ...string) string {
	return `{` + strings.Join(append(fields, fmt.Sprintf(`"worker": "puller", "capabilities": ["work"], "wait": %q`, wait)), ", ") + `}`
}

// take waits for one attempt.
func (n *node) take(fields ...string) pullworker.Attempt {
	n.t.Helper()
	attempts := n.post("/v1/claims", "", claimOf("60s", fields...)).attempts()
	if len(attempts) != 1 {
		n.t.Fatalf("the claim got %d attempts, want 1", len(attempts))
	}
	return attempts[0]
}

// none checks that a claim gets nothing. It also registers the worker.
func (n *node) none(fields ...string) {
	n.t.Helper()
	n.post("/v1/claims", "", claimOf("0s", fields...)).is(http.StatusOK, `{"attempts":[]}`)
}

func (n *node) say(a pullworker.Attempt, outcome string) answer {
	n.t.Helper()
	return n.post("/v1/attempt/result", a.Token, fmt.Sprintf(`{"outcome": %q}`, outcome))
}

// work runs an instance until the test ends or stop is called.
func (n *node) work(claim pullworker.Claim, work func(context.Context, pullworker.Attempt) pullworker.Result) (stop func()) {
	claim.Worker, claim.Wait, claim.Heartbeat = cmp.Or(claim.Worker, "puller"), cmp.Or(claim.Wait, 30), cmp.Or(claim.Heartbeat, 60)
	if claim.Capabilities == nil {
		claim.Capabilities = []string{"work"}
	}
	return background(n.t, pullworker.Worker{Client: http.DefaultClient, URL: n.url, Claim: claim, Work: work}.Run)
}

func succeed(context.Context, pullworker.Attempt) pullworker.Result {
	return pullworker.Result{Outcome: "success"}
}

// add enqueues jobs for the capability "work", and returns the last.
func (c *cluster) add(n int) int64 {
	c.t.Helper()
	return query[int64](c, `select max(sluice.enqueue('work')) from generate_series(1, $1)`, n)
}

func (c *cluster) until(sql string, args ...any) {
	c.t.Helper()
	pgtest.Eventually(c.t, sql, func() bool { return query[bool](c, sql, args...) })
}

func (c *cluster) drains() {
	c.t.Helper()
	c.until(`select not exists (select from sluice.jobs where finished_at is null)`)
}

func (c *cluster) want(want, sql string, args ...any) {
	c.t.Helper()
	if got := query[string](c, `select coalesce((`+sql+`)::text, 'null')`, args...); got != want {
		c.t.Errorf("%s:\n got %s\nwant %s", sql, got, want)
	}
}

// ends waits until a job is final, and checks its events, with the worker of each start.
func (c *cluster) ends(id int64, history string) {
	c.t.Helper()
	c.until(`select finished_at is not null from sluice.jobs where id = $1`, id)
	c.want("enqueued "+history, `
		select string_agg(type || case when type = 'started' then ':' || worker else '' end, ' ' order by id)
		from sluice.events where job_id = $1 and type <> 'stale'`, id)
}

func (c *cluster) exec(sql string, args ...any) {
	c.t.Helper()
	_, err := c.pool.Exec(c.t.Context(), sql, args...)
	must(c.t, err)
}

// open runs a statement in a transaction that it leaves open.
func (c *cluster) open(sql string, args ...any) pgx.Tx {
	c.t.Helper()
	tx, err := c.pool.Begin(c.t.Context())
	must(c.t, err)
	c.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(c.t.Context(), sql, args...)
	must(c.t, err)
	return tx
}

func query[T any](c *cluster, sql string, args ...any) T {
	c.t.Helper()
	return pgtest.Value[T](c.t, c.pool, sql, args...)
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
