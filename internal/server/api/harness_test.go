package api_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// site is a server on loopback, with a database of its own.
type site struct {
	t      *testing.T
	pool   *pgxpool.Pool
	server *api.Server
	url    string
	stop   func()
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return serve(t, api.Config{Pool: pgtest.Pool(t)})
}

func serve(t *testing.T, c api.Config) *site {
	t.Helper()
	if c.Health == nil {
		c.Health = func() sluice.Health { return sluice.Health{Ready: true} }
	}
	c.Access, c.Logger = cmp.Or(c.Access, auth.NewOpen()), logger(t)
	server, err := api.New(c)
	must(t, err)
	mux := server.Routes()
	mux.Handle("GET /metrics", server.Metrics())
	web := httptest.NewServer(server.Guard(mux))
	stop := sync.OnceFunc(func() {
		server.Stop()
		web.Close()
		server.Close()
	})
	t.Cleanup(stop)
	return &site{t, c.Pool, server, web.URL, stop}
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func logger(t *testing.T) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// run starts a node beside the server.
func (s *site) run(c sluice.Config) {
	s.t.Helper()
	c.Name, c.Logger, c.Lease, c.ShutdownGrace = "one", logger(s.t), time.Minute, 50*time.Millisecond
	c.CallbackURL, c.Observe = s.url+api.CallbackPath, s.server.Observe
	c.MaxConnections = cmp.Or(c.MaxConnections, pgtest.NodeConnections)
	node, err := sluice.New(s.pool, c)
	must(s.t, err)
	background(s.t, node.Run)
	pgtest.Eventually(s.t, "the node to start", func() bool { return node.Health().Ready })
}

var echo = routing.Worker{
	Name: "echoer", Capabilities: []string{"echo"},
	Function: local.Func(func(_ context.Context, in json.RawMessage) (outcome.Outcome, error) {
		return outcome.Success{Output: in}, nil
	}),
}

var tokens = []auth.Token{
	{Token: "reads-only", Scopes: []auth.Scope{"read"}},
	{Token: "enqueues-only", Scopes: []auth.Scope{"enqueue"}},
	{Token: "does-all", Scopes: []auth.Scope{"admin"}},
}

type answer struct {
	t      *testing.T
	route  string
	status int
	header http.Header
	body   string
}

// do sends a request. Route is a method and a path, and each header is like "Name: value".
func (s *site) do(route, body string, headers ...string) answer {
	s.t.Helper()
	return s.stream(route, strings.NewReader(body), headers...)
}

func (s *site) stream(route string, body io.Reader, headers ...string) answer {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute) // The stream of an open job has no end.
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, body)
	must(s.t, err)
	request.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	return answer{s.t, route, response.StatusCode, response.Header, string(text)}
}

func bearing(token string) string { return "Authorization: Bearer " + token }

// is checks the status, and that the body holds each of parts.
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Errorf("%s: got %d, want %d: %.600s", a.route, a.status, status, a.body)
	}
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			a.t.Errorf("%s: want %.200s in %.600s", a.route, part, a.body)
		}
	}
	return a
}

func as[T any](a answer) (body T) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.is(http.StatusOK).body), &body))
	return body
}

// enqueue returns the new job's path.
func (s *site) enqueue(body string, headers ...string) string {
	s.t.Helper()
	return "/v1/jobs/" + strconv.FormatInt(as[jobs.Job](s.do("POST /v1/jobs", body, headers...)).ID, 10)
}

func (s *site) wantJobs(want int) {
	s.t.Helper()
	var got int
	must(s.t, s.pool.QueryRow(s.t.Context(), `select count(*) from sluice.jobs`).Scan(&got))
	if got != want {
		s.t.Errorf("there are %d jobs, want %d", got, want)
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
