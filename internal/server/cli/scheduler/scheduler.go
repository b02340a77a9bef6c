// Package scheduler holds the commands of the scheduler program. docs/reference/commands.md is generated from their help.
package scheduler

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/doctor"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/cli/schedules"
	"github.com/sluice/sluice/jobs"
)

// Command returns the program's top command.
func Command() *cobra.Command {
	root := command.Root("scheduler", "Sluice: a durable job scheduler on PostgreSQL")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Nodes", runCommand(), devCommand(), demoCommand(), checkCommand())
	group("Jobs", enqueueCommand(), jobsCommand())
	group("Schedules", schedules.Schedules(), schedules.Cron(), schedules.ImportQuartz())
	group("The cluster", workersCommand(), capabilitiesCommand(), limitsCommand(), auditCommand(), eraseCommand(), doctor.Command())
	return root
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// onDatabase makes the body of a command that needs only the database.
func onDatabase(run func(cmd *cobra.Command, pool *pgxpool.Pool, args []string) error) func(*cobra.Command, []string) error {
	return onPool(command.Open, run)
}

func onPool(open func(*cobra.Command) (*pgxpool.Pool, error), run func(*cobra.Command, *pgxpool.Pool, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		pool, err := open(cmd)
		if err != nil {
			return err
		}
		defer pool.Close()
		err = run(cmd, pool, args)
		if errors.Is(err, jobs.ErrInvalid) {
			return command.Usage(plainly(err))
		}
		return err
	}
}

// plainly reduces the database's refusal to its message, which may quote a user's text.
func plainly(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return errors.New(render.Text(refusal.Message))
	}
	return err
}
