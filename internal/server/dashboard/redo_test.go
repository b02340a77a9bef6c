package dashboard

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestAJobsPageSaysWhatAReplayRedoesAndAsks(t *testing.T) {
	s := newSite(t)
	done := func(context.Context) (bool, error) { return true, nil }
	s.start(nodeWith(routing.Worker{
		Name: "w", Capabilities: []string{"order"},
		Function: local.Func(func(ctx context.Context, _ struct{}) (outcome.Outcome, error) {
			_, reserveErr := job.Step(ctx, "reserve", done)
			_, shipErr := job.Step(ctx, "ship <b>&", done)
			return outcome.Fail("no mail"), errors.Join(reserveErr, shipErr)
		}),
	}))
	s.enqueue(jobs.Request{Capability: "order"})
	page := s.shows("/jobs/1", "What a replay does", `Kept, and not done again: "reserve", "ship <b>&"`, "Redo from here").Body.String()
	const fromShip = "/jobs/1?from_step=ship%20%3cb%3e%26"
	if !strings.Contains(page, `href="`+fromShip+`"`) || !strings.Contains(page, `data-confirm="Replay job 1? Kept`) || strings.Contains(page, "ship <b>") {
		t.Errorf("the page lacks its link or its question, or has the name as markup: %s", page)
	}
	s.shows("/jobs/1?afresh=true", "Replay afresh?", `Done again: "reserve", "ship <b>&"`)
	s.shows("/jobs/1?from_step=gone", "What a replay does")
	s.act("/jobs/replay", url.Values{"id": {"1"}, "from_step": {"gone"}, "back": {"/jobs/1"}}, `has no step "gone"`)

	asked := s.shows(fromShip, `Done again: "ship <b>&". Kept, and not done again: "reserve".`)
	if !strings.Contains(asked.Body.String(), `data-confirm="Replay job 1? Done again`) {
		t.Error("it does not ask")
	}
	form := formAfter(asked, `data-key="redo"`)
	form.Set("id", "1")
	s.act("/jobs/replay", form, "Replayed job 1 .")
	if n := s.count(`select count(*) from sluice.earlier_steps`); n != 1 {
		t.Errorf("%d steps were set aside, want only the one", n)
	}
}
