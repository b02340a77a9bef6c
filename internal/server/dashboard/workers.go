package dashboard

import (
	"context"
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/inspect"
)

// A fleet is the page of workers, nodes and capabilities.
type fleet struct {
	Workers      []inspect.Worker
	Nodes        []inspect.Node
	Gone         []inspect.GoneNode
	Capabilities []inspect.Capability
	Held         []inspect.HeldTenant
	Instances    instances
	Usage        figure[usage]
	// Cut says that a table lacks rows.
	Cut bool
}

// instances are those of pull workers.
type instances []inspect.Instance

// Of counts the live processes that serve a worker: its instances, or else its nodes.
func (all instances) Of(w inspect.Worker) (live int64) {
	if !w.Pulls() || w.LiveNodes == 0 {
		return w.LiveNodes
	}
	for _, one := range all {
		live += int64(rank(one.Live && one.Worker == w.Name))
	}
	return max(live, 1) // A node may have yet to note the first.
}

// Listed returns those that the page has room for.
func (all instances) Listed() []inspect.Instance { return firstRows(all) }

// A usage is summed up for each row of the page.
type usage struct {
	workers map[[2]string]inspect.Usage
	nodes   map[int64]int64
}

func (u usage) Of(w inspect.Worker) inspect.Usage { return u.workers[[2]string{w.Name, w.Capability}] }

func (u usage) RunningOn(n inspect.Node) int64 { return u.nodes[n.Process] }

func readUsage(ctx context.Context, tx pgx.Tx, _ struct{}) (usage, error) {
	all, err := inspect.Usages(ctx, tx)
	u := usage{map[[2]string]inspect.Usage{}, map[int64]int64{}}
	for _, one := range all {
		key := [2]string{one.Worker, one.Capability}
		u.workers[key] = inspect.Usage{Running: u.workers[key].Running + one.Running, Slots: u.workers[key].Slots + one.Slots}
		u.nodes[one.Process] += one.Running
	}
	return u, err
}

const (
	// maxFleet bounds each of the page's tables.
	maxFleet = 1000
	// maxGone bounds the nodes that died, and those that stopped.
	maxGone = 20
)

func firstRows[T any](rows []T) []T { return rows[:min(len(rows), maxFleet)] }

var workersTemplate = layout("workers.html")

func (d *dashboard) workersPage(r *http.Request) (view, error) {
	usage := d.usage.request(struct{}{})
	workers, err := inspect.Workers(r.Context(), d.Pool)
	if err != nil {
		return view{}, err
	}
	nodes, err := inspect.Nodes(r.Context(), d.Pool)
	if err != nil {
		return view{}, err
	}
	nodes = slices.DeleteFunc(nodes, func(n inspect.Node) bool { return !n.Live })
	gone, err := inspect.GoneNodes(r.Context(), d.Pool, maxGone)
	if err != nil {
		return view{}, err
	}
	held, err := inspect.HeldTenants(r.Context(), d.Pool, maxFleet+1)
	if err != nil {
		return view{}, err
	}
	pulling, err := inspect.Instances(r.Context(), d.Pool)
	if err != nil {
		return view{}, err
	}
	capabilities, err := inspect.Capabilities(r.Context(), d.Pool)
	return view{template: workersTemplate, Title: "Workers and nodes", Section: "/workers", Data: fleet{
		Workers: firstRows(workers), Nodes: firstRows(nodes), Gone: firstRows(gone), Capabilities: firstRows(capabilities), Usage: usage(),
		Held: firstRows(held), Instances: pulling, Cut: max(len(workers), len(pulling), len(held), len(nodes), len(capabilities)) > maxFleet,
	}}, err
}
