package routing_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Middleware sees every attempt, even one whose input never reaches the function.
func ExampleMiddleware() {
	report := func(ctx context.Context, task routing.Task, next routing.Execute) (routing.Reply, error) {
		reply, err := next(ctx, task)
		if done, ok := reply.(routing.Done); ok {
			fmt.Println(string(task.Input), done.Outcome.Record().Kind)
		}
		return reply, err
	}

	// A node does this with the Middleware of its configuration.
	e, err := executor.New(routing.Worker{
		Function: local.Func(func(_ context.Context, n int) (outcome.Outcome, error) { return outcome.Succeed(2 * n), nil }),
	})
	if err != nil {
		log.Fatal(err)
	}
	e.Middleware = []routing.Middleware{report}
	for _, input := range []string{`21`, `"twenty-one"`} {
		task := routing.Task{Input: json.RawMessage(input), Deadline: time.Now().Add(time.Minute), MaxOutput: 1 << 20}
		if _, err := e.Execute(context.Background(), local.New(), task); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// 21 success
	// "twenty-one" failed
}
