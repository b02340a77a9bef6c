package scheduler

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/jobs"
)

func watchJob() *cobra.Command {
	var (
		ids   jobIDs
		after string
	)
	cmd := &cobra.Command{Use: "watch ID", Short: "Follow a job's progress and messages until it ends", Args: cobra.MatchAll(ids.parse, cobra.ExactArgs(1))}
	asJSON := jsonFlag(cmd)
	cmd.Flags().StringVar(&after, "after", "", "go on after the event with this `ID`, which --json shows")
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		for update, err := range jobs.NewClient(pool).Watch(cmd.Context(), ids[0], after) {
			if err == nil && *asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(update)
			} else if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "attempt %d  %-8s  %s\n", update.Attempt, update.Type, render.Text(told(update)))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func told(u jobs.Update) string {
	switch {
	case u.Type == jobs.UpdateProgress:
		return progressLine(u.Progress)
	case u.Type == jobs.UpdateEnd:
		return string(u.State)
	case u.Dropped > 0:
		return "[" + render.Count(u.Dropped, "message") + " dropped]"
	}
	return string(u.Data)
}

func jobToken() *cobra.Command {
	var ids jobIDs
	cmd := &cobra.Command{Use: "token ID", Short: "Make a token that reads one job's stream over HTTP", Args: cobra.MatchAll(ids.parse, cobra.ExactArgs(1))}
	asJSON := jsonFlag(cmd)
	expiresIn := cmd.Flags().Duration("expires-in", time.Hour, "how long it lasts: a `DURATION` from 1s to 24h")
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		token, err := jobs.NewClient(pool).Token(cmd.Context(), ids[0], *expiresIn)
		if err != nil {
			return err
		}
		if *asJSON {
			return render.JSON(cmd.OutOrStdout(), token)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), token.Token)
		return err
	})
	return cmd
}
