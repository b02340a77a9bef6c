package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// The limits on a claim.
const (
	maxAttempts = 1000

	shortestHeartbeat, longestHeartbeat = time.Second, 24 * time.Hour
)

type claim struct {
	Worker       string   `json:"worker" maxLength:"200" doc:"The same for all of the worker's instances."`
	Capabilities []string `json:"capabilities" minItems:"1" maxItems:"1000" doc:"The kinds of work that it takes."`
	Instance     string   `json:"instance,omitempty" maxLength:"200" doc:"A name for this process, which no other instance has. An instance gets one at a time of the jobs that have gone silent three times in a row."`
	Max          *int     `json:"max,omitempty" minimum:"1" maximum:"1000" doc:"The most attempts to answer with. Default: 1."`
	Ahead        int      `json:"ahead,omitempty" minimum:"0" maximum:"1000" doc:"How many of max the worker cannot begin yet. They come last, and their timeouts run, so hand back any that cannot begin soon."`
	Wait         *span    `json:"wait,omitempty" doc:"How long to wait for the first, up to 60s. Keep it below any proxy's idle timeout. Default: 20s."`
	Heartbeat    *span    `json:"heartbeat,omitempty" doc:"How long the worker may be silent, from 1s to 24h. Default: 30s."`

	Tenants     []string     `json:"tenants,omitempty" maxItems:"1000" doc:"Those whose jobs it takes. Default: all that the token allows."`
	Timeout     *span        `json:"timeout,omitempty" doc:"How long an attempt may go without a result, a new step or a new checkpoint, unless its job has its own. Heartbeats do not extend it. Default: 60s."`
	Retry       claimRetry   `json:"retry,omitzero" doc:"How a job is tried again after an error."`
	Priority    int32        `json:"priority,omitempty" doc:"Routing prefers the highest. Default: 0."`
	Weight      int          `json:"weight,omitempty" doc:"Its share among workers of one priority. Default: 1."`
	Limit       claimLimit   `json:"limit,omitzero" doc:"Bounds the worker's attempts over all its instances."`
	Outage      *claimOutage `json:"outage,omitempty" doc:"What becomes of its jobs while it is down."`
	Concurrency int          `json:"concurrency,omitempty" doc:"Attempts at once in one instance. It only caps max."`

	Overrides map[string]claimOverride `json:"overrides,omitempty" maxProperties:"1000" doc:"By capability, what takes the place of the claim's settings."`
	Schedules []claimSchedule          `json:"schedules,omitempty" maxItems:"1000" doc:"They fire until the worker claims without them. A name that an operator, a node or other work has gets 422."`
}

type claimRetry struct {
	MaxAttempts int    `json:"max_attempts,omitempty" doc:"How many attempts may end in an error, the first included. A new step or checkpoint starts the count anew. Default: 20."`
	Delay       *span  `json:"delay,omitempty" doc:"The wait before the first retry. Default: 1s."`
	Backoff     string `json:"backoff,omitempty" enum:"fixed,exponential,exponential_jitter" doc:"How the wait grows. Default: exponential_jitter."`
	MaxDelay    *span  `json:"max_delay,omitempty" doc:"The longest wait. Default: 1h, or delay if that is longer."`
}

type claimLimit struct {
	Concurrency int    `json:"concurrency,omitempty" doc:"Attempts at once. Default: no limit."`
	Rate        string `json:"rate,omitempty" example:"100/s" doc:"Starts in a period, like 100/s or 5/10s. Default: no limit."`
}

type claimOutage struct {
	Wait *span `json:"wait,omitempty" doc:"How long jobs wait at no cost while the worker says that it is unavailable. Default: 6h."`
}

// parse checks a claim, and sets the defaults that are not a worker's.
func (c claim) parse() (pull.Claim, error) {
	w, err := c.worker()
	parsed := pull.Claim{Worker: w, Max: *cmp.Or(c.Max, new(1)), Wait: c.Wait.or(20 * time.Second), Heartbeat: c.Heartbeat.or(30 * time.Second)}
	if parsed.Instance = c.Instance; err == nil && c.Instance != "" {
		err = routing.ValidateName("instance", c.Instance)
	}
	switch {
	case err != nil:
		return parsed, err
	case parsed.Max < 1 || parsed.Max > maxAttempts:
		return parsed, fmt.Errorf("max is %d: use 1 to %d", parsed.Max, maxAttempts)
	case c.Ahead < 0 || c.Ahead > parsed.Max:
		return parsed, fmt.Errorf("ahead is %d: use 0 to max, which is %d", c.Ahead, parsed.Max)
	case parsed.Wait > maxWait:
		return parsed, fmt.Errorf("wait is %s: use at most 60s, and claim again", parsed.Wait)
	case parsed.Heartbeat < shortestHeartbeat || parsed.Heartbeat > longestHeartbeat:
		return parsed, fmt.Errorf("heartbeat is %s: use 1s to 24h", parsed.Heartbeat)
	}
	slots := parsed.Max - c.Ahead
	parsed.Max, parsed.Worker.Concurrency = min(parsed.Max, cmp.Or(c.Concurrency, maxAttempts)), 0
	parsed.Ahead = max(0, parsed.Max-slots)
	if parsed.Overrides, err = c.overrides(); err != nil {
		return parsed, err
	}
	parsed.Schedules, err = c.schedules()
	return parsed, err
}

func (c claim) worker() (routing.Worker, error) {
	rate, rateErr := routing.ParseRate(c.Limit.Rate)
	w := routing.Worker{
		Name: c.Worker, Capabilities: c.Capabilities, Tenants: c.Tenants, Priority: int(c.Priority), Weight: c.Weight, Concurrency: c.Concurrency,
		Limit: routing.Limit{Concurrency: c.Limit.Concurrency, Rate: rate}, Timeout: c.Timeout.or(0), Function: routing.None{},
		Retry: outcome.Retry{
			MaxAttempts: c.Retry.MaxAttempts, Delay: c.Retry.Delay.orDefault(), MaxDelay: c.Retry.MaxDelay.orDefault(),
			Backoff: outcome.Backoff(strings.ToLower(c.Retry.Backoff)),
		},
	}
	if c.Outage != nil {
		w.Outage = &routing.Outage{Wait: c.Outage.Wait.or(routing.Worker{}.WithDefaults(nil).Outage.Wait)}
	}
	switch nameErr := routing.ValidateName("worker", c.Worker); {
	case nameErr != nil:
		return w, nameErr
	case c.Tenants != nil && len(c.Tenants) == 0:
		return w, errors.New("tenants is empty: list at least one, or leave it out for all")
	case c.Timeout != nil && w.Timeout == 0:
		return w, errors.New("timeout is 0s: use a positive duration, or leave it out for 60s")
	case rateErr != nil:
		return w, fmt.Errorf("limit: %w", rateErr)
	}
	return w, w.Validate()
}

func (s *span) or(usual time.Duration) time.Duration {
	if s == nil {
		return usual
	}
	return time.Duration(*s)
}

// orDefault is for a setting whose zero stands for its default. One that is given as zero is the shortest that the database keeps.
func (s *span) orDefault() time.Duration {
	if s == nil {
		return 0
	}
	return max(time.Duration(*s), time.Microsecond)
}

// beyondReach is the constraint that the database names when it refuses what an attempt's token may not enqueue or read.
const beyondReach = "may_enqueue"

// confine holds a worker to what its caller may claim for.
func confine(w *routing.Worker, to auth.Confinement) error {
	if w.Tenants == nil {
		w.Tenants = to.Tenants
	}
	return cmp.Or(
		within("capabilities", w.Capabilities, to.Capabilities),
		within("tenants", w.Tenants, to.Tenants),
		within("workers", []string{w.Name}, to.Workers))
}

func within(key string, names, allowed []string) error {
	for _, name := range names {
		if len(allowed) > 0 && !slices.Contains(allowed, name) {
			return huma.Error403Forbidden(fmt.Sprintf("%q is not among the token's %s: claim without it, or add it in http.tokens", name, key))
		}
	}
	return nil
}
