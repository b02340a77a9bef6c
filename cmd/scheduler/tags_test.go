package main

import (
	"net/http"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestJobsAreTaggedAndFoundByTag(t *testing.T) {
	s := newSite(t, `schedules: [{name: far, capability: c, at: 2090-01-01T00:00:00Z, tags: {Team: 17}}]`)
	_, address := s.node()
	pgtest.Eventually(t, "the schedule to be put", func() bool { return s.status("GET", address+"/v1/schedules/far", "", "") == http.StatusOK })
	s.shows(s.get(address+"/v1/schedules/far"), `"tags":{"Team":"17"}`)
	s.run(0, "enqueue", "c", "--tag", "customer:c-17", "--tag", "url:http://a.example/b,c")
	s.exits(s.start(`{"tags": {"line": "1"}}`+"\n{}", "enqueue", "c", "--tag", "customer:c-18", "--file", "-"), 0)
	s.shows(s.run(0, "jobs", "show", "1"), "customer:c-17, url:http://a.example/b,c")
	s.shows(s.get(address+"/jobs/1"), "/jobs?tag=customer%3Ac-17")
	s.shows(s.run(2, "jobs", "cancel", "--tag", "customer"), "has no colon")
	s.shows(s.run(0, "jobs", "cancel", "--tag", "line:1", "--tag", "customer:c-18"), "cancelled 1 job")
	s.shows(s.run(0, "jobs", "cancel", "--tag", "customer:c-18", "--since", "2020-01-01", "--until", "2090-01-01"), "cancelled 1 job")
	s.shows(s.run(0, "jobs", "list", "--tag", "customer:c-17", "--json"), `"id":1,`)
}
