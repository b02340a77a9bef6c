package schedules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/cli/render"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/quartz"
)

// barePunctuation matches a URL whose password would end up in a host or database name, which errors quote.
var barePunctuation = regexp.MustCompile(`://[^?]*[/@][^?]*@`)

type importer struct {
	from, prefix, mapFile, scheduler, tenant string
	dryRun, asJSON                           bool
}

// ImportQuartz returns the command that turns a Quartz job store's triggers into schedules.
func ImportQuartz() *cobra.Command {
	var im importer
	cmd := &cobra.Command{
		Use:   "import-quartz --from URL",
		Short: "Turn the triggers of a Quartz JDBC store in PostgreSQL into schedules",
		Long: "Turn the triggers of a Quartz JDBC store in PostgreSQL into schedules.\n\n" +
			"It never writes to the source and can be repeated. It lists each trigger that it\ncannot carry over, imports the others, and then exits with 1.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return im.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&im.from, "from", "", "the `URL` of Quartz's database")
	flags.StringVar(&im.prefix, "prefix", "qrtz_", "the `PREFIX` of Quartz's tables, with any schema")
	flags.StringVar(&im.mapFile, "map", "", "a YAML `FILE` that gives job classes their capabilities")
	flags.StringVar(&im.scheduler, "scheduler", "", "import only the Quartz scheduler with this `NAME`")
	flags.StringVar(&im.tenant, "tenant", "default", "the `TENANT` of the schedules")
	flags.BoolVar(&im.dryRun, "dry-run", false, "report what would happen, and store nothing")
	flags.BoolVar(&im.asJSON, "json", false, "print the report as a JSON array")
	return cmd
}

func (im *importer) run(cmd *cobra.Command) error {
	var mapping quartz.Mapping
	if im.mapFile != "" {
		var err error
		if mapping, err = quartz.LoadMapping(im.mapFile); err != nil {
			return command.Usage(err)
		}
	}
	triggers, err := im.read(cmd.Context())
	if err != nil {
		return err
	}
	items := quartz.Plan(triggers, mapping, cmp.Or(im.tenant, "default"))
	if !im.dryRun {
		target, err := command.Open(cmd)
		if err != nil {
			return err
		}
		defer target.Close()
		if err := quartz.Apply(cmd.Context(), target, items); err != nil {
			return err
		}
	}
	return im.report(cmd, items)
}

func (im *importer) read(ctx context.Context) ([]quartz.Trigger, error) {
	if im.from == "" {
		return nil, command.Usage(errors.New("pass the URL of Quartz's database as --from"))
	}
	if barePunctuation.MatchString(im.from) {
		return nil, command.Usage(errors.New("--from has a stray @ or /: percent-encode the punctuation in its password"))
	}
	source, err := command.Connect(ctx, config.Database{URL: strings.TrimPrefix(im.from, "jdbc:"), Pooler: true})
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	defer source.Close()
	triggers, err := quartz.Read(ctx, source, im.prefix)
	if errors.Is(err, quartz.ErrPrefix) {
		return nil, command.Usage(err)
	}
	if err != nil || im.scheduler == "" {
		return triggers, err
	}
	triggers = slices.DeleteFunc(triggers, func(t quartz.Trigger) bool { return t.Scheduler != im.scheduler })
	if len(triggers) == 0 {
		return nil, fmt.Errorf("scheduler %q has no jobs in the source: use its org.quartz.scheduler.instanceName", im.scheduler)
	}
	return triggers, nil
}

func (im *importer) report(cmd *cobra.Command, items []quartz.Item) error {
	counts := map[quartz.Verdict]int{}
	rows := [][]string{{"NAME", "VERDICT", "CAPABILITY", "NOTE"}}
	for _, item := range items {
		counts[item.Verdict]++
		rows = append(rows, []string{item.Name, string(item.Verdict), cmp.Or(item.Capability, "-"), item.Note})
	}
	summary := fmt.Sprintf("%d carried, %d idle, %d refused", counts[quartz.Carried], counts[quartz.Idle], counts[quartz.Refused])
	if im.dryRun {
		summary += "; this was a dry run, and stored nothing"
	}

	var err error
	if im.asJSON {
		err = render.JSON(cmd.OutOrStdout(), items)
	} else {
		err = render.Table(cmd.OutOrStdout(), append(rows, []string{summary}))
	}
	if err == nil && counts[quartz.Refused] > 0 {
		err = errors.New("some triggers cannot be carried over: the report says what to do about each")
	}
	return err
}
