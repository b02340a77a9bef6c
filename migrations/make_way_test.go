package migrations_test

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

const newBuildVariable = "SLUICE_TEST_NEW_BUILD_URL"

// TestMain lets the test binary be a node of the build that leaves this one behind, until its input ends.
func TestMain(m *testing.M) {
	url := os.Getenv(newBuildVariable)
	if url == "" {
		m.Run()
		return
	}
	migrations.BecomeBreaking()
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	node, err := newNode(pool, "new", os.Stdout, nil)
	if err == nil {
		err = node.Run(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// newNode serves "work". A job whose input is "hold" runs until free is closed.
func newNode(pool *pgxpool.Pool, name string, log io.Writer, free <-chan struct{}) (*sluice.Node, error) {
	work := local.Func(func(ctx context.Context, input json.RawMessage) (outcome.Outcome, error) {
		if string(input) == `"hold"` {
			select {
			case <-free:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		return outcome.Success{}, nil
	})
	return sluice.New(pool, sluice.Config{
		Name: name, Lease: time.Minute, ShutdownGrace: time.Minute, MaxConnections: pgtest.NodeConnections, Logger: slog.New(slog.NewTextHandler(log, nil)),
		Workers: []routing.Worker{{Name: "worker", Capabilities: []string{"work"}, Timeout: time.Hour, Function: work}},
	})
}

// An oldNode is of this build. It has job 1 under way until letGo is called.
type oldNode struct {
	*sluice.Node
	web   http.Handler
	letGo func()
}

func startOld(t *testing.T, pool *pgxpool.Pool) oldNode {
	t.Helper()
	free := make(chan struct{})
	node, err := newNode(pool, "old", t.Output(), free)
	must(t, err)
	web, err := server.New(node, server.Options{Open: true})
	must(t, err)
	old := oldNode{node, web, sync.OnceFunc(func() { close(free) })}
	pgtest.Run(t, node)
	t.Cleanup(old.letGo)
	run(t, pool, `select sluice.enqueue('work', '"hold"')`)
	until(t, pool, `select state = 'running' from sluice.jobs where id = 1`)
	return old
}

func (n oldNode) call(method, path, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.RemoteAddr = "127.0.0.1:1"
	r.Header.Set("Content-Type", "application/json")
	n.web.ServeHTTP(w, r)
	return w
}

func until(t *testing.T, pool *pgxpool.Pool, query string) {
	t.Helper()
	pgtest.Eventually(t, query, func() bool { return ask[bool](t, pool, query) })
}

// startNew returns once a node of the new build waits for the migration.
func startNew(t *testing.T, pool *pgxpool.Pool) {
	t.Helper()
	logged, err := os.CreateTemp(t.TempDir(), "log")
	must(t, err)
	defer logged.Close()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), newBuildVariable+"="+pool.Config().ConnString()), logged, t.Output()
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, input.Close())
		must(t, cmd.Wait())
	})
	pgtest.Eventually(t, "the new node to wait", func() bool {
		text, err := os.ReadFile(logged.Name())
		must(t, err)
		return strings.Contains(string(text), "waits for a migration")
	})
}

func TestRollingDeployOverAVersionThatLeavesBuildsBehindRepeatsNoAttemptAndFailsNoEnqueue(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	old := startOld(t, pool)

	producing, cancel := context.WithCancel(t.Context())
	var producer sync.WaitGroup
	stop := func() {
		cancel()
		producer.Wait()
	}
	defer stop()
	producer.Go(func() {
		for producing.Err() == nil {
			if _, err := pool.Exec(t.Context(), `select sluice.enqueue('work'), pg_sleep(0.02)`); err != nil {
				t.Error(err)
			}
			if w := old.call("POST", "/v1/jobs", `{"capability": "work"}`); w.Code >= http.StatusMultipleChoices {
				t.Errorf("an enqueue over HTTP got %d: %s", w.Code, w.Body)
			}
		}
	})

	migrated := make(chan error, 1)
	go func() { migrated <- migrations.UpBreaking(t.Context(), pool) }()
	until(t, pool, `select draining from sluice.nodes`)
	startNew(t, pool)
	if len(migrated) > 0 {
		t.Fatalf("the migration did not wait for the attempt, and returned %v", <-migrated)
	}
	old.letGo()
	must(t, <-migrated)
	until(t, pool, `select exists (select from sluice.events where type = 'succeeded' and node = 'new')`)
	stop()

	until(t, pool, `select bool_and(state = 'succeeded') from sluice.jobs`)
	if n := ask[int](t, pool, `select count(*) - count(distinct job_id) from sluice.events where type = 'started'`); n > 0 {
		t.Errorf("%d attempts were repeated", n)
	}
	if got := ask[string](t, pool, `select string_agg(name, ' ') from sluice.nodes`); got != "new" {
		t.Errorf("the nodes are %s", got)
	}
	if w := old.call("GET", "/readyz", ""); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), `"left_behind":true`) {
		t.Errorf("the old node's /readyz is %d: %s", w.Code, w.Body)
	}
}

func TestNodesGoBackToWorkWhenAnAnnouncedMigrationIsGivenUp(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	old := startOld(t, pool)
	old.letGo()
	script, err := migrations.PlainScriptBreaking(migrations.Latest())
	must(t, err)
	migration, err := pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	must(t, err)
	defer migration.Rollback(t.Context())
	_, err = migration.Exec(t.Context(), script)
	must(t, err)
	if h := old.Health(); !h.LeftBehind || !h.Draining {
		t.Errorf("the node's health is %+v", h)
	}

	must(t, migration.Rollback(t.Context()))
	run(t, pool, `select sluice.enqueue('work'), sluice.enqueue('pulled'), sluice.schedule('once', 'work', every => '1 second', max_fires => 1)`)
	until(t, pool, `select count(*) = 3 from sluice.jobs where state = 'succeeded'`)
	if h := old.Health(); h.LeftBehind || h.Draining || !h.Ready {
		t.Errorf("the node's health is %+v", h)
	}
	if w := old.call("POST", "/v1/claims", `{"worker": "puller", "capabilities": ["pulled"], "wait": "60s"}`); !strings.Contains(w.Body.String(), "token") {
		t.Errorf("a pull worker got %d: %s", w.Code, w.Body)
	}
}
