package scheduler

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/jobs"
)

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "jobs", Short: "List, show, cancel, replay, hasten and signal jobs"}
	cmd.AddCommand(listJobs(), showJob(), listEvents(), showLog(), cancelJobs(), replayJobs(), runJobsNow(), signalJob(), watchJob(), jobToken())
	return cmd
}

// filterFlags are the flags that pick jobs.
func filterFlags(cmd *cobra.Command, f *jobs.Filter) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&f.State), "state", "", "only jobs in this `STATE`")
	flags.StringVar(&f.Capability, "capability", "", "only jobs of this `CAPABILITY`")
	flags.StringVar(&f.Tenant, "tenant", "", "only this `TENANT`'s jobs")
	flags.StringVar(&f.Worker, "worker", "", "only jobs whose latest attempt was this `WORKER`'s")
	flags.StringVar(&f.Key, "key", "", "only jobs with this `KEY`")
	flags.StringVar(&f.GroupKey, "group-key", "", "only the group with this `KEY`")
	flags.Var(tagsFlag{&f.Tags}, "tag", "only jobs with this tag, written `NAME:VALUE`; repeat it for jobs that have several")
	flags.Int64Var(&f.ParentID, "parent-id", 0, "only the children that the job with this `ID` has spawned")
	flags.StringVar(&f.Schedule, "schedule", "", "only jobs that this `SCHEDULE` fired")
	flags.StringVar(&f.Cause, "cause", "", "only jobs whose reason starts with this `WORD`, such as retries_exhausted")
	flags.StringVar(&f.Text, "text", "", "only jobs with this `TEXT` in a key, the input or the reason")
	spanFlags(flags, &f.Since, &f.Until, "jobs created")
	flags.Int64Var(&f.Before, "before", 0, "only jobs older than this `ID`")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(
		[]string{"queued", "held", "running", "awaiting", "succeeded", "faulted", "cancelled"}, cobra.ShellCompDirectiveNoFileComp))
}

func listJobs() *cobra.Command {
	var f jobs.Filter
	cmd := &cobra.Command{Use: "list", Short: "List jobs, newest first", Args: cobra.NoArgs}
	cmd.Long = "List jobs, newest first. If there may be more, it prints the --before of the next page."
	asJSON := jsonFlag(cmd)
	filterFlags(cmd, &f)
	cmd.Flags().IntVar(&f.Limit, "limit", 100, "list at most `N` jobs, up to 1000")

	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		page, err := jobs.NewClient(pool).Search(cmd.Context(), f)
		if err != nil {
			return err
		}
		if page.Next != 0 {
			defer fmt.Fprintf(cmd.ErrOrStderr(), "There may be more: add --before %d\n", page.Next)
		}
		header := []string{"ID", "CAPABILITY", "TENANT", "STATE", "WORKER", "ATTEMPTS", "CREATED", "REASON"}
		return printList(cmd, *asJSON, page.Jobs, header, func(j jobs.Job) []string {
			return []string{
				strconv.FormatInt(j.ID, 10), j.Capability, j.Tenant, string(j.State), j.Worker,
				strconv.Itoa(j.Attempts), render.Time(j.CreatedAt), render.Clip(j.Reason, 80),
			}
		})
	})
	return cmd
}

// printList writes items as a JSON array, or as a table with a row for each.
func printList[T any](cmd *cobra.Command, asJSON bool, items []T, header []string, row func(T) []string) error {
	if asJSON {
		return render.JSON(cmd.OutOrStdout(), items)
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return render.Table(cmd.OutOrStdout(), rows)
}

func showJob() *cobra.Command {
	var ids jobIDs
	cmd := &cobra.Command{Use: "show ID", Short: "Tell a job's story, and why it waits", Args: cobra.MatchAll(ids.parse, cobra.ExactArgs(1))}
	cmd.Long = "Print a job's progress, steps and latest 1,000 events, and why it waits or faulted."
	asJSON := jsonFlag(cmd)
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		s, err := readStory(cmd.Context(), pool, ids[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return render.JSON(cmd.OutOrStdout(), s)
		}
		return s.print(cmd.OutOrStdout())
	})
	return cmd
}

// jobIDs are a command's arguments.
type jobIDs []int64

func (ids *jobIDs) parse(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name a job by its id")
	}
	for _, arg := range args {
		id, err := strconv.ParseInt(arg, 10, 64)
		if err != nil || id < 1 {
			return fmt.Errorf("%.40q is not a job's id: use a number from `jobs list`", arg)
		}
		*ids = append(*ids, id)
	}
	return nil
}

// change applies a transition to each job, and goes on past those whose state rules it out.
func (ids *jobIDs) change(cmd *cobra.Command, client *jobs.Client, apply func(context.Context, int64) (bool, error), done, rule string) error {
	var refusals []error
	for _, id := range *ids {
		changed, err := apply(cmd.Context(), id)
		if err != nil {
			return errors.Join(append(refusals, fmt.Errorf("job %d: %w", id, err))...)
		}
		if changed {
			fmt.Fprintf(cmd.OutOrStdout(), "%s job %d\n", done, id)
			continue
		}
		job, err := client.Get(cmd.Context(), id)
		if err == nil {
			err = fmt.Errorf("job %d is %s: %s", id, job.State, rule)
		}
		refusals = append(refusals, err)
	}
	return errors.Join(refusals...)
}

// noEmptyFlags catches a shell variable that was not set, which would otherwise stand for the default.
func noEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed && f.Value.String() == "" {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", f.Name)
		}
	})
	return err
}
