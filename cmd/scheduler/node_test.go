package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

func (s site) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server.URL
}

func neverAnswer(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func TestJobIsReroutedThroughHTTPMCPAndScriptAcrossARestart(t *testing.T) {
	s := newSite(t, "")
	called, restarted := make(chan struct{}, 9), make(chan struct{})
	tools := sdk.NewServer(&sdk.Implementation{Name: "invoices", Version: "1"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "read"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, struct{}, error) {
		called <- struct{}{}
		select {
		case <-restarted:
		case <-t.Context().Done():
		}
		return nil, struct{}{}, errors.New("unreadable")
	})
	s.configure(fmt.Sprintf(`
workers:
  - {name: web, capabilities: [read], priority: 2, timeout: 3s, http: {url: %q}}
  - {name: tool, capabilities: [read], priority: 1, mcp: {url: %q, tool: read}}
  - {name: script, capabilities: [read], script: {command: [echo, "42"]}}`,
		s.serve(neverAnswer), s.serve(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil).ServeHTTP)))
	first, _ := s.node()
	waiter := s.start("", "enqueue", "read", "--wait")
	pgtest.Eventually(t, "the tool's call", func() bool { return len(called) > 0 })
	s.signal(first, os.Kill)
	s.exits(first, -1)
	close(restarted)
	s.node()

	s.shows(s.exits(waiter, 0), "42\n")
	s.history(`^enqueued web:started web:expired tool:started tool:interrupted tool:recovered tool:started tool:failed script:started script:succeeded$`)
	s.shows(s.run(0, "jobs", "show", "1"), "succeeded", "expired", "rerouted", "interrupted", "unreadable", "rerouted", "succeeded")
}

func TestSIGTERMDrainsWhileCallbacksAndProbesAreServed(t *testing.T) {
	s := newSite(t, "")
	requests, finish := make(chan http.Header, 1), make(chan struct{})
	s.configure(fmt.Sprintf("node: {shutdown_grace: 2m}\nworkers: [{name: w, capabilities: [read], http: {url: %q, mode: async}}]",
		s.serve(func(_ http.ResponseWriter, r *http.Request) {
			requests <- r.Header
			select {
			case <-finish:
			case <-t.Context().Done():
			}
		})))
	node, address := s.node()
	s.run(0, "enqueue", "read")
	pgtest.Eventually(t, "the request", func() bool { return len(requests) > 0 })
	header := <-requests
	s.signal(node, syscall.SIGTERM)
	s.await(&node.stderr, "(draining)")

	if got := s.status("GET", address+"/readyz", "", ""); got != http.StatusOK {
		t.Errorf("/readyz gave %d during the drain", got)
	}
	if got := s.status("POST", header.Get("Sluice-Callback-Url"), header.Get("Sluice-Callback-Token"), `{"outcome": "success"}`); got != http.StatusOK {
		t.Errorf("the callback gave %d during the drain", got)
	}
	close(finish)
	s.exits(node, 0)
	s.history(`w:succeeded$`)
}

func TestSecondSignalStopsAtOnce(t *testing.T) {
	s := newSite(t, "node: {shutdown_grace: 1h}\nworkers: [{name: w, capabilities: [read], timeout: 1h, script: {command: [sleep, 3600]}}]")
	node, _ := s.node()
	s.run(0, "enqueue", "read")
	s.history(`w:started$`)
	s.signal(node, syscall.SIGTERM)
	s.await(&node.stderr, "(draining)")
	s.signal(node, syscall.SIGTERM)
	s.shows(s.exits(node, -1)+node.ProcessState.String(), "signal: terminated")
}

func TestSIGHUPDrainsHoweverOftenItComes(t *testing.T) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // Under nohup, the node would inherit its being ignored.
	s := newSite(t, `
node: {shutdown_grace: 2m}
workers: [{name: w, capabilities: [read], timeout: 1h, script: {command: [sh, -c, "until [ -e finish ]; do sleep 0.05; done"]}}]`)
	node, _ := s.node()
	s.run(0, "enqueue", "read")
	s.history(`w:started$`)
	s.signal(node, syscall.SIGHUP)
	s.await(&node.stderr, "(draining)")
	s.signal(node, syscall.SIGHUP)
	if err := os.WriteFile(filepath.Join(s.dir, "finish"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.exits(node, 0)
	s.history(`^enqueued w:started w:succeeded$`)
}

func TestNodeOnAnOldSchemaSaysWhatToRun(t *testing.T) {
	s := newSite(t, "")
	if err := migrations.Down(t.Context(), pgtest.Connect(t, s.url), migrations.DownOptions{To: migrations.Latest() - 1}); err != nil {
		t.Fatal(err)
	}
	log := s.run(1, "run")
	if s.shows(log, "`migrate up`"); strings.Contains(log, "serving HTTP") {
		t.Errorf("it claimed to serve: %s", log)
	}
	s.shows(s.run(1, "jobs", "list"), "`migrate up`")
}

func TestNodeRunsWithoutAConfigFile(t *testing.T) {
	s := newSite(t, "")
	s.dir, s.bare = t.TempDir(), true
	node, address := s.node()
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/v1/jobs": http.StatusUnauthorized, "/": http.StatusUnauthorized} {
		if got := s.status("GET", address+path, "", ""); got != want {
			t.Errorf("%s answers %d, want %d", path, got, want)
		}
	}
	s.shows(s.run(0, "workers", "list", "--json"), "[]")
	s.signal(node, os.Interrupt)
	s.exits(node, 0)
}

func TestDemoTellsSixStories(t *testing.T) {
	t.Parallel()
	s := site{T: t, dir: t.TempDir()}
	s.shows(s.run(0, "demo"), "expired", "rerouted", `{"cents":4200}`, "declined", `{"cents":99450}`, "errored", "retried", `{"sent":true}`,
		"archive is down since", "503", "attempt 6", `{"filed":true}`, "unserved:",
		"the ledger is closed", `not done again: "check", "transfer"`, "booked", "replayed", `{"transfers":1}`)
}

func TestShippedConfigWorksWithDevWhichKeepsItsData(t *testing.T) {
	t.Parallel()
	data, err := os.MkdirTemp("/tmp", "sluice-dev-") // Under root, PostgreSQL's user must be able to reach it.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(data) })
	s := site{T: t, dir: filepath.Join("..", ".."), bare: true}
	for _, input := range []string{`{"pages": 40, "lines": [1200, 3000]}`, `{"pages": 3, "lines": [4200]}`} {
		dev := s.start("", "dev", "--data", data)
		s.url = s.await(&dev.stdout, `SLUICE_DATABASE_URL='(.*)'`)
		s.shows(s.run(0, "enqueue", "read-invoice", input, "--wait"), `{"cents":4200}`)
		s.shows(s.run(0, "jobs", "list"), "careful-reader")
		if got := s.status("GET", s.await(&dev.stdout, `Dashboard +(\S+)`), "", ""); got != http.StatusOK {
			t.Errorf("the dashboard answers %d", got)
		}
		s.signal(dev, syscall.SIGTERM)
		s.exits(dev, 0)
	}
}
