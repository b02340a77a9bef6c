//go:build unix

package script_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/sluice/sluice/backend/script"
	"github.com/sluice/sluice/routing"
)

func Example() {
	backend, err := script.New(routing.External{BackendName: "shout"}, script.Config{Command: []string{"tr", "a-z", "A-Z"}})
	if err != nil {
		log.Fatal(err)
	}
	reply, err := backend.Execute(context.Background(), routing.None{}, routing.Task{Input: json.RawMessage(`["paid"]`)})
	if err != nil {
		log.Fatal(err)
	}
	record := reply.(routing.Done).Outcome.Record()
	fmt.Println(record.Kind, string(record.Output))
	// Output: success ["PAID"]
}
