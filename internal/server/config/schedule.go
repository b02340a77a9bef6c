package config

import (
	"encoding/json"
	"time"
)

// A Condition is a query that a schedule may name. An empty URL is the node's own database.
type Condition struct {
	Place
	// What schedules call it. Required.
	Name string `yaml:"name"`
	// A read-only query that returns one boolean, with the schedule's input as `$1`. Required.
	SQL string `yaml:"sql"`
	// For each question, at most `1h`. Default: `5s`.
	Timeout time.Duration `yaml:"timeout" check:"positive"`
	// Where it runs, on a pool of its own. Default: `database.url`.
	URL string `yaml:"url"`
}

// A Schedule has exactly one of Cron, Every and At set.
type Schedule struct {
	Place
	// Unique within the tenant. Required.
	Name string `yaml:"name"`
	// The kind of work of its jobs. Required.
	Capability string `yaml:"capability"`
	// Whom its jobs are for.
	Tenant string `yaml:"tenant"`
	// Each job's input. Numbers keep every digit, and one that JSON would not write, such as `0123`, is refused. A variable gives a
	// string.
	Input json.RawMessage `yaml:"input"`
	// A Unix or Quartz expression.
	Cron string `yaml:"cron"`
	// The time between slots.
	Every time.Duration `yaml:"every" check:"positive"`
	// A single slot.
	At time.Time `yaml:"at"`
	// The time zone of its dates and times of day: an IANA name, or an offset like `+05:30`.
	Zone string `yaml:"zone"`
	// What becomes of slots that were missed.
	Misfire string `yaml:"misfire" check:"once|skip|catch_up"`
	// What becomes of a slot while the last job is unfinished.
	Overlap string `yaml:"overlap" check:"allow|skip|queue"`
	// With `overlap: queue`, the key that its jobs share with others.
	OrderKey string `yaml:"order_key"`
	// The name of one of the file's conditions.
	Condition string `yaml:"condition"`
	// Given to each job.
	GroupKey string `yaml:"group_key"`
	// That of each job, from 1 (first) to 4.
	Priority int `yaml:"priority" check:"positive"`
	// Named by each job.
	Limits []JobLimit `yaml:"limits"`
	// Given to each job, like `{team: billing}`.
	Tags map[string]string `yaml:"tags"`
	// The earliest time for a slot.
	StartAt time.Time `yaml:"start_at"`
	// The latest time for a slot.
	EndAt time.Time `yaml:"end_at"`
	// How many jobs to make in all. Default: no end.
	MaxFires int `yaml:"max_fires" check:"positive"`
	// Dates that have no slots, like `[2027-12-25]`.
	ExceptOn []Date `yaml:"except_on"`

	// How soon each slot must have succeeded.
	SucceedWithin time.Duration `yaml:"succeed_within" check:"positive"`
	// A capability that gets a job for each slot that has not.
	OnMiss string `yaml:"on_miss"`
	// Of each attempt of each job. Default: the worker's.
	Timeout time.Duration `yaml:"timeout" check:"positive"`

	// A span of the calendar between slots, like `1 month`.
	Period string `yaml:"period"`
	// The daily hours of `every`, like `08:30-17:30`. Default: all day.
	Hours string `yaml:"hours"`
	// The days of `every`, like `[MON-FRI]`. Default: all.
	Weekdays []string `yaml:"weekdays"`
	// More times that have no slots.
	Calendars []Calendar `yaml:"calendars"`
	// Works out times as Quartz does.
	Compat string `yaml:"compat" check:"quartz"`
	// With `compat`, has a period keep its hour, and says what it does on a day that lacks it.
	MissingHour string `yaml:"missing_hour" check:"later|skip"`
}

// Calendar lists times at which a schedule has no slots.
type Calendar struct {
	// Whole days, like `[2027-12-24]`.
	Dates []string `yaml:"dates"`
	// Days of every year, like `[12-25]`.
	Annual []string `yaml:"annual"`
	// Days of every month.
	MonthDays []int `yaml:"month_days" check:"positive"`
	// Days of every week, like `[SAT, SUN]`.
	Weekdays []string `yaml:"weekdays"`
	// Hours of every day, like `12:00-13:00`.
	During string `yaml:"during"`
	// All but these hours of every day.
	Outside string `yaml:"outside"`
	// The times that this expression matches.
	Cron string `yaml:"cron"`
	// The time zone of the above. Default: the schedule's.
	Zone string `yaml:"zone"`
}

// A Date is a day of the calendar, like 2027-12-25.
type Date string
