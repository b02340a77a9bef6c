package scheduler

import (
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/inspect"
)

func auditCommand() *cobra.Command {
	var f inspect.ActFilter
	cmd := &cobra.Command{Use: "audit", Short: "List what operators have done, newest first"}
	asJSON, flags := jsonFlag(cmd), cmd.Flags()
	flags.StringVar(&f.Actor, "actor", "", "only the acts of the token, caller or role with this `NAME`")
	flags.StringVar(&f.Action, "action", "", "only this `ACTION`, such as cancel or pause_worker")
	flags.StringVar(&f.Subject, "subject", "", "only acts on what has this `NAME`")
	flags.StringVar(&f.Tenant, "tenant", "", "only acts on this `TENANT`'s jobs and schedules")
	flags.Int64Var(&f.JobID, "job-id", 0, "only acts on the job with this `ID`")
	spanFlags(flags, &f.Since, &f.Until, "acts")
	flags.Int64Var(&f.Before, "before", 0, "only acts older than this `ID`")
	limit := flags.Int("limit", 100, "list at most `N` acts, up to 1000")

	cmd.Args = cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		if *limit < 1 || *limit > 1000 {
			return fmt.Errorf("--limit is %d: use 1 to 1000", *limit)
		}
		return noEmptyFlags(cmd)
	})
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		acts, next, err := inspect.Acts(cmd.Context(), pool, f, *limit)
		if err != nil {
			return err
		}
		if next != 0 {
			defer fmt.Fprintf(cmd.ErrOrStderr(), "There are more: add --before %d\n", next)
		}
		header := []string{"ID", "AT", "ACTOR", "ROLE", "ACTION", "SUBJECT", "TENANT", "DETAIL"}
		return printList(cmd, *asJSON, acts, header, func(a inspect.Act) []string {
			return []string{strconv.FormatInt(a.ID, 10), render.Time(a.At), a.Actor, a.Role, a.Action, a.Kind + " " + a.Subject, a.Tenant, excerpt(a.Detail)}
		})
	})
	return cmd
}
