package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func cancelJobs() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cancel ID... | FILTER...", Short: "Cancel jobs, or a group's jobs and schedules",
		Long: `Cancel jobs by their ids, or all unfinished jobs that match the filters.
A faulted job that has steps to undo takes a cancel by its id, which undoes them.

A group, key or schedule belongs to one tenant, which is "default" unless --tenant names it.
With no other filter, --group-key also deletes the group's schedules.

Filters take the jobs that match at the start, 100 to a transaction. If another
transaction holds one for two seconds, the command stops and says how many it
has changed.`,
		Example: "  scheduler jobs cancel --capability read-invoice --cause unserved --dry-run",
	}
	t := newTargets(cmd)
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		client := jobs.NewClient(pool)
		if t.GroupKey != "" {
			t.Tenant = cmp.Or(t.Tenant, routing.DefaultTenant)
		}
		switch {
		case len(t.ids) > 0:
			return t.ids.change(cmd, client, client.Cancel, "cancelled", "a cancel needs a job that is unfinished, or has faulted with steps to undo")
		case t.GroupKey != "" && reflect.DeepEqual(t.Filter, jobs.Filter{GroupKey: t.GroupKey, Tenant: t.Tenant}):
			return t.cancelGroup(cmd, pool)
		}
		return t.changeAll(cmd, client.CancelAll, "cancel", "cancelled")
	})
	return cmd
}

func runJobsNow() *cobra.Command {
	var ids jobIDs
	return &cobra.Command{
		Use: "run-now ID...", Short: "End jobs' back-off, delay or sleep", Args: ids.parse,
		RunE: onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
			client := jobs.NewClient(pool)
			return ids.change(cmd, client, client.RunNow, "ended the delay of", "it has no back-off or delay to end")
		}),
	}
}

// targets are the jobs that a command changes: some ids, or else a selection.
type targets struct {
	ids jobIDs
	jobs.Selection
	// dryRunsIDs says that --dry-run has something to tell of jobs that are named.
	dryRunsIDs bool
}

func newTargets(cmd *cobra.Command) *targets {
	t := new(targets)
	filterFlags(cmd, &t.Filter)
	cmd.Flags().IntVar(&t.Limit, "limit", 0, "only the newest `N` jobs that match")
	cmd.Flags().BoolVar(&t.DryRun, "dry-run", false, "count the jobs that match, and change nothing")
	cmd.Args = t.parse
	return t
}

func (t *targets) parse(cmd *cobra.Command, args []string) error {
	if err := noEmptyFlags(cmd); err != nil {
		return err
	}
	switch flags := cmd.Flags(); {
	case flags.Changed("limit") && t.Limit < 1, flags.Changed("before") && t.Before < 1:
		return errors.New("--limit or --before is below 1: raise it, or leave it out")
	case len(args) > 0 && !reflect.DeepEqual(t.Selection, jobs.Selection{DryRun: t.DryRun && t.dryRunsIDs}):
		return errors.New("there are ids, and filters or --dry-run: give one or the other")
	case len(args) > 0:
		return t.ids.parse(cmd, args)
	case reflect.DeepEqual(t.Filter, jobs.Filter{}):
		return errors.New("name a job by its id, or give a filter such as --capability")
	}
	return nil
}

func (t *targets) changeAll(cmd *cobra.Command, apply func(context.Context, jobs.Selection) (jobs.Tally, error), verb, done string) error {
	tally, err := apply(cmd.Context(), t.Selection)
	line := done + " " + render.Count(tally.Changed, "job")
	switch {
	case err != nil && tally.Changed > 0:
		return fmt.Errorf("%s of %d, and then: %w", line, tally.Matched, err)
	case err != nil:
		return err
	case t.DryRun:
		line = "would " + verb + " " + render.Count(tally.Matched, "job")
	case tally.Changed < tally.Matched:
		line += fmt.Sprintf("; %d more had moved on meanwhile, with a parent or by themselves", tally.Matched-tally.Changed)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), line)
	if tally.Plan != nil {
		printPlan(cmd.OutOrStdout(), tally.Plan)
	}
	return err
}

func (t *targets) cancelGroup(cmd *cobra.Command, pool *pgxpool.Pool) (err error) {
	const count = `
		select (select count(*) from sluice.jobs where group_key = $1 and tenant = $2 and finished_at is null)
		     + (select count(*) from sluice.schedules where group_key = $1 and tenant = $2)`
	done, n := "cancelled", int64(0)
	if t.DryRun {
		done, err = "would cancel", connect.To(pool).QueryRow(cmd.Context(), count, t.GroupKey, t.Tenant).Scan(&n)
	} else {
		n, err = jobs.NewClient(pool).CancelGroup(cmd.Context(), t.GroupKey, t.Tenant)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %d of the jobs and schedules in group %q of tenant %q\n", done, n, t.GroupKey, t.Tenant)
	return err
}
