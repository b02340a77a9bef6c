package sluicetest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/sluicetest"
)

func TestProgressRenewsTheTimeoutInMemory(t *testing.T) {
	w := play.Worker(func(ctx context.Context, _ string) (string, error) {
		for page := range 10 {
			time.Sleep(45 * time.Second) //nolint:forbidigo // The clock is fake.
			if err := job.Checkpoint(ctx, page); err != nil {
				return "", err
			}
		}
		return "imported", nil
	})
	synctest.Test(t, func(t *testing.T) {
		want(t, "the output", sure(sluicetest.NewJob(t, play, w, "").Run()), "imported")

		hasty := sluicetest.NewJob(t, play, w, "")
		hasty.Timeout = 30 * time.Second
		_, err := hasty.Run()
		concluded, ok := errors.AsType[*sluicetest.OutcomeError](err)
		want(t, "a shorter timeout of its own expires it", ok && concluded.Kind == outcome.KindExpired, true)
		time.Sleep(time.Minute) //nolint:forbidigo // Its function is still asleep.
	})
}
