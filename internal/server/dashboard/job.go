package dashboard

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

const (
	maxEvents  = 200
	maxParents = 20
	maxActs    = 5
	maxLines   = 200
)

var jobTemplate = layout("job.html", "journal.html", "log.html")

type jobDetail struct {
	// Story has only the latest maxEvents.
	inspect.Story
	Backlog  figure[backlog]
	Timeline timeline
	// Log has the latest maxLines.
	Log inspect.Log
	// Acts are the latest maxActs.
	Acts []inspect.Act
	// These are read only for a job that may take a cancel, and Bounds only for one that is due.
	Standing  inspect.Standing
	Bounds    []inspect.Bound
	Instances instances
	// Replay is planned only for an admin, and a job that can be replayed. RootReplay takes its place if there is a [jobDetail.Root].
	Replay, RootReplay replayOffer
	// FaultedChildren is searched for only if the journal has some.
	FaultedChildren figure[results]
	// Found is the number that was typed to find the job.
	Found string
}

func (d *dashboard) jobPage(r *http.Request) (view, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return view{}, err
	}
	j := jobDetail{Found: field(r, "found")}
	if j.Story, err = inspect.ReadStory(r.Context(), d.Pool, id); err != nil {
		return view{}, err
	}
	for _, read := range []func(*http.Request, *jobDetail) error{d.readPast, d.readPresent, d.readOffers} {
		if err := read(r, &j); err != nil {
			return view{}, err
		}
	}
	return view{template: jobTemplate, Title: fmt.Sprint("Job ", id), Section: "/jobs", Data: j}, nil
}

// readPast adds what the job has done, and what has been done to it.
func (d *dashboard) readPast(r *http.Request, j *jobDetail) (err error) {
	cut := max(0, len(j.Events)-maxEvents)
	j.Events, j.Earlier = j.Events[cut:], j.Earlier+int64(cut)
	j.Timeline = newTimeline(j.Events, j.State.Final(), j.ReadAt)
	if j.HasFaultedChildren() {
		j.FaultedChildren = d.searches.request(j.ChildSearch())()
	}
	if j.Log, err = inspect.ReadLog(r.Context(), d.Pool, j.ID, maxLines); err != nil {
		return err
	}
	j.Acts, _, err = inspect.Acts(r.Context(), d.Pool, inspect.ActFilter{JobID: j.ID}, maxActs)
	return err
}

// readPresent adds what bears on it now.
func (d *dashboard) readPresent(r *http.Request, j *jobDetail) (err error) {
	if j.State.Final() && j.State != jobs.Faulted {
		return nil
	}
	why := j.Why()
	if why == inspect.Ready {
		j.Backlog = d.backlog.request(struct{}{})()
	}
	if why == inspect.Ready || why == "limit" || why == "worker_limit" {
		if j.Bounds, err = inspect.Bounds(r.Context(), d.Pool, j.ID); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(j.Workers, inspect.Candidate.Pulls) {
		if j.Instances, err = inspect.Instances(r.Context(), d.Pool); err != nil {
			return err
		}
	}
	j.Standing, err = inspect.ReadStanding(r.Context(), d.Pool, j.ID)
	return err
}

// readOffers adds what a replay would do.
func (d *dashboard) readOffers(r *http.Request, j *jobDetail) (err error) {
	switch {
	case !j.State.Final() || j.State == jobs.Succeeded || !d.allows(r, auth.Admin):
	case j.Root() != 0:
		j.RootReplay, err = d.offerReplay(r.Context(), j.Root(), redo{})
	default:
		j.Replay, err = d.offerReplay(r.Context(), j.ID, redoOf(r))
	}
	return err
}

// HasFaultedChildren reports whether any of its groups has one.
func (j jobDetail) HasFaultedChildren() bool {
	return slices.ContainsFunc(j.Children, func(g inspect.ChildGroup) bool {
		return slices.ContainsFunc(g.States, func(s inspect.ChildState) bool { return s.State == jobs.Faulted })
	})
}

// ChildSearch finds its faulted children.
func (j jobDetail) ChildSearch() search {
	return search{Search: inspect.Search{State: string(jobs.Faulted)}, Parent: fmt.Sprint(j.ID)}
}

// Failure returns the end of its latest attempt, if that went wrong after the last step that it kept.
func (j jobDetail) Failure() *jobs.Event {
	for i, e := range slices.Backward(j.Events) {
		switch e.Type {
		case jobs.EventErrored, jobs.EventFailed, jobs.EventExpired:
			return &j.Events[i]
		case jobs.EventStarted:
			return nil
		default:
		}
	}
	return nil
}

// Root returns the ancestor that has to be replayed before the job can run, or 0.
func (j jobDetail) Root() (id int64) {
	for _, b := range j.Blockers {
		if j.State != jobs.Faulted || b.State != jobs.Faulted && b.State != jobs.Cancelled {
			break
		}
		id = b.ID
	}
	return id
}

// Delayed reports whether it waits for nothing but a time to come.
func (j jobDetail) Delayed() bool {
	return j.State == jobs.Queued && j.NextAt.After(j.ReadAt) && j.Cause != "signal" && j.Cause != "children"
}

// Parents returns the first maxParents.
func (j jobDetail) Parents() []int64 { return j.After[:min(len(j.After), maxParents)] }
