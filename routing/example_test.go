package routing_test

import (
	"fmt"

	"github.com/sluice/sluice/routing"
)

// This strategy spreads jobs evenly over the workers that can take them.
func ExampleStrategy() {
	spread := routing.Strategy(func(job routing.Job, candidates []routing.Candidate) routing.Candidate {
		return candidates[job.ID%int64(len(candidates))]
	})
	workers := []routing.Candidate{{Worker: "east", Live: true}, {Worker: "west", Live: true}}

	fmt.Println(spread.Route(routing.Job{ID: 1}, workers).Worker)
	fmt.Println(spread.Route(routing.Job{ID: 2}, workers).Worker)
	fmt.Println(spread.Route(routing.Job{ID: 2, Tried: []string{"east"}}, workers).Worker)
	// Output:
	// west
	// east
	// west
}
