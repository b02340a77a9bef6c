package dashboard

import (
	"context"
	"errors"
	"net/url"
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

func TestPauseIsNamedWhateverElseAJobWaitsFor(t *testing.T) {
	s := newSite(t)
	flaky := routing.Worker{Name: "flaky", Capabilities: []string{"errs"}, Retry: outcome.Retry{Delay: time.Hour, MaxDelay: time.Hour, Backoff: outcome.Fixed},
		Function: local.Func(func(context.Context, any) (outcome.Outcome, error) { return nil, errors.New("connection reset") })}
	s.start(nodeWith(concludes("w", "busy", 0, nil), flaky))
	s.shows(jobPath(s.enqueue(jobs.Request{Capability: "busy"})), "running it now", "The attempt expires in 59 min")
	s.shows(jobPath(s.enqueue(jobs.Request{Capability: "busy"})), "waits for a free slot")
	s.enqueue(jobs.Request{Capability: "busy", RunAt: time.Now().Add(time.Hour)})
	s.shows(jobPath(s.enqueue(jobs.Request{Capability: "errs"})), "ended in an error")
	s.enqueue(jobs.Request{Capability: "busy", After: []int64{1}})

	s.act("/capabilities/pause", url.Values{"name": {"busy"}}, "Paused")
	s.act("/capabilities/pause", url.Values{"name": {"errs"}}, "Paused")
	for id := range int64(5) {
		s.shows(jobPath(id+1), "The capability is paused", "Resume ")
	}
	s.shows("/waiting", "busy default Paused 1", "errs default Paused 1", "Resume")
	s.shows("/", "Paused errs : 1 job, due later")
	if n := s.count(`select count(*) from sluice.jobs where cause = 'paused'`); n != 3 {
		t.Errorf("%d jobs have the cause paused, want 3", n)
	}
}

func TestJobUnderSeveralLimitsSaysWhichIsFull(t *testing.T) {
	s := newSite(t)
	w := concludes("w", "c", 0, nil)
	w.Concurrency, w.Limit.Concurrency = 9, 7
	s.start(sluice.Config{Workers: []routing.Worker{w}, Capabilities: []sluice.Capability{
		{Name: "c", Limit: &flow.Limit{Concurrency: 5, PerTenant: 1, Rate: flow.Rate{Starts: 100, Per: time.Hour}}},
	}})
	s.shows(jobPath(s.enqueue(jobs.Request{Capability: "c"})), "running it now")
	s.shows(jobPath(s.enqueue(jobs.Request{Capability: "c"})), "Has room The capability's concurrency: 1 of 5", "Full The capability's per_tenant: 1 of 1",
		"Has room The capability's rate: 1 of 100 in 1 hour", "Has room Worker w's concurrency: 1 of 7")
}

func TestNodeThatHasGoneStaysListedWithItsWorkers(t *testing.T) {
	s := newSite(t)
	s.serve("read")
	s.exec(`update sluice.process set renewed_at = now() - interval '5 seconds'`)
	s.shows("/workers", "north Silent")
	s.exec(`update sluice.process set renewed_at = now() - interval '10 minutes'; select sluice.bury('{1}')`)

	t.Run("south", func(t *testing.T) {
		siteOn(t, s.pool).start(sluice.Config{Name: "south", Workers: []routing.Worker{concludes("sender", "send", 0, nil)}})
	})
	s.shows("/workers", "north Gone died or lost the database", " ago w ", "south Gone stopped", "ago sender")
	s.shows("/", "Node gone north died or lost the database 10 min", "It served w.")

	s.serve("read")
	if page := words(s.shows("/", "Node back north is back.")); strings.Contains(page, "Node gone") {
		t.Errorf("it is still gone: %s", page)
	}
	s.shows("/workers", "north Live", "died or lost the database, and is back")
}
