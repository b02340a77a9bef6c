// Package api is a node's HTTP server: the JSON API under /v1, workers' callbacks,
// health checks, metrics and the dashboard. docs/http-api.md describes it.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/dashboard"
	"github.com/sluice/sluice/internal/telemetry"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// The limits on time.
const (
	headerTime = 5 * time.Second
	readTime   = 30 * time.Second
	workTime   = 30 * time.Second
	maxWait    = 60 * time.Second
	idleTime   = 2 * time.Minute
	stopTime   = 5 * time.Second
)

// Config describes a server. Pool and Health are required.
type Config struct {
	Pool *pgxpool.Pool
	HTTP config.Server
	// Health answers /readyz. It must not block.
	Health  func() sluice.Health
	Version string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Server serves one node's HTTP.
type Server struct {
	pool      *pgxpool.Pool
	jobs      *jobs.Client
	schedules *schedule.Client
	flow      *flow.Client
	tokens    *auth.Tokens
	metrics   *telemetry.Metrics
	logger    *slog.Logger
	api       huma.API
	handler   http.Handler

	waiters atomic.Int64
	// stopping ends when Serve is told to stop, and cuts waiting short.
	stopping context.Context
	stop     context.CancelFunc
}

// New returns a server. It does not use the database, and refuses an address beyond loopback if there are no tokens.
func New(c Config) (*Server, error) {
	if c.Pool == nil || c.Health == nil {
		return nil, errors.New("the HTTP server lacks its Pool or Health: set both")
	}
	s := &Server{
		pool: c.Pool, jobs: jobs.NewClient(c.Pool), schedules: schedule.NewClient(c.Pool), flow: flow.NewClient(c.Pool),
		tokens: auth.New(c.HTTP.Tokens), logger: cmp.Or(c.Logger, slog.Default()),
	}
	if c.HTTP.Listen != "" {
		if err := s.mayListen(c.HTTP.Listen); err != nil {
			return nil, err
		}
	}
	s.metrics = telemetry.NewMetrics(c.Pool, func() bool { return c.Health().Ready }, c.Version, s.logger)
	var err error
	if s.handler, err = s.guard(s.routes(c), c.HTTP.PublicURL); err != nil {
		return nil, err
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *Server) routes(c Config) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		health, status := c.Health(), http.StatusOK
		if !health.Ready {
			status = http.StatusServiceUnavailable
		}
		writeJSON(w, status, health)
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if s.admit(w, r, auth.Read) {
			s.metrics.ServeHTTP(w, r)
		}
	})
	operations := s.operations(c.Version)
	mux.Handle("GET /openapi.json", operations)
	mux.Handle("/v1/", s.metrics.Count(operations))
	mux.Handle("/", dashboard.New(dashboard.Config{Pool: c.Pool, Tokens: s.tokens, Version: c.Version, Logger: s.logger}))
	return mux
}

// Observe counts a result in the metrics. It is meant for [sluice.Config.Observe].
func (s *Server) Observe(r jobs.Result) { s.metrics.Observe(r) }

// Serve answers requests on listener until ctx ends. It then gives those under way
// five seconds, closes listener and returns nil. Call it once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if err := s.mayListen(listener.Addr().String()); err != nil {
		return errors.Join(err, listener.Close())
	}
	server := &http.Server{
		Handler:           s.handler,
		ReadHeaderTimeout: headerTime,
		ReadTimeout:       readTime,
		WriteTimeout:      readTime + maxWait + workTime,
		IdleTimeout:       idleTime,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return fmt.Errorf("serving HTTP on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	s.stop()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	_ = server.Shutdown(grace) // Close cuts off what outlasts the grace.
	<-ended
	return nil
}
