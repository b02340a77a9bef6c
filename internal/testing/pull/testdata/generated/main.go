// This program runs a job with nothing but the client that openapi-generator writes from /openapi.json.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"generated/sluice"
)

func sure[T any](answer T, _ *http.Response, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return answer
}

func main() {
	config := sluice.NewConfiguration()
	config.Servers = sluice.ServerConfigurations{{URL: os.Args[1]}}
	api, ctx := sluice.NewAPIClient(config).DefaultAPI, context.Background()

	id := sure(api.Enqueue(ctx).JobRequest(sluice.JobRequest{Capability: "work", Input: map[string]int{"pages": 3}}).Execute()).Id
	attempt := sure(api.Claim(ctx).Claim(sluice.Claim{Worker: "generated", Capabilities: []string{"work"}}).Execute()).Attempts[0]
	within := context.WithValue(ctx, sluice.ContextAccessToken, attempt.Token)
	sure(api.RecordStep(within).StepRequest(sluice.StepRequest{Name: "read", Result: 1}).Execute())
	result := sluice.AttemptResult{Outcome: "success", Output: attempt.Input, Enqueue: []sluice.JobRequest{{Capability: "next"}}}
	next := sure(api.AttemptResult(within).AttemptResult(result).Execute())

	job := sure(api.Wait(ctx, id).Execute())
	events := sure(api.ListEvents(ctx, id).Execute()).Events
	fmt.Println(job.State == sluice.SUCCEEDED, job.Output, len(next.Enqueued), events[0].Type)
}
