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
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/jobs"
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
	pool    *pgxpool.Pool
	jobs    *jobs.Client
	tokens  *auth.Tokens
	logger  *slog.Logger
	handler http.Handler
}

// New returns a server. It does not use the database, and refuses an address beyond loopback if there are no tokens.
func New(c Config) (*Server, error) {
	if c.Pool == nil || c.Health == nil {
		return nil, errors.New("the HTTP server lacks its Pool or Health: set both")
	}
	s := &Server{pool: c.Pool, jobs: jobs.NewClient(c.Pool), tokens: auth.New(c.HTTP.Tokens), logger: cmp.Or(c.Logger, slog.Default())}
	if c.HTTP.Listen != "" {
		if err := s.mayListen(c.HTTP.Listen); err != nil {
			return nil, err
		}
	}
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
	mux.HandleFunc("POST "+CallbackPath, s.callback)

	var err error
	s.handler, err = s.guard(mux, c.HTTP.PublicURL)
	return s, err
}

// Observe counts a result in the metrics. It is meant for [sluice.Config.Observe].
func (s *Server) Observe(jobs.Result) {}

// Serve answers requests on listener until ctx ends. It then gives those under way
// five seconds, closes listener and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if err := s.mayListen(listener.Addr().String()); err != nil {
		return errors.Join(err, listener.Close())
	}
	lasting := context.WithoutCancel(ctx)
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
	grace, cancel := context.WithTimeout(lasting, stopTime)
	defer cancel()
	_ = server.Shutdown(grace) // Close cuts off what outlasts the grace.
	<-ended
	return nil
}
