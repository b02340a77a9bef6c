package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/actor"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/jobs"
)

// newJob is an object of sluice.submit.
type newJob struct {
	Capability string          `json:"capability" maxLength:"200" doc:"The kind of work."`
	Input      json.RawMessage `json:"input,omitempty" doc:"Any JSON, of at most 1 MiB by default. Default: {}."`
	Tenant     label           `json:"tenant,omitempty" maxLength:"200" doc:"Whom the work is for. Default: default."`
	Key        label           `json:"key,omitempty" maxLength:"2000" doc:"While a job of this tenant and capability has this key, its id is returned and nothing is added."`
	RunAt      string          `json:"run_at,omitempty" format:"date-time" doc:"The earliest time to start. Default: now."`
	StartBy    string          `json:"start_by,omitempty" format:"date-time" doc:"A job that has not started by then is faulted."`
	Timeout    *span           `json:"timeout,omitempty" doc:"How long an attempt may go without a result or progress. Default: the worker's."`
	Limits     []namedLimit    `json:"limits,omitempty" maxItems:"8" doc:"Each attempt needs room in all of these before it starts."`
	Tags       jobs.Tags       `json:"tags,omitempty" maxProperties:"16" doc:"Pairs of text to find the job by, which its children inherit."`
	Priority   *int            `json:"priority,omitempty" minimum:"1" maximum:"4" doc:"1 goes first. Default: 2."`
	GroupKey   label           `json:"group_key,omitempty" maxLength:"200" doc:"Ties jobs and schedules to one case."`
	OrderKey   label           `json:"order_key,omitempty" maxLength:"200" doc:"The tenant's jobs with this key run one at a time, in order."`
	After      []parent        `json:"after,omitempty" maxItems:"100000" doc:"The jobs that must succeed first: ids, and refs of earlier jobs in the batch."`
	AfterMode  label           `json:"after_mode,omitempty" enum:"succeeded,ended" doc:"With ended, the job runs once those are final, however they ended. Default: succeeded."`
	Debounce   debounce        `json:"debounce,omitzero" doc:"While a job of this tenant, capability and debounce key has not started, it takes the input and waits anew."`
	Detached   bool            `json:"detached,omitempty" doc:"A spawned child that outlives its parent's cancel."`
	Ref        label           `json:"ref,omitempty" maxLength:"200" doc:"A name by which later jobs of the batch list this one in after."`
}

type debounce struct{ jobs.Debounce }

func (debounce) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, Required: []string{"key", "wait"}, AdditionalProperties: false, Properties: map[string]*huma.Schema{
		"key":      {Type: huma.TypeString, MaxLength: new(2000), Description: "What is being edited."},
		"wait":     {Type: huma.TypeString, Description: "How long after the last request the job is due, like 2s."},
		"max_wait": {Type: huma.TypeString, Description: "How long after the first it is due at the latest. Default: no bound."},
	}}
}

// A parent is a job's id, or a ref.
type parent struct {
	id  int64
	ref label
}

func (p *parent) UnmarshalJSON(value []byte) error {
	if value[0] == '"' {
		return p.ref.UnmarshalJSON(value)
	}
	return json.Unmarshal(value, &p.id)
}

func (parent) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeInteger, Format: "int64"}, {Type: huma.TypeString}}}
}

func (j newJob) request() (jobs.Request, error) {
	runAt, runErr := parseTime("run_at", j.RunAt)
	startBy, startErr := parseTime("start_by", j.StartBy)
	priority, priorityErr := parsePriority(j.Priority)
	limits, limitsErr := parseLimits(j.Limits)
	r := jobs.Request{
		Capability: j.Capability, Input: j.Input, Tenant: string(j.Tenant), Key: string(j.Key), RunAt: runAt, StartBy: startBy,
		Priority: priority, GroupKey: string(j.GroupKey), OrderKey: string(j.OrderKey), Ref: string(j.Ref),
		AfterMode: jobs.AfterMode(j.AfterMode), Debounce: j.Debounce.Debounce, Detached: j.Detached, Limits: limits, Tags: j.Tags,
	}
	if j.Timeout != nil {
		if r.Timeout = time.Duration(*j.Timeout); r.Timeout == 0 {
			return r, errors.New("timeout is 0: use a duration of at least 1ms, or leave it out for the worker's")
		}
	}
	for _, p := range j.After {
		if p.ref != "" {
			r.AfterRefs = append(r.AfterRefs, string(p.ref))
		} else {
			r.After = append(r.After, p.id)
		}
	}
	return r, cmp.Or(runErr, startErr, priorityErr, limitsErr)
}

type jobID struct {
	ID int64 `json:"id" doc:"The new job's."`
}

type jobReceipt struct {
	ID      int64 `json:"id" doc:"The job's."`
	Created bool  `json:"created" doc:"False if a job had the key already, or took a debounced input. The id is then that job's."`
}

type enqueueRequest struct{ Body newJob }

func (s *Server) enqueue(ctx context.Context, in *enqueueRequest) (jobReceipt, error) {
	request, err := in.Body.request()
	if err != nil {
		return jobReceipt{}, invalid(err)
	}
	receipts, err := s.submit(ctx, request)
	if err != nil {
		return jobReceipt{}, err
	}
	return jobReceipt(receipts[0]), nil
}

func (s *Server) submit(ctx context.Context, requests ...jobs.Request) (receipts []jobs.Receipt, err error) {
	if len(requests) == 1 && requests[0].Key == "" && requests[0].Debounce.Key == "" {
		return s.jobs.Submit(ctx, requests...) // It waits for nothing, so it is spared a transaction's round trips.
	}
	// A batch may be waiting for one like itself, which takes longer the larger it is.
	// An enqueue is not recorded, so it does not pay for naming its caller.
	err = s.writes.Run(actor.With(ctx, ""), locks.Patience+time.Duration(len(requests))*time.Millisecond, func(tx pgx.Tx) (err error) {
		receipts, err = s.jobs.SubmitTx(ctx, tx, requests...)
		return err
	})
	return receipts, err
}

type batch struct {
	Jobs newJobs `json:"jobs" maxItems:"10000" nullable:"false" doc:"They are enqueued in this order."`
}

type newJobs []newJob

// UnmarshalJSON takes a job at a time, to name the one at fault.
func (js *newJobs) UnmarshalJSON(array []byte) error {
	if array[0] != '[' {
		return errors.New("jobs is not an array")
	}
	*js = newJobs{}
	for _, object := range parts(array) {
		var job newJob
		if err := unmarshal(object, &job); err != nil {
			return fmt.Errorf("jobs[%d]: %w", len(*js), err)
		}
		*js = append(*js, job)
	}
	return nil
}

type jobIDs struct {
	IDs     []int64 `json:"ids" nullable:"false" doc:"In the order of the jobs."`
	Created []bool  `json:"created" nullable:"false" doc:"In the same order. False where a job had the key already."`
}

type batchRequest struct{ Body batch }

func (s *Server) enqueueMany(ctx context.Context, in *batchRequest) (jobIDs, error) {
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
	receipts, err := s.submit(ctx, requests...)
	if refused, ok := errors.AsType[*jobs.RequestError](err); ok {
		return jobIDs{}, invalid(fmt.Errorf("jobs[%d]: %w", refused.Index, refused.Err))
	}
	answer := jobIDs{make([]int64, len(receipts)), make([]bool, len(receipts))}
	for i, receipt := range receipts {
		answer.IDs[i], answer.Created[i] = receipt.ID, receipt.Created
	}
	return answer, err
}
