// Migrate creates and upgrades Sluice's schema in PostgreSQL.
package main

import (
	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/cli/migrate"
)

func main() { command.Main(migrate.Command()) }
