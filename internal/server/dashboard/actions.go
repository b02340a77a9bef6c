package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// call is [write] for a query that has one value.
func call[T any](ctx context.Context, d *dashboard, sql string, args ...any) (T, error) {
	return write(ctx, d, func(tx pgx.Tx) (answer T, err error) {
		err = tx.QueryRow(ctx, sql, args...).Scan(&answer)
		return answer, err
	})
}

// needless says why an action did nothing to a job.
func (d *dashboard) needless(ctx context.Context, id int64, consequence string) (string, error) {
	job, err := d.jobs.Get(ctx, id)
	return fmt.Sprintf("Job %d is %s, %s.", id, job.State, consequence), err
}

// changeJob makes a change to the job that the form names, and words whether it was needed.
func (d *dashboard) changeJob(r *http.Request, change func(context.Context, pgx.Tx, int64) (bool, error), done, consequence string) (string, error) {
	id, err := parseID(r.Form.Get("id"))
	if err != nil {
		return "", err
	}
	did, err := write(r.Context(), d, func(tx pgx.Tx) (bool, error) { return change(r.Context(), tx, id) })
	if err != nil || did {
		return fmt.Sprintf(done, id), err
	}
	return d.needless(r.Context(), id, consequence)
}

func (d *dashboard) cancel(r *http.Request) (string, error) {
	var warning string
	text, err := d.changeJob(r, func(ctx context.Context, tx pgx.Tx, id int64) (bool, error) {
		standing, err := inspect.ReadStanding(ctx, tx, id)
		if err != nil {
			return false, err
		}
		did, err := d.jobs.CancelTx(ctx, tx, id)
		if also := cancelAlso(standing); did && also != "" {
			warning = " That " + also + "."
		}
		return did, err
	}, "Cancelled job %d.", "so there was nothing to cancel")
	return text + warning, err
}

// cancelAlso says what a job's cancel does to others, like "stops 2 children and faults 1 dependent job". It is empty for nothing.
func cancelAlso(s inspect.Standing) string {
	var effects []string
	if s.Undos > 0 {
		effects = append(effects, "undoes "+plural(s.Undos, "step"))
	}
	switch {
	case s.MoreChildren:
		effects = append(effects, "stops at least "+number(s.Children)+" children")
	case s.Children == 1:
		effects = append(effects, "stops 1 child")
	case s.Children > 1:
		effects = append(effects, "stops "+number(s.Children)+" children")
	}
	if s.Dependants > 0 {
		effects = append(effects, "faults "+dependants(s.Dependants))
	}
	return strings.Join(effects, " and ")
}

func dependants(n int64) string {
	if n == inspect.MaxDependants {
		return "at least " + plural(n, "dependent job")
	}
	return plural(n, "dependent job")
}

func (d *dashboard) runNow(r *http.Request) (string, error) {
	return d.changeJob(r, d.jobs.RunNowTx, "Ended the delay of job %d.", "and has no delay to end")
}

// steer returns an action that gives the form's name to a SQL function, which answers whether it changed anything.
func (d *dashboard) steer(function, done, needless string) action {
	return func(r *http.Request) (string, error) {
		name := r.Form.Get("name")
		did, err := call[bool](r.Context(), d, `select sluice.`+function+`($1)`, name)
		if !did {
			return fmt.Sprintf(needless, name), err
		}
		return fmt.Sprintf(done, name), err
	}
}

func scheduleOf(r *http.Request) (name, tenant string) {
	return r.Form.Get("name"), cmp.Or(r.Form.Get("tenant"), routing.DefaultTenant)
}

// The functions answer only whether there is such a schedule, so this says whether it was paused before.
const steerScheduleSQL = `
	with was as materialized (select t.paused from sluice.timetable t where t.name = $1 and t.tenant = $2 for no key update)
	select was.paused from was where case when $3::boolean then sluice.pause_schedule($1, $2) else sluice.resume_schedule($1, $2) end`

// steerSchedule returns an action that pauses a schedule, or resumes it.
func (d *dashboard) steerSchedule(pause bool, done, needless string) action {
	return func(r *http.Request) (string, error) {
		name, tenant := scheduleOf(r)
		was, err := call[bool](r.Context(), d, steerScheduleSQL, name, tenant, pause)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			return "", noSchedule(name, tenant)
		case was == pause:
			return fmt.Sprintf(needless, name), err
		default:
			return fmt.Sprintf(done, name), err
		}
	}
}

func (d *dashboard) fireSchedule(r *http.Request) (string, error) {
	name, tenant := scheduleOf(r)
	id, err := call[int64](r.Context(), d, `select coalesce(sluice.fire_schedule($1, $2), 0)`, name, tenant)
	switch {
	case sqlstate.Is(err, pgerrcode.ObjectInUse):
		return "", refusalError{http.StatusConflict, fmt.Sprintf("“%s” was not fired, since %v.", name, schedule.ErrOverlap)}
	case err == nil && id == 0:
		return "", noSchedule(name, tenant)
	}
	return fmt.Sprintf("Fired “%s” as job %d.", name, id), err
}

func noSchedule(name, tenant string) error {
	return refusalError{http.StatusNotFound, fmt.Sprintf("There is no such schedule as “%s” in tenant “%s”.", name, tenant)}
}
