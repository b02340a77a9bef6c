// Package scheduler holds the commands of the scheduler program.
package scheduler

import (
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/cli/schedules"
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
	group("Nodes", runCommand(), devCommand(), checkCommand())
	group("Schedules", schedules.Schedules(), schedules.Cron(), schedules.ImportQuartz())
	return root
}
