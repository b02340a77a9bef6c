// Package server has a node's HTTP API, dashboard and metrics, as handlers that an application mounts.
//
//	mux.Handle("/sluice/", server.Handler(node, server.Options{BasePath: "/sluice", Authorize: staffOnly}))
//
// A program that does not import it links none of them.
package server

import (
	"errors"
	"net/http"
	"reflect"
	"runtime/debug"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/wiring"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/address"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/dashboard"
)

// connections is the size of each of a server's own pools: that for writes, and that for reads.
const connections = 4

// A Server is the handlers of one node. As a whole it serves them all, below [Options.BasePath]:
//
//	/                    the dashboard
//	/v1/, /openapi.json  the API, with workers' callbacks
//	/healthz, /readyz    the node's health, to anyone
//	/metrics             for Prometheus
type Server struct {
	base      string
	api       *api.Server
	dashboard http.Handler
	whole     http.Handler

	// Each request holds serving for reading, so that Close can wait for them.
	serving sync.RWMutex
	close   func()
}

// Handler is [New] for options that are fixed in the program. Like [http.ServeMux.Handle], it panics if they are wrong.
func Handler(node *sluice.Node, options Options) http.Handler {
	s, err := New(node, options)
	if err != nil {
		panic("server: " + err.Error())
	}
	return s
}

// New returns a server for node. It does not use the database. The metrics count results from now on, so call it before the node runs.
//
// As requests need them, the server opens up to nine connections of its own, with the address and credentials of the
// node's pool. It is closed when the node stops. A node that is never run will do for a process that only serves HTTP,
// except that it refuses pull workers' claims.
func New(node *sluice.Node, options Options) (*Server, error) {
	if node == nil {
		return nil, errors.New("the node is nil: pass one from sluice.New")
	}
	base, err := address.BasePath("BasePath", options.BasePath)
	if err != nil {
		return nil, err
	}
	access, err := options.access()
	if err != nil {
		return nil, err
	}
	parts := wiring.Of(node)
	pool, reads, closePools, err := poolsOf(parts, options.Reads)
	if err != nil {
		return nil, err
	}
	version := version()
	s := &Server{base: base}
	s.api, err = api.New(api.Config{
		Pool: pool, Reads: reads, Access: access, BasePath: base, PublicURL: options.PublicURL,
		Health: node.Health, Pull: parts.Pull, Version: version, Logger: parts.Logger, Tracing: parts.Tracing, Secrets: parts.Secrets,
	})
	if err != nil {
		closePools()
		return nil, err
	}
	s.dashboard = dashboard.New(dashboard.Config{Pool: reads, Writes: pool, Access: access, BasePath: base, Version: version, Logger: parts.Logger})
	mux := s.api.Routes()
	mux.Handle("GET /metrics", s.api.Metrics())
	mux.Handle("/", s.dashboard)
	s.whole = s.mount(mux)

	s.close = sync.OnceFunc(func() {
		s.api.Stop()
		s.serving.Lock()
		defer s.serving.Unlock()
		s.api.Close()
		closePools()
	})
	parts.Listen()
	parts.Observe(s.api.Observe)
	go s.closeWith(node)
	return s, nil
}

// poolsOf leaves an application's pool alone: a slow count must not take its connections, and its defaults may not suit.
func poolsOf(node wiring.Parts, given *pgxpool.Pool) (writes, reads *pgxpool.Pool, closeAll func(), err error) {
	var opened []*pgxpool.Pool
	closeAll = func() {
		for _, pool := range opened {
			pool.Close()
		}
	}
	writes, reads = node.Pool, given
	if !connect.Opened(writes) {
		writes = nil
	}
	for _, pool := range []**pgxpool.Pool{&writes, &reads} {
		if *pool != nil {
			continue
		}
		if *pool, err = connect.Open(node.Pool.Config(), connect.Options{Use: connect.Requests, Size: connections, Pooler: node.Pooler}); err != nil {
			closeAll()
			return nil, nil, nil, err
		}
		opened = append(opened, *pool)
	}
	return writes, reads, closeAll, nil
}

func (s *Server) closeWith(node *sluice.Node) {
	select {
	case <-node.Stopped():
		s.Close()
	case <-s.api.Stopping():
	}
}

// ServeHTTP serves the dashboard, the API and the metrics.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.whole.ServeHTTP(w, r) }

// API serves only /v1/, /openapi.json, /healthz and /readyz, below [Options.BasePath].
func (s *Server) API() http.Handler { return s.mount(s.api.Routes()) }

// Dashboard serves only the dashboard, below [Options.BasePath].
func (s *Server) Dashboard() http.Handler { return s.mount(s.dashboard) }

// Metrics serves only the metrics, at whatever path it is mounted. They need the scope [Read].
func (s *Server) Metrics() http.Handler { return s.hold(s.api.Guard(s.api.Metrics())) }

// Close answers the requests that are waiting for a job, lets the others end, and closes the server's
// connections. Later requests that need the database get 503. Only a node that is never run leaves this to its caller.
func (s *Server) Close() { s.close() }

func (s *Server) hold(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serving.RLock()
		defer s.serving.RUnlock()
		next.ServeHTTP(w, r)
	})
}

// version is that of Sluice's module, whether it is the program or a part of one.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == reflect.TypeFor[sluice.Node]().PkgPath() && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
