package outcome_test

import (
	"fmt"

	"github.com/sluice/sluice/outcome"
)

func ExamplePolicy() {
	policy := outcome.Policy{OnFailure: outcome.Fault, MaxRerouteAttempts: 2}

	fmt.Println(policy.AfterOutcome(outcome.Decline("too many pages"), 1).Action)
	fmt.Println(policy.AfterOutcome(outcome.Decline("too many pages"), 2))
	fmt.Println(policy.AfterOutcome(outcome.Fail("not an invoice"), 1))
	// Output:
	// reroute
	// {fault reroutes_exhausted}
	// {fault policy}
}
