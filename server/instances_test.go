package server_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/server"
)

func TestTheDashboardCountsAPullWorkersInstancesAndItsSlotsOnce(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	node, err := sluice.New(pool, sluice.Config{Logger: slog.New(slog.DiscardHandler), MaxConnections: pgtest.NodeConnections})
	must(t, err)
	handler := server.Handler(node, server.Options{Tokens: []server.Token{{Secret: "0ps-secret", Scopes: []server.Scope{server.Admin}}}})
	pgtest.Run(t, node)
	send := func(method, path, body string) string {
		r, w := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer 0ps-secret")
		r.Header.Set("Content-Type", "application/json")
		handler.ServeHTTP(w, r)
		return strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(w.Body.String(), " ")), " ")
	}
	claim := func(pod string, most int, heartbeat string) {
		send(http.MethodPost, "/v1/claims", fmt.Sprintf(
			`{"worker": "w", "capabilities": ["c"], "instance": "pod-%s", "max": %d, "heartbeat": %q, "wait": "60s"}`, pod, most, heartbeat))
	}
	shows := func(pattern string) {
		t.Helper()
		pgtest.Eventually(t, pattern, func() bool { return regexp.MustCompile(pattern).MatchString(send(http.MethodGet, "/workers", "")) })
	}

	// The busy instance makes no further claim.
	pgtest.Value[int64](t, pool, `select sluice.enqueue('c')`)
	claim("busy", 1, "1h")
	var claims sync.WaitGroup
	t.Cleanup(claims.Wait)
	for pod, heartbeat := range map[string]string{"a": "1h", "b": "1h", "c": "2h"} {
		claims.Go(func() { claim(pod, 5, heartbeat) })
	}
	shows(`w Live c pull all 0 1 4 1 16 .*pod-busy Live w 1 `)

	pgtest.Value[string](t, pool, `
		with aged as (update sluice.pull_instance set seen_at = now() - interval '1 minute' where name = 'pod-busy')
		insert into sluice.pull_instance values ('w', 'pod-gone', now() - interval '5 minutes', '{}'), ('w', 'pod-old', now() - interval '2 hours', '{}') returning name`)
	shows(`all 0 1 4 1 16 .*pod-busy Live w 1 .*pod-gone Gone w 0 5 min`)
	pgtest.Eventually(t, "the old instance to be forgotten", func() bool { return pgtest.Value[int](t, pool, `select count(*) from sluice.pull_instance`) == 5 })
}
