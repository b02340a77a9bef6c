package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// route is one worker of a capability, with its defaults filled in.
type route struct {
	Capability  string               `json:"capability"`
	Worker      string               `json:"worker"`
	Kind        string               `json:"kind"`
	Tenants     []string             `json:"tenants,omitempty"`
	Priority    int                  `json:"priority"`
	Concurrency int                  `json:"concurrency"`
	Timeout     string               `json:"timeout"`
	MaxAttempts int                  `json:"max_attempts"`
	Strategy    routing.StrategyName `json:"strategy"`
	Overflow    bool                 `json:"overflow"`
	Weight      int                  `json:"weight"`
	// Limit and Outage are in words.
	Limit      string `json:"limit,omitempty"`
	Outage     string `json:"outage"`
	OutageWait string `json:"outage_wait"`
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Validate the configuration and print each capability's routes", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := command.Config(cmd)
		if err != nil {
			return err
		}
		if c.File == "" {
			return c.Wrap(errors.New("there is no config.yaml here: name a file with --config"))
		}
		routes, err := routesOf(*c)
		if err != nil {
			return err
		}
		for _, warning := range warnings(c) {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
		if *asJSON {
			return render.JSON(cmd.OutOrStdout(), routes)
		}
		return printRoutes(cmd.OutOrStdout(), c, routes)
	}
	return cmd
}

// routesOf builds all that a node would, and lists its workers in the order in which a job tries them.
func routesOf(c config.Config) ([]route, error) {
	c.Database.URL = cmp.Or(c.Database.URL, "postgres://") // Nothing connects to it.
	parts, err := build(&c)
	if err != nil {
		return nil, err
	}
	backends := append(routing.Backends{local.New()}, parts.Backends...)
	declared, routes := capabilitiesByName(&c), []route{}
	for i, w := range parts.Workers {
		for _, offer := range backends.Offers(w) {
			owner := slices.IndexFunc(backends, func(b routing.Backend) bool { return b.Name() == offer.Backend })
			w := w.WithDefaults(backends[owner])
			strategy, overflow := declared[offer.Capability].Routing()
			routes = append(routes, route{
				Capability: offer.Capability, Worker: w.Name, Kind: c.Workers[i].Kind(), Tenants: offer.Tenants,
				Priority: w.Priority, Concurrency: w.Concurrency, Timeout: render.Duration(w.Timeout), MaxAttempts: w.Retry.MaxAttempts,
				Strategy: cmp.Or(strategy, routing.Priority), Overflow: overflow, Weight: w.Weight, Limit: inspect.DescribeWorkerLimit(w.Limit),
				Outage: describeOutage(w.Outage.Wait, declared[offer.Capability].Policy()), OutageWait: describeWait(w.Outage.Wait),
			})
		}
	}
	slices.SortFunc(routes, func(a, b route) int {
		return cmp.Or(cmp.Compare(a.Capability, b.Capability), cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Worker, b.Worker))
	})
	return routes, parts.Close()
}

// capabilitiesByName has those that are declared, and empty ones for those that are only served.
func capabilitiesByName(c *config.Config) map[string]config.Capability {
	all := map[string]config.Capability{}
	for _, w := range c.Workers {
		for _, name := range w.Capabilities {
			all[name] = config.Capability{}
		}
	}
	for _, capability := range c.Capabilities {
		all[capability.Name] = capability
	}
	return all
}

func printRoutes(w io.Writer, c *config.Config, routes []route) error {
	const undeclared = ", unless a node has declared another"
	declared := capabilitiesByName(c)
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		policy := describePolicy(declared[name].Policy().WithDefaults())
		if declared[name].Policy() == (outcome.Policy{}) {
			policy += undeclared
		}
		named, overflow := declared[name].Routing()
		strategy := describeStrategy(cmp.Or(named, routing.Priority), overflow)
		if named == "" {
			strategy += undeclared
		}
		fmt.Fprintf(w, "%s\n  policy: %s\n  strategy: %s\n", render.Text(name), policy, strategy)
		if l := declared[name].Limit; l != nil {
			fmt.Fprintf(w, "  limit: %s\n", cmp.Or(inspect.DescribeLimit(l.Flow()), "none"))
		}
		if to := declared[name].OnFault; to != nil && *to != "" {
			fmt.Fprintf(w, "  on a fault: a job for %s\n", render.Text(*to))
		}
		if err := printWorkers(w, slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return r.Capability != name })); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	_, err := fmt.Fprintf(w, "%s is valid: %s, %s, %s.\n", render.Text(c.File),
		render.Count(len(c.Workers), "worker"), render.Count(len(c.Schedules), "schedule"), render.Count(len(c.Conditions), "condition"))
	return err
}

// printWorkers writes one capability's routes.
func printWorkers(w io.Writer, routes []route) error {
	var rows [][]string
	for i, r := range routes {
		row := []string{
			fmt.Sprintf("  %d.", i+1), r.Worker, r.Kind, "priority " + strconv.Itoa(r.Priority), "weight " + strconv.Itoa(r.Weight), "timeout " + r.Timeout,
			render.Count(r.MaxAttempts, "attempt"), strconv.Itoa(r.Concurrency) + " at once", cmp.Or(strings.Join(r.Tenants, ", "), "all tenants"),
		}
		if r.Limit != "" {
			row = append(row, "on all nodes: "+r.Limit)
		}
		rows = append(rows, row)
	}
	err := render.Table(w, rows)
	for _, r := range routes {
		fmt.Fprintf(w, "  in an outage of %s: %s\n", render.Text(r.Worker), r.Outage)
	}
	return err
}

func describeOutage(wait time.Duration, p outcome.Policy) string {
	if wait == 0 {
		return "every error spends a retry, and there is no breaker"
	}
	text := "new jobs go to another worker or wait, and started ones wait"
	if p.OnError == outcome.Reroute {
		text = "jobs go to another worker or wait"
	}
	return text + ", for up to " + describeWait(wait) + " at no cost"
}

func describeWait(wait time.Duration) string {
	if wait == 0 {
		return "0s"
	}
	return render.Duration(wait)
}

func describeStrategy(name routing.StrategyName, overflow bool) string {
	if overflow {
		return string(name) + ", with overflow"
	}
	return string(name) + ", no overflow"
}

func describePolicy(p outcome.Policy) string {
	var rerouted []string
	for _, on := range []struct {
		what   string
		action outcome.Action
	}{{"decline", p.OnDecline}, {"failure", p.OnFailure}, {"expiry", p.OnExpired}, {"error", p.OnError}} {
		if on.action == outcome.Reroute {
			rerouted = append(rerouted, on.what)
		}
	}
	if len(rerouted) == 0 || p.MaxRerouteAttempts == 1 {
		return "never reroute"
	}
	return fmt.Sprintf("reroute on %s; up to %d workers", strings.Join(rerouted, ", "), p.MaxRerouteAttempts)
}

// warnings name what is allowed, because another node may do the rest, and yet is often a slip.
func warnings(c *config.Config) []string {
	var all []string
	served := map[string]bool{}
	for _, w := range c.Workers {
		for _, capability := range w.Capabilities {
			served[capability] = true
		}
	}
	const unserved = "no worker in this file provides %q, which %s: its jobs wait for another node's"
	for _, capability := range c.Capabilities {
		if !served[capability.Name] {
			all = append(all, fmt.Sprintf(unserved, capability.Name, "is listed under capabilities"))
		}
	}
	declared := capabilitiesByName(c)
	for _, w := range c.Workers {
		weighs := func(name string) bool {
			return declared[name].Strategy == routing.Weighted || declared[name].Strategy == routing.LeastBusy
		}
		if w.Weight > 1 && !slices.ContainsFunc(w.Capabilities, weighs) {
			all = append(all, fmt.Sprintf("the weight of worker %q counts only under the strategy weighted or least_busy, which this file gives none of its capabilities", w.Name))
		}
	}
	for _, s := range c.Schedules {
		if !served[s.Capability] {
			all = append(all, fmt.Sprintf(unserved, s.Capability, "schedule "+strconv.Quote(s.Name)+" enqueues"))
		}
	}
	return all
}
