package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/routing"
)

// The bounds that sluice.read_limits has too.
const (
	mostLimits      = 8
	longestLimitKey = 255
	highestCost     = 1_000_000_000
)

// Limit names a limit in which each attempt of a job needs room.
type Limit struct {
	// Name is that of a limit in the nodes' configuration, or of one that is set at run time.
	Name string `json:"name"`
	// Key is what the limit holds for, such as a customer or a host. Each key has its own room.
	Key string `json:"key,omitempty"`
	// Cost is how much of the key's concurrency and of its rate an attempt takes. Default: 1.
	Cost int `json:"cost,omitempty"`
}

// String writes l as name:key=cost, without the parts that have their defaults.
func (l Limit) String() string {
	text := l.Name
	if l.Key != "" {
		text += ":" + l.Key
	}
	if l.Cost > 1 {
		text += "=" + strconv.Itoa(l.Cost)
	}
	return text
}

// ValidateLimits reports what is wrong with the limits of one job, as far as that shows without a database.
func ValidateLimits(limits []Limit) error {
	if len(limits) > mostLimits {
		return fmt.Errorf("limits has %d entries: a job names at most %d", len(limits), mostLimits)
	}
	for i, l := range limits {
		if err := l.validate(); err != nil {
			return fmt.Errorf("limits[%d].%w", i, err)
		}
		if slices.ContainsFunc(limits[:i], func(earlier Limit) bool { return earlier.Name == l.Name }) {
			return fmt.Errorf("limits[%d] names %q again: name a limit once, with one key and the whole cost", i, l.Name)
		}
	}
	return nil
}

func (l Limit) validate() error {
	switch length := utf8.RuneCountInString(l.Key); {
	case length > longestLimitKey:
		return fmt.Errorf("key has %d characters: use at most %d", length, longestLimitKey)
	case l.Cost < 0 || l.Cost > highestCost:
		return fmt.Errorf("cost is %d: use a whole number from 1 to %d", l.Cost, highestCost)
	}
	return cmp.Or(routing.ValidateLimitName(l.Name), storable.Text("key", l.Key))
}

// BelongsTo reports whether the key is a tenant's own: the tenant's name, or that followed by a colon and anything.
// A token that is confined to tenants names no other.
func (l Limit) BelongsTo(tenant string) bool {
	return l.Key == tenant || strings.HasPrefix(l.Key, tenant+":")
}
