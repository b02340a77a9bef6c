package scheduler

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/jobs"
)

const replayRule = "only a faulted or cancelled job can be replayed"

func replayJobs() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay ID... | FILTER...", Short: "Have faulted or cancelled jobs go on where they stopped",
		Long: `Have jobs go on where they stopped: by their ids, or all faulted jobs that
match the filters. For cancelled ones instead, add --state cancelled.

Finished steps are not done again, unless --from-step or --afresh asks for that.
If any of the jobs lacks that step, none is replayed. Descendants that faulted on
a job's account come with it.

Filters take the jobs that match at the start, 100 to a transaction. If another
transaction holds one for two seconds, the command stops and says how many it
has changed.`,
		Example: `  scheduler jobs replay --capability read-invoice --cause retries_exhausted --dry-run
  scheduler jobs replay 7 --from-step ship --dry-run`,
	}
	t := newTargets(cmd)
	t.dryRunsIDs = true
	cmd.Flags().Lookup("dry-run").Usage = "say what would run again, and change nothing"
	fromStep := cmd.Flags().String("from-step", "", "do the step `NAME` again, and every later one")
	afresh := cmd.Flags().Bool("afresh", false, "do the whole job again")
	cmd.MarkFlagsMutuallyExclusive("from-step", "afresh")
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		var options []jobs.ReplayOption
		if *fromStep != "" {
			options = append(options, jobs.FromStep(*fromStep))
		} else if *afresh {
			options = append(options, jobs.Afresh())
		}
		client := jobs.NewClient(pool)
		if len(t.ids) > 0 {
			return t.replayIDs(cmd, client, options)
		}
		return t.changeAll(cmd, func(ctx context.Context, s jobs.Selection) (jobs.Tally, error) {
			return client.ReplayAll(ctx, s, options...)
		}, "replay", "replayed")
	})
	return cmd
}

func (t *targets) replayIDs(cmd *cobra.Command, client *jobs.Client, options []jobs.ReplayOption) error {
	// If one of them lacks the step, none is replayed.
	plan, err := client.PlanReplay(cmd.Context(), t.ids, options...)
	if err != nil {
		return err
	}
	if !t.DryRun {
		return t.ids.change(cmd, client, func(ctx context.Context, id int64) (bool, error) {
			return client.Replay(ctx, id, options...)
		}, "replayed", replayRule)
	}
	defer printPlan(cmd.OutOrStdout(), plan)
	return t.ids.change(cmd, client, func(ctx context.Context, id int64) (bool, error) {
		own, err := client.PlanReplay(ctx, []int64{id})
		return err == nil && own.Jobs > 0, err
	}, "would replay", replayRule)
}

func printPlan(out io.Writer, plan *jobs.ReplayPlan) {
	for _, sentence := range plan.Describe() {
		fmt.Fprintln(out, "   "+sentence)
	}
}
