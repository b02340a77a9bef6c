package sluicetest_test

import (
	"context"
	"testing"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/sluicetest"
)

func TestRedoneStepHasANewKey(t *testing.T) {
	const ship = jobs.Kind[struct{}, string]("ship")
	keys := map[string]bool{}
	j := sluicetest.NewJob(t, ship, ship.Worker(func(ctx context.Context, _ struct{}) (string, error) {
		if _, err := job.Step(ctx, "ship", func(ctx context.Context) (bool, error) { keys[job.Key(ctx)] = true; return true, nil }); err != nil {
			return "", err
		}
		return job.WaitFor[string](ctx, "delivered", 0)
	}), struct{}{})
	_, _ = j.Attempt()
	j.Cancel()
	j.ReplayFrom("ship")
	_, _ = j.Attempt()
	if len(keys) != 2 {
		t.Errorf("the step had the keys %v, want two", keys)
	}
}
