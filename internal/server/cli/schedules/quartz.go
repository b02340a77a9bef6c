package schedules

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/internal/server/quartz"
)

type importer struct {
	from, prefix, mapFile, scheduler, tenant, zone string
	dryRun, asJSON                                 bool
}

// ImportQuartz returns the command that moves a Quartz JDBC store into Sluice.
func ImportQuartz() *cobra.Command {
	var im importer
	cmd := &cobra.Command{
		Use:   "import-quartz --from URL",
		Short: "Move a Quartz JDBC store in PostgreSQL into Sluice",
		Long: "Move a Quartz JDBC store in PostgreSQL into Sluice, where the application's Scheduler finds it.\nThe triggers of the classes in --map become schedules.\n\n" +
			"It never writes to the source and can be repeated. It lists each trigger that it\ncannot carry over, imports the others, and then exits with 1.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return im.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&im.from, "from", "", "the `URL` of Quartz's database")
	flags.StringVar(&im.prefix, "prefix", "qrtz_", "the `PREFIX` of Quartz's tables, with any schema")
	flags.StringVar(&im.mapFile, "map", "", "a YAML `FILE` that gives job classes their capabilities")
	flags.StringVar(&im.scheduler, "scheduler", "", "import only the Quartz scheduler with this `NAME`")
	flags.StringVar(&im.tenant, "tenant", "default", "the `TENANT` of the schedules that --map makes")
	flags.StringVar(&im.zone, "zone", "", "the default `ZONE` of Quartz's JVM (default: worked out from the store)")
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
	if err := quartz.CheckZone(im.zone); err != nil {
		return command.Usage(fmt.Errorf("--zone: %w", err))
	}
	store, err := im.read(cmd)
	if err != nil {
		return err
	}
	if err := store.CheckStopped(); err != nil && !im.dryRun {
		return err
	} else if err != nil {
		cmd.PrintErrln("note: the import itself would be refused, since " + err.Error())
	}
	move := quartz.Plan(store, quartz.Options{Mapping: mapping, Tenant: cmp.Or(im.tenant, "default"), Zone: im.zone})
	if !im.dryRun {
		err = withTarget(cmd, move.Apply)
	} else if err := withTarget(cmd, move.Rehearse); errors.Is(err, quartz.ErrNameTaken) {
		return err
	} else if err != nil {
		cmd.PrintErrln("note: the verdicts assume that Sluice's database has its default limits, since it could not be asked: " + err.Error())
	}
	if err != nil {
		return err
	}
	return im.report(cmd, move.Items)
}

func withTarget(cmd *cobra.Command, apply func(context.Context, *pgxpool.Pool) error) error {
	target, err := command.Open(cmd)
	if err != nil {
		return err
	}
	defer target.Close()
	return apply(cmd.Context(), target)
}

func (im *importer) read(cmd *cobra.Command) (store quartz.Store, err error) {
	ctx := cmd.Context()
	if im.from == "" {
		return store, command.Usage(errors.New("pass the URL of Quartz's database as --from"))
	}
	source, err := command.ConnectFor(ctx, config.Database{URL: im.from}, connect.Options{Use: connect.Elsewhere})
	if err != nil {
		return store, fmt.Errorf("--from: %w", err)
	}
	defer source.Close()
	if err = im.watch(cmd, source); err == nil {
		store, err = quartz.Read(ctx, source, im.prefix)
	}
	if errors.Is(err, quartz.ErrPrefix) {
		return store, command.Usage(err)
	}
	if err != nil || im.scheduler == "" {
		return store, err
	}
	if store = store.Only(im.scheduler); len(store.Triggers) == 0 {
		return store, fmt.Errorf("scheduler %q has no jobs in the source: use its org.quartz.scheduler.instanceName", im.scheduler)
	}
	return store, nil
}

// watch returns an error if an idle Quartz is running on the source.
func (im *importer) watch(cmd *cobra.Command, source *pgxpool.Pool) error {
	if im.dryRun {
		return nil
	}
	w := quartz.Watch{Source: source, Prefix: im.prefix, Scheduler: im.scheduler}
	if needed, err := w.IsNeeded(cmd.Context()); !needed {
		return err
	}
	// The Java that is connected may be the application, on Sluice.
	if err := withTarget(cmd, w.AskMoved); err != nil {
		return err
	}
	if needed, err := w.IsNeeded(cmd.Context()); !needed {
		return err
	}
	cmd.PrintErrf("Java is connected to Quartz's database: watching for %s whether Quartz is running\n", quartz.Silence)
	return w.For(cmd.Context(), quartz.Silence)
}

func (im *importer) report(cmd *cobra.Command, items []quartz.Item) error {
	counts, gainRecovery := map[quartz.Verdict]int{}, 0
	rows := [][]string{{"NAME", "VERDICT", "CAPABILITY", "NOTE"}}
	for _, item := range items {
		counts[item.Verdict]++
		if item.GainsRecovery() {
			gainRecovery++
		}
		rows = append(rows, []string{item.Name, string(item.Verdict), cmp.Or(item.Capability, "-"), item.Note})
	}
	if gainRecovery > 0 {
		rows = append(rows, []string{},
			[]string{fmt.Sprintf("warning: %d of these triggers will differ from Quartz after a crash, since their jobs do not request recovery.", gainRecovery)},
			[]string{"Quartz drops a run that a crash or a shutdown cuts off. Sluice starts it again, so those jobs must be safe to repeat."})
	}
	summary := fmt.Sprintf("%d carried, %d idle, %d refused", counts[quartz.Carried], counts[quartz.Idle], counts[quartz.Refused])
	if counts[quartz.Changed] > 0 {
		summary += fmt.Sprintf(", %d changed", counts[quartz.Changed])
	}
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
