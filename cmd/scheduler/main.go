// Scheduler runs a node of Sluice, and manages its jobs, schedules and workers.
package main

import (
	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/cli/scheduler"
)

func main() { command.Main(scheduler.Command()) }
