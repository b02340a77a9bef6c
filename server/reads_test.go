package server_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/server"
)

func TestSlowReadsHoldUpNoEnqueue(t *testing.T) {
	a := newApplication(t)
	s := a.server(server.Options{Authorize: func(*http.Request) server.Caller { return server.Caller{Scopes: []server.Scope{server.Admin}} }})
	send := func(method, path, body string) {
		answer := httptest.NewRecorder()
		s.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body)))
		if answer.Code != http.StatusOK {
			t.Errorf("%s %s: %d %.300s", method, path, answer.Code, answer.Body)
		}
	}
	send("POST", "/v1/jobs", `{"capability": "c"}`)
	// This locks the view alone, which every read needs and no enqueue does.
	tx, err := a.pool.Begin(t.Context())
	must(t, err)
	_, err = tx.Exec(t.Context(), `alter view sluice.jobs set (security_barrier = false)`)
	must(t, err)

	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() { send("GET", "/v1/jobs?text=INV-4711", "") })
		readers.Go(func() { send("POST", "/v1/jobs/cancel?text=INV-4711&dry_run=true", "") })
		readers.Go(func() { send("GET", "/v1/jobs/1", "") })
		readers.Go(func() { send("GET", "/jobs/1", "") })
	}
	waiting := func() (n int) {
		must(t, tx.QueryRow(t.Context(), `select count(*) from pg_locks where not granted and pg_backend_pid() = any(pg_blocking_pids(pid))`).Scan(&n))
		return n
	}
	pgtest.Eventually(t, "the reads to take all of their connections", func() bool { return waiting() == 4 })
	send("POST", "/v1/jobs", `{"capability": "c"}`)
	if n := waiting(); n != 4 {
		t.Errorf("%d reads wait after the enqueue, want 4", n)
	}
	must(t, tx.Rollback(t.Context()))
	readers.Wait()
}
