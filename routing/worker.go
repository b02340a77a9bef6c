// Package routing says which backend may run a worker, and which worker gets a job.
//
// A backend gets work when two predicates hold: it supports the capability and
// tenant, and it can execute the worker's function. [Backends] composes the
// two, and nothing else does. The package has no effects: it reads no database
// and no clock.
package routing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/outcome"
)

// DefaultTenant is the tenant of a job that names none.
const DefaultTenant = "default"

// Function is what a worker runs in-process. The set is open: any type is a
// function once some handler accepts it.
type Function interface {
	// FunctionType names the kind of function, for messages.
	FunctionType() string
}

// None is the function of a worker whose work happens elsewhere.
type None struct{}

// FunctionType implements [Function].
func (None) FunctionType() string { return "none" }

// Worker is a named provider of capabilities. A zero field stands for its default.
type Worker struct {
	// Name identifies the worker across the cluster: nodes that use one name serve one worker.
	Name string
	// Capabilities are the kinds of work that it does.
	Capabilities []string
	// Tenants are those that it works for. Default: all.
	Tenants []string
	// MayEnqueue are the capabilities beside its own that its attempts' tokens may spawn or enqueue, in
	// their job's tenant. "*" is all, for any tenant. A Go function that calls package job needs none.
	MayEnqueue []string
	// Priority ranks it among a capability's workers: highest first, ties by name.
	Priority int
	// Weight is its share of the jobs among workers of one priority, under the
	// strategies [Weighted] and [LeastBusy], up to 1,000,000. Default: 1.
	Weight int
	// Limit bounds its attempts over the whole cluster. Where nodes differ, the strictest holds.
	Limit Limit
	// Outage says how long jobs wait, at no cost, while it is unavailable. Default: 6h.
	Outage *Outage
	// Concurrency is how many attempts it runs at once on one node, up to 5,000. Default: 100.
	Concurrency int
	// Timeout bounds each attempt. Default: 60s, or 1h on a backend that awaits.
	Timeout time.Duration
	// Retry says how its errors are retried.
	Retry outcome.Retry
	// MapInput is a jq program that turns the job's input into the worker's. It
	// can read the outputs of the job's parents from $parents. Default: ".".
	MapInput string
	// MapOutput is a jq program that turns a success's output into the job's. Default: ".".
	MapOutput string
	// Function is what it runs in-process, or [None].
	Function Function
	// Backend names the only backend that may run it. Default: the first that accepts it.
	Backend string
}

const (
	maxNameLength  = 200
	maxConcurrency = 5000
	maxWeight      = 1_000_000
)

// Validate reports the first field that holds an impossible value.
func (w Worker) Validate() error {
	if err := ValidateName("name", w.Name); err != nil {
		return err
	}
	for _, capability := range w.Capabilities {
		if err := ValidateName("capability", capability); err != nil {
			return err
		}
	}
	for _, tenant := range w.Tenants {
		if err := ValidateName("tenant", tenant); err != nil {
			return err
		}
	}
	for _, capability := range w.MayEnqueue {
		if err := ValidateName("one of may_enqueue", capability); err != nil {
			return err
		}
	}
	switch {
	case len(w.Capabilities) == 0:
		return errors.New("capabilities is empty: list at least one")
	case w.Function == nil:
		return errors.New("function is nil: set one, or routing.None{} for an external worker")
	case w.Concurrency < 0 || w.Concurrency > maxConcurrency:
		return fmt.Errorf("concurrency is %d: use 1 to %d", w.Concurrency, maxConcurrency)
	case w.Timeout < 0:
		return fmt.Errorf("timeout is %s: use a positive duration", w.Timeout)
	case w.Weight < 0 || w.Weight > maxWeight:
		return fmt.Errorf("weight is %d: use 1 to %d", w.Weight, maxWeight)
	case w.Outage != nil && w.Outage.Wait < 0:
		return fmt.Errorf("outage: wait is %s: use a positive duration, or 0s to count every error", w.Outage.Wait)
	}
	if err := w.Limit.Validate(); err != nil {
		return fmt.Errorf("limit: %w", err)
	}
	if err := w.Retry.Validate(); err != nil {
		return fmt.Errorf("retry: %w", err)
	}
	return nil
}

// ValidateName checks the name of a worker, capability, tenant or node. The
// error calls it what.
func ValidateName(what, name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return fmt.Errorf("%s is empty: give it 1 to %d characters", what, maxNameLength)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return fmt.Errorf("%s %.40q is not text: use UTF-8 without NUL", what, name)
	case utf8.RuneCountInString(name) > maxNameLength:
		return fmt.Errorf("%s %.40q... is too long: use at most %d characters", what, name, maxNameLength)
	}
	return nil
}

// covers reports whether name is in list, where an empty list holds every name.
func covers(list []string, name string) bool {
	return len(list) == 0 || slices.Contains(list, name)
}
