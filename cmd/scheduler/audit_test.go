package main

import "testing"

func TestAuditListsWhatTheCommandsDidInPages(t *testing.T) {
	s := newSite(t, "")
	s.shows(s.run(0, "audit", "--json"), "[]")
	s.run(0, "enqueue", "work")
	s.run(0, "jobs", "cancel", "1")
	s.run(0, "capabilities", "pause", "work")
	s.shows(s.run(0, "jobs", "show", "1"), "  by ")
	s.shows(s.run(0, "audit"), "ACTOR", "capability work", "job 1")
	s.shows(s.run(0, "audit", "--limit", "1"), "pause", "add --before 2")
	s.shows(s.run(0, "audit", "--before", "2", "--json"), `[{"id":1,`, `"action":"cancel","kind":"job","subject":"1","tenant":"default","job_id":1}]`)
	s.shows(s.run(2, "audit", "--limit", "0"), "use 1 to 1000")
}
