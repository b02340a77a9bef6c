package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
)

func TestAJobsPageShowsItsProgressStepsAndChildrenAndSendsASignal(t *testing.T) {
	s := newSite(t)
	const review = jobs.Kind[struct{}, string]("review")
	s.start(nodeWith(review.Worker(func(ctx context.Context, _ struct{}) (string, error) {
		job.Progress(ctx, 25, 100)
		if _, err := job.Step(ctx, "fetch", func(context.Context) (string, error) { return markup, nil }); err != nil {
			return "", err
		}
		if err := job.Spawn(ctx, "parts", []jobs.Request{{Capability: "part"}, {Capability: "part"}}); err != nil {
			return "", err
		}
		return job.WaitFor[string](ctx, "100% sure", 0)
	})))
	s.enqueue(review.Request(struct{}{}))
	page := s.shows("/jobs/1", "It waits for a named signal", "25 of 100 (25%)", "fetch done", "parts spawned 1 2 queued", `waits for the signal "100% sure"`)
	for _, want := range []string{`<progress value="0.250"`, `href="/jobs/3"`, `value="100% sure"`} {
		if !strings.Contains(page.Body.String(), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	// Run now ends no wait for a signal.
	for _, unwanted := range []string{"<img src=x", "Run now"} {
		if strings.Contains(page.Body.String(), unwanted) {
			t.Errorf("the page has %s", unwanted)
		}
	}
	s.shows("/waiting", "Awaits a signal 1 –")
	s.shows("/", "Awaits a signal")
	s.shows("/jobs/2", "Child of job 1")

	form := func(name, payload string) url.Values {
		return url.Values{"id": {"1"}, "name": {name}, "payload": {payload}, "back": {"/jobs/1"}}
	}
	s.act("/jobs/signal", form("100% sure", "{"), "The payload is not JSON")
	if w := s.do("/jobs/signal", url.Values{"id": {"1"}}); w.Code != http.StatusBadRequest {
		t.Errorf("a signal with no name: %d %s", w.Code, words(w))
	}
	other := form("other", "")
	other.Set("once", "x")
	s.act("/jobs/signal", other, "Sent job 1 the signal “other”.")
	s.act("/jobs/signal", other, "acted on once")
	s.act("/jobs/signal", form("100% sure", `"yes"`), "Sent job 1 the signal “100% sure”.")
	s.shows("/jobs/1", "It ran, and succeeded", "not taken", "and taken", `Output Open "yes"`)
	s.act("/jobs/signal", form("late", ""), "Job 1 is succeeded, so it takes no signal.")
	if n := s.count(`select count(*) from sluice.signals`); n != 2 {
		t.Errorf("%d signals were sent, want 2", n)
	}
}

func TestWhatAJobsPageCutsCanBeOpened(t *testing.T) {
	s := newSite(t)
	const long = jobs.Kind[string, string]("long")
	text := strings.Repeat("word ", maxShownJSON/4) + markup[:10] + " the end"
	s.start(nodeWith(long.Worker(func(ctx context.Context, in string) (string, error) {
		if _, err := job.Step(ctx, "fetch", func(context.Context) (string, error) { return in, nil }); err != nil {
			return "", err
		}
		if _, err := job.WaitFor[string](ctx, "go", 0); err != nil {
			return "", err
		}
		return job.Step(ctx, "charge", func(context.Context) (string, error) { return "", errors.New("the card has expired") })
	})))
	s.enqueue(long.Request(text))
	s.exec(`select sluice.signal(1, 'go', to_jsonb($1::text))`, text)
	page := s.shows("/jobs/1", "What came next errored", `step "charge" failed: the card has expired`).Body.String()
	for _, path := range []string{"/jobs/1/input", "/jobs/1/step-1", "/jobs/1/signal-1"} {
		if s.shows(path, text); !strings.Contains(page, `href="`+path+`"`) {
			t.Errorf("the page has no link to %s", path)
		}
	}
	for _, path := range []string{"/jobs/1/output", "/jobs/1/step-9", "/jobs/1/step-x", "/jobs/1/other", "/jobs/2/input"} {
		if w := s.do(path, nil); w.Code != http.StatusNotFound {
			t.Errorf("%s answers %d", path, w.Code)
		}
	}
}
