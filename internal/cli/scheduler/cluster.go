package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/render"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// listCommand prints the rows of a query, whose columns are T's fields in order.
func listCommand[T any](short, query string, header []string, row func(T) []string) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: short, Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		rows, _ := pool.Query(cmd.Context(), query)
		items, err := pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		if err != nil {
			return err
		}
		return printList(cmd, *asJSON, items, header, row)
	})
	return cmd
}

// nameCommand acts on one worker or capability, and prints what came of it.
func nameCommand(use, short string, act func(ctx context.Context, pool *pgxpool.Pool, name string) (string, error)) *cobra.Command {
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

type worker struct {
	Name         string     `json:"name"`
	Capability   string     `json:"capability"`
	Backend      string     `json:"backend"`
	LiveNodes    int        `json:"live_nodes"`
	Priority     int        `json:"priority"`
	Tenants      []string   `json:"tenants"`
	CoolingUntil *time.Time `json:"cooling_until,omitempty"`
}

const workersSQL = `
	select name, capability, backend, live_nodes, priority, tenants, case when cooling_until > now() then cooling_until end
	from sluice.workers order by capability, priority desc, name`

func workersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workers", Short: "List and retire workers"}
	cmd.AddCommand(
		listCommand("List each capability's workers, in the order in which jobs try them", workersSQL,
			[]string{"CAPABILITY", "WORKER", "BACKEND", "PRIORITY", "TENANTS", "NODES", "STATUS"}, worker.row),
		nameCommand("retire WORKER", "Forget a worker that no node serves, so that its jobs go elsewhere", retire),
	)
	return cmd
}

func (w worker) row() []string {
	status := "live"
	if w.LiveNodes == 0 {
		status = "absent"
	} else if w.CoolingUntil != nil {
		status = "cooling down until " + render.Time(*w.CoolingUntil)
	}
	return []string{
		w.Capability, w.Name, w.Backend, strconv.Itoa(w.Priority), cmp.Or(strings.Join(w.Tenants, ", "), "all"), strconv.Itoa(w.LiveNodes), status,
	}
}

func retire(ctx context.Context, pool *pgxpool.Pool, name string) (string, error) {
	var known bool
	err := pool.QueryRow(ctx, `select sluice.retire($1)`, name).Scan(&known)
	if err == nil && !known {
		err = fmt.Errorf("there is no worker %q: `workers list` shows them all", name)
	}
	return fmt.Sprintf("retired %q", name), err
}

type capability struct {
	Name               string         `json:"name"`
	Paused             bool           `json:"paused"`
	LiveWorkers        int            `json:"live_workers"`
	OnDecline          outcome.Action `json:"on_decline"`
	OnFailure          outcome.Action `json:"on_failure"`
	OnExpired          outcome.Action `json:"on_expired"`
	OnError            outcome.Action `json:"on_error"`
	MaxRerouteAttempts int            `json:"max_reroute_attempts"`
	Concurrency        int            `json:"concurrency,omitempty"`
	PerTenant          int            `json:"per_tenant,omitempty"`
	Rate               int            `json:"rate,omitempty"`
	RateSeconds        float64        `json:"rate_seconds,omitempty"`
	Fair               bool           `json:"fair"`
}

const capabilitiesSQL = `
	select c.name, c.paused, (select count(*) from sluice.workers w where w.capability = c.name and w.live_nodes > 0),
	       c.on_decline, c.on_failure, c.on_expired, c.on_error, c.max_reroute_attempts,
	       coalesce(c.concurrency, 0), coalesce(c.per_tenant, 0), coalesce(c.rate, 0), coalesce(extract(epoch from c.rate_period), 0), c.fair
	from sluice.capabilities c order by c.name`

func capabilitiesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "capabilities", Short: "List, pause and resume capabilities"}
	cmd.AddCommand(
		listCommand("List capabilities with their limits and policies", capabilitiesSQL,
			[]string{"CAPABILITY", "STATE", "LIVE WORKERS", "LIMIT", "POLICY"}, capability.row),
		nameCommand("pause CAPABILITY", "Start no more of a capability's attempts; those under way go on", pause),
		nameCommand("resume CAPABILITY", "End a pause", resume),
	)
	return cmd
}

func (c capability) row() []string {
	state := "active"
	if c.Paused {
		state = "paused"
	}
	rate := config.Rate{Count: c.Rate, Per: time.Duration(c.RateSeconds * float64(time.Second))}
	return []string{
		c.Name, state, strconv.Itoa(c.LiveWorkers),
		describeLimit(config.Limit{Concurrency: c.Concurrency, PerTenant: c.PerTenant, Rate: rate, Fair: c.Fair}),
		describePolicy(outcome.Policy{
			OnDecline: c.OnDecline, OnFailure: c.OnFailure, OnExpired: c.OnExpired, OnError: c.OnError, MaxRerouteAttempts: c.MaxRerouteAttempts,
		}),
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

func isKnown(ctx context.Context, pool *pgxpool.Pool, capability string) (known bool, err error) {
	err = pool.QueryRow(ctx, `select exists (select from sluice.capabilities where name = $1)`, capability).Scan(&known)
	return known, err
}
