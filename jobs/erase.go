package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// ErrNoErasure says that the audit record has no erasure of a tenant.
var ErrNoErasure = errors.New("no erasure is on record")

// An Erasure is a row of sluice.erasures.
type Erasure struct {
	Tenant  string    `json:"tenant"`
	AskedAt time.Time `json:"asked_at"`
	// FinishedAt is zero while the erasure is under way.
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Jobs is how many it has deleted.
	Jobs int64 `json:"jobs"`
	// WaitsFor is what last kept it from finishing: "jobs", "outside work" or "an open transaction".
	WaitsFor string `json:"waits_for,omitempty"`
}

// Erase has the nodes cancel a tenant's jobs and delete all that is kept of it, which cannot be undone. It reports false if
// they are doing so already. A job that is enqueued afterwards stays, unless Erase is called again.
// It needs an operator's grants, and the default tenant must be named like any other.
func (c *Client) Erase(ctx context.Context, tenant string) (bool, error) {
	return erase(ctx, c.pool, tenant)
}

// EraseTx is [Client.Erase] in tx.
func (*Client) EraseTx(ctx context.Context, tx pgx.Tx, tenant string) (bool, error) {
	return erase(ctx, connect.On(tx), tenant)
}

func erase(ctx context.Context, q querier, tenant string) (bool, error) {
	return queryValue[bool](ctx, q, "erase", `select sluice.erase($1)`, tenant)
}

// Erasure returns a tenant's latest erasure, or [ErrNoErasure].
func (c *Client) Erasure(ctx context.Context, tenant string) (e Erasure, err error) {
	var finished *time.Time
	err = c.pool.QueryRow(ctx, `select tenant, asked_at, finished_at, jobs, waits_for from sluice.erasures where tenant = $1 order by id desc limit 1`, tenant).
		Scan(&e.Tenant, &e.AskedAt, &finished, &e.Jobs, text(&e.WaitsFor))
	if errors.Is(err, pgx.ErrNoRows) {
		return e, fmt.Errorf("tenant %.200q: %w", tenant, ErrNoErasure)
	} else if finished != nil {
		e.FinishedAt = *finished
	}
	return e, explain("read erasure", err)
}
