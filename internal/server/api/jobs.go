package api

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// maxWaiters bounds the load that a caller's waits put on the database: each asks it four times a second.
const maxWaiters = 1000

func (s *Server) jobOperations() {
	handle(s, operation{"enqueue", "POST /v1/jobs", auth.Enqueue, "Enqueue a job"}, s.enqueue)
	handle(s, operation{"enqueue-many", "POST /v1/jobs/batch", auth.Enqueue, "Enqueue many jobs, all or none"}, s.enqueueMany)
	handle(s, operation{"list-jobs", "GET /v1/jobs", auth.Read, "List jobs, newest first"}, s.listJobs)
	handle(s, operation{"get-job", "GET /v1/jobs/{id}", auth.Read, "Get a job"}, s.getJob)
	handle(s, operation{"list-events", "GET /v1/jobs/{id}/events", auth.Read, "Get a job's history"}, s.listEvents)
	handle(s, operation{"list-logs", "GET /v1/jobs/{id}/logs", auth.Read, "Get a job's log"}, s.listLogs)
	handle(s, operation{"list-steps", "GET /v1/jobs/{id}/steps", auth.Read, "Get a job's steps, children and signals"}, s.listSteps)
	handle(s, operation{waitID, "GET /v1/jobs/{id}/wait", auth.Read, "Get a job once it is final, or as it is at the timeout"}, s.wait)
	handle(s, operation{"cancel-job", "POST /v1/jobs/{id}/cancel", auth.Admin, "Cancel a job that is not final, or has faulted with steps to undo"}, s.changeJob(s.jobs.CancelTx))
	handle(s, operation{"replay-job", "POST /v1/jobs/{id}/replay", auth.Admin, "Replay a faulted or cancelled job"}, s.replayJob)
	handle(s, operation{"run-job-now", "POST /v1/jobs/{id}/run-now", auth.Admin, "End a job's back-off, delay or sleep"}, s.changeJob(s.jobs.RunNowTx))
	handle(s, operation{"signal-job", "POST /v1/jobs/{id}/signal", auth.Enqueue, "Send a job a named signal"}, s.signal)
	handle(s, operation{"signal-job-by-key", "POST /v1/jobs/signal", auth.Enqueue, "Send a named signal to the job that has a key"}, s.signalByKey)
	handle(s, operation{"cancel-jobs", "POST /v1/jobs/cancel", auth.Admin, "Cancel the unfinished jobs that match a filter"}, s.changeJobs(s.read.jobs.CancelAll))
	handle(s, operation{"replay-jobs", "POST /v1/jobs/replay", auth.Admin, "Replay the faulted or cancelled jobs that match a filter"}, s.replayJobs)
	handle(s, operation{"get-group", "GET /v1/groups/{group_key}", auth.Read, "Count a group's jobs by state"}, s.getGroup)
	handle(s, operation{"cancel-group", "POST /v1/groups/{group_key}/cancel", auth.Admin, "Cancel a group's jobs and schedules"}, s.cancelGroup)
}

type jobPath struct {
	ID int64 `path:"id" doc:"The job's."`
}

func (s *Server) getJob(ctx context.Context, in *jobPath) (jobs.Job, error) {
	job, err := s.read.jobs.Get(ctx, in.ID)
	return tenantsOf(ctx).shown(job), err
}

type historyQuery struct {
	ID     int64  `path:"id" doc:"The job's."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"1000" doc:"The size of a page."`
	Cursor string `query:"cursor" doc:"The next of the page before."`
}

type history struct {
	Events []jobs.Event `json:"events" nullable:"false" doc:"Oldest first. Large details make a page shorter."`
	Next   string       `json:"next,omitempty" doc:"The cursor of the following page. Absent on the last."`
}

func (s *Server) listEvents(ctx context.Context, in *historyQuery) (history, error) {
	after, err := parseCursor(in.Cursor)
	if err != nil {
		return history{}, err
	}
	events, more, err := s.read.jobs.EventsAfter(ctx, in.ID, after, in.Limit)
	if !more {
		return history{Events: events}, err
	}
	return history{events, strconv.FormatInt(events[len(events)-1].ID, 10)}, err
}

// parseCursor returns the id at which the page before ended, or 0 for the first page.
func parseCursor(cursor string) (int64, error) {
	id, err := strconv.ParseInt(cursor, 10, 64)
	if cursor != "" && (err != nil || id < 1) {
		return 0, schedule.ErrCursor
	}
	return id, nil
}

// JobFilter is exported so that huma sees its fields where it is embedded.
type JobFilter struct {
	State      string   `query:"state" enum:"queued,held,running,awaiting,succeeded,faulted,cancelled" doc:"Only jobs in this state."`
	Capability string   `query:"capability" doc:"Only jobs of this kind of work."`
	Tenant     string   `query:"tenant" doc:"Only this tenant's jobs."`
	Worker     string   `query:"worker" doc:"Only jobs whose latest attempt was this worker's."`
	Key        string   `query:"key" doc:"Only jobs with exactly this key."`
	GroupKey   string   `query:"group_key" doc:"Only the jobs of this group."`
	Tag        []string `query:"tag,explode" maxItems:"16" doc:"Only jobs with this tag, written like customer:c-17. Repeat it for jobs that have several."`
	ParentID   int64    `query:"parent_id" minimum:"1" doc:"Only the children that this job has spawned."`
	Schedule   string   `query:"schedule" doc:"Only jobs that this schedule fired."`
	Cause      string   `query:"cause" doc:"Only jobs with this cause, like retries_exhausted."`
	Text       string   `query:"text" doc:"A part of the key, group key, order key, input or reason, in any letter case. A page tries it on at most 50,000 jobs."`
	Since      string   `query:"since" doc:"Only jobs created at this time or later. Like 2027-01-31T09:00:00Z, or how long ago, like 90m or 7d."`
	Until      string   `query:"until" doc:"Only jobs created before this time. The same date as since is that whole day."`

	tenants tenants
}

func (f JobFilter) filter(limit int) (jobs.Filter, error) {
	since, until, err := inspect.ParseSpan(f.Since, f.Until, time.Now())
	if err != nil {
		return jobs.Filter{}, invalid(err)
	}
	tags, err := jobs.ParseTags(f.Tag...)
	if err != nil {
		return jobs.Filter{}, err
	}
	return jobs.Filter{
		State: jobs.State(f.State), Capability: f.Capability, Tenant: f.Tenant, Tenants: f.tenants, Worker: f.Worker,
		Key: f.Key, GroupKey: f.GroupKey, Tags: tags, ParentID: f.ParentID,
		Schedule: f.Schedule, Cause: f.Cause, Text: f.Text, Since: since, Until: until, Limit: limit,
	}, nil
}

type jobQuery struct {
	JobFilter
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100" doc:"The size of a page."`
	Cursor string `query:"cursor" doc:"The next of the page before."`
}

type jobPage struct {
	Jobs []jobs.Job `json:"jobs" nullable:"false" doc:"Without their input, output and parents."`
	Next string     `json:"next,omitempty" doc:"The cursor of the following page, which may be empty. Absent on the last, and only there: a short page may have one."`
}

func (s *Server) listJobs(ctx context.Context, in *jobQuery) (page jobPage, err error) {
	filter, err := in.filter(in.Limit)
	if err != nil {
		return page, err
	}
	if filter.Before, err = parseCursor(in.Cursor); err != nil {
		return page, err
	}
	found, err := search(ctx, s, func() (jobs.Page, error) { return s.read.jobs.Search(ctx, filter) })
	if page.Jobs = found.Jobs; found.Next != 0 {
		page.Next = strconv.FormatInt(found.Next, 10)
	}
	for i, job := range page.Jobs {
		page.Jobs[i] = in.tenants.shown(job)
	}
	return page, err
}

type waitQuery struct {
	ID      int64  `path:"id" doc:"The job's."`
	Timeout string `query:"timeout" default:"30s" doc:"Like 500ms or 30s, and at most 60s."`
}

func (s *Server) wait(ctx context.Context, in *waitQuery) (jobs.Job, error) {
	timeout, err := time.ParseDuration(in.Timeout)
	if err != nil || timeout < 0 || timeout > maxWait {
		return jobs.Job{}, invalid(fmt.Errorf("timeout is %.40q: write it like 500ms or 30s, up to 60s", in.Timeout))
	}
	leave, err := s.waiters.enter(auth.CallerOf(ctx))
	if err != nil {
		return jobs.Job{}, err
	}
	defer leave()
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	job, err := s.read.jobs.Wait(waiting, in.ID)
	if err != nil && waiting.Err() != nil {
		return s.getJob(ctx, &jobPath{in.ID})
	}
	return job, err
}

// changeJob tells a job that needed no change from one that does not exist, which do does not.
func (s *Server) changeJob(do func(context.Context, pgx.Tx, int64) (bool, error)) func(context.Context, *jobPath) (change, error) {
	return func(ctx context.Context, in *jobPath) (change, error) {
		changed, err := write(ctx, s, func(tx pgx.Tx) (bool, error) { return do(ctx, tx, in.ID) })
		if err == nil && !changed {
			_, err = s.jobs.Get(ctx, in.ID)
		}
		return change{changed}, err
	}
}

// JobSelection is exported for the same reason as [JobFilter].
type JobSelection struct {
	JobFilter
	Limit  int  `query:"limit" minimum:"1" doc:"Only the newest so many. Default: all."`
	DryRun bool `query:"dry_run" doc:"Only count the jobs, and say what a replay would run again."`
}

type tally struct {
	Matched int              `json:"matched" doc:"How many jobs the filter picked."`
	Changed int              `json:"changed" doc:"Without those that no longer matched when their turn came, such as a child that was replayed with its parent."`
	Plan    *jobs.ReplayPlan `json:"plan,omitempty" doc:"In a dry run of a replay, what would run again."`
}

func (s *Server) changeJobs(do func(context.Context, jobs.Selection) (jobs.Tally, error)) func(context.Context, *JobSelection) (tally, error) {
	return func(ctx context.Context, in *JobSelection) (tally, error) {
		filter, err := in.filter(in.Limit)
		if err != nil {
			return tally{}, err
		}
		done, err := search(ctx, s, func() (jobs.Tally, error) { return do(ctx, jobs.Selection{Filter: filter, DryRun: in.DryRun}) })
		if err == nil || done.Changed == 0 {
			return tally(done), err
		}
		cause := locks.ErrBusy.Error()
		if ctx.Err() != nil {
			cause = "the request's time ran out: send it again"
		} else if !errors.Is(err, locks.ErrBusy) {
			cause = s.problem(ctx, "change-jobs", err).Error()
		}
		return tally{}, busy(fmt.Sprintf("%d of %d jobs were changed, and then %s", done.Changed, done.Matched, cause))
	}
}

type groupPath struct {
	GroupKey string    `path:"group_key" doc:"As the jobs were given it."`
	Tenant   oneTenant `query:"tenant"`
}

func (s *Server) getGroup(ctx context.Context, in *groupPath) (flow.Progress, error) {
	return s.flow.Progress(ctx, in.GroupKey, string(in.Tenant))
}

type cancellation struct {
	Cancelled int64 `json:"cancelled" doc:"How many jobs and schedules were."`
}

func (s *Server) cancelGroup(ctx context.Context, in *groupPath) (cancellation, error) {
	n, err := write(ctx, s, func(tx pgx.Tx) (int64, error) { return s.jobs.CancelGroupTx(ctx, tx, in.GroupKey, string(in.Tenant)) })
	return cancellation{n}, err
}
