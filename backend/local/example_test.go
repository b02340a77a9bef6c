package local_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func ExampleFunc() {
	type Invoice struct{ Pages int }
	read := local.Func(func(_ context.Context, in Invoice) (outcome.Outcome, error) {
		if in.Pages > 10 {
			return outcome.Decline("more than 10 pages"), nil
		}
		return outcome.Succeed(4200), nil
	})

	reply, err := local.New().Execute(context.Background(), read, routing.Task{Input: json.RawMessage(`{"Pages": 12}`)})
	if err != nil {
		log.Fatal(err)
	}
	record := reply.(routing.Done).Outcome.Record()
	fmt.Println(record.Kind, record.Reason)
	// Output: declined more than 10 pages
}

// Greeting is a function type of the application's own.
type Greeting string

func (Greeting) FunctionType() string { return "greeting" }

type greeter struct{}

func (greeter) Accepts(fn routing.Function) bool {
	_, ok := fn.(Greeting)
	return ok
}

func (greeter) Run(_ context.Context, fn routing.Function, task routing.Task) (outcome.Outcome, error) {
	return outcome.Succeed(fmt.Sprint(fn, ", ", task.Tenant)), nil
}

func ExampleHandler() {
	fmt.Println(local.New().CanExecute(Greeting("hello")))
	fmt.Println(local.New(greeter{}).CanExecute(Greeting("hello")))
	// Output:
	// false
	// true
}
