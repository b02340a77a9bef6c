package jobs_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/jobs"
)

func (f *fixture) fault(reason string, ids ...int64) {
	f.text(`select sluice.finish($1, 'faulted', $2)::text`, ids, reason)
}

func (f *fixture) wantTally(got jobs.Tally, matched, changed int) {
	f.t.Helper()
	if got != (jobs.Tally{Matched: matched, Changed: changed}) {
		f.t.Errorf("got %+v, want %d changed of %d", got, changed, matched)
	}
}

func TestAFilterCancelsAndReplaysOnlyWhatItMatches(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	ids := sure(f.EnqueueMany(ctx, slices.Repeat([]jobs.Request{work}, 230)))
	other := f.add(jobs.Request{Capability: "other"})
	f.fault("policy: no", ids[:3]...)
	f.fault("retries_exhausted: 503", ids[3:10]...)
	all := jobs.Filter{Capability: "work"}

	f.wantTally(sure(f.CancelAll(ctx, jobs.Selection{Filter: all, DryRun: true})), 220, 0)
	f.wantTally(sure(f.CancelAll(ctx, jobs.Selection{Filter: jobs.Filter{Capability: "work", Limit: 1}})), 1, 1)
	if newest := f.job(ids[229]); newest.State != jobs.Cancelled {
		t.Errorf("the newest job is %s", newest.State)
	}
	f.wantTally(sure(f.CancelAll(ctx, jobs.Selection{Filter: all})), 219, 219)
	f.wantTally(sure(f.ReplayAll(ctx, jobs.Selection{Filter: jobs.Filter{Cause: "policy"}})), 3, 3)
	f.wantTally(sure(f.ReplayAll(ctx, jobs.Selection{Filter: all})), 7, 7)
	f.wantTally(sure(f.ReplayAll(ctx, jobs.Selection{Filter: jobs.Filter{State: jobs.Cancelled, Before: ids[20]}})), 10, 10)
	if queued := sure(f.List(ctx, jobs.Filter{State: jobs.Queued})); len(queued) != 21 || queued[0].ID != other {
		t.Errorf("%d jobs are queued", len(queued))
	}
}

func TestASelectionThatIsEmptyOrCannotMatchIsRefused(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	for i, c := range []struct {
		err  error
		want string
	}{
		{errorOf(f.CancelAll(ctx, jobs.Selection{})), "the filter is empty"},
		{errorOf(f.ReplayAll(ctx, jobs.Selection{Filter: jobs.Filter{Before: 9, Limit: 9}})), "the filter is empty"},
		{errorOf(f.CancelAll(ctx, jobs.Selection{Filter: jobs.Filter{State: jobs.Faulted}})), "only an unfinished job"},
		{errorOf(f.ReplayAll(ctx, jobs.Selection{Filter: jobs.Filter{State: jobs.Held}})), "only a faulted or cancelled job"},
		{errorOf(f.CancelAll(ctx, jobs.Selection{Filter: jobs.Filter{State: "done"}})), `state is "done"`},
	} {
		if !errors.Is(c.err, jobs.ErrInvalid) || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("selection %d: got %v, want %s", i, c.err, c.want)
		}
	}
}

func TestReplayByFilterNeverChasesAJobThatFaultsAgain(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	ids := sure(f.EnqueueMany(ctx, slices.Repeat([]jobs.Request{work}, 101)))
	f.fault("policy: no", ids...)
	// The replay of the first job has the last, which is on the next page, fault anew.
	sure(f.pool.Exec(ctx, `
		create function refault() returns trigger language plpgsql as $$ begin
			perform sluice.replay(101);
			perform sluice.finish('{101}', 'faulted', 'policy: again');
			return null;
		end $$;
		create trigger refault after insert on sluice.event for each row when (new.job_id = 1) execute function public.refault()`))
	f.wantTally(sure(f.ReplayAll(ctx, jobs.Selection{Filter: jobs.Filter{Cause: "policy"}})), 101, 100)
	if last := f.job(ids[100]); last.Reason != "policy: again" {
		t.Errorf("the last job is %+v", last)
	}
}

func TestPagesThatAreDoneStayDoneWhenALaterOneIsLocked(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	ids := sure(f.EnqueueMany(ctx, slices.Repeat([]jobs.Request{work}, 101)))
	tx := sure(f.pool.Begin(ctx))
	defer tx.Rollback(ctx)
	sure(f.CancelTx(ctx, tx, ids[0]))
	tally, err := f.CancelAll(ctx, jobs.Selection{Filter: jobs.Filter{Capability: "work"}})
	if f.wantTally(tally, 101, 100); !errors.Is(err, locks.ErrBusy) || f.job(ids[1]).State != jobs.Cancelled {
		t.Errorf("got %v", err)
	}
}

func TestRunNowEndsADelay(t *testing.T) {
	f := newFixture(t)
	later := time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)
	id := f.add(jobs.Request{Capability: "work", RunAt: later})
	if !sure(f.RunNow(t.Context(), id)) || !f.job(id).NextAt.Before(later) || sure(f.RunNow(t.Context(), id)) {
		t.Errorf("the job is %+v", f.job(id))
	}
}
