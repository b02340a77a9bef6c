package main

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestEraseNeedsAYesAndCapabilitiesHaveTheirOwnRetention(t *testing.T) {
	s := newSite(t, `
capabilities: [{name: ping, retention: {succeeded: 1ms}}]
workers: [{name: w, capabilities: [ping, pong], sql: {query: select 1}}]`)
	_, address := s.node()
	s.run(0, "enqueue", "ping")
	s.run(0, "enqueue", "pong", "--tenant", "acme", "--wait")
	s.shows(s.run(2, "erase", "acme"), "--yes")
	s.shows(s.run(1, "erase", "acme", "--status"), "no erasure")
	s.shows(s.run(0, "erase", "acme", "--yes", "--wait", "--json"), `"finished_at"`, `"jobs":1`)
	pgtest.Eventually(t, "both jobs to go", func() bool { return strings.Contains(s.get(address+"/v1/jobs"), `"jobs":[]`) })
}
