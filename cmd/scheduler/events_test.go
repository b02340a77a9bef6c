package main

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestALongHistoryIsShownByItsEndAndPrintedWhole(t *testing.T) {
	s := newSite(t, "")
	s.run(0, "enqueue", "read")
	if _, err := pgtest.Connect(t, s.url).Exec(t.Context(), `insert into sluice.event (job_id, type) select 1, 'suspended' from generate_series(1, 2500)`); err != nil {
		t.Fatal(err)
	}
	s.shows(s.run(0, "jobs", "show", "1"), "the first 1501", "scheduler jobs events 1")
	for _, all := range []string{s.run(0, "jobs", "events", "1"), s.run(0, "jobs", "events", "1", "--json")} {
		if n := strings.Count(all, "suspended"); n != 2500 {
			t.Errorf("%d events were printed, want 2500", n)
		}
	}
	s.shows(s.run(1, "jobs", "events", "2"), "no such job")
}

func TestAStackTraceIsShownLineByLine(t *testing.T) {
	s := newSite(t, "")
	s.run(0, "enqueue", "read")
	if _, err := pgtest.Connect(t, s.url).Exec(t.Context(), `
		insert into sluice.event (job_id, type, reason) values (1, 'errored', E'busy\r\n\tat Early.run\r\n');
		select sluice.finish('{1}', 'faulted', E'no disk\n\tat Job.run\n\x1b[2J\n')`); err != nil {
		t.Fatal(err)
	}
	story := s.run(0, "jobs", "show", "1")
	s.shows(story, " no disk\n", "      at Job.run\n", ` "\x1b[2J"`, " busy\n", " |     at Early.run\n")
	if strings.Count(story, "Job.run") != 1 || strings.Contains(story, `\n`) {
		t.Errorf("a trace is repeated or escaped in\n%s", story)
	}
}
