package api

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// maxWaiters bounds the load that waiting puts on the database: each asks it four times a second.
const maxWaiters = 1000

func (s *Server) jobOperations() {
	handle(s, operation{"enqueue", "POST /v1/jobs", auth.Enqueue, "Enqueue a job"}, s.enqueue)
	handle(s, operation{"enqueue-many", "POST /v1/jobs/batch", auth.Enqueue, "Enqueue many jobs, all or none"}, s.enqueueMany)
	handle(s, operation{"list-jobs", "GET /v1/jobs", auth.Read, "List jobs, newest first"}, s.listJobs)
	handle(s, operation{"get-job", "GET /v1/jobs/{id}", auth.Read, "Get a job"}, s.getJob)
	handle(s, operation{"list-events", "GET /v1/jobs/{id}/events", auth.Read, "Get a job's history"}, s.listEvents)
	handle(s, operation{waitID, "GET /v1/jobs/{id}/wait", auth.Read, "Get a job once it is final, or as it is at the timeout"}, s.wait)
	handle(s, operation{"cancel-job", "POST /v1/jobs/{id}/cancel", auth.Admin, "Cancel a job that is not final"}, s.changeJob(s.jobs.Cancel))
	handle(s, operation{"replay-job", "POST /v1/jobs/{id}/replay", auth.Admin, "Replay a faulted or cancelled job"}, s.changeJob(s.jobs.Replay))
	handle(s, operation{"get-group", "GET /v1/groups/{group_key}", auth.Read, "Count a group's jobs by state"}, s.getGroup)
	handle(s, operation{"cancel-group", "POST /v1/groups/{group_key}/cancel", auth.Admin, "Cancel a group's jobs and schedules"}, s.cancelGroup)
}

type jobPath struct {
	ID int64 `path:"id"`
}

func (s *Server) getJob(ctx context.Context, in *jobPath) (jobs.Job, error) {
	return s.jobs.Get(ctx, in.ID)
}

type history struct {
	Events []jobs.Event `json:"events" nullable:"false"`
}

func (s *Server) listEvents(ctx context.Context, in *jobPath) (history, error) {
	events, err := s.jobs.Events(ctx, in.ID)
	return history{events}, err
}

type jobQuery struct {
	State      string `query:"state" enum:"queued,held,running,awaiting,succeeded,faulted,cancelled"`
	Capability string `query:"capability"`
	Tenant     string `query:"tenant"`
	Worker     string `query:"worker"`
	Key        string `query:"key"`
	GroupKey   string `query:"group_key"`
	Schedule   string `query:"schedule"`
	Limit      int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	Cursor     string `query:"cursor" doc:"The next of the page before."`
}

type jobPage struct {
	Jobs []jobs.Job `json:"jobs" nullable:"false" doc:"Without their input, output and parents."`
	Next string     `json:"next,omitempty" doc:"The cursor of the following page, which may be empty. Absent on the last."`
}

func (s *Server) listJobs(ctx context.Context, in *jobQuery) (page jobPage, err error) {
	filter := jobs.Filter{
		State: jobs.State(in.State), Capability: in.Capability, Tenant: in.Tenant, Worker: in.Worker,
		Key: in.Key, GroupKey: in.GroupKey, Schedule: in.Schedule, Limit: in.Limit,
	}
	if in.Cursor != "" {
		if filter.Before, err = strconv.ParseInt(in.Cursor, 10, 64); err != nil || filter.Before < 1 {
			return page, schedule.ErrCursor
		}
	}
	if page.Jobs, err = s.jobs.List(ctx, filter); len(page.Jobs) == in.Limit {
		page.Next = strconv.FormatInt(page.Jobs[in.Limit-1].ID, 10)
	}
	return page, err
}

type waitQuery struct {
	ID      int64  `path:"id"`
	Timeout string `query:"timeout" default:"30s" doc:"Like 500ms or 30s, and at most 60s."`
}

func (s *Server) wait(ctx context.Context, in *waitQuery) (jobs.Job, error) {
	timeout, err := time.ParseDuration(in.Timeout)
	if err != nil || timeout < 0 || timeout > maxWait {
		return jobs.Job{}, invalid(fmt.Errorf("timeout is %.40q: write it like 500ms or 30s, up to 60s", in.Timeout))
	}
	defer s.waiters.Add(-1)
	if s.waiters.Add(1) > maxWaiters {
		return jobs.Job{}, huma.Error429TooManyRequests(fmt.Sprintf("%d requests are waiting on this node already: try again later", maxWaiters))
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	job, err := s.jobs.Wait(waiting, in.ID)
	if err != nil && waiting.Err() != nil {
		return s.jobs.Get(ctx, in.ID)
	}
	return job, err
}

// changeJob tells a job that needed no change from one that does not exist, which do does not.
func (s *Server) changeJob(do func(context.Context, int64) (bool, error)) func(context.Context, *jobPath) (change, error) {
	return func(ctx context.Context, in *jobPath) (change, error) {
		changed, err := do(ctx, in.ID)
		if err == nil && !changed {
			_, err = s.jobs.Get(ctx, in.ID)
		}
		return change{changed}, err
	}
}

type groupPath struct {
	GroupKey string `path:"group_key"`
	Tenant   string `query:"tenant" default:"default"`
}

func (s *Server) getGroup(ctx context.Context, in *groupPath) (flow.Progress, error) {
	return s.flow.Progress(ctx, in.GroupKey, in.Tenant)
}

type cancellation struct {
	Cancelled int64 `json:"cancelled" doc:"How many jobs and schedules were."`
}

func (s *Server) cancelGroup(ctx context.Context, in *groupPath) (cancellation, error) {
	n, err := s.jobs.CancelGroup(ctx, in.GroupKey, in.Tenant)
	return cancellation{n}, err
}
