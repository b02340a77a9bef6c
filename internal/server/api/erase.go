package api

import (
	"context"
	"errors"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
)

func (s *Server) erasureOperations() {
	handle(s, operation{"erase-tenant", "POST /v1/tenants/{tenant}/erase", auth.Admin, "Begin to delete all that is kept of a tenant"}, s.erase)
	handle(s, operation{"get-erasure", "GET /v1/tenants/{tenant}/erasure", auth.Read, "Get a tenant's latest erasure"}, s.getErasure)
}

// eraseRequest is not [confinable]: a tenant could otherwise rid itself of its quotas and of the record of its acts.
type eraseRequest struct {
	Tenant string `path:"tenant" doc:"The tenant's name."`
}

func (s *Server) erase(ctx context.Context, in *eraseRequest) (change, error) {
	begun, err := write(ctx, s, func(tx pgx.Tx) (bool, error) { return s.jobs.EraseTx(ctx, tx, in.Tenant) })
	return change{begun}, err
}

type erasurePath struct {
	Tenant string `path:"tenant" doc:"The tenant's name."`
}

func (in *erasurePath) confine(_ context.Context, _ *Server, to tenants) error {
	return to.allow(in.Tenant)
}

func (s *Server) getErasure(ctx context.Context, in *erasurePath) (jobs.Erasure, error) {
	erasure, err := s.jobs.Erasure(ctx, in.Tenant)
	if errors.Is(err, jobs.ErrNoErasure) {
		err = huma.Error404NotFound(err.Error())
	}
	return erasure, err
}
