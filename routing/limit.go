package routing

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Limit bounds a worker's attempts across all nodes. A zero field sets no bound.
type Limit struct {
	// Concurrency is how many may be running or awaiting at once.
	Concurrency int
	// Rate is how many may start in any period of its length.
	Rate Rate
}

// Rate is a number of starts in a period.
type Rate struct {
	Starts int
	Per    time.Duration
}

// ParseRate reads a count and a period, like 100/s or 5/10s. Nothing, or 0, is no rate.
func ParseRate(text string) (Rate, error) {
	if text = strings.TrimSpace(text); text == "" || text == "0" {
		return Rate{}, nil
	}
	count, period, _ := strings.Cut(strings.ToLower(text), "/")
	if period = strings.TrimSpace(period); !strings.ContainsAny(period, "0123456789") {
		period = "1" + period
	}
	n, countErr := strconv.ParseInt(strings.TrimSpace(count), 10, 32)
	per, periodErr := time.ParseDuration(period)
	if countErr != nil || periodErr != nil || n <= 0 || per <= 0 {
		return Rate{}, fmt.Errorf("rate is %.40q: use a count and a period, like 100/s, 20/m, 1000/h or 5/10s", text)
	}
	return Rate{int(n), per}, nil
}

const maxCount = 1_000_000_000

// Validate reports the first field that holds an impossible value.
func (l Limit) Validate() error {
	switch {
	case l.Concurrency < 0 || l.Concurrency > maxCount:
		return fmt.Errorf("concurrency is %d: use 1 to %d, or 0 for no limit", l.Concurrency, maxCount)
	case l.Rate != Rate{} && (l.Rate.Starts < 1 || l.Rate.Starts > maxCount || l.Rate.Per < time.Millisecond):
		return fmt.Errorf("rate is %d per %s: use 1 to %d starts in at least 1ms", l.Rate.Starts, l.Rate.Per, maxCount)
	}
	return nil
}

// ValidateLimitName is [ValidateName] for a limit that jobs name.
func ValidateLimitName(name string) error {
	if strings.HasPrefix(name, "sluice:") {
		return errors.New(`name begins with "sluice:", as only those of capabilities and workers do: choose another`)
	}
	return ValidateName("name", name)
}

// Outage says what becomes of a worker's jobs while it is unavailable.
type Outage struct {
	// Wait is how long they wait without spending a retry. After it, errors count again.
	// With zero every error counts, and the worker has no breaker.
	Wait time.Duration
}
