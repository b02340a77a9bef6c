package githubactions_test

import (
	"fmt"
	"log"

	"github.com/sluice/sluice/backend/githubactions"
	"github.com/sluice/sluice/routing"
)

func Example() {
	backend, err := githubactions.New(routing.External{BackendName: "ci"}, githubactions.Config{
		Repo:     "acme/invoices",
		Workflow: "read.yml",
		Token:    "a-token",
		APIURL:   "https://github.example.com/api/v3",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()

	worker := routing.Worker{Name: "ci-reader", Capabilities: []string{"read-invoice"}, Function: routing.None{}, Backend: "ci"}
	fmt.Println("a run has", worker.WithDefaults(backend).Timeout)
	// Output: a run has 1h0m0s
}
