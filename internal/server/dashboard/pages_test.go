package dashboard

import (
	"context"
	"errors"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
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
	s.shows("/activity", "None in this span", "None was open")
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
		{jobs.Request{Capability: "limited"}, []string{"room under a limit", "concurrency 1"}},
		{jobs.Request{Capability: "typo", OrderKey: "k"}, []string{"No live node accepts this work", "No node has declared a worker for this capability"}},
		{jobs.Request{Capability: "busy", OrderKey: "k"}, []string{"same order key", "Job 5 (typo) queued unserved"}},
		{jobs.Request{Capability: "busy", After: []int64{6}}, []string{"must succeed first", "Job 6 (busy) held order_key", "Job 5 (typo) queued unserved"}},
		{jobs.Request{Capability: "for-acme", Tenant: "globex"}, []string{"No live node accepts this work", "picky Live 1 acme No"}},
		{jobs.Request{Capability: "stopped"}, []string{"The capability is paused", "Resume stopped"}},
		{jobs.Request{Capability: "errs"}, []string{"ended in an error", "connection reset", "Due in 59 min"}},
		{jobs.Request{Capability: "busy", RunAt: time.Now().Add(49*time.Hour + 30*time.Minute)}, []string{"Its time has not come", "Due in 2 d 1 h"}},
	} {
		s.shows(jobPath(s.enqueue(c.request)), c.page...)
	}

	s.shows("/waiting", "typo default Unserved 1", "for-acme globex Unserved 1", "stopped default Paused 1", "limited default At its limit 1",
		"busy default Ready 1", "busy default In line 1", "busy default After parents 1", "busy default Not yet due 1", "errs default To be retried 1")
	s.shows("/", "typo : 1 job, waiting", "In progress 2", "Backlog 7", "Nodes 1", "busy 1 1 2 0 1", "errs 0 0 0 1 0", "Backing off errs : 1 job")
	s.shows("/workers", "a Live busy local all 0 1 1 1 1 none", "north Live 2", "limited 1 at once", "stopped Paused")
}

func TestBacklogTellsServedTenantsFromUnservedOnes(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.register('north', '1 hour', '[{"worker": "w", "capability": "c", "backend": "local", "tenants": ["acme"],
		"priority": 0, "concurrency": 1, "terms": {}}]', '[]', true, null, '{}', '[]')`)
	s.exec(`select sluice.enqueue('c', tenant => t) from unnest('{acme,acme,t1,t2,t3,t4,t5}'::text[]) t`)
	s.shows("/waiting", "c acme Ready 2", "c t1, t2, t3 and more Unserved 5")

	s.exec(`update sluice.process set renewed_at = now() - interval '2 hours'`)
	s.shows("/waiting", "Unserved 7")
	s.shows("/workers", "w Absent", "north Gone died")
}

func TestWorkersThatAreDownPausedOrLimitedAreShownAndSteered(t *testing.T) {
	s := newSite(t)
	var back atomic.Bool
	away := routing.Worker{Name: "away", Capabilities: []string{"send"}, Function: local.Func(func(context.Context, any) (outcome.Outcome, error) {
		if back.Load() {
			return outcome.Success{}, nil
		}
		return nil, outcome.Unavailable(errors.New(markup))
	})}
	capped := concludes("capped", "scan", 0, nil)
	capped.Concurrency, capped.Limit.Concurrency = 5, 1
	s.start(sluice.Config{Workers: []routing.Worker{away, capped, concludes("spare", "print", 0, nil)}})
	s.act("/workers/pause", url.Values{"name": {"spare"}}, "Paused worker “spare”.")
	s.exec(`select sluice.enqueue(c) from unnest('{print,scan,scan,send,send,send,send,send,send}'::text[]) c`)

	s.shows("/", "Worker down away went down", markup, "Worker paused print")
	s.shows("/workers", "away Down", "Probe now", "It went down", markup, "spare Paused", "Resume", "1 at once")
	s.shows("/waiting", "send default Worker down", "print default Worker paused 1", "scan default Worker at its limit 1")
	s.shows("/activity?capability=send", "away Open", markup)
	s.shows("/jobs/4", "Its worker is not answering", "away Down", "Probe now")
	s.shows("/jobs/1", "taken out of service", "spare Paused 1 all Yes Resume")

	s.act("/workers/probe", url.Values{"name": {"away"}}, "The next waiting job tries “away”.")
	back.Store(true)
	s.act("/workers/resume", url.Values{"name": {"spare"}}, "Resumed worker “spare”.")
	s.shows("/workers", "away Live", "spare Live")
	s.act("/workers/probe", url.Values{"name": {"away"}}, "nothing to probe")
	s.shows("/activity?worker=away", "away Closed again", markup)
}

func TestStalledNodeIsShownWithWhatItFailsAt(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.register('north', '1 hour', '[]', '[]', true, null, '{}', '[]')`)
	s.exec(`update sluice.process set stalled = array[$1], renewed_at = now() + '1 hour'`, markup)
	s.shows("/", "Stalled north is failing", markup)
	s.shows("/workers", "north Stalled", markup)
}

func TestStartDeadlineIsShownAndExplainsItsFault(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.submit('{"capability": "c", "start_by": "2090-01-02T03:04:05Z"}')`)
	s.shows("/jobs/1", "Start by 2090-01-02 03:04:05 UTC")
	s.fault(1, "c", "start_by: it had not started")
	s.shows("/faulted", "c Too late 1")
}

func TestTimelineFollowsAJobAcrossWorkersAndNodes(t *testing.T) {
	s := newSite(t)
	s.start(sluice.Config{Name: "north", Workers: []routing.Worker{concludes("quick", "read", 1, outcome.Decline("too long"))}})
	s.start(sluice.Config{Name: "south", Workers: []routing.Worker{concludes("careful", "read", 0, outcome.Succeed(4200))}})
	s.shows(jobPath(s.enqueue(jobs.Request{Capability: "read"})),
		"It ran, and succeeded", "quick on north declined", "careful on south succeeded", "declined 1 quick north too long", "Output Open 4200")
	s.shows("/", "Succeeded 1 last hour", "succeeded 1 faulted 0 cancelled 0", "declined 1 expired 0")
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
		{"/jobs?since=yesterday", nil, 400, "is not a time"},
		{"/jobs?since=1h&until=2h", nil, 400, "Swap them"},
		{"/jobs/cancel", url.Values{"id": {"9"}}, 404, "no such job"},
		{"/schedules/pause", url.Values{"name": {"x"}}, 404, "no such schedule"},
		{"/jobs?key=%00", nil, 400, "NUL"},
		{"/find?q=%ff", nil, 400, "not UTF-8"},
		{"/jobs?key=%zz", nil, 400, "not properly encoded"},
		{"/?span=1y", nil, 400, "Use 15m"},
		{"/schedules?cursor=x", nil, 400, "malformed cursor"},
		{"/schedules?state=x", nil, 400, "Use active"},
		{"/schedules/fire", url.Values{"name": {"x"}}, 404, "no such schedule"},
		{"/workers/probe", url.Values{"name": {"x"}}, 400, "there is no worker"},
		{"/capabilities/pause", url.Values{}, 400, "capability"},
		{"/faulted/replay", url.Values{"capability": {"c"}}, 400, "until"},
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
