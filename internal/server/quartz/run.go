package quartz

import (
	"bytes"
	"encoding/json"
	"maps"
	"time"
)

// Run is what a job class is given for one run.
type Run struct {
	Scheduler         string       `json:"scheduler" doc:"The instance name of the Quartz scheduler."`
	Job               JobDetail    `json:"job" doc:"The JobDetail."`
	Trigger           FiredTrigger `json:"trigger" doc:"The trigger that fired."`
	ScheduledFireTime time.Time    `json:"scheduled_fire_time" doc:"The job's slot."`
	PreviousFireTime  time.Time    `json:"previous_fire_time,omitzero" doc:"The trigger's firing before this one, if it had one."`
	NextFireTime      time.Time    `json:"next_fire_time,omitzero" doc:"Its next, if it has one."`
	Recovering        bool         `json:"recovering" doc:"An earlier attempt of this job started."`
}

// JobDetail is a job of Quartz's, which its triggers run.
type JobDetail struct {
	Group            string `json:"group" doc:"The group of its JobKey."`
	Name             string `json:"name" doc:"The name of its JobKey."`
	Class            string `json:"class" doc:"The full name of its Java class."`
	Description      string `json:"description" doc:"Empty if it has none."`
	Durable          bool   `json:"durable" doc:"Quartz keeps the job when it has no trigger."`
	RequestsRecovery bool   `json:"requests_recovery" doc:"The job asks to run again after a crash."`
	NonConcurrent    bool   `json:"non_concurrent" doc:"It has @DisallowConcurrentExecution."`
	PersistsData     bool   `json:"persists_data" doc:"It has @PersistJobDataAfterExecution."`
	Data             Data   `json:"data" doc:"Its JobDataMap, with a Datum for each key."`
}

// FiredTrigger is what a job class may ask about its trigger.
type FiredTrigger struct {
	Group       string `json:"group" doc:"The group of its TriggerKey."`
	Name        string `json:"name" doc:"The name of its TriggerKey."`
	Description string `json:"description" doc:"Empty if it has none."`
	Priority    int    `json:"priority" doc:"On Quartz's scale."`
	Calendar    string `json:"calendar" doc:"The name of its calendar, or empty."`
	Data        Data   `json:"data" doc:"Its JobDataMap, with a Datum for each key."`

	Type        string `json:"type" enum:"CRON,SIMPLE,CAL_INT,DAILY_I" doc:"As in Quartz's tables."`
	Cron        string `json:"cron,omitempty" doc:"The expression of a CRON trigger."`
	Zone        string `json:"zone,omitempty" doc:"As Java names it."`
	Interval    int64  `json:"interval,omitempty" doc:"How many of unit are between two firings."`
	Unit        string `json:"unit,omitempty" doc:"Of the interval, like MILLISECOND or MONTH."`
	RepeatCount int64  `json:"repeat_count,omitempty" doc:"How often it fires after the first time. -1 is for ever."`
}

func (t Trigger) fired(data Data) FiredTrigger {
	f := FiredTrigger{
		Group: t.Group, Name: t.Name, Description: t.Description, Priority: t.Priority, Calendar: t.Calendar, Data: data,
		Type: t.Type, Cron: t.Cron, Zone: t.zoneID(), Interval: int64(t.Count), Unit: t.Unit,
	}
	switch t.Type {
	case kindSimple:
		f.Interval, f.Unit, f.RepeatCount = t.Interval, "MILLISECOND", t.Repeat
	case kindDaily:
		f.RepeatCount = t.DailyRepeat
	}
	return f
}

// storedTrigger is kept with a schedule, and copied to each of its jobs.
type storedTrigger struct {
	FiredTrigger
	// Inherited are the keys that the schedule's input has from its job's data.
	Inherited []string `json:"inherited,omitempty"`
}

// ReadRun reads what sluice.quartz_run returns.
func ReadRun(stored []byte) (Run, error) {
	var r struct {
		Run
		Input plainData `json:"input"`
	}
	if err := json.Unmarshal(stored, &r); err != nil {
		return Run{}, err
	}
	r.ScheduledFireTime, r.PreviousFireTime, r.NextFireTime = r.ScheduledFireTime.UTC(), r.PreviousFireTime.UTC(), r.NextFireTime.UTC()
	r.follow(r.Input)
	return r.Run, nil
}

// follow gives the trigger's data whatever has been changed in the schedule's input since the import.
// The data of a job that persists it may be newer than the input, and is left to win.
func (r *Run) follow(input plainData) {
	merged := maps.Clone(r.Job.Data)
	maps.Copy(merged, r.Trigger.Data)
	for key, value := range input {
		was, known := merged[key]
		if _, own := r.Trigger.Data[key]; known && !own && r.Job.PersistsData {
			continue
		}
		if edited := datumOf(value, was.Type); !known || !sameJSON(edited, was) {
			r.Trigger.Data[key] = edited
		}
	}
}

func sameJSON(a, b Datum) bool {
	x, _ := a.plain() // what is no datum equals none
	y, _ := b.plain()
	return bytes.Equal(x, y)
}

// datumOf gives a value the type that its entry had, if it fits that, or else the nearest.
func datumOf(value json.RawMessage, formerType string) Datum {
	text, types := string(value), []string{formerType, typeBoolean, typeInteger, typeLong, typeDouble}
	if text == "null" {
		return Datum{Type: typeNull}
	}
	if json.Unmarshal(value, &text) == nil {
		types = []string{formerType}
	}
	for _, name := range types {
		d := Datum{name, text}
		if _, err := d.plain(); err == nil && name != typeNull {
			return d
		}
	}
	return Datum{typeString, text}
}
