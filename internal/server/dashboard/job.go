package dashboard

import (
	"fmt"
	"net/http"

	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

const (
	maxEvents  = 200
	maxParents = 20
	maxActs    = 5
)

var jobTemplate = layout("job.html", "journal.html")

type jobDetail struct {
	// Story has only the latest maxEvents.
	inspect.Story
	Backlog  figure[backlog]
	Timeline timeline
	// Acts are the latest maxActs.
	Acts []inspect.Act
	// These are read only for a job that may take a cancel, and Bounds only for one that is due.
	Standing inspect.Standing
	Bounds   []inspect.Bound
	// Replay is planned only for an admin, and a job that can be replayed.
	Replay replayOffer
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
	if j.Acts, _, err = inspect.Acts(r.Context(), d.Pool, inspect.ActFilter{JobID: id}, maxActs); err != nil {
		return view{}, err
	}
	cut := max(0, len(j.Events)-maxEvents)
	j.Events, j.Earlier = j.Events[cut:], j.Earlier+int64(cut)
	j.Timeline = newTimeline(j.Events, j.State.Final(), j.ReadAt)
	if j.Why() == inspect.Ready {
		j.Backlog = d.backlog.request(struct{}{})()
	}
	if !j.State.Final() || j.State == jobs.Faulted {
		if j.Standing, err = inspect.ReadStanding(r.Context(), d.Pool, id); err != nil {
			return view{}, err
		}
	}
	if j.State.Final() && j.State != jobs.Succeeded && j.Root() == 0 && d.allows(r, auth.Admin) {
		j.Replay, err = d.offerReplay(r, id)
	}
	if why := j.Why(); err == nil && (why == inspect.Ready || why == "limit" || why == "worker_limit") {
		j.Bounds, err = inspect.Bounds(r.Context(), d.Pool, id)
	}
	return view{template: jobTemplate, Title: fmt.Sprint("Job ", id), Section: "/jobs", Data: j}, err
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
