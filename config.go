package sluice

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// Config describes a node. A zero field stands for its default.
type Config struct {
	// Name names the node in events. A process that restarts under the same name
	// takes up its predecessor's work without waiting for the lease. Default: the host's name.
	Name string
	// Workers are offered to the backends. The node claims only for those that one accepts.
	Workers []routing.Worker
	// Backends are asked in order, and the local backend last. The caller closes them after Run.
	Backends []routing.Backend
	// Handlers add types of function to the local backend.
	Handlers []local.Handler
	// Middleware runs around each attempt of Workers, the first outermost.
	Middleware []routing.Middleware
	// Capabilities declare policies and limits for the whole cluster.
	Capabilities []Capability
	// NamedLimits declare, by name, what each key of a limit is granted. They last as a [Capability]'s declarations do.
	NamedLimits map[string]flow.Quota
	// Strategy picks among the workers that could take a job, unless its capability names another. Default: [routing.ByPriority].
	Strategy routing.Strategy

	// Schedules are kept in step with this list: one that leaves it stops firing.
	Schedules []schedule.Schedule
	// Conditions are those that schedules may name.
	Conditions []schedule.Condition

	// Lease is how long after its last sign of life the process is taken for dead, at least 1s. Default: 10s.
	Lease time.Duration
	// ShutdownGrace is how long running attempts have to finish when Run's context ends. Default: 25s.
	ShutdownGrace time.Duration
	// Retention is how long final jobs are kept. Where nodes differ, the longest period holds for the whole cluster.
	// A [Capability] can have its own.
	Retention Retention

	// MaxConnections is the most that the node opens beside the pool that it is given, at least 4. Default: 13.
	MaxConnections int
	// Pooler says that the pool goes through a pooler in transaction mode. The node finds
	// that out by itself of PgBouncer, and of any other that hides the server's process id.
	Pooler bool
	// ListenURL is a direct way to the database for notifications. Behind a
	// pooler and without it, the node finds new work by looking ten times a second.
	ListenURL string
	// CallbackURL is given to asynchronous workers as the place to report to.
	// Whatever serves it passes the report to [jobs.Client.Report].
	CallbackURL string

	// Secrets are blanked out of what workers say, before it is stored or logged: reasons, errors, progress messages,
	// and the output of any outcome but Success. A value under four bytes, or as plain as a port, is left alone.
	Secrets []string

	// Logger receives the node's log. Default: [slog.Default].
	Logger *slog.Logger
	// TracerProvider makes a span for each attempt. Default: the global one.
	TracerProvider trace.TracerProvider
	// Observe, if set, is told of each result that this node records. Of a completion in the worker's own transaction,
	// a suspension, or a fault that is no attempt's result, one node is told, usually within a second. That need not
	// be the node that ran the attempt. It is called concurrently and must not block.
	Observe func(jobs.Result)
}

// Capability declares how a kind of work is treated. A declaration holds while its node runs, and until a later node
// with one of the same workers runs without it. Where nodes differ, the strictest limit holds, and otherwise the latest node's word.
type Capability struct {
	Name string
	// Policy is declared, as a whole, if any of its fields is set.
	Policy outcome.Policy
	// Strategy picks among its workers. It and Overflow are declared together, if either is set.
	// Default: [routing.Priority], which leaves the choice to [Config.Strategy].
	Strategy routing.StrategyName
	// Overflow sends a job to the next worker when the preferred one is full or at its limit.
	Overflow bool
	// Limit bounds its jobs across the cluster. Default: none.
	Limit *flow.Limit
	// OnFault names a capability that gets a job for each of this one's faults, with a [jobs.Fault] as its input.
	// That job's own fault gets none. Default: none.
	OnFault *string
	// Retention takes the place of [Config.Retention] for its jobs, in each field that is set. Of several nodes' the longest holds.
	// Audit must be zero.
	Retention Retention
}

// Retention says how long jobs are kept once final. A zero field stands for its default.
type Retention struct {
	// Succeeded defaults to 7 days.
	Succeeded time.Duration
	// Faulted defaults to 30 days.
	Faulted time.Duration
	// Cancelled defaults to 7 days.
	Cancelled time.Duration
	// Audit is for the record of operators' acts, and defaults to 400 days.
	Audit time.Duration
}

func (r Retention) validate() error {
	if min(r.Succeeded, r.Faulted, r.Cancelled, r.Audit) < 0 {
		return errors.New("retention is negative: use a positive duration")
	}
	return nil
}

func (r Retention) stored() store.Retention {
	return store.Retention{
		Succeeded: r.Succeeded.Microseconds(), Faulted: r.Faulted.Microseconds(), Cancelled: r.Cancelled.Microseconds(), Audit: r.Audit.Microseconds(),
	}
}

// complete sets the defaults and checks the result.
func (c Config) complete() (Config, error) {
	if c.Name == "" {
		var err error
		if c.Name, err = os.Hostname(); err != nil {
			return c, fmt.Errorf("the host's name is unknown, so set Name: %w", err)
		}
	}
	c.Lease = cmp.Or(c.Lease, 10*time.Second)
	c.ShutdownGrace = cmp.Or(c.ShutdownGrace, 25*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}

	switch {
	case c.Lease < time.Second:
		return c, fmt.Errorf("lease is %s: use at least 1s", c.Lease)
	case c.MaxConnections != 0 && c.MaxConnections < store.FewestConnections:
		return c, fmt.Errorf("max connections is %d: a node needs at least %d", c.MaxConnections, store.FewestConnections)
	case c.ShutdownGrace < 0:
		return c, fmt.Errorf("shutdown grace is %s: use a positive duration", c.ShutdownGrace)
	case slices.Contains(c.Backends, nil) || slices.Contains(c.Handlers, nil):
		return c, errors.New("a backend or handler is nil: leave it out")
	case slices.ContainsFunc(c.Middleware, func(m routing.Middleware) bool { return m == nil }):
		return c, errors.New("a middleware is nil: leave it out")
	}
	return c, errors.Join(
		routing.ValidateName("the node's name", c.Name),
		c.Retention.validate(),
		checkEach("worker", c.Workers, func(w routing.Worker) string { return w.Name }, routing.Worker.Validate),
		checkEach("capability", c.Capabilities, func(c Capability) string { return c.Name }, Capability.validate),
		checkEach("limit", slices.Sorted(maps.Keys(c.NamedLimits)), func(name string) string { return name }, func(name string) error {
			return cmp.Or(routing.ValidateLimitName(name), c.NamedLimits[name].Validate())
		}),
		checkEach("backend", c.backends(), routing.Backend.Name, func(b routing.Backend) error { return routing.ValidateName("name", b.Name()) }),
	)
}

func checkEach[T any](kind string, items []T, name func(T) string, check func(T) error) error {
	seen := map[string]bool{}
	for _, item := range items {
		if err := check(item); err != nil {
			return fmt.Errorf("%s %.40q: %w", kind, name(item), err)
		}
		if seen[name(item)] {
			return fmt.Errorf("%s %q: the name is taken: give each its own", kind, name(item))
		}
		seen[name(item)] = true
	}
	return nil
}

func (c Capability) validate() error {
	if c.OnFault != nil && *c.OnFault != "" {
		if err := routing.ValidateName("on_fault", *c.OnFault); err != nil {
			return err
		}
	}
	if c.Retention.Audit != 0 {
		return errors.New("the audit's retention is the cluster's: set it in Config.Retention")
	}
	return errors.Join(
		routing.ValidateName("name", c.Name), c.Policy.Validate(), c.Strategy.Validate(), c.Retention.validate(), cmp.Or(c.Limit, &flow.Limit{}).Validate())
}

func (c Config) backends() routing.Backends {
	return append(slices.Clone(c.Backends), local.New(c.Handlers...))
}

func (c Config) capabilities() []store.Capability {
	var all []store.Capability
	for _, capability := range c.Capabilities {
		kept := capability.Retention.stored()
		d := store.Capability{
			Name: capability.Name, OnFault: capability.OnFault, KeepSucceeded: kept.Succeeded, KeepFaulted: kept.Faulted, KeepCancelled: kept.Cancelled,
		}
		if capability.Policy != (outcome.Policy{}) {
			d.Policy = new(store.Policy(capability.Policy.WithDefaults()))
		}
		if capability.Strategy != "" || capability.Overflow {
			d.Strategy, d.Overflow = string(cmp.Or(capability.Strategy, routing.Priority)), &capability.Overflow
		}
		if l := capability.Limit; l != nil {
			d.Limit = &store.Limit{
				Concurrency: l.Concurrency, PerTenant: l.PerTenant, Rate: l.Rate.Starts, RateMicroseconds: l.Rate.Per.Microseconds(), Fair: l.Fair,
			}
		}
		all = append(all, d)
	}
	return all
}

func (c Config) namedLimits() map[string]store.Limit {
	all := make(map[string]store.Limit, len(c.NamedLimits))
	for name, q := range c.NamedLimits {
		all[name] = store.Limit{Concurrency: q.Concurrency, Rate: q.Rate.Starts, RateMicroseconds: q.Rate.Per.Microseconds()}
	}
	return all
}
