package executor_test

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

func Example() {
	slow, err := executor.New(routing.Worker{
		Function: local.Func(func(ctx context.Context, _ struct{}) (outcome.Outcome, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}),
	})
	if err != nil {
		log.Fatal(err)
	}

	task := routing.Task{Input: json.RawMessage(`{}`), Deadline: time.Now().Add(10 * time.Millisecond)}
	reply, err := slow.Execute(context.Background(), local.New(), task)
	fmt.Println(reply.(routing.Done).Outcome.Record().Kind, err)
	// Output: expired <nil>
}
