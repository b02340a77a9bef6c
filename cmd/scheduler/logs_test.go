package main

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestALogIsPrintedWholeAndAsText(t *testing.T) {
	s := newSite(t, "")
	s.run(0, "enqueue", "read")
	if _, err := pgtest.Connect(t, s.url).Exec(t.Context(), `
		select sluice.append_entry(jsonb_populate_record(null::sluice.bearer, '{"job": 1, "attempt": 2}'), 'line', 'warn',
		                           case n when 1 then E'no disk\n\tat Job.run\n\x1b[2J' else 'row' end) from generate_series(1, 1201) n;
		select sluice.finish('{1}', 'faulted', 'broken')`); err != nil {
		t.Fatal(err)
	}
	followed := s.run(0, "jobs", "logs", "1", "--follow")
	s.shows(followed, "#2  warn   no disk\n        at Job.run\n    \"\\x1b[2J\"\n")
	for _, all := range []string{followed, s.run(0, "jobs", "logs", "1", "--json")} {
		if n := strings.Count(all, "row"); n != 1200 || strings.ContainsRune(all, '\x1b') {
			t.Errorf("%d rows were printed, want 1200 and no escape", n)
		}
	}
	s.shows(s.run(1, "jobs", "logs", "2"), "no such job")
}

func TestALogIsFollowedUntilItsJobEnds(t *testing.T) {
	s := newSite(t, "")
	pool := pgtest.Connect(t, s.url)
	s.run(0, "enqueue", "read")
	follower := s.start("", "jobs", "logs", "1", "--follow")
	const write = `select sluice.append_entry(jsonb_populate_record(null::sluice.bearer, '{"job": 1, "attempt": 1}'), 'line', 'info', `
	for _, step := range []struct{ line, then string }{{"first", ""}, {"second", ""}, {"last", `; select sluice.finish('{1}', 'faulted', 'broken')`}} {
		if _, err := pool.Exec(t.Context(), write+"'"+step.line+"')"+step.then); err != nil {
			t.Fatal(err)
		}
		s.await(&follower.stdout, "("+step.line+")")
	}
	if all := s.exits(follower, 0); strings.Count(all, "\n") != 3 {
		t.Errorf("want three lines, each once, and got\n%s", all)
	}
}

func TestAJobTokenStaysOutOfTheNodesLog(t *testing.T) {
	s := newSite(t, "")
	s.env = append(s.env, "SLUICE_LOG_LEVEL=debug")
	pool := pgtest.Connect(t, s.url)
	s.run(0, "enqueue", "read")
	var token string
	if err := pool.QueryRow(t.Context(), `select token from sluice.cancel(1), sluice.job_token(1)`).Scan(&token); err != nil {
		t.Fatal(err)
	}
	node, address := s.node()
	ask := func(path string, want int) {
		t.Helper()
		if got := s.status(http.MethodGet, address+path+"token="+token, "", ""); got != want {
			t.Errorf("%s answers %d, want %d", path, got, want)
		}
	}
	ask("/v1/jobs/1/stream?", http.StatusOK)
	ask("/v1/jobs/2/stream?", http.StatusUnauthorized)
	ask("/v1/jobs/1/stream?last_event_id=x&", http.StatusUnprocessableEntity)
	if _, err := pool.Exec(t.Context(), `drop function sluice.check_job_token`); err != nil {
		t.Fatal(err)
	}
	s.status(http.MethodGet, address+"/v1/jobs/1/stream?token="+token, "", "")
	s.await(&node.stderr, "(check_job_token)")
	s.signal(node, syscall.SIGTERM)
	if all := s.exits(node, 0); strings.Contains(all, token[strings.LastIndex(token, "."):]) {
		t.Errorf("the log has the token:\n%s", all)
	}
}
