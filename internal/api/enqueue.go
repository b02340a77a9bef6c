package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice/sluice/jobs"
)

// newJob has the arguments of sluice.enqueue.
type newJob struct {
	Capability string          `json:"capability" maxLength:"200" doc:"The kind of work."`
	Input      json.RawMessage `json:"input,omitempty" doc:"Any JSON, of at most 1 MiB by default. Default: {}."`
	Tenant     label           `json:"tenant,omitempty" maxLength:"200" doc:"Whom the work is for. Default: default."`
	Key        label           `json:"key,omitempty" maxLength:"2000" doc:"While a job of this tenant and capability has this key, its id is returned and nothing is added."`
	RunAt      string          `json:"run_at,omitempty" format:"date-time" doc:"The earliest time to start. Default: now."`
	Priority   *int            `json:"priority,omitempty" minimum:"1" maximum:"4" doc:"1 goes first. Default: 2."`
	GroupKey   label           `json:"group_key,omitempty" maxLength:"200" doc:"Ties jobs and schedules to one case."`
	OrderKey   label           `json:"order_key,omitempty" maxLength:"200" doc:"The tenant's jobs with this key run one at a time, in order."`
	After      []int64         `json:"after,omitempty" doc:"The jobs that must succeed first."`
}

func (j newJob) request() (jobs.Request, error) {
	runAt, timeErr := parseTime("run_at", j.RunAt)
	priority, priorityErr := parsePriority(j.Priority)
	return jobs.Request{
		Capability: j.Capability, Input: j.Input, Tenant: string(j.Tenant), Key: string(j.Key), RunAt: runAt, Priority: priority,
		GroupKey: string(j.GroupKey), OrderKey: string(j.OrderKey), After: j.After,
	}, cmp.Or(timeErr, priorityErr)
}

type jobID struct {
	ID int64 `json:"id"`
}

func (s *Server) enqueue(ctx context.Context, in *struct{ Body newJob }) (jobID, error) {
	request, err := in.Body.request()
	if err != nil {
		return jobID{}, invalid(err)
	}
	id, err := s.jobs.Enqueue(ctx, request)
	return jobID{id}, err
}

type batch struct {
	Jobs newJobs `json:"jobs" maxItems:"10000" nullable:"false"`
}

type newJobs []newJob

// UnmarshalJSON takes a job at a time, to name the one at fault and to stop at the limit.
func (js *newJobs) UnmarshalJSON(array []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(array))
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return errors.New("jobs is not an array")
	}
	for *js = (newJobs{}); decoder.More(); {
		if len(*js) == maxBatch {
			return fmt.Errorf("jobs has more than %d: send several batches", maxBatch)
		}
		var (
			object json.RawMessage
			job    newJob
		)
		if err := decoder.Decode(&object); err != nil {
			return err
		}
		if err := decodeStrictly(object, &job); err != nil {
			return fmt.Errorf("jobs[%d]: %w", len(*js), err)
		}
		*js = append(*js, job)
	}
	return nil
}

type jobIDs struct {
	IDs []int64 `json:"ids" nullable:"false" doc:"In the order of the jobs."`
}

func (s *Server) enqueueMany(ctx context.Context, in *struct{ Body batch }) (jobIDs, error) {
	if in.Body.Jobs == nil {
		return jobIDs{}, invalid(errors.New(`jobs is missing: send {"jobs": [...]}`))
	}
	requests := make([]jobs.Request, len(in.Body.Jobs))
	for i, job := range in.Body.Jobs {
		var err error
		if requests[i], err = job.request(); err != nil {
			return jobIDs{}, invalid(fmt.Errorf("jobs[%d]: %w", i, err))
		}
	}
	ids, err := s.jobs.EnqueueMany(ctx, requests)
	return jobIDs{ids}, err
}
