package camel_test

import (
	"fmt"
	"log"

	"github.com/sluice/sluice/backend/camel"
	"github.com/sluice/sluice/routing"
)

func Example() {
	backend, err := camel.New(routing.External{BackendName: "route"}, camel.Config{URL: "http://127.0.0.1:9000/read-later", Pattern: camel.InOnly})
	if err != nil {
		log.Fatal(err)
	}
	worker := routing.Worker{Name: "reader", Capabilities: []string{"read-invoice"}, Function: routing.None{}, Backend: "route"}
	fmt.Println("an in_only route may take", worker.WithDefaults(backend).Timeout)
	// Output: an in_only route may take 1h0m0s
}
