package dashboard

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestACancelSaysHowManyChildrenItStops(t *testing.T) {
	s := newSite(t)
	const branch = jobs.Kind[int, int]("branch")
	s.start(nodeWith(branch.Worker(func(ctx context.Context, depth int) (int, error) {
		if depth == 0 {
			return 0, nil
		}
		children := []jobs.Request{{Capability: "leaf"}, {Capability: "leaf", Detached: true}, branch.Request(depth - 1)}
		if err := job.Spawn(ctx, "parts", children); err != nil {
			return 0, err
		}
		return 0, job.Join(ctx, "parts", 0)
	})))
	s.enqueue(branch.Request(2))
	s.shows("/jobs/7", "It ran, and succeeded")
	s.shows("/jobs/1", "To cancel it stops 3 children.")
	s.act("/jobs/cancel", url.Values{"id": {"1"}}, "That stops 3 children.")

	stopped, err := jobs.NewClient(s.pool).List(t.Context(), jobs.Filter{ParentID: 1, State: jobs.Cancelled})
	if err != nil || len(stopped) != 2 || stopped[0].ID != 4 || stopped[0].ParentID != 1 {
		t.Errorf("the cancelled children of job 1 are %+v (%v), want jobs 4 and 2", stopped, err)
	}
	if n := s.count(`select count(*) from sluice.jobs where cause = 'parent'`); n != 3 {
		t.Errorf("%d children were stopped, want 3", n)
	}
}

func TestARedoSaysHowManyChildrenItCancels(t *testing.T) {
	s := newSite(t)
	const branch = jobs.Kind[int, int]("branch")
	s.start(nodeWith(branch.Worker(func(ctx context.Context, depth int) (int, error) {
		if depth == 0 {
			return 0, job.Spawn(ctx, "below", []jobs.Request{{Capability: "leaf"}, {Capability: "leaf", Detached: true}})
		}
		if err := errors.Join(
			job.Spawn(ctx, "early", []jobs.Request{{Capability: "leaf"}}),
			job.Spawn(ctx, "late", []jobs.Request{branch.Request(0), {Capability: "leaf"}, {Capability: "leaf", Detached: true}, {Capability: "leaf", Key: "found again"}}),
		); err != nil {
			return 0, err
		}
		_, err := job.WaitFor[int](ctx, "", 0) // which is invalid, and faults the job
		return 0, err
	})))
	s.enqueue(branch.Request(1))
	s.shows("/jobs/3", "It ran, and succeeded")
	if page := s.shows("/jobs/1", "What a replay does").Body.String(); strings.Contains(page, "cancel") {
		t.Errorf("a faulted job with nothing to undo speaks of a cancel: %s", page)
	}
	s.shows("/jobs/1?afresh=true", "It cancels 3 children")
	asked := s.shows("/jobs/1?from_step=late", "It cancels 2 children")

	form := formAfter(asked, `data-key="redo"`)
	form.Set("id", "1")
	s.act("/jobs/replay", form, "Replayed job 1 .")
	if n := s.count(`select count(*) from sluice.jobs where state = 'cancelled'`); n != 2 {
		t.Errorf("the redo cancelled %d jobs, want the 2 that it announced", n)
	}
}

func TestAFaultedJobWithStepsToUndoCanBeCancelled(t *testing.T) {
	s := newSite(t)
	s.start(nodeWith(routing.Worker{
		Name: "w", Capabilities: []string{"order"},
		Function: local.Func(func(ctx context.Context, _ struct{}) (outcome.Outcome, error) {
			return outcome.Fail("no mail"), job.Undo(ctx, "charge", jobs.Request{Capability: "refund"})
		}),
	}))
	s.enqueue(jobs.Request{Capability: "order"})
	s.shows("/jobs/1", "Replay job", "Cancel job", "To cancel it undoes 1 step.")
	s.act("/jobs/cancel", url.Values{"id": {"1"}}, "That undoes 1 step.")
	if n := s.count(`select count(*) from sluice.jobs where capability = 'refund'`); n != 1 {
		t.Errorf("there are %d refunds, want 1", n)
	}
	if page := s.shows("/jobs/1", "It was cancelled").Body.String(); strings.Contains(page, "Cancel job") {
		t.Error("the cancelled job still has the button")
	}
}

func TestACancelCountsEveryJobThatWouldFault(t *testing.T) {
	s := newSite(t)
	s.start(nodeWith(concludes("w", "other", 0, nil)))
	s.exec(`select sluice.enqueue('c'); select sluice.enqueue('c', after => array[n]::bigint[]) from generate_series(1, 4) n`)
	s.exec(`select sluice.enqueue('c', after => '{2,3}'); select sluice.enqueue('c', after => '{5}'); select sluice.enqueue('c', after => '{7}');
		update sluice.job set after_ended = true where id = 7`)
	s.shows("/jobs/1", "To cancel it faults 5 dependent jobs.")
	s.act("/jobs/cancel", url.Values{"id": {"1"}}, "That faults 5 dependent jobs.")
	s.shows("/", "c : 5 jobs faulted")
	for _, path := range []string{"/jobs/1", "/jobs/5"} {
		if page := s.shows(path).Body.String(); !strings.Contains(page, `data-confirm="Replay job 1? No step or checkpoint is kept`) {
			t.Errorf("%s does not say what a replay runs, and ask", path)
		}
	}
}

func TestAParentListsAllOfItsFaultedChildrenAndReplaysThem(t *testing.T) {
	s := newSite(t)
	const parent = jobs.Kind[int, int]("parent")
	s.start(nodeWith(parent.Worker(func(ctx context.Context, n int) (int, error) {
		return 0, job.Spawn(ctx, "parts", slices.Repeat([]jobs.Request{{Capability: "part"}}, n))
	})))
	s.enqueue(parent.Request(9))
	s.shows("/jobs/1", "It ran, and succeeded", "9 queued", "See all")
	s.exec(`select sluice.finish(array[n]::bigint[], 'faulted', 'policy: no page ' || n) from generate_series(2, 9) n`)
	s.fault(1, "part", "policy: no child")
	page := s.shows("/jobs/1", "no page 2", "no page 9", "Replay 8 faulted")
	if got := strings.Join(listed(page), " "); got != "9 8 7 6 5 4 3 2" {
		t.Errorf("it lists %s", got)
	}
	s.replayFound(page, "Replayed 8 jobs.")
}
