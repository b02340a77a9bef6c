package dashboard

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/auth"
)

func TestActsShowWithTheirCallerOnTheJobsPageAndInTheAudit(t *testing.T) {
	s := newSite(t)
	s.Handler = New(Config{Pool: s.pool, Logger: silent, Access: auth.New(nil, func(*http.Request) auth.Caller {
		return auth.Caller{Name: "<b>Ada</b>", Scopes: []auth.Scope{auth.Admin}}
	})})
	s.shows("/audit", "No act matches")
	s.exec(`select sluice.enqueue('c', run_at => now() + interval '1 day')`)
	s.act("/jobs/run-now", url.Values{"id": {"1"}}, "Ended the delay")
	s.act("/jobs/cancel", url.Values{"id": {"1"}}, "Cancelled job 1")
	s.act("/jobs/replay", url.Values{"id": {"1"}}, "Replayed job 1")
	s.act("/capabilities/pause", url.Values{"name": {"c"}}, "Paused")
	s.shows("/jobs/1", "cancelled by <b>Ada</b>", "replayed by <b>Ada</b>", "run_now by <b>Ada</b>")
	s.shows("/audit", "<b>Ada</b> as the role", "pause capability c", "cancel job 1 default")
	if text := words(s.shows("/audit?job=1", "replay job 1")); strings.Contains(text, "pause capability") {
		t.Errorf("another subject's act is among the job's: %s", text)
	}

	s.exec(`select sluice.pause('other ' || i) from generate_series(1, $1::int) i`, pageSize)
	if first := s.shows("/audit", "Older"); !strings.Contains(first.Body.String(), `href="/audit?before=5"`) || strings.Contains(words(first), "job 1") {
		t.Errorf("the first page: %s", first.Body)
	}
	s.shows("/audit?before=5", "run_now job 1", "Newest")
	if w := s.do("/audit?before=x", nil); w.Code != http.StatusBadRequest {
		t.Errorf("a bad cursor gets %d", w.Code)
	}
}
