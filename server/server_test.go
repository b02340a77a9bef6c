package server_test

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

// An application has a node, whose log it keeps.
type application struct {
	t    *testing.T
	pool *pgxpool.Pool
	node *sluice.Node

	mu  sync.Mutex
	log strings.Builder
}

func newApplication(t *testing.T) *application {
	t.Helper()
	t.Parallel()
	a := &application{t: t, pool: pgtest.Pool(t)}
	echo := local.Func(func(context.Context, struct{}) (outcome.Outcome, error) { return outcome.Success{}, nil })
	var err error
	a.node, err = sluice.New(a.pool, sluice.Config{
		Workers: []routing.Worker{{Name: "echoer", Capabilities: []string{"echo"}, Function: echo}},
		Lease:   time.Minute, Logger: slog.New(slog.NewTextHandler(a, nil)),
	})
	must(t, err)
	return a
}

func (a *application) Write(line []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.log.Write(line)
}

func (a *application) logged() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.log.String()
}

func (a *application) server(options server.Options) *server.Server {
	s, err := server.New(a.node, options)
	must(a.t, err)
	a.t.Cleanup(s.Close)
	return s
}

func (a *application) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- a.node.Run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); must(a.t, <-ended) })
	a.t.Cleanup(stop)
	return stop
}

// staffOnly stands for an application's own sessions.
func staffOnly(r *http.Request) server.Caller {
	return map[string]server.Caller{
		"on-call": {Name: "on-call", Scopes: []server.Scope{server.Admin}},
		"support": {Name: "support", Scopes: []server.Scope{server.Read}},
	}[r.Header.Get("User")]
}

// A call is a request, and what its answer must be.
type call struct {
	route, user, body, header string

	status int
	has    string
}

func (c call) to(t *testing.T, h http.Handler) {
	t.Helper()
	method, path, _ := strings.Cut(c.route, " ")
	r := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(c.body))
	r.Header.Set("User", c.user)
	if name, value, ok := strings.Cut(c.header, ": "); ok {
		r.Header.Set(name, value)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	if got := cmp.Or(w.Header().Get("Location"), w.Body.String()); w.Code != c.status || !strings.Contains(got, c.has) {
		t.Errorf("%s by %q: want %d with %q, got %d %.400s", c.route, c.user, c.status, c.has, w.Code, got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnApplicationMountsEverythingUnderAPathWithItsOwnAuthorisation(t *testing.T) {
	a := newApplication(t)
	mux := http.NewServeMux()
	mux.Handle("/sluice/", server.Handler(a.node, server.Options{BasePath: "/sluice", Authorize: staffOnly}))
	a.run()
	for _, c := range []call{
		{route: "POST /sluice/v1/jobs", user: "on-call", body: `{"capability": "echo"}`, status: 200, has: `"id":1`},
		{route: "GET /sluice/v1/jobs/1/wait?timeout=60s", user: "support", status: 200, has: `"succeeded"`},
		{route: "GET /sluice/jobs/1", user: "support", status: 200, has: `href="/sluice/assets/`},
		{route: "GET /sluice/openapi.json", status: 200, has: `"servers":[{"url":"/sluice"}]`},
		{route: "GET /sluice/healthz", status: 200},
		{route: "POST /sluice/v1/callback", header: "Authorization: Bearer wrong", body: `{}`, status: 401},
		{route: "GET /sluice/", status: 403, has: "Sign in to it"},
		{route: "GET /sluice/v1/jobs", status: 403, has: "scope read"},
		{route: "GET /sluice/metrics", status: 403},
		{route: "POST /sluice/v1/jobs", user: "support", body: `{"capability": "echo"}`, status: 403, has: "scope enqueue"},
		{route: "POST /sluice/capabilities/pause?name=echo", user: "support", status: 403, has: "may only look"},
		{route: "POST /sluice/capabilities/pause?name=echo", user: "on-call", header: "Origin: https://other.example", status: 403, has: "another site"},
		{route: "POST /sluice/capabilities/pause?name=echo", user: "on-call", status: 303, has: "/sluice/"},
	} {
		c.to(t, mux)
	}
	if !strings.Contains(a.logged(), "by=on-call") {
		t.Errorf("the log does not say who acted: %s", a.logged())
	}
	pgtest.Eventually(t, "the metrics to count the attempt", func() bool {
		r, w := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/sluice/metrics", nil), httptest.NewRecorder()
		r.Header.Set("User", "support")
		mux.ServeHTTP(w, r)
		return strings.Contains(w.Body.String(), `sluice_attempts_total{capability="echo",result="succeeded",worker="echoer"} 1`)
	})
}

func TestNoAnswerLeavesTheBasePathHoweverItIsMounted(t *testing.T) {
	s := newApplication(t).server(server.Options{BasePath: "jobs/", Authorize: staffOnly})
	for _, c := range []call{
		{route: "GET /jobs", status: 307, has: "/jobs/"},
		{route: "GET /jobs//workers", status: 307, has: "/jobs/workers"},
		{route: "GET /jobs/jobs", user: "support", status: 200, has: "<title>Jobs"},
		{route: "GET /jobs/v1", status: 404, has: "no route"},
		{route: "GET /jobs/v1/groups/a%2Fb", user: "support", status: 200, has: `"jobs":0`},
	} {
		c.to(t, s)
		c.to(t, http.StripPrefix("/jobs", s))
	}
	call{route: "GET /v1/jobs", user: "support", status: 404, has: "http.base_path"}.to(t, s)
	call{route: "GET /v1/jobs", user: "support", header: "X-Forwarded-Prefix: /jobs", status: 200}.to(t, s)
}

func TestEachPartCanBeMountedAlone(t *testing.T) {
	s := newApplication(t).server(server.Options{BasePath: "/ops", Tokens: []server.Token{{Secret: "s3cret\n", Scopes: []server.Scope{server.Read}}}})
	const bearer = "Authorization: Bearer s3cret"
	call{route: "GET /ops/v1/jobs", header: bearer, status: 200}.to(t, s.API())
	call{route: "GET /ops/", header: bearer, status: 404}.to(t, s.API())
	call{route: "GET /ops/", status: 401, has: `action="/ops/login"`}.to(t, s.Dashboard())
	call{route: "GET /ops/v1/jobs", header: bearer, status: 404}.to(t, s.Dashboard())
	call{route: "GET /anywhere", header: bearer, status: 200, has: "sluice_database_up 1"}.to(t, s.Metrics())
	call{route: "GET /anywhere", status: 401}.to(t, s.Metrics())
}

func TestWithNothingSetWorkersRunAndOnlyHealthChecksAndReportsAreAnswered(t *testing.T) {
	a := newApplication(t)
	s := a.server(server.Options{Tokens: server.AdminTokens("")})
	a.run()
	_, err := a.pool.Exec(t.Context(), `select sluice.enqueue('echo')`)
	must(t, err)
	pgtest.Eventually(t, "the job to succeed", func() (done bool) {
		must(t, a.pool.QueryRow(t.Context(), `select state = 'succeeded' from sluice.jobs`).Scan(&done))
		return done
	})
	web := httptest.NewServer(s)
	defer web.Close()
	for _, path := range []string{"/", "/jobs/1", "/v1/jobs/1", "/metrics"} { // A bare proxy's requests look like these.
		if status, body := get(t, web.URL+path); status != http.StatusUnauthorized || !strings.Contains(body, "set SLUICE_HTTP_TOKENS") {
			t.Errorf("%s: %d %s", path, status, body)
		}
	}
	call{route: "GET /healthz", status: 200}.to(t, s)
	call{route: "GET /v1/attempt", status: 401, has: "Sluice-Attempt-Token"}.to(t, s)
}

func TestTokensCloseAnOpenServer(t *testing.T) {
	s := newApplication(t).server(server.Options{Open: true, Tokens: server.AdminTokens("one, two\n")})
	call{route: "GET /v1/jobs", status: 401}.to(t, s)
	call{route: "GET /v1/jobs", header: "Authorization: Bearer two", status: 200}.to(t, s)
}

func TestAnOpenServerServesOnlyThisMachine(t *testing.T) {
	s := newApplication(t).server(server.Options{Open: true})
	for _, h := range []http.Handler{s, s.API(), s.Dashboard(), s.Metrics()} {
		call{route: "GET http://localhost/v1/jobs", status: 403, has: "192.0.2.1"}.to(t, h) // A recorded request says that it is from there.
	}
	web := httptest.NewServer(s)
	defer web.Close()
	if status, body := get(t, web.URL); status != http.StatusOK {
		t.Errorf("from loopback: %d %s", status, body)
	}
}

func get(t *testing.T, url string) (status int, body string) {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(r)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func TestAWaitOutlastsTheApplicationsWriteTimeoutAndItsBusyPool(t *testing.T) {
	a := newApplication(t)
	_, err := a.pool.Exec(t.Context(), `select sluice.enqueue('nobody')`)
	must(t, err)
	for range a.pool.Config().MaxConns {
		conn, err := a.pool.Acquire(t.Context())
		must(t, err)
		defer conn.Release()
	}
	web := httptest.NewUnstartedServer(a.server(server.Options{Open: true}))
	web.Config.WriteTimeout = 100 * time.Millisecond
	web.Start()
	defer web.Close()
	if status, body := get(t, web.URL+"/v1/jobs/1/wait?timeout=300ms"); status != http.StatusOK {
		t.Errorf("got %d %s", status, body)
	}
}

func TestTheServerLetsGoOfTheDatabaseWhenTheNodeStops(t *testing.T) {
	a := newApplication(t)
	h := server.Handler(a.node, server.Options{Authorize: staffOnly})
	stop := a.run()
	call{route: "GET /v1/jobs", user: "support", status: 200}.to(t, h)
	stop()
	pgtest.Eventually(t, "only the application's connections to be left", func() bool {
		var open int32
		must(t, a.pool.QueryRow(t.Context(), `
			select count(*) from pg_stat_activity where datname = current_database() and backend_type = 'client backend'`).Scan(&open))
		return open == a.pool.Stat().TotalConns()
	})
	call{route: "GET /v1/jobs", user: "support", status: 503}.to(t, h)
}

func TestWrongOptionsAreNamed(t *testing.T) {
	a := newApplication(t)
	read := []server.Scope{server.Read}
	for want, options := range map[string]server.Options{
		"with no host":      {BasePath: "https://ops.example/sluice"},
		"not a plain path":  {BasePath: "/a/../{b}"},
		"has no secret":     {Tokens: []server.Token{{Scopes: read}}},
		`["write"]`:         {Tokens: []server.Token{{Secret: "a", Scopes: []server.Scope{"write"}}}},
		"of an earlier one": {Tokens: []server.Token{{Secret: "a", Scopes: read}, {Secret: "a", Scopes: read}}},
		"not a web address": {PublicURL: "ops.example", Authorize: staffOnly},
	} {
		if _, err := server.New(a.node, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
