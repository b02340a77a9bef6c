package scheduler

import (
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/jobs"
)

// listEvents holds one page at a time, however long the history is.
func listEvents() *cobra.Command {
	var ids jobIDs
	cmd := &cobra.Command{Use: "events ID", Short: "Print all of a job's history", Args: cobra.MatchAll(ids.parse, cobra.ExactArgs(1))}
	asJSON := jsonFlag(cmd)
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) (err error) {
		client, page := jobs.NewClient(pool), story{}
		if page.Job, err = client.Get(cmd.Context(), ids[0]); err != nil {
			return err
		}
		for after, more := int64(0), true; more && err == nil; {
			if page.Events, more, err = client.EventsAfter(cmd.Context(), page.ID, after, 0); len(page.Events) == 0 {
				return err
			}
			after = page.Events[len(page.Events)-1].ID
			if !*asJSON {
				err = page.printTimeline(cmd.OutOrStdout())
				continue
			}
			for _, e := range page.Events {
				if err := render.JSON(cmd.OutOrStdout(), e); err != nil {
					return err
				}
			}
		}
		return err
	})
	return cmd
}
