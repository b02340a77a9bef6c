package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/routing"
)

// listCommand prints the answer to one of the read model's questions.
func listCommand[T any](short string, read func(context.Context, inspect.DB) ([]T, error), header []string, row func(T) []string) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: short, Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		items, err := read(cmd.Context(), pool)
		if err != nil {
			return err
		}
		return printList(cmd, *asJSON, items, header, row)
	})
	return cmd
}

// An action changes one worker or capability, and returns the line to print.
type action func(ctx context.Context, pool *pgxpool.Pool, name string) (string, error)

func nameCommand(use, short string, act action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error { return routing.ValidateName("the name", args[0]) }),
		RunE: onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, args []string) error {
			result, err := act(cmd.Context(), pool, args[0])
			if err != nil {
				return plainly(err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), result)
			return err
		}),
	}
}

func workersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workers", Short: "List, probe, pause, resume and retire workers"}
	cmd.AddCommand(
		listCommand("List each capability's workers, in the order in which jobs try them", inspect.Workers,
			[]string{"CAPABILITY", "WORKER", "BACKEND", "PRIORITY", "WEIGHT", "TENANTS", "NODES", "LIMIT", "STATUS"}, workerRow),
		nameCommand("probe WORKER", "Have the next waiting job try a worker that is down, at once",
			onWorker((*flow.Client).Probe, "the next waiting job tries %q; `workers list` shows the result", "%q has no open breaker, so there is nothing to probe")),
		nameCommand("pause WORKER", "Take a worker out of service; its jobs wait or go to another",
			onWorker((*flow.Client).PauseWorker, "paused %q", "%q was paused already")),
		nameCommand("resume WORKER", "Put a worker back in service", onWorker((*flow.Client).ResumeWorker, "resumed %q", "%q was not paused")),
		nameCommand("retire WORKER", "Forget a worker that no node serves, so that its jobs go elsewhere", retire),
	)
	return cmd
}

func workerRow(w inspect.Worker) []string {
	return []string{
		w.Capability, w.Name, w.Backend, fmt.Sprint(w.Priority), fmt.Sprint(w.Weight), cmp.Or(strings.Join(w.Tenants, ", "), "all"),
		fmt.Sprint(w.LiveNodes), inspect.DescribeWorkerLimit(w.Limit()), render.Clip(w.Describe(), excerptLength),
	}
}

func onWorker(change func(*flow.Client, context.Context, string) (bool, error), done, needless string) action {
	return func(ctx context.Context, pool *pgxpool.Pool, name string) (string, error) {
		changed, err := change(flow.NewClient(pool), ctx, name)
		switch {
		case errors.Is(err, flow.ErrNoWorker):
			return "", noWorker(name)
		case changed:
			return fmt.Sprintf(done, name), err
		}
		return fmt.Sprintf(needless, name), err
	}
}

func noWorker(name string) error {
	return fmt.Errorf("there is no worker %q: `workers list` shows them all", name)
}

func retire(ctx context.Context, pool *pgxpool.Pool, name string) (string, error) {
	var known bool
	err := connect.To(pool).QueryRow(ctx, `select sluice.retire($1)`, name).Scan(&known)
	if err == nil && !known {
		err = noWorker(name)
	}
	return fmt.Sprintf("retired %q", name), err
}

func capabilitiesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "capabilities", Short: "List, pause and resume capabilities"}
	cmd.AddCommand(
		listCommand("List capabilities with their limits and policies", inspect.Capabilities,
			[]string{"CAPABILITY", "STATE", "LIVE WORKERS", "LIMIT", "STRATEGY", "POLICY"}, capabilityRow),
		nameCommand("pause CAPABILITY", "Start no more of a capability's attempts; those under way go on", pause),
		nameCommand("resume CAPABILITY", "End a pause", resume),
	)
	return cmd
}

func capabilityRow(c inspect.Capability) []string {
	state := "active"
	if c.Paused {
		state = "paused"
	}
	return []string{
		c.Name, state, strconv.Itoa(c.LiveWorkers), inspect.DescribeLimit(c.Limit()), describeStrategy(c.Strategy, c.Overflow), describePolicy(c.Policy()),
	}
}

func pause(ctx context.Context, pool *pgxpool.Pool, name string) (string, error) {
	known, err := isKnown(ctx, pool, name)
	if err != nil {
		return "", err
	}
	changed, err := flow.NewClient(pool).Pause(ctx, name)
	switch {
	case !known: // It may be a pause ahead of a deploy, or a slip of the keys.
		return fmt.Sprintf("paused %q, which no worker provides so far", name), err
	case !changed:
		return fmt.Sprintf("%q was paused already", name), err
	}
	return fmt.Sprintf("paused %q", name), err
}

func resume(ctx context.Context, pool *pgxpool.Pool, name string) (string, error) {
	if changed, err := flow.NewClient(pool).Resume(ctx, name); changed || err != nil {
		return fmt.Sprintf("resumed %q", name), err
	}
	known, err := isKnown(ctx, pool, name)
	if err == nil && !known {
		err = fmt.Errorf("there is no capability %q: `capabilities list` shows them all", name)
	}
	return fmt.Sprintf("%q was not paused", name), err
}

func isKnown(ctx context.Context, pool *pgxpool.Pool, capability string) (bool, error) {
	all, err := inspect.Capabilities(ctx, pool)
	return slices.ContainsFunc(all, func(c inspect.Capability) bool { return c.Name == capability }), err
}
