package dashboard

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/schedule"
	"github.com/sluice/sluice/schedule/cron"
)

// lateAfter is how long a slot may be due before its schedule is marked.
const lateAfter = time.Minute

var scheduleStates = []schedule.State{schedule.StateActive, schedule.StatePaused, schedule.StateInvalid, schedule.StateDone}

type scheduleRow struct {
	schedule.Status
	Coming []time.Time
	// Paused may be so of a schedule whose state is invalid.
	Paused bool
	Runs   inspect.Runs
	Spans  []inspect.SlotSpan
}

// Local writes t in the schedule's own zone.
func (s scheduleRow) Local(t time.Time) string {
	zone, err := cron.LoadZone(s.Zone)
	if err != nil {
		zone = time.UTC
	}
	t = t.In(zone)
	name, _ := t.Zone()
	if name == "" || strings.ContainsAny(name, "+-") {
		name = t.Format("-07:00")
	}
	return t.Format("Mon 2 Jan 2006, 15:04:05 ") + name
}

// Exact writes t so that a form gives it back unchanged.
func (scheduleRow) Exact(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// Count writes one of the counts in Runs.
func (scheduleRow) Count(runs int64) string {
	if runs > inspect.MostRuns {
		return number(inspect.MostRuns) + "+"
	}
	return number(runs)
}

// Late reports whether the next slot is overdue.
func (s scheduleRow) Late(now time.Time) bool {
	return len(s.Coming) > 0 && now.Sub(s.Coming[0]) > lateAfter
}

type scheduleList struct {
	Search schedule.Filter
	States []schedule.State
	Rows   []scheduleRow
	Next   string
}

// Link returns the address of the same list at another cursor.
func (l scheduleList) Link(cursor string) string {
	f := l.Search
	return link("/schedules", "name", f.NamePart, "state", string(f.State), "tenant", f.Tenant, "capability", f.Capability, "cursor", cursor)
}

var schedulesTemplate = layout("schedules.html")

func (d *dashboard) schedulesPage(r *http.Request) (view, error) {
	f := schedule.Filter{
		NamePart: field(r, "name"), Tenant: field(r, "tenant"), Capability: field(r, "capability"),
		State: schedule.State(strings.ToLower(field(r, "state"))), Cursor: field(r, "cursor"), Limit: pageSize,
	}
	if f.State != "" && !slices.Contains(scheduleStates, f.State) {
		return view{}, badRequest("The state is %.40q. Use active, paused, invalid or done.", f.State)
	}
	page, err := d.troubledFirst(r.Context(), f)
	if err != nil {
		return view{}, err
	}
	list := scheduleList{Search: f, States: scheduleStates, Next: page.Next}
	if len(page.Schedules) > 0 {
		err = d.fillRows(r.Context(), &list, page.Schedules)
	}
	return view{template: schedulesTemplate, Title: "Schedules", Section: "/schedules", Data: list}, err
}

// soundCursor marks a cursor among the schedules that are not troubled. No cursor of the client's has this character.
const soundCursor = "."

// troubledFirst returns a page of the troubled schedules, followed by the others.
func (d *dashboard) troubledFirst(ctx context.Context, f schedule.Filter) (page schedule.Page, err error) {
	cursor, pastTroubled := strings.CutPrefix(f.Cursor, soundCursor)
	if !pastTroubled {
		f.Troubled, cursor = new(true), ""
		if page, err = d.schedules.List(ctx, f); err != nil || page.Next != "" {
			return page, err
		}
	}
	f.Troubled, f.Cursor, f.Limit = new(false), cursor, max(f.Limit-len(page.Schedules), 1)
	sound, err := d.schedules.List(ctx, f)
	if page.Schedules = append(page.Schedules, sound.Schedules...); sound.Next != "" {
		page.Next = soundCursor + sound.Next
	}
	return page, err
}

func (d *dashboard) fillRows(ctx context.Context, list *scheduleList, all []schedule.Status) error {
	names := make([]inspect.ScheduleName, len(all))
	for i, s := range all {
		names[i] = inspect.ScheduleName{Tenant: s.Tenant, Name: s.Name}
	}
	runs, err := inspect.ScheduleRuns(ctx, d.Pool, names)
	if err != nil {
		return err
	}
	spans, err := inspect.MissedSpans(ctx, d.Pool, names)
	if err != nil {
		return err
	}
	paused, err := inspect.PausedSchedules(ctx, d.Pool, names)
	for i, s := range all {
		row := scheduleRow{Status: s, Coming: s.Upcoming(3), Paused: slices.Contains(paused, names[i])}
		if at := slices.IndexFunc(runs, func(r inspect.Runs) bool { return r.ScheduleName == names[i] }); at >= 0 {
			row.Runs = runs[at]
		}
		row.Spans = slices.DeleteFunc(slices.Clone(spans), func(s inspect.SlotSpan) bool { return s.ScheduleName != names[i] })
		list.Rows = append(list.Rows, row)
	}
	return err
}

func readTroubledSchedules(ctx context.Context, tx pgx.Tx, _ struct{}) ([]inspect.TroubledSchedule, error) {
	troubled, err := inspect.TroubledSchedules(ctx, tx, lateAfter, maxAlerts)
	if err != nil {
		return nil, err
	}
	failing, err := inspect.FailingSchedules(ctx, tx, maxAlerts)
	for _, f := range failing {
		if len(troubled) < maxAlerts && !slices.ContainsFunc(troubled, func(t inspect.TroubledSchedule) bool { return t.Name == f.Name && t.Tenant == f.Tenant }) {
			troubled = append(troubled, f)
		}
	}
	return troubled, err
}
