package journal

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"
)

// highestCost is the most that the database takes for one limit.
const highestCost = 1_000_000_000

// Costs adds up what an attempt has really used, by the name of the limit. It is safe for concurrent use.
type Costs struct {
	mu     sync.Mutex
	totals map[string]int
	unread error
}

// Add counts a negative cost as zero.
func (c *Costs) Add(limit string, cost int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.totals == nil {
		c.totals = map[string]int{}
	}
	c.totals[limit] = min(c.totals[limit]+min(max(cost, 0), highestCost), highestCost)
}

// AddJSON adds the costs that a worker has written as an object. What it cannot read, [Costs.Totals] reports.
func (c *Costs) AddJSON(object string) {
	var costs map[string]*uint32
	if json.Unmarshal([]byte(object), &costs) != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unread = fmt.Errorf(`used is %.60q: write whole numbers by limit, like {"llm-tokens": 800}`, object)
		return
	}
	for limit, cost := range costs {
		if cost != nil {
			c.Add(limit, int(min(*cost, highestCost)))
		}
	}
}

// Totals is nil if nothing was added.
func (c *Costs) Totals() (map[string]int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.totals), c.unread
}
