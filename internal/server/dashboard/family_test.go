package dashboard

import (
	"context"
	"net/url"
	"testing"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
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
