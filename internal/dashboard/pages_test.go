package dashboard

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestEmptyDatabaseSaysWhatToDoNext(t *testing.T) {
	s := newSite(t)
	s.shows("/", "No node is alive", "No job is unfinished", "None in this span", "Sluice v1.2.3")
	s.shows("/jobs", "No job matches")
	s.shows("/waiting", "Nothing is waiting")
	s.shows("/faulted", "No job is faulted")
	s.shows("/schedules", "No schedule matches")
	s.shows("/workers", "No node has declared a worker", "No node is registered")
}

func TestEveryWaitIsExplainedOnTheJobAndInTheBacklog(t *testing.T) {
	s := newSite(t)
	picky := concludes("picky", "for-acme", 0, nil)
	picky.Tenants = []string{"acme"}
	flaky := routing.Worker{Name: "flaky", Capabilities: []string{"errs"}, Retry: outcome.Retry{Delay: time.Hour, MaxDelay: time.Hour, Backoff: outcome.Fixed},
		Function: local.Func(func(context.Context, any) (outcome.Outcome, error) { return nil, errors.New("connection reset") })}
	s.start(sluice.Config{
		Name:         "north",
		Workers:      []routing.Worker{concludes("a", "busy", 0, nil), concludes("b", "limited", 0, nil), concludes("c", "stopped", 0, nil), picky, flaky},
		Capabilities: []sluice.Capability{{Name: "limited", Limit: &flow.Limit{Concurrency: 1}}},
	})
	s.exec(`select sluice.pause('stopped')`)

	for _, c := range []struct {
		request jobs.Request
		page    []string
	}{
		{jobs.Request{Capability: "busy"}, []string{"A worker is running it now"}},
		{jobs.Request{Capability: "busy"}, []string{"waits for a free slot", "1 ready and 1 in progress"}},
		{jobs.Request{Capability: "limited"}, []string{"A worker is running it now"}},
		{jobs.Request{Capability: "limited"}, []string{"room under the capability's limit", "concurrency 1"}},
		{jobs.Request{Capability: "typo", OrderKey: "k"}, []string{"No live node accepts this work", "No node has declared a worker for this capability"}},
		{jobs.Request{Capability: "busy", OrderKey: "k"}, []string{"same order key", "Job 5 (typo) queued unserved"}},
		{jobs.Request{Capability: "busy", After: []int64{6}}, []string{"must succeed first", "Job 6 (busy) held order_key", "Job 5 (typo) queued unserved"}},
		{jobs.Request{Capability: "for-acme", Tenant: "globex"}, []string{"No live node accepts this work", "No , only for acme"}},
		{jobs.Request{Capability: "stopped"}, []string{"The capability is paused", "Resume stopped"}},
		{jobs.Request{Capability: "errs"}, []string{"ended in an error", "connection reset", "Due in 59 min"}},
		{jobs.Request{Capability: "busy", RunAt: time.Now().Add(49*time.Hour + 30*time.Minute)}, []string{"Its time has not come", "Due in 2 d 1 h"}},
	} {
		s.shows(jobPath(s.enqueue(c.request)), c.page...)
	}

	s.shows("/waiting", "typo default Unserved 1", "for-acme globex Unserved 1", "stopped default Paused 1", "limited default At its limit 1",
		"busy default Ready 1", "busy default In line 1", "busy default After parents 1", "busy default Not yet due 1", "errs default To be retried 1")
	s.shows("/", "typo : 1 job, waiting", "In progress 2", "Backlog 7", "Nodes 1", "busy 1 1 2 1", "errs 0 0 0 1")
	s.shows("/workers", "a Live busy local all 0 1 1 1", "north Live 2", "limited 1 at once", "stopped Paused")
}

func TestBacklogTellsServedTenantsFromUnservedOnes(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.register('north', '1 hour', '[{"worker": "w", "capability": "c", "backend": "local", "tenants": ["acme"],
		"priority": 0, "concurrency": 1, "terms": {}}]', '[]', true)`)
	s.exec(`select sluice.enqueue('c', tenant => t) from unnest('{acme,acme,t1,t2,t3,t4,t5}'::text[]) t`)
	s.shows("/waiting", "c acme Ready 2", "c t1, t2, t3 and more Unserved 5")

	s.exec(`update sluice.process set renewed_at = now() - interval '2 hours'`)
	s.shows("/waiting", "Unserved 7")
	s.shows("/workers", "w Absent", "north Silent")
}

func TestTimelineFollowsAJobAcrossWorkersAndNodes(t *testing.T) {
	s := newSite(t)
	s.start(sluice.Config{Name: "north", Workers: []routing.Worker{concludes("quick", "read", 1, outcome.Decline("too long"))}})
	s.start(sluice.Config{Name: "south", Workers: []routing.Worker{concludes("careful", "read", 0, outcome.Succeed(4200))}})
	s.shows(jobPath(s.enqueue(jobs.Request{Capability: "read"})),
		"It ran, and succeeded", "quick on north declined", "careful on south succeeded", "declined 1 quick north too long", "Output 4200")
	s.shows("/", "Succeeded 1 last hour", "succeeded 1 faulted 0 cancelled 0", "declined 1 expired 0")
}

func TestChartsCountOnlyTheirSpan(t *testing.T) {
	s := newSite(t)
	s.fault(5, "c", "policy: no")
	s.exec(`update sluice.job set finished_at = now() - ('{1 min,30 min,5 hours,3 days,8 days}'::interval[])[id]`)
	s.exec(`insert into sluice.event (job_id, at, type) select id, finished_at, 'expired' from sluice.job`)
	for i, span := range spans {
		s.shows("/?span="+span.Name, fmt.Sprintf("succeeded 0 faulted %d cancelled", i+1), fmt.Sprintf("declined 0 expired %d errored", i+1))
	}
}

func TestSearchMatchesEachField(t *testing.T) {
	s := newSite(t)
	s.enqueue(jobs.Request{Capability: "a", Key: "INV-1"})
	s.enqueue(jobs.Request{Capability: "b", GroupKey: "INV-1", Tenant: "acme"})
	s.enqueue(jobs.Request{Capability: "b", OrderKey: "INV-1"})
	s.fault(1, "a", "policy: no")
	s.exec(`update sluice.job set worker = 'w', schedule = 'nightly' where id = 4`)
	for query, want := range map[string]string{
		"": "4 3 2 1", "key=+INV-1+": "3 2 1", "key=INV-%25": "", "group=INV-1": "2", "capability=a": "4 1", "tenant=acme": "2", "worker=w": "4",
		"schedule=nightly": "4", "state=Faulted": "4", "state=unfinished": "3 2 1", "state=held": "3", "state=queued&capability=b": "2", "before=3": "2 1",
	} {
		if got := strings.Join(listed(s.shows("/jobs?"+query)), " "); got != want {
			t.Errorf("%s lists %q, want %q", query, got, want)
		}
	}
}

var nextLink = regexp.MustCompile(`rel="next" href="([^"]*)"`)

func TestPagesListEachMatchOnce(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.enqueue('c' || n % 2), sluice.schedule('s' || n, 'c' || n % 2, every => '1 day') from generate_series(1, 220) n`)
	row := regexp.MustCompile(`<tr data-key="[^"]*"`)
	for _, first := range []string{"/jobs?capability=c1", "/schedules?capability=c1"} {
		var rows []string
		for next := []string{"", first}; next != nil; {
			page := s.shows(html.UnescapeString(next[1])).Body.String()
			rows, next = append(rows, row.FindAllString(page, -1)...), nextLink.FindStringSubmatch(page)
		}
		slices.Sort(rows)
		if all, distinct := len(rows), len(slices.Compact(rows)); all != 110 || distinct != 110 {
			t.Errorf("%s leads to %d rows, %d of them distinct; want 110", first, all, distinct)
		}
	}
}

func TestFindTakesAnIDThenAScheduleThenAKey(t *testing.T) {
	s := newSite(t)
	s.enqueue(jobs.Request{Capability: "c"})
	s.exec(`select sluice.schedule('nightly', 'c', every => '1 day')`)
	for text, want := range map[string]string{
		"1": "/jobs/1", " #1 ": "/jobs/1", "nightly": "/schedules?name=nightly", "77": "/jobs?key=77", "a&b": "/jobs?key=a%26b",
	} {
		if got := s.do(link("/find", "q", text), nil).Header().Get("Location"); got != want {
			t.Errorf("%q leads to %q, want %q", text, got, want)
		}
	}
}

func TestReplayAllTakesOnlyTheJobsThatThePageCounted(t *testing.T) {
	s := newSite(t)
	s.fault(450, "c", "policy: no")
	s.fault(2, "c", "crash_loop: died")
	s.fault(3, "other", "policy: no")
	page := s.shows("/faulted", "c Policy 450", "c Crash loop 2", "other Policy 3").Body.String()
	until := regexp.MustCompile(`value="policy"><input type="hidden" name="until" value="([^"]*)"`).FindStringSubmatch(page)[1]
	s.fault(1, "c", "policy: since the page was read")

	// How many jobs one request has time for depends on the machine.
	queued := 0
	for more := true; more; {
		text := s.act("/faulted/replay", url.Values{"capability": {"c"}, "cause": {"policy"}, "until": {until}}, "Replayed ")
		before := queued
		queued, more = s.count(`select count(*) from sluice.jobs where state = 'queued' and id <= 450`), strings.Contains(text, "Replay again")
		if notice := fmt.Sprintf("Replayed %d jobs", queued-before); !strings.Contains(text, notice) {
			t.Fatalf("want the notice %q in: %s", notice, text)
		}
	}
	if queued != 450 {
		t.Errorf("%d jobs are queued, want 450", queued)
	}
	s.shows("/faulted", "c Policy 1 ", "c Crash loop 2", "other Policy 3")
}

func TestActionsSayWhatTheyDid(t *testing.T) {
	s := newSite(t)
	s.fault(3, "c", "policy: no")
	s.act("/jobs/replay", url.Values{}, "No job was selected")
	s.act("/jobs/replay", url.Values{"id": {"1"}}, "Replayed job 1.")
	s.act("/jobs/replay", url.Values{"id": {"1", "2"}}, "Replayed 1 job. Left alone as no longer faulted: 1.")
	s.act("/jobs/cancel", url.Values{"id": {"2"}}, "Cancelled job 2.")
	s.act("/jobs/cancel", url.Values{"id": {"3"}}, "Job 3 had ended already.")
	s.shows("/jobs", "3 faulted", "2 cancelled", "1 queued")

	s.act("/capabilities/pause", url.Values{"name": {"c"}}, "Paused “c”.")
	s.shows("/workers", "c Paused")
	s.act("/capabilities/resume", url.Values{"name": {"c"}}, "Resumed “c”.")
	s.act("/capabilities/resume", url.Values{"name": {"c"}}, "“c” was not paused.")
}

func TestSchedulesShowTheirComingTimesAndObey(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.schedule('close', 'c', tenant => 'acme', cron => '0 30 2 1 1,7 ? 2090-2099', zone => 'Europe/Berlin')`)
	s.shows("/schedules", "1 Jan 2090, 02:30:00 CET", "1 Jul 2090, 02:30:00 CEST", "1 Jan 2091, 02:30:00 CET")

	form := url.Values{"tenant": {"acme"}, "name": {"close"}}
	s.act("/schedules/pause", form, "Paused schedule “close”.")
	s.shows("/schedules?state=paused", "close c · acme paused")
	s.act("/schedules/resume", form, "Resumed schedule “close”.")
	s.act("/schedules/fire", form, "Fired “close” as job 1.")
	s.shows("/jobs/1", "Schedule close")

	s.exec(`update sluice.timetable set next_fire_at = now() - interval '1 hour'`)
	s.shows("/", "close is over a minute late")
	s.shows("/schedules", "active Late")
}

func TestBadRequestIsRefusedWithItsCause(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		path   string
		form   url.Values
		status int
		says   string
	}{
		{"/nowhere", nil, 404, "no page"},
		{"/jobs/9", nil, 404, "no such job"},
		{"/jobs/99999999999999999999", nil, 400, "not a job's id"},
		{"/jobs?before=x", nil, 400, "not a job's id"},
		{"/jobs?state=done", nil, 400, "Use one of"},
		{"/jobs?key=%00", nil, 400, "NUL"},
		{"/find?q=%ff", nil, 400, "not UTF-8"},
		{"/jobs?key=%zz", nil, 400, "not properly encoded"},
		{"/?span=1y", nil, 400, "Use 15m"},
		{"/schedules?cursor=x", nil, 400, "malformed cursor"},
		{"/schedules?state=x", nil, 400, "Use active"},
		{"/schedules/fire", url.Values{"name": {"x"}}, 404, "no such schedule"},
		{"/capabilities/pause", url.Values{}, 400, "capability"},
		{"/faulted/replay", url.Values{}, 400, "until"},
		{"/jobs/replay", url.Values{"id": {strings.Repeat("1", maxFormBytes)}}, 413, "64 KiB"},
	} {
		if w := s.do(c.path, c.form); w.Code != c.status || !strings.Contains(words(w), c.says) {
			t.Errorf("%s: want %d and %q, got %d %s", c.path, c.status, c.says, w.Code, words(w))
		}
	}
}

func TestLostDatabaseIsNamedAndNeverShownAsEmpty(t *testing.T) {
	s := newSite(t)
	s.pool.Close()
	for _, section := range sections {
		if w := s.do(section.Path, nil); w.Code != http.StatusServiceUnavailable || !strings.Contains(words(w), "database gave no answer") {
			t.Errorf("%s: %d %s", section.Path, w.Code, words(w))
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	s := newSite(t)
	for _, path := range s.fillWithMarkup() {
		w := s.shows(path, markup)
		if strings.Contains(w.Body.String(), "<img src=x") {
			t.Errorf("%s has users' markup", path)
		}
		if policy := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
}

func TestLargeInputIsCutAndSaysSo(t *testing.T) {
	s := newSite(t)
	w := s.shows(jobPath(s.enqueue(jobs.Request{Capability: "c", Input: strings.Repeat("é", 400_000)})), "Cut short", "800,002 bytes")
	if w.Body.Len() > 2*maxShownJSON {
		t.Errorf("the page has %d bytes", w.Body.Len())
	}
}
