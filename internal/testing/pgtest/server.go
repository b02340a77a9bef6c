package pgtest

import (
	"context"
	"testing"

	"github.com/sluice/sluice/internal/server/devdb"
)

// A Server is a PostgreSQL server that one test has to itself, and may break.
// It is always the embedded one, and ends with the test.
type Server struct {
	t        testing.TB
	server   *devdb.Server
	settings map[string]string
}

// NewServer starts a server with settings added to its configuration, and
// migrates the database that [Server.URL] names.
func NewServer(t testing.TB, settings map[string]string) *Server {
	t.Helper()
	return migratedServer(t, devdb.Options{Settings: settings})
}

func migratedServer(t testing.TB, opts devdb.Options) *Server {
	t.Helper()
	s := startServer(t, opts)
	s.must(cheapenPassword(s.URL()))
	s.must(migrate(s.URL()))
	return s
}

func startServer(t testing.TB, opts devdb.Options) *Server {
	t.Helper()
	opts.Env = append(opts.Env, thriftyMalloc)
	server, err := devdb.Start(t.Context(), opts)
	s := &Server{t, server, opts.Settings}
	s.must(err)
	t.Cleanup(func() { s.must(server.Close()) })
	return s
}

// URL returns the superuser's URL, with its password.
func (s *Server) URL() string { return s.server.URL() }

// BinDir returns the directory of the server's psql, pg_dump and the rest.
func (s *Server) BinDir() string { return s.server.BinDir() }

// Crash stops the server at once, so that it must recover when it next starts.
func (s *Server) Crash() {
	s.t.Helper()
	s.must(s.server.Crash())
}

// Restart starts the server again on the same port, after a clean shutdown if
// it was running, and waits until it takes connections.
func (s *Server) Restart() {
	s.t.Helper()
	s.must(s.server.Restart(context.Background()))
}

// Standby starts a read-only server that streams from s, asynchronously.
func (s *Server) Standby() *Server {
	s.t.Helper()
	return startServer(s.t, devdb.Options{Settings: s.settings, Primary: s.server})
}

// Promote makes a standby take writes, and waits until it does.
func (s *Server) Promote() {
	s.t.Helper()
	s.must(exec(s.URL(), `do $$ begin assert pg_promote(); end $$`))
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
