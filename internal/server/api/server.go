// Package api has a node's handlers for programs: the JSON API under /v1, workers' callbacks,
// health checks and metrics. docs/reference/http.md is generated from its OpenAPI document.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/telemetry"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// The limits on time.
const (
	readTime = 30 * time.Second
	workTime = 30 * time.Second
	maxWait  = 60 * time.Second
)

// Config describes a server. Pool, Access and Health are required.
type Config struct {
	Pool *pgxpool.Pool
	// Reads is the pool for listings, searches and metrics. Default: Pool.
	Reads  *pgxpool.Pool
	Access *auth.Access
	// BasePath is where clients reach the routes. The caller strips it from requests.
	BasePath string
	// PublicURL is an origin whose pages may write.
	PublicURL string
	// Health answers /readyz. It must not block.
	Health func() sluice.Health
	// Pull returns what takes claims. Without it they get 503.
	Pull    func() *pull.Service
	Version string
	// Secrets are blanked out of what workers send.
	Secrets secret.Set
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Tracing defaults to the global provider.
	Tracing trace.TracerProvider
}

// Server serves one node's HTTP.
type Server struct {
	pool      *pgxpool.Pool
	jobs      *jobs.Client
	schedules *schedule.Client
	flow      flowClient
	read      reads
	access    *auth.Access
	origins   *http.CrossOriginProtection
	health    func() sluice.Health
	pull      func() *pull.Service
	tracer    trace.Tracer
	metrics   *telemetry.Metrics
	logger    *slog.Logger
	secrets   secret.Set
	api       huma.API
	routes    *http.ServeMux

	// Callbacks have connections and a line of their own, so that they never wait for other requests.
	writes, reports *locks.Line
	callbacks       *callbackPools

	waiters, claims, streams *room
	shutdowns                shutdowns
	// stopping ends at Stop, and cuts waiting short.
	stopping context.Context
	stop     context.CancelFunc
}

// New returns a server. It does not use the database.
func New(c Config) (*Server, error) {
	origins, err := trust(c.PublicURL)
	if err != nil {
		return nil, err
	}
	if c.Access.Open() {
		origins = http.NewCrossOriginProtection() // No page at the public URL is served.
	}
	reserve, err := connect.Open(c.Pool.Config(), connect.Options{Use: connect.Requests, Size: 1})
	if err != nil {
		return nil, err
	}
	if c.Pull == nil {
		c.Pull = func() *pull.Service { return nil }
	}
	s := &Server{
		pool: c.Pool, jobs: jobs.NewClient(c.Pool), schedules: schedule.NewClient(c.Pool),
		access: c.Access, origins: origins, health: c.Health, pull: c.Pull, secrets: c.Secrets, logger: cmp.Or(c.Logger, slog.Default()),
		tracer: cmp.Or(c.Tracing, otel.GetTracerProvider()).Tracer("github.com/sluice/sluice"),
	}
	s.read = newReads(cmp.Or(c.Reads, c.Pool), s.logger)
	s.flow, s.callbacks = flowClient{flow.NewClient(s.read.pool), s}, &callbackPools{shared: c.Pool, reserve: reserve}
	s.writes, s.reports = locks.NewLine(connect.To(c.Pool)), locks.NewLine(s.callbacks)
	s.metrics = telemetry.NewMetrics(s.read.pool, c.Health, c.Version, s.logger)
	s.waiters, s.claims = newRoom("requests that wait", maxWaiters), newRoom("claims that wait", maxClaims)
	s.streams = newRoom("open streams", maxStreams)
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.routes = s.operations(c.Version)
	if c.BasePath != "" {
		s.api.OpenAPI().Servers = []*huma.Server{{URL: c.BasePath}}
	}
	return s, nil
}

// Routes returns a new mux with the API and the health checks. The caller puts [Server.Guard] before it.
func (s *Server) Routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		health, status := s.health(), http.StatusOK
		if !health.Ready {
			status = http.StatusServiceUnavailable
		}
		writeJSON(w, status, health)
	})
	mux.Handle("GET /openapi.json", s.routes)
	operations := withDeadlines(explainUnrouted(s.routes, s.metrics.Count(s.routes)))
	mux.Handle("/v1/", operations)
	mux.Handle("/v1", operations) // The mux's own redirect would lose the base path.
	return mux
}

// withDeadlines replaces those of whatever server the API is mounted on, which may have none, or may cut a wait short.
func withDeadlines(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A writer that has no deadlines leaves them to its server.
		control := http.NewResponseController(w)
		_ = control.SetWriteDeadline(time.Now().Add(readTime + maxWait + workTime))
		if r.ContentLength != 0 {
			_ = control.SetReadDeadline(time.Now().Add(readTime))
		}
		next.ServeHTTP(w, r)
	})
}

// Metrics serves the metrics to those who may read.
func (s *Server) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := s.admit(w, r, auth.Read); ok {
			s.metrics.ServeHTTP(w, r)
		}
	})
}

// Observe counts a result in the metrics.
func (s *Server) Observe(r jobs.Result) { s.metrics.Observe(r) }

// Stop has the requests that are waiting answer at once, and no later one wait. It ends the streams.
func (s *Server) Stop() { s.stop() }

// Stopping is closed by [Server.Stop].
func (s *Server) Stopping() <-chan struct{} { return s.stopping.Done() }

// Close closes the connection that the server keeps for callbacks.
func (s *Server) Close() { s.callbacks.reserve.Close() }
