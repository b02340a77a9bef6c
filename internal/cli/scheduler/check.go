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

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/cli/render"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// route is one worker of a capability, with its defaults filled in.
type route struct {
	Capability  string   `json:"capability"`
	Worker      string   `json:"worker"`
	Kind        string   `json:"kind"`
	Tenants     []string `json:"tenants,omitempty"`
	Priority    int      `json:"priority"`
	Concurrency int      `json:"concurrency"`
	Timeout     string   `json:"timeout"`
	MaxAttempts int      `json:"max_attempts"`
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
	routes := []route{}
	for i, w := range parts.Workers {
		for _, offer := range backends.Offers(w) {
			owner := slices.IndexFunc(backends, func(b routing.Backend) bool { return b.Name() == offer.Backend })
			w := w.WithDefaults(backends[owner])
			routes = append(routes, route{
				Capability: offer.Capability, Worker: w.Name, Kind: c.Workers[i].Kind(), Tenants: offer.Tenants,
				Priority: w.Priority, Concurrency: w.Concurrency, Timeout: render.Duration(w.Timeout), MaxAttempts: w.Retry.MaxAttempts,
			})
		}
	}
	slices.SortFunc(routes, func(a, b route) int {
		return cmp.Or(cmp.Compare(a.Capability, b.Capability), cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Worker, b.Worker))
	})
	return routes, parts.Close()
}

func printRoutes(w io.Writer, c *config.Config, routes []route) error {
	declared := map[string]config.Capability{}
	for _, r := range routes {
		declared[r.Capability] = config.Capability{}
	}
	for _, capability := range c.Capabilities {
		declared[capability.Name] = capability
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		policy := describePolicy(declared[name].Policy().WithDefaults())
		if declared[name].Policy() == (outcome.Policy{}) {
			policy += ", unless a node has declared another"
		}
		fmt.Fprintf(w, "%s\n  policy: %s\n", render.Text(name), policy)
		if l := declared[name].Limit; l != nil {
			fmt.Fprintf(w, "  limit: %s\n", cmp.Or(describeLimit(*l), "none"))
		}
		var rows [][]string
		for _, r := range routes {
			if r.Capability == name {
				rows = append(rows, []string{
					fmt.Sprintf("  %d.", len(rows)+1), r.Worker, r.Kind, "priority " + strconv.Itoa(r.Priority), "timeout " + r.Timeout,
					render.Count(r.MaxAttempts, "attempt"), strconv.Itoa(r.Concurrency) + " at once", cmp.Or(strings.Join(r.Tenants, ", "), "all tenants"),
				})
			}
		}
		if err := render.Table(w, rows); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	_, err := fmt.Fprintf(w, "%s is valid: %s, %s, %s.\n", render.Text(c.File),
		render.Count(len(c.Workers), "worker"), render.Count(len(c.Schedules), "schedule"), render.Count(len(c.Conditions), "condition"))
	return err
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

// describeLimit is empty when nothing is limited.
func describeLimit(l config.Limit) string {
	var bounds []string
	if l.Concurrency > 0 {
		bounds = append(bounds, fmt.Sprintf("%d at once", l.Concurrency))
	}
	if l.PerTenant > 0 {
		bounds = append(bounds, fmt.Sprintf("%d per tenant", l.PerTenant))
	}
	if l.Rate.Count > 0 {
		bounds = append(bounds, fmt.Sprintf("%d in %s", l.Rate.Count, render.Duration(l.Rate.Per)))
	}
	if l.Fair {
		bounds = append(bounds, "fair")
	}
	return strings.Join(bounds, ", ")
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
	for _, s := range c.Schedules {
		if !served[s.Capability] {
			all = append(all, fmt.Sprintf(unserved, s.Capability, "schedule "+strconv.Quote(s.Name)+" enqueues"))
		}
	}
	return all
}
