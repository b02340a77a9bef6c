package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/schedule"
)

var scheduleStates = []schedule.State{schedule.StateActive, schedule.StatePaused, schedule.StateInvalid, schedule.StateDone}

// A scheduleSearch picks one schedule by name, or else a page of them.
type scheduleSearch struct {
	schedule.Filter
	Name string
}

type scheduleRow struct {
	schedule.Status
	Coming []time.Time
}

// Local writes t in the schedule's own zone.
func (s scheduleRow) Local(t time.Time) string {
	zone, err := time.LoadLocation(s.Zone)
	if err != nil {
		zone = time.UTC
	}
	return t.In(zone).Format("Mon 2 Jan 2006, 15:04:05 MST")
}

// Late reports whether the next slot should have fired a minute before now.
func (s scheduleRow) Late(now time.Time) bool {
	return len(s.Coming) > 0 && now.Sub(s.Coming[0]) > time.Minute
}

var schedulesTemplate = layout("schedules.html")

func (d *dashboard) schedulesPage(r *http.Request) (view, error) {
	field := func(name string) string { return strings.TrimSpace(r.Form.Get(name)) }
	s := scheduleSearch{Name: field("name"), Filter: schedule.Filter{
		Tenant: field("tenant"), Capability: field("capability"), State: schedule.State(strings.ToLower(field("state"))),
		Cursor: field("cursor"), Limit: pageSize,
	}}
	if s.State != "" && !slices.Contains(scheduleStates, s.State) {
		return view{}, badRequest("The state is %.40q. Use active, paused, invalid or done.", s.State)
	}
	page, err := d.findSchedules(r.Context(), s)
	rows := make([]scheduleRow, len(page.Schedules))
	for i, status := range page.Schedules {
		rows[i] = scheduleRow{status, status.Upcoming(3)}
	}
	return view{template: schedulesTemplate, Title: "Schedules", Section: "/schedules", Data: struct {
		Search scheduleSearch
		States []schedule.State
		Rows   []scheduleRow
		Next   string
	}{s, scheduleStates, rows, page.Next}}, err
}

func (d *dashboard) findSchedules(ctx context.Context, s scheduleSearch) (schedule.Page, error) {
	if s.Name == "" {
		return d.schedules.List(ctx, s.Filter)
	}
	status, err := d.schedules.Get(ctx, s.Tenant, s.Name)
	if errors.Is(err, schedule.ErrNotFound) {
		return schedule.Page{}, nil
	}
	return schedule.Page{Schedules: []schedule.Status{status}}, err
}

// A troubledSchedule is invalid, or over a minute late.
type troubledSchedule struct {
	Name, Tenant, Reason string
	Invalid              bool
}

func readTroubledSchedules(ctx context.Context, tx pgx.Tx, _ struct{}) ([]troubledSchedule, error) {
	return collect[troubledSchedule](ctx, tx, `
		select s.name, s.tenant, coalesce(left(s.reason, 300), ''), s.state = 'invalid' from sluice.schedules s
		where s.state = 'invalid' or s.state = 'active' and s.next_fire_at < now() - interval '1 minute'
		order by s.tenant, s.name limit 5`)
}
