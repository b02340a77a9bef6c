package recipes

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// Question is put to a model with the customer's own API key.
type Question struct{ Customer, Text string }

// Ask gives the model's answer.
const Ask = jobs.Kind[Question, string]("ask")

// These are what the provider allows each API key.
var (
	llmRequests = flow.Quota{Rate: flow.Rate{Starts: 60, Per: time.Minute}}
	llmTokens   = flow.Quota{Rate: flow.Rate{Starts: 10_000, Per: time.Minute}}
)

// Submit enqueues a question, at the most that it can cost.
func (a *App) Submit(ctx context.Context, q Question) (int64, error) {
	const longestAnswer = 4000
	return Ask.Enqueue(ctx, jobs.NewClient(a.Pool), q, jobs.WithTenant(q.Customer),
		jobs.WithLimit("llm-requests", q.Customer, 1), jobs.WithLimit("llm-tokens", q.Customer, len(q.Text)+longestAnswer))
}

func (a *App) ask(ctx context.Context, q Question) (string, error) {
	answer, tokens, err := a.Model(ctx, q)
	job.Used(ctx, "llm-tokens", tokens)
	if throttled, ok := errors.AsType[*ThrottledError](err); ok {
		return "", outcome.PauseLimit(err, "llm-requests", throttled.RetryAfter)
	}
	return answer, err
}
