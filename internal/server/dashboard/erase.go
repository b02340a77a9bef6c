package dashboard

import (
	"context"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/jobs"
)

// erase has the name typed twice, so that the confirmation needs no script. Its notices are stored, and so do not name the tenant.
func (d *dashboard) erase(r *http.Request) (string, error) {
	tenant := field(r, "tenant")
	if tenant == "" || field(r, "again") != tenant {
		return "", badRequest("Nothing was erased. Type the tenant's name in both fields.")
	}
	begun, err := write(r.Context(), d, func(tx pgx.Tx) (bool, error) { return jobs.NewClient(nil).EraseTx(r.Context(), tx, tenant) })
	if !begun {
		return "That tenant is being erased already.", err
	}
	return "The nodes are erasing the tenant.", err
}

// openErasures returns those that are under way.
func (d *dashboard) openErasures(ctx context.Context) ([]jobs.Erasure, error) {
	rows, err := connect.To(d.Pool).Query(ctx, `
		select tenant, asked_at, jobs, coalesce(waits_for, '') as waits_for from sluice.erasures where finished_at is null order by id limit $1`, maxRows)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByNameLax[jobs.Erasure])
}
