package scheduler

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "erase TENANT", Short: "Cancel a tenant's jobs, and delete all that is kept of it",
		Example: "  scheduler erase acme --yes --wait\n  scheduler erase acme --status",
	}
	asJSON, flags := jsonFlag(cmd), cmd.Flags()
	yes := flags.Bool("yes", false, "begin the erasure, which cannot be undone")
	status := flags.Bool("status", false, "only show the tenant's latest erasure")
	wait := flags.Bool("wait", false, "return once the nodes have finished it")
	cmd.MarkFlagsMutuallyExclusive("yes", "status")
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error {
		if !*yes && !*status {
			return errors.New("an erasure cannot be undone: add --yes to begin it, or --status to see how far one has come")
		}
		return routing.ValidateName("the tenant", args[0])
	})
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, args []string) error {
		ctx, client := cmd.Context(), jobs.NewClient(pool)
		if *yes {
			if _, err := client.Erase(ctx, args[0]); err != nil {
				return err
			}
		}
		erasure, err := client.Erasure(ctx, args[0])
		if err == nil && *wait && erasure.FinishedAt.IsZero() {
			fmt.Fprintln(cmd.ErrOrStderr(), "Waiting for the nodes, which go on if you stop this")
		}
		for err == nil && *wait && erasure.FinishedAt.IsZero() {
			time.Sleep(250 * time.Millisecond)
			erasure, err = client.Erasure(ctx, args[0])
		}
		if err != nil {
			return err
		}
		return printList(cmd, *asJSON, []jobs.Erasure{erasure}, []string{"TENANT", "ASKED", "FINISHED", "JOBS", "WAITS FOR"}, func(e jobs.Erasure) []string {
			return []string{e.Tenant, render.Time(e.AskedAt), render.Time(e.FinishedAt), fmt.Sprint(e.Jobs), e.WaitsFor}
		})
	})
	return cmd
}
