// Package doctor is the doctor command.
package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/internal/server/doctor"
)

// Command returns the doctor command.
func Command() *cobra.Command {
	var (
		asJSON   bool
		patience time.Duration
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Name each problem with its cure; exit 1 if one needs action now",
		Long: `Name each problem with its cure, and change nothing. Exit with 1 if a finding is
urgent, and otherwise with 0. Run it as an operator, with the nodes' database settings.

The JSON has "urgent" and "checks". A check has its "name" and "findings", each
with "urgent", "problem" and "cure".`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if patience < 0 {
				return command.Usage(fmt.Errorf("--patience is %s: use 0 or more", patience))
			}
			db, err := config.LoadDatabase(cmd.Flags())
			if err != nil {
				return err
			}
			pool, err := command.Connect(cmd.Context(), db)
			if err != nil {
				return err
			}
			defer pool.Close()

			report := doctor.Doctor{Pool: pool, Pooler: db.Pooler, ListenURL: db.ListenURL, Patience: patience}.Examine(cmd.Context())
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			} else {
				err = write(cmd.OutOrStdout(), report)
			}
			if err == nil && report.Urgent {
				return errors.New("something needs action now: see the urgent findings")
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().DurationVar(&patience, "patience", time.Minute, "how long a worker may be away or down, a schedule overdue or a transaction open")
	return cmd
}

func write(w io.Writer, report doctor.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, check := range report.Checks {
		if len(check.Findings) == 0 {
			fmt.Fprintf(table, "%s\tok\n", check.Name)
		}
		for _, f := range check.Findings {
			level := "note"
			if f.Urgent {
				level = "URGENT"
			}
			fmt.Fprintf(table, "%s\t%-6s  %s\n\tcure    %s\n", check.Name, level, oneLine(f.Problem), oneLine(f.Cure))
		}
	}
	return table.Flush()
}

// oneLine keeps names and reasons from moving the cursor or breaking a row.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, s)
}
