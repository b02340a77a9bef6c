package dashboard

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/jobs"
)

var hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)

// formAfter returns the hidden fields of the first form that follows some text in a page.
func formAfter(page *httptest.ResponseRecorder, text string) url.Values {
	_, rest, _ := strings.Cut(page.Body.String(), text)
	form, _, _ := strings.Cut(rest, "</form>")
	values := url.Values{}
	for _, match := range hiddenField.FindAllStringSubmatch(form, -1) {
		values.Add(match[1], html.UnescapeString(match[2]))
	}
	return values
}

func TestActionsSayWhatTheyDid(t *testing.T) {
	s := newSite(t)
	s.fault(3, "c", "policy: no")
	s.act("/jobs/replay", url.Values{}, "No job was selected")
	s.act("/jobs/replay", url.Values{"id": {"1"}}, "Replayed job 1 .")
	s.act("/jobs/replay", url.Values{"id": {"1"}}, "Job 1 is queued, so there was nothing to replay.")
	s.act("/jobs/replay", url.Values{"id": {"1", "2", "2"}}, "Replayed 1 job. Left alone as no longer faulted or cancelled: 1.")
	s.act("/jobs/cancel", url.Values{"id": {"2"}}, "Cancelled job 2 .")
	s.act("/jobs/cancel", url.Values{"id": {"3"}}, "Job 3 is faulted, so there was nothing to cancel.")
	s.shows("/jobs", "3 faulted", "2 cancelled", "1 queued")

	s.exec(`select sluice.enqueue('c', run_at => now() + interval '1 day')`)
	s.shows("/jobs/4", "Run now")
	s.act("/jobs/run-now", url.Values{"id": {"4"}}, "Ended the delay of job 4 .")
	s.act("/jobs/run-now", url.Values{"id": {"4"}}, "has no delay to end")

	s.act("/capabilities/pause", url.Values{"name": {"c"}}, "Paused “c”.")
	s.shows("/workers", "c Paused")
	s.act("/capabilities/resume", url.Values{"name": {"c"}}, "Resumed “c”.")
	s.act("/capabilities/resume", url.Values{"name": {"c"}}, "“c” was not paused.")
}

func TestFormThatIsSentTwiceActsOnceOnAnyNode(t *testing.T) {
	s := newSite(t)
	other := siteOn(t, s.pool)
	s.fault(1, "c", "policy: no")
	replay := formAfter(s.shows("/jobs/1"), `data-key="replay"`)
	replay.Set("id", "1")
	s.act("/jobs/replay", replay, "Replayed job 1 .")
	s.exec(`select sluice.finish('{1}', 'faulted', 'policy: again')`)
	other.act("/jobs/replay", replay, "Replayed job 1 . The form was sent twice, and acted on once.")
	if n := s.count(`select count(*) from sluice.events where type = 'replayed'`); n != 1 {
		t.Errorf("it was replayed %d times", n)
	}

	s.exec(`select sluice.schedule('nightly', 'c', every => '1 day')`)
	fire := formAfter(s.shows("/schedules"), `/schedules/fire`)
	var clicks sync.WaitGroup
	for _, node := range []*site{s, other, s, other} {
		clicks.Go(func() {
			if w := node.do("/schedules/fire", fire); !strings.Contains(cookieOf(w), "as+job+2.") {
				t.Errorf("a click is told %d %s", w.Code, cookieOf(w))
			}
		})
	}
	clicks.Wait()
	s.act("/schedules/fire", formAfter(s.shows("/schedules"), `/schedules/fire`), "as job 3 .")
}

func TestReplayOfAnOrphanPointsToItsParentAndACancelWarnsOfIt(t *testing.T) {
	s := newSite(t)
	s.start(nodeWith(concludes("w", "other", 0, nil)))
	s.enqueue(jobs.Request{Capability: "parent"})
	s.exec(`select sluice.enqueue('child', after => '{1}') from generate_series(1, 3)`)
	s.shows("/jobs/1", "To cancel it faults 3 dependent jobs.")
	s.act("/jobs/cancel", url.Values{"id": {"1"}}, "That faults 3 dependent jobs.")
	s.shows("/faulted", "child Dependency 3", "See parent 1")
	s.shows("/jobs/2", "Replay job 1, which it waits for")

	s.act("/jobs/replay", url.Values{"id": {"2", "3", "4"}, "back": {"/faulted"}}, "Replayed 0 jobs. 3 jobs would only fault again, for want of a parent: replay job 1 first")
	if n := s.count(`select count(*) from sluice.events where type = 'replayed'`); n != 0 {
		t.Errorf("%d were replayed", n)
	}
	s.act("/jobs/replay", url.Values{"id": {"4", "3", "2", "1"}}, "Replayed 4 jobs.")
}

func TestActionGivesWayToAnOpenTransactionAndSaysSoInPlace(t *testing.T) {
	s := newSite(t)
	s.fault(3, "c", "policy: no")
	s.exec(`select sluice.enqueue('c'), sluice.schedule('nightly', 'c', every => '1 day')`)
	tx, err := s.pool.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback(t.Context())
	if _, err := tx.Exec(t.Context(), `select sluice.replay(2), sluice.cancel(4), sluice.pause('c'), sluice.pause_schedule('nightly')`); err != nil {
		t.Fatal(err)
	}

	var clicks sync.WaitGroup
	for path, name := range map[string]string{"/jobs/cancel": "", "/capabilities/pause": "c", "/schedules/pause": "nightly", "/schedules/fire": "nightly"} {
		clicks.Go(func() {
			w := s.do(path, url.Values{"id": {"4"}, "name": {name}, "back": {"/waiting"}})
			page := s.do(w.Header().Get("Location"), nil, "Cookie", cookieOf(w)).Body.String()
			if w.Code != http.StatusSeeOther || !strings.Contains(page, `"notice bad">Nothing was changed, since another transaction holds`) {
				t.Errorf("%s: %d %s", path, w.Code, cookieOf(w))
			}
		})
	}
	clicks.Wait()
	s.act("/faulted/replay", formAfter(s.shows("/faulted", "c Policy 3"), "/faulted/replay"), "Replayed 2 jobs. Another transaction holds 1 job")
}

func TestReplayAllTakesOnlyTheJobsThatItsRowCounted(t *testing.T) {
	s := newSite(t)
	const errored = `retries_exhausted: worker "w" errored: `
	ofAcme := func(n int) {
		s.exec(`select sluice.finish(array(select sluice.enqueue('c', tenant => 'acme') from generate_series(1, $1::int)), 'faulted', $2)`,
			n, errored+"HTTP 503 Service Unavailable")
	}
	s.fault(10, "c", errored+"HTTP 503 Service Unavailable")
	ofAcme(2*replayPage + 40)
	s.fault(2, "c", errored+"HTTP 429 Too Many Requests")
	s.fault(3, "other", errored+"HTTP 503 Service Unavailable")
	s.shows("/faulted", "c Retries exhausted 250", "c Retries exhausted 2 ")
	form := formAfter(s.shows("/faulted?tenant=acme", "c Retries exhausted 240"), "/faulted/replay")
	form.Del("once")
	ofAcme(1)

	// How many jobs one request has time for depends on the machine.
	queued := 0
	for more := true; more; {
		text := s.act("/faulted/replay", form, "Replayed ")
		before := queued
		queued, more = s.count(`select count(*) from sluice.jobs where state = 'queued'`), strings.Contains(text, "Replay again")
		if notice := fmt.Sprintf("Replayed %d jobs", queued-before); !strings.Contains(text, notice) {
			t.Fatalf("want the notice %q in: %s", notice, text)
		}
	}
	if right := s.count(`select count(*) from sluice.jobs where state = 'queued' and id between 11 and 250`); queued != 240 || right != 240 {
		t.Errorf("%d jobs are queued, %d of them from the row; want 240", queued, right)
	}
}
