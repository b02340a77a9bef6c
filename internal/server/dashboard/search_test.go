package dashboard

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/jobs"
)

func TestSearchMatchesEachField(t *testing.T) {
	s := newSite(t)
	s.enqueue(jobs.Request{Capability: "a", Key: "INV-1"})
	s.enqueue(jobs.Request{Capability: "b", GroupKey: "INV-1", Tenant: "acme", Input: map[string]string{"to": `Ann "100%" O\Neil`}})
	s.enqueue(jobs.Request{Capability: "b", OrderKey: "INV-1"})
	s.fault(1, "a", "policy: no Total")
	s.exec(`update sluice.job set worker = 'w', schedule = 'nightly', created_at = '2020-01-31 09:30Z' where id = 4`)
	s.exec(`update sluice.job set attempts = 1 where id = 1; insert into sluice.event (job_id, type, reason) values (1, 'errored', 'connection reset')`)
	s.exec(`update sluice.job set tags = '{"customer": "c:17"}', input = '{"name": "Müller", "invoice": 4711}' where id = 3`)
	for query, want := range map[string]string{
		"tag=customer:c:17": "3", "tag=customer:c": "", "text=MÜLLER": "3", "text=" + url.QueryEscape(`"invoice":4711`): "3",
		"tenant=Acme": "2", "text=Acme": "2", "tenant=Acm": "", "capability=B": "3 2", "since=2020-01-31&until=2020-01-31": "4",
		"": "4 3 2 1", "key=+INV-1+": "3 2 1", "key=INV-%25": "", "group=INV-1": "2", "capability=a": "4 1", "tenant=acme": "2", "worker=w": "4",
		"schedule=nightly": "4", "state=Faulted": "4", "state=unfinished": "3 2 1", "state=held": "3", "state=queued&capability=b": "2", "before=3": "2 1",
		"text=nv-": "3 2 1", "text=ann": "2", "text=" + url.QueryEscape(`"100%" o\n`): "2", "text=a_n": "", "text=total": "4", "text=RESET": "1", "text=acme": "2",
		"since=2h": "3 2 1", "since=2020-01-31+09:00&until=2020-01-31+10:00": "4", "until=2020-01-31T10:00%2B01:00": "", "ended_since=1h": "4",
	} {
		if got := strings.Join(listed(s.shows("/jobs?"+query)), " "); got != want {
			t.Errorf("%s lists %q, want %q", query, got, want)
		}
	}
}

func TestSearchReadsABoundedStretchAtATimeAndMissesNoJobAtTheSeams(t *testing.T) {
	s := newSite(t)
	const all = firstStretch + 300
	s.exec(`insert into sluice.job (created_at, run_at, due_at, finished_at, priority, has_parents, state, ended_as, capability, tenant, input)
		select now(), now(), now(), now(), 2, false, 'cancelled', 'cancelled', 'c', 'default', to_jsonb(case when n in (1, 300, 301, $1) then 'needle' else 'hay' end)
		from generate_series(1, $1::int) n`, all)
	tx, err := s.pool.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback(t.Context())
	var needle search
	needle.Text = "needle"
	if first, more, err := readStretch(t.Context(), tx, needle, results{}); err != nil || !more || len(first.Jobs) != 2 || first.Reached != 301 {
		t.Errorf("the first stretch gives %+v, more %v: %v", first, more, err)
	}
	if got, want := strings.Join(listed(s.shows("/jobs?text=needle")), " "), fmt.Sprint(all, " 301 300 1"); got != want {
		t.Errorf("it lists %s, want %s", got, want)
	}
}

func TestFindOpensWhatATextNamesAndOffersEachReading(t *testing.T) {
	s := newSite(t)
	s.enqueue(jobs.Request{Capability: "c"})
	s.enqueue(jobs.Request{Capability: "c"})
	s.enqueue(jobs.Request{Capability: "c", Key: "2"})
	s.exec(`select sluice.schedule('billing-run', 'c', tenant => 'acme', every => '1 day')`)
	for text, want := range map[string]string{
		"1": "/jobs/1?found=1", "2": "/jobs?text=2", " #2 ": "/jobs/2", "77": "/jobs?text=77", "a&b": "/jobs?text=a%26b",
		"Billing-Run": "/schedules?name=Billing-Run", "billing": "/jobs?text=billing",
	} {
		if got := s.do(link("/find", "q", text), nil).Header().Get("Location"); got != want {
			t.Errorf("%q leads to %q, want %q", text, got, want)
		}
	}
	s.shows("/jobs/1?found=1", "Search keys, inputs and errors for “1” instead")
	s.shows("/jobs?text=2", "has this id. Open job 2", "has this key. Open job 3")
	s.shows("/jobs?text=billing", "Schedule billing-run of acme")
}

var countLink = regexp.MustCompile(`<a href="(/jobs\?[^"]*)">(\d+)</a>`)

func TestEachCountOfWaitingJobsLinksToExactlyThose(t *testing.T) {
	s := newSite(t)
	s.serve("c")
	s.exec(`select sluice.enqueue('c', order_key => 'k') from generate_series(1, 3)`)
	s.exec(`select sluice.enqueue('c'), sluice.enqueue('c', run_at => now() + interval '1 hour')`)
	s.exec(`select sluice.enqueue('c', after => '{1}', run_at => now() + n / 3 * interval '1 hour') from generate_series(1, 3) n`)
	links := countLink.FindAllStringSubmatch(s.shows("/waiting", "After parents 2", "After parents 1").Body.String(), -1)
	if len(links) < 5 {
		t.Errorf("there are only these counts: %v", links)
	}
	for _, l := range links {
		if got := listed(s.shows(html.UnescapeString(l[1]))); fmt.Sprint(len(got)) != l[2] {
			t.Errorf("the count %s leads to %s, which lists %v", l[2], l[1], got)
		}
	}
}

// replayFound sends a page's form that replays what was found.
func (s *site) replayFound(page *httptest.ResponseRecorder, notice string) {
	s.t.Helper()
	action := regexp.MustCompile(`action="(/jobs/replay-found[^"]*)"`).FindStringSubmatch(page.Body.String())
	if action == nil {
		s.t.Fatalf("there is no such form in: %s", words(page))
	}
	s.act(html.UnescapeString(action[1]), formAfter(page, `data-key="replay found"`), notice)
}

func TestASearchsFaultedJobsAreReplayedOnAllPagesAndNoOthers(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.finish(array[sluice.enqueue('c')], 'faulted', format('policy: cannot parse scan-%s.pdf', translate(n::text, '0123456789', 'abcdefghij')))
		from generate_series(1, 260) n`)
	s.fault(1, "c", "policy: the disk is full")
	s.exec(`select sluice.cancel(sluice.enqueue('c', key => 'cannot parse'))`)
	s.shows("/faulted", "c Policy 260")
	page := s.shows("/jobs?text=CANNOT+parse", "Replay all faulted")
	s.fault(1, "c", "policy: cannot parse later.pdf")
	s.replayFound(page, "Replayed 260 jobs.")
	if n := s.count(`select count(*) from sluice.jobs where finished_at is not null`); n != 3 {
		t.Errorf("%d jobs were left, want 3", n)
	}
	if w := s.do("/jobs/replay-found", url.Values{"shown": {"2999-01-01T00:00:00Z"}}); w.Code != http.StatusBadRequest {
		t.Errorf("a search for everything: %d %s", w.Code, words(w))
	}
}
