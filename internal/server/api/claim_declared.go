package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

type claimOverride struct {
	Timeout *span      `json:"timeout,omitempty" doc:"In place of the claim's."`
	Retry   claimRetry `json:"retry,omitzero" doc:"A field that is left out is the claim's."`
}

// A claimSchedule has no group, order key or condition, which reach other jobs than the worker's own.
type claimSchedule struct {
	Name       string          `json:"name" maxLength:"200" doc:"Unique within the tenant."`
	Capability string          `json:"capability" doc:"One of the claim's."`
	Tenant     string          `json:"tenant,omitempty" doc:"One of the claim's. Default: its only one, or else default."`
	Input      json.RawMessage `json:"input,omitempty" doc:"Each job's input. Default: {}."`
	Priority   *int            `json:"priority,omitempty" minimum:"1" maximum:"4" doc:"Each job's. 1 goes first. Default: 2."`
	Limits     []namedLimit    `json:"limits,omitempty" maxItems:"8" doc:"Named by each job."`
	Tags       jobs.Tags       `json:"tags,omitempty" maxProperties:"16" doc:"Given to each job."`
	Cron       string          `json:"cron,omitempty" doc:"A Unix or Quartz expression. Give either cron or every."`
	Every      *span           `json:"every,omitempty" doc:"The time between slots, from 10ms. They count from start_at, or else from the schedule's creation."`
	Zone       string          `json:"zone,omitempty" doc:"Of all that names a date or a time of day. Default: UTC."`
	StartAt    string          `json:"start_at,omitempty" format:"date-time" doc:"The earliest time for a slot."`
	EndAt      string          `json:"end_at,omitempty" format:"date-time" doc:"The latest time for a slot."`
	Misfire    string          `json:"misfire,omitempty" enum:"once,skip,catch_up" doc:"What missed slots get: a job for the latest, none, or one each for up to 1,000. Default: once."`
	Overlap    string          `json:"overlap,omitempty" enum:"allow,skip,queue" doc:"What a slot does while an earlier job is unfinished. Default: allow."`

	SucceedWithin *span `json:"succeed_within,omitempty" doc:"How soon after each slot its job must have succeeded."`
	OnMiss        label `json:"on_miss,omitempty" doc:"A capability that gets a job for each slot that is past succeed_within."`
	Timeout       *span `json:"timeout,omitempty" doc:"Of each attempt of each job."`
}

// overrides checks each as the settings of a worker that has only that capability.
func (c claim) overrides() (map[string]pull.Override, error) {
	parsed := make(map[string]pull.Override, len(c.Overrides))
	for capability, o := range c.Overrides {
		if !slices.Contains(c.Capabilities, capability) {
			return nil, fmt.Errorf("overrides has %.200q, which is not among the capabilities: add it there, or leave it out", capability)
		}
		w, err := claim{Worker: c.Worker, Capabilities: []string{capability}, Timeout: cmp.Or(o.Timeout, c.Timeout), Retry: claimRetry{
			MaxAttempts: cmp.Or(o.Retry.MaxAttempts, c.Retry.MaxAttempts), Backoff: cmp.Or(o.Retry.Backoff, c.Retry.Backoff),
			Delay: cmp.Or(o.Retry.Delay, c.Retry.Delay), MaxDelay: cmp.Or(o.Retry.MaxDelay, c.Retry.MaxDelay),
		}}.worker()
		if err != nil {
			return nil, fmt.Errorf("overrides[%q]: %w", capability, err)
		}
		parsed[capability] = pull.Override{Timeout: w.Timeout, Retry: w.Retry}
	}
	return parsed, nil
}

func (c claim) schedules() ([]schedule.Schedule, error) {
	var parsed []schedule.Schedule
	for i, given := range c.Schedules {
		s, err := given.parse(c.Capabilities)
		if err != nil {
			return nil, fmt.Errorf("schedules[%d]: %w", i, err)
		}
		parsed = append(parsed, s)
	}
	return parsed, nil
}

func (c claimSchedule) parse(capabilities []string) (schedule.Schedule, error) {
	if !slices.Contains(capabilities, c.Capability) {
		return schedule.Schedule{}, fmt.Errorf("capability is %.200q: a worker schedules only what it claims for", c.Capability)
	}
	s, err := Timetable{
		Capability: c.Capability, Priority: c.Priority, Cron: c.Cron, Zone: c.Zone, StartAt: c.StartAt, EndAt: c.EndAt, Misfire: c.Misfire, Overlap: c.Overlap,
		Limits: c.Limits, Tags: c.Tags, SucceedWithin: c.SucceedWithin, OnMiss: c.OnMiss, Timeout: c.Timeout,
	}.schedule(c.Tenant, c.Name)
	if s.Every, s.Input = c.Every.orDefault(), nil; len(c.Input) > 0 {
		s.Input = c.Input
	}
	return s, err
}

// confineSchedules settles the tenants of a worker's schedules, and holds them to the worker's own, which are already confined.
func confineSchedules(schedules []schedule.Schedule, w routing.Worker, to auth.Confinement) error {
	seen := make(map[[2]string]bool, len(schedules))
	for i := range schedules {
		s := &schedules[i]
		beyond := settle(tenants(w.Tenants), &s.Tenant) != nil
		if err := cmp.Or(within("tenants", []string{s.Tenant}, to.Tenants), tenants(to.Tenants).allowKeys(showLimits(s.Limits))); err != nil {
			return err
		}
		name := [2]string{s.Tenant, s.Name}
		switch {
		case beyond:
			return invalid(fmt.Errorf("schedules[%d]: tenant is %.200q: name one of the claim's tenants", i, s.Tenant))
		case seen[name]:
			return invalid(fmt.Errorf("schedules[%d]: %.200q is declared twice for tenant %.200q: rename one", i, s.Name, s.Tenant))
		}
		seen[name] = true
	}
	return nil
}
