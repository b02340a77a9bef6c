package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/jackc/pgerrcode"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/routing"
)

// ErrNoWorker says that the catalogue has no worker of that name.
var ErrNoWorker = errors.New("there is no such worker")

// Client is safe for concurrent use. It needs no node in its process.
type Client struct{ pool connect.Pool }

// NewClient returns a client that works on pool.
func NewClient(pool *pgxpool.Pool) *Client { return &Client{connect.To(pool)} }

// Pause starts no more of a capability's attempts until [Client.Resume]. Those
// under way go on. It reports false if the capability was paused already.
func (c *Client) Pause(ctx context.Context, capability string) (bool, error) {
	return c.switchTo(ctx, "pausing", `select sluice.pause($1)`, capability)
}

// Resume ends a pause. It reports false if there was none.
func (c *Client) Resume(ctx context.Context, capability string) (bool, error) {
	return c.switchTo(ctx, "resuming", `select sluice.resume($1)`, capability)
}

// PauseWorker takes a worker out of service until [Client.ResumeWorker]. Its attempts under way go on, and its
// other jobs wait or go to another worker. It reports false if the worker was paused already, or returns [ErrNoWorker].
func (c *Client) PauseWorker(ctx context.Context, worker string) (bool, error) {
	return c.onWorker(ctx, "pausing worker", `select sluice.pause_worker($1)`, worker)
}

// ResumeWorker puts a worker back in service. It reports false if the worker was not paused, or returns [ErrNoWorker].
func (c *Client) ResumeWorker(ctx context.Context, worker string) (bool, error) {
	return c.onWorker(ctx, "resuming worker", `select sluice.resume_worker($1)`, worker)
}

// Probe has the next waiting job try a worker that is down, ahead of its time, and does not wait for
// the result. It reports false if the worker's breaker is not open, or returns [ErrNoWorker].
func (c *Client) Probe(ctx context.Context, worker string) (bool, error) {
	return c.onWorker(ctx, "probing worker", `select sluice.probe($1)`, worker)
}

func (c *Client) onWorker(ctx context.Context, doing, sql, worker string) (bool, error) {
	changed, err := c.switchTo(ctx, doing, sql, worker)
	if sqlstate.Is(err, pgerrcode.InvalidParameterValue) {
		return false, fmt.Errorf("%s %q: %w", doing, worker, ErrNoWorker)
	}
	return changed, err
}

func (c *Client) switchTo(ctx context.Context, doing, sql, name string) (bool, error) {
	var changed bool
	if err := c.pool.QueryRow(ctx, sql, name).Scan(&changed); err != nil {
		return false, fmt.Errorf("%s %q: %w", doing, name, err)
	}
	return changed, nil
}

// Progress counts a group's retained jobs by state.
type Progress struct {
	Jobs      int64 `json:"jobs"`
	Queued    int64 `json:"queued"`
	Held      int64 `json:"held"`
	Running   int64 `json:"running"`
	Awaiting  int64 `json:"awaiting"`
	Succeeded int64 `json:"succeeded"`
	Faulted   int64 `json:"faulted"`
	Cancelled int64 `json:"cancelled"`
}

// Progress reads a group's progress. An empty tenant is the default one, and an unknown group has no jobs.
func (c *Client) Progress(ctx context.Context, group, tenant string) (Progress, error) {
	var p Progress
	err := c.pool.QueryRow(ctx, `
		select jobs, queued, held, running, awaiting, succeeded, faulted, cancelled
		from sluice.groups where group_key = $1 and tenant = $2`, group, cmp.Or(tenant, routing.DefaultTenant),
	).Scan(&p.Jobs, &p.Queued, &p.Held, &p.Running, &p.Awaiting, &p.Succeeded, &p.Faulted, &p.Cancelled)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return p, fmt.Errorf("reading group %q: %w", group, err)
	}
	return p, nil
}
