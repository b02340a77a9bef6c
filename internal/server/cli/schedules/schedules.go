package schedules

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/schedule"
)

// Schedules returns the command that groups those for schedules.
func Schedules() *cobra.Command {
	cmd := &cobra.Command{Use: "schedules", Short: "List and manage schedules"}
	cmd.AddCommand(
		list(),
		onOne("pause", "Stop a schedule from firing", saying("paused", (*schedule.Client).Pause)),
		onOne("resume", "Let a paused or stranded schedule fire again", saying("resumed", (*schedule.Client).Resume)),
		onOne("fire", "Enqueue a schedule's job now, and print its id", fire),
		missed(), backfill(), dismiss(),
		onOne("delete", "Delete a schedule, leaving its jobs", saying("deleted", (*schedule.Client).Delete)),
	)
	return cmd
}

// action changes one schedule and returns the line to print.
type action func(ctx context.Context, client *schedule.Client, tenant, name string) (string, error)

func saying(done string, change func(*schedule.Client, context.Context, string, string) error) action {
	return func(ctx context.Context, client *schedule.Client, tenant, name string) (string, error) {
		return fmt.Sprintf("%s %q", done, name), change(client, ctx, tenant, name)
	}
}

func fire(ctx context.Context, client *schedule.Client, tenant, name string) (string, error) {
	id, err := client.Fire(ctx, tenant, name)
	return fmt.Sprint(id), err
}

func onOne(verb, short string, act action) *cobra.Command {
	var tenant string
	cmd := &cobra.Command{
		Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pool, err := command.Open(cmd)
			if err != nil {
				return err
			}
			defer pool.Close()
			line, err := act(cmd.Context(), schedule.NewClient(pool), tenant, args[0])
			if errors.Is(err, schedule.ErrNotFound) {
				return fmt.Errorf("%w; `%s list` shows them all", err, cmd.Parent().CommandPath())
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), line)
			return err
		},
	}
	cmd.Flags().StringVar(&tenant, "tenant", "default", "the schedule's `TENANT`")
	return cmd
}
