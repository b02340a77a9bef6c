package recipes

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
)

// Account is the result of the step "open". Sleeping jobs have it as {"mail": "..."}.
type Account struct {
	Email string `json:"email,omitempty"`
	// Mail is the earlier name of Email. It can go with the last job that has it.
	Mail string `json:"mail,omitempty"`
}

// Trial opens an account, and reminds its owner a month later.
const Trial = jobs.Kind[string, struct{}]("trial")

func (a *App) trial(ctx context.Context, email string) (none struct{}, err error) {
	account, err := job.Step(ctx, "open", func(context.Context) (Account, error) { return Account{Email: email}, nil })
	if err != nil {
		return none, err
	}
	to := cmp.Or(account.Email, account.Mail)
	// This step is new, and a job that wakes would run it a month late. Its account tells such a job apart.
	if account.Mail == "" {
		if _, err := job.Step(ctx, "greet", func(ctx context.Context) (struct{}, error) { return none, a.Notify(ctx, to, "Welcome.") }); err != nil {
			return none, err
		}
	}
	if err := job.Sleep(ctx, "trial", 30*24*time.Hour); err != nil {
		return none, err
	}
	return job.Step(ctx, "remind", func(ctx context.Context) (struct{}, error) { return none, a.Notify(ctx, to, "Your trial has ended.") })
}
