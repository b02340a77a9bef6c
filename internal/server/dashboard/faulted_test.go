package dashboard

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
)

func traceback(frames int, last string) string {
	return "read.py: exit status 1: Traceback (most recent call last):\n" +
		strings.Repeat("  File \"/srv/read.py\", line 12, in total\n    return lookup(invoice)\n", frames) + last
}

var groupLink = regexp.MustCompile(`href="(/faulted\?[^"#]*error=[^"#]*)#picked">(\d+)<`)

func TestFaultsAreGroupedByTheirRealError(t *testing.T) {
	s := newSite(t)
	groups := [][]string{
		{"HTTP 503 Service Unavailable: request 9f1c2a at 2027-01-31T09:00:00Z", "HTTP 503 Service Unavailable: request 77ab01 at 2027-02-01T10:11:12Z"},
		{"HTTP 429 Too Many Requests"},
		{"the provider said 503"},
		{"the provider said 429"},
		{"invoice 503 not found", "invoice 429 not found", "invoice INV-7 not found", "invoice 0e6f3a52-9c1d-4f7e-8a55-abcdefabcdef not found"},
		{"no mailbox ann@example.com", "no mailbox bob@example.org"},
		{"duplicate key (SQLSTATE 23505)"},
		{"duplicate key (SQLSTATE 23P01)"},
		{traceback(3, "KeyError: 'total'"), traceback(25, "KeyError: 'total'")},
		{traceback(3, "KeyError: 'date'")},
		{traceback(3, "bank.Declined: card 4242"), traceback(3, "bank.Declined: card 1881\r\n")},
		{"HTTP 500: java.lang.RuntimeException: outer\n\tat A.b(A.java:7)\nCaused by: java.io.IOException: disk\n\tat C.d(C.java:9)"},
		{"HTTP 500: java.lang.RuntimeException: outer\n\tat A.b(A.java:7)\nCaused by: java.sql.SQLException: locked\n\tat C.d(C.java:9)"},
		{"HTTP 400 Bad Request: {\n  \"error\": \"no such customer\"\n}"},
		{"HTTP 400 Bad Request: {\n  \"error\": \"amount too small\"\n}"},
		{"export.sh: exit status 1: Starting\nERROR: permission denied\nCleanup: done"},
		{"export.sh: exit status 1: Starting\nERROR: the disk is full\nCleanup: done"},
		{strings.Repeat("working\n", 40) + "no route to host\n" + strings.Repeat("tidying\n", 40)},
		{strings.Repeat("working\n", 40) + "bad certificate\n" + strings.Repeat("tidying\n", 40)},
		{traceback(2, "psycopg.errors.UniqueViolation: taken\nDETAIL: Key (name)=(ann) is wrong."),
			traceback(2, "psycopg.errors.UniqueViolation: taken\nDETAIL: Key (name)=(bob) is wrong."),
			strings.Replace(traceback(2, "psycopg.errors.UniqueViolation: taken\nDETAIL: Key (name)=(eve) is wrong."), "Traceback", "hello\nTraceback", 1),
			"read.py: exit status 1: …ne 3, in f\n    g()\n  File \"a.py\", line 1, in g\npsycopg.errors.UniqueViolation: taken\nDETAIL: Key (name)=(x) is wrong."},
		{traceback(2, "psycopg.errors.CheckViolation: negative\nDETAIL: Key (name)=(ann) is wrong.")},
		{"SMTP 550 not sent"}, {"SMTP 421 not sent"},
		{"send: 550 not sent"}, {"send: 421 not sent"},
		{"SMTPDataError: (550, b'no')"}, {"SMTPDataError: (421, b'no')"},
		{"Error 1062 (23000): order 17", "Error 1062 (23000): order 18"}, {"Error 1213 (40001): order 17"},
		{"OperationalError: (1062, 'no')"}, {"OperationalError: (1213, 'no')"},
		{"ORA-00001: no"}, {"ORA-00060: no"},
		{"KeyError: 4711", "KeyError: 4712"},
		{"open /in/ann.pdf: no such file", "open /in/Acme Corp (new).xlsx: no such file", "open /in/b/README: no such file", `open C:\in\bob: no such file`},
		{"open /in/ann.pdf: permission denied"},
		{"cannot parse müller.csv", "cannot parse in/bob_final.tar.gz", "cannot parse 'Q report.docx'", "cannot parse s3://in/eve"},
		{"no answer from a.example.com"}, {"no answer from b.example.com"},
	}
	wanted, id := map[string]bool{}, 0
	for _, reasons := range groups {
		var ids []string
		for _, reason := range reasons {
			s.fault(1, "c", `retries_exhausted: worker "w1" errored: `+reason)
			id++
			ids = append([]string{fmt.Sprint(id)}, ids...)
		}
		wanted[strings.Join(ids, " ")] = true
	}
	page := s.shows("/faulted", "read.py: exit status 1: ... KeyError: 'total'", "outer ... Caused by: java.io.IOException: disk",
		"the disk is full", "no route to host", "UniqueViolation: taken")
	for _, row := range groupLink.FindAllStringSubmatch(page.Body.String(), -1) {
		ids := listed(s.shows(html.UnescapeString(row[1])))
		if got := strings.Join(ids, " "); !wanted[got] || fmt.Sprint(len(ids)) != row[2] {
			t.Errorf("a row counts %s and lists the jobs %s", row[2], got)
		}
		delete(wanted, strings.Join(ids, " "))
	}
	if len(wanted) > 0 {
		t.Errorf("these have no row: %v", wanted)
	}
}

func TestTracebackIsShownWholeWithItsLines(t *testing.T) {
	s := newSite(t)
	reason := "policy: " + traceback(25, "KeyError: 'total'")
	s.fault(1, "c", reason)
	if page := html.UnescapeString(s.shows("/jobs/1").Body.String()); strings.Count(page, "<pre>"+reason+"</pre>") != 2 {
		t.Errorf("want it in the verdict and in the history: %s", page)
	}
	s.shows("/jobs", "KeyError: 'total'")
}

func TestOldFaultsNeedAttentionByCapability(t *testing.T) {
	s := newSite(t)
	s.fault(3, "read", "policy: no")
	s.fault(1, "send", "policy: no")
	s.exec(`update sluice.fault set at = now() - interval '2 hours'; update sluice.tally_change set at = now() - interval '2 hours'`)
	s.shows("/", "read : 3 jobs faulted, the latest 2 h", "send : 1 job faulted", "Faulted 4 and not replayed", "0 in the last 1h")
}
