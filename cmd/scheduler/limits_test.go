package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestLimitsAreDeclaredSetPausedAndNamedByJobs(t *testing.T) {
	s := newSite(t, `
limits: [{name: host, concurrency: 2, rate: 30/90s}]
workers: [{name: w, capabilities: [crawl], sql: {query: select 1}}]
schedules: [{name: far, capability: crawl, at: 2090-01-01T00:00:00Z, limits: [{name: host, key: b.example}]}]`)
	node, address := s.node()
	s.shows(s.run(0, "enqueue", "crawl", "--limit", "host:a.example:8080=2", "--wait", "--json"), `[{"name":"host","key":"a.example:8080","cost":2}]`)
	s.shows(s.run(0, "jobs", "show", "1"), "host:a.example:8080=2")
	s.shows(s.run(0, "limits", "list", "host"), "(each)", "declared")
	s.shows(s.run(2, "enqueue", "crawl", "--limit", "host=3"), "ever grants")
	s.shows(s.run(2, "enqueue", "crawl", "--limit", "host:a=b"), "NAME:KEY=COST")
	s.shows(s.run(2, "enqueue", "crawl", "--limit", "host:a", "--limit", "host:b"), "name a limit once")
	s.shows(s.exits(s.start(`{"limits": [{"name": "host", "cost": 0}]}`, "enqueue", "crawl", "--file", "-"), 2), "costs from 1")
	s.exits(s.start(`{"limits": [{"name": "host", "key": "filed"}]}`, "enqueue", "crawl", "--file", "-"), 0)
	s.shows(s.get(address+"/v1/jobs"), `"key":"filed"`)

	s.shows(s.run(0, "limits", "set", "host", "big", "--concurrency", "0"), `set key "big"`)
	s.run(0, "enqueue", "crawl", "--limit", "host:big=500", "--wait")
	s.run(0, "limits", "remove", "host", "big")
	s.run(2, "enqueue", "crawl", "--limit", "host:big=500")
	s.shows(s.run(2, "limits", "pause", "host", "slow"), "--for")
	s.run(0, "limits", "pause", "host", "slow", "--until", "2099-01-01T00:00:00Z")
	s.shows(s.run(0, "limits", "list", "host", "slow"), "2099-01-01")
	s.run(0, "limits", "resume", "host", "slow")
	s.run(0, "enqueue", "crawl", "--limit", "host:slow", "--wait")
	s.shows(s.get(address+"/v1/schedules/far"), `"limits":[{"name":"host","key":"b.example","cost":1}]`)

	s.signal(node, syscall.SIGTERM)
	s.exits(node, 0)
	s.configure(`workers: [{name: w, capabilities: [crawl], sql: {query: select 1}}]`)
	_, address = s.node()
	pgtest.Eventually(t, "the limit to go with its line", func() bool { return !strings.Contains(s.get(address+"/v1/limits?name=host"), "declared") })
}
