package dashboard

import (
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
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

func TestEveryActionIsRecordedUnderItsCaller(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.enqueue('c', run_at => now() + interval '1 day'), sluice.schedule('x', 'c', every => '1 day');
		insert into sluice.offer (worker, capability, backend, tenants, priority) values ('x', 'other', 'local', '{}', 1);
		insert into sluice.health (worker, waits_until) values ('x', now() + interval '1 hour')`)
	s.fault(1, "c", "policy: no")
	form := formAfter(s.shows("/faulted", "Replay"), `/faulted/replay"`)
	form.Del("once")
	form.Set("id", "1")
	form.Set("name", "x")
	form.Set("key", "k")
	form.Set("concurrency", "1")
	form.Set("for", "1h")
	form.Set("tenant", "default")
	form.Set("shown", "2999-01-01T00:00:00Z")
	form.Set("again", "default")
	paths := strings.Fields(`/faulted/replay /jobs/run-now /jobs/signal /jobs/cancel /jobs/replay /jobs/replay-found /capabilities/pause /capabilities/resume
		/workers/pause /workers/resume /workers/probe /schedules/pause /schedules/resume /schedules/fire /schedules/backfill /schedules/dismiss /schedules/replay
		/limits/set /limits/pause /limits/resume /limits/remove /tenants/erase`)
	const gap = `insert into sluice.gap (schedule_id, since, until, step, slots, cause) select id, '2020-01-01Z', '2020-01-01Z', '1 s', 1, 'down' from sluice.timetable`
	before := map[string]string{
		"/schedules/backfill": gap, "/schedules/dismiss": gap,
		"/schedules/replay": `select sluice.finish(array(select max(id) from sluice.job where schedule = 'x'), 'faulted', 'no')`,
	}
	for i, path := range paths {
		if sql := before[path]; sql != "" {
			s.exec(sql)
			form.Set("since", "2020-01-01T00:00:00Z")
			form.Set("until", "2020-01-01T00:00:00Z")
		}
		form := maps.Clone(form)
		if path == "/jobs/replay-found" {
			s.fault(1, "c", "policy: no")
			form.Del("key")
			form.Del("until")
		}
		w := s.do(path, form)
		if got := s.count(`select count(*) from sluice.audit where actor = 'localhost'`); got != i+1 {
			t.Fatalf("%d acts are recorded after %s, which answered %d %s", got, path, w.Code, cookieOf(w))
		}
	}
	source, err := os.ReadFile("dashboard.go")
	if err != nil {
		t.Fatal(err)
	}
	if routes := regexp.MustCompile(`"POST /\S+", d\.act\(`).FindAll(source, -1); len(routes) != len(paths) {
		t.Errorf("have each action record its act, and add it to this test: %s", routes)
	}
}
