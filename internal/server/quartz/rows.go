package quartz

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/server/quartz/serial"
	"github.com/sluice/sluice/schedule"
)

// bytea is written in JSON as PostgreSQL reads it.
type bytea []byte

func (b bytea) MarshalText() ([]byte, error) { return hex.AppendEncode([]byte(`\x`), b), nil }

// rowKey is the key of a job in the job store.
type rowKey struct {
	Scheduler string `json:"scheduler"`
	JobGroup  string `json:"job_group"`
	JobName   string `json:"job_name"`
}

// jobRow is a row of sluice.quartz_job_detail.
type jobRow struct {
	rowKey
	Class            string `json:"job_class"`
	Description      string `json:"job_description,omitempty"`
	Durable          bool   `json:"durable"`
	RequestsRecovery bool   `json:"requests_recovery"`
	Data             bytea  `json:"job_data,omitempty"`
}

// triggerRow is a row of sluice.quartz_trigger.
type triggerRow struct {
	rowKey
	Group       string `json:"trigger_group"`
	Name        string `json:"trigger_name"`
	Description string `json:"trigger_description,omitempty"`
	Data        bytea  `json:"trigger_data,omitempty"`
	State       string `json:"state"`
	Next        int64  `json:"next_fire_time"`
	Previous    int64  `json:"previous_fire_time,omitempty"`
	Start       int64  `json:"start_time"`
	End         int64  `json:"end_time,omitempty"`
	Priority    int    `json:"priority"`
	Misfire     int    `json:"misfire_instruction"`
	Fired       int64  `json:"times_triggered"`
	Calendar    string `json:"calendar,omitempty"`

	Kind       string `json:"kind"`
	Repeat     int64  `json:"repeat_count"`
	Interval   int64  `json:"repeat_interval"`
	Unit       string `json:"repeat_unit,omitempty"`
	Cron       string `json:"cron,omitempty"`
	Zone       string `json:"zone,omitempty"`
	KeepsHour  bool   `json:"preserves_hour"`
	SkipsDay   bool   `json:"skips_day"`
	Days       string `json:"days_of_week,omitempty"`
	StartOfDay int64  `json:"start_of_day"`
	EndOfDay   int64  `json:"end_of_day"`
}

// states has those of Quartz's that outlast a run. In any other, a trigger waits.
var states = map[string]string{"PAUSED": "paused", "PAUSED_BLOCKED": "paused", "ERROR": "error", "COMPLETE": "complete"}

// copy gives an item its rows for the job store, and its verdict.
func (p planner) copy(item *Item) error {
	t := item.trigger
	if err := cmp.Or(checkForm("its job's data", t.JobData), checkForm("its data", t.Data)); err != nil {
		return err
	}
	item.jobRow = &jobRow{rowKey{t.Scheduler, t.JobGroup, t.JobName}, t.Class, t.JobDescription, t.Durable, t.RequestsRecovery, t.JobData}
	capability := "quartz:" + t.Scheduler
	if t.Type == "" {
		item.jobRow.Durable = true // Nothing else would keep it.
		item.carry(capability, remarks{notes: []string{"a job without a trigger"}})
		return nil
	} else if t.Next <= 0 || t.State == "DELETED" {
		return item.finish()
	}
	row, err := t.row()
	if err != nil {
		return err
	} else if !t.live() {
		item.triggerRow = row
		return item.finish()
	}

	_, listed := p.Mapping.Calendars[t.Calendar]
	if _, stored := p.calendars[key{t.Scheduler, t.Calendar}]; t.Calendar != "" && !stored && !listed {
		return fmt.Errorf("its calendar %q is not in the store: add it in Quartz, or list its dates under calendars in the --map file", t.Calendar)
	}
	r, err := p.remark(t)
	if err != nil {
		return err
	}
	if t.stopped() {
		r.notes = append(r.notes, "it is "+t.State+" in Quartz, and stays so")
	}
	if p.Tenant != "default" {
		r.notes = append(r.notes, "its runs have the tenant that the application's job store is given, whatever --tenant says")
	}
	item.triggerRow = row
	item.carry(capability, r)
	return nil
}

// checkForm looks no further than the form of job data, since only a JVM can read all that may be in it.
func checkForm(name string, stored []byte) error {
	if bytes.HasPrefix(stored, []byte(serial.Magic)) {
		return nil
	}
	if _, err := readProperties(stored); err != nil {
		return fmt.Errorf("%s %w: store it again in Quartz", name, err)
	}
	return nil
}

func (t Trigger) row() (*triggerRow, error) {
	row := &triggerRow{
		rowKey: rowKey{t.Scheduler, t.JobGroup, t.JobName}, Group: t.Group, Name: t.Name, Description: t.Description, Data: t.Data,
		State: cmp.Or(states[t.State], "waiting"), Next: t.Next, Previous: max(t.Previous, 0), Start: t.Start, End: max(t.End, 0),
		Priority: t.Priority, Misfire: t.Misfire, Fired: t.Fired, Calendar: t.Calendar,
		Kind: t.Type, Interval: int64(t.Count), Unit: t.Unit, Cron: t.Cron, Zone: t.zoneID(), KeepsHour: t.KeepsHour, SkipsDay: t.SkipsDay,
	}
	switch t.Type {
	case kindCron, kindCalendar:
	case kindSimple:
		row.Repeat, row.Interval = t.Repeat, t.Interval
	case kindDaily:
		_, times, err := t.window()
		if err != nil {
			return nil, err
		}
		row.Repeat, row.Days = t.DailyRepeat, cmp.Or(t.ZoneOrDays, "1,2,3,4,5,6,7")
		row.StartOfDay, row.EndOfDay = 3600*times[0]+60*times[1]+times[2], 3600*times[3]+60*times[4]+times[5]
	default:
		return nil, t.errType()
	}
	return row, nil
}

// calendarRows returns each calendar as the job store keeps it. Listed dates are JSON, in the zone of the first trigger that has them.
func (store Store) calendarRows(o Options) map[key][]byte {
	rows := map[key][]byte{}
	for k, calendar := range store.calendars {
		rows[k] = calendar.stored
	}
	for _, t := range slices.Backward(store.Triggers) {
		if dates, listed := o.Mapping.Calendars[t.Calendar]; listed {
			//nolint:errchkjson // it has only strings
			rows[key{t.Scheduler, t.Calendar}], _ = json.Marshal([]schedule.Calendar{{Dates: dates, Zone: zone(cmp.Or(t.zoneID(), o.Zone))}})
		}
	}
	return rows
}
