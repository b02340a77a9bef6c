package main

import (
	"strings"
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
