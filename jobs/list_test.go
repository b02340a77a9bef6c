package jobs_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
)

func TestListFiltersWithNoRightButToReadTheView(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.add(jobs.Request{Capability: "a", Key: "k", Input: map[string]string{"to": `Ann "100%" O\Neil`}})
	f.add(jobs.Request{Capability: "b", Key: "k", Tenant: "t", GroupKey: "g"})
	f.add(jobs.Request{Capability: "a", GroupKey: "g", After: []int64{1}})
	sure(f.Cancel(ctx, 2))
	sure(f.pool.Exec(ctx, `
		select sluice.schedule('s', 'b', every => '1 hour'); select sluice.fire_schedule('s', 'default');
		grant usage on schema sluice to pg_signal_backend; grant select on sluice.jobs to pg_signal_backend`))
	// A role that every server has, and that has no other right here.
	reader := f.with("role", "pg_signal_backend")

	second := sure(f.Get(ctx, 2)).CreatedAt
	for filter, want := range map[*jobs.Filter][]int64{
		{}:                                 {4, 3, 2, 1},
		{Limit: 2, Before: 4}:              {3, 2},
		{State: jobs.Queued}:               {4, 1},
		{State: jobs.Held}:                 {3},
		{State: jobs.Cancelled}:            {2},
		{State: jobs.Faulted}:              nil,
		{Capability: "a"}:                  {3, 1},
		{Tenant: "t"}:                      {2},
		{Tenants: []string{"t", "u"}}:      {2},
		{Key: "k"}:                         {2, 1},
		{GroupKey: "g"}:                    {3, 2},
		{GroupKey: "g", Tenant: "default"}: {3},
		{Schedule: "s"}:                    {4},
		{Text: "ANN"}:                      {1},
		{Text: `"100%" o\n`}:               {1},
		{Text: "a_n"}:                      nil,
		{Text: "waiting for job 1"}:        {3},
		{Text: "K", Tenant: "t"}:           {2},
		{Since: second}:                    {4, 3, 2},
		{Until: second}:                    {1},
		{Worker: "w"}:                      nil,
	} {
		var got []int64
		for _, job := range sure(reader.List(ctx, *filter)) {
			if got = append(got, job.ID); job.Input != nil || job.After != nil {
				t.Errorf("the listing has more than it should: %+v", job)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", filter, got, want)
		}
	}
	for _, bad := range []jobs.Filter{{State: "done"}, {Limit: 1001}, {Limit: -1}, {Since: second.Add(1), Until: second}, {Tenant: "\x00"}} {
		if _, err := reader.List(ctx, bad); !errors.Is(err, jobs.ErrInvalid) {
			t.Errorf("%+v: got %v", bad, err)
		}
	}
}

// BenchmarkList lists among a million jobs. Those that the rare filters match are the oldest, which is the worst case.
func BenchmarkList(b *testing.B) {
	pool := pgtest.Pool(b)
	sure(pool.Exec(b.Context(), `
		insert into sluice.job (created_at, run_at, due_at, finished_at, priority, has_parents, state, ended_as,
		                        capability, tenant, worker, key, group_key, input)
		select now(), now(), now(), case when state <> 'queued' then now() end, 2, false, state, nullif(state, 'queued'),
		       name, name, name, case when i % 10 = 0 then i::text end, case when i % 10 = 0 then (i / 100)::text end, '{}'
		from generate_series(1, 1000000) i,
		     lateral (select case when i <= 200 then 'faulted' when i <= 400 then 'queued' else 'succeeded' end as state,
		                     case when i <= 400 then 'rare' else 'common-' || i % 20 end as name) x;
		analyze sluice.job`))
	client := jobs.NewClient(pool)
	for name, filter := range map[string]jobs.Filter{
		"all": {}, "deep page": {Before: 1000}, "key": {Key: "10"}, "group": {GroupKey: "1"},
		"succeeded": {State: jobs.Succeeded}, "faulted": {State: jobs.Faulted}, "queued": {State: jobs.Queued},
		"common capability": {Capability: "common-1"}, "rare capability": {Capability: "rare"},
		"rare capability, faulted": {Capability: "rare", State: jobs.Faulted}, "rare tenant, queued": {Tenant: "rare", State: jobs.Queued},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if len(sure(client.List(b.Context(), filter))) == 0 {
					b.Fatal("no job matched")
				}
			}
		})
	}
}

func TestSearchesAreNotCompiledAndLeaveTheSessionAsItWas(t *testing.T) {
	f := newFixture(t).with("jit", "on")
	ctx := t.Context()
	f.add(jobs.Request{Capability: "a"})
	sure(f.pool.Exec(ctx, `
		alter view sluice.jobs rename to all_jobs;
		create view sluice.jobs as select * from sluice.all_jobs where current_setting('jit') = 'off'`))

	filter := jobs.Filter{Cause: "unserved"}
	if page := sure(f.List(ctx, filter)); len(page) != 1 {
		t.Errorf("List found %d jobs, want 1", len(page))
	}
	if tally := sure(f.CancelAll(ctx, jobs.Selection{Filter: filter})); tally != (jobs.Tally{Matched: 1, Changed: 1}) {
		t.Errorf("CancelAll: %+v", tally)
	}
	if _, err := f.Get(ctx, 1); !errors.Is(err, jobs.ErrNotFound) {
		t.Errorf("the session's jit is no longer on: %v", err)
	}
}
