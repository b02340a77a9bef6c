package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
)

const (
	// replayPage is how many jobs one transaction replays.
	replayPage = 100
	// replayFor is how long one request goes on replaying.
	replayFor = 8 * time.Second
)

// A replay counts what became of the jobs that an operator asked for.
type replay struct {
	redo
	// Only a job that had ended by until is replayed, so one that faults again is never chased.
	began, until time.Time

	replayed, locked, orphaned, movedOn int64
	// parent is the first job that has to be replayed before an orphan can be.
	parent int64
}

// lostParent finds a parent of the job j on whose account it would fault again at once.
const lostParent = `
	select d.parent from sluice.dependency d join sluice.any_job p on p.id = d.parent
	where d.child = j.id and d.status = 'broken' and p.ended_as in ('faulted', 'cancelled') limit 1`

const replaySQL = `
	select sluice.replay(page.id, nullif($3::text, ''), $4::boolean) from unnest(sluice.lock_jobs(array(
		select j.id from sluice.any_job j
		where j.id = any($1::bigint[]) and j.ended_as in ('faulted', 'cancelled') and j.finished_at <= $2::timestamptz and not exists (` + lostParent + `)
	), wait => false)) page (id)`

// The history tells what was replayed, since a child comes back with its parent.
const replayedSQL = `
	select count(*) filter (where replayed), count(*) filter (where left_over and parent is null),
	       count(*) filter (where left_over and parent is not null), coalesce(min(parent) filter (where left_over), 0)
	from (select exists (select from sluice.event e where e.job_id = j.id and e.type = 'replayed' and e.at >= $3::timestamptz) as replayed,
	             j.ended_as in ('faulted', 'cancelled') and j.finished_at <= $2::timestamptz as left_over, (` + lostParent + `) as parent
	      from sluice.any_job j where j.id = any($1::bigint[])) page`

// replayJobs replays a page of jobs in one transaction, and passes over those that another has locked.
func (d *dashboard) replayJobs(ctx context.Context, ids []int64, all *replay) error {
	page, err := write(ctx, d, func(tx pgx.Tx) (page replay, err error) {
		if _, err := tx.Exec(ctx, replaySQL, pgx.QueryExecModeExec, ids, all.until, all.FromStep, all.Afresh); err != nil {
			return page, err
		}
		err = tx.QueryRow(ctx, replayedSQL, pgx.QueryExecModeExec, ids, all.until, all.began).Scan(&page.replayed, &page.locked, &page.orphaned, &page.parent)
		return page, err
	})
	if err == nil {
		all.replayed, all.locked, all.orphaned = all.replayed+page.replayed, all.locked+page.locked, all.orphaned+page.orphaned
		all.movedOn += int64(len(ids)) - page.replayed - page.locked - page.orphaned
		all.parent = cmp.Or(all.parent, page.parent)
	}
	return err
}

// report words the counts. It is a refusal if something was in the way of every job.
func (r replay) report(ending string) (string, error) {
	words := []string{"Replayed " + plural(r.replayed, "job") + "."}
	if r.orphaned > 0 {
		words = append(words, fmt.Sprintf("%s would only fault again, for want of a parent: replay job %d first, which brings its children back too.",
			plural(r.orphaned, "job"), r.parent))
	}
	if r.locked > 0 {
		words = append(words, fmt.Sprintf("Another transaction holds %s: try again once it has ended.", plural(r.locked, "job")))
	}
	if r.movedOn > 0 {
		words = append(words, fmt.Sprintf("Left alone as no longer faulted or cancelled: %s.", number(r.movedOn)))
	}
	notice := strings.TrimSpace(strings.Join(append(words, ending), " "))
	if r.replayed == 0 && r.orphaned+r.locked > 0 {
		return "", refusalError{http.StatusConflict, notice}
	}
	return notice, nil
}

// stoppedShort tells of a replay that met an error, perhaps after some pages had committed.
func (d *dashboard) stoppedShort(ctx context.Context, r replay, err error) (string, error) {
	if r.replayed == 0 {
		return "", err
	}
	if errors.Is(err, locks.ErrBusy) {
		return r.report("Then another transaction was in the way. Replay again for the rest.")
	}
	d.Logger.WarnContext(ctx, "a replay in the dashboard stopped short", "replayed", r.replayed, "error", err)
	return r.report("Then the database gave no answer. Replay again for the rest.")
}

// replaySelected replays the jobs that a form names.
func (d *dashboard) replaySelected(r *http.Request) (string, error) {
	var ids []int64
	for _, text := range r.Form["id"] {
		id, err := parseID(text)
		if err != nil {
			return "", err
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return "No job was selected, so none was replayed.", nil
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	now, err := inspect.Now(r.Context(), d.Pool)
	if err != nil {
		return "", err
	}
	all := replay{redo: redoOf(r), began: now, until: now}
	if len(ids) > 1 && all.redo != (redo{}) {
		return "", badRequest("Finished work is redone for one job at a time. Open the job's page, which says what would run again.")
	}
	for page := range slices.Chunk(ids, replayPage) {
		if err := d.replayJobs(r.Context(), page, &all); err != nil {
			return d.stoppedShort(r.Context(), all, err)
		}
	}
	switch {
	case len(ids) == 1 && all.replayed == 1:
		return fmt.Sprintf("Replayed job %d.", ids[0]), nil
	case len(ids) == 1 && all.movedOn == 1:
		return d.needless(r.Context(), ids[0], "so there was nothing to replay")
	}
	return all.report("")
}

// replayFault replays a fault's jobs, oldest first.
func (d *dashboard) replayFault(r *http.Request) (string, error) {
	filter := inspect.FaultFilter{Capability: r.Form.Get("capability"), Tenant: r.Form.Get("tenant"), Error: r.Form.Get("error")}
	if filter.Capability == "" {
		return "", badRequest("The form names no capability. Use a button of the page Faulted.")
	}
	var last inspect.Ending
	return d.replayAll(r, r.Form.Get("until"), func(until time.Time) (ids []int64, more bool, err error) {
		page, err := inspect.FaultedJobs(r.Context(), d.Pool, filter, last, until, replayPage)
		for _, ending := range page {
			ids, last = append(ids, ending.ID), ending
		}
		return ids, len(page) > 0, err
	})
}

// replayFound replays the faulted jobs that a search matches, on all of its pages.
func (d *dashboard) replayFound(r *http.Request) (string, error) {
	s, err := parseSearch(r)
	if err != nil {
		return "", err
	} else if !s.Replayable() {
		return "", badRequest("Only a search for faulted jobs, or for jobs in any state, can be replayed. Give it a text or another field too.")
	}
	s.State = string(jobs.Faulted)
	before := int64(math.MaxInt64)
	return d.replayAll(r, r.Form.Get("shown"), func(until time.Time) (ids []int64, more bool, err error) {
		var found []inspect.Summary
		_, err = d.reader.run(func(ctx context.Context, tx pgx.Tx) error {
			finder, err := s.finder(ctx, tx, until)
			if err == nil {
				found, before, err = finder.Find(ctx, tx, before, replayPage, firstStretch)
			}
			return err
		})
		for _, job := range found {
			if job.FinishedAt != nil && !job.FinishedAt.After(until) {
				ids = append(ids, job.ID)
			}
		}
		return ids, before > 0, err
	})
}

// replayAll replays one page after another. It leaves the jobs that faulted later than the operator's page showed.
func (d *dashboard) replayAll(r *http.Request, shown string, next func(until time.Time) (ids []int64, more bool, err error)) (string, error) {
	ctx := r.Context()
	until, err := time.Parse(time.RFC3339Nano, shown)
	if err != nil {
		return "", badRequest("The time until which to replay is %.40q. Use one like 2027-01-01T00:00:00Z.", shown)
	}
	now, err := inspect.Now(ctx, d.Pool)
	if err != nil {
		return "", err
	}
	all := replay{began: now, until: until}
	for began := time.Now(); time.Since(began) < replayFor; {
		ids, more, err := next(until)
		if err == nil && len(ids) > 0 {
			err = d.replayJobs(ctx, ids, &all)
		}
		if err != nil {
			return d.stoppedShort(ctx, all, err)
		} else if !more {
			return all.report("")
		}
	}
	return all.report("That is all that one request has time for. Replay again for the rest.")
}
