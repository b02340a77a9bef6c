package api

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/auth"
)

func (s *Server) clusterOperations() {
	handle(s, operation{"list-workers", "GET /v1/workers", auth.Read, "List each worker's capabilities"}, s.listWorkers)
	handle(s, operation{"list-nodes", "GET /v1/nodes", auth.Read, "List nodes"}, s.listNodes)
	handle(s, operation{"list-unserved", "GET /v1/unserved", auth.Read, "List due work that no live node accepts"}, s.listUnserved)
	handle(s, operation{"list-capabilities", "GET /v1/capabilities", auth.Read, "List capabilities, with their policies and limits"}, s.listCapabilities)
	handle(s, operation{"pause-capability", "POST /v1/capabilities/{name}/pause", auth.Admin, "Start no more of a capability's attempts"}, changeCapability(s.flow.Pause))
	handle(s, operation{"resume-capability", "POST /v1/capabilities/{name}/resume", auth.Admin, "End a capability's pause"}, changeCapability(s.flow.Resume))
}

// rows reads a statement whose columns are in the order of T's fields.
func rows[T any](ctx context.Context, s *Server, sql string) ([]T, error) {
	found, _ := s.pool.Query(ctx, sql)
	return pgx.CollectRows(found, pgx.RowToStructByPos[T])
}

type worker struct {
	Name       string   `json:"name"`
	Capability string   `json:"capability"`
	Backend    string   `json:"backend"`
	LiveNodes  int      `json:"live_nodes"`
	Tenants    []string `json:"tenants" nullable:"false" doc:"Empty stands for all."`
	Priority   int64    `json:"priority"`
}

type workerList struct {
	Workers []worker `json:"workers" nullable:"false"`
}

func (s *Server) listWorkers(ctx context.Context, _ *struct{}) (workerList, error) {
	found, err := rows[worker](ctx, s, `
		select name, capability, backend, live_nodes, tenants, priority from sluice.workers order by name, capability`)
	return workerList{found}, err
}

type node struct {
	Name      string    `json:"name"`
	Live      bool      `json:"live"`
	Draining  bool      `json:"draining"`
	StartedAt time.Time `json:"started_at"`
	RenewedAt time.Time `json:"renewed_at"`
	Workers   []string  `json:"workers" nullable:"false"`
}

type nodeList struct {
	Nodes []node `json:"nodes" nullable:"false"`
}

func (s *Server) listNodes(ctx context.Context, _ *struct{}) (nodeList, error) {
	found, err := rows[node](ctx, s, `
		select name, live, draining, started_at at time zone 'UTC', renewed_at at time zone 'UTC', workers
		from sluice.nodes order by name, started_at`)
	return nodeList{found}, err
}

type unserved struct {
	Capability string    `json:"capability"`
	Tenant     string    `json:"tenant"`
	Jobs       int64     `json:"jobs"`
	Oldest     time.Time `json:"oldest"`
}

type unservedList struct {
	Unserved []unserved `json:"unserved" nullable:"false" doc:"The 1,000 that have waited longest."`
}

func (s *Server) listUnserved(ctx context.Context, _ *struct{}) (unservedList, error) {
	found, err := rows[unserved](ctx, s, `
		select capability, tenant, jobs, oldest at time zone 'UTC' from sluice.unserved order by oldest, capability, tenant limit 1000`)
	return unservedList{found}, err
}

type capability struct {
	Name               string   `json:"name"`
	Paused             bool     `json:"paused"`
	OnDecline          string   `json:"on_decline" enum:"reroute,fault"`
	OnFailure          string   `json:"on_failure" enum:"reroute,fault"`
	OnExpired          string   `json:"on_expired" enum:"reroute,fault"`
	OnError            string   `json:"on_error" enum:"reroute,fault"`
	MaxRerouteAttempts int      `json:"max_reroute_attempts"`
	Concurrency        *int     `json:"concurrency,omitempty"`
	PerTenant          *int     `json:"per_tenant,omitempty"`
	Rate               *int     `json:"rate,omitempty" doc:"Starts in each rate period."`
	RatePeriodSeconds  *float64 `json:"rate_period_seconds,omitempty"`
	Fair               bool     `json:"fair"`
}

type capabilityList struct {
	Capabilities []capability `json:"capabilities" nullable:"false"`
}

func (s *Server) listCapabilities(ctx context.Context, _ *struct{}) (capabilityList, error) {
	found, err := rows[capability](ctx, s, `
		select name, paused, on_decline, on_failure, on_expired, on_error, max_reroute_attempts,
		       concurrency, per_tenant, rate, extract(epoch from rate_period)::float8, fair
		from sluice.capabilities order by name`)
	return capabilityList{found}, err
}

type capabilityPath struct {
	Name string `path:"name"`
}

func changeCapability(do func(context.Context, string) (bool, error)) func(context.Context, *capabilityPath) (change, error) {
	return func(ctx context.Context, in *capabilityPath) (change, error) {
		changed, err := do(ctx, in.Name)
		return change{changed}, err
	}
}
