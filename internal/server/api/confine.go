package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// A confinable is the input of an operation that can keep to its caller's tenants.
// [handle] refuses a confined caller every operation whose input is not one.
type confinable interface {
	// confine runs before the operation, for every caller. It settles the tenants that the input names or
	// leaves out, and refuses what lies beyond them. A job beyond them must look like one that does not exist.
	confine(ctx context.Context, s *Server, to tenants) error
}

// tenants are those that a caller is confined to. With none, it reaches all.
type tenants []string

func tenantsOf(ctx context.Context) tenants { return auth.CallerOf(ctx).Confinement.Tenants }

// allow refuses a tenant that is beyond t. An empty name is none.
func (t tenants) allow(name string) error {
	if len(t) == 0 || name == "" || slices.Contains(t, name) {
		return nil
	}
	return huma.Error403Forbidden(fmt.Sprintf("%.200q is not among the caller's tenants: name one that is, or add it to the token's tenants in http.tokens", name))
}

// allowKeys refuses limits with a key that is not one of t's own. To name any other would be to use up, or pause, what others count on.
func (t tenants) allowKeys(limits []namedLimit) error {
	for i, l := range limits {
		if len(t) > 0 && !slices.ContainsFunc(t, jobs.Limit{Key: l.Key}.BelongsTo) {
			return huma.Error403Forbidden(fmt.Sprintf(
				"limits[%d].key is %.200q, which is not a key of the caller's tenants: use a tenant's name, or begin with that and a colon", i, l.Key))
		}
	}
	return nil
}

// settle is allow for a request that is about one tenant. If that is left out, it is the caller's only one, or else the default.
func settle[Name ~string](t tenants, name *Name) error {
	switch {
	case *name != "":
	case len(t) == 1:
		*name = Name(t[0])
	default:
		*name = routing.DefaultTenant
	}
	return t.allow(string(*name))
}

// hidden returns the first of ids that is no job of t's, whether it is another's or none at all. For an empty t it asks nothing.
func (t tenants) hidden(ctx context.Context, s *Server, ids ...int64) (id int64, found bool, err error) {
	if len(t) == 0 || len(ids) == 0 {
		return 0, false, nil
	}
	err = s.pool.QueryRow(ctx, `
		select n.id from unnest($1::bigint[]) with ordinality n (id, place)
		where not exists (select from sluice.any_job j where j.id = n.id and j.tenant = any($2::text[]) offset 0)
		order by n.place limit 1`, ids, []string(t)).Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, false, nil
	}
	return id, err == nil, err
}

// reach refuses a job that is beyond t. A job never changes its tenant, so the answer lasts.
func (t tenants) reach(ctx context.Context, s *Server, id int64) error {
	_, hidden, err := t.hidden(ctx, s, id)
	if hidden {
		return fmt.Errorf("job %d: %w", id, jobs.ErrNotFound)
	}
	return err
}

// admitJobs confines jobs that are to be enqueued. With an error it returns the index of the job at fault.
func (t tenants) admitJobs(ctx context.Context, s *Server, list []newJob) (int, error) {
	if len(t) == 0 {
		return 0, nil
	}
	var parents []int64
	firstChild := map[int64]int{}
	for i := range list {
		if err := cmp.Or(settle(t, &list[i].Tenant), t.allowKeys(list[i].Limits)); err != nil {
			return i, err
		}
		for _, p := range list[i].After {
			if _, seen := firstChild[p.id]; p.ref == "" && !seen {
				parents, firstChild[p.id] = append(parents, p.id), i
			}
		}
	}
	id, hidden, err := t.hidden(ctx, s, parents...)
	if hidden {
		err = invalid(fmt.Errorf("after names job %d, which does not exist: enqueue a parent before its children", id))
	}
	return firstChild[id], err
}

// shown returns job as a caller of t may see it. What a worker that is down last said may be about another tenant's job.
func (t tenants) shown(job jobs.Job) jobs.Job {
	if len(t) > 0 && job.Cause == "unavailable" && !job.State.Final() {
		job.Reason = "unavailable: waiting for its worker to come back"
	}
	return job
}

func (in *jobPath) confine(ctx context.Context, s *Server, to tenants) error {
	return to.reach(ctx, s, in.ID)
}

func (in *historyQuery) confine(ctx context.Context, s *Server, to tenants) error {
	return to.reach(ctx, s, in.ID)
}

func (in *waitQuery) confine(ctx context.Context, s *Server, to tenants) error {
	return to.reach(ctx, s, in.ID)
}

func (in *replayRequest) confine(ctx context.Context, s *Server, to tenants) error {
	return to.reach(ctx, s, in.ID)
}

func (in *signalRequest) confine(ctx context.Context, s *Server, to tenants) error {
	return to.reach(ctx, s, in.ID)
}

func (in *keyedSignalRequest) confine(_ context.Context, _ *Server, to tenants) error {
	if b := &in.Body; settle(to, &b.Tenant) != nil {
		return fmt.Errorf("key %.200q of capability %.200q and tenant %.200q: %w", b.Key, b.Capability, b.Tenant, jobs.ErrNotFound)
	}
	return nil
}

func (in *enqueueRequest) confine(ctx context.Context, s *Server, to tenants) error {
	one := []newJob{in.Body}
	_, err := to.admitJobs(ctx, s, one)
	in.Body = one[0]
	return err
}

func (in *batchRequest) confine(ctx context.Context, s *Server, to tenants) error {
	i, err := to.admitJobs(ctx, s, in.Body.Jobs)
	if refusal, ok := errors.AsType[huma.StatusError](err); ok {
		return huma.NewError(refusal.GetStatus(), fmt.Sprintf("jobs[%d]: %v", i, refusal))
	}
	return err
}

func (f *JobFilter) confine(ctx context.Context, s *Server, to tenants) error {
	f.tenants = to
	if err := to.allow(f.Tenant); err != nil || f.ParentID == 0 {
		return err
	}
	return to.reach(ctx, s, f.ParentID)
}

func (in *JobSelection) confine(ctx context.Context, s *Server, to tenants) error {
	if in.Key != "" || in.GroupKey != "" || in.Schedule != "" { // Each is a name within one tenant, as in jobs.Selection.
		if err := settle(to, &in.Tenant); err != nil {
			return err
		}
	}
	return in.JobFilter.confine(ctx, s, to)
}

func (in *groupPath) confine(_ context.Context, _ *Server, to tenants) error {
	return settle(to, &in.Tenant)
}

func (in *scheduleQuery) confine(_ context.Context, _ *Server, to tenants) error {
	in.tenants = to
	return to.allow(in.Tenant)
}

func (in *schedulePath) confine(_ context.Context, _ *Server, to tenants) error {
	return settle(to, &in.Tenant)
}

func (in *schedulePut) confine(_ context.Context, _ *Server, to tenants) error {
	return cmp.Or(settle(to, &in.Tenant), to.allowKeys(in.Body.Limits))
}

// A confined caller reads its keys, and changes none: a quota binds its tenant.
func (in *limitQuery) confine(_ context.Context, _ *Server, to tenants) error {
	in.tenants = to
	return nil
}

// Each result comes with its attempt's own token, which reaches no other job.
func (*resultsRequest) confine(context.Context, *Server, tenants) error { return nil }
