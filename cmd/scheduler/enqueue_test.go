package main

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/plumbing/batch"
)

func TestEnqueueReportsDuplicatesAndTakesAStartDeadline(t *testing.T) {
	s := newSite(t, "")
	s.shows(s.run(0, "enqueue", "read", "--key", "k", "--start-by", "2099-01-31T10:00:00+01:00", "--json"), `"created":true`)
	s.shows(s.run(0, "enqueue", "read", "--key", "k"), "job 1 has the key already")
	s.shows(s.run(0, "jobs", "list", "--json"), `"start_by":"2099-01-31T09:00:00Z"`)
	s.shows(s.run(2, "enqueue", "read", "--start-within", "0s"), "--start-within is 0s")
	s.run(0, "enqueue", "soon", "--start-within", "1h")
	s.shows(s.run(0, "jobs", "list", "--capability", "soon", "--json"), `"start_by"`)
}

func TestAFlagOrALineGivesAJobItsTimeout(t *testing.T) {
	s := newSite(t, "")
	s.run(0, "enqueue", "read", "--job-timeout", "10m")
	s.exits(s.start(`{"timeout": "90s"}`+"\n{}", "enqueue", "read", "--job-timeout", "1h", "--file", "-"), 0)
	for id, seconds := range map[string]string{"1": "600", "2": "90", "3": "3600"} {
		s.shows(s.run(0, "jobs", "show", id, "--json"), `"timeout_seconds":`+seconds)
	}
	s.shows(s.run(2, "enqueue", "read", "--job-timeout", "0s"), "--job-timeout is 0s")
	s.shows(s.exits(s.start(`{"timeout": "soon"}`, "enqueue", "read", "--file", "-"), 2), "line 1: timeout")
}

func TestJobsAreFoundByTextAndTime(t *testing.T) {
	s := newSite(t, "")
	s.run(0, "enqueue", "read", "--key", "INV-4711")
	s.shows(s.run(0, "jobs", "list", "--text", "inv-47", "--since", "1h", "--json"), `"key":"INV-4711"`)
	s.shows(s.run(0, "jobs", "list", "--text", "inv-48", "--json"), "[]")
	s.shows(s.run(0, "jobs", "cancel", "--until", "2020-01-31", "--dry-run"), "would cancel 0 jobs")
	s.shows(s.run(2, "jobs", "list", "--since", "yesterday"), "is not a time")
}

func TestALineNamesItsParentsByRefHoweverFarBackTheyAre(t *testing.T) {
	s := newSite(t, "")
	head := `{"ref": "far"}` + "\n" + strings.Repeat(`{"key": "k"}`+"\n", batch.KeyedJobs-1) + `{"ref": "near", "key": "k"}` + "\n"
	s.shows(s.exits(s.start(head+`{"capability": "join", "after": ["far", "near"], "start_by": "2099-01-31 09:00:00Z"}`, "enqueue", "read", "--file", "-"), 0),
		"enqueued 10002 jobs: 3 new, 9999 duplicates")
	s.shows(s.run(0, "jobs", "show", "10002", "--json"), `"after":[1,2]`, `"start_by":"2099-01-31T09:00:00Z"`)
	s.shows(s.exits(s.start(head+`{"ref": "far"}`, "enqueue", "read", "--file", "-"), 2), `line 10002: ref "far" is that of an earlier job`)
	for line, cause := range map[string]string{
		`{"after": ["none"]}`: `after names the ref "none"`,
		`{"key": "\ud83d"}`:   `key holds \ud83d, half of a surrogate pair`,
		`{"input": 1e200000}`: "input cannot be stored",
	} {
		s.shows(s.exits(s.start("{}\n\n"+line, "enqueue", "read", "--file", "-"), 2), "line 3: "+cause)
	}
}

func TestJobsAreCancelledAndReplayedByFilter(t *testing.T) {
	s := newSite(t, "")
	s.exits(s.start("{}\n{\"tenant\": \"acme\"}\n{\"key\": \"k\"}", "enqueue", "read", "--group-key", "g", "--delay", "1h", "--file", "-"), 0)
	s.shows(s.run(2, "jobs", "cancel", "--dry-run"), "give a filter")
	s.shows(s.run(2, "jobs", "cancel", "--capability", "read", "--key", ""), "--key is empty")
	s.shows(s.run(2, "jobs", "cancel", "1", "--dry-run"), "one or the other")
	s.shows(s.run(1, "jobs", "run-now", "1", "1"), "job 1 is queued: it has no back-off")
	s.shows(s.run(0, "jobs", "cancel", "--group-key", "g", "--dry-run"), "would cancel 2 of the jobs and schedules")
	s.shows(s.run(0, "jobs", "cancel", "--capability", "read", "--dry-run"), "would cancel 3 jobs")
	s.shows(s.run(0, "jobs", "cancel", "--group-key", "g", "--state", "queued"), "cancelled 2 jobs")
	s.shows(s.run(0, "jobs", "replay", "--capability", "read"), "replayed 0 jobs")
	s.shows(s.run(0, "jobs", "replay", "--state", "cancelled", "--key", "k"), "replayed 1 job")
}

func TestEnqueueDebouncesAndTakesAnAfterMode(t *testing.T) {
	s := newSite(t, "")
	s.run(0, "enqueue", "index", "1", "--debounce-key", "doc", "--debounce-wait", "1h", "--debounce-max-wait", "2h")
	s.shows(s.run(0, "enqueue", "index", "2", "--debounce-key", "doc", "--debounce-wait", "1h"), "Job 1 had not started")
	s.shows(s.run(2, "enqueue", "index", "--debounce-key", "doc"), "debounce-wait")
	lines := `{"input": 3, "ref": "r", "debounce": {"key": "doc", "wait": "1h"}}` + "\n" + `{"after": ["r"], "after_mode": "ended"}`
	s.shows(s.exits(s.start(lines, "enqueue", "index", "--file", "-"), 0), "1 new")
	s.shows(s.run(0, "jobs", "show", "1", "--json"), `"input":3`, `"debounce_key":"doc"`)
	s.shows(s.run(0, "jobs", "show", "2", "--json"), `"after":[1]`, `"after_mode":"ended"`)
	s.shows(s.run(2, "enqueue", "tidy", "--after", "1", "--after-mode", "done"), "use succeeded or ended")
}
