package dashboard

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/sluice/sluice/jobs"
)

// A redo is the finished work that an operator asks a replay to do again.
type redo struct {
	FromStep string
	Afresh   bool
}

func redoOf(r *http.Request) redo {
	return redo{r.Form.Get("from_step"), r.Form.Get("afresh") == "true"}
}

func (r redo) options() (options []jobs.ReplayOption) {
	if r.FromStep != "" {
		options = append(options, jobs.FromStep(r.FromStep))
	}
	if r.Afresh {
		options = append(options, jobs.Afresh())
	}
	return options
}

// A replayOffer is a replay of one job, as its page puts it to the operator.
type replayOffer struct {
	redo
	// Plan is nil if no replay is on offer.
	Plan *jobs.ReplayPlan
}

// offerReplay plans the replay that is asked about. If the job no longer has that step, it plans the plain one.
func (d *dashboard) offerReplay(ctx context.Context, id int64, asked redo) (offer replayOffer, err error) {
	offer.redo = asked
	offer.Plan, err = d.jobs.PlanReplay(ctx, []int64{id}, offer.options()...)
	if errors.Is(err, jobs.ErrInvalid) {
		offer.redo = redo{}
		offer.Plan, err = d.jobs.PlanReplay(ctx, []int64{id})
	}
	return offer, err
}

// Redoes reports whether it asks for finished work to be done again.
func (o replayOffer) Redoes() bool { return o.redo != redo{} }

// HasChoice reports whether the job has kept anything that a replay could redo.
func (o replayOffer) HasChoice() bool {
	p := o.Plan
	return p != nil && p.Kept.Count+p.Resumed.Count+p.Redone.Count+p.KeptCheckpoints+p.DroppedCheckpoints > 0
}

// Summary is the plan in one line, for the question.
func (o replayOffer) Summary() string { return clip(1000, strings.Join(o.Plan.Describe(), " ")) }
