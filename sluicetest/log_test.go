package sluicetest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/sluicetest"
)

func TestLinesAndMessagesAreKeptOverAttempts(t *testing.T) {
	j := sluicetest.NewJob(t, play, routing.Worker{
		Name: "talker", Capabilities: []string{string(play)},
		Function: local.Func(func(ctx context.Context, in string) (outcome.Outcome, error) {
			job.Logger(ctx).Info("heard", "word", in)
			if err := job.Emit(ctx, strings.Repeat("x", 64<<10)); !errors.Is(err, job.ErrInvalid) {
				t.Errorf("a message past the limit gives %v", err)
			}
			return nil, errors.Join(job.Emit(ctx, in), errFlaky)
		}),
	}, "hi")
	for range 2 {
		if _, err := j.Attempt(); !errors.Is(err, errFlaky) {
			t.Fatal(err)
		}
	}
	if lines := j.Logs(); len(lines) != 2 || lines[1].Attempt != 2 || lines[1].Message != "heard word=hi" {
		t.Errorf("the log is %v", lines)
	}
	if got := fmt.Sprintf("%s", j.Messages()); got != `["hi" "hi"]` {
		t.Errorf("the messages are %s", got)
	}
}
