// Package assemble turns a configuration file's entries into the parts of a node.
package assemble

import (
	"errors"
	"io"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// Parts are a node's configuration, with the backends and pools that it refers to.
type Parts struct {
	sluice.Config

	// RequestConnections is the size of the pool for the API and the dashboard, or zero for that which the URL gives.
	RequestConnections int
	// ReadConnections is that of the pool for their reads, under a budget. Zero then says that it has no room for one.
	ReadConnections int

	database config.Database
	// shared are the pools of those without a URL of their own, under a budget.
	sharedByWorkers, sharedByConditions *pgxpool.Pool
	pools                               []*pgxpool.Pool
}

// New builds all that c describes. It makes no connection and starts no
// program. Every error is a [config.Error] that names the entry at fault.
func New(c *config.Config) (*Parts, error) {
	p := &Parts{database: c.Database, Config: sluice.Config{
		Name: c.Node.Name, Lease: c.Node.Lease, ShutdownGrace: c.Node.ShutdownGrace,
		Retention: sluice.Retention(c.Retention),
		Pooler:    c.Database.Pooler, ListenURL: c.Database.ListenURL, Secrets: c.Secrets,
	}}
	if err := p.shareConnections(c); err != nil {
		return nil, errors.Join(c.Wrap(err), p.Close())
	}
	p.NamedLimits = make(map[string]flow.Quota, len(c.Limits))
	for _, e := range c.Limits {
		p.NamedLimits[e.Name] = e.Quota()
	}
	var errs []error
	for _, e := range c.Capabilities {
		errs = append(errs, e.Wrap(p.addCapability(e)))
	}
	for _, e := range c.Workers {
		errs = append(errs, e.Wrap(p.addWorker(e)))
	}
	for _, e := range c.Conditions {
		errs = append(errs, e.Wrap(p.addCondition(e)))
	}
	for _, e := range c.Schedules {
		errs = append(errs, e.Wrap(p.addSchedule(e)))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Close releases the backends and pools. Call it once the node has stopped.
func (p *Parts) Close() error {
	var errs []error
	for _, b := range p.Backends {
		if closer, ok := b.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	for _, pool := range p.pools {
		pool.Close()
	}
	return errors.Join(errs...)
}

func (p *Parts) addCapability(e config.Capability) error {
	capability := sluice.Capability{Name: e.Name, Policy: e.Policy(), OnFault: e.OnFault}
	capability.Retention = sluice.Retention{Succeeded: e.Retention.Succeeded, Faulted: e.Retention.Faulted, Cancelled: e.Retention.Cancelled}
	capability.Strategy, capability.Overflow = e.Routing()
	if l := e.Limit; l != nil {
		capability.Limit = new(l.Flow())
		if err := capability.Limit.Validate(); err != nil {
			return under("limit", err)
		}
	}
	p.Capabilities = append(p.Capabilities, capability)
	return nil
}

func (p *Parts) addCondition(e config.Condition) error {
	pool, err := p.pool(e.URL, conditionConnections, p.sharedByConditions)
	if err != nil {
		return err
	}
	condition := schedule.Condition{Name: e.Name, SQL: e.SQL, Timeout: e.Timeout, Pool: pool}
	p.Conditions = append(p.Conditions, condition)
	return condition.Validate()
}

func (p *Parts) addSchedule(e config.Schedule) error {
	s := schedule.Schedule{
		Name: e.Name, Tenant: e.Tenant, Capability: e.Capability, Input: e.Input, Priority: e.Priority, GroupKey: e.GroupKey,
		Cron: e.Cron, Every: e.Every, At: e.At, Zone: e.Zone, StartAt: e.StartAt, EndAt: e.EndAt, MaxFires: int64(e.MaxFires),
		OrderKey: e.OrderKey, Tags: e.Tags, SucceedWithin: e.SucceedWithin, OnMiss: e.OnMiss, Timeout: e.Timeout,
		Misfire: schedule.Misfire(e.Misfire), Overlap: schedule.Overlap(e.Overlap), Condition: e.Condition,
		Period: e.Period, Hours: e.Hours, Weekdays: e.Weekdays, Compat: schedule.Compat(e.Compat), MissingHour: schedule.MissingHour(e.MissingHour),
	}
	for _, l := range e.Limits {
		s.Limits = append(s.Limits, jobs.Limit(l))
	}
	for _, c := range e.Calendars {
		s.Calendars = append(s.Calendars, schedule.Calendar(c))
	}
	for _, date := range e.ExceptOn {
		s.ExceptOn = append(s.ExceptOn, string(date))
	}
	p.Schedules = append(p.Schedules, s)
	return s.Validate()
}
