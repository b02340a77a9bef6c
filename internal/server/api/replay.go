package api

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

type redo struct {
	FromStep label `json:"from_step,omitempty" doc:"Do this step again, and every later one."`
	Afresh   bool  `json:"afresh,omitempty" doc:"Do the whole job again."`
}

// options takes a nil redo for a request without a body.
func (r *redo) options() ([]jobs.ReplayOption, error) {
	switch {
	case r == nil || *r == redo{}:
		return nil, nil
	case !r.Afresh:
		return []jobs.ReplayOption{jobs.FromStep(string(r.FromStep))}, nil
	case r.FromStep == "":
		return []jobs.ReplayOption{jobs.Afresh()}, nil
	}
	return nil, invalid(errors.New("from_step and afresh are both given: give one, or neither to go on where the job stopped"))
}

type replayRequest struct {
	ID     int64 `path:"id" doc:"The job's."`
	DryRun bool  `query:"dry_run" doc:"Only say what would run again."`
	Body   *redo
}

type replayed struct {
	Changed bool             `json:"changed" doc:"False if there was nothing to do, and in a dry run."`
	Plan    *jobs.ReplayPlan `json:"plan,omitempty" doc:"In a dry run, what would run again."`
}

func (s *Server) replayJob(ctx context.Context, in *replayRequest) (answer replayed, err error) {
	options, err := in.Body.options()
	if err != nil {
		return answer, err
	}
	if in.DryRun {
		answer.Plan, err = s.read.jobs.PlanReplay(ctx, []int64{in.ID}, options...)
	} else {
		answer.Changed, err = write(ctx, s, func(tx pgx.Tx) (bool, error) { return s.jobs.ReplayTx(ctx, tx, in.ID, options...) })
	}
	if err == nil && !answer.Changed {
		_, err = s.jobs.Get(ctx, in.ID)
	}
	return answer, err
}

type replayAllRequest struct {
	JobSelection
	Body *redo
}

func (s *Server) replayJobs(ctx context.Context, in *replayAllRequest) (tally, error) {
	options, err := in.Body.options()
	if err != nil {
		return tally{}, err
	}
	return s.changeJobs(func(ctx context.Context, selection jobs.Selection) (jobs.Tally, error) {
		return s.read.jobs.ReplayAll(ctx, selection, options...)
	})(ctx, &in.JobSelection)
}
