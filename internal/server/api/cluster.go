package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/inspect"
)

func (s *Server) clusterOperations() {
	handle(s, operation{"list-workers", "GET /v1/workers", auth.Read, "List each worker's capabilities"}, s.listWorkers)
	handle(s, operation{"pause-worker", "POST /v1/workers/{name}/pause", auth.Admin, "Take a worker out of service"}, changeNamed(s.flow.PauseWorker))
	handle(s, operation{"resume-worker", "POST /v1/workers/{name}/resume", auth.Admin, "Put a worker back in service"}, changeNamed(s.flow.ResumeWorker))
	handle(s, operation{"probe-worker", "POST /v1/workers/{name}/probe", auth.Admin, "Try a worker that is down, at once"}, changeNamed(s.flow.Probe))
	handle(s, operation{"list-nodes", "GET /v1/nodes", auth.Read, "List nodes"}, s.listNodes)
	handle(s, operation{"list-unserved", "GET /v1/unserved", auth.Read, "List due work that no live node accepts"}, s.listUnserved)
	handle(s, operation{"list-acts", "GET /v1/audit", auth.Read, "List what operators have done, newest first"}, s.listActs)
	handle(s, operation{"list-capabilities", "GET /v1/capabilities", auth.Read, "List capabilities, with their policies and limits"}, s.listCapabilities)
	handle(s, operation{"pause-capability", "POST /v1/capabilities/{name}/pause", auth.Admin, "Start no more of a capability's attempts"}, changeNamed(s.flow.Pause))
	handle(s, operation{"resume-capability", "POST /v1/capabilities/{name}/resume", auth.Admin, "End a capability's pause"}, changeNamed(s.flow.Resume))
}

type workerList struct {
	Workers []inspect.Worker `json:"workers" nullable:"false" doc:"By name and capability."`
}

func (s *Server) listWorkers(ctx context.Context, _ *struct{}) (workerList, error) {
	found, err := inspect.Workers(ctx, s.read.pool)
	slices.SortStableFunc(found, func(a, b inspect.Worker) int { return cmp.Compare(a.Name, b.Name) })
	return workerList{found}, err
}

type nodeList struct {
	Nodes []inspect.Node `json:"nodes" nullable:"false" doc:"Each process that holds a lease, by name."`
}

func (s *Server) listNodes(ctx context.Context, _ *struct{}) (nodeList, error) {
	found, err := inspect.Nodes(ctx, s.read.pool)
	return nodeList{found}, err
}

type unservedList struct {
	Unserved []inspect.Unserved `json:"unserved" nullable:"false" doc:"The 1,000 that have waited longest."`
}

func (s *Server) listUnserved(ctx context.Context, _ *struct{}) (unservedList, error) {
	found, err := inspect.UnservedWork(ctx, s.read.pool)
	return unservedList{found}, err
}

type capabilityList struct {
	Capabilities []inspect.Capability `json:"capabilities" nullable:"false" doc:"Each that is declared, served or paused, by name."`
}

func (s *Server) listCapabilities(ctx context.Context, _ *struct{}) (capabilityList, error) {
	found, err := inspect.Capabilities(ctx, s.read.pool)
	return capabilityList{found}, err
}

type namePath struct {
	Name string `path:"name" doc:"That of the worker or capability."`
}

func changeNamed(do func(context.Context, string) (bool, error)) func(context.Context, *namePath) (change, error) {
	return func(ctx context.Context, in *namePath) (change, error) {
		changed, err := do(ctx, in.Name)
		if errors.Is(err, flow.ErrNoWorker) {
			err = huma.Error404NotFound(fmt.Sprintf("there is no worker %.200q: GET /v1/workers lists them all", in.Name))
		}
		return change{changed}, err
	}
}
