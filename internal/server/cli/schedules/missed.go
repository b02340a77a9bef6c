package schedules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plumbing/timing"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/schedule"
)

func missed() *cobra.Command {
	var asJSON bool
	cmd := onOne("missed", "List the slots that made no job", func(ctx context.Context, client *schedule.Client, tenant, name string) (string, error) {
		spans, err := client.Missed(ctx, tenant, name)
		if err != nil {
			return "", err
		}
		var out strings.Builder
		if asJSON {
			err = render.JSON(&out, spans)
		} else {
			rows := [][]string{{"SINCE", "UNTIL", "SLOTS", "CAUSE"}}
			for _, s := range spans {
				// In full, so that they can be given to backfill.
				rows = append(rows, []string{s.Since.Format(time.RFC3339Nano), s.Until.Format(time.RFC3339Nano), fmt.Sprint(s.Slots), s.Cause})
			}
			err = render.Table(&out, rows)
		}
		return strings.TrimSuffix(out.String(), "\n"), err
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

// spanAction deals with a span of one schedule's slots, and returns how many.
type spanAction func(client *schedule.Client, ctx context.Context, tenant, name string, since, until time.Time) (int64, error)

func backfill() *cobra.Command {
	var dryRun bool
	cmd := onSpan("backfill", "Make a job for each missed slot of a span, and print how many", func() spanAction {
		if dryRun {
			return (*schedule.Client).PlanBackfill
		}
		return (*schedule.Client).Backfill
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only count the slots")
	return cmd
}

func dismiss() *cobra.Command {
	return onSpan("dismiss", "Forget the missed and late slots of a span, and print how many", func() spanAction { return (*schedule.Client).Dismiss })
}

func onSpan(verb, short string, choose func() spanAction) *cobra.Command {
	var (
		from, to     string
		since, until time.Time
	)
	cmd := onOne(verb, short, func(ctx context.Context, client *schedule.Client, tenant, name string) (string, error) {
		slots, err := choose()(client, ctx, tenant, name, since, until)
		return fmt.Sprint(slots), err
	})
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if since, until, err = parseSpan(strings.TrimSpace(from), strings.TrimSpace(to)); err != nil {
			return command.Usage(err)
		}
		return nil
	}
	cmd.Flags().StringVar(&from, "since", "", "the first `TIME` of the span, like 2027-01-31T09:00:00Z, or 90m or 7d ago")
	cmd.Flags().StringVar(&to, "until", "", "its last `TIME` (default: no end)")
	return cmd
}

// parseSpan returns a span that has both its ends. One date in both is that whole day.
func parseSpan(from, to string) (since, until time.Time, err error) {
	if from == "" {
		return since, until, errors.New("give --since, like 2027-01-31T09:00:00Z or 7d")
	}
	if last, err := time.Parse(time.RFC3339, to); err == nil {
		since, _, err = inspect.ParseSpan(from, "", time.Now())
		return since, last, err
	}
	since, until, err = inspect.ParseSpan(from, to, time.Now())
	return since, cmp.Or(until, timing.EndOfTime).Add(-timing.Instant), err
}
