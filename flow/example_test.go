package flow_test

import (
	"fmt"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
)

// A limit is declared with its capability, in the Capabilities of a node's configuration.
func ExampleLimit() {
	capability := sluice.Capability{
		Name:  "read-invoice",
		Limit: &flow.Limit{Concurrency: 20, PerTenant: 5, Rate: flow.Rate{Starts: 100, Per: time.Second}, Fair: true},
	}
	fmt.Println(capability.Limit.Validate())
	fmt.Println(flow.Limit{PerTenant: -1}.Validate())
	// Output:
	// <nil>
	// per_tenant is -1: use 1 to 1000000000, or 0 for no limit
}
